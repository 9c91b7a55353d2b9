//! The file of a card's tuned launch shapes, which later jobs on cards of that name use.

use std::path::{Path, PathBuf};

use paceline_gpu::{Gpu, LaunchShapes};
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
    let stored = Shapes::parse(&paceline_files::read(path)?, &path.display())?;
    stored.shapes.parse().map_err(|problem| Shapes::damaged(&path.display(), problem))
}

fn place(gpu: &Gpu, cache: &Path) -> PathBuf {
    let name = gpu.properties().name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    cache.join("shapes").join(name + ".json")
}

/// Keeps the card's shapes under `cache`, and says where.
pub fn keep_shapes(gpu: &Gpu, cache: &Path) -> Result<PathBuf> {
    let (path, folder) = (place(gpu, cache), cache.join("shapes"));
    std::fs::create_dir_all(&folder).map_err(|cause| paceline_files::Error::Write { path: folder, cause })?;
    Shapes { card: gpu.properties().name.clone(), shapes: gpu.shapes().to_string() }.save(&path).map(|()| path)
}

/// The card with the shapes that are kept for it under `cache`, if there are any.
pub fn with_kept_shapes(gpu: Gpu, cache: Option<&Path>) -> Result<Gpu> {
    let path = cache.map(|cache| place(&gpu, cache)).filter(|path| path.is_file());
    let shapes: Option<LaunchShapes> = path.as_deref().map(load_shapes).transpose()?;
    Ok(shapes.into_iter().fold(gpu, Gpu::with_shapes))
}
