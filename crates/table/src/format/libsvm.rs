//! LIBSVM text: on each line a label, perhaps `qid:N`, and then `index:value` for the columns that are not 0.
//!
//! The label is the column `y` and the index 7 is the column `x7`. A file is parsed once, and its entries are kept. The column
//! `qid` comes from the lines, or else from LightGBM's `.query` file beside it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use paceline_files::{Input, MAX_LINE_BYTES};
use paceline_runtime::random::mix;

use super::Memory;
use crate::error::Quoted;
use crate::sparse::{MAX_SPARSE_COLUMNS, SparseColumn, SparseColumns, SparseRows, SparseType};
use crate::{Error, Result};

/// The column of each row's query.
pub const QUERY_COLUMN: &str = "qid";

/// Whether a file is named as LIBSVM text, or begins as nothing else does: with numbers alone, some of them in pairs.
pub(super) fn recognises(input: &Input) -> Result<bool> {
    let name = input.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.split('.').skip(1).any(|extension| ["svm", "libsvm", "svmlight"].contains(&extension)) {
        return Ok(!paceline_files::has_table_extension(input.path()));
    }
    let head = input.head(4096)?;
    let mut lines = head.split(|&byte| byte == b'\n').map(|line| fields(str::from_utf8(line).unwrap_or("?")));
    let first = lines.find_map(|mut fields| Some((fields.next()?, fields.next())));
    let is_pair = |field: &str| {
        let (index, value) = field.split_once(':').unwrap_or_default();
        (index == "qid" || index.parse::<u64>().is_ok()) && value.parse::<f64>().is_ok()
    };
    Ok(first.is_some_and(|(label, next)| label.parse::<f64>().is_ok() && next.is_some_and(is_pair)))
}

/// Whether such a file has a column of this name even where no line mentions it.
pub(crate) fn is_numbered(name: &str) -> bool {
    name.strip_prefix('x').is_some_and(|index| !index.is_empty() && index.bytes().all(|byte| byte.is_ascii_digit()))
}

fn fields(line: &str) -> std::str::SplitAsciiWhitespace<'_> {
    line.trim_start_matches('\u{feff}').split('#').next().unwrap_or_default().split_ascii_whitespace()
}

#[derive(Default)]
struct Parsed {
    labels: Vec<f64>,
    queries: Vec<Option<f64>>,
    entries: SparseRows,
    row: Vec<(u32, f64)>,
}

pub(super) fn read(input: &Input, label: &str) -> Result<Memory> {
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, input.reader()?), Vec::new());
    let mut parsed = Parsed::default();
    parsed.entries.starts.push(0);
    for number in 1.. {
        line.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        match read.map_err(|cause| paceline_files::Error::Read { path: input.path().into(), cause })? {
            0 => break,
            bytes if bytes > MAX_LINE_BYTES => {
                Err(format!("it is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
            }
            _ => parsed.line(&String::from_utf8_lossy(&line)),
        }
        .map_err(|problem| Error::input(format!("{label}, line {number}"), problem))?;
    }
    if parsed.queries.iter().all(Option::is_none) {
        parsed.read_query_sizes(input, label)?;
    }
    let Parsed { labels, queries, entries, .. } = parsed;
    let mut dense = vec![("y", Arc::new(Float64Array::from(labels)) as ArrayRef)];
    if queries.iter().any(Option::is_some) {
        dense.push((QUERY_COLUMN, Arc::new(Float64Array::from(queries))));
    }
    let width = entries.columns.iter().max().map_or(0, |&last| last as usize + 1);
    let column =
        |index| SparseColumn { name: format!("x{index}"), place: dense.len() + index, kind: SparseType::Float64 };
    let sparse = SparseColumns::new((0..width).map(column).collect(), entries)?;
    let batch = RecordBatch::try_from_iter(dense).map_err(|error| Error::input(label, error))?;
    Memory::new(batch.schema(), vec![batch]).with_sparse(sparse)
}

impl Parsed {
    /// Takes the queries from the file beside `input` that lists their sizes, if there is one.
    ///
    /// Such queries have no names. Counting them would give those of different files the same numbers, so each is named by a hash
    /// of its rows.
    fn read_query_sizes(&mut self, input: &Input, label: &str) -> Result<()> {
        let mut path = input.path().to_owned();
        path.as_mut_os_string().push(".query");
        // A web server cannot be asked whether a file is there: its URL may be signed, and its page for a missing one a success.
        let is_there = if paceline_files::is_web(&path) { Ok(false) } else { paceline_files::is_file(&path) };
        if !is_there.or_else(|error| if error.is_denial() { Ok(false) } else { Err(error) })? {
            return Ok(());
        }
        let fault = |problem: String| Error::input(format!("{label}.query"), problem);
        let size = |text: &str| {
            text.parse().map_err(|_| fault(format!("{} is not a number of rows; correct it", Quoted(text))))
        };
        let sizes: Vec<usize> =
            paceline_files::read_text(&path)?.split_ascii_whitespace().map(size).collect::<Result<_>>()?;
        let (listed, rows) = (sizes.iter().fold(0, |sum: usize, &size| sum.saturating_add(size)), self.labels.len());
        if listed != rows {
            return Err(fault(format!(
                "its queries have {listed} rows in all, but {label} has {rows}; correct either"
            )));
        }
        let (mut taken, mut first) = (HashSet::new(), 0);
        for size in sizes {
            let of_row = |row: usize| {
                let entries = self.entries.row(row).flat_map(|(column, value)| [u64::from(column), value.to_bits()]);
                entries.chain([self.labels[row].to_bits()])
            };
            let mut hash = (first..first + size).flat_map(of_row).fold(1, |hash, word| mix(hash ^ word));
            // A double holds 53 bits, and equal queries stay apart.
            while !taken.insert(hash >> 11) {
                hash = mix(hash.wrapping_add(1));
            }
            self.queries[first..first + size].fill(Some((hash >> 11) as f64));
            first += size;
        }
        Ok(())
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let mut fields = fields(line).peekable();
        let Some(label) = fields.next() else { return Ok(()) };
        let number = |text: &str, role: &str| {
            text.parse::<f64>().map_err(|_| format!("the {role} {} is not a number; correct it", Quoted(text)))
        };
        self.labels.push(number(label, "label")?);
        let query = fields.next_if(|field| field.starts_with("qid:"));
        self.queries.push(query.map(|field| number(&field[4..], "query")).transpose()?);
        self.row.clear();
        for field in fields {
            let pair = field.split_once(':').and_then(|(index, value)| Some((index.parse::<u64>().ok()?, value)));
            let (index, value) = pair.ok_or_else(|| format!("{} is not `index:value`; correct it", Quoted(field)))?;
            if index >= MAX_SPARSE_COLUMNS as u64 {
                let most = MAX_SPARSE_COLUMNS - 1;
                return Err(format!("the index {index} is over the limit of {most}; hash the features to fewer"));
            }
            self.row.push((index as u32, number(value, "value")?));
        }
        self.row.sort_by_key(|entry| entry.0);
        if let Some(pair) = self.row.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the index {} is there twice; keep one", pair[0].0));
        }
        self.entries.columns.extend(self.row.iter().map(|entry| entry.0));
        self.entries.values.extend(self.row.iter().map(|entry| entry.1));
        self.entries.starts.push(self.entries.values.len());
        Ok(())
    }
}
