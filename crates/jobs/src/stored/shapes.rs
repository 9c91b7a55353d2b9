//! The file of a card's tuned launch shapes.

use std::path::Path;

use paceline_gpu::LaunchShapes;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::Result;

#[derive(Serialize, Deserialize)]
pub struct Shapes {
    card: String,
    /// As `--shapes` takes them.
    shapes: String,
}

impl Format for Shapes {
    const NOUN: &str = "shapes";
    const VERSION: u64 = 1;
}

impl Shapes {
    pub fn load(path: &Path) -> Result<LaunchShapes> {
        let own = Self::parse(&paceline_files::read(path)?, &path.display())?;
        own.shapes.parse().map_err(|problem| Self::damaged(&path.display(), problem))
    }

    pub fn store(card: &str, shapes: &LaunchShapes, path: &Path) -> Result<()> {
        Self { card: card.into(), shapes: shapes.to_string() }.save(path)
    }
}
