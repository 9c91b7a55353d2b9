//! Splitting buckets into mini-buckets whose tables fit a budget.

use std::cmp::Reverse;

use crate::exact::bucket::Table;
use crate::exact::order::entries;

/// A table is offered to this many of the bucket's latest mini-buckets, which bounds the work at a hub.
const MOST_OFFERS: usize = 32;

/// A mini-bucket. Variables go by their turns, so a scope ascends and begins with the variable that is eliminated.
#[derive(Default)]
pub struct Part {
    pub scope: Vec<u32>,
    /// Positions among the bucket's tables.
    pub factors: Vec<usize>,
    /// The parts whose messages it takes.
    pub children: Vec<usize>,
}

/// The mini-buckets of all buckets, in order.
#[derive(Default)]
pub struct Partition {
    pub parts: Vec<Part>,
    /// The entries of all parts, of all their messages, and of the largest message.
    pub work: f64,
    kept: f64,
    largest: f64,
}

enum Member {
    Factor(usize),
    Child(usize),
}

impl Partition {
    /// The coarsest one that is found within `bytes` and `work`.
    pub fn within(buckets: &[Vec<Table>], states: &[u32], bytes: u64, work: f64) -> Option<Self> {
        // A message is kept in both directions, and passing it takes two more of its size.
        let fits = |found: &Self| 16.0 * (found.kept + found.largest) <= bytes as f64 && found.work <= work;
        let mut best = Some(Self::new(buckets, states, 1.0)).filter(fits)?;
        let (mut low, mut high) = (1.0, work.min(bytes as f64));
        while high > 1.2 * low {
            let limit = (low * high).sqrt();
            match Some(Self::new(buckets, states, limit)).filter(fits) {
                Some(found) => (best, low) = (found, limit),
                None => high = limit,
            }
        }
        Some(best)
    }

    /// No part has more than `limit` entries, unless one factor does.
    fn new(buckets: &[Vec<Table>], states: &[u32], limit: f64) -> Self {
        let (mut all, mut arrived) = (Self::default(), vec![Vec::new(); buckets.len()]);
        for (turn, tables) in buckets.iter().enumerate() {
            let factors = tables.iter().enumerate().map(|(index, table)| (&table.scope[..], Member::Factor(index)));
            let children =
                arrived[turn].iter().map(|&child: &usize| (&all.parts[child].scope[1..], Member::Child(child)));
            for part in pack(factors.chain(children).collect(), states, limit) {
                let size = entries(&part.scope[1..], states);
                all.work += size * f64::from(states[turn]);
                (all.kept, all.largest) = (all.kept + size, all.largest.max(size));
                part.scope.get(1).into_iter().for_each(|&next| arrived[next as usize].push(all.parts.len()));
                all.parts.push(part);
            }
        }
        all
    }
}

/// Puts each table, largest first, in the part that it enlarges least.
fn pack(mut members: Vec<(&[u32], Member)>, states: &[u32], limit: f64) -> Vec<Part> {
    members.sort_by_key(|(scope, _)| Reverse(entries(*scope, states) as u64));
    let mut parts: Vec<Part> = Vec::new();
    for (scope, member) in members {
        let growth = |part: &Part| entries(scope.iter().filter(|member| !part.scope.contains(member)), states);
        let offers = parts.iter().enumerate().skip(parts.len().saturating_sub(MOST_OFFERS));
        let fitting = offers
            .map(|(index, part)| (index, growth(part)))
            .filter(|&(index, growth)| growth == 1.0 || growth * entries(&parts[index].scope, states) <= limit);
        let index = fitting.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(parts.len(), |(index, _)| index);
        if index == parts.len() {
            parts.push(Part::default());
        }
        let part = &mut parts[index];
        part.scope.extend(scope);
        part.scope.sort_unstable();
        part.scope.dedup();
        match member {
            Member::Factor(factor) => part.factors.push(factor),
            Member::Child(child) => part.children.push(child),
        }
    }
    parts
}
