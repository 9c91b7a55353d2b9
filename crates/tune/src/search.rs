//! A whole search: the trials, the repeats that confirm the winner, and the journal of both.

use std::collections::VecDeque;
use std::path::PathBuf;

use paceline_message::{Message, message, option};
use paceline_runtime::{Cancel, Progress};

use crate::journal::{Entry, Header, Journal, recall};
use crate::verdict::{differ, effects, median};
use crate::{Contender, Effect, Error, Goal, Parameters, Result, Space, Status, Strategy, Target, Trial, Tuner};

/// How many of the best trials are measured again, beside the baseline.
const FINALISTS: usize = 3;
const MOST_TRIALS: usize = 1_000_000;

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
    /// The file to record in, and to resume from if it exists.
    pub journal: Option<PathBuf>,
    /// Other jobs' journals or tables.
    pub learn_from: Vec<PathBuf>,
    /// Stops the search.
    pub cancel: Cancel,
    /// Hears of each trial before it starts.
    pub progress: Option<&'a (dyn Fn(Progress<'_>) + Sync)>,
}

/// What a search found.
#[derive(Debug, Clone)]
pub struct Found {
    /// What was sought.
    pub goal: Goal,
    /// How.
    pub strategy: Strategy,
    /// In the order in which they ran.
    pub trials: Vec<Trial>,
    /// The winner, and then the others that were measured again. Empty if no trial succeeded.
    pub contenders: Vec<Contender>,
    /// Whether the first trial is the setting that was to be beaten.
    pub has_baseline: bool,
    /// How many trials came from the journal.
    pub resumed: usize,
    /// Whether every setting was tried.
    pub exhausted: bool,
    /// One for each parameter.
    pub effects: Vec<Effect>,
    /// What the user should know.
    pub warnings: Vec<Message>,
}

struct Running<'a> {
    search: &'a Search<'a>,
    target: &'a mut dyn Target,
    journal: &'a mut Journal,
    found: &'a mut Found,
}

impl Search<'_> {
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
        let mut found = Found {
            goal: goal.clone(),
            strategy: self.strategy,
            trials: Vec::new(),
            contenders: Vec::new(),
            has_baseline: false,
            resumed: 0,
            exhausted: false,
            effects: Vec::new(),
            warnings: Vec::new(),
        };
        let ending = self.fill(space, target, journal, &mut found);
        if found.contenders.is_empty() {
            found.contenders.extend(found.leaders().into_iter().take(1));
        }
        found.effects = effects(space, goal, &found.trials);
        let ending = match (ending, &self.journal) {
            (Err(Error::Cancelled(_)), Some(path)) => {
                let (count, path) = (found.trials.len(), path.display());
                Err(Error::Cancelled(format!("; {path} holds {count} trials, and the same command goes on from there")))
            }
            (ending, _) => ending,
        };
        (found, ending)
    }

    pub(crate) fn header(&self, space: &Space, goal: &Goal, target: &dyn Target) -> Header {
        Header {
            goal: goal.clone(),
            strategy: self.strategy.to_string(),
            seed: self.seed,
            space: space.description.clone(),
            target: target.identity(),
            baseline: target.baseline().or_else(|| space.defaults()),
        }
    }

    fn fill(&self, space: &Space, target: &mut dyn Target, journal: &mut Journal, found: &mut Found) -> Result<()> {
        if !(1..=MOST_TRIALS).contains(&self.budget) {
            return Err(Error::Usage(message!(
                option("budget"),
                " must be from 1 to {MOST_TRIALS}, not ",
                self.budget.to_string()
            )));
        }
        let goal = &found.goal.clone();
        let mut tuner = Tuner::new(space, goal, self.strategy, self.seed);
        let others = self.learn_from.iter().map(|path| recall(path, goal)).collect::<Result<Vec<_>>>()?;
        found.warnings = tuner.learn(&others)?;
        let (baseline, entries) = journal.begin(self.header(space, goal, target))?;
        let (repeats, earlier): (Vec<Entry>, Vec<Entry>) = entries.into_iter().partition(|entry| entry.repeat);
        found.trials.extend(earlier.into_iter().map(|entry| entry.measured));
        found.trials.iter().for_each(|trial| tuner.tell(&trial.parameters, &trial.outcome));
        (found.resumed, found.has_baseline) = (found.trials.len(), baseline.is_some());

        let mut running = Running { search: self, target, journal, found };
        let mut best = running.found.leaders().first().map(|leader| leader.value);
        while running.found.trials.len() < self.budget {
            let number = running.found.trials.len() + 1;
            let next = baseline.clone().filter(|_| number == 1).map_or_else(|| tuner.ask(), |given| Ok(Some(given)))?;
            let Some(parameters) = next else {
                running.found.exhausted = true;
                running.found.warnings.push(format!("the space is exhausted after {} trials", number - 1).into());
                break;
            };
            self.report("tuning", number - 1, self.budget, best.map(|best| (goal.objective.as_str(), best)));
            let trial = running.measure(number, false, parameters, best)?;
            tuner.tell(&trial.parameters, &trial.outcome);
            best = best.into_iter().chain(trial.outcome.valid()).min_by(|a, b| goal.cost(*a).total_cmp(&goal.cost(*b)));
            running.found.trials.push(trial);
        }
        let count = running.found.trials.len();
        running
            .confirm(repeats.into_iter().filter(|entry| entry.trial == count).map(|entry| entry.measured).collect())?;

        let is_broken =
            |trial: &&Trial| matches!(trial.outcome.status, Status::Failed | Status::Silent | Status::Timeout);
        if let Some(first) = found.trials.iter().find(is_broken) {
            let broken = found.trials.iter().filter(is_broken).count();
            found.warnings.push(
                format!("{broken} of {count} trials gave no value; the first because {}", first.outcome.note).into(),
            );
        }
        Ok(())
    }

    fn report(&self, stage: &str, done: usize, total: usize, metric: Option<(&str, f64)>) {
        self.progress.iter().for_each(|show| show(Progress { stage, done: done as u64, total: total as u64, metric }));
    }
}

impl Running<'_> {
    fn measure(&mut self, trial: usize, repeat: bool, parameters: Parameters, best: Option<f64>) -> Result<Trial> {
        if self.search.cancel.is_cancelled() {
            return Err(Error::Cancelled(String::new()));
        }
        let outcome = self.found.goal.judge(self.target.measure(&parameters, best)?);
        let entry = Entry { trial, repeat, measured: Trial { parameters, outcome } };
        self.journal.write(&entry)?;
        Ok(entry.measured)
    }

    /// Measures the finalists in turns, so that a drifting machine treats them alike. One that fails is out.
    fn confirm(&mut self, mut recorded: VecDeque<Trial>) -> Result<()> {
        let (leaders, count, rounds) = (self.found.leaders(), self.found.trials.len(), self.search.repeats);
        if rounds == 0 || !self.target.is_noisy() || leaders.is_empty() {
            return Ok(());
        }
        let is_final = |(place, finalist): &(usize, Contender)| {
            *place < FINALISTS || (finalist.trial == 1 && self.found.has_baseline)
        };
        let mut contenders: Vec<Contender> =
            leaders.into_iter().enumerate().filter(is_final).map(|(_, finalist)| finalist).collect();
        for round in 0..rounds {
            self.search.report("confirming", round, rounds, None);
            let mut survivors = Vec::new();
            for mut contender in contenders {
                let again = match recorded.pop_front().filter(|trial| trial.parameters == contender.parameters) {
                    Some(trial) => trial,
                    None => self.measure(count, true, contender.parameters.clone(), None)?,
                };
                let Some(value) = again.outcome.valid() else {
                    let (number, status) = (contender.trial, again.outcome.status);
                    self.found
                        .warnings
                        .push(format!("trial {number} did not hold when it was repeated: {status}").into());
                    continue;
                };
                contender.values.push(value);
                survivors.push(contender);
            }
            contenders = survivors;
            // The same digits again show that there is no noise.
            if contenders.iter().all(|finalist| finalist.values == [finalist.value]) {
                break;
            }
        }
        if contenders.is_empty() {
            self.found.warnings.push("no finalist could be confirmed, so the best trial is given as it was".into());
        }
        let goal = &self.found.goal;
        contenders.iter_mut().for_each(|finalist| finalist.value = median(&finalist.values).unwrap_or(finalist.value));
        contenders.sort_by(|a, b| goal.cost(a.value).total_cmp(&goal.cost(b.value)));
        if let Some((winner, others)) = contenders.split_first_mut() {
            others.iter_mut().for_each(|finalist| finalist.worse = differ(&finalist.values, &winner.values));
        }
        self.found.contenders = contenders;
        Ok(())
    }
}

impl Found {
    /// The winner, if any trial succeeded.
    pub fn best(&self) -> Option<&Contender> {
        self.contenders.first()
    }

    /// The value of the setting that was to be beaten: from its repeats if it has any.
    pub fn baseline(&self) -> Option<f64> {
        let repeated = self.contenders.iter().find(|finalist| finalist.trial == 1).map(|finalist| finalist.value);
        repeated.or(self.trials.first()?.outcome.value).filter(|_| self.has_baseline)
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

    /// The valid trials from the best. The earliest wins a tie.
    fn leaders(&self) -> Vec<Contender> {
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
}
