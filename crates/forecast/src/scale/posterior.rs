//! What timings leave open: the law, its coefficients and the noise, as weighted draws.
//!
//! An interval from the best law alone is far too narrow, since a term that is too small to be seen in the timings may rule
//! beyond them. So every law that is tried keeps the weight that Bayes's rule gives it. Each is linear, so its coefficients
//! can be drawn from their exact distribution under a flat prior, and weighted by the real one.

use std::sync::LazyLock;

use paceline_runtime::random::Stream;

use crate::regression::Fit;

pub const MOST_TERMS: usize = 4;
const DRAWS: usize = 160;

/// The noises that are considered, as the logarithm of the least, the step, and their number.
const NOISES: (f64, f64, usize) = (-9.0, 0.2, 46);
/// The mean and deviation of the logarithm of the noise, before any timing: about 2.5%.
const USUAL_NOISE: (f64, f64) = (-3.7, 1.2);
/// The chance that the timings miss their law by more than their repeats differ.
const ROUGH: f64 = 0.15;
/// A term's greatest share of a measured time is as likely in any factor of two above this as in any other.
const LEAST_SHARE: f64 = 0.01;

/// The same normal numbers serve every law: one for each term, one for a new run's noise, and one for drift.
static BELLS: LazyLock<Vec<[f64; MOST_TERMS + 2]>> = LazyLock::new(|| {
    let stream = Stream::new(0, 0, "coefficients");
    let bell = |draw: usize, at: usize| stream.bell((8 * (draw / 2) + at) as u64) * [1.0, -1.0][draw % 2];
    (0..DRAWS).map(|draw| std::array::from_fn(|at| bell(draw, at))).collect()
});

/// A law to weigh.
pub struct Candidate {
    /// For each timing, each term over the measured time.
    pub rows: Vec<Vec<f64>>,
    /// Its chance before any timing, up to a common factor.
    pub prior: f64,
}

#[derive(Debug, Clone)]
struct Draw {
    law: usize,
    coefficients: [f64; MOST_TERMS],
    noise: f64,
    drift: f64,
    weight: f64,
}

#[derive(Debug, Clone)]
pub struct Posterior(Vec<Draw>);

impl Posterior {
    /// `repeats` is the relative standard error that they show, and its degrees of freedom. `None` if no law fits with
    /// positive coefficients.
    pub fn new(candidates: &[Candidate], repeats: Option<(f64, usize)>) -> Option<Self> {
        let (noises, mut draws) = (noises(repeats), Vec::new());
        for (law, Candidate { rows, prior }) in candidates.iter().enumerate() {
            let Some(fit) = Fit::new(rows, &vec![1.0; rows.len()]) else { continue };
            let (terms, scatter) = (fit.coefficients.len(), fit.scatter());
            let likelihood = |&(noise, prior): &(f64, f64)| {
                let spare = rows.len() as f64 - terms as f64;
                prior - spare * (noise * std::f64::consts::TAU.sqrt()).ln() - fit.residual / (2.0 * noise * noise)
            };
            let (chances, evidence) = normalised(noises.iter().map(likelihood).collect());
            let evidence = evidence + prior.ln() + (0..terms).map(|term| scatter[term][term].ln()).sum::<f64>();
            let reach: Vec<f64> = (0..terms).map(|term| rows.iter().map(|row| row[term]).fold(0.0, f64::max)).collect();
            let (mut at, mut below) = (0, chances[0]);
            for (index, bells) in BELLS.iter().enumerate() {
                while below * (DRAWS as f64) < index as f64 + 0.5 && at + 1 < chances.len() {
                    (at, below) = (at + 1, below + chances[at + 1]);
                }
                let (noise, mut coefficients, mut density) = (noises[at].0, [0.0; MOST_TERMS], 1.0);
                for term in 0..terms {
                    let step: f64 = scatter[term].iter().zip(bells).map(|(scale, bell)| scale * bell).sum();
                    coefficients[term] = fit.coefficients[term] + noise * step;
                    let share = coefficients[term] * reach[term];
                    density *= f64::from(share > 0.0) * reach[term] / (share + LEAST_SHARE) / (1.0 / LEAST_SHARE).ln();
                }
                let (noise, drift, weight) =
                    (noise * bells[MOST_TERMS], bells[MOST_TERMS + 1], evidence + density.ln());
                draws.extend(weight.is_finite().then_some(Draw { law, coefficients, noise, drift, weight }));
            }
        }
        let (weights, _) = normalised(draws.iter().map(|draw| draw.weight).collect());
        draws.iter_mut().zip(weights).for_each(|(draw, weight)| draw.weight = weight);
        draws.retain(|draw| draw.weight > 1e-6);
        // A handful of draws cannot show a spread.
        let effective = draws.iter().map(|draw| draw.weight * draw.weight).sum::<f64>().recip();
        (!draws.is_empty() && effective >= 10.0).then_some(Self(draws))
    }

    /// The 90% interval of a new measurement. `rows` has each law's terms there, and `drift` is the deviation of the
    /// logarithm of what no law foresees.
    pub fn interval(&self, rows: &[Vec<f64>], drift: f64) -> Option<[f64; 2]> {
        let time = |draw: &Draw| {
            let seconds: f64 = rows[draw.law].iter().zip(draw.coefficients).map(|(term, value)| term * value).sum();
            (seconds > 0.0).then(|| (seconds * (draw.noise + drift * draw.drift).exp(), draw.weight))
        };
        let mut times: Vec<(f64, f64)> = self.0.iter().filter_map(time).collect();
        times.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = times.iter().map(|(_, weight)| weight).sum();
        let quantile = |share: f64| {
            let mut below = 0.0;
            let has_reached = |(_, weight): &&(f64, f64)| {
                below += weight;
                below >= share * total
            };
            times.iter().find(has_reached).map(|(seconds, _)| *seconds)
        };
        Some([quantile(0.05)?, quantile(0.95)?])
    }

    /// The chance that something holds of the law and its coefficients.
    pub fn chance(&self, holds: impl Fn(usize, &[f64]) -> bool) -> f64 {
        self.0.iter().filter(|draw| holds(draw.law, &draw.coefficients)).fold(0.0, |sum, draw| sum + draw.weight)
    }
}

/// Each noise, and the logarithm of its chance given the repeats.
fn noises(repeats: Option<(f64, usize)>) -> Vec<(f64, f64)> {
    let logarithms = || (0..NOISES.2).map(|step| NOISES.0 + NOISES.1 * step as f64);
    let usual = |logarithm: f64| -((logarithm - USUAL_NOISE.0) / USUAL_NOISE.1).powi(2) / 2.0;
    let (error, freedom) = repeats.map_or((0.0, 0.0), |(error, freedom)| (error, freedom.min(50) as f64));
    let shown = |logarithm: f64| usual(logarithm) - freedom * (logarithm + (error / logarithm.exp()).powi(2) / 2.0);
    let rough = |logarithm: f64| usual(logarithm) - if logarithm.exp() < error { 50.0 } else { 0.0 };
    let [shown, rough] = [&shown as &dyn Fn(f64) -> f64, &rough].map(|of| normalised(logarithms().map(of).collect()).0);
    let chances = shown.into_iter().zip(rough).map(|(shown, rough)| ((1.0 - ROUGH) * shown + ROUGH * rough).ln());
    logarithms().map(f64::exp).zip(chances).collect()
}

/// Shares of a whole from their logarithms, and the logarithm of the whole.
fn normalised(mut logarithms: Vec<f64>) -> (Vec<f64>, f64) {
    let most = logarithms.iter().copied().fold(f64::MIN, f64::max);
    logarithms.iter_mut().for_each(|value| *value = (*value - most).exp());
    let total: f64 = logarithms.iter().sum();
    logarithms.iter_mut().for_each(|value| *value /= total);
    (logarithms, most + total.ln())
}
