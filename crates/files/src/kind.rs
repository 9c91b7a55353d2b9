//! Telling what kind of file lies at a path, so that an output never replaces one of another kind.

use std::path::Path;

use crate::address::Address;
use crate::{Error, Places, Result, is_remote};

const HEAD_BYTES: u64 = 4096;

const TABLE_EXTENSIONS: [&str; 5] = ["parquet", "parq", "pq", "csv", "tsv"];
const ARROW_EXTENSIONS: [&str; 4] = ["arrow", "arrows", "feather", "ipc"];

/// What is about to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    /// One of Paceline's own formats, by its noun, such as `model`.
    Stored(&'a str),
    /// Rows, or an answer as text.
    Table,
    /// A web page.
    Page,
    /// A file for another program.
    Export,
}

/// What a file that exists turns out to be.
enum Found {
    /// Nothing, or a word that holds the place.
    Placeholder,
    Stored(String),
    Table,
    Page,
    Json,
    Text,
    Binary,
}

/// Whether a name ends as a table's does, compressed or not.
pub fn has_table_extension(path: &Path) -> bool {
    has_extension(path, &TABLE_EXTENSIONS) || has_arrow_extension(path)
}

/// Whether a name ends as that of an Arrow IPC or Feather file does.
pub fn has_arrow_extension(path: &Path) -> bool {
    has_extension(path, &ARROW_EXTENSIONS)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = [".gz", ".zst"].into_iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    unpacked.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

/// Fails, before a long job, if this kind of file could not or must not be written to `path` after it.
pub fn check_output(path: &Path, kind: Kind<'_>) -> Result<()> {
    crate::check_writable(path).and_then(|()| check_replaceable(path, kind))
}

/// Fails if writing this kind of file to `path` would replace one of another kind, as when a shell's glob follows the
/// option that names the output.
pub fn check_replaceable(path: &Path, kind: Kind<'_>) -> Result<()> {
    let mut places = Places::default();
    let exists = Address::for_writing(path).and_then(|_| places.is_file(path));
    // A key that may only write cannot tell what it would replace.
    if crate::replace::is_stream(path)
        || !exists.or_else(|error| if error.is_denial() { Ok(false) } else { Err(error) })?
    {
        return Ok(());
    }
    let head = match places.open(path).and_then(|input| input.unpacked_head(HEAD_BYTES)) {
        Err(error @ Error::Read { .. }) if is_remote(path) && !error.is_denial() => return Err(error),
        head => head.ok(),
    };
    let found = match (Found::of(path, head), kind) {
        (Found::Stored(found), Kind::Stored(noun)) if found == noun => return Ok(()),
        (Found::Placeholder, _)
        | (Found::Table | Found::Text, Kind::Table)
        | (Found::Page, Kind::Page)
        | (Found::Json | Found::Binary, Kind::Export) => return Ok(()),
        (Found::Stored(noun), _) => format!("a Paceline {noun:.40}"),
        (Found::Table, _) => "a table".into(),
        (Found::Page, _) => "a web page".into(),
        (Found::Json | Found::Text | Found::Binary, _) => "another kind of file".into(),
    };
    let written = match kind {
        Kind::Stored(noun) => format!("the {noun}"),
        Kind::Table => "the results".into(),
        Kind::Page => "the report".into(),
        Kind::Export => "the export".into(),
    };
    Err(Error::Occupied { path: path.into(), found, written })
}

impl Found {
    fn of(path: &Path, head: Option<Vec<u8>>) -> Self {
        let Some(head) = head else {
            return if has_table_extension(path) { Self::Table } else { Self::Binary };
        };
        let text = String::from_utf8_lossy(&head);
        let text = text.trim_start_matches('\u{feff}').trim();
        let bare: String = text.split_whitespace().collect();
        let noun = bare.split_once(r#""format":"paceline-"#).and_then(|(_, rest)| rest.split_once('"'));
        match noun {
            _ if text.is_empty() => Self::Placeholder,
            Some((noun, _)) if text.starts_with('{') => Self::Stored(noun.into()),
            _ if ["<!doctypehtml", "<html"].iter().any(|start| bare.to_lowercase().starts_with(start)) => Self::Page,
            _ if text.starts_with("{\"") || (text.starts_with(['{', '[']) && !has_table_extension(path)) => Self::Json,
            _ if head.starts_with(b"PAR1") || head.starts_with(b"ARROW1") || has_table_extension(path) => Self::Table,
            // Workbooks are zip archives or OLE files.
            _ if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") => Self::Table,
            _ if text.contains(|c: char| c.is_control() && !c.is_whitespace()) => Self::Binary,
            _ if text.len() < 80 && !text.contains(['\n', '\r']) => Self::Placeholder,
            _ => Self::Text,
        }
    }
}
