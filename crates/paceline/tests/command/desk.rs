//! A temporary folder in which to run the command, and the one check that every run goes through.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub struct Desk(tempfile::TempDir);

/// The columns of a CSV text that has no quoted cells.
pub struct Sheet(pub BTreeMap<String, Vec<String>>);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One that holds `data.csv`.
    pub fn with(data: impl AsRef<[u8]>) -> Self {
        let desk = Self::new();
        desk.write("data.csv", data);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Words are split at spaces, except between double quotes.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_paceline"));
        for (index, piece) in line.split('"').enumerate() {
            command.args(if index % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
        }
        command.current_dir(self.0.path()).env("PACELINE_PROFILE", self.path("profile.json"));
        command
    }

    /// The same, after a shell has run `limits`, where there is such a shell.
    pub fn limited(&self, limits: &str, line: &str) -> Command {
        let (plain, mut shell) = (self.command(line), Command::new("sh"));
        shell.args(["-c", &format!(r#"{limits}; exec "$0" "$@""#)]).arg(plain.get_program()).args(plain.get_args());
        shell.current_dir(self.0.path()).env("PACELINE_PROFILE", self.path("profile.json"));
        if cfg!(unix) { shell } else { plain }
    }

    /// Runs `line`, which must exit with `status` and say each of `words` on standard error. A failure must be one line,
    /// and leave every file as it was. Returns the standard output.
    #[track_caller]
    pub fn check(&self, line: &str, status: i32, words: &[&str]) -> String {
        let before = (status != 0).then(|| self.files());
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}\n{err}");
        for word in words {
            assert!(err.contains(word), "{line}\nshould say {word:?}, but says: {err}");
        }
        if let Some(before) = before {
            assert!(err.starts_with("error: ") && err.lines().count() == 1, "{line}\n{err}");
            assert!(!err.contains("Paceline itself"), "{line}\n{err}");
            assert!(before == self.files(), "{line}\nchanged a file although it failed");
        }
        out
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.check(line, 0, &[])
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn sheet(&self, line: &str) -> Sheet {
        Sheet::of(&self.run(line))
    }

    /// Trains `model.json`, and returns its text.
    #[track_caller]
    pub fn model(&self, arguments: &str) -> String {
        self.run(&format!("train {arguments} --out model.json"));
        self.read("model.json")
    }

    /// What `model.json` predicts.
    #[track_caller]
    pub fn predictions(&self, data: &str) -> Vec<f64> {
        self.sheet(&format!("predict model.json {data}")).numbers("prediction")
    }

    fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = std::fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
    }
}

impl Sheet {
    pub fn of(text: &str) -> Self {
        let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
        let column = |index: usize| rows[1..].iter().map(|row| row[index].to_owned()).collect();
        Self(rows[0].iter().enumerate().map(|(index, name)| (name.to_string(), column(index))).collect())
    }

    pub fn numbers(&self, name: &str) -> Vec<f64> {
        self.0[name].iter().map(|cell| cell.parse().unwrap()).collect()
    }
}

/// A CSV text with one line for each number below `rows`.
pub fn csv(header: &str, rows: u64, line: impl Fn(u64) -> String) -> String {
    format!("{header}\n") + &(0..rows).map(|row| line(row) + "\n").collect::<String>()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The tolerance is relative for numbers beyond ±1, and absolute within.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance * expected.abs().max(1.0), "at {index}: {found} for {expected}");
    }
}
