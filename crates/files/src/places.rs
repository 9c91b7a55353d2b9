//! One view of the disk and of the stores, so that what walks folders is written once for both.

use std::io;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::address::{Address, Service};
use crate::store::Stores;
use crate::{Error, Input, Result, is_remote, is_web, shown};

/// What lies at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A plain file or an object, of this many bytes.
    File(u64),
    /// A folder, or in a store the start of some objects' names.
    Folder,
    /// A pipe or a device.
    Stream,
}

/// Looks at paths and opens them. It remembers what a store has told it, and opens each object in the version that it saw.
#[derive(Default)]
pub struct Places(Stores);

impl Places {
    /// What is there. A store that does not answer is an error, and never taken for an absence.
    pub fn entry(&mut self, path: &Path) -> Result<Option<Entry>> {
        if let Some(address) = Address::of(path)? {
            return self.0.entry(&address).map_err(Error::reading(path));
        }
        Ok(path.metadata().ok().map(|found| match found.file_type() {
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_file() => Entry::File(found.len()),
            _ => Entry::Stream,
        }))
    }

    /// Whether a plain file or an object is there.
    pub fn is_file(&mut self, path: &Path) -> Result<bool> {
        Ok(matches!(self.entry(path)?, Some(Entry::File(_))))
    }

    /// Whether a folder is there.
    pub fn is_folder(&mut self, path: &Path) -> Result<bool> {
        Ok(self.entry(path)? == Some(Entry::Folder))
    }

    /// What a folder holds, in name order.
    pub fn entries(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let entries: io::Result<Vec<PathBuf>> = match Address::of(folder)? {
            Some(address) => self.0.keys_in(&address).map(|keys| keys.iter().map(|key| url(&address, key)).collect()),
            None => folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
        };
        let mut entries = entries.map_err(Error::reading(folder))?;
        entries.sort();
        Ok(entries)
    }

    /// Lists all that lies below a store's folder at once, for a caller that will ask about much of it.
    pub fn will_walk(&mut self, folder: &Path) -> Result<()> {
        let Some(address) = Address::of(folder)? else { return Ok(()) };
        self.0.keys_below(&address).map(drop).map_err(Error::reading(folder))
    }

    /// The files and folders that a glob matches, in name order.
    pub fn matches(&mut self, pattern: &Path) -> Result<Vec<PathBuf>> {
        let invalid = |error: glob::PatternError| Error::Pattern { path: shown(pattern), problem: error.msg };
        let Some(address) = Address::of(pattern)?.filter(|address| address.service != Service::Web) else {
            let options = MatchOptions { case_sensitive: !cfg!(windows), ..MatchOptions::new() };
            let found = glob::glob_with(&pattern.to_string_lossy(), options).map_err(invalid)?;
            return found.map(|path| path.map_err(|error| Error::reading(pattern)(error.into()))).collect();
        };
        let glob = Pattern::new(&address.key).map_err(invalid)?;
        let parts: Vec<&str> = address.key.split('/').collect();
        let (literal, wild) = parts.split_at(parts.iter().take_while(|part| !is_pattern(part.as_ref())).count());
        let folder = Address { key: literal.join("/"), ..address.clone() };
        let keys = if wild.len() == 1 { self.0.keys_in(&folder) } else { self.0.keys_below(&folder) };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut found = Vec::new();
        for key in keys.map_err(Error::reading(pattern))?.iter().filter(|key| glob.matches_with(key, options)) {
            let path = url(&address, key);
            // As on a disk, a pattern that ends with a slash or with `**` matches only folders.
            if !(address.names_folder || wild.last() == Some(&"**")) || self.is_folder(&path)? {
                found.push(path);
            }
        }
        found.sort();
        Ok(found)
    }

    /// The bytes at `path` as they are stored. A pipe is drained now.
    pub fn open(&mut self, path: &Path) -> Result<Input> {
        match Address::of(path)? {
            Some(address) => self.0.open(&address, path).map_err(Error::reading(path)),
            None => Input::local(path),
        }
    }
}

fn url(address: &Address, key: &str) -> PathBuf {
    format!("{}/{key}", address.root).into()
}

/// Whether a path has wildcards.
pub fn is_pattern(path: &Path) -> bool {
    // The question mark of a Windows path such as `\\?\C:\data` is none.
    !is_web(path) && path.to_str().is_some_and(|text| text.trim_start_matches(r"\\?\").contains(['*', '?', '[']))
}

/// The paths, with each glob replaced by what it matches, as a shell does and Windows's shells do not.
pub fn expanded(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<PathBuf>> {
    let (mut places, mut all) = (Places::default(), Vec::new());
    for path in paths {
        let path = path.as_ref();
        let found = if is_pattern(path) && places.entry(path)?.is_none() { places.matches(path)? } else { Vec::new() };
        all.extend(if found.is_empty() { vec![path.into()] } else { found });
    }
    Ok(all)
}

/// Whether a plain file or an object is at `path`.
pub fn is_file(path: &Path) -> Result<bool> {
    Places::default().is_file(path)
}

/// The path with its links followed, so that two names of one file are equal.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    if is_remote(path) { Ok(path.into()) } else { path.canonicalize() }
}
