//! Which of a table's columns a recipe uses, and as what.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use paceline_files::MissingWords;
use paceline_message::{Message, message};

use super::stored::StoredColumn;
use crate::conventions::Conventions;
use crate::error::Quoted;
use crate::expression::Columns;
use crate::names::{advised, unknown_column};
use crate::schema::{Doubt, Flaw};
use crate::values::Kind;
use crate::{Result, Table};

/// Decides which remedies a message can offer for a column that has no type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Feature,
    Target,
    Other,
}

pub(super) struct Usage<'a> {
    table: &'a Table,
    /// The columns marked as categorical.
    marked: HashSet<usize>,
    /// `None` while a column has been used only as text.
    used: BTreeMap<usize, Option<Kind>>,
    /// Those whose spelling matters, since they are codes or text in an expression.
    spelled: HashSet<usize>,
    /// Those whose precision matters, since they are numbers in an expression.
    computed: HashSet<usize>,
    /// Those that an expression reads.
    in_expressions: HashSet<usize>,
    /// The words such as `NA` that an expression looks for, by column.
    values: BTreeMap<usize, BTreeSet<String>>,
}

impl<'a> Usage<'a> {
    pub(super) fn new(table: &'a Table, categorical: &[String]) -> Self {
        let marked = categorical.iter().filter_map(|name| table.schema().names.find(name)).collect();
        let (used, spelled, computed, in_expressions, values) = Default::default();
        Self { table, marked, used, spelled, computed, in_expressions, values }
    }

    pub(super) fn mark(&mut self, column: usize) {
        self.marked.insert(column);
    }

    pub(super) fn is_marked(&self, column: usize) -> bool {
        self.marked.contains(&column)
    }

    /// A column with no values counts as numbers, whatever type a format gave it.
    pub(super) fn kind(&self, column: usize, role: Role) -> Result<Kind> {
        let flaw = match &self.table.schema().columns[column].kind {
            Ok(kind) => return Ok(kind.unwrap_or(Kind::Number)),
            Err(flaw) if flaw.readable_as_text && self.is_marked(column) => return Ok(Kind::Text),
            Err(flaw) => flaw,
        };
        let name = &self.table.column_names()[column];
        let option = |flag: &str| advised(flag, name);
        let alternatives = match (role, flaw.readable_as_text) {
            (Role::Feature, true) => message!(", or pass ", option("drop"), " or ", option("categorical")),
            (Role::Feature, false) => message!(", or pass ", option("drop")),
            (Role::Target, true) => message!(", or pass ", option("categorical")),
            (Role::Other, true) => ", or convert the column with TRY_CAST".into(),
            _ => Message::default(),
        };
        Err(self.table.refusal(column, flaw, alternatives))
    }

    /// Notes a use as a feature or as the target. Marked numbers are read as text, so that the recipe does not show
    /// whether a file stored `132` as a number or as text. Gives the levels if the feature is an ordered category.
    pub(super) fn learn_from(&mut self, column: usize, role: Role) -> Result<Vec<String>> {
        let (kind, found) = (self.kind(column, role)?, &self.table.schema().columns[column]);
        if let (Role::Target, Kind::Text, Some((shard, word))) = (role, kind, &found.ambiguous) {
            let problem = MissingWords::doubt(&word.cell);
            let flaw = Flaw { shard: *shard, row: Some(word.row), problem, readable_as_text: true };
            return Err(self.table.refusal(column, &flaw, Message::default()));
        }
        let ordered = match &found.ordered {
            _ if role != Role::Feature || self.is_marked(column) || !matches!(kind, Kind::Number | Kind::Text) => None,
            Ok(levels) => levels.clone(),
            Err(flaw) => {
                let unordered = advised("categorical", &self.table.column_names()[column]);
                return Err(self.table.refusal(column, flaw, message!(", or pass ", unordered)));
            }
        };
        let is_code = self.is_marked(column) || ordered.is_some();
        self.spelled.extend(is_code.then_some(column));
        match kind {
            Kind::Number if is_code => drop(self.used.entry(column).or_default()),
            kind => drop(self.used.insert(column, Some(kind))),
        }
        Ok(ordered.unwrap_or_default())
    }

    /// A warning if a column that is learned from may have been meant as another type.
    pub(super) fn doubt(&self, column: usize, role: Role) -> Option<Message> {
        let name = &self.table.column_names()[column];
        let (shown, sql) = (Quoted(name), format!("\"{}\"", name.replace('"', "\"\"")));
        let remedy = |new: &str, expression: String| {
            let new = format!("{}_{new}", name.replace(|c: char| !c.is_alphanumeric(), "_"));
            let instead = if role == Role::Target { advised("target", &new) } else { advised("drop", name) };
            message!(advised("derive", &format!("{new} = {expression}")), " and ", instead)
        };
        match self.table.schema().columns[column].doubt.as_ref().filter(|_| !self.is_marked(column))? {
            Doubt::Stamps(stamp, example) => (role == Role::Feature && stamp.suits(name)).then(|| {
                let (example, kind) = (Quoted(example), stamp.described());
                message!(
                    "{shown} is learned as numbers, but {example} and the rest look like {kind}; for calendar features, pass ",
                    remedy("time", stamp.conversion(&sql))
                )
            }),
            Doubt::Padded => (role == Role::Feature).then(|| {
                message!(
                    "{shown} is learned as numbers, but some start with a zero, as codes do; if they are codes, pass ",
                    advised("categorical", name)
                )
            }),
            Doubt::Numbers(stray) => Some(message!(
                "{shown} is stored as text and so is learned as categories, but it holds numbers",
                stray.as_ref().map_or_else(String::new, |stray| format!(" and {}", Quoted(stray))),
                "; pass ",
                remedy("number", format!("TRY_CAST({sql} AS DOUBLE)")),
                ", or ",
                advised("categorical", name),
                " if that is meant"
            )),
        }
    }

    /// `has_float32` says whether any expression computes in 32 bits.
    pub(super) fn into_stored(self, has_float32: bool) -> Vec<StoredColumn> {
        let conventions = |column: usize| {
            let found = self.table.schema().columns[column].conventions.clone();
            let sought = self.values.get(&column).into_iter().flatten();
            let values: BTreeSet<&String> = found.values.iter().chain(sought).collect();
            let is_blank = |word: &&String| self.in_expressions.contains(&column) && !values.contains(word);
            Conventions {
                blanks: found.blanks.iter().filter(is_blank).cloned().collect(),
                verbatim: found.verbatim && self.spelled.contains(&column),
                float32: found.float32 && self.computed.contains(&column),
                integer: found.integer && has_float32 && self.computed.contains(&column),
                values: values.into_iter().cloned().collect(),
                ..found
            }
        };
        let stored = |(column, kind): (usize, Option<Kind>)| StoredColumn {
            name: self.table.column_names()[column].clone(),
            kind: kind.unwrap_or(Kind::Text).into(),
            optional: self.table.lacking(column).next().is_some(),
            read: conventions(column),
        };
        self.used.into_iter().map(stored).collect()
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.table.schema().names.find(name).ok_or_else(|| unknown_column(name, self.table.column_names()))
    }
}

impl Columns for Usage<'_> {
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)> {
        let column = self.find(name)?;
        let kind = self.kind(column, Role::Other)?;
        self.used.insert(column, Some(kind));
        self.in_expressions.insert(column);
        Ok((self.table.column_names()[column].clone(), Some(kind)))
    }

    fn is_float32(&mut self, name: &str) -> bool {
        let Ok(column) = self.find(name) else { return false };
        self.computed.insert(column);
        self.table.schema().columns[column].conventions.float32
    }

    fn is_integer(&mut self, name: &str) -> bool {
        self.find(name).is_ok_and(|column| self.table.schema().columns[column].conventions.integer)
    }

    fn note_value(&mut self, name: &str, word: &str) {
        let is_text = |column: &usize| matches!(self.table.schema().columns[*column].kind, Ok(Some(Kind::Text)));
        if let Some(column) = self.find(name).ok().filter(is_text).filter(|_| !self.table.missing().are_given()) {
            self.values.entry(column).or_default().insert(word.into());
        }
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        let column = self.find(name)?;
        self.table.check_readable(column)?;
        self.used.entry(column).or_default();
        self.spelled.insert(column);
        self.in_expressions.insert(column);
        Ok(self.table.column_names()[column].clone())
    }
}
