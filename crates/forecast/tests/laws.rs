//! Fits recover the parameters of noisy timings, and their intervals hold about as often as they claim.

use paceline_forecast::scale::{Question, Series, Timing, Timings, analyse};
use paceline_runtime::random::Stream;

const SEEDS: u64 = 100;

/// Five repeats on each of 1 to 32 workers, with 3% noise.
fn fitted(seed: u64, weak: bool, law: impl Fn(f64) -> f64) -> Series {
    let stream = Stream::new(seed, 0, "noise");
    let run = |index: u64| {
        let workers = 1 << (index % 6);
        Timing { workers, seconds: law(workers as f64) * (0.03 * stream.bell(index)).exp(), ..Timing::default() }
    };
    let timings = Timings { runs: (0..30).map(run).collect(), warnings: Vec::new() };
    analyse(timings, &Question { predict: vec![64], weak, ..Question::default() }).unwrap().series.remove(0)
}

fn share(holds: impl Fn(u64) -> bool) -> f64 {
    (0..SEEDS).filter(|&seed| holds(seed)).count() as f64 / SEEDS as f64
}

#[test]
fn amdahls_fraction_is_recovered_within_its_interval() {
    for serial in [0.01, 0.1, 0.4] {
        let law = |p: f64| 100.0 * (serial + (1.0 - serial) / p);
        let amdahl = |seed| fitted(seed, false, law).model.amdahl;
        assert!(share(|seed| (amdahl(seed).serial_fraction / serial - 1.0).abs() < 0.15) > 0.9, "{serial}");
        assert!(share(|seed| (amdahl(seed).low..amdahl(seed).high).contains(&serial)) > 0.85, "{serial}");
        // A hundredth is so little that the runs often cannot tell it from overhead.
        let is_right = |limit: &str| limit == "serial" || (limit == "unclear" && serial < 0.1);
        assert!(share(|seed| is_right(fitted(seed, false, law).limit)) > 0.9, "{serial}");
    }
}

#[test]
fn gustafsons_fraction_is_recovered_from_weak_scaling() {
    // The time stays level, but for serial work that grows with the problem.
    let law = |p: f64| 10.0 * p / (p - 0.2 * (p - 1.0));
    assert!(share(|seed| (fitted(seed, true, law).model.gustafson.serial_fraction - 0.2).abs() < 0.04) > 0.9);
}

#[test]
fn a_growing_overhead_and_its_turning_point_are_found() {
    let law = |p: f64| 100.0 / p + 0.25 * (p - 1.0);
    let is_found = |series: Series| {
        series.limit == "overhead" && series.model.fastest_workers.is_some_and(|at| at.abs_diff(20) <= 2)
    };
    assert!(share(|seed| is_found(fitted(seed, false, law))) > 0.9);
}

#[test]
fn predictions_are_close_and_their_intervals_hold() {
    let laws: [fn(f64) -> f64; 5] = [
        |p| 50.0 / p,
        |p| 2.0 + 50.0 / p,
        |p| 50.0 / p + 0.5 * p.log2(),
        |p| 1.0 + 50.0 / p + 0.1 * p,
        |p| 50.0 / p + 9.0 / p.sqrt(),
    ];
    for (index, law) in laws.into_iter().enumerate() {
        let predicted = |seed| fitted(seed, false, law).predictions.remove(0);
        assert!(share(|seed| (predicted(seed).seconds / law(64.0) - 1.0).abs() < 0.1) > 0.7, "law {index}");
        assert!(share(|seed| (predicted(seed).low..predicted(seed).high).contains(&law(64.0))) > 0.85, "law {index}");
    }
}

#[test]
fn no_timings_give_a_time_that_is_not_positive() {
    for seed in 0..700 {
        let stream = Stream::new(seed, 0, "wild");
        let run = |index: u64| Timing {
            workers: (1 + seed % 3) << index,
            seconds: (stream.bell(index) * (seed % 5) as f64).exp(),
            ..Timing::default()
        };
        let timings = Timings { runs: (0..2 + seed % 7).map(run).collect(), warnings: Vec::new() };
        let question = Question { predict: vec![1, 5, 1000, 1 << 40], weak: seed % 2 == 0, ..Question::default() };
        for prediction in &analyse(timings, &question).unwrap().series[0].predictions {
            assert!(
                0.0 < prediction.low
                    && prediction.low <= prediction.seconds
                    && prediction.seconds <= prediction.high
                    && prediction.high.is_finite(),
                "{seed}: {prediction:?}"
            );
        }
    }
}
