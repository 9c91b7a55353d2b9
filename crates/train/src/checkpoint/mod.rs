//! Saving a run's progress, and going on from it.

mod stored;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use paceline_files::Kind;
use paceline_job::stored::Format;
use paceline_job::{Error, ErrorKind, Message, Result, counted, message, option};
use paceline_learn::loss::Loss;
use paceline_learn::trees::boost::CrossValidation;
use paceline_learn::trees::rounds::State;
use paceline_model::{Body, LossName, StoredModel, metrics_for};

use self::stored::{Checkpoint, StoredCrossValidation};
use crate::trees::Progression;
use crate::{Fit, Method, Validation};

/// Saves are at least this far apart, and so far that they take at most one part in `SAVE_SHARE` of the time.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_SHARE: u32 = 20;

/// Fails, before any data is read, if a run could not write its checkpoint, or would lose another's progress by it.
pub fn check_checkpoint(path: &Path, resumes: bool) -> Result<()> {
    paceline_files::check_writable(path)?;
    if resumes {
        return Ok(());
    }
    paceline_files::check_replaceable(path, Kind::Stored(Checkpoint::NOUN))?;
    let earlier = path.is_file().then(|| Checkpoint::from_bytes(&paceline_job::stored::read(path)?, path));
    match earlier {
        Some(Ok(Checkpoint { finished: false, curve, .. })) => Err(Error::usage(message!(
            format!(
                "{} holds {} of a run that has not finished; add ",
                path.display(),
                counted(curve.len() as u64, "round")
            ),
            option("resume"),
            " to go on from it, or delete it to start afresh"
        ))),
        _ => Ok(()),
    }
}

/// A run's checkpoint file, if it has one.
pub struct Checkpoints<'a>(Option<Open<'a>>);

struct Open<'a> {
    fit: Fit<'a>,
    path: &'a Path,
    data: String,
    options: BTreeMap<String, String>,
    due: Instant,
    finished: bool,
}

impl<'a> Checkpoints<'a> {
    /// When resuming, replaces `progression` with the checkpoint's.
    pub fn open(fit: Fit<'a>, progression: &mut Progression, warnings: &mut Vec<Message>) -> Result<Self> {
        let Some(path) = fit.training.options.checkpoint.as_deref() else { return Ok(Self(None)) };
        let mut options = shaping_options(fit);
        if fit.training.options.continue_from.is_some() {
            options.insert("continue-from".into(), "given".into());
        }
        let open = Open {
            fit,
            path,
            data: fit.problem.dataset.fingerprint(fit.worker)?,
            options,
            due: Instant::now(),
            finished: false,
        };
        if fit.training.options.resume {
            // Only the first rank needs the file, so it may lie on that host's own disk.
            let read =
                (fit.worker.rank() == 0 && path.exists()).then(|| paceline_job::stored::read(path)).transpose()?;
            let exists = fit.worker.all_gather(&[u8::from(read.is_some())])?[0][0] == 1;
            match exists {
                true => open.restore(&fit.worker.all_gather(&read.unwrap_or_default())?[0], progression)?,
                false => warnings.push(
                    format!("there is no checkpoint at {} yet, so training starts from the beginning", path.display())
                        .into(),
                ),
            }
        }
        Ok(Self(Some(open).filter(|_| fit.worker.rank() == 0)))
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
        open.finished = outcome.is_ok();
        match outcome {
            Ok(()) => open.save(state, cross_validation),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Cluster | ErrorKind::Device) => {
                open.save(state, cross_validation)?;
                let (rounds, path) = (state.curve.len(), open.path.display());
                Err(Error::new(
                    error.kind(),
                    message!(error.message(), "; {path} holds {rounds} rounds, so add ", option("resume"), " to go on"),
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
            finished: self.finished,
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
            model: StoredModel::head(
                &self.fit.problem.dataset.encoding,
                self.fit.training.learner(),
                self.fit.problem.loss,
            )
            .with_trees(&state.ensemble),
        };
        checkpoint.save(self.path)?;
        self.due = Instant::now() + LEAST_INTERVAL.max(SAVE_SHARE * started.elapsed());
        Ok(())
    }

    fn limits(&self) -> [Option<u32>; 2] {
        [self.fit.training.options.trees, self.fit.training.options.patience]
    }

    /// Leaves `progression` at its start if the rounds were cross-validated under other limits. That has to be done
    /// again, from the start, and takes most of such a run's time.
    fn restore(&self, bytes: &[u8], progression: &mut Progression) -> Result<()> {
        let inherited_rounds = progression.state.ensemble.rounds();
        let (checkpoint, path) = (Checkpoint::from_bytes(bytes, self.path)?, self.path.display());
        let refuse = |cause: Message| {
            Error::data(message!("{path} was made ", cause, "; run as before, or delete it to start afresh"))
        };
        let (model, encoding) = (checkpoint.model.restore(&path)?, &self.fit.problem.dataset.encoding);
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
            // A model that is continued is known by its trees, below.
            if then != now && (flag != "continue-from" || [then, now].contains(&"none")) {
                return Err(refuse(message!("with other options: ", option(flag), " was {then:.80} and is now {now}")));
            }
        }
        let undefined =
            |curve: Vec<Option<f64>>| curve.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect::<Vec<_>>();
        let cross_validated = matches!(self.fit.plan.validation, Validation::Folds(_));
        let whole = model.loss == self.fit.problem.loss
            && checkpoint.cross_validation.as_ref().is_some_and(|found| found.rounds > 0) == cross_validated;
        let state = match model.body {
            Body::Trees(ensemble) if !ensemble.trees.starts_with(&progression.state.ensemble.trees) => {
                return Err(refuse(message!("with another model for ", option("continue-from"))));
            }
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
            let metrics =
                metrics_for(self.fit.problem.loss).into_iter().map(|metric| (metric, value(metric.name()))).collect();
            CrossValidation { rounds: found.rounds, curve: undefined(found.curve), metrics }
        });
        *progression = Progression { state, cross_validation };
        Ok(())
    }
}

/// The options that shape the rounds, as they were resolved. The number of rounds is not among them.
fn shaping_options(Fit { training, problem, plan, .. }: Fit<'_>) -> BTreeMap<String, String> {
    let loss = problem.loss;
    let (params, row_sample, learning_rate) = match &plan.method {
        Method::Boost(boost) => (&boost.params, Some(boost.row_sample), Some(boost.learning_rate)),
        Method::Forest(forest) => (&forest.params, forest.row_sample, None),
        Method::ElasticNet(_) | Method::Descent(_) => unreachable!("only trees have checkpoints"),
    };
    let constrained = params.monotone.iter().zip(problem.dataset.encoding.names());
    let monotone: Vec<String> =
        constrained.filter_map(|(direction, name)| Some(format!("{name}:{}", (*direction)?))).collect();
    let numbers = [
        ("depth", training.options.depth.map(f64::from)),
        ("leaves", params.leaves.map(|leaves| leaves as f64)),
        ("min-leaf-rows", Some(params.min_leaf_rows as f64)),
        ("l1", Some(params.l1)),
        ("l2", Some(params.l2)),
        ("column-sample", Some(params.column_sample)),
        ("row-sample", row_sample),
        ("gradient-sample", plan.method.gradient_sample()),
        ("learning-rate", learning_rate),
        ("bins", Some(plan.bins.most_bins as f64)),
        ("holdout", if let Validation::Holdout(share) = plan.validation { Some(share) } else { None }),
        ("folds", if let Validation::Folds(folds) = plan.validation { Some(folds as f64) } else { None }),
        ("quantile", if let Loss::Quantile(level) = loss { Some(level) } else { None }),
        ("huber-delta", if let Loss::Huber(delta) = loss { Some(delta) } else { None }),
        ("tweedie-power", if let Loss::Tweedie(power) = loss { Some(power) } else { None }),
    ];
    let words = [
        ("learner", training.learner().to_string()),
        ("loss", LossName::from(loss).to_string()),
        ("metric", plan.stopping.metric.name().to_owned()),
        ("objective", if training.hooks.objective.is_some() { "given".to_owned() } else { String::new() }),
        ("leaf-values", if plan.method.has_vector_leaves() { "vector".to_owned() } else { String::new() }),
        ("seed", plan.seed.to_string()),
        ("monotone", monotone.join(",")),
        ("balance-classes", if training.options.balance_classes { "given".to_owned() } else { String::new() }),
    ];
    let numbers = numbers.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string())));
    numbers.chain(words).filter(|(_, value)| !value.is_empty()).map(|(flag, value)| (flag.to_owned(), value)).collect()
}
