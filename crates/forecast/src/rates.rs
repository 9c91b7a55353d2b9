//! What work costs on one device: regressions of a superstep's seconds on its calls, operations and bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::regression::Fit;
use crate::{Peaks, Step};

/// Seconds as a norm of three costs. With the power 1 they add up; with a high one the largest alone counts, as under a
/// roofline, where computing hides the time of the memory or the reverse.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Regression {
    pub seconds_per_call: f64,
    pub seconds_per_operation: f64,
    pub seconds_per_byte: f64,
    pub power: f64,
}

/// One device with one number of threads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// As `--device` would name it, without a card's number.
    pub device: String,
    /// The host's threads.
    pub threads: usize,
    /// The best that plain loops reached.
    pub peaks: Peaks,
    /// The cost of those loops, which stands for any phase that was not measured.
    pub general: Regression,
    /// The cost of each phase that was.
    pub phases: BTreeMap<String, Regression>,
    /// For a card, the cost of sending it bytes from the host.
    pub transfer: Option<Regression>,
    /// For a card, the seconds to open it.
    pub start_seconds: f64,
}

fn counts(step: &Step) -> [f64; 3] {
    [step.calls, step.operations, step.bytes].map(|count| count as f64)
}

impl Regression {
    /// Least squares on relative errors, with no cost below zero. `None` if no step took any time.
    pub fn fit(steps: &[Step]) -> Option<Self> {
        let computing = Step::seconds_computing;
        let steps: Vec<&Step> = steps.iter().filter(|step| computing(step) > 0.0).collect();
        let of_terms = |power: f64, terms: &[usize]| {
            let row =
                |step: &&Step| terms.iter().map(|&term| (counts(step)[term] / computing(step)).powf(power)).collect();
            let fit = Fit::new(&steps.iter().map(row).collect::<Vec<_>>(), &vec![1.0; steps.len()])?;
            let mut costs = [0.0; 3];
            terms.iter().zip(fit.coefficients).for_each(|(&term, cost)| costs[term] = cost.powf(1.0 / power));
            let [seconds_per_call, seconds_per_operation, seconds_per_byte] = costs;
            Some(Self { seconds_per_call, seconds_per_operation, seconds_per_byte, power }).filter(Self::is_sound)
        };
        // The simpler candidates come first, and a later one has to be clearly better.
        let subsets: [&[usize]; 7] = [&[1], &[2], &[0, 1], &[0, 2], &[1, 2], &[0, 1, 2], &[0]];
        let candidates = [1.0, 2.0, 4.0].into_iter().flat_map(|power| subsets.map(|terms| of_terms(power, terms)));
        let error =
            |fit: &Self| steps.iter().map(|step| (fit.seconds(step) / computing(step)).ln().powi(2)).sum::<f64>();
        candidates.flatten().reduce(|best, other| if error(&other) < 0.8 * error(&best) - 1e-9 { other } else { best })
    }

    /// A step's seconds of computing.
    pub fn seconds(&self, step: &Step) -> f64 {
        let terms = counts(step).into_iter().zip(self.costs()).map(|(count, cost)| (count * cost).powf(self.power));
        terms.sum::<f64>().powf(1.0 / self.power)
    }

    fn costs(&self) -> [f64; 3] {
        [self.seconds_per_call, self.seconds_per_operation, self.seconds_per_byte]
    }

    pub(crate) fn is_sound(&self) -> bool {
        let costs = self.costs();
        (1.0..=4.0).contains(&self.power) && costs.iter().all(|cost| (0.0..1e6).contains(cost)) && costs != [0.0; 3]
    }
}

impl Rates {
    /// From plain `loops` over a range of operations per byte, and the `phases` of real jobs. `None` without loops.
    pub fn fit(device: &str, threads: usize, loops: &[Step], phases: &[Step]) -> Option<Self> {
        let peak = |count: fn(&Step) -> u64| {
            loops.iter().map(|step| count(step) as f64 / step.seconds).filter(|rate| rate.is_normal()).reduce(f64::max)
        };
        let peaks = Peaks { operations_per_second: peak(|s| s.operations), bytes_per_second: peak(|s| s.bytes) };
        let mut by_phase: BTreeMap<&str, Vec<Step>> = BTreeMap::new();
        phases.iter().for_each(|step| by_phase.entry(&step.phase).or_default().push(step.clone()));
        let phases =
            by_phase.into_iter().filter_map(|(phase, steps)| Some((phase.to_owned(), Regression::fit(&steps)?)));
        let (device, general, phases) = (device.to_owned(), Regression::fit(loops)?, phases.collect());
        Some(Self { device, threads, peaks, general, phases, transfer: None, start_seconds: 0.0 })
    }

    /// A step's seconds of computing.
    pub fn seconds(&self, step: &Step) -> f64 {
        self.phases.get(&step.phase).unwrap_or(&self.general).seconds(step)
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;

    #[test]
    fn known_costs_are_recovered_from_noisy_timings() {
        let stream = Stream::new(0, 0, "noise");
        for power in [1.0, 4.0] {
            let truth =
                Regression { seconds_per_call: 2e-5, seconds_per_operation: 1e-10, seconds_per_byte: 3e-10, power };
            let step = |index: u64| {
                let bytes = 1000 << (3 * (index % 7));
                let step = Step { calls: 1, bytes, operations: (bytes << (index / 7)) / 16, ..Step::default() };
                Step { seconds: truth.seconds(&step) * (1.0 + 0.02 * stream.bell(index)), ..step }
            };
            let found = Regression::fit(&(0..77).map(step).collect::<Vec<_>>()).unwrap();
            assert_eq!(found.power, power);
            assert!(found.costs().iter().zip(truth.costs()).all(|(a, b)| (a / b - 1.0).abs() < 0.05), "{found:?}");
        }
    }

    #[test]
    fn no_cost_is_negative_although_least_squares_would_like_one() {
        let step = |operations, bytes, seconds| Step { calls: 1, operations, bytes, seconds, ..Step::default() };
        let found = Regression::fit(&[step(100, 10, 1.0), step(100, 90, 0.8), step(300, 20, 3.1)]).unwrap();
        assert!(found.seconds_per_byte == 0.0 && found.seconds_per_operation > 0.0, "{found:?}");
        assert_eq!(Regression::fit(&[step(1, 1, 0.0)]), None);
    }
}
