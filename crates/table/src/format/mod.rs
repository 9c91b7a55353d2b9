//! One file, or one set of Arrow batches, behind the same few operations whatever its format.

mod bookmarks;
mod csv;
mod damage;
mod ipc;
mod layout;
mod libsvm;
mod memory;
mod pages;
mod parquet;
mod total;
mod typed;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::Field;
use paceline_files::{MAX_COLUMNS, TextOptions, has_arrow_extension, refuse_foreign};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::bookmarks::Bookmarks;
use self::csv::{Block, CsvFile};
use self::ipc::IpcFile;
pub(crate) use self::layout::{Layout, will_open};
pub use self::libsvm::QUERY_COLUMN;
pub(crate) use self::libsvm::is_numbered;
pub use self::memory::ELEMENT_KEY;
pub(crate) use self::memory::Memory;
use self::parquet::ParquetFile;
pub(crate) use self::total::Total;
use crate::cell::Style;
use crate::decode::{Cells, Decoder, Rules};
use crate::listing::{ListedFile, Partition};
use crate::names::fold;
use crate::sketch::{Class, SharedSketch, Sketch};
use crate::values::Values;
use crate::wanted::Wanted;
use crate::{Error, Result, SparseColumns, SparseType};

/// What messages call data that is not in a file.
pub(crate) const IN_MEMORY: &str = "the data in memory";

const PART_ROWS: u64 = 1 << 17;
/// Text takes several times as long to decode, so even a small file is worth sharing among threads.
const CSV_PART_ROWS: u64 = 1 << 15;

/// Whether a reader should go on after a batch.
pub(crate) type Flow = Result<ControlFlow<()>>;

pub(crate) struct Shard {
    pub(crate) label: String,
    pub(crate) rows: u64,
    pub(crate) columns: Vec<ShardColumn>,
    /// A last row that looks like the sum of the others.
    pub(crate) total: Option<Total>,
    pub(crate) has_sparse_columns: bool,
    is_libsvm: bool,
    body: Body,
}

/// All that other ranks need to know of a shard to settle the same schema.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outline {
    label: String,
    pub(crate) rows: u64,
    columns: Vec<ShardColumn>,
    total: Option<Total>,
    separator: Option<u8>,
    is_libsvm: bool,
    warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardColumn {
    pub(crate) name: String,
    pub(crate) sketch: SharedSketch,
    pub(crate) incidental: bool,
    origin: Origin,
}

#[derive(Clone, Serialize, Deserialize)]
enum Origin {
    Stored(usize),
    Sparse(u32, SparseType),
    Partition(Option<String>),
}

enum Body {
    Csv(CsvFile),
    Parquet(ParquetFile),
    Ipc(IpcFile),
    Memory(Arc<Memory>),
    Libsvm(Arc<Memory>),
    /// Other ranks read its rows.
    Elsewhere {
        file: Option<(ListedFile, TextOptions)>,
        separator: Option<u8>,
        warnings: Vec<String>,
    },
}

/// What a format learns on opening: the row count, and each stored column's name and sketch.
struct Sketches {
    rows: u64,
    columns: Vec<(String, Sketch)>,
    /// The columns that hold a data frame's index.
    index: Vec<String>,
    total: Option<Total>,
}

/// A column to read: where the shard holds it, if it does, and what to make of it.
pub(crate) struct Request<'a> {
    pub(crate) place: Option<(usize, Style)>,
    pub(crate) rules: &'a Rules,
    pub(crate) is_numbered: bool,
}

/// Rows and columns to read. `columns` ascend, and a batch holds them in that order.
struct Selection<'a> {
    columns: &'a [usize],
    rows: Range<u64>,
    batch_rows: usize,
}

enum Raw<'a> {
    Arrays(&'a [ArrayRef]),
    Cells(&'a Block),
}

/// Takes a batch's row count and its columns.
type RawSink<'a> = dyn FnMut(usize, Raw) -> Flow + 'a;

impl Shard {
    pub(crate) fn open(file: &ListedFile, options: &TextOptions, wanted: Option<&Wanted>) -> Result<Self> {
        let label = file.input.path().display().to_string().replace(char::is_control, " ");
        let input = file.input.pinned()?.unpacked(u64::MAX)?;
        let is_named_parquet = input.path().extension().is_some_and(|found| found.eq_ignore_ascii_case("parquet"));
        let (body, sketches) = match (Layout::of(&input)?, &input.head(4)?[..]) {
            (Layout::Parquet, _) => {
                ParquetFile::open(input, wanted).map(|(file, sketches)| (Body::Parquet(file), sketches))?
            }
            (layout @ (Layout::ArrowFile | Layout::ArrowStream), _) => {
                IpcFile::open(input, layout, wanted).map(|(file, sketches)| (Body::Ipc(file), sketches))?
            }
            (_, b"PARE") if is_named_parquet => return Err(Error::input(label, "it is encrypted; decrypt it first")),
            (_, []) => return Err(Error::input(label, "the file is empty; copy it again, or leave it out")),
            _ if is_named_parquet || has_arrow_extension(input.path()) => {
                refuse_foreign(&input)?;
                let named = if is_named_parquet { "a Parquet" } else { "an Arrow" };
                return Err(Error::input(
                    label,
                    format!("it is not {named} file; if it is CSV, give it that extension"),
                ));
            }
            _ if libsvm::recognises(&input)? => {
                let memory = Arc::new(libsvm::read(&input, &label)?);
                (Body::Libsvm(memory.clone()), memory.sketch()?)
            }
            _ => CsvFile::open(&input, options).map(|(file, sketches)| (Body::Csv(file), sketches))?,
        };
        let mut shard = Self::new(label, body, sketches);
        file.partitions.iter().rev().for_each(|partition| shard.add_partition(partition));
        let stored = shard.columns.iter().take_while(|column| !matches!(column.origin, Origin::Partition(_))).count();
        shard.columns[stored..].reverse();
        Ok(shard)
    }

    pub(crate) fn in_memory(memory: &Arc<Memory>) -> Result<Self> {
        Ok(Self::new(IN_MEMORY.into(), Body::Memory(memory.clone()), memory.sketch()?))
    }

    /// A shard that another rank has sketched, and its file if it is one.
    pub(crate) fn elsewhere(
        Outline { label, rows, columns, total, separator, is_libsvm, warnings }: Outline,
        file: Option<(ListedFile, TextOptions)>,
    ) -> Self {
        let has_sparse_columns = is_libsvm || columns.iter().any(|column| matches!(column.origin, Origin::Sparse(..)));
        Self {
            label,
            rows,
            columns,
            total,
            has_sparse_columns,
            is_libsvm,
            body: Body::Elsewhere { file, separator, warnings },
        }
    }

    pub(crate) fn outline(&self) -> Outline {
        let (label, columns, total) = (self.label.clone(), self.columns.clone(), self.total.clone());
        Outline {
            label,
            rows: self.rows,
            columns,
            total,
            separator: self.separator(),
            is_libsvm: self.is_libsvm,
            warnings: self.warnings(),
        }
    }

    fn new(label: String, body: Body, sketches: Sketches) -> Self {
        let column = |(index, (name, sketch)): (usize, (String, Sketch))| {
            let is_unnamed = name.trim().is_empty();
            // pandas, Dask and R save their row labels like this.
            let incidental = name.starts_with("__index_level_")
                || name == "__null_dask_index__"
                || (name == QUERY_COLUMN && matches!(body, Body::Libsvm(_)))
                || sketches.index.contains(&name)
                || (index == 0 && (is_unnamed || name == "Unnamed: 0"));
            let name = if is_unnamed { format!("column_{}", index + 1) } else { name };
            let is_padding = is_unnamed && sketch.present() == 0;
            (!is_padding).then_some(ShardColumn {
                name,
                sketch: sketch.into(),
                incidental,
                origin: Origin::Stored(index),
            })
        };
        let columns = sketches.columns.into_iter().enumerate().filter_map(column).collect();
        let (rows, total, is_libsvm) = (sketches.rows, sketches.total, matches!(body, Body::Libsvm(_)));
        let mut shard = Self { label, rows, columns, total, has_sparse_columns: false, is_libsvm, body };
        shard.sparse().cloned().iter().for_each(|sparse| shard.add_sparse(sparse));
        shard
    }

    /// Puts the sparse columns in their places among the others.
    fn add_sparse(&mut self, sparse: &SparseColumns) {
        let sketches = SparseType::ALL
            .map(|kind| SharedSketch::from(typed::declared(&Field::new("", kind.data_type(), true), self.rows)));
        let mut others = std::mem::take(&mut self.columns).into_iter();
        for (index, column) in (0..).zip(sparse.columns()) {
            self.columns.extend(others.by_ref().take(column.place.saturating_sub(self.columns.len())));
            let (name, sketch) = (column.name.clone(), sketches[column.kind as usize].clone());
            self.columns.push(ShardColumn {
                name,
                sketch,
                incidental: false,
                origin: Origin::Sparse(index, column.kind),
            });
        }
        self.columns.extend(others);
        self.has_sparse_columns = true;
    }

    /// Its sparse columns, if it has any and this rank reads it.
    pub(crate) fn sparse(&self) -> Option<&SparseColumns> {
        if let Body::Memory(memory) | Body::Libsvm(memory) = &self.body { memory.sparse.as_ref() } else { None }
    }

    /// Which of the sparse columns the one at this position is, if any.
    pub(crate) fn sparse_column(&self, position: usize) -> Option<(u32, SparseType)> {
        if let Origin::Sparse(column, kind) = self.columns[position].origin { Some((column, kind)) } else { None }
    }

    pub(crate) fn sparse_count(&self) -> usize {
        (0..self.columns.len()).filter_map(|position| self.sparse_column(position)).count()
    }

    /// Whether a column of this name is all zeros here if the shard does not list it.
    pub(crate) fn implies(&self, name: &str) -> bool {
        self.is_libsvm && is_numbered(name)
    }

    /// A column of the same name, in the file or from a deeper folder, takes precedence.
    fn add_partition(&mut self, Partition { name, value, is_above }: &Partition) {
        if self.columns.iter().any(|column| fold(&column.name) == fold(name)) {
            return;
        }
        let mut sketch = Sketch::default();
        let value = value.as_ref().filter(|value| !value.trim().is_empty());
        value.into_iter().for_each(|value| sketch.observe_present(value.trim(), 0));
        for class in [Class::Number, Class::Boolean, Class::Time, Class::Dressed, Class::Word] {
            sketch.assume(class, sketch.count(class) * self.rows.saturating_sub(1));
        }
        let origin = Origin::Partition(value.cloned());
        self.columns.push(ShardColumn { name: name.clone(), sketch: sketch.into(), incidental: *is_above, origin });
    }

    pub(crate) fn separator(&self) -> Option<u8> {
        match &self.body {
            Body::Csv(file) => Some(file.text.separator()),
            Body::Elsewhere { separator, .. } => *separator,
            _ => None,
        }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        match &self.body {
            Body::Csv(file) => file.remarks().map(|remark| format!("{}: {remark}", self.label)).collect(),
            Body::Elsewhere { warnings, .. } => warnings.clone(),
            _ => Vec::new(),
        }
    }

    /// A row as a message names it: by its line in text, and otherwise by its number from 1.
    pub(crate) fn place(&self, row: u64) -> String {
        if let Body::Elsewhere { file: Some((file, options)), separator: Some(_), .. } = &self.body
            && let Ok(opened) = Self::open(file, options, None)
        {
            return opened.place(row);
        }
        let line = if let Body::Csv(file) = &self.body { file.line_of(row) } else { None };
        match line {
            Some(line) => format!("{}, line {line}", self.label),
            None => format!("{}, row {}", self.label, row + 1),
        }
    }

    /// Where a part that begins at row `start` should end.
    pub(crate) fn part_end(&self, start: u64) -> u64 {
        match &self.body {
            Body::Csv(_) => start + CSV_PART_ROWS,
            Body::Parquet(file) => part_end(file.ends(), start),
            Body::Ipc(file) => part_end(file.ends(), start),
            Body::Memory(_) | Body::Libsvm(_) | Body::Elsewhere { .. } => start + PART_ROWS,
        }
    }

    /// Says that these rows of the columns at these positions will be read.
    pub(crate) fn will_read(&self, positions: impl Iterator<Item = usize>, rows: Range<u64>) {
        let groups =
            |ends: &[u64]| ends.partition_point(|&end| end <= rows.start)..=ends.partition_point(|&end| end < rows.end);
        match &self.body {
            Body::Parquet(file) if file.input().is_remote() => {
                let columns = self.stored(positions);
                file.input().will_read(groups(file.ends()).flat_map(|group| file.ranges(group, &columns)));
            }
            Body::Ipc(file) if file.input().is_remote() => {
                let columns = self.stored(positions);
                file.input()
                    .will_read(groups(file.ends()).flat_map(|batch| file.ranges(batch, &columns).unwrap_or_default()));
            }
            _ => {}
        }
    }

    /// The stored columns among those at these positions, ascending.
    fn stored(&self, positions: impl Iterator<Item = usize>) -> Vec<usize> {
        let stored = |at: usize| if let Origin::Stored(index) = self.columns[at].origin { Some(index) } else { None };
        let mut columns: Vec<usize> = positions.filter_map(stored).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Hands `sink` each batch's rows and one column for each request.
    pub(crate) fn read(
        &self,
        requests: &[Request],
        rows: Range<u64>,
        batch_rows: usize,
        bookmarks: &Bookmarks,
        sink: &mut dyn FnMut(Range<u64>, Vec<Values>) -> Flow,
    ) -> Result<()> {
        let found: Vec<_> = requests.iter().map(|request| request.place.map(|(at, _)| &self.columns[at])).collect();
        let columns = self.stored(requests.iter().filter_map(|request| Some(request.place?.0)));
        let mut decoders: Vec<Decoder> =
            requests.iter().map(|request| Decoder::new(request.rules, request.place.unwrap_or_default().1)).collect();

        let mut next = rows.start;
        let mut decode = |count: usize, raw: Raw| {
            let start = next;
            next += count as u64;
            let one = |(at, decoder): (usize, &mut Decoder)| {
                let (column, request) = (found[at], &requests[at]);
                let Some(column) = column else {
                    let zeros = (self.is_libsvm && request.is_numbered).then(|| Float64Array::from(vec![0.0; count]));
                    let zeros = zeros.and_then(|zeros| decoder.array(&(Arc::new(zeros) as ArrayRef)).ok());
                    return Ok(zeros.unwrap_or_else(|| decoder.missing(count)));
                };
                let position = |index| columns.partition_point(|other| other < index);
                let values = match (&column.origin, &raw) {
                    (Origin::Stored(index), Raw::Arrays(arrays)) => decoder.array(&arrays[position(index)]),
                    (Origin::Stored(index), Raw::Cells(block)) => {
                        decoder.cells(block.column(position(index)), Cells::File)
                    }
                    (Origin::Sparse(index, _), _) => decoder.array(
                        &self.sparse().expect("a shard that is read has its entries").array(*index, start..next),
                    ),
                    (Origin::Partition(value), _) => decoder
                        .cells(std::iter::once(value.as_ref()), Cells::Text)
                        .map(|value| value.take(&vec![0; count])),
                };
                values.map_err(|bad| Error::Column {
                    place: self.place(start + bad.row as u64),
                    name: column.name.clone(),
                    problem: bad.problem.into(),
                })
            };
            let decoded: Vec<Result<Values>> = match columns_for_a_thread(decoders.len()) {
                each if each < decoders.len() => {
                    decoders.par_iter_mut().enumerate().with_min_len(each / 2).map(one).collect()
                }
                _ => decoders.iter_mut().enumerate().map(one).collect(),
            };
            sink(start..next, decoded.into_iter().collect::<Result<_>>()?)
        };
        let selection = Selection { columns: &columns, rows, batch_rows };
        match &self.body {
            _ if columns.is_empty() => count_out(&selection, &mut decode),
            Body::Csv(file) => file.read(&selection, &mut decode),
            Body::Parquet(file) => file.read(&selection, Some(bookmarks), &mut decode),
            Body::Ipc(file) => file.read(&selection, bookmarks, &mut decode),
            Body::Memory(memory) | Body::Libsvm(memory) => memory.read(&selection, &mut decode),
            Body::Elsewhere { .. } => unreachable!("a rank reads only its own parts"),
        }
    }
}

/// A part ends with the last row group that fits in it, if any does.
fn part_end(ends: &[u64], start: u64) -> u64 {
    let fitting = &ends[..ends.partition_point(|&end| end <= start + PART_ROWS)];
    fitting.last().copied().filter(|&end| end > start).unwrap_or(start + PART_ROWS)
}

/// How many of a batch's columns one thread decodes. A wide table has few rows, and so may have too few parts.
fn columns_for_a_thread(columns: usize) -> usize {
    // Outside a job's pool, asking for its threads would start the process-wide one.
    let threads = if rayon::current_thread_index().is_some() { rayon::current_num_threads() } else { 1 };
    // Few threads are mostly busy with parts of their own, so there it takes more columns to be worth sharing.
    let fewest = (192 / threads).clamp(6, 48);
    columns.div_ceil(threads.min(columns / fewest).max(1)).max(1)
}

/// Batches of no stored columns.
fn count_out(selection: &Selection, sink: &mut RawSink) -> Result<()> {
    for start in selection.rows.clone().step_by(selection.batch_rows) {
        if sink((selection.rows.end - start).min(selection.batch_rows as u64) as usize, Raw::Arrays(&[]))?.is_break() {
            break;
        }
    }
    Ok(())
}

fn check_width(place: impl std::fmt::Display, columns: usize) -> Result<()> {
    match columns {
        0..=MAX_COLUMNS => Ok(()),
        _ => Err(Error::input(place, format!("{columns} columns are over the limit of {MAX_COLUMNS}; save fewer"))),
    }
}
