//! Results as text, as JSON and as pages. Internal; the public crate is `paceline`.
//!
//! An [`Answer`] is what the command prints, and a [`Report`] is one page that needs no script, font or other file. Jobs
//! keep nothing for a page. It reads its rows again and draws a bounded sample of them, so only a run that asks for one
//! pays for it.

mod answer;
mod axis;
mod calibration;
mod comparison;
mod curves;
mod dependence;
mod figures;
mod fit;
mod forecasts;
mod images;
mod inference;
mod model_answers;
mod model_pages;
mod page;
mod plot;
mod sample;
mod scaling;
mod scaling_page;
mod tuning;
mod weights;

use std::path::Path;

use paceline_job::{Result, Run, Trace, counted, figure};

pub use self::answer::Answer;
pub use self::comparison::Comparison;
pub use self::figures::Grid;
use self::figures::percent;
pub use self::forecasts::Forecast;
pub use self::images::FineTuning;
use self::page::{Bar, Page, Section};

/// A page about a job.
pub struct Report(Page);

impl Report {
    /// Writes the page. If that fails, an existing file stays as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        paceline_files::check_replaceable(path, paceline_files::Kind::Page)?;
        let html = self.0.render();
        Ok(paceline_files::replace(path, |out| out.write_all(html.as_bytes()))?)
    }

    fn concluded(mut page: Page, run: &Run) -> Self {
        page.warnings.clone_from(&run.warnings);
        page.sections.push(time(&run.trace));
        Self(page)
    }
}

fn time(trace: &Trace) -> Section {
    let mut phases = trace.phases();
    phases.retain(|(_, seconds)| *seconds >= 0.01 * trace.seconds);
    phases.sort_by(|a, b| b.1.total_cmp(&a.1));
    phases.push(("all else", (trace.seconds - phases.iter().map(|(_, seconds)| seconds).sum::<f64>()).max(0.0)));
    let threads = counted(trace.threads as u64, "thread");
    let mut note = format!("{:.3} s on {} with {threads}", trace.seconds, trace.device);
    if trace.ranks > 1 {
        let (exchanging, waiting) = trace.overhead();
        note += &format!(
            " in each of {} ranks, {:.1}% exchanging and {:.1}% waiting",
            trace.ranks,
            100.0 * exchanging,
            100.0 * waiting
        );
    }
    Section {
        bars: Bar::scaled(phases.into_iter().map(|(phase, seconds)| (phase.to_owned(), seconds)).collect(), |s| {
            format!("{s:.3} s")
        }),
        ..Section::new("Where the time went", note + ".")
    }
}
