//! From the paths that a user gives to the files that they mean, with the columns that Hive-style folders add.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use paceline_files::{
    Entry, Input, Places, TextOptions, has_arrow_extension, has_table_extension, is_pattern, is_remote, real,
    refuse_foreign, shown,
};
use paceline_message::Message;
use percent_encoding::percent_decode_str;

use crate::snapshot::Snapshots;
use crate::wanted::Wanted;
use crate::{Error, Result};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone)]
pub(crate) struct Listing {
    pub(crate) files: Vec<ListedFile>,
    pub(crate) warnings: Vec<Message>,
    pub(crate) text: TextOptions,
    /// The columns that the job may use, if it has said.
    pub(crate) wanted: Option<Wanted>,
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
    // Each path as it is shown, and whether it is a glob.
    let mut given = Vec::new();
    for path in paths {
        let (before, entry) = (walk.files.len(), walk.places.entry(path)?);
        let is_glob = entry.is_none() && is_pattern(path);
        given.push((shown(path), is_glob));
        if paths.len() > 1 && is_bookkeeping(&shown(path), entry) {
            // A shell's `*` brings it along.
            continue;
        } else if entry == Some(Entry::Folder) {
            snapshots.open(&mut walk.places, path)?;
            walk.table(path)?;
        } else if is_glob {
            walk.pattern(path)?;
        } else {
            walk.files.push(path.clone());
        }
        if walk.files.len() == before {
            return Err(walk.nothing_at(path));
        }
    }
    let (mut files, mut places) = (walk.files, walk.places);
    // One file that is named alone is meant, whatever a log says of it.
    if files != paths || files.len() > 1 {
        files = snapshots.current(&mut places, files)?;
    }
    let mut is_empty = |path: &PathBuf| matches!(places.entry(path), Ok(Some(Entry::File(0))));
    let mut empty = Vec::new();
    if !files.iter().all(&mut is_empty) {
        (empty, files) = files.into_iter().partition(is_empty);
    }
    if files.is_empty() {
        return Err(Error::input(shown(&paths[0]).display(), "no file with current rows was found; check the path"));
    }
    let shared = shared_depth(&given);
    let listed =
        |path: &PathBuf| Ok(ListedFile { input: places.open(path)?, partitions: partitions(&shown(path), shared) });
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
        wanted: None,
    })
}

/// Whether `file` is an existing table that the folder or glob `input` stands for.
pub fn takes_in(input: &Path, file: &Path) -> bool {
    let mut places = Places::default();
    if is_remote(input) != is_remote(file) || !has_table_extension(file) || !places.is_file(file).unwrap_or(false) {
        return false;
    }
    let matches = if is_pattern(input) { places.matches(input).unwrap_or_default() } else { Vec::new() };
    let Ok(file) = real(file) else { return false };
    let mut roots = matches.into_iter().chain([input.to_owned()]).filter_map(|path| real(&path).ok());
    roots.any(|root| file.strip_prefix(root).is_ok_and(|rest| !rest.iter().any(|part| is_hidden(part.as_ref()))))
}

#[derive(Default)]
struct Walk {
    places: Places,
    files: Vec<PathBuf>,
    passed_over: Vec<PathBuf>,
    /// The folders being walked, to stop at a link that leads back to one.
    open: HashSet<PathBuf>,
}

impl Walk {
    /// A folder's tables. Arrow files beside Parquet or CSV files are likely to be copies of them, and are passed over.
    fn table(&mut self, folder: &Path) -> Result<()> {
        let first = self.files.len();
        self.places.will_walk(folder)?;
        self.folder(folder)?;
        if !self.files[first..].iter().all(|path| has_arrow_extension(path)) {
            self.passed_over.extend(self.files.extract_if(first.., |path| has_arrow_extension(path)));
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        let real = real(folder).map_err(paceline_files::Error::reading(folder))?;
        if !self.open.insert(real.clone()) {
            return Ok(());
        }
        for path in self.places.entries(folder)?.into_iter().filter(|path| !is_hidden(path)) {
            if self.places.is_folder(&path)? {
                self.folder(&path)?;
            } else if self.is_table(&path)? {
                self.files.push(path);
            } else {
                self.passed_over.push(path);
            }
        }
        self.open.remove(&real);
        Ok(())
    }

    fn pattern(&mut self, pattern: &Path) -> Result<()> {
        let literal = literal_depth(pattern);
        let mut walked: Option<PathBuf> = None;
        for path in self.places.matches(pattern)? {
            let matched_hidden =
                path.iter().filter(|part| *part != ".").skip(literal).any(|part| is_hidden(part.as_ref()));
            // `**` yields a folder and then what lies in it.
            if matched_hidden || walked.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            if self.places.is_folder(&path)? {
                self.table(&path)?;
                walked = Some(path);
            } else {
                self.files.push(path);
            }
        }
        Ok(())
    }

    /// Hive gives its files no extension, so those are told by their first bytes.
    fn is_table(&mut self, path: &Path) -> Result<bool> {
        if has_table_extension(path) || !self.places.is_file(path)? {
            return Ok(has_table_extension(path));
        }
        match self.places.open(path).and_then(|input| input.head(4)) {
            // An object that did not arrive may well hold rows.
            Err(error) if is_remote(path) && !error.is_denial() => Err(error.into()),
            head => Ok(head.is_ok_and(|head| head == b"PAR1")),
        }
    }

    /// The error for a folder or a glob without tables. What it does hold may be a workbook or the like.
    fn nothing_at(&mut self, path: &Path) -> Error {
        let others = self
            .passed_over
            .iter()
            .filter(|other| other.starts_with(path) && self.places.is_file(other).unwrap_or(false));
        let other = others.take(1).last().and_then(|other| self.places.open(other).ok());
        let advice =
            other.and_then(|other| refuse_foreign(&other).err()).map_or("check the path".into(), |why| why.to_string());
        Error::input(shown(path).display(), format!("no Parquet or CSV file was found; {advice}"))
    }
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
fn is_bookkeeping(path: &Path, entry: Option<Entry>) -> bool {
    const FOLDERS: [&str; 5] =
        ["_delta_log", "_change_data", "_temporary", "_spark_metadata", "_symlink_format_manifest"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match entry {
        Some(Entry::Folder) => FOLDERS.contains(&&*name),
        Some(Entry::File(_)) => is_hidden(path) && (!has_table_extension(path) || name.starts_with("~$")),
        _ => false,
    }
}

/// How many leading parts all the given paths spell out alike.
fn shared_depth(paths: &[(PathBuf, bool)]) -> usize {
    let shared_with_first = |(path, is_glob): &(PathBuf, bool)| {
        let [one, other] = [path, &paths[0].0].map(|path| path.iter().filter(|part| *part != "."));
        one.zip(other).take_while(|(a, b)| a == b && !(*is_glob && is_pattern(a.as_ref()))).count()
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
