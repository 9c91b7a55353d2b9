//! One problem on several counts of workers: its measures, its fits and its predictions.

use std::collections::BTreeMap;

use paceline_message::Message;
use serde::Serialize;

use super::law::{AMDAHL, Law, Observed, Term};
use super::{Question, Timing, verdict};
use crate::regression::{median, student};

/// A fall in worker-seconds by more than this factor, beyond the noise, is superlinear.
const SUPERLINEAR: f64 = 1.15;
/// How far any law may drift from the truth in each doubling beyond the measurements, in logarithms.
const DRIFT: f64 = 0.03;
/// How much more it may fall short once a cache has flattered the timings and hidden the overhead.
const DRIFT_AFTER_SUPERLINEAR: f64 = 0.55;
/// A prediction beyond this multiple of the most workers measured is far.
const FAR: f64 = 4.0;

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
    /// The best law, and then its rivals.
    #[serde(skip)]
    laws: Vec<Law>,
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
        let superlinear = gain > SUPERLINEAR + 3.0 * noise.map_or(0.0, |(noise, _)| noise);
        let from = if superlinear { peak } else { 0 };
        let mut laws = Law::ranked(Observed { points: &times[from..], noise }, question.weak);
        let law = laws.first()?.clone();
        laws.retain(|other| other.rivals(&law));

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
            fastest_workers: fastest(&law).filter(|_| !question.weak),
        };
        let (limit, verdict) = verdict::of(&points, &model, &law, question.cores);
        let (group, size) = (runs[0].group.clone(), runs[0].size);
        let mut series =
            Self { name: name(&runs[0]), group, size, points, model, predictions: Vec::new(), limit, verdict, laws };
        series.predictions = question.predict.iter().map(|&workers| series.predict(workers)).collect();
        warnings.extend(verdict::warnings(&series, noise.map(|(noise, _)| noise), question.cores));
        Some(series)
    }

    /// The time on any count of workers. Its interval covers the noise, the rival laws and the distance from the data.
    pub fn predict(&self, workers: u64) -> Prediction {
        let (first, last, count) = (&self.points[0], &self.points[self.points.len() - 1], workers as f64);
        let (law, is_fitted) = (&self.laws[0], workers >= self.model.fitted_from);
        let beyond = (count / last.workers as f64).log2().max(0.0);
        let below = (first.workers as f64 / count).log2().max(0.0);
        let by_law = |law: &Law| Some(law.seconds(count)).filter(|seconds| *seconds > 0.0);
        let (seconds, doubt) = match by_law(law).filter(|_| is_fitted || !self.model.superlinear) {
            Some(seconds) => (seconds, law.doubt(count)),
            None => (self.interpolate(count), law.spread.ln_1p().max(DRIFT_AFTER_SUPERLINEAR / 2.0)),
        };
        let doubt = doubt.hypot(DRIFT * (beyond + below));
        let rivals = || self.laws.iter().filter(|_| is_fitted).filter_map(by_law);
        let hidden = if self.model.superlinear { DRIFT_AFTER_SUPERLINEAR * beyond } else { 0.0 };
        let ratio = count / first.workers as f64;
        let speedup = first.seconds / seconds * if self.model.weak { ratio } else { 1.0 };
        Prediction {
            workers,
            seconds,
            low: rivals().fold(seconds * (-doubt).exp(), f64::min),
            high: rivals().fold(seconds * doubt.hypot(hidden).exp(), f64::max),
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

/// The points, and the pooled relative standard error of their medians with its degrees of freedom.
fn measure(counts: &BTreeMap<u64, Vec<&Timing>>, is_weak: bool) -> (Vec<Point>, Option<(f64, usize)>) {
    let variance = |runs: &[&Timing]| {
        let count = runs.len() as f64;
        let mean = runs.iter().map(|run| run.seconds.ln()).sum::<f64>() / count;
        let squares = runs.iter().map(|run| (run.seconds.ln() - mean).powi(2)).sum::<f64>();
        // A median varies more than a mean, unless it is the mean of two.
        (runs.len() > 1).then(|| squares / (count - 1.0) / count * if runs.len() > 2 { 1.4 } else { 1.0 })
    };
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
    let freedom: usize = counts.values().map(|runs| runs.len() - 1).sum();
    let pooled: f64 = counts.values().filter_map(|runs| Some(variance(runs)? * (runs.len() - 1) as f64)).sum();
    (counts.iter().map(point).collect(), (freedom > 0).then(|| ((pooled / freedom as f64).sqrt(), freedom)))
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

/// Where a growing overhead overtakes the gain.
fn fastest(law: &Law) -> Option<u64> {
    let coefficient = |wanted| law.terms.iter().position(|term| *term == wanted).map(|at| law.fit.coefficients[at]);
    let Some(divided) = coefficient(Term::Divided) else { return Some(law.origin as u64) };
    let turn = coefficient(Term::Linear).map(|linear| (divided / linear).sqrt());
    let turn = turn.or(coefficient(Term::Logarithmic).map(|logarithmic| divided * 2f64.ln() / logarithmic))?.max(1.0);
    Some(if law.seconds(turn.floor()) <= law.seconds(turn.ceil()) { turn.floor() } else { turn.ceil() } as u64)
}
