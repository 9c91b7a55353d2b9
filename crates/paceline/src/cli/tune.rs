//! `paceline tune`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::flags::Flags;
use super::outputs::Paged;
use crate::{Answer, Result, Runner, Target};

const OTHERS: &str = "Other targets";

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).args(["space", "replay", "storm", "shapes"]))]
pub struct Tune {
    /// The command's parameters, in TOML
    #[arg(value_name = "SPACE.toml")]
    space: Option<PathBuf>,
    /// The program and its arguments, in which each {parameter} is filled in. There is no shell
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["replay", "storm", "shapes"])]
    command: Vec<String>,
    #[command(flatten)]
    flags: Flags<crate::Tune>,
    /// Search a table in which the settings were measured already
    #[arg(long, value_name = "TABLE.csv", help_heading = OTHERS)]
    replay: Option<PathBuf>,
    /// Tune the Apache Storm topology that this file describes
    #[arg(long, value_name = "STORM.toml", help_heading = OTHERS)]
    storm: Option<PathBuf>,
    /// Tune a card's launch shapes on squared, logistic, forest or descent, and keep them for later jobs
    #[arg(long, num_args = 0..=1, default_missing_value = "squared", value_name = "JOB", help_heading = OTHERS)]
    shapes: Option<String>,
    /// The card for --shapes
    #[arg(long, default_value = "auto", value_name = "DEVICE", conflicts_with_all = ["space", "replay", "storm"], help_heading = OTHERS)]
    device: String,
    #[command(flatten)]
    paged: Paged,
}

impl Tune {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let files = self.space.iter().chain(&self.replay).chain(&self.storm).cloned();
        let inputs: Vec<PathBuf> = files.chain(self.flags.paths(&["learn-from"])).collect();
        let target = match (self.space, self.replay, self.storm) {
            (Some(space), ..) => Target::Command { space, words: self.command },
            (_, Some(table), _) => Target::Replay(table),
            (.., Some(file)) => Target::Storm(file),
            _ => Target::Shapes(self.shapes.unwrap_or_default()),
        };
        let (tune, runner) = (self.flags.given_to(crate::Tune::new())?, runner.device(self.device));
        self.paged.around(&inputs, &self.flags.paths(&["journal"]), || runner.tune_target(&target, &tune))
    }
}
