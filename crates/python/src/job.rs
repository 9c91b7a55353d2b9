//! Running a job while the calling thread attends to Python: signals, progress and the caller's own functions.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use paceline::{Error, ErrorKind, Progress, Result, Runner, Stop};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::error::{exception, raise, spelled};

/// How long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Errand = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// Where a job runs, and who hears its progress.
#[derive(FromPyObject)]
pub struct Resources(Option<usize>, String, Option<Py<PyAny>>);

/// A job's way to the calling thread.
#[derive(Clone)]
pub struct Caller {
    errands: Sender<Errand>,
    stop: Stop,
}

impl Resources {
    /// Whether the job is free to run on one thread of the CPU.
    pub fn allow_one_thread(&self) -> bool {
        self.0 != Some(0) && matches!(self.1.as_str(), "auto" | "cpu")
    }
}

impl Caller {
    /// Runs `errand` on the calling thread and waits for it. If it raises, the job is cancelled and the exception is
    /// raised to the job's caller.
    pub fn ask<T: Send + 'static>(&self, errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.tell(move |py| errand(py).map(|value| drop(reply.send(value))));
        answer.recv().map_err(|_| {
            self.stop.stop();
            Error::new(ErrorKind::Interrupted, "interrupted")
        })
    }

    fn tell(&self, errand: impl FnOnce(Python<'_>) -> PyResult<()> + Send + 'static) {
        drop(self.errands.send(Box::new(errand)));
    }
}

/// Runs `job` without the interpreter's lock. Python handles signals only on its main thread, and notebooks route output
/// by thread, so this one stays free for both.
///
/// The job has ended when the last [`Caller`] is dropped, so its result must not hold one.
pub fn run<T: Send>(
    py: Python<'_>,
    Resources(threads, device, watcher): &Resources,
    job: impl FnOnce(Runner, Caller) -> Result<T> + Send,
) -> PyResult<T> {
    let (stop, (sender, errands)) = (Stop::default(), mpsc::channel());
    let caller = Caller { errands: sender, stop: stop.clone() };
    let mut runner = threads.iter().copied().fold(Runner::new().device(device).stop_on(&stop), Runner::threads);
    if let Some(watcher) = watcher {
        let (watcher, caller) = (Arc::new(watcher.clone_ref(py)), caller.clone());
        runner = runner.on_progress(move |&Progress { stage, done, total, metric, .. }| {
            let report = (stage.to_owned(), done, total, metric.map(|(name, value)| (name.to_owned(), value)));
            let watcher = Arc::clone(&watcher);
            caller.tell(move |py| watcher.call1(py, report).map(drop));
        });
    }
    // The clone keeps the channel open for a job that has no use for its caller.
    let work = move || job(runner, caller.clone());
    let (outcome, raised) = py.detach(move || {
        std::thread::scope(|scope| {
            let (worker, mut raised) = (std::thread::Builder::new().spawn_scoped(scope, work), None);
            loop {
                let errand: Option<Errand> = match errands.recv_timeout(SIGNAL_INTERVAL) {
                    Err(RecvTimeoutError::Disconnected) => break (worker.map(|worker| worker.join()), raised),
                    received => received.ok(),
                };
                // After an exception, errands are dropped unanswered, which fails whoever waits for one.
                if raised.is_none() {
                    let attend =
                        |py: Python<'_>| py.check_signals().and_then(|()| errand.map_or(Ok(()), |errand| errand(py)));
                    raised = Python::attach(attend).inspect_err(|_| stop.stop()).err();
                }
            }
        })
    });
    match (outcome, raised) {
        (Ok(Ok(Err(stopped))), Some(raised)) if raised.is_instance_of::<PyKeyboardInterrupt>(py) => {
            // The job's message says what a checkpoint holds.
            raised.value(py).call_method1("add_note", (spelled(stopped.message()),))?;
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
