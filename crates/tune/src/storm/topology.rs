//! A running topology as a target: putting it on a setting, and measuring it there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use paceline_process::{Ending, Template};
use paceline_runtime::Cancel;
use serde_json::{Value, json};

use super::meter::Meter;
use super::nimbus::{Nimbus, Report};
use super::{Options, Role};
use crate::space::same;
use crate::targets::filled;
use crate::{Error, Goal, Outcome, Parameters, Result, Space, Status, Target, spelled};

/// Why a setting did not take. The cluster itself is still there.
type Refusal = (Status, String);
type Attempt<T> = Result<std::result::Result<T, Refusal>>;

pub struct Topology<'a> {
    pub options: &'a Options,
    pub space: &'a Space,
    pub goal: &'a Goal,
    pub nimbus: Nimbus,
    pub cancel: Cancel,
    /// What it ran on before any search.
    pub original: Parameters,
    /// The arguments and configuration that it runs on, if those are known.
    pub submitted: Option<Parameters>,
    /// Configuration that holds for every setting. See [`Self::pin`].
    pub pinned: Parameters,
    /// Whether it may be absent because of us.
    pub is_taken_down: bool,
    /// When it was last changed, if at all.
    pub changed: Option<Instant>,
}

impl Topology<'_> {
    /// The setting that the topology is on. Arguments cannot be seen, and are taken to be their defaults.
    pub fn setting(&self, report: &Report) -> Result<Parameters> {
        let (configuration, mut setting) = (self.nimbus.configuration(&report.id)?, Parameters::new());
        for parameter in &self.space.parameters {
            let name = &parameter.name;
            let value = match self.options.role(name)? {
                Role::Workers => report.workers().into(),
                Role::Executors(component) => self.parallelism(report, component)?.0.into(),
                Role::Configuration => configuration.get(name).cloned().unwrap_or_default(),
                Role::Argument => parameter.default.clone().unwrap_or_default(),
            };
            setting.extend((!value.is_null()).then(|| (name.clone(), value)));
        }
        Ok(setting)
    }

    /// Storm gives a topology an acker for each worker when it is submitted, and a rebalance leaves them. So where the
    /// workers vary, the ackers are held at their present number, or a setting would depend on how it was reached.
    pub fn pin(&mut self, report: &Report) {
        if !self.space.names().any(|name| matches!(self.options.role(name), Ok(Role::Workers))) {
            return;
        }
        for (component, key) in
            [("__acker", "topology.acker.executors"), ("__eventlogger", "topology.eventlogger.executors")]
        {
            let (executors, tasks) = report.parallelism(component);
            let is_tuned = self.space.names().any(|name| name.strip_prefix("executors.") == Some(component));
            if executors > 0 {
                self.pinned.insert(key.into(), if is_tuned { tasks } else { executors }.into());
            }
        }
    }

    /// A setting with the pinned configuration that it does not set itself.
    pub fn completed(&self, setting: &Parameters) -> Parameters {
        let pinned = self.pinned.iter().filter(|(key, _)| !setting.contains_key(*key));
        setting.iter().chain(pinned).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub fn parallelism(&self, report: &Report, component: &str) -> Result<(u64, u64)> {
        Some(report.parallelism(component)).filter(|(executors, _)| *executors > 0).ok_or_else(|| {
            let known = Vec::from_iter(
                report.executors.iter().map(|executor| executor.component.as_str()).collect::<BTreeSet<_>>(),
            );
            Error::usage(format!(
                "`{}` has no component `{component}`; it has {:.300}",
                self.options.topology,
                known.join(", ")
            ))
        })
    }

    /// Puts the topology on a setting, and returns once the cluster's executor report shows it.
    pub fn apply(&mut self, setting: &Parameters) -> Attempt<()> {
        let words = self.submission(setting)?;
        let report = if self.is_taken_down { self.nimbus.report()? } else { Some(self.alive()?) };
        // A rebalance would leave unchanged workers running on their old configuration.
        if self.is_taken_down || self.submitted != Some(self.fixed_at_submission(setting)) {
            if let Err(refusal) = self.submit(&words, report.is_some())? {
                return Ok(Err(refusal));
            }
            self.submitted = Some(self.fixed_at_submission(setting));
        }
        let Some(report) = self.watch(self.deadline(0.0), |report| Some(report.clone()).filter(Report::is_running))?
        else {
            return Ok(Err((Status::Timeout, "it did not become active on any worker; is a slot free?".into())));
        };
        if let Some(name) = self.unconfigured(&report, setting)? {
            return Ok(Err((Status::Failed, format!("the submitted topology does not have that `{name}`"))));
        }
        self.rebalance(&report, setting)
    }

    fn rebalance(&mut self, report: &Report, setting: &Parameters) -> Attempt<()> {
        let (mut workers, mut executors) = (None, BTreeMap::new());
        for name in self.space.names() {
            let Some(count) = setting.get(name).or(self.original.get(name)).and_then(Value::as_u64) else { continue };
            match self.options.role(name)? {
                Role::Workers => workers = Some(count),
                Role::Executors(component) if count > self.parallelism(report, component)?.1 => {
                    return Ok(Err((
                        Status::Failed,
                        format!("`{component}` was submitted with fewer than {count} tasks"),
                    )));
                }
                Role::Executors(component) => drop(executors.insert(component.to_owned(), count)),
                _ => {}
            }
        }
        // Storm leaves out a worker that would have no executor.
        let has_taken = |report: &Report| {
            report.is_active
                && workers.is_none_or(|count| report.workers() == count.min(report.executors.len() as u64))
                && executors.iter().all(|(component, count)| report.parallelism(component).0 == *count)
        };
        if has_taken(report) {
            return Ok(Ok(()));
        }
        self.settle()?;
        self.changed = Some(Instant::now());
        if let Err(refusal) = self.nimbus.rebalance(workers, &executors)? {
            return Ok(Err((Status::Failed, format!("Nimbus refused the rebalance: {}", refusal.message))));
        }
        let taken = self.watch(self.deadline(0.0), |report| has_taken(report).then_some(()))?;
        Ok(taken.ok_or((
            Status::Timeout,
            "the cluster never gave it those workers and executors; are enough slots free?".into(),
        )))
    }

    fn submit(&mut self, words: &Template, is_running: bool) -> Attempt<()> {
        if is_running {
            self.settle()?;
        }
        (self.changed, self.is_taken_down) = (Some(Instant::now()), true);
        if is_running {
            let deadline = self.deadline(self.options.drain.into());
            self.nimbus.kill(self.options.drain)?;
            while self.nimbus.report()?.is_some() {
                if Instant::now() > deadline {
                    return Err(Error::Target(format!("`{}` was killed but does not go away", self.options.topology)));
                }
                self.pause()?;
            }
        }
        let run = words.run(Some(Duration::from_secs_f64(self.options.timeout)), &self.cancel)?;
        self.changed = Some(Instant::now());
        if run.ending != Ending::Succeeded {
            return Ok(Err((Status::Failed, format!("the submit command {}", run.complaint()))));
        }
        self.is_taken_down = self.nimbus.report()?.is_none();
        let absent =
            (Status::Failed, format!("the submit command started no topology named `{}`", self.options.topology));
        Ok(if self.is_taken_down { Err(absent) } else { Ok(()) })
    }

    /// Waits for the workers of our last change to start. A supervisor of Storm 2.8 halts if its assignment changes
    /// while it is still fetching the topology.
    fn settle(&self) -> Result<()> {
        let Some(changed) = self.changed else { return Ok(()) };
        let has_started =
            |report: &Report| report.is_running() && report.executors.iter().all(|executor| executor.counts.is_some());
        let deadline = changed + Duration::from_secs_f64(self.options.timeout);
        self.watch(deadline, |report| has_started(report).then_some(())).map(drop)
    }

    /// The part of a setting that only a new submission can change.
    pub fn fixed_at_submission(&self, setting: &Parameters) -> Parameters {
        let is_fixed =
            |name: &str| self.options.mentions(name) || matches!(self.options.role(name), Ok(Role::Configuration));
        setting.iter().filter(|(name, _)| is_fixed(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// The submit command with its placeholders filled, and `-c key=value` for the configuration.
    fn submission(&self, setting: &Parameters) -> Result<Template> {
        let mut words = filled(&self.options.submit, self.space, setting, None);
        for (name, value) in &self.completed(setting) {
            match if self.pinned.contains_key(name) { Role::Configuration } else { self.options.role(name)? } {
                Role::Workers => words.0.extend(["-c".into(), format!("topology.workers={value}")]),
                // Storm reads the value as JSON if it can, so text that looks like a number needs its quotes.
                Role::Configuration
                    if value.as_str().is_some_and(|text| serde_json::from_str::<Value>(text).is_err()) =>
                {
                    words.0.extend(["-c".into(), format!("{name}={}", spelled(value))]);
                }
                Role::Configuration => words.0.extend(["-c".into(), format!("{name}={value}")]),
                _ => {}
            }
        }
        Ok(words)
    }

    /// A configuration key of the setting on which the topology differs.
    fn unconfigured(&self, report: &Report, setting: &Parameters) -> Result<Option<String>> {
        let configuration = self.nimbus.configuration(&report.id)?;
        let differs = |(name, wanted): &(&String, &Value)| {
            matches!(self.options.role(name), Ok(Role::Configuration))
                && !configuration.get(*name).is_some_and(|actual| same(wanted, actual))
        };
        Ok(setting.iter().find(differs).map(|(name, _)| name.clone()))
    }

    /// Its report, once any rebalance is over. One that someone has deactivated is not ours to start.
    pub fn active(&self) -> Result<Report> {
        let deadline = Instant::now() + Duration::from_secs_f64(self.options.timeout.min(30.0));
        self.watch(deadline, |report| Some(report.clone()).filter(Report::is_running))?.ok_or_else(|| {
            Error::Target(format!(
                "`{}` is not active on any worker; activate it, or free a slot",
                self.options.topology
            ))
        })
    }

    fn alive(&self) -> Result<Report> {
        self.nimbus.report()?.ok_or_else(|| {
            Error::Target(format!(
                "no topology named `{}` is running at {}",
                self.options.topology, self.options.nimbus
            ))
        })
    }

    /// Polls until `done` gives something, or the deadline.
    fn watch<T>(&self, deadline: Instant, mut done: impl FnMut(&Report) -> Option<T>) -> Result<Option<T>> {
        loop {
            match done(&self.alive()?) {
                None if Instant::now() < deadline => self.pause()?,
                found => return Ok(found),
            }
        }
    }

    /// Polling a hundred times in a measurement times it to about 1%.
    fn pause(&self) -> Result<()> {
        std::thread::sleep(Duration::from_secs_f64((self.options.measure / 100.0).clamp(0.005, 1.0)));
        if self.cancel.is_cancelled() { Err(Error::Cancelled(String::new())) } else { Ok(()) }
    }

    fn deadline(&self, more: f64) -> Instant {
        Instant::now() + Duration::from_secs_f64(self.options.timeout + more)
    }
}

impl Target for Topology<'_> {
    fn identity(&self) -> Value {
        json!({"topology": self.options.topology, "component": self.options.component})
    }

    fn baseline(&self) -> Option<Parameters> {
        Some(self.original.clone())
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> Result<Outcome> {
        if let Err((status, note)) = self.apply(parameters)? {
            return Ok(Outcome::without(status, note));
        }
        let Options { warmup, measure, component, .. } = self.options;
        let (mut meter, started, mut error) =
            (Meter::new(*warmup, *measure, component.as_deref()), Instant::now(), None);
        let rates = self.watch(self.deadline(warmup + measure), |report| {
            error.clone_from(&report.error);
            meter.observe(started.elapsed().as_secs_f64(), report)
        })?;
        let cause = error.map_or_else(String::new, |error| format!(" ({error})"));
        let Some(rates) = rates else {
            return Ok(match meter.restarts {
                1.. => Outcome::without(Status::Failed, format!("its workers kept restarting{cause}")),
                0 if meter.has_started() => Outcome::without(
                    Status::Timeout,
                    format!("its executors report too seldom; raise `timeout`{cause}"),
                ),
                0 => Outcome::without(Status::Timeout, format!("its executors never all reported{cause}")),
            });
        };
        let measures =
            [("throughput", Some(rates.throughput)), ("latency", rates.latency), ("failures", Some(rates.failures))];
        let measures: Parameters =
            measures.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        Ok(match measures.get(&self.goal.objective).and_then(Value::as_f64) {
            _ if rates.throughput <= 0.0 => Outcome::without(Status::Silent, format!("no tuples went through{cause}")),
            Some(value) => Outcome { measures, ..Outcome::of(value) },
            None => Outcome::without(Status::Silent, "it has no latency, which needs ackers and message ids"),
        })
    }
}
