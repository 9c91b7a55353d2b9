//! A node's histogram: its rows go through the panels in runs, into packed cells that are then shared out to the features.

use std::sync::{Mutex, PoisonError};

use paceline_runtime::prefetch;

use super::block::Block;
use super::updates::{AHEAD, Run, STRIDE, Words, add_word, unpacked};
use crate::binning::Column;
use crate::trees::fixed::{GradientSums, PACKED_ROWS, Scale};
use crate::trees::layout::{BundleMember, FeatureBundle, Panel};
use crate::trees::tree::{NodeId, ROOT};

/// Rows go through each panel in runs of this many.
const RUN: usize = 4096;

/// The panels, and how their cells lie in a thread's array.
pub struct Cells {
    panels: Vec<Panel>,
    /// For each panel and column, its first cell.
    starts: Vec<Vec<usize>>,
    /// For each panel, column and member, the feature's bin in a row with each code.
    bins: Vec<Vec<Vec<Vec<u16>>>>,
    /// Where each feature's bins begin in a histogram.
    offsets: Vec<usize>,
    len: usize,
}

/// A thread's working space. Its cells are all zero between uses.
#[derive(Default)]
pub struct Scratch {
    cells: Vec<i64>,
    words: Vec<i64>,
    rows: Vec<u32>,
}

/// A node's histogram, which several threads may add to.
pub struct Target<'a> {
    pub histogram: &'a mut [GradientSums],
    /// Whether what it held before is gone.
    pub cleared: bool,
}

/// One thread's share of one node.
pub struct Task<'a, 'b> {
    pub node: NodeId,
    pub blocks: &'a [Block],
    /// Every row's derivatives, and how many floats a row has.
    pub floats: (&'a [f32], usize),
    pub scale: Scale,
    pub target: &'a Mutex<Target<'b>>,
}

impl Cells {
    pub fn new(panels: Vec<Panel>, offsets: Vec<usize>) -> Self {
        let mut len = 0;
        let mut place = |panel: &Panel, codes: usize| {
            let start = len;
            len += if matches!(panel.codes, Column::Narrow(_)) { STRIDE } else { codes };
            start
        };
        let starts = panels.iter().map(|p| p.columns.iter().map(|bundle| place(p, bundle.codes)).collect()).collect();
        let decode = |bundle: &FeatureBundle| {
            bundle
                .members
                .iter()
                .map(|member| (0..bundle.codes).map(|code| member.bin(code) as u16).collect())
                .collect()
        };
        let bins = panels.iter().map(|panel| panel.columns.iter().map(decode).collect()).collect();
        Self { panels, starts, bins, offsets, len }
    }

    /// The updates that each row takes.
    pub fn columns(&self) -> usize {
        self.starts.iter().map(Vec::len).sum()
    }

    /// Writes these rows' bins, feature after feature. In a panel a row is one cache line, not one for each feature.
    pub fn decode(&self, rows: &[usize], out: &mut [u16]) {
        for (panel, bins) in self.panels.iter().zip(&self.bins) {
            match &panel.codes {
                Column::Narrow(codes) => decode_panel(codes, &panel.columns, bins, rows, out),
                Column::Wide(codes) => decode_panel(codes, &panel.columns, bins, rows, out),
            }
        }
    }

    /// Adds the task's rows to its target, in words of `L` lanes.
    pub fn run<const L: usize>(&self, task: &Task<'_, '_>, scratch: &mut Scratch, room: &mut [u16]) {
        // The first cell is put on a cache line, so that no word straddles two.
        scratch.cells.resize(scratch.cells.len().max(L * self.len + 8), 0);
        scratch.words.resize(scratch.words.len().max(L * RUN), 0);
        let skip = scratch.cells.as_ptr().align_offset(64).min(8);
        let cells = scratch.cells[skip..].as_chunks_mut::<L>().0;
        let (words, rows) = (scratch.words.as_chunks_mut::<L>().0, &mut scratch.rows);
        let mut held = 0;
        let mut add = |run: Run<'_>, count: usize| {
            if held + count > PACKED_ROWS {
                self.unpack(cells, task.target);
                held = 0;
            }
            held += count;
            let (floats, is_kept) = (Some(task.floats.0), self.panels.len() > 1);
            let mut words = Words { floats, scale: task.scale, words: &mut words[..count], is_kept };
            if L > 2 {
                words.make(run, task.floats.1);
            }
            self.panels
                .iter()
                .zip(&self.starts)
                .for_each(|(panel, starts)| words.add(run, &panel.codes, starts, cells));
        };
        rows.clear();
        for block in task.blocks {
            if task.node == ROOT && block.sampled.is_none() {
                block
                    .rows
                    .clone()
                    .step_by(RUN)
                    .for_each(|start| add(Run::From(start), RUN.min(block.rows.end - start)));
                continue;
            }
            let listed = block.sampled_rows(task.node, room);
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
        self.unpack(cells, task.target);
    }

    /// Adds the cells to the features' bins, and clears them.
    fn unpack<const L: usize>(&self, cells: &mut [[i64; L]], target: &Mutex<Target<'_>>) {
        let target = &mut *target.lock().unwrap_or_else(PoisonError::into_inner);
        let stale = !std::mem::replace(&mut target.cleared, true);
        let mut shared = [[0; L]; 256];
        for (panel, starts) in self.panels.iter().zip(&self.starts) {
            for (bundle, &start) in panel.columns.iter().zip(starts) {
                let cells = &mut cells[start..start + bundle.codes];
                for member in &bundle.members {
                    let bins = &mut target.histogram[self.offsets[member.feature]..self.offsets[member.feature + 1]];
                    // The next feature is usually next here too, and a wide table's histogram is not in cache.
                    let next = bins.as_ptr_range().end;
                    (0..bins.len()).step_by(2).for_each(|bin| prefetch(next.wrapping_add(bin)));
                    let packed = match bundle.members.len() {
                        1 => &*cells,
                        _ => marginal(cells, member, &mut shared),
                    };
                    if stale {
                        bins[..member.first].fill(GradientSums::default());
                        bins[member.first + member.radix..].fill(GradientSums::default());
                        bins[member.first..].iter_mut().zip(packed).for_each(|(sums, sum)| *sums = unpacked(*sum));
                    } else {
                        bins[member.first..].iter_mut().zip(packed).for_each(|(sums, sum)| *sums += unpacked(*sum));
                    }
                }
                cells.fill([0; L]);
            }
        }
    }
}

/// A feature bundle's cells, summed over all its members but this one.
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
