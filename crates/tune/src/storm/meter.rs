//! Throughput and latency from a run of the cluster's reports.
//!
//! Storm's own windows include the warm-up, and each executor reports only now and then. So this takes the difference
//! between two fresh reports of each executor, over the time between their arrivals.

use std::collections::BTreeMap;

use super::nimbus::{Counts, Executor, Report};

/// A fresh report, and the second at which it was first seen.
type Reading = (f64, Counts);

#[derive(Default)]
struct Watch {
    last: Option<Counts>,
    /// Whether its uptime has been seen to grow. Until then, the report may be a dead executor's.
    is_alive: bool,
    first: Option<Reading>,
    latest: Option<Reading>,
}

pub struct Meter<'a> {
    warmup: f64,
    length: f64,
    /// The bolt or spout to count at; else all spouts.
    component: Option<&'a str>,
    watches: BTreeMap<(u64, u64), Watch>,
    all_alive_at: Option<f64>,
    /// How often an executor started again after all had been alive.
    pub restarts: usize,
}

#[derive(Debug, PartialEq)]
pub struct Rates {
    /// Tuples a second.
    pub throughput: f64,
    /// Milliseconds from a spout to the end of its tuple's tree. It means nothing without ackers.
    pub latency: Option<f64>,
    /// Failed tuples a second.
    pub failures: f64,
}

impl<'a> Meter<'a> {
    pub fn new(warmup: f64, length: f64, component: Option<&'a str>) -> Self {
        Self { warmup, length, component, watches: BTreeMap::new(), all_alive_at: None, restarts: 0 }
    }

    pub fn has_started(&self) -> bool {
        self.all_alive_at.is_some()
    }

    /// Takes in the report at `now` seconds, and gives the rates once there is enough.
    pub fn observe(&mut self, now: f64, report: &Report) -> Option<Rates> {
        let is_warm = self.all_alive_at.is_some_and(|at| now >= at + self.warmup);
        let mut has_restarted = false;
        for executor in &report.executors {
            let watch = self.watches.entry(executor.tasks).or_default();
            match (std::mem::replace(&mut watch.last, executor.counts), executor.counts) {
                (Some(old), Some(new)) if new.uptime < old.uptime || new.done < old.done => has_restarted = true,
                (Some(old), Some(new)) if new != old => {
                    watch.is_alive = true;
                    if is_warm {
                        watch.first.get_or_insert((now, new));
                        watch.latest = Some((now, new));
                    }
                }
                (Some(_), None) => has_restarted = true,
                _ => {}
            }
        }
        if has_restarted {
            self.restarts += usize::from(self.all_alive_at.take().is_some());
            self.watches.values_mut().for_each(|watch| *watch = Watch { last: watch.last, ..Watch::default() });
        }
        if !report.executors.is_empty()
            && report.executors.iter().all(|executor| self.watches[&executor.tasks].is_alive)
        {
            self.all_alive_at.get_or_insert(now);
        }
        self.rates(report)
    }

    fn rates(&self, report: &Report) -> Option<Rates> {
        let has_ackers = report.executors.iter().any(|executor| executor.component == "__acker");
        let is_counted =
            |executor: &Executor| self.component.map_or(executor.is_spout, |name| executor.component == name);
        let (mut sums, mut counted) = ([0.0; 4], 0);
        for executor in report.executors.iter().filter(|executor| executor.is_spout || is_counted(executor)) {
            let watch = &self.watches[&executor.tasks];
            let ((start, first), (end, last)) =
                watch.first.zip(watch.latest).filter(|(a, b)| b.0 - a.0 >= self.length)?;
            let rate = |of: fn(&Counts) -> f64| (of(&last) - of(&first)) / (end - start);
            // A spout that sends no message ids has nothing acknowledged, however well it runs.
            let is_unreliable = executor.is_spout && (!has_ackers || last.done + last.failed == 0.0);
            let flow = if is_unreliable { rate(|counts| counts.emitted) } else { rate(|counts| counts.done) };
            let completed = if executor.is_spout && !is_unreliable { flow } else { 0.0 };
            let terms = [
                if is_counted(executor) { flow } else { 0.0 },
                completed,
                rate(|counts| counts.milliseconds),
                rate(|counts| counts.failed),
            ];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            counted += usize::from(is_counted(executor));
        }
        let [throughput, completed, milliseconds, failures] = sums;
        (counted > 0).then(|| Rates {
            throughput,
            latency: (completed > 0.0).then(|| (milliseconds / completed).max(0.0)),
            failures,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A spout that reports every 10 s. For its first 20 s it completes 10 tuples a second in 50 ms, and then 100 in 5.
    fn report(age: f64) -> Report {
        let uptime = (age / 10.0).floor() * 10.0;
        let (cold, warm) = (10.0 * uptime.min(20.0), 100.0 * (uptime - 20.0).max(0.0));
        let counts =
            Some(Counts { uptime, done: cold + warm, milliseconds: 50.0 * cold + 5.0 * warm, ..Counts::default() });
        let executor = |task: u64, component: &str| Executor {
            component: component.into(),
            tasks: (task, task),
            worker: (String::new(), 0),
            is_spout: task == 1,
            counts,
        };
        Report {
            id: String::new(),
            is_active: true,
            executors: vec![executor(1, "in"), executor(2, "__acker")],
            error: None,
        }
    }

    #[test]
    fn neither_the_warm_up_nor_a_restart_is_measured() {
        for (restart, restarts) in [(0, 0), (45, 1)] {
            let mut meter = Meter::new(15.0, 25.0, None);
            let age = |now: u32| f64::from(if now < restart { now } else { now - restart });
            let rates = (0..200).find_map(|now| meter.observe(now.into(), &report(age(now))));
            assert_eq!(
                (rates, meter.restarts),
                (Some(Rates { throughput: 100.0, latency: Some(5.0), failures: 0.0 }), restarts)
            );
        }
    }
}
