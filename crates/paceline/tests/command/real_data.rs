//! Third parties' files, which are kept outside the repository.

use crate::desk::{Desk, assert_close, number, repository};

/// The quoted path of something under `../shared/data`.
pub fn shared(name: &str) -> Option<String> {
    let path = repository().join("../shared/data").join(name);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is absent", path.display());
        eprintln!("skipped: {} is absent", path.display());
        return None;
    }
    Some(format!("\"{}\"", path.display()))
}

#[test]
fn descent_finds_the_least_squares_line_of_crater_depth() {
    let Some(craters) = shared("craters") else { return };
    let desk = Desk::new();
    let fit = |options: &str| {
        desk.json(&format!(r#"train {craters} --where "DEPTH_RIMFLOOR_TOPOG > 0" --learner descent {options} --out m"#))
    };
    let line = fit("--target DEPTH_RIMFLOOR_TOPOG --features DIAM_CIRCLE_IMAGE");
    let power =
        fit(r#"--derive "d = ln(DEPTH_RIMFLOOR_TOPOG)" --derive "x = ln(DIAM_CIRCLE_IMAGE)" --target d --features x"#);
    assert_eq!(line["rows"], 76_804);
    let ratios = [
        number(&line["intercept"]) / 0.255282,
        number(&line["coefficients"]["DIAM_CIRCLE_IMAGE"]) / 0.0112314,
        number(&power["coefficients"]["x"]) / 0.553564,
    ];
    assert_close(&ratios, &[1.0; 3], 1e-4);
}

#[test]
fn files_whose_schemas_drift_are_one_table() {
    let Some(drift) = shared("taxi/drift") else { return };
    let (desk, filter) = (Desk::new(), r#"--where "fare_amount BETWEEN 0 AND 200""#);
    let options =
        format!("{drift} --target fare_amount --drop total_amount,tip_amount {filter} --trees 8 --learning-rate 0.4");
    let found = desk.json(&format!("train {options} --holdout 0.1 --out model.json"));
    assert!(number(&found["metrics"]["r2"]) > 0.7, "{found}");
    let features = found["features"].as_array().unwrap();
    assert_eq!(features.iter().filter(|name| name.as_str().unwrap().eq_ignore_ascii_case("airport_fee")).count(), 1);
    for file in std::fs::read_dir(drift.trim_matches('"')).unwrap() {
        let alone = desk.json(&format!(r#"eval model.json "{}" {filter}"#, file.unwrap().path().display()));
        assert!(number(&alone["metrics"]["r2"]) > 0.5, "{alone}");
    }
}

#[test]
fn one_absurd_fare_does_not_spoil_the_other_rows() {
    let Some(yellow) = shared("taxi/yellow") else { return };
    let (desk, sane) = (Desk::new(), r#"--where "fare_amount < 1000""#);
    // Its own leaf takes the $429,490 fare away, and what is left shows how finely the other gradients were kept.
    let options = "--features trip_distance,RatecodeID,total_amount --trees 12 --learning-rate 1 --l2 0 --depth 6 --min-leaf-rows 1";
    let error = |filter: &str| {
        desk.model(&format!(
            r#"{yellow} --target fare_amount --derive "huge = total_amount > 1e5" --features huge {options} {filter}"#
        ));
        number(&desk.json(&format!("eval model.json {yellow} {sane}"))["metrics"]["mae"])
    };
    let (with, without) = (error(""), error(sane));
    assert!(with < 1.15 * without, "{with} against {without}");
}

#[test]
fn the_total_is_named_as_a_leak() {
    let Some(month) = shared("taxi/yellow/yellow_tripdata_sample_2019-03.parquet") else { return };
    Desk::new().check(
        &format!("train {month} --target fare_amount --trees 10 --out m"),
        0,
        &["`total_amount`", "leak"],
    );
}

#[test]
fn labels_spelt_otherwise_are_named() {
    let (Some(train), Some(test)) = (shared("tables/adult_train.csv"), shared("tables/adult_test.csv")) else { return };
    let desk = Desk::new();
    desk.model(&format!("{train} --target class --trees 2"));
    desk.check(&format!("eval model.json {test}"), 1, &["`>50K.`", "`>50K`"]);
}
