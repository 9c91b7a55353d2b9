//! From the paths that a user gives to the files that they mean, with the columns that Hive-style folders add.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use paceline_files::{Input, TextOptions, has_table_extension};
use paceline_message::Message;
use percent_encoding::percent_decode_str;

use crate::snapshot::Snapshots;
use crate::{Error, Result};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone)]
pub(crate) struct Listing {
    pub(crate) files: Vec<ListedFile>,
    pub(crate) warnings: Vec<Message>,
    pub(crate) text: TextOptions,
}

#[derive(Clone)]
pub(crate) struct ListedFile {
    pub(crate) input: Input,
    pub(crate) partitions: Vec<Partition>,
}

/// A folder named `name=value` on the way to a file.
#[derive(Clone)]
pub(crate) struct Partition {
    pub(crate) name: String,
    pub(crate) value: Option<String>,
    /// It lies above all the paths given, so it may have nothing to do with the data.
    pub(crate) is_above: bool,
}

pub(crate) fn list(paths: &[PathBuf]) -> Result<Listing> {
    if paths.is_empty() {
        return Err(Error::options("no data was given; name a Parquet or CSV file, a folder or a glob"));
    }
    let (mut walk, mut snapshots) = (Walk::default(), Snapshots::default());
    for path in paths {
        paceline_files::refuse_remote(path)?;
        let before = walk.files.len();
        if paths.len() > 1 && is_bookkeeping(path) {
            // A shell's `*` brings it along.
            continue;
        } else if path.is_dir() {
            snapshots.open(path)?;
            walk.folder(path)?;
        } else if !path.exists() && is_pattern(path) {
            walk.pattern(path)?;
        } else {
            walk.files.push(path.clone());
        }
        if walk.files.len() == before {
            return Err(Error::input(path.display(), "no Parquet or CSV file was found; check the path"));
        }
    }
    let mut files = walk.files;
    // One file that is named alone is meant, whatever a log says of it.
    if files != paths || files.len() > 1 {
        files = snapshots.current(files)?;
    }
    let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
    let mut empty = Vec::new();
    if !files.iter().all(is_empty) {
        (empty, files) = files.into_iter().partition(is_empty);
    }
    if files.is_empty() {
        return Err(Error::input(paths[0].display(), "no file with current rows was found; check the path"));
    }
    let shared = shared_depth(paths);
    let listed = |path: &PathBuf| Ok(ListedFile { input: Input::new(path)?, partitions: partitions(path, shared) });
    let files = files.iter().map(listed).collect::<Result<_>>()?;
    let unnamed = walk.passed_over.first().map(|first| match walk.passed_over.len() {
        1 => format!("passed over {}, which is not named as a Parquet or CSV file", first.display()),
        count => format!("passed over {count} files not named as Parquet or CSV files, such as {}", first.display()),
    });
    let empty = empty.first().map(|first| match empty.len() {
        1 => format!("passed over {}, which is empty", first.display()),
        count => format!("passed over {count} empty files, such as {}", first.display()),
    });
    Ok(Listing {
        files,
        warnings: unnamed.into_iter().chain(empty).map(Message::from).collect(),
        text: TextOptions::default(),
    })
}

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    passed_over: Vec<PathBuf>,
    /// The folders being walked, to stop at a link that leads back to one.
    open: HashSet<PathBuf>,
}

impl Walk {
    fn folder(&mut self, folder: &Path) -> Result<()> {
        let failed = |cause| unreadable(folder, cause);
        let real = folder.canonicalize().map_err(failed)?;
        if !self.open.insert(real.clone()) {
            return Ok(());
        }
        let entries = folder.read_dir().map_err(failed)?.map(|entry| Ok(entry?.path()));
        let mut entries = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
        entries.sort();
        for path in entries.into_iter().filter(|path| !is_hidden(path)) {
            if path.is_dir() {
                self.folder(&path)?;
            } else if is_table(&path) {
                self.files.push(path);
            } else {
                self.passed_over.push(path);
            }
        }
        self.open.remove(&real);
        Ok(())
    }

    fn pattern(&mut self, pattern: &Path) -> Result<()> {
        let matches = glob::glob(&pattern.to_string_lossy())
            .map_err(|error| Error::options(format!("{} is not a valid glob: {}", pattern.display(), error.msg)))?;
        let literal = literal_depth(pattern);
        let mut walked: Option<PathBuf> = None;
        for found in matches {
            let path = found.map_err(|error| unreadable(pattern, error.into()))?;
            let matched_hidden =
                path.iter().filter(|part| *part != ".").skip(literal).any(|part| is_hidden(part.as_ref()));
            // `**` yields a folder and then what lies in it.
            if matched_hidden || walked.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            if path.is_dir() {
                self.folder(&path)?;
                walked = Some(path);
            } else {
                self.files.push(path);
            }
        }
        Ok(())
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    paceline_files::Error::Read { path: path.into(), cause }.into()
}

fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.contains(['*', '?', '[']))
}

/// How many parts of a pattern come before its first wildcard.
fn literal_depth(pattern: &Path) -> usize {
    pattern.iter().filter(|part| *part != ".").take_while(|part| !is_pattern(part.as_ref())).count()
}

/// Spark and Hadoop start their own files with an underscore, and Excel its lock files with `~$`.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || name.starts_with("~$") || (name.starts_with('_') && !name.contains('='))
}

/// What a writer keeps beside its data. A user's own `_sales.csv` is not.
fn is_bookkeeping(path: &Path) -> bool {
    const FOLDERS: [&str; 5] =
        ["_delta_log", "_change_data", "_temporary", "_spark_metadata", "_symlink_format_manifest"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match path.is_dir() {
        true => FOLDERS.contains(&&*name),
        false => path.is_file() && is_hidden(path) && (!has_table_extension(path) || name.starts_with("~$")),
    }
}

/// Hive gives its files no extension, so those are told by their first bytes.
fn is_table(path: &Path) -> bool {
    has_table_extension(path)
        || (path.is_file() && Input::new(path).and_then(|input| input.head(4)).is_ok_and(|head| head == b"PAR1"))
}

/// How many leading parts all the given paths spell out alike.
fn shared_depth(paths: &[PathBuf]) -> usize {
    let shared_with_first = |path: &PathBuf| {
        let [one, other] = [path, &paths[0]].map(|path| path.iter().filter(|part| *part != "."));
        one.zip(other).take_while(|(a, b)| a == b && (path.exists() || !is_pattern(a.as_ref()))).count()
    };
    paths.iter().map(shared_with_first).min().unwrap_or(0)
}

fn partitions(file: &Path, shared: usize) -> Vec<Partition> {
    let folders = file.parent().into_iter().flatten().filter(|part| *part != ".");
    let partition = |(depth, folder): (usize, &std::ffi::OsStr)| {
        let (name, value) = folder.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())?;
        let [name, value] = [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        Some(Partition { name, value: (value != HIVE_NULL).then_some(value), is_above: depth < shared })
    };
    folders.enumerate().filter_map(partition).collect()
}
