//! A predicate over single values, for callers that have no table.

use super::{Columns, Compiler, Program, Slot, Syntax};
use crate::Result;
use crate::cell::{number, spell_boolean};
use crate::names::{Names, unknown_column};
use crate::values::{Kind, Reading, Values};

/// One value of a variable.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are SQL's own terms")]
pub enum Scalar {
    Null,
    Number(f64),
    Boolean(bool),
    Text(String),
}

/// A compiled predicate over named variables.
#[derive(Clone)]
pub struct Predicate {
    program: Program,
    result: Slot,
    /// For each of the program's inputs, the variable's position.
    inputs: Vec<(usize, Reading)>,
}

struct Variables<'a>(Names, &'a [(&'a str, Scalar)]);

impl Columns for Variables<'_> {
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)> {
        let at = self.0.find(name).ok_or_else(|| unknown_column(name, self.0.all()))?;
        let kind = match self.1[at].1 {
            Scalar::Null => None,
            Scalar::Number(_) => Some(Kind::Number),
            Scalar::Boolean(_) => Some(Kind::Boolean),
            Scalar::Text(_) => Some(Kind::Text),
        };
        Ok((self.0.all()[at].clone(), kind))
    }

    fn untyped(&mut self, name: &str) -> Result<String> {
        self.typed(name).map(|(name, _)| name)
    }
}

impl Predicate {
    /// Compiles `syntax`, which messages call `text`. Each variable comes with a value of its type.
    pub fn new(text: &str, syntax: &Syntax, variables: &[(&str, Scalar)]) -> Result<Self> {
        let mut program = Program::default();
        let mut known = Variables(variables.iter().map(|(name, _)| *name).collect(), variables);
        let result = Compiler::new(&mut program, &mut known, text).operand(syntax, Kind::Boolean)?;
        let inputs = program.inputs().filter_map(|(name, reading)| Some((known.0.find(name)?, reading))).collect();
        Ok(Self { program, result, inputs })
    }

    /// Whether it holds when `value` gives the variable at each position. `None` is SQL's unknown.
    pub fn holds(&self, value: impl Fn(usize) -> Scalar) -> Option<bool> {
        let text = |text: &str| Values::Texts([Some(text)].into_iter().collect());
        let input = |&(at, reading): &(usize, Reading)| match (value(at), reading) {
            (Scalar::Number(number), Reading::Number | Reading::Boolean) => Values::Numbers(vec![number]),
            (Scalar::Boolean(truth), Reading::Number | Reading::Boolean) => Values::Numbers(vec![truth.into()]),
            (Scalar::Null, _) | (_, Reading::Number | Reading::Boolean) => Values::missing(reading, 1),
            (Scalar::Number(number), _) => text(&number::Spelled(number + 0.0).to_string()),
            (Scalar::Boolean(truth), _) => text(spell_boolean(truth)),
            (Scalar::Text(word), _) => text(&word),
        };
        let results = self.program.run(self.inputs.iter().map(input).collect(), 1).ok()?;
        Some(results[self.result.index].numbers()[0]).filter(|truth| !truth.is_nan()).map(|truth| truth == 1.0)
    }
}

impl std::fmt::Debug for Predicate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Predicate").finish_non_exhaustive()
    }
}
