//! Small nodes, finished from their rows. Deep trees are mostly tiny nodes, for which clearing and scanning every bin
//! would cost far more than the rows do. Each is sent whole to one thread of one rank, which grows its subtree alone.

use paceline_runtime::{Worker, grain};
use rayon::prelude::*;

use super::device::{GATHERED_HEAD, TreeDevice};
use super::searcher::Searcher;
use super::split::Search;
use super::subtree::{SubtreeSplit, Subtrees};
use super::tree::{NodeId, NodeStats, Split, Tree};
use crate::{Result, cost};

/// The most rows in a small node. They should stay in a core's cache.
pub const MOST_ROWS: usize = 1 << 14;

/// Rows are gathered about this many bytes at a time.
const GATHERED_BYTES: usize = 16 << 20;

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
            rows += tree.stats(rest[count]).sums.rows as usize;
            count += 1;
        }
        let batch;
        (batch, rest) = rest.split_at(count);
        worker.superstep("subtrees", cost::subtrees((rows / worker.ranks()) as u64, features), || {
            let local = to_owners(device.gather(tree, batch)?, GATHERED_HEAD + features, worker)?;
            let stats: Vec<NodeStats> =
                batch.iter().skip(worker.rank()).step_by(worker.ranks()).map(|&n| *tree.stats(n)).collect();
            let jobs = local.into_par_iter().zip(stats).with_min_len(grain(8 * rows * features));
            let grown = jobs.map_init(Subtrees::default, |finisher, (rows, stats)| finisher.grow(search, stats, &rows));
            graft(search, tree, batch, from_owners(grown.collect(), worker)?);
            Ok::<_, crate::Error>(())
        })?;
    }
    Ok(())
}

/// The same on a device that searches by itself.
pub fn on_device(
    searcher: &mut dyn Searcher,
    search: &Search,
    tree: &mut Tree,
    nodes: &[NodeId],
    worker: &Worker,
) -> Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
    worker.superstep("subtrees", cost::subtrees(rows as u64, search.bins.len()), || {
        searcher.subtrees(search, tree, nodes).map(|grown| graft(search, tree, nodes, grown))
    })
}

/// Adds each root's subtree to the tree.
fn graft(search: &Search, tree: &mut Tree, roots: &[NodeId], subtrees: Vec<Vec<SubtreeSplit>>) {
    for (&root, splits) in roots.iter().zip(subtrees) {
        let before = tree.stats.len() as NodeId - 1;
        for SubtreeSplit { node, split, left } in splits {
            let node = if node == 0 { root } else { before + node };
            let children = search.children(tree.stats(node), &split, left);
            tree.split(node, split, children);
        }
    }
}

/// Deals the nodes out to the ranks in turn, and returns all the rows of this rank's.
fn to_owners(gathered: Vec<Vec<u16>>, fields: usize, worker: &Worker) -> Result<Vec<Vec<u16>>> {
    let ranks = worker.ranks();
    if ranks == 1 {
        return Ok(gathered);
    }
    let mut messages = vec![Vec::new(); ranks];
    for (index, rows) in gathered.iter().enumerate() {
        messages[index % ranks].extend([rows.len() as u16, (rows.len() >> 16) as u16].iter().chain(rows));
    }
    let messages = worker.all_to_all(messages)?;
    let mut rests: Vec<&[u16]> = messages.iter().map(Vec::as_slice).collect();
    let local = gathered.iter().skip(worker.rank()).step_by(ranks).map(|_| {
        let pieces: Vec<&[u16]> = rests
            .iter_mut()
            .map(|rest| {
                let piece;
                (piece, *rest) = rest[2..].split_at(usize::from(rest[0]) | usize::from(rest[1]) << 16);
                piece
            })
            .collect();
        let of_field = |field: usize| {
            pieces.iter().flat_map(move |piece| &piece[field * (piece.len() / fields)..][..piece.len() / fields])
        };
        (0..fields).flat_map(of_field).copied().collect()
    });
    Ok(local.collect())
}

/// Every rank's subtrees, back in the order in which they were dealt.
fn from_owners(local: Vec<Vec<SubtreeSplit>>, worker: &Worker) -> Result<Vec<Vec<SubtreeSplit>>> {
    if worker.ranks() == 1 {
        return Ok(local);
    }
    let mut message: Vec<i64> = Vec::new();
    for splits in local {
        message.push(splits.len() as i64);
        for SubtreeSplit { node, split, left } in splits {
            message.push(node.into());
            split.encode(left, &mut message);
        }
    }
    let mut messages: Vec<_> = worker.all_gather(&message)?.into_iter().map(Vec::into_iter).collect();
    let mut all = Vec::new();
    while let message = &mut messages[all.len() % worker.ranks()]
        && let Some(count) = message.next()
    {
        let mut next = || message.next().unwrap_or_default();
        let splits = (0..count).map(|_| {
            let (node, (split, left)) = (next() as u32, Split::decode(&mut next));
            SubtreeSplit { node, split, left }
        });
        all.push(splits.collect());
    }
    Ok(all)
}
