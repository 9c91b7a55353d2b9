//! The files that a command writes beside its result, and the check that none of its outputs replaces an input.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::frontend::{Kind, check_replaceable, check_writable, takes_in};
use crate::{Answer, Error, Result, Run, Runner};

/// The arguments of every command that computes.
#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// auto, cpu, cuda or rocm; cuda:1 for a second card, and cuda:0,1 for two
    #[arg(long, default_value = "auto", value_name = "DEVICE")]
    pub device: String,
    /// Write what each superstep cost
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Write one self-contained page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

/// The page of a command that has no device or trace of its own.
#[derive(Args)]
pub struct Paged {
    /// Write one self-contained page with plots
    #[arg(long, value_name = "FILE.html", help_heading = "Running")]
    report: Option<PathBuf>,
}

impl Running {
    /// Checks the outputs, and gives the runner its device.
    pub fn prepare(&self, runner: Runner, inputs: &[PathBuf], outputs: &[PathBuf]) -> Result<Runner> {
        check(inputs, outputs.iter().chain(&self.trace).chain(&self.report), runner.leads())?;
        if runner.leads() {
            self.trace.iter().try_for_each(|path| check_replaceable(path, Kind::Stored("trace")))?;
            self.report.iter().try_for_each(|path| check_replaceable(path, Kind::Page))?;
        }
        Ok(runner.device(&self.device))
    }

    /// Writes the trace and the page, if they were asked for.
    pub fn conclude(&self, run: &Run, report: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.trace.as_deref().map_or(Ok(()), |path| run.save_trace(path))?;
        self.report(report)
    }

    pub fn report(&self, report: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.report.as_deref().map_or(Ok(()), report)
    }
}

impl Paged {
    /// Checks the outputs, runs the job, and writes its page if that was asked for.
    pub fn around(
        &self,
        inputs: &[PathBuf],
        outputs: &[PathBuf],
        job: impl FnOnce() -> Result<Answer>,
    ) -> Result<Answer> {
        check(inputs, outputs.iter().chain(&self.report), true)?;
        self.report.iter().try_for_each(|path| check_replaceable(path, Kind::Page))?;
        let answer = job()?;
        self.report.as_deref().map_or(Ok(()), |path| answer.save_report(path))?;
        Ok(answer)
    }
}

/// Checks, before a long job, that its outputs would not replace its inputs or each other, and that a process which `writes`
/// them can.
fn check<'a>(inputs: &[PathBuf], outputs: impl Iterator<Item = &'a PathBuf>, writes: bool) -> Result<()> {
    let mut taken: Vec<PathBuf> = inputs.iter().filter_map(|path| place(path)).collect();
    for output in outputs {
        writes.then(|| check_writable(output)).transpose()?;
        let repeated =
            (output.is_file() || !output.exists()) && place(output).is_some_and(|place| taken.contains(&place));
        if repeated || inputs.iter().any(|input| takes_in(input, output)) {
            let output = output.display();
            return Err(Error::usage(format!(
                "{output} is named twice, so writing it would lose its other contents; choose another name"
            )));
        }
        taken.extend(place(output));
    }
    Ok(())
}

/// The path with its links followed, so that two names of one file are equal.
pub fn place(path: &Path) -> Option<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path)).ok()
}
