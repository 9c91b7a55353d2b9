//! Finding the images in folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Error, Result, fault};

const READ: [&str; 5] = ["png", "jpg", "jpeg", "jpe", "jfif"];
/// Leaving these out would train on fewer images than their owner believes.
const UNREAD: [&str; 11] = ["avif", "bmp", "gif", "heic", "heif", "jxl", "pgm", "ppm", "tif", "tiff", "webp"];

fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension().is_some_and(|extension| among.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn is_image(path: &Path) -> bool {
    has_extension(path, &READ) || has_extension(path, &UNREAD)
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// What a folder holds, in name order, without what file managers and notebooks hide there.
#[derive(Default)]
pub struct Listing {
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let failed = |cause| Error::Read { path: folder.into(), cause };
        let mut listing = Self::default();
        for entry in folder.read_dir().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let (path, kind) = (entry.path(), entry.file_type().map_err(failed)?);
            let name = name(&path);
            if name.starts_with('.') || ["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&name.as_str()) {
                continue;
            }
            let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
            if is_folder { &mut listing.folders } else { &mut listing.files }.push(path);
        }
        listing.folders.sort();
        listing.files.sort();
        Ok(listing)
    }
}

/// The images in a folder and all below it. Other files are added to `others`.
pub fn images_under(top: &Path, others: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let (mut images, mut pending, mut seen) = (Vec::new(), vec![top.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        // A link may lead back up.
        if !seen.insert(folder.canonicalize().map_err(|cause| Error::Read { path: folder.clone(), cause })?) {
            continue;
        }
        let Listing { folders, files } = Listing::of(&folder)?;
        pending.extend(folders.into_iter().rev());
        for file in files {
            if has_extension(&file, &UNREAD) {
                return Err(fault(&file, "is neither PNG nor JPEG; convert it to one of them, or remove it"));
            }
            if has_extension(&file, &READ) { &mut images } else { &mut *others }.push(file);
        }
    }
    Ok(images)
}
