//! Reading models and evidence. The formats that can be large are streamed, and a size that a file declares is checked
//! against the file's own before memory is taken.

mod bif;
mod edges;
mod fg;
mod ids;
mod network;
mod nodes;
mod observations;
mod rows;
mod tokens;
mod uai;
mod xmlbif;

use std::path::{Path, PathBuf};

use paceline_files::{Decimal, Input, plain_number};
use paceline_message::{Message, message, option};
use paceline_runtime::Worker;

pub use self::observations::evidence;
use crate::{Error, Evidence, Model, Names, Result, Shape};

/// The Potts strength of a graph that has no matrices and was given none.
pub const DEFAULT_COUPLING: f64 = 0.5;

/// The matrix that all edges of a graph share.
#[derive(Debug, Clone, PartialEq)]
pub enum Coupling {
    /// See [`PairGraph::potts`](crate::PairGraph::potts).
    Potts(f64),
    /// A row for each state.
    File(PathBuf),
}

impl Coupling {
    /// A number, or else a path.
    pub fn parse(text: &std::ffi::OsStr) -> Self {
        text.to_str().and_then(number).map_or_else(|| Self::File(text.into()), Self::Potts)
    }
}

/// The files of a model. All but the first are for edge lists.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// The model, or the edges.
    pub model: PathBuf,
    /// Priors.
    pub nodes: Option<PathBuf>,
    /// Known states.
    pub labels: Option<PathBuf>,
    /// The shared matrix.
    pub coupling: Option<Coupling>,
    /// Their encoding, and the words for a missing label.
    pub text: paceline_files::TextOptions,
}

/// What some [`Files`] hold.
#[derive(Debug, Clone)]
pub struct Loaded {
    /// The model.
    pub model: Model,
    /// The labels.
    pub labels: Evidence,
    /// What the user should know.
    pub warnings: Vec<Message>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Uai,
    Fg,
    Bif,
    XmlBif,
    Edges,
}

impl Format {
    /// By extension, or else by first word, since a pipe has none.
    fn of(input: &Input) -> Result<Self> {
        let head = String::from_utf8_lossy(&input.head(4096)?).to_lowercase();
        let first = head.split_whitespace().next().unwrap_or("");
        if head.starts_with("par1") || head.contains('\0') {
            return Err(content(
                input.path(),
                "is not UTF-8 text; give a .uai, .bif, .xml, .fg or .mtx file, or an edge list as CSV",
            ));
        }
        Ok(match (extension(input.path()).as_str(), first) {
            (_, word) if word.starts_with("<?xml") || word.starts_with("<bif") => Self::XmlBif,
            ("uai", _) | (_, "markov" | "bayes") => Self::Uai,
            ("fg", _) => Self::Fg,
            ("xml" | "xmlbif" | "bifxml", _) => Self::XmlBif,
            ("bif", _) | ("", "network") => Self::Bif,
            (other @ ("net" | "dsc" | "xdsl" | "gml" | "graphml" | "json" | "mar" | "evid"), _) => {
                return Err(content(
                    input.path(),
                    format!("is a .{other} file; give a .uai, .bif, .xml, .fg or .mtx file, or an edge list"),
                ));
            }
            _ => Self::Edges,
        })
    }
}

impl Files {
    fn open(&self, path: &Path) -> Result<Input> {
        Ok(Input::new(path)?.as_text_in(self.text.encoding)?)
    }

    /// Reads them, on a job's threads. It charges the running superstep.
    pub fn read(&self, worker: &Worker) -> Result<Loaded> {
        let input = self.open(&self.model)?;
        let (format, mut warnings) = (Format::of(&input)?, Vec::new());
        worker.charge(Shape::reading_cost(input.size()?));
        if format != Format::Edges && (self.nodes.is_some() || self.labels.is_some() || self.coupling.is_some()) {
            let path = self.model.display();
            return Err(Error::Usage(message!(
                option("nodes"),
                ", ",
                option("labels"),
                " and ",
                option("coupling"),
                " are for edge lists, and {path} holds its own tables; use ",
                option("evidence")
            )));
        }
        let (graph, names) = match format {
            Format::Edges => return edges::read(&input, self, worker),
            Format::Uai => (uai::read(&input, &mut warnings)?, Names::default()),
            Format::Fg => fg::read(&input)?,
            Format::Bif => bif::read(&input)?.finish(&input, &mut warnings)?,
            Format::XmlBif => xmlbif::read(&input)?.finish(&input, &mut warnings)?,
        };
        Ok(Loaded { model: Model { graph: graph.into(), names }, labels: Vec::new(), warnings })
    }

    /// The model's shape and the bytes of its text, without reading much. A long edge list is judged from its header, its
    /// size and a sample of its lines, so repeated edges count twice.
    pub fn probe(&self, worker: &Worker) -> Result<(Shape, u64)> {
        let input = self.open(&self.model)?;
        let (size, format) = (input.size()?, Format::of(&input)?);
        let shape = match format {
            Format::Edges if size > 4 << 20 => edges::probe(&input, self)?,
            Format::Uai if size > 4 << 20 => uai::probe(&input)?,
            _ => Shape::of(&self.read(worker)?.model.graph),
        };
        Ok((shape, size))
    }
}

/// In lower case, and under any `.gz` or `.zst`.
fn extension(path: &Path) -> String {
    let name = paceline_files::shown(path).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz")
        .trim_end_matches(".zst")
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_owned()
}

/// The most states, or entries of tables that are not written out, that a file of this size may declare.
fn room_for(bytes: u64) -> usize {
    ((1 << 22) + 64 * bytes).min(1 << 31) as usize
}

/// A number in a cell that has been split off already, so that a lone comma is a decimal one.
#[inline]
fn number(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| under(text, Decimal::Comma)).or_else(|| under(text, Decimal::Point))
}

/// A number with this decimal mark, and perhaps with digits in groups.
fn under(text: &str, mark: Decimal) -> Option<f64> {
    fast_float2::parse(plain_number(text, mark)?).ok()
}

/// A table's entry.
#[inline]
fn weight(text: &str) -> Result<f64, String> {
    checked_weight(number(text), text)
}

#[inline]
fn checked_weight(number: Option<f64>, text: &str) -> Result<f64, String> {
    match number {
        Some(value) if (0.0..f64::INFINITY).contains(&value) => Ok(value),
        Some(value) => crate::error::check_weights(&[value]).map(|()| value),
        None => Err(format!("{} is not a number", crate::error::quoted(text))),
    }
}

fn content(path: &Path, problem: impl Into<Message>) -> Error {
    paceline_files::Error::content(path, problem).into()
}

fn at_line(path: &Path, line: u64, problem: impl Into<Message>) -> Error {
    paceline_files::Error::Line { path: path.into(), line, problem: problem.into() }.into()
}

/// The whole text of a format that is always small.
fn text_of(input: &Input) -> Result<String> {
    Ok(input.text(paceline_files::MAX_READ_BYTES)?)
}
