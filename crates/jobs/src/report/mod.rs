//! `--report`: one page that needs no script, font or other file.
//!
//! Jobs keep nothing for it. A report reads its rows again and draws a bounded sample of them, so only a run that asks
//! for one pays for it.

pub mod comparison;
mod curves;
mod figures;
mod fit;
pub mod forecasts;
pub mod images;
mod inference;
mod page;
mod plot;
mod sample;
pub mod scaling;
pub mod tuning;
mod weights;

use std::path::Path;

use paceline_learn::metric::Metric;
use paceline_table::Source;

pub use self::figures::{Grid, counted, figure, percent};
use self::page::{Bar, Page, Scores, Section};
use self::sample::{Sample, Selection};
use crate::options::Learner;
use crate::{Body, Context, Evaluation, MeasuredOn, Model, Result, Run, Trace, Trained, Training, Written};

/// A page about a job.
pub struct Report(Page);

impl Report {
    /// About a model alone.
    pub fn of_model(model: &Model) -> Self {
        Self(Page { sections: weights::sections(model, None), ..head("Model of", model) })
    }

    /// About training: the plots come from the validation rows if there are any, and else from the training rows.
    pub fn of_training(training: &Training, trained: &Trained, context: &Context<'_>) -> Result<Self> {
        let Trained { model, summary, run } = trained;
        let (filter, holdout) = (summary.shown_filter.as_deref(), summary.holdout);
        let on = match summary.measured.first().map(|measured| measured.on) {
            Some(on @ (MeasuredOn::Validation | MeasuredOn::Holdout)) => on,
            _ => MeasuredOn::Training,
        };
        let data = training.valid.as_ref().unwrap_or(&training.data);
        let sample = Sample::draw(model, data, Selection::Measured { filter, holdout }, Some(on), context)?;

        let mut page = head("Training for", model);
        let mut rows = counted(summary.rows, "row");
        for (count, cause) in [(summary.filtered_out, "filtered out"), (summary.without_target, "without a target")] {
            rows.extend((count > 0).then(|| format!("; {} {cause}", counted(count, "row"))));
        }
        page.facts.push(("Trained on", rows));
        page.facts.extend(training.options.filter.clone().map(|filter| ("Where", filter)));
        page.facts.extend(training.options.valid_where.clone().map(|filter| ("Validated where", filter)));
        page.facts.extend(summary.alpha.map(|alpha| ("Alpha", figure(alpha))));
        page.facts
            .extend(summary.rounds.filter(|_| model.learner == Learner::Descent).map(|n| ("Epochs", n.to_string())));
        page.scores
            .extend(summary.measured.iter().map(|own| scores(&format!("{} row", own.on), own.rows, &own.metrics)));
        page.sections.extend(curves::sections(model, summary, &sample));
        page.sections.extend(fit::against_targets(model, &sample));
        page.sections.extend(weights::sections(model, Some(&sample)));
        page.facts.extend(summary.tuned.iter().flat_map(tuning::facts));
        page.sections.extend(summary.tuned.iter().flat_map(tuning::sections));
        Ok(Self::concluded(page, run))
    }

    /// About what [`evaluate`](crate::evaluate) found for this model, data and filter.
    pub fn of_evaluation(
        model: &Model,
        (data, filter): (&Source, Option<&str>),
        found: &Evaluation,
        context: &Context<'_>,
    ) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::Measured { filter, holdout: None }, None, context)?;
        let mut page = head("Evaluation of", model);
        page.facts.extend(filter.map(|filter| ("Where", filter.to_owned())));
        page.scores.push(scores("row", found.rows, &found.metrics));
        page.sections.extend(fit::against_targets(model, &sample));
        page.sections.extend(weights::sections(model, Some(&sample)));
        Ok(Self::concluded(page, &found.run))
    }

    /// About the predictions that were written for `data`.
    pub fn of_predictions(model: &Model, data: &Source, written: &Written, context: &Context<'_>) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::All, None, context)?;
        let mut page = head("Predictions of", model);
        page.facts.push(("Predicted", counted(written.rows, "row")));
        page.sections.extend(fit::spread(model, &sample));
        page.sections.extend(weights::sections(model, Some(&sample)));
        Ok(Self::concluded(page, &written.run))
    }

    /// About the SHAP values that were written for `data`.
    pub fn of_explanations(model: &Model, data: &Source, written: &Written, context: &Context<'_>) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::Explained, None, context)?;
        let mut page = head("Explanation of", model);
        page.facts.push(("Explained", counted(written.rows, "row")));
        page.sections = weights::sections(model, Some(&sample));
        Ok(Self::concluded(page, &written.run))
    }

    /// Writes the page. If that fails, an existing file stays as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        let html = self.0.render();
        Ok(paceline_files::replace(path, |out| out.write_all(html.as_bytes()))?)
    }

    fn concluded(mut page: Page, run: &Run) -> Self {
        page.warnings.clone_from(&run.warnings);
        page.sections.push(time(&run.trace));
        Self(page)
    }
}

fn head(kind: &str, model: &Model) -> Page {
    let learner = match model.learner {
        Learner::Boost => "Boosted trees",
        Learner::Forest => "Random forest",
        Learner::ElasticNet => "Elastic net",
        Learner::Descent => "Linear, by gradient descent",
    };
    let mut facts = vec![("Model", format!("{learner}, {} loss", model.loss_name()))];
    if let Body::Trees(ensemble) = &model.body {
        let leaves = ensemble.trees.iter().map(|tree| tree.nodes.len().div_ceil(2) as f64).sum::<f64>();
        let trees = ensemble.trees.len();
        facts.push((
            "Size",
            format!("{}, with {:.0} leaves on average", counted(trees as u64, "tree"), leaves / trees as f64),
        ));
    }
    facts.push(("Features", model.encoding.dictionaries.len().to_string()));
    facts.extend(model.encoding.labels.as_ref().map(|labels| ("Classes", labels.count().to_string())));
    facts.extend(model.encoding.recipe.weight().map(|name| ("Weighted by", name.to_owned())));
    Page { title: format!("{kind} {}", model.encoding.recipe.target().name), facts, ..Page::default() }
}

fn scores(noun: &str, rows: u64, metrics: &[(Metric, f64)]) -> Scores {
    Scores {
        rows: counted(rows, noun),
        metrics: metrics.iter().map(|(metric, value)| (metric.name(), figure(*value))).collect(),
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
