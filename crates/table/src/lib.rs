//! Files and Arrow streams to typed column batches. Internal; the public crate is `paceline`.
//!
//! A [`Source`] names the data. [`Table::open`] sketches each column of each file, and settles one schema over files that drift. A [`Recipe`]
//! says how columns become features, and is kept in the model. A [`Scan`] applies a recipe to the [`Part`]s of a table,
//! and an [`Output`] writes results.
//!
//! Text is typed from every cell, never from a prefix. That costs CSV one extra pass, and in return a value cannot mean
//! one thing early in a file and another later. The crate knows no learner.

mod batch;
mod binding;
mod cell;
mod conventions;
mod decode;
mod error;
mod expression;
mod format;
mod listing;
mod names;
mod opening;
mod output;
mod overlap;
mod recipe;
mod scan;
mod schema;
mod sheet;
mod sketch;
mod snapshot;
mod source;
mod sparse;
mod table;
mod values;
mod wanted;
mod zone;

pub use batch::{Batch, Column, Kept, MISSING_CODE};
pub use error::{Error, Fault, Result};
pub use expression::{
    DatePart, Operation, Predicate, Scalar, Shift, Syntax, TextForm, check_predicate, parse as parse_expression,
};
pub use format::QUERY_COLUMN;
pub use listing::takes_in;
pub use names::{advised, nearest};
pub use opening::Opening;
pub use output::{Chunk, Encoder, Output, OutputColumn, OutputKind, write_table};
pub use recipe::{DeclaredFeature, Feature, Origin, RawColumn, Recipe, RecipeOptions, StoredRecipe, level_of_number};
pub use scan::{Purpose, Scan, ScanOptions};
pub use sheet::Sheet;
pub use source::{OwnedColumn, Source};
pub use sparse::{MAX_SPARSE_COLUMNS, SparseColumn, SparseColumns, SparseRows, SparseType};
pub use table::{Part, Table};
pub use values::Kind;
pub use zone::ZoneOffsets;

/// The Arrow types in this crate's signatures.
pub mod arrow {
    pub use arrow_array::RecordBatch;
    pub use arrow_array::ffi_stream::FFI_ArrowArrayStream;
    pub use arrow_schema::SchemaRef;

    pub use crate::format::ELEMENT_KEY;
}
