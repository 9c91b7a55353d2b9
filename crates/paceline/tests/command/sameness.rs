//! The answer does not depend on threads, ranks or files.

use crate::desk::{assert_close, number};
use crate::shops::{self, FEATURES};

const ROWS: &str = r#"--where "x > 0.5 AND kind <> 'k5'" --holdout 0.2 --weight w --seed 3"#;

fn check_trees(options: &str) {
    let desk = shops::desk(6000);
    let options = format!("{FEATURES} {ROWS} --row-sample 0.5 --column-sample 0.6 {options}");
    let expected = desk.model(&format!("data.csv {options} --threads 1"));
    for way in
        ["data.csv --threads 2", "data.csv --threads 7", "data.csv --ranks 3", "parts", "parts --ranks 3 --threads 7"]
    {
        assert!(desk.model(&format!("{way} {options}")) == expected, "{way} {options}");
    }
    assert!(desk.model(&format!("data.csv {}", options.replace("--seed 3", "--seed 4"))) != expected);
}

#[test]
fn boosted_models_have_the_same_bytes() {
    check_trees("--target y --trees 8 --depth 5");
    check_trees("--target y --trees 5 --leaves 12 --loss huber");
    check_trees("--target y --trees 5 --loss quantile --quantile 0.8");
    check_trees("--target grade --trees 6 --patience 2 --balance-classes");
    check_trees("--target grade --trees 6 --leaf-values vector");
}

#[test]
fn so_do_those_with_queries_quantiles_targets_intervals_and_constraints() {
    // Each query's rows lie all over the table, and so on every rank.
    check_trees(
        r#"--derive "q = id % 97" --derive "r = floor(abs(y) / 5)" --target r --loss rank --group q --trees 5"#,
    );
    check_trees("--target y --trees 3 --quantile 0.1,0.5,0.9");
    check_trees("--target y,id --trees 5");
    check_trees("--target y --trees 3 --interval 0.8");
    check_trees(
        "--target y --trees 5 --depth 9 --tree-column-sample 0.6 --min-gain 3 --min-leaf-weight 9 --interactions x,z --interactions z,kind",
    );
}

#[test]
fn forests_have_the_same_bytes() {
    check_trees("--target y --learner forest --trees 4");
    check_trees("--target grade --learner forest --trees 3");
    check_trees("--target grade --learner forest --trees 3 --leaf-values vector");
}

#[test]
fn cross_validation_chooses_the_same_rounds() {
    let desk = shops::desk(500);
    let options = format!("{FEATURES} --target busy --learning-rate 0.5 --patience 3");
    assert!(
        desk.model(&format!("data.csv {options} --threads 1")) == desk.model(&format!("parts {options} --ranks 3"))
    );
}

#[test]
fn linear_models_have_the_same_bytes_on_any_threads_and_agree_across_ranks() {
    let desk = shops::desk(3000);
    for learner in [
        "--target y --learner elastic-net",
        "--target busy --learner elastic-net --alpha 0.01",
        "--target y --learner descent --l2 0.01",
        "--target busy --learner descent --l2 0.01 --batch-rows 256",
    ] {
        let fit = |way: &str| {
            let bytes = desk.model(&format!("{way} {FEATURES} {ROWS} {learner}"));
            let found = desk.json("explain model.json");
            let terms = found["coefficients"].as_object().unwrap().values().chain([&found["intercept"]]);
            (bytes, terms.map(number).collect::<Vec<_>>())
        };
        let (bytes, coefficients) = fit("data.csv --threads 1");
        for way in ["data.csv --threads 2", "data.csv --threads 7"] {
            assert!(fit(way).0 == bytes, "{way} {learner}");
        }
        for way in ["data.csv --ranks 3", "parts"] {
            assert_close(&fit(way).1, &coefficients, 1e-6);
        }
    }
}

#[test]
fn predictions_and_metrics_do_not_depend_on_threads_or_files() {
    let desk = shops::desk(3000);
    desk.model(&format!("data.csv {FEATURES} --target grade --trees 4"));
    let results = |way: &str| {
        (desk.run(&format!("predict model.json {way}")), desk.json(&format!("eval model.json {way}"))["metrics"].take())
    };
    assert!(results("data.csv --threads 1") == results("parts --threads 7"));
}
