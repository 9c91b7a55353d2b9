//! Delimited text: a parallel pass that sketches every column, which also leaves an index for reading any range of rows.

use std::ops::Range;

use paceline_files::{Delimited, Input, MissingWords, Record, Records, TextOptions};
use rayon::prelude::*;

use super::total::sums_the_others;
use super::{Raw, RawSink, Selection, Sketches, Total};
use crate::cell::is_total;
use crate::sketch::Sketch;
use crate::{Error, Result};

/// A thread's share of the first pass.
const CHUNK_BYTES: u64 = 1 << 20;
/// Bounds the sketches that wait to be added up, at about a kilobyte each. Every thread still gets a chunk.
const SKETCHES_AT_ONCE: usize = 1 << 14;
/// A batch of long lines ends early.
const BLOCK_BYTES: usize = 4 << 20;

pub(super) struct CsvFile {
    pub(super) text: Delimited,
    label: String,
    /// The first row of each chunk and its byte: sixteen bytes for each megabyte.
    index: Vec<(u64, u64)>,
    /// The records of bare separators that are rows, and those after the last data, which are not.
    bare: [u64; 2],
}

/// The sketches of the records that start within a range of bytes.
struct Chunk {
    rows: u64,
    /// Where the next record starts.
    end: u64,
    sketches: Vec<Sketch>,
    /// How many rows are labelled as a sum, and the last of them.
    totals: u64,
    last_total: Option<(u64, Total)>,
    /// How many records are bare separators, and how many of them come last.
    bare: u64,
    trailing: u64,
}

impl CsvFile {
    pub(super) fn open(input: &Input, TextOptions { encoding, missing }: &TextOptions) -> Result<(Self, Sketches)> {
        let (text, label) = (Delimited::open(&input.as_text_in(*encoding)?)?, input.path().display().to_string());
        let (body, width) = (text.body(), text.names().len());
        let mut file = Self { text, label, index: Vec::new(), bare: [0; 2] };
        let mut whole = Chunk::empty(width, body.start);
        let starts: Vec<u64> = body.clone().step_by(CHUNK_BYTES as usize).collect();
        for wave in starts.chunks((SKETCHES_AT_ONCE / width).min(256).max(rayon::current_num_threads())) {
            // Each thread supposes that its first line break is not inside quotes. That is so exactly when the chunk
            // before it ends where it began; otherwise it is sketched again from the right byte.
            let guess = |&near: &u64| {
                let start = file.text.input().line_start(near).ok()?;
                Some((start, Chunk::sketch(&file.text, start..near + CHUNK_BYTES, missing).ok()?))
            };
            let guesses: Vec<_> = wave.par_iter().map(guess).collect();
            for (near, guess) in wave.iter().zip(guesses) {
                let chunk = match guess {
                    Some((start, chunk)) if start == whole.end => chunk,
                    _ => Chunk::sketch(&file.text, whole.end..near + CHUNK_BYTES, missing)?,
                };
                file.index.push((whole.rows, whole.end));
                whole.append(chunk);
            }
        }
        let rows = whole.rows - whole.trailing;
        file.bare = [whole.bare - whole.trailing, whole.trailing];
        let total = match whole.last_total.filter(|(row, _)| whole.totals == 1 && row + 1 == rows) {
            Some((_, total)) => sums_the_others(file.seek(0)?, rows, width)?.then_some(total),
            None => None,
        };
        let columns = file.text.names().iter().cloned().zip(whole.sketches).collect();
        Ok((file, Sketches { rows, columns, index: Vec::new(), total }))
    }

    /// What was made of the lines that are not plainly rows.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        let lines = |count: u64| if count == 1 { "1 line".to_owned() } else { format!("{count} lines") };
        let (titles, [among, after]) = (self.text.skipped_lines() as u64, self.bare);
        let remarks = [
            (titles, format!("passed over {} above the header", lines(titles))),
            (
                among,
                format!(
                    "read {} of bare separators among the data as rows in which every value is missing",
                    lines(among)
                ),
            ),
            (after, format!("passed over {} of bare separators after the last data", lines(after))),
        ];
        remarks.into_iter().filter(|(count, _)| *count > 0).map(|(_, remark)| remark)
    }

    pub(super) fn line_of(&self, row: u64) -> Option<u64> {
        let mut record = Record::default();
        self.next(&mut self.seek(row).ok()?, &mut record).ok()?;
        self.text.input().line_at(record.offset()).ok()
    }

    pub(super) fn read(&self, selection: &Selection, sink: &mut RawSink) -> Result<()> {
        let mut records = self.seek(selection.rows.start)?;
        let mut record = Record::default();
        let mut block = Block { columns: vec![Cells::default(); selection.columns.len()] };
        let mut left = selection.rows.end - selection.rows.start;
        while left > 0 {
            block.columns.iter_mut().for_each(Cells::clear);
            let (mut rows, mut bytes) = (0, 0);
            while left > 0 && rows < selection.batch_rows && bytes < BLOCK_BYTES {
                self.next(&mut records, &mut record)?;
                for (cells, &column) in block.columns.iter_mut().zip(selection.columns) {
                    cells.text.push_str(record.written(column));
                    cells.bounds.push(cells.text.len());
                }
                (rows, bytes, left) = (rows + 1, bytes + record.bytes(), left - 1);
            }
            if sink(rows, Raw::Cells(&block))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn seek(&self, row: u64) -> Result<Records<'_>> {
        let entry = self.index.partition_point(|&(first, _)| first <= row).checked_sub(1);
        let (first, offset) = entry.map_or((0, self.text.body().start), |entry| self.index[entry]);
        let (mut records, mut record) = (self.text.records(offset)?.with_empty(), Record::default());
        for _ in first..row {
            self.next(&mut records, &mut record)?;
        }
        Ok(records)
    }

    fn next(&self, records: &mut Records, record: &mut Record) -> Result<()> {
        match records.read(record)? {
            true => Ok(()),
            false => Err(Error::input(&self.label, "the file changed while it was being read; run again")),
        }
    }
}

impl Chunk {
    fn empty(width: usize, start: u64) -> Self {
        Self {
            rows: 0,
            end: start,
            sketches: vec![Sketch::default(); width],
            totals: 0,
            last_total: None,
            bare: 0,
            trailing: 0,
        }
    }

    fn sketch(text: &Delimited, bytes: Range<u64>, missing: &MissingWords) -> Result<Self> {
        let mut chunk = Self::empty(text.names().len(), bytes.start);
        let (mut records, mut record) = (text.records(bytes.start)?.with_empty().until(bytes.end), Record::default());
        while records.read(&mut record)? {
            let is_bare = record.is_bare();
            chunk.bare += u64::from(is_bare);
            chunk.trailing = if is_bare { chunk.trailing + 1 } else { 0 };
            if !is_bare {
                for (sketch, cell) in chunk.sketches.iter_mut().zip(record.cells()) {
                    sketch.observe(cell, chunk.rows, missing);
                }
            }
            let first = record.cells().zip(text.names()).find(|(cell, _)| !cell.is_empty());
            if let Some((label, column)) = first.filter(|(cell, _)| is_total(cell)) {
                chunk.totals += 1;
                chunk.last_total = Some((chunk.rows, Total { column: column.clone(), label: label.into() }));
            }
            chunk.rows += 1;
        }
        chunk.end = records.offset();
        Ok(chunk)
    }

    fn append(&mut self, later: Self) {
        self.sketches.iter_mut().zip(later.sketches).for_each(|(sketch, later)| sketch.append(later, self.rows));
        if let Some((row, label)) = later.last_total {
            self.last_total = Some((self.rows + row, label));
        }
        self.totals += later.totals;
        self.bare += later.bare;
        self.trailing = later.trailing + if later.trailing == later.rows { self.trailing } else { 0 };
        self.rows += later.rows;
        self.end = later.end;
    }
}

/// The selected cells of a batch of records, column by column.
pub(super) struct Block {
    columns: Vec<Cells>,
}

#[derive(Clone, Default)]
struct Cells {
    text: String,
    bounds: Vec<usize>,
}

impl Cells {
    fn clear(&mut self) {
        self.text.clear();
        self.bounds.clear();
        self.bounds.push(0);
    }
}

impl Block {
    /// An empty cell is null.
    pub(super) fn column(&self, position: usize) -> impl ExactSizeIterator<Item = Option<&str>> {
        let Cells { text, bounds } = &self.columns[position];
        bounds.windows(2).map(|cell| (cell[0] < cell[1]).then(|| &text[cell[0]..cell[1]]))
    }
}
