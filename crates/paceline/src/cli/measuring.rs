//! `paceline scale` and `paceline compare`.

use std::path::PathBuf;

use clap::Args;

use super::flags::{Flags, Seed};
use super::outputs::Paged;
use crate::{Answer, Result, Runner};

#[derive(Args)]
pub struct Scale {
    /// The program and its arguments, in which {workers} and {size} are filled in. There is no shell
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    flags: Flags<crate::Scale>,
    #[command(flatten)]
    paged: Paged,
}

#[derive(Args)]
pub struct Compare {
    /// Traces, or CSV tables with a kernel's time for each setting, one for each device
    #[arg(required = true, value_name = "TRACE-OR-TABLE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags<crate::Compare>,
    #[command(flatten)]
    paged: Paged,
    #[command(flatten)]
    _seed: Seed,
}

impl Scale {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let (scale, command) =
            (self.flags.given_to(crate::Scale::new())?, Vec::from_iter(self.command.iter().map(String::as_str)));
        self.paged.around(&self.flags.paths(&["from"]), &self.flags.paths(&["out"]), || runner.scale(&command, &scale))
    }
}

impl Compare {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let compare = self.flags.given_to(crate::Compare::new())?;
        self.paged.around(&self.files, &[], || runner.compare(&self.files, &compare))
    }
}
