//! An opened source, and its division among ranks and threads.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use paceline_files::MissingWords;
use paceline_message::Message;

use crate::cell::total_problem;
use crate::format::{Shard, Total};
use crate::listing::Listing;
use crate::opening::even_share;
use crate::schema::{Flaw, Schema};
use crate::sparse::FEW_SPARSE_COLUMNS;
use crate::{Error, Opening, Result, Source};

/// A source whose schema and row count are known. Clones share it.
#[derive(Clone)]
pub struct Table {
    opened: Arc<Opened>,
    /// The share of its rows that a probe reads, if not all.
    share: Option<f64>,
}

struct Opened {
    shards: Vec<Shard>,
    /// This rank's rows of each shard.
    local: Vec<Range<u64>>,
    schema: Schema,
    missing: MissingWords,
    warnings: Vec<Message>,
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

    pub(crate) fn new(shards: Vec<Shard>, local: Vec<Range<u64>>, listing: Option<&Listing>) -> Self {
        /// Files that were saved alike draw the same remarks.
        const MOST_REMARKS: usize = 6;
        let (missing, mut warnings) =
            listing.map(|listing| (listing.text.missing.clone(), listing.warnings.clone())).unwrap_or_default();
        let remarks: Vec<String> = shards.iter().flat_map(Shard::warnings).collect();
        warnings.extend(remarks.iter().take(MOST_REMARKS).cloned().map(Message::from));
        if remarks.len() > MOST_REMARKS {
            warnings.push(format!("other files draw {} more such remarks", remarks.len() - MOST_REMARKS).into());
        }
        let schema = Schema::over(&shards);
        Self { opened: Arc::new(Opened { shards, local, schema, missing, warnings }), share: None }
    }

    /// The number of input rows.
    pub fn rows(&self) -> u64 {
        self.shards().iter().map(|shard| shard.rows).sum()
    }

    /// The most sparse columns in any of its files, and the entries that a row of this rank's files has in them on average.
    /// None if they are so few that they are read dense.
    pub fn sparse_shape(&self) -> Option<(usize, f64)> {
        let columns = self.shards().iter().filter(|shard| shard.has_sparse_columns).map(Shard::sparse_count).max()?;
        let held = || self.shards().iter().filter_map(Shard::sparse);
        let (entries, rows) =
            (held().map(|all| all.entries()).sum::<usize>(), held().map(|all| all.rows()).sum::<usize>());
        (columns > FEW_SPARSE_COLUMNS).then(|| (columns, entries as f64 / rows.max(1) as f64))
    }

    /// Every column, in order of first appearance and as first spelled.
    pub fn column_names(&self) -> &[String] {
        self.opened.schema.names.all()
    }

    /// Whether the file at `path` has just these columns, and so is more of the same data.
    pub fn is_like(&self, path: &Path) -> bool {
        let has_them = |source: Source| {
            Ok(Self::open(&source.abridged(1 << 18)?.0.using([]))?.column_names() == self.column_names())
        };
        let is_file =
            paceline_files::is_file(path).unwrap_or(false) && !path.starts_with("/dev") && !path.starts_with("/proc");
        is_file && Source::files(&[path.to_owned()]).and_then(has_them).unwrap_or(false)
    }

    /// The parts that this rank reads, in order.
    pub fn local_parts(&self) -> Vec<Part> {
        let parts = self.cut(&self.opened.local);
        match self.share {
            Some(share) => strips(&parts, share),
            None => parts,
        }
    }

    /// The file and the line or row of the input row at this position, which lies in `part`.
    pub fn place(&self, part: &Part, position: u64) -> String {
        self.shards()[part.shard].place(part.range.start + position - part.first_row).to_string()
    }

    /// The same table, of whose rows a rank reads only this share, in strips from all over them.
    pub fn thinned(&self, share: f64) -> Self {
        Self { opened: self.opened.clone(), share: (share < 1.0).then_some(share) }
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
        &self.opened.shards
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.opened.schema
    }

    pub(crate) fn warnings(&self) -> &[Message] {
        &self.opened.warnings
    }

    /// The words for a missing value in its text files.
    pub(crate) fn missing(&self) -> &MissingWords {
        &self.opened.missing
    }

    /// Fails if a file ends with the sum of its rows, unless that row's label is known to be a value.
    pub(crate) fn check_totals(&self, is_value: impl Fn(&Total) -> bool) -> Result<()> {
        match self
            .shards()
            .iter()
            .find_map(|shard| Some((shard, shard.total.as_ref().filter(|total| !is_value(total))?)))
        {
            Some((shard, total)) => Err(Error::input(shard.place(shard.rows - 1), total_problem(&total.label))),
            None => Ok(()),
        }
    }

    /// The shards that have rows but not this column.
    pub(crate) fn lacking(&self, column: usize) -> impl Iterator<Item = &Shard> {
        let places = self.shards().iter().zip(&self.schema().columns[column].places);
        let name = &self.column_names()[column];
        places
            .filter(|(shard, place)| shard.rows > 0 && place.is_none() && !shard.implies(name))
            .map(|(shard, _)| shard)
    }

    /// Fails for a column that cannot even be read as text.
    pub(crate) fn check_readable(&self, column: usize) -> Result<()> {
        match &self.schema().columns[column].kind {
            Err(flaw) if !flaw.readable_as_text => Err(self.refusal(column, flaw, Message::default())),
            _ => Ok(()),
        }
    }

    /// The error for using a column that has no type. `alternatives` continue the flaw's own remedy.
    pub(crate) fn refusal(&self, column: usize, flaw: &Flaw, alternatives: Message) -> Error {
        let shard = &self.shards()[flaw.shard];
        let place = flaw.row.map_or_else(|| shard.label.clone(), |row| shard.place(row));
        Error::Column {
            place,
            name: self.column_names()[column].clone(),
            problem: flaw.problem.clone().and(alternatives),
        }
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
