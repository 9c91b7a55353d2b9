//! Rows as every learner receives them.

use std::ops::Range;

use crate::Result;

/// What a feature's values mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FeatureKind {
    /// Ordered numbers, finite or infinite.
    Number,
    /// Codes `0..levels` with no order.
    Category {
        /// The size of the feature's dictionary.
        levels: usize,
    },
}

/// Consecutive rows, by column.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    /// The first row's position among all ranks' kept rows. Every random choice about a row hashes that number.
    pub first_row: u64,
    /// One column for each feature. NaN is missing, and a category is its code.
    pub features: Vec<Vec<f64>>,
    /// Finite values, or class numbers from 0.
    pub targets: Vec<f64>,
    /// Finite and not negative; all ones if absent.
    pub weights: Option<Vec<f64>>,
    /// Added to each row's score before the link; all zeros if absent.
    pub offsets: Option<Vec<f64>>,
}

impl Batch {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.targets.len()
    }

    /// A copy of some of the rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let cut = |column: &Vec<f64>| column[rows.clone()].to_vec();
        Self {
            first_row: self.first_row + rows.start as u64,
            features: self.features.iter().map(cut).collect(),
            targets: cut(&self.targets),
            weights: self.weights.as_ref().map(cut),
            offsets: self.offsets.as_ref().map(cut),
        }
    }
}

/// The numbers of a rank's rows among all ranks'. They come in runs: one for a contiguous share, and one for each
/// partition where the rows stay wherever a cluster happened to put them.
#[derive(Debug, Clone)]
pub struct RowNumbers {
    runs: Vec<[u64; 2]>,
    /// Where the first rows were before they were reordered, if they have been.
    sources: Vec<u32>,
}

impl RowNumbers {
    /// Those of the rows in these parts. Rows past the last part carry on from it.
    pub fn of(parts: &[Range<u64>]) -> Self {
        let (mut runs, mut row) = (Vec::<[u64; 2]>::new(), 0);
        for part in parts.iter().filter(|part| !part.is_empty()) {
            if runs.last().is_none_or(|[start, number]| number + (row - start) != part.start) {
                runs.push([row, part.start]);
            }
            row += part.end - part.start;
        }
        Self { runs: if runs.is_empty() { vec![[0, 0]] } else { runs }, sources: Vec::new() }
    }

    /// Follows the first rows, which have come from these places.
    pub(crate) fn reorder(&mut self, sources: Vec<u32>) {
        assert!(self.sources.is_empty(), "rows are reordered once");
        self.sources = sources;
    }

    /// Each run's first row on this rank, and that row's number. The first run starts at row 0.
    ///
    /// # Panics
    /// If the rows have been reordered.
    pub fn runs(&self) -> &[[u64; 2]] {
        assert!(self.sources.is_empty(), "reordered rows are not in runs");
        &self.runs
    }

    /// One row's number.
    #[inline]
    pub fn at(&self, row: usize) -> u64 {
        let row = self.sources.get(row).map_or(row as u64, |&source| source.into());
        let [start, number] = self.runs[self.runs.partition_point(|[start, _]| *start <= row) - 1];
        number + (row - start)
    }

    /// The numbers of some consecutive rows.
    pub fn within(&self, rows: Range<usize>) -> Vec<u64> {
        let (mut numbers, end) = (Vec::with_capacity(rows.len()), rows.end as u64);
        let moved = rows.start.min(self.sources.len())..rows.end.min(self.sources.len());
        match self.runs[..] {
            [[_, first]] => numbers.extend(self.sources[moved].iter().map(|&source| first + u64::from(source))),
            _ => numbers.extend(moved.map(|row| self.at(row))),
        }
        while numbers.len() < rows.len() {
            let row = (rows.start + numbers.len()) as u64;
            let next = self.runs.partition_point(|[start, _]| *start <= row);
            let ([start, number], stop) = (self.runs[next - 1], self.runs.get(next).map_or(end, |run| run[0].min(end)));
            numbers.extend(number + (row - start)..number + (stop - start));
        }
        numbers
    }
}

/// This rank's share of the rows, which can be streamed any number of times.
///
/// It comes in parts that threads read side by side. Where parts and batches end depends on the files and the ranks,
/// but never on the number of threads.
pub trait RowSource: Sync {
    /// The kind of each feature.
    fn kinds(&self) -> &[FeatureKind];

    /// Whether its batches have weights.
    fn is_weighted(&self) -> bool;

    /// The row numbers in each part. The ranges ascend, and may be empty.
    fn parts(&self) -> Vec<Range<u64>>;

    /// Hands `sink` the part's rows, in order.
    fn read(&self, part: usize, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()>;

    /// The number of rows on this rank.
    fn rows(&self) -> u64 {
        self.parts().iter().map(|part| part.end - part.start).sum()
    }
}

/// Rows that are already in memory, each batch a part.
#[derive(Debug, Clone)]
pub struct InMemory {
    /// The kind of each feature.
    pub kinds: Vec<FeatureKind>,
    /// The rows.
    pub batches: Vec<Batch>,
}

impl RowSource for InMemory {
    fn kinds(&self) -> &[FeatureKind] {
        &self.kinds
    }

    fn is_weighted(&self) -> bool {
        self.batches.iter().any(|batch| batch.weights.is_some())
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.batches.iter().map(|batch| batch.first_row..batch.first_row + batch.rows() as u64).collect()
    }

    fn read(&self, part: usize, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        sink(&self.batches[part])
    }
}
