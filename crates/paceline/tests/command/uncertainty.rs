//! Several quantiles in one model, and conformal intervals.

use paceline_runtime::random::Stream;

use crate::desk::{Desk, assert_close, csv, mean, number};

/// The noise is ten times as large where `rough` is 1.
fn rows(count: u64, seed: u64) -> String {
    csv("x,rough,y", count, |row| {
        let draw = |purpose| Stream::new(seed, 0, purpose);
        let (x, rough) = (draw("x").uniform(row), draw("rough").below(row, 2));
        format!("{x:.4},{rough},{:.4}", 20.0 + 5.0 * x + [0.3, 3.0][rough as usize] * draw("noise").bell(row))
    })
}

#[test]
fn several_quantiles_are_those_of_single_models_in_order() {
    let desk = Desk::with(rows(1500, 1));
    let options = "data.csv --target y --trees 20 --learning-rate 0.5 --min-leaf-rows 3";
    let levels = [0.4, 0.5, 0.9];
    let singles = levels.map(|level| {
        desk.model(&format!("{options} --loss quantile --quantile {level}"));
        desk.predictions("data.csv")
    });
    desk.model(&format!("{options} --quantile 0.9,0.4,0.5"));
    let sheet = desk.sheet("predict model.json data.csv --keep y");
    let (together, targets) = (levels.map(|level| sheet.numbers(&format!("prediction_{level}"))), sheet.numbers("y"));
    let mut crossings = 0;
    for row in 0..1500 {
        let mut expected = singles.each_ref().map(|column| column[row]);
        crossings += usize::from(!expected.is_sorted());
        expected.sort_by(f64::total_cmp);
        assert_eq!(together.each_ref().map(|column| column[row]), expected);
    }
    assert!(crossings > 10, "the single models must cross for this to show anything");

    let losses = levels.iter().zip(&together).flat_map(|(level, column)| {
        column.iter().zip(&targets).map(move |(p, y)| if y > p { level * (y - p) } else { (1.0 - level) * (p - y) })
    });
    assert_close(&[number(&desk.json("eval model.json data.csv")["metrics"]["pinball"])], &[mean(losses)], 1e-12);
    assert!(desk.sheet("explain model.json data.csv").0.contains_key("0.9:shap_x"));
}

#[test]
fn an_interval_covers_its_share_of_quiet_and_of_noisy_rows() {
    let desk = Desk::with(rows(4000, 2));
    desk.write("valid.csv", rows(3000, 3));
    desk.write("new.csv", rows(10_000, 4));
    for options in [
        "--effort quick",
        "--trees 20 --holdout 0.6",
        "--trees 20 --valid valid.csv",
        "--learner forest --trees 5 --min-leaf-rows 20",
        "--learner elastic-net",
    ] {
        desk.model(&format!("data.csv --target y --interval 0.9 {options}"));
        let sheet = desk.sheet("predict model.json new.csv --keep y,rough");
        let [y, low, middle, high, rough] = ["y", "low", "prediction", "high", "rough"].map(|name| sheet.numbers(name));
        let covers = |row: usize| f64::from(low[row] <= y[row] && y[row] <= high[row]);
        let (of_kind, coverage) = (
            |kind: f64| Vec::from_iter((0..y.len()).filter(|&row| rough[row] == kind)),
            mean((0..y.len()).map(covers)),
        );
        assert!((0.88..=0.92).contains(&coverage), "{options}: {coverage}");
        assert_close(&[number(&desk.json("eval model.json new.csv")["metrics"]["coverage"])], &[coverage], 1e-12);
        assert!((0..y.len()).all(|row| low[row] < middle[row] && middle[row] < high[row]));
        let [quiet, noisy] = [0.0, 1.0].map(|kind| {
            let coverage = mean(of_kind(kind).into_iter().map(covers));
            assert!((0.85..=0.95).contains(&coverage), "{options}: {coverage} where rough is {kind}");
            mean(of_kind(kind).into_iter().map(|row| high[row] - low[row]))
        });
        assert!(noisy > 4.0 * quiet, "{options}: {noisy} and {quiet}");
    }
}

#[test]
fn a_few_rows_give_one_width_which_is_their_conformal_quantile() {
    let desk = Desk::with(rows(200, 5));
    desk.write("valid.csv", rows(49, 6));
    desk.model("data.csv --target y --trees 5 --valid valid.csv");
    let plain = desk.predictions("valid.csv");
    desk.model("data.csv --target y --trees 5 --valid valid.csv --interval 0.8");
    let sheet = desk.sheet("predict model.json valid.csv --keep y");
    assert_eq!(sheet.numbers("prediction"), plain);
    let mut errors: Vec<f64> = sheet.numbers("y").iter().zip(&plain).map(|(y, p)| (y - p).abs()).collect();
    errors.sort_by(f64::total_cmp);
    assert_close(&sheet.numbers("high"), &Vec::from_iter(plain.iter().map(|p| p + errors[39])), 1e-12);
}

#[test]
fn an_interval_on_sparse_rows_in_groups_is_the_same_on_ranks() {
    let line = |row: u64| {
        format!("{} qid:{} 1:{} {}:1\n", row * row % 17 * (1 + 9 * (row % 2)), row / 3, row % 2, 2 + row % 300)
    };
    let desk = Desk::new();
    desk.write("data.svm", (0..600).map(line).collect::<String>());
    let options = "data.svm --target y --group qid --interval 0.8 --trees 20 --min-leaf-rows 50";
    assert!(desk.model(options) == desk.model(&format!("{options} --ranks 3")));
    let sheet = desk.sheet("predict model.json data.svm");
    let width = |row: usize| sheet.numbers("high")[row] - sheet.numbers("low")[row];
    assert!(width(1) > 2.0 * width(0));
}

#[test]
fn what_has_no_quantiles_or_interval_is_refused() {
    let desk = Desk::with(rows(40, 7));
    for (options, status, words) in [
        ("--target y --quantile 0.1,1.5", 2, "between 0 and 1"),
        ("--target y --quantile 0.1,0.1", 2, "twice"),
        ("--target y --quantile 0.1,high", 2, "a number, or several"),
        ("--target y --quantile 0.1,0.9 --loss huber", 2, "--loss quantile"),
        ("--target y --quantile 0.1,0.9 --leaf-values vector", 2, "several quantiles"),
        ("--target y --quantile 0.1,0.9 --interval 0.9", 2, "several quantiles"),
        ("--target rough --interval 0.9", 2, "classes"),
        ("--target y --interval 1", 2, "between 0 and 1"),
        ("--target y --interval 0.9 --holdout 0", 2, "no rows on which to calibrate"),
        ("--target y --interval 0.99", 1, "at least 99 validation rows"),
    ] {
        desk.check(&format!("train data.csv --trees 2 {options} --out model.json"), status, &[words]);
    }
}
