//! Writing a file so that its path holds the old contents or the new, never a part of either.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempPath;

use crate::address::Address;
use crate::store::Stores;
use crate::{Error, Result, is_remote};

/// Writes `path` through `write`. If anything fails, an existing file stays as it was.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut replacement = Replacement::begin(path)?;
    write(&mut replacement).map_err(Error::writing(path))?;
    replacement.commit()
}

/// Writes files that belong together. None is replaced until all are whole and on the disk.
pub fn replace_all(files: &[(&Path, &[u8])]) -> Result<()> {
    let written = |&(path, contents): &(&Path, &[u8])| {
        let mut replacement = Replacement::begin(path)?;
        replacement.write_all(contents).map_err(Error::writing(path))?;
        replacement.sync().map(|()| replacement)
    };
    files.iter().map(written).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Replacement::rename)
}

/// Only the reader of standard output may leave quietly. Any other closed pipe has lost what was asked for.
pub fn loud(path: &Path, error: io::Error) -> io::Error {
    let is_standard = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name));
    match error.kind() {
        io::ErrorKind::BrokenPipe if !is_standard => io::Error::other("the program that read this pipe has ended"),
        _ => error,
    }
}

/// Fails now if [`replace`] would fail to start later, so that a long job does not end on a mistyped folder.
pub fn check_writable(path: &Path) -> Result<()> {
    if let Some(address) = Address::for_writing(path)? {
        return Stores::default().check_writable(&address).map_err(Error::writing(path));
    }
    // Opening a named pipe waits for its reader, and closing it would end that reader's input.
    if is_stream(path) { Ok(()) } else { Replacement::begin(path).map(drop) }
}

/// A file being written beside its target. Dropping it without [`commit`](Self::commit) leaves no trace.
///
/// Pipes and devices cannot be replaced, and are written directly. An object is written in the temporary folder, and sent
/// when it is whole.
#[derive(Debug)]
pub struct Replacement {
    path: PathBuf,
    writer: BufWriter<File>,
    rename: Option<(TempPath, PathBuf)>,
}

impl Replacement {
    /// Starts the new contents of `path`.
    pub fn begin(path: &Path) -> Result<Self> {
        let (file, rename) = if Address::for_writing(path)?.is_some() {
            let draft =
                tempfile::NamedTempFile::with_prefix("paceline-").map_err(Error::writing(&std::env::temp_dir()))?;
            let (file, draft) = draft.into_parts();
            (file, Some((draft, path.into())))
        } else if is_stream(path) {
            (OpenOptions::new().append(true).open(path).map_err(Error::writing(path))?, None)
        } else {
            let target = follow_links(path);
            let (file, draft) = draft_beside(&target).map_err(Error::writing(path))?;
            (file, Some((draft, target)))
        };
        Ok(Self { path: path.into(), writer: BufWriter::with_capacity(1 << 16, file), rename })
    }

    /// Makes the contents durable, then moves them into place.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        self.rename()
    }

    fn sync(&mut self) -> Result<()> {
        let stays_here = self.rename.is_some() && !is_remote(&self.path);
        let synced = self.flush().and_then(|()| if stays_here { self.writer.get_ref().sync_all() } else { Ok(()) });
        synced.map_err(Error::writing(&self.path))
    }

    fn rename(self) -> Result<()> {
        let Some((draft, target)) = self.rename else { return Ok(()) };
        drop(self.writer);
        if let Some(address) = Address::for_writing(&target)? {
            return upload(draft, &address).map_err(Error::writing(&target));
        }
        move_over(draft, &target).map_err(Error::writing(&self.path))?;
        // Not every system can sync a folder, and the file is whole either way.
        let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

fn upload(draft: TempPath, address: &Address) -> io::Result<()> {
    let sent = File::open(&draft).and_then(|contents| Stores::default().upload(address, contents));
    sent.map_err(|cause| keep(draft, cause.kind(), cause))
}

/// Windows refuses while another program has either file open: a virus scanner for a moment, or a spreadsheet for good.
fn move_over(draft: TempPath, target: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let mut pauses = (0..8).map(|doublings| Duration::from_millis(5 << doublings));
    loop {
        // Unlike `persist`, this can replace a file that is only being read, where the file system allows.
        match fs::rename(&draft, target) {
            Err(cause) if cfg!(windows) && matches!(cause.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION)) => {
                let Some(pause) = pauses.next() else {
                    return Err(keep(draft, cause.kind(), "another program has it open, or it is protected"));
                };
                std::thread::sleep(pause);
            }
            renamed => return renamed.map(|()| drop(draft.keep())),
        }
    }
}

/// What cannot be put in its place may have taken hours to compute, so it stays on the disk.
fn keep(draft: TempPath, kind: io::ErrorKind, cause: impl Display) -> io::Error {
    let kept = draft.keep().map(|path| format!("; its contents are kept in {}", path.display())).unwrap_or_default();
    io::Error::new(kind, format!("{cause}{kept}"))
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| loud(&self.path, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| loud(&self.path, error))
    }
}

/// A descriptor's name counts even when the shell has pointed it at a plain file, which is not ours to replace.
pub(crate) fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
        || (cfg!(windows) && is_windows_device(path))
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// `NUL` or a named pipe, told by its name, since asking about a pipe would take its connection.
fn is_windows_device(path: &Path) -> bool {
    let is_device = |whole: &str| whole.strip_prefix(r"\\.\").is_some_and(|name| !name.contains(':'));
    std::path::absolute(path).is_ok_and(|whole| is_device(&whole.to_string_lossy()))
}

/// Renaming over a symbolic link would replace the link instead of the file that it names, which need not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = folder_of(&path).join(next);
    }
    path
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_beside(target: &Path) -> io::Result<(File, TempPath)> {
    let old = match target.metadata() {
        Ok(old) => Some(old),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let names_folder = target.file_name().is_none() || target.to_string_lossy().ends_with(std::path::is_separator);
    if names_folder || old.as_ref().is_some_and(|old| old.is_dir()) {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it names a folder; give a file name"));
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    let folder = folder_of(target);
    if !folder.is_dir() {
        let problem = format!("the folder {} does not exist; create it first", folder.display());
        return Err(io::Error::new(io::ErrorKind::NotFound, problem));
    }
    // Created as any other file is, so the umask decides its permissions. The dot hides it from readers of the folder.
    let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
    let (file, draft) = tempfile::Builder::new().prefix(".paceline-").make_in(folder, create)?.into_parts();
    if let Some(old) = old {
        // Some mounted stores have no permissions to set.
        let _ = file.set_permissions(old.permissions());
    }
    Ok((file, draft))
}
