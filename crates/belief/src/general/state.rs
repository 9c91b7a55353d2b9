//! A factor graph's messages, and the two rules that update them.
//!
//! A *message* runs from a factor to a variable, and a *cavity* the other way: it is the variable's belief without that
//! factor's message. A variable's messages lie together, and its cavities at the same places in another array.

use std::borrow::Cow;
use std::ops::Range;

use crate::factors::{greatest, log_of, weight_of};
use crate::partition::Groups;
use crate::{Error, Evidence, FactorGraph, Messages, Result};

/// The least weight that is not zero. The product of two does not underflow, so a zero is always a deduction.
const FLOOR: f64 = 1e-150;

/// What does not change during a run.
pub struct Wiring<'a> {
    pub graph: &'a FactorGraph,
    /// Each variable's links.
    pub links: Groups,
    /// Each link's factor.
    pub factor_of: Vec<u32>,
    /// Where each variable's messages begin.
    pub starts: Vec<usize>,
    /// Where each link's message begins.
    places: Vec<usize>,
    /// With the evidence, and with 1 as each variable's greatest.
    pub priors: Vec<f64>,
    pub log_priors: Vec<f64>,
    pub log_scale: f64,
    tables: Cow<'a, [f64]>,
    maximise: bool,
}

pub struct State {
    pub messages: Vec<f64>,
    pub cavities: Vec<f64>,
    pub beliefs: Vec<f64>,
}

/// One thread's room to work.
#[derive(Default)]
pub struct Scratch {
    table: Vec<f64>,
    next: Vec<f64>,
    zeros: Vec<u32>,
}

#[inline(always)]
fn floored(weight: f64) -> f64 {
    if weight > 0.0 && weight < FLOOR { FLOOR } else { weight }
}

/// Scales to a sum of 1, unless all are zero. Returns the sum.
#[inline]
pub fn normalise(weights: &mut [f64]) -> f64 {
    let sum: f64 = weights.iter().sum();
    if sum > 0.0 {
        weights.iter_mut().for_each(|weight| *weight = if *weight > 0.0 { (*weight / sum).max(FLOOR) } else { 0.0 });
    }
    sum
}

#[inline]
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |most, (a, b)| if (a - b).abs() > most { (a - b).abs() } else { most })
}

/// Moves a message towards a fresh one. The mean is geometric, which keeps zeros and treats small weights as fairly as
/// large ones.
#[inline]
pub fn damp(message: &mut [f64], fresh: &[f64], damping: f64) {
    if damping == 0.0 {
        return message.copy_from_slice(fresh);
    }
    for (old, &fresh) in message.iter_mut().zip(fresh) {
        *old = match damping {
            0.5 => (*old * fresh).sqrt(),
            _ => weight_of(damping * log_of(*old) + (1.0 - damping) * log_of(fresh)),
        };
    }
    normalise(message);
}

impl<'a> Wiring<'a> {
    pub fn new(graph: &'a FactorGraph, evidence: &Evidence, maximise: bool) -> Result<Self> {
        let links = Groups::new(graph.variables(), graph.scopes.iter().copied().zip(0..));
        let factor_of =
            (0..graph.factors()).flat_map(|factor| graph.links(factor).map(move |_| factor as u32)).collect();
        let (mut starts, mut places) = (vec![0], vec![0; graph.scopes.len()]);
        let (mut log_priors, mut log_scale) = (graph.log_priors_given(evidence), graph.log_scale);
        for variable in 0..graph.variables() {
            let (start, states, joined) = (starts[variable], graph.states(variable), links.of(variable));
            joined.iter().enumerate().for_each(|(index, &link)| places[link as usize] = start + index * states);
            starts.push(start + joined.len() * states);
            let logs = &mut log_priors[graph.state_range(variable)];
            let most = greatest(logs);
            if most == f64::NEG_INFINITY {
                return Err(Error::Impossible(Some(variable as u32)));
            }
            logs.iter_mut().for_each(|log| *log -= most);
            log_scale += most;
        }
        let priors = log_priors.iter().map(|&log| weight_of(log)).collect();
        let tables = match graph.tables.iter().all(|&entry| floored(entry) == entry) {
            true => Cow::Borrowed(&graph.tables[..]),
            false => graph.tables.iter().map(|&entry| floored(entry)).collect(),
        };
        Ok(Self { graph, links, factor_of, starts, places, priors, log_priors, log_scale, tables, maximise })
    }

    /// Where a link's message and cavity lie.
    #[inline]
    pub fn place(&self, link: usize) -> Range<usize> {
        self.places[link]..self.places[link] + self.graph.states(self.graph.scopes[link] as usize)
    }

    /// Where all of a variable's lie.
    #[inline]
    pub fn places(&self, variable: usize) -> Range<usize> {
        self.starts[variable]..self.starts[variable + 1]
    }

    /// The other links of a link's factor.
    #[inline]
    pub fn siblings(&self, link: usize) -> impl Iterator<Item = usize> + use<> {
        self.graph.links(self.factor_of[link] as usize).filter(move |&other| other != link)
    }

    /// The variables that share a factor with this one, some perhaps more than once.
    pub fn neighbours(&self, variable: usize) -> impl Iterator<Item = u32> {
        self.links
            .of(variable)
            .iter()
            .flat_map(|&link| self.siblings(link as usize))
            .map(|other| self.graph.scopes[other])
    }

    /// A link's message, not yet normalised. The factor's other variables are taken out of its table one at a time, which
    /// costs about twice the table's size however many there are.
    pub fn message<'s, 'c>(
        &self,
        link: usize,
        cavity: impl Fn(Range<usize>) -> &'c [f64],
        scratch: &'s mut Scratch,
    ) -> &'s mut [f64] {
        match self.maximise {
            true => self.contract(link, cavity, scratch, |a, b| if a > b { a } else { b }),
            false => self.contract(link, cavity, scratch, |a, b| a + b),
        }
    }

    #[inline(always)]
    fn contract<'s, 'c>(
        &self,
        link: usize,
        cavity: impl Fn(Range<usize>) -> &'c [f64],
        Scratch { table: done, next, .. }: &'s mut Scratch,
        join: impl Fn(f64, f64) -> f64,
    ) -> &'s mut [f64] {
        let factor = self.factor_of[link] as usize;
        let links = self.graph.links(factor);
        for (step, other) in (links.start..link).chain((link + 1..links.end).rev()).enumerate() {
            let table = if step == 0 { &self.tables[self.graph.spans[factor].clone()] } else { &done[..] };
            let weights = cavity(self.place(other));
            next.clear();
            if other < link {
                next.resize(table.len() / weights.len(), 0.0);
                for (part, &weight) in table.chunks_exact(next.len()).zip(weights) {
                    next.iter_mut().zip(part).for_each(|(sum, entry)| *sum = join(*sum, entry * weight));
                }
            } else {
                let dot =
                    |row: &[f64]| row.iter().zip(weights).fold(0.0, |sum, (entry, weight)| join(sum, entry * weight));
                next.extend(table.chunks_exact(weights.len()).map(dot));
            }
            if step + 2 < links.len() {
                next.iter_mut().for_each(|sum| *sum = floored(*sum));
            }
            std::mem::swap(done, next);
        }
        done
    }

    /// Sets a variable's cavities and belief from its messages. Returns how far the belief moved.
    pub fn absorb(
        &self,
        variable: usize,
        messages: &[f64],
        (cavities, belief): (&mut [f64], &mut [f64]),
        Scratch { table: products, next: fresh, zeros }: &mut Scratch,
    ) -> Result<f64> {
        let (range, states) = (self.graph.state_range(variable), belief.len());
        // Zeros are counted instead of multiplied, so that one can be left out again.
        zeros.clear();
        zeros.extend(self.log_priors[range.clone()].iter().map(|&log| if log == f64::NEG_INFINITY { 2 } else { 0 }));
        products.clear();
        products.extend(
            self.priors[range.clone()].iter().zip(&*zeros).map(|(&prior, &zeros)| if zeros > 0 { 1.0 } else { prior }),
        );
        for message in messages.chunks_exact(states) {
            for ((product, zeros), &weight) in products.iter_mut().zip(&mut *zeros).zip(message) {
                *product *= if weight > 0.0 { weight } else { 1.0 };
                *zeros += u32::from(weight == 0.0);
            }
        }
        let needs_logs = products.iter().any(|&product| product < 1e-290);
        if needs_logs {
            products.copy_from_slice(&self.log_priors[range]);
            for message in messages.chunks_exact(states) {
                products
                    .iter_mut()
                    .zip(message)
                    .filter(|(_, weight)| **weight > 0.0)
                    .for_each(|(sum, &weight)| *sum += log_of(weight));
            }
        }
        let without = |message: Option<&[f64]>, out: &mut [f64]| {
            for (state, out) in out.iter_mut().enumerate() {
                let term = message.map_or(1.0, |message| message[state]);
                let (is_possible, term) = (zeros[state] == u32::from(term == 0.0), if term > 0.0 { term } else { 1.0 });
                *out = match (is_possible, needs_logs) {
                    (true, false) => products[state] / term,
                    (true, true) => products[state] - log_of(term),
                    (false, false) => 0.0,
                    (false, true) => f64::NEG_INFINITY,
                };
            }
            if needs_logs {
                let most = greatest(out);
                out.iter_mut()
                    .for_each(|log| *log = if log.is_finite() { weight_of(*log - most).max(FLOOR) } else { 0.0 });
            }
            normalise(out)
        };
        fresh.resize(states, 0.0);
        if without(None, fresh) == 0.0 {
            return Err(Error::Impossible(Some(variable as u32)));
        }
        for (message, cavity) in messages.chunks_exact(states).zip(cavities.chunks_exact_mut(states)) {
            without(Some(message), cavity);
        }
        let moved = distance(fresh, belief);
        belief.copy_from_slice(fresh);
        Ok(moved)
    }
}

impl State {
    pub fn new(wiring: &Wiring, start: Option<&Messages>) -> Result<Self> {
        let size = wiring.starts[wiring.graph.variables()];
        let mut state =
            Self { messages: vec![1.0; size], cavities: vec![0.0; size], beliefs: vec![0.0; wiring.priors.len()] };
        let mut given = start.into_iter().flat_map(|start| &start.0);
        for link in 0..wiring.graph.scopes.len() {
            let message = &mut state.messages[wiring.place(link)];
            // What the old evidence ruled out, the new may allow.
            message.iter_mut().zip(&mut given).for_each(|(entry, &old)| *entry = f64::from(old).max(1e-9));
            normalise(message);
        }
        state.absorb_all(wiring)?;
        Ok(state)
    }

    pub fn absorb(&mut self, wiring: &Wiring, variable: usize, scratch: &mut Scratch) -> Result<f64> {
        let places = wiring.places(variable);
        let outputs = (&mut self.cavities[places.clone()], &mut self.beliefs[wiring.graph.state_range(variable)]);
        wiring.absorb(variable, &self.messages[places], outputs, scratch)
    }

    pub fn absorb_all(&mut self, wiring: &Wiring) -> Result<()> {
        let mut scratch = Scratch::default();
        (0..wiring.graph.variables()).try_for_each(|variable| self.absorb(wiring, variable, &mut scratch).map(drop))
    }
}
