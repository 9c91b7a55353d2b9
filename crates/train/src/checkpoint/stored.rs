//! The checkpoint file: the rounds so far, and what they were trained on and with.

use std::collections::BTreeMap;
use std::path::Path;

use paceline_job::stored::Format;
use paceline_job::{Message, Result, message};
use paceline_model::{NamedValues, StoredModel, metrics_for};
use paceline_runtime::Worker;
use serde::{Deserialize, Serialize};

use crate::trees::Chosen;
use crate::unseen::Validated;
use crate::{Fit, Options, Training};

/// The option `split` of a run that began in version 1.
pub const BY_NUMBER: &str = "by number";

/// The options whose defaults such a run keeps, though they have changed since.
const KEPT_DEFAULTS: [&str; 7] =
    ["leaves", "min-leaf-rows", "l2", "column-sample", "learning-rate", "holdout", "folds"];

type StoredMetrics = BTreeMap<String, Option<f64>>;

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// Whether the run that wrote it came to its end.
    #[serde(default)]
    pub finished: bool,
    /// A hash of the rows' contents.
    pub data: String,
    /// Each option that shapes the model, by flag, with its default filled in.
    pub options: BTreeMap<String, String>,
    /// The watched metric after each new round; null where it was undefined.
    pub curve: Vec<Option<f64>>,
    /// What a holdout or the folds found. A run that has yet to find it holds its rounds on the holdout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cross_validation: Option<StoredValidation>,
    /// As in the model file. It has the rounds past the best too, and a forest's trees are not yet divided
    /// by their number.
    pub model: StoredModel,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredValidation {
    /// The `--trees` and `--patience` under which it ran.
    pub limits: [Option<u32>; 2],
    pub rounds: usize,
    pub curve: Vec<Option<f64>>,
    pub metrics: StoredMetrics,
    /// The rows that validated, if not all.
    #[serde(default)]
    pub rows: Option<u64>,
    #[serde(default)]
    pub folds: Vec<StoredMetrics>,
    #[serde(default)]
    pub split: Option<String>,
}

impl Format for Checkpoint {
    const NOUN: &str = "checkpoint";
    const VERSION: u64 = 2;

    fn migrate(&mut self, version: u64) {
        self.model.migrate(version);
        self.options.insert("split".into(), BY_NUMBER.into());
    }
}

impl Checkpoint {
    /// The checkpoint to go on from, if that was asked for and it exists.
    pub fn to_resume(training: &Training, warnings: &mut Vec<Message>, worker: &Worker) -> Result<Option<Self>> {
        let Some(path) = training.options.checkpoint.as_deref().filter(|_| training.options.resume) else {
            return Ok(None);
        };
        // Only the first rank needs the file, so it may lie on that host's own disk.
        let is_there = worker.rank() == 0 && paceline_files::Places::default().entry(path)?.is_some();
        let read = is_there.then(|| paceline_job::stored::read(path)).transpose()?;
        if worker.all_gather(&[u8::from(read.is_some())])?[0][0] == 0 {
            let path = path.display();
            warnings.push(message!("there is no checkpoint at {path} yet, so training starts from the beginning"));
            return Ok(None);
        }
        Self::from_bytes(&worker.all_gather(&read.unwrap_or_default())?[0], path).map(Some)
    }

    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        let checkpoint = Self::parse(bytes, &path.display())?;
        // A refit is given more rounds than validation kept, but never twice as many unless the user set their number.
        let is_excessive = |found: &StoredValidation| {
            found.rounds > (2 * found.curve.len()).max(found.limits[0].unwrap_or(100) as usize)
        };
        if checkpoint.cross_validation.as_ref().is_some_and(is_excessive) {
            return Err(Self::damaged(&path.display(), "it asks for more rounds than were cross-validated"));
        }
        Ok(checkpoint)
    }

    /// The training that goes on from it. A run that began in version 1 ends as it began.
    pub fn complete(&self, training: &Training) -> Result<Training> {
        let mut completed = Training {
            splits_by_number: self.options.get("split").is_some_and(|split| split == BY_NUMBER),
            ..training.clone()
        };
        let (fields, learner) = (
            if completed.splits_by_number { training.options.fields() } else { Vec::new() },
            training.learner().to_string(),
        );
        for ((_, value), declared) in fields.into_iter().zip(Options::DECLARATIONS) {
            let (flag, applies) = (declared.flag, declared.scope.is_empty() || declared.scope.contains(&&*learner));
            let is_open = value == "None" && KEPT_DEFAULTS.contains(&flag);
            let contradicts =
                matches!(flag, "holdout" | "folds") && (training.validations() > 0 || !training.stops_early());
            if let Some(text) = self.options.get(flag).filter(|_| is_open && applies && !contradicts) {
                completed.options.set(flag, text)?;
            }
        }
        completed.check().map(|()| completed)
    }
}

impl StoredValidation {
    pub fn of(Chosen { rounds, curve, validated }: &Chosen, limits: [Option<u32>; 2]) -> Self {
        let stored =
            |metrics: &NamedValues| metrics.iter().map(|(name, value)| (name.to_owned(), defined(&value))).collect();
        Self {
            limits,
            rounds: *rounds,
            curve: curve.iter().map(defined).collect(),
            metrics: stored(&validated.metrics),
            rows: Some(validated.rows),
            folds: validated.folds.iter().map(stored).collect(),
            split: validated.split.clone(),
        }
    }

    pub fn restore(&self, fit: Fit<'_>) -> Chosen {
        let mut names: Vec<&str> = metrics_for(fit.problem.loss).iter().map(|metric| metric.name()).collect();
        names.extend(Some(fit.metric_name()).filter(|watched| !names.contains(watched)));
        let ordered = |stored: &StoredMetrics| {
            names.iter().filter_map(|&name| Some((name, undefined(stored.get(name)?)))).collect()
        };
        let validated = Validated {
            split: self.split.clone(),
            rows: self.rows.unwrap_or(fit.problem.rows()),
            metrics: ordered(&self.metrics),
            folds: self.folds.iter().map(ordered).collect(),
            sample: None,
        };
        Chosen { rounds: self.rounds, curve: self.curve.iter().map(undefined).collect(), validated }
    }
}

pub fn defined(value: &f64) -> Option<f64> {
    value.is_finite().then_some(*value)
}

pub fn undefined(value: &Option<f64>) -> f64 {
    value.unwrap_or(f64::NAN)
}
