//! Files that are taken for tables and are not read, each refused by what it is and with the way out.

use crate::{Error, Input, Result};

const SAVE_SHEET: &str = "save the sheet as CSV, or in Python pass `pandas.read_excel(path)` as the data";
const UNPACK: &str = "unpack it first";
const CONVERT: &str = "save the table as Parquet or CSV";
const DOWNLOAD: &str = "download the file itself, and not the page that shows it";

/// By their first bytes.
const FOREIGN: [(&[u8], &str, &str); 13] = [
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", SAVE_SHEET),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"BZh9", "compressed with bzip2", UNPACK),
    (b"7z\xbc\xaf", "a 7-Zip archive", UNPACK),
    (b"ARROW1", "an Arrow IPC file", "save the table as CSV"),
    (b"Obj\x01", "an Avro file", CONVERT),
    (b"\x89HDF", "an HDF5 file", CONVERT),
    (b"\x93NUMPY", "a NumPy array", "in Python, pass `numpy.load(path)` as the data"),
    (b"SQLite format 3\0", "an SQLite database", CONVERT),
    (b"<!", "a web page", DOWNLOAD),
    (b"<html", "a web page", DOWNLOAD),
    (b"<?xml", "XML", CONVERT),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file with `git lfs pull`"),
];

/// Fails if the first bytes of `input` are those of a format that is not delimited text.
pub fn refuse_foreign(input: &Input) -> Result<()> {
    match recognise(&input.head(4096)?) {
        Some((format, way_out)) => {
            Err(Error::content(input.path(), format!("is {format}, not a table of text; {way_out}")))
        }
        None => Ok(()),
    }
}

fn recognise(head: &[u8]) -> Option<(&'static str, &'static str)> {
    let holds = |word: &str| memchr::memmem::find(head, word.as_bytes()).is_some();
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
        // A workbook is a zip archive, whose first members give it away.
        return Some(if holds("opendocument.spreadsheet") {
            ("an OpenDocument workbook", SAVE_SHEET)
        } else if ["[Content_Types].xml", "xl/w", "_rels/.rels", "docProps/app.xml"].into_iter().any(holds) {
            ("an Excel workbook", SAVE_SHEET)
        } else {
            ("a zip archive", "unpack it, and name the tables in it or their folder")
        });
    }
    if is_json(head) {
        return Some((
            "JSON",
            "save the table as Parquet or CSV, or in Python pass `pandas.read_json(path)` as the data, with `lines=True` for JSON Lines",
        ));
    }
    if head.get(257..263).is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ") && head.contains(&0) {
        return Some(("a tar archive", UNPACK));
    }
    FOREIGN.iter().find(|(magic, ..)| head.starts_with(magic)).map(|&(_, format, way_out)| (format, way_out))
}

/// A header may start with a name in brackets, as in `[id],[size]`.
fn is_json(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'{', ..] | [b'[', b'\r' | b'\n', ..] => true,
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b'[' | b'"', ..]),
        _ => false,
    }
}
