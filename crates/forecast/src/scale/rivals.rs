//! Every law of time against workers that a series might follow, weighed by its timings.
//!
//! The family is wider than that from which one law is chosen and printed, since real programs fall between its members.

use super::law::{Observed, Term, serial_loss};
use super::posterior::{Candidate, Posterior};

use Term::*;

/// Each part of a falling law, with its chance before any timing.
const WORK: [(Term, f64); 4] = [(Divided, 0.76), (Power(-0.92), 0.08), (Power(-0.85), 0.08), (Power(-0.78), 0.08)];
const SERIAL: [(Option<Term>, f64); 2] = [(Some(Constant), 0.7), (None, 0.3)];
const OVERHEAD: [(Option<Term>, f64); 10] = [
    (None, 0.3),
    (Some(Power(-2.0 / 3.0)), 0.03),
    (Some(Surface), 0.06),
    (Some(Power(-1.0 / 3.0)), 0.03),
    (Some(Logarithmic), 0.13),
    (Some(Power(0.25)), 0.04),
    (Some(Root), 0.07),
    (Some(Linear), 0.26),
    (Some(Power(1.4)), 0.04),
    (Some(Square), 0.04),
];
const RISING: [(&[Term], f64); 10] = [
    (&[Constant], 0.15),
    (&[Constant, Logarithmic], 0.25),
    (&[Constant, Power(0.25)], 0.05),
    (&[Constant, Root], 0.1),
    (&[Constant, Power(0.75)], 0.05),
    (&[Constant, Linear], 0.2),
    (&[Constant, Power(1.4)], 0.04),
    (&[Constant, Square], 0.04),
    (&[Constant, Logarithmic, Linear], 0.08),
    (&[Constant, Linear, Square], 0.04),
];

#[derive(Debug, Clone)]
pub struct Rivals {
    /// Each one's terms, and where those that grow are 0.
    laws: Vec<(Vec<Term>, f64)>,
    posterior: Posterior,
}

impl Rivals {
    pub fn new(Observed { points, noise }: Observed<'_>, is_weak: bool) -> Option<Self> {
        let mut all: Vec<(Vec<Term>, f64, f64)> = Vec::new();
        for (work, first) in WORK.into_iter().filter(|_| !is_weak) {
            for (serial, second) in SERIAL {
                let law = |(overhead, third): (Option<Term>, f64)| {
                    ([Some(work), serial, overhead].into_iter().flatten().collect(), 1.0, first * second * third)
                };
                all.extend(OVERHEAD.map(law));
            }
        }
        all.extend(RISING.map(|(terms, prior)| (terms.to_vec(), points[0].0, 0.1 * prior)));
        all.retain(|(terms, ..)| terms.len() <= points.len());
        let candidate = |(terms, origin, prior): &(Vec<Term>, f64, f64)| {
            let row = |&(workers, seconds): &(f64, f64)| {
                terms.iter().map(|term| term.at(workers, *origin) / seconds).collect()
            };
            Candidate { rows: points.iter().map(row).collect(), prior: *prior }
        };
        let posterior = Posterior::new(&Vec::from_iter(all.iter().map(candidate)), noise)?;
        Some(Self { laws: all.into_iter().map(|(terms, origin, _)| (terms, origin)).collect(), posterior })
    }

    /// See [`Posterior::interval`].
    pub fn interval(&self, workers: f64, drift: f64) -> Option<[f64; 2]> {
        let row = |(terms, origin): &(Vec<Term>, f64)| terms.iter().map(|term| term.at(workers, *origin)).collect();
        self.posterior.interval(&Vec::from_iter(self.laws.iter().map(row)), drift)
    }

    /// The chance that serial work, and not overhead, is most of what was lost between these counts of workers.
    pub fn is_serial(&self, counts: [f64; 2]) -> f64 {
        self.posterior.chance(|law, values| serial_loss(&self.laws[law].0, values, self.laws[law].1, counts) > 0.5)
    }

    /// The chance that the time is least somewhere between these counts of workers.
    pub fn turns_between(&self, [fewer, more]: [f64; 2]) -> f64 {
        self.posterior.chance(|law, values| {
            let (terms, origin) = &self.laws[law];
            let time = |workers: f64| {
                terms.iter().zip(values).map(|(term, value)| value * term.at(workers, *origin)).sum::<f64>()
            };
            let rises = |workers: f64| time(1.01 * workers) > time(workers);
            (fewer <= 1.0 || !rises(fewer)) && rises(more)
        })
    }

    /// The chance that a growing overhead takes over a quarter of the time on this many workers.
    pub fn has_grown(&self, workers: f64) -> f64 {
        self.posterior.chance(|law, values| {
            let (terms, origin) = &self.laws[law];
            let part = |(term, value): (&Term, &f64)| {
                value * term.at(workers, *origin) * if term.grows() { 3.0 } else { -1.0 }
            };
            terms.iter().zip(values).map(part).sum::<f64>() > 0.0
        })
    }
}
