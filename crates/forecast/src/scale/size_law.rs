//! One law of time in both size and workers, which predicts sizes that were not run.
//!
//! A term is a power of the size, perhaps times its logarithm, times a shape in the workers. There are too many sums of
//! such terms to try all, so the best of each length are extended by one term.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::posterior::{Candidate, MOST_TERMS, Posterior};
use super::series::{DRIFT, FAR, pooled_noise};
use super::verdict::short;
use super::{Question, Timing};
use crate::regression::{Fit, median, student};

/// A factor of a term: its spelling, its power, its power of the logarithm, and how usual it is.
type Shape = (&'static str, f64, i32, f64);

const SIZES: [Shape; 13] = [
    ("", 0.0, 0, 1.0),
    ("*log2(n)", 0.0, 1, 0.05),
    ("*n^(1/3)", 1.0 / 3.0, 0, 0.05),
    ("*sqrt(n)", 0.5, 0, 0.2),
    ("*n^(2/3)", 2.0 / 3.0, 0, 0.2),
    ("*n", 1.0, 0, 1.0),
    ("*n*log2(n)", 1.0, 1, 0.4),
    ("*n^1.25", 1.25, 0, 0.05),
    ("*n^1.5", 1.5, 0, 0.15),
    ("*n^1.75", 1.75, 0, 0.03),
    ("*n^2", 2.0, 0, 0.4),
    ("*n^2.5", 2.5, 0, 0.03),
    ("*n^3", 3.0, 0, 0.2),
];
const WORKERS: [Shape; 9] = [
    ("/p", -1.0, 0, 1.0),
    ("/p^(2/3)", -2.0 / 3.0, 0, 0.1),
    ("/sqrt(p)", -0.5, 0, 0.2),
    ("", 0.0, 0, 1.0),
    ("*log2(p)", 0.0, 1, 0.5),
    ("*log2(p)^2", 0.0, 2, 0.05),
    ("*sqrt(p)", 0.5, 0, 0.2),
    ("*p", 1.0, 0, 0.5),
    ("*p^2", 2.0, 0, 0.05),
];
/// How many laws of each length are extended, and weighed for the intervals.
const BEAM: usize = 24;
/// A term's chance, beside how usual its shapes are.
const TERM: f64 = 0.15;
/// Differences smaller than this share of a time are never evidence for another term.
const LEAST_NOISE: f64 = 0.002;
/// The ratio of the variance between counts of workers to that within them, from which it is no chance.
const CLEAR_QUIRKS: f64 = 8.0;

/// The law of one group of series.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct SizeLaw {
    pub name: String,
    pub formula: String,
    pub error: f64,
    pub predictions: Vec<SizePrediction>,
}

/// The time of a size on a count of workers, with its 90% interval.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/scaling.md defines the fields, which are the JSON keys")]
pub struct SizePrediction {
    pub size: f64,
    pub workers: u64,
    pub seconds: f64,
    pub low: f64,
    pub high: f64,
    pub far: bool,
}

/// Places in [`SIZES`] and [`WORKERS`].
type Terms = Vec<(usize, usize)>;

struct Fitted {
    terms: Terms,
    fit: Fit,
    /// Lower is better.
    score: f64,
}

/// The laws that some timings allow, from the best.
struct Laws {
    all: Vec<Fitted>,
    posterior: Option<Posterior>,
    /// The best one's root mean square miss, and its degrees of freedom.
    error: f64,
    spare: usize,
}

fn row(terms: &Terms, size: f64, workers: f64) -> Vec<f64> {
    let at = |(_, power, logarithms, _): Shape, value: f64| value.powf(power) * value.log2().max(0.0).powi(logarithms);
    terms.iter().map(|&(of_size, of_workers)| at(SIZES[of_size], size) * at(WORKERS[of_workers], workers)).collect()
}

fn prior(terms: &Terms) -> f64 {
    terms.iter().map(|&(size, workers)| TERM * SIZES[size].3 * WORKERS[workers].3).product()
}

impl SizeLaw {
    /// `None` unless the runs, which are of one group, have several sizes and several counts of workers.
    pub(super) fn of(runs: &[Timing], question: &Question) -> Option<Self> {
        let mut cases: BTreeMap<(u64, u64), Vec<&Timing>> = BTreeMap::new();
        for run in runs {
            run.size.into_iter().for_each(|size| cases.entry((size.to_bits(), run.workers)).or_default().push(run));
        }
        let (sizes, counts): (BTreeSet<u64>, BTreeSet<u64>) = cases.keys().copied().unzip();
        if sizes.len() < 2 || counts.len() < 2 || cases.len() < 4 {
            return None;
        }
        let point = |(&(size, workers), runs): (&(u64, u64), &Vec<&Timing>)| {
            [f64::from_bits(size), workers as f64, median(runs.iter().map(|run| run.seconds))]
        };
        let (points, noise): (Vec<[f64; 3]>, _) = (cases.iter().map(point).collect(), pooled_noise(cases.values()));
        // Workers that are asked about without a size are asked about on each that was measured.
        let measured = sizes.iter().map(|&size| f64::from_bits(size)).filter(|_| !question.predict.is_empty());
        let sizes: Vec<f64> = if question.sizes.is_empty() { measured.collect() } else { question.sizes.clone() };
        let is_asked = !sizes.is_empty();
        let laws = Laws::new(&points, noise, is_asked)?;
        let (Fitted { terms, fit, .. }, quirks) = (&laws.all[0], laws.quirks(&points));
        let evened = points
            .iter()
            .map(|&[size, workers, seconds]| Some([size, workers, seconds / quirks.get(&(workers as u64))?]));
        let evened =
            evened.collect::<Option<Vec<_>>>().filter(|_| is_asked).and_then(|points| Laws::new(&points, noise, true));
        let predict = |size: f64, workers: u64| {
            let doublings = |side: usize, value: f64| {
                let [above, below] = [1.0, -1.0].map(|sign| {
                    points.iter().map(|point| sign * (value / point[side]).log2()).fold(f64::MAX, f64::min)
                });
                above.max(below).max(0.0)
            };
            let beyond = [doublings(0, size), doublings(1, workers as f64)];
            let (laws, factor) = evened.as_ref().zip(quirks.get(&workers)).unwrap_or((&laws, &1.0));
            let [seconds, low, high] =
                laws.predict(size, workers as f64, DRIFT * beyond[0].hypot(beyond[1])).map(|time| time * factor);
            let far = beyond[0].max(beyond[1]) > FAR.log2();
            SizePrediction { size, workers, seconds, low, high, far }
        };
        let counts = if question.predict.is_empty() { Vec::from_iter(counts) } else { question.predict.clone() };
        let asked = sizes.iter().flat_map(|&size| counts.iter().map(move |&workers| (size, workers)));
        let spelled = terms.iter().zip(&fit.coefficients);
        let spelled = spelled.map(|(&(size, workers), value)| short(*value) + SIZES[size].0 + WORKERS[workers].0);
        Some(Self {
            name: runs[0].group.clone(),
            formula: Vec::from_iter(spelled).join(" + "),
            error: laws.error,
            predictions: asked.map(|(size, workers)| predict(size, workers)).collect(),
        })
    }
}

impl Laws {
    fn new(points: &[[f64; 3]], noise: Option<(f64, usize)>, has_intervals: bool) -> Option<Self> {
        let mut all = search(points, noise.map_or(0.0, |(noise, _)| noise).max(LEAST_NOISE));
        all.sort_by(|a, b| a.score.total_cmp(&b.score));
        let (error, spare) =
            ((all.first()?.fit.residual / points.len() as f64).sqrt(), points.len() - all[0].terms.len());
        let candidate = |law: &Fitted| Candidate { rows: relative(&law.terms, points), prior: prior(&law.terms) };
        let posterior =
            has_intervals.then(|| Posterior::new(&Vec::from_iter(all.iter().map(candidate)), noise)).flatten();
        Some(Self { all, posterior, error, spare })
    }

    /// The best law's time, and the ends of its interval.
    fn predict(&self, size: f64, workers: f64, drift: f64) -> [f64; 3] {
        let rows = Vec::from_iter(self.all.iter().map(|law| row(&law.terms, size, workers)));
        let (seconds, width) =
            (self.all[0].fit.at(&rows[0]), (student(self.spare) * (2.0 * self.error).hypot(3.0 * drift)).exp());
        let interval = self.posterior.as_ref().and_then(|posterior| posterior.interval(&rows, drift));
        let [low, high] = interval.unwrap_or([seconds / width, seconds * width]);
        [seconds, low.min(seconds), high.max(seconds)]
    }

    /// The factor by which each count of workers misses the best law, if it does so alike on every size. A node's edge or a
    /// change of algorithm makes such steps, and they hold for other sizes too.
    fn quirks(&self, points: &[[f64; 3]]) -> BTreeMap<u64, f64> {
        let (Fitted { terms, fit, .. }, mut misses) = (&self.all[0], BTreeMap::<u64, Vec<f64>>::new());
        for &[size, workers, seconds] in points {
            misses.entry(workers as u64).or_default().push((seconds / fit.at(&row(terms, size, workers))).ln());
        }
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let shared: f64 = misses.values().map(|values| values.len() as f64 * mean(values).powi(2)).sum();
        let rest = misses.values().flatten().map(|miss| miss * miss).sum::<f64>() - shared;
        let is_clear = misses.values().all(|values| values.len() >= 3)
            && self.error > LEAST_NOISE
            && shared / misses.len() as f64 > CLEAR_QUIRKS * rest / (points.len() - misses.len()) as f64;
        misses.iter().filter(|_| is_clear).map(|(&workers, values)| (workers, mean(values).exp())).collect()
    }
}

fn relative(terms: &Terms, points: &[[f64; 3]]) -> Vec<Vec<f64>> {
    let of =
        |&[size, workers, seconds]: &[f64; 3]| row(terms, size, workers).iter().map(|term| term / seconds).collect();
    points.iter().map(of).collect()
}

/// The best laws of each length whose coefficients are positive.
fn search(points: &[[f64; 3]], floor: f64) -> Vec<Fitted> {
    let all: Terms = (0..SIZES.len()).flat_map(|size| (0..WORKERS.len()).map(move |workers| (size, workers))).collect();
    let (table, count, ones) = (relative(&all, points), points.len() as f64, vec![1.0; points.len()]);
    let fitted = |terms: Terms| {
        let pick = |row: &Vec<f64>| terms.iter().map(|(size, workers)| row[size * WORKERS.len() + workers]).collect();
        let fit = Fit::new(&Vec::from_iter(table.iter().map(pick)), &ones)?;
        let price = terms.len() as f64 * count.ln() - 2.0 * prior(&terms).ln();
        let score = count * (fit.residual / count + floor * floor / 4.0).ln() + price;
        (fit.coefficients.iter().all(|value| *value > 0.0) && score.is_finite()).then_some(Fitted { terms, fit, score })
    };
    let best = |sums: BTreeSet<Terms>| {
        let mut laws: Vec<Fitted> = sums.into_iter().filter_map(fitted).collect();
        laws.sort_by(|a, b| a.score.total_cmp(&b.score));
        laws.truncate(BEAM);
        laws
    };
    let extended = |sums: Vec<Terms>| {
        let with = |start: &Terms, term| Vec::from_iter(start.iter().copied().chain([term]).collect::<BTreeSet<_>>());
        let longer = sums
            .iter()
            .flat_map(|start| all.iter().filter(|term| !start.contains(term)).map(|&term| with(start, term)));
        longer.collect::<BTreeSet<Terms>>()
    };
    let (mut kept, mut starts) = (Vec::new(), vec![Terms::new()]);
    for length in 1..=MOST_TERMS.min(points.len() - 1) {
        let mut laws = best(extended(starts));
        // A term that stood in for two is wrong once one of them is there, so each is exchanged in turn.
        for _ in (0..2).filter(|_| length > 1) {
            let without = |law: &Fitted, at: usize| [&law.terms[..at], &law.terms[at + 1..]].concat();
            let shorter = laws.iter().take(4).flat_map(|law| (0..length).map(|at| without(law, at))).collect();
            laws = best(extended(shorter).into_iter().chain(laws.into_iter().map(|law| law.terms)).collect());
        }
        starts = laws.iter().map(|law| law.terms.clone()).collect();
        kept.extend(laws);
    }
    kept
}
