//! A search whose caller runs the trials.

use paceline_job::Context;
use paceline_tune::{Dialogue, Outcome, Status};

use super::{RUST_FUNCTION, Space, Tune};
use crate::{Answer, Parameters, Result, Tuned};

/// Gives settings to try and hears how they did, any number at once and in any order.
///
/// It has no budget unless [`Tune::budget`] gives one, and repeats nothing. With a [`Tune::journal`], a new one goes on from
/// the trials that were told.
///
/// ```
/// use paceline::{Search, Space, Tune};
///
/// let mut search = Search::new(&Space::from_toml("[parameters]\nx = { low = -10, high = 10 }")?, &Tune::new())?;
/// while let Some(setting) = search.ask()? {
///     search.tell(&setting, (setting["x"].as_f64().unwrap() - 3.0).powi(2))?;
/// }
/// assert_eq!(search.tuned().best().unwrap().0["x"], 3);
/// # Ok::<(), paceline::Error>(())
/// ```
pub struct Search(Dialogue);

impl Search {
    /// Begins a search, or resumes its journal.
    pub fn new(space: &Space, tune: &Tune) -> Result<Self> {
        Self::named(RUST_FUNCTION, space, tune)
    }

    /// The same. A journal resumes only under the `identity` that began it.
    #[doc(hidden)]
    pub fn named(identity: &str, Space(spec): &Space, Tune(options): &Tune) -> Result<Self> {
        let budget = options.budget.map_or(paceline_tune::Search::MOST_TRIALS, |budget| budget as usize);
        let search = paceline_tune::Search { budget, ..options.search(0, &Context::default()) };
        Ok(Self(Dialogue::new(&search, spec.space()?, &options.goal_of_function(spec)?, identity.into())?))
    }

    /// The next setting, which keeps away from those that are pending. `None` once the budget or the space is used up.
    pub fn ask(&mut self) -> Result<Option<Parameters>> {
        Ok(self.0.ask()?)
    }

    /// Records the value of any setting in the space. One that is not finite fails the trial.
    pub fn tell(&mut self, setting: &Parameters, value: f64) -> Result<()> {
        Ok(self.0.tell(setting.clone(), Outcome::of(value))?)
    }

    /// Records that a setting gave no value.
    pub fn fail(&mut self, setting: &Parameters, cause: &str) -> Result<()> {
        Ok(self.0.tell(setting.clone(), Outcome::without(Status::Failed, cause))?)
    }

    /// The settings that were asked for and not yet told.
    pub fn pending(&self) -> &[Parameters] {
        self.0.pending()
    }

    /// The trials so far, and the best.
    pub fn tuned(&self) -> Tuned {
        Tuned(self.0.found())
    }

    /// The same as `paceline tune` shows them.
    pub fn answer(&self) -> Answer {
        Answer::of_tuning("a function".into(), self.tuned())
    }
}

impl std::fmt::Debug for Search {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Search").field("pending", &self.pending()).finish_non_exhaustive()
    }
}
