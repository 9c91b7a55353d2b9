//! Matching the columns that a recipe and a scan name to those of a table, which may not be the training one.

use std::sync::Arc;

use paceline_message::{Message, message};

use crate::cell::Style;
use crate::cell::number::Decimal;
use crate::conventions::Conventions;
use crate::decode::Rules;
use crate::error::Quoted;
use crate::expression::{Columns, Program, Slot};
use crate::names::{advised, nearest, unknown_column};
use crate::sketch::Carrier;
use crate::values::{Kind, Reading};
use crate::{Error, OutputKind, Recipe, Result, Table};

pub(crate) struct Binding<'a> {
    pub(crate) table: &'a Table,
    pub(crate) recipe: &'a Recipe,
}

impl Binding<'_> {
    /// Where the recipe tells `x` from `X`, the table's `x` does not stand in for both.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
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
        let lacking: Vec<_> = column.map_or_else(
            || shards.iter().filter(|shard| !shard.implies(name)).collect(),
            |at| self.table.lacking(at).collect(),
        );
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

    /// How to read an input: as training did, or by the table's own conventions if training did not read it.
    pub(crate) fn rules(&self, name: &str, reading: Reading) -> Rules {
        let own = self.position(name).map(|at| &self.table.schema().columns[at]);
        let own_conventions = || own.map(|column| column.conventions.clone()).unwrap_or_default();
        let levels = self.recipe.levels(name);
        let mut conventions = self.recipe.conventions(name).cloned().unwrap_or_else(own_conventions);
        if !self.recipe.program.has_read(name, reading) && reading == Reading::Cast {
            conventions = Conventions { verbatim: own_conventions().verbatim, normalize: false, ..conventions };
        }
        let mut rules = Rules::new(
            reading,
            conventions,
            self.table.missing().clone(),
            levels.map_or_else(Arc::default, Arc::clone),
        );
        rules.stored_type =
            own.and_then(|column| column.stored_type.as_ref().filter(|_| reading == Reading::Stored)?.parse().ok());
        rules
    }

    /// For each shard, the style of any columns that show another than they had in training. Such a file was saved
    /// differently, and so were its columns that show nothing.
    pub(crate) fn departures(&self) -> Vec<Style> {
        let mut departures = vec![Style::default(); self.table.shards().len()];
        for (name, column) in self.table.column_names().iter().zip(&self.table.schema().columns) {
            if column
                .places
                .iter()
                .flatten()
                .all(|place| place.proven.decimal.is_none() && place.proven.order.is_none())
            {
                continue;
            }
            let (Some(known), Some((kind, _))) = (self.recipe.conventions(name), self.recipe.column(name)) else {
                continue;
            };
            for (departure, proven) in
                departures.iter_mut().zip(&column.places).filter_map(|(at, place)| Some((at, (*place)?.proven)))
            {
                if kind == Kind::Number
                    && proven.decimal.is_some_and(|mark| mark != known.mark().unwrap_or(Decimal::Point))
                {
                    departure.decimal = proven.decimal;
                }
                if known.order.is_some() && proven.order.is_some() && proven.order != known.order {
                    departure.order = proven.order;
                }
            }
        }
        departures
    }

    /// Where each shard holds a column, and its style there. Its own cells decide, and then what training saw.
    pub(crate) fn places(
        &self,
        name: &str,
        column: Option<usize>,
        departures: &[Style],
    ) -> Vec<Option<(usize, Style)>> {
        let Some(column) = column.map(|at| &self.table.schema().columns[at]) else {
            return vec![None; departures.len()];
        };
        let known = self.recipe.conventions(name).cloned().unwrap_or_default();
        let place = |shard: usize| {
            let (place, departure) = (column.places[shard]?, departures[shard]);
            // Decimal commas alone say nothing about the `1.234` of a file that commas divide.
            let applies =
                known.grouped || self.table.shards()[shard].separator().is_some_and(|separator| separator != b',');
            let remembered =
                known.mark().filter(|&mark| applies || mark == Decimal::Point || place.inferred.decimal.is_none());
            let decimal = remembered.map(|mark| place.proven.decimal.or(departure.decimal).unwrap_or(mark));
            // Another decimal mark means another locale, whose order of day and month training does not know.
            let remembered = known.order.filter(|_| departure.decimal.is_none());
            let order = known.order.and(place.proven.order.or(departure.order).or(remembered));
            let style = Style { decimal: decimal.or(place.inferred.decimal), order: order.or(place.inferred.order) };
            Some((place.position, style))
        };
        (0..departures.len()).map(place).collect()
    }

    /// A warning if a filter reads the column and a word there, such as `NA`, counts as missing, since comparisons then drop
    /// its rows.
    pub(crate) fn filtered_blank(&self, name: &str, reading: Reading) -> Option<Message> {
        let column = &self.table.schema().columns[self.position(name)?];
        let (_, word) = column.ambiguous.as_ref().filter(|_| matches!(column.kind, Ok(Some(Kind::Text))))?;
        let is_blank = matches!(reading, Reading::Text | Reading::Cast)
            && !self.table.missing().are_given()
            && self.rules(name, reading).is_missing(&word.cell);
        let (name, word) = (Quoted(name), Quoted(&word.cell));
        is_blank.then(|| {
            message!(
                "{word} counts as missing in {name}, so no comparison in the filter holds for its rows; if it is a value, pass ",
                advised("missing", "")
            )
        })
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
        let stored = column.stored_type.as_ref().and_then(|spelled| spelled.parse().ok());
        let (reading, output) = match (stored, &column.kind, column.carrier) {
            (Some(data_type), ..) => (Reading::Stored, OutputKind::Stored(data_type)),
            (_, Ok(Some(Kind::Number)), Carrier::Integer) => (Reading::Verbatim, OutputKind::Integer),
            (_, Ok(Some(Kind::Number)), Carrier::Float) if !column.conventions.grouped => {
                (Reading::Verbatim, OutputKind::Number)
            }
            (_, Ok(Some(kind @ (Kind::Boolean | Kind::Date | Kind::Timestamp))), Carrier::Integer) => {
                (Reading::Verbatim, (*kind).into())
            }
            _ => (Reading::Verbatim, OutputKind::Text),
        };
        Ok(((name.clone(), output), program.read(name, reading, Kind::Text)))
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

    fn is_float32(&mut self, name: &str) -> bool {
        self.position(name).is_some_and(|at| self.table.schema().columns[at].conventions.float32)
    }

    fn is_integer(&mut self, name: &str) -> bool {
        self.position(name).is_some_and(|at| self.table.schema().columns[at].conventions.integer)
    }

    fn takes_words_literally(&self) -> bool {
        !self.table.missing().are_given()
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        match self.table.schema().names.find(name) {
            Some(at) => self.table.check_readable(at).map(|()| self.table.column_names()[at].clone()),
            None if self.recipe.column(name).is_some() => Ok(name.into()),
            None => Err(unknown_column(name, self.table.column_names())),
        }
    }
}
