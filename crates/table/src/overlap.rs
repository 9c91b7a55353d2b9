//! Files that are named more than once, under any of their names.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Source;
use crate::listing::ListedFile;
use crate::source::Contents;

fn identity(file: &ListedFile) -> Option<PathBuf> {
    file.input.identity()
}

impl Source {
    fn listed(&self) -> &[ListedFile] {
        if let Contents::Files(listing) = &self.0 { &listing.files } else { &[] }
    }

    /// A file that it has twice, if there is one.
    pub fn repeated_file(&self) -> Option<PathBuf> {
        let mut seen = HashSet::new();
        let repeated = self.listed().iter().find(|file| identity(file).is_some_and(|path| !seen.insert(path)));
        repeated.map(|file| file.input.path().to_owned())
    }

    /// What is left without the files that `other` has too, if anything is; and those files.
    pub fn without(&self, other: &Self) -> (Option<Self>, Vec<PathBuf>) {
        let Contents::Files(listing) = &self.0 else { return (Some(self.clone()), Vec::new()) };
        let (theirs, mut rest) =
            (HashSet::<PathBuf>::from_iter(other.listed().iter().filter_map(identity)), (**listing).clone());
        let shared = rest.files.extract_if(.., |file| identity(file).is_some_and(|path| theirs.contains(&path)));
        let shared = shared.map(|file| file.input.path().to_owned()).collect();
        ((!rest.files.is_empty()).then(|| Self(Contents::Files(Arc::new(rest)))), shared)
    }
}
