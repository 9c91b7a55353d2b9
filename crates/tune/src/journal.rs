//! The journal: a line of JSON that describes the search, and then one for each measurement.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use paceline_files::{Error as FileError, Input, MAX_READ_BYTES};
use paceline_message::{message, option};
use paceline_table::Sheet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lock::LockedFile;
use crate::targets::Replay;
use crate::{Error, Experience, Goal, Parameters, Result, Trial};

/// The version of the journal's format.
pub const JOURNAL_VERSION: u64 = 1;
const FORMAT: &str = "paceline-journal";
const PATIENCE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub goal: Goal,
    pub strategy: String,
    pub seed: u64,
    pub space: Value,
    pub target: Value,
    pub baseline: Option<Parameters>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// A trial's number from 1; for a repeat, that of the last trial before it.
    pub trial: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    #[serde(flatten)]
    pub measured: Trial,
}

/// What a journal holds, and how many of its bytes are whole lines.
pub struct Contents {
    pub header: Header,
    pub entries: Vec<Entry>,
    length: usize,
}

/// An open journal. Without a file it keeps nothing.
pub struct Journal(Option<LockedFile>);

impl Contents {
    /// `None` if the file is absent or empty.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = Input::open_text(path)?.head(MAX_READ_BYTES as usize)?;
        if bytes.is_empty() { Ok(None) } else { Self::parse(&bytes, path).map(Some) }
    }

    fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let refuse = |problem: String| Error::Format(format!("{} {problem}", path.display()));
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let first = lines.next().unwrap_or_default();
        let head: Value = serde_json::from_slice(first).unwrap_or_default();
        if head["format"] != FORMAT {
            return Err(refuse("is not a Paceline journal; name another file".into()));
        } else if head["version"] != JOURNAL_VERSION {
            let version = head["version"].to_string();
            return Err(refuse(format!(
                "is a journal of format version {version:.20}, but this Paceline reads version {JOURNAL_VERSION}; upgrade Paceline"
            )));
        }
        let damaged = |line: usize, problem: String| {
            refuse(format!("is damaged in line {line}: {problem:.200}; cut it off there to go on"))
        };
        let header = Header::deserialize(head).map_err(|error| damaged(1, error.to_string()))?;
        let (mut contents, mut trials) = (Self { header, entries: Vec::new(), length: first.len() }, 0);
        for (line, number) in lines.zip(2..) {
            match serde_json::from_slice::<Entry>(line) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(entry) if entry.trial > trials + 1 || (entry.trial == trials + 1) == entry.repeat => {
                    return Err(damaged(
                        number,
                        "its trial is out of order, as if two searches had shared the file".into(),
                    ));
                }
                Ok(entry) => {
                    trials = trials.max(entry.trial);
                    contents.entries.push(entry);
                }
                // The search was killed while it wrote this line.
                Err(_) if !line.ends_with(b"\n") => break,
                Err(error) => return Err(damaged(number, error.to_string())),
            }
            contents.length += line.len();
        }
        Ok(contents)
    }
}

impl Journal {
    /// Keeps other searches from the file for as long as it lives.
    pub fn lock(path: Option<&Path>) -> Result<Self> {
        path.map(LockedFile::open).transpose().map(Self)
    }

    /// The same, but it gives another holder some seconds to let go.
    pub fn wait_for(path: Option<&Path>) -> Result<Self> {
        for _ in 0..PATIENCE.as_millis() / GLANCE.as_millis() {
            match Self::lock(path) {
                Err(Error::Usage(_)) => std::thread::sleep(GLANCE),
                locked => return locked,
            }
        }
        Self::lock(path)
    }

    /// Begins the file, or continues it if it is of the same search. Gives the baseline and the entries so far.
    pub fn begin(&mut self, mut header: Header) -> Result<(Option<Parameters>, Vec<Entry>)> {
        let Some(locked) = &mut self.0 else { return Ok((header.baseline, Vec::new())) };
        let mut stored = Contents::read(&locked.path)?;
        // A search whose objective was mistyped has ended before its first trial, and leaves nothing to protect.
        if let Some(mistyped) = stored.take_if(|old| old.entries.is_empty() && old.header.goal != header.goal) {
            Header { goal: header.goal.clone(), ..mistyped.header.clone() }.check(&header, &locked.path)?;
            header.baseline = mistyped.header.baseline;
        }
        let Some(Contents { header: old, entries, length }) = stored else {
            let mut line = serde_json::json!({"format": FORMAT, "version": JOURNAL_VERSION});
            if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), serde_json::json!(header)) {
                line.extend(fields);
            }
            locked.replace(format!("{line}\n").as_bytes())?;
            return Ok((header.baseline, Vec::new()));
        };
        old.check(&header, &locked.path)?;
        // Rewriting drops a torn last line, and undoes any compression.
        let whole = Input::open_text(&locked.path)?.head(length)?;
        let whole = [whole.trim_ascii_end(), b"\n"].concat();
        if !std::fs::read(&locked.path).is_ok_and(|stored| stored == whole) {
            locked.replace(&whole)?;
        }
        Ok((old.baseline, entries))
    }

    /// Returns once the entry is on the disk.
    pub fn write(&mut self, entry: &Entry) -> Result<()> {
        let Some(LockedFile { path, file, .. }) = &mut self.0 else { return Ok(()) };
        let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        let written = file.write_all(format!("{}\n", serde_json::json!(entry)).as_bytes());
        if let (Err(_), Some(length)) = (&written, length) {
            // A full disk may have taken a part of the line.
            let _ = file.set_len(length);
        }
        let synced = written.and_then(|()| length.map_or(Ok(()), |_| file.sync_data()));
        Ok(synced.map_err(|cause| FileError::Write { path: path.clone(), cause: paceline_files::loud(path, cause) })?)
    }
}

impl Header {
    pub fn check(&self, new: &Self, path: &Path) -> Result<()> {
        let differences = [
            ("target", self.target != new.target),
            ("objective", self.goal != new.goal),
            // Maps are equal in any order, but the parameters' order decides what is drawn.
            ("space", self.space.to_string().as_str() != new.space.to_string().as_str()),
            ("strategy", self.strategy != new.strategy),
            ("seed", self.seed != new.seed),
        ];
        match differences.into_iter().find(|(_, differs)| *differs) {
            Some((what, _)) => Err(Error::Usage(message!(
                path.display().to_string(),
                " is the journal of a search with another {what}; name a new journal, and pass this one to ",
                option("learn-from")
            ))),
            None => Ok(()),
        }
    }
}

/// Another job's trials, from its journal or from a table that has a column for `goal`'s objective.
pub fn recall(path: &Path, goal: &Goal) -> Result<Experience> {
    let (name, input) = (path.display().to_string(), Input::open_text(path)?);
    if input.head(1)? != b"{" {
        let goal = Goal::new(&goal.objective, goal.maximize);
        let trials = Replay::trials(&Sheet::from_input(&input)?, &goal)
            .map_err(|error| Error::Usage(message!("{name}: ", error.message())))?;
        return Ok(Experience { name, goal, trials });
    }
    let Contents { header, entries, .. } = Contents::parse(&input.head(MAX_READ_BYTES as usize)?, path)?;
    let trials = entries.into_iter().filter(|entry| !entry.repeat).map(|entry| entry.measured).collect();
    Ok(Experience { name, goal: header.goal, trials })
}
