//! Lines, bands and points on two axes, placed for the page's template to draw.
//!
//! Places are shares of the plot's area and sizes are in pixels, so a plot fits any width while its text and its points
//! keep their size. That needs no script, and no plotting library draws that way.

use serde::Serialize;

pub use crate::axis::{Axis, Scale};

pub type Point = [f64; 2];

/// The series that the style sheet has colours for.
pub const MOST_SERIES: usize = 8;

/// A line keeps at most about this many points.
const MOST_POINTS: usize = 600;

/// The least width of a plot's area in pixels, in a narrow card and in another, and that of a digit.
const WIDTHS: [f64; 2] = [170.0, 320.0];
const DIGIT: f64 = 7.8;

pub struct Plot {
    pub axes: [Axis; 2],
    /// A dashed line to compare with.
    pub guide: Vec<Point>,
    pub series: Vec<Series>,
}

/// What is drawn in one colour. It is in the legend if it has a name.
#[derive(Default, Clone)]
pub struct Series {
    pub name: String,
    pub line: Vec<Point>,
    /// Each place across, with the low and the high of an interval there.
    pub band: Vec<[f64; 3]>,
    /// Values that are read one by one, each with any error bar.
    pub points: Vec<(Point, Option<[f64; 2]>)>,
    /// Values that are many.
    pub cloud: Vec<Point>,
}

/// A plot as the template takes it. Paths are on a square of 1,000, and all else is in hundredths.
#[derive(Serialize)]
pub struct Drawing {
    names: [String; 2],
    ticks: [Vec<Tick>; 2],
    /// The room for labels at the left and the right, in pixels.
    margins: [usize; 2],
    guide: String,
    series: Vec<Drawn>,
}

#[derive(Serialize)]
struct Tick {
    at: String,
    label: String,
    /// Whether its label fits only in a card that is not narrow.
    is_spare: bool,
}

#[derive(Serialize)]
struct Drawn {
    name: String,
    line: String,
    band: String,
    cloud: String,
    points: Vec<Dot>,
}

#[derive(Serialize)]
struct Dot {
    at: [String; 2],
    bar: Option<[String; 2]>,
}

impl Series {
    /// A line, whose points are marked too if they are few.
    pub fn line(name: impl Into<String>, line: Vec<Point>) -> Self {
        let points = line.iter().filter(|_| line.len() <= 20).map(|&point| (point, None)).collect();
        Self { points, ..Self::curve(name, line) }
    }

    /// A line whose points mean nothing of their own.
    pub fn curve(name: impl Into<String>, line: Vec<Point>) -> Self {
        Self { name: name.into(), line, ..Self::default() }
    }

    /// All that it reaches on one axis.
    fn along(&self, side: usize) -> impl Iterator<Item = f64> {
        let points = self.line.iter().chain(&self.cloud).chain(self.points.iter().map(|(point, _)| point));
        let bars = self.points.iter().filter_map(|&([x, _], bar)| bar.map(|[low, high]| [x, low, high]));
        let limits = self.band.iter().copied().chain(bars).flat_map(|[x, low, high]| [[x, low], [x, high]]);
        points.copied().chain(limits).map(move |point| point[side])
    }
}

impl Plot {
    /// One whose axes, each a name and a scale, cover the series and the guide.
    pub fn around(axes: [(&str, Scale); 2], series: Vec<Series>, guide: Vec<Point>) -> Self {
        let axis = |side: usize| {
            let values = series.iter().flat_map(|series| series.along(side));
            Axis::new(axes[side].0, axes[side].1, values.chain(guide.iter().map(|point| point[side])))
        };
        Self { axes: [axis(0), axis(1)], guide, series }
    }

    /// The same with its ticks across at these values.
    pub fn ticked_at(self, values: impl IntoIterator<Item = f64>) -> Self {
        let [across, up] = self.axes;
        Self { axes: [across.ticked_at(values), up], ..self }
    }

    /// Points beyond the axes are left out.
    pub fn drawn(self) -> Drawing {
        let [x, y] = &self.axes;
        let place = |point: &Point| Some([x.place(point[0])?, 1.0 - y.place(point[1])?]);
        let placed = |points: &[Point]| Vec::from_iter(points.iter().filter_map(place));
        let height = |value: f64| 1.0 - y.clamped(value);
        let drawn = |Series { name, line, band, points, cloud }: &Series| {
            let edge = |side: usize| band.iter().map(move |limits| [x.clamped(limits[0]), height(limits[side])]);
            let dot = |(point, bar): &(Point, Option<[f64; 2]>)| {
                Some(Dot { at: place(point)?.map(hundredths), bar: bar.map(|bar| bar.map(height).map(hundredths)) })
            };
            Drawn {
                name: name.clone(),
                line: path(&thinned(placed(line))),
                band: path(&Vec::from_iter(edge(1).chain(edge(2).rev()))),
                cloud: placed(cloud).iter().map(|point| path(&[*point]) + "h.1").collect(),
                points: points.iter().filter_map(dot).collect(),
            }
        };
        let up = |(value, label): &(f64, String)| Tick {
            at: hundredths(height(*value)),
            label: label.clone(),
            is_spare: false,
        };
        let widest = |axis: &Axis| DIGIT * axis.ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0) as f64;
        Drawing {
            names: [x.name.clone(), y.name.clone()],
            ticks: [across(x), y.ticks.iter().map(up).collect()],
            margins: [(widest(y) + 10.0).max(widest(x) / 2.0), (widest(x) / 2.0).max(6.0)]
                .map(|room| room.ceil() as usize),
            guide: path(&placed(&self.guide)),
            series: self.series.iter().map(drawn).collect(),
        }
    }
}

fn hundredths(share: f64) -> String {
    format!("{:.2}", 100.0 * share)
}

fn path(points: &[Point]) -> String {
    let step = |(index, [x, y]): (usize, &Point)| {
        format!("{}{:.0} {:.0}", if index == 0 { 'M' } else { ' ' }, 1e3 * x, 1e3 * y)
    };
    points.iter().enumerate().map(step).collect()
}

/// The ticks whose labels do not touch. Those that would in a narrow card are spare.
fn across(axis: &Axis) -> Vec<Tick> {
    let mut ends = [f64::MIN; 2];
    let tick = |(value, label): &(f64, String)| {
        let (at, half) = (axis.clamped(*value), DIGIT * label.len() as f64 / 2.0 + 3.0);
        let mut fits = |card: usize| {
            let has_room = at * WIDTHS[card] - half >= ends[card];
            ends[card] = if has_room { at * WIDTHS[card] + half } else { ends[card] };
            has_room
        };
        fits(1).then(|| Tick { at: hundredths(at), label: label.clone(), is_spare: !fits(0) })
    };
    axis.ticks.iter().filter_map(tick).collect()
}

/// Drops the points that lie closer to the last one kept than the eye can tell.
fn thinned(line: Vec<Point>) -> Vec<Point> {
    let distance = |a: &Point, b: &Point| (a[0] - b[0]).abs() + (a[1] - b[1]).abs();
    let least = line.windows(2).map(|pair| distance(&pair[0], &pair[1])).sum::<f64>() / MOST_POINTS as f64;
    let mut kept = line.clone();
    kept.dedup_by(|next, last| distance(next, last) < least);
    kept.extend(line.last());
    kept
}

#[cfg(test)]
#[test]
fn any_range_can_be_drawn() {
    let values = [0.0, 1.0, 1.0 + 1e-15, 1.0 + 1e-8, -1e-310, 1e-200, 1e299, f64::MIN, f64::INFINITY, f64::NAN];
    for scale in [Scale::Linear, Scale::Count, Scale::Logarithmic] {
        for [a, b] in values.into_iter().flat_map(|a| values.map(|b| [a, b])) {
            let series = Series {
                band: vec![[a, a, b]],
                points: vec![([a, b], Some([a, b]))],
                ..Series::curve("", vec![[a, b], [b, a]])
            };
            let drawing =
                serde_json::json!(Plot::around([("", scale); 2], vec![series], Vec::new()).drawn()).to_string();
            assert!(
                !drawing.contains("NaN") && !drawing.contains("inf") && drawing.len() < 10_000,
                "{a} {b}: {drawing}"
            );
        }
    }
}
