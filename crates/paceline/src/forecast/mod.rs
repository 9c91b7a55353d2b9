//! How long a job will take, before it starts.
//!
//! A job states its counts, and the machine's profile prices them. That alone is rough, since a tree's or a queue's work
//! depends on the data. So the job is also probed: it runs for a moment on a sample. The profile then only carries what the
//! probe showed to other threads, ranks and devices.

mod calibrate;
mod footprint;
mod inference;
mod inquiry;
mod probe;
mod roofline;
mod synthetic;
mod training;

use std::path::{Path, PathBuf};

use paceline_forecast::Recorded;
use paceline_job::Context;
use paceline_job::devices::DeviceChoice;
use paceline_job::stored::trace::load_trace;

pub use self::calibrate::Calibrate;
#[cfg(test)]
pub(crate) use self::calibrate::measure_machine;
use self::inquiry::Inquiry;
use crate::options::job_options;
use crate::{Answer, Inference, Result, Runner, Train};

job_options! {
    /// What to forecast a job under, beside the runner's threads and device. Each method is the `paceline forecast` flag of
    /// its name.
    pub struct Forecast;
    /// The machine's profile. Default: the one that `paceline calibrate` wrote.
    profile "profile" "PROFILE": text(PathBuf) [] {};
    /// The MPI ranks, each with the given number of threads.
    ranks "ranks" "N": value(u32) [] {};
    /// The input rows, or a graph's edges, if not those that the files have.
    rows "rows" "N": value(u64) [] {1.., "at least 1"};
    /// About how long to run the job on samples. Default: 5% of the run, from 1.5 to 30.
    probe_seconds "probe-seconds" "SECONDS": value(f64) [] {1e-9..1e6, "a positive number"};
    /// Go by the profile alone, without running the job on a sample.
    no_probe "no-probe" "": switch(bool) [] {};
}

impl Runner {
    /// Says how long a training would take, in how much memory, and on what it would be soonest. Nothing is written.
    pub fn forecast_training(&self, train: &Train, forecast: &Forecast) -> Result<Answer> {
        self.forecast(forecast, |options, context| training::forecast(&train.0, options, context))
    }

    /// The same for an inference.
    pub fn forecast_inference(&self, inference: &Inference, forecast: &Forecast) -> Result<Answer> {
        self.forecast(forecast, |options, context| inference::forecast(&inference.0, options, context))
    }

    /// The same for any program, from a trace of it. Whatever is left open is as in the trace.
    pub fn forecast_trace(&self, trace: impl AsRef<Path>, forecast: &Forecast) -> Result<Answer> {
        self.forecast(forecast, |options, context| of_trace(trace.as_ref(), options, context))
    }

    fn forecast(
        &self,
        Forecast(options): &Forecast,
        make: impl FnOnce(&Options, &Context<'_>) -> Result<paceline_report::Forecast>,
    ) -> Result<Answer> {
        // Ranks within a process divide its threads.
        let threads = self.threads.map(|threads| threads.div_ceil(self.ranks.unwrap_or(1).max(1)));
        let ranks = options.ranks.or(self.ranks.map(|ranks| ranks.try_into().unwrap_or(u32::MAX)));
        let options = Options { ranks, ..options.clone() };
        self.within(|context| make(&options, &Context { threads, ..context.clone() })).map(Answer::of_forecast)
    }
}

fn of_trace(path: &Path, options: &Options, context: &Context<'_>) -> Result<paceline_report::Forecast> {
    let trace = &load_trace(path)?;
    let recorded = Recorded::new(trace, options.rows)?;
    let context = Context { threads: context.threads.or(Some(trace.threads)), ..context.clone() };
    let ranks = options.ranks.or(Some(trace.ranks.try_into().unwrap_or(u32::MAX)));
    let mut inquiry = Inquiry::new(&Options { ranks, ..options.clone() }, &context)?;
    if matches!(context.device, DeviceChoice::Auto) {
        inquiry.asked.device.clone_from(&trace.device);
    }
    if inquiry.asked.ranks > 1 && !recorded.has_exchanges() {
        inquiry
            .warnings
            .push("the trace has no exchanges, so none are forecast; trace a run on two ranks or more".into());
    }
    let rows = options.rows.unwrap_or(trace.rows);
    inquiry.note_rows(rows as f64 / trace.rows.max(1) as f64);
    inquiry.answer(&recorded, rows, None)
}
