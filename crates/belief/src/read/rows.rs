//! Lists with a line for each edge or node. Unlike a table, they may have no header, so this finds out from the first
//! lines what they hold.

use paceline_files::{Decimal, Input, Record, Records, Syntax};
use paceline_runtime::Worker;
use rayon::prelude::*;

use super::{checked_weight, content, number, under};
use crate::error::quoted;
use crate::{Error, Result};

const SAMPLE_ROWS: usize = 100;
/// The most lines of titles above the data.
const MOST_TITLES: usize = 8;
/// The bytes that one thread takes at a time.
const PIECE: u64 = 1 << 20;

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
    pub cells: Vec<String>,
}

fn is_comment(line: &str) -> bool {
    matches!(line.as_bytes().trim_ascii_start(), [b'#' | b'%', ..])
}

/// A node's name, if it is a whole number. pandas writes one as `7.0`, and NumPy as `7.000e+00`.
#[inline]
pub fn whole(cell: &str) -> Option<u64> {
    let add = |value: u64, digit: u8| digit.is_ascii_digit().then(|| 10 * value + u64::from(digit - b'0'));
    let is_float = || cell.ends_with(".0") || cell.contains("e+") || cell.contains("E+");
    let float = || {
        cell.parse::<f64>().ok().filter(|number| is_float() && number.fract() == 0.0 && (0.0..1e15).contains(number))
    };
    (1..=19)
        .contains(&cell.len())
        .then(|| cell.bytes().try_fold(0, add))
        .flatten()
        .or_else(|| float().map(|number| number as u64))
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

impl<'a> Rows<'a> {
    /// Takes every line that is not a comment for data.
    pub fn plain(input: &'a Input) -> Result<Self> {
        let head = String::from_utf8_lossy(&input.head(PIECE as usize)?).into_owned();
        if head.contains('\0') {
            return Err(content(input.path(), "is not UTF-8 text; save the file as UTF-8"));
        }
        let is_filled =
            |line: &&str| line.contains(|letter: char| !letter.is_whitespace() && !",;|\"".contains(letter));
        let lines = || head.split(['\n', '\r']).filter(is_filled);
        let data: Vec<&str> = lines().filter(|line| !is_comment(line)).take(SAMPLE_ROWS).collect();
        // The later half decides, since titles may have another separator or none.
        let mut separators = data.iter().rev().take(data.len().div_ceil(2)).map(|line| separator_of(line));
        let separator = separators.find(|&found| found != b' ').unwrap_or(b' ');
        let (mut records, mut record, mut sample) =
            (Records::new(input, Syntax::List(separator), 0)?, Record::default(), Vec::new());
        while sample.len() < SAMPLE_ROWS
            && (sample.is_empty() || records.offset() < PIECE)
            && records.read(&mut record)?
        {
            if record.cells().any(|cell| is_filled(&cell)) {
                sample.push(Sampled { offset: record.offset(), cells: record.cells().map(String::from).collect() });
            }
        }
        let comments = lines().take_while(|line| is_comment(line)).map(|line| line.trim().to_lowercase());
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
            let plain = |cell: &String| cell.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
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
        let arranged =
            |cells: &[String]| rows.order(cells.len()).map(|at| cells.get(at).cloned().unwrap_or_default()).collect();
        let sample =
            rows.sample.iter().map(|row| Sampled { offset: row.offset, cells: arranged(&row.cells) }).collect();
        Ok(Self { header: header.as_deref().map(arranged), sample, ..rows })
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
        each: impl Fn(&mut T, &Record) -> Result<(), String> + Sync,
        mut keep: impl FnMut(T),
    ) -> Result<()> {
        let Some(first) = self.sample.first() else { return Ok(()) };
        let fold = |&near: &u64| {
            let mut folded = T::default();
            self.for_each(near..near + PIECE, |record| each(&mut folded, record)).map(|()| folded)
        };
        let starts: Vec<u64> = (first.offset..self.input.size()?).step_by(PIECE as usize).collect();
        for wave in starts.chunks(4 * rayon::current_num_threads().min(16)) {
            worker.check_cancelled()?;
            wave.par_iter().map(fold).collect::<Vec<_>>().into_iter().try_for_each(|piece| piece.map(&mut keep))?;
        }
        Ok(())
    }

    /// Visits the rows that start within a range of bytes.
    pub fn for_each(
        &self,
        bytes: std::ops::Range<u64>,
        mut visit: impl FnMut(&Record) -> Result<(), String>,
    ) -> Result<()> {
        let start = self.input.line_start(bytes.start)?;
        let mut records = Records::new(self.input, Syntax::List(self.separator), start)?.until(bytes.end);
        let mut record = Record::default();
        while records.read(&mut record)? {
            if !self.leading.is_empty() {
                record.select(self.order(record.width()));
            }
            // Joining files repeats their header.
            if self.header.as_ref().is_none_or(|header| !record.cells().eq(header)) {
                visit(&record).map_err(|problem| self.fault(record.offset(), problem))?;
            }
        }
        Ok(())
    }

    /// An error that names the line of the row at `offset`.
    pub fn fault(&self, offset: u64, problem: impl Into<String>) -> Error {
        self.input.fault_at(offset, problem.into()).into()
    }

    /// The positions of a row's cells, with the leading ones first and without an index.
    fn order(&self, width: usize) -> impl Iterator<Item = usize> {
        let others = (usize::from(self.has_index)..width).filter(|column| !self.leading.contains(column));
        self.leading.iter().copied().chain(others)
    }
}
