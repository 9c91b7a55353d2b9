//! What is shown about how a program scales.

use paceline_forecast::scale::{Scaling, Series, SizeLaw};

use super::{Answer, Grid, Report, figure, percent};

/// A series' points. Columns that would be empty are left out.
pub fn measured(series: &Series) -> Grid {
    let interval = |low: Option<f64>, high: Option<f64>| Some(format!("{} to {}", figure(low?), figure(high?)));
    let mut grid = Grid::new([
        "workers",
        "seconds",
        "90% interval",
        "speed-up",
        "efficiency",
        "Karp-Flatt",
        "exchanging",
        "waiting",
    ]);
    for point in &series.points {
        grid.push([
            point.workers.to_string(),
            figure(point.seconds),
            interval(point.low, point.high).unwrap_or_default(),
            format!("{:.2}", point.speedup),
            percent(point.efficiency),
            point.karp_flatt.map_or_else(String::new, |fraction| format!("{fraction:.4}")),
            point.communication.map_or_else(String::new, percent),
            point.waiting.map_or_else(String::new, percent),
        ]);
    }
    grid.without_empty_columns()
}

/// A series' predictions.
pub fn predicted(series: &Series) -> Grid {
    let mut grid = Grid::new(["workers", "predicted", "90% interval", "speed-up", "efficiency", ""]);
    for prediction in &series.predictions {
        grid.push([
            prediction.workers.to_string(),
            figure(prediction.seconds),
            format!("{} to {}", figure(prediction.low), figure(prediction.high)),
            format!("{:.2}", prediction.speedup),
            percent(prediction.efficiency),
            if prediction.far { "far extrapolation" } else { "" }.into(),
        ]);
    }
    grid.without_empty_columns()
}

/// The predictions of a law in size and workers.
pub fn predicted_sizes(law: &SizeLaw) -> Grid {
    let mut grid = Grid::new(["size", "workers", "predicted", "90% interval", ""]);
    for prediction in &law.predictions {
        grid.push([
            prediction.size.to_string(),
            prediction.workers.to_string(),
            figure(prediction.seconds),
            format!("{} to {}", figure(prediction.low), figure(prediction.high)),
            if prediction.far { "far extrapolation" } else { "" }.into(),
        ]);
    }
    grid.without_empty_columns()
}

pub fn size_law(law: &SizeLaw) -> String {
    let name = if law.name.is_empty() { String::new() } else { format!("{}: ", law.name) };
    format!("{name}seconds = {} for size n, within {}", law.formula, percent(law.error))
}

/// A series' fits, each under its name.
pub fn fits(series: &Series) -> Vec<(&'static str, String)> {
    let (model, last) = (&series.model, &series.points[series.points.len() - 1]);
    let fine = |share: f64| format!("{:.2}%", 100.0 * share);
    let bound = model.amdahl.most_speedup.filter(|_| model.is_amdahls || model.weak);
    let bound = bound.map_or_else(String::new, |most| format!("; a speed-up of at most {most:.1}"));
    let [parallel, low, high] =
        [model.amdahl.serial_fraction, model.amdahl.high, model.amdahl.low].map(|s| fine(1.0 - s));
    let from = if model.superlinear { format!(" from {} workers on", model.fitted_from) } else { String::new() };
    let source = if last.communication.is_some() { "measured" } else { "fitted" };
    vec![
        ("law", format!("seconds = {}{from}, within {}", model.formula, percent(model.error))),
        ("Amdahl", format!("parallel fraction {parallel} ({low} to {high}){bound}")),
        ("Gustafson", format!("serial fraction {}", fine(model.gustafson.serial_fraction))),
        ("communication", format!("{} on {} workers, {source}", percent(model.communication_overhead), last.workers)),
    ]
}

#[doc(hidden)]
impl Answer {
    /// About how the program called `subject` scales.
    pub fn of_scaling(subject: String, found: Scaling) -> Self {
        let mut answer = Self::warning(found.warnings.clone());
        let weak = found.weak.iter().map(|series| ("weak scaling, where size and workers grow together", series));
        for (name, series) in found.series.iter().map(|series| (series.name.as_str(), series)).chain(weak) {
            answer.separate();
            if !name.is_empty() {
                answer.text(name);
            }
            answer.grid(&measured(series));
            answer.text("");
            if !series.predictions.is_empty() {
                answer.grid(&predicted(series));
                answer.text("");
            }
            fits(series).into_iter().for_each(|(name, text)| answer.line(name, text));
            answer.text(&series.verdict);
        }
        if let Some(power) = found.size_exponent {
            answer.text("");
            answer.text(&format!("The time grows like size^{power:.2}."));
        }
        for law in &found.size_laws {
            answer.line("law in size", size_law(law));
            if !law.predictions.is_empty() {
                answer.text("");
                answer.grid(&predicted_sizes(law));
            }
        }
        answer.fields(found.series.last());
        answer.fields(&found);
        answer.with_page(move || Report::of_scaling(&subject, &found))
    }
}
