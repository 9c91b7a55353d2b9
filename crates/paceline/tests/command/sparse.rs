//! LIBSVM files are their dense tables.

use paceline_runtime::random::Stream;

use crate::desk::{Desk, csv};

const COLUMNS: u64 = 300;

/// The later half of the rows has nothing in the last columns.
fn cell(row: u64, column: u64) -> u64 {
    let draws = Stream::new(0, column, "sparse");
    let is_set = draws.uniform(row) < 4.0 / (8.0 + column as f64) && (row < 400 || column < 280);
    if is_set { 1 + draws.branch(0).below(row, 4) } else { 0 }
}

fn label(row: u64) -> u64 {
    (cell(row, 1) + cell(row, 9) + cell(row, 290) + row % 2).min(2)
}

fn libsvm(rows: std::ops::Range<u64>) -> String {
    let entries =
        |row| (0..COLUMNS).filter(move |&at| cell(row, at) > 0).map(move |at| format!(" {at}:{}", cell(row, at)));
    rows.map(|row| format!("{}{} # row {row}\r\n", label(row), entries(row).collect::<String>())).collect()
}

fn desk() -> Desk {
    let header: String = (0..COLUMNS).map(|at| format!(",x{at}")).collect();
    let line = |row| (0..COLUMNS).fold(label(row).to_string(), |line, at| format!("{line},{}", cell(row, at)));
    let desk = Desk::with(csv(&format!("y{header}"), 800, line));
    desk.write("first.svm", libsvm(0..400));
    desk.write("second.txt", libsvm(400..800));
    desk
}

#[test]
fn they_give_the_dense_tables_model_and_predictions() {
    let desk = desk();
    for options in [
        "--trees 4 --min-leaf-rows 1",
        "--loss softmax --learning-rate 0.7 --patience 2",
        r#"--trees 3 --holdout 0.2 --drop x5 --categorical x2 --derive "both = x1 + x299" --where "x3 < 4""#,
        "--learner forest --trees 2",
    ] {
        let expected = desk.model(&format!("data.csv --target y {options}"));
        for way in ["", "--ranks 3"] {
            assert!(
                desk.model(&format!("first.svm second.txt --target y {options} {way}")) == expected,
                "{options} {way}"
            );
        }
        let dense = desk.run("predict model.json data.csv");
        assert!(desk.run("predict model.json first.svm second.txt") == dense, "{options}");
        assert!(desk.run("predict model.json second.txt").lines().skip(1).eq(dense.lines().skip(401)), "{options}");
    }
}

#[test]
fn a_run_on_them_resumes() {
    let (desk, train) = (desk(), "first.svm --valid second.txt --target y");
    let expected = desk.model(&format!("{train} --trees 6"));
    desk.model(&format!("{train} --trees 3 --checkpoint saved.json"));
    assert!(desk.model(&format!("{train} --trees 6 --checkpoint saved.json --resume")) == expected);
    desk.write("first.svm", libsvm(0..400).replacen(":1 ", ":2 ", 1));
    desk.check(&format!("train {train} --trees 6 --checkpoint saved.json --resume --out m"), 1, &["other data"]);
}

#[test]
fn a_bad_line_is_named() {
    let desk = Desk::new();
    for (line, words) in [
        ("1 3:1 3:2", "twice"),
        ("1 3:one", "`one`"),
        ("1 -3:1", "index:value"),
        ("1,2 3:1", "label"),
        ("1 1048577:1", "limit of 1048576"),
    ] {
        desk.write("bad.svm", format!("0 1:1\n\n{line}\n"));
        desk.check("train bad.svm --target y --trees 1 --out m", 1, &["bad.svm, line 3", words]);
    }
}
