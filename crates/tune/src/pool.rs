//! Measuring several settings at once.

use std::collections::VecDeque;
use std::sync::mpsc;

use crate::{Error, Outcome, Parameters, Result, Target};

/// Where settings come from, and where their outcomes go.
pub trait Queue {
    /// A setting to measure and the best value so far, unless none is to start now.
    fn next(&mut self) -> Result<Option<(Parameters, Option<f64>)>>;

    /// Hears of each as it ends.
    fn done(&mut self, parameters: Parameters, outcome: Outcome) -> Result<()>;
}

/// Keeps `width` measurements going until the queue is empty. After an error none starts, but those that run are heard.
pub fn drain(queue: &mut dyn Queue, target: &mut dyn Target, width: usize) -> Result<()> {
    if let Some(measure) = target.concurrently().filter(|_| width > 1) {
        return on_threads(queue, &*measure, width);
    }
    // A target without threads takes the settings in turn, as if each measurement took equally long.
    let mut waiting = VecDeque::new();
    loop {
        while waiting.len() < width.max(1)
            && let Some(next) = queue.next()?
        {
            waiting.push_back(next);
        }
        let Some((parameters, best)) = waiting.pop_front() else { return Ok(()) };
        let outcome = target.measure(&parameters, best)?;
        queue.done(parameters, outcome)?;
    }
}

fn on_threads(queue: &mut dyn Queue, measure: &crate::Concurrent<'_>, width: usize) -> Result<()> {
    let ((sender, ended), mut free, mut ending) = (mpsc::channel(), Vec::from_iter((0..width).rev()), Ok(()));
    std::thread::scope(|scope| {
        loop {
            while let Some(&slot) = free.last().filter(|_| ending.is_ok()) {
                let next = queue.next().unwrap_or_else(|error| {
                    ending = Err(error);
                    None
                });
                let (Some((parameters, best)), sender) = (next, sender.clone()) else { break };
                let work = move || {
                    let attempt = std::panic::AssertUnwindSafe(|| measure(&parameters, best, slot));
                    let outcome = std::panic::catch_unwind(attempt);
                    drop(sender.send((slot, parameters, outcome)));
                };
                match std::thread::Builder::new().spawn_scoped(scope, work) {
                    Ok(_) => drop(free.pop()),
                    Err(cause) => ending = Err(Error::Target(format!("cannot start a thread: {cause}"))),
                }
            }
            if free.len() == width {
                return ending;
            }
            let (slot, parameters, outcome) = ended.recv().expect("this thread holds a sender");
            free.push(slot);
            let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            ending = ending.and(outcome.and_then(|outcome| queue.done(parameters, outcome)));
        }
    })
}
