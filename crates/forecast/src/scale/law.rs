//! Laws of time against workers, and the choice among them.
//!
//! A law is a sum of terms with positive coefficients, so it cannot give a negative time. It is fitted to relative
//! errors, or else the slowest run would decide everything.

use crate::regression::{Fit, student};

/// Differences smaller than this share of a time are never evidence for another term.
const LEAST_NOISE: f64 = 0.003;
/// Unless the law then fits this well with a point to spare, which chance all but never brings about.
const EXACT: f64 = 1e-4;
/// The noise that is assumed where neither repeats nor residuals show it.
const ASSUMED_NOISE: f64 = 0.05;
/// What a term must gain in twice the log likelihood to be kept.
const PRICE_OF_A_TERM: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq)]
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
    /// Anything between those. Intervals allow for it, but it is never the law that is printed.
    Power(f64),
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
    pub fn at(self, workers: f64, origin: f64) -> f64 {
        match self {
            Divided => workers.recip(),
            Constant => 1.0,
            Surface => workers.sqrt().recip(),
            Logarithmic => (workers / origin).log2(),
            Root => workers.sqrt() - origin.sqrt(),
            Linear => workers - origin,
            Square => workers * workers - origin * origin,
            Power(power) => workers.powf(power) - if power > 0.0 { origin.powf(power) } else { 0.0 },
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
            Power(power) => format!("*p^{power}"),
        }
    }

    pub fn is_overhead(self) -> bool {
        !matches!(self, Divided | Constant)
    }

    pub fn grows(self) -> bool {
        self.at(2.0, 1.0) > self.at(1.0, 1.0)
    }
}

/// Serial work's share of the time that is lost against an ideal speed-up, from the fewest workers to the most.
pub fn serial_loss(terms: &[Term], coefficients: &[f64], origin: f64, [fewest, most]: [f64; 2]) -> f64 {
    let lost = |(term, value): (&Term, &f64)| value * (term.at(most, origin) - term.at(fewest, origin) * fewest / most);
    let parts = || terms.iter().zip(coefficients);
    parts().filter(|(term, _)| **term == Constant).map(lost).sum::<f64>() / parts().map(lost).sum::<f64>()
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
        let least = if misfit.is_some_and(|(misfit, _)| misfit < EXACT) { EXACT } else { LEAST_NOISE };
        let floor = noise.map_or(0.0, |(noise, _)| noise).max(least);
        // Amdahl's law is what people expect, so it wins a near tie.
        let price = PRICE_OF_A_TERM * terms.len() as f64 + f64::from(terms.iter().any(|term| term.is_overhead()));
        let score = count * (fit.residual / count + floor * floor).ln() + price;
        Some(Self { terms, origin, fit, spread, score })
    }

    /// The best of the laws that the timings allow.
    pub fn best(observed: Observed<'_>, is_weak: bool) -> Option<Self> {
        let points = observed.points;
        let has_slowed = points.iter().any(|(_, seconds)| *seconds < points[points.len() - 1].1);
        let is_supported = |terms: &[Term]| match terms {
            [Divided] | [Constant] | [Divided, Constant] => true,
            [.., Surface | Root | Square] => points.len() > terms.len(),
            // Three falling times cannot show that a fourth would rise.
            _ => is_weak || has_slowed || points.len() > terms.len().max(3),
        };
        let candidates = FALLING.iter().filter(|_| !is_weak).chain(LEVEL_OR_RISING).filter(|terms| is_supported(terms));
        let laws = candidates.filter_map(|terms| Self::fit(terms, observed));
        let laws = laws.filter(|law| law.fit.coefficients.iter().all(|coefficient| *coefficient > 0.0));
        laws.min_by(|a, b| a.score.total_cmp(&b.score))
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

    /// The count of workers on which a growing overhead overtakes the gain.
    pub fn fastest(&self) -> Option<u64> {
        let Some(divided) = self.coefficient(Divided) else { return Some(self.origin as u64) };
        let turn = self.coefficient(Linear).map(|linear| (divided / linear).sqrt());
        let turn =
            turn.or(self.coefficient(Logarithmic).map(|logarithmic| divided * 2f64.ln() / logarithmic))?.max(1.0);
        Some(if self.seconds(turn.floor()) <= self.seconds(turn.ceil()) { turn.floor() } else { turn.ceil() } as u64)
    }

    /// The greatest speed-up over this many workers that any number gives, if there is one.
    pub fn most_speedup(&self, baseline: f64) -> Option<f64> {
        let least = self.fastest().map(|workers| self.seconds(workers as f64)).or(self.coefficient(Constant))?;
        Some(self.seconds(baseline) / least)
    }

    fn coefficient(&self, wanted: Term) -> Option<f64> {
        self.terms.iter().position(|term| *term == wanted).map(|at| self.fit.coefficients[at])
    }

    fn row(&self, workers: f64) -> Vec<f64> {
        self.terms.iter().map(|term| term.at(workers, self.origin)).collect()
    }
}
