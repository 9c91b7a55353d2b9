//! Where rows come from.

use std::ffi::c_void;
use std::path::{Path, PathBuf};

use paceline_table::arrow::FFI_ArrowArrayStream;
use paceline_table::{OwnedColumn, Source, SparseColumn, SparseColumns, SparseRows, SparseType};

use crate::Result;

/// A table that can be read any number of times. Clones share it.
#[derive(Debug, Clone)]
pub struct Data(pub(crate) Source);

/// One column for [`Data::columns`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Column<'a> {
    /// NaN is missing.
    Numbers(&'a [f64]),
    /// `None` is missing.
    Text(&'a [Option<&'a str>]),
}

impl Data {
    /// Parquet, CSV and LIBSVM files, folders of them and globs, in the order given. A folder is taken in name order.
    pub fn files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        Ok(Self(Source::files(&paths)?))
    }

    /// The same, with text files in this encoding, such as `windows-1252`, unless they have a byte-order mark.
    pub fn encoding(self, name: &str) -> Result<Self> {
        Ok(Self(self.0.encoding(name)?))
    }

    /// The same, with these words for a missing value in text files, in place of a model's or the usual ones. An empty
    /// cell is always missing.
    #[must_use]
    pub fn missing(self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(self.0.missing(&Vec::from_iter(words)))
    }

    /// A copy of named columns of one length.
    pub fn columns<'a>(columns: impl IntoIterator<Item = (impl Into<String>, Column<'a>)>) -> Result<Self> {
        let owned = |column| match column {
            Column::Numbers(numbers) => OwnedColumn::Numbers(numbers.to_vec()),
            Column::Text(texts) => OwnedColumn::Text(texts.iter().map(|text| text.map(str::to_owned)).collect()),
        };
        Ok(Self(Source::columns(columns.into_iter().map(|(name, column)| (name.into(), owned(column))).collect())?))
    }

    /// The same rows in memory, after a copy of a sparse matrix in CSR form whose columns have these `names`.
    ///
    /// A row's entries begin at its place in `starts`, which ends with their number, and their `columns` ascend. A cell
    /// without an entry is 0.
    ///
    /// ```
    /// # use paceline::{Column, Data, Runner, Train};
    /// let targets = Data::columns([("y", Column::Numbers(&[1.0, 5.0, 1.0]))])?;
    /// let data = targets.with_sparse(["a", "b"], &[0, 0, 2, 2], &[0, 1], &[0.5, 7.0])?;
    /// let train = Train::new(&data, "y").loss(paceline::Loss::Squared).trees(1).learning_rate(1.0).l2(0.0);
    /// let model = Runner::new().train(&train)?.model;
    /// assert!((Runner::new().predict(&model, &data)?.columns[0][1] - 5.0).abs() < 1e-6);
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn with_sparse(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
        starts: &[usize],
        columns: &[u32],
        values: &[f64],
    ) -> Result<Self> {
        let named = names.into_iter().enumerate();
        let named = named.map(|(place, name)| SparseColumn { name: name.into(), place, kind: SparseType::Float64 });
        let entries = SparseRows { starts: starts.to_vec(), columns: columns.to_vec(), values: values.to_vec() };
        self.with_sparse_columns(SparseColumns::new(named.collect(), entries)?)
    }

    /// The batches of an [Arrow C stream](https://arrow.apache.org/docs/format/CStreamInterface.html), which are kept
    /// but not copied.
    ///
    /// # Safety
    /// `stream` must point to a valid `ArrowArrayStream`. This moves the stream out of it, and leaves it released.
    pub unsafe fn arrow_stream(stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the pointer.
        Ok(Self(Source::arrow_stream(unsafe { FFI_ArrowArrayStream::from_raw(stream.cast()) })?))
    }
}
