//! The one trait that stored bytes come through, and its implementation for local files.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

/// An open file or object whose bytes can be read by range, from any number of threads.
pub trait Bytes: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills the start of `buffer` from `offset`, and says how far. Zero means the end.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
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
