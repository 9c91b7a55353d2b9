//! Any command: its time, or a number that it prints.

use std::time::Duration;

use paceline_message::{message, option};
use paceline_process::{Ending, Printed, Quantity, Template, Unread};
use paceline_runtime::Cancel;
use serde_json::{Value, json};

use crate::{Concurrent, Error, Goal, Outcome, Parameters, Result, Space, Status, Target, spelled};

/// The name of a command's own time, as an objective or in a limit.
pub const WALL_TIME: &str = "wall_seconds";

/// What a command calls its place among the runs that go on at once, unless a parameter has that name.
const SLOT: &str = "slot";

/// No run is abandoned sooner, since starting a process alone can take that long on a busy machine.
const LEAST_PATIENCE: f64 = 0.25;

/// A program and its arguments, with `{name}` for each parameter.
pub struct Command<'a> {
    /// The words.
    pub words: Vec<String>,
    /// Their parameters.
    pub space: &'a Space,
    /// What to measure.
    pub goal: &'a Goal,
    /// The limit on one run.
    pub timeout: Duration,
    /// When time is minimised, a run is stopped at this multiple of the best; never if it is 0.
    pub abandon: f64,
    /// Stops a run.
    pub cancel: Cancel,
}

impl Command<'_> {
    /// Refuses a command that some parameter could not affect.
    pub fn checked(self) -> Result<Self> {
        let template = Template(self.words.clone());
        let unused = self.space.names().find(|name| !template.mentions(name));
        match unused {
            _ if self.words.is_empty() => Err(Error::usage("give the command to tune after `--`")),
            Some(name) => Err(Error::usage(format!(
                "the command has no {{{name}}}, so that parameter would change nothing; add it"
            ))),
            None if self.abandon != 0.0 && !(1.0..1e9).contains(&self.abandon) => Err(Error::Usage(message!(
                option("abandon"),
                " must be at least 1, or 0 for never, not ",
                self.abandon.to_string()
            ))),
            None => Ok(self),
        }
    }
}

/// The words for one setting. One that names an inactive parameter is left out.
pub(crate) fn filled(words: &[String], space: &Space, parameters: &Parameters, slot: Option<usize>) -> Template {
    let values = space.names().map(|name| (name, parameters.get(name).map(spelled)));
    let values: Vec<_> = values.chain(slot.map(|slot| (SLOT, Some(slot.to_string())))).collect();
    Template(words.to_vec()).fill(&values)
}

impl Target for Command<'_> {
    fn identity(&self) -> Value {
        json!({"command": self.words})
    }

    fn concurrently(&self) -> Option<Box<Concurrent<'_>>> {
        Some(Box::new(|parameters, best, slot| self.run(parameters, best, slot)))
    }

    fn measure(&mut self, parameters: &Parameters, best: Option<f64>) -> Result<Outcome> {
        self.run(parameters, best, 0)
    }
}

impl Command<'_> {
    fn run(&self, parameters: &Parameters, best: Option<f64>, slot: usize) -> Result<Outcome> {
        let is_timed = self.goal.objective == WALL_TIME && !self.goal.maximize;
        let hopeless =
            best.filter(|_| is_timed && self.abandon > 0.0).map(|best| (best * self.abandon).max(LEAST_PATIENCE));
        let hopeless = hopeless
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .filter(|limit| *limit < self.timeout);
        let words = filled(&self.words, self.space, parameters, Some(slot));
        let run = match words.run(Some(hopeless.unwrap_or(self.timeout)), &self.cancel) {
            // A program that is missing whatever the setting is a mistake in the call.
            Err(paceline_process::Error::Start { program, cause }) if !self.words.contains(&program) => {
                return Ok(Outcome::without(Status::Failed, format!("`{program}` could not be run: {cause}")));
            }
            run => run?,
        };
        let status = match run.ending {
            Ending::Succeeded => Status::Ok,
            Ending::Failed(_) => Status::Failed,
            Ending::OutOfTime if hopeless.is_some() => Status::Abandoned,
            Ending::OutOfTime => Status::Timeout,
        };
        if status != Status::Ok {
            return Ok(Outcome::without(status, format!("it {}", run.complaint())));
        }
        match self.read(&Printed::of(&run), run.seconds) {
            Ok(outcome) => Ok(outcome),
            // Once a trial has given the numbers, their names are right.
            Err(unread) if unread.is_misnamed && best.is_none() => {
                Err(Error::usage(format!("the command gave no value: {unread}")))
            }
            Err(unread) => Ok(Outcome::without(Status::Silent, unread)),
        }
    }

    fn read(&self, printed: &Printed, seconds: f64) -> Result<Outcome, Unread> {
        let (objective, time) = (&self.goal.objective, Quantity { value: seconds, unit: "s".into() });
        let read = if objective == WALL_TIME { time.clone() } else { printed.result(objective)? };
        let mut outcome = Outcome::of(read.value);
        outcome.units.insert(objective.clone(), read.unit);
        for name in self.goal.limits.iter().map(|limit| limit.measure.as_str()).chain([WALL_TIME]) {
            let read = if name == WALL_TIME { time.clone() } else { printed.named(name)? };
            outcome.measures.insert(name.to_owned(), read.value.into());
            outcome.units.insert(name.to_owned(), read.unit);
        }
        Ok(outcome)
    }
}
