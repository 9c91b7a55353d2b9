//! Opening a path, whether it is a plain file, an object, a pipe or compressed. All text is opened here.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use paceline_message::{Message, message, option};
use tempfile::NamedTempFile;

use crate::bytes::Pinned;
use crate::{Bytes, Encoding, Error, Places, Reader, Result, is_remote, shown, store};

/// The most that [`read`] and [`read_text`] hold in memory.
pub const MAX_READ_BYTES: u64 = 2 << 30;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Bytes that can be read many times and from any position.
///
/// Pipes, compressed files and other encodings allow neither, so they are spooled to a temporary file that lasts as long as any clone.
#[derive(Clone)]
pub struct Input {
    path: PathBuf,
    /// A table may have more files than a process may keep open, so each reader opens its own.
    open: Arc<dyn Fn() -> io::Result<Arc<dyn Bytes>> + Send + Sync>,
    /// The bytes before this one are a byte-order mark. Offsets count from here.
    start: u64,
    /// Whether the user has a way to state its encoding.
    takes_encoding: bool,
    /// For an object, its whole URL, which may be secret, and a digest of its version.
    remote: Option<(PathBuf, u64)>,
}

impl Input {
    /// The bytes at `path` as they are stored. A pipe is drained now.
    pub fn new(path: &Path) -> Result<Self> {
        Places::default().open(path)
    }

    pub(crate) fn local(path: &Path) -> Result<Self> {
        if !path.metadata().map_err(Error::reading(path))?.is_file() {
            return Self::spooled(path, &mut File::open(path).map_err(Error::reading(path))?);
        }
        let location = path.to_owned();
        Ok(Self::opened_by(path, move || Ok(Arc::new(File::open(&location)?))))
    }

    /// The bytes that `open` gives, which messages call `path`.
    pub fn opened_by(path: &Path, open: impl Fn() -> io::Result<Arc<dyn Bytes>> + Send + Sync + 'static) -> Self {
        Self { path: shown(path), open: Arc::new(open), start: 0, takes_encoding: false, remote: None }
    }

    #[cfg(feature = "stores")]
    pub(crate) fn remote(
        url: &Path,
        version: u64,
        open: impl Fn() -> io::Result<Arc<dyn Bytes>> + Send + Sync + 'static,
    ) -> Self {
        Self { remote: Some((url.into(), version)), ..Self::opened_by(url, open) }
    }

    /// Whether its bytes have to be fetched.
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// What is equal for two names of one file. A pipe has none. It is not to be shown.
    pub fn identity(&self) -> Option<PathBuf> {
        let local = || self.path.canonicalize().ok().filter(|path| path.is_file());
        self.remote.as_ref().map(|(url, _)| url.clone()).or_else(local)
    }

    /// A digest of an object's version, by which ranks can tell that they read the same. Copies of a local file have none.
    pub fn version_digest(&self) -> Option<u64> {
        self.remote.as_ref().map(|&(_, version)| version)
    }

    /// Says that these ranges will be read, in about this order. Those of an object set out now, side by side.
    pub fn will_read(&self, ranges: impl IntoIterator<Item = Range<u64>>) {
        let Some(Ok(bytes)) = self.is_remote().then(|| (self.open)()) else { return };
        let mut ranges = ranges.into_iter().filter(|range| !range.is_empty()).peekable();
        while let Some(mut range) = ranges.next() {
            // Up to seven bytes of padding may lie between neighbours, which then come in one request.
            while let Some(next) = ranges.next_if(|next| next.start.checked_sub(range.end).is_some_and(|gap| gap < 8)) {
                range.end = next.end;
            }
            bytes.will_read(range.start.saturating_add(self.start)..range.end.saturating_add(self.start));
        }
    }

    /// The same, of its first `count` bytes.
    pub fn will_read_head(&self, count: u64) {
        self.will_read(std::iter::once(0..count));
    }

    /// The text at `path`, as [`as_text`](Self::as_text) gives it, of any length.
    pub fn open_text(path: &Path) -> Result<Self> {
        Self::new(path)?.as_text(u64::MAX)
    }

    /// The same input, which fails to be read once the file has been changed or replaced.
    pub fn pinned(&self) -> Result<Self> {
        let (open, version) = (self.open.clone(), self.reader()?.bytes.version().map_err(Error::reading(&self.path))?);
        let open = move || {
            let pinned = Pinned(open()?, version);
            pinned.check().map(|()| Arc::new(pinned) as Arc<dyn Bytes>)
        };
        Ok(Self { open: Arc::new(open), ..self.clone() })
    }

    /// The same input with gzip or zstd undone. No more than `limit` bytes are unpacked.
    pub fn unpacked(&self, limit: u64) -> Result<Self> {
        // Only the first bytes are looked at, since the next may be a column that nobody wants fetched.
        let head = self.head(4)?;
        let mut stored = head.as_slice().chain(BufReader::new(self.reader()?.skipping(head.len() as u64)));
        let unpacked = match unpacker(&mut stored).map_err(Error::reading(&self.path))? {
            Some(unpacked) => {
                self.will_read_head(limit);
                Self::spooled(&self.path, &mut unpacked.take(limit.saturating_add(1)))
            }
            None => Ok(self.clone()),
        };
        // A file that changed meanwhile is not damaged, and this says so.
        self.reader()?;
        match unpacked? {
            unpacked if unpacked.size()? > limit => Err(Error::TooLarge { path: self.path.clone(), limit }),
            unpacked => Ok(unpacked),
        }
    }

    /// The same input, unpacked, as UTF-8 without a byte-order mark.
    pub fn as_text(&self, limit: u64) -> Result<Self> {
        self.unpacked(limit)?.decoded(None)
    }

    /// As [`as_text`](Self::as_text), for a file whose encoding the user may state.
    pub fn as_text_in(&self, encoding: Option<Encoding>) -> Result<Self> {
        Ok(Self { takes_encoding: true, ..self.unpacked(u64::MAX)?.decoded(encoding)? })
    }

    fn decoded(self, stated: Option<Encoding>) -> Result<Self> {
        self.will_read_head(u64::MAX);
        let marked = encoding_rs::Encoding::for_bom(&self.head(BYTE_ORDER_MARK.len())?);
        let (encoding, mark) = marked.unwrap_or((stated.map_or(UTF_8, |stated| stated.0), 0));
        if encoding == UTF_8 {
            return Ok(Self { start: self.start + mark as u64, ..self });
        }
        let bytes = self.reader()?.skipping(mark as u64);
        Self::spooled(&self.path, &mut DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes))
    }

    /// All its text, which may have `limit` bytes.
    pub fn text(&self, limit: u64) -> Result<String> {
        String::from_utf8(self.as_text(limit)?.head(usize::MAX)?)
            .map_err(|_| Error::content(&self.path, self.not_utf8()))
    }

    /// Continues a sentence about it, or about one of its lines.
    pub(crate) fn not_utf8(&self) -> Message {
        let problem = "is not UTF-8 text; save the file as UTF-8";
        match self.takes_encoding {
            true => message!(problem, ", or name its encoding, as in ", option("encoding").with("windows-1252")),
            false => problem.into(),
        }
    }

    pub(crate) fn unpacked_head(&self, count: u64) -> Result<Vec<u8>> {
        self.will_read_head(count);
        unpack(&self.path, &mut BufReader::new(self.reader()?), count)
    }

    /// The path as the user gave it, but for a URL's secrets, for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A reader from the first byte.
    pub fn reader(&self) -> Result<Reader> {
        Ok(Reader { bytes: (self.open)().map_err(Error::reading(&self.path))?, position: self.start })
    }

    /// The length in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.reader()?.bytes.size().map_err(Error::reading(&self.path))?.saturating_sub(self.start))
    }

    /// The first `count` bytes, or all of a shorter file.
    pub fn head(&self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.will_read_head(count as u64);
        self.reader()?.take(count as u64).read_to_end(&mut bytes).map_err(Error::reading(&self.path))?;
        Ok(bytes)
    }

    /// The bytes of a range, which must lie within it.
    pub fn range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.size()? {
            return Err(Error::reading(&self.path)(io::ErrorKind::UnexpectedEof.into()));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.reader()?.skipping(range.start).read_exact(&mut bytes).map_err(Error::reading(&self.path))?;
        Ok(bytes)
    }

    /// The whole lines within the first `count` bytes of the text, and how many of the stored bytes they stand for.
    pub fn first_lines(&self, count: u64) -> Result<(Self, u64)> {
        self.will_read_head(count);
        let mut stored = BufReader::new(self.reader()?);
        let mut text = unpack(&self.path, &mut stored, count)?;
        let passed = stored.get_ref().position - stored.buffer().len() as u64;
        if text.len() as u64 == count {
            let end = text.iter().rposition(|&byte| byte == b'\n').map_or(text.len(), |end| end + 1);
            // In little-endian UTF-16, a zero completes the line feed.
            text.truncate(end + usize::from(text.get(end) == Some(&0)));
        }
        Ok((Self::spooled(&self.path, &mut &text[..])?, passed))
    }

    /// The number, from 1, of the line that holds a byte. It reads the file up to there, so that readers can start
    /// anywhere and keep nothing but offsets.
    pub fn line_at(&self, offset: u64) -> Result<u64> {
        let mut reader = BufReader::with_capacity(1 << 16, self.reader()?.take(offset));
        let (mut feeds, mut returns) = (0, 0);
        loop {
            let buffer = reader.fill_buf().map_err(Error::reading(&self.path))?;
            if buffer.is_empty() {
                return Ok(1 + if feeds > 0 { feeds } else { returns });
            }
            feeds += memchr::memchr_iter(b'\n', buffer).count() as u64;
            returns += memchr::memchr_iter(b'\r', buffer).count() as u64;
            let count = buffer.len();
            reader.consume(count);
        }
    }

    /// The first byte at or after `offset` that starts a line which is not empty, or else the end.
    pub fn line_start(&self, offset: u64) -> Result<u64> {
        let mut at = offset.saturating_sub(1);
        let mut is_past_break = offset == 0;
        for byte in BufReader::new(self.reader()?.skipping(at)).bytes() {
            let is_break = matches!(byte.map_err(Error::reading(&self.path))?, b'\n' | b'\r');
            if is_past_break && !is_break {
                break;
            }
            (at, is_past_break) = (at + 1, is_break);
        }
        Ok(at)
    }

    /// An error that names the line which holds a byte.
    pub fn fault_at(&self, offset: u64, problem: impl Into<Message>) -> Error {
        match self.line_at(offset) {
            Ok(line) => Error::Line { path: self.path.clone(), line, problem: problem.into() },
            Err(error) => error,
        }
    }

    fn spooled(path: &Path, reader: &mut dyn Read) -> Result<Self> {
        let folder = std::env::temp_dir();
        let mut spool = NamedTempFile::with_prefix_in("paceline-", &folder).map_err(Error::writing(&folder))?;
        // `io::copy` would not tell a damaged input from a full temporary folder.
        let mut buffer = vec![0; 1 << 18];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => spool.write_all(&buffer[..count]).map_err(Error::writing(&folder))?,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(read_failure(path, cause)),
            }
        }
        let spool = spool.into_temp_path();
        Ok(Self::opened_by(path, move || Ok(Arc::new(File::open(&spool)?))))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// A whole file or pipe, unpacked, of at most [`MAX_READ_BYTES`].
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, MAX_READ_BYTES)
}

/// A whole file or pipe, unpacked, of at most `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let too_large = || Error::TooLarge { path: shown(path), limit };
    let bytes = if is_remote(path) {
        let input = Input::new(path)?;
        (input.size()? <= limit).then(|| input.unpacked_head(limit.saturating_add(1))).ok_or_else(too_large)??
    } else {
        let file = File::open(path).map_err(Error::reading(path))?;
        if file.metadata().map_err(Error::reading(path))?.len() > limit {
            return Err(too_large());
        }
        unpack(path, &mut BufReader::new(file), limit.saturating_add(1))?
    };
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// All the text of a file or pipe, of at most [`MAX_READ_BYTES`].
pub fn read_text(path: &Path) -> Result<String> {
    Input::new(path)?.text(MAX_READ_BYTES)
}

/// A decompressor, if the bytes need one. Compression is recognised by content, since pipes have no extension.
fn unpacker<'a>(stored: &'a mut dyn BufRead) -> io::Result<Option<Box<dyn Read + 'a>>> {
    Ok(match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => Some(Box::new(MultiGzDecoder::new(stored))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Box::new(zstd::Decoder::with_buffer(stored)?)),
        _ => None,
    })
}

/// The first `count` bytes, after decompression.
fn unpack(path: &Path, stored: &mut dyn BufRead, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let unpacked = unpacker(stored).map_err(Error::reading(path))?.map(|all| all.take(count).read_to_end(&mut bytes));
    unpacked
        .unwrap_or_else(|| stored.take(count).read_to_end(&mut bytes))
        .map_err(|cause| read_failure(path, cause))?;
    Ok(bytes)
}

/// Failures that do not come from the operating system or a store are the decompressor's.
fn read_failure(path: &Path, cause: io::Error) -> Error {
    match cause.raw_os_error().is_some() || cause.kind() == io::ErrorKind::OutOfMemory || store::is_failure(&cause) {
        true => Error::reading(path)(cause),
        false => Error::content(path, format!("is a truncated or damaged gzip or zstd file ({cause}); copy it again")),
    }
}
