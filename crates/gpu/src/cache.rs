//! Compiled kernels, kept on disk between runs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use paceline_runtime::random::mix;

use crate::Result;

/// A folder of compiled kernels. It only ever saves time: an entry that is missing, damaged or cannot be written is
/// compiled again.
#[derive(Debug, Clone)]
pub struct KernelCache {
    folder: Option<PathBuf>,
}

/// `PACELINE_CACHE_DIR`, or else `paceline` in the user's cache folder.
pub fn user_cache() -> Option<PathBuf> {
    let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || path("XDG_CACHE_HOME").or(path("LOCALAPPDATA")).or(Some(path("HOME")?.join(".cache")));
    path("PACELINE_CACHE_DIR").or_else(|| Some(caches()?.join("paceline")))
}

impl KernelCache {
    /// The folder `kernels` under [`user_cache`].
    pub fn of_user() -> Self {
        Self { folder: user_cache().map(|root| root.join("kernels")) }
    }

    /// The cache in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()) }
    }

    /// The image that `compile` makes, which must depend on nothing but `inputs`.
    pub fn get(&self, name: &str, inputs: &[&str], compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return compile() };
        let key = digest(0, inputs.join("\0").as_bytes());
        let path = folder.join(format!("{name}-{key:032x}.bin"));
        // Drivers crash on a damaged image, so an entry starts with a checksum of the rest.
        if let Ok(entry) = fs::read(&path)
            && let Some((checksum, image)) = entry.split_first_chunk()
            && u128::from_le_bytes(*checksum) == digest(key, image)
        {
            return Ok(image.to_vec());
        }
        let image = compile()?;
        let _ = store(folder, &path, &[&digest(key, &image).to_le_bytes(), image.as_slice()].concat());
        Ok(image)
    }
}

/// Writes beside the entry and renames, so that ranks which share a cache never read half of one.
fn store(folder: &Path, path: &Path, entry: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(entry)?;
    file.persist(path)?;
    Ok(())
}

/// A hash against accidents, not against attackers.
fn digest(seed: u128, bytes: &[u8]) -> u128 {
    let (mut low, mut high) = (seed as u64 ^ bytes.len() as u64, !(seed >> 64) as u64);
    for chunk in bytes.chunks(8) {
        low = mix(low ^ chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        high = mix(high.wrapping_add(low));
    }
    u128::from(high) << 64 | u128::from(low)
}
