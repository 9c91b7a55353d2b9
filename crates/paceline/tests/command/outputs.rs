//! The JSON keys, the columns of predictions and the trace, on which scripts rely.

use serde_json::{Value, json};

use crate::desk::{Desk, Sheet, number, repository};
use crate::shops::{self, FEATURES};

#[track_caller]
fn assert_keys(object: &Value, keys: &str) {
    for key in keys.split(' ') {
        assert!(!object[key].is_null(), "{key} is not in {object}");
    }
}

#[test]
fn json_has_the_promised_keys() {
    let desk = shops::desk(300);
    for (target, metrics) in [("y", "mse rmse mae r2"), ("busy", "logloss accuracy auc")] {
        let found =
            desk.json(&format!("train data.csv --target {target} --features x,kind --trees 3 --holdout 0.2 --out m"));
        assert_keys(
            &found,
            "rows features metrics metrics_on metrics_rows learner loss rounds curve importance warnings",
        );
        assert_eq!((&found["features"], &found["device"]), (&json!(["x", "kind"]), &json!("cpu")));
        assert_keys(&found["metrics"], metrics);
        assert_keys(&found["seconds"], "total count save");
        let found = desk.json(r#"eval m data.csv --where "id < 100""#);
        assert_eq!(found["rows"], 100);
        assert_keys(&found["metrics"], metrics);
    }
    assert_eq!(desk.json("predict m data.csv --out out.csv")["rows"], 300);
    assert_keys(&desk.json("explain m"), "learner loss target features classes trees rounds leaves depth importance");
    assert_keys(
        &desk.json("train data.csv --target y --features x --learner elastic-net --out m"),
        "alpha converged path",
    );
    assert_keys(&desk.json("explain m"), "intercept coefficients");
    assert_eq!(desk.json("devices")["devices"][0]["device"], "cpu");
}

#[test]
fn training_rows_are_never_passed_off_as_validation() {
    let found = shops::desk(300).json("train data.csv --target y --features x --trees 3 --out m");
    assert_eq!((&found["metrics"], &found["rows"]), (&json!({}), &json!(300)));
    assert_keys(&found["training_metrics"], "mse");
}

#[test]
fn rows_without_a_target_are_counted_aloud() {
    let desk = Desk::with("x,y\n1,1\n2,\n3,4\n4,NA\n5,9\n");
    desk.check("train data.csv --target y --trees 1 --out model.json", 0, &["2 rows have no `y`"]);
    assert_eq!(desk.json("eval model.json data.csv")["rows"], 3);
    assert_eq!(desk.predictions("data.csv").len(), 5);
}

#[test]
fn predictions_come_in_input_order_whatever_training_filtered() {
    let desk = shops::desk(500);
    desk.model(&format!(r#"data.csv {FEATURES} --target grade --trees 3 --where "x > 2""#));
    desk.run("predict model.json parts --keep id --out out.csv");
    let text = desk.read("out.csv");
    assert!(text.starts_with("id,prediction,probability_low,probability_mid,probability_top\n"));
    assert_eq!(Sheet::of(&text).numbers("id"), (0..500).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn the_trace_covers_every_rank_and_round() {
    let desk = shops::desk(600);
    desk.model(&format!("data.csv {FEATURES} --target y --trees 4 --ranks 2 --trace trace.json"));
    let trace: Value = serde_json::from_str(&desk.read("trace.json")).unwrap();
    assert_eq!([&trace["version"], &trace["ranks"], &trace["rows"]], [1, 2, 600]);
    for rank in 0..2 {
        let steps = || trace["supersteps"].as_array().unwrap().iter().filter(move |step| step["rank"] == rank);
        let rounds: std::collections::BTreeSet<_> = steps().map(|step| step["round"].as_u64()).collect();
        assert!(rounds.len() >= 4);
        for count in ["seconds", "operations", "bytes", "exchanges", "bytes_exchanged"] {
            assert!(steps().map(|step| number(&step[count])).sum::<f64>() > 0.0, "{count}");
        }
    }
    for job in ["predict", "eval", "explain"] {
        desk.run(&format!("{job} model.json data.csv --trace trace.json"));
        assert_eq!(paceline_job::stored::trace::load_trace(&desk.path("trace.json")).unwrap().job, job);
    }
}

#[test]
fn the_sample_trains_from_raw_parquet() {
    let desk = Desk::new();
    std::fs::copy(repository().join("samples/trips.parquet"), desk.path("trips.parquet")).unwrap();
    let options = "--target fare_amount --drop total_amount,tip_amount --trees 40 --holdout 0.2";
    assert!(number(&desk.json(&format!("train trips.parquet {options} --out m"))["metrics"]["r2"]) > 0.95);
}
