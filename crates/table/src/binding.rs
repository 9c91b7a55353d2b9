//! Matching the columns that a recipe and a scan name to those of a table, which may not be the training one.

use paceline_message::Message;

use crate::error::Quoted;
use crate::expression::{Columns, Program, Slot};
use crate::names::{nearest, unknown_column};
use crate::sketch::Carrier;
use crate::values::{Kind, Reading};
use crate::{Error, OutputKind, Recipe, Result, Table};

pub(crate) struct Binding<'a> {
    pub(crate) table: &'a Table,
    pub(crate) recipe: &'a Recipe,
}

impl Binding<'_> {
    /// Where the recipe tells `x` from `X`, the table's `x` does not stand in for both.
    fn position(&self, name: &str) -> Option<usize> {
        let column = self.table.schema().names.find(name)?;
        let found = &self.table.column_names()[column];
        (found == name || !self.recipe.has_column_spelled(found) || !self.recipe.has_column_spelled(name))
            .then_some(column)
    }

    /// The table's column for an input of the program, or `None` if it is absent and may be.
    /// `is_vital` says that no row is of use without it.
    pub(crate) fn input(&self, name: &str, is_vital: bool, warnings: &mut Vec<Message>) -> Result<Option<usize>> {
        let is_required = self.recipe.column(name).is_some_and(|(_, optional)| !optional);
        let column = self.position(name);
        let shards = self.table.shards();
        let lacking: Vec<_> = column.map_or_else(|| shards.iter().collect(), |at| self.table.lacking(at).collect());
        if let Some(first) = lacking.first() {
            if is_required || (is_vital && column.is_none()) {
                let others = first.columns.iter().map(|column| column.name.as_str());
                let advice = match nearest(name, others.filter(|other| self.recipe.column(other).is_none())) {
                    Some(nearest) => format!("if {} is that column, rename it", Quoted(nearest)),
                    None => "add the column".into(),
                };
                return Err(Error::MissingColumn { place: first.label.clone(), name: name.into(), advice });
            }
            let place = match lacking.len() {
                1 => format!("{} has", first.label),
                count => format!("{count} of {} files, such as {}, have", shards.len(), first.label),
            };
            warnings.push(format!("{place} no column {}; its values count as missing there", Quoted(name)).into());
        }
        column.map(|column| self.table.check_readable(column).map(|()| column)).transpose()
    }

    /// Whether the column holds numbers in this table, whatever the recipe makes of it.
    pub(crate) fn holds_numbers(&self, name: &str) -> bool {
        self.position(name).is_some_and(|at| matches!(self.table.schema().columns[at].kind, Ok(Some(Kind::Number))))
    }

    /// A column to copy to the output, in a form that loses nothing.
    pub(crate) fn kept(&self, program: &mut Program, name: &str) -> Result<((String, OutputKind), Slot)> {
        let Some(at) = self.table.schema().names.find(name) else {
            let known = [self.table.column_names(), program.derived_names()].concat();
            let slot = program.derived(name).ok_or_else(|| unknown_column(name, &known))?;
            return Ok(((name.trim().into(), slot.kind.into()), slot));
        };
        let (name, column) = (&self.table.column_names()[at], &self.table.schema().columns[at]);
        let (reading, kind, output) = match (&column.kind, column.carrier) {
            (Ok(Some(Kind::Number)), Carrier::Integer) => (Reading::Integer, Kind::Number, OutputKind::Integer),
            (_, Carrier::Text) | (Ok(None | Some(Kind::Text)) | Err(_), _) => {
                (Reading::Verbatim, Kind::Text, OutputKind::Text)
            }
            (Ok(Some(kind)), _) => (kind.reading(), *kind, (*kind).into()),
        };
        Ok(((name.clone(), output), program.read(name, reading, kind)))
    }
}

/// A filter sees the table's own types, except where training settled one that these files leave open.
impl Columns for Binding<'_> {
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)> {
        let trained = self.recipe.column(name).map(|(kind, _)| kind);
        let name = self.untyped(name)?;
        let Some(at) = self.position(&name) else { return Ok((name, trained)) };
        let kind = match (&self.table.schema().columns[at].kind, trained) {
            (Ok(None), _) => None,
            // Text in a recipe may be numbers that were marked as categorical.
            (Ok(kind), None | Some(Kind::Text)) => *kind,
            (_, Some(kind)) => Some(kind),
            (Err(flaw), None) => {
                return Err(self.table.refusal(at, flaw, ", or convert the column with TRY_CAST".into()));
            }
        };
        Ok((name, kind))
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        match self.table.schema().names.find(name) {
            Some(at) => self.table.check_readable(at).map(|()| self.table.column_names()[at].clone()),
            None if self.recipe.column(name).is_some() => Ok(name.into()),
            None => Err(unknown_column(name, self.table.column_names())),
        }
    }
}
