//! `paceline chooser`.

use std::path::PathBuf;

use clap::Args;

use crate::{Answer, Result, Runner};

#[derive(Args)]
pub struct Retrain {
    /// Where to write the forest, for `infer --chooser`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The CPU time to spend on measuring
    #[arg(long, default_value_t = 210.0, value_name = "N")]
    seconds: f64,
    /// Also write every graph's traits and seconds, as CSV or Parquet
    #[arg(long, value_name = "FILE")]
    runs: Option<PathBuf>,
    /// Draws the graphs
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
}

impl Retrain {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        runner.train_chooser(&self.out, self.seconds, self.seed, self.runs.as_deref())
    }
}
