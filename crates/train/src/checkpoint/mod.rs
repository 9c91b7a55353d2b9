//! Saving a run's progress, and going on from it.

mod stored;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use paceline_files::Kind;
use paceline_job::stored::Format;
use paceline_job::{Error, ErrorKind, Message, Result, counted, message, option};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::loss::Loss;
use paceline_learn::trees::rounds::State;
use paceline_model::{Body, LossName, StoredModel};

pub use self::stored::Checkpoint;
use self::stored::{BY_NUMBER, StoredValidation, defined, undefined};
use crate::trees::{Chosen, Progression};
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
    let earlier =
        paceline_files::is_file(path)?.then(|| Checkpoint::from_bytes(&paceline_job::stored::read(path)?, path));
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
    /// For a run that saves nothing.
    pub fn none() -> Self {
        Self(None)
    }

    /// Also gives the progress that the `stored` checkpoint holds beyond the `inherited` model.
    pub fn open(fit: Fit<'a>, inherited: &Ensemble, stored: Option<Checkpoint>) -> Result<(Self, Progression)> {
        let Some(path) = fit.training.options.checkpoint.as_deref() else {
            return Ok((Self(None), Progression::default()));
        };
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
        let progression = stored.map(|stored| open.restore(stored, inherited)).transpose()?;
        Ok((Self(Some(open).filter(|_| fit.worker.rank() == 0)), progression.unwrap_or_default()))
    }

    pub fn save_if_due(&mut self, state: &State, chosen: Option<&Chosen>) -> Result<()> {
        self.0.as_mut().filter(|open| open.due <= Instant::now()).map_or(Ok(()), |open| open.save(state, chosen))
    }

    /// Saves the rounds of a run that has ended or been stopped, and passes on how it ended.
    pub fn conclude<T>(&mut self, outcome: Result<T>, state: &State, chosen: Option<&Chosen>) -> Result<T> {
        let Some(open) = self.0.as_mut().filter(|_| !state.curve.is_empty()) else { return outcome };
        // The rounds on a holdout are followed by a refit.
        open.finished =
            outcome.is_ok() && (chosen.is_some() || !matches!(open.fit.plan.validation, Validation::BeforeRefit(_)));
        match outcome {
            Ok(ended) => open.save(state, chosen).map(|()| ended),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Cluster | ErrorKind::Device) => {
                open.save(state, chosen)?;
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
    fn save(&mut self, state: &State, chosen: Option<&Chosen>) -> Result<()> {
        let (started, Fit { training, problem, .. }) = (Instant::now(), self.fit);
        let checkpoint = Checkpoint {
            finished: self.finished,
            data: self.data.clone(),
            options: self.options.clone(),
            curve: state.curve.iter().map(defined).collect(),
            cross_validation: chosen.map(|chosen| StoredValidation::of(chosen, self.limits())),
            model: StoredModel::head(&problem.dataset.encoding, training.learner(), problem.loss)
                .with_trees(&state.ensemble),
        };
        checkpoint.save(self.path)?;
        self.due = Instant::now() + LEAST_INTERVAL.max(SAVE_SHARE * started.elapsed());
        Ok(())
    }

    fn limits(&self) -> [Option<u32>; 2] {
        [self.fit.training.options.trees, self.fit.training.options.patience]
    }

    fn restore(&self, checkpoint: Checkpoint, inherited: &Ensemble) -> Result<Progression> {
        let (Fit { training, problem, plan, .. }, path) = (self.fit, self.path.display());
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
        if model.encoding.constructed != encoding.constructed {
            return Err(refuse(message!(
                "with other constructed features, as under another ",
                option("effort"),
                " or ",
                option("no-combine")
            )));
        }
        let (stored, refits) =
            (checkpoint.cross_validation.as_ref(), matches!(plan.validation, Validation::BeforeRefit(_)));
        let whole = model.loss == problem.loss
            && match stored {
                Some(stored) => stored.rounds > 0 && (refits || plan.validation == Validation::OutOfBag),
                None => !refits || plan.validation.holdout().is_some() && matches!(plan.method, Method::Boost(_)),
            };
        let state = match model.body {
            Body::Trees(ensemble) if !ensemble.trees.starts_with(&inherited.trees) => {
                return Err(refuse(message!("with another model for ", option("continue-from"))));
            }
            Body::Trees(ensemble) if whole && ensemble.rounds() == inherited.rounds() + checkpoint.curve.len() => {
                Some(State { ensemble, curve: checkpoint.curve.iter().map(undefined).collect() })
            }
            _ => return Err(Checkpoint::damaged(&path, "its parts do not fit together")),
        };
        if refits && stored.is_none() {
            return Ok(Progression { trial: state, ..Progression::default() });
        }
        // The model's own rounds hold under any limits. Validation is done again under new ones, or for its predictions.
        let needs_predictions = training.options.out_of_fold.is_some() || training.options.interval.is_some();
        let stored = stored.filter(|stored| stored.limits == self.limits() && !needs_predictions);
        Ok(Progression { model: state, trial: None, chosen: stored.map(|stored| stored.restore(self.fit)) })
    }
}

/// The options that shape the rounds, as they were resolved. The number of rounds is not among them.
fn shaping_options(fit: Fit<'_>) -> BTreeMap<String, String> {
    let (Fit { training, problem, plan, .. }, order) = (fit, &fit.problem.dataset.order);
    let loss = problem.loss;
    let (params, row_sample, learning_rate) = match &plan.method {
        Method::Boost(boost) => (&boost.params, Some(boost.row_sample), Some(boost.learning_rate)),
        Method::Forest(forest) => (&forest.params, forest.row_sample, None),
        Method::ElasticNet(_) | Method::Descent(_) => unreachable!("only trees have checkpoints"),
    };
    let constrained = params.monotone.iter().zip(problem.dataset.encoding.names());
    let monotone: Vec<String> =
        constrained.filter_map(|(direction, name)| Some(format!("{name}:{}", (*direction)?))).collect();
    let level =
        |output| if let Loss::Quantile(level) = loss.of_output(output) { Some(level.to_string()) } else { None };
    let quantiles: Vec<String> = (0..loss.outputs()).filter_map(level).collect();
    let numbers = [
        ("depth", training.options.depth.map(f64::from)),
        ("leaves", params.leaves.map(|leaves| leaves as f64)),
        ("min-leaf-rows", Some(params.min_leaf_rows as f64)),
        ("l1", Some(params.l1)),
        ("l2", Some(params.l2)),
        ("column-sample", Some(params.column_sample)),
        ("tree-column-sample", training.options.tree_column_sample),
        ("row-sample-rounds", training.options.row_sample_rounds.map(f64::from)),
        ("min-gain", training.options.min_gain),
        ("min-leaf-weight", training.options.min_leaf_weight),
        ("ndcg-at", if let Loss::Rank(cutoff) = loss { cutoff.map(f64::from) } else { None }),
        ("thresholds", params.thresholds.map(|most| most as f64)),
        ("row-sample", row_sample),
        ("gradient-sample", plan.method.gradient_sample()),
        ("learning-rate", learning_rate),
        ("bins", Some(plan.bins.most_bins as f64)),
        ("holdout", plan.validation.holdout()),
        ("folds", plan.validation.folds().map(|folds| folds as f64)),
        ("huber-delta", if let Loss::Huber(delta) = loss { Some(delta) } else { None }),
        ("tweedie-power", if let Loss::Tweedie(power) = loss { Some(power) } else { None }),
    ];
    let words = [
        ("learner", training.learner().to_string()),
        ("loss", LossName::from(loss).to_string()),
        ("metric", fit.metric_name().to_owned()),
        ("split", if training.splits_by_number { BY_NUMBER } else { "" }.to_owned()),
        ("time", order.times.as_ref().map(|times| times.name.clone()).unwrap_or_default()),
        ("group", order.groups.as_ref().map(|groups| groups.name.clone()).unwrap_or_default()),
        ("objective", if training.hooks.objective.is_some() { "given".to_owned() } else { String::new() }),
        ("leaf-values", if plan.method.has_vector_leaves() { "vector".to_owned() } else { String::new() }),
        ("seed", plan.seed.to_string()),
        ("quantile", quantiles.join(",")),
        ("interactions", training.options.interactions.join("; ")),
        ("monotone", monotone.join(",")),
        ("balance-classes", if training.options.balance_classes { "given".to_owned() } else { String::new() }),
    ];
    let numbers = numbers.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string())));
    numbers.chain(words).filter(|(_, value)| !value.is_empty()).map(|(flag, value)| (flag.to_owned(), value)).collect()
}
