//! A resumed run gives the model of an unbroken one, and a continued model keeps what it knew.

use crate::desk::{Desk, assert_close, csv};
use crate::shops::{self, FEATURES};

const SAMPLED: &str = "--row-sample 0.5 --column-sample 0.7 --depth 4";

/// Runs with `first`, resumes with `then` in another way, and compares with an unbroken run with `then`.
fn check(options: &str, first: &str, then: &str) {
    let (desk, options) = (shops::desk(900), format!("{FEATURES} {SAMPLED} {options}"));
    let expected = desk.model(&format!("data.csv {options} {then}"));
    desk.model(&format!("data.csv {options} {first} --checkpoint saved.json --threads 1"));
    let resumed = desk.model(&format!("parts {options} {then} --checkpoint saved.json --resume --threads 4 --ranks 3"));
    assert!(resumed == expected, "{options}: {first}, and then {then}");
}

#[test]
fn five_rounds_and_five_more_are_ten() {
    for options in [
        "--target y",
        "--target y --loss absolute --weight w",
        "--target grade --holdout 0.2",
        "--target grade --holdout 0.2 --leaf-values vector",
        "--target grade --learner forest --leaf-values vector",
        "--target y --learner forest",
        "--target y --quantile 0.2,0.8 --tree-column-sample 0.5 --interactions x,kind",
        "--target y,w",
        "--target w --loss rank --group id_of_query --derive id_of_query=id%41",
        "--target y --interval 0.8 --holdout 0.3",
        "--target busy --learner forest --holdout 0.2",
    ] {
        check(options, "--trees 5", "--trees 10");
    }
}

#[test]
fn a_checkpoint_can_be_cut_back() {
    check("--target y", "--trees 10", "--trees 5");
    check("--target y --learner forest", "--trees 10", "--trees 5");
}

#[test]
fn early_stopping_goes_on_where_it_was() {
    let options = "--target y --holdout 0.3 --learning-rate 0.9 --patience 3";
    check(options, "--trees 5", "--trees 10");
    check(options, "--trees 5", "--trees 200");
    check(options, "--trees 200", "--trees 200");
}

#[test]
fn cross_validated_rounds_are_remembered() {
    check("--target y --learning-rate 0.5", "", "");
    check("--target y --interval 0.9", "--trees 4", "--trees 4");
    check("--target y --patience 3", "--trees 10", "--trees 10");
}

#[test]
fn cross_validation_follows_a_new_limit_on_the_rounds() {
    check("--target y --patience 3", "--trees 5", "--trees 10");
    check("--target y --patience 3", "--trees 10", "--trees 5");
}

#[test]
fn resuming_with_no_checkpoint_yet_starts_afresh() {
    let desk = shops::desk(100);
    let line = "train data.csv --target y --features x --trees 2 --checkpoint saved.json --resume --out model.json";
    desk.check(line, 0, &["no checkpoint"]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_or_killed_run_resumes() {
    use std::process::{Command, Stdio};
    for (signal, learner) in [("INT", "boost"), ("KILL", "boost"), ("INT", "forest"), ("KILL", "forest")] {
        let (desk, options) = (shops::desk(2000), format!("{FEATURES} {SAMPLED} --target y --learner {learner}"));
        desk.write("model.json", "older");
        let endless = format!("train data.csv {options} --trees 1000000 --checkpoint saved.json --out model.json");
        let mut child = desk.command(&endless).stderr(Stdio::piped()).spawn().unwrap();
        while !desk.path("saved.json").exists() {
            assert!(child.try_wait().unwrap().is_none(), "it ended without a checkpoint");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).status().unwrap().success());
        let ended = child.wait_with_output().unwrap();
        if signal == "INT" {
            assert_eq!(ended.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&ended.stderr).contains("--resume"));
        }
        assert_eq!(desk.read("model.json"), "older");

        let saved: serde_json::Value = serde_json::from_str(&desk.read("saved.json")).unwrap();
        let options = format!("{options} --trees {}", saved["curve"].as_array().unwrap().len() + 5);
        let resumed = desk.model(&format!("parts {options} --checkpoint saved.json --resume --ranks 2"));
        assert!(resumed == desk.model(&format!("data.csv {options}")), "{learner} after {signal}");
    }
}

#[test]
fn continuing_on_the_same_rows_is_like_not_stopping() {
    let (desk, options) = (shops::desk(900), format!("data.csv {FEATURES} --target y --depth 3"));
    desk.model(&format!("{options} --trees 10"));
    let expected = desk.predictions("data.csv");
    desk.model(&format!("{options} --trees 5"));
    desk.model(&format!("{options} --trees 5 --continue-from model.json"));
    assert_close(&desk.predictions("data.csv"), &expected, 1e-6);
}

#[test]
fn a_continued_model_learns_new_categories_and_keeps_the_old() {
    // The new names sort before and between the old ones, so every old code moves.
    let rows = |levels: &[&str]| csv("kind,y", 600, |row| levels[row as usize % levels.len()].to_owned());
    let desk = Desk::with(rows(&["b,10", "d,20", "f,30"]));
    desk.write("new.csv", rows(&["a,50", "b,10", "c,-5", "d,20"]));
    desk.write("probe.csv", "kind\nb\nd\nf\na\nc\n");
    desk.write("old.json", desk.model("data.csv --target y --trees 30 --learning-rate 0.5"));
    let before = desk.predictions("probe.csv");
    assert_close(&before[..3], &[10.0, 20.0, 30.0], 1e-3);

    desk.model("new.csv --target y --continue-from old.json --trees 1 --learning-rate 1e-12");
    assert_close(&desk.predictions("probe.csv"), &before, 1e-9);
    desk.model("new.csv --target y --continue-from old.json --trees 30 --learning-rate 0.5");
    let after = desk.predictions("probe.csv");
    assert_close(&[after[0], after[1], after[3], after[4]], &[10.0, 20.0, 50.0, -5.0], 1e-2);
}
