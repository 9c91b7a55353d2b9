//! The trace: what a synchronous iterative program's supersteps cost.
//!
//! Other programs write it by hand, so nearly every field may be left out. [`Written`] is the file as it may come, and
//! [`Trace`] has every default filled in.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::MOST_RECORDED;

/// What a job's supersteps cost, on every rank that was recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Trace {
    /// The learner or command, or another program's name.
    pub job: String,
    /// What it computed on, as `--device` would name it.
    pub device: String,
    /// The threads of each rank.
    pub threads: usize,
    /// The number of ranks.
    pub ranks: usize,
    /// The rows of all ranks.
    pub rows: u64,
    /// The number of features.
    pub features: usize,
    /// From the first superstep to the last, on the first rank.
    pub seconds: f64,
    /// What one rank's share of the device can do at best.
    #[serde(skip_serializing_if = "Peaks::are_unknown")]
    pub peaks: Peaks,
    /// By rank, and then in order of their start.
    pub supersteps: Vec<Step>,
}

/// The two roofs of a roofline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Peaks {
    pub operations_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
}

/// A [`paceline_runtime::Superstep`] and its rank.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields are the superstep's")]
pub struct Step {
    #[serde(default)]
    pub rank: usize,
    #[serde(default)]
    pub round: u64,
    pub phase: String,
    #[serde(default = "one")]
    pub calls: u64,
    #[serde(default = "unstated")]
    pub start: f64,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default, deserialize_with = "count")]
    pub operations: u64,
    #[serde(default, deserialize_with = "count")]
    pub bytes: u64,
    #[serde(default, deserialize_with = "count")]
    pub exchanges: u64,
    #[serde(default, deserialize_with = "count")]
    pub bytes_exchanged: u64,
    #[serde(default)]
    pub seconds_exchanging: f64,
    #[serde(default)]
    pub seconds_waiting: f64,
}

/// Unknown fields are refused, since a misspelt one would otherwise count as 0.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default, rename = "format")]
    _format: de::IgnoredAny,
    #[serde(default, rename = "version")]
    _version: de::IgnoredAny,
    #[serde(default, rename = "notes")]
    _notes: de::IgnoredAny,
    job: Option<String>,
    device: Option<String>,
    threads: Option<usize>,
    ranks: Option<usize>,
    #[serde(default, deserialize_with = "count")]
    rows: u64,
    #[serde(default)]
    features: usize,
    seconds: Option<f64>,
    #[serde(default)]
    peaks: Peaks,
    supersteps: Vec<Step>,
}

fn one() -> u64 {
    1
}

/// JSON cannot spell it.
fn unstated() -> f64 {
    f64::NAN
}

/// People write `2.5e9` operations.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let number = serde_json::Number::deserialize(deserializer)?;
    let rounded = number.as_f64().filter(|real| (0.0..u64::MAX as f64).contains(real)).map(|real| real.round() as u64);
    number.as_u64().or(rounded).ok_or_else(|| de::Error::custom(format!("{number} is not a count from 0 to 1.8e19")))
}

impl TryFrom<Written> for Trace {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let mut steps = written.supersteps;
        let recorded = steps.iter().map(|step| step.rank.saturating_add(1)).max().unwrap_or(1);
        let (ranks, threads) = (written.ranks.unwrap_or(recorded), written.threads.unwrap_or(1));
        if !(recorded..=MOST_RECORDED).contains(&ranks) || !(1..=MOST_RECORDED).contains(&threads) {
            return Err(format!(
                "`ranks` must be at least {recorded}, `threads` at least 1, and neither over {MOST_RECORDED}"
            ));
        }
        let is_time = |seconds: f64| (0.0..1e12).contains(&seconds);
        let mut ends = HashMap::new();
        for (index, step) in steps.iter_mut().enumerate() {
            let end: &mut f64 = ends.entry(step.rank).or_default();
            if step.start.is_nan() {
                step.start = *end;
            }
            if ![step.start, step.seconds, step.seconds_exchanging, step.seconds_waiting].into_iter().all(is_time) {
                return Err(format!("superstep {} has a time that is negative or absurd", index + 1));
            }
            if step.exchanges == 0 && step.bytes_exchanged > 0 {
                step.exchanges = step.calls.max(1);
            }
            step.seconds = step.seconds.max(step.seconds_exchanging + step.seconds_waiting);
            *end = end.max(step.start) + step.seconds;
        }
        steps.sort_by_key(|step| step.rank);
        let seconds = written.seconds.or_else(|| steps.first().map(|first| ends[&first.rank])).unwrap_or(0.0);
        let peaks = [written.peaks.operations_per_second, written.peaks.bytes_per_second];
        if !is_time(seconds) || peaks.into_iter().flatten().any(|peak| peak <= 0.0) {
            return Err("`seconds` cannot be negative, and `peaks` must be positive".into());
        }
        Ok(Self {
            job: written.job.unwrap_or_else(|| "program".into()),
            device: written.device.unwrap_or_else(|| "cpu".into()),
            threads,
            ranks,
            rows: written.rows,
            features: written.features,
            seconds,
            peaks: written.peaks,
            supersteps: steps,
        })
    }
}

impl Step {
    /// One as a job states it. Each call exchanges `sent` bytes, unless those are none.
    pub fn stated(phase: &str, calls: f64, [operations, bytes]: [f64; 2], sent: f64) -> Self {
        Self {
            phase: phase.to_owned(),
            calls: calls.ceil() as u64,
            operations: operations as u64,
            bytes: bytes as u64,
            exchanges: if sent > 0.0 { calls.ceil() as u64 } else { 0 },
            bytes_exchanged: (sent * calls) as u64,
            ..Self::default()
        }
    }

    /// Its seconds without exchanging and waiting.
    pub fn seconds_computing(&self) -> f64 {
        (self.seconds - self.seconds_exchanging - self.seconds_waiting).max(0.0)
    }
}

impl Peaks {
    fn are_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// The least time that this work can take under the roofs that are known, and which of them binds.
    pub fn floor(&self, operations: f64, bytes: f64) -> Option<(f64, &'static str)> {
        let computing = self.operations_per_second.map(|peak| (operations / peak, "operations"));
        let moving = self.bytes_per_second.map(|peak| (bytes / peak, "memory"));
        computing.into_iter().chain(moving).filter(|(seconds, _)| *seconds > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

impl Trace {
    /// Adds what the first rank did alone after the job, such as saving its result.
    pub fn append(&mut self, phase: &str, seconds: f64) {
        let first_rank = self.supersteps.partition_point(|step| step.rank == 0);
        let round = self.supersteps[..first_rank].last().map_or(0, |step| step.round);
        let step = Step { round, phase: phase.to_owned(), calls: 1, start: self.seconds, seconds, ..Step::default() };
        self.supersteps.insert(first_rank, step);
        self.seconds += seconds;
    }

    /// The first recorded rank's supersteps, added up by phase, in order of first appearance.
    pub fn totals(&self) -> Vec<Step> {
        let (mut totals, mut places) = (Vec::<Step>::new(), HashMap::new());
        for step in self.first_rank() {
            let place = *places.entry(&step.phase).or_insert(totals.len());
            let Some(total) = totals.get_mut(place) else {
                totals.push(step.clone());
                continue;
            };
            total.calls = total.calls.saturating_add(step.calls);
            total.seconds += step.seconds;
            total.operations = total.operations.saturating_add(step.operations);
            total.bytes = total.bytes.saturating_add(step.bytes);
            total.exchanges = total.exchanges.saturating_add(step.exchanges);
            total.bytes_exchanged = total.bytes_exchanged.saturating_add(step.bytes_exchanged);
            total.seconds_exchanging += step.seconds_exchanging;
            total.seconds_waiting += step.seconds_waiting;
        }
        totals
    }

    /// The first recorded rank's seconds in each phase, in order of first appearance.
    pub fn phases(&self) -> Vec<(&str, f64)> {
        let mut seen = BTreeSet::new();
        let names = self.first_rank().map(|step| step.phase.as_str()).filter(|name| seen.insert(*name));
        names.zip(self.totals()).map(|(name, total)| (name, total.seconds)).collect()
    }

    /// The shares of the recorded ranks' time that went on exchanging, and on waiting for the slowest.
    pub fn overhead(&self) -> (f64, f64) {
        let recorded = self.supersteps.iter().map(|step| step.rank).collect::<BTreeSet<_>>().len();
        let all = (self.seconds * recorded as f64).max(f64::MIN_POSITIVE);
        let share = |of: fn(&Step) -> f64| self.supersteps.iter().map(of).sum::<f64>() / all;
        (share(|step| step.seconds_exchanging), share(|step| step.seconds_waiting))
    }

    fn first_rank(&self) -> impl Iterator<Item = &Step> {
        self.supersteps.iter().take_while(|step| step.rank == self.supersteps[0].rank)
    }
}
