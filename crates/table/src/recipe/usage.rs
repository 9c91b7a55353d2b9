//! Which of a table's columns a recipe uses, and as what.

use std::collections::{BTreeMap, HashSet};

use paceline_message::{Message, message};

use super::stored::StoredColumn;
use crate::error::Quoted;
use crate::expression::Columns;
use crate::names::{advised, unknown_column};
use crate::schema::Doubt;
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
}

impl<'a> Usage<'a> {
    pub(super) fn new(table: &'a Table, categorical: &[String]) -> Self {
        let marked = categorical.iter().filter_map(|name| table.schema().names.find(name)).collect();
        Self { table, marked, used: BTreeMap::new() }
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
    /// whether a file stored `132` as a number or as text.
    pub(super) fn learn_from(&mut self, column: usize, role: Role) -> Result<()> {
        match self.kind(column, role)? {
            Kind::Number if self.is_marked(column) => drop(self.used.entry(column).or_default()),
            kind => drop(self.used.insert(column, Some(kind))),
        }
        Ok(())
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

    pub(super) fn into_stored(self) -> Vec<StoredColumn> {
        let stored = |(column, kind): (usize, Option<Kind>)| StoredColumn {
            name: self.table.column_names()[column].clone(),
            kind: kind.unwrap_or(Kind::Text).into(),
            optional: self.table.lacking(column).next().is_some(),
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
        Ok((self.table.column_names()[column].clone(), Some(kind)))
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        let column = self.find(name)?;
        self.table.check_readable(column)?;
        self.used.entry(column).or_default();
        Ok(self.table.column_names()[column].clone())
    }
}
