//! The pages about a model: training it, and applying it.

use paceline_job::{Context, Result, Run, counted, figure};
use paceline_model::{Body, Learner, Model, NamedValues};
use paceline_table::Source;
use paceline_train::{MeasuredOn, Summary, Training};

use crate::model_answers::{left_out, measurements};
use crate::page::{Page, Scores};
use crate::sample::{Sample, Selection};
use crate::{Report, curves, dependence, fit, tuning, weights};

impl Report {
    /// About a model alone.
    pub fn of_model(model: &Model) -> Self {
        Self(Page { sections: weights::sections(model, None), ..head("Model of", model) })
    }

    /// About training: the plots come from the validation rows if there are any, and else from the training rows.
    pub fn of_training(
        training: &Training,
        (model, summary, run): (&Model, &Summary, &Run),
        context: &Context<'_>,
    ) -> Result<Self> {
        let on = summary.metrics_on.filter(|&on| on == MeasuredOn::Validation).unwrap_or(MeasuredOn::Training);
        let (data, filter) =
            (&training.as_stated(training.valid.as_ref().unwrap_or(&training.data))?, summary.filter.as_deref());
        let sample = Sample::draw(model, data, Selection::Measured { filter }, Some(on), context)?;
        let unseen = summary
            .unseen
            .as_ref()
            .map(|rows| Sample::of_unseen(model, rows, summary.metrics_rows, summary.metrics_on));

        let mut page = head("Training for", model);
        page.facts.push(("Trained on", counted(summary.rows, "row") + &left_out(summary)));
        page.facts.extend(training.options.filter.clone().map(|filter| ("Where", filter)));
        page.facts.extend(training.options.valid_where.clone().map(|filter| ("Validated where", filter)));
        page.facts.extend(summary.split.clone().map(|split| ("Split", split)));
        page.facts.extend(summary.alpha.map(|alpha| ("Alpha", figure(alpha))));
        page.facts
            .extend(summary.rounds.filter(|_| model.learner == Learner::Descent).map(|n| ("Epochs", n.to_string())));
        page.scores
            .extend(measurements(summary).map(|(on, rows, metrics)| scores(&format!("{on} row"), rows, metrics)));
        page.sections.extend(curves::sections(model, summary, &sample));
        page.sections.extend(fit::against_targets(model, unseen.as_ref().unwrap_or(&sample)));
        page.sections.extend(weights::sections(model, Some(&sample)));
        page.sections.extend(dependence::sections(model, &sample)?);
        page.facts.extend(summary.tuning.iter().flat_map(|tuned| tuning::facts(&tuned.0)));
        page.sections.extend(summary.tuning.iter().flat_map(|tuned| tuning::sections(&tuned.0)));
        Ok(Self::concluded(page, run))
    }

    /// About what evaluation found for this model, data and filter.
    pub fn of_evaluation(
        model: &Model,
        (data, filter): (&Source, Option<&str>),
        (metrics, run): (&NamedValues, &Run),
        context: &Context<'_>,
    ) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::Measured { filter }, None, context)?;
        let mut page = head("Evaluation of", model);
        page.facts.extend(filter.map(|filter| ("Where", filter.to_owned())));
        page.scores.push(scores("row", run.trace.rows, metrics));
        page.sections.extend(fit::against_targets(model, &sample));
        page.sections.extend(weights::sections(model, Some(&sample)));
        Ok(Self::concluded(page, run))
    }

    /// About the predictions that were written for `data`.
    pub fn of_predictions(model: &Model, data: &Source, run: &Run, context: &Context<'_>) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::All, None, context)?;
        let mut page = head("Predictions of", model);
        page.facts.push(("Predicted", counted(run.trace.rows, "row")));
        page.sections.extend(fit::spread(model, &sample));
        page.sections.extend(weights::sections(model, Some(&sample)));
        Ok(Self::concluded(page, run))
    }

    /// About the SHAP values that were written for `data`.
    pub fn of_explanations(model: &Model, data: &Source, run: &Run, context: &Context<'_>) -> Result<Self> {
        let sample = Sample::draw(model, data, Selection::Explained, None, context)?;
        let mut page = head("Explanation of", model);
        page.facts.push(("Explained", counted(run.trace.rows, "row")));
        page.sections = weights::sections(model, Some(&sample));
        Ok(Self::concluded(page, run))
    }
}

fn head(kind: &str, model: &Model) -> Page {
    let learner = match model.learner {
        Learner::Boost => "Boosted trees",
        Learner::Forest => "Random forest",
        Learner::ElasticNet => "Elastic net",
        _ => "Linear, by gradient descent",
    };
    let mut facts = vec![("Model", format!("{learner}, {} loss", model.loss_name()))];
    if let Body::Trees(ensemble) = &model.body {
        let leaves = ensemble.shared().map(|copies| copies[0].nodes.len().div_ceil(2) as f64).sum::<f64>();
        let trees = ensemble.shared().count();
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

fn scores(noun: &str, rows: u64, metrics: &NamedValues) -> Scores {
    Scores {
        rows: counted(rows, noun),
        metrics: crate::model_answers::shown(metrics)
            .map(|(metric, value)| (metric.to_owned(), figure(value)))
            .collect(),
    }
}
