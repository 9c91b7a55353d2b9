//! The score that training reports is the one that new rows give.

use paceline::{Column, Data, Learner, Loss, MeasuredOn, Runner, Train, Trained};
use paceline_runtime::random::Stream;

use crate::desk::{Desk, csv};

type Columns = Vec<(&'static str, Vec<f64>)>;

fn draws(name: &str, rows: usize) -> Vec<f64> {
    (0..rows as u64).map(|row| Stream::new(1, 0, name).bell(row)).collect()
}

fn of(rows: usize, value: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..rows).map(value).collect()
}

fn data(columns: &Columns) -> Data {
    Data::columns(columns.iter().map(|(name, values)| (*name, Column::Numbers(values)))).unwrap()
}

fn train(columns: &Columns, options: impl Fn(Train) -> Train) -> Trained {
    Runner::new().threads(2).train(&options(Train::new(&data(columns), "y"))).unwrap()
}

fn warns(trained: &Trained, words: &str) -> bool {
    trained.run.warnings().iter().any(|warning| warning.contains(words))
}

fn predictions(trained: &Trained, columns: &Columns) -> Vec<f64> {
    Runner::new().predict(&trained.model, &data(columns)).unwrap().columns.pop().unwrap()
}

fn walk(rows: usize) -> Vec<f64> {
    draws("steps", rows).into_iter().scan(0.0, |sum, step| Some(std::mem::replace(sum, *sum + step))).collect()
}

/// Each of 60 groups has its own level, which its feature identifies but does not predict.
fn grouped() -> Columns {
    let (marks, levels, noise) = (draws("marks", 60), draws("levels", 60), draws("noise", 1200));
    let x = of(1200, |row| marks[row % 60] + 1e-4 * noise[row]);
    vec![("x", x), ("shop", of(1200, |row| (row % 60) as f64)), ("y", of(1200, |row| levels[row % 60]))]
}

#[test]
fn copies_of_a_row_stay_on_one_side() {
    let twice = |name| [draws(name, 400), draws(name, 400)].concat();
    let noise = vec![("a", twice("a")), ("b", twice("b")), ("y", twice("y"))];
    for options in
        [|train| train, |train: Train| train.holdout(0.3).trees(200), |train: Train| train.learner(Learner::Forest)]
    {
        let trained = train(&noise, options);
        assert!(trained.metrics["r2"] < 0.03 && warns(&trained, "no better than a constant"), "{:?}", trained.metrics);
        assert!(trained.summary.split.unwrap().contains("equal rows stay on one side"));
    }
    // With one coarse feature, only whole rows can be told for copies.
    let coarse = vec![("a", twice("a").iter().map(|a| (60.0 * a).round()).collect()), ("y", twice("y"))];
    assert!(train(&coarse, |train| train).metrics["r2"] < 0.03);
}

#[test]
fn a_holdout_that_has_chosen_the_rounds_then_trains() {
    let columns = vec![("a", draws("a", 1000)), ("y", draws("a", 1000))];
    let rows = |options: fn(Train) -> Train| train(&columns, |train| options(train.holdout(0.3))).summary.rows;
    assert_eq!([rows(|train| train), rows(|train| train.trees(5))], [1000, 700]);
}

#[test]
fn folds_take_no_credit_for_features_that_chance_has_constructed() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "y"];
    let constructs = |table: usize| {
        let noise: Columns = names.iter().map(|name| (*name, draws(&format!("{name}{table}"), 400))).collect();
        String::from_utf8(train(&noise, |train| train).model.to_bytes()).unwrap().contains("constructed")
    };
    assert!((0..16).filter(|&table| constructs(table)).count() <= 1);
}

#[test]
fn a_large_table_loses_its_counter_and_keeps_its_codes() {
    let (noise, rows) = (draws("noise", 20_000), 20_000);
    let columns = vec![
        ("trip_id", of(rows, |row| (row * 7919 % rows) as f64)),
        ("step_no", of(rows, |row| (row % 50) as f64)),
        ("zone_id", of(rows, |row| (30.0 * noise[row]).round())),
        ("y", noise.clone()),
    ];
    assert_eq!(train(&columns, |train| train.trees(1)).model.features(), ["zone_id"]);
}

#[test]
fn rows_that_repeat_by_nature_may_part() {
    let (a, b) = (of(600, |row| (row % 3) as f64), of(600, |row| (row / 3 % 4) as f64));
    let cells = vec![("y", of(600, |row| f64::from([0, 1, 5, 6, 10].contains(&(row % 12))))), ("a", a), ("b", b)];
    let trained = train(&cells, |train| train);
    assert!(
        trained.summary.split.unwrap().contains("may part") && trained.metrics["accuracy"] > 0.99,
        "{:?}",
        trained.metrics
    );
}

#[test]
fn the_latest_rows_validate_and_are_then_learned() {
    let (desk, y) = (Desk::new(), walk(336));
    let day = |row: usize| format!("2023-{:02}-{:02}", 1 + row / 28, 1 + row % 28);
    desk.write("rising.csv", csv("day,y", 336, |row| format!("{},{}", day(row as usize), y[row as usize])));
    desk.write(
        "falling.csv",
        csv("day,y", 336, |row| format!("{},{}", day(335 - row as usize), y[335 - row as usize])),
    );
    desk.write(
        "panel.csv",
        csv("day,y", 1008, |row| format!("{},{}", day(row as usize % 336), y[row as usize % 336] + 1e-3 * row as f64)),
    );
    for file in ["rising.csv", "falling.csv", "panel.csv"] {
        let job = Train::new(&Data::files([desk.path(file)]).unwrap(), "y");
        for job in [job.clone(), job.clone().learner(Learner::Forest), job.clone().trees(50).holdout(0.2)] {
            let Trained { summary, run, .. } = Runner::new().train(&job).unwrap();
            assert!(
                summary.metrics["r2"] < 0.5 && summary.split.unwrap().contains("the latest 20% of the rows by `day`"),
                "{file}"
            );
            assert_eq!((summary.rows, summary.metrics_on), (run.rows(), Some(MeasuredOn::Holdout)));
        }
        assert!(Runner::new().train(&job.time("none")).unwrap().metrics["r2"] > 0.8);
    }
}

#[test]
fn a_file_trains_once_and_not_if_it_validates() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("months")).unwrap();
    for month in ["jan", "feb"] {
        let (x, y) = (draws(month, 300), draws(&month[1..], 300));
        desk.write(
            &format!("months/{month}.csv"),
            csv("x,y", 300, |row| format!("{},{}", x[row as usize], y[row as usize])),
        );
    }
    let files = |names: &[&str]| Data::files(names.iter().map(|name| desk.path(name))).unwrap();
    let trained = |names: &[&str]| {
        Runner::new().train(&Train::new(&files(names), "y").valid(&files(&["months/../months/feb.csv"])))
    };
    let (inside, apart) = (trained(&["months"]).unwrap(), trained(&["months/jan.csv"]).unwrap());
    assert!(
        inside.model.to_bytes() == apart.model.to_bytes()
            && inside.metrics["r2"] < 0.03
            && warns(&inside, "only validate")
    );
    assert!(trained(&["months/feb.csv"]).unwrap_err().to_string().contains("leaves none"));
    assert!(trained(&["months", "months/jan.csv"]).unwrap_err().to_string().contains("jan.csv is named twice"));
}

#[test]
fn a_named_time_orders_rows_that_lie_anywhere() {
    let (y, at) = (walk(500), |row: usize| row * 137 % 500);
    let shuffled = vec![("when", of(500, |row| at(row) as f64)), ("y", of(500, |row| y[at(row)]))];
    assert!(train(&shuffled, |train| train).metrics["r2"] > 0.8);
    assert!(train(&shuffled, |train| train.time("when")).metrics["r2"] < 0.1);
    let forward = train(&shuffled, |train| train.time("when").folds(4)).summary;
    assert!(forward.metrics["r2"] < 0.1 && forward.folds.len() == 4 && forward.metrics_rows == 400);
    let net = train(&shuffled, |train| train.time("when").learner(Learner::ElasticNet)).summary;
    assert_eq!((net.metrics_on, net.metrics_rows, net.rows), (Some(MeasuredOn::Holdout), 100, 500));
}

#[test]
fn groups_stay_whole_and_are_no_feature() {
    let mut rows = grouped();
    assert!(train(&rows, |train| train.drop(["shop"])).metrics["r2"] > 0.7);
    for options in [
        |train| train,
        |train: Train| train.trees(100),
        |train: Train| train.tune(2).trees(30),
        |train: Train| train.learner(Learner::Forest),
    ] {
        let trained = train(&rows, |train| options(train.group("shop")));
        assert!(trained.metrics["r2"] < 0.3 && trained.model.features() == ["x"], "{:?}", trained.metrics);
    }
    rows.push(("day", of(1200, |row| (row / 60) as f64)));
    let both = train(&rows, |train| train.group("shop").time("day")).summary;
    assert!(both.metrics["r2"] < 0.3 && both.metrics_rows == 15 * 4 && both.rows == 1200, "{both:?}");
    let refused = Runner::new().train(&Train::new(&data(&rows), "y").group("shop").folds(61).time("none")).unwrap_err();
    assert!(refused.to_string().contains("too few groups"), "{refused}");
}

#[test]
fn a_counter_that_is_named_like_an_identifier_is_left_out() {
    for name in ["id", "PassengerId", "row_number"] {
        let rows = vec![(name, of(300, |row| 1e3 + row as f64)), ("x", draws("x", 300)), ("y", walk(300))];
        let trained = train(&rows, |train| train.trees(5));
        assert!(trained.model.features() == ["x"] && warns(&trained, "counts the rows"));
        assert_eq!(train(&rows, |train| train.trees(5).features([name, "x"])).model.features().len(), 2);
    }
    let codes =
        vec![("store_id", of(300, |row| (row / 30) as f64)), ("grid", of(300, |row| row as f64)), ("y", walk(300))];
    assert_eq!(train(&codes, |train| train.trees(5)).model.features().len(), 2);
}

#[test]
fn rows_that_a_continued_model_may_have_seen_are_not_called_unseen() {
    let (desk, rows) = (Desk::new(), grouped());
    train(&rows, |train| train.trees(20)).model.save(desk.path("first.json")).unwrap();
    for options in [|train| train, |train: Train| train.holdout(0.2), |train: Train| train.folds(3).trees(5)] {
        let trained = train(&rows, |train| options(train.continue_from(desk.path("first.json"))));
        assert!(
            trained.metrics.is_empty() && trained.summary.training_metrics.is_some() && warns(&trained, "honest score")
        );
    }
}

#[test]
fn a_rare_class_is_spread_evenly_and_all_its_rows_judge() {
    let x = draws("x", 60_000);
    let rare = vec![("y", of(60_000, |row| f64::from(row % 300 == 0 && x[row] > 0.0))), ("x", x)];
    let (desk, positives) = (Desk::new(), rare[0].1.iter().sum::<f64>());
    let trained = train(&rare, |train| train.patience(3).learning_rate(0.5));
    assert_eq!((trained.summary.metrics_on, trained.summary.metrics_rows), (Some(MeasuredOn::CrossValidation), 60_000));
    // A model that cannot split predicts its training rows' share of the class.
    train(&rare, |train| train.trees(1).min_leaf_rows(60_000).out_of_fold(desk.path("folds.csv")));
    for line in std::fs::read_to_string(desk.path("folds.csv")).unwrap().lines().skip(1).take(50) {
        let share: f64 = line.rsplit(',').next().unwrap().parse().unwrap();
        assert!((share * 48_000.0 - 0.8 * positives).abs() <= 1.0, "{line}");
    }
}

#[test]
fn a_large_table_is_learned_whole_after_its_holdout() {
    let x = draws("x", 60_000);
    let rows = vec![("y", of(60_000, |row| x[row].abs() + Stream::new(0, 0, "noise").bell(row as u64))), ("x", x)];
    let options = |train: Train| train.leaves(4).learning_rate(0.5).row_sample(1.0).min_leaf_rows(20).l2(1.0);
    let trained = train(&rows, |train| options(train).patience(3));
    assert_eq!(
        (trained.rows, trained.summary.metrics_on, trained.summary.metrics_rows),
        (60_000, Some(MeasuredOn::Holdout), 6000)
    );
    let twin = train(&rows, |train| options(train).trees(trained.summary.rounds.unwrap() as u32));
    assert!(trained.model.to_bytes() == twin.model.to_bytes());
}

#[test]
fn out_of_fold_predictions_have_a_row_for_each_input_row_and_give_the_score() {
    let (desk, x, noise) = (Desk::new(), draws("x", 300), draws("noise", 300));
    let y = of(300, |row| 2.0 * x[row] + noise[row]);
    let rows = vec![("x", x.clone()), ("y", y.clone())];
    for learner in [Learner::Boost, Learner::Forest, Learner::ElasticNet, Learner::Descent] {
        let trained =
            train(&rows, |train| train.learner(learner).filter("x < 1.5").folds(4).out_of_fold(desk.path("out.csv")));
        let text = std::fs::read_to_string(desk.path("out.csv")).unwrap();
        let cells: Vec<Option<f64>> = text.lines().skip(1).map(|line| line.parse().ok()).collect();
        assert_eq!(Vec::from_iter(cells.iter().map(Option::is_some)), Vec::from_iter((0..300).map(|row| x[row] < 1.5)));
        let errors: Vec<f64> = cells.iter().zip(&y).filter_map(|(cell, y)| Some(((*cell)? - y).powi(2))).collect();
        let (mse, summary) = (errors.iter().sum::<f64>() / errors.len() as f64, trained.summary);
        assert!((mse / summary.metrics["mse"] - 1.0).abs() < 1e-6 && (0.7..1.8).contains(&mse), "{learner}: {mse}");
        let mean = summary.folds.iter().map(|fold| fold["mse"]).sum::<f64>() / 4.0;
        assert!((mean / mse - 1.0).abs() < 0.02 && summary.metrics_spread.unwrap()["mse"] > 0.0);
    }
}

#[test]
fn splits_are_the_same_on_any_ranks() {
    let mut rows = grouped();
    rows.extend([("day", of(1200, |row| (row / 60) as f64)), ("class", of(1200, |row| f64::from(row % 11 == 0)))]);
    rows.iter_mut().for_each(|(_, column)| column.extend_from_within(..300));
    let job = |target: &str| Train::new(&data(&rows), target).patience(3).trees(20);
    for job in
        [job("class").time("none"), job("y").group("shop").time("none"), job("y").group("shop").time("day").folds(3)]
    {
        let [one, three] = [1, 3].map(|ranks| Runner::new().ranks(ranks).train(&job).unwrap());
        assert_eq!(one.model.to_bytes(), three.model.to_bytes());
        assert_eq!(
            format!("{:?}", (one.metrics, one.summary.folds)),
            format!("{:?}", (three.metrics, three.summary.folds))
        );
    }
}

#[test]
fn a_custom_metric_picks_the_round() {
    let x = draws("x", 400);
    let rows = vec![("y", of(400, |row| x[row] + Stream::new(0, 0, "noise").bell(row as u64))), ("x", x)];
    let mae = |rows: &paceline::Scored<'_>| {
        Ok(-rows.targets.iter().zip(&rows.predictions[0]).map(|(y, p)| (y - p).abs()).sum::<f64>()
            / rows.targets.len() as f64)
    };
    for options in
        [|train| train, |train: Train| train.holdout(0.3), |train: Train| train.valid_where("x > 0.5 OR y > 1")]
    {
        let custom = train(&rows, |train| options(train.custom_metric("gain", true, mae)));
        assert_eq!(
            custom.model.to_bytes(),
            train(&rows, |train| options(train.metric(paceline::Metric::Mae))).model.to_bytes()
        );
        assert!((custom.metrics["gain"] + custom.metrics["mae"]).abs() < 1e-6);
    }
}

#[test]
fn a_copy_of_the_target_is_pointed_out_and_the_strongest_of_honest_features_is_not() {
    let (a, noise) = (draws("a", 1000), draws("noise", 1000));
    let y = of(1000, |row| 2.0 * a[row] + noise[row]);
    let mut rows = vec![("a", a), ("b", draws("b", 1000)), ("c", draws("c", 1000)), ("y", y.clone())];
    assert!(!warns(&train(&rows, |train| train.trees(10).column_sample(1.0)), "leak"));
    rows.extend([("d", draws("d", 1000)), ("copy", y)]);
    assert!(warns(&train(&rows, |train| train.trees(30).column_sample(0.3)), "`copy` alone explains"));
}

#[test]
fn a_wild_target_is_named_by_its_line() {
    let (desk, x) = (Desk::new(), draws("x", 500));
    desk.write(
        "fares.csv",
        csv("x,y", 500, |row| {
            format!("{},{}", x[row as usize], if row == 321 { 429_490.0 } else { 12.0 + x[row as usize] })
        }),
    );
    let job = Train::new(&Data::files([desk.path("fares.csv")]).unwrap(), "y").filter("x > -1.5 OR y > 1000");
    let trained = Runner::new().train(&job).unwrap();
    assert!(
        warns(&trained, "323") && warns(&trained, "`y` is 429490") && warns(&trained, "loss(\"huber\")"),
        "{:?}",
        trained.run.warnings()
    );
    assert!(!warns(&Runner::new().train(&job.loss(Loss::Huber).trees(5)).unwrap(), "429490"));
}

#[test]
fn a_fit_does_not_depend_on_the_units_of_weights_or_amounts() {
    let (x, noise) = (draws("x", 800), draws("noise", 800));
    for loss in [Loss::Squared, Loss::Poisson, Loss::Tweedie, Loss::Gamma, Loss::Huber, Loss::Logistic] {
        let fitted = |weight: f64, unit: f64| {
            let unit = if loss == Loss::Logistic { 1.0 } else { unit };
            let target = |row: usize| {
                if loss == Loss::Logistic { f64::from(x[row] > noise[row]) } else { (x[row] + 0.3 * noise[row]).exp() }
            };
            let rows = vec![
                ("x", x.clone()),
                ("w", of(800, |row| weight * (1 + row % 3) as f64)),
                ("y", of(800, |row| unit * target(row))),
            ];
            let trained = train(&rows, |train| train.loss(loss).weight("w").trees(20).leaves(4));
            predictions(&trained, &rows).into_iter().map(|value| value / unit).collect::<Vec<_>>()
        };
        let plain = fitted(1.0, 1.0);
        for other in [fitted(1e-6, 1.0), fitted(1e5, 1e-5), fitted(1.0, 1e7)] {
            let gap = plain.iter().zip(other).map(|(a, b)| (a - b).abs() / (1.0 + a.abs())).sum::<f64>() / 800.0;
            assert!(gap < 1e-3, "{loss}: {gap}");
        }
    }
}

#[test]
fn rows_of_no_weight_change_nothing() {
    let (x, noise) = (draws("x", 900), draws("noise", 900));
    let table = |is_kept: &dyn Fn(&usize) -> bool| -> Columns {
        let column = |value: &dyn Fn(usize) -> f64| (0..900).filter(is_kept).map(value).collect();
        let wild = |row: usize| if row.is_multiple_of(3) { 1e3 } else { 1.0 };
        vec![
            ("x", column(&|row| x[row] * wild(row))),
            ("w", column(&|row| (row % 3) as f64)),
            ("y", column(&|row| x[row] + noise[row])),
        ]
    };
    for learner in [Learner::Boost, Learner::Forest, Learner::ElasticNet] {
        let [with, without] = [table(&|_| true), table(&|row| row % 3 != 0)]
            .map(|rows| train(&rows, |train| train.learner(learner).weight("w")));
        let gaps = predictions(&with, &table(&|_| true)).into_iter().zip(predictions(&without, &table(&|_| true)));
        assert!(gaps.map(|(a, b)| (a - b).abs() / (1.0 + a.abs())).all(|gap| gap < 1e-9), "{learner}");
    }
}

#[test]
fn many_classes_without_a_penalty_stay_stable_and_separable_ones_stop() {
    let (y, centres, noise) = (of(1500, |row| (row % 30) as f64), draws("centres", 120), draws("noise", 6000));
    let feature = |at: usize| of(1500, |row| centres[4 * (row % 30) + at] + 0.2 * noise[4 * row + at]);
    let rows = vec![("a", feature(0)), ("b", feature(1)), ("c", feature(2)), ("d", feature(3)), ("y", y)];
    let trained = train(&rows, |train| train.loss(Loss::Softmax).trees(20).l2(0.0).learning_rate(0.3).holdout(0.3));
    assert!(trained.metrics["accuracy"] > 0.8, "{:?}", trained.metrics);

    let separable =
        vec![("x", of(900, |row| (row % 3) as f64)), ("z", draws("z", 900)), ("y", of(900, |row| (row % 3) as f64))];
    let trained = train(&separable, |train| train.loss(Loss::Softmax));
    assert!(trained.summary.rounds.unwrap() < 400 && trained.metrics["logloss"] < 0.01, "{:?}", trained.summary.rounds);
}

#[test]
fn a_continued_models_training_score_is_its_own_whatever_split_is_named() {
    let rows: String =
        (0..300).map(|row| format!("{},{},{},{}\n", row % 17, row % 30, 1 + row % 3, row * row % 23)).collect();
    let desk = Desk::with(format!("x,shop,w,y\n{rows}"));
    desk.run("train data.csv --target y --features x --weight w --trees 4 --out first.json");
    for more in ["--weight w", "--group shop", "--time shop", "--folds 3"] {
        let found =
            desk.json(&format!("train data.csv --target y --trees 3 --continue-from first.json --out m.json {more}"));
        assert_eq!(found["training_metrics"]["mse"], desk.json("eval m.json data.csv")["metrics"]["mse"], "{more}");
    }
}
