//! `train --tune`: a search over the tree learners' options, on rows that are binned once.

use paceline_runtime::Progress;
use paceline_tune::{Found, Goal, Outcome, Parameters, Search, Space, Spec, Status, Target, spelled};
use serde_json::{Value, json};

use super::hooks::Hooks;
use super::{Job, MeasuredOn, Summary, Training, checkpoint, defaults, trees};
use crate::error::some_of;
use crate::options::{Learner, Options};
use crate::rows::Holdout;
use crate::{Error, ErrorKind, Model, Result};

/// The options that can change while the bins, the rows and the meaning of the metric stay.
const TUNABLE: [&str; 9] =
    ["trees", "depth", "leaves", "learning-rate", "l1", "l2", "min-leaf-rows", "row-sample", "column-sample"];

/// The share of the rows that trials hold out when training itself validates on none.
const TRIAL_HOLDOUT: f64 = 0.2;

struct Trials<'a> {
    job: Job<'a>,
    earlier: Option<&'a Model>,
    /// A hash of the rows and the fixed options, if there is a journal to check it against.
    identity: Value,
    /// Those of binning come from the first trial alone.
    warnings: Vec<String>,
}

/// The search, and the training with its best options. The first trial is of the options as they were given.
pub fn search(job: &Job<'_>, earlier: Option<&Model>, warnings: &mut Vec<String>) -> Result<Option<(Found, Training)>> {
    let (options, rows, worker) = (&job.training.options, job.data.training.found.rows, job.worker);
    let Some(budget) = options.tune else { return Ok(None) };
    if options.tune_journal.is_some() && worker.ranks() > 1 {
        return Err(Error::usage("--tune-journal needs a single rank"));
    }
    let (space, seed) = (space(job.training, rows)?, options.seed.unwrap_or(0));
    let validates = job.holdout.is_some()
        || job.data.validation.is_some()
        || job.training.learner() == Learner::Forest
        || defaults::cross_validates(job.training, rows);
    if rows < 20 {
        return Err(Error::data(format!("--tune cannot tell settings apart on {rows} rows; it needs at least 20")));
    }
    let holdout = if validates { job.holdout } else { Some(Holdout::new(seed, TRIAL_HOLDOUT)) };
    let fixed = Options { tune: None, tune_journal: None, tune_space: None, ..options.clone() };
    let identity = match options.tune_journal {
        Some(_) => {
            let fixed = format!("{fixed:?}")
                .bytes()
                .fold(0, |hash, byte| paceline_runtime::random::mix(hash ^ u64::from(byte)));
            json!({"data": checkpoint::fingerprint(job)?, "options": format!("{fixed:016x}")})
        }
        None => Value::Null,
    };
    let hooks = Hooks { after_round: None, ..job.hooks };
    let mut trials = Trials { job: Job { holdout, hooks, ..*job }, earlier, identity, warnings: Vec::new() };

    let metric = defaults::stopping(job.training, job.data, job.data.loss, true)?.metric;
    let goal = Goal::new(metric.name(), metric.improves(1.0, 0.0));
    let progress = |progress: Progress<'_>| worker.report(progress);
    let search = Search {
        budget: budget as usize,
        seed,
        journal: options.tune_journal.clone(),
        progress: Some(&progress),
        ..Search::default()
    };
    let found = search.run(&space, &goal, &mut trials)?;
    warnings.extend(trials.warnings.into_iter().chain(found.warnings.clone()));
    let best = found.best().ok_or_else(|| Error::data(found.failure().unwrap_or_default()))?;
    let training = with(job.training, &best.parameters)?;
    Ok(Some((found, training)))
}

fn with(training: &Training, parameters: &Parameters) -> Result<Training> {
    let mut training = training.clone();
    parameters.iter().try_for_each(|(name, value)| training.options.set(&name.replace('_', "-"), &spelled(value)))?;
    training.options.check()?;
    Ok(training)
}

/// The user's space, or else the usual options that the user has left open.
fn space(training: &Training, rows: u64) -> Result<Space> {
    let options = &training.options;
    if let Some(path) = &options.tune_space {
        let space = Spec::read(path)?.space()?;
        if let Some(name) = space.names().find(|name| !TUNABLE.contains(&name.replace('_', "-").as_str())) {
            return Err(Error::usage(format!("--tune cannot vary `{name}`; it can vary {}", TUNABLE.join(", "))));
        } else if options.trees.is_none()
            && space.names().any(|name| name == "trees")
            && training.learner() == Learner::Boost
        {
            return Err(Error::usage("boosting finds `trees` itself in every trial; take it out of the space"));
        }
        return Ok(space);
    }
    let is_boosting = training.learner() == Learner::Boost;
    // A fixed number of rounds may need long steps, and found rounds would take too long on tiny ones.
    let rates = json!({"low": 0.02, "high": if options.trees.is_some() { 0.5 } else { 0.2 }, "log": true});
    let has_size = options.leaves.is_some() || options.depth.is_some();
    let most_in_leaf = (rows / 10).min(if is_boosting { 300 } else { 50 });
    let all = [
        ("learning-rate", is_boosting && options.learning_rate.is_none(), rates),
        ("leaves", is_boosting && !has_size, json!({"low": 3, "high": (rows / 5).clamp(4, 511), "log": true})),
        ("min-leaf-rows", options.min_leaf_rows.is_none(), json!({"low": 1, "high": most_in_leaf.max(2), "log": true})),
        ("l2", is_boosting && options.l2.is_none(), json!({"low": 0.01, "high": 100.0, "log": true})),
        ("row-sample", is_boosting && options.row_sample.is_none(), json!({"low": 0.5, "high": 1.0, "step": 0.05})),
        ("column-sample", options.column_sample.is_none(), json!({"low": 0.1, "high": 1.0, "step": 0.05})),
    ];
    let open: Parameters =
        all.into_iter().filter(|(_, is_open, _)| *is_open).map(|(name, _, range)| (name.into(), range)).collect();
    if open.is_empty() {
        return Err(Error::usage(format!(
            "every option that --tune varies is given; leave out some of {}",
            some_of(TUNABLE[2..].iter())
        )));
    }
    Ok(Spec::of(open).space()?)
}

impl Target for Trials<'_> {
    fn identity(&self) -> Value {
        self.identity.clone()
    }

    fn baseline(&self) -> Option<Parameters> {
        Some(Parameters::new())
    }

    fn is_noisy(&self) -> bool {
        false
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> paceline_tune::Result<Outcome> {
        let (training, mut summary) = (&with(self.job.training, parameters)?, Summary::default());
        match trees::fit(&Job { training, ..self.job }, self.earlier, &mut summary, &mut self.warnings) {
            // A setting can make training diverge. What fails on the user's own options is the user's to hear.
            Err(error) if error.kind() == ErrorKind::Data && !parameters.is_empty() => {
                Ok(Outcome::without(Status::Failed, error))
            }
            Err(error) => Err(error.into()),
            Ok(_) => Ok(Outcome::of(validated(&summary).unwrap_or(f64::NAN))),
        }
    }
}

/// The watched metric at the round that was kept.
fn validated(summary: &Summary) -> Option<f64> {
    let curve = summary.curve.as_ref()?;
    match summary.measured.iter().find(|measured| measured.on == MeasuredOn::CrossValidation) {
        // The refit has more rounds than its folds had.
        Some(folds) => folds.metrics.iter().find(|(metric, _)| metric.name() == curve.metric).map(|(_, value)| *value),
        None => curve.values.get(summary.rounds?.checked_sub(1)?).copied(),
    }
}
