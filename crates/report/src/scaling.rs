//! What is shown about how a program scales.

use paceline_forecast::scale::{Scaling, Series, SizeLaw};

use super::page::{Page, Section};
use super::plot::{Axis, MOST_SERIES, Plot, Point, Scale};
use super::{Answer, Grid, Report, figure, percent};

/// Beyond this many series, a page shows their tables but not a plot of each.
const MOST_PLOTTED: usize = 12;

/// A series' points. Columns that would be empty are left out.
fn measured(series: &Series) -> Grid {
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
fn predicted(series: &Series) -> Grid {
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
fn predicted_sizes(law: &SizeLaw) -> Grid {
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

fn size_law(law: &SizeLaw) -> String {
    let name = if law.name.is_empty() { String::new() } else { format!("{}: ", law.name) };
    format!("{name}seconds = {} for size n, within {}", law.formula, percent(law.error))
}

/// A series' fits, each under its name.
fn fits(series: &Series) -> Vec<(&'static str, String)> {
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

impl Report {
    /// About how a program scales.
    fn of_scaling(subject: &str, scaling: &Scaling) -> Self {
        let (all, main) = (&scaling.series, &scaling.series[scaling.series.len() - 1]);
        let mut page =
            Page { title: format!("Scaling of {subject}"), warnings: scaling.warnings.clone(), ..Page::default() };
        page.facts.extend((all.len() > 1).then(|| ("Series", format!("{}, the last of {}", main.name, all.len()))));
        page.facts.push(("Verdict", main.verdict.clone()));
        page.facts.extend(fits(main));
        page.facts.extend(scaling.size_exponent.map(|power| ("Size", format!("time grows like size^{power:.2}"))));
        page.facts.extend(scaling.weak.as_ref().map(|weak| ("Weak scaling", weak.verdict.clone())));

        let shown = &all[all.len().saturating_sub(MOST_SERIES)..];
        let mut against_workers = |title,
                                   note: &str,
                                   name,
                                   scale,
                                   of: &dyn Fn(&paceline_forecast::scale::Point) -> Option<f64>,
                                   ideal: &dyn Fn(f64) -> f64| {
            let line = |series: &Series| {
                series.points.iter().filter_map(|point| Some([point.workers as f64, of(point)?])).collect()
            };
            let lines: Vec<Vec<Point>> = shown.iter().map(line).collect();
            let ratio = |workers: u64| workers as f64 / main.points[0].workers as f64;
            let guide: Vec<Point> =
                main.points.iter().map(|point| [point.workers as f64, ideal(ratio(point.workers))]).collect();
            let along = |axis: usize| lines.iter().flatten().chain(&guide).map(move |point| point[axis]);
            let axes = [Axis::new("workers", Scale::Logarithmic, along(0)), Axis::new(name, scale, along(1))];
            let legend = shown.iter().filter(|_| all.len() > 1).map(|series| series.name.clone()).collect();
            let svg = Plot { axes, guide, dots: lines.concat(), lines }.svg();
            page.sections.push(Section { svg, legend, ..Section::new(title, note) });
        };
        against_workers(
            "Speed-up",
            "The dashed line is ideal.",
            "speed-up",
            Scale::Logarithmic,
            &|point| Some(point.speedup),
            &|ratio| ratio,
        );
        against_workers(
            "Efficiency",
            "Speed-up for each worker.",
            "efficiency",
            Scale::Linear,
            &|point| Some(point.efficiency),
            &|_| 1.0,
        );
        let reading = "Level means serial work, rising means overhead, and negative means superlinear.";
        against_workers("Karp-Flatt", reading, "serial fraction", Scale::Linear, &|own| own.karp_flatt, &|_| 0.0);

        for series in all {
            page.sections.extend((all.len() <= MOST_PLOTTED).then(|| time(series)));
            let note = if series.name.is_empty() {
                series.verdict.clone()
            } else {
                format!("{}. {}", series.name, series.verdict)
            };
            page.sections.push(Section { table: measured(series).0, ..Section::new("Measured", note) });
            if !series.predictions.is_empty() {
                page.sections.push(Section { table: predicted(series).0, ..Section::new("Predicted", &series.name) });
            }
        }
        Self(page)
    }
}

fn time(series: &Series) -> Section {
    let dots: Vec<Point> = series.points.iter().map(|point| [point.workers as f64, point.seconds]).collect();
    let first = dots[0];
    let last = series.predictions.iter().map(|point| point.workers as f64).fold(dots[dots.len() - 1][0], f64::max);
    let mut counts: Vec<u64> =
        (0..=48).map(|step| (first[0] * (last / first[0]).powf(f64::from(step) / 48.0)).round() as u64).collect();
    counts.dedup();
    let curve: Vec<_> = counts.into_iter().map(|workers| series.predict(workers)).collect();
    let line = |pick: usize| {
        curve.iter().map(|point| [point.workers as f64, [point.seconds, point.low, point.high][pick]]).collect()
    };
    let lines: Vec<Vec<Point>> = (0..3).map(line).collect();
    let guide = vec![first, [last, first[1] * if series.model.weak { 1.0 } else { first[0] / last }]];
    let along = |axis: usize| lines.iter().flatten().chain(&dots).chain(&guide).map(move |point| point[axis]);
    let axes = [Axis::new("workers", Scale::Logarithmic, along(0)), Axis::new("seconds", Scale::Logarithmic, along(1))];
    Section {
        svg: Plot { axes, guide, lines, dots }.svg(),
        legend: ["law", "low", "high", "measured"].map(String::from).to_vec(),
        ..Section::new("Time", format!("{} The dashed line is ideal.", series.name).trim())
    }
}
