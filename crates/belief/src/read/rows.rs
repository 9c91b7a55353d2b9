//! Lists with a line for each edge or node. Unlike a table, they may have no header, comments anywhere, and runs of spaces
//! between their cells.

use std::io::{Read, Seek, SeekFrom};

use paceline_files::{Decimal, Input, MAX_LINE_BYTES};
use paceline_runtime::Worker;
use rayon::prelude::*;

use super::{NOT_UTF8, at_line, checked_weight, content, number, under, unreadable};
use crate::Result;
use crate::error::quoted;

const SAMPLE_ROWS: usize = 100;
/// The most lines of titles above the data.
const MOST_TITLES: usize = 8;
/// The bytes that one thread takes at a time.
const PIECE: usize = 1 << 20;

/// What a header may call one of the leading columns, in lower case and with only its letters and digits.
pub type Role = &'static [&'static str];

pub struct Rows<'a> {
    input: &'a Input,
    /// A space stands for any run of white space.
    separator: u8,
    /// The decimal mark, if the first rows show it.
    mark: Option<Decimal>,
    /// The columns to put first, if the header has them elsewhere, and whether the first is only an index.
    leading: Vec<usize>,
    has_index: bool,
    /// The comments at the top.
    pub comments: Vec<String>,
    pub header: Option<Vec<String>>,
    /// The first rows of data.
    pub sample: Vec<Sampled>,
}

pub struct Sampled {
    pub offset: u64,
    pub line: u64,
    pub cells: Vec<String>,
}

/// The lines of a text with their offsets, whichever way they end.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (next, text.as_bytes().get(next..).filter(|rest| !rest.is_empty())?);
        let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        next += length + 1 + usize::from(rest[length..].starts_with(b"\r\n"));
        Some((start, &text[start..start + length]))
    })
}

fn is_comment(line: &str) -> bool {
    matches!(line.as_bytes().trim_ascii_start(), [b'#' | b'%', ..])
}

/// A node's name, if it is a whole number. pandas writes one as `7.0`, and NumPy as `7.000e+00`.
#[inline]
pub fn whole(cell: &str) -> Option<u64> {
    let add = |value: u64, digit: u8| digit.is_ascii_digit().then(|| 10 * value + u64::from(digit - b'0'));
    let is_float = || cell.ends_with(".0") || cell.contains("e+") || cell.contains("E+");
    let float = || cell.parse::<f64>().ok().filter(|own| is_float() && own.fract() == 0.0 && (0.0..1e15).contains(own));
    (1..=19)
        .contains(&cell.len())
        .then(|| cell.bytes().try_fold(0, add))
        .flatten()
        .or_else(|| float().map(|own| own as u64))
}

fn separator_of(line: &str) -> u8 {
    // Quotes that do not pair up say nothing about which parts are text.
    let bare: String = line.trim().split('"').step_by(2 - line.matches('"').count() % 2).collect();
    let is_decimal = |word: &str| !word.starts_with(',') && !word.ends_with(',') && number(word).is_some();
    let has_decimal_commas = bare.contains(' ') && bare.split_whitespace().all(is_decimal);
    let fits = |&separator: &u8| bare.contains(separator as char) && !(separator == b',' && has_decimal_commas);
    b"\t;|,".iter().copied().find(fits).unwrap_or(b' ')
}

/// That of the numbers which fit only one, unless they disagree.
fn shown_mark(sample: &[Sampled]) -> Option<Decimal> {
    let cells = sample.iter().flat_map(|row| row.cells.iter().take(SAMPLE_ROWS));
    let mut marks = cells.filter_map(|cell| match (under(cell, Decimal::Point), under(cell, Decimal::Comma)) {
        (Some(_), None) => Some(Decimal::Point),
        (None, Some(_)) => Some(Decimal::Comma),
        _ => None,
    });
    marks.next().filter(|&first| marks.all(|mark| mark == first))
}

/// Splits a line into cells without their quotes and spaces. Empty ones at the end are dropped.
#[inline]
fn split<'t>(line: &'t str, separator: u8, cells: &mut Vec<&'t str>) {
    let bytes = line.as_bytes();
    let is_numeric = || bytes.iter().all(|byte| b"0123456789 \t.,+-eE".contains(byte));
    let by_spaces = separator == b' ' || (separator == b'\t' && bytes.contains(&b' ') && is_numeric());
    let separator = if by_spaces { [b' ', b'\t'] } else { [separator; 2] };
    let mut at = 0;
    cells.clear();
    while at < bytes.len() {
        while at < bytes.len() && (bytes[at] == b' ' || (by_spaces && bytes[at] == b'\t')) {
            at += 1;
        }
        let (start, mut is_quoted) = (at, bytes.get(at) == Some(&b'"'));
        at += usize::from(is_quoted);
        while at < bytes.len() && (is_quoted || (bytes[at] != separator[0] && bytes[at] != separator[1])) {
            is_quoted ^= bytes[at] == b'"' && bytes[start] == b'"';
            at += 1;
        }
        cells.push(match &bytes[start..at] {
            [b'0'..=b'9'] | [b'0'..=b'9', .., b'0'..=b'9'] => &line[start..at],
            _ => {
                let cell = line[start..at].trim();
                cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
            }
        });
        at += 1;
    }
    while cells.last() == Some(&"") {
        cells.pop();
    }
}

impl<'a> Rows<'a> {
    /// Takes every line that is not a comment for data.
    pub fn plain(input: &'a Input) -> Result<Self> {
        let mut head = input.head(PIECE)?;
        if head.len() == PIECE {
            head.truncate(
                memchr::memrchr2(b'\n', b'\r', &head)
                    .ok_or_else(|| content(input.path(), "starts with a line of over 1 MiB"))?,
            );
        }
        let head = String::from_utf8(head)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| content(input.path(), NOT_UTF8))?;
        let text = head.trim_start_matches('\u{feff}');
        let is_filled = |line: &str| line.contains(|own: char| !own.is_whitespace() && !",;|\"".contains(own));
        let filled = || lines(text).zip(1..).filter(|((_, line), _)| is_filled(line));
        let data: Vec<_> = filled().filter(|((_, line), _)| !is_comment(line)).take(SAMPLE_ROWS).collect();
        let separator = data
            .iter()
            .rev()
            .map(|((_, line), _)| separator_of(line))
            .take(data.len().div_ceil(2))
            .find(|&own| own != b' ')
            .unwrap_or(b' ');
        let sampled = |((offset, text), line)| {
            let mut cells = Vec::new();
            split(text, separator, &mut cells);
            Sampled { offset: offset as u64, line, cells: cells.into_iter().map(String::from).collect() }
        };
        let mut sample: Vec<Sampled> = data.into_iter().map(sampled).filter(|row| !row.cells.is_empty()).collect();
        sample.iter_mut().for_each(|row| row.offset += (head.len() - text.len()) as u64);
        let comments = filled()
            .map(|((_, line), _)| line)
            .take_while(|line| is_comment(line))
            .map(|line| line.trim().to_lowercase());
        Ok(Self {
            input,
            separator,
            mark: shown_mark(&sample),
            leading: Vec::new(),
            has_index: false,
            comments: comments.collect(),
            header: None,
            sample,
        })
    }

    /// Passes over titles and a header: a line that names the `roles`, or any above rows whose first `ids` cells are numbers.
    pub fn headed(input: &'a Input, roles: &[Role], ids: usize) -> Result<Self> {
        let mut rows = Self::plain(input)?;
        let columns = |row: &Sampled| {
            let plain = |cell: &String| cell.to_lowercase().replace(|own: char| !own.is_alphanumeric(), "");
            let found = roles.iter().map(|role| row.cells.iter().position(|cell| role.contains(&plain(cell).as_str())));
            found.collect::<Option<Vec<usize>>>().filter(|_| row.cells.len() > 1)
        };
        let is_numbered =
            |row: &Sampled| row.cells.len() >= ids && row.cells[..ids].iter().all(|cell| whole(cell).is_some());
        let named =
            rows.sample.iter().take(MOST_TITLES).enumerate().find_map(|(at, row)| Some((at + 1, columns(row)?)));
        let numbered = rows.sample.iter().take(MOST_TITLES).position(is_numbered).filter(|&at| {
            let (above, below) = rows.sample.split_at(at);
            let is_data = |row: &Sampled| {
                row.cells.len() == below[0].cells.len() && row.cells[..ids].iter().any(|cell| whole(cell).is_some())
            };
            below.iter().all(is_numbered) && !above.iter().any(is_data)
        });
        let skipped = named.as_ref().map(|(skipped, _)| *skipped).or(numbered).unwrap_or(0);
        let header = rows.sample.drain(..skipped).next_back().map(|row| row.cells);
        rows.leading = named
            .map(|(_, columns)| columns)
            .filter(|columns| !columns.iter().copied().eq(0..roles.len()))
            .unwrap_or_default();
        rows.has_index = !rows.leading.is_empty() && header.as_ref().is_some_and(|header| header[0].is_empty());
        let (leading, has_index) = (&rows.leading, rows.has_index);
        rows.sample.iter_mut().for_each(|row| arrange(&mut row.cells, leading, has_index));
        rows.header = header.map(|mut header| {
            arrange(&mut header, leading, has_index);
            header
        });
        Ok(rows)
    }

    /// A cell's weight. `1,234` and `1.234` take their meaning from the first rows, and from nothing else.
    #[inline]
    pub fn weight(&self, cell: &str) -> Result<f64, String> {
        // Semicolons are the mark of a locale in which `1.234` is over a thousand.
        let has_points = self.mark.map_or(self.separator != b';', |mark| mark == Decimal::Point);
        if has_points && let Ok(value) = fast_float2::parse(cell) {
            return checked_weight(Some(value), cell);
        }
        let value = match (under(cell, Decimal::Point), under(cell, Decimal::Comma), self.mark) {
            (Some(point), Some(comma), None) if point != comma => {
                return Err(format!(
                    "{} may have a decimal mark or a thousands separator; save the numbers with a decimal point, \
                     commas between cells and no thousands separators",
                    quoted(cell)
                ));
            }
            (point, comma, Some(Decimal::Comma)) => comma.or(point),
            (point, comma, _) => point.or(comma),
        };
        checked_weight(value, cell)
    }

    /// Reads the rows from the first of the sample on. Threads fold pieces of the file with `each`, and `keep` takes the
    /// pieces in order.
    pub fn fold<T: Default + Send>(
        &self,
        worker: &Worker,
        each: impl Fn(&mut T, &[&str]) -> Result<(), String> + Sync,
        mut keep: impl FnMut(T),
    ) -> Result<()> {
        let (path, Some(first)) = (self.input.path(), self.sample.first()) else { return Ok(()) };
        let (mut file, mut line, mut block) = (self.input.open()?, first.line, Vec::new());
        file.seek(SeekFrom::Start(first.offset)).map_err(unreadable(path))?;
        let fold = |piece: &[u8]| -> Result<(T, u64), (u64, String)> {
            let text = std::str::from_utf8(piece).map_err(|error| {
                (
                    memchr::memchr_iter(b'\n', &piece[..error.valid_up_to()]).count() as u64,
                    format!("the line {NOT_UTF8}"),
                )
            })?;
            let (mut own, mut cells, mut count) = (T::default(), Vec::new(), 0);
            for (_, line) in lines(text) {
                split(line, self.separator, &mut cells);
                if !cells.is_empty() && !is_comment(line) {
                    if cells[cells.len() - 1].starts_with('"') && line.matches('"').count() % 2 == 1 {
                        return Err((count, "a quote is not closed on its line; keep each row on one".into()));
                    }
                    arrange(&mut cells, &self.leading, self.has_index);
                    // Joining files repeats their header.
                    if self.header.as_ref().is_none_or(|header| *header != cells) {
                        each(&mut own, &cells).map_err(|problem| (count, problem))?;
                    }
                }
                count += 1;
            }
            Ok((own, count))
        };
        loop {
            worker.check_cancelled()?;
            let wanted = 4 * PIECE * rayon::current_num_threads().min(16);
            let is_last = (&mut file).take(wanted as u64).read_to_end(&mut block).map_err(unreadable(path))? < wanted;
            let (mut pieces, mut rest) = (Vec::new(), &block[..]);
            // A carriage return may be the first half of a line's end, so it counts only with a byte after it.
            while let Some(end) =
                rest.get(PIECE..rest.len().saturating_sub(1)).and_then(|after| memchr::memchr2(b'\n', b'\r', after))
            {
                let (piece, after) =
                    rest.split_at(PIECE + end + 1 + usize::from(rest[PIECE + end..].starts_with(b"\r\n")));
                pieces.push(piece);
                rest = after;
            }
            pieces.extend(is_last.then_some(rest));
            for folded in pieces.into_par_iter().map(fold).collect::<Vec<_>>() {
                let (own, count) = folded.map_err(|(within, problem)| at_line(path, line + within, problem))?;
                line += count;
                keep(own);
            }
            if is_last {
                return Ok(());
            } else if rest.len() > PIECE + MAX_LINE_BYTES {
                return Err(content(path, format!("has a line of over {} MiB", MAX_LINE_BYTES >> 20)));
            }
            block = rest.to_vec();
        }
    }

    /// The rows that start in the 16 KiB after `offset`, and the bytes that they take.
    pub fn around(&self, offset: u64) -> Result<(Vec<Vec<String>>, usize)> {
        let (mut file, mut bytes) = (self.input.open()?, Vec::new());
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.take(1 << 14).read_to_end(&mut bytes))
            .map_err(unreadable(self.input.path()))?;
        let (text, mut cells) = (String::from_utf8_lossy(&bytes), Vec::new());
        let all: Vec<(usize, &str)> = lines(&text).skip(1).collect();
        let Some((&(end, _), complete)) = all.split_last() else { return Ok((Vec::new(), 0)) };
        let rows = complete.iter().map(|(_, line)| {
            split(line, self.separator, &mut cells);
            arrange(&mut cells, &self.leading, self.has_index);
            cells.iter().map(|&cell| cell.to_owned()).collect()
        });
        Ok((rows.collect(), end - all[0].0))
    }
}

#[inline]
fn arrange<T: Clone + Default>(cells: &mut Vec<T>, leading: &[usize], has_index: bool) {
    if !leading.is_empty() {
        let others = (usize::from(has_index)..cells.len()).filter(|column| !leading.contains(column));
        *cells = leading
            .iter()
            .copied()
            .chain(others)
            .map(|column| cells.get(column).cloned().unwrap_or_default())
            .collect();
    }
}
