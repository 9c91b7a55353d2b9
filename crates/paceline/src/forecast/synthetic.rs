//! Synthetic files, for calibrating and for probing a graph, whose samples would not be like it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use paceline_belief::read::Files;
use paceline_runtime::random::Stream;
use paceline_table::{OutputColumn, write_table};

use crate::{Error, ErrorKind, Result};

pub fn folder() -> Result<tempfile::TempDir> {
    let place = std::env::temp_dir();
    let unmade = |cause| format!("cannot make a folder in {}: {cause}; set TMPDIR", place.display());
    tempfile::tempdir().map_err(|cause| Error::new(ErrorKind::Io, unmade(cause)))
}

/// A table whose features are by turns continuous, counts and rare flags. `y` is a noisy function of them with a heavy
/// tail, as real amounts are, and `class` says whether it is high.
pub fn table(folder: &Path, rows: u64, features: u64) -> Result<PathBuf> {
    let (path, stream) = (folder.join(format!("{rows}-{features}.parquet")), Stream::new(0, 0, "calibration"));
    if path.exists() {
        return Ok(path);
    }
    let value = |feature: u64, row: u64| match (feature % 3, stream.branch(feature)) {
        (0, draws) => (100.0 * draws.bell(row)).round() / 100.0,
        (1, draws) => draws.below(row, 4 + feature * feature % 200) as f64,
        (_, draws) => f64::from(draws.uniform(row) < 0.05),
    };
    let target = |row: u64| {
        let (first, second, noise) = (value(0, row), value(3, row), stream.branch(features).bell(row));
        3.0 * first + first * second + (value(4, row) % 3.0) + noise * (1.0 + 9.0 * value(2, row))
    };
    let column = |of: &dyn Fn(u64) -> f64| OutputColumn::Numbers((0..rows).map(of).collect());
    let mut columns: Vec<_> =
        (0..features).map(|feature| (format!("x{feature}"), column(&|row| value(feature, row)))).collect();
    columns.extend([("y".into(), column(&target)), ("class".into(), column(&|row| f64::from(target(row) > 2.0)))]);

    Ok(write_table(&path, columns).map(|()| path)?)
}

/// The traits of a graph that decide what propagating over it costs.
#[derive(Debug, Clone, Copy)]
pub struct Graph {
    pub edges_per_node: f64,
    pub states: u64,
    /// The share of the edges that join nodes with nearby numbers.
    pub local: f64,
    pub has_own_matrices: bool,
    pub has_priors: bool,
    /// The share of the nodes that have a label.
    pub labelled: f64,
}

impl Graph {
    /// Writes one with this many edges.
    pub fn write(&self, folder: &Path, edges: u64) -> Result<Files> {
        let (nodes, states) = (((edges as f64 / self.edges_per_node) as u64).max(2), self.states);
        let [near, far, entries, weights, known] =
            ["near", "far", "own", "weights", "known"].map(|name| Stream::new(0, 0, name));
        let file = |name: &str, lines: u64, line: &dyn Fn(&mut String, u64) -> std::fmt::Result| {
            let (path, mut text) = (folder.join(name), String::new());
            (0..lines).for_each(|number| line(&mut text, number).unwrap_or_default());
            paceline_files::replace(&path, |out| out.write_all(text.as_bytes())).map(|()| path)
        };
        let edge = |text: &mut String, edge: u64| {
            let from = (u128::from(edge) * u128::from(nodes) / u128::from(edges)) as u64;
            // A node's neighbours are the next, the one below it in a square, and so on.
            let nth = edge - (u128::from(from) * u128::from(edges)).div_ceil(u128::from(nodes)) as u64;
            let step = if near.uniform(edge) < self.local {
                nth % 2 * (nodes.isqrt() - 1) + nth / 2
            } else {
                far.below(edge, nodes - 1)
            };
            write!(text, "{from} {}", (from + 1 + step % (nodes - 1)) % nodes)?;
            for entry in (0..states * states).filter(|_| self.has_own_matrices) {
                let weight = if entry % (states + 1) == 0 { 1.6 } else { 1.0 }
                    + 0.2 * entries.uniform(edge * states * states + entry);
                write!(text, " {weight:.3}")?;
            }
            writeln!(text)
        };
        let prior = |text: &mut String, node: u64| {
            write!(text, "{node}")?;
            (0..states).try_for_each(|state| write!(text, " 0.{}", 100 + weights.below(node * states + state, 900)))?;
            writeln!(text)
        };
        let label = |text: &mut String, node: u64| match node < states || known.uniform(node) < self.labelled {
            true => writeln!(text, "{node} {}", node % states),
            false => Ok(()),
        };
        Ok(Files {
            model: file("edges.txt", edges, &edge)?,
            nodes: self.has_priors.then(|| file("nodes.txt", nodes, &prior)).transpose()?,
            labels: (self.labelled > 0.0).then(|| file("labels.txt", nodes, &label)).transpose()?,
            ..Files::default()
        })
    }
}
