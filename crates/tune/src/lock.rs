//! A lock on a search's journal. The system releases it when the process dies, so none is ever stale.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use paceline_files::Error as FileError;

use crate::{Error, Result};

/// A file that is open for appending, and that no other search holds.
pub struct LockedFile {
    pub path: PathBuf,
    pub file: File,
    is_new: bool,
}

impl LockedFile {
    /// Makes the file if it is absent. If it is still empty when the lock is dropped, it is removed again.
    pub fn open(path: &Path) -> Result<Self> {
        paceline_files::refuse_remote(path).and_then(|()| paceline_files::check_writable(path))?;
        let failed = |cause| FileError::Write { path: path.into(), cause };
        loop {
            let is_new = path.symlink_metadata().is_err();
            let Some(file) = system::open(OpenOptions::new().append(true).create(true), path).map_err(failed)? else {
                let path = path.display();
                return Err(Error::usage(format!(
                    "{path} is in use by another search; wait for that to end, or name another journal"
                )));
            };
            // Its last holder may have replaced or removed it between the opening and the locking.
            if system::is_at(&file, path).map_err(failed)? {
                return Ok(Self { path: path.into(), file, is_new });
            }
        }
    }

    /// Replaces the contents whole, and locks the new file. Another search may win that one first.
    pub fn replace(&mut self, contents: &[u8]) -> Result<()> {
        // Windows may refuse to replace a file that is open, and closing this one leaves nothing to unlock.
        #[cfg(windows)]
        drop(std::mem::replace(&mut self.file, File::open("NUL").map_err(FileError::reading(&self.path))?));
        paceline_files::replace(&self.path, |out| out.write_all(contents))?;
        if !system::is_at(&self.file, &self.path).unwrap_or(false) || cfg!(windows) {
            *self = Self::open(&self.path)?;
        }
        Ok(())
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        let is_empty = self.path.metadata().is_ok_and(|found| found.len() == 0);
        if self.is_new && is_empty {
            let _ = fs::remove_file(&self.path);
        }
        system::unlock(&self.file);
    }
}

#[cfg(unix)]
mod system {
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{FlockOperation, flock};

    use super::{File, OpenOptions, Path, io};

    /// `None` if another holds it. Some clusters' file systems have no locks, and there a search goes on without one.
    pub fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
        let is_held = |file: &File| {
            file.metadata().is_ok_and(|metadata| metadata.is_file())
                && flock(file, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::WOULDBLOCK)
        };
        Ok(Some(options.open(path)?).filter(|file| !is_held(file)))
    }

    /// Closing is not enough, since a child that was forked in a trial shares the lock.
    pub fn unlock(file: &File) {
        let _ = flock(file, FlockOperation::Unlock);
    }

    pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
        let metadata = file.metadata()?;
        Ok(!metadata.is_file()
            || path.metadata().is_ok_and(|found| (found.dev(), found.ino()) == (metadata.dev(), metadata.ino())))
    }
}

#[cfg(windows)]
mod system {
    use std::os::windows::fs::OpenOptionsExt;

    use super::{File, OpenOptions, Path, io};

    const SHARE_READING_AND_DELETING: u32 = 1 | 4;
    const SHARING_VIOLATION: i32 = 32;

    /// `None` if another has it open for writing.
    pub fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
        match options.share_mode(SHARE_READING_AND_DELETING).open(path) {
            Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub fn unlock(_: &File) {}

    pub fn is_at(_: &File, _: &Path) -> io::Result<bool> {
        Ok(true)
    }
}
