//! What each step of a program computes, as data, for those who translate a recipe into another language.
//!
//! Typing, precision and SQL's shorthands are settled by then, so a translator meets only a few plain operations. A step
//! that is not described here, such as a function of text, cannot be translated.

use super::{DatePart, Program, Shift, Slot};
use crate::cell::{self, number, time};
use crate::values::Kind;

/// What a step does with its operands. Truth values are the numbers 1 and 0, and NaN is null.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// Takes an input column.
    Read(String, TextForm),
    /// A null of this type.
    Null(Kind),
    /// A constant.
    Number(f64),
    /// A constant.
    Text(String),
    /// A constant: microseconds since 1970 by the wall clock, and its seconds east of Greenwich if it has a zone.
    Time(i64, Option<i32>),
    /// An operator or a function of one or two numbers or truth values, by its name in SQL.
    Function(String),
    /// Rounds to a 32-bit float.
    Float32,
    /// Compares two values of one type, by this operator of SQL.
    Compare(String),
    /// Whether a value is null.
    IsNull,
    /// `IS DISTINCT FROM`, given whether two values differ, and then both.
    IsDistinct,
    /// Whether a number is one of these.
    InNumbers(Vec<f64>),
    /// Whether a text is one of these.
    InTexts(Vec<String>),
    /// The first operand that is not null.
    Coalesce,
    /// Null where the first operand is true, and else the second.
    NullIf,
    /// A round of `least` or `greatest`, given whether the third operand beats the second, and then both.
    Extreme,
    /// This many conditions, a result for each, and perhaps one for the other rows.
    Case(usize),
    /// A value of this type as text.
    Spell(Kind),
    /// A part of a time.
    DatePart(DatePart),
    /// The start of a time's year, month or other unit.
    DateTrunc(DatePart),
    /// How many times a unit begins from one time to another.
    DateDiff(DatePart),
    /// The seconds from one time to another.
    SecondsBetween,
    /// Moves a time by some seconds times this sign.
    Shift(f64, Shift),
    /// A time as a clock in this zone shows it.
    InZone(String),
}

/// How a column is read as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextForm {
    /// It is read as its own type, which is not text.
    None,
    /// As it is written.
    Written,
    /// Without the white space around it.
    Trimmed,
    /// Trimmed, and `132.0` is the category `132`.
    Code,
}

impl Program {
    /// Records what a new step computes.
    pub(super) fn described(&mut self, slot: Slot, operation: Operation) -> Slot {
        self.operations.insert(slot.index, operation);
        slot
    }

    pub(super) fn described_as(&mut self, slot: Slot, function: &str) -> Slot {
        self.described(slot, Operation::Function(function.into()))
    }
}

impl Kind {
    /// The value that [`Operation::Spell`] writes as exactly this text. A time is its wall clock's microseconds.
    pub fn value_spelled(self, text: &str) -> Option<f64> {
        let (value, spelled) = match self {
            Self::Text => return None,
            Self::Boolean => cell::boolean(text).map(|truth| (truth.into(), cell::spell_boolean(truth).to_owned()))?,
            Self::Number => {
                let value = text.parse::<f64>().ok().filter(|value| !value.is_nan())? + 0.0;
                (value, number::Spelled(value).to_string())
            }
            Self::Date | Self::Timestamp => {
                let (local, _) = time::parse(text)?.under(None)?;
                (local as f64, time::Spelled(local, self).to_string())
            }
        };
        (spelled == text).then_some(value)
    }
}
