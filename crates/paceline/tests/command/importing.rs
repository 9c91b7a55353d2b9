//! Imports, `transform` and the export of raw columns. The Python tests hold them to the other libraries themselves.

use paceline::{Column, Data, ErrorKind, ExportFormat, Import, Model, Runner, Train};
use paceline_runtime::random::Stream;

use crate::desk::{Desk, Sheet, assert_close};
use crate::formats::{sample, text};
use crate::mutants::{fuzz, fuzz_with};

/// If `kind` is `b` or `c`, 10. Otherwise 1 up to an `x` of 0.5, and 2 above it or where `x` is zero or missing.
const LIGHTGBM: &str = r#"tree
version=v4
num_class=1
num_tree_per_iteration=1
max_feature_idx=1
objective=regression
feature_names=x kind
feature_infos=[-3:3] -1:0:1:2

Tree=0
num_leaves=3
num_cat=1
split_feature=1 0
split_gain=5 2
threshold=0 0.5
decision_type=1 4
left_child=-1 -2
right_child=1 -3
leaf_value=10 1 2
leaf_count=4 3 3
internal_count=10 6
cat_boundaries=0 1
cat_threshold=5

end of trees
pandas_categorical:[["c", "a", "b"]]
"#;

const ROWS: &str = "x,kind,y\n0.5,a,1\n0.6,a,3\n0,a,2\n,other,2\n-1,b,10\n1,c,12\n";

#[test]
fn an_imported_model_predicts_is_measured_and_learns_more() {
    let desk = Desk::with(ROWS);
    desk.write("theirs.txt", LIGHTGBM);
    assert_eq!(desk.json("import theirs.txt --out model.json")["library"], "LightGBM");
    assert_eq!(desk.predictions("data.csv"), [1.0, 2.0, 2.0, 2.0, 10.0, 10.0]);
    desk.check("eval model.json data.csv", 2, &["--target"]);
    desk.check("train data.csv --target x --continue-from model.json --out more.json", 2, &["`x` is a feature"]);
    desk.run("train data.csv --target y --continue-from model.json --trees 30 --min-leaf-rows 1 --out more.json");
    desk.run("import theirs.txt --target y --out model.json");
    let error = |model: &str| desk.json(&format!("eval {model} data.csv"))["metrics"]["mae"].as_f64().unwrap();
    assert!(error("model.json") == 0.5 && error("more.json") < 0.4);
}

#[test]
fn a_stored_import_predicts_as_it_did() {
    let desk = Desk::with(ROWS);
    desk.write("model.json", text("imported-2.json"));
    assert_eq!(desk.predictions("data.csv"), [1.0, 2.0, 2.0, 2.0, 10.0, 10.0]);
}

#[test]
fn names_are_checked_and_nothing_is_lost() {
    let desk = Desk::with(ROWS);
    desk.write("theirs.txt", LIGHTGBM);
    desk.check("import theirs.txt --out theirs.txt", 2, &["theirs.txt"]);
    desk.check("import theirs.txt --out data.csv", 2, &["data.csv"]);
    desk.check("import data.csv --out m", 1, &["neither XGBoost's JSON nor LightGBM's text"]);
    desk.check("import theirs.txt --out m --features a", 2, &["--features", "has 2 features"]);
    desk.check("import theirs.txt --out m --classes a,b", 2, &["--classes", "has 0 classes"]);
    desk.check("import theirs.txt --out m --target kind", 2, &["--target", "`kind`"]);
    assert_eq!((desk.read("theirs.txt"), desk.read("data.csv")), (LIGHTGBM.to_owned(), ROWS.to_owned()));

    let model = Import::new().features([r#"a"b) OR (1"#, "c"]).bytes(LIGHTGBM.as_bytes()).unwrap().model;
    let rows = [(r#"a"b) OR (1"#, Column::Numbers(&[0.0, 0.25])), ("c", Column::Numbers(&[7.0, 7.0]))];
    assert_eq!(Runner::new().predict(&model, &Data::columns(rows).unwrap()).unwrap().columns, [[2.0, 1.0]]);
}

#[test]
fn a_file_past_a_limit_is_refused_by_it() {
    let nested = format!(r#"{{"learner":{{"objective":{}"#, "[".repeat(100_000));
    for (file, cause) in [
        (LIGHTGBM.replace("max_feature_idx=1", "max_feature_idx=99999999999"), "the limit is 1048577"),
        (LIGHTGBM.replace("num_class=1", "num_class=5000").replace("regression", "multiclass"), "2 to 1000"),
        (LIGHTGBM.replace("num_leaves=3", "num_leaves=99999999999"), "`leaf_value`"),
        (LIGHTGBM.replace("right_child=1 -3", "right_child=1 0"), "two parents"),
        (nested, "recursion limit"),
    ] {
        let error = Import::new().bytes(file.as_bytes()).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn transform_gives_codes_and_keeps_columns() {
    let desk = Desk::with(ROWS);
    let model = Import::new().bytes(LIGHTGBM.as_bytes()).unwrap().model;
    model.save(desk.path("model.json")).unwrap();
    desk.run("transform model.json data.csv --keep y --out matrix.csv");
    let sheet = Sheet::of(&desk.read("matrix.csv"));
    assert_eq!(sheet.0["kind"], ["0", "0", "0", "", "1", "2"]);
    assert_close(&sheet.numbers("y"), &[1.0, 3.0, 2.0, 2.0, 10.0, 12.0], 0.0);
    let found = Runner::new().transform(&model, &Data::files([desk.path("data.csv")]).unwrap()).unwrap();
    assert_eq!((found.names, &found.columns[0][..2]), (model.matrix_columns(), &[0.5, 0.6][..]));
    desk.check("transform model.json data.csv --out data.csv", 2, &["data.csv"]);
}

/// Whether the file is imported. If it is, all that a model does must work or fail in good order.
fn is_imported(bytes: &[u8], data: &Data, desk: &Desk) -> bool {
    let Ok(imported) = Import::new().bytes(bytes) else { return false };
    let (model, runner) = (imported.model, Runner::new().threads(1));
    let _ = (runner.predict(&model, data), runner.explain(&model, data), runner.transform(&model, data));
    let _ = [ExportFormat::OnnxColumns, ExportFormat::Xgboost].map(|format| model.export(desk.path("export"), format));
    assert!(Model::from_bytes(&model.to_bytes()).unwrap().to_bytes() == model.to_bytes());
    true
}

#[test]
fn damaged_xgboost_models() {
    let (desk, data) = (Desk::new(), Data::files([sample("rows.csv")]).unwrap());
    for (target, format) in [("grade", ExportFormat::Xgboost), ("y", ExportFormat::Treelite)] {
        let train = Train::new(&data, target).features(["x", "z", "kind"]).trees(2).min_leaf_rows(2).depth(3);
        Runner::new().train(&train).unwrap().model.export(desk.path("theirs.json"), format).unwrap();
        fuzz(&desk.read("theirs.json"), 400, |bytes| is_imported(bytes, &data, &desk));
    }
}

#[test]
fn damaged_lightgbm_models() {
    const WORDS: [&str; 16] = [
        "",
        "0",
        "1",
        "2",
        "-1",
        "-4",
        "9",
        "255",
        "nan",
        "-inf",
        "1e308",
        "4294967295",
        "-2147483648",
        "18446744073709551615",
        "multiclass",
        "é\n",
    ];
    let desk = Desk::with(ROWS);
    let data = Data::files([desk.path("data.csv")]).unwrap();
    let mutant = |seed: Stream| {
        let mut pieces: Vec<String> = LIGHTGBM.split_inclusive([' ', '=', '\n', ':']).map(str::to_owned).collect();
        for edit in 0..=seed.below(0, 2) {
            let at = seed.below(1 + 2 * edit, pieces.len() as u64) as usize;
            let end = pieces[at].pop().unwrap();
            pieces[at] = format!("{}{end}", WORDS[seed.below(2 + 2 * edit, WORDS.len() as u64) as usize]);
        }
        pieces.concat().into_bytes()
    };
    fuzz_with(mutant, 1000, |bytes| is_imported(bytes, &data, &desk));
}
