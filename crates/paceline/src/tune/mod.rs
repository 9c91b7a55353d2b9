//! Searching for good settings: of a function, a command, a table, a Storm topology or a card.

mod search;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use paceline_job::{Context, figure, message, option};
use paceline_runtime::Cancel;
use paceline_table::Sheet;
use paceline_tune::targets::{Command, Replay, WALL_TIME};
use paceline_tune::{Found, Goal, Limit, Outcome, Spec, Status};
use serde_json::{Map, Value};

pub use self::search::Search;
use crate::devices::tune_shapes;
use crate::options::job_options;
use crate::{Answer, Error, Parameters, Result, Runner, Strategy, Tuned};

job_options! {
    /// How to search. Each method is the `paceline tune` flag of its name.
    pub struct Tune;
    /// The most trials, those in the journal included. Default: 30.
    budget "budget" "N": value(u32) [] {};
    /// Record each trial here, and go on from those that it holds.
    journal "journal" "FILE": text(PathBuf) [] {};
    /// How to choose the next trial. Default: auto, which is bayes.
    strategy "strategy" "NAME": value(Strategy) [] {};
    /// Other jobs' journals or tables, whose parameters match by name.
    learn_from "learn-from" "FILE": several(PathBuf) [] {};
    /// The printed number, column or measure to raise.
    maximize "maximize" "NAME": text(String) ["a function" "a command" "a table" "Storm"] {};
    /// The one to lower. Default: a command's time, wall_seconds.
    minimize "minimize" "NAME": text(String) ["a function" "a command" "a table" "Storm"] {};
    /// A bound on another one, such as 'latency<=20'. May be repeated.
    limit "limit" "NAME<=X": repeated(String) ["a command" "a table" "Storm"] {};
    /// How often the finalists are measured again, beyond the budget. Default: 5, or 2 for Storm.
    repeats "repeats" "N": value(u32) [] {};
    /// How many trials run at once. Each one's {slot} is a number below this. Default: 1.
    parallel "parallel" "N": value(u32) ["a command" "a table"] {1..=4096, "from 1 to 4,096"};
    /// Where every random choice comes from. Default: 0.
    seed "seed" "N": value(u64) [] {};
    /// End a run after this long. Default: 3600.
    timeout "timeout" "SECONDS": value(f64) ["a command"] {1e-9..1e15, "a positive number"};
    /// When minimising time, end a run at this multiple of the best; 0 for never. Default: 3.
    abandon "abandon" "X": value(f64) ["a command"] {};
    /// The table's columns that are not parameters.
    ignore "ignore" "A,B": list(String) ["a table"] {};
    /// The synthetic rows to time. Default: 2,000,000.
    rows "rows" "N": value(u64) ["launch shapes"] {100..=1_000_000_000, "from 100 to 1,000,000,000"};
}

/// What a journal calls the target, whether the search or its caller runs the trials.
const RUST_FUNCTION: &str = "a Rust function";

/// Parameters and the values that they may take.
#[derive(Debug, Clone)]
#[must_use]
pub struct Space(Spec);

/// Something outside the caller's program to tune.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Target {
    /// A program, which runs without a shell.
    Command {
        /// A TOML file of its parameters.
        space: PathBuf,
        /// The program and its arguments, in which each `{parameter}` is filled in.
        words: Vec<String>,
    },
    /// A CSV table in which the settings were measured already.
    Replay(PathBuf),
    /// The Apache Storm topology that this TOML file describes.
    Storm(PathBuf),
    /// The launch shapes of the runner's card, on `squared`, `logistic`, `forest` or `descent`. Later jobs use the best.
    Shapes(String),
}

/// What tuning a function gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuning {
    /// The best setting.
    pub best: Parameters,
    /// The function's value there.
    pub value: f64,
    /// Every trial, as `paceline tune` shows them.
    pub answer: Answer,
}

impl Space {
    /// Reads a TOML file, as `paceline tune` takes.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Spec::read(path.as_ref())?))
    }

    /// Reads the text of such a file.
    pub fn from_toml(text: &str) -> Result<Self> {
        Ok(Self(Spec::parse(text, &"the space")?))
    }

    /// The table `parameters` of such a file, as JSON.
    pub fn from_parameters(parameters: Map<String, Value>) -> Self {
        Self(Spec::of(parameters))
    }

    /// Allow only the settings for which this SQL predicate holds.
    pub fn constraint(mut self, predicate: impl Into<String>) -> Self {
        self.0.constraints.push(predicate.into());
        self
    }
}

/// The caller's function as a target.
struct Function<F> {
    identity: &'static str,
    function: F,
    cancel: Cancel,
}

impl<F: FnMut(&Parameters) -> std::result::Result<Option<f64>, String>> paceline_tune::Target for Function<F> {
    fn identity(&self) -> Value {
        self.identity.into()
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> paceline_tune::Result<Outcome> {
        Ok(match (self.function)(parameters) {
            // A trial that was stopped says nothing of its setting.
            Err(_) if self.cancel.is_cancelled() => return Err(Error::from(paceline_runtime::Error::Cancelled).into()),
            Ok(Some(value)) => Outcome::of(value),
            Ok(None) => Outcome::without(Status::Silent, "it returned None"),
            Err(failure) => Outcome::without(Status::Failed, failure),
        })
    }
}

impl Runner {
    /// Finds the setting at which a function is lowest, or highest with [`Tune::maximize`]. An error fails that trial alone.
    ///
    /// ```
    /// use paceline::{Runner, Space, Tune};
    ///
    /// let space = Space::from_toml("[parameters]\nx = { low = -10, high = 10 }")?;
    /// let found = Runner::new().tune(&space, &Tune::new().budget(21), |setting| {
    ///     setting["x"].as_f64().map(|x| (x - 3.0).powi(2)).ok_or("not a number")
    /// })?;
    /// assert_eq!((&found.best["x"], found.value), (&3.into(), 0.0));
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn tune<E: Display>(
        &self,
        space: &Space,
        tune: &Tune,
        mut function: impl FnMut(&Parameters) -> std::result::Result<f64, E>,
    ) -> Result<Tuning> {
        let measure = |setting: &Parameters| function(setting).map(Some).map_err(|failure| failure.to_string());
        self.tune_named(RUST_FUNCTION, space, tune, measure)
    }

    /// The same for a function that may give no value. A journal resumes only under the `identity` that began it.
    #[doc(hidden)]
    pub fn tune_named(
        &self,
        identity: &'static str,
        Space(spec): &Space,
        Tune(options): &Tune,
        function: impl FnMut(&Parameters) -> std::result::Result<Option<f64>, String>,
    ) -> Result<Tuning> {
        let goal = options.goal_of_function(spec)?;
        let mut target = Function { identity, function, cancel: self.stop.0.clone() };
        let found = self.within(|context| Ok(options.search(5, context).run(&spec.space()?, &goal, &mut target)?))?;
        let Some((best, value)) = found.best().map(|best| (best.parameters.clone(), best.value)) else {
            return Err(Error::data(found.failure().unwrap_or_else(|| "no trial gave a value".into())));
        };
        Ok(Tuning { best, value, answer: Answer::of_tuning("a function".into(), Tuned(found)) })
    }

    /// Tunes a target, as `paceline tune` does. If no trial succeeds, the answer has a [`failure`](Answer::failure).
    pub fn tune_target(&self, target: &Target, Tune(options): &Tune) -> Result<Answer> {
        let mut extra = Answer::default();
        let found = self.within(|context| match target {
            Target::Command { space, words } => options.command(space, words, context),
            Target::Replay(table) => options.replay(table, context, &mut extra),
            Target::Storm(file) => options.storm(file, context, &mut extra),
            Target::Shapes(job) => {
                options.goal("launch shapes")?;
                tune_shapes(job, options.rows.unwrap_or(2_000_000), &options.search(5, context), context, &mut extra)
            }
        })?;
        let subject = match target {
            Target::Command { space: path, .. } | Target::Replay(path) | Target::Storm(path) => {
                path.display().to_string()
            }
            Target::Shapes(_) => "launch shapes".into(),
        };
        let mut answer = Answer::of_tuning(subject, Tuned(found));
        answer.extend(extra);
        Ok(answer)
    }
}

impl Options {
    /// Checks the options for this kind of target, and gives the goal if they name one.
    fn goal(&self, kind: &str) -> Result<Option<Goal>> {
        self.check_for(kind, kind.into())?;
        match (&self.maximize, &self.minimize) {
            (Some(_), Some(_)) => {
                Err(Error::usage(message!("give ", option("maximize"), " or ", option("minimize"), ", not both")))
            }
            (raised, lowered) => {
                Ok(raised.as_ref().or(lowered.as_ref()).map(|name| Goal::new(name.trim(), raised.is_some())))
            }
        }
    }

    fn goal_of_function(&self, spec: &Spec) -> Result<Goal> {
        let goal = spec.goal(self.goal("a function")?, Goal::new("value", false))?;
        if !goal.limits.is_empty() {
            return Err(Error::usage("a function gives only one number, so its space cannot have `limits`"));
        }
        Ok(goal)
    }

    fn limited(&self, mut goal: Goal) -> Result<Goal> {
        for text in &self.limit {
            let wrong = |problem| Error::usage(message!(option("limit").with(text), ": {problem}"));
            goal.limits.push(text.parse::<Limit>().map_err(wrong)?);
        }
        Ok(goal)
    }

    fn search<'a>(&self, usual_repeats: u32, context: &Context<'a>) -> paceline_tune::Search<'a> {
        paceline_tune::Search {
            budget: self.budget.unwrap_or(30) as usize,
            strategy: self.strategy.unwrap_or(Strategy::Bayes),
            seed: self.seed.unwrap_or(0),
            repeats: self.repeats.unwrap_or(usual_repeats) as usize,
            parallel: self.parallel.unwrap_or(1) as usize,
            journal: self.journal.clone(),
            learn_from: self.learn_from.clone(),
            cancel: context.cancel.clone(),
            progress: context.progress,
        }
    }

    /// Reads a TOML file. `usual` is the goal if neither it nor the options name one.
    fn read(&self, file: &Path, kind: &str, usual: Goal) -> Result<(Spec, paceline_tune::Space, Goal)> {
        let (asked, spec) = (self.goal(kind)?, Spec::read(file)?);
        let in_file = |error: paceline_tune::Error| {
            Error::usage(message!(file.display().to_string(), ": ", Error::from(error).message()))
        };
        let (space, goal) = (spec.space().map_err(in_file)?, spec.goal(asked, usual).map_err(in_file)?);
        Ok((spec, space, self.limited(goal)?))
    }

    fn command(&self, file: &Path, words: &[String], context: &Context<'_>) -> Result<Found> {
        let (spec, space, goal) = self.read(file, "a command", Goal::new(WALL_TIME, false))?;
        if spec.storm.is_some() {
            let file = file.display();
            return Err(Error::usage(message!(
                "{file}: it describes a topology; pass it as ",
                option("storm").with("FILE")
            )));
        }
        let command = Command {
            words: words.to_vec(),
            space: &space,
            goal: &goal,
            timeout: Duration::from_secs_f64(self.timeout.unwrap_or(3600.0)),
            abandon: self.abandon.unwrap_or(3.0),
            cancel: context.cancel.clone(),
        };
        let mut found = self.search(5, context).run(&space, &goal, &mut command.checked()?)?;
        if goal.objective == WALL_TIME && self.parallel > Some(1) {
            found.warnings.push(message!(
                "the runs were timed side by side, so the times hold only if they shared no CPU and waited in no queue; ",
                option("minimize"),
                " names a time that the program prints"
            ));
        }
        Ok(found)
    }

    fn storm(&self, file: &Path, context: &Context<'_>, extra: &mut Answer) -> Result<Found> {
        let (spec, space, goal) = self.read(file, "Storm", Goal::new("throughput", true))?;
        let Some(storm) = &spec.storm else {
            return Err(Error::usage(format!(
                "{}: it has no table [storm] with `nimbus` and `topology`",
                file.display()
            )));
        };
        let (found, lines) = storm.tune(&space, &goal, &self.search(2, context))?;
        [&String::new()].into_iter().chain(&lines).for_each(|line| extra.text(line));
        extra.field("storm_configuration", lines.join("\n"));
        Ok(found)
    }

    fn replay(&self, table: &Path, context: &Context<'_>, extra: &mut Answer) -> Result<Found> {
        let Some(goal) = self.goal("a table")? else {
            let [raised, lowered] = ["maximize", "minimize"].map(|flag| option(flag).with("COLUMN"));
            return Err(Error::usage(message!(option("replay"), " needs ", raised, " or ", lowered)));
        };
        let goal = self.limited(goal)?;
        let replay = Replay::new(&Sheet::read(table)?, &goal, &self.ignore)?;
        let found = self.search(5, context).run(&replay.space, &goal, &mut &replay)?;
        if let Some((optimum, best)) = replay.optimum(&goal).zip(found.best()) {
            let regret = if best.value == optimum { 0.0 } else { ((best.value - optimum) / optimum).abs() };
            extra.line("regret", format_args!("{:.2}% from the table's best, {}", 100.0 * regret, figure(optimum)));
            extra.field("optimum", optimum);
            extra.field("regret", regret);
        }
        replay.warnings.into_iter().for_each(|warning| extra.warn(warning));
        Ok(found)
    }
}
