//! Columns of numbers that are 0 wherever they have no entry.
//!
//! Each is a column like any other, with a name that options and expressions can use. Only those that are features just as
//! they stand reach a learner as entries; any other use makes that one column dense.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float32Array, Float64Array};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use crate::format::IN_MEMORY;
use crate::{Error, Result};

/// The most sparse columns: those of a 20-bit hash, numbered from 0 or from 1.
pub const MAX_SPARSE_COLUMNS: usize = (1 << 20) + 1;

/// Up to this many sparse columns are read dense, which at that width is as quick and suits every learner and device.
pub(crate) const FEW_SPARSE_COLUMNS: usize = 256;

/// Entries row by row, as in a CSR matrix.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SparseRows {
    /// Where each row's entries begin, and last their number.
    pub starts: Vec<usize>,
    /// Each entry's column, or in a [`Batch`](crate::Batch) its feature.
    pub columns: Vec<u32>,
    /// Each entry's value. NaN is missing.
    pub values: Vec<f64>,
}

/// The type that a sparse column would have if it were dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SparseType {
    /// Any number.
    Float64,
    /// Expressions compute with it in 32 bits.
    Float32,
    /// 0 is false.
    Boolean,
}

/// One sparse column.
#[derive(Clone, Debug)]
pub struct SparseColumn {
    /// Its name.
    pub name: String,
    /// Its position among all the table's columns.
    pub place: usize,
    /// Its type.
    pub kind: SparseType,
}

/// A table's sparse columns. Clones share them.
#[derive(Clone, Debug)]
pub struct SparseColumns {
    columns: Arc<[SparseColumn]>,
    entries: Arc<SparseRows>,
}

impl SparseRows {
    pub(crate) fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        let entries = self.starts[row]..self.starts[row + 1];
        self.columns[entries.clone()].iter().copied().zip(self.values[entries].iter().copied())
    }
}

impl SparseType {
    pub(crate) const ALL: [Self; 3] = [Self::Float64, Self::Float32, Self::Boolean];

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Float64 => DataType::Float64,
            Self::Float32 => DataType::Float32,
            Self::Boolean => DataType::Boolean,
        }
    }
}

impl SparseColumns {
    /// Checks that the places ascend, and that each row's entries are in ascending columns that exist.
    pub fn new(columns: Vec<SparseColumn>, entries: SparseRows) -> Result<Self> {
        Self::check_count(columns.len())?;
        let SparseRows { starts, columns: of_entries, values } = &entries;
        let is_in_order = |row: &[usize]| {
            let row = &of_entries[row[0]..row[1]];
            row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&last| (last as usize) < columns.len())
        };
        let is_whole = starts.first() == Some(&0)
            && starts.is_sorted()
            && [of_entries.len(), values.len()] == [starts[starts.len() - 1]; 2];
        if !(is_whole && starts.windows(2).all(is_in_order) && columns.is_sorted_by(|a, b| a.place < b.place)) {
            let problem = "it is not a sparse matrix in CSR form: the rows' starts must rise from 0 to the number of \
                           entries, and each row's columns must rise and lie within the matrix";
            return Err(Error::input(IN_MEMORY, problem));
        }
        Ok(Self { columns: columns.into(), entries: Arc::new(entries) })
    }

    /// Fails if there would be too many.
    pub fn check_count(columns: usize) -> Result<()> {
        if columns <= MAX_SPARSE_COLUMNS {
            return Ok(());
        }
        let problem =
            format!("{columns} sparse columns are over the limit of {MAX_SPARSE_COLUMNS}; hash them to fewer");
        Err(Error::input(IN_MEMORY, problem))
    }

    /// The columns.
    pub fn columns(&self) -> &[SparseColumn] {
        &self.columns
    }

    /// The same entries, with each column named by its place in `names`.
    #[must_use]
    pub fn renamed(&self, names: &[String]) -> Self {
        let renamed = |column: &SparseColumn| SparseColumn { name: names[column.place].clone(), ..*column };
        Self { columns: self.columns.iter().map(renamed).collect(), entries: self.entries.clone() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.entries.rows()
    }

    /// The number of entries.
    pub(crate) fn entries(&self) -> usize {
        self.entries.values.len()
    }

    /// Some rows of one column, dense.
    pub(crate) fn array(&self, column: u32, rows: Range<u64>) -> ArrayRef {
        let SparseRows { starts, columns, values } = &*self.entries;
        let values = (rows.start as usize..rows.end as usize).map(|row| {
            columns[starts[row]..starts[row + 1]].binary_search(&column).map_or(0.0, |at| values[starts[row] + at])
        });
        match self.columns[column as usize].kind {
            SparseType::Float64 => Arc::new(Float64Array::from_iter_values(values)),
            SparseType::Float32 => Arc::new(Float32Array::from_iter_values(values.map(|value| value as f32))),
            SparseType::Boolean => Arc::new(BooleanArray::from_iter(values.map(|value| Some(value != 0.0)))),
        }
    }

    /// These rows' entries in the columns that `features` has a number for, under that number.
    pub(crate) fn select(&self, rows: impl Iterator<Item = usize>, features: &[Option<u32>]) -> SparseRows {
        let mut selected = SparseRows { starts: vec![0], ..SparseRows::default() };
        for row in rows {
            for (column, value) in self.entries.row(row) {
                if let Some(feature) = features[column as usize] {
                    selected.columns.push(feature);
                    selected.values.push(value);
                }
            }
            selected.starts.push(selected.values.len());
        }
        selected
    }
}
