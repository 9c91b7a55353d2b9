//! Timing a command over counts of workers and sizes.

use std::time::Duration;

use paceline_message::{message, option};
use paceline_process::{Ending, Outcome, Printed, Template};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cancel, Progress};
use serde::{Deserialize, Serialize};

use super::readers::unit_of;
use super::{Timing, Timings, check_workers};
use crate::{Error, Result};

/// The runs to make. What is serialised decides whether earlier runs belong to it.
#[derive(Debug, Clone, Serialize)]
pub struct Experiment {
    /// Its words, with `{workers}` and perhaps `{size}`.
    pub command: Vec<String>,
    /// The counts of workers.
    #[serde(skip)]
    pub workers: Vec<u64>,
    /// The sizes as they were typed. One that is not a number, such as a file's name, only names its series.
    #[serde(skip)]
    pub sizes: Vec<String>,
    /// Whether each size is for one worker, so that `{size}` is its product with the workers.
    pub weak: bool,
    /// How often each is timed.
    #[serde(skip)]
    pub repeats: usize,
    /// How often each is run before that.
    #[serde(skip)]
    pub warmup: usize,
    /// The limit on one run.
    #[serde(skip)]
    pub limit: Option<Duration>,
    /// The name under which the command prints its time, if that is to be taken in place of the clock's.
    pub time_from: Option<String>,
    /// Decides the order within each round.
    #[serde(skip)]
    pub seed: u64,
}

/// A timed run. It is stored as it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    /// Its count of workers.
    pub workers: u64,
    /// Its size as it was typed, which may be empty.
    pub size: String,
    /// `None` if it reached the time limit.
    pub seconds: Option<f64>,
}

/// One size on one count of workers.
struct Case<'a> {
    size: &'a str,
    timing: Timing,
    words: Template,
}

impl Case<'_> {
    fn runs<'a>(&'a self, all: &'a [Finished]) -> impl Iterator<Item = &'a Finished> {
        all.iter().filter(|run| run.workers == self.timing.workers && run.size == self.size)
    }

    fn is_out_of_time(&self, all: &[Finished]) -> bool {
        self.runs(all).any(|run| run.seconds.is_none())
    }
}

impl Experiment {
    /// Refuses one that cannot be run.
    pub fn check(&self) -> Result<()> {
        self.cases().map(drop)
    }

    /// Makes the runs that are not among the `earlier` ones, and passes each to `keep`.
    ///
    /// It runs every case once a round, in a new order each time, so that a drifting machine affects them all alike.
    pub fn run(
        &self,
        earlier: &[Finished],
        keep: &mut dyn FnMut(Finished),
        cancel: &Cancel,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<()> {
        let (cases, mut runs, rounds) = (self.cases()?, earlier.to_vec(), self.warmup.saturating_add(self.repeats));
        let total = rounds.saturating_mul(cases.len()) as u64;
        for round in 0..rounds {
            let stream = Stream::new(self.seed, round as u64, "order of runs");
            let mut order: Vec<usize> = (0..cases.len()).collect();
            order.sort_by_key(|&index| stream.bits(index as u64));
            for (place, case) in order.into_iter().map(|index| &cases[index]).enumerate() {
                // A case that has runs left is warmed up again.
                let wanted = round.checked_sub(self.warmup).map_or(self.repeats, |timed| timed + 1);
                if case.runs(&runs).count() >= wanted || case.is_out_of_time(&runs) {
                    continue;
                }
                progress(Progress { stage: "timing", done: (round * cases.len() + place) as u64, total, metric: None });
                let seconds = self.seconds(&case.words, &case.words.run(self.limit, cancel)?)?;
                if round >= self.warmup || seconds.is_none() {
                    runs.push(Finished { workers: case.timing.workers, size: case.size.into(), seconds });
                    keep(runs[runs.len() - 1].clone());
                }
            }
        }
        Ok(())
    }

    /// What some of its runs have shown.
    pub fn timings(&self, runs: &[Finished]) -> Timings {
        let mut timings = Timings::default();
        for case in self.cases().unwrap_or_default() {
            // Its quicker repeats go too, since alone they would flatter it.
            if case.is_out_of_time(runs) {
                let line = case.words.0.join(" ");
                timings.warnings.push(format!("`{line:.300}` reached the time limit, and is left out").into());
            } else {
                timings.runs.extend(
                    case.runs(runs).filter_map(|run| Some(Timing { seconds: run.seconds?, ..case.timing.clone() })),
                );
            }
        }
        if self.time_from.is_none() && timings.runs.iter().any(|run| run.seconds < 0.01) {
            timings.warnings.push("some runs took under 10 ms, much of which is starting the process".into());
        }
        timings
    }

    fn seconds(&self, words: &Template, run: &Outcome) -> Result<Option<f64>> {
        let fault = |problem: String| Error::data(format!("the command `{:.300}` {problem}", words.0.join(" ")));
        let name = match (run.ending, &self.time_from) {
            (Ending::OutOfTime, _) => return Ok(None),
            (Ending::Failed(_), _) => return Err(fault(format!("failed: it {}", run.complaint()))),
            (Ending::Succeeded, None) => return Ok(Some(run.seconds)),
            (Ending::Succeeded, Some(name)) => name,
        };
        let read = Printed::of(run).result(name).map_err(|unread| fault(format!("gave no time: {unread}")))?;
        let seconds = if read.unit.is_empty() { Some(read.value * unit_of(name)) } else { read.expressed_in("s") };
        let wrong = || fault(format!("printed `{name}` as {}{}, which is not a positive time", read.value, read.unit));
        seconds.filter(|seconds| (1e-30..1e30).contains(seconds)).map(Some).ok_or_else(wrong)
    }

    fn cases(&self) -> Result<Vec<Case<'_>>> {
        let template = Template(self.command.clone());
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
        let (mut cases, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        let sizes = self.sizes.iter().map(String::as_str).chain(self.sizes.is_empty().then_some(""));
        for text in sizes.filter(|text| seen.insert(*text)) {
            let size = text.parse().ok().filter(|size: &f64| *size > 0.0 && size.is_finite());
            if self.weak && size.is_none() && !text.is_empty() {
                return Err(Error::Usage(message!(
                    option("weak"),
                    " multiplies the sizes, but `{text}` is not a positive number"
                )));
            }
            for &workers in &workers {
                let filled =
                    size.filter(|_| self.weak).map_or(text.to_owned(), |size| (size * workers as f64).to_string());
                let words = template.fill(&[("workers", Some(workers.to_string())), ("size", Some(filled))]);
                let group = if size.is_some() { String::new() } else { text.to_owned() };
                cases.push(Case { size: text, timing: Timing { workers, size, group, ..Timing::default() }, words });
            }
        }
        Ok(cases)
    }
}
