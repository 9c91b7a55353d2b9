//! Seeded damage to the stored files. Each must be refused or work, and never panic or hang.

use paceline::{Data, Model, Runner};
use paceline_jobs::{Context, Training, options::Options};
use paceline_runtime::random::Stream;
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::formats::{CHECKPOINTED, MODELS, sample, text};

fn pointers(value: &Value, own: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| pointers(item, format!("{own}/{index}"), all))
        }
        Value::Object(fields) => fields.iter().for_each(|(key, field)| pointers(field, format!("{own}/{key}"), all)),
        _ => {}
    }
    all.push(own);
}

/// Most mutants are still JSON, since damaged bytes seldom get past the parser.
fn mutants(name: &str, count: u64) -> impl Iterator<Item = Vec<u8>> + use<> {
    let original = text(name);
    let (document, mut places) = (serde_json::from_str::<Value>(&original).unwrap(), Vec::new());
    pointers(&document, String::new(), &mut places);
    let odd = json!([
        0,
        1,
        2,
        -1,
        -2,
        255,
        65536,
        2147483647,
        4294967295u32,
        u64::MAX,
        1e308,
        -1e308,
        1e-320,
        null,
        "",
        [],
        {}
    ]);
    let seed = Stream::new(0, 0, name);
    (0..count).map(move |case| {
        let pick = |draw: u64, bound: usize| seed.branch(case).below(draw, bound as u64) as usize;
        let (mut bytes, mut mutant) = (original.clone().into_bytes(), document.clone());
        let (at, place) = (pick(0, bytes.len()), mutant.pointer_mut(&places[pick(1, places.len())]).unwrap());
        match (pick(2, 10), place) {
            (0, _) => return bytes[..at].to_vec(),
            (1, _) => {
                bytes[at] ^= 1 << pick(3, 8);
                return bytes;
            }
            (2..=4, Value::Array(items)) => drop(items.pop()),
            (5..=7, Value::Array(items)) => items.extend(items.first().cloned()),
            (2..=4, place) => *place = document.pointer(&places[pick(3, places.len())]).unwrap().clone(),
            (_, place) => *place = odd[pick(3, odd.as_array().unwrap().len())].clone(),
        }
        mutant.to_string().into_bytes()
    })
}

#[test]
fn damaged_models() {
    let (data, runner) = (Data::files([sample("rows.csv")]).unwrap(), Runner::new().threads(1));
    for name in MODELS {
        let loaded = mutants(&format!("{name}-1.json"), 1000).filter_map(|bytes| Model::from_bytes(&bytes).ok());
        let used = loaded.inspect(|model| {
            let _ = (runner.predict(model, &data), runner.explain(model, &data), runner.eval(model, &data, None));
            let _ = (model.importance(), model.coefficients(), model.to_bytes());
        });
        assert!((20..900).contains(&used.count()), "{name}");
    }
}

#[test]
fn damaged_checkpoints() {
    let (desk, mut options) = (Desk::new(), Options::default());
    for pair in CHECKPOINTED.split_whitespace().collect::<Vec<_>>().chunks(2).skip(1) {
        pair[1].split(',').for_each(|value| options.set(&pair[0][2..], value).unwrap());
    }
    let options = Options { trees: Some(4), checkpoint: Some(desk.path("saved.json")), resume: true, ..options };
    let data = paceline_table::Source::files(&[sample("rows.csv")]).unwrap();
    let training = Training { data, valid: None, target: "y".into(), options };
    let resumed = mutants("checkpoint-1.json", 600).filter(|bytes| {
        desk.write("saved.json", bytes);
        paceline_jobs::train(&training, &Context { threads: Some(1), ..Context::default() }).is_ok()
    });
    assert!((10..500).contains(&resumed.count()));
}

#[test]
fn damaged_traces() {
    let desk = Desk::new();
    for bytes in mutants("trace-1.json", 400) {
        desk.write("trace.json", bytes);
        if let Ok(mut trace) = paceline_jobs::load_trace(&desk.path("trace.json")) {
            trace.append("save", 1.0);
            let _ = (trace.phases(), trace.overhead());
        }
    }
}
