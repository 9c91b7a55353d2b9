//! Where rows come from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{ArrayRef, Float64Array, LargeStringArray, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use paceline_files::{Encoding, MissingWords, TextOptions};

use crate::error::Quoted;
use crate::format::{IN_MEMORY, Layout, Memory};
use crate::listing::{self, Listing};
use crate::wanted::Wanted;
use crate::{Error, Recipe, Result, SparseColumns};

/// Data that can be read any number of times. Clones share it.
#[derive(Clone)]
pub struct Source(pub(crate) Contents);

#[derive(Clone)]
pub(crate) enum Contents {
    Files(Arc<Listing>),
    Memory(Arc<Memory>),
    /// This rank's partitions of a table, each with its position among all.
    Partitions(Arc<[(usize, Arc<Memory>)]>),
}

/// A column for [`Source::columns`].
#[derive(Clone, Debug, PartialEq)]
pub enum OwnedColumn {
    /// NaN is missing, except in a target, where it is an error.
    Numbers(Vec<f64>),
    /// `None` is missing.
    Text(Vec<Option<String>>),
}

impl Source {
    /// Files, folders and globs, in the order given; what a folder or a glob holds is taken in name order.
    /// A pipe is read to its end now.
    pub fn files(paths: &[PathBuf]) -> Result<Self> {
        Ok(Self(Contents::Files(Arc::new(listing::list(paths)?))))
    }

    /// The same, with text files in the encoding of this name unless they have a byte-order mark.
    pub fn encoding(&self, name: &str) -> Result<Self> {
        let encoding = Some(Encoding::named(name).map_err(Error::Options)?);
        Ok(self.with_text(|text| text.encoding = encoding))
    }

    /// The same, with these words in place of the usual ones for a missing value in text files.
    pub fn missing(&self, words: &[impl AsRef<str>]) -> Self {
        self.with_text(|text| text.missing = MissingWords::given(words))
    }

    /// The same, with the words for a missing value that `recipe` was trained with, unless others were given.
    pub fn read_like(&self, recipe: &Recipe) -> Self {
        self.with_text(|text| {
            if !text.missing.are_given() {
                text.missing = recipe.missing().clone();
            }
        })
    }

    /// The same, for a job that uses only the columns that these names and expressions mention. No other is fetched from a store.
    pub fn using<'a>(&self, mentions: impl IntoIterator<Item = &'a str>) -> Self {
        self.with_wanted(|| Wanted::only(mentions))
    }

    /// The same, for a job that uses all columns but the `dropped`, and those of them that are mentioned too.
    pub fn using_all_but<'a>(&self, dropped: &[String], mentions: impl IntoIterator<Item = &'a str>) -> Self {
        self.with_wanted(|| Wanted::all_but(dropped, mentions))
    }

    /// As [`read_like`](Self::read_like), for a job that uses only the recipe's columns and those that are mentioned.
    pub fn for_recipe<'a>(&self, recipe: &'a Recipe, mentions: impl IntoIterator<Item = &'a str>) -> Self {
        self.read_like(recipe).using(recipe.column_names().chain(mentions))
    }

    fn with_wanted(&self, wanted: impl FnOnce() -> Wanted) -> Self {
        match &self.0 {
            Contents::Files(listing) if listing.files.iter().any(|file| file.input.is_remote()) => {
                self.with_listing(|listing| listing.wanted = Some(wanted()))
            }
            _ => self.clone(),
        }
    }

    fn with_text(&self, change: impl FnOnce(&mut TextOptions)) -> Self {
        self.with_listing(|listing| change(&mut listing.text))
    }

    fn with_listing(&self, change: impl FnOnce(&mut Listing)) -> Self {
        let Contents::Files(listing) = &self.0 else { return self.clone() };
        let mut listing = Listing::clone(listing);
        change(&mut listing);
        Self(Contents::Files(Arc::new(listing)))
    }

    /// Arrow batches, which are not copied.
    pub fn arrow(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        fn columns(schema: &Schema) -> impl Iterator<Item = (&String, &DataType)> {
            schema.fields().iter().map(|field| (field.name(), field.data_type()))
        }
        let differs = |batch: &RecordBatch| !columns(batch.schema_ref()).eq(columns(&schema));
        if let Some(index) = batches.iter().position(differs) {
            return Err(Error::options(format!("Arrow batch {index} does not have the columns of the schema given")));
        }
        Ok(Self(Contents::Memory(Arc::new(Memory::new(schema, batches)))))
    }

    /// The same rows in memory with these sparse columns too. A source without columns takes its length from them.
    pub fn with_sparse(&self, sparse: SparseColumns) -> Result<Self> {
        let Contents::Memory(memory) = &self.0 else { return Err(Error::options("files cannot take more columns")) };
        Ok(Self(Contents::Memory(Arc::new(Memory::clone(memory).with_sparse(sparse)?))))
    }

    /// An Arrow C stream. It can be read only once, so its batches are kept.
    pub fn arrow_stream(stream: FFI_ArrowArrayStream) -> Result<Self> {
        let failed = |error| Error::input("the Arrow stream", error);
        let reader = RecordBatchStreamReader::try_new(stream).map_err(failed)?;
        let schema = reader.schema();
        Self::arrow(schema, reader.collect::<Result<_, _>>().map_err(failed)?)
    }

    /// One rank's partitions of a table that is spread over a cluster's memory, each with its position among all.
    pub fn partitions(partitions: Vec<(usize, Self)>) -> Result<Self> {
        let local = partitions.into_iter().map(|(position, source)| match source.0 {
            Contents::Memory(memory) => Ok((position, memory)),
            _ => Err(Error::options(format!("partition {position} is not a table in memory"))),
        });
        Ok(Self(Contents::Partitions(local.collect::<Result<_>>()?)))
    }

    /// A source with no more than about `bytes` of text, and how many times larger this one is. Opening a table reads all
    /// its text, so this keeps only the first lines of a few files, and only of those that are text.
    pub fn abridged(&self, bytes: u64) -> Result<(Self, f64)> {
        let Contents::Files(listing) = &self.0 else { return Ok((self.clone(), 1.0)) };
        let whole: u64 = listing.files.iter().map(|file| Ok(file.input.size()?)).sum::<Result<_>>()?;
        let chosen: Vec<_> = listing.files.iter().step_by(listing.files.len().div_ceil(8).max(1)).collect();
        if whole <= bytes / 4
            || chosen.iter().any(|file| Layout::of(&file.input).is_ok_and(|layout| layout != Layout::Text))
        {
            return Ok((self.clone(), 1.0));
        }
        let (mut files, mut kept) = (Vec::new(), 0);
        for file in &chosen {
            let (input, stored) = file.input.first_lines(bytes / chosen.len() as u64)?;
            files.push(listing::ListedFile { input, partitions: file.partitions.clone() });
            kept += stored;
        }
        let listing = Listing { files, warnings: listing.warnings.clone(), text: listing.text.clone(), wanted: None };
        Ok((Self(Contents::Files(Arc::new(listing))), whole as f64 / kept.max(1) as f64))
    }

    /// Plain vectors of one length.
    pub fn columns(columns: Vec<(String, OwnedColumn)>) -> Result<Self> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::<ArrayRef>::new());
        for (name, column) in columns {
            let array: ArrayRef = match column {
                OwnedColumn::Numbers(numbers) => Arc::new(Float64Array::from(numbers)),
                OwnedColumn::Text(cells) => Arc::new(LargeStringArray::from(cells)),
            };
            if let Some(first) = arrays.first().filter(|first| first.len() != array.len()) {
                let (name, found, rows) = (Quoted(&name), array.len(), first.len());
                return Err(Error::options(format!("column {name} has {found} values, but the first has {rows}")));
            }
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(arrays.first().map_or(0, |first| first.len())));
        let schema = Arc::new(Schema::new(fields));
        let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options);
        Self::arrow(schema, vec![batch.map_err(|error| Error::input(IN_MEMORY, error))?])
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Contents::Files(listing) => f.debug_list().entries(listing.files.iter().map(|f| f.input.path())).finish(),
            Contents::Memory(_) | Contents::Partitions(_) => f.write_str(IN_MEMORY),
        }
    }
}
