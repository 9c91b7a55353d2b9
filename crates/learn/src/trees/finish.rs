//! Small nodes, finished from their rows. Deep trees are mostly tiny nodes, for which clearing and scanning every bin
//! would cost far more than the rows do. Each is sent whole to one thread of one rank, which grows its subtree
//! depth-first, in cache, visiting only the bins that its rows touch.

use paceline_runtime::{Cost, Worker, grain};
use rayon::prelude::*;

use super::device::{GATHERED_HEAD, TreeDevice};
use super::fixed::Totals;
use super::split::{Scan, Search};
use super::tree::{NodeId, Rule, Site, Split, Tree};
use crate::Result;

/// The most rows in a small node. They are numbered in 16 bits.
pub const MOST_ROWS: usize = 1 << 14;

/// Rows are gathered about this many bytes at a time.
const GATHERED_BYTES: usize = 16 << 20;

/// One split of a subtree. The subtree's root is node 0, and its `n`th fork makes nodes `2n + 1` and `2n + 2`.
struct Fork {
    node: u32,
    split: Split,
    left: Totals,
}

/// Grows the subtree beneath each of `nodes`.
pub fn subtrees(
    device: &mut dyn TreeDevice,
    search: &Search,
    tree: &mut Tree,
    nodes: &[NodeId],
    worker: &Worker,
) -> Result<()> {
    let features = search.bins.len();
    let row_bytes = 2 * (GATHERED_HEAD + features);
    let mut rest = nodes;
    while !rest.is_empty() {
        let (mut count, mut rows) = (0, 0);
        while count < rest.len() && rows * row_bytes < GATHERED_BYTES {
            rows += tree.site(rest[count]).totals.rows as usize;
            count += 1;
        }
        let batch;
        (batch, rest) = rest.split_at(count);
        worker.superstep("subtrees", Cost::of((rows / worker.ranks()) as u64, features, 2 * row_bytes), || {
            let own = to_owners(device.gather(tree, batch)?, worker)?;
            let sites: Vec<Site> =
                batch.iter().skip(worker.rank()).step_by(worker.ranks()).map(|&n| *tree.site(n)).collect();
            let jobs = own.into_par_iter().zip(sites).with_min_len(grain(8 * rows * features));
            let grown = jobs.map_init(Finisher::default, |finisher, (rows, site)| finisher.grow(search, site, &rows));
            for (&root, forks) in batch.iter().zip(from_owners(grown.collect(), worker)?) {
                let before = tree.sites.len() as NodeId - 1;
                for Fork { node, split, left } in forks {
                    let node = if node == 0 { root } else { before + node };
                    let children = search.children(tree.site(node), &split, left);
                    tree.fork(node, split, children);
                }
            }
            Ok::<_, crate::Error>(())
        })?;
    }
    Ok(())
}

/// Deals the nodes out to the ranks in turn, and returns all the rows of this rank's.
fn to_owners(gathered: Vec<Vec<u16>>, worker: &Worker) -> Result<Vec<Vec<u16>>> {
    let ranks = worker.ranks();
    if ranks == 1 {
        return Ok(gathered);
    }
    let mut messages = vec![Vec::new(); ranks];
    for (index, rows) in gathered.iter().enumerate() {
        messages[index % ranks].extend([rows.len() as u16, (rows.len() >> 16) as u16].iter().chain(rows));
    }
    let mut own = vec![Vec::new(); gathered.iter().skip(worker.rank()).step_by(ranks).len()];
    for message in worker.all_to_all(messages)? {
        let mut rest = message.as_slice();
        for rows in &mut own {
            let theirs;
            (theirs, rest) = rest[2..].split_at(usize::from(rest[0]) | usize::from(rest[1]) << 16);
            rows.extend(theirs);
        }
    }
    Ok(own)
}

/// Every rank's subtrees, back in the order in which they were dealt.
fn from_owners(own: Vec<Vec<Fork>>, worker: &Worker) -> Result<Vec<Vec<Fork>>> {
    if worker.ranks() == 1 {
        return Ok(own);
    }
    let mut message: Vec<i64> = Vec::new();
    for forks in own {
        message.push(forks.len() as i64);
        for Fork { node, split, left } in forks {
            message.extend([node.into(), split.feature.into(), split.gain.to_bits() as i64]);
            message.extend([left.gradient, left.hessian, left.rows]);
            match split.rule {
                Rule::Range { first, last } => message.extend([0, i64::from(first), i64::from(last)]),
                Rule::Set(words) => {
                    message.extend([words.len() as i64].into_iter().chain(words.into_iter().map(i64::from)))
                }
            }
        }
    }
    let mut messages: Vec<_> = worker.all_gather(&message)?.into_iter().map(Vec::into_iter).collect();
    let mut all = Vec::new();
    while let message = &mut messages[all.len() % worker.ranks()]
        && let Some(count) = message.next()
    {
        let mut next = || message.next().unwrap_or_default();
        let forks = (0..count).map(|_| {
            let (node, feature, gain) = (next() as u32, next() as u32, f64::from_bits(next() as u64));
            let left = Totals { gradient: next(), hessian: next(), rows: next() };
            let rule = match next() {
                0 => Rule::Range { first: next() as u16, last: next() as u16 },
                words => Rule::Set((0..words).map(|_| next() as u32).collect()),
            };
            Fork { node, split: Split { feature, rule, gain }, left }
        });
        all.push(forks.collect());
    }
    Ok(all)
}

/// A thread's working space.
#[derive(Default)]
struct Finisher {
    /// The subtree's bins, feature by feature.
    columns: Vec<u16>,
    /// Each row's number in `columns`, with its gradient and hessian. A node's rows lie together.
    rows: Vec<(u16, [i64; 2])>,
    /// One feature's totals by bin, and a bit for each bin that a row has touched. Both are left cleared.
    cells: Vec<Totals>,
    touched: Vec<u64>,
    /// For each feature, the depth on the current path from which it is known to be constant.
    constant_from: Vec<u32>,
    order: Vec<u32>,
    scan: Scan,
}

impl Finisher {
    fn grow(&mut self, search: &Search, root: Site, gathered: &[u16]) -> Vec<Fork> {
        let count = self.load(search, gathered);
        let mut forks = Vec::new();
        let mut stack = vec![(0, root, 0..count)];
        while let Some((node, site, rows)) = stack.pop() {
            let Some(split) = self.best_split(search, &site, rows.clone()) else { continue };
            let column = &self.columns[split.feature as usize * count..][..count];
            let own = &mut self.rows[rows.clone()];
            let mut middle = 0;
            for index in 0..own.len() {
                let goes_left = split.rule.goes_left(column[usize::from(own[index].0)]);
                own.swap(middle, index);
                middle += usize::from(goes_left);
            }
            let left = own[..middle].iter().map(totals_of).sum();
            let (first, middle) = (2 * forks.len() as u32 + 1, rows.start + middle);
            let [low, high] = search.children(&site, &split, left);
            let children = [(first, low, rows.start..middle), (first + 1, high, middle..rows.end)];
            stack.extend(children.into_iter().filter(|(_, site, _)| search.may_split(site)));
            forks.push(Fork { node, split, left });
        }
        forks
    }

    fn load(&mut self, search: &Search, gathered: &[u16]) -> usize {
        let features = search.bins.len();
        let records = gathered.chunks_exact(GATHERED_HEAD + features);
        let count = records.len();
        self.columns.resize(count * features, 0);
        self.rows.clear();
        for (row, record) in records.enumerate() {
            let float = |at: usize| f32::from_bits(u32::from(record[at]) | u32::from(record[at + 1]) << 16);
            let totals = search.scale.totals(float(0), float(2));
            self.rows.push((row as u16, [totals.gradient, totals.hessian]));
            for (column, bin) in self.columns.chunks_exact_mut(count).zip(&record[GATHERED_HEAD..]) {
                column[row] = *bin;
            }
        }
        let most_bins = search.bins.iter().map(|bins| bins.count()).max().unwrap_or(0);
        self.cells.resize(most_bins, Totals::default());
        self.touched.resize(most_bins.div_ceil(64), 0);
        self.constant_from = vec![u32::MAX; features];
        count
    }

    fn best_split(&mut self, search: &Search, site: &Site, rows: std::ops::Range<usize>) -> Option<Split> {
        let Self { columns, cells, touched, constant_from, order, scan, .. } = self;
        let (count, rows) = (self.rows.len(), &self.rows[rows]);
        // What was learned at this depth or below came from another branch.
        constant_from.iter_mut().for_each(|from| *from = if *from >= site.depth { u32::MAX } else { *from });
        let drawn = search.features(site, order);
        let mut best = None;
        for (tried, &feature) in order.iter().enumerate() {
            if tried >= drawn && best.is_some() {
                break;
            }
            if constant_from[feature as usize] != u32::MAX {
                continue;
            }
            let column = &columns[feature as usize * count..][..count];
            let bins = search.bins[feature as usize].count();
            let (cells, touched) = (&mut cells[..bins], &mut touched[..bins.div_ceil(64)]);
            let dense = rows.len() >= bins;
            for row in rows {
                let bin = usize::from(column[usize::from(row.0)]);
                cells[bin] += totals_of(row);
                if !dense {
                    touched[bin / 64] |= 1 << (bin % 64);
                }
            }
            let first = usize::from(column[usize::from(rows[0].0)]);
            if cells[first].rows == site.totals.rows {
                (cells[first], touched[first / 64]) = Default::default();
                constant_from[feature as usize] = site.depth;
                continue;
            }
            let missing = std::mem::take(&mut cells[0]);
            let take = |bin: usize| (bin as u16, std::mem::take(&mut cells[bin]));
            if dense {
                search.improve(&mut best, (site, feature), missing, (1..bins).map(take), scan);
            } else {
                touched[0] &= !1;
                search.improve(&mut best, (site, feature), missing, super::cpu::ones(touched).map(take), scan);
                touched.fill(0);
            }
        }
        best
    }
}

#[inline(always)]
fn totals_of(&(_, [gradient, hessian]): &(u16, [i64; 2])) -> Totals {
    Totals { gradient, hessian, rows: 1 }
}
