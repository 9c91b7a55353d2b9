//! How often the 90% intervals of predictions hold, in a seeded simulation. `--nocapture` prints the figures.

use paceline_forecast::scale::{Question, Timing, Timings, analyse};
use paceline_runtime::random::Stream;

type Law = (&'static str, fn(f64) -> f64);

const INSIDE: [Law; 6] = [
    ("Amdahl, 10%", |p| 90.0 / p + 10.0),
    ("Amdahl, 2%", |p| 98.0 / p + 2.0),
    ("98/p + 2 + 0.1p", |p| 98.0 / p + 2.0 + 0.1 * p),
    ("logarithmic", |p| 97.0 / p + 3.0 + 1.5 * p.log2()),
    ("linear", |p| 100.0 / p + 0.4 * (p - 1.0)),
    ("surface", |p| 80.0 / p + 20.0 / p.sqrt()),
];
const OUTSIDE: [Law; 6] = [
    ("p^-0.88", |p| 100.0 * p.powf(-0.88)),
    ("p^0.7", |p| 98.0 / p + 1.0 + 0.4 * p.powf(0.7)),
    ("p log p", |p| 95.0 / p + 5.0 + 0.02 * p * p.log2()),
    ("log squared", |p| 100.0 / p + 0.5 * p.log2().powi(2)),
    ("four terms", |p| 90.0 / p + 4.0 + 6.0 / p.sqrt() + 0.5 * p.log2()),
    ("rounded floor", |p| (100.0 / p).hypot(9.0)),
];

/// The shares of intervals that held a new measurement and the law itself, and the median of high over low.
#[derive(Default)]
struct Tally {
    held: [f64; 2],
    widths: Vec<f64>,
}

impl Tally {
    fn add(&mut self, [low, high]: [f64; 2], values: [f64; 2]) {
        self.held.iter_mut().zip(values).for_each(|(held, value)| *held += f64::from((low..=high).contains(&value)));
        self.widths.push(high / low);
    }

    fn shown(mut self, name: &str) -> [f64; 3] {
        self.widths.sort_by(f64::total_cmp);
        let ([measured, law], width) =
            (self.held.map(|held| held / self.widths.len() as f64), self.widths[self.widths.len() / 2]);
        println!("{name:44} {:5.1}% of new runs, {:5.1}% of the law, width {width:.2}", 100.0 * measured, 100.0 * law);
        [measured, law, width]
    }
}

/// The counts of workers, the runs on each, and the noise of one.
type Design = (&'static [u64], u64, f64);

const DESIGNS: [Design; 5] = [
    (&[1, 2, 4, 8], 1, 0.05),
    (&[1, 2, 3, 4, 5, 6, 7, 8], 1, 0.05),
    (&[1, 2, 4, 8], 1, 0.01),
    (&[1, 2, 4, 8, 16], 3, 0.01),
    (&[1, 2, 4, 8, 16, 32], 3, 0.03),
];

/// Predicts twice and four times the most workers.
fn simulate(laws: &[Law], designs: &[Design], seeds: u64) -> Tally {
    let mut tally = Tally::default();
    for ((name, law), &(counts, repeats, noise)) in
        laws.iter().flat_map(|law| designs.iter().map(move |design| (law, design)))
    {
        for seed in 0..seeds {
            let stream = Stream::new(seed, counts.len() as u64, name);
            let time = |workers: u64, run: u64| law(workers as f64) * (noise * stream.bell(8 * workers + run)).exp();
            let cases = counts.iter().flat_map(|&workers| (0..repeats).map(move |run| (workers, run)));
            let runs = cases.map(|(workers, run)| Timing { workers, seconds: time(workers, run), ..Timing::default() });
            let question = Question {
                predict: [2, 4].map(|times| times * counts[counts.len() - 1]).into(),
                ..Question::default()
            };
            let found = analyse(Timings { runs: runs.collect(), warnings: Vec::new() }, &question).unwrap();
            for at in &found.series[0].predictions {
                let mut again: Vec<f64> = (0..repeats).map(|run| time(at.workers, run)).collect();
                again.sort_by(f64::total_cmp);
                tally.add([at.low, at.high], [again[again.len() / 2], law(at.workers as f64)]);
            }
        }
    }
    tally
}

#[test]
fn intervals_hold_nine_times_in_ten_inside_and_outside_the_family() {
    for (name, laws) in [("inside", INSIDE), ("outside", OUTSIDE)] {
        let [measured, law, width] = simulate(&laws, &DESIGNS, 24).shown(name);
        assert!((0.85..=0.95).contains(&measured) && law >= 0.85 && width < 2.0);
    }
}

#[test]
fn they_hold_with_few_noisy_runs_and_with_an_overhead_that_hardly_shows() {
    let [_, noisy, _] = simulate(&INSIDE, &DESIGNS[..2], 40).shown("one run each on 1 to 8 workers, 5% noise");
    let [_, hidden, _] = simulate(&INSIDE[2..3], &DESIGNS[2..4], 150).shown("98/p + 2 + 0.1p, 1% noise");
    assert!(noisy >= 0.85 && hidden >= 0.85);
}

#[test]
fn they_hold_for_sizes_that_were_not_run() {
    let laws: [fn(f64, f64) -> f64; 6] = [
        |n, p| 1e-2 * n / p + 2.0,
        |n, p| 1e-5 * n * n / p + 1e-3 * n + 0.5 * p.log2(),
        |n, p| 1e-3 * n * n.log2() / p + 0.1 * p,
        |n, p| 1e-2 * n / p + 0.03 * (n / p).powf(2.0 / 3.0) + 1.0,
        |n, p| 2e-3 * n.powf(1.35) / p.powf(0.9) + 1.0,
        |n, p| 1e-2 * n / p + 1e-4 * n * p.powf(0.7) + 0.3,
    ];
    let (mut tally, mut errors) = (Tally::default(), Vec::new());
    for (seed, law) in (0..72).zip(laws.iter().cycle()) {
        let stream = Stream::new(seed, 0, "noise");
        let time =
            |size: f64, workers: u64| law(size, workers as f64) * (0.03 * stream.bell(size as u64 + workers)).exp();
        let run = |index: u64| {
            let (size, workers) = (f64::from(1000 << (index / 4)), 1 << (index % 4));
            Timing { workers, size: Some(size), seconds: time(size, workers), ..Timing::default() }
        };
        let question = Question { predict: vec![4, 16], sizes: vec![16_000.0, 32_000.0], ..Question::default() };
        let found = analyse(Timings { runs: (0..16).map(run).collect(), warnings: Vec::new() }, &question).unwrap();
        for at in &found.size_laws[0].predictions {
            tally.add([at.low, at.high], [time(at.size, at.workers), law(at.size, at.workers as f64)]);
            errors.push((at.seconds / law(at.size, at.workers as f64) - 1.0).abs());
        }
    }
    errors.sort_by(f64::total_cmp);
    let [measured, _, width] =
        tally.shown(&format!("sizes, with a median error of {:.1}%", 100.0 * errors[errors.len() / 2]));
    assert!((0.85..=0.95).contains(&measured) && width < 1.5 && errors[errors.len() / 2] < 0.05);
}
