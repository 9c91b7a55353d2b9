//! A search whose caller runs the trials.

use std::path::PathBuf;

use serde_json::Value;

use crate::journal::{Header, Journal};
use crate::ledger::Ledger;
use crate::{Error, Found, Goal, Outcome, Parameters, Result, Search, Space};

/// Gives settings and hears their outcomes, in any order.
///
/// It may live for days, so it holds its journal only during a call, and first reads what others have added.
pub struct Dialogue {
    ledger: Ledger,
    space: Space,
    header: Header,
    journal: Option<PathBuf>,
    budget: usize,
    /// Asked for, and not yet told.
    pending: Vec<Parameters>,
}

impl Dialogue {
    /// Begins or resumes one. `identity` is as in [`Target::identity`](crate::Target::identity).
    pub fn new(search: &Search<'_>, space: Space, goal: &Goal, identity: Value) -> Result<Self> {
        search.check()?;
        let (mut ledger, header) = (Ledger::new(search, &space, goal), search.header(&space, goal, identity, None));
        ledger.begin(search, header.clone(), &mut Journal::wait_for(search.journal.as_deref())?)?;
        Ok(Self { ledger, space, header, journal: search.journal.clone(), budget: search.budget, pending: Vec::new() })
    }

    /// The next setting, unless the budget or the space is used up.
    pub fn ask(&mut self) -> Result<Option<Parameters>> {
        drop(self.open()?);
        if self.ledger.found.trials.len() + self.pending.len() >= self.budget {
            return Ok(None);
        }
        let next = self.ledger.ask()?;
        self.pending.extend(next.clone());
        Ok(next)
    }

    /// Records the outcome of any setting in the space, whether or not it was asked for.
    pub fn tell(&mut self, parameters: Parameters, outcome: Outcome) -> Result<()> {
        if let Some(name) = parameters.keys().find(|name| self.space.names().all(|known| known != *name)) {
            return Err(Error::usage(format!("the space has no parameter `{name:.80}`")));
        } else if self.space.setting_of(&parameters).is_none() {
            return Err(Error::usage(format!(
                "{:.300} is not a setting of the space",
                Value::Object(parameters).to_string()
            )));
        }
        let mut journal = self.open()?;
        self.ledger.tell(parameters, outcome, &mut journal)?;
        self.forget_told(self.ledger.found.trials.len() - 1);
        Ok(())
    }

    /// The settings that were asked for and not yet told.
    pub fn pending(&self) -> &[Parameters] {
        &self.pending
    }

    /// What the trials so far show.
    pub fn found(&self) -> Found {
        self.ledger.found.clone().concluded(&self.space)
    }

    fn open(&mut self) -> Result<Journal> {
        let (mut journal, known) = (Journal::wait_for(self.journal.as_deref())?, self.ledger.found.trials.len());
        let (_, entries) = journal.begin(self.header.clone())?;
        if let Some(path) =
            self.journal.as_ref().filter(|_| entries.iter().filter(|entry| !entry.repeat).count() < known)
        {
            return Err(Error::Format(format!("{} has lost trials since the search began", path.display())));
        }
        self.ledger.catch_up(entries);
        self.forget_told(known);
        Ok(journal)
    }

    fn forget_told(&mut self, from: usize) {
        for trial in &self.ledger.found.trials[from..] {
            let told = self.space.setting_of(&trial.parameters);
            self.pending.retain(|asked| self.space.setting_of(asked) != told);
        }
    }
}
