//! Words between white space, streamed, for the formats in which lines mean nothing.

use std::io::Read;
use std::path::Path;

use paceline_files::{Input, Reader};

use super::{at_line, weight};
use crate::error::quoted;
use crate::{Error, Result};

const BUFFER: usize = 1 << 18;
/// No number is longer.
const LONGEST: usize = 2048;

pub struct Tokens<'a> {
    path: &'a Path,
    file: Reader,
    buffer: Vec<u8>,
    at: usize,
    unread: u64,
    line: u64,
    /// That of the last word.
    pub word_line: u64,
}

impl<'a> Tokens<'a> {
    pub fn new(input: &'a Input) -> Result<Self> {
        let (path, file, unread) = (input.path(), input.reader()?, input.size()?);
        Ok(Self { path, file, buffer: Vec::new(), at: 0, unread, line: 1, word_line: 1 })
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let count = (&mut self.file)
            .take(BUFFER as u64)
            .read_to_end(&mut self.buffer)
            .map_err(paceline_files::Error::reading(self.path))?;
        self.unread = if count == 0 { 0 } else { self.unread.saturating_sub(count as u64) };
        Ok(())
    }

    /// Passes white space and `#` comments, and says whether a word follows.
    #[inline]
    pub fn has_more(&mut self) -> Result<bool> {
        let mut in_comment = false;
        loop {
            if self.buffer.len() - self.at < LONGEST && self.unread > 0 {
                self.refill()?;
            }
            match self.buffer.get(self.at) {
                None => return Ok(false),
                Some(b'\n') => (self.line, in_comment) = (self.line + 1, false),
                Some(b'\r') => {
                    (self.line, in_comment) =
                        (self.line + u64::from(self.buffer.get(self.at + 1) != Some(&b'\n')), false)
                }
                Some(b'#') => in_comment = true,
                Some(byte) if in_comment || byte.is_ascii_whitespace() => {}
                Some(_) => {
                    self.word_line = self.line;
                    return Ok(true);
                }
            }
            self.at += 1;
        }
    }

    /// The next word. `what` says what it should be, as in `a table's size`.
    pub fn word(&mut self, what: &str) -> Result<String> {
        if !self.has_more()? {
            return Err(self.fault(format!("the file ends where {what} should be; it may be a truncated copy")));
        }
        let word = self.buffer[self.at..].split(u8::is_ascii_whitespace).next().unwrap_or_default();
        self.at += word.len();
        Ok(String::from_utf8_lossy(word).into_owned())
    }

    /// Takes the next word if `parse`, which gives a value and its length, takes all of it.
    #[inline(always)]
    fn quickly<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<(T, usize)>) -> Result<Option<T>> {
        self.has_more()?;
        let rest = &self.buffer[self.at..];
        let found = parse(rest).filter(|&(_, length)| rest.get(length).is_some_and(u8::is_ascii_whitespace));
        Ok(found.map(|(value, length)| {
            self.at += length;
            value
        }))
    }

    #[inline]
    pub fn integer(&mut self, what: &str) -> Result<usize> {
        let digits = |rest: &[u8]| {
            let digits = rest.iter().take(9).take_while(|byte| byte.is_ascii_digit());
            Some(digits.fold((0, 0), |(value, length), digit| (10 * value + usize::from(digit - b'0'), length + 1)))
        };
        if let Some(value) = self.quickly(digits)? {
            return Ok(value);
        }
        let word = self.word(what)?;
        word.parse().map_err(|_| {
            self.fault(format!(
                "{} stands where {what} should be; check the size of what comes before it",
                quoted(word)
            ))
        })
    }

    /// A number of things that each take a word of what is left of the file.
    pub fn count(&mut self, what: &str) -> Result<usize> {
        let count = self.integer(what)?;
        match count as u64 <= self.left().div_ceil(2) {
            true => Ok(count),
            false => Err(self.fault(format!(
                "{what} is {count}, more than the rest of the file can hold; it may be a truncated copy"
            ))),
        }
    }

    #[inline]
    pub fn weight(&mut self) -> Result<f64> {
        let parse = |rest: &[u8]| {
            fast_float2::parse_partial(rest).ok().filter(|(value, _)| (0.0..f64::INFINITY).contains(value))
        };
        match self.quickly(parse)? {
            Some(value) => Ok(value),
            None => weight(&self.word("a table's entry")?).map_err(|problem| self.fault(problem)),
        }
    }

    /// Fails unless the file ends here.
    pub fn end(&mut self) -> Result<()> {
        if !self.has_more()? {
            return Ok(());
        }
        let word = quoted(self.word("")?);
        Err(self.fault(format!("{word} follows the last table; check the number of factors and the table's size")))
    }

    pub fn left(&self) -> u64 {
        self.unread + (self.buffer.len() - self.at) as u64
    }

    pub fn fault(&self, problem: impl Into<String>) -> Error {
        at_line(self.path, self.word_line, problem.into())
    }
}
