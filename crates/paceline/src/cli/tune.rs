//! `paceline tune`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args};
use paceline_jobs::report::{Report, tuning};
use paceline_jobs::{Context, shapes};
use paceline_table::Sheet;
use paceline_tune::targets::{Command, Replay, WALL_TIME};
use paceline_tune::{Found, Goal, Limit, Search, Spec, Strategy};

use super::answer::{Answer, figure};
use super::measuring::{Paged, duration};
use crate::{Error, ErrorKind, Result};

const COMMAND: &str = "Tuning a command";
const OTHERS: &str = "Other targets";
/// How many of the best trials the table shows.
const SHOWN: usize = 8;

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).args(["space", "replay", "storm", "shapes"]))]
pub struct Tune {
    /// The command's parameters, in TOML
    #[arg(value_name = "SPACE.toml")]
    space: Option<PathBuf>,
    /// The program and its arguments, in which each {parameter} is filled in. There is no shell
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["replay", "storm", "shapes"])]
    command: Vec<String>,
    /// The most trials, those in the journal included
    #[arg(long, default_value_t = 30, value_name = "N")]
    budget: usize,
    /// Record each trial here, and go on from those that it holds
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// auto (which is bayes), bayes, genetic, guided or random
    #[arg(long, default_value = "auto", value_name = "NAME")]
    strategy: Strategy,
    /// Other jobs' journals or tables, whose parameters match by name
    #[arg(long, num_args = 1.., value_name = "FILE")]
    learn_from: Vec<PathBuf>,
    /// The printed number, column or measure to raise
    #[arg(long, value_name = "NAME", conflicts_with_all = ["minimize", "shapes"])]
    maximize: Option<String>,
    /// The one to lower [default: a command's time, wall_seconds]
    #[arg(long, value_name = "NAME", conflicts_with = "shapes")]
    minimize: Option<String>,
    /// A bound on another one, such as 'latency<=20'. May be repeated
    #[arg(long, value_name = "NAME<=X", conflicts_with = "shapes")]
    limit: Vec<Limit>,
    /// How often the finalists are measured again, beyond the budget [default: 5, or 2 for Storm]
    #[arg(long, value_name = "N")]
    repeats: Option<usize>,
    /// Where every random choice comes from
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// End a run after this long
    #[arg(long, value_parser = duration, default_value = "3600", value_name = "SECONDS", help_heading = COMMAND)]
    #[arg(conflicts_with_all = ["replay", "storm", "shapes"])]
    timeout: Duration,
    /// When minimising time, end a run at this multiple of the best; 0 for never
    #[arg(long, default_value_t = 3.0, value_name = "X", help_heading = COMMAND)]
    #[arg(conflicts_with_all = ["replay", "storm", "shapes"])]
    abandon: f64,
    /// Search a table in which the settings were measured already
    #[arg(long, value_name = "TABLE.csv", help_heading = OTHERS)]
    replay: Option<PathBuf>,
    /// The table's columns that are not parameters
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with_all = ["space", "storm", "shapes"], help_heading = OTHERS)]
    ignore: Vec<String>,
    /// Tune the Apache Storm topology that this file describes
    #[arg(long, value_name = "STORM.toml", help_heading = OTHERS)]
    storm: Option<PathBuf>,
    /// Tune a card's launch shapes on squared, logistic, forest or descent, and keep them for later jobs
    #[arg(long, num_args = 0..=1, default_missing_value = "squared", value_name = "JOB", help_heading = OTHERS)]
    shapes: Option<String>,
    /// The card for --shapes
    #[arg(long, default_value = "auto", value_name = "DEVICE", conflicts_with_all = ["space", "replay", "storm"], help_heading = OTHERS)]
    device: String,
    /// The synthetic rows for --shapes
    #[arg(long, default_value_t = 2_000_000, value_name = "N", conflicts_with_all = ["space", "replay", "storm"], help_heading = OTHERS)]
    #[arg(value_parser = clap::value_parser!(u64).range(100..=1_000_000_000))]
    rows: u64,
    #[command(flatten)]
    paged: Paged,
}

impl Tune {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let files = self.space.iter().chain(&self.replay).chain(&self.storm);
        self.paged
            .check(&files.clone().chain(&self.learn_from).cloned().collect::<Vec<_>>(), &[self.journal.as_deref()])?;
        let search = Search {
            budget: self.budget,
            strategy: self.strategy,
            seed: self.seed,
            repeats: self.repeats.unwrap_or(if self.storm.is_some() { 2 } else { 5 }),
            journal: self.journal.clone(),
            learn_from: self.learn_from.clone(),
            cancel: context.cancel.clone(),
            progress: context.progress,
        };
        let mut extra = Answer::default();
        let found = match (&self.replay, self.space.as_ref().or(self.storm.as_ref())) {
            (Some(table), _) => self.replay(table, &search, &mut extra)?,
            (None, Some(file)) => self.described(file, &search, &mut extra)?,
            (None, None) => self.card(&search, context, &mut extra)?,
        };
        let subject = files.map(|path| path.display().to_string()).next().unwrap_or_else(|| "launch shapes".into());
        self.paged.write(|| Report::of_tuning(&subject, &found))?;

        let mut answer = Answer { fields: tuning::fields(&found), ..Answer::default() };
        let cost =
            |index: &usize| found.trials[*index].outcome.valid().map_or(f64::INFINITY, |value| found.goal.cost(value));
        let mut order: Vec<usize> = (0..found.trials.len()).collect();
        order.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        answer.grid(&tuning::trials(&found, order.into_iter().take(SHOWN)));
        answer.text("");
        tuning::facts(&found).into_iter().for_each(|(name, text)| answer.line(name, text));
        answer.lines.extend(extra.lines);
        answer.fields.extend(extra.fields);
        answer.failure = found.failure().map(|cause| Error::new(ErrorKind::Data, cause));
        Ok(Answer { warnings: [extra.warnings, found.warnings].concat(), ..answer })
    }

    fn asked(&self) -> Option<Goal> {
        self.maximize.as_ref().or(self.minimize.as_ref()).map(|name| Goal::new(name.trim(), self.maximize.is_some()))
    }

    fn replay(&self, table: &Path, search: &Search<'_>, extra: &mut Answer) -> Result<Found> {
        let goal = self
            .asked()
            .ok_or_else(|| Error::new(ErrorKind::Usage, "--replay needs --maximize COLUMN or --minimize COLUMN"))?;
        let goal = Goal { limits: self.limit.clone(), ..goal };
        let replay = Replay::new(&Sheet::read(table)?, &goal, &self.ignore)?;
        let found = search.run(&replay.space, &goal, &mut &replay)?;
        if let Some((optimum, best)) = replay.optimum(&goal).zip(found.best()) {
            let regret = if best.value == optimum { 0.0 } else { ((best.value - optimum) / optimum).abs() };
            extra.line("regret", format_args!("{:.2}% from the table's best, {}", 100.0 * regret, figure(optimum)));
            extra.field("optimum", optimum);
            extra.field("regret", regret);
        }
        extra.warnings = replay.warnings;
        Ok(found)
    }

    /// A command or a topology.
    fn described(&self, file: &Path, search: &Search<'_>, extra: &mut Answer) -> Result<Found> {
        let wrong =
            |problem: &dyn std::fmt::Display| Error::new(ErrorKind::Usage, format!("{}: {problem}", file.display()));
        let spec = Spec::read(file)?;
        let usual = if self.storm.is_some() { Goal::new("throughput", true) } else { Goal::new(WALL_TIME, false) };
        let (space, mut goal) = spec
            .space()
            .and_then(|space| Ok((space, spec.goal(self.asked(), usual)?)))
            .map_err(|error| wrong(&error))?;
        goal.limits.extend_from_slice(&self.limit);
        match (&spec.storm, &self.storm) {
            (None, None) => {
                let (words, cancel) = (self.command.clone(), search.cancel.clone());
                let command =
                    Command { words, space: &space, goal: &goal, timeout: self.timeout, abandon: self.abandon, cancel };
                Ok(search.run(&space, &goal, &mut command.checked()?)?)
            }
            (Some(storm), Some(_)) => {
                let found = storm.tune(&space, &goal, search)?;
                let lines = found.best().map(|best| storm.configuration(&best.parameters)).unwrap_or_default();
                [&String::new()].into_iter().chain(&lines).for_each(|line| extra.text(line));
                extra.field("storm_configuration", lines.join("\n"));
                Ok(found)
            }
            (Some(_), None) => Err(wrong(&"it describes a topology; pass it as --storm FILE")),
            (None, Some(_)) => Err(wrong(&"it has no table [storm] with `nimbus` and `topology`")),
        }
    }

    fn card(&self, search: &Search<'_>, context: Context<'_>, extra: &mut Answer) -> Result<Found> {
        let unknown = |_| Error::new(ErrorKind::Usage, "--shapes takes squared, logistic, forest or descent");
        let trees =
            self.shapes.as_deref().filter(|job| *job != "descent").map(str::parse).transpose().map_err(unknown)?;
        let work = shapes::Work { trees, rows: self.rows, rounds: 20 };
        let (found, tuned) = shapes::tune(work, search, &Context { device: self.device.parse()?, ..context })?;
        if let Some(gpu) = tuned {
            extra.field("shapes", gpu.shapes().to_string());
            match paceline_gpu::user_cache().map(|cache| shapes::keep(&gpu, &cache)) {
                Some(Ok(path)) => {
                    extra.line("saved", format_args!("{}, for every later job on such a card", path.display()))
                }
                Some(Err(error)) => extra.warnings.push(format!("the shapes are not kept: {error}")),
                None => extra.warnings.push("the shapes are not kept; set PACELINE_CACHE_DIR".into()),
            }
        }
        Ok(found)
    }
}
