//! The progress bar. It draws only on a terminal.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};

use crate::frontend::figure;
use crate::{Progress, Runner};

/// The steps after which a stage's own pace says more than the machine's profile.
const TELLING_STEPS: u64 = 5;

/// The bar, and when the job is expected to end until its pace is known.
#[derive(Clone)]
pub struct Bar(ProgressBar, Arc<Mutex<Option<Instant>>>);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix:>16} [{bar:30}] {pos}/{len}  {msg}  {eta} left");
        let expected = Arc::new(Mutex::new(None::<Instant>));
        let end = Arc::clone(&expected);
        let left = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let end = end.lock().ok().and_then(|end| *end).filter(|_| state.pos() < TELLING_STEPS);
            let left = end.and_then(|end| end.checked_duration_since(Instant::now())).unwrap_or(state.eta());
            let _ = write!(out, "{:#}", HumanDuration(left));
        };
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).with_key("eta", left).progress_chars("=> ");
        Self(ProgressBar::no_length().with_style(style), expected)
    }

    /// Makes the bar show the runner's jobs.
    pub fn follow(&self, runner: Runner) -> Runner {
        let (showing, expecting) = (self.clone(), self.clone());
        runner
            .on_progress(move |progress| showing.show(progress))
            .on_expectation(move |seconds| expecting.expect(seconds))
    }

    /// Takes the first estimate of the time that is left.
    fn expect(&self, seconds: f64) {
        if let Ok(mut end) = self.1.lock() {
            *end = Duration::try_from_secs_f64(seconds).ok().and_then(|left| Instant::now().checked_add(left));
        }
    }

    fn show(&self, &Progress { stage, done, total, metric }: &Progress<'_>) {
        if self.0.is_hidden() {
            return;
        }
        let is_new = self.0.prefix() != stage;
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        if is_new {
            self.0.set_prefix(stage.to_owned());
            self.0.reset_eta();
        }
        self.0.set_message(metric.map_or_else(String::new, |(name, value)| format!("{name} {}", figure(value))));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
