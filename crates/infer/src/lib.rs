//! Inference: reading a model and its evidence, choosing a method and a device, and writing the answer. Internal; the
//! public crate is `paceline`.
//!
//! It knows nothing of tables of rows to learn from. The forest that picks a schedule arrives already trained.

mod cases;
mod chooser;
mod network;
mod options;
mod output;
mod plan;
mod query;
mod states;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use paceline_belief::read::{self, Files};
use paceline_belief::{Model, Origin, Shape, Solution};
use paceline_job::{Context, Error, Result, Run, message, option};
use paceline_runtime::{Cost, Worker};

pub use self::cases::Cases;
pub use self::chooser::Chooser;
pub use self::network::Network;
pub use self::options::{Method, Options, Settings, Task};
pub use self::output::cost as writing_cost;
pub use self::query::Query;
pub use self::states::learn;

/// A whole job, from files to a file.
#[derive(Debug, Clone, Default)]
pub struct Inference {
    /// The model.
    pub files: Files,
    /// A file of evidence.
    pub evidence: Option<PathBuf>,
    /// More evidence, each as `Smoker=yes`.
    pub observe: Vec<String>,
    /// What to find, and how.
    pub options: Options,
    /// Where the first rank writes the answer.
    pub out: Option<PathBuf>,
}

/// What inference gives.
#[derive(Debug, Clone)]
pub struct Inferred {
    /// The model, for its names and sizes.
    pub model: Arc<Model>,
    /// What was asked.
    pub settings: Settings,
    /// The findings that were given.
    pub observed: usize,
    /// The answer.
    pub solution: Solution,
    /// The variables that it is about.
    pub query: Query,
    /// Whether it is exact.
    pub is_exact: bool,
    /// What exact elimination's tables need, if an order was looked for and found.
    pub exact_bytes: Option<f64>,
    /// The job's record. Its rows are the variables, and its features their mean number of states.
    pub run: Run,
}

impl Inference {
    /// The model's shape and the bytes of its text, from no more than a few megabytes of it.
    pub fn estimate_shape(&self, context: &Context<'_>) -> Result<(Shape, u64)> {
        context.alone().run(|rank| Ok(self.files.probe(&rank.worker)?))
    }

    /// Runs it.
    pub fn run(&self, context: &Context<'_>) -> Result<Inferred> {
        let settings = self.options.settings()?;
        self.out.iter().try_for_each(|path| output::check(path, &settings))?;
        // The ranks of one process share one copy.
        let shared = OnceLock::new();
        context.run(|rank| {
            let worker = &rank.worker;
            let network = worker.superstep("read", Cost::default(), || {
                shared.get_or_init(|| self.read(worker)).as_ref().map_err(Error::clone)
            })?;
            network.solve(&settings, self.out.as_deref(), false, (context, rank))
        })
    }

    /// Answers a table of cases instead, each on top of the job's own evidence.
    pub fn run_cases(&self, table: &paceline_table::Source, context: &Context<'_>) -> Result<Cases> {
        let settings = self.options.settings()?;
        self.out.as_deref().map_or(Ok(()), cases::check_output)?;
        let cases = context.alone().run(|rank| self.read(&rank.worker))?.infer_cases(table, &settings, context)?;
        self.out.iter().filter(|_| context.leads()).try_for_each(|path| cases.save(path, context))?;
        Ok(cases)
    }

    fn read(&self, worker: &Worker) -> Result<Network> {
        let mut network = Network::from(self.files.read(worker)?);
        if let Some(path) = &self.evidence {
            let found = read::evidence(path, &network.model, worker)?;
            // UAI's problems come with such a file whether or not they have evidence.
            if found.is_empty() && path.extension().is_none_or(|extension| extension != "evid") {
                network.warnings.push(format!("{} holds no observations", path.display()).into());
            }
            network.add(found);
        }
        for text in &self.observe {
            network.add(
                network
                    .model
                    .observations(text)
                    .map_err(|problem| Error::usage(message!(option("observe"), ": {problem}")))?,
            );
        }
        let mut beside = self.files.model.clone().into_os_string();
        beside.push(".evid");
        let has_findings = |path: &PathBuf| {
            path.is_file() && read::evidence(path, &network.model, worker).is_ok_and(|found| !found.is_empty())
        };
        if network.observed() == 0 && self.evidence.is_none() {
            let unused = [beside.into(), self.files.model.with_extension("evid")].into_iter().find(has_findings);
            network.warnings.extend(
                unused.map(|path| {
                    message!(path.display().to_string(), " is not used; give it with ", option("evidence"))
                }),
            );
        }
        Ok(network)
    }
}

impl Inferred {
    /// The method that gave the answer.
    pub fn method(&self) -> Method {
        match self.solution.origin {
            Origin::Propagation => self.solution.schedule.map_or(Method::Loopy, Method::from),
            Origin::Elimination => Method::Exact,
            Origin::Cutset => Method::Cutset,
            Origin::JoinGraph => Method::JoinGraph,
            Origin::MiniBucket => Method::MiniBucket,
        }
    }

    /// The least and the most that log Z can be, where the method knows.
    pub fn log10_z_bounds(&self) -> Option<[f64; 2]> {
        let log = self.log10_z()?;
        if self.is_exact {
            Some([log; 2])
        } else {
            Some(self.solution.bounds?.map(|end| end / std::f64::consts::LN_10))
        }
    }

    /// If particles gave or checked the answer: the typical standard error of a probability or, for that task, that of log10 Z.
    pub fn standard_error(&self) -> Option<f64> {
        Some(
            self.solution.standard_error?
                / if self.settings.task == Task::LogZ { std::f64::consts::LN_10 } else { 1.0 },
        )
    }

    /// Log Z, unless the task was an assignment.
    pub fn log10_z(&self) -> Option<f64> {
        (self.settings.task != Task::Map).then_some(self.solution.log_value / std::f64::consts::LN_10)
    }

    /// The logarithm of the assignment's weight, if that was the task.
    pub fn log10_weight(&self) -> Option<f64> {
        (self.settings.task == Task::Map).then_some(self.solution.log_value / std::f64::consts::LN_10)
    }

    /// Writes the answer as `--out` does.
    pub fn save(&self, path: &Path, context: &Context<'_>) -> Result<()> {
        output::check(path, &self.settings)?;
        context.alone().run(|_| output::write(path, &self.model, self.settings.task, &self.query, &self.solution))
    }
}

/// A size as `--memory` takes it, rounded up so that it is enough.
pub fn spell_bytes(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes >= unit) {
        _ if bytes >= 1e16 => format!("{bytes:.1e} bytes"),
        Some((unit, name)) => format!("{:.1} {name}", (10.0 * bytes / unit).ceil() / 10.0),
        None => format!("{bytes} bytes"),
    }
}
