//! `train --tune`: a search over the tree learners' options, on rows that are binned once.

use paceline_data::Scheme;
use paceline_job::{Error, ErrorKind, Message, Result, message, option, some_of};
use paceline_model::Learner;
use paceline_runtime::Progress;
use paceline_tune::{Goal, Outcome, Parameters, Search, Space, Spec, Status, Target, Tuned, spelled};
use serde_json::{Value, json};

use crate::validation::SMALL_HOLDOUT;
use crate::{Fit, Options, Plan, Training, Validation, trees};

/// The options that can change while the bins, the rows and the meaning of the metric stay.
const TUNABLE: [&str; 12] = [
    "trees",
    "depth",
    "leaves",
    "learning-rate",
    "l1",
    "l2",
    "min-leaf-rows",
    "row-sample",
    "column-sample",
    "tree-column-sample",
    "min-gain",
    "min-leaf-weight",
];

struct Trials<'a> {
    fit: Fit<'a>,
    /// A hash of the rows and the fixed options, if there is a journal to check it against.
    identity: Value,
    /// Those of binning come from the first trial alone.
    warnings: Vec<Message>,
}

/// The search, and the training with its best options. The first trial is of the options as they were given.
pub fn search(fit: Fit<'_>, warnings: &mut Vec<Message>) -> Result<Option<(Tuned, Training)>> {
    let (options, rows, worker) = (&fit.training.options, fit.problem.rows(), fit.worker);
    let Some(budget) = options.tune else { return Ok(None) };
    if options.tune_journal.is_some() && worker.ranks() > 1 {
        return Err(Error::usage(message!(option("tune-journal"), " needs a single rank")));
    }
    let (space, seed, metric) = (space(fit.training, rows)?, fit.plan.seed, fit.plan.stopping.metric);
    if rows < 20 {
        return Err(Error::data(message!(
            option("tune"),
            " cannot tell settings apart on {rows} rows; it needs at least 20"
        )));
    }
    let identity = match options.tune_journal {
        Some(_) => json!({"data": fit.problem.dataset.fingerprint(worker)?, "options": fixed_options_hash(options)}),
        None => Value::Null,
    };
    let mut trials = Trials { fit, identity, warnings: Vec::new() };

    let goal = Goal::new(fit.metric_name(), metric.improves(1.0, 0.0));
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
    let training = with(fit.training, &best.parameters)?;
    Ok(Some((Tuned(found), training)))
}

/// Journals hold this hash, so an option that came after the first release counts only where it is given.
fn fixed_options_hash(options: &Options) -> String {
    const FIRST_RELEASE: &str = "learner features drop categorical derive filter weight balance_classes offset \
        valid_where holdout metric loss quantile huber_delta tweedie_power trees depth leaves learning_rate bins l1 l2 \
        min_leaf_rows row_sample column_sample patience monotone alpha l1_ratio folds no_standardize batch_rows momentum \
        epochs tolerance tune tune_space tune_journal seed checkpoint resume continue_from";
    let fixed = Options { tune: None, tune_journal: None, tune_space: None, ..options.clone() };
    let counts = |(name, value): &(&str, String)| {
        FIRST_RELEASE.split(' ').any(|known| known == *name) || !["None", "[]", "false"].contains(&value.as_str())
    };
    let fields: Vec<_> =
        fixed.fields().into_iter().filter(counts).map(|(name, value)| format!("{name}: {value}")).collect();
    let text = format!("Options {{ {} }}", fields.join(", "));
    format!("{:016x}", paceline_runtime::random::hash_text(&text))
}

fn with(training: &Training, parameters: &Parameters) -> Result<Training> {
    let mut training = training.clone();
    parameters.iter().try_for_each(|(name, value)| training.options.set(&name.replace('_', "-"), &spelled(value)))?;
    training.check()?;
    Ok(training)
}

/// The user's space, or else the usual options that the user has left open.
fn space(training: &Training, rows: u64) -> Result<Space> {
    let options = &training.options;
    if let Some(path) = &options.tune_space {
        let space = Spec::read(path)?.space()?;
        if let Some(name) = space.names().find(|name| !TUNABLE.contains(&name.replace('_', "-").as_str())) {
            return Err(Error::usage(message!(
                option("tune"),
                " cannot vary `{name}`; it can vary ",
                TUNABLE.join(", ")
            )));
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
        return Err(Error::usage(message!(
            "every option that ",
            option("tune"),
            " varies is given; leave out some of ",
            some_of(TUNABLE[2..9].iter())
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
        let mut training = with(self.fit.training, parameters)?;
        training.hooks.callback = None;
        let mut plan = Plan::choose(&training, self.fit.problem, self.fit.problem.rows())?;
        // A forest is measured out of the bag.
        if plan.validation == Validation::None && training.learner() == Learner::Boost {
            plan.validation = Validation::SetAside(Scheme::Holdout(SMALL_HOLDOUT));
        }
        training.options.out_of_fold = None;
        let trial = Fit { training: &training, plan: &plan, ..self.fit };
        match trees::score(trial, &mut self.warnings) {
            // A setting can make training diverge. What fails on the user's own options is the user's to hear.
            Err(error) if error.kind() == ErrorKind::Data && !parameters.is_empty() => {
                Ok(Outcome::without(Status::Failed, error.message()))
            }
            Err(error) => Err(error.into()),
            Ok(value) => Ok(Outcome::of(value)),
        }
    }
}
