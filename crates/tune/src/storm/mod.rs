//! Tuning a topology on an Apache Storm cluster.
//!
//! It speaks Thrift to Nimbus, as Storm's own commands do. The UI's REST interface is a separate daemon, and its
//! rebalance ignores its options. Submitting needs Java, so that is left to the user's own command.

#[cfg(all(test, unix))]
mod imitation;
mod meter;
mod nimbus;
mod thrift;
mod topology;

use paceline_message::Message;
use paceline_process::Template;
use paceline_runtime::Cancel;
use serde::Deserialize;

use self::nimbus::Nimbus;
use self::topology::Topology;
use crate::journal::{Contents, Journal};
use crate::{Error, Found, Goal, Parameters, Result, Search, Space, Target};

const MEASURES: [&str; 3] = ["throughput", "latency", "failures"];

/// The table `[storm]`. Times are in seconds.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    nimbus: String,
    topology: String,
    #[serde(default)]
    submit: Vec<String>,
    component: Option<String>,
    #[serde(default = "seconds::<60>")]
    warmup: f64,
    #[serde(default = "seconds::<120>")]
    measure: f64,
    #[serde(default = "seconds::<300>")]
    timeout: f64,
    #[serde(default)]
    drain: u32,
}

fn seconds<const N: u32>() -> f64 {
    N.into()
}

/// What a parameter sets.
enum Role<'a> {
    Workers,
    Executors(&'a str),
    Configuration,
    /// Only a word of the submit command.
    Argument,
}

impl Options {
    /// Tunes the topology. However that ends, it then puts it on the best setting so far, or else the original one.
    /// It also gives the best setting as lines of Storm's configuration.
    pub fn tune(&self, space: &Space, goal: &Goal, search: &Search<'_>) -> Result<(Found, Vec<String>)> {
        // Locked before the topology is touched, and held until it has been put right.
        let mut journal = Journal::lock(search.journal.as_deref())?;
        let (mut topology, warnings) = self.open(space, goal, search)?;
        let attempt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            search.attempt(space, goal, &mut topology, &mut journal)
        }));
        let best = attempt.as_ref().ok().and_then(|(found, _)| found.best()).map(|best| best.parameters.clone());
        let lines = best.as_ref().map(|best| self.configuration(&topology.completed(best))).unwrap_or_default();
        let is_needed = topology.changed.is_some() || best.is_some();
        let left = is_needed.then(|| leave(&mut topology, best));
        let (mut found, ending) = attempt.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        found.warnings.extend(warnings);
        match (ending, left) {
            (Ok(()), None | Some(Ok("best"))) => Ok((found, lines)),
            (Ok(()), Some(Ok(which))) => {
                found.warnings.push(format!("the topology is left on the {which} settings").into());
                Ok((found, lines))
            }
            (Ok(()), Some(Err(cause))) => Err(Error::Target(format!("the search ended, but {cause}"))),
            (Err(error), None) => Err(error),
            (Err(error), Some(left)) => {
                let left =
                    left.map_or_else(|cause| cause, |which| format!("the topology is left on the {which} settings"));
                Err(match error {
                    Error::Cancelled(kept) => Error::Cancelled(format!("{kept}; {left}")),
                    error => Error::Target(format!("{error}; {left}")),
                })
            }
        }
    }

    /// A setting as lines of Storm's YAML configuration. What that cannot hold is in comments.
    fn configuration(&self, setting: &Parameters) -> Vec<String> {
        let (mut lines, mut comments, mut executors) = (Vec::new(), Vec::new(), String::new());
        for (name, value) in setting {
            match self.role(name) {
                Ok(Role::Workers) => lines.push(format!("topology.workers: {value}")),
                Ok(Role::Configuration) => lines.push(format!("{name}: {value}")),
                Ok(Role::Executors(component)) => {
                    executors += &format!(" -e {}", quoted(&format!("{component}={value}")))
                }
                // Pinned, on a topology that is only rebalanced.
                Err(_) => lines.push(format!("{name}: {value}")),
                Ok(Role::Argument) => comments.push(format!("# {{{name}}} in the submit command: {value}")),
            }
        }
        comments.extend(
            (!executors.is_empty()).then(|| format!("# storm rebalance {}{executors}", quoted(&self.topology))),
        );
        [lines, comments].concat()
    }

    fn mentions(&self, name: &str) -> bool {
        Template(self.submit.clone()).mentions(name)
    }

    fn role<'a>(&self, name: &'a str) -> Result<Role<'a>> {
        match name.strip_prefix("executors.") {
            Some(component) => Ok(Role::Executors(component)),
            None if name == "workers" || name == "topology.workers" => Ok(Role::Workers),
            None if self.mentions(name) => Ok(Role::Argument),
            None if name.contains('.') && !self.submit.is_empty() => Ok(Role::Configuration),
            None if name.contains('.') => Err(Error::usage(format!(
                "changing `{name}` needs the topology to be submitted again; give the command as `submit` under [storm]"
            ))),
            None => Err(Error::usage(format!(
                "`{name}` is not `workers`, `executors.COMPONENT`, a configuration key, or a {{placeholder}} in `submit`"
            ))),
        }
    }

    fn check(&self, space: &Space, goal: &Goal) -> Result<()> {
        goal.check_bare()?;
        let wrong = |message: String| Err(Error::usage(message));
        if ![self.warmup, self.measure, self.timeout].iter().all(|seconds| (0.0..1e7).contains(seconds))
            || self.measure * self.timeout == 0.0
        {
            return wrong(
                "`measure` and `timeout` must be positive numbers of seconds, and `warmup` at least 0".into(),
            );
        }
        let mut named = goal.limits.iter().map(|limit| &limit.measure).chain([&goal.objective]);
        if let Some(name) = named.find(|name| !MEASURES.contains(&name.as_str())) {
            return wrong(format!("a topology's measures are {}, not `{name}`", MEASURES.join(", ")));
        }
        for parameter in &space.parameters {
            let (name, domain) = (&parameter.name, &parameter.domain);
            let is_count = |level: u64| domain.value(level).as_u64().is_some_and(|count| count > 0);
            match self.role(name)? {
                Role::Argument if parameter.default.is_none() => {
                    return wrong(format!("give `{name}` a `default`: the value that the topology runs on now"));
                }
                Role::Workers | Role::Executors(_) if !(0..domain.count().min(1000)).all(is_count) => {
                    return wrong(format!("the values of `{name}` must be whole numbers from 1"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Finds the topology and its original setting, which a journal knows better than the cluster does.
    fn open<'a>(
        &'a self,
        space: &'a Space,
        goal: &'a Goal,
        search: &Search<'_>,
    ) -> Result<(Topology<'a>, Vec<Message>)> {
        self.check(space, goal)?;
        let mut topology = Topology {
            options: self,
            space,
            goal,
            nimbus: Nimbus { address: self.nimbus.clone(), topology: self.topology.clone() },
            cancel: search.cancel.clone(),
            original: Parameters::new(),
            submitted: None,
            pinned: Parameters::new(),
            is_taken_down: false,
            changed: None,
        };
        let (mut recorded, mut warnings) = (None, Vec::new());
        if let Some(path) = &search.journal
            && let Some(Contents { header, .. }) = Contents::read(path)?
        {
            header.check(&search.header(space, goal, topology.identity(), None), path)?;
            recorded = header.baseline;
        }
        if topology.nimbus.report()?.is_none() && !self.submit.is_empty() {
            let defaults = space
                .parameters
                .iter()
                .filter_map(|parameter| Some((parameter.name.clone(), parameter.default.clone()?)));
            topology.is_taken_down = true;
            let failure = |(_, cause)| Error::Target(format!("`{}` is not running, and {cause}", self.topology));
            topology.apply(&recorded.clone().unwrap_or_else(|| defaults.collect()))?.map_err(failure)?;
            warnings.push(format!("`{}` was not running, so it was submitted", self.topology).into());
        }
        let report = topology.active()?;
        topology.pin(&report);
        let now = topology.setting(&report)?;
        self.component.iter().try_for_each(|component| topology.parallelism(&report, component).map(drop))?;
        for parameter in space.parameters.iter().filter(|parameter| !self.mentions(&parameter.name)) {
            let Role::Executors(component) = self.role(&parameter.name)? else { continue };
            let (most, tasks) = (parameter.domain.value(parameter.domain.count() - 1), report.parallelism(component).1);
            if most.as_u64() > Some(tasks) && !space.names().any(|name| self.mentions(name)) {
                return Err(Error::usage(format!(
                    "`{component}` has {tasks} tasks, so it cannot have {most} executors; lower the range, or raise setNumTasks"
                )));
            }
        }
        // A search that was killed may have left any arguments in place.
        let is_known = recorded.is_none() || !space.names().any(|name| self.mentions(name));
        topology.submitted = is_known.then(|| topology.fixed_at_submission(&now));
        topology.original = recorded.unwrap_or(now);
        Ok((topology, warnings))
    }
}

/// Says which setting the topology is left on, or why it is on neither.
fn leave(topology: &mut Topology<'_>, best: Option<Parameters>) -> Result<&'static str, String> {
    // An interrupt is the likeliest reason to be here.
    topology.cancel = Cancel::default();
    let mut cause = String::new();
    for (which, setting) in best.map(|best| ("best", best)).into_iter().chain([("original", topology.original.clone())])
    {
        match topology.apply(&setting) {
            Ok(Ok(())) => return Ok(which),
            Ok(Err((_, refusal))) => cause = format!(" ({refusal})"),
            Err(_) => break,
        }
    }
    let original = serde_json::Value::Object(topology.original.clone());
    Err(format!("the topology could not be put back{cause}; its original settings were {original}"))
}

/// One word of a shell's.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.=".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
