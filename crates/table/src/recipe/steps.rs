//! A recipe as a list of operations on raw columns, for an export that holds the whole of it.

use std::collections::HashSet;

use super::stored::StoredColumn;
use super::{Feature, Recipe};
use crate::expression::Operation;
use crate::values::Kind;

/// An input column that the features or the offset come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawColumn {
    /// As training's table spelled it.
    pub name: String,
    /// What it holds. Categories that are all numbers count as numbers.
    pub kind: Kind,
    /// The zone that its times are converted to.
    pub zone: Option<String>,
    /// Whether each of its times had an offset of its own, in no known zone.
    pub has_offsets: bool,
    /// Whether one of its categories is the empty text.
    pub has_empty_level: bool,
    /// Whether expressions see other text in it than its typed values would give.
    pub is_respelled: bool,
}

impl Feature {
    /// The step of its recipe that gives it.
    pub fn step(&self) -> usize {
        self.slot.index
    }
}

impl Recipe {
    /// The steps that the features and the offset need, ascending. Each takes only earlier ones.
    pub fn steps(&self) -> Vec<usize> {
        let needed = self.program.behind(self.features.iter().chain(&self.offset).map(|feature| feature.slot));
        (0..needed.len()).filter(|&step| needed[step]).collect()
    }

    /// What a step computes and the steps that it takes, unless it cannot be translated.
    pub fn operation(&self, step: usize) -> Option<(Operation, &[usize])> {
        self.program.operation(step)
    }

    /// The step that gives the offset.
    pub fn offset_step(&self) -> Option<usize> {
        self.offset.as_ref().map(Feature::step)
    }

    /// The first derived column that needs a step, as `name = expression`, or else the first feature's name.
    pub fn definition_with(&self, step: usize) -> String {
        let needs = |slot| self.program.behind([slot])[step];
        let derived = self.stored.derived.iter().find(|derived| self.program.derived(&derived.name).is_some_and(needs));
        let feature = || self.features.iter().find(|feature| needs(feature.slot)).map(|feature| feature.name.clone());
        derived.map(|derived| format!("{} = {}", derived.name, derived.expression)).or_else(feature).unwrap_or_default()
    }

    /// The columns that [`Self::steps`] read, in the order of training's table.
    pub fn raw_columns(&self) -> Vec<RawColumn> {
        let mut is_read = vec![false; self.stored.columns.len()];
        for step in self.steps() {
            if let Some((Operation::Read(name, _), _)) = self.operation(step) {
                self.columns.names.find(&name).into_iter().for_each(|column| is_read[column] = true);
            }
        }
        let codes = self.stored.features.iter().filter(|feature| feature.categorical || !feature.ordered.is_empty());
        let codes: HashSet<usize> = codes.filter_map(|feature| self.columns.names.find(&feature.name)).collect();
        (0..is_read.len()).filter(|&at| is_read[at]).map(|at| self.raw_column(at, codes.contains(&at))).collect()
    }

    fn raw_column(&self, at: usize, is_code: bool) -> RawColumn {
        let StoredColumn { kind, read, .. } = &self.stored.columns[at];
        let levels = self.levels.get(&at).map_or(&[][..], |levels| levels);
        // Beyond 2^53 a double would merge neighbouring identifiers.
        let is_number = |level: &String| Kind::Number.value_spelled(level).is_some_and(|number| number.abs() < 9e15);
        let kind = match Kind::from(*kind) {
            Kind::Text if is_code && !read.verbatim && levels.iter().all(is_number) => Kind::Number,
            kind => kind,
        };
        RawColumn {
            name: self.columns.names.all()[at].clone(),
            kind,
            zone: read.zone.clone(),
            has_offsets: read.zone.is_none() && !read.offsets.is_empty(),
            has_empty_level: levels.first().is_some_and(String::is_empty),
            is_respelled: if kind == Kind::Text { read.normalize } else { read.verbatim },
        }
    }
}
