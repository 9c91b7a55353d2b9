//! Seeded damage to JSON files. `PACELINE_FUZZ=100` makes a hundred times as many cases.

use std::panic::{AssertUnwindSafe, catch_unwind};

use paceline_runtime::random::Stream;
use serde_json::{Value, json};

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

fn mutate(document: &mut Value, pick: &mut impl FnMut(usize) -> usize) {
    let whole = [0, 1, 2, 255, 65_536, 1 << 20, (1 << 31) - 1, (1 << 32) - 1, 1 << 53, 1 << 63, u64::MAX];
    let real = [-1.0, 0.0, 0.5, 9e11, 3e38, 1e-45, 1e308, -1e308, 1e-320];
    let words =
        ["", " ", "é\u{0}\n", "number", "text", "date", "boolean", "forest", "descent", "cuda:1", "1 / 0", "x || x"];
    let others = [json!(-1), json!(-2), json!(null), json!(true), json!(""), json!([]), json!({}), json!([[]])];

    // A field is drawn before one of its places, or long lists would get nearly all the damage.
    let mut places = Vec::new();
    pointers(document, String::new(), &mut places);
    let field = |place: &String| place.replace(|c: char| c.is_ascii_digit(), "");
    let fields: std::collections::BTreeSet<String> = places.iter().map(field).collect();
    let chosen = fields.iter().nth(pick(fields.len())).unwrap();
    let own: Vec<&String> = places.iter().filter(|place| field(place) == *chosen).collect();
    let (place, kin) = (own[pick(own.len())], own[pick(own.len())]);
    let [kin, stranger] = [kin, &places[pick(places.len())]].map(|at| document.pointer(at).unwrap().clone());
    match (pick(10), document.pointer_mut(place).unwrap()) {
        (0, place) => *place = others[pick(others.len())].clone(),
        (1, place) => *place = stranger,
        (2, place) => *place = kin,
        (3 | 4, Value::Array(items)) if !items.is_empty() => drop(items.remove(pick(items.len()))),
        (5 | 6, Value::Array(items)) if !items.is_empty() => items.push(items[pick(items.len())].clone()),
        (7, Value::Array(items)) => items.truncate(pick(2)),
        (_, Value::Array(items)) => items.reverse(),
        (_, Value::Object(fields)) if !fields.is_empty() => {
            let key = fields.keys().nth(pick(fields.len())).unwrap().clone();
            fields.remove(&key);
        }
        (3 | 4, place) if place.is_i64() => *place = place.as_i64().unwrap().saturating_add([-1, 1][pick(2)]).into(),
        (_, place) if place.is_f64() => *place = real[pick(real.len())].into(),
        (_, place) if place.is_string() => *place = words[pick(words.len())].into(),
        (_, place) => *place = whole[pick(whole.len())].into(),
    }
}

/// Most are still JSON, since damaged bytes seldom get past the parser.
fn mutant(original: &str, seed: Stream) -> Vec<u8> {
    let mut draws = 0..;
    let mut pick = |bound: usize| seed.below(draws.next().unwrap(), bound as u64) as usize;
    let (mut bytes, at) = (original.as_bytes().to_vec(), pick(original.len()));
    match pick(20) {
        0 => bytes.truncate(at),
        1 | 2 => bytes[at] ^= 1 << pick(8),
        _ => {
            let mut lines: Vec<Value> = serde_json::Deserializer::from_str(original).into_iter().flatten().collect();
            for _ in 0..[1, 1, 2, 3][pick(4)] {
                let line = if pick(4) == 0 { 0 } else { pick(lines.len()) };
                mutate(&mut lines[line], &mut pick);
            }
            bytes = lines.iter().map(|line| format!("{line}\n")).collect::<String>().into_bytes();
        }
    }
    bytes
}

/// Gives `count` mutants of `original` to `is_used`, which must not panic, and must both use and refuse some.
#[track_caller]
pub fn fuzz(original: &str, count: u64, is_used: impl FnMut(&[u8]) -> bool) {
    fuzz_with(|seed| mutant(original, seed), count, is_used);
}

/// The same for cases that are made in another way.
#[track_caller]
pub fn fuzz_with(make: impl Fn(Stream) -> Vec<u8>, count: u64, mut is_used: impl FnMut(&[u8]) -> bool) {
    let count = count * std::env::var("PACELINE_FUZZ").map_or(1, |times| times.parse().unwrap());
    let (mut used, mut fatal) = (0, Vec::new());
    for case in 0..count {
        let bytes = make(Stream::new(case, 0, "mutant"));
        match catch_unwind(AssertUnwindSafe(|| is_used(&bytes))) {
            Ok(outcome) => used += u64::from(outcome),
            Err(_) => fatal.push(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }
    assert!(fatal.is_empty(), "{} of {count} mutants were fatal, such as\n{}", fatal.len(), fatal[0]);
    assert!((count / 50..count * 49 / 50).contains(&used), "{used} of {count} were used");
    println!("{used} of {count} mutants were used, and the rest refused");
}
