//! A whole run's time, from two probes of it.
//!
//! Neither could tell it alone. A *long* one, on few rows, shows how the rounds' work changes as the run goes on: boosting's
//! falls to a third. A *large* one, of few rounds, shows what that work costs once it has left the caches. Between them they
//! tell the costs that grow with the rows from those that do not.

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
}

/// One probe's first rank, without its exchanges.
struct Course {
    rows: f64,
    /// Each round's seconds, and its operations in the phases that drive the time.
    rounds: Vec<(f64, f64)>,
    once: f64,
}

impl Course {
    fn of(trace: &Trace, driving: &[&str]) -> Self {
        let steps: Vec<&Step> = trace.supersteps.iter().filter(|step| step.rank == 0).collect();
        let idle =
            |steps: &[&Step]| steps.iter().map(|step| step.seconds_exchanging + step.seconds_waiting).sum::<f64>();
        let stretches: Vec<&[&Step]> = steps.chunk_by(|a, b| a.round == b.round).collect();
        let is_driving = |step: &&&Step| driving.contains(&step.phase.as_str());
        let mut rounds = std::collections::BTreeMap::<u64, (f64, f64)>::new();
        // The first stretch holds the run's start, and the last its end. The others are timed from start to start.
        for pair in stretches.windows(2).skip(1) {
            let round = rounds.entry(pair[0][0].round).or_default();
            round.0 += (pair[1][0].start - pair[0][0].start - idle(pair[0])).max(0.0);
            round.1 += pair[0].iter().filter(is_driving).map(|step| step.operations as f64).sum::<f64>();
        }
        let rounds: Vec<(f64, f64)> = rounds.into_values().collect();
        let ends = [stretches.first(), stretches.last()]
            .map(|steps| steps.is_some_and(|steps| steps.iter().any(|step| is_driving(&step))));
        let within_ends: f64 = [rounds.first(), rounds.last()]
            .into_iter()
            .zip(ends)
            .filter_map(|(round, has)| Some(round.filter(|_| has)?.0))
            .sum();
        let once = trace.seconds - idle(&steps) - rounds.iter().map(|round| round.0).sum::<f64>() - within_ends;
        Self { rows: (trace.rows as f64 / trace.ranks as f64).max(1.0), rounds, once: once.max(0.0) }
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.sum::<f64>() / count as f64
}

/// What two probes have shown.
#[derive(Debug, Clone)]
pub struct Extrapolation {
    once: Line,
    /// One of the first rounds.
    round: Line,
    /// Each round's work, as a multiple of theirs.
    trend: Vec<f64>,
    /// The seconds of waiting for other ranks, for each second of computing.
    pub waiting: f64,
}

impl Extrapolation {
    /// The traces may be one and the same. A round's time is taken to follow its operations in the `driving` phases.
    pub fn new(long: &Trace, large: &Trace, driving: &[&str]) -> Self {
        let (exchanging, waiting) = large.overhead();
        let [long, large] = [long, large].map(|trace| Course::of(trace, driving));
        let shared = long.rounds.len().min(large.rounds.len());
        let early_work = mean(long.rounds[..shared].iter().map(|round| round.1));
        // The median, since other programs and fresh pages make some rounds far slower and none quicker.
        let early = |course: &Course| {
            let work = mean(course.rounds[..shared].iter().map(|round| round.1));
            let paces = course.rounds[..shared]
                .iter()
                .map(|round| if round.1 > 0.0 { round.0 * work / round.1 } else { round.0 });
            (course.rows, if shared == 0 { 0.0 } else { median(paces) })
        };
        Self {
            once: Line::through((long.rows, long.once), (large.rows, large.once)),
            round: Line::through(early(&long), early(&large)),
            trend: long.rounds.iter().map(|round| if early_work > 0.0 { round.1 / early_work } else { 1.0 }).collect(),
            waiting: waiting / (1.0 - exchanging - waiting).max(0.01),
        }
    }

    /// That of a job which was run whole, and is too small to gain from more ranks.
    pub fn fixed(seconds: f64) -> Self {
        Self { once: Line { fixed: seconds, per_row: 0.0 }, round: Line::default(), trend: Vec::new(), waiting: 0.0 }
    }

    /// The seconds that a rank with these rows computes for. Rounds that were not probed are like the last quarter of
    /// those that were. A round's growing part is multiplied by `depth`, for work that outgrows the rows.
    pub fn seconds(&self, rows: f64, rounds: f64, depth: f64) -> f64 {
        let seen = self.trend.len().min(rounds as usize);
        let later = if seen == 0 { 1.0 } else { mean(self.trend[seen * 3 / 4..seen].iter().copied()) };
        let work = self.trend[..seen].iter().sum::<f64>() + later * (rounds - seen as f64);
        self.once.fixed + self.once.per_row * rows + work * (self.round.fixed + self.round.per_row * rows * depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reading takes 0.1 s and 1 µs a row. A round takes 1 ms and 0.1 µs a row, and half that from the twentieth on.
    fn run(rows: u64, rounds: u64) -> Trace {
        let read = serde_json::json!({"phase": "read", "seconds": 0.1 + 1e-6 * rows as f64});
        let round = |round: u64| {
            let work = if round < 20 { 1.0 } else { 0.5 };
            let seconds = work * (1e-3 + 1e-7 * rows as f64);
            serde_json::json!({"phase": "grow", "round": round, "operations": work * rows as f64, "seconds": seconds})
        };
        let steps: Vec<_> = [read].into_iter().chain((0..rounds).map(round)).collect();
        serde_json::from_value(serde_json::json!({"rows": rows, "supersteps": steps})).unwrap()
    }

    #[test]
    fn a_long_and_a_large_probe_give_the_whole_run() {
        let found = Extrapolation::new(&run(10_000, 40), &run(200_000, 5), &["grow"]);
        for (rows, rounds) in [(50_000_000, 500), (1_000_000, 30), (1000, 10)] {
            let ratio = found.seconds(rows as f64, rounds as f64, 1.0) / run(rows, rounds).seconds;
            assert!((ratio - 1.0).abs() < 0.025, "{rows} rows, {rounds} rounds: {ratio}");
        }
    }
}
