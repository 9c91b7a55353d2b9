//! An opened source, and its division among ranks and threads.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::format::Shard;
use crate::opening::even_share;
use crate::schema::{Flaw, Schema};
use crate::{Error, Opening, Result, Source};

/// A source whose schema and row count are known. Clones share it.
#[derive(Clone)]
pub struct Table(Arc<Opened>, Option<f64>);

struct Opened {
    shards: Vec<Shard>,
    /// This rank's rows of each shard.
    own: Vec<Range<u64>>,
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
        let opening = Opening::begin(source, 0, 1)?;
        let findings = opening.findings();
        opening.finish(vec![findings])
    }

    pub(crate) fn new(shards: Vec<Shard>, own: Vec<Range<u64>>, mut warnings: Vec<String>) -> Self {
        warnings.extend(shards.iter().find_map(Shard::warning));
        let schema = Schema::over(&shards);
        Self(Arc::new(Opened { shards, own, schema, warnings }), None)
    }

    /// The number of input rows.
    pub fn rows(&self) -> u64 {
        self.shards().iter().map(|shard| shard.rows).sum()
    }

    /// Every column, in order of first appearance and as first spelled.
    pub fn column_names(&self) -> &[String] {
        self.0.schema.names.all()
    }

    /// The parts that this rank reads, in order.
    pub fn own_parts(&self) -> Vec<Part> {
        let parts = self.cut(&self.0.own);
        match self.1 {
            Some(share) => strips(&parts, share),
            None => parts,
        }
    }

    /// The same table, of whose rows a rank reads only this share, in strips from all over them.
    pub fn thinned(&self, share: f64) -> Self {
        Self(self.0.clone(), (share < 1.0).then_some(share))
    }

    /// One of some even shares of a table that one rank has opened alone.
    ///
    /// # Panics
    /// Unless `share < shares`.
    pub fn parts(&self, share: usize, shares: usize) -> Vec<Part> {
        self.cut(&even_share(&self.shards().iter().map(|shard| shard.rows).collect::<Vec<_>>(), share, shares))
    }

    fn cut(&self, ranges: &[Range<u64>]) -> Vec<Part> {
        let (mut parts, mut base) = (Vec::new(), 0);
        for (index, (shard, range)) in self.shards().iter().zip(ranges).enumerate() {
            let mut start = range.start;
            while start < range.end {
                let cut = shard.part_end(start).min(range.end);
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

/// Evenly spaced strips. Each is moved back to the start of its part if it can be, since a decoder is slow to start within one.
fn strips(parts: &[Part], share: f64) -> Vec<Part> {
    let total: u64 = parts.iter().map(|part| part.rows() as u64).sum();
    let strips = ((total as f64 * share) as u64 >> 15).clamp(3, 16);
    let length = (total as f64 * share / strips as f64).ceil() as u64;
    let (mut taken, mut strip, mut owed, mut passed) = (Vec::new(), 0, 0, 0);
    for part in parts {
        let mut start = 0;
        passed += part.rows() as u64;
        loop {
            if owed == 0 && strip < strips && total / strips * strip < passed {
                let due = (total / strips * strip + part.rows() as u64).saturating_sub(passed);
                (start, strip, owed) = (if start == 0 { 0 } else { due.max(start) }, strip + 1, length);
            }
            let count = owed.min(part.rows() as u64 - start);
            if count == 0 {
                break;
            }
            let range = part.range.start + start..part.range.start + start + count;
            taken.push(Part { shard: part.shard, range, first_row: part.first_row + start });
            (start, owed) = (start + count, owed - count);
        }
    }
    taken
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("rows", &self.rows()).field("columns", &self.column_names()).finish()
    }
}
