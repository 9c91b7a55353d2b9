//! A whole run's time, from two probes of it.
//!
//! Neither could tell it alone. A *long* one, on few rows, shows how the rounds' work changes as the run goes on: boosting's
//! histograms fall to a third, while its passes over the scores stay as they are. A *large* one, of few rounds, shows what
//! that work costs once it has left the caches. Between them they tell the costs that grow with the rows from those that do not.

use crate::regression::median;
use crate::{Step, Trace};

/// A cost that is fixed in part, and in part grows with a rank's rows.
#[derive(Debug, Clone, Copy, Default)]
struct Line {
    fixed: f64,
    per_row: f64,
}

impl Line {
    /// Neither part is below zero, since caches make small runs cheaper than any line through large ones would.
    fn through((few, less): (f64, f64), (many, more): (f64, f64)) -> Self {
        let slope = if many > 1.5 * few { (more - less) / (many - few) } else { f64::INFINITY };
        // Noise can make the larger run look no slower, and then the line would be flat for ever.
        let per_row = slope.clamp(0.1 * more / many, more / many);
        Self { fixed: more - per_row * many, per_row }
    }

    fn at(self, rows: f64) -> f64 {
        self.fixed + self.per_row * rows
    }
}

/// Phases that work on a sample of a fixed size, however many rows there are.
const SAMPLED: [&str; 1] = ["search"];

/// Consecutive supersteps of one round, without their exchanges.
struct Stretch {
    round: u64,
    seconds: f64,
    /// The seconds and the operations of each phase that drives the time.
    driving: Vec<[f64; 2]>,
}

impl Stretch {
    fn driven(&self) -> f64 {
        self.driving.iter().map(|[seconds, _]| seconds).sum()
    }
}

/// One probe's first rank.
struct Course {
    rows: f64,
    /// The rounds of its first fit that hold nothing else.
    rounds: Vec<Stretch>,
    /// The seconds of one of those beside its driving phases.
    steady: f64,
    once: f64,
    sampled: f64,
    fits: usize,
}

impl Course {
    fn of(trace: &Trace, driving: &[&str]) -> Self {
        let steps: Vec<&Step> = trace.supersteps.iter().filter(|step| step.rank == 0).collect();
        let chunks: Vec<&[&Step]> = steps.chunk_by(|a, b| a.round == b.round).collect();
        let stretch = |(index, steps): (usize, &&[&Step])| {
            let (start, end) = (
                if index == 0 { 0.0 } else { steps[0].start },
                chunks.get(index + 1).map_or(trace.seconds, |next| next[0].start),
            );
            let idle: f64 = steps.iter().map(|step| step.seconds_exchanging + step.seconds_waiting).sum();
            let of_phase = |phase: &&str| {
                let steps = steps.iter().filter(|step| step.phase == *phase);
                steps.fold([0.0; 2], |sum, step| [sum[0] + step.seconds_computing(), sum[1] + step.operations as f64])
            };
            Stretch {
                round: steps[0].round,
                seconds: (end - start - idle).max(0.0),
                driving: driving.iter().map(of_phase).collect(),
            }
        };
        let mut stretches: Vec<Stretch> = chunks.iter().enumerate().map(stretch).collect();
        // A refit counts its rounds again. A fit's first stretch also holds what comes before it, and its last what follows.
        let fits: Vec<&[Stretch]> = stretches.chunk_by(|a, b| b.round > a.round).collect();
        let within = fits.first().map_or(0..0, |fit| 1..(fit.len() - 1).max(1));
        let steady = if within.is_empty() {
            0.0
        } else {
            median(stretches[within.clone()].iter().map(|round| round.seconds - round.driven()))
        };
        let ends = fits.iter().flat_map(|fit| fit[..1].iter().chain(fit[1..].last()));
        let beside_round = |end: &Stretch| match end.driven() {
            driven if driven > 0.0 && !within.is_empty() => (end.seconds - driven - steady).max(0.0),
            _ => end.seconds,
        };
        let sampled: f64 =
            steps.iter().filter(|step| SAMPLED.contains(&&*step.phase)).map(|step| step.seconds_computing()).sum();
        let (once, fits) = ((ends.map(beside_round).sum::<f64>() - sampled).max(0.0), fits.len());
        let rows = (trace.rows as f64 / trace.ranks as f64).max(1.0);
        Self { rows, rounds: stretches.drain(within).collect(), steady: steady.max(0.0), once, sampled, fits }
    }

    fn operations(&self, phase: usize) -> Vec<f64> {
        self.rounds.iter().map(|round| round.driving[phase][1]).collect()
    }

    /// A phase's seconds in a typical one of the first rounds. It takes the median pace, since other programs and fresh
    /// pages make some rounds far slower and none quicker.
    fn typical(&self, phase: usize, first: usize) -> (f64, f64) {
        let rounds = || self.rounds[..first].iter().map(|round| round.driving[phase]);
        let paces: Vec<f64> = rounds().filter(|[_, work]| *work > 0.0).map(|[seconds, work]| seconds / work).collect();
        let [seconds, work] = [0, 1].map(|part| mean(rounds().map(|round| round[part])));
        (self.rows, if paces.is_empty() { seconds } else { median(paces) * work })
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.sum::<f64>() / count as f64
}

/// A part of a round: its cost in one of the first, and each round's work as a multiple of theirs.
#[derive(Debug, Clone)]
struct Part {
    early: Line,
    trend: Vec<f64>,
}

/// What two probes have shown.
#[derive(Debug, Clone)]
pub struct Extrapolation {
    once: Line,
    parts: Vec<Part>,
    /// Whether the model was fitted again after the rounds that were timed.
    pub has_refit: bool,
    /// The seconds of waiting for other ranks, for each second of computing.
    pub waiting: f64,
}

impl Extrapolation {
    /// The traces may be one and the same. The `driving` phases' time follows their operations, and the others' is steady.
    pub fn new(long: &Trace, large: &Trace, driving: &[&str]) -> Self {
        let (exchanging, waiting) = large.overhead();
        let [long, large] = [long, large].map(|trace| Course::of(trace, driving));
        let shared = long.rounds.len().min(large.rounds.len());
        let part = |phase: usize| {
            // The large probe's own rounds, and then the long one's, joined where the first end.
            let (seen, more) = (large.operations(phase), long.operations(phase));
            let [early, late, joint] = [&seen[..shared], &seen[shared / 2..shared], &more[shared / 2..shared]]
                .map(|work| mean(work.iter().copied()));
            let later = more.iter().skip(seen.len()).map(|work| if joint > 0.0 { work * late / joint } else { late });
            let trend = seen.iter().copied().chain(later).map(|work| if early > 0.0 { work / early } else { 1.0 });
            Part {
                early: Line::through(long.typical(phase, shared), large.typical(phase, shared)),
                trend: trend.collect(),
            }
        };
        let steady =
            Part { early: Line::through((long.rows, long.steady), (large.rows, large.steady)), trend: Vec::new() };
        let once = Line::through((long.rows, long.once), (large.rows, large.once));
        Self {
            once: Line { fixed: once.fixed + large.sampled, ..once },
            parts: (0..driving.len()).map(part).chain([steady]).collect(),
            has_refit: large.fits > 1,
            waiting: waiting / (1.0 - exchanging - waiting).max(0.01),
        }
    }

    /// That of a job which was run whole, and is too small to gain from more ranks.
    pub fn fixed(seconds: f64) -> Self {
        Self { once: Line { fixed: seconds, per_row: 0.0 }, parts: Vec::new(), has_refit: false, waiting: 0.0 }
    }

    /// The seconds that a rank with these rows computes for outside its rounds.
    pub fn once(&self, rows: f64) -> f64 {
        self.once.at(rows)
    }

    /// Those of the rounds of one fit. Rounds that were not probed are like the last quarter of those that were.
    pub fn rounds(&self, rows: f64, rounds: f64) -> f64 {
        let of_part = |Part { early, trend }: &Part| {
            let seen = trend.len().min(rounds as usize);
            let later = if seen == 0 { 1.0 } else { mean(trend[seen * 3 / 4..seen].iter().copied()) };
            early.at(rows) * (trend[..seen].iter().sum::<f64>() + later * (rounds - seen as f64))
        };
        self.parts.iter().map(of_part).sum()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Reading takes 0.1 s and 1 µs a row, and a search 0.3 s. Growing takes 1 ms and 0.1 µs a row, and half that from the
    /// twentieth round on. Scoring always takes 0.05 µs a row.
    fn run(rows: u64, rounds: u64, fits: usize) -> Trace {
        let rows = rows as f64;
        let start =
            [json!({"phase": "read", "seconds": 0.1 + 1e-6 * rows}), json!({"phase": "search", "seconds": 0.3})];
        let round = |round: u64| {
            let work = if round < 20 { 1.0 } else { 0.5 };
            [
                json!({"phase": "grow", "round": round, "operations": work * rows, "seconds": work * (1e-3 + 1e-7 * rows)}),
                json!({"phase": "score", "round": round, "operations": rows, "seconds": 5e-8 * rows}),
            ]
        };
        let steps: Vec<_> = start.into_iter().chain((0..fits).flat_map(|_| (0..rounds).flat_map(round))).collect();
        serde_json::from_value(json!({"rows": rows, "supersteps": steps})).unwrap()
    }

    #[test]
    fn a_long_and_a_large_probe_give_the_whole_run() {
        for fits in [1, 2] {
            let found = Extrapolation::new(&run(10_000, 40, fits), &run(200_000, 5, fits), &["grow"]);
            assert_eq!(found.has_refit, fits == 2);
            for (rows, rounds) in [(50_000_000, 500), (1_000_000, 30), (1000, 10)] {
                let seconds = found.once(rows as f64) + fits as f64 * found.rounds(rows as f64, rounds as f64);
                let ratio = seconds / run(rows, rounds, fits).seconds;
                assert!((ratio - 1.0).abs() < 0.02, "{rows} rows, {rounds} rounds: {ratio}");
            }
        }
    }
}
