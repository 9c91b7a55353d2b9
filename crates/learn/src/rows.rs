//! Rows as every learner receives them.

use std::ops::Range;

use paceline_runtime::random::mix;

use crate::Result;
use crate::metric::Truth;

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
    /// One column for each feature. NaN is missing, and a category is its code. A sparse feature's is empty.
    pub features: Vec<Vec<f64>>,
    /// The values of the sparse features, if there are any. Only a reader that has asked for them gets them.
    pub sparse: Option<SparseRows>,
    /// Finite values, or class numbers from 0.
    pub targets: Vec<f64>,
    /// A column for each target after the first.
    pub other_targets: Vec<Vec<f64>>,
    /// Finite and not negative; all ones if absent.
    pub weights: Option<Vec<f64>>,
    /// Added to each row's score before the link; all zeros if absent.
    pub offsets: Option<Vec<f64>>,
}

/// The entries of some numbers that are 0 wherever they have none, row by row.
#[derive(Debug, Clone, Default)]
pub struct SparseRows {
    /// Where each row's entries begin, and last their number.
    pub starts: Vec<usize>,
    /// Each entry's feature, which is in a row at most once.
    pub features: Vec<u32>,
    /// Each entry's value.
    pub values: Vec<f64>,
}

/// A value's bits, alike for equal values and for all missing ones.
#[inline]
pub fn canonical_bits(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

/// A hash of one feature's value. That of 0 is 0, so a row's sum is the same whether it is dense or sparse.
#[inline]
pub fn cell_hash(feature: usize, value: f64) -> u64 {
    let bits = canonical_bits(value);
    let product = u128::from(bits ^ bits >> 32) * u128::from(mix(feature as u64 + 1) | 1);
    product as u64 ^ (product >> 64) as u64
}

impl SparseRows {
    /// One row's features and their values.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.starts[row]..self.starts[row + 1];
        self.features[entries.clone()]
            .iter()
            .zip(&self.values[entries])
            .map(|(&feature, &value)| (feature as usize, value))
    }

    /// The sum of [`cell_hash`] over one row's entries.
    pub fn hash(&self, row: usize) -> u64 {
        self.row(row).fold(0, |sum, (feature, value)| sum.wrapping_add(cell_hash(feature, value)))
    }

    /// A copy of these rows.
    pub fn pick(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut picked = Self { starts: vec![0], ..Self::default() };
        for entries in rows.into_iter().map(|row| self.starts[row]..self.starts[row + 1]) {
            picked.features.extend(&self.features[entries.clone()]);
            picked.values.extend(&self.values[entries]);
            picked.starts.push(picked.features.len());
        }
        picked
    }
}

impl Batch {
    /// One feature's value in one row.
    pub fn value(&self, feature: usize, row: usize) -> f64 {
        match (self.features[feature].get(row), &self.sparse) {
            (Some(&value), _) => value,
            (None, sparse) => {
                sparse.iter().flat_map(|all| all.row(row)).find(|entry| entry.0 == feature).map_or(0.0, |entry| entry.1)
            }
        }
    }

    /// Replaces the `wanted` features' entries of `columns` with their values in these rows. The other entries must be empty.
    pub fn densify(&self, wanted: &[usize], rows: Range<usize>, columns: &mut [Vec<f64>]) {
        for &feature in wanted {
            columns[feature].clear();
            columns[feature].extend(self.features[feature].get(rows.clone()).unwrap_or_default());
            columns[feature].resize(rows.len(), 0.0);
        }
        let Some(sparse) = &self.sparse else { return };
        for (place, row) in rows.enumerate() {
            for (feature, value) in sparse.row(row) {
                if let Some(cell) = columns[feature].get_mut(place) {
                    *cell = value;
                }
            }
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.targets.len()
    }

    /// What its predictions are measured against, but for the queries.
    pub fn truth(&self) -> Truth<'_> {
        Truth {
            targets: &self.targets,
            other_targets: &self.other_targets,
            weights: self.weights.as_deref(),
            queries: &[],
        }
    }

    /// A copy of some of the rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let cut = |column: &Vec<f64>| if column.is_empty() { Vec::new() } else { column[rows.clone()].to_vec() };
        Self {
            first_row: self.first_row + rows.start as u64,
            features: self.features.iter().map(cut).collect(),
            sparse: self.sparse.as_ref().map(|sparse| sparse.pick(rows.clone())),
            targets: cut(&self.targets),
            other_targets: self.other_targets.iter().map(cut).collect(),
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
    /// The fold of the row with this number, if the source has folds of its own.
    fn fold_of(&self, _row: u64) -> Option<usize> {
        None
    }

    /// The kind of each feature.
    fn kinds(&self) -> &[FeatureKind];

    /// The features that its batches hold in [`Batch::sparse`], ascending.
    fn sparse_features(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The number of targets after the first.
    fn other_targets(&self) -> usize {
        0
    }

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

    fn sparse_features(&self) -> Vec<usize> {
        let first = self.batches.iter().find(|batch| batch.rows() > 0);
        first.map_or_else(Vec::new, |first| (0..self.kinds.len()).filter(|&f| first.features[f].is_empty()).collect())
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
