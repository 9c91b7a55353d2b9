//! The call with no options: statistics of categories, constructed features, and effort.

use std::ops::ControlFlow;

use paceline::{Column, Data, Effort, Model, Runner, Train, Trained};
use paceline_runtime::random::Stream;

use crate::desk::{Desk, assert_close};

#[derive(Clone, Default)]
struct Table {
    numbers: Vec<(&'static str, Vec<f64>)>,
    texts: Vec<(&'static str, Vec<String>)>,
}

impl Table {
    fn data(&self) -> Data {
        let texts: Vec<Vec<Option<&str>>> = self
            .texts
            .iter()
            .map(|(_, all)| all.iter().map(|text| Some(text.as_str()).filter(|text| !text.is_empty())).collect())
            .collect();
        let numbers = self.numbers.iter().map(|(name, values)| (*name, Column::Numbers(values)));
        Data::columns(
            numbers.chain(self.texts.iter().zip(&texts).map(|((name, _), texts)| (*name, Column::Text(texts)))),
        )
        .unwrap()
    }

    fn job(&self) -> Train {
        Train::new(&self.data(), "y")
    }

    fn error(&self, model: &Model) -> f64 {
        Runner::new().eval(model, &self.data(), None).unwrap().metrics["rmse"]
    }
}

fn train(job: &Train) -> Trained {
    Runner::new().threads(2).train(job).unwrap()
}

fn bells(seed: u64, name: &str, rows: u64) -> Vec<f64> {
    (0..rows).map(|row| Stream::new(seed, 0, name).bell(row)).collect()
}

fn codes(seed: u64, name: &str, rows: u64, levels: u64) -> Vec<u64> {
    (0..rows).map(|row| Stream::new(seed, 0, name).below(row, levels)).collect()
}

fn texts(codes: &[u64]) -> Vec<String> {
    codes.iter().map(|code| format!("k{code}")).collect()
}

/// The target is a narrow difference of two wide numbers, and an effect of each pair of a shop and a product.
fn sales(seed: u64, rows: u64) -> Table {
    let (level, gap, noise) = (bells(seed, "level", rows), bells(seed, "gap", rows), bells(seed, "noise", rows));
    let (shop, product) = (codes(seed, "shop", rows, 40), codes(seed, "product", rows, 12));
    let effect = |row: usize| Stream::new(0, 0, "effects").bell(12 * shop[row] + product[row]);
    let y = (0..rows as usize).map(|row| gap[row] + effect(row) + 0.3 * noise[row]).collect();
    let (bid, ask) = (
        level.iter().map(|level| 8.0 * level).collect(),
        level.iter().zip(&gap).map(|(level, gap)| 8.0 * level + gap).collect(),
    );
    Table {
        numbers: vec![("bid", bid), ("ask", ask), ("y", y)],
        texts: vec![("shop", texts(&shop)), ("product", texts(&product))],
    }
}

#[test]
fn constructed_features_find_what_trees_miss_and_stay_out_of_sight() {
    let (rows, new) = (sales(0, 6000), sales(1, 2000));
    let (trained, plain) = (train(&rows.job()), train(&rows.job().no_combine(true)));
    let error = new.error(&trained.model);
    assert!(error < 0.5 && error < 0.8 * new.error(&plain.model), "{error} and {}", new.error(&plain.model));
    assert!((trained.metrics["rmse"] / error - 1.0).abs() < 0.2, "{:?} and {error}", trained.metrics);

    let model = Model::from_bytes(&trained.model.to_bytes()).unwrap();
    assert_eq!(model.to_bytes(), trained.model.to_bytes());
    assert_eq!(model.features(), ["bid", "ask", "shop", "product"]);
    let shares: Vec<f64> = model.importance().unwrap().into_iter().map(|(_, share)| share).collect();
    assert!(shares.len() == 4 && shares.iter().all(|&share| share > 0.1), "{shares:?}");
    let few = sales(2, 40).data();
    let explained = Runner::new().explain(&model, &few).unwrap().columns;
    let sums: Vec<f64> = (0..40).map(|row| explained.iter().map(|column| column[row]).sum()).collect();
    assert_eq!(explained.len(), 5);
    assert_close(&sums, &Runner::new().predict(&trained.model, &few).unwrap().columns[0], 1e-5);
}

#[test]
fn a_triple_is_constructed_where_it_says_more_than_its_pairs() {
    let flights = |seed: u64, own: f64| {
        let [from, to, hour] =
            [("from", 30), ("to", 30), ("hour", 4)].map(|(name, all)| codes(seed, name, 16_000, all));
        let (noise, effect) = (bells(seed, "noise", 16_000), |name, cell| Stream::new(0, 0, name).bell(cell));
        let route = |row: usize| 30 * from[row] + to[row];
        let y = (0..16_000)
            .map(|row| effect("route", route(row)) + own * effect("flight", 4 * route(row) + hour[row]) + noise[row]);
        let texts = vec![("from", texts(&from)), ("to", texts(&to)), ("hour", texts(&hour))];
        Table { numbers: vec![("y", y.collect())], texts }
    };
    for (own, most_keys, most_error) in [(0.0, 2, 1.08), (1.0, 3, 1.2)] {
        let bytes = train(&flights(0, own).job()).model.to_bytes();
        let stored: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
        let columns = stored["constructed"].as_array().unwrap().iter();
        assert_eq!(
            columns.filter_map(|column| Some(column["lookup"]["keys"].as_array()?.len())).max(),
            Some(most_keys)
        );
        let error = flights(1, own).error(&Model::from_bytes(&bytes).unwrap());
        assert!(error < most_error, "{error}");
    }
}

#[test]
fn folds_score_statistics_of_few_rows_as_new_rows_will_find_them() {
    let codes_with = |seed: u64, effect: f64| {
        let (code, noise) = (codes(seed, "code", 4000, 1000), bells(seed, "noise", 4000));
        let y = code.iter().zip(noise).map(|(&code, noise)| effect * Stream::new(0, 0, "effects").bell(code) + noise);
        let numbers = vec![("x", bells(seed, "x", 4000)), ("y", y.collect())];
        Table { numbers, texts: vec![("code", texts(&code))] }
    };
    for effect in [0.0, 0.45, 2.0] {
        let job = codes_with(0, effect).job().folds(10);
        let trained = train(&job);
        let ratio = trained.metrics["rmse"] / codes_with(1, effect).error(&trained.model);
        assert!((0.97..1.06).contains(&ratio), "{effect}: {ratio}");
        assert_eq!(Runner::new().ranks(3).train(&job).unwrap().metrics["rmse"], trained.metrics["rmse"]);
    }
}

#[test]
fn folds_gain_from_what_they_construct_themselves_and_nothing_from_luck() {
    let rows = sales(0, 1500);
    let (trained, plain) = (train(&rows.job()), train(&rows.job().no_combine(true)));
    assert!(trained.metrics["rmse"] < 0.9 * plain.metrics["rmse"], "{:?} and {:?}", trained.metrics, plain.metrics);
    assert!(trained.metrics["rmse"] > 0.97 * sales(1, 2000).error(&trained.model));

    let luck = |seed: u64| {
        let numbers = ["a", "b", "c", "d", "e", "f", "g", "y"].map(|name| (name, bells(seed, name, 400)));
        let job = Table { numbers: numbers.into(), ..Table::default() }.job();
        train(&job).metrics["r2"] - train(&job.no_combine(true)).metrics["r2"]
    };
    let mean = (0..20).map(luck).sum::<f64>() / 20.0;
    assert!(mean < 5e-4, "{mean}");
}

#[test]
fn an_ample_table_keeps_its_first_rounds_and_is_as_good_as_if_fitted_afresh() {
    let waves = |seed: u64| {
        let (x, noise) = (bells(seed, "x", 200_000), bells(seed, "noise", 200_000));
        let y = x.iter().zip(noise).map(|(x, noise)| (3.0 * x).sin() + 0.3 * noise).collect();
        Table { numbers: vec![("x", x), ("y", y)], ..Table::default() }
    };
    let (rows, new) = (waves(0), waves(1));
    let (job, desk) = (rows.job().effort(Effort::Quick), Desk::new());
    let whole = train(&job.clone().checkpoint(desk.path("saved.json")));
    assert_eq!(whole.rows, 200_000);
    let afresh = train(&job.clone().holdout(0.1));
    assert_close(&[new.error(&whole.model)], &[new.error(&afresh.model)], 3e-3);
    assert_eq!(
        train(&job.clone().checkpoint(desk.path("saved.json")).resume(true)).model.to_bytes(),
        whole.model.to_bytes()
    );
    assert_eq!(Runner::new().ranks(2).train(&job).unwrap().model.to_bytes(), whole.model.to_bytes());
}

#[test]
fn every_effort_has_the_same_bytes_on_any_ranks_and_after_a_resume() {
    let rows = sales(0, 1500);
    for (effort, holdout) in [(Effort::Quick, None), (Effort::Normal, Some(0.2)), (Effort::Best, None)] {
        let job = holdout.into_iter().fold(rows.job().effort(effort).learning_rate(0.4), Train::holdout);
        let (whole, desk) = (Runner::new().threads(1).train(&job).unwrap(), Desk::new());
        assert_eq!(Runner::new().ranks(3).train(&job).unwrap().model.to_bytes(), whole.model.to_bytes(), "{effort}");

        let (job, stop) = (job.checkpoint(desk.path("saved.json")), paceline::Stop::default());
        let (runner, stop) = (Runner::new().stop_on(&stop), stop.clone());
        let stopping = job.clone().callback(move |round| {
            (round.number == 3).then(|| stop.stop());
            ControlFlow::Continue(())
        });
        assert!(runner.train(&stopping).is_err());
        assert_eq!(train(&job.resume(true)).model.to_bytes(), whole.model.to_bytes(), "{effort}");
    }
}

#[test]
fn a_model_with_constructed_features_is_continued_on_new_levels() {
    let (desk, mut more, new) = (Desk::new(), sales(3, 3000), sales(1, 2000));
    let first = train(&sales(0, 3000).job()).model;
    first.save(desk.path("first.json")).unwrap();
    more.texts[0].1[..50].fill("a new shop".into());
    let barely = train(&more.job().continue_from(desk.path("first.json")).trees(1).learning_rate(1e-12)).model;
    assert!((new.error(&barely) - new.error(&first)).abs() < 1e-9);
    assert!(new.error(&train(&more.job().continue_from(desk.path("first.json"))).model) < 1.01 * new.error(&first));
}

#[test]
fn a_meaningless_code_does_no_harm_and_any_number_of_levels_is_taken() {
    let table = |seed: u64, rows: u64, levels: u64, noise: f64| {
        let x = bells(seed, "x", rows);
        let y = x.iter().zip(bells(seed, "noise", rows)).map(|(x, error)| (2.0 * x).sin() + noise * error).collect();
        Table { numbers: vec![("x", x), ("y", y)], texts: vec![("code", texts(&codes(seed, "code", rows, levels)))] }
    };
    let new = table(1, 5000, 4000, 0.0);
    let error = new.error(&train(&table(0, 20_000, 4000, 1.0).job()).model);
    assert!(error < 0.15, "{error}");
    let vast = table(0, 90_000, 1 << 30, 0.1).job();
    assert!(
        [vast.clone().trees(30).learning_rate(0.3), vast.effort(Effort::Quick)]
            .iter()
            .all(|job| new.error(&train(job).model) < 0.1)
    );
}

#[test]
fn rare_levels_keep_a_strong_effect_and_an_unseen_one_is_typical() {
    for levels in [3, 200] {
        let (mut kinds, noise) = (texts(&codes(0, "kind", 20_000, levels)), bells(0, "noise", 20_000));
        kinds[..80].iter_mut().enumerate().for_each(|(row, kind)| *kind = ["up", "down"][row % 2].into());
        let effect = |kind: &str| {
            [("up", 100.0), ("down", -100.0), ("k0", 1.0)]
                .iter()
                .find(|(name, _)| *name == kind)
                .map_or(0.0, |pair| pair.1)
        };
        let y = kinds.iter().zip(noise).map(|(kind, noise)| effect(kind) + 0.1 * noise).collect();
        let job = Table { numbers: vec![("y", y)], texts: vec![("kind", kinds)] }.job();
        let asked =
            Table { numbers: Vec::new(), texts: vec![("kind", ["up", "down", "never"].map(String::from).to_vec())] };
        for job in [job.clone().trees(100), job] {
            let found = Runner::new().predict(&train(&job).model, &asked.data()).unwrap().columns.remove(0);
            assert!(
                found.iter().zip([100.0, -100.0, 0.0]).all(|(found, right)| (found - right).abs() < 3.0),
                "{levels}: {found:?}"
            );
        }
    }
}

#[test]
fn a_product_on_a_symmetric_grid_is_learned() {
    let axis = |at: usize| at as f64 / 19.5 - 1.0;
    let (a, b): (Vec<f64>, Vec<f64>) = (0..1600).map(|row| (axis(row / 40), axis(row % 40))).unzip();
    let grid = Table {
        numbers: vec![("y", a.iter().zip(&b).map(|(a, b)| a * b).collect()), ("a", a), ("b", b)],
        texts: Vec::new(),
    };
    for job in [grid.job(), grid.job().no_combine(true), grid.job().effort(Effort::Quick)] {
        assert!(grid.error(&train(&job).model) < 0.1);
    }
}

#[test]
fn reports_take_a_model_with_constructed_features() {
    let (desk, rows, runner) = (Desk::new(), sales(0, 1500), Runner::new());
    let (job, data, page) = (rows.job().learning_rate(0.5), rows.data(), desk.path("page.html"));
    let trained = train(&job);
    runner.report_training(&job, &trained, &page).unwrap();
    assert!(std::fs::read_to_string(&page).unwrap().contains("all 1,500 cross-validation rows"));
    runner.report_predictions(&trained.model, &data, &trained.run, &page).unwrap();
    runner.report_explanations(&trained.model, &data, &trained.run, &page).unwrap();
}

#[test]
fn an_identifier_hides_no_copies_and_a_remembered_one_is_pointed_out() {
    let twice = |name| [bells(0, name, 300), bells(0, name, 300)].concat();
    let numbers = vec![("a", twice("a")), ("b", twice("b")), ("y", twice("y"))];
    let copies = Table { numbers, texts: vec![("ticket", texts(&Vec::from_iter(0..600)))] };
    assert!(train(&copies.job()).metrics["r2"] < 0.03);

    let (patients, levels) = (codes(0, "patient", 1500, 150), bells(0, "levels", 150));
    let y = patients.iter().map(|&patient| levels[patient as usize]).collect();
    let visits =
        Table { numbers: vec![("a", bells(0, "a", 1500)), ("y", y)], texts: vec![("patient", texts(&patients))] };
    let trained = train(&visits.job().effort(Effort::Quick));
    assert!(trained.run.warnings().iter().any(|warning| warning.contains(r#"group("patient")"#)));
}

#[test]
fn a_large_category_may_be_missing_where_that_tells() {
    let (mut kinds, noise) = (texts(&codes(0, "kind", 3000, 300)), bells(0, "noise", 3000));
    kinds.iter_mut().step_by(5).for_each(String::clear);
    let y = kinds.iter().zip(noise).map(|(kind, noise)| noise + f64::from(kind.is_empty())).collect();
    let rows = Table { numbers: vec![("a", bells(0, "a", 3000)), ("y", y)], texts: vec![("kind", kinds)] };
    let model = Model::from_bytes(&train(&rows.job()).model.to_bytes()).unwrap();
    assert!(rows.error(&model) < 1.03);
}

#[test]
fn a_constraint_holds_through_constructed_features() {
    let model = train(&sales(0, 3000).job().monotone(["bid:+"])).model;
    let mut rows = sales(1, 50);
    let before = Runner::new().predict(&model, &rows.data()).unwrap().columns.remove(0);
    rows.numbers[0].1.iter_mut().for_each(|bid| *bid += 1.0);
    assert!(
        Runner::new().predict(&model, &rows.data()).unwrap().columns[0]
            .iter()
            .zip(before)
            .all(|(after, before)| *after >= before)
    );
}
