//! Choosing features, and applying a recipe to other data.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use paceline_table::{Fault, Purpose, Recipe, RecipeOptions, Scan, ScanOptions};

use crate::harness::*;

const TRIPS: &str = ",a,b,w,y\n0,2024-01-01 10:00,2024-01-03,2,5\n1,2024-01-02 23:59,2024-01-03,3,6\n";

fn features(options: RecipeOptions) -> String {
    fit(&Folder::new().csv(TRIPS).unwrap(), &options).unwrap().names.join(" ")
}

#[test]
fn features_follow_the_options() {
    let (a, b) = ("a_hour a_weekday a_day a_month a_year", "b_weekday b_day b_month b_year");
    assert_eq!(features(target(" Y ")), format!("{a} {b} w b_minus_a"));
    assert_eq!(
        features(RecipeOptions { drop: names(&["A", "b_year", "b_day"]), ..target("y") }),
        "b_weekday b_month w"
    );
    assert_eq!(features(RecipeOptions { drop: names(&["a"]), weight: Some("w".into()), ..target("y") }), b);
    let chosen = Some(names(&["w", "b_minus_a", "a_hour", "column_1", "W"]));
    assert_eq!(features(RecipeOptions { features: chosen, ..target("y") }), "w b_minus_a a_hour column_1");
    let derive = names(&["gap = b - a", "minutes = gap / 60", "h = hour(a)", "leak = minutes + 1"]);
    assert_eq!(features(RecipeOptions { derive, ..target("minutes") }), "w y h");
    assert_eq!(features(RecipeOptions { derive: names(&["r = y / w"]), drop: names(&["a", "b"]), ..target("y") }), "w");

    let options = RecipeOptions { categorical: names(&["a_hour", "b", "y"]), ..target("y") };
    let rows = fit(&Folder::new().csv(TRIPS).unwrap(), &options).unwrap();
    assert_eq!([rows.joined("a_hour"), rows.target.join(" ")], ["'10' '23'", "'5' '6'"]);
    assert_eq!(rows.joined("b"), "'2024-01-03' '2024-01-03'");
}

#[test]
fn wrong_calls_say_what_was_meant() {
    let folder = Folder::new();
    let table = folder.csv("fare_amount,kind,when\n1,a,2024-01-01\n").unwrap();
    let fare = || target("fare_amount");
    let cases = [
        (target("fare_amout"), "did you mean `fare_amount`?"),
        (target("zzz"), "the columns are `fare_amount`, `kind`, `when`"),
        (target("when"), "it holds a date"),
        (RecipeOptions { drop: names(&["when_mnth"]), ..fare() }, "did you mean `when_month`?"),
        (RecipeOptions { drop: names(&["kind", "when"]), ..fare() }, "no column is left"),
        (RecipeOptions { features: Some(names(&["fare_amount"])), ..fare() }, "is the target"),
        (RecipeOptions { weight: Some("kind".into()), ..fare() }, "cannot be the weight"),
        (RecipeOptions { derive: names(&["Kind = 1"]), ..fare() }, "already a column"),
        (RecipeOptions { derive: names(&["fare_amount >= 1"]), ..fare() }, "name = expression"),
    ];
    for (options, advice) in cases {
        assert_eq!(Recipe::plan(&table, &options).unwrap_err().fault(), Fault::Call);
        assert_refused(Recipe::plan(&table, &options), &[advice]);
    }
}

#[test]
fn names_that_differ_only_in_case_or_not_at_all() {
    let folder = Folder::new();
    let table = folder.csv("x,X,d,d,y\n1,2,3,4,5\n").unwrap();
    assert_refused(fit(&table, &target("y")), &["two columns have this name", "--drop d"]);
    let recipe = Recipe::plan(&table, &RecipeOptions { drop: names(&["d"]), ..target("y") }).unwrap();
    assert_eq!(predict(&folder.csv("X,x\n2,1\n").unwrap(), &recipe).unwrap().features, [["1"], ["2"]]);
    assert_refused(predict(&folder.csv("x\n1\n").unwrap(), &recipe), &["no column `X`"]);
}

#[test]
fn other_data_is_read_as_training_was() {
    let folder = Folder::new();
    let files =
        [folder.text("a.csv", "n,code,fee,y\n1,A,2,no\n2,B,2,1\n"), folder.text("b.csv", "n,code,y\n2,7,yes\n")];
    let recipe = Recipe::plan(&open(&files).unwrap(), &target("y")).unwrap();
    let swapped = folder.csv("CODE,n\n7,3\n").unwrap();
    assert_eq!(predict(&swapped, &recipe).unwrap().features, [["3"], ["'7'"], ["null"]]);
    let options = ScanOptions { purpose: Purpose::Predict, ..ScanOptions::default() };
    assert!(Scan::new(&swapped, &recipe, options).unwrap().warnings()[0].to_string().contains("no column `fee`"));
    assert_refused(scan(&swapped, &recipe, ScanOptions::default(), 1), &["no column `y`"]);
    assert_eq!(
        scan(&folder.csv("n,code,y\n1,A,1\n").unwrap(), &recipe, ScanOptions::default(), 1).unwrap().target,
        ["'1'"]
    );
    assert_refused(predict(&folder.csv("n,cod\n1,A\n").unwrap(), &recipe), &["t.csv has no column `code`", "`cod`"]);
    assert_refused(predict(&folder.csv("n,code\n1,A\nten,A\n").unwrap(), &recipe), &["line 3, column `n`: `ten`"]);
}

#[test]
fn targets_weights_and_offsets_are_checked_on_the_rows_that_are_used() {
    let folder = Folder::new();
    let options = RecipeOptions { weight: Some("w".into()), offset: Some("o".into()), ..target("y") };
    let read = |row: &str, scan_options| {
        let table = folder.csv(&format!("x,w,o,y\n1,2,3,4\n2,,,NA\n{row}\n"))?;
        scan(&table, &Recipe::plan(&table, &options)?, scan_options, 1)
    };
    for (row, cause) in [
        ("3,1,1,inf", "`y`: the value is inf"),
        ("3,-1,1,1", "`w`: the value is -1"),
        ("3,,1,1", "`w`: the value is missing"),
        ("3,1,NA,1", "`o`"),
    ] {
        assert_refused(read(row, ScanOptions::default()), &["t.csv, line 4", cause]);
        let rows = read(row, filtered("x < 3")).unwrap();
        assert_eq!((rows.weights, rows.offsets, rows.filtered_out, rows.without_target), (vec![2.0], vec![3.0], 1, 1));
    }
    let counted = read("3,1,NA,1", ScanOptions { purpose: Purpose::Count, ..ScanOptions::default() }).unwrap();
    assert_eq!((counted.target, counted.weights, counted.features[0].len()), (names(&["4", "1"]), vec![2.0, 1.0], 0));
    assert_eq!(
        fit(&folder.csv("x,y\n1,True\n2,False\n").unwrap(), &target("y")).unwrap().target,
        ["'true'", "'false'"]
    );
}

#[test]
fn a_stored_nan_is_not_a_missing_target() {
    let y: ArrayRef = Arc::new(Float32Array::from(vec![Some(1.0), None, Some(f32::NAN)]));
    let (folder, batch) = (Folder::new(), RecordBatch::try_from_iter([("x", y.clone()), ("y", y)]).unwrap());
    for table in [in_memory(&batch), open(&[folder.parquet("t.parquet", &batch, None)]).unwrap()] {
        assert_refused(fit(&table, &target("y")), &["row 3, column `y`: the value is NaN"]);
        assert_refused(fit(&table, &RecipeOptions { categorical: names(&["y"]), ..target("y") }), &["row 3"]);
        let recipe = Recipe::plan(&table, &target("y")).unwrap();
        assert_eq!(scan(&table, &recipe, filtered("y IS NOT NULL"), 1).unwrap().target, ["1"]);
    }
}

#[test]
fn the_stored_form_is_stable_and_checked() {
    let stored = concat!(
        r#"{"columns":[{"name":"a","kind":"timestamp"},{"name":"b","kind":"date"},{"name":"w","kind":"number"},"#,
        r#"{"name":"y","kind":"number"}],"derived":[{"name":"v","expression":"w * 2"}],"features":[{"name":"v","#,
        r#""categorical":true},{"name":"a_hour","generated":{"calendar":{"part":"hour","of":"a"}}},"#,
        r#"{"name":"b_minus_a","generated":{"seconds":{"from":"a","to":"b"}}}],"#,
        r#""target":{"name":"y"},"weight":"w"}"#
    );
    let options = RecipeOptions {
        features: Some(names(&["v", "a_hour", "b_minus_a"])),
        categorical: names(&["v"]),
        derive: names(&["v = w * 2"]),
        weight: Some("w".into()),
        ..target("y")
    };
    let recipe = Recipe::plan(&Folder::new().csv(TRIPS).unwrap(), &options).unwrap();
    assert_eq!(serde_json::to_string(&recipe.to_stored()).unwrap(), stored);
    for (old, new) in
        [("timestamp", "text"), ("w * 2", "w *"), (r#""of":"a""#, r#""of":"c""#), (r#":"hour""#, r#":"aeon""#)]
    {
        assert_refused(Recipe::from_stored(serde_json::from_str(&stored.replace(old, new)).unwrap()), &["damaged"]);
    }
}
