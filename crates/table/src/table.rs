//! An opened source, and its division among ranks and threads.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::format::Shard;
use crate::schema::{Flaw, Schema};
use crate::source::Contents;
use crate::{Error, Result, Source};

/// The most columns in a file.
pub(crate) const MAX_COLUMNS: usize = 100_000;

/// A source whose schema and row count are known. Clones share it.
#[derive(Clone)]
pub struct Table(Arc<Opened>);

struct Opened {
    shards: Vec<Shard>,
    schema: Schema,
    warnings: Vec<String>,
}

/// Consecutive rows of one file: a thread's unit of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub(crate) shard: usize,
    /// Counted from the start of the shard.
    pub(crate) range: Range<u64>,
    first_row: u64,
}

impl Part {
    /// The number of input rows.
    pub fn rows(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// The position of the first one among all the table's input rows.
    pub fn first_row(&self) -> u64 {
        self.first_row
    }
}

impl Table {
    /// Reads footers, and all of any text that may be numbers or dates, on the current rayon pool.
    pub fn open(source: &Source) -> Result<Self> {
        let (shards, mut warnings) = match &source.0 {
            Contents::Memory(memory) => (vec![Shard::in_memory(memory)?], Vec::new()),
            Contents::Files(listing) => {
                // Collected first, so that the error reported is the first file's whichever thread finishes first.
                let opened: Vec<Result<Shard>> = listing.files.par_iter().map(Shard::open).collect();
                (opened.into_iter().collect::<Result<_>>()?, listing.warnings.clone())
            }
        };
        warnings.extend(shards.iter().find_map(Shard::warning));
        let schema = Schema::over(&shards);
        Ok(Self(Arc::new(Opened { shards, schema, warnings })))
    }

    /// The number of input rows.
    pub fn rows(&self) -> u64 {
        self.shards().iter().map(|shard| shard.rows).sum()
    }

    /// Every column, in order of first appearance and as first spelled.
    pub fn column_names(&self) -> &[String] {
        self.0.schema.names.all()
    }

    /// One rank's share of the rows, in order. Shares are contiguous and differ by at most one row.
    ///
    /// # Panics
    /// Unless `rank < ranks`.
    pub fn parts(&self, rank: usize, ranks: usize) -> Vec<Part> {
        assert!(rank < ranks, "rank {rank} of {ranks}");
        let [from, to] = [rank, rank + 1].map(|rank| (u128::from(self.rows()) * rank as u128 / ranks as u128) as u64);
        let (mut parts, mut base) = (Vec::new(), 0);
        for (index, shard) in self.shards().iter().enumerate() {
            let [mut start, end] = [from, to].map(|row| row.saturating_sub(base).min(shard.rows));
            while start < end {
                let cut = shard.part_end(start).min(end);
                parts.push(Part { shard: index, range: start..cut, first_row: base + start });
                start = cut;
            }
            base += shard.rows;
        }
        parts
    }

    pub(crate) fn shards(&self) -> &[Shard] {
        &self.0.shards
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// The shards that have rows but not this column.
    pub(crate) fn lacking(&self, column: usize) -> impl Iterator<Item = &Shard> {
        let places = self.shards().iter().zip(&self.schema().columns[column].places);
        places.filter(|(shard, place)| shard.rows > 0 && place.is_none()).map(|(shard, _)| shard)
    }

    /// Fails for a column that cannot even be read as text.
    pub(crate) fn check_readable(&self, column: usize, alternatives: &str) -> Result<()> {
        match &self.schema().columns[column].kind {
            Err(flaw) if !flaw.readable_as_text => Err(self.refusal(column, flaw, alternatives)),
            _ => Ok(()),
        }
    }

    /// The error for using a column that has no type. `alternatives` continue the flaw's own remedy.
    pub(crate) fn refusal(&self, column: usize, flaw: &Flaw, alternatives: &str) -> Error {
        let shard = &self.shards()[flaw.shard];
        let place = flaw.row.map_or_else(|| shard.label.clone(), |row| shard.place(row));
        Error::Column { place, name: self.column_names()[column].clone(), problem: flaw.problem.clone() + alternatives }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("rows", &self.rows()).field("columns", &self.column_names()).finish()
    }
}
