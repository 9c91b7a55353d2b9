//! SQL expressions: parsed by sqlparser, typed here, and run a column at a time.
//!
//! Every operator is a function call by the time it is typed, and every expression of a scan becomes steps of one
//! [`Program`], so a derived column is computed once and an unused one never.

mod calendar;
mod cast;
mod compile;
mod logic;
mod maths;
mod operation;
mod parse;
mod precision;
mod predicate;
mod program;
mod strings;
mod strptime;
mod upgrade;

pub use calendar::{DatePart, Shift};
pub(crate) use compile::{Columns, Compiler};
pub use operation::{Operation, TextForm};
pub use parse::{Syntax, parse};
pub use predicate::{Predicate, Scalar};
pub(crate) use program::{Program, Slot};
pub(crate) use upgrade::upgraded;

/// Checks that `text` is exactly one well-formed expression, and so keeps its meaning inside parentheses.
pub fn check_predicate(text: &str) -> crate::Result<()> {
    parse::parse(text).map(drop)
}
