//! The histogram kernel for features that are mostly in one bin: a row adds only to the cells in which it differs.
//!
//! Each feature's commonest bin is then what the others leave of the rows' total, which in integers is exact. Columns that
//! are never set together, as one-hot ones are, end up sharing one place in a row, with no search for such bundles.

use std::ops::Range;

use paceline_runtime::{prefetch, vectorised};
use rayon::prelude::*;

use super::updates::Run;
use crate::binning::Binned;
use crate::trees::shards::{Member, span};
use crate::trees::words::{add_word, sum_words};

/// A row's cells are padded to whole groups of this many, which shortens a loop whose end is hard to predict. The padding
/// points at as many spare cells, which follow the shard's bins.
pub const GROUP: usize = 4;

/// Rows are laid out this many at a time.
const CHUNK: usize = 8192;

/// How many rows ahead a scattered row's cells are fetched. Their start is fetched twice as far ahead.
const AHEAD: usize = 12;

/// Some features of one shard, row by row.
pub struct SparsePanel {
    members: Vec<Member>,
    /// Their bins, in as few runs as may be.
    runs: Vec<Range<usize>>,
    starts: Starts,
    cells: Cells,
}

/// Where each row's groups begin.
enum Starts {
    /// Every row has this many.
    Even(usize),
    /// Each row's first, and last their number.
    Listed(Vec<usize>),
}

/// Places in the shard's histogram.
enum Cells {
    Short(Vec<[u16; GROUP]>),
    Long(Vec<[u32; GROUP]>),
}

impl Starts {
    #[inline(always)]
    fn of(&self, row: usize) -> usize {
        match self {
            Self::Even(groups) => row * groups,
            Self::Listed(starts) => starts[row],
        }
    }
}

impl SparsePanel {
    /// Lays out these members of a shard of this many `bins`.
    pub fn new(rows: &Binned, members: Vec<Member>, bins: usize) -> Self {
        let mut counts = vec![0; rows.rows() + 1];
        counts[..rows.rows()].par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, counts)| {
            let start = chunk * CHUNK;
            each_cell(rows, &members, start..start + counts.len(), |row, _| counts[row - start] += 1);
            counts.iter_mut().for_each(|count: &mut usize| *count = count.div_ceil(GROUP));
        });
        let (widest, all) = (counts.iter().copied().max().unwrap_or(0), counts.iter().sum::<usize>());
        // A list of starts costs a row about as much as one more group does.
        let starts = if widest * rows.rows() <= all + rows.rows() {
            Starts::Even(widest)
        } else {
            counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
            Starts::Listed(counts)
        };
        let cells = match bins + GROUP <= 1 << 16 {
            true => Cells::Short(lay_out(rows, &members, (&starts, bins), |cell| cell as u16)),
            false => Cells::Long(lay_out(rows, &members, (&starts, bins), |cell| cell as u32)),
        };
        let runs = members.chunk_by(|a, b| a.bins.end == b.bins.start).map(span).collect();
        Self { members, runs, starts, cells }
    }

    /// Empties its features' bins.
    pub fn clear<const L: usize>(&self, histogram: &mut [[i64; L]]) {
        self.runs.iter().for_each(|run| histogram[run.clone()].as_flattened_mut().fill(0));
    }

    /// Adds each word to its row's cells of the shard's histogram.
    pub fn add<const L: usize>(&self, run: Run<'_>, words: &[[i64; L]], histogram: &mut [[i64; L]]) {
        match &self.cells {
            Cells::Short(cells) => add_rows((&self.starts, cells), run, words, histogram),
            Cells::Long(cells) => add_rows((&self.starts, cells), run, words, histogram),
        }
    }

    /// Fills in each feature's commonest bin, given the sum of all the words that were added.
    pub fn complete<const L: usize>(&self, total: [i64; L], histogram: &mut [[i64; L]]) {
        vectorised(
            #[inline(always)]
            || {
                for member in &self.members {
                    let bins = &mut histogram[member.bins.clone()];
                    let others = sum_words(bins);
                    bins[usize::from(member.commonest)] = std::array::from_fn(|i| total[i].wrapping_sub(others[i]));
                }
            },
        );
    }

    /// Writes these rows' bins, feature after feature.
    pub fn decode(&self, rows: &[usize], out: &mut [u16]) {
        for member in &self.members {
            out[member.feature as usize * rows.len()..][..rows.len()].fill(member.commonest);
        }
        for (index, &row) in rows.iter().enumerate() {
            let write = |cell: usize| {
                if let Some(member) = self.members.get(self.members.partition_point(|member| member.bins.end <= cell)) {
                    out[member.feature as usize * rows.len() + index] = (cell - member.bins.start) as u16;
                }
            };
            let groups = self.starts.of(row)..self.starts.of(row + 1);
            match &self.cells {
                Cells::Short(cells) => cells[groups].as_flattened().iter().map(|&cell| cell.into()).for_each(write),
                Cells::Long(cells) => cells[groups].as_flattened().iter().map(|&cell| cell as usize).for_each(write),
            }
        }
    }
}

/// Calls `each` with the row and the cell wherever one of these rows is not in a member's commonest bin.
#[inline(always)]
fn each_cell(table: &Binned, members: &[Member], rows: Range<usize>, mut each: impl FnMut(usize, usize)) {
    for member in members {
        let column = &table.columns[member.feature as usize];
        column.each_other(member.commonest, rows.clone(), |row, bin| each(row, member.bins.start + usize::from(bin)));
    }
}

fn lay_out<C: Copy + Send>(
    rows: &Binned,
    members: &[Member],
    (starts, bins): (&Starts, usize),
    narrow: impl Fn(usize) -> C + Sync,
) -> Vec<[C; GROUP]> {
    let mut cells = vec![std::array::from_fn(|place| narrow(bins + place)); starts.of(rows.rows())];
    let mut rest = cells.as_mut_slice();
    let chunks = (0..rows.rows()).step_by(CHUNK).filter_map(|start| {
        let chunk = start..rows.rows().min(start + CHUNK);
        Some((rest.split_off_mut(..starts.of(chunk.end) - starts.of(start))?.as_flattened_mut(), chunk))
    });
    chunks.collect::<Vec<_>>().into_par_iter().for_each(|(cells, chunk)| {
        let mut next: Vec<usize> = chunk.clone().map(|row| GROUP * (starts.of(row) - starts.of(chunk.start))).collect();
        each_cell(rows, members, chunk.clone(), |row, cell| {
            cells[next[row - chunk.start]] = narrow(cell);
            next[row - chunk.start] += 1;
        });
    });
    cells
}

fn add_rows<C: Copy + Into<u32>, const L: usize>(
    (starts, cells): (&Starts, &[[C; GROUP]]),
    run: Run<'_>,
    words: &[[i64; L]],
    histogram: &mut [[i64; L]],
) {
    vectorised(
        #[inline(always)]
        move || {
            for (index, &word) in words.iter().enumerate() {
                let row = match run {
                    Run::From(first) => first + index,
                    Run::Listed(rows) => {
                        if let Starts::Listed(starts) = starts {
                            prefetch(starts.as_ptr().wrapping_add(rows[index + 2 * AHEAD] as usize));
                        }
                        let later = cells.as_ptr().wrapping_add(starts.of(rows[index + AHEAD] as usize));
                        prefetch(later);
                        prefetch(later.wrapping_byte_add(56));
                        rows[index] as usize
                    }
                };
                for group in &cells[starts.of(row)..starts.of(row + 1)] {
                    for &cell in group {
                        add_word(&mut histogram[cell.into() as usize], &word);
                    }
                }
            }
        },
    );
}
