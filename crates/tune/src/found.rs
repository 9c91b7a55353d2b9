//! What a search found.

use paceline_message::{Message, message, option};

use crate::verdict::effects;
use crate::{Contender, Effect, Goal, Space, Status, Strategy, Trial};

/// What a search found.
#[derive(Debug, Clone)]
pub struct Found {
    /// What was sought.
    pub goal: Goal,
    /// How.
    pub strategy: Strategy,
    /// In the order in which they ended.
    pub trials: Vec<Trial>,
    /// The winner, and then the others that were measured again. Empty if no trial succeeded.
    pub contenders: Vec<Contender>,
    /// The number of the trial that had the setting to beat.
    pub baseline_trial: Option<usize>,
    /// Whether measuring again is known to give the same values.
    pub is_exact: bool,
    /// How many trials came from the journal.
    pub resumed: usize,
    /// Whether every setting was tried.
    pub exhausted: bool,
    /// One for each parameter.
    pub effects: Vec<Effect>,
    /// What the user should know.
    pub warnings: Vec<Message>,
}

impl Found {
    pub(crate) fn new(goal: &Goal, strategy: Strategy) -> Self {
        Self {
            goal: goal.clone(),
            strategy,
            trials: Vec::new(),
            contenders: Vec::new(),
            baseline_trial: None,
            is_exact: false,
            resumed: 0,
            exhausted: false,
            effects: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The winner, if any trial succeeded.
    pub fn best(&self) -> Option<&Contender> {
        self.contenders.first()
    }

    /// The objective's unit, which may be empty.
    pub fn unit(&self) -> &str {
        self.trials.iter().find_map(|trial| trial.outcome.units.get(&self.goal.objective)).map_or("", String::as_str)
    }

    /// The value of the setting that was to be beaten: from its repeats if it has any.
    pub fn baseline(&self) -> Option<f64> {
        let repeated = self.repeated_baseline().map(|finalist| finalist.value);
        repeated.or(self.trials.get(self.baseline_trial? - 1)?.outcome.value)
    }

    /// Whether the winner is better than the baseline by more than the noise. `None` where that is not known.
    pub fn beats_baseline(&self) -> Option<bool> {
        let (best, baseline) = (self.best()?, self.baseline_trial?);
        match self.trials[baseline - 1].outcome.valid() {
            None => Some(true),
            Some(_) if best.trial == baseline || self.baseline() == Some(best.value) => Some(false),
            Some(_) if self.is_exact => Some(true),
            Some(_) => self.repeated_baseline()?.worse,
        }
    }

    /// Why there is no winner.
    pub fn failure(&self) -> Option<Message> {
        let cause = match self.trials.iter().any(|trial| trial.outcome.status == Status::OverLimit) {
            true => message!("none was within the limits; loosen them, or raise ", option("budget")),
            false => {
                message!("the first failed because ", self.trials.first().map_or("", |trial| &trial.outcome.note))
            }
        };
        self.best().is_none().then(|| message!("no trial succeeded: ", cause))
    }

    /// With a winner, even if none was confirmed, and the parameters' effects.
    pub(crate) fn concluded(mut self, space: &Space) -> Self {
        if self.contenders.is_empty() {
            self.contenders.extend(self.leaders().into_iter().take(1));
        }
        Self { effects: effects(space, &self.goal, &self.trials), ..self }
    }

    pub(crate) fn best_value(&self) -> Option<f64> {
        let values = self.trials.iter().filter_map(|trial| trial.outcome.valid());
        values.min_by(|a, b| self.goal.cost(*a).total_cmp(&self.goal.cost(*b)))
    }

    /// The valid trials from the best. The earliest wins a tie.
    pub(crate) fn leaders(&self) -> Vec<Contender> {
        let contender = |(trial, measured): (usize, &Trial)| {
            Some(Contender {
                trial,
                parameters: measured.parameters.clone(),
                value: measured.outcome.valid()?,
                values: Vec::new(),
                worse: None,
            })
        };
        let mut leaders: Vec<Contender> = (1..).zip(&self.trials).filter_map(contender).collect();
        leaders.sort_by(|a, b| self.goal.cost(a.value).total_cmp(&self.goal.cost(b.value)));
        leaders
    }

    fn repeated_baseline(&self) -> Option<&Contender> {
        self.contenders.iter().find(|finalist| Some(finalist.trial) == self.baseline_trial)
    }
}
