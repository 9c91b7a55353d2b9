//! Arithmetic. Functions come from libm, whose results are the same on every platform. An undefined result is null.

use super::calendar::Shift;
use super::compile::Term;
use super::parse::Syntax;
use super::{Compiler, Operation, Program, Slot};
use crate::Result;
use crate::values::{Kind, Values};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const UNARY: &[(&str, Unary)] = &[
    ("abs", libm::fabs),
    ("sign", |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ("floor", libm::floor),
    ("ceil", libm::ceil),
    ("ceiling", libm::ceil),
    ("round", libm::round),
    ("trunc", libm::trunc),
    ("sqrt", libm::sqrt),
    ("cbrt", libm::cbrt),
    ("exp", libm::exp),
    ("expm1", libm::expm1),
    ("ln", libm::log),
    ("log", libm::log),
    ("log1p", libm::log1p),
    ("log2", libm::log2),
    ("log10", libm::log10),
    ("sin", libm::sin),
    ("cos", libm::cos),
    ("tan", libm::tan),
    ("asin", libm::asin),
    ("acos", libm::acos),
    ("atan", libm::atan),
    ("tanh", libm::tanh),
    ("radians", f64::to_radians),
    ("degrees", f64::to_degrees),
];

const BINARY: &[(&str, Binary)] = &[
    ("*", |a, b| a * b),
    ("/", |a, b| if b == 0.0 { f64::NAN } else { a / b }),
    ("%", libm::fmod),
    ("mod", libm::fmod),
    ("pow", libm::pow),
    ("power", libm::pow),
    ("atan2", libm::atan2),
    ("hypot", libm::hypot),
    ("log", |base, x| if base == 1.0 { f64::NAN } else { libm::log2(x) / libm::log2(base) }),
    ("round", round_to),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    UNARY.iter().map(|(name, _)| *name).chain(BINARY.iter().map(|(name, _)| *name)).chain(["pi"])
}

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    let unary = UNARY.iter().find(|(known, _)| *known == name).map(|(_, function)| *function);
    let binary = BINARY.iter().find(|(known, _)| *known == name).map(|(_, function)| *function);
    Ok(Some(match (name, arguments, unary, binary) {
        ("pi", [], ..) => compiler.program.constant(std::f64::consts::PI, Kind::Number),
        ("INTERVAL" | "INTERVAL DAYS", [Syntax::Number(seconds)], ..) => {
            compiler.program.constant(*seconds, Kind::Number)
        }
        ("+", [operand], ..) => compiler.operand(operand, Kind::Number)?,
        ("-", [operand], ..) => {
            let operand = compiler.operand(operand, Kind::Number)?;
            let negated = compiler.program.map(Kind::Number, operand, |x| -x);
            compiler.program.described_as(negated, name);
            compiler.program.marked(negated, compiler.program.precision_of(&[operand]))
        }
        ("+" | "-", [left, right], ..) => add(compiler, [left, right], if name == "+" { 1.0 } else { -1.0 })?,
        (_, [operand], Some(function), _) => {
            let operand = compiler.operand(operand, Kind::Number)?;
            let result = compiler.program.map(Kind::Number, operand, function);
            compiler.program.described_as(result, name);
            let keeps_type = matches!(name, "abs" | "floor" | "ceil" | "ceiling" | "round" | "trunc");
            compiler.program.marked(result, compiler.program.precision_of(&[operand]).filter(|_| keeps_type));
            if matches!(name, "floor" | "ceil" | "ceiling") { compiler.program.inexact(result) } else { result }
        }
        (_, [left, right], _, Some(function)) => {
            let (left, right) = (compiler.operand(left, Kind::Number)?, compiler.operand(right, Kind::Number)?);
            // `pow(NULL, 0)` would be 1.
            let strict = move |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { function(a, b) };
            if matches!(name, "*" | "/" | "%" | "mod") {
                let result = compiler.program.arithmetic(name, left, right, strict);
                return Ok(Some(if name == "/" { compiler.program.inexact(result) } else { result }));
            }
            let result = compiler.program.zip(Kind::Number, left, right, strict);
            compiler.program.described_as(result, name);
            compiler.program.rounded(result, compiler.program.precision_of(&[left]).filter(|_| name == "round"))
        }
        ("pi", ..) => return Err(compiler.misuse(name, "nothing")),
        (_, _, Some(_), Some(_)) => return Err(compiler.misuse(name, "one or two numbers")),
        (_, _, Some(_), None) => return Err(compiler.misuse(name, "one number")),
        (_, _, None, Some(_)) => return Err(compiler.misuse(name, "two numbers")),
        _ => return Ok(None),
    }))
}

/// Whether it is an interval, or a sum or a multiple of some.
pub(super) fn is_interval(syntax: &Syntax) -> bool {
    let Syntax::Call(name, operands) = syntax else { return false };
    match (name.as_str(), &operands[..]) {
        ("INTERVAL" | "INTERVAL DAYS", _) => true,
        ("+" | "-", _) => operands.iter().all(is_interval),
        ("*", _) => operands.iter().any(is_interval),
        ("/", [dividend, divisor]) => is_interval(dividend) && !is_interval(divisor),
        _ => false,
    }
}

/// `left + sign * right`. Timestamps differ by seconds, and move by seconds. SQL counts days between dates, so one
/// number would have two meanings there.
fn add(compiler: &mut Compiler, operands: [&Syntax; 2], sign: f64) -> Result<Slot> {
    let (left, right) = (compiler.term(operands[0])?, compiler.term(operands[1])?);
    let has = |kind: Kind| [&left, &right].iter().any(|term| matches!(term, Term::Slot(slot) if slot.kind == kind));
    if has(Kind::Date) && !has(Kind::Timestamp) && !operands.into_iter().any(is_interval) {
        return Err(compiler.fault(
            "arithmetic on dates needs its unit; write d + INTERVAL '7 days', or date_diff('day', d, e) for the days from d to e",
        ));
    }
    let in_days = operands.iter().any(|operand| matches!(operand, Syntax::Call(name, _) if name == "INTERVAL DAYS"));
    let is_time = |term: &Term| matches!(term, Term::Slot(slot) if slot.kind.is_time());
    let is_number = |term: &Term| matches!(term, Term::Slot(slot) if slot.kind.is_numeric());
    if !is_time(&left) && !is_time(&right) {
        let (left, right) = (compiler.coerce(left, Kind::Number)?, compiler.coerce(right, Kind::Number)?);
        return Ok(compiler
            .program
            .arithmetic(if sign > 0.0 { "+" } else { "-" }, left, right, move |a, b| a + sign * b));
    }
    if sign < 0.0 && !is_number(&right) {
        let (later, earlier) = (compiler.coerce(left, Kind::Timestamp)?, compiler.coerce(right, Kind::Timestamp)?);
        return Ok(compiler.program.seconds_between(earlier, later));
    }
    let (time, seconds) = if is_time(&left) { (left, right) } else { (right, left) };
    let (time, seconds) = (compiler.coerce(time, Kind::Timestamp)?, compiler.coerce(seconds, Kind::Number)?);
    Ok(compiler.program.shifted(time, seconds, sign, if in_days { Shift::Calendar } else { Shift::Elapsed }))
}

fn round_to(x: f64, digits: f64) -> f64 {
    let scale = libm::pow(10.0, libm::trunc(digits.abs()));
    let rounded = if digits < 0.0 { libm::round(x / scale) * scale } else { libm::round(x * scale) / scale };
    if rounded.is_finite() { rounded } else { x }
}

/// Platforms differ in the sign and payload that they give a new NaN.
#[inline]
fn tidy(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number }
}

impl Program {
    pub(super) fn constant(&mut self, number: f64, kind: Kind) -> Slot {
        let constant = self.apply(kind, &[], move |_, rows| Values::Numbers(vec![number; rows]));
        self.described(constant, Operation::Number(number))
    }

    pub(super) fn map(
        &mut self,
        kind: Kind,
        operand: Slot,
        function: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Slot {
        self.apply(kind, &[operand], move |operand, _| {
            Values::Numbers(operand[0].numbers().iter().map(|&x| tidy(function(x))).collect())
        })
    }

    pub(super) fn zip(
        &mut self,
        kind: Kind,
        left: Slot,
        right: Slot,
        function: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Slot {
        self.apply(kind, &[left, right], move |both, _| {
            let pairs = both[0].numbers().iter().zip(both[1].numbers());
            Values::Numbers(pairs.map(|(&a, &b)| tidy(function(a, b))).collect())
        })
    }
}
