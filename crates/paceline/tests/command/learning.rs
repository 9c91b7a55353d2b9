//! Losses, offsets, weights and validation, each against arithmetic done here.

use crate::desk::{Desk, Sheet, assert_close, csv, mean, number};
use crate::shops::{self, FEATURES};

#[test]
fn each_loss_finds_its_own_centre() {
    // Group 0 holds the squares of 1 to 21, and group 1 twice those: the mean is 157.67 and the median 121.
    let desk =
        Desk::with(csv("group,y", 420, |row| format!("{},{}", row % 2, (1 + row / 2 % 21).pow(2) * (1 + row % 2))));
    let average = 3311.0 / 21.0;
    for (loss, centre) in [
        ("squared", average),
        ("poisson", average),
        ("gamma", average),
        ("tweedie --tweedie-power 1.3", average),
        ("huber --huber-delta 1000", average),
        ("huber --huber-delta 15", 121.0),
        ("absolute", 121.0),
        ("quantile --quantile 0.9", 361.0),
    ] {
        desk.model(&format!("data.csv --target y --trees 60 --learning-rate 0.5 --loss {loss}"));
        println!("{loss}");
        assert_close(&desk.predictions("data.csv")[..2], &[centre, 2.0 * centre], 5e-3);
    }
}

/// `yes` is a tenth of group 0 and half of group 1.
fn votes() -> Desk {
    Desk::with(csv("group,y", 1000, |row| {
        format!("{},{}", row % 2, if row / 2 % 10 < 1 + 4 * (row % 2) { "yes" } else { "no" })
    }))
}

const CLASSIFIERS: [&str; 5] = [
    "--trees 40 --learning-rate 0.5",
    "--trees 40 --learning-rate 0.5 --loss softmax",
    "--learner forest --trees 2 --row-sample 1",
    "--learner elastic-net --alpha 0",
    "--learner descent",
];

#[test]
fn probabilities_are_the_shares_of_the_classes_balanced_or_not() {
    let desk = votes();
    // Balancing weighs each of the 300 `yes` as 7/3 of each of the 700 `no`.
    for (balance, expected) in [("", [0.1, 0.5]), ("--balance-classes", [7.0 / 34.0, 0.7])] {
        for learner in CLASSIFIERS {
            desk.model(&format!("data.csv --target y {learner} {balance}"));
            let found = desk.sheet("predict model.json data.csv");
            assert_close(&found.numbers("probability_yes")[..2], &expected, 1e-3);
            assert_close(&found.numbers("probability_no")[..2], &expected.map(|share| 1.0 - share), 1e-3);
            assert_eq!(found.0["prediction"][0], "no");
        }
    }
}

#[test]
fn offsets_are_added_to_the_score() {
    let desk = Desk::with(csv("group,days,claims,total", 600, |row| {
        let (group, days) = (row % 2, 1 + row % 5);
        format!("{group},{days},{},{}", days * (2 + 3 * group), days + 7 * group)
    }));
    let table = Sheet::of(&desk.read("data.csv"));
    let fast = "--features group --trees 40 --learning-rate 0.5";
    desk.model(&format!(
        r#"data.csv --target claims --loss poisson --derive "exposure = ln(days)" --offset exposure {fast}"#
    ));
    assert_close(&desk.predictions("data.csv"), &table.numbers("claims"), 1e-3);
    for learner in [fast, "--features group --learner elastic-net --alpha 0", "--features group --learner descent"] {
        desk.model(&format!("data.csv --target total --offset days {learner}"));
        assert_close(&desk.predictions("data.csv"), &table.numbers("total"), 1e-3);
    }
}

#[test]
fn weights_pull_the_mean() {
    let desk = Desk::with(csv("x,w,y", 300, |row| ["1,1,0", "1,3,8", "1,0,1000"][row as usize % 3].into()));
    for learner in
        ["--trees 3", "--learner forest --trees 2 --row-sample 1", "--learner elastic-net", "--learner descent"]
    {
        desk.model(&format!("data.csv --target y --loss squared --weight w {learner}"));
        assert_close(&desk.predictions("data.csv")[..1], &[6.0], 1e-5);
    }
}

#[test]
fn a_predicate_and_a_file_validate_alike_and_agree_with_eval() {
    let (desk, text) = (shops::desk(1000), shops::table(1000));
    let lines: Vec<&str> = text.lines().collect();
    desk.write("early.csv", lines[..=800].join("\n"));
    desk.write("late.csv", [&lines[..1], &lines[801..]].concat().join("\n"));
    for learner in ["--learning-rate 0.5 --patience 3", "--learner forest --trees 3", "--learner elastic-net"] {
        let options = format!(r#"{FEATURES} --target y --where "id >= 10" {learner}"#);
        let by_file = desk.json(&format!("train early.csv {options} --out file.json --valid late.csv"));
        let by_predicate =
            desk.json(&format!(r#"train data.csv {options} --out model.json --valid-where "id >= 800""#));
        for found in [&by_file, &by_predicate] {
            assert_eq!([&found["rows"], &found["metrics_rows"], &found["rows_filtered_out"]], [790, 200, 10]);
            assert_eq!(found["metrics_on"], "validation");
        }
        assert!(desk.read("file.json") == desk.read("model.json"), "{learner}");
        assert_eq!(by_file["metrics"], desk.json("eval model.json late.csv")["metrics"]);
        assert_eq!(by_file["metrics"], by_predicate["metrics"]);
    }
}

#[test]
fn held_out_rows_are_not_learned() {
    // The target is noise and each row has its own `x`, so only a row that trained can be predicted.
    let noise = paceline_runtime::random::Stream::new(1, 0, "noise");
    let desk = Desk::with(csv("x,y", 250, |row| format!("{row},{}", noise.bell(row))));
    let options = "--trees 20 --learning-rate 1 --l2 0 --depth 30 --min-leaf-rows 1";
    let found = desk.json(&format!("train data.csv --target y --holdout 0.3 {options} --out model.json"));
    let targets = Sheet::of(&desk.read("data.csv")).numbers("y");
    let errors = desk.predictions("data.csv").into_iter().zip(targets).map(|(a, b)| (a - b).abs());
    let missed: Vec<f64> = errors.filter(|error| *error > 1e-4).collect();
    assert!((50..100).contains(&missed.len()));
    assert_eq!([&found["rows"], &found["metrics_rows"]], [250 - missed.len(), missed.len()]);
    assert_close(&[number(&found["metrics"]["mae"])], &[mean(missed)], 1e-6);
}

#[test]
fn early_stopping_keeps_the_best_round() {
    let options = "--target y --holdout 0.3 --learning-rate 0.8 --patience 4 --metric mae";
    let found = shops::desk(600).json(&format!("train data.csv {FEATURES} {options} --out model.json"));
    let curve: Vec<f64> = found["curve"]["values"].as_array().unwrap().iter().map(number).collect();
    let best = (0..curve.len()).min_by(|&a, &b| curve[a].total_cmp(&curve[b])).unwrap();
    assert_eq!((number(&found["rounds"]) as usize, curve.len()), (best + 1, best + 5));
    assert_close(&[number(&found["metrics"]["mae"])], &[curve[best]], 1e-6);
}

#[test]
fn metrics_follow_from_the_predictions() {
    let desk = shops::desk(400);
    let table = Sheet::of(&desk.read("data.csv"));
    let metrics = |names: &[&str]| {
        let found = desk.json("eval model.json data.csv");
        names.iter().map(|name| number(&found["metrics"][name])).collect::<Vec<_>>()
    };
    desk.model(&format!("data.csv {FEATURES} --target y --trees 5"));
    let (y, predicted) = (table.numbers("y"), desk.predictions("data.csv"));
    let errors = || y.iter().zip(&predicted).map(|(a, b)| (a - b).abs());
    let (mse, centre) = (mean(errors().map(|error| error * error)), mean(y.clone()));
    let r2 = 1.0 - mse / mean(y.iter().map(|y| (y - centre).powi(2)));
    assert_close(&metrics(&["mse", "rmse", "mae", "r2"]), &[mse, mse.sqrt(), mean(errors()), r2], 1e-6);

    desk.model(&format!("data.csv {FEATURES} --target busy --trees 5"));
    let chances = desk.sheet("predict model.json data.csv").numbers("probability_yes");
    let of = |label: &str| -> Vec<f64> {
        chances.iter().zip(&table.0["busy"]).filter(|(_, own)| *own == label).map(|(chance, _)| *chance).collect()
    };
    let (yes, no) = (of("yes"), of("no"));
    let right = || yes.iter().copied().chain(no.iter().map(|chance| 1.0 - chance));
    let pairs = yes.iter().flat_map(|a| no.iter().map(move |b| f64::from(a > b) + 0.5 * f64::from(a == b)));
    let expected = [mean(right().map(|p| -p.ln())), mean(right().map(|p| f64::from(p > 0.5))), mean(pairs)];
    assert_close(&metrics(&["logloss", "accuracy", "auc"]), &expected, 1e-4);
}
