//! A rank's rows as bins: all that tree learners keep of the data.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use paceline_runtime::{Worker, grain, stretches};
use rayon::prelude::*;

use super::{Bins, Column};
use crate::rows::{Batch, RowNumbers, RowSource};
use crate::{Error, Result, cost};

/// The scores that rows have before the first new tree, where those are not all zero.
#[derive(Clone, Copy)]
pub struct Starts<'a> {
    /// Scores for each row.
    pub outputs: usize,
    /// A batch's scores, by output. The flag says whether it comes from the validation source.
    #[allow(clippy::type_complexity)]
    pub of: &'a (dyn Fn(&Batch, bool) -> Result<Vec<Vec<f64>>> + Sync),
}

/// A device's copy of the columns, which fills part by part while the other parts are binned.
pub trait Staged: Any + Debug + Send + Sync {
    /// Takes the bytes of one feature's bins, from this row on. Any thread may call it.
    fn take(&self, feature: usize, first_row: usize, bins: &[u8]) -> Result<()>;
}

/// Makes such a copy for columns of these sizes, if one is wanted.
pub type Stage<'a> = &'a dyn Fn(&[Column]) -> Result<Option<Arc<dyn Staged>>>;

/// A rank's rows: those of the training source, then those of the validation source.
#[derive(Debug, Clone)]
pub struct Binned {
    /// How each feature was binned.
    pub bins: Vec<Bins>,
    /// Each feature's bins.
    pub columns: Vec<Column>,
    /// Their copy on a device, if one was made.
    pub staged: Option<Arc<dyn Staged>>,
    /// Each row's target.
    pub targets: Vec<f64>,
    /// A column for each target after the first.
    pub other_targets: Vec<Vec<f64>>,
    /// The key of each row's query; empty unless the rows are ranked.
    pub queries: Vec<u64>,
    /// Each row's weight, if any has one.
    pub weights: Option<Vec<f64>>,
    /// Each output's starting scores; empty if they are all zero.
    pub starts: Vec<Vec<f64>>,
    /// The training rows' numbers among all ranks'.
    pub numbers: RowNumbers,
    /// How many come from the training source.
    pub training: usize,
}

/// The stretch of every array that one part fills.
#[derive(Default)]
struct Window<'a> {
    narrow: Vec<(usize, &'a mut [u8])>,
    wide: Vec<(usize, &'a mut [u16])>,
    /// The features that are sparse in some source but not in this part's.
    scattered: &'a [usize],
    /// The part's first row, and the row, feature and bin of each sparse feature's cell outside the bin of 0.
    first_row: usize,
    cells: Vec<(u32, u32, u16)>,
    /// Targets, then weights, then starts.
    floats: Vec<&'a mut [f64]>,
    /// Whether some threads have no part of their own, as with a wide table of few rows.
    has_help: bool,
}

impl Binned {
    /// Streams the sources through `bins`.
    pub fn read(
        training: &dyn RowSource,
        validation: Option<&dyn RowSource>,
        bins: Vec<Bins>,
        starts: Option<Starts<'_>>,
        worker: &Worker,
    ) -> Result<Self> {
        Self::read_staged((training, validation), bins, starts, &|_| Ok(None), worker)
    }

    /// The same, and hands each part's bins to a device as soon as they are made.
    pub fn read_staged(
        (training, validation): (&dyn RowSource, Option<&dyn RowSource>),
        bins: Vec<Bins>,
        starts: Option<Starts<'_>>,
        stage: Stage<'_>,
        worker: &Worker,
    ) -> Result<Self> {
        let sources = [Some(training), validation].into_iter().flatten().enumerate();
        let parts: Vec<_> = sources
            .flat_map(|(nth, source)| source.parts().into_iter().enumerate().map(move |part| (source, nth == 1, part)))
            .collect();
        let lengths: Vec<usize> = parts.iter().map(|(_, _, (_, rows))| (rows.end - rows.start) as usize).collect();
        let rows: usize = lengths.iter().sum();
        if rows > MOST_ROWS {
            return Err(Error::Data(
                format!("one worker holds at most {MOST_ROWS} rows, not {rows}; use more ranks").into(),
            ));
        }
        let padded = rows.next_multiple_of(64);
        let by_source =
            [Some(training), validation].map(|source| source.map_or_else(Vec::new, RowSource::sparse_features));
        let scattered = [(1, 0), (0, 1)].map(|(other, this)| {
            let lacked = by_source[other].iter().filter(|feature| by_source[this].binary_search(feature).is_err());
            lacked.copied().collect::<Vec<usize>>()
        });
        let mut is_sparse = vec![false; bins.len()];
        by_source.iter().flatten().for_each(|&feature| is_sparse[feature] = true);
        let column = |(bins, &is_sparse): (&Bins, &bool)| match bins.count() {
            _ if is_sparse => Column::Narrow(Vec::new()),
            ..=256 => Column::Narrow(vec![0; padded]),
            _ => Column::Wide(vec![0; padded]),
        };
        let columns = bins.par_iter().zip(&is_sparse).with_min_len(grain(rows * bins.len() / 8));
        let mut columns: Vec<Column> = columns.map(column).collect();
        let staged = if is_sparse.contains(&true) { None } else { stage(&columns)? };
        let zero_bins: Vec<u16> = bins.iter().map(|bins| bins.of(0.0)).collect();
        let weighted = training.is_weighted() || validation.is_some_and(RowSource::is_weighted);
        let weighted = worker.all_gather(&[u8::from(weighted)])?.concat().contains(&1);
        let floats = 1 + training.other_targets() + usize::from(weighted) + starts.map_or(0, |starts| starts.outputs);
        let mut floats: Vec<Vec<f64>> = (0..floats).map(|_| vec![0.0; rows]).collect();

        let has_help = parts.len() < rayon::current_num_threads();
        let window = |next_row: &mut usize, ((_, validating, _), length): (&(_, bool, _), &usize)| {
            let (first_row, scattered) =
                (std::mem::replace(next_row, *next_row + length), &scattered[usize::from(*validating)]);
            Some(Window { has_help, first_row, scattered, ..Window::default() })
        };
        let mut windows: Vec<Window> = parts.iter().zip(&lengths).scan(0, window).collect();
        for (feature, column) in columns.iter_mut().enumerate().filter(|(feature, _)| !is_sparse[*feature]) {
            match column {
                Column::Narrow(all) => {
                    deal(all, &lengths, |part, stretch| windows[part].narrow.push((feature, stretch)))
                }
                Column::Wide(all) => deal(all, &lengths, |part, stretch| windows[part].wide.push((feature, stretch))),
                Column::Sparse(_) => unreachable!("sparse columns are made last"),
            }
        }
        floats.iter_mut().for_each(|all| deal(all, &lengths, |part, stretch| windows[part].floats.push(stretch)));

        let cells: Vec<_> = worker.superstep("bin", cost::bin(rows as u64, bins.len()), || {
            parts
                .par_iter()
                .zip(windows)
                .map(|((source, validating, (part, _)), mut window)| {
                    let (mut filled, room) = (0, window.floats[0].len());
                    source.read(*part, &mut |batch| {
                        let rows = filled..filled + batch.rows();
                        filled = rows.end;
                        if filled <= room {
                            let starts = starts.map_or(Ok(Vec::new()), |starts| (starts.of)(batch, *validating))?;
                            window.note_cells(rows.start, batch, &bins, &zero_bins);
                            window.fill(rows, batch, &bins, weighted, &starts);
                        }
                        Ok(worker.check_cancelled()?)
                    })?;
                    if filled == room {
                        staged.iter().try_for_each(|staged| window.hand_over(&**staged))?;
                        Ok(window.cells)
                    } else {
                        Err(Error::Data("the data changed while it was being read".into()))
                    }
                })
                .collect::<Result<_>>()
        })?;
        for (feature, others) in by_feature(cells, bins.len()).into_iter().enumerate().filter(|(f, _)| is_sparse[*f]) {
            columns[feature] = Column::mostly(zero_bins[feature], others, rows, bins[feature].count());
        }

        let targets = floats.remove(0);
        let other_targets = floats.drain(..training.other_targets()).collect();
        let weights = weighted.then(|| floats.remove(0));
        let numbers = RowNumbers::of(&training.parts());
        Ok(Self {
            bins,
            columns,
            staged,
            targets,
            other_targets,
            queries: Vec::new(),
            weights,
            starts: floats,
            numbers,
            training: training.rows() as usize,
        })
    }

    /// Gives some rows of a dense feature other values. A device's copy no longer holds.
    pub fn replace(&mut self, feature: usize, values: impl Iterator<Item = (usize, f64)>) {
        let bins = values.map(|(row, value)| (row, self.bins[feature].of(value)));
        match &mut self.columns[feature] {
            Column::Narrow(all) => bins.for_each(|(row, bin)| all[row] = bin as u8),
            Column::Wide(all) => bins.for_each(|(row, bin)| all[row] = bin),
            Column::Sparse(_) => unreachable!("only a source's own features are sparse"),
        }
        self.staged = None;
    }

    /// The number of rows, from both sources.
    pub fn rows(&self) -> usize {
        self.targets.len()
    }

    /// The targets that an output learns, which are the first unless it has its own.
    pub fn targets_of(&self, output: usize) -> &[f64] {
        output.checked_sub(1).and_then(|other| self.other_targets.get(other)).unwrap_or(&self.targets)
    }

    /// One row's weight.
    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// Where each feature's bins begin in a histogram, and last its length.
    pub fn bin_offsets(&self) -> Vec<usize> {
        let ends = self.bins.iter().scan(0, |end, bins| {
            *end += bins.count();
            Some(*end)
        });
        [0].into_iter().chain(ends).collect()
    }
}

/// Devices number their rows in 32 bits.
const MOST_ROWS: usize = u32::MAX as usize - (1 << 16);

/// Each feature's rows and bins, from each part's cells.
fn by_feature(cells: Vec<Vec<(u32, u32, u16)>>, features: usize) -> Vec<Vec<(u32, u16)>> {
    let mut counts = vec![0; features];
    cells.iter().flatten().for_each(|&(_, feature, _)| counts[feature as usize] += 1);
    let mut columns: Vec<Vec<_>> = counts.into_iter().map(Vec::with_capacity).collect();
    cells.into_iter().flatten().for_each(|(row, feature, bin)| columns[feature as usize].push((row, bin)));
    columns
}

impl Window<'_> {
    /// Notes the cells of the sparse features of a batch that begins at the part's row `start`.
    fn note_cells(&mut self, start: usize, batch: &Batch, bins: &[Bins], zero_bins: &[u16]) {
        let mut note = |row: usize, feature: usize, value: f64| {
            let bin = bins[feature].of(value);
            if bin != zero_bins[feature] {
                self.cells.push(((self.first_row + start + row) as u32, feature as u32, bin));
            }
        };
        if let Some(sparse) = &batch.sparse {
            (0..batch.rows()).for_each(|row| sparse.row(row).for_each(|(feature, value)| note(row, feature, value)));
        }
        for &feature in self.scattered {
            batch.features[feature].iter().enumerate().for_each(|(row, &value)| note(row, feature, value));
        }
    }

    fn hand_over(&self, staged: &dyn Staged) -> Result<()> {
        let narrow = self.narrow.iter().map(|(feature, bins)| (*feature, &**bins));
        let wide = self.wide.iter().map(|(feature, bins)| (*feature, bytemuck::cast_slice(bins)));
        narrow.chain(wide).try_for_each(|(feature, bins)| staged.take(feature, self.first_row, bins))
    }

    fn fill(&mut self, rows: Range<usize>, batch: &Batch, bins: &[Bins], weighted: bool, starts: &[Vec<f64>]) {
        let least = if self.has_help { grain(batch.rows() * self.narrow.len()) } else { usize::MAX };
        self.narrow.par_iter_mut().with_min_len(least).for_each(|(feature, out)| {
            bins[*feature].assign(&batch.features[*feature], &mut out[rows.clone()], |bin| bin as u8);
        });
        for (feature, out) in &mut self.wide {
            bins[*feature].assign(&batch.features[*feature], &mut out[rows.clone()], |bin| bin as u16);
        }
        let weights = weighted.then_some(batch.weights.as_ref());
        let targets = [&batch.targets].into_iter().chain(&batch.other_targets).map(Some);
        let floats = targets.chain(weights).chain(starts.iter().map(Some));
        for (out, values) in self.floats.iter_mut().zip(floats) {
            match values {
                Some(values) => out[rows.clone()].copy_from_slice(values),
                None => out[rows.clone()].fill(1.0),
            }
        }
    }
}

/// Hands each part its stretch of `all`.
fn deal<'a, T>(all: &'a mut [T], lengths: &[usize], mut take: impl FnMut(usize, &'a mut [T])) {
    stretches(all, lengths.iter().copied()).into_iter().enumerate().for_each(|(part, stretch)| take(part, stretch));
}
