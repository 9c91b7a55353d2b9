//! The progress bar. It draws only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use paceline_runtime::Progress;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix:>16} [{bar:30}] {pos}/{len}  {msg}  {eta} left");
        Self(
            ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")),
        )
    }

    pub fn show(&self, Progress { stage, done, total, metric }: Progress<'_>) {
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
        self.0.set_message(
            metric.map_or_else(String::new, |(name, value)| format!("{name} {}", super::answer::figure(value))),
        );
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
