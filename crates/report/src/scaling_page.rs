//! The page about how a program scales.

use paceline_forecast::scale::{Point as Measured, Scaling, Series as Timed};

use super::Report;
use super::page::{Page, Section};
use super::plot::{MOST_SERIES, Plot, Point, Scale, Series};
use super::scaling::{fits, measured, predicted, predicted_sizes, size_law};

/// Beyond this many series, the others have their tables but no plots.
const MOST_PLOTTED: usize = 6 * MOST_SERIES;

/// Something to plot against the workers.
struct Measure {
    title: &'static str,
    note: &'static str,
    axis: (&'static str, Scale),
    /// Its value at a speed-up, on so many times the fewest workers.
    of: fn(f64, f64) -> f64,
}

const MEASURES: [Measure; 3] = [
    Measure {
        title: "Speed-up",
        note: "The dashed line is ideal.",
        axis: ("speed-up", Scale::Logarithmic),
        of: |speedup, _| speedup,
    },
    Measure {
        title: "Efficiency",
        note: "Speed-up for each worker.",
        axis: ("efficiency", Scale::Linear),
        of: |speedup, ratio| speedup / ratio,
    },
    Measure {
        title: "Karp-Flatt",
        note: "Level means serial work, rising means overhead, and negative means superlinear.",
        axis: ("serial fraction", Scale::Linear),
        of: |speedup, ratio| (ratio / speedup - 1.0) / (ratio - 1.0),
    },
];

impl Report {
    /// About how a program scales.
    pub(crate) fn of_scaling(subject: &str, scaling: &Scaling) -> Self {
        let (all, main) = (&scaling.series, &scaling.series[scaling.series.len() - 1]);
        let mut page =
            Page { title: format!("Scaling of {subject}"), warnings: scaling.warnings.clone(), ..Page::default() };
        page.facts.extend((all.len() > 1).then(|| ("Series", format!("{}, the last of {}", main.name, all.len()))));
        page.facts.push(("Verdict", main.verdict.clone()));
        page.facts.extend(fits(main));
        page.facts.extend(scaling.size_laws.iter().map(|law| ("Law in size", size_law(law))));
        page.facts.extend(scaling.size_exponent.map(|power| ("Size", format!("time grows like size^{power:.2}"))));
        page.facts.extend(scaling.weak.as_ref().map(|weak| ("Weak scaling", weak.verdict.clone())));
        let plotted = &all[..all.len().min(MOST_PLOTTED)];
        page.facts.extend(
            (plotted.len() < all.len())
                .then(|| ("Plotted", format!("the first {MOST_PLOTTED} series; all have tables"))),
        );

        let each = plotted.len().div_ceil(plotted.len().div_ceil(MOST_SERIES));
        for (index, shown) in plotted.chunks(each).enumerate() {
            let (first, last) = (index * each + 1, index * each + shown.len());
            let scope = if shown.len() < all.len() {
                format!(" Series {first} to {last} of {}.", all.len())
            } else {
                String::new()
            };
            page.sections.extend(MEASURES.iter().map(|measure| measure.section(shown, &scope)));
        }
        page.sections.extend(plotted.iter().map(time));
        for law in scaling.size_laws.iter().filter(|law| !law.predictions.is_empty()) {
            page.sections
                .push(Section { table: predicted_sizes(law).0, ..Section::new("Predicted sizes", size_law(law)) });
        }
        for series in all {
            let note =
                if series.name.is_empty() { String::new() } else { format!("{}. {}", series.name, series.verdict) };
            page.sections.push(Section { table: measured(series).0, ..Section::new("Measured", note) });
            if !series.predictions.is_empty() {
                page.sections.push(Section { table: predicted(series).0, ..Section::new("Predicted", &series.name) });
            }
        }
        Self(page)
    }
}

fn counts(series: &Timed) -> impl Iterator<Item = f64> {
    series.points.iter().map(|point| point.workers as f64)
}

impl Measure {
    fn section(&self, shown: &[Timed], scope: &str) -> Section {
        let series = |timed: &Timed| {
            let point = |point: &Measured| {
                let of = |speedup: f64| (self.of)(speedup, point.workers as f64 / timed.points[0].workers as f64);
                (
                    [point.workers as f64, of(point.speedup)],
                    point.speedup_low.zip(point.speedup_high).map(|(low, high)| [of(low), of(high)]),
                )
            };
            let points: Vec<_> = timed.points.iter().map(point).filter(|(point, _)| point[1].is_finite()).collect();
            let line = points.iter().map(|(point, _)| *point).collect();
            Series { points, ..Series::curve(&timed.name, line) }
        };
        let (fewest, most) =
            shown.iter().flat_map(counts).fold((f64::MAX, 0.0), |(low, high), count| (count.min(low), count.max(high)));
        // At a ratio of 1 the serial fraction is 0 over 0.
        let guide = [fewest, most].map(|count| [count, (self.of)(count / fewest, count / fewest).max(0.0)]).to_vec();
        let series: Vec<Series> = shown.iter().map(series).collect();
        let has_bars = series.iter().flat_map(|series| &series.points).any(|(_, bar)| bar.is_some());
        let note = format!("{}{}{scope}", self.note, if has_bars { " Bars are 90% intervals." } else { "" });
        let plot = Plot::around([("workers", Scale::Logarithmic), self.axis], series, guide);
        Section::new(self.title, note).with_plot(plot.ticked_at(shown.iter().flat_map(counts)))
    }
}

fn time(series: &Timed) -> Section {
    let point = |point: &Measured| ([point.workers as f64, point.seconds], point.low.zip(point.high).map(Into::into));
    let points: Vec<(Point, _)> = series.points.iter().map(point).collect();
    let ticks: Vec<f64> = counts(series).chain(series.predictions.iter().map(|at| at.workers as f64)).collect();
    let ([first, seconds], last) = (points[0].0, ticks.iter().copied().fold(0.0, f64::max));
    let least = ticks.iter().copied().fold(first, f64::min);
    let mut steps =
        Vec::from_iter((0..=48).map(|step| (least * (last / least).powf(f64::from(step) / 48.0)).round() as u64));
    steps.dedup();
    let curve: Vec<_> = steps.into_iter().map(|workers| series.predict(workers)).collect();
    let law = Series {
        band: curve.iter().map(|at| [at.workers as f64, at.low, at.high]).collect(),
        ..Series::curve("law, with its 90% interval", curve.iter().map(|at| [at.workers as f64, at.seconds]).collect())
    };
    let guide = vec![[first, seconds], [last, seconds * if series.model.weak { 1.0 } else { first / last }]];
    let drawn = vec![law, Series { name: "measured".into(), points, ..Series::default() }];
    let plot = Plot::around([("workers", Scale::Logarithmic), ("seconds", Scale::Logarithmic)], drawn, guide);
    let name = if series.name.is_empty() { String::new() } else { format!("{}. ", series.name) };
    Section::new("Time", name + "The dashed line is ideal.").with_plot(plot.ticked_at(ticks))
}
