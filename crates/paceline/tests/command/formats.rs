//! Files of each version, which every later release has to read. Never write them again: add files for a new version.

use std::path::PathBuf;

use serde_json::Value;

use crate::desk::{Desk, assert_close, repository};

pub const MODELS: [&str; 3] = ["boost", "forest", "linear"];

/// The other links, losses, learners and kinds of label.
const OTHER_MODELS: [&str; 5] = ["softmax", "tweedie", "quantile", "votes", "descent"];

/// How `checkpoint-1.json` was made from `rows.csv`, with `--trees 3`.
pub const CHECKPOINTED: &str = "--target y --features x,z,kind --depth 2 --leaves 4 --min-leaf-rows 2 --l1 0 --l2 1 \
    --learning-rate 0.3 --row-sample 0.9 --column-sample 1 --bins 16 --loss squared --metric mse --seed 1";

pub fn sample(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

pub fn text(name: &str) -> String {
    std::fs::read_to_string(sample(name)).unwrap()
}

#[test]
fn every_documented_format_has_its_sample() {
    let page = std::fs::read_to_string(repository().join("docs/formats.md")).unwrap();
    let rows: Vec<&str> = page.lines().filter(|line| line.contains("| `paceline-")).collect();
    assert!(rows.len() >= 9);
    for row in rows {
        let cells: Vec<&str> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        let bytes = std::fs::read(sample(cells[5])).unwrap();
        // In safetensors the record is a string within JSON.
        let bare = String::from_utf8_lossy(&bytes).replace([' ', '\\', '"'], "");
        assert!(bare.contains(&format!("format:{},", cells[2])), "{row}");
        assert!(bare.contains(&format!("version:{}", cells[3])), "{row}");
    }
}

#[test]
fn stored_models_predict_what_they_always_did() {
    let desk = Desk::with(text("rows.csv"));
    for name in MODELS.into_iter().chain(OTHER_MODELS) {
        desk.write("model.json", text(&format!("{name}-1.json")));
        assert_eq!(desk.run("predict model.json data.csv"), text(&format!("{name}-1.csv")), "{name}");
    }
}

#[test]
fn so_do_those_of_several_outputs_and_of_ranking() {
    let desk = Desk::with(text("rows.csv"));
    for name in ["quantiles", "targets", "interval", "rank"] {
        desk.write("model.json", text(&format!("{name}-2.json")));
        assert_eq!(desk.run("predict model.json data.csv"), text(&format!("{name}-2.csv")), "{name}");
    }
}

/// Its columns and expressions are those whose meaning has changed since.
#[test]
fn a_recipe_of_version_1_keeps_its_meaning() {
    let desk = Desk::with(text("written.csv"));
    paceline::Model::load(sample("recipe-1.json")).unwrap().save(desk.path("saved.json")).unwrap();
    desk.write("1.json", text("recipe-1.json"));
    desk.write("2.json", text("recipe-2.json"));
    for model in ["1.json", "saved.json", "2.json"] {
        assert_eq!(desk.run(&format!("predict {model} data.csv")), text("recipe-1.csv"), "{model}");
    }
}

#[test]
fn a_stored_checkpoint_resumes() {
    let desk = Desk::with(text("rows.csv"));
    let resume = |trees: usize| {
        desk.write("saved.json", text("checkpoint-1.json"));
        desk.model(&format!("data.csv {CHECKPOINTED} --trees {trees} --checkpoint saved.json --resume"))
    };
    resume(3);
    assert_eq!(desk.run("predict model.json data.csv"), text("checkpoint-1.csv"));
    let [saved, longer] =
        [text("checkpoint-1.json"), resume(5)].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    let trees = longer["trees"].as_array().unwrap();
    assert_eq!((trees.len(), &trees[..3]), (5, &saved["model"]["trees"].as_array().unwrap()[..]));
}

#[test]
fn a_checkpoint_of_version_2_resumes() {
    let desk = Desk::with(text("rows.csv"));
    desk.write("saved.json", text("checkpoint-2.json"));
    let model = desk.model(&format!("data.csv {CHECKPOINTED} --trees 3 --checkpoint saved.json --resume"));
    let [saved, model] = [text("checkpoint-2.json"), model].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert_eq!(model["trees"], saved["model"]["trees"]);
}

#[test]
fn a_stored_trace_loads() {
    let trace = paceline_job::stored::trace::load_trace(&sample("trace-1.json")).unwrap();
    let plain: Value = serde_json::from_str(&text("trace-1.json")).unwrap();
    assert_eq!((trace.job.as_str(), trace.rows, trace.features, trace.ranks), ("boost", 40, 3, 1));
    let seconds = plain["supersteps"].as_array().unwrap().iter().map(|step| step["seconds"].as_f64().unwrap());
    assert_close(&[trace.phases().iter().map(|(_, seconds)| seconds).sum()], &[seconds.sum()], 1e-12);
}

#[test]
fn stored_launch_shapes_load() {
    let shapes = paceline_job::stored::shapes::load_shapes(&sample("shapes-1.json")).unwrap();
    assert_eq!((shapes.histogram_threads, shapes.descent_depth), (1024, 8));
}

#[test]
fn an_export_describes_its_inputs_as_it_always_did() {
    let desk = Desk::new();
    desk.write("model.json", text("boost-1.json"));
    desk.run("export model.json --format onnx --out m");
    // The parts of a time are now in the SQL that PostgreSQL has too.
    let parts = [("hour", "hour"), ("weekday", "isodow"), ("day", "day"), ("month", "month"), ("year", "year")];
    let respell = |text: String, (old, new)| text.replace(&format!("\"{old}("), &format!("\"extract({new} FROM "));
    let [then, mut now] = [parts.into_iter().fold(text("inputs-1.json"), respell), desk.read("m.inputs.json")]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    for column in now["recipe"]["columns"].as_array_mut().unwrap() {
        column.as_object_mut().unwrap().remove("read");
    }
    for (key, value) in then.as_object().unwrap().iter().filter(|(key, _)| *key != "instructions") {
        assert_eq!(now.get(key), Some(value), "{key}");
    }
}

#[test]
fn a_model_of_version_2_with_constructed_columns_predicts_as_it_did() {
    let desk = Desk::with(text("constructed-rows.csv"));
    desk.write("model.json", text("constructed-2.json"));
    assert_eq!(desk.run("predict model.json data.csv"), text("constructed-2.csv"));
}
