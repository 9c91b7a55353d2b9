//! What a model predicts for the sampled rows, and how that compares with their targets.

use paceline_learn::loss::Loss;
use paceline_learn::metric::likeliest;
use paceline_model::Model;

use super::page::{Bar, Section};
use super::plot::{Axis, MOST_SERIES, Plot, Point, Scale, Series};
use super::sample::Sample;
use super::{counted, figure};

pub fn against_targets(model: &Model, sample: &Sample) -> Vec<Section> {
    let Some(labels) = &model.encoding.labels else {
        // A rank's score and an outer quantile are no estimates of the target. Of several targets, the first is shown.
        let estimates = !matches!(model.loss, Loss::Rank(_) | Loss::Quantiles(_));
        return Vec::from_iter(estimates.then(|| scatter(&model.encoding.recipe.target().name, sample)));
    };
    let (names, classes) =
        (labels.names(), commonest(sample.rows.targets.iter().map(|&class| class as usize), labels.count()));
    let mut shown: Vec<usize> = classes.iter().take(MOST_SERIES).map(|(class, _)| *class).collect();
    shown.sort_unstable();
    let scope = match classes.len() {
        count if count > shown.len() => {
            format!(" Only the {} commonest of their {count} classes are shown.", shown.len())
        }
        _ => String::new(),
    };
    let curves = roc_curves(&names, if names.len() == 2 { &[1] } else { &shown }, sample, &scope);
    curves
        .into_iter()
        .chain(super::calibration::section(&names, sample))
        .chain([confusion(&names, &shown, sample, &scope)])
        .collect()
}

/// The classes that occur and their counts, the commonest first.
fn commonest(classes: impl Iterator<Item = usize>, count: usize) -> Vec<(usize, usize)> {
    let mut counts: Vec<(usize, usize)> = (0..count).map(|class| (class, 0)).collect();
    classes.for_each(|class| counts[class].1 += 1);
    counts.retain(|(_, count)| *count > 0);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

fn scatter(target: &str, sample: &Sample) -> Section {
    let dots: Vec<Point> = sample.rows.targets.iter().zip(&sample.predictions[0]).map(|(&x, &y)| [x, y]).collect();
    let axis = Axis::new(format!("actual {target}"), Scale::Linear, without_outliers(dots.concat()));
    let [low, high] = axis.range();
    let mut note = format!("On {}. The dashed line is a perfect fit.", sample.as_evidence());
    note.extend((sample.predictions.len() > 1).then_some(" Only the first prediction of each row is shown."));
    let beyond: Vec<&Point> = dots.iter().filter(|dot| !dot.iter().all(|value| (low..=high).contains(value))).collect();
    if let Some([actual, predicted]) = beyond.iter().max_by(|a, b| (a[0] - a[1]).abs().total_cmp(&(b[0] - b[1]).abs()))
    {
        let count = counted(beyond.len() as u64, "row");
        note +=
            &format!(" Beyond the axes: {count}, at worst {} predicted as {}.", figure(*actual), figure(*predicted));
    }
    let plot = Plot {
        axes: [axis.clone(), axis.named("predicted")],
        guide: vec![[low; 2], [high; 2]],
        series: vec![Series { cloud: dots, ..Series::default() }],
    };
    Section::new("Predicted against actual", note).with_plot(plot)
}

/// One absurd value would squeeze all the others into a corner.
fn without_outliers(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    let tail = (values.len() / 200).max(usize::from(values.len() >= 20));
    if let [low, .., high] = values[tail..values.len() - tail] {
        values.retain(|&value| low == high || (2.0 * low - high..=2.0 * high - low).contains(&value));
    }
    values
}

fn roc_curves(names: &[String], classes: &[usize], sample: &Sample, scope: &str) -> Option<Section> {
    let mut series = Vec::new();
    for (class, line) in classes.iter().filter_map(|&class| Some((class, roc(class, sample)?))) {
        let area: f64 = line.windows(2).map(|pair| (pair[1][0] - pair[0][0]) * (pair[1][1] + pair[0][1]) / 2.0).sum();
        series.push(Series::curve(format!("{} (area {area:.3})", names[class]), line));
    }
    let axis = Axis::new("false positive rate", Scale::Linear, [0.0, 1.0]);
    let plot = Plot { axes: [axis.clone(), axis.named("true positive rate")], guide: vec![[0.0; 2], [1.0; 2]], series };
    let subject = if names.len() == 2 { "On" } else { "Each class against the rest, on" };
    let note = format!("{subject} {}.{scope} The dashed line is chance.", sample.as_evidence());
    (!plot.series.is_empty()).then(|| Section::new("ROC curve", note).with_plot(plot))
}

/// `None` unless there are rows both in the class and outside it.
fn roc(class: usize, sample: &Sample) -> Option<Vec<Point>> {
    let chances = &sample.predictions[class];
    let mut order: Vec<usize> = (0..chances.len()).collect();
    order.sort_by(|&a, &b| chances[b].total_cmp(&chances[a]));
    let (mut reached, mut line) = ([0.0; 2], vec![[0.0; 2]]);
    // No threshold separates equal chances, so they make one slanted step.
    for tied in order.chunk_by(|&a, &b| chances[a] == chances[b]) {
        tied.iter()
            .for_each(|&row| reached[usize::from(sample.rows.targets[row] as usize == class)] += sample.weight(row));
        line.push(reached);
    }
    (reached[0] > 0.0 && reached[1] > 0.0).then(|| line.iter().map(|[x, y]| [x / reached[0], y / reached[1]]).collect())
}

fn confusion(names: &[String], present: &[usize], sample: &Sample, scope: &str) -> Section {
    let shown: Vec<usize> = if names.len() <= MOST_SERIES { (0..names.len()).collect() } else { present.to_vec() };
    let mut counts = vec![vec![0u64; shown.len() + usize::from(shown.len() < names.len())]; shown.len()];
    for (row, &actual) in sample.rows.targets.iter().enumerate() {
        if let Ok(actual) = shown.binary_search(&(actual as usize)) {
            counts[actual][shown.binary_search(&likeliest(&sample.predictions, row)).unwrap_or(shown.len())] += 1;
        }
    }
    let labels = || shown.iter().map(|&class| names[class].clone());
    let others = (shown.len() < names.len()).then(|| "others".to_owned());
    let mut table = vec![["actual \\ predicted".to_owned()].into_iter().chain(labels()).chain(others).collect()];
    table.extend(
        labels().zip(counts).map(|(label, row)| [label].into_iter().chain(row.iter().map(u64::to_string)).collect()),
    );
    Section {
        table,
        ..Section::new(
            "Confusion",
            format!("Rows by their actual and likeliest class, on {}.{scope}", sample.as_evidence()),
        )
    }
}

/// How the predictions are distributed.
pub fn spread(model: &Model, sample: &Sample) -> Option<Section> {
    let rows = Some(sample.rows.rows()).filter(|&rows| rows > 0)?;
    if let Some(labels) = &model.encoding.labels {
        let (names, classes) =
            (labels.names(), commonest((0..rows).map(|row| likeliest(&sample.predictions, row)), labels.count()));
        let shares = classes.iter().take(20).map(|&(class, count)| (names[class].clone(), count as f64 / rows as f64));
        return Some(Section {
            bars: Bar::scaled(shares.collect(), |share| format!("{:.1}%", 100.0 * share)),
            ..Section::new(
                "Predictions",
                format!(
                    "The commonest predicted classes, {} of {}, on {}.",
                    classes.len().min(20),
                    classes.len(),
                    sample.description
                ),
            )
        });
    }
    let mut values = sample.predictions[0].clone();
    values.sort_by(f64::total_cmp);
    let share = |index: usize| index as f64 / rows as f64;
    let line = values
        .iter()
        .enumerate()
        .flat_map(|(index, &value)| [[value, share(index)], [value, share(index + 1)]])
        .collect();
    let [least, median, greatest] = [0, rows / 2, rows - 1].map(|index| figure(values[index]));
    let axes = [
        Axis::new(
            match model.loss {
                Loss::Rank(_) => "score".to_owned(),
                Loss::Quantiles(levels) => {
                    format!("predicted {} quantile of {}", levels[0], model.encoding.recipe.target().name)
                }
                _ => format!("predicted {}", model.encoding.recipe.target().name),
            },
            Scale::Linear,
            without_outliers(values),
        ),
        Axis::new("share of rows at or below", Scale::Linear, [0.0, 1.0]),
    ];
    let note = format!("On {}: from {least} to {greatest}, with a median of {median}.", sample.description);
    let plot = Plot { axes, guide: Vec::new(), series: vec![Series::curve("", line)] };
    Some(Section::new("Predictions", note).with_plot(plot))
}
