//! Any command: its time, or a number that it prints.

use std::time::Duration;

use paceline_message::{message, option};
use paceline_process::{Ending, Template};
use paceline_runtime::Cancel;
use serde_json::{Value, json};

use crate::{Error, Goal, Outcome, Parameters, Result, Space, Status, Target, spelled};

/// The name of a command's own time, as an objective or in a limit.
pub const WALL_TIME: &str = "wall_seconds";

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
pub(crate) fn filled(words: &[String], space: &Space, parameters: &Parameters) -> Template {
    let values: Vec<_> = space.names().map(|name| (name, parameters.get(name).map(spelled))).collect();
    Template(words.to_vec()).fill(&values)
}

impl Target for Command<'_> {
    fn identity(&self) -> Value {
        json!({"command": self.words})
    }

    fn measure(&mut self, parameters: &Parameters, best: Option<f64>) -> Result<Outcome> {
        let is_timed = self.goal.objective == WALL_TIME && !self.goal.maximize;
        let hopeless =
            best.filter(|_| is_timed && self.abandon > 0.0).map(|best| (best * self.abandon).max(LEAST_PATIENCE));
        let hopeless = hopeless
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .filter(|limit| *limit < self.timeout);
        let words = filled(&self.words, self.space, parameters);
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
        let named = |name: &str| match name {
            WALL_TIME => Some(Ok(run.seconds)),
            _ => labelled(&run.output, name).or_else(|| labelled(&run.errors, name)),
        };
        let alone = || run.output.lines().rev().find(|line| !line.trim().is_empty())?.trim().parse().ok().map(Ok);
        let objective = &self.goal.objective;
        let mut outcome = match named(objective).or_else(alone) {
            Some(Ok(value)) => Outcome::of(value),
            Some(Err(text)) => {
                Outcome::without(Status::Silent, format!("it printed `{text}`, which is not a plain number"))
            }
            None => Outcome::without(
                Status::Silent,
                format!("it printed neither `{objective}: NUMBER` nor a number alone on its last line"),
            ),
        };
        for name in self.goal.limits.iter().map(|limit| limit.measure.as_str()).chain([WALL_TIME]) {
            outcome.measures.extend(named(name).and_then(Result::ok).map(|value| (name.to_owned(), value.into())));
        }
        Ok(outcome)
    }
}

/// The last number that follows the word `name`, as in `name: 5`, `name=5 ms` or `"name": 5`. An error holds one that
/// could be misread, such as `1,5`.
fn labelled(output: &str, name: &str) -> Option<Result<f64, String>> {
    let (output, name) = (output.to_lowercase(), name.to_lowercase());
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    output.rmatch_indices(&name).find_map(|(at, _)| {
        let after = &output[at + name.len()..];
        if output[..at].ends_with(is_word) || after.starts_with(is_word) {
            return None;
        }
        let after = after.trim_start_matches([' ', '\t', ':', '=', '"', '\'']);
        if let Some(word) = ["nan", "inf", "-inf"]
            .into_iter()
            .find(|word| after.strip_prefix(word).is_some_and(|rest| !rest.starts_with(is_word)))
        {
            return word.parse().ok().map(Ok);
        }
        let end = after.find(|c: char| !c.is_ascii_digit() && !"+-.,:e".contains(c)).unwrap_or(after.len());
        let text =
            Some(after[..end].trim_end_matches(|c: char| !c.is_ascii_digit())).filter(|text| !text.is_empty())?;
        Some(text.parse().map_err(|_| text.to_owned()))
    })
}

#[cfg(test)]
#[test]
fn printed_numbers_are_found_by_their_names() {
    for (output, expected) in [
        ("Rate: 1\nrate = 2.5e3 events/s\nbitrate: 9\nrate_max: 7", Some(Ok(2500.0))),
        (r#"{"rate": -0.5, "other": 3}"#, Some(Ok(-0.5))),
        ("rate 12ms. The rate is fine", Some(Ok(12.0))),
        ("rate: 12,345", Some(Err("12,345".to_owned()))),
        ("rate: 1:30", Some(Err("1:30".to_owned()))),
        ("rate\n5", None),
    ] {
        assert_eq!(labelled(output, "rate"), expected, "{output}");
    }
}
