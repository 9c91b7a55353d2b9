//! Giving each part of an expression a type, and adding its steps to a program.

use std::sync::Arc;

use paceline_message::Message;

use super::parse::{Syntax, parse};
use super::precision::Precision;
use super::{Operation, Program, Slot, calendar, cast, logic, maths, strings};
use crate::cell::number::{self, Decimal};
use crate::cell::{self, time};
use crate::error::Quoted;
use crate::names::nearest;
use crate::values::{Kind, Reading, Texts, Values};
use crate::zone::NAIVE;
use crate::{Error, Result};

/// The columns that expressions may name. Each method returns the name as the table spells it.
pub(crate) trait Columns {
    /// With the column's type, or `None` if it has no values to tell by.
    fn typed(&mut self, name: &str) -> Result<(String, Option<Kind>)>;

    /// For a column that is read as text whatever it holds.
    fn untyped(&mut self, name: &str) -> Result<String>;

    /// Whether a column of numbers holds 32-bit floats.
    fn is_float32(&mut self, _name: &str) -> bool {
        false
    }

    /// Whether it holds integers.
    fn is_integer(&mut self, _name: &str) -> bool {
        false
    }

    /// Hears that a column is compared with a word such as `'NA'`.
    fn note_value(&mut self, _name: &str, _word: &str) {}

    /// Whether comparing a column with `'NA'` asks for the cells that say so, even where they count as missing.
    fn takes_words_literally(&self) -> bool {
        false
    }
}

/// A compiled operand. `NULL` and quoted text take their type from what they meet.
#[derive(Clone, Debug)]
pub(super) enum Term {
    Null,
    Literal(String),
    Slot(Slot),
}

pub(crate) struct Compiler<'a> {
    pub(super) program: &'a mut Program,
    pub(super) columns: &'a mut dyn Columns,
    pub(super) text: &'a str,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(program: &'a mut Program, columns: &'a mut dyn Columns, text: &'a str) -> Self {
        Self { program, columns, text }
    }

    pub(crate) fn value(mut self) -> Result<Slot> {
        let term = self.term(&parse(self.text)?)?;
        Ok(self.unify([term])?[0])
    }

    pub(crate) fn predicate(mut self) -> Result<Slot> {
        self.operand(&parse(self.text)?, Kind::Boolean)
    }

    pub(super) fn fault(&self, problem: impl Into<Message>) -> Error {
        Error::Expression { text: self.text.into(), problem: problem.into() }
    }

    pub(super) fn misuse(&self, name: &str, usage: &str) -> Error {
        self.fault(format!("{} takes {usage}", Quoted(name)))
    }

    pub(super) fn term(&mut self, syntax: &Syntax) -> Result<Term> {
        Ok(Term::Slot(match syntax {
            Syntax::Null => return Ok(Term::Null),
            Syntax::Text(text) => return Ok(Term::Literal(text.clone())),
            Syntax::Boolean(truth) => self.program.constant(f64::from(*truth), Kind::Boolean),
            Syntax::Number(number) => {
                let constant = self.program.constant(*number, Kind::Number);
                self.program.marked(constant, Some(Precision::Exact))
            }
            Syntax::Column(name) => match self.program.derived(name) {
                Some(slot) => slot,
                None => match self.columns.typed(name).map_err(|error| self.with_derived_advice(error))? {
                    (column, Some(Kind::Number)) if self.columns.is_float32(name) => {
                        let read = self.program.read(&column, Reading::Number, Kind::Number);
                        self.program.rounded(read, Some(Precision::Single))
                    }
                    (column, Some(Kind::Number)) if self.columns.is_integer(name) => {
                        let read = self.program.read(&column, Reading::Number, Kind::Number);
                        self.program.marked(read, Some(Precision::Exact))
                    }
                    (column, Some(kind)) => self.program.read(&column, kind.reading(), kind),
                    (_, None) => return Ok(Term::Null),
                },
            },
            Syntax::Call(name, arguments) => self.call(name, arguments)?,
        }))
    }

    pub(super) fn operand(&mut self, syntax: &Syntax, kind: Kind) -> Result<Slot> {
        let term = self.term(syntax)?;
        self.coerce(term, kind)
    }

    /// Any operand as text. A column is read as text in the first place, so that zeros in front and symbols survive.
    pub(super) fn text_operand(&mut self, syntax: &Syntax, reading: Reading) -> Result<Slot> {
        match syntax {
            Syntax::Column(name) if self.program.derived(name).is_none() => {
                let column = self.columns.untyped(name).map_err(|error| self.with_derived_advice(error))?;
                Ok(self.program.read(&column, reading, Kind::Text))
            }
            _ => match self.term(syntax)? {
                Term::Slot(slot) => Ok(self.program.spelled(slot)),
                loose => self.coerce(loose, Kind::Text),
            },
        }
    }

    pub(super) fn coerce(&mut self, term: Term, kind: Kind) -> Result<Slot> {
        match term {
            Term::Null => {
                let null = self.program.apply(kind, &[], move |_, rows| Values::missing(kind.reading(), rows));
                self.program.described(null, Operation::Null(kind));
                Ok(self.program.marked(null, Some(Precision::Exact)))
            }
            Term::Literal(text) => {
                self.literal(text, kind).map(|slot| self.program.marked(slot, Some(Precision::Exact)))
            }
            Term::Slot(slot) if slot.kind == kind || (slot.kind.is_time() && kind.is_time()) => Ok(slot),
            Term::Slot(slot) if (slot.kind, kind) == (Kind::Boolean, Kind::Number) => Ok(Slot { kind, ..slot }),
            Term::Slot(slot) => {
                let remedy = match (slot.kind, kind) {
                    (_, Kind::Boolean) => "compare it with something",
                    (Kind::Number, Kind::Text | Kind::Date | Kind::Timestamp) => "write the value in single quotes",
                    _ => "convert it with CAST",
                };
                Err(self.fault(format!(
                    "{} stands where {} is needed; {remedy}",
                    slot.kind.described(),
                    kind.described()
                )))
            }
        }
    }

    /// Brings operands that meet in a comparison or a choice to one type.
    pub(super) fn unify(&mut self, terms: impl IntoIterator<Item = Term>) -> Result<Vec<Slot>> {
        let terms: Vec<Term> = terms.into_iter().collect();
        let kinds = terms.iter().filter_map(|term| if let Term::Slot(slot) = term { Some(slot.kind) } else { None });
        let widest = kinds.reduce(|one, other| match (one, other) {
            (Kind::Boolean, Kind::Number) | (Kind::Date, Kind::Timestamp) => other,
            _ => one,
        });
        let has_text = terms.iter().any(|term| matches!(term, Term::Literal(_)));
        let kind = widest.unwrap_or(if has_text { Kind::Text } else { Kind::Number });
        let slots: Vec<Slot> =
            terms.into_iter().map(|term| Ok(Slot { kind, ..self.coerce(term, kind)? })).collect::<Result<_>>()?;
        let precision = self.program.precision_of(&slots);
        Ok(slots.into_iter().map(|slot| self.program.rounded(slot, precision)).collect())
    }

    fn literal(&mut self, text: String, kind: Kind) -> Result<Slot> {
        let slot = match kind {
            Kind::Text => {
                let values: Arc<[String]> = Arc::new([text.clone()]);
                let texts = move |rows| Texts { codes: vec![0; rows], values: values.clone() };
                let constant = self.program.apply(kind, &[], move |_, rows| Values::Texts(texts(rows)));
                return Ok(self.program.described(constant, Operation::Text(text)));
            }
            Kind::Number => number::parse(text.trim(), Some(Decimal::Point)).map(|n| self.program.constant(n, kind)),
            Kind::Boolean => cell::boolean(text.trim()).map(|truth| self.program.constant(f64::from(truth), kind)),
            Kind::Date | Kind::Timestamp => {
                time::parse(text.trim()).and_then(|readings| readings.under(None)).map(|time| {
                    let times = move |rows| Values::Times(std::iter::repeat_n(time, rows).collect());
                    let constant = self.program.apply(kind, &[], move |_, rows| times(rows));
                    self.program.described(constant, Operation::Time(time.0, (time.1 != NAIVE).then_some(time.1)))
                })
            }
        };
        let remedy =
            if kind.is_time() { "write 'YYYY-MM-DD' or 'YYYY-MM-DD HH:MM:SS'" } else { "names take double quotes" };
        slot.ok_or_else(|| self.fault(format!("the text {} is not {}; {remedy}", Quoted(&text), kind.described())))
    }

    fn call(&mut self, name: &str, arguments: &[Syntax]) -> Result<Slot> {
        for family in [logic::call, maths::call, calendar::call, strings::call, cast::call] {
            if let Some(slot) = family(self, name, arguments)? {
                return Ok(self.program.marked(slot, Precision::of_call(name, arguments)));
            }
        }
        let known = [logic::NAMES, strings::NAMES]
            .into_iter()
            .flatten()
            .copied()
            .chain(maths::names())
            .chain(calendar::names());
        let advice = nearest(name, known).map(|name| format!("; did you mean {}?", Quoted(name))).unwrap_or_default();
        Err(self.fault(format!("there is no function {}{advice}", Quoted(name))))
    }

    fn with_derived_advice(&self, error: Error) -> Error {
        let Error::UnknownColumn { name, advice } = error else { return error };
        let advice = match nearest(&name, self.program.derived_names().iter().map(String::as_str)) {
            Some(derived) if !advice.ends_with('?') => format!("did you mean {}?", Quoted(derived)),
            _ if self.text.contains(&format!("\"{name}\"")) && !advice.ends_with('?') => {
                format!("text takes single quotes, and {advice}")
            }
            _ => advice,
        };
        Error::UnknownColumn { name, advice }
    }
}
