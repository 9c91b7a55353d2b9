//! The crates import as docs/architecture.md says that they do.

use std::path::{Path, PathBuf};

use crate::desk::repository;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The names that follow `prefix` in a text.
fn names_after<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(prefix).skip(1).filter_map(|rest| rest.split(|letter: char| !letter.is_ascii_lowercase()).next())
}

#[test]
fn a_crate_imports_only_from_the_rows_above_it() {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let table = page.split_once("| Crate |").unwrap().1.lines().take_while(|line| !line.is_empty());
    let listed: Vec<&str> = table.filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed.len(), std::fs::read_dir(repository().join("crates")).unwrap().count());
    for (row, name) in listed.iter().enumerate() {
        let manifest = std::fs::read_to_string(repository().join("crates").join(name).join("Cargo.toml")).unwrap();
        for imported in names_after(&manifest, "\npaceline-") {
            assert!(listed[..=row].contains(&imported), "{name} imports {imported}");
        }
    }
}

#[test]
fn the_command_and_the_bindings_use_only_the_public_crate() {
    for folder in ["crates/paceline/src/cli", "crates/python/src"] {
        for path in sources(&repository().join(folder)) {
            let text = std::fs::read_to_string(&path).unwrap();
            let internal: Vec<&str> = names_after(&text, "paceline_").filter(|name| *name != "images").collect();
            assert!(internal.is_empty(), "{} uses {internal:?}", path.display());
        }
    }
}
