//! The runs of a scaling experiment that has not finished.

use std::path::Path;

use paceline_forecast::scale::Finished;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::Result;

/// What the same call goes on from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unfinished {
    /// What tells the call from others.
    pub call: serde_json::Value,
    /// In the order run.
    pub runs: Vec<Finished>,
}

impl Format for Unfinished {
    const NOUN: &str = "timings";
    const VERSION: u64 = 1;
}

/// Reads such a file.
pub fn load_timings(path: &Path) -> Result<Unfinished> {
    let stored = Unfinished::parse(&paceline_files::read(path)?, &path.display())?;
    match stored.runs.iter().filter_map(|run| run.seconds).all(|seconds| (1e-30..1e30).contains(&seconds)) {
        true => Ok(stored),
        false => Err(Unfinished::damaged(&path.display(), "a time is not positive")),
    }
}
