//! One shard of a node's histogram: the node's rows go through the shard's panels in runs, into packed cells that are then
//! shared out to the features.

use paceline_runtime::{prefetch, vectorised};
use rayon::prelude::*;

use super::block::Block;
use super::sparse::{GROUP, SparsePanel};
use super::updates::{AHEAD, Run, STRIDE, Words};
use crate::binning::Binned;
use crate::trees::fixed::{PACKED_ROWS, Scale};
use crate::trees::layout::{BundleMember, Codes, FeatureBundle, Panel, plan};
use crate::trees::shards::{Member, Shard};
use crate::trees::tree::{NodeId, ROOT};
use crate::trees::words::{Histogram, add_word, sum_words};

/// Rows go through each panel in runs of this many.
const RUN: usize = 4096;

/// What a sparse panel costs for each cell and for each row, in adds to a dense panel, whose cells are in a nearer cache.
const SPARSE_CELL: f32 = 1.5;
const SPARSE_ROW: f32 = 6.0;

/// A shard's panels, and how their cells lie in a thread's array.
pub struct Cells {
    panels: Vec<DensePanel>,
    sparse: Option<SparsePanel>,
    /// The dense panels' cells.
    len: usize,
    /// The bins in the shard's histogram.
    pub bins: usize,
    /// What a row costs, in adds to a dense panel.
    pub row_cost: usize,
}

struct DensePanel {
    panel: Panel,
    /// Each column's first cell.
    starts: Vec<usize>,
    /// For each column and member, where the feature's bins lie in the shard's histogram.
    places: Vec<Vec<std::ops::Range<usize>>>,
    /// For each column and member, the feature's bin in a row with each code.
    bins: Vec<Vec<Vec<u16>>>,
}

/// A thread's working space. Its cells are all zero between uses.
#[derive(Default)]
pub struct Scratch {
    cells: Vec<i64>,
    histogram: Vec<i64>,
    words: Vec<i64>,
    rows: Vec<u32>,
}

/// Some of one node's rows.
pub struct Piece<'a> {
    pub node: NodeId,
    pub blocks: &'a [Block],
    /// Every row's derivatives, and how many floats a row has.
    pub floats: (&'a [f32], usize),
    pub scale: Scale,
}

impl Cells {
    /// A dense panel has at most `most_cells` cells.
    pub fn new(rows: &Binned, shard: &Shard, most_cells: usize) -> Self {
        // Features with few bins share a byte of a dense panel, and so an add.
        let dense_cost = |member: &Member| match rows.bins[member.feature as usize].count() - 1 {
            bins @ ..=16 => (bins as f32).log2() / 8.0,
            _ => 1.0,
        };
        let saving = |member: &Member| dense_cost(member) - SPARSE_CELL * member.density;
        let is_stored_sparse = |member: &Member| rows.columns[member.feature as usize].is_sparse();
        let is_worthwhile = shard.members.iter().map(|member| saving(member).max(0.0)).sum::<f32>() > SPARSE_ROW;
        let (sparse, dense): (Vec<Member>, Vec<Member>) = shard
            .members
            .iter()
            .cloned()
            .partition(|member| is_stored_sparse(member) || (is_worthwhile && saving(member) > 0.0));
        let features: Vec<usize> = dense.iter().map(|member| member.feature as usize).collect();
        let panels: Vec<Panel> =
            plan(rows, &features, most_cells).into_par_iter().map(|columns| Panel::new(rows, columns)).collect();

        let mut len = 0;
        let lay_out = |panel: Panel| {
            let width = |bundle: &FeatureBundle| if bundle.is_wide(rows) { bundle.codes } else { STRIDE };
            let starts = panel.columns.iter().map(|bundle| {
                len += width(bundle);
                len - width(bundle)
            });
            let place = |member: &BundleMember| dense[features.partition_point(|&f| f < member.feature)].bins.clone();
            let decode = |bundle: &FeatureBundle| {
                let bins = |member: &BundleMember| (0..bundle.codes).map(|code| member.bin(code) as u16).collect();
                bundle.members.iter().map(bins).collect()
            };
            DensePanel {
                starts: starts.collect(),
                places: panel.columns.iter().map(|bundle| bundle.members.iter().map(place).collect()).collect(),
                bins: panel.columns.iter().map(decode).collect(),
                panel,
            }
        };
        let panels: Vec<DensePanel> = panels.into_iter().map(lay_out).collect();
        let sparse_cost = sparse.iter().map(|member| SPARSE_CELL * member.density).reduce(|a, b| a + b);
        let row_cost = panels.iter().map(|panel| panel.starts.len()).sum::<usize>()
            + sparse_cost.map_or(0, |cost| (cost + SPARSE_ROW) as usize);
        let sparse = (!sparse.is_empty()).then(|| SparsePanel::new(rows, sparse, shard.bins()));
        Self { panels, sparse, len, bins: shard.bins(), row_cost }
    }

    /// Writes these rows' bins, feature after feature. In a panel a row is one cache line, not one for each feature.
    pub fn decode(&self, rows: &[usize], out: &mut [u16]) {
        for DensePanel { panel, bins, .. } in &self.panels {
            match &panel.codes {
                Codes::Narrow(codes) => decode_panel(codes, &panel.columns, bins, rows, out),
                Codes::Wide(codes) => decode_panel(codes, &panel.columns, bins, rows, out),
            }
        }
        self.sparse.iter().for_each(|sparse| sparse.decode(rows, out));
    }

    /// Sums the piece's rows in words of `L` lanes. `flush` gets a histogram for as many rows at a time as those can count.
    pub fn sum<const L: usize>(
        &self,
        piece: &Piece<'_>,
        (scratch, room): (&mut Scratch, &mut [u16]),
        flush: &mut dyn FnMut(Histogram<'_>),
    ) {
        let cells = aligned::<L>(&mut scratch.cells, self.len);
        let histogram = aligned::<L>(&mut scratch.histogram, self.bins + GROUP);
        let (words, rows) = (aligned::<L>(&mut scratch.words, RUN), &mut scratch.rows);
        let mut finish = |cells: &mut [[i64; L]], histogram: &mut [[i64; L]], total: [i64; L]| {
            vectorised(
                #[inline(always)]
                || self.share_out(cells, histogram),
            );
            self.sparse.iter().for_each(|sparse| sparse.complete(total, histogram));
            flush(Histogram { packing: piece.scale.packing, lanes: histogram[..self.bins].as_flattened() });
        };
        let (mut held, mut total) = (0, [0; L]);
        let mut add = |run: Run<'_>, count: usize| {
            if held + count > PACKED_ROWS {
                finish(cells, histogram, total);
                (held, total) = (0, [0; L]);
            }
            let (floats, is_kept) = (Some(piece.floats.0), self.panels.len() > 1 || self.sparse.is_some());
            let mut words = Words { floats, scale: piece.scale, words: &mut words[..count], is_kept };
            if L > 2 || self.panels.is_empty() {
                words.make(run, piece.floats.1);
            }
            self.panels.iter().for_each(|dense| words.add(run, &dense.panel.codes, &dense.starts, cells));
            if let Some(sparse) = &self.sparse {
                if held == 0 {
                    sparse.clear(histogram);
                }
                sparse.add(run, words.words, histogram);
                add_word(&mut total, &sum_words(words.words));
            }
            held += count;
        };
        rows.clear();
        for block in piece.blocks {
            if piece.node == ROOT && block.sampled.is_none() {
                let starts = block.rows.clone().step_by(RUN);
                starts.for_each(|start| add(Run::From(start), RUN.min(block.rows.end - start)));
                continue;
            }
            let listed = block.sampled_rows(piece.node, room);
            rows.extend(listed.iter().map(|&row| block.rows.start as u32 + u32::from(row)));
            let mut done = 0;
            while rows.len() - done >= RUN + AHEAD {
                add(Run::Listed(&rows[done..]), RUN);
                done += RUN;
            }
            rows.drain(..done);
        }
        let count = rows.len();
        rows.extend([rows.last().copied().unwrap_or(0); AHEAD]);
        (0..count).step_by(RUN).for_each(|start| add(Run::Listed(&rows[start..]), RUN.min(count - start)));
        self.sparse.iter().filter(|_| held == 0).for_each(|sparse| sparse.clear(histogram));
        finish(cells, histogram, total);
    }

    /// Moves the dense panels' cells to their features' bins, and clears them.
    #[inline(always)]
    fn share_out<const L: usize>(&self, cells: &mut [[i64; L]], histogram: &mut [[i64; L]]) {
        let mut shared = [[0; L]; 256];
        for DensePanel { panel, starts, places, .. } in &self.panels {
            for ((bundle, &start), places) in panel.columns.iter().zip(starts).zip(places) {
                let cells = &mut cells[start..start + bundle.codes];
                for (member, place) in bundle.members.iter().zip(places) {
                    let (before, bins) = histogram[place.clone()].split_at_mut(member.first);
                    let (bins, after) = bins.split_at_mut(member.radix);
                    before.iter_mut().chain(after).for_each(|unused| *unused = [0; L]);
                    match bundle.members.len() {
                        1 => take_lanes(bins.as_flattened_mut(), cells.as_flattened_mut()),
                        _ => bins.copy_from_slice(marginal(cells, member, &mut shared)),
                    }
                }
                if bundle.members.len() > 1 {
                    cells.as_flattened_mut().fill(0);
                }
            }
        }
    }
}

/// Copies and clears in one pass.
#[inline(always)]
fn take_lanes(into: &mut [i64], from: &mut [i64]) {
    // Hidden from the optimiser, which would otherwise make two library calls of it.
    let zero = std::hint::black_box(0);
    into.iter_mut().zip(from).for_each(|(into, from)| *into = std::mem::replace(from, zero));
}

/// Room for `len` words that begins on a cache line, so that no word straddles two.
fn aligned<const L: usize>(lanes: &mut Vec<i64>, len: usize) -> &mut [[i64; L]] {
    lanes.resize(lanes.len().max(L * len + 8), 0);
    let skip = lanes.as_ptr().align_offset(64).min(8);
    &mut lanes[skip..].as_chunks_mut().0[..len]
}

/// A feature bundle's cells, summed over all its members but this one.
#[inline(always)]
fn marginal<'a, const L: usize>(cells: &[[i64; L]], member: &BundleMember, room: &'a mut [[i64; L]]) -> &'a [[i64; L]] {
    let (period, stride) = (member.stride * member.radix, member.stride);
    room[..period].copy_from_slice(&cells[..period]);
    for later in cells[period..].chunks_exact(period) {
        room.iter_mut().zip(later).for_each(|(sum, cell)| add_word(sum, cell));
    }
    for bin in 0..if stride > 1 { member.radix } else { 0 } {
        let mut sum = [0; L];
        room[bin * stride..][..stride].iter().for_each(|cell| add_word(&mut sum, cell));
        room[bin] = sum;
    }
    &room[..member.radix]
}

fn decode_panel<C: Copy + Into<usize>>(
    codes: &[C],
    columns: &[FeatureBundle],
    bins: &[Vec<Vec<u16>>],
    rows: &[usize],
    out: &mut [u16],
) {
    let (width, mut ahead) = (columns.len(), rows.iter());
    let mut fetch = |count| ahead.by_ref().take(count).for_each(|&row| prefetch(&raw const codes[row * width]));
    fetch(2 * AHEAD);
    for (start, run) in (0..).step_by(2 * AHEAD).zip(rows.chunks(2 * AHEAD)) {
        for (column, (bundle, bins)) in columns.iter().zip(bins).enumerate() {
            fetch((2 * AHEAD).div_ceil(width));
            for (member, bins) in bundle.members.iter().zip(bins) {
                let field = &mut out[member.feature * rows.len() + start..][..run.len()];
                field.iter_mut().zip(run).for_each(|(bin, &row)| *bin = bins[codes[row * width + column].into()]);
            }
        }
    }
}
