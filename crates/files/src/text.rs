//! What a user may state about text files: their encoding, and their words for a missing value.

use std::sync::Arc;

use paceline_message::{Message, message, option};

use crate::{is_gap, is_missing};

/// How to read text files. Typed data needs none of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextOptions {
    /// Without one, text is UTF-8. A byte-order mark overrides either.
    pub encoding: Option<Encoding>,
    /// The cells that are missing.
    pub missing: MissingWords,
}

/// A character encoding of the WHATWG's standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl Encoding {
    /// The one with this label, such as `windows-1252`.
    pub fn named(label: &str) -> Result<Self, Message> {
        let found = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let unknown =
            || message!(option("encoding"), " takes a name such as windows-1252 or shift_jis, not `{label:.40}`");
        found.map(Self).ok_or_else(unknown)
    }
}

/// The cells that mean a missing value in a text file. An empty one always does. The default is the usual words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MissingWords(Option<Arc<[String]>>);

impl MissingWords {
    /// The usual words that people also write as values: `NA` is North America, and Namibia.
    pub const AMBIGUOUS: [&str; 5] = ["NA", "N/A", "n/a", "NULL", "null"];

    /// These in place of the usual ones.
    pub fn given(words: &[impl AsRef<str>]) -> Self {
        let mut words: Vec<&str> = words.iter().map(|word| word.as_ref().trim()).filter(|w| !w.is_empty()).collect();
        words.sort_unstable();
        words.dedup();
        Self(Some(words.into_iter().map(str::to_owned).collect()))
    }

    /// Whether they were given.
    #[inline]
    pub fn are_given(&self) -> bool {
        self.0.is_some()
    }

    /// The words, if they were given.
    pub fn words(&self) -> Option<Vec<String>> {
        self.0.as_deref().map(<[String]>::to_vec)
    }

    /// Whether a trimmed cell is missing in a column of any type. `-999` stands for `-999.0` and `-999,00` too.
    #[inline]
    pub fn holds(&self, cell: &str) -> bool {
        let Some(words) = &self.0 else { return is_missing(cell) };
        let has_zeros = |word: &str| match cell.strip_prefix(word).map(str::as_bytes) {
            // Three zeros may be thousands.
            Some([b'.' | b',', zeros @ ..]) => zeros.len() != 3 && zeros.iter().all(|&digit| digit == b'0'),
            _ => false,
        };
        cell.is_empty() || words.iter().any(|word| cell == word || (has_zeros(word) && word.parse::<i64>().is_ok()))
    }

    /// Whether a trimmed cell is missing among numbers and dates, though not among words.
    pub fn is_gap(&self, cell: &str) -> bool {
        !self.are_given() && is_gap(cell)
    }

    /// Continues a message about a label that is one of the ambiguous words.
    pub fn doubt(word: &str) -> Message {
        message!(
            "`{word}` may be a label or stand for a missing one; pass ",
            option("missing").with(""),
            " if it is a label, or ",
            option("missing").with(word),
            " if it is not"
        )
    }
}
