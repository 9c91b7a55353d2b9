//! The one trait that stored bytes come through, and its implementation for local files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) const CHANGED: &str = "it changed while it was being read; run again once it is complete";

/// An open file or object whose bytes can be read by range, from any number of threads.
pub trait Bytes: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills the start of `buffer` from `offset`, and says how far. Zero means the end.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// Says that a range will be read, so that bytes which are far away can set out now.
    fn will_read(&self, _range: Range<u64>) {}

    /// What changes when the bytes do.
    fn version(&self) -> io::Result<Version> {
        Ok(Version { size: self.size()?, modified: None, identity: 0 })
    }
}

/// Tells one version of a file from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    size: u64,
    modified: Option<SystemTime>,
    identity: u64,
}

/// Bytes that fail to be read once they are no longer of one version.
pub(crate) struct Pinned(pub(crate) Arc<dyn Bytes>, pub(crate) Version);

impl Pinned {
    pub(crate) fn check(&self) -> io::Result<()> {
        if self.0.version()? == self.1 { Ok(()) } else { Err(io::Error::other(CHANGED)) }
    }
}

impl Bytes for Pinned {
    fn size(&self) -> io::Result<u64> {
        Ok(self.1.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        // A write moves the time before it moves any byte, so checking afterwards misses none.
        let count = self.0.read_at(offset, buffer)?;
        self.check().map(|()| count)
    }

    fn will_read(&self, range: Range<u64>) {
        self.0.will_read(range);
    }
}

impl Bytes for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(self, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(self, buffer, offset);
    }

    fn version(&self) -> io::Result<Version> {
        let metadata = self.metadata()?;
        #[cfg(unix)]
        let identity = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let identity = 0;
        Ok(Version { size: metadata.len(), modified: metadata.modified().ok(), identity })
    }
}

/// A position in [`Bytes`], for reading them in sequence. A clone moves independently.
#[derive(Clone)]
pub struct Reader {
    pub(crate) bytes: Arc<dyn Bytes>,
    pub(crate) position: u64,
}

impl Reader {
    /// Another reader of the same bytes, `count` further on.
    pub fn skipping(&self, count: u64) -> Self {
        Self { bytes: self.bytes.clone(), position: self.position.saturating_add(count) }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read_at(self.position, buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
