//! What to train, and what is wrong with that whatever the data holds.

use paceline_data::Tables;
use paceline_job::{Error, Rank, Result, message, option};
use paceline_model::{Learner, Model};
use paceline_table::{Source, check_predicate};

use crate::{Hooks, Options};

/// What to train on, and how.
#[derive(Debug, Clone)]
pub struct Training {
    /// The rows to learn from.
    pub data: Source,
    /// Other rows to validate on.
    pub valid: Option<Source>,
    /// The column to predict.
    pub target: String,
    /// The options that every front end has.
    pub options: Options,
    /// The caller's own functions.
    pub hooks: Hooks,
}

impl Training {
    /// With every option at its default.
    pub fn new(data: Source, target: impl Into<String>) -> Self {
        Self { data, valid: None, target: target.into(), options: Options::default(), hooks: Hooks::default() }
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

    /// One of its sources, with what the options state about text files.
    pub fn as_stated(&self, source: &Source) -> Result<Source> {
        let Options { encoding, missing, .. } = &self.options;
        let source = if missing.is_empty() { source.clone() } else { source.missing(missing) };
        Ok(encoding.iter().try_fold(source, |source, name| source.encoding(name))?)
    }

    /// How many ways of validating were asked for.
    pub(crate) fn validations(&self) -> usize {
        let holdout = self.options.holdout.is_some_and(|fraction| fraction > 0.0);
        usize::from(self.valid.is_some()) + usize::from(self.options.valid_where.is_some()) + usize::from(holdout)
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
        let contradictions = [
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
                self.stops_early() && options.holdout == Some(0.0) && self.validations() == 0,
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
                options.resume && options.checkpoint.is_none(),
                message!(option("resume"), " needs ", option("checkpoint")),
            ),
            (
                options.alpha.is_some() && options.folds.is_some(),
                message!(option("folds"), " chooses the penalty, so it does not apply with ", option("alpha")),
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
