//! Saving a run's progress, and going on from it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use paceline_learn::loss::Loss;
use paceline_learn::rows::RowSource;
use paceline_learn::trees::boost::CrossValidation;
use paceline_learn::trees::rounds::{State, Stopping};
use paceline_runtime::Cost;
use paceline_runtime::random::{Stream, mix};
use rayon::prelude::*;

use super::trees::{Progression, Settings};
use super::{Job, defaults};
use crate::model::metrics_for;
use crate::stored::checkpoint::{Checkpoint, StoredCrossValidation, StoredModel};
use crate::{Body, Error, ErrorKind, Model, Result};

/// Saves are at least this far apart, and so far that they take at most one part in `SAVE_SHARE` of the time.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_SHARE: u32 = 20;

/// A run's checkpoint file, if it has one.
pub struct Checkpoints<'a>(Option<Open<'a>>);

struct Open<'a> {
    job: &'a Job<'a>,
    path: &'a Path,
    loss: Loss,
    data: String,
    options: BTreeMap<String, String>,
    due: Instant,
}

impl<'a> Checkpoints<'a> {
    /// When resuming, replaces `progression` with the checkpoint's.
    pub fn open(
        job: &'a Job<'a>,
        plan: (Loss, &Settings, Stopping),
        progression: &mut Progression,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let Some(path) = job.training.options.checkpoint.as_deref() else { return Ok(Self(None)) };
        let mut options = shaping_options(job, plan);
        if job.training.options.continue_from.is_some() {
            let earlier = Model {
                encoding: job.data.encoding.clone(),
                learner: job.training.learner(),
                loss: plan.0,
                body: Body::Trees(progression.state.ensemble.clone()),
            };
            options.insert("continue-from".into(), format!("a model with the hash {:016x}", earlier.hash()));
        }
        let open = Open { job, path, loss: plan.0, data: fingerprint(job)?, options, due: Instant::now() };
        if job.training.options.resume {
            // Only the first rank needs the file, so it may lie on that host's own disk.
            let read = (job.worker.rank() == 0 && path.exists()).then(|| crate::stored::read(path)).transpose()?;
            let exists = job.worker.all_gather(&[u8::from(read.is_some())])?[0][0] == 1;
            match exists {
                true => open.restore(&job.worker.all_gather(&read.unwrap_or_default())?[0], progression)?,
                false => warnings.push(format!(
                    "there is no checkpoint at {} yet, so training starts from the beginning",
                    path.display()
                )),
            }
        }
        Ok(Self(Some(open).filter(|_| job.worker.rank() == 0)))
    }

    pub fn save_if_due(&mut self, state: &State, cross_validation: &Option<CrossValidation>) -> Result<()> {
        self.0
            .as_mut()
            .filter(|open| open.due <= Instant::now())
            .map_or(Ok(()), |open| open.save(state, cross_validation))
    }

    /// Saves the rounds of a run that has ended or been stopped, and passes on how it ended.
    pub fn conclude(
        &mut self,
        outcome: Result<()>,
        state: &State,
        cross_validation: &Option<CrossValidation>,
    ) -> Result<()> {
        let Some(open) = self.0.as_mut().filter(|_| !state.curve.is_empty()) else { return outcome };
        match outcome {
            Ok(()) => open.save(state, cross_validation),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Cluster | ErrorKind::Device) => {
                open.save(state, cross_validation)?;
                let (rounds, path) = (state.curve.len(), open.path.display());
                Err(Error::new(
                    error.kind(),
                    format!("{error}; {path} holds {rounds} rounds, so add --resume to go on"),
                ))
            }
            failed => failed,
        }
    }
}

impl Open<'_> {
    fn save(&mut self, state: &State, cross_validation: &Option<CrossValidation>) -> Result<()> {
        let started = Instant::now();
        let defined = |value: &f64| value.is_finite().then_some(*value);
        let checkpoint = Checkpoint {
            data: self.data.clone(),
            options: self.options.clone(),
            curve: state.curve.iter().map(defined).collect(),
            cross_validation: cross_validation.as_ref().map(|found| StoredCrossValidation {
                limits: self.limits(),
                rounds: found.rounds,
                curve: found.curve.iter().map(defined).collect(),
                metrics: found
                    .metrics
                    .iter()
                    .map(|(metric, value)| (metric.name().to_owned(), defined(value)))
                    .collect(),
            }),
            model: StoredModel::head(&self.job.data.encoding, self.job.training.learner(), self.loss)
                .with_trees(&state.ensemble),
        };
        checkpoint.store(self.path)?;
        self.due = Instant::now() + LEAST_INTERVAL.max(SAVE_SHARE * started.elapsed());
        Ok(())
    }

    fn limits(&self) -> [Option<u32>; 2] {
        [self.job.training.options.trees, self.job.training.options.patience]
    }

    /// Leaves `progression` at its start if the rounds were cross-validated under other limits. That has to be done
    /// again, from the start, and takes most of such a run's time.
    fn restore(&self, bytes: &[u8], progression: &mut Progression) -> Result<()> {
        let inherited_rounds = progression.state.ensemble.rounds();
        let (checkpoint, path) = (Checkpoint::from_bytes(bytes, self.path)?, self.path.display());
        let refuse = |cause: String| {
            Error::data(format!("{path} was made {cause}; run as before, or start afresh without --resume"))
        };
        let (model, encoding) = (checkpoint.model.restore(&path)?, &self.job.data.encoding);
        if (model.encoding.names(), &model.encoding.recipe.target().name)
            != (encoding.names(), &encoding.recipe.target().name)
        {
            return Err(refuse("with other features or another target".into()));
        }
        if checkpoint.data != self.data
            || (&model.encoding.dictionaries, &model.encoding.labels) != (&encoding.dictionaries, &encoding.labels)
        {
            return Err(refuse("from other data".into()));
        }
        let flags =
            ["learner"].into_iter().chain(self.options.keys().chain(checkpoint.options.keys()).map(String::as_str));
        for flag in flags {
            let [then, now] =
                [&checkpoint.options, &self.options].map(|options| options.get(flag).map_or("none", String::as_str));
            if then != now {
                return Err(refuse(format!("with other options: --{flag} was {then:.80} and is now {now}")));
            }
        }
        let undefined =
            |curve: Vec<Option<f64>>| curve.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect::<Vec<_>>();
        let cross_validated = defaults::cross_validates(self.job.training, self.job.data.training.found.rows);
        let whole = model.loss == self.loss
            && checkpoint.cross_validation.as_ref().is_some_and(|found| found.rounds > 0) == cross_validated;
        let state = match model.body {
            Body::Trees(ensemble) if whole && ensemble.rounds() == inherited_rounds + checkpoint.curve.len() => {
                State { ensemble, curve: undefined(checkpoint.curve) }
            }
            _ => {
                return Err(Error::new(
                    ErrorKind::Format,
                    format!("{path} is a damaged checkpoint: its parts do not fit together"),
                ));
            }
        };
        if checkpoint.cross_validation.as_ref().is_some_and(|found| found.limits != self.limits()) {
            return Ok(());
        }
        let cross_validation = checkpoint.cross_validation.map(|found| {
            let value = |name: &str| found.metrics.get(name).copied().flatten().unwrap_or(f64::NAN);
            let metrics = metrics_for(self.loss).into_iter().map(|metric| (metric, value(metric.name()))).collect();
            CrossValidation { rounds: found.rounds, curve: undefined(found.curve), metrics }
        });
        *progression = Progression { state, cross_validation };
        Ok(())
    }
}

/// The options that shape the rounds, as they were resolved. The number of rounds is not among them.
fn shaping_options(job: &Job<'_>, (loss, settings, stopping): (Loss, &Settings, Stopping)) -> BTreeMap<String, String> {
    let (training, rows) = (job.training, job.data.training.found.rows);
    let (growth, row_sample, seed, learning_rate) = match settings {
        Settings::Boost(own) => (&own.growth, Some(own.row_sample), own.seed, Some(own.learning_rate)),
        Settings::Forest(own) => (&own.growth, own.row_sample, own.seed, None),
    };
    let constrained = growth.monotone.iter().zip(job.data.encoding.names());
    let monotone: Vec<String> =
        constrained.filter_map(|(direction, name)| Some(format!("{name}:{}", (*direction)?))).collect();
    let numbers = [
        ("depth", training.options.depth.map(f64::from)),
        ("leaves", growth.leaves.map(|leaves| leaves as f64)),
        ("min-leaf-rows", Some(growth.min_leaf_rows as f64)),
        ("l1", Some(growth.l1)),
        ("l2", Some(growth.l2)),
        ("column-sample", Some(growth.column_sample)),
        ("row-sample", row_sample),
        ("learning-rate", learning_rate),
        ("bins", Some(training.options.bins.unwrap_or(256).into())),
        ("holdout", training.options.holdout.or(defaults::holdout(training, rows)).filter(|&fraction| fraction > 0.0)),
        ("folds", defaults::cross_validates(training, rows).then_some(defaults::FOLDS as f64)),
        ("quantile", if let Loss::Quantile(level) = loss { Some(level) } else { None }),
        ("huber-delta", if let Loss::Huber(delta) = loss { Some(delta) } else { None }),
        ("tweedie-power", if let Loss::Tweedie(power) = loss { Some(power) } else { None }),
    ];
    let words = [
        ("learner", training.learner().to_string()),
        ("loss", super::target::name_of(loss).to_string()),
        ("metric", stopping.metric.name().to_owned()),
        ("objective", if job.hooks.derivatives.is_some() { "given".to_owned() } else { String::new() }),
        ("seed", seed.to_string()),
        ("monotone", monotone.join(",")),
        ("balance-classes", if training.options.balance_classes { "given".to_owned() } else { String::new() }),
    ];
    let numbers = numbers.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string())));
    numbers.chain(words).filter(|(_, value)| !value.is_empty()).map(|(flag, value)| (flag.to_owned(), value)).collect()
}

/// A hash of every kept row's number and values. It is a sum over the rows, so files, threads and ranks do not show.
pub(super) fn fingerprint(job: &Job<'_>) -> Result<String> {
    let (data, worker, total) = (job.data, job.worker, AtomicU64::new(0));
    for (census, role) in [&data.training].into_iter().chain(&data.validation).zip(["training", "validation"]) {
        let (rows, stream) = (
            crate::rows::Rows::new(census, &data.encoding, paceline_table::Purpose::Fit, worker)?,
            Stream::new(0, 0, role),
        );
        let features = rows.kinds().len();
        worker.superstep("fingerprint", Cost::of(rows.rows(), features, 8 * features), || {
            (0..census.parts.len()).into_par_iter().try_for_each(|part| {
                rows.read(part, &mut |batch| {
                    let mut hashes: Vec<u64> =
                        (batch.first_row..).take(batch.rows()).map(|row| stream.bits(row)).collect();
                    for column in
                        batch.features.iter().chain([&batch.targets]).chain(&batch.weights).chain(&batch.offsets)
                    {
                        let bits =
                            column.iter().map(|value| if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() });
                        hashes.iter_mut().zip(bits).for_each(|(hash, bits)| *hash = mix(*hash ^ bits));
                    }
                    total.fetch_add(hashes.into_iter().fold(0, u64::wrapping_add), Ordering::Relaxed);
                    Ok(())
                })
            })
        })?;
    }
    Ok(format!("{:016x}", worker.all_gather(&[total.into_inner()])?.concat().into_iter().fold(0, u64::wrapping_add)))
}
