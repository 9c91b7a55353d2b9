//! Laws of time against workers, and the choice among them.
//!
//! A law is a sum of terms with positive coefficients, so it cannot give a negative time. It is fitted to relative
//! errors, or else the slowest run would decide everything.

use crate::regression::{Fit, student};

/// Differences smaller than this share of a time are never evidence for another term.
const LEAST_NOISE: f64 = 0.003;
/// The noise that is assumed where neither repeats nor residuals show it.
const ASSUMED_NOISE: f64 = 0.05;
/// What a term must gain in twice the log likelihood to be kept.
const PRICE_OF_A_TERM: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Term {
    /// Work that divides evenly.
    Divided,
    /// Work that does not.
    Constant,
    /// The halo of a divided grid, which shrinks more slowly than its inside.
    Surface,
    /// Collectives over a tree.
    Logarithmic,
    /// Exchanges with the neighbours on a mesh.
    Root,
    /// Exchanges with every other worker, or contention. In weak scaling, serial work that grows with the problem.
    Linear,
    /// Exchanges between all pairs, through one place.
    Square,
}

use Term::*;

pub const AMDAHL: &[Term] = &[Divided, Constant];
const FALLING: &[&[Term]] = &[
    &[Divided],
    AMDAHL,
    &[Divided, Surface],
    &[Divided, Logarithmic],
    &[Divided, Linear],
    &[Divided, Constant, Logarithmic],
    &[Divided, Constant, Linear],
];
/// For weak scaling, and for any time that does not fall.
const LEVEL_OR_RISING: &[&[Term]] = &[
    &[Constant],
    &[Constant, Linear],
    &[Constant, Logarithmic],
    &[Constant, Root],
    &[Constant, Square],
    &[Constant, Linear, Square],
];

impl Term {
    /// One that grows is 0 at `origin`.
    fn at(self, workers: f64, origin: f64) -> f64 {
        match self {
            Divided => workers.recip(),
            Constant => 1.0,
            Surface => workers.sqrt().recip(),
            Logarithmic => (workers / origin).log2(),
            Root => workers.sqrt() - origin.sqrt(),
            Linear => workers - origin,
            Square => workers * workers - origin * origin,
        }
    }

    pub fn spelling(self, origin: f64) -> String {
        match self {
            Divided => "/p".into(),
            Constant => String::new(),
            Surface => "/sqrt(p)".into(),
            Logarithmic if origin == 1.0 => "*log2(p)".into(),
            Logarithmic => format!("*log2(p/{origin})"),
            Root => format!("*(sqrt(p)-sqrt({origin}))"),
            Linear => format!("*(p-{origin})"),
            Square => format!("*(p^2-{origin}^2)"),
        }
    }

    pub fn is_overhead(self) -> bool {
        !matches!(self, Divided | Constant)
    }
}

/// Workers and seconds, and what repeats show of the noise: a relative standard error and its degrees of freedom.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub points: &'a [(f64, f64)],
    pub noise: Option<(f64, usize)>,
}

#[derive(Debug, Clone)]
pub struct Law {
    pub terms: &'static [Term],
    pub origin: f64,
    pub fit: Fit,
    /// The half-width of one observation's 90% interval, as a share of it.
    pub spread: f64,
    /// Lower is better.
    score: f64,
}

impl Law {
    /// Its coefficients may have any sign.
    pub fn fit(terms: &'static [Term], Observed { points, noise }: Observed<'_>) -> Option<Self> {
        let origin = if terms.contains(&Divided) { 1.0 } else { points.first()?.0 };
        let row =
            |&(workers, seconds): &(f64, f64)| terms.iter().map(|term| term.at(workers, origin) / seconds).collect();
        let fit = Fit::new(&points.iter().map(row).collect::<Vec<_>>(), &vec![1.0; points.len()])?;
        let (count, freedom) = (points.len() as f64, points.len().checked_sub(terms.len())?);
        let misfit = (freedom > 0).then(|| ((fit.residual / freedom as f64).sqrt(), freedom));
        let spread = match (misfit, noise) {
            (Some((misfit, freedom)), Some((noise, more))) => misfit.max(noise) * student(freedom + more.min(freedom)),
            (Some((error, freedom)), None) | (None, Some((error, freedom))) => error * student(freedom),
            (None, None) => ASSUMED_NOISE * student(usize::MAX),
        };
        let floor = noise.map_or(0.0, |(noise, _)| noise).max(LEAST_NOISE);
        // Amdahl's law is what people expect, so it wins a near tie.
        let price = PRICE_OF_A_TERM * terms.len() as f64 + f64::from(terms.iter().any(|term| term.is_overhead()));
        let score = count * (fit.residual / count + floor * floor).ln() + price;
        Some(Self { terms, origin, fit, spread, score })
    }

    /// The laws that the timings allow, from the best. There is at least one.
    pub fn ranked(observed: Observed<'_>, is_weak: bool) -> Vec<Self> {
        let points = observed.points;
        let has_slowed = points.iter().any(|(_, seconds)| *seconds < points[points.len() - 1].1);
        let is_supported = |terms: &[Term]| match terms {
            [Divided] | [Constant] | [Divided, Constant] => true,
            [.., Surface | Root | Square] => points.len() > terms.len(),
            // Three falling times cannot show that a fourth would rise.
            _ => is_weak || has_slowed || points.len() > terms.len().max(3),
        };
        let candidates = FALLING.iter().filter(|_| !is_weak).chain(LEVEL_OR_RISING).filter(|terms| is_supported(terms));
        let mut laws: Vec<Self> = candidates.filter_map(|terms| Self::fit(terms, observed)).collect();
        laws.retain(|law| law.fit.coefficients.iter().all(|coefficient| *coefficient > 0.0));
        laws.sort_by(|a, b| a.score.total_cmp(&b.score));
        laws
    }

    pub fn seconds(&self, workers: f64) -> f64 {
        self.fit.at(&self.row(workers))
    }

    /// The share of the time that the chosen terms take.
    pub fn share(&self, workers: f64, chosen: impl Fn(Term) -> bool) -> f64 {
        let parts = self.terms.iter().zip(&self.fit.coefficients).filter(|(term, _)| chosen(**term));
        parts.fold(0.0, |sum, (term, coefficient)| sum + coefficient * term.at(workers, self.origin))
            / self.seconds(workers)
    }

    /// The half-width of a new measurement's interval, in logarithms.
    pub fn doubt(&self, workers: f64) -> f64 {
        (self.spread * (1.0 + self.fit.leverage(&self.row(workers)) / self.seconds(workers).powi(2)).sqrt()).ln_1p()
    }

    /// Whether the timings leave this law in the running beside the best.
    pub fn rivals(&self, best: &Self) -> bool {
        self.score < best.score + PRICE_OF_A_TERM
    }

    fn row(&self, workers: f64) -> Vec<f64> {
        self.terms.iter().map(|term| term.at(workers, self.origin)).collect()
    }
}
