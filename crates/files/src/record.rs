//! Splitting one record of delimited text into cells.

use memchr::{memchr, memchr2, memchr3};

/// How a file's lines divide into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// CSV with this ASCII separator. A quoted cell may hold line breaks.
    Table(u8),
    /// An edge list or the like, with a record on each line. Lines that start with `#` or `%` are comments, and a space
    /// as the separator stands for any run of spaces and tabs.
    List(u8),
}

/// The cells of one line, or of several when a quoted cell holds line breaks. Reuse it to avoid allocation.
#[derive(Clone, Debug, Default)]
pub struct Record {
    text: String,
    /// Where each cell starts and ends in `text`.
    bounds: Vec<(u32, u32)>,
    pub(crate) offset: u64,
    has_quotes: bool,
}

impl Record {
    /// The number of cells.
    pub fn width(&self) -> usize {
        self.bounds.len()
    }

    /// The byte at which the record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// A cell without its quotes and surrounding spaces; empty beyond the last.
    #[inline]
    pub fn cell(&self, index: usize) -> &str {
        let Some(&(start, end)) = self.bounds.get(index) else { return "" };
        trim(&self.text[start as usize..end as usize])
    }

    /// A cell with any spaces that stand inside its quotes.
    #[inline]
    pub fn written(&self, index: usize) -> &str {
        let Some(&(start, end)) = self.bounds.get(index) else { return "" };
        let cell = &self.text[start as usize..end as usize];
        if self.has_quotes { cell } else { trim(cell) }
    }

    /// Whether it has separators and nothing between them.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.width() > 1 && self.cells().all(str::is_empty)
    }

    /// Whether it is a line with nothing but spaces. A lone `""` is how writers keep a row of one missing value.
    pub(crate) fn is_blank(&self) -> bool {
        self.width() < 2 && !self.has_quotes
    }

    /// Every cell, as [`cell`](Self::cell) gives it.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.cell(index))
    }

    /// The bytes that the cells take.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Keeps the cells at these positions, in this order.
    pub fn select(&mut self, positions: impl Iterator<Item = usize>) {
        self.bounds = positions.map(|at| self.bounds.get(at).copied().unwrap_or_default()).collect();
    }

    /// Takes the record at the start of `text`, and gives its length without the line break. `None` if it does not end
    /// within `text`.
    #[inline]
    pub(crate) fn split(&mut self, text: &str, syntax: Syntax) -> Option<usize> {
        self.text.clear();
        self.bounds.clear();
        let bytes = text.as_bytes();
        let stop = memchr3(b'\n', b'\r', b'"', bytes)?;
        self.has_quotes = bytes[stop] == b'"';
        match syntax {
            Syntax::Table(separator) if bytes[stop] == b'"' => self.split_quoted(text, separator, false),
            Syntax::Table(separator) => Some(self.split_plain(&text[..stop], |byte| byte == separator)),
            Syntax::List(separator) => {
                let end = if bytes[stop] == b'"' { memchr2(b'\n', b'\r', bytes)? } else { stop };
                let line = &bytes[..end];
                if matches!(line.trim_ascii_start(), [b'#' | b'%', ..]) {
                    return Some(end);
                }
                // Lists that were joined may part their numbers with tabs on one line and spaces on the next.
                let is_numeric = || line.iter().all(|byte| b"0123456789 \t.,+-eE".contains(byte));
                let by_spaces = separator == b' ' || (separator == b'\t' && line.contains(&b' ') && is_numeric());
                if stop < end {
                    self.split_quoted(&text[..=end], separator, by_spaces)?;
                } else if by_spaces {
                    self.split_plain(&text[..end], |byte| byte == b' ' || byte == b'\t');
                    self.bounds.retain(|(start, end)| start < end);
                } else {
                    self.split_plain(&text[..end], |byte| byte == separator);
                }
                while self.width() > 0 && self.cell(self.width() - 1).is_empty() {
                    self.bounds.pop();
                }
                Some(end)
            }
        }
    }

    #[inline]
    fn split_plain(&mut self, line: &str, is_separator: impl Fn(u8) -> bool) -> usize {
        self.text.push_str(line);
        let mut start = 0;
        for (byte, at) in line.bytes().zip(0..) {
            if is_separator(byte) {
                self.bounds.push((start, at));
                start = at + 1;
            }
        }
        self.bounds.push((start, line.len() as u32));
        line.len()
    }

    /// A quote opens a cell only at its start, and inside one a quote is doubled. Any other is an ordinary character.
    fn split_quoted(&mut self, text: &str, separator: u8, by_spaces: bool) -> Option<usize> {
        let bytes = text.as_bytes();
        let ends_cell = |byte: u8| byte == separator || byte == b'\n' || byte == b'\r' || (by_spaces && byte == b'\t');
        let is_padding =
            |byte: u8| if by_spaces { byte == b' ' || byte == b'\t' } else { byte == b' ' && separator != b' ' };
        let unpadded = |at: usize| Some(at + bytes[at..].iter().position(|&byte| !is_padding(byte))?);
        // After a space, a quote may be an inch mark, so it counts only if another closes the cell on the same line.
        let is_closed = |open: usize| {
            let line = (open + 1..bytes.len()).take_while(|&at| !matches!(bytes[at], b'\n' | b'\r'));
            line.filter(|&at| bytes[at] == b'"').any(|at| unpadded(at + 1).is_some_and(|next| ends_cell(bytes[next])))
        };
        let mut at = 0;
        loop {
            let (start, first) = (self.text.len() as u32, unpadded(at)?);
            if by_spaces || (first > at && bytes[first] == b'"' && is_closed(first)) {
                at = first;
            }
            let is_quoted = bytes[at] == b'"';
            while bytes[at] == b'"' {
                let close = at + 1 + memchr(b'"', &bytes[at + 1..])?;
                let is_doubled = *bytes.get(close + 1)? == b'"';
                self.text.push_str(&text[at + 1..close + usize::from(is_doubled)]);
                at = close + 1;
            }
            let end = at + bytes[at..].iter().position(|&byte| ends_cell(byte))?;
            self.text.push_str(if is_quoted { text[at..end].trim_end() } else { trim(&text[at..end]) });
            self.bounds.push((start, self.text.len() as u32));
            if matches!(bytes[end], b'\n' | b'\r') {
                return Some(end);
            }
            at = end + 1;
        }
    }
}

/// `str::trim`, quicker for the many cells that have nothing to trim.
#[inline]
pub fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim(),
    }
}
