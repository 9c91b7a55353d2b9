//! A search between its trials: what has been asked, what has been told, and the journal of the latter.

use crate::journal::{Entry, Header, Journal, recall};
use crate::units::Units;
use crate::{Found, Goal, Outcome, Parameters, Result, Search, Space, Trial, Tuner};

/// Trials are numbered in the order in which they end.
pub struct Ledger {
    pub found: Found,
    /// The finalists' repeats that the journal holds, each with the number of trials before it.
    pub repeats: Vec<(usize, Trial)>,
    tuner: Tuner,
    baseline: Option<Parameters>,
    is_baseline_due: bool,
    units: Units,
}

impl Ledger {
    pub fn new(search: &Search<'_>, space: &Space, goal: &Goal) -> Self {
        Self {
            found: Found::new(goal, search.strategy),
            repeats: Vec::new(),
            tuner: Tuner::new(space, goal, search.strategy, search.seed),
            baseline: None,
            is_baseline_due: false,
            units: Units::default(),
        }
    }

    /// Learns from other jobs, and takes in the journal's trials.
    pub fn begin(&mut self, search: &Search<'_>, header: Header, journal: &mut Journal) -> Result<()> {
        let others = search.learn_from.iter().map(|path| recall(path, &self.found.goal));
        self.found.warnings = self.tuner.learn(&others.collect::<Result<Vec<_>>>()?)?;
        let (baseline, entries) = journal.begin(header)?;
        (self.is_baseline_due, self.baseline) = (baseline.is_some(), baseline);
        self.catch_up(entries);
        self.found.resumed = self.found.trials.len();
        Ok(())
    }

    /// Takes in those of a journal's entries that are new.
    pub fn catch_up(&mut self, entries: Vec<Entry>) {
        self.repeats.clear();
        for Entry { trial, repeat, measured } in entries {
            self.units.recall(&measured.outcome);
            if repeat {
                self.repeats.push((trial, measured));
            } else if trial > self.found.trials.len() {
                self.hear(measured);
            }
        }
    }

    /// The baseline, and then the strategy's choices. None is given twice.
    pub fn ask(&mut self) -> Result<Option<Parameters>> {
        let baseline = self.baseline.clone().filter(|_| std::mem::take(&mut self.is_baseline_due));
        let next = baseline.map_or_else(|| self.tuner.ask(), |baseline| Ok(Some(baseline)))?;
        next.iter().for_each(|parameters| self.tuner.reserve(parameters));
        self.found.exhausted = next.is_none();
        Ok(next)
    }

    pub fn tell(&mut self, parameters: Parameters, outcome: Outcome, journal: &mut Journal) -> Result<()> {
        let trial = self.record(Trial { parameters, outcome }, false, journal)?;
        self.hear(trial);
        Ok(())
    }

    /// Puts a measurement in the search's units, holds it to the limits, and writes it down.
    pub fn record(&mut self, mut measured: Trial, repeat: bool, journal: &mut Journal) -> Result<Trial> {
        self.units.convert(&mut measured.outcome, &self.found.goal, &mut self.found.warnings)?;
        measured.outcome = self.found.goal.judge(measured.outcome);
        let entry = Entry { trial: self.found.trials.len() + usize::from(!repeat), repeat, measured };
        journal.write(&entry)?;
        Ok(entry.measured)
    }

    fn hear(&mut self, trial: Trial) {
        self.tuner.tell(&trial.parameters, &trial.outcome);
        if self.found.baseline_trial.is_none() && self.baseline.as_ref() == Some(&trial.parameters) {
            (self.found.baseline_trial, self.is_baseline_due) = (Some(self.found.trials.len() + 1), false);
        }
        self.found.trials.push(trial);
    }
}
