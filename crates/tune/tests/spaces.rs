//! Every strategy keeps to the space, and the space is what its file says.

use std::collections::BTreeSet;

use paceline_tune::{Goal, Outcome, Parameters, Result, Space, Spec, Status, Strategy, Tuner};
use serde_json::json;

const STRATEGIES: [Strategy; 4] = [Strategy::Bayes, Strategy::Genetic, Strategy::Guided, Strategy::Random];

fn space(text: &str) -> Result<Space> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Spec::read(file.path())?.space()
}

/// Up to `count` proposals, under an arbitrary objective that often fails.
fn proposals(space: &Space, strategy: Strategy, count: usize) -> Vec<Parameters> {
    let goal = Goal::new("x", false);
    let mut tuner = Tuner::new(space, &goal, strategy, 1);
    let step = |_| {
        let parameters = tuner.ask().unwrap()?;
        let score = json!(parameters).to_string().bytes().map(u32::from).sum::<u32>() % 7;
        tuner.tell(
            &parameters,
            &if score == 0 { Outcome::without(Status::Failed, "") } else { Outcome::of(score.into()) },
        );
        Some(parameters)
    };
    (0..count).map_while(step).collect()
}

#[test]
fn a_small_space_is_exhausted_with_no_setting_twice() {
    let text = r#"
        constraints = ["block * tile.size <= 256", "level % 2 == 1 or block in (32, 64)"]
        [parameters]
        block = [128, 32, 64, 64]
        tile.size = { low = 1, high = 5, step = 2 }
        codec = ["none", "zstd"]
        level = { low = 1, high = 2, when = "codec = 'zstd' AND NOT block BETWEEN 60 AND 70" }
    "#;
    let mut expected = BTreeSet::new();
    for (block, size) in [(32, 1), (32, 3), (32, 5), (64, 1), (64, 3), (128, 1)] {
        let with = |codec: &str| format!(r#"{{"block":{block},"tile.size":{size},"codec":{codec}}}"#);
        expected.insert(with(r#""none""#));
        match block {
            32 => expected.extend([with(r#""zstd","level":1"#), with(r#""zstd","level":2"#)]),
            64 => expected.extend([with(r#""zstd""#)]),
            _ => expected.extend([with(r#""zstd","level":1"#)]),
        }
    }
    let space = space(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    for strategy in STRATEGIES {
        let tried: Vec<String> =
            proposals(&space, strategy, 100).iter().map(|setting| json!(setting).to_string()).collect();
        assert_eq!((tried.len(), BTreeSet::from_iter(tried)), (expected.len(), expected.clone()), "{strategy}");
    }
}

#[test]
fn a_list_of_words_and_numbers_is_compared_by_value() {
    let text = "constraints = [\"n <> 2.0 AND (n IN ('auto', 1) OR fast)\"]\n[parameters]\nn = ['auto', 1, 2, 3]\nfast = [true, false]";
    assert_eq!(space(text).unwrap().size(), Some(5));
}

#[test]
fn a_vast_space_keeps_its_ranges_and_constraints() {
    let text = r#"
        constraints = ["a + b < 1"]
        [parameters]
        a = { low = 0.0, high = 1.0 }
        b = { low = 1e-9, high = 1.0, log = true }
        n = { low = 1, high = 1_000_000_000_000, log = true }
        size = { values = ["s", "m", "l"], ordered = true }
        narrow = { low = 1000.0, high = 1000.001 }
        fast = [true, false]
    "#;
    for strategy in STRATEGIES {
        let tried = proposals(&space(text).unwrap(), strategy, 40);
        assert_eq!(tried.iter().map(|setting| json!(setting).to_string()).collect::<BTreeSet<_>>().len(), 40);
        for setting in &tried {
            let [a, b, narrow] = ["a", "b", "narrow"].map(|name| setting[name].as_f64().unwrap());
            assert!(a >= 0.0 && b >= 1e-9 && a + b < 1.0 && (1000.0..=1000.001).contains(&narrow), "{setting:?}");
            assert!((1..=1_000_000_000_000).contains(&setting["n"].as_u64().unwrap()));
        }
    }
    let drawn = proposals(&space(text).unwrap(), Strategy::Random, 400);
    let small = drawn.iter().filter(|setting| setting["n"].as_u64() < Some(1_000_000)).count();
    assert!((160..240).contains(&small), "{small} of 400 are in the lower half of a logarithmic range");
}

#[test]
fn mistakes_are_named() {
    let with =
        |constraint: &str| format!("constraints = [{constraint:?}]\n[parameters]\nx = [1, 2]\nmode = ['a', 'b']");
    let only = |entry: &str| format!("[parameters]\nx = {entry}");
    for (text, words) in [
        (String::new(), "has 0 parameters"),
        (only("[1, 2"), "line 2"),
        (only("[]"), "from 1 to 10000 values"),
        (only("4"), "give a list of values"),
        (only("{ min = 1, max = 2 }"), "unknown field `min`"),
        (only("{ low = 3, high = 2 }"), "it is empty"),
        (only("{ low = 0, high = 2, log = true }"), "above 0"),
        (only("{ low = 0, high = 2, step = 0 }"), "too small"),
        (only("{ low = 0, high = 2, default = 3 }"), "not one of its values"),
        (only("{ values = [1], when = 'y = 1' }\ny = [1]"), "no parameter above it"),
        (only("[1]\nconstraints = ['x > 1']"), "move it above"),
        ("[parameter]\nx = [1]".into(), "unknown field `parameter`"),
        (with("x > 2"), "the space is empty"),
        (with("y > 2"), "named `y`"),
        (with("mode = 'c'"), "not a value of `mode`"),
        (with("mode < 2"), "needs numbers"),
        (with("0 < x < 2"), "BETWEEN"),
        (with("x + 1"), "true or false is needed"),
        (with(&format!("{}x{} > 1", "(".repeat(400), ")".repeat(400))), "nested too deeply"),
    ] {
        let message = space(&text).unwrap_err().to_string();
        assert!(message.contains(words), "{text}\n{message}");
    }
}
