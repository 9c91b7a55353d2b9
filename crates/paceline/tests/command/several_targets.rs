//! Several targets in one model.

use paceline_runtime::random::Stream;

use crate::desk::{Desk, assert_close, csv, mean, number};

/// Two targets of very different sizes, each of a feature of its own.
fn rows(count: u64) -> String {
    csv("u,v,large,small", count, |row| {
        let [u, v] = ["u", "v"].map(|purpose| Stream::new(0, 0, purpose).below(row, 100) as f64 / 100.0);
        format!("{u},{v},{},{}", 1e6 * u * u, 0.001 * (6.0 * v).sin())
    })
}

#[test]
fn with_scalar_leaves_it_is_a_model_for_each_target() {
    let desk = Desk::with(rows(800));
    desk.model("data.csv --target large,small --trees 6 --leaf-values scalar");
    let (together, measured) = (desk.sheet("predict model.json data.csv"), desk.json("eval model.json data.csv"));
    let singles = ["large", "small"].map(|target| {
        desk.model(&format!("data.csv --target {target} --features u,v --trees 6"));
        assert_eq!(together.numbers(&format!("prediction_{target}")), desk.predictions("data.csv"));
        desk.json("eval model.json data.csv")
    });
    for metric in ["rmse", "mae", "r2"] {
        let expected = mean(singles.iter().map(|single| number(&single["metrics"][metric])));
        assert_close(&[number(&measured["metrics"][metric])], &[expected], 1e-9);
    }
}

#[test]
fn one_tree_a_round_serves_targets_of_any_size() {
    let desk = Desk::with(rows(2000));
    let trained = desk.json("train data.csv --target large,small --trees 60 --out-of-fold folds.csv --out model.json");
    assert!(number(&trained["metrics"]["r2"]) > 0.99, "{}", trained["metrics"]);
    assert_eq!(trained["features"], serde_json::json!(["u", "v"]));
    assert!(desk.read("folds.csv").starts_with("prediction_large,prediction_small\n"));
    assert_eq!(desk.json("explain model.json")["trees"], 60);

    let shap = desk.sheet("explain model.json data.csv");
    let [base, u, v] = ["base", "shap_u", "shap_v"].map(|name| shap.numbers(&format!("small:{name}")));
    let sums: Vec<f64> = (0..2000).map(|row| base[row] + u[row] + v[row]).collect();
    assert_close(&sums, &desk.sheet("predict model.json data.csv").numbers("prediction_small"), 1e-12);
    desk.model("data.csv --target large,small --trees 2 --continue-from model.json");
    assert_eq!(desk.json("explain model.json")["trees"], 62);
}

#[test]
fn a_row_needs_every_target_and_no_target_leaks() {
    let desk = Desk::with(rows(100) + "0.5,0.5,1,\n");
    let line = r#"train data.csv --target large,small --derive "twice = 2 * small" --trees 1 --out model.json"#;
    desk.check(line, 0, &["1 row has no `large` or `small`", "`twice` is computed from the target"]);
    for (options, words) in [
        ("--target large,large", "twice"),
        ("--target large,smal", "`small`"),
        ("--target large,small --features u,small", "cannot be a feature"),
        ("--target large,small --loss absolute", "--loss squared"),
        ("--target large,small --learner forest", "several targets"),
        ("--target large,small --offset u", "several targets"),
    ] {
        desk.check(&format!("train data.csv --trees 1 {options} --out model.json"), 2, &[words]);
    }
}
