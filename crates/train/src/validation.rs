//! Which rows validate, and whether the model then learns from them too.

use paceline_data::Scheme;
use paceline_model::Learner;

use crate::{Effort, Problem, Training};

/// Up to this many rows, a tenth of them is too few to choose the rounds on.
const SMALL_TABLE: u64 = 20_000;

/// Up to this many rows, a fifth of them would leave an interval's coverage uncertain by half a point or more.
const CALIBRATING_TABLE: u64 = 20_000;

/// With fewer rows than this, nothing is validated unless that is asked for.
pub const TINY_TABLE: u64 = 20;

/// The usual number of folds.
pub const FOLDS: u64 = 5;

/// The shares that a large table and a small one hold out.
const LARGE_HOLDOUT: f64 = 0.1;
pub const SMALL_HOLDOUT: f64 = 0.2;

/// A holdout with fewer rows outside the commonest class, or fewer groups, gives a score that is mostly chance.
const FEWEST_MINORITY_ROWS: f64 = 250.0;
const FEWEST_GROUPS: f64 = 50.0;

/// Which rows validate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Validation {
    /// None do.
    None,
    /// A forest's rows out of the bag, unless they have copies or neighbours in it. Then a holdout does.
    OutOfBag,
    /// Those that the user named, which never train.
    Named,
    /// A share that the user set aside to measure a model whose rounds are given. It never trains.
    SetAside(Scheme),
    /// A holdout or each fold, after which the model is fitted again on all rows.
    BeforeRefit(Scheme),
}

impl Validation {
    /// What was asked for, or else what suits a table of this many `rows`.
    pub(crate) fn choose(training: &Training, problem: &Problem<'_>, rows: u64) -> Self {
        let (options, has_time) = (&training.options, problem.dataset.order.times.is_some());
        let has_interval = options.interval.is_some();
        let folds = Scheme::Folds(folds(training, problem));
        let is_thin = |held: f64| {
            problem.minority.is_some_and(|share| share * held * (rows as f64) < FEWEST_MINORITY_ROWS)
                || problem.groups.is_some_and(|groups| held * (groups as f64) < FEWEST_GROUPS)
        };
        // Folds cost five fits, and pay where a holdout would be too small to judge by.
        let most_folded = match training.effort() {
            _ if has_interval => CALIBRATING_TABLE,
            Some(Effort::Best) => 10_000,
            Some(Effort::Quick) => 1000,
            _ => 5000,
        };
        match options.holdout {
            Some(share) if share > 0.0 && training.splits_by_number => Self::SetAside(Scheme::HoldoutByNumber(share)),
            // Rows that have served to choose the rounds train after that. So do the latest, which a model can least do without.
            Some(share) if share > 0.0 && (has_time || training.stops_early()) => {
                Self::BeforeRefit(Scheme::Holdout(share))
            }
            Some(share) if share > 0.0 => Self::SetAside(Scheme::Holdout(share)),
            _ if training.validations() > 0 => Self::Named,
            // The elastic net's own search for its penalty gives each fold's score, unless the folds go forward in time.
            _ if training.finds_penalty()
                && options.out_of_fold.is_none()
                && !has_interval
                && !(has_time && options.folds.is_some()) =>
            {
                Self::None
            }
            _ if training.wants_folds() => Self::BeforeRefit(folds),
            Some(_) => Self::None,
            _ if rows < TINY_TABLE && !training.wants_score() || training.splits_by_number => Self::None,
            _ if training.learner() == Learner::Forest && !has_interval => Self::OutOfBag,
            _ if !training.stops_early() && !training.wants_score() => Self::None,
            _ if !has_time && (rows <= most_folded || is_thin(SMALL_HOLDOUT)) => Self::BeforeRefit(folds),
            _ if has_interval && rows <= 2 * CALIBRATING_TABLE => Self::BeforeRefit(Scheme::Holdout(SMALL_HOLDOUT)),
            _ if rows <= SMALL_TABLE || is_thin(LARGE_HOLDOUT) => Self::BeforeRefit(Scheme::Holdout(SMALL_HOLDOUT)),
            _ => Self::BeforeRefit(Scheme::Holdout(LARGE_HOLDOUT)),
        }
    }

    /// How the training rows are split, if they are.
    pub fn scheme(self) -> Option<Scheme> {
        if let Self::SetAside(scheme) | Self::BeforeRefit(scheme) = self { Some(scheme) } else { None }
    }

    /// The share that is held out, if one is.
    pub fn holdout(self) -> Option<f64> {
        if let Scheme::Holdout(share) | Scheme::HoldoutByNumber(share) = self.scheme()? { Some(share) } else { None }
    }

    /// The number of folds, if there are any.
    pub fn folds(self) -> Option<usize> {
        if let Scheme::Folds(count) = self.scheme()? { Some(count) } else { None }
    }
}

/// The folds that were asked for, or else the usual number if there are as many groups.
pub fn folds(training: &Training, problem: &Problem<'_>) -> usize {
    training.options.folds.map_or(problem.groups.unwrap_or(FOLDS).clamp(2, FOLDS), u64::from) as usize
}
