//! SHAP values, importance and coefficients.

use crate::desk::{Desk, Sheet, assert_close, csv, number};
use crate::shops::{self, FEATURES};

/// Each row's sum over the columns whose names start with `prefix`.
fn sums(shap: &Sheet, prefix: &str) -> Vec<f64> {
    let columns: Vec<_> =
        shap.0.keys().filter(|name| name.starts_with(prefix)).map(|name| shap.numbers(name)).collect();
    (0..columns[0].len()).map(|row| columns.iter().map(|column| column[row]).sum()).collect()
}

#[test]
fn shap_values_add_up_to_the_prediction() {
    type Link = fn(f64) -> f64;
    let (same, logistic): (Link, Link) = (|score| score, |score| 1.0 / (1.0 + (-score).exp()));
    let desk = shops::desk(300);
    for (options, column, link) in [
        ("--target y --trees 8 --offset w", "prediction", same),
        ("--target w --trees 8 --loss poisson", "prediction", f64::exp),
        ("--target busy --trees 8 --weight w", "probability_yes", logistic),
        ("--target y --learner forest --trees 4", "prediction", same),
        ("--target busy --learner forest --trees 4", "probability_yes", same),
        ("--target y --learner elastic-net --offset w", "prediction", same),
        ("--target busy --learner elastic-net --alpha 0.01", "probability_yes", logistic),
        ("--target y --learner descent --l2 0.1", "prediction", same),
    ] {
        println!("{options}");
        desk.model(&format!("data.csv {FEATURES} {options}"));
        let found: Vec<f64> = sums(&desk.sheet("explain model.json data.csv"), "").into_iter().map(link).collect();
        assert_close(&found, &desk.sheet("predict model.json data.csv").numbers(column), 1e-6);
    }
}

#[test]
fn each_class_has_shap_values_of_its_own() {
    let desk = shops::desk(300);
    for (learner, unscaled) in
        [("boost", f64::exp as fn(f64) -> f64), ("boost --leaf-values vector", f64::exp), ("forest", |share| share)]
    {
        desk.model(&format!("data.csv {FEATURES} --target grade --trees 4 --learner {learner}"));
        let shap = desk.sheet("explain model.json data.csv");
        let scores = ["low:", "mid:", "top:"].map(|prefix| sums(&shap, prefix));
        let share = |row: usize| unscaled(scores[1][row]) / scores.iter().map(|own| unscaled(own[row])).sum::<f64>();
        let expected = desk.sheet("predict model.json data.csv").numbers("probability_mid");
        assert_close(&(0..300).map(share).collect::<Vec<_>>(), &expected, 1e-6);
    }
}

#[test]
fn importance_and_coefficients_show_the_rule() {
    let desk = Desk::with(csv("a,b,idle,y", 400, |row| {
        format!("{},{},7,{}", row % 2, row / 2 % 2, 5 + 3 * (row % 2) + row / 2 % 2)
    }));
    desk.model("data.csv --target y --trees 1 --depth 2 --l2 0");
    let found = desk.json("explain model.json");
    assert_close(&["a", "b", "idle"].map(|name| number(&found["importance"][name])), &[0.9, 0.1, 0.0], 1e-5);
    for learner in ["elastic-net --alpha 0", "descent"] {
        desk.model(&format!("data.csv --target y --learner {learner}"));
        let found = desk.json("explain model.json");
        assert_close(&["a", "b", "idle"].map(|name| number(&found["coefficients"][name])), &[3.0, 1.0, 0.0], 1e-6);
        assert_close(&[number(&found["intercept"])], &[5.0], 1e-6);
    }
}
