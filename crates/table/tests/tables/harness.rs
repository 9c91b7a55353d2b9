//! Making small inputs, and reading a whole scan into plain values.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use paceline_table::{Column, Purpose, Recipe, RecipeOptions, Result, Scan, ScanOptions, Source, Table};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn text(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn csv(&self, text: &str) -> Result<Table> {
        open(&[self.text("t.csv", text)])
    }

    pub fn parquet(&self, name: &str, batch: &RecordBatch, properties: Option<WriterProperties>) -> PathBuf {
        let mut writer =
            ArrowWriter::try_new(File::create(self.path(name)).unwrap(), batch.schema(), properties).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
        self.path(name)
    }
}

pub fn open(paths: &[PathBuf]) -> Result<Table> {
    Table::open(&Source::files(paths)?)
}

pub fn in_memory(batch: &RecordBatch) -> Table {
    Table::open(&Source::arrow(batch.schema(), vec![batch.clone()]).unwrap()).unwrap()
}

pub fn names(list: &[&str]) -> Vec<String> {
    list.iter().map(|name| name.to_string()).collect()
}

pub fn target(name: &str) -> RecipeOptions {
    RecipeOptions { target: name.into(), ..RecipeOptions::default() }
}

/// A recipe under which every column is a feature.
pub fn every_column() -> RecipeOptions {
    RecipeOptions { derive: names(&["one = 1"]), ..target("one") }
}

/// Values are in Rust's shortest exact spelling, so equal text means equal bits. Missing is `null`.
#[derive(Debug, Default, PartialEq)]
pub struct Rows {
    pub names: Vec<String>,
    pub features: Vec<Vec<String>>,
    pub target: Vec<String>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
    pub filtered_out: usize,
    pub without_target: usize,
}

impl Rows {
    pub fn column(&self, name: &str) -> &[String] {
        &self.features[self.names.iter().position(|found| found == name).unwrap()]
    }

    pub fn joined(&self, name: &str) -> String {
        self.column(name).join(" ")
    }
}

fn spelled(column: &Column) -> Vec<String> {
    match column {
        Column::Numbers(numbers) => {
            numbers.iter().map(|n| if n.is_nan() { "null".into() } else { n.to_string() }).collect()
        }
        Column::Categories { codes, values } => codes
            .iter()
            .map(|&code| values.get(code as usize).map_or("null".into(), |text| format!("'{text}'")))
            .collect(),
    }
}

pub fn scan(table: &Table, recipe: &Recipe, options: ScanOptions, ranks: usize) -> Result<Rows> {
    let scan = Scan::new(table, recipe, options)?;
    let names: Vec<String> = recipe.features().iter().map(|feature| feature.name.clone()).collect();
    let mut rows = Rows { features: vec![Vec::new(); names.len()], names, ..Rows::default() };
    for part in (0..ranks).flat_map(|rank| table.parts(rank, ranks)) {
        let mut seen = 0;
        scan.read(&part, &mut |batch| {
            rows.features.iter_mut().zip(&batch.features).for_each(|(all, column)| all.extend(spelled(column)));
            rows.target.extend(batch.target.iter().flat_map(spelled));
            rows.weights.extend(batch.weights.iter().flatten());
            rows.offsets.extend(batch.offsets.iter().flatten());
            rows.filtered_out += batch.filtered_out;
            rows.without_target += batch.without_target;
            seen += batch.rows + batch.filtered_out + batch.without_target;
            ControlFlow::Continue(())
        })?;
        assert_eq!(seen, part.rows());
    }
    Ok(rows)
}

pub fn fit(table: &Table, options: &RecipeOptions) -> Result<Rows> {
    scan(table, &Recipe::plan(table, options)?, ScanOptions::default(), 1)
}

pub fn predict(table: &Table, recipe: &Recipe) -> Result<Rows> {
    scan(table, recipe, ScanOptions { purpose: Purpose::Predict, ..ScanOptions::default() }, 1)
}

pub fn filtered(filter: &str) -> ScanOptions {
    ScanOptions { filter: Some(filter.into()), ..ScanOptions::default() }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, phrases: &[&str]) {
    let Err(error) = result else { panic!("accepted, instead of failing with {phrases:?}") };
    let message = error.to_string();
    assert!(!message.contains('\n') && phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}

/// A seeded stream of numbers below a bound.
pub fn draws(mut state: u64) -> impl FnMut(u64) -> u64 {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % bound
    }
}

/// Third parties' files, which are kept outside the repository.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(path);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}
