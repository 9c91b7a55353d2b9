//! Where a job runs, and what it reports about that.

use std::path::Path;
use std::time::Instant;

use paceline_forecast::Step;
use paceline_runtime::{Alone, Cancel, Collective, Cost, Progress, Worker, available_threads, run_ranks, with_threads};
use paceline_table::{Opening, Source, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::devices::{Device, DeviceChoice, Workload};
use crate::stored::profile::machine_profile;
use crate::stored::trace::{gather_trace, store_trace};
use crate::{Error, ErrorKind, Message, Result, Trace, message, option};

/// The most threads, and the most in-process ranks.
const MOST_THREADS: usize = 1024;

/// The resources that a job may use. None of them changes a tree model.
#[derive(Clone, Default)]
pub struct Context<'a> {
    /// The threads of this process; by default the CPUs that it may use.
    pub threads: Option<usize>,
    /// The processors to compute on.
    pub device: DeviceChoice,
    /// How many ranks to train as within this process; by default one, or one for each card named.
    pub ranks: Option<usize>,
    /// This process's place among the ranks of a cluster.
    pub cluster: Option<&'a dyn Collective>,
    /// Stops the job.
    pub cancel: Cancel,
    /// Hears the first rank's progress.
    pub progress: Option<&'a (dyn Fn(Progress<'_>) + Sync)>,
    /// Hears how many seconds the machine's profile expects the job to take, before its progress can tell.
    pub expectation: Option<&'a (dyn Fn(f64) + Sync)>,
}

/// What every job reports beside its result.
#[derive(Debug, Clone)]
pub struct Run {
    /// What the user should know.
    pub warnings: Vec<Message>,
    /// What each superstep cost.
    pub trace: Trace,
}

impl Run {
    /// Writes the trace file, with the device's peaks if the machine has a profile.
    pub fn save_trace(&self, path: &Path) -> Result<()> {
        let peaks =
            machine_profile().map(|profile| profile.peaks(&self.trace.device, self.trace.threads)).unwrap_or_default();
        store_trace(&Trace { peaks, ..self.trace.clone() }, path)
    }
}

/// One rank of a running job.
pub struct Rank<'a> {
    /// Its exchanges, trace and progress.
    pub worker: Worker<'a>,
    /// The ranks that share this process's memory.
    pub ranks_in_process: usize,
    choice: &'a DeviceChoice,
    expectation: Option<&'a (dyn Fn(f64) + Sync)>,
    started: Instant,
}

impl Context<'_> {
    /// Runs `job` on each of this process's ranks, and returns the first one's result.
    pub fn run<T: Send>(&self, job: impl Fn(&Rank<'_>) -> Result<T> + Sync) -> Result<T> {
        let (threads, cards) = (self.threads.unwrap_or_else(available_threads), self.device.cards());
        let ranks = self.ranks.unwrap_or(cards.max(1));
        for (flag, count) in [("threads", threads), ("ranks", ranks)] {
            if !(1..=MOST_THREADS).contains(&count) {
                return Err(Error::usage(message!(option(flag), " must be from 1 to {MOST_THREADS}, not {count}")));
            }
        }
        let on_rank = |collective: &dyn Collective, threads: usize| {
            let worker = Worker::new(collective, self.cancel.clone());
            let worker = match self.progress {
                Some(progress) if collective.rank() == 0 => worker.with_progress(progress),
                _ => worker,
            };
            let expectation = self.expectation.filter(|_| collective.rank() == 0);
            let ranks_in_process = if self.cluster.is_some() { 1 } else { ranks };
            let rank = Rank { worker, ranks_in_process, choice: &self.device, expectation, started: Instant::now() };
            with_threads(threads, || job(&rank))?
        };
        match self.cluster {
            Some(_) if self.ranks.is_some() => Err(Error::usage(message!(
                option("ranks"),
                " starts ranks within one process; on a cluster the launcher sets their number"
            ))),
            Some(cluster) => on_rank(cluster, threads).inspect_err(|error| cluster.abort(&error.message().to_string())),
            None if ranks == 1 => on_rank(&Alone, threads),
            None => Ok(run_ranks(ranks, |collective| on_rank(collective, threads.div_ceil(ranks)))?.swap_remove(0)),
        }
    }

    /// Whether this process prints and writes the results: it does unless it is a later rank of a cluster.
    pub fn leads(&self) -> bool {
        self.cluster.is_none_or(|cluster| cluster.rank() == 0)
    }

    /// The same resources as one rank of a cluster, or else as the only one.
    pub fn one_in_each_process(&self) -> Self {
        if self.cluster.is_some() { self.clone() } else { self.alone() }
    }

    /// The same resources as one rank, on the first card if several are named.
    pub fn alone(&self) -> Self {
        Self { ranks: Some(1), cluster: None, ..self.clone() }
    }
}

impl Rank<'_> {
    /// Opens a table, of which each rank reads its share.
    pub fn open(&self, source: &Source) -> Result<Table> {
        self.worker.superstep("open", Cost::default(), || {
            let opening = Opening::begin(source, self.worker.rank(), self.worker.ranks())?;
            let findings = gather(&opening.findings(), &self.worker)?;
            Ok(opening.finish(findings)?)
        })
    }

    /// Opens the device that was named, or else the one that suits the workload.
    pub fn device(&self, workload: Workload, warnings: &mut Vec<Message>) -> Result<Device> {
        self.worker
            .superstep("device", Cost::default(), || self.choice.open(self.worker.local_rank(), workload, warnings))
    }

    /// As [`Self::device`]. If the machine has a profile, that decides whether a card would finish `work` sooner, and
    /// gives the progress bar its first estimate.
    pub fn device_for(&self, work: &[Step], workload: Workload, warnings: &mut Vec<Message>) -> Result<Device> {
        let Some(profile) = machine_profile() else { return self.device(workload, warnings) };
        let seconds = |device: &str| profile.seconds(work, device, rayon::current_num_threads());
        let device = self.device(workload.judged(seconds), warnings)?;
        if let Some((hear, seconds)) = self.expectation.zip(seconds(&device.to_string())) {
            hear(seconds + profile.exchanging(work, self.worker.ranks()));
        }
        Ok(device)
    }

    /// Does `work`, such as reading the rows, while a card that is named is opened.
    pub fn warming_up<T>(&self, work: impl FnOnce() -> T) -> T {
        self.choice.warming_up(self.worker.ranks() == 1, work)
    }

    /// Ends the job's record. `shape` is its rows and features.
    pub fn finish(&self, job: &str, device: &Device, shape: (u64, usize), warnings: Vec<Message>) -> Result<Run> {
        self.worker.separate_waiting()?;
        // A card that one rank could not use is known to that rank alone.
        let mut warnings = gather(&warnings, &self.worker)?.concat();
        let mut seen = std::collections::HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let device = if self.worker.ranks() > 1 && self.choice.cards() > 1 {
            self.choice.to_string()
        } else {
            device.to_string()
        };
        let trace = gather_trace(job, device, shape, self.started.elapsed().as_secs_f64(), &self.worker)?;
        Ok(Run { warnings, trace })
    }
}

/// Every rank's value, in rank order.
pub fn gather<T: Serialize + DeserializeOwned + Clone>(local: &T, worker: &Worker) -> Result<Vec<T>> {
    if worker.ranks() == 1 {
        return Ok(vec![local.clone()]);
    }
    let garbled = |error| Error::new(ErrorKind::Cluster, format!("the ranks do not understand each other: {error}"));
    let messages = worker.all_gather(&serde_json::to_vec(local).map_err(garbled)?)?;
    messages.iter().map(|message| serde_json::from_slice(message).map_err(garbled)).collect()
}
