//! One rank's handle on its job: the other ranks, the trace, progress and cancellation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::Pod;

use crate::{Alone, Collective, Cost, Error, ExactSum, Reduce, Result, Superstep};

/// A flag that asks a job to stop. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Asks the job to stop at its next superstep.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// The flag itself, for a signal handler to set.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    /// Whether it has been asked to.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// How far a job has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    /// What it is doing, such as `boosting`.
    pub stage: &'a str,
    /// Steps finished in this stage.
    pub done: u64,
    /// Steps expected, which may be revised.
    pub total: u64,
    /// The name and latest value of the evaluation metric.
    pub metric: Option<(&'a str, f64)>,
}

/// One rank's handle on its job. Algorithms exchange through it, so that every exchange is traced.
pub struct Worker<'a> {
    collective: &'a dyn Collective,
    cancel: Cancel,
    progress: Option<&'a (dyn Fn(Progress<'_>) + Sync)>,
    started: Instant,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    steps: Vec<Superstep>,
    /// Where the current round's steps begin.
    round_start: usize,
    round: u64,
    /// The exchanges and work of the superstep that is running.
    open: Superstep,
    /// The part of it that belongs to another phase.
    apart: Option<Superstep>,
    /// The seconds in each exchange whose waiting has not been told apart yet, and the index of its step.
    exchanges: Vec<(f32, Option<u32>)>,
}

impl Log {
    /// Adds a step to its phase in this round, and returns where that is.
    fn record(&mut self, step: Superstep) -> usize {
        let index = (self.round_start..self.steps.len()).find(|&index| self.steps[index].phase == step.phase);
        match index {
            Some(earlier) => self.steps[earlier].absorb(&step),
            None => self.steps.push(step),
        }
        index.unwrap_or(self.steps.len() - 1)
    }
}

impl<'a> Worker<'a> {
    /// The worker for `collective`'s rank.
    pub fn new(collective: &'a dyn Collective, cancel: Cancel) -> Self {
        Self { collective, cancel, progress: None, started: Instant::now(), log: Mutex::default() }
    }

    /// The only worker of a job that nobody will cancel.
    pub fn alone() -> Self {
        Self::new(&Alone, Cancel::default())
    }

    /// Sends [`Worker::report`]s to `progress`.
    pub fn with_progress(mut self, progress: &'a (dyn Fn(Progress<'_>) + Sync)) -> Self {
        self.progress = Some(progress);
        self
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.collective.rank()
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.collective.ranks()
    }

    /// This rank's number among those that share its host's cards.
    pub fn local_rank(&self) -> usize {
        self.collective.local_rank()
    }

    /// Tells whoever is watching how far the job has come.
    pub fn report(&self, progress: Progress<'_>) {
        if let Some(watcher) = self.progress {
            watcher(progress);
        }
    }

    /// Fails if the job has been asked to stop.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Starts a round. Within one, the trace adds up the supersteps of each phase.
    pub fn begin_round(&self, round: u64) {
        let mut log = self.log();
        (log.round, log.round_start) = (round, log.steps.len());
    }

    /// Runs and traces one superstep, unless the job has been asked to stop. Supersteps do not nest.
    pub fn superstep<T, E: From<Error>>(
        &self,
        phase: &'static str,
        cost: Cost,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        self.check_cancelled()?;
        self.log().open = Superstep { phase, calls: 1, cost, ..Superstep::default() };
        let first_exchange = self.log().exchanges.len();
        let start = self.started.elapsed().as_secs_f64();
        let result = work();
        let seconds = self.started.elapsed().as_secs_f64() - start;
        let log = &mut *self.log();
        let mut step = Superstep { round: log.round, start, seconds, ..std::mem::take(&mut log.open) };
        let apart = log.apart.take().map(|apart| {
            let seconds = apart.seconds.min(step.seconds - step.seconds_exchanging).max(0.0);
            step.seconds -= seconds;
            Superstep { round: step.round, start: start + step.seconds, seconds, ..apart }
        });
        let index = log.record(step);
        log.exchanges[first_exchange..].iter_mut().for_each(|(_, step)| *step = Some(index as u32));
        if let Some(apart) = apart {
            log.record(apart);
        }
        result
    }

    /// Traces some of the running superstep's time as another phase, for two that are interleaved.
    pub fn set_apart(&self, phase: &'static str, cost: Cost, time: Duration) {
        let seconds = time.as_secs_f64();
        self.log().apart = Some(Superstep { phase, calls: 1, cost, seconds, ..Superstep::default() });
    }

    /// Adds work to the running superstep, for one whose cost shows only as it runs.
    pub fn charge(&self, cost: Cost) {
        self.log().open.absorb(&Superstep { cost, ..Superstep::default() });
    }

    /// Tells waiting from exchanging in the supersteps so far. Every rank calls it, between supersteps.
    ///
    /// The last rank to reach an exchange waits for nobody, so the shortest stay in it is the exchange's own time. That
    /// takes one reduction at the end, where a barrier before each exchange would double their latency.
    pub fn separate_waiting(&self) -> Result<()> {
        let exchanges = std::mem::take(&mut self.log().exchanges);
        let mut negated: Vec<i64> = exchanges.iter().map(|(seconds, _)| -i64::from(seconds.to_bits())).collect();
        self.collective.all_reduce(&mut negated, Reduce::Max)?;
        let mut log = self.log();
        for ((seconds, step), shortest) in exchanges.into_iter().zip(negated) {
            let Some(step) = step.map(|step| &mut log.steps[step as usize]) else { continue };
            let waited = f64::from(seconds - f32::from_bits(-shortest as u32)).min(step.seconds_exchanging);
            step.seconds_waiting += waited;
            step.seconds_exchanging -= waited;
        }
        Ok(())
    }

    /// The supersteps so far.
    pub fn trace(&self) -> Vec<Superstep> {
        self.log().steps.clone()
    }

    /// Replaces each value with its combination over all ranks.
    pub fn all_reduce(&self, values: &mut [i64], how: Reduce) -> Result<()> {
        self.exchange(size_of_val(values), || self.collective.all_reduce(values, how))
    }

    /// Replaces each sum with its exact total over all ranks.
    pub fn all_reduce_exact(&self, sums: &mut [ExactSum]) -> Result<()> {
        sums.iter_mut().for_each(ExactSum::carry);
        self.all_reduce(bytemuck::cast_slice_mut(sums), Reduce::Sum)
    }

    /// Replaces each value with its sum over all ranks, added in rank order so that every rank gets the same bits.
    pub fn all_reduce_floats(&self, values: &mut [f64]) -> Result<()> {
        if self.ranks() > 1 {
            let gathered = self.all_gather(values)?;
            values.fill(0.0);
            for theirs in gathered {
                values.iter_mut().zip(theirs).for_each(|(value, other)| *value += other);
            }
        }
        Ok(())
    }

    /// Every rank's values, in rank order.
    pub fn all_gather<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let gathered =
            self.exchange(size_of_val(values), || self.collective.all_gather(bytemuck::cast_slice(values)))?;
        Ok(gathered.iter().map(|bytes| decode(bytes)).collect())
    }

    /// Sends `messages[r]` to rank `r`, and returns what each rank sent here, in rank order.
    pub fn all_to_all<T: Pod>(&self, messages: Vec<Vec<T>>) -> Result<Vec<Vec<T>>> {
        if self.ranks() == 1 {
            return Ok(messages);
        }
        let messages: Vec<Vec<u8>> =
            messages.into_iter().map(|values| bytemuck::cast_slice(&values).to_vec()).collect();
        let received = self.exchange(messages.iter().map(Vec::len).sum(), || self.collective.all_to_all(messages))?;
        Ok(received.iter().map(|bytes| decode(bytes)).collect())
    }

    fn exchange<T>(&self, bytes: usize, call: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.ranks() == 1 {
            return call();
        }
        let arrived = Instant::now();
        let result = call()?;
        let (seconds_exchanging, mut log) = (arrived.elapsed().as_secs_f64(), self.log());
        log.exchanges.push((seconds_exchanging as f32, None));
        let bytes_exchanged = bytes as u64;
        log.open.absorb(&Superstep { bytes_exchanged, exchanges: 1, seconds_exchanging, ..Superstep::default() });
        Ok(result)
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn decode<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run_ranks;

    #[test]
    fn the_trace_adds_up_a_rounds_phases_and_their_exchanges() {
        let traces = run_ranks(2, |collective| {
            let worker = Worker::new(collective, Cancel::default());
            for round in 0..2 {
                worker.begin_round(round);
                for _ in 0..3 {
                    worker.superstep("sum", Cost::of(10, 2, 8), || worker.all_reduce(&mut [1, 2], Reduce::Sum))?;
                }
            }
            Ok::<_, Error>(worker.trace())
        });
        for trace in traces.unwrap() {
            let rows: Vec<_> = trace.iter().map(|s| (s.round, s.calls, s.cost.operations, s.bytes_exchanged)).collect();
            assert_eq!(rows, [(0, 3, 60, 48), (1, 3, 60, 48)]);
        }
    }

    #[test]
    fn only_the_rank_that_came_first_has_waited() {
        let (sender, receiver) = std::sync::mpsc::channel();
        let receiver = Mutex::new(receiver);
        let traces = run_ranks(2, |collective| {
            let worker = Worker::new(collective, Cancel::default());
            worker.all_gather(&[0u8])?;
            if worker.rank() == 1 {
                receiver.lock().unwrap().recv().unwrap();
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
            worker.superstep("sum", Cost::default(), || {
                sender.send(()).unwrap();
                worker.all_reduce(&mut [1], Reduce::Sum)
            })?;
            worker.separate_waiting().map(|()| worker.trace().remove(0))
        });
        let [early, late] = <[Superstep; 2]>::try_from(traces.unwrap()).unwrap();
        assert!(early.seconds_waiting > 0.0 && late.seconds_waiting == 0.0);
        assert!((early.seconds_exchanging - late.seconds_exchanging).abs() < 1e-6);
    }

    #[test]
    fn a_cancelled_job_starts_no_superstep() {
        let cancel = Cancel::default();
        let worker = Worker::new(&Alone, cancel.clone());
        cancel.cancel();
        assert!(matches!(worker.superstep("any", Cost::default(), || Ok(())), Err(Error::Cancelled)));
    }
}
