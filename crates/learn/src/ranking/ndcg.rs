//! The normalised discounted cumulative gain.

use bytemuck::{Pod, Zeroable};
use paceline_runtime::{ExactSum, Worker};
use rayon::prelude::*;

use super::{Span, discounts, gain, ideal};
use crate::Result;
use crate::binning::Binned;

/// One row of a query's list.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Listed {
    /// Its query's key.
    pub query: u64,
    /// What it is ranked by, from the highest down.
    pub score: f64,
    /// Its target.
    pub relevance: f64,
    /// Its weight.
    pub weight: f64,
}

/// Some rows by query, for a device that measures them. Sorting a query's members by score, and keeping the order of those
/// that tie, puts them as [`mean`] does.
pub struct Judged {
    /// Each query's stretch of the members.
    pub spans: Vec<Span>,
    /// Query after query, each row's place among those that were given.
    pub members: Vec<u32>,
    /// Each member's gain.
    pub gains: Vec<f64>,
    /// The discount of each place that counts.
    pub discounts: Vec<f64>,
}

impl Judged {
    /// Those of these `rows` of a table.
    pub fn new(table: &Binned, rows: &[u32], cutoff: Option<u32>) -> Self {
        let row = |place: u32| rows[place as usize] as usize;
        let mut members: Vec<u32> = (0..rows.len() as u32).collect();
        members.par_sort_unstable_by(|&a, &b| {
            let (a, b) = (row(a), row(b));
            let by_relevance = table.targets[a].total_cmp(&table.targets[b]);
            table.queries[a].cmp(&table.queries[b]).then(by_relevance).then(table.weight(a).total_cmp(&table.weight(b)))
        });
        let gains: Vec<f64> = members.iter().map(|&place| gain(table.targets[row(place)])).collect();
        let queries = || members.chunk_by(|&a, &b| table.queries[row(a)] == table.queries[row(b)]);
        let longest = queries().map(<[u32]>::len).max().unwrap_or(0);
        let discounts = discounts(cutoff.map_or(longest, |cutoff| longest.min(cutoff as usize)));
        let spans = queries().scan(0, |next, query| {
            let first = std::mem::replace(next, *next + query.len());
            let ideal = ideal(&mut gains[first..*next].to_vec(), &discounts);
            Some(Span { key: table.queries[row(query[0])], ideal, first: first as u32, rows: query.len() as u32 })
        });
        Self { spans: spans.collect(), members, gains, discounts }
    }
}

/// The mean NDCG of all ranks' queries, each weighted by the mean of its rows' weights. The rows are sorted, and move to
/// the rank that measures their query.
pub fn mean(rows: &mut Vec<Listed>, cutoff: Option<u32>, worker: &Worker) -> Result<f64> {
    if worker.ranks() > 1 {
        let mut messages = vec![Vec::new(); worker.ranks()];
        rows.iter().for_each(|row| messages[(row.query % worker.ranks() as u64) as usize].push(*row));
        *rows = worker.all_to_all(messages)?.concat();
    }
    rows.par_sort_unstable_by_key(|row| row.query);
    let queries: Vec<&mut [Listed]> = rows.chunk_by_mut(|a, b| a.query == b.query).collect();
    let longest = queries.iter().map(|query| query.len()).max().unwrap_or(0);
    let discounts = discounts(cutoff.map_or(longest, |cutoff| longest.min(cutoff as usize)));
    let measure = |query: &mut [Listed]| {
        // Sorting by every field fixes the order of the sums.
        query.sort_unstable_by(|a, b| {
            let by_the_rest = || a.relevance.total_cmp(&b.relevance).then(a.weight.total_cmp(&b.weight));
            b.score.total_cmp(&a.score).then_with(by_the_rest)
        });
        (of_query(query, &discounts), query.iter().map(|row| row.weight).sum::<f64>() / query.len() as f64)
    };
    let mut sums = [ExactSum::default(), ExactSum::default()];
    for (ndcg, weight) in queries.into_par_iter().with_min_len(64).map(measure).collect::<Vec<_>>() {
        sums[0].add(weight * ndcg);
        sums[1].add(weight);
    }
    worker.all_reduce_exact(&mut sums)?;
    Ok(sums[0].value() / sums[1].value())
}

/// Rows of equal score share their places, so the order of the input earns nothing. A query with no relevant row counts
/// as 1, as in LightGBM and XGBoost.
fn of_query(sorted: &[Listed], discounts: &[f64]) -> f64 {
    let mut gains: Vec<f64> = sorted.iter().map(|row| gain(row.relevance)).collect();
    let (mut found, mut place) = (0.0, 0);
    for tied in sorted.chunk_by(|a, b| a.score == b.score) {
        let mean_gain = gains[place..][..tied.len()].iter().sum::<f64>() / tied.len() as f64;
        found += mean_gain * discounts.iter().skip(place).take(tied.len()).sum::<f64>();
        place += tied.len();
    }
    let best = ideal(&mut gains, discounts);
    if best > 0.0 { found / best } else { 1.0 }
}
