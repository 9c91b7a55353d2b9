//! Damaged files must be refused or work, and never panic or hang. The tests' build also checks every `get_unchecked`.

use paceline::Declared;
use paceline::{Data, ErrorKind, ExportFormat, Learner, Loss, Model, Runner, Train};
use serde_json::{Value, json};

use crate::desk::{Desk, assert_close};
use crate::formats::{CHECKPOINTED, MODELS, sample, text};
use crate::mutants::fuzz;

fn rows() -> Data {
    Data::files([sample("rows.csv")]).unwrap()
}

fn runner() -> Runner {
    Runner::new().threads(1)
}

fn edited(name: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut document = serde_json::from_str(&text(name)).unwrap();
    edit(&mut document);
    document.to_string()
}

/// Whether the command succeeds. It may refuse its input, but not crash, or run away with time or memory.
pub fn survives(desk: &Desk, line: &str) -> bool {
    let output = desk.limited("ulimit -t 20; ulimit -d 2000000", line).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0..=2)) && !said.contains("Paceline itself"), "{line}: {said}");
    output.status.success()
}

#[test]
fn damaged_models() {
    let (desk, data, runner) = (Desk::new(), rows(), runner());
    let small =
        |target: &str| Train::new(&data, target).features(["x", "z", "kind"]).trees(2).min_leaf_rows(2).depth(3);
    let fresh = [
        small("grade"),
        small("w").loss(Loss::Softmax),
        small("w").loss(Loss::Poisson).offset("y"),
        small("y").quantile([0.2, 0.8]),
        small("y").interval(0.5),
        small("y,w"),
        small("w").loss(Loss::Rank).group("grade"),
    ]
    .map(|train| String::from_utf8(runner.train(&train).unwrap().model.to_bytes()).unwrap());
    for original in MODELS.map(|name| text(&format!("{name}-1.json"))).into_iter().chain(fresh) {
        let target = serde_json::from_str::<Value>(&original).unwrap()["recipe"]["target"]["name"].take();
        let more = Train::new(&data, target.as_str().unwrap()).trees(1).continue_from(desk.path("model.json"));
        fuzz(&original, 250, |bytes| {
            let Ok(model) = Model::from_bytes(bytes) else { return false };
            let _ = (runner.predict(&model, &data), runner.explain(&model, &data), runner.eval(&model, &data, None));
            let _ = (model.importance(), model.coefficients(), model.save_report(desk.path("page.html")));
            let formats = [ExportFormat::Onnx, ExportFormat::OnnxColumns, ExportFormat::Xgboost];
            let _ = formats.map(|format| model.export(desk.path("export"), format));
            desk.write("model.json", bytes);
            let _ = runner.train(&more);
            assert!(Model::from_bytes(&model.to_bytes()).unwrap().to_bytes() == model.to_bytes());
            true
        });
    }
}

#[test]
fn a_damaged_checkpoint_of_version_1() {
    let (desk, mut train) = (Desk::new(), Train::new(&Data::files([sample("rows.csv")]).unwrap(), "y"));
    for pair in CHECKPOINTED.split_whitespace().collect::<Vec<_>>().chunks(2).skip(1) {
        pair[1].split(',').for_each(|value| train.set(&pair[0][2..], value).unwrap());
    }
    let train = train.trees(4).checkpoint(desk.path("saved.json")).resume(true);
    fuzz(&text("checkpoint-1.json"), 300, |bytes| {
        desk.write("saved.json", bytes);
        let trained = Runner::new().threads(1).train(&train);
        trained.inspect(|own| drop(Model::from_bytes(&own.model.to_bytes()).unwrap())).is_ok()
    });
}

#[test]
fn damaged_checkpoints_of_forests_classes_and_cross_validation() {
    let (desk, data) = (Desk::new(), rows());
    let small = |target: &str| Train::new(&data, target).features(["x", "z", "kind"]).min_leaf_rows(2).depth(2);
    let (forest, classes) = (small("grade").learner(Learner::Forest), small("grade").holdout(0.3).patience(5));
    let validated = small("y").patience(2).trees(3);
    for (first, then) in [
        (forest.clone().trees(2), forest.trees(3)),
        (classes.clone().trees(2), classes.trees(3)),
        (validated.clone(), validated),
    ] {
        runner().train(&first.checkpoint(desk.path("saved.json"))).unwrap();
        let then = then.checkpoint(desk.path("saved.json")).resume(true);
        fuzz(&desk.read("saved.json"), 200, |bytes| {
            desk.write("saved.json", bytes);
            runner().train(&then).inspect(|own| drop(Model::from_bytes(&own.model.to_bytes()).unwrap())).is_ok()
        });
    }
}

#[test]
fn damaged_traces() {
    let desk = Desk::new();
    desk.write("profile.json", text("profile-1.json"));
    for name in ["trace-1.json", "trace-1-written.json"] {
        desk.write(
            "good.json",
            text(name).replace("\"ranks\":1", "\"ranks\":2").replace("\"ranks\": 4", "\"ranks\": 2"),
        );
        fuzz(&text(name), 60, |bytes| {
            desk.write("trace.json", bytes);
            let Ok(trace) = paceline_job::stored::trace::load_trace(&desk.path("trace.json")) else { return false };
            let mut events = Vec::new();
            trace.write_perfetto(&mut events).unwrap();
            serde_json::from_slice::<Value>(&events).unwrap();
            for line in [
                "compare --report page.html trace.json good.json",
                "scale --report page.html --predict 64 --from trace.json good.json",
                "forecast --report page.html --ranks 8 trace trace.json",
            ] {
                survives(&desk, line);
            }
            true
        });
    }
}

#[test]
fn damaged_profiles() {
    let desk = Desk::with(text("rows.csv"));
    desk.write("trace.json", text("trace-1-written.json"));
    fuzz(&text("profile-1.json"), 100, |bytes| {
        desk.write("profile.json", bytes);
        let is_sound = paceline_job::stored::profile::load_profile(&desk.path("profile.json")).is_ok();
        if is_sound {
            survives(&desk, "forecast --threads 3 --report page.html trace trace.json");
            survives(&desk, "forecast --no-probe --ranks 3 train data.csv --target y --trees 2");
        }
        is_sound
    });
}

#[test]
fn damaged_launch_shapes() {
    let desk = Desk::new();
    fuzz(&text("shapes-1.json"), 200, |bytes| {
        desk.write("shapes.json", bytes);
        paceline_job::stored::shapes::load_shapes(&desk.path("shapes.json")).is_ok()
    });
}

#[test]
fn damaged_journals() {
    let desk = crate::tuning::bowl();
    let original: String = text("journal-1.jsonl").split_inclusive('\n').take(11).collect();
    let line = "tune --replay data.csv --minimize cost --threads 1 --report page.html";
    fuzz(&original, 80, |bytes| {
        desk.write("journal", bytes);
        survives(&desk, &format!("{line} --budget 2 --strategy guided --learn-from journal"));
        survives(&desk, &format!("{line} --budget 11 --journal journal"))
    });
}

#[test]
fn a_tree_of_any_depth_needs_no_stack() {
    // Each fork sends the values up to its number left, to a leaf that is worth that number.
    let (desk, forks) = (Desk::with("x\n0\n7.5\n1e9\n"), 50_000);
    let nodes = [0].into_iter().chain((1..forks).flat_map(|_| [-1, 0])).chain([-1, -1]);
    let covers = [forks + 1].into_iter().chain((0..forks).flat_map(|fork| [1, forks - fork]));
    let model = json!({
        "format": "paceline-model", "version": 1, "learner": "boost", "loss": {"name": "squared"},
        "recipe": {
            "columns": [{"name": "x", "kind": "number"}, {"name": "y", "kind": "number"}],
            "features": [{"name": "x"}], "target": {"name": "y"},
        },
        "categories": [null], "base": [0.0],
        "trees": [{
            "features": nodes.collect::<Vec<_>>(), "covers": covers.collect::<Vec<_>>(),
            "leaves": Vec::from_iter(0..=forks), "gains": vec![1; forks],
            "thresholds": Vec::from_iter(0..forks), "missing_left": vec![0; forks],
        }],
    });
    desk.write("model.json", model.to_string());
    assert_eq!(desk.predictions("data.csv"), [0.0, 8.0, 50_000.0]);
    assert_close(&desk.sheet("explain model.json data.csv").numbers("shap_x"), &[-25_000.0, -24_992.0, 25_000.0], 1e-6);
    desk.run("export model.json --format onnx --out onnx");
    desk.run("export model.json --format xgboost --out xgboost");
}

#[test]
fn a_model_without_features_is_refused() {
    let bare = edited("linear-1.json", |model| {
        [model["recipe"]["features"], model["categories"], model["terms"]] = [json!([]), json!([]), json!([])];
    });
    assert_eq!(Model::from_bytes(bare.as_bytes()).unwrap_err().kind(), ErrorKind::Format);
}

#[test]
fn a_checkpoint_cannot_ask_for_more_rounds_than_were_validated() {
    let desk = Desk::with(text("rows.csv"));
    let line = "train data.csv --target y --features x,z --patience 2 --checkpoint saved.json --out model.json";
    desk.run(line);
    let mut saved: Value = serde_json::from_str(&desk.read("saved.json")).unwrap();
    saved["cross_validation"]["rounds"] = u64::MAX.into();
    desk.write("saved.json", saved.to_string());
    desk.check(&format!("{line} --resume"), 1, &["damaged checkpoint"]);
}

#[test]
fn absurd_ranks_in_a_profile_or_a_trace_are_refused() {
    let desk = Desk::new();
    desk.write("trace.json", text("trace-1-written.json"));
    desk.write("vast.json", edited("trace-1-written.json", |trace| trace["threads"] = u64::MAX.into()));
    desk.check("forecast --threads 2 trace vast.json", 1, &["damaged trace", "`threads`"]);
    desk.write("profile.json", edited("profile-1.json", |own| own["communication"][0]["ranks"] = u64::MAX.into()));
    desk.check("forecast trace trace.json", 1, &["damaged profile", "ranks"]);
}
