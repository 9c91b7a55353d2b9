//! The training rows by query. A query that lies on several ranks is derived by the first of them: in each round the
//! others lend it their rows' scores, and get the gradients back. No other row travels.

use std::collections::BTreeMap;

use paceline_runtime::Worker;
use rayon::prelude::*;

use super::lambdas::TOP;
use super::{Lists, Ranker, Span, discounts, gain, ideal};
use crate::trees::device::{Problem, Sampling};
use crate::{Error, Result};

/// What a rank exchanges for its queries.
pub struct Queries {
    /// The number of rows that it lends to each rank.
    lent: Vec<usize>,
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
    /// Finds the queries that this rank derives, and hands them to its device.
    pub fn new(problem: Problem<'_>, ranker: &mut dyn Ranker, worker: &Worker) -> Result<Self> {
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
            let first = members.len() as u32;
            members.extend(query.iter().map(|row| row.index));
            gains.extend(of_query.iter().map(|&gain| gain as f32));
            let ideal = ideal(&mut of_query, &discounts[..TOP]).max(f64::from(f32::MIN_POSITIVE));
            spans.push(Span { key: query[0].key, ideal, first, rows: query.len() as u32 });
        }
        if !worker.all_gather(&[u8::from(!spans.is_empty())])?.concat().contains(&1) {
            return Err(Error::Data("no query has rows of unequal relevance, so there is no order to learn".into()));
        }
        let discounts = discounts.into_iter().map(|discount| discount as f32).collect();
        let mut lists = Lists { spans, members, gains, lent: lent.concat(), slots: Vec::new(), discounts };
        lists.slots = vec![lists.slot_count() as u32 - 1; rows.rows() + borrowed];
        for (&row, slot) in lists.members.iter().chain(&lists.lent).zip(0..) {
            lists.slots[row as usize] = slot;
        }
        ranker.prepare(lists)?;
        Ok(Self { lent: lent.iter().map(Vec::len).collect() })
    }

    /// Leaves each row's gradient and hessian with the ranker. Those of a query whose key the `sampling` does not take are 0.
    pub fn derive(&self, ranker: &mut dyn Ranker, sampling: Sampling, worker: &Worker) -> Result<()> {
        let lent = ranker.begin_round()?;
        if worker.ranks() == 1 {
            return ranker.derive(&[], sampling).map(drop);
        }
        let borrowed = worker.all_to_all(divided(&lent, self.lent.iter().copied()))?;
        let answers = ranker.derive(&borrowed.concat(), sampling)?;
        ranker.accept(&worker.all_to_all(divided(&answers, borrowed.iter().map(Vec::len)))?.concat())
    }
}

fn divided<T: Copy>(mut all: &[T], lengths: impl Iterator<Item = usize>) -> Vec<Vec<T>> {
    lengths.map(|length| all.split_off(..length).unwrap_or_default().to_vec()).collect()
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
