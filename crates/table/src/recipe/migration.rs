//! Saying in today's terms what a recipe of version 1 meant, so that its model predicts what it always did.

use super::stored::{StoredKind, StoredRecipe};
use super::{Builder, KnownColumns};
use crate::expression::{Compiler, Program, upgraded};

impl StoredRecipe {
    /// Version 1 took every time in UTC, normalised all text, and gave a few expressions other meanings.
    pub fn migrate_from_version_1(&mut self) {
        for column in &mut self.columns {
            let is_time = matches!(column.kind, StoredKind::Date | StoredKind::Timestamp);
            // Categories need no normalising: no such model has `NA` as a level, so it is scored as missing.
            column.read.normalize =
                !self.derived.is_empty() || (column.name == self.target.name && column.kind == StoredKind::Text);
            column.read.zone =
                (is_time || (column.read.normalize && column.kind == StoredKind::Text)).then(|| "UTC".into());
        }
        let mut builder = Builder { program: Program::default(), columns: KnownColumns::of(self) };
        for derived in &mut self.derived {
            let Builder { program, columns } = &mut builder;
            derived.expression = upgraded(&mut Compiler::new(program, columns, &derived.expression));
            // Building the recipe reports a damaged expression.
            let Ok(slot) = Compiler::new(program, columns, &derived.expression).value() else { return };
            program.define(&derived.name, slot);
        }
    }
}
