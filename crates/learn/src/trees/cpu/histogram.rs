//! The histogram kernel: one integer add for each row and column, into cells that stay in the nearest cache.

use std::sync::{Mutex, PoisonError};

use paceline_runtime::{prefetch, vectorised};

use super::block::Block;
use crate::binning::Column;
use crate::trees::fixed::{COUNT_BITS, PACKED_ROWS, Scale, Totals};
use crate::trees::layout::{Fused, Panel};
use crate::trees::tree::{NodeId, ROOT};

/// The cells of a column of bytes. They are a little more than 256, so that the commonest codes of different columns do
/// not share cache sets.
const STRIDE: usize = 264;

/// Rows go through each panel in runs of this many.
const RUN: usize = 4096;

/// How many rows ahead the codes of scattered rows are fetched.
const AHEAD: usize = 32;

/// The panels, and how their cells lie in a thread's array.
pub struct Cells {
    panels: Vec<Panel>,
    /// For each panel and column, its first cell.
    starts: Vec<Vec<usize>>,
    /// For each panel, column and digit, the feature's bin in a row with each code.
    bins: Vec<Vec<Vec<Vec<u16>>>>,
    /// Where each feature's bins begin in a histogram.
    offsets: Vec<usize>,
    len: usize,
}

/// A thread's working space. Its cells are all zero between uses.
#[derive(Default)]
pub struct Sums {
    cells: Vec<i64>,
    words: Vec<i64>,
    rows: Vec<u32>,
}

/// A node's histogram, which several threads may add to.
pub struct Target<'a> {
    pub histogram: &'a mut [Totals],
    /// Whether what it held before is gone.
    pub cleared: bool,
}

/// One thread's share of one node.
pub struct Task<'a, 'b> {
    pub node: NodeId,
    pub blocks: &'a [Block],
    pub output: usize,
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
        let starts = panels.iter().map(|p| p.columns.iter().map(|fused| place(p, fused.codes)).collect()).collect();
        let decode = |fused: &Fused| {
            fused.digits.iter().map(|digit| (0..fused.codes).map(|code| digit.bin(code) as u16).collect()).collect()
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
    pub fn run<const L: usize>(&self, task: &Task<'_, '_>, sums: &mut Sums, room: &mut [u16]) {
        // The first cell is put on a cache line, so that no word straddles two.
        sums.cells.resize(sums.cells.len().max(L * self.len + 8), 0);
        sums.words.resize(sums.words.len().max(L * RUN), 0);
        let skip = sums.cells.as_ptr().align_offset(64).min(8);
        let cells = sums.cells[skip..].as_chunks_mut::<L>().0;
        let (words, rows) = (sums.words.as_chunks_mut::<L>().0, &mut sums.rows);
        let mut held = 0;
        let mut add = |words: &[[i64; L]], rows: Run<'_>| {
            if held + words.len() > PACKED_ROWS {
                self.unpack(cells, task.target);
                held = 0;
            }
            held += words.len();
            self.panels
                .iter()
                .zip(&self.starts)
                .for_each(|(panel, starts)| add_panel(panel, starts, cells, words, rows));
        };
        rows.clear();
        for block in task.blocks {
            let (gradients, hessians) = (&block.gradients[task.output], &block.hessians[task.output]);
            if task.node == ROOT && block.sampled.is_none() && rows.is_empty() {
                for start in (0..gradients.len()).step_by(RUN) {
                    let own = start..gradients.len().min(start + RUN);
                    let words = &mut words[..own.len()];
                    pack_run(task.scale, words, &gradients[own.clone()], hessians.get(own).unwrap_or_default());
                    add(words, Run::From(block.rows.start + start));
                }
                continue;
            }
            let mut listed = block.sampled_rows(task.node, room);
            while !listed.is_empty() {
                let now;
                (now, listed) = listed.split_at(listed.len().min(RUN - rows.len()));
                pack_listed(task.scale, &mut words[rows.len()..], now, gradients, hessians);
                rows.extend(now.iter().map(|&row| block.rows.start as u32 + u32::from(row)));
                if rows.len() == RUN {
                    add(&words[..RUN], Run::Listed(rows));
                    rows.clear();
                }
            }
        }
        add(&words[..rows.len()], Run::Listed(rows));
        self.unpack(cells, task.target);
    }

    /// Adds the cells to the features' bins, and clears them.
    fn unpack<const L: usize>(&self, cells: &mut [[i64; L]], target: &Mutex<Target<'_>>) {
        let target = &mut *target.lock().unwrap_or_else(PoisonError::into_inner);
        let stale = !std::mem::replace(&mut target.cleared, true);
        for ((panel, starts), bins) in self.panels.iter().zip(&self.starts).zip(&self.bins) {
            for ((fused, &start), bins) in panel.columns.iter().zip(starts).zip(bins) {
                let cells = &mut cells[start..start + fused.codes];
                for (digit, bins) in fused.digits.iter().zip(bins) {
                    let own = &mut target.histogram[self.offsets[digit.feature]..self.offsets[digit.feature + 1]];
                    if stale {
                        own.fill(Totals::default());
                    }
                    let own = &mut own[digit.first..][..digit.radix];
                    if fused.digits.len() == 1 {
                        own.iter_mut().zip(&*cells).for_each(|(totals, cell)| *totals += unpacked(*cell));
                        continue;
                    }
                    let mut sums = [[0; L]; 128];
                    cells.iter().zip(bins).for_each(|(cell, &bin)| add_word(&mut sums[usize::from(bin) % 128], cell));
                    (digit.first..).zip(own).for_each(|(bin, totals)| *totals += unpacked(sums[bin % 128]));
                }
                cells.fill([0; L]);
            }
        }
    }
}

fn decode_panel<C: Copy + Into<usize>>(
    codes: &[C],
    columns: &[Fused],
    bins: &[Vec<Vec<u16>>],
    rows: &[usize],
    out: &mut [u16],
) {
    let (width, mut ahead) = (columns.len(), rows.iter());
    let mut fetch = |count| ahead.by_ref().take(count).for_each(|&row| prefetch(&raw const codes[row * width]));
    fetch(2 * AHEAD);
    for (start, run) in (0..).step_by(2 * AHEAD).zip(rows.chunks(2 * AHEAD)) {
        for (column, (fused, bins)) in columns.iter().zip(bins).enumerate() {
            fetch((2 * AHEAD).div_ceil(width));
            for (digit, bins) in fused.digits.iter().zip(bins) {
                let own = &mut out[digit.feature * rows.len() + start..][..run.len()];
                own.iter_mut().zip(run).for_each(|(bin, &row)| *bin = bins[codes[row * width + column].into()]);
            }
        }
    }
}

#[inline(always)]
fn packed<const L: usize>(totals: Totals) -> [i64; L] {
    let counted = totals.gradient << COUNT_BITS | 1;
    let lanes = if L <= 2 { [counted, totals.hessian, 0, 0] } else { [totals.gradient, totals.hessian, 1, 0] };
    std::array::from_fn(|lane| lanes[lane])
}

#[inline(always)]
fn unpacked<const L: usize>(word: [i64; L]) -> Totals {
    let (gradient, rows) = (word[0] >> COUNT_BITS, word[0] & PACKED_ROWS as i64);
    match *word.as_slice() {
        [_, hessian] => Totals { gradient, hessian, rows },
        [gradient, hessian, rows, _] => Totals { gradient, hessian, rows },
        _ => Totals { gradient, hessian: rows, rows },
    }
}

#[inline(always)]
fn add_word<const L: usize>(cell: &mut [i64; L], word: &[i64; L]) {
    *cell = std::array::from_fn(|lane| cell[lane].wrapping_add(word[lane]));
}

fn pack_run<const L: usize>(scale: Scale, words: &mut [[i64; L]], gradients: &[f32], hessians: &[f32]) {
    vectorised(
        #[inline(always)]
        || {
            let each = words.iter_mut().zip(gradients);
            if hessians.is_empty() {
                each.for_each(|(word, &gradient)| *word = packed(scale.totals(gradient, 1.0)));
            } else {
                each.zip(hessians)
                    .for_each(|((word, &gradient), &hessian)| *word = packed(scale.totals(gradient, hessian)));
            }
        },
    );
}

fn pack_listed<const L: usize>(
    scale: Scale,
    words: &mut [[i64; L]],
    rows: &[u16],
    gradients: &[f32],
    hessians: &[f32],
) {
    let each = words.iter_mut().zip(rows.iter().map(|&row| usize::from(row)));
    if hessians.is_empty() {
        each.for_each(|(word, row)| *word = packed(scale.totals(gradients[row], 1.0)));
    } else {
        each.for_each(|(word, row)| *word = packed(scale.totals(gradients[row], hessians[row])));
    }
}

/// The rows that a run's words belong to.
#[derive(Clone, Copy)]
enum Run<'a> {
    From(usize),
    Listed(&'a [u32]),
}

fn add_panel<const L: usize>(
    panel: &Panel,
    starts: &[usize],
    cells: &mut [[i64; L]],
    words: &[[i64; L]],
    run: Run<'_>,
) {
    match &panel.codes {
        Column::Narrow(codes) => {
            let cells = cells[starts[0]..].as_chunks_mut::<STRIDE>().0;
            macro_rules! by_width {
                ($($width:literal)*) => {
                    match starts.len() {
                        $($width => add_bytes::<$width, L>(codes, cells, words, run),)*
                        width => unreachable!("a panel of {width} columns"),
                    }
                };
            }
            by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
        }
        Column::Wide(codes) => each_row(codes, starts.len(), words, run, |codes, word| {
            starts.iter().zip(codes).for_each(|(start, &code)| add_word(&mut cells[start + usize::from(code)], &word));
        }),
    }
}

/// With the width a constant, the loop over columns unrolls and no index needs a check.
fn add_bytes<const W: usize, const L: usize>(
    codes: &[u8],
    cells: &mut [[[i64; L]; STRIDE]],
    words: &[[i64; L]],
    run: Run<'_>,
) {
    let cells = &mut cells[..W];
    vectorised(
        #[inline(always)]
        || {
            each_row(
                codes,
                W,
                words,
                run,
                #[inline(always)]
                |codes, word| {
                    for column in 0..W {
                        add_word(&mut cells[column][usize::from(codes[column])], &word);
                    }
                },
            );
        },
    );
}

#[inline(always)]
fn each_row<C, const L: usize>(
    codes: &[C],
    width: usize,
    words: &[[i64; L]],
    run: Run<'_>,
    mut add: impl FnMut(&[C], [i64; L]),
) {
    match run {
        Run::From(first) => {
            for (codes, word) in codes[first * width..].chunks_exact(width).zip(words) {
                add(codes, *word);
            }
        }
        Run::Listed(rows) => {
            let fetch = |row: u32| {
                let start = codes.as_ptr().wrapping_add(row as usize * width);
                prefetch(start);
                prefetch(start.wrapping_add(width - 1));
            };
            rows.iter().take(AHEAD).for_each(|&row| fetch(row));
            for (index, (&row, word)) in rows.iter().zip(words).enumerate() {
                fetch(*rows.get(index + AHEAD).unwrap_or(&row));
                add(&codes[row as usize * width..][..width], *word);
            }
        }
    }
}
