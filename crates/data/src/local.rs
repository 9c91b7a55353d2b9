//! Values that a rank holds for each of its kept rows, in the order of its parts.

use std::ops::Range;

use paceline_job::Result;
use paceline_learn::rows::{Batch, SparseRows};
use paceline_runtime::Worker;
use paceline_runtime::random::{Stream, threshold};

use crate::KeptRows;

/// Between the numbers of a rank's rows and their places among its values.
#[derive(Debug, Clone)]
pub(crate) struct Places {
    /// Each run of numbers, with the place of its first. They ascend by number.
    runs: Vec<(Range<u64>, usize)>,
    /// The number of the row at each place, as runs.
    in_order: Vec<Range<u64>>,
}

impl Places {
    pub fn of(kept: &KeptRows) -> Self {
        let mut in_order = Vec::<Range<u64>>::new();
        for (_, numbers) in kept.parts.iter().filter(|(_, numbers)| !numbers.is_empty()) {
            match in_order.last_mut() {
                Some(last) if last.end == numbers.start => last.end = numbers.end,
                _ => in_order.push(numbers.clone()),
            }
        }
        let placed = |next: &mut usize, run: &Range<u64>| {
            Some((run.clone(), std::mem::replace(next, *next + (run.end - run.start) as usize)))
        };
        let mut runs: Vec<_> = in_order.iter().scan(0, placed).collect();
        runs.sort_unstable_by_key(|(numbers, _)| numbers.start);
        Self { runs, in_order }
    }

    /// The place of a row that this rank has.
    #[inline]
    pub fn of_number(&self, number: u64) -> usize {
        let (numbers, first) = &self.runs[self.runs.partition_point(|(numbers, _)| numbers.end <= number)];
        first + (number - numbers.start) as usize
    }

    /// The number of the row at each place.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.in_order.iter().cloned().flatten()
    }
}

/// A choice of rows by their numbers, which is the same however the rows are divided.
#[derive(Debug, Clone, Copy)]
pub struct Draw {
    stream: Stream,
    below: Option<u64>,
}

impl Draw {
    /// About `wanted` of `rows` rows, or all if there are no more.
    pub fn new(wanted: usize, rows: u64) -> Self {
        let below = (rows > wanted as u64).then(|| threshold(wanted as f64 / rows as f64));
        Self { stream: Stream::new(0, 0, "draw"), below }
    }

    /// Whether it has the row with this number.
    #[inline]
    pub fn takes(self, number: u64) -> bool {
        self.below.is_none_or(|below| self.stream.bits(number) < below)
    }
}

/// Every rank's values with their rows' numbers, in the order of those.
pub fn gather_in_order(numbered: impl Iterator<Item = (u64, f64)>, worker: &Worker) -> Result<Vec<(u64, f64)>> {
    let local: Vec<[u64; 2]> = numbered.map(|(number, value)| [number, value.to_bits()]).collect();
    let mut all = worker.all_gather(&local)?.concat();
    all.sort_unstable();
    Ok(all.into_iter().map(|[number, bits]| (number, f64::from_bits(bits))).collect())
}

/// Every rank's batches in the order of their rows, with their features and their first target.
pub fn gather_batches(local: Vec<Batch>, worker: &Worker) -> Result<Vec<Batch>> {
    let mut all = local;
    if worker.ranks() > 1 {
        let words = worker.all_gather(&Vec::from_iter(all.iter().flat_map(pack)))?.concat();
        let mut words = words.into_iter().peekable();
        all = std::iter::from_fn(|| words.peek().is_some().then(|| unpack(&mut words))).collect();
    }
    all.sort_by_key(|batch| batch.first_row);
    Ok(all)
}

/// A batch as lists of words, each after its length.
fn pack(batch: &Batch) -> Vec<u64> {
    let bits = |values: &Vec<f64>| values.iter().map(|value| value.to_bits()).collect();
    let sparse = batch.sparse.clone().unwrap_or_default();
    let lists: [Vec<u64>; 5] = [
        vec![batch.first_row, batch.features.len() as u64],
        bits(&batch.targets),
        sparse.starts.iter().map(|&start| start as u64).collect(),
        sparse.features.iter().map(|&feature| feature.into()).collect(),
        bits(&sparse.values),
    ];
    let lists = lists.into_iter().chain(batch.features.iter().map(bits));
    lists.flat_map(|list| [list.len() as u64].into_iter().chain(list)).collect()
}

fn unpack(words: &mut impl Iterator<Item = u64>) -> Batch {
    let mut list = || -> Vec<u64> {
        let length = words.next().unwrap_or(0);
        words.take(length as usize).collect()
    };
    let floats = |list: Vec<u64>| list.into_iter().map(f64::from_bits).collect();
    let (head, targets) = (list(), floats(list()));
    let sparse = SparseRows {
        starts: list().into_iter().map(|start| start as usize).collect(),
        features: list().into_iter().map(|feature| feature as u32).collect(),
        values: floats(list()),
    };
    let (features, sparse) =
        ((0..head[1]).map(|_| floats(list())).collect(), (!sparse.starts.is_empty()).then_some(sparse));
    Batch { first_row: head[0], features, sparse, targets, ..Batch::default() }
}

/// Each value's rank from 0, with equal values sharing their mean rank.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut before) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        tied.iter().for_each(|&at| ranks[at] = before as f64 + (tied.len() - 1) as f64 / 2.0);
        before += tied.len();
    }
    ranks
}
