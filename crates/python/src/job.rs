//! Running a job while the calling thread attends to Python: signals, progress and the caller's own functions.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use paceline_jobs::{Context, Error, ErrorKind, Result};
use paceline_runtime::{Cancel, Progress};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::error::{exception, raise, reworded};

/// How long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Errand<'a> = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send + 'a>;

/// Where a job runs, and who hears its progress.
#[derive(FromPyObject)]
pub struct Resources(Option<usize>, String, Option<Py<PyAny>>);

/// A job's way to the calling thread.
pub struct Caller<'a>(Sender<Errand<'a>>);

impl Resources {
    /// Whether the job is free to run on one thread of the CPU.
    pub fn allow_one_thread(&self) -> bool {
        self.0 != Some(0) && matches!(self.1.as_str(), "auto" | "cpu")
    }
}

impl<'a> Caller<'a> {
    /// Runs `errand` on the calling thread and waits for it. If it raises, the job is cancelled and the exception is
    /// raised to the job's caller.
    pub fn ask<T: Send + 'a>(&self, errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'a) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.tell(move |py| errand(py).map(|value| drop(reply.send(value))));
        answer.recv().map_err(|_| Error::new(ErrorKind::Interrupted, "interrupted"))
    }

    fn tell(&self, errand: impl FnOnce(Python<'_>) -> PyResult<()> + Send + 'a) {
        drop(self.0.send(Box::new(errand)));
    }
}

/// Runs `job` without the interpreter's lock. Python handles signals only on its main thread, and notebooks route output
/// by thread, so this one stays free for both.
pub fn run<'a, T: Send>(
    py: Python<'_>,
    Resources(threads, device, watcher): &'a Resources,
    job: impl FnOnce(&Context<'_>, &Caller<'a>) -> Result<T> + Send,
) -> PyResult<T> {
    let (device, cancel) = (device.parse().map_err(raise)?, Cancel::default());
    let (sender, errands) = mpsc::channel();
    let own_cancel = cancel.clone();
    let work = move || {
        let caller = Caller(sender);
        let progress = |Progress { stage, done, total, metric }: Progress<'_>| {
            let Some(watcher) = watcher else { return };
            let report = (stage.to_owned(), done, total, metric.map(|(name, value)| (name.to_owned(), value)));
            caller.tell(move |py| watcher.call1(py, report).map(drop));
        };
        let progress = Some(&progress as _);
        job(&Context { threads: *threads, device, cancel: own_cancel, progress, ..Context::default() }, &caller)
    };
    let (outcome, raised) = py.detach(move || {
        std::thread::scope(|scope| {
            let (worker, mut raised) = (std::thread::Builder::new().spawn_scoped(scope, work), None);
            loop {
                let errand: Option<Errand<'a>> = match errands.recv_timeout(SIGNAL_INTERVAL) {
                    Err(RecvTimeoutError::Disconnected) => break (worker.map(|worker| worker.join()), raised),
                    received => received.ok(),
                };
                // After an exception, errands are dropped unanswered, which fails whoever waits for one.
                if raised.is_none() {
                    let attend =
                        |py: Python<'_>| py.check_signals().and_then(|()| errand.map_or(Ok(()), |own| own(py)));
                    raised = Python::attach(attend).inspect_err(|_| cancel.cancel()).err();
                }
            }
        })
    });
    match (outcome, raised) {
        (Ok(Ok(Err(stopped))), Some(raised)) if raised.is_instance_of::<PyKeyboardInterrupt>(py) => {
            // The job's message says what a checkpoint holds.
            raised.value(py).call_method1("add_note", (reworded(&stopped.to_string()),))?;
            Err(raised)
        }
        (_, Some(raised)) => Err(raised),
        (Ok(Ok(outcome)), None) => outcome.map_err(raise),
        (Ok(Err(panic)), None) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(exception("Error", &format!("a fault in Paceline itself; please report it: {}", cause.unwrap_or(""))))
        }
        (Err(refusal), None) => Err(exception("Error", &format!("cannot start a thread: {refusal}"))),
    }
}
