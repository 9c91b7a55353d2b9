//! One problem on several counts of workers: its measures, its fits and its predictions.

use std::collections::BTreeMap;

use paceline_message::Message;
use serde::Serialize;

use super::law::{AMDAHL, Law, Observed, Term};
use super::rivals::Rivals;
use super::{Question, Timing, verdict};
use crate::regression::{median, student};

/// A fall in worker-seconds by more than this factor, beyond the noise, is superlinear.
const SUPERLINEAR: f64 = 1.15;
/// What one run's noise is taken to add to that, where there are no repeats.
const UNREPEATED: f64 = 0.07;
/// The deviation of the logarithm of what no law foresees, for each doubling beyond the measurements.
pub(super) const DRIFT: f64 = 0.012;
/// The same where the timings are too few or too wild for the laws to be weighed.
const BLIND_DRIFT: f64 = 0.15;
/// How much more it may fall short once a cache has flattered the timings and hidden the overhead.
const DRIFT_AFTER_SUPERLINEAR: f64 = 0.55;
/// An interval reaches at least this share to each side of the printed law.
const LEAST_DOUBT: f64 = 0.001;
/// A prediction beyond this multiple of the most workers measured is far.
pub(super) const FAR: f64 = 4.0;

/// The timings of one problem. Every `low` and `high` bounds a 90% interval.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct Series {
    pub name: String,
    #[serde(skip)]
    pub group: String,
    pub size: Option<f64>,
    pub points: Vec<Point>,
    pub model: Model,
    pub predictions: Vec<Prediction>,
    pub limit: &'static str,
    pub verdict: String,
    #[serde(skip)]
    law: Law,
    #[serde(skip)]
    rivals: Option<Rivals>,
}

/// The runs on one count of workers.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct Point {
    pub workers: u64,
    pub runs: usize,
    pub seconds: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub speedup: f64,
    pub speedup_low: Option<f64>,
    pub speedup_high: Option<f64>,
    pub efficiency: f64,
    pub karp_flatt: Option<f64>,
    pub overhead_seconds: f64,
    pub communication: Option<f64>,
    pub waiting: Option<f64>,
}

/// The fits.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct Model {
    pub formula: String,
    pub fitted_from: u64,
    pub error: f64,
    pub weak: bool,
    pub superlinear: bool,
    pub parallel_fraction: f64,
    pub amdahl: Amdahl,
    pub gustafson: Gustafson,
    pub communication_overhead: f64,
    pub fastest_workers: Option<u64>,
    pub most_speedup: Option<f64>,
    /// Whether the law is Amdahl's, so that its bound is the one to show.
    #[serde(skip)]
    pub is_amdahls: bool,
}

/// Amdahl's law through all the points.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct Amdahl {
    pub serial_fraction: f64,
    pub low: f64,
    pub high: f64,
    pub most_speedup: Option<f64>,
}

/// Gustafson's law through all the points.
#[derive(Debug, Clone, Serialize)]
pub struct Gustafson {
    /// The s of speed-up = p - s(p - 1).
    pub serial_fraction: f64,
}

/// The time on a count of workers.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct Prediction {
    pub workers: u64,
    pub seconds: f64,
    pub low: f64,
    pub high: f64,
    pub speedup: f64,
    pub efficiency: f64,
    pub far: bool,
}

pub(super) fn name(run: &Timing) -> String {
    let parts = Some(run.group.clone()).filter(|group| !group.is_empty()).into_iter();
    parts.chain(run.size.map(|size| format!("size {size}"))).collect::<Vec<_>>().join(", ")
}

impl Series {
    /// `None` for fewer than two counts of workers.
    pub(super) fn of(runs: &[Timing], question: &Question, warnings: &mut Vec<Message>) -> Option<Self> {
        let mut counts: BTreeMap<u64, Vec<&Timing>> = BTreeMap::new();
        runs.iter().for_each(|run| counts.entry(run.workers).or_default().push(run));
        if counts.len() < 2 {
            return None;
        }
        let (points, noise) = measure(&counts, question.weak);
        let times: Vec<(f64, f64)> = points.iter().map(|point| (point.workers as f64, point.seconds)).collect();

        // Once the data fits in cache, the earlier timings describe another machine.
        let efficiency = |index: &usize| points[*index].efficiency;
        let peak = (0..points.len()).max_by(|a, b| efficiency(a).total_cmp(&efficiency(b)))?;
        let gain = efficiency(&peak) / (0..=peak).map(|index| efficiency(&index)).fold(1.0, f64::min);
        let superlinear = gain > SUPERLINEAR + noise.map_or(UNREPEATED, |(noise, _)| 3.0 * noise);
        let from = if superlinear { peak } else { 0 };
        let observed = Observed { points: &times[from..], noise };
        let (law, rivals) = (Law::best(observed, question.weak)?, Rivals::new(observed, question.weak));

        let last = &points[points.len() - 1];
        // Times that span many orders of magnitude leave one point with all the weight.
        let serial_fraction = last.karp_flatt.unwrap_or(1.0).clamp(0.0, 1.0);
        let unfitted = Amdahl { serial_fraction, low: 0.0, high: 1.0, most_speedup: None };
        let amdahl = amdahl(&times, noise, question.weak).unwrap_or(unfitted);
        let terms = law.terms.iter().zip(&law.fit.coefficients);
        let terms: Vec<String> =
            terms.map(|(term, value)| verdict::short(*value) + &term.spelling(law.origin)).collect();
        let fitted = law.share(last.workers as f64, Term::is_overhead);
        let model = Model {
            formula: terms.join(" + "),
            fitted_from: points[from].workers,
            error: (law.fit.residual / (points.len() - from) as f64).sqrt(),
            weak: question.weak,
            superlinear,
            parallel_fraction: 1.0 - amdahl.serial_fraction,
            amdahl,
            gustafson: gustafson(&points),
            communication_overhead: last.communication.map_or(fitted, |share| share + last.waiting.unwrap_or(0.0)),
            fastest_workers: law.fastest().filter(|_| !question.weak),
            most_speedup: law.most_speedup(times[0].0).filter(|_| !question.weak && !superlinear),
            is_amdahls: law.terms == AMDAHL,
        };
        let (limit, verdict) = verdict::of(&points, &model, (&law, rivals.as_ref()), question.cores);
        let (group, size) = (runs[0].group.clone(), runs[0].size);
        let mut series = Self {
            name: name(&runs[0]),
            group,
            size,
            points,
            model,
            predictions: Vec::new(),
            limit,
            verdict,
            law,
            rivals,
        };
        series.predictions = question.predict.iter().map(|&workers| series.predict(workers)).collect();
        warnings.extend(verdict::warnings(&series, noise.map(|(noise, _)| noise), question.cores));
        Some(series)
    }

    /// The time on any count of workers. Its interval covers the noise, the rival laws and the distance from the data.
    pub fn predict(&self, workers: u64) -> Prediction {
        let (first, last, count) = (&self.points[0], &self.points[self.points.len() - 1], workers as f64);
        let (law, is_fitted) = (&self.law, workers >= self.model.fitted_from || !self.model.superlinear);
        let beyond = (count / last.workers as f64).log2().max(0.0);
        let below = (first.workers as f64 / count).log2().max(0.0);
        let by_law = Some(law.seconds(count)).filter(|seconds| *seconds > 0.0 && is_fitted);
        let (seconds, doubt) = match by_law {
            Some(seconds) => (seconds, law.doubt(count)),
            None => (self.interpolate(count), law.spread.ln_1p().max(DRIFT_AFTER_SUPERLINEAR / 2.0)),
        };
        let is_checked = self.points.len() > 2 && self.rivals.is_some();
        let drift = if is_checked { DRIFT } else { BLIND_DRIFT } * (beyond + below);
        let weighed =
            self.rivals.as_ref().filter(|_| by_law.is_some()).and_then(|rivals| rivals.interval(count, drift));
        let width = doubt.hypot(student(usize::MAX) * drift).exp();
        let [low, high] = weighed.unwrap_or([seconds / width, seconds * width]);
        let hidden = if self.model.superlinear { DRIFT_AFTER_SUPERLINEAR * beyond } else { 0.0 };
        let ratio = count / first.workers as f64;
        let speedup = first.seconds / seconds * if self.model.weak { ratio } else { 1.0 };
        Prediction {
            workers,
            seconds,
            low: low.min(seconds * (1.0 - LEAST_DOUBT)),
            high: seconds * (high / seconds).ln().max(LEAST_DOUBT).hypot(hidden).exp(),
            speedup,
            efficiency: speedup / ratio,
            far: beyond.max(below) > FAR.log2(),
        }
    }

    /// Straight between the neighbouring points on logarithmic axes, and ideal below the first.
    fn interpolate(&self, workers: f64) -> f64 {
        let above = self.points.partition_point(|point| (point.workers as f64) < workers).min(self.points.len() - 1);
        let (a, b) = (&self.points[above.saturating_sub(1)], &self.points[above]);
        let slope = match above {
            0 if self.model.weak => 0.0,
            0 => -1.0,
            _ => (b.seconds / a.seconds).ln() / (b.workers as f64 / a.workers as f64).ln(),
        };
        a.seconds * (workers / a.workers as f64).powf(slope)
    }
}

/// That of the logarithm of the runs' median.
fn variance(runs: &[&Timing]) -> Option<f64> {
    let count = runs.len() as f64;
    let mean = runs.iter().map(|run| run.seconds.ln()).sum::<f64>() / count;
    let squares = runs.iter().map(|run| (run.seconds.ln() - mean).powi(2)).sum::<f64>();
    // A median varies more than a mean, unless it is the mean of two.
    (runs.len() > 1).then(|| squares / (count - 1.0) / count * if runs.len() > 2 { 1.4 } else { 1.0 })
}

/// The relative standard error of each case's median, with its degrees of freedom.
pub(super) fn pooled_noise<'a>(cases: impl Iterator<Item = &'a Vec<&'a Timing>> + Clone) -> Option<(f64, usize)> {
    let freedom: usize = cases.clone().map(|runs| runs.len() - 1).sum();
    let pooled: f64 = cases.filter_map(|runs| Some(variance(runs)? * (runs.len() - 1) as f64)).sum();
    (freedom > 0).then(|| ((pooled / freedom as f64).sqrt(), freedom))
}

/// The points, and their noise.
fn measure(counts: &BTreeMap<u64, Vec<&Timing>>, is_weak: bool) -> (Vec<Point>, Option<(f64, usize)>) {
    let seconds = |runs: &[&Timing]| median(runs.iter().map(|run| run.seconds));
    let (&fewest, baseline) = counts.first_key_value().expect("there are two counts");
    let point = |(&workers, runs): (&u64, &Vec<&Timing>)| {
        let (ratio, measured) = (workers as f64 / fewest as f64, seconds(runs));
        let ideal = seconds(baseline) / if is_weak { 1.0 } else { ratio };
        let speedup = ratio * ideal / measured;
        let width = variance(runs).map(|variance| (student(runs.len() - 1) * variance.sqrt()).exp());
        let both = variance(runs).zip(variance(baseline)).filter(|_| workers > fewest);
        let both = both.map(|(a, b)| (student(runs.len() + baseline.len() - 2) * (a + b).sqrt()).exp());
        let share =
            |of: fn(&Timing) -> Option<f64>| runs.iter().map(|run| of(run)).collect::<Option<Vec<_>>>().map(median);
        Point {
            workers,
            runs: runs.len(),
            seconds: measured,
            low: width.map(|width| measured / width),
            high: width.map(|width| measured * width),
            speedup,
            speedup_low: both.map(|width| speedup / width),
            speedup_high: both.map(|width| speedup * width),
            efficiency: speedup / ratio,
            karp_flatt: (workers > fewest).then(|| (1.0 / speedup - 1.0 / ratio) / (1.0 - 1.0 / ratio)),
            overhead_seconds: measured - ideal,
            communication: share(|run| run.exchanging),
            waiting: share(|run| run.waiting),
        }
    };
    (counts.iter().map(point).collect(), pooled_noise(counts.values()))
}

/// The serial fraction is the baseline's, as Karp-Flatt's is.
fn amdahl(times: &[(f64, f64)], noise: Option<(f64, usize)>, is_weak: bool) -> Option<Amdahl> {
    let relative = |&(workers, seconds): &(f64, f64)| {
        let ratio = workers / times[0].0;
        (ratio, if is_weak { seconds / ratio } else { seconds })
    };
    let law = Law::fit(AMDAHL, Observed { points: &times.iter().map(relative).collect::<Vec<_>>(), noise })?;
    let (divided, constant) = (law.fit.coefficients[0], law.fit.coefficients[1]);
    let total = divided + constant;
    let width = law.spread * law.fit.leverage(&[-constant / total / total, divided / total / total]).sqrt();
    let [low, serial_fraction, high] = [-width, 0.0, width].map(|step| (constant / total + step).clamp(0.0, 1.0));
    Some(Amdahl {
        serial_fraction,
        low,
        high,
        most_speedup: (serial_fraction > 1e-12).then(|| serial_fraction.recip()),
    })
}

fn gustafson(points: &[Point]) -> Gustafson {
    let (mut products, mut squares) = (0.0, 0.0);
    for point in points {
        let ratio = point.workers as f64 / points[0].workers as f64;
        products += (ratio - 1.0) * (ratio - point.speedup);
        squares += (ratio - 1.0) * (ratio - 1.0);
    }
    Gustafson { serial_fraction: (products / squares).clamp(0.0, 1.0) }
}
