//! Conversions between types.

use super::compile::Term;
use super::parse::Syntax;
use super::precision::Precision;
use super::{Compiler, DatePart, Operation, Program, Slot};
use crate::cell::number::{self, Decimal, Shape};
use crate::cell::{self, time};
use crate::error::{BadCell, Quoted};
use crate::values::{Kind, NO_TIME, Reading, Texts, Values};
use crate::zone::NAIVE;
use crate::{Error, Result};

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    let (is_lenient, target, operand) = match (name.split_once("CAST AS "), arguments) {
        (Some((prefix, target)), [operand]) => (!prefix.is_empty(), target, operand),
        (None, [operand]) if name == "date" => (false, "DATE", operand),
        _ => return Ok(None),
    };
    let kind = match target {
        "TEXT" => return compiler.text_operand(operand, Reading::Cast).map(Some),
        "BOOLEAN" => Kind::Boolean,
        "DATE" => Kind::Date,
        "TIMESTAMP" => Kind::Timestamp,
        _ => Kind::Number,
    };
    let from = match compiler.term(operand) {
        Ok(Term::Slot(slot)) => slot,
        Ok(loose) => compiler.coerce(loose, kind)?,
        // A cast is the way to use a column that has no type of its own.
        Err(Error::Column { .. }) if matches!(operand, Syntax::Column(_)) => {
            compiler.text_operand(operand, Reading::Text)?
        }
        Err(error) => return Err(error),
    };
    let converted = match (from.kind, kind) {
        (Kind::Text, _) => {
            let complaint = format!("is not clearly {}; correct it, or use TRY_CAST to make it null", kind.described());
            compiler.program.parsed(from, kind, (!is_lenient).then_some(complaint), move |texts| parse(texts, kind))
        }
        (Kind::Number, Kind::Boolean) => {
            let is_true = |number: f64| if number.is_nan() { number } else { f64::from(number != 0.0) };
            let truth = compiler.program.map(kind, from, is_true);
            compiler.program.described_as(truth, "CAST AS BOOLEAN")
        }
        (one, other) if one.is_time() == other.is_time() => Slot { kind, ..from },
        _ => return Err(compiler.fault("times and numbers are converted with epoch() and to_timestamp(), not CAST")),
    };
    Ok(Some(match target {
        "INTEGER" => {
            let whole = compiler.program.map(kind, converted, |number| libm::trunc(number) + 0.0);
            compiler.program.described_as(whole, "trunc")
        }
        "DATE" => compiler.program.truncated(converted, DatePart::Day),
        "FLOAT" => compiler.program.rounded(converted, Some(Precision::Single)),
        // A step of its own has no precision but a double's.
        "DOUBLE" => {
            let double = compiler.program.map(kind, converted, |number| number);
            compiler.program.described_as(double, "+")
        }
        _ => converted,
    }))
}

fn parse(texts: &Texts, kind: Kind) -> Values {
    let number = |text: &str| match number::shape(text)? {
        Shape::Either(Decimal::Comma) => None,
        _ => number::parse(text, Some(Decimal::Point)),
    };
    let truth = |text: &str| cell::boolean(text).or_else(|| Some(number(text)? != 0.0)).map(f64::from);
    let time = |text: &str| time::parse(text)?.under(None);
    match kind {
        Kind::Boolean => Values::Numbers(texts.spread(f64::NAN, |text| truth(text.trim()).unwrap_or(f64::NAN))),
        Kind::Date | Kind::Timestamp => {
            let missing = (NO_TIME, NAIVE);
            Values::Times(texts.spread(missing, |text| time(text.trim()).unwrap_or(missing)).into_iter().collect())
        }
        _ => Values::Numbers(texts.spread(f64::NAN, |text| number(text.trim()).unwrap_or(f64::NAN))),
    }
}

impl Program {
    /// Text converted by `convert`. With a complaint, a value that it turns into null is an error.
    pub(super) fn parsed(
        &mut self,
        text: Slot,
        kind: Kind,
        complaint: Option<String>,
        convert: impl Fn(&Texts) -> Values + Send + Sync + 'static,
    ) -> Slot {
        self.try_apply(kind, &[text], move |text, rows| {
            let texts = text[0].texts();
            let converted = convert(texts);
            let Some(complaint) = &complaint else { return Ok(converted) };
            let mut lost =
                (0..rows).filter(|&row| converted.is_missing(row)).filter_map(|row| Some((row, texts.get(row)?)));
            match lost.find(|(_, text)| !cell::is_missing(text.trim()) && !cell::is_gap(text.trim())) {
                Some((row, text)) => Err(BadCell { row, problem: format!("{} {complaint}", Quoted(text)) }),
                None => Ok(converted),
            }
        })
    }

    /// Any value as text, in its one canonical spelling.
    pub(crate) fn spelled(&mut self, slot: Slot) -> Slot {
        let kind = slot.kind;
        if kind == Kind::Text {
            return slot;
        }
        let text = self.apply(Kind::Text, &[slot], move |operand, _| {
            let numbers = || operand[0].numbers().iter().map(|number| (!number.is_nan()).then_some(number + 0.0));
            Values::Texts(match kind {
                Kind::Boolean => numbers().map(|truth| Some(cell::spell_boolean(truth? == 1.0))).collect(),
                Kind::Number => numbers().map(|number| Some(number::Spelled(number?).to_string())).collect(),
                _ => {
                    let spell = |&time: &i64| (time != NO_TIME).then(|| time::Spelled(time, kind).to_string());
                    operand[0].times().local.iter().map(spell).collect()
                }
            })
        });
        self.described(text, Operation::Spell(kind))
    }
}
