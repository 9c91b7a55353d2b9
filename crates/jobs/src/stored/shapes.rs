//! The file of a card's tuned launch shapes.

use std::path::Path;

use paceline_gpu::LaunchShapes;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::Result;

#[derive(Serialize, Deserialize)]
struct Shapes {
    card: String,
    /// As `--shapes` takes them.
    shapes: String,
}

impl Format for Shapes {
    const NOUN: &str = "shapes";
    const VERSION: u64 = 1;
}

/// Reads a file of launch shapes.
pub fn load_shapes(path: &Path) -> Result<LaunchShapes> {
    let own = Shapes::parse(&paceline_files::read(path)?, &path.display())?;
    own.shapes.parse().map_err(|problem| Shapes::damaged(&path.display(), problem))
}

pub fn store_shapes(card: &str, shapes: &LaunchShapes, path: &Path) -> Result<()> {
    Shapes { card: card.into(), shapes: shapes.to_string() }.save(path)
}
