//! The training rows by query. A query that lies on several ranks is derived by the first of them: in each round the
//! others lend it their rows' scores, and get the gradients back. No other row travels.

use std::collections::BTreeMap;
use std::ops::Range;

use paceline_runtime::Worker;
use rayon::prelude::*;

use super::lambdas::{Lambdas, Query, TOP};
use super::{discounts, gain, ideal};
use crate::Result;
use crate::trees::device::{Problem, Sampling};

/// Marks a row that is in no query of this rank's.
const NO_SLOT: u32 = u32::MAX;

/// The queries that this rank derives.
pub struct Queries {
    spans: Vec<Span>,
    /// Query after query, each row's index among the rank's own rows and then the borrowed ones, and its gain.
    members: Vec<u32>,
    gains: Vec<f32>,
    /// Each of those rows' place in `members`.
    slots: Vec<u32>,
    /// For each rank, the rows that are lent to it.
    lent: Vec<Vec<u32>>,
    discounts: Vec<f32>,
    /// Each member's gradient and hessian.
    derivatives: Vec<[f32; 2]>,
}

/// One query's stretch of the members.
struct Span {
    key: u64,
    members: Range<usize>,
    ideal: f64,
}

/// A row of a query. The fields sort a query's rows by their numbers, which do not depend on the ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    key: u64,
    number: u64,
    index: u32,
    relevance_bits: u64,
}

impl Queries {
    pub fn new(problem: Problem<'_>, worker: &Worker) -> Result<Self> {
        let rows = problem.rows;
        let member = |row: usize| Member {
            key: rows.queries[row],
            number: rows.numbers.at(row),
            index: row as u32,
            relevance_bits: rows.targets[row].to_bits(),
        };
        let mut all: Vec<Member> =
            (0..rows.training).into_par_iter().filter(|&row| problem.roles.trains(row)).map(member).collect();
        let (lent, borrowed) = bring_together(&mut all, rows.rows(), worker)?;
        all.par_sort_unstable();

        let longest = all.chunk_by(|a, b| a.key == b.key).map(<[Member]>::len).max().unwrap_or(0);
        let discounts = discounts(longest.max(TOP));
        let (mut spans, mut members, mut gains) = (Vec::new(), Vec::new(), Vec::new());
        // Rows of one relevance have no order to learn.
        let has_order = |query: &&[Member]| query.iter().any(|row| row.relevance_bits != query[0].relevance_bits);
        for query in all.chunk_by(|a, b| a.key == b.key).filter(has_order) {
            let mut of_query: Vec<f64> = query.iter().map(|row| gain(f64::from_bits(row.relevance_bits))).collect();
            let start = members.len();
            members.extend(query.iter().map(|row| row.index));
            gains.extend(of_query.iter().map(|&gain| gain as f32));
            let ideal = ideal(&mut of_query, &discounts[..TOP]).max(f64::from(f32::MIN_POSITIVE));
            spans.push(Span { key: query[0].key, members: start..members.len(), ideal });
        }
        let mut slots = vec![NO_SLOT; rows.rows() + borrowed];
        members.iter().zip(0..).for_each(|(&index, slot)| slots[index as usize] = slot);
        let discounts = discounts.into_iter().map(|discount| discount as f32).collect();
        Ok(Self { derivatives: vec![[0.0; 2]; members.len()], spans, members, gains, slots, lent, discounts })
    }

    /// Whether any rank has a query with rows of unequal relevance.
    pub fn have_order(&self, worker: &Worker) -> Result<bool> {
        Ok(worker.all_gather(&[u8::from(!self.spans.is_empty())])?.concat().contains(&1))
    }

    /// Sets each row's gradient and hessian. Those of a query whose key the `sampling` does not take are 0.
    pub fn derive(
        &mut self,
        mut scores: Vec<f64>,
        sampling: Sampling,
        [gradients, hessians]: [&mut [f64]; 2],
        worker: &Worker,
    ) -> Result<()> {
        let lent = self.lent.iter().map(|rows| rows.iter().map(|&row| scores[row as usize]).collect()).collect();
        let borrowed: Vec<Vec<f64>> = if worker.ranks() > 1 { worker.all_to_all(lent)? } else { Vec::new() };
        scores.extend(borrowed.iter().flatten());
        self.derive_queries(&scores, sampling);

        let of_slot = |slot: &u32| self.derivatives.get(*slot as usize).copied().unwrap_or_default();
        let (own, mut others) = self.slots.split_at(gradients.len());
        let outputs = gradients.par_iter_mut().zip(hessians.par_iter_mut()).zip(own).with_min_len(1 << 14);
        outputs.for_each(|((gradient, hessian), slot)| [*gradient, *hessian] = of_slot(slot).map(f64::from));
        if worker.ranks() > 1 {
            let answer =
                |scores: &Vec<f64>| others.split_off(..scores.len()).into_iter().flatten().map(of_slot).collect();
            let answers: Vec<Vec<[f32; 2]>> = worker.all_to_all(borrowed.iter().map(answer).collect())?;
            for (&row, pair) in self.lent.iter().flatten().zip(answers.iter().flatten()) {
                [gradients[row as usize], hessians[row as usize]] = pair.map(f64::from);
            }
        }
        Ok(())
    }

    fn derive_queries(&mut self, scores: &[f64], sampling: Sampling) {
        let mut rest = self.derivatives.as_mut_slice();
        let outputs: Vec<_> = self.spans.iter().filter_map(|span| rest.split_off_mut(..span.members.len())).collect();
        let queries = self.spans.par_iter().zip(outputs).with_min_len(16);
        queries.for_each_init(<(Lambdas, Vec<f64>)>::default, |(lambdas, gathered), (span, out)| {
            if !sampling.takes(span.key) {
                return out.fill([0.0; 2]);
            }
            gathered.clear();
            gathered.extend(self.members[span.members.clone()].iter().map(|&index| scores[index as usize]));
            let query = Query { scores: gathered, gains: &self.gains[span.members.clone()], ideal: span.ideal };
            lambdas.derive(&query, &self.discounts, out);
        });
    }
}

/// Moves each member to the rank that derives its query, where it is indexed after that rank's own `rows`. Gives the rows that
/// went to each rank, and the number that came.
fn bring_together(members: &mut Vec<Member>, rows: usize, worker: &Worker) -> Result<(Vec<Vec<u32>>, usize)> {
    if worker.ranks() == 1 {
        return Ok((Vec::new(), 0));
    }
    let owners = owners(members.iter().map(|member| member.key).collect(), worker)?;
    let (mut lent, mut messages) = (vec![Vec::new(); worker.ranks()], vec![Vec::new(); worker.ranks()]);
    for member in members.extract_if(.., |member| owners[&member.key] != worker.rank()) {
        lent[owners[&member.key]].push(member.index);
        messages[owners[&member.key]].push([member.key, member.number, member.relevance_bits]);
    }
    let borrowed = worker.all_to_all(messages)?.concat();
    let indexed = borrowed.iter().zip(rows as u32..);
    members.extend(indexed.map(|(&[key, number, relevance_bits], index)| Member {
        key,
        number,
        index,
        relevance_bits,
    }));
    Ok((lent, borrowed.len()))
}

/// For each of this rank's keys, the first rank that has it. The key itself names the rank that is asked.
fn owners(mut keys: Vec<u64>, worker: &Worker) -> Result<BTreeMap<u64, usize>> {
    keys.par_sort_unstable();
    keys.dedup();
    let mut questions = vec![Vec::new(); worker.ranks()];
    keys.into_iter().for_each(|key| questions[(key % worker.ranks() as u64) as usize].push(key));
    let mut first = BTreeMap::new();
    let answer =
        |(keys, rank): (Vec<u64>, u32)| keys.into_iter().map(|key| *first.entry(key).or_insert(rank)).collect();
    let answers: Vec<Vec<u32>> = worker.all_to_all(questions.clone())?.into_iter().zip(0..).map(answer).collect();
    let answers = worker.all_to_all(answers)?.concat();
    Ok(questions.concat().into_iter().zip(answers.into_iter().map(|rank| rank as usize)).collect())
}
