//! The profile file, and where a user's own is kept.

use std::path::{Path, PathBuf};

use paceline_forecast::{Machine, Profile};

use super::Format;
use crate::{Error, Result};

impl Format for Profile {
    const NOUN: &str = "profile";
    const VERSION: u64 = 1;
}

/// `PACELINE_PROFILE`, or else `paceline/profile.json` in the user's folder of settings.
pub fn usual_profile_path() -> Result<PathBuf> {
    let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let settings = || path("XDG_CONFIG_HOME").or(path("APPDATA")).or(Some(path("HOME")?.join(".config")));
    let found = path("PACELINE_PROFILE").or_else(|| Some(settings()?.join("paceline").join("profile.json")));
    found.ok_or_else(|| Error::usage("there is no home folder to keep a profile in; set PACELINE_PROFILE"))
}

/// Reads a profile file.
pub fn load_profile(path: &Path) -> Result<Profile> {
    let profile = Profile::parse(&paceline_files::read(path)?, &path.display())?;
    profile.flaw().map_or(Ok(profile), |flaw| Err(Profile::damaged(&path.display(), flaw)))
}

/// Writes a profile file.
pub fn store_profile(profile: &Profile, path: &Path) -> Result<()> {
    profile.save(path)
}

/// The user's profile, if it is sound and of this kind of processor. Without one a job only knows less about its own time.
pub(crate) fn machine_profile() -> Option<Profile> {
    let profile = load_profile(&usual_profile_path().ok()?).ok()?;
    (profile.machine.processor == Machine::this().processor).then_some(profile)
}
