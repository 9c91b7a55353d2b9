//! The default search on smooth functions and on pure noise, over many seeds. `bench/tuning.py` gives the full figures.

use paceline_runtime::random::Stream;
use paceline_tune::{Found, Goal, Outcome, Parameters, Result, Search, Spec, Target};

struct Function<F>(F);

impl<F: FnMut(f64, f64) -> f64> Target for Function<F> {
    fn identity(&self) -> serde_json::Value {
        "a function".into()
    }

    fn measure(&mut self, at: &Parameters, _: Option<f64>) -> Result<Outcome> {
        Ok(Outcome::of(self.0(at["x"].as_f64().unwrap(), at["y"].as_f64().unwrap())))
    }
}

fn searched(search: Search<'_>, default: &str, function: impl FnMut(f64, f64) -> f64) -> Found {
    let range = format!("{{ low = -5.0, high = 5.0{default} }}");
    let space = Spec::parse(&format!("[parameters]\nx = {range}\ny = {range}"), &"").unwrap().space().unwrap();
    search.run(&space, &Goal::new("value", false), &mut Function(function)).unwrap()
}

#[test]
fn every_seed_finds_the_bottom_of_a_bowl_alone_and_four_at_a_time() {
    for (seed, parallel) in (0..40).map(|seed| (seed, 1)).chain((0..10).map(|seed| (seed, 4))) {
        let search = Search { budget: 30, seed, parallel, ..Search::default() };
        let found = searched(search, "", |x, y| (x - 1.0).powi(2) + (y - 2.0).powi(2));
        assert!(found.best().unwrap().value < 0.25, "seed {seed}, {parallel} at a time: {:?}", found.best());
    }
}

#[test]
fn noise_seldom_passes_for_a_gain_and_a_real_gain_mostly_does() {
    let beaten = |gain: f64| {
        let is_beaten = |seed: &u64| {
            let (stream, mut calls) = (Stream::new(*seed, 0, "noise"), 0..);
            let search = Search { budget: 4, repeats: 5, seed: *seed, ..Search::default() };
            let noisy = |x: f64, _| stream.bell(calls.next().unwrap()) + if x == 0.0 { gain } else { 0.0 };
            searched(search, ", default = 0.0", noisy).beats_baseline() == Some(true)
        };
        (0..400).filter(is_beaten).count()
    };
    assert!(beaten(0.0) <= 16 && beaten(3.0) >= 360, "{} and {} of 400", beaten(0.0), beaten(3.0));
}
