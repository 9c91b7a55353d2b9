//! Choosing the features.

use std::collections::HashSet;

use paceline_message::{Message, message, option};

use super::RecipeOptions;
use super::stored::{Generated, StoredDerived, StoredFeature, StoredRecipe};
use super::usage::{Role, Usage};
use crate::error::Quoted;
use crate::expression::{Columns, Compiler, Program, Slot};
use crate::names::{Names, unknown_column};
use crate::values::Kind;
use crate::{Error, QUERY_COLUMN, Result, Table};

/// The cycles that people live by, and the year for trends. A date has all but the first.
const CALENDAR: [&str; 5] = ["hour", "weekday", "day", "month", "year"];
/// Pairs grow as the square, so beyond this many time columns a difference has to be named or derived.
const MAX_PAIRED: usize = 4;
const MAX_NAMEABLE_PAIRED: usize = 32;

/// Something that an option can name.
enum Entry {
    Input(usize),
    Derived(Slot),
    /// With the entries that it is generated from.
    Generated(Generated, [usize; 2]),
}

/// The table's columns, at their own positions, then the derived columns, then what can be generated from either.
struct Planner<'a> {
    table: &'a Table,
    usage: Usage<'a>,
    program: Program,
    names: Names,
    entries: Vec<Entry>,
    warnings: Vec<Message>,
}

pub(super) fn plan(table: &Table, options: &RecipeOptions) -> Result<(StoredRecipe, Vec<Message>)> {
    let mut planner = Planner {
        table,
        usage: Usage::new(table, &table.schema().names.rejoined(&options.categorical)),
        program: Program::default(),
        names: table.schema().names.clone(),
        entries: (0..table.column_names().len()).map(Entry::Input).collect(),
        warnings: Vec::new(),
    };
    let derived = options.derive.iter().map(|text| planner.derive(text)).collect::<Result<_>>()?;
    let targets = planner.find_targets(&options.target)?;
    let target = targets[0];
    let weight = options.weight.as_deref().map(|name| planner.find(name)).transpose()?;
    let offset = options.offset.as_deref().map(|name| planner.find(name)).transpose()?;
    planner.add_generated();

    let mut marked: HashSet<usize> = planner.find_all(&options.categorical)?.into_iter().collect();
    // Classes such as `01` and `02` are labels, which have to come back with their zeros.
    if let Some(column) = table.schema().columns.get(target)
        && matches!(column.kind, Ok(Some(Kind::Number)))
        && targets.len() == 1
        && column.has_padding
        && options.classifies.unwrap_or(column.has_two_numbers)
    {
        marked.insert(target);
        planner.usage.mark(target);
    }
    let dropped: HashSet<usize> = planner.find_all(&options.drop)?.into_iter().collect();
    let mut sources = match &options.features {
        Some(names) => planner.find_all(names)?,
        None => {
            let roles: Vec<usize> = targets.iter().copied().chain(weight).chain(offset).collect();
            let mut sources = planner.default_sources(target, &roles, &dropped);
            for &other in &targets[1..] {
                let harmless: HashSet<usize> = planner.default_sources(other, &roles, &dropped).into_iter().collect();
                sources.retain(|source| harmless.contains(source));
            }
            sources
        }
    };
    if let Some(&target) = targets.iter().find(|target| sources.contains(target)) {
        let name = Quoted(planner.name(target));
        return Err(Error::Options(message!(
            "{name} is the target, so it cannot be a feature; take it out of ",
            option("features")
        )));
    }
    sources.retain(|source| !dropped.contains(source));
    let mut chosen = planner.expand(&sources, &marked);
    let mut seen = dropped;
    chosen.retain(|&entry| seen.insert(entry));
    if chosen.is_empty() {
        return Err(Error::Options(message!(
            "no column is left to learn from; check ",
            option("features"),
            " and ",
            option("drop")
        )));
    }

    let target = planner.stored(target, Role::Target, &marked)?;
    let features = chosen.iter().map(|&entry| planner.stored(entry, Role::Feature, &marked)).collect::<Result<_>>()?;
    let other_targets = targets[1..].iter().map(|&entry| planner.operand(entry)).collect::<Result<_>>()?;
    let weight = weight.map(|entry| planner.operand(entry)).transpose()?;
    let offset = offset.map(|entry| planner.operand(entry)).transpose()?;
    let columns = planner.usage.into_stored(planner.program.has_float32());
    let missing = table.missing().words();
    Ok((StoredRecipe { columns, derived, features, target, other_targets, weight, offset, missing }, planner.warnings))
}

impl Planner<'_> {
    fn name(&self, entry: usize) -> &str {
        &self.names.all()[entry]
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.names.find(name).ok_or_else(|| unknown_column(name, self.names.all()))
    }

    fn find_all(&self, names: &[String]) -> Result<Vec<usize>> {
        self.names.rejoined(names).iter().map(|name| self.find(name)).collect()
    }

    /// The column of this name, or else those that it lists between commas.
    fn find_targets(&self, text: &str) -> Result<Vec<usize>> {
        if let Some(target) = self.names.find(text) {
            return Ok(vec![target]);
        }
        let targets = self.find_all(&Vec::from_iter(text.split(',').map(str::to_owned)))?;
        match targets.iter().enumerate().find(|(at, target)| targets[..*at].contains(target)) {
            Some((_, &twice)) => {
                Err(Error::Options(message!(option("target"), format!(" names {} twice", Quoted(self.name(twice))))))
            }
            None => Ok(targets),
        }
    }

    fn derive(&mut self, text: &str) -> Result<StoredDerived> {
        let fault = |problem: Message| Error::Expression { text: text.into(), problem };
        let (name, expression) =
            definition(text).ok_or_else(|| fault(message!(option("derive"), " takes `name = expression`")))?;
        if !self.names.matches(name).is_empty() {
            return Err(fault(format!("there is already a column {}; choose another name", Quoted(name)).into()));
        }
        let slot = Compiler::new(&mut self.program, &mut self.usage, expression).value()?;
        self.program.define(name, slot);
        self.names.push(name);
        self.entries.push(Entry::Derived(slot));
        Ok(StoredDerived { name: name.into(), expression: expression.into() })
    }

    /// `None` for a column that has no type. It does not make the error, which may have to find a line in a file.
    fn kind(&self, entry: usize) -> Option<Kind> {
        match self.entries[entry] {
            Entry::Input(column) => *self.table.schema().columns[column].kind.as_ref().ok()?,
            Entry::Derived(slot) => Some(slot.kind),
            Entry::Generated(..) => Some(Kind::Number),
        }
    }

    fn add_generated(&mut self) {
        let times: Vec<usize> =
            (0..self.entries.len()).filter(|&at| self.kind(at).is_some_and(Kind::is_time)).collect();
        for &time in &times {
            for part in &CALENDAR[usize::from(self.kind(time) == Some(Kind::Date))..] {
                let of = self.name(time).to_owned();
                self.add(format!("{of}_{part}"), Generated::Calendar { part: (*part).into(), of }, [time; 2]);
            }
        }
        let paired = &times[..times.len().min(MAX_NAMEABLE_PAIRED)];
        for (position, &later) in paired.iter().enumerate() {
            for &earlier in &paired[..position] {
                let (from, to) = (self.name(earlier).to_owned(), self.name(later).to_owned());
                self.add(format!("{to}_minus_{from}"), Generated::Seconds { from, to }, [earlier, later]);
            }
        }
    }

    fn add(&mut self, mut name: String, generated: Generated, sources: [usize; 2]) {
        while !self.names.matches(&name).is_empty() {
            name.push('_');
        }
        self.names.push(&name);
        self.entries.push(Entry::Generated(generated, sources));
    }

    /// Every input and derived column that has no other role and cannot give the target away.
    fn default_sources(&mut self, target: usize, roles: &[usize], dropped: &HashSet<usize>) -> Vec<usize> {
        let program = &self.program;
        let (steps_behind, columns_behind) = match self.entries[target] {
            Entry::Derived(slot) => (program.behind([slot]), program.columns_behind(slot)),
            _ => (program.behind([]), Vec::new()),
        };
        let uses_target = |slot: Slot| match self.entries[target] {
            Entry::Derived(target) => program.behind([slot])[target.index],
            _ => program.columns_behind(slot).contains(&self.name(target)),
        };
        let (mut sources, mut warnings) = (Vec::new(), Vec::new());
        for (index, entry) in self.entries.iter().enumerate() {
            let name = self.name(index);
            let mut leave_out = |reason| {
                let name = Quoted(name);
                warnings.push(message!(
                    "{name} {reason}, so it is not a feature unless ",
                    option("features"),
                    " names it"
                ));
            };
            match *entry {
                _ if roles.contains(&index) || dropped.contains(&index) => {}
                Entry::Generated(..) => {}
                Entry::Input(_) if columns_behind.contains(&name) => {}
                Entry::Derived(slot) if steps_behind[slot.index] => {}
                Entry::Input(column) if self.table.schema().columns[column].incidental && name == QUERY_COLUMN => {
                    leave_out("names each row's query");
                }
                Entry::Input(column) if self.table.schema().columns[column].incidental => {
                    leave_out("comes from a saved row index or from a folder above the data");
                }
                Entry::Derived(slot) if uses_target(slot) => leave_out("is computed from the target"),
                _ => sources.push(index),
            }
        }
        self.warnings.append(&mut warnings);
        sources
    }

    /// Replaces each time by its calendar features, and adds the seconds between a few times.
    fn expand(&self, sources: &[usize], marked: &HashSet<usize>) -> Vec<usize> {
        let is_time = |entry: &usize| !marked.contains(entry) && self.kind(*entry).is_some_and(Kind::is_time);
        let times: HashSet<usize> = sources.iter().copied().filter(is_time).collect();
        let mut calendars = vec![Vec::new(); self.entries.len()];
        let mut pairs = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            match entry {
                Entry::Generated(Generated::Calendar { .. }, [of, _]) => calendars[*of].push(index),
                Entry::Generated(_, both) if times.len() <= MAX_PAIRED && both.iter().all(|at| times.contains(at)) => {
                    pairs.push(index);
                }
                _ => {}
            }
        }
        let expanded = |&source: &usize| if times.contains(&source) { calendars[source].clone() } else { vec![source] };
        sources.iter().flat_map(expanded).chain(pairs).collect()
    }

    fn stored(&mut self, entry: usize, role: Role, marked: &HashSet<usize>) -> Result<StoredFeature> {
        let mut ordered = Vec::new();
        let generated = match &self.entries[entry] {
            Entry::Input(column) => {
                ordered = self.usage.learn_from(*column, role)?;
                self.warnings.extend(self.usage.doubt(*column, role).filter(|_| ordered.is_empty()));
                None
            }
            Entry::Derived(_) => None,
            Entry::Generated(generated, [one, other]) => {
                let (generated, one, other) = (generated.clone(), *one, *other);
                self.operand(one)?;
                self.operand(other)?;
                Some(generated)
            }
        };
        Ok(StoredFeature { name: self.name(entry).into(), generated, categorical: marked.contains(&entry), ordered })
    }

    /// Notes that an input or derived column is used with its own type, and gives its name.
    fn operand(&mut self, entry: usize) -> Result<String> {
        let name = self.name(entry).to_owned();
        if let Entry::Input(_) = self.entries[entry] {
            self.usage.typed(&name)?;
        }
        Ok(name)
    }
}

/// The name and the expression of `name = expression`.
fn definition(text: &str) -> Option<(&str, &str)> {
    let (name, expression) = match text.trim_start().strip_prefix('"') {
        Some(quoted) => {
            quoted.split_once('"').and_then(|(name, rest)| Some((name, rest.trim_start().strip_prefix('=')?)))?
        }
        None => text.split_once('=').filter(|(name, _)| !name.contains(['<', '>', '!', '(', '\'']))?,
    };
    Some((name.trim(), expression.trim())).filter(|(name, expression)| !name.is_empty() && !expression.is_empty())
}
