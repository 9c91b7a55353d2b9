//! Bytes from a path, whether it is a plain file, a pipe or gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};

use crate::{Error, Result};

/// The most that [`read`] and [`read_text`] hold in memory.
pub const MAX_READ_BYTES: u64 = 2 << 30;

pub(crate) const NOT_UTF8: &str = "is not UTF-8 text; save the file as UTF-8";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// A file that can be read many times and from any position.
///
/// Pipes and gzip allow neither, so their bytes are spooled to a temporary file that lasts as long as any clone.
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    spool: Option<Arc<TempPath>>,
}

impl Input {
    /// Checks that `path` exists, and drains it if it is a pipe.
    pub fn new(path: &Path) -> Result<Self> {
        refuse_remote(path)?;
        if path.metadata().map_err(Error::reading(path))?.is_file() {
            return Ok(Self { path: path.into(), spool: None });
        }
        Self::spooled(path, &mut File::open(path).map_err(Error::reading(path))?)
    }

    /// The same input with gzip undone. It is recognised by content, since pipes have no extension.
    pub fn decompressed(&self) -> Result<Self> {
        self.decompressed_within(u64::MAX)
    }

    /// The same, for an input that may have `limit` bytes. No more than that is unpacked.
    pub fn decompressed_within(&self, limit: u64) -> Result<Self> {
        let plain = if self.head(GZIP_MAGIC.len())? == GZIP_MAGIC {
            let text = MultiGzDecoder::new(BufReader::new(self.open()?));
            Self::spooled(&self.path, &mut text.take(limit.saturating_add(1)))?
        } else {
            self.clone()
        };
        if plain.size()? > limit { Err(Error::TooLarge { path: self.path.clone(), limit }) } else { Ok(plain) }
    }

    /// All of it as UTF-8 text of at most `limit` bytes, with gzip undone and without its byte-order mark.
    pub fn text(&self, limit: u64) -> Result<String> {
        decoded(&self.path, self.decompressed_within(limit)?.head(usize::MAX)?)
    }

    /// The path as the user gave it, for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A handle with a position of its own.
    pub fn open(&self) -> Result<File> {
        let location = self.spool.as_deref().map_or(self.path.as_path(), |spool| spool.as_ref());
        File::open(location).map_err(Error::reading(&self.path))
    }

    /// The length in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.open()?.metadata().map_err(Error::reading(&self.path))?.len())
    }

    /// The first `count` bytes, or all of a shorter file.
    pub fn head(&self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.take(count as u64).read_to_end(&mut bytes).map_err(Error::reading(&self.path))?;
        Ok(bytes)
    }

    /// The whole lines within the first `count` bytes of the text, and how many of the stored bytes they stand for.
    pub fn first_lines(&self, count: u64) -> Result<(Self, u64)> {
        let (mut stored, mut text) = (BufReader::new(self.open()?), Vec::new());
        let read = match self.head(GZIP_MAGIC.len())? == GZIP_MAGIC {
            true => MultiGzDecoder::new(&mut stored).take(count).read_to_end(&mut text),
            false => (&mut stored).take(count).read_to_end(&mut text),
        };
        let passed = read
            .and_then(|_| io::Seek::stream_position(&mut stored))
            .map_err(|cause| read_failure(&self.path, cause))?;
        if text.len() as u64 == count {
            text.truncate(text.iter().rposition(|&byte| byte == b'\n').map_or(text.len(), |end| end + 1));
        }
        Ok((Self::spooled(&self.path, &mut &text[..])?, passed))
    }

    fn spooled(path: &Path, reader: &mut dyn Read) -> Result<Self> {
        let folder = std::env::temp_dir();
        let mut spool = NamedTempFile::with_prefix_in("paceline-", &folder).map_err(Error::writing(&folder))?;
        // `io::copy` would not tell a damaged input from a full temporary folder.
        let mut buffer = vec![0; 1 << 18];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(Self { path: path.into(), spool: Some(Arc::new(spool.into_temp_path())) }),
                Ok(count) => spool.write_all(&buffer[..count]).map_err(Error::writing(&folder))?,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(read_failure(path, cause)),
            }
        }
    }
}

/// Fails for a URL such as `s3://bucket/key`, which would otherwise be reported as a missing file.
pub fn refuse_remote(path: &Path) -> Result<()> {
    match path.to_str().and_then(|text| text.split_once("://")) {
        Some((scheme, _)) if scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+') => {
            Err(Error::Remote { path: path.into(), scheme: scheme.into() })
        }
        _ => Ok(()),
    }
}

/// A whole file or pipe, with gzip undone, of at most [`MAX_READ_BYTES`].
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, MAX_READ_BYTES)
}

/// A whole file or pipe, with gzip undone, of at most `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    refuse_remote(path)?;
    let too_large = || Error::TooLarge { path: path.into(), limit };
    let file = File::open(path).map_err(Error::reading(path))?;
    if file.metadata().map_err(Error::reading(path))?.len() > limit {
        return Err(too_large());
    }
    let mut file = BufReader::new(file);
    let reader: Box<dyn Read> = match file.fill_buf().map_err(Error::reading(path))?.starts_with(GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(|cause| read_failure(path, cause))?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// A whole UTF-8 file or pipe, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    decoded(path, read(path)?)
}

fn decoded(path: &Path, bytes: Vec<u8>) -> Result<String> {
    let mut text = String::from_utf8(bytes).map_err(|_| Error::content(path, NOT_UTF8))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Failures that do not come from the operating system are the decompressor's.
fn read_failure(path: &Path, cause: io::Error) -> Error {
    match cause.raw_os_error().is_some() || cause.kind() == io::ErrorKind::OutOfMemory {
        true => Error::reading(path)(cause),
        false => Error::content(path, format!("is a truncated or damaged gzip file ({cause}); copy it again")),
    }
}
