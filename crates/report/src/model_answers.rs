//! What is printed about a model: its training, its metrics, and what it has learned.

use paceline_job::{Run, counted, figure};
use paceline_model::{Body, Learner, Model, NamedValues};
use paceline_train::{MeasuredOn, Summary};

use crate::Answer;

/// The most features that a training's table lists.
const MOST_LISTED: usize = 5;

/// Each set of metrics with its rows, the model's score first.
pub fn measurements(summary: &Summary) -> impl Iterator<Item = (MeasuredOn, u64, &NamedValues)> {
    let score = summary.metrics_on.map(|on| (on, summary.metrics_rows, &summary.metrics));
    let others =
        [(MeasuredOn::OutOfBag, &summary.out_of_bag_metrics), (MeasuredOn::Training, &summary.training_metrics)];
    let others = others.into_iter().filter(|(on, _)| summary.metrics_on != Some(*on));
    score.into_iter().chain(others.filter_map(|(on, metrics)| Some((on, summary.rows, metrics.as_ref()?))))
}

/// The metrics but those that many targets leave undefined, and these do.
pub fn shown(metrics: &NamedValues) -> impl Iterator<Item = (&str, f64)> {
    metrics.iter().filter(|(name, value)| !(value.is_nan() && matches!(*name, "mape" | "rmsle")))
}

/// Such as `; 3 rows without a target`.
pub fn left_out(summary: &Summary) -> String {
    let causes = [(summary.rows_filtered_out, "filtered out"), (summary.rows_without_target, "without a target")];
    causes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, cause)| format!("; {} {cause}", counted(*count, "row")))
        .collect()
}

fn title(model: &Model) -> String {
    format!("{} for {}, {} loss", model.learner, model.encoding.recipe.target_names().join(", "), model.loss_name())
}

#[doc(hidden)]
impl Answer {
    /// About training.
    pub fn of_training(model: &Model, summary: &Summary, run: &Run) -> Self {
        let (mut answer, mut kind) = (Self::of_run(run), title(model));
        let step = if model.learner == Learner::Descent { "epoch" } else { "round" };
        kind.extend(summary.rounds.map(|rounds| format!(", {}", counted(rounds as u64, step))));
        kind.extend(summary.alpha.map(|alpha| format!(", alpha {}", figure(alpha))));
        answer.line("model", kind);
        let (rows, features) = (counted(summary.rows, "row"), counted(summary.features.len() as u64, "feature"));
        answer.line("trained on", format_args!("{rows} and {features}{}", left_out(summary)));
        summary.split.iter().for_each(|split| answer.line("split", split));
        for (on, rows, metrics) in measurements(summary) {
            let metrics: Vec<_> = shown(metrics).map(|(name, value)| format!("{name} {}", figure(value))).collect();
            answer.line(on, format_args!("{}   ({})", metrics.join("   "), counted(rows, "row")));
        }
        if let Some((name, spread)) = summary.metrics_spread.as_ref().and_then(|spreads| {
            let watched =
                summary.curve.as_ref().and_then(|curve| spreads.iter().find(|(name, _)| *name == curve.metric));
            watched.or(spreads.iter().find(|(name, _)| matches!(*name, "rmse" | "logloss")))
        }) {
            let each: Vec<String> = summary.folds.iter().filter_map(|fold| fold.get(name)).map(figure).collect();
            answer.line("folds", format_args!("{name} {}   (standard deviation {})", each.join(", "), figure(spread)));
        }
        if let Some((found, best)) = summary.tuning.as_ref().and_then(|tuned| Some((&tuned.0, tuned.0.best()?))) {
            let flags = best.parameters.iter().map(|(name, value)| format!("--{} {value}", name.replace('_', "-")));
            answer.line("tuned", flags.reduce(|a, b| format!("{a} {b}")).unwrap_or_else(|| "the defaults won".into()));
            let [best, untuned] = [best.value, found.baseline().unwrap_or(f64::NAN)].map(figure);
            let (metric, trials) = (&found.goal.objective, counted(found.trials.len() as u64, "trial"));
            answer.line(
                "",
                format_args!("{metric} {best} after {trials}, from {untuned}; the rows that chose it flatter it"),
            );
        }
        answer.weights(model, MOST_LISTED);
        answer.fields(summary);
        answer.timing(&run.trace);
        answer
    }

    /// About a model's metrics on some rows.
    pub fn of_evaluation(rows: u64, metrics: &NamedValues, run: &Run) -> Self {
        let mut answer = Self::of_run(run);
        answer.field("rows", rows);
        answer.field("metrics", metrics);
        answer.line("measured on", counted(rows, "row"));
        shown(metrics).for_each(|(name, value)| answer.line(name, figure(value)));
        answer.timing(&run.trace);
        answer
    }

    /// About a model alone.
    pub fn of_model(model: &Model) -> Self {
        let mut answer = Self::default();
        answer.line("model", title(model));
        answer.field("learner", model.learner);
        answer.field("loss", model.loss_name());
        answer.field("target", model.encoding.recipe.target_names().join(","));
        answer.field("predictions", model.prediction_columns());
        answer.field("features", model.encoding.names());
        if let Some(labels) = &model.encoding.labels {
            answer.line("classes", labels.names().join(", "));
            answer.field("classes", labels.names());
        }
        if let Some(interval) = &model.interval {
            answer.line("interval", format_args!("covers {}% of new rows", (1e6 * interval.level).round() / 1e4));
            answer.field("interval", interval.level);
        }
        if let Body::Trees(ensemble) = &model.body {
            let leaves: usize = ensemble.shared().map(|copies| copies[0].nodes.len().div_ceil(2)).sum();
            let depth = ensemble.trees.iter().map(|tree| tree.depth()).max().unwrap_or(0);
            let trees = ensemble.shared().count();
            answer.line("trees", format_args!("{trees}, with {leaves} leaves in all and depth up to {depth}"));
            answer.fields(
                serde_json::json!({"trees": trees, "rounds": ensemble.rounds(), "leaves": leaves, "depth": depth}),
            );
        }
        answer.weights(model, usize::MAX);
        model.ranked_importance().into_iter().for_each(|importance| answer.field("importance", importance));
        if let Some(found) = model.coefficients() {
            answer.field("intercept", found.intercept);
            answer.field("coefficients", NamedValues::from_iter(found.terms));
        }
        answer
    }

    /// Lists at most `most` of a model's shares of gain or coefficients.
    fn weights(&mut self, model: &Model, most: usize) {
        if let Some(importance) = model.ranked_importance() {
            let shown = importance.iter().take(most).map(|(name, share)| (name, format!("{:5.1}%", 100.0 * share)));
            self.list("share of gain", &shown.collect::<Vec<_>>());
        }
        let Some(found) = model.coefficients() else { return };
        let signed = |value: f64| format!("{}{}", if value < 0.0 { "" } else { " " }, figure(value));
        // Coefficients in different units cannot be ranked, so a part of them would mislead.
        if found.terms.len() <= most {
            let terms = found.terms.iter().map(|(name, value)| (name.as_str(), signed(*value)));
            let all: Vec<_> = [("(intercept)", signed(found.intercept))].into_iter().chain(terms).collect();
            self.list("coefficients", &all);
        } else {
            let (nonzero, all) = (found.terms.iter().filter(|(_, value)| *value != 0.0).count(), found.terms.len());
            self.line("coefficients", format_args!("{nonzero} of {all} are not zero; `paceline explain` lists them"));
        }
    }
}
