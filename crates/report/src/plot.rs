//! Lines and dots on two axes, as SVG.
//!
//! The plotter only ever sees the unit square, since its own ticks panic on a range that is empty or too narrow.

use poloto::build::{markers, plot};
use poloto::ticks::TickDistribution;

pub type Point = [f64; 2];

/// The series that the style sheet has colours for.
pub const MOST_SERIES: usize = 8;

/// A line keeps at most about this many points.
const MOST_POINTS: usize = 600;

/// Leaves the area that the template's `viewBox` shows, inside the plotter's fixed margins.
const CANVAS: [f64; 2] = [760.0, 520.0];

/// Evenly spaced ticks from the first to the last.
#[derive(Clone)]
pub struct Axis {
    name: String,
    scale: Scale,
    /// The first and last tick, in steps.
    ends: [f64; 2],
    step: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    /// Linear, with ticks only on whole numbers.
    Count,
    Logarithmic,
}

impl Scale {
    fn apply(self, value: f64) -> f64 {
        if self == Self::Logarithmic { value.log10() } else { value }
    }
}

impl Axis {
    /// One that covers the finite `values`.
    pub fn new(name: impl Into<String>, scale: Scale, values: impl IntoIterator<Item = f64>) -> Self {
        let places = values.into_iter().map(|value| scale.apply(value)).filter(|place| place.abs() < 1e300);
        let (low, high) = places.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let span = if high - low > 1e-12 * size.max(1e-280) { high - low } else { size.max(1.0) };
        let rough = if scale == Scale::Linear { span / 6.0 } else { (span / 6.0).max(1.0) };
        let power = 10f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        let first = (low / step).floor();
        Self { name: name.into(), scale, ends: [first, (high / step).ceil().max(first + 1.0)], step }
    }

    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// Its least and greatest value.
    pub fn range(&self) -> [f64; 2] {
        self.ends
            .map(|end| if self.scale == Scale::Logarithmic { 10f64.powf(end * self.step) } else { end * self.step })
    }

    fn intervals(&self) -> f64 {
        self.ends[1] - self.ends[0]
    }

    /// From 0 to 1 along it.
    fn place(&self, value: f64) -> f64 {
        (self.scale.apply(value) / self.step - self.ends[0]) / self.intervals()
    }

    fn ticks(&self) -> Vec<f64> {
        (0..=self.intervals() as usize).map(|tick| tick as f64 / self.intervals()).collect()
    }

    fn label(&self, place: f64) -> String {
        let value = (self.ends[0] + (place * self.intervals()).round()) * self.step + 0.0;
        let (finest, size) =
            ((self.step * 1.001).log10().floor(), self.ends[0].abs().max(self.ends[1].abs()) * self.step);
        match self.scale {
            Scale::Logarithmic if value.abs() <= 4.0 => format!("{:.*}", (-value).max(0.0) as usize, 10f64.powf(value)),
            Scale::Logarithmic => format!("1e{value:.0}"),
            _ if value == 0.0 => "0".to_owned(),
            _ if (1e-3..1e7).contains(&size) => format!("{value:.*}", (-finest).max(0.0) as usize),
            _ => format!("{value:.*e}", (size.log10().floor() - finest) as usize),
        }
    }
}

pub struct Plot {
    pub axes: [Axis; 2],
    /// A dashed line to compare with.
    pub guide: Vec<Point>,
    pub lines: Vec<Vec<Point>>,
    pub dots: Vec<Point>,
}

impl Plot {
    /// The contents of an `svg` element. Points beyond the axes are left out.
    pub fn svg(self) -> String {
        let [x, y] = &self.axes;
        let placed = |points: &[Point]| -> Vec<Point> {
            let places = points.iter().map(|point| [x.place(point[0]), y.place(point[1])]);
            let within = places.filter(|place| place.iter().all(|along| (-1e-6..=1.0 + 1e-6).contains(along)));
            within.map(|place| place.map(|along| along.clamp(0.0, 1.0))).collect()
        };
        let mut series = vec![plot("").line(placed(&self.guide))];
        for line in &self.lines {
            // A line of one point would be invisible.
            series.push(if line.len() == 1 {
                plot("").scatter(placed(line))
            } else {
                plot("").line(thinned(placed(line)))
            });
        }
        series.push(plot("").scatter(placed(&self.dots)));
        let frame = poloto::frame()
            .with_viewbox(CANVAS)
            .with_tick_lines([true, true])
            .with_precision(1)
            .num_css_class(None)
            .build();
        frame
            .data(poloto::plots!(series, markers([0.0, 1.0], [0.0, 1.0])))
            .map_xticks(|_| TickDistribution::new(x.ticks()).with_tick_fmt(|&place| x.label(place)))
            .map_yticks(|_| TickDistribution::new(y.ticks()).with_tick_fmt(|&place| y.label(place)))
            .build_and_label(("", format!("{:.60}", x.name), format!("{:.44}", y.name)))
            .headless()
            .render_string()
            .expect("writing to memory does not fail")
    }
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
mod tests {
    use super::*;

    fn labels(scale: Scale, values: [f64; 2]) -> String {
        let axis = Axis::new("", scale, values);
        axis.ticks().into_iter().map(|place| axis.label(place)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(Scale::Linear, [0.0, 1.0]), "0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(Scale::Linear, [-3.0, 47.0]), "-10 0 10 20 30 40 50");
        assert_eq!(labels(Scale::Count, [1.0, 3.0]), "1 2 3");
        assert_eq!(labels(Scale::Logarithmic, [0.02, 30.0]), "0.01 0.1 1 10 100");
    }

    #[test]
    fn any_range_can_be_drawn() {
        let values = [0.0, 1.0, 1.0 + 1e-15, 1.0 + 1e-11, -1e-310, 1e-200, 1e299, f64::MIN, f64::INFINITY, f64::NAN];
        for scale in [Scale::Linear, Scale::Count, Scale::Logarithmic] {
            for ends in values.into_iter().flat_map(|a| values.map(|b| [a, b])) {
                let axis = Axis::new("", scale, ends);
                let svg =
                    Plot { axes: [axis.clone(), axis], guide: vec![], lines: vec![vec![ends; 2]], dots: vec![ends] }
                        .svg();
                assert!(!svg.contains("NaN") && svg.len() < 10_000, "{ends:?}");
            }
        }
    }
}
