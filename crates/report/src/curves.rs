//! How training went: the learning curve, or the elastic net's path.

use paceline_model::{Learner, Model};
use paceline_train::{MeasuredOn, PathPoint, Summary};

use super::page::Section;
use super::plot::{MOST_SERIES, Plot, Point, Scale, Series};
use super::sample::Sample;
use super::{counted, figure};

pub fn sections(model: &Model, summary: &Summary, sample: &Sample) -> Vec<Section> {
    match summary.alpha {
        Some(alpha) if summary.path.len() > 1 => {
            vec![penalties(model, &summary.path, alpha), path(model, &summary.path, alpha, sample)]
        }
        _ => Vec::from_iter(learning(model, summary)),
    }
}

/// Lines with a dashed one at `mark`.
fn marked(x: (&str, Scale), y: (&str, Scale), series: Vec<Series>, mark: Option<f64>) -> Plot {
    let plot = Plot::around([x, y], series, Vec::new());
    Plot { guide: mark.into_iter().flat_map(|mark| plot.axes[1].range().map(|end| [mark, end])).collect(), ..plot }
}

/// A loss that falls a long way would lie flat on a linear axis for most of its course.
fn scale_for(lines: &[Series]) -> Scale {
    let values = || lines.iter().flat_map(|series| &series.line).map(|point| point[1]);
    let least = values().fold(f64::INFINITY, f64::min);
    if least > 0.0 && values().any(|value| value > 15.0 * least) { Scale::Logarithmic } else { Scale::Linear }
}

fn learning(model: &Model, summary: &Summary) -> Option<Section> {
    let curve = summary.curve.as_ref().filter(|curve| curve.values.iter().any(|value| value.is_finite()))?;
    let step = if model.learner == Learner::Descent { "epoch" } else { "round" };
    let rows = match curve.on {
        MeasuredOn::CrossValidation => "the held-out folds".to_owned(),
        MeasuredOn::Training | MeasuredOn::OutOfBag if model.learner != Learner::Descent => {
            format!("a sample of the {} rows", curve.on)
        }
        on => format!("the {on} rows"),
    };
    let mut note = format!("After each {step}, on {rows}.");
    let kept = summary.rounds.filter(|&kept| kept < curve.values.len());
    note.extend(kept.map(|kept| format!(" The model keeps {} (dashed).", counted(kept as u64, step))));
    let lines = vec![Series::line(
        "",
        curve.values.iter().enumerate().map(|(index, &value)| [(index + 1) as f64, value]).collect(),
    )];
    let plot = marked((step, Scale::Count), (&curve.metric, scale_for(&lines)), lines, kept.map(|kept| kept as f64));
    Some(Section::new("Learning curve", note).with_plot(plot))
}

fn penalties(model: &Model, path: &[PathPoint], alpha: f64) -> Section {
    let line = |loss: fn(&PathPoint) -> Option<f64>| {
        path.iter().filter_map(|point| Some([point.alpha, loss(point)?])).collect()
    };
    let lines = vec![
        Series::line("training rows", line(|point| Some(point.training_loss))),
        Series::line("held-out folds", line(|point| point.validation_loss)),
    ];
    let metric = if model.encoding.labels.is_some() { "logloss" } else { "mse" };
    let note = format!("The loss at each penalty. The model's alpha is {} (dashed).", figure(alpha));
    let plot = marked(("alpha", Scale::Logarithmic), (metric, scale_for(&lines)), lines, Some(alpha));
    Section::new("Cross-validation", note).with_plot(plot)
}

fn path(model: &Model, path: &[PathPoint], alpha: f64, sample: &Sample) -> Section {
    let line = |feature: usize| -> Vec<Point> {
        let unit = if model.encoding.dictionaries[feature].is_some() {
            1.0
        } else {
            deviation(&sample.rows.features[feature])
        };
        path.iter().map(|point| [point.alpha, point.coefficients[feature] * unit]).collect()
    };
    let (names, contributions) = (model.encoding.names(), sample.contributions.as_deref().unwrap_or_default());
    let mut shown: Vec<usize> = (0..contributions.len()).collect();
    shown.sort_by(|&a, &b| contributions[b].total_cmp(&contributions[a]));
    shown.truncate(MOST_SERIES);
    let note = format!(
        "The features that contribute most: {} of {}. A number's coefficient is per standard deviation of the sampled \
         rows, and a category's is that of its largest level.",
        shown.len(),
        names.len()
    );
    let series = shown.iter().map(|&feature| Series::curve(&names[feature], line(feature))).collect();
    let plot = marked(("alpha", Scale::Logarithmic), ("coefficient", Scale::Linear), series, Some(alpha));
    Section::new("Penalty path", note).with_plot(plot)
}

fn deviation(column: &[f64]) -> f64 {
    let present = || column.iter().filter(|value| value.is_finite());
    let count = present().count().max(1) as f64;
    let mean = present().sum::<f64>() / count;
    (present().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()
}
