//! What to train, and what is wrong with that whatever the data holds.

use paceline_data::{Tables, TimeChoice};
use paceline_job::{Error, Message, Rank, Result, message, option, some_of};
use paceline_model::{Learner, LossName, Model};
use paceline_table::{Source, check_predicate};

use crate::{Effort, Hooks, Metric, Options, Quantiles};

/// What to train on, and how.
#[derive(Debug, Clone)]
pub struct Training {
    /// The rows to learn from.
    pub data: Source,
    /// Other rows to validate on.
    pub valid: Option<Source>,
    /// More rows on which each round of trees is measured, for its curves alone.
    pub evaluation_sets: Vec<Source>,
    /// The metrics of those curves, beside the one that is watched. An NDCG may have a cutoff of its own.
    pub evaluation_metrics: Vec<(Metric, Option<u32>)>,
    /// The column to predict, or several between commas.
    pub target: String,
    /// The options that every front end has.
    pub options: Options,
    /// The caller's own functions.
    pub hooks: Hooks,
    /// Set by a checkpoint of version 1, whose run kept every row and feature, and held rows out by their numbers alone.
    pub splits_by_number: bool,
}

impl Training {
    /// With every option at its default.
    pub fn new(data: Source, target: impl Into<String>) -> Self {
        Self {
            data,
            valid: None,
            evaluation_sets: Vec::new(),
            evaluation_metrics: Vec::new(),
            target: target.into(),
            options: Options::default(),
            hooks: Hooks::default(),
            splits_by_number: false,
        }
    }

    /// The kind of model.
    pub fn learner(&self) -> Learner {
        self.options.learner.unwrap_or(Learner::Boost)
    }

    /// The model to continue, if there is one.
    pub fn earlier(&self) -> Result<Option<Model>> {
        self.options.continue_from.as_deref().map(Model::load).transpose()
    }

    /// Opens its sources.
    pub fn open(&self, rank: &Rank<'_>) -> Result<Tables> {
        let training = rank.open(&self.as_stated(&self.data)?)?;
        let validation = self.valid.as_ref().map(|source| rank.open(&self.as_stated(source)?)).transpose()?;
        Ok(Tables { training, validation })
    }

    /// One of its sources, with what the options state about text files and about the columns that are used.
    pub fn as_stated(&self, source: &Source) -> Result<Source> {
        let Options { encoding, missing, .. } = &self.options;
        let source = self.narrowed(&if missing.is_empty() { source.clone() } else { source.missing(missing) });
        Ok(encoding.iter().try_fold(source, |source, name| source.encoding(name))?)
    }

    fn narrowed(&self, source: &Source) -> Source {
        let Options { features, drop, categorical, derive, filter, weight, offset, valid_where, group, time, .. } =
            &self.options;
        let lists = [features, categorical, derive].into_iter().flatten();
        let texts = lists.chain([filter, weight, offset, valid_where, group, time].into_iter().flatten());
        let mentions = texts.chain([&self.target]).map(String::as_str);
        match &self.options.continue_from {
            // Its recipe is the earlier model's.
            Some(_) => source.clone(),
            None if features.is_empty() => source.using_all_but(drop, mentions),
            None => source.using(mentions.chain(drop.iter().map(String::as_str))),
        }
    }

    /// How many ways of validating were asked for.
    pub(crate) fn validations(&self) -> usize {
        let holdout = self.options.holdout.is_some_and(|fraction| fraction > 0.0);
        usize::from(self.valid.is_some()) + usize::from(self.options.valid_where.is_some()) + usize::from(holdout)
    }

    /// Whether a name among the categories is the target's. That makes its values classes, and numbers stay numbers.
    fn is_marked_target(&self, name: &str) -> bool {
        !self.splits_by_number && name.trim().to_lowercase() == self.target.trim().to_lowercase()
    }

    /// Whether the target is marked so.
    pub(crate) fn marks_target(&self) -> bool {
        self.options.categorical.iter().any(|name| self.is_marked_target(name))
    }

    pub(crate) fn with_target_unmarked(&self) -> Self {
        let mut unmarked = self.clone();
        unmarked.options.categorical.retain(|name| !self.is_marked_target(name));
        unmarked
    }

    /// The same training on the files that do not validate, and a warning if some do. A file may be named only once.
    pub fn without_validation_files(&self) -> Result<(Self, Option<Message>)> {
        if let Some(path) = [&self.data].into_iter().chain(&self.valid).find_map(Source::repeated_file) {
            let path = path.display();
            return Err(Error::usage(message!("{path} is named twice, so its rows would count twice; name it once")));
        }
        let (data, shared) =
            self.valid.as_ref().map_or((Some(self.data.clone()), Vec::new()), |valid| self.data.without(valid));
        let Some(data) = data else {
            return Err(Error::usage(message!(
                option("valid"),
                " names every training file, which leaves none to train on"
            )));
        };
        let warning = (!shared.is_empty()).then(|| {
            let files = some_of(shared.iter().map(|path| path.display()));
            message!(option("valid"), " names {files} among the training files, so those rows only validate")
        });
        Ok((Self { data, ..self.clone() }, warning))
    }

    /// How hard to work, if boosting is left to shape itself.
    pub(crate) fn effort(&self) -> Option<Effort> {
        let is_free = self.learner() == Learner::Boost && self.options.trees.is_none() && !self.splits_by_number;
        is_free.then(|| self.options.effort.unwrap_or(Effort::Normal))
    }

    /// Whether cross-validation was asked for.
    pub(crate) fn wants_folds(&self) -> bool {
        self.options.folds.is_some() || self.options.out_of_fold.is_some()
    }

    /// Whether the elastic net has to find its penalty.
    pub(crate) fn finds_penalty(&self) -> bool {
        self.learner() == Learner::ElasticNet && self.options.alpha.is_none()
    }

    /// Whether some of the training rows may have to validate.
    pub(crate) fn may_split(&self) -> bool {
        let options = &self.options;
        let is_named = self.valid.is_some() || options.valid_where.is_some();
        let chooses = self.stops_early() || options.tune.is_some() || self.learner() == Learner::Forest;
        let is_asked = self.validations() > 0 || self.wants_folds() || self.wants_score();
        self.finds_penalty()
            || !is_named && (is_asked || chooses && options.holdout.is_none() || options.tune.is_some())
    }

    /// Whether unseen rows must be predicted: for an interval, or since a named group or time asks for a score that respects it.
    /// Ranking needs its group anyway, so there that asks for nothing.
    pub(crate) fn wants_score(&self) -> bool {
        let options = &self.options;
        let names_group = options.group.is_some() && options.loss != Some(LossName::Rank);
        options.interval.is_some() || names_group || matches!(self.time(), TimeChoice::Named(_))
    }

    pub(crate) fn time(&self) -> TimeChoice<'_> {
        match self.options.time.as_deref() {
            Some(name) if name.trim().eq_ignore_ascii_case("none") => TimeChoice::None,
            Some(name) => TimeChoice::Named(name),
            None if self.splits_by_number => TimeChoice::None,
            None => TimeChoice::Detect,
        }
    }

    /// Whether validation has to find the number of rounds.
    pub(crate) fn stops_early(&self) -> bool {
        self.learner() == Learner::Boost && (self.options.trees.is_none() || self.options.patience.is_some())
    }

    /// Refuses options that contradict each other, before any data is read.
    pub fn check(&self) -> Result<()> {
        let (options, learner) = (&self.options, self.learner());
        let named = || option("learner").with(learner);
        options.check_for(&learner.to_string(), named().into())?;
        options.quantile.as_ref().map(Quantiles::loss).transpose()?;
        let is_named = self.valid.is_some() || options.valid_where.is_some();
        let contradictions = [
            (
                options.interval.is_some() && options.holdout == Some(0.0) && !is_named && !self.wants_folds(),
                message!(
                    option("holdout").with_number(0),
                    " leaves no rows on which to calibrate ",
                    option("interval")
                ),
            ),
            (
                options.interval.is_some() && options.continue_from.is_some() && !is_named,
                message!(
                    option("interval"),
                    " needs rows that the model to continue has not seen; name them with ",
                    option("valid")
                ),
            ),
            (
                self.validations() > 1,
                message!(
                    option("valid"),
                    ", ",
                    option("valid-where"),
                    " and ",
                    option("holdout"),
                    " exclude each other; give one"
                ),
            ),
            (
                self.stops_early() && options.holdout == Some(0.0) && self.validations() == 0 && !self.wants_folds(),
                message!(
                    option("holdout").with_number(0),
                    " leaves no rows on which to choose the number of rounds; give ",
                    option("trees"),
                    " without ",
                    option("patience")
                ),
            ),
            (
                options.tune.is_none() && (options.tune_space.is_some() || options.tune_journal.is_some()),
                message!(option("tune-space"), " and ", option("tune-journal"), " need ", option("tune")),
            ),
            (
                options.tune.is_some() && options.checkpoint.is_some(),
                message!(
                    option("checkpoint"),
                    " does not apply with ",
                    option("tune"),
                    "; use ",
                    option("tune-journal"),
                    " to resume a search"
                ),
            ),
            (
                options.effort.is_some() && options.trees.is_some(),
                message!(option("effort"), " finds the number of rounds, so it does not go with ", option("trees")),
            ),
            (
                options.resume && options.checkpoint.is_none(),
                message!(option("resume"), " needs ", option("checkpoint")),
            ),
            (
                self.validations() > 0
                    && (options.out_of_fold.is_some() || options.folds.is_some() && !self.finds_penalty()),
                message!(
                    option(if options.folds.is_some() { "folds" } else { "out-of-fold" }),
                    " cross-validates, so it does not go with ",
                    option("valid"),
                    ", ",
                    option("valid-where"),
                    " or ",
                    option("holdout")
                ),
            ),
            (
                matches!(self.time(), TimeChoice::Named(_)) && !self.may_split(),
                message!(
                    option("time"),
                    " picks the rows that validate, but ",
                    option(if self.valid.is_some() { "valid" } else { "valid-where" }),
                    " names them"
                ),
            ),
            (
                self.hooks.metric.is_some()
                    && (options.metric.is_some() || !matches!(learner, Learner::Boost | Learner::Forest)),
                message!("a custom metric stands in for ", option("metric"), ", and only for boost and forest"),
            ),
            (
                self.hooks.objective.is_some() && learner != Learner::Boost,
                message!("a custom loss does not apply to ", named(), ", only to boost"),
            ),
            (
                self.hooks.callback.is_some() && !matches!(learner, Learner::Boost | Learner::Forest),
                message!("a callback does not apply to ", named(), ", only to boost and forest"),
            ),
        ];
        if let Some((_, message)) = contradictions.into_iter().find(|(holds, _)| *holds) {
            return Err(Error::usage(message));
        }
        Ok([&options.filter, &options.valid_where].into_iter().flatten().try_for_each(|text| check_predicate(text))?)
    }
}
