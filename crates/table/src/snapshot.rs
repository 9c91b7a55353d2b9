//! Folders whose log says which of their files hold the table. The others hold rows that were deleted or replaced.
//!
//! A Delta table's log is followed where it is plain. Any other such table is refused, with a way to read it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use paceline_files::{MAX_READ_BYTES, Places, is_remote, is_web};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{Error, Result};

/// The features of Delta's protocol that leave the rows in its files as they are, or that each file would show.
const HARMLESS_FEATURES: [&str; 4] = ["timestampNtz", "vacuumProtocolCheck", "deletionVectors", "columnMapping"];

/// For each folder that has been looked at, the current files if it is the root of a table with a log.
#[derive(Default)]
pub(crate) struct Snapshots(HashMap<PathBuf, Option<BTreeSet<PathBuf>>>);

impl Snapshots {
    /// Reads the log of `folder`, if it has one.
    pub(crate) fn open(&mut self, places: &mut Places, folder: &Path) -> Result<Option<&BTreeSet<PathBuf>>> {
        let folder = real(folder);
        if !self.0.contains_key(&folder) {
            self.0.insert(folder.clone(), snapshot(places, &folder)?);
        }
        Ok(self.0[&folder].as_ref())
    }

    /// Those of `files` that no log above them leaves out.
    pub(crate) fn current(&mut self, places: &mut Places, files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let (mut current, mut roots) = (Vec::new(), HashMap::new());
        for file in files {
            if is_web(&file) {
                current.push(file);
                continue;
            }
            let parent = file.parent().unwrap_or(Path::new("")).to_owned();
            if !roots.contains_key(&parent) {
                let folder = real(&parent);
                let mut root = None;
                for above in folder.ancestors().take_while(|above| is_remote(above) == is_remote(&folder)) {
                    if self.open(places, above)?.is_some() {
                        root = Some(above.to_owned());
                        break;
                    }
                }
                roots.insert(parent.clone(), (folder, root));
            }
            let (folder, root) = &roots[&parent];
            let listed = root.as_ref().and_then(|root| self.0[root].as_ref());
            if places.entry(&file)?.is_none()
                || listed.is_none_or(|listed| listed.contains(&folder.join(file.file_name().unwrap_or_default())))
            {
                current.push(file);
            }
        }
        Ok(current)
    }
}

fn real(folder: &Path) -> PathBuf {
    paceline_files::real(if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
        .unwrap_or_else(|_| folder.to_owned())
}

/// None where there is no such folder, or it may not be read, as those above a table often may not. A store that fails to
/// answer is another matter, since it may hold a log.
fn names_in(places: &mut Places, folder: &Path) -> Result<Vec<String>> {
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    match places.entries(folder) {
        Err(error) if is_remote(folder) && !error.is_denial() => Err(error.into()),
        entries => Ok(entries.iter().flatten().map(name).collect()),
    }
}

/// A store's folder exists only by holding something.
fn has_folder(places: &mut Places, folder: &Path) -> Result<bool> {
    Ok(if is_remote(folder) { !names_in(places, folder)?.is_empty() } else { folder.is_dir() })
}

fn snapshot(places: &mut Places, root: &Path) -> Result<Option<BTreeSet<PathBuf>>> {
    if has_folder(places, &root.join("_delta_log"))? {
        return delta(places, root).map(Some);
    }
    let is_iceberg = |name: &String| name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
    // Versions are numbered from the start of the name, with or without zeros in front.
    let version = |name: &String| name.trim_start_matches('v').split(['-', '.']).next()?.parse::<u64>().ok();
    if let Some(latest) = names_in(places, &root.join("metadata"))?
        .into_iter()
        .filter(|name| is_iceberg(name) && version(name).is_some())
        .max_by_key(version)
    {
        let metadata = root.join("metadata").join(latest);
        let call = format!("pyiceberg.table.StaticTable.from_metadata({metadata:?}).scan().to_arrow()");
        return Err(refusal(root, "an Iceberg table", &call));
    }
    if has_folder(places, &root.join(".hoodie"))? {
        let call = format!("pyarrow.Table.from_batches(hudi.HudiTable({root:?}).read_snapshot())");
        return Err(refusal(root, "a Hudi table", &call));
    }
    Ok(None)
}

fn refusal(root: &Path, what: &str, call: &str) -> Error {
    let problem = format!(
        "it is {what}, whose files may hold deleted rows; in Python, `{call}` gives the current ones, to pass as the data \
         or to save as Parquet"
    );
    Error::input(root.display(), problem)
}

/// Replays the log from its first commit.
fn delta(places: &mut Places, root: &Path) -> Result<BTreeSet<PathBuf>> {
    let refuse = |what: &str| {
        let call = format!("duckdb.sql(\"FROM delta_scan('{}')\")", root.display().to_string().replace('\'', "''"));
        let plain = format!("deltalake.DeltaTable({root:?}).to_pyarrow_table()");
        // The package `deltalake` itself reads neither deletion vectors nor renamed columns into a table.
        refusal(root, &format!("a Delta table {what}"), if what.contains("log") { &plain } else { &call })
    };
    let log = root.join("_delta_log");
    let version = |name: String| name.strip_suffix(".json")?.parse::<u64>().ok();
    let versions: BTreeSet<u64> = names_in(places, &log)?.into_iter().filter_map(version).collect();
    if versions.last().is_none_or(|&last| last != versions.len() as u64 - 1) {
        return Err(refuse("whose log has been shortened"));
    }
    let mut current = HashMap::new();
    let commits = versions.iter().map(|version| places.open(&log.join(format!("{version:020}.json"))));
    let commits = commits.collect::<Result<Vec<_>, _>>()?;
    commits.iter().for_each(|commit| commit.will_read_head(MAX_READ_BYTES));
    for commit in commits {
        let text = commit.text(MAX_READ_BYTES)?;
        let actions: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
        let actions = actions.map_err(|_| refuse("whose log cannot be read"))?;
        let path = |action: &Value| Some(root.join(&*percent_decode_str(action["path"].as_str()?).decode_utf8_lossy()));
        // A commit's actions have no order, and one may remove a file and add it again.
        actions.iter().filter_map(|action| path(&action["remove"])).for_each(|file| drop(current.remove(&file)));
        for action in &actions {
            current.extend(path(&action["add"]).map(|file| (file, action["add"].clone())));
            let mapping = action["metaData"]["configuration"]["delta.columnMapping.mode"].as_str();
            let mut features = action["protocol"]["readerFeatures"].as_array().into_iter().flatten();
            if mapping.is_some_and(|mode| mode != "none")
                || features.any(|feature| !HARMLESS_FEATURES.iter().any(|harmless| feature == harmless))
            {
                return Err(refuse("with mapped columns or a newer protocol"));
            }
        }
    }
    places.will_walk(root)?;
    for (file, added) in &current {
        let partitions = added["partitionValues"].as_object().into_iter().flatten();
        let is_in_path = |(name, _): (&String, &Value)| file.to_string_lossy().contains(&format!("{name}="));
        if !added["deletionVector"].is_null() {
            return Err(refuse("with deletion vectors"));
        } else if !places.is_file(file)? || !partitions.into_iter().all(is_in_path) {
            return Err(refuse("whose log names files that are not in their usual place"));
        }
    }
    Ok(current.into_keys().collect())
}
