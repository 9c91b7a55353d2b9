//! Timing a command over counts of workers and sizes.

use std::time::Duration;

use paceline_message::{message, option};
use paceline_process::{Ending, Template};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cancel, Progress};

use super::{Timing, Timings, check_workers};
use crate::{Error, Result};

/// The runs to make.
#[derive(Debug, Clone)]
pub struct Experiment {
    /// Its words, with `{workers}` and perhaps `{size}`.
    pub command: Vec<String>,
    /// The counts of workers.
    pub workers: Vec<u64>,
    /// The sizes as they were typed. One that is not a number, such as a file's name, only names its series.
    pub sizes: Vec<String>,
    /// Whether each size is for one worker, so that `{size}` is its product with the workers.
    pub weak: bool,
    /// How often each is timed.
    pub repeats: usize,
    /// How often each is run before that.
    pub warmup: usize,
    /// The limit on one run.
    pub limit: Option<Duration>,
    /// Decides the order within each round.
    pub seed: u64,
}

impl Experiment {
    /// Runs every case once a round, in a new order each time, so that a drifting machine affects them all alike.
    pub fn run(&self, cancel: &Cancel, progress: &dyn Fn(Progress<'_>)) -> Result<Timings> {
        let template = Template(self.command.clone());
        let mut cases = self.cases(&template)?;
        let (mut timings, rounds) = (Timings::default(), self.warmup.saturating_add(self.repeats));
        let (mut done, total) = (0, rounds.saturating_mul(cases.len()) as u64);
        for round in 0..rounds {
            let stream = Stream::new(self.seed, round as u64, "order of runs");
            let mut order: Vec<usize> = (0..cases.len()).collect();
            order.sort_by_key(|&index| stream.bits(index as u64));
            for index in order {
                let Some((case, words)) = &cases[index] else { continue };
                progress(Progress { stage: "timing", done, total, metric: None });
                done += 1;
                let outcome = words.run(self.limit, cancel)?;
                let line = words.0.join(" ");
                match outcome.ending {
                    Ending::Succeeded if round < self.warmup => {}
                    Ending::Succeeded => timings.runs.push(Timing { seconds: outcome.seconds, ..case.clone() }),
                    Ending::Failed(_) => {
                        return Err(Error::data(format!(
                            "the command `{line:.300}` failed: it {}",
                            outcome.complaint()
                        )));
                    }
                    // Its quicker repeats go too, since alone they would flatter it.
                    Ending::OutOfTime => {
                        timings.runs.retain(|run| {
                            (run.workers, run.size, &run.group) != (case.workers, case.size, &case.group)
                        });
                        timings.warnings.push(format!("`{line:.300}` reached the time limit, and is left out").into());
                        cases[index] = None;
                    }
                }
            }
        }
        if timings.runs.iter().any(|run| run.seconds < 0.01) {
            timings.warnings.push("some runs took under 10 ms, much of which is starting the process".into());
        }
        Ok(timings)
    }

    fn cases(&self, template: &Template) -> Result<Vec<Option<(Timing, Template)>>> {
        check_workers("workers", &self.workers)?;
        let workers: std::collections::BTreeSet<u64> = self.workers.iter().copied().collect();
        let has_size = template.mentions("size");
        for (is_wrong, message) in [
            (self.command.is_empty(), message!("give a command after `--`, or timings with ", option("from"))),
            (
                workers.len() < 2,
                message!("too few points: ", option("workers"), " needs at least 2 different counts, such as 1,2,4"),
            ),
            (self.repeats == 0, message!(option("repeats"), " must be at least 1")),
            (
                !template.mentions("workers"),
                "the command has no {workers}, so every run would be the same; add it".into(),
            ),
            (has_size && self.sizes.is_empty(), message!("the command has {{size}}, so give ", option("sizes"))),
            (!has_size && !self.sizes.is_empty(), message!(option("sizes"), " needs {{size}} in the command")),
        ] {
            if is_wrong {
                return Err(Error::Usage(message));
            }
        }
        let (mut cases, none) = (Vec::new(), [String::new()]);
        for text in if self.sizes.is_empty() { &none } else { &self.sizes[..] } {
            let size = text.parse().ok().filter(|size: &f64| *size > 0.0 && size.is_finite());
            if self.weak && size.is_none() && !text.is_empty() {
                return Err(Error::Usage(message!(
                    option("weak"),
                    " multiplies the sizes, but `{text}` is not a positive number"
                )));
            }
            for &workers in &workers {
                let filled =
                    size.filter(|_| self.weak).map_or(text.clone(), |size| (size * workers as f64).to_string());
                let words = template.fill(&[("workers", Some(workers.to_string())), ("size", Some(filled))]);
                let group = if size.is_some() { String::new() } else { text.clone() };
                cases.push(Some((Timing { workers, size, group, ..Timing::default() }, words)));
            }
        }
        Ok(cases)
    }
}
