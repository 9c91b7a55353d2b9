//! Rows held in memory, for the learners that pass over them many times.

use std::array::from_fn;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::Pod;
use paceline_runtime::Worker;
use paceline_runtime::random::Stream;
use rayon::prelude::*;

use super::layout::{self, Layout};
use super::{Error, Loss, Result};
use crate::rows::{Batch, RowSource};

/// The rows in one tile of a [`Matrix`].
pub const TILE: usize = 16;

/// One rank's rows, in tiles. Within a tile each column's values lie together, so a kernel works on whole vectors of
/// rows however few the columns are. What follows the last row in its tile is finite and ignored.
#[derive(Debug, Clone)]
pub struct Matrix {
    /// The number of rows.
    pub rows: usize,
    /// The dense columns.
    pub numbers: usize,
    /// The categories. Each sets one indicator in each row.
    pub categories: usize,
    /// The indicators of all categories.
    pub indicators: usize,
    /// The numbers, at `tile * numbers + number`.
    pub values: Vec<[f64; TILE]>,
    /// The indicators that are set, at `tile * categories + category`.
    pub codes: Vec<[u32; TILE]>,
    /// Each tile's targets.
    pub targets: Vec<[f64; TILE]>,
    /// Each tile's weights, unless all are one.
    pub weights: Option<Vec<[f64; TILE]>>,
    /// What is added to each score, if anything.
    pub offsets: Option<Vec<[f64; TILE]>>,
}

/// The division of all ranks' rows into folds or mini-batches, by a hash of their numbers or as their source says.
#[derive(Clone, Copy)]
pub(super) struct Groups<'a> {
    pub count: usize,
    stream: Stream,
    source: Option<&'a dyn RowSource>,
}

impl<'a> Groups<'a> {
    pub fn new(count: usize, seed: u64, purpose: &str) -> Self {
        Self { count, stream: Stream::new(seed, 0, purpose), source: None }
    }

    /// The source's own folds, if it has any.
    pub fn following(self, source: &'a dyn RowSource) -> Self {
        Self { source: (self.count > 1).then_some(source), ..self }
    }

    #[inline]
    pub fn of(self, row: u64) -> usize {
        self.source
            .and_then(|source| source.fold_of(row))
            .unwrap_or_else(|| self.stream.below(row, self.count as u64) as usize)
    }
}

impl Matrix {
    /// Seeded rows for checking and timing devices: bell-shaped numbers, categories of five levels, targets of 0 and 1.
    pub fn random(rows: usize, numbers: usize, categories: usize, seed: u64) -> Self {
        fn columns<T: Send>(count: usize, draw: impl Fn(usize, u64) -> T + Sync) -> Vec<[T; TILE]> {
            let mut columns = Vec::with_capacity(count);
            prefer_huge_pages(columns.spare_capacity_mut());
            columns
                .par_extend((0..count).into_par_iter().map(|at| from_fn(|lane| draw(at, (at * TILE + lane) as u64))));
            columns
        }
        let (tiles, stream) = (rows.div_ceil(TILE), |purpose| Stream::new(seed, 0, purpose));
        let (of_values, of_codes, of_targets) = (stream("values"), stream("codes"), stream("targets"));
        Self {
            rows,
            numbers,
            categories,
            indicators: 5 * categories,
            values: columns(tiles * numbers, |_, index| of_values.bell(index)),
            codes: columns(tiles * categories, |at, index| {
                (at % categories * 5) as u32 + of_codes.below(index, 5) as u32
            }),
            targets: columns(tiles, |_, index| of_targets.below(index, 2) as f64),
            weights: None,
            offsets: None,
        }
    }

    /// The same rows with random weights and offsets.
    pub fn weighted_and_offset(self) -> Self {
        let draw = |purpose| {
            let stream = Stream::new(0, 0, purpose);
            Some((0..self.targets.len()).map(|at| from_fn(|lane| stream.uniform((at * TILE + lane) as u64))).collect())
        };
        Self { weights: draw("weights"), offsets: draw("offsets"), ..self }
    }

    /// One tile's numbers.
    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[[f64; TILE]] {
        &self.values[tile * self.numbers..][..self.numbers]
    }

    /// One tile's codes.
    #[inline(always)]
    pub fn tile_codes(&self, tile: usize) -> &[[u32; TILE]] {
        &self.codes[tile * self.categories..][..self.categories]
    }

    /// One tile's weights, with zeros after the last row.
    pub(super) fn tile_weights(&self, tile: usize) -> [f64; TILE] {
        let ones = || from_fn(|lane| f64::from(tile * TILE + lane < self.rows));
        self.weights.as_ref().map_or_else(ones, |weights| weights[tile])
    }

    /// Reads the rows as they are, ordered by group, and gives each group's range of them.
    pub(super) fn read(
        worker: &Worker,
        source: &dyn RowSource,
        layout: &Layout,
        (loss, groups): (Loss, Groups<'_>),
    ) -> Result<(Self, Vec<Range<usize>>)> {
        let parts = source.parts();

        let (places, ranges) = arrange(&parts, groups);
        let (numbers, categories, tiles) = (layout.numbers.len(), layout.categories.len(), places.len().div_ceil(TILE));
        let (mut values, mut codes) = (zeros(tiles * numbers)?, zeros(tiles * categories)?);
        let (mut targets, mut weights, mut offsets) = (zeros(tiles)?, zeros(tiles)?, zeros(tiles)?);
        let writer = Writer {
            layout,
            loss,
            values: shared(&mut values),
            codes: shared_codes(&mut codes),
            targets: shared(&mut targets),
            weights: shared(&mut weights),
            offsets: shared(&mut offsets),
            weighted: AtomicBool::new(false),
            offset: AtomicBool::new(false),
        };
        let lengths = parts.iter().map(|part| (part.end - part.start) as usize);
        let starts: Vec<usize> = lengths.scan(0, |next, rows| Some(std::mem::replace(next, *next + rows))).collect();
        let each_part = (0..parts.len()).into_par_iter().map(|part| {
            let first = |batch: &Batch| starts[part] + (batch.first_row - parts[part].start) as usize;
            layout::read(worker, source, part, |batch: &Batch| {
                writer.write(batch, &places[first(batch)..][..batch.rows()])
            })
        });
        // Collecting first makes the error that of the earliest part, whatever the threads.
        each_part.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
        let (weighted, offset) = (writer.weighted.into_inner(), writer.offset.into_inner());
        let (weights, offsets) = (weighted.then_some(weights), offset.then_some(offsets));
        let (rows, indicators) = (places.len(), layout.indicators);
        Ok((Self { rows, numbers, categories, indicators, values, codes, targets, weights, offsets }, ranges))
    }
}

/// Each row's place once the rows are sorted by group, and each group's places.
fn arrange(parts: &[Range<u64>], groups: Groups<'_>) -> (Vec<usize>, Vec<Range<usize>>) {
    let mut places: Vec<usize> = parts.iter().cloned().flatten().map(|row| groups.of(row)).collect();
    let mut ranges = vec![0..0; groups.count];
    places.iter().for_each(|&group| ranges[group].end += 1);
    let mut start = 0;
    for range in &mut ranges {
        (*range, start) = (start..start, start + range.end);
    }
    for place in &mut places {
        let range = &mut ranges[*place];
        (*place, range.end) = (range.end, range.end + 1);
    }
    (places, ranges)
}

fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).inspect(|values| prefer_huge_pages(values)).map_err(|()| {
        let gibibytes = len as f64 * size_of::<T>() as f64 / f64::from(1 << 30);
        Error::data(format!("the rows need more than {gibibytes:.1} GiB of memory; use fewer rows or more machines"))
    })
}

/// Advises the system to back untouched memory with huge pages, which are quicker both to fill and to stream through.
fn prefer_huge_pages<T>(values: &[T]) {
    const PAGE: usize = 2 << 20;
    let range = values.as_ptr_range();
    let (start, end) = (range.start.addr().next_multiple_of(PAGE), range.end.addr() / PAGE * PAGE);
    if start < end {
        #[cfg(target_os = "linux")]
        {
            const MADV_HUGEPAGE: i32 = 14;
            unsafe extern "C" {
                fn madvise(address: *const u8, bytes: usize, advice: i32) -> i32;
            }
            // SAFETY: the range lies within `values`, and this advice changes no contents. A refusal is harmless.
            unsafe { madvise(range.start.cast::<u8>().with_addr(start), end - start, MADV_HUGEPAGE) };
        }
    }
}

/// Lets threads write to different lanes of one tile. Relaxed stores cost no more than plain ones.
fn shared(tiles: &mut [[f64; TILE]]) -> &[AtomicU64] {
    const { assert!(align_of::<AtomicU64>() == align_of::<f64>()) };
    // SAFETY: the types have one size and alignment, any bits are valid in both, and the borrow is exclusive.
    unsafe { std::slice::from_raw_parts(tiles.as_mut_ptr().cast(), tiles.len() * TILE) }
}

fn shared_codes(tiles: &mut [[u32; TILE]]) -> &[AtomicU32] {
    // SAFETY: as in `shared`.
    unsafe { std::slice::from_raw_parts(tiles.as_mut_ptr().cast(), tiles.len() * TILE) }
}

struct Writer<'a> {
    layout: &'a Layout,
    loss: Loss,
    values: &'a [AtomicU64],
    codes: &'a [AtomicU32],
    targets: &'a [AtomicU64],
    weights: &'a [AtomicU64],
    offsets: &'a [AtomicU64],
    weighted: AtomicBool,
    offset: AtomicBool,
}

impl Writer<'_> {
    fn write(&self, batch: &Batch, places: &[usize]) -> Result<()> {
        self.layout.gaps(batch)?;
        let (numbers, categories) = (&self.layout.numbers, &self.layout.categories);
        let at = |place: usize, columns: usize, column: usize| (place / TILE * columns + column) * TILE + place % TILE;
        // A few rows at a time, so that the tiles being filled stay in the cache.
        for (first, places) in (0..).step_by(4 * TILE).zip(places.chunks(4 * TILE)) {
            for (number, &feature) in numbers.iter().enumerate() {
                for (&place, value) in places.iter().zip(&batch.features[feature][first..]) {
                    self.values[at(place, numbers.len(), number)].store(value.to_bits(), Relaxed);
                }
            }
            for (index, category) in categories.iter().enumerate() {
                for (&place, &code) in places.iter().zip(&batch.features[category.feature][first..]) {
                    self.codes[at(place, categories.len(), index)].store(category.indicator(code), Relaxed);
                }
            }
        }
        self.weighted.fetch_or(batch.weights.is_some(), Relaxed);
        for (row, &place) in places.iter().enumerate() {
            let (mut target, offset) = (batch.targets[row], batch.offsets.as_ref().map_or(0.0, |offsets| offsets[row]));
            match self.loss {
                Loss::Squared => target -= offset,
                Loss::Logistic if !(0.0..=1.0).contains(&target) => {
                    return Err(Error::data(format!(
                        "the logistic loss needs targets from 0 to 1, but one is {target}"
                    )));
                }
                Loss::Logistic if offset != 0.0 => self.offsets[place].store(offset.to_bits(), Relaxed),
                Loss::Logistic => {}
            }
            self.targets[place].store(target.to_bits(), Relaxed);
            self.weights[place].store(batch.weights.as_ref().map_or(1.0, |weights| weights[row]).to_bits(), Relaxed);
        }
        self.offset.fetch_or(batch.offsets.is_some() && self.loss == Loss::Logistic, Relaxed);
        Ok(())
    }
}
