//! A whole search: the trials, the repeats that confirm the winner, and the journal of both.

use std::path::PathBuf;

use paceline_message::{message, option};
use paceline_runtime::{Cancel, Progress};
use serde_json::Value;

use crate::journal::{Header, Journal};
use crate::ledger::Ledger;
use crate::pool::{Queue, drain};
use crate::verdict::{Confidence, exceeds, median};
use crate::{Contender, Error, Found, Goal, Outcome, Parameters, Result, Space, Status, Strategy, Target, Trial};

/// How many of the best trials are measured again, beside the baseline.
const FINALISTS: usize = 3;

/// How to search.
#[derive(Clone, Default)]
pub struct Search<'a> {
    /// The most trials, those in the journal included.
    pub budget: usize,
    /// How settings are chosen.
    pub strategy: Strategy,
    /// Where every random choice comes from.
    pub seed: u64,
    /// How often each finalist of a noisy target is measured again, beyond the budget.
    pub repeats: usize,
    /// How many measurements run at once; 0 means 1.
    pub parallel: usize,
    /// The file to record in, and to resume from if it exists.
    pub journal: Option<PathBuf>,
    /// Other jobs' journals or tables.
    pub learn_from: Vec<PathBuf>,
    /// Stops the search.
    pub cancel: Cancel,
    /// Hears of each trial before it starts.
    pub progress: Option<&'a (dyn Fn(Progress<'_>) + Sync)>,
}

/// The measurements of one stage: the trials, or a round of repeats.
struct Stage<'a> {
    search: &'a Search<'a>,
    ledger: &'a mut Ledger,
    journal: &'a mut Journal,
}

struct Trials<'a, 'b> {
    stage: &'a mut Stage<'b>,
    started: usize,
}

struct Repeats<'a, 'b> {
    stage: &'a mut Stage<'b>,
    due: std::vec::IntoIter<Parameters>,
    made: &'a mut Vec<Trial>,
}

impl Search<'_> {
    /// The greatest budget.
    pub const MOST_TRIALS: usize = 1_000_000;

    /// Searches until the budget or the space is used up.
    pub fn run(&self, space: &Space, goal: &Goal, target: &mut dyn Target) -> Result<Found> {
        let (found, ending) = self.attempt(space, goal, target, &mut Journal::lock(self.journal.as_deref())?);
        ending.map(|()| found)
    }

    /// The same, but it also gives what was found before an error.
    pub(crate) fn attempt(
        &self,
        space: &Space,
        goal: &Goal,
        target: &mut dyn Target,
        journal: &mut Journal,
    ) -> (Found, Result<()>) {
        let mut ledger = Ledger::new(self, space, goal);
        let header = self.header(space, goal, target.identity(), target.baseline());
        let ending = (self.check().and_then(|()| ledger.begin(self, header, journal)))
            .and_then(|()| Stage { search: self, ledger: &mut ledger, journal }.fill(target));
        let found = ledger.found.concluded(space);
        let ending = match (ending, &self.journal) {
            (Err(Error::Cancelled(_)), Some(path)) => {
                let (count, path) = (found.trials.len(), path.display());
                Err(Error::Cancelled(format!("; {path} holds {count} trials, and the same command goes on from there")))
            }
            (ending, _) => ending,
        };
        (found, ending)
    }

    pub(crate) fn header(&self, space: &Space, goal: &Goal, target: Value, baseline: Option<Parameters>) -> Header {
        Header {
            goal: goal.clone(),
            strategy: self.strategy.to_string(),
            seed: self.seed,
            space: space.description.clone(),
            target,
            baseline: baseline.or_else(|| space.defaults()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (budget, most) = (self.budget, Self::MOST_TRIALS);
        match (1..=most).contains(&budget) {
            true => Ok(()),
            false => Err(Error::Usage(message!(option("budget"), " must be from 1 to {most}, not {budget}"))),
        }
    }

    fn report(&self, stage: &str, done: usize, total: usize, metric: Option<(&str, f64)>) {
        self.progress.iter().for_each(|show| show(Progress { stage, done: done as u64, total: total as u64, metric }));
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled(String::new())) } else { Ok(()) }
    }
}

impl Queue for Trials<'_, '_> {
    fn next(&mut self) -> Result<Option<(Parameters, Option<f64>)>> {
        let Stage { search, ledger, .. } = self.stage;
        if self.started >= search.budget || ledger.found.exhausted {
            return Ok(None);
        }
        let Some(parameters) = ledger.ask()? else { return Ok(None) };
        let (found, best) = (&ledger.found, ledger.found.best_value());
        search.report("tuning", found.trials.len(), search.budget, best.map(|best| (&*found.goal.objective, best)));
        self.started += 1;
        search.check_cancelled().map(|()| Some((parameters, best)))
    }

    fn done(&mut self, parameters: Parameters, outcome: Outcome) -> Result<()> {
        self.stage.ledger.tell(parameters, outcome, self.stage.journal)
    }
}

impl Queue for Repeats<'_, '_> {
    fn next(&mut self) -> Result<Option<(Parameters, Option<f64>)>> {
        self.due.next().map(|parameters| self.stage.search.check_cancelled().map(|()| (parameters, None))).transpose()
    }

    fn done(&mut self, parameters: Parameters, outcome: Outcome) -> Result<()> {
        self.made.push(self.stage.ledger.record(Trial { parameters, outcome }, true, self.stage.journal)?);
        Ok(())
    }
}

impl Stage<'_> {
    fn fill(&mut self, target: &mut dyn Target) -> Result<()> {
        let (started, width) = (self.ledger.found.trials.len(), self.search.parallel);
        self.ledger.found.is_exact = !target.is_noisy();
        drain(&mut Trials { stage: self, started }, target, width)?;
        let count = self.ledger.found.trials.len();
        if self.ledger.found.exhausted {
            self.warn(format!("the space is exhausted after {count} trials"));
        }
        if self.search.repeats > 0 && target.is_noisy() {
            self.confirm(target)?;
        }
        let is_broken =
            |trial: &&Trial| matches!(trial.outcome.status, Status::Failed | Status::Silent | Status::Timeout);
        if let [first, others @ ..] = &Vec::from_iter(self.ledger.found.trials.iter().filter(is_broken))[..] {
            let (broken, cause) = (others.len() + 1, &first.outcome.note);
            self.warn(format!("{broken} of {count} trials gave no value; the first because {cause}"));
        }
        Ok(())
    }

    /// Measures the finalists in turns, so that a drifting machine treats them alike. One that fails is out.
    fn confirm(&mut self, target: &mut dyn Target) -> Result<()> {
        let (found, Search { repeats: rounds, parallel, .. }) = (&self.ledger.found, self.search);
        let (baseline, count) = (found.baseline_trial, found.trials.len());
        let is_final = |(place, finalist): &(usize, Contender)| *place < FINALISTS || Some(finalist.trial) == baseline;
        let mut contenders: Vec<Contender> =
            found.leaders().into_iter().enumerate().filter(is_final).map(|(_, finalist)| finalist).collect();
        if contenders.is_empty() {
            return Ok(());
        }
        let recorded = self.ledger.repeats.iter().filter(|(after, _)| *after == count);
        let mut made: Vec<Trial> = recorded.map(|(_, trial)| trial.clone()).collect();
        for round in 0..*rounds {
            self.search.report("confirming", round, *rounds, None);
            let mut due: Vec<Parameters> = contenders.iter().map(|finalist| finalist.parameters.clone()).collect();
            due.retain(|parameters| made.iter().all(|trial| trial.parameters != *parameters));
            drain(&mut Repeats { stage: self, due: due.into_iter(), made: &mut made }, target, *parallel)?;
            contenders.retain_mut(|finalist| {
                let at = made.iter().position(|trial| trial.parameters == finalist.parameters);
                let Some(again) = at.map(|at| made.remove(at).outcome) else { return true };
                if again.valid().is_none() {
                    self.warn(format!("trial {} did not hold when it was repeated: {}", finalist.trial, again.status));
                }
                finalist.values.extend(again.valid());
                again.valid().is_some()
            });
            // The same digits again show that there is no noise.
            if contenders.iter().all(|finalist| finalist.values == [finalist.value]) {
                self.ledger.found.is_exact = !contenders.is_empty();
                break;
            }
        }
        if contenders.is_empty() {
            self.warn("no finalist could be confirmed, so the best trial is given as it was".into());
        }
        let goal = &self.ledger.found.goal;
        contenders.iter_mut().for_each(|finalist| finalist.value = median(&finalist.values).unwrap_or(finalist.value));
        contenders.sort_by(|a, b| goal.cost(a.value).total_cmp(&goal.cost(b.value)));
        if let Some((winner, others)) = contenders.split_first_mut() {
            let costs = |finalist: &Contender| Vec::from_iter(finalist.values.iter().map(|&value| goal.cost(value)));
            for finalist in others {
                let is_baseline = Some(finalist.trial) == baseline;
                let confidence = if is_baseline { Confidence::BestOfSeveral } else { Confidence::OnePair };
                finalist.worse = exceeds(&costs(finalist), &costs(winner), confidence);
            }
        }
        self.ledger.found.contenders = contenders;
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        self.ledger.found.warnings.push(warning.into());
    }
}
