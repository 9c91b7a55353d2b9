//! `paceline train`.

use std::path::PathBuf;

use clap::Args;

use super::flags::Flags;
use super::outputs::{Running, place};
use crate::frontend::{Kind, check_replaceable};
use crate::{Answer, Data, Result, Runner};

#[derive(Args)]
pub struct Train {
    /// Parquet, CSV, Arrow or LIBSVM files, folders or globs, on disk or in an object store
    #[arg(required = true, value_name = "DATA")]
    pub(super) data: Vec<PathBuf>,
    /// The column to predict, or several between commas
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// Where to write the model
    #[arg(long, required = true, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Validate on all the files that follow
    #[arg(long, num_args = 1.., value_name = "DATA")]
    valid: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags<crate::Train>,
    #[command(flatten)]
    pub(super) running: Running,
    /// Train as this many ranks within the process, each with its share of the rows and threads
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub(super) ranks: Option<usize>,
}

impl Train {
    /// The job that the arguments ask for.
    pub fn job(&self) -> Result<crate::Train> {
        let train = self.flags.given_to(crate::Train::new(&Data::files(&self.data)?, &self.target))?;
        Ok(if self.valid.is_empty() { train } else { train.valid(&Data::files(&self.valid)?) })
    }

    pub fn run(self, runner: Runner) -> Result<Answer> {
        // Only a forecast may leave it out.
        let out = self.out.clone().unwrap_or_default();
        let outputs = [vec![out.clone()], self.flags.paths(&["checkpoint", "tune-journal", "out-of-fold"])].concat();
        // A model may be continued in place, but nothing else may replace it.
        let mut earlier = self.flags.paths(&["continue-from"]);
        earlier.retain(|path| place(path) != place(&out));
        let inputs = [&self.data[..], &self.valid, &earlier, &self.flags.paths(&["tune-space"])].concat();
        let runner = self.running.prepare(self.ranks.into_iter().fold(runner, Runner::ranks), &inputs, &outputs)?;
        if runner.leads() {
            check_replaceable(&out, Kind::Stored("model"))?;
        }
        let train = self.job()?;
        let mut trained = runner.train(&train)?;
        if !runner.leads() {
            return Ok(Answer::default());
        }
        trained.save(&out)?;
        self.running.conclude(&trained.run, |page| runner.report_training(&train, &trained, page))?;
        let mut answer = trained.answer();
        answer.line("saved", out.display());
        Ok(answer)
    }
}
