//! Comparisons, three-valued logic and choices. True is 1, false is 0, and unknown is NaN.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use paceline_files::is_missing;

use super::compile::Term;
use super::parse::Syntax;
use super::precision::Precision;
use super::{Compiler, Operation, Program, Slot};
use crate::Result;
use crate::values::{Kind, NO_TIME, Reading, Values};
use crate::zone::NAIVE;

pub(super) const NAMES: &[&str] = &["coalesce", "ifnull", "nullif", "if", "least", "greatest"];

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    if is_equality(name) && arguments.iter().any(is_inexact) {
        return Err(
            compiler.fault("whole numbers beyond 2^53 are not told apart; compare CAST(x AS TEXT) with quoted digits")
        );
    }
    let mut unified = || {
        let terms = arguments
            .iter()
            .map(|argument| compared(compiler, name, argument, arguments))
            .collect::<Result<Vec<_>>>()?;
        compiler.unify(terms)
    };
    Ok(Some(match (name, arguments) {
        ("=" | "<>" | "<" | "<=" | ">" | ">=", [_, _]) => {
            let both = unified()?;
            compiler.program.compare(name, both[0], both[1])
        }
        ("BETWEEN", [_, _, _]) => {
            let (all, program) = (unified()?, &mut *compiler.program);
            let (above, below) = (program.compare(">=", all[0], all[1]), program.compare("<=", all[0], all[2]));
            program.and(above, below)
        }
        ("IS DISTINCT FROM", [_, _]) => {
            let (both, program) = (unified()?, &mut *compiler.program);
            let operands = [program.compare("<>", both[0], both[1]), both[0], both[1]];
            let distinct = program.apply(Kind::Boolean, &operands, |operands, rows| {
                let one_is_missing = |row| operands[1].is_missing(row) != operands[2].is_missing(row);
                Values::Numbers(
                    (0..rows).map(|row| f64::from(operands[0].numbers()[row] == 1.0 || one_is_missing(row))).collect(),
                )
            });
            program.described(distinct, Operation::IsDistinct)
        }
        ("IS NULL", [_]) => {
            let operand = unified()?;
            let is_null = compiler.program.apply(Kind::Boolean, &operand, |operand, rows| {
                Values::Numbers((0..rows).map(|row| f64::from(operand[0].is_missing(row))).collect())
            });
            compiler.program.described(is_null, Operation::IsNull)
        }
        ("coalesce" | "ifnull", [_, ..]) => {
            let all = unified()?;
            compiler.program.choose(Operation::Coalesce, &[], &all, |_, all, row| {
                all.iter().position(|values| !values.is_missing(row))
            })
        }
        ("nullif", [_, _]) => {
            let (both, program) = (unified()?, &mut *compiler.program);
            let equal = program.compare("=", both[0], both[1]);
            program.choose(Operation::NullIf, &[equal], &both[..1], |equal, _, row| {
                (equal[0].numbers()[row] != 1.0).then_some(0)
            })
        }
        ("least" | "greatest", [_, ..]) => {
            let (all, program) = (unified()?, &mut *compiler.program);
            all[1..].iter().fold(all[0], |best, &next| {
                let wins = program.compare(if name == "least" { "<" } else { ">" }, next, best);
                program.choose(Operation::Extreme, &[wins], &[best, next], |wins, both, row| {
                    Some(usize::from(wins[0].numbers()[row] == 1.0 || both[0].is_missing(row)))
                })
            })
        }
        ("AND" | "OR", [left, right]) => {
            let (left, right) = (compiler.operand(left, Kind::Boolean)?, compiler.operand(right, Kind::Boolean)?);
            match name {
                "AND" => compiler.program.and(left, right),
                _ => compiler.program.or(left, right),
            }
        }
        ("NOT" | "IS TRUE" | "IS FALSE", [operand]) => {
            let (operand, wanted) = (compiler.operand(operand, Kind::Boolean)?, f64::from(name == "IS TRUE"));
            let truth = match name {
                "NOT" => compiler.program.map(Kind::Boolean, operand, |truth| 1.0 - truth),
                _ => compiler.program.map(Kind::Boolean, operand, move |truth| f64::from(truth == wanted)),
            };
            compiler.program.described_as(truth, name)
        }
        ("IN", [operand, list @ ..]) => is_in(compiler, operand, list)?,
        ("CASE", _) | ("if", [_, _, _]) => case(compiler, None, arguments)?,
        ("CASE OF", [operand, branches @ ..]) => {
            let operand = compiler.term(operand)?;
            case(compiler, Some(operand), branches)?
        }
        ("nullif", _) => return Err(compiler.misuse(name, "two values")),
        ("if", _) => return Err(compiler.misuse(name, "a condition and two values")),
        _ if NAMES.contains(&name) => return Err(compiler.misuse(name, "at least one value")),
        _ => return Ok(None),
    }))
}

pub(super) fn is_equality(operator: &str) -> bool {
    matches!(operator, "=" | "<>" | "IN" | "IS DISTINCT FROM")
}

/// Whether it is a 64-bit integer that a float cannot tell from its neighbours.
pub(super) fn is_inexact(syntax: &Syntax) -> bool {
    matches!(syntax, Syntax::Number(number) if ((1u64 << 53) as f64..=u64::MAX as f64).contains(&number.abs()))
}

/// An operand. Whoever filters on `region = 'NA'` says that `NA` is a region, so such a column is read as it is written.
fn compared(compiler: &mut Compiler, operator: &str, operand: &Syntax, all: &[Syntax]) -> Result<Term> {
    let is_literal =
        is_equality(operator) && missing_words(all).next().is_some() && compiler.columns.takes_words_literally();
    match compiler.term(operand)? {
        Term::Slot(slot) if slot.kind != Kind::Text => Ok(Term::Slot(slot)),
        _ if is_literal && matches!(operand, Syntax::Column(_)) => {
            compiler.text_operand(operand, Reading::Verbatim).map(Term::Slot)
        }
        Term::Slot(slot) if is_equality(operator) => {
            note_values(compiler, slot, all);
            Ok(Term::Slot(slot))
        }
        term => Ok(term),
    }
}

/// The quoted words among some operands that a text file may have for a missing value.
fn missing_words(operands: &[Syntax]) -> impl Iterator<Item = &str> {
    operands.iter().filter_map(|operand| match operand {
        Syntax::Text(word) if !word.is_empty() && is_missing(word) => Some(word.as_str()),
        _ => None,
    })
}

/// Tells the columns behind some text that it is compared with words such as `'NA'`, which are therefore values there.
fn note_values(compiler: &mut Compiler, text: Slot, others: &[Syntax]) {
    for word in missing_words(others) {
        compiler.program.columns_behind(text).into_iter().for_each(|column| compiler.columns.note_value(column, word));
    }
}

fn and(left: f64, right: f64) -> f64 {
    if left == 0.0 || right == 0.0 { 0.0 } else { left * right }
}

fn or(left: f64, right: f64) -> f64 {
    if left == 1.0 || right == 1.0 { 1.0 } else { left + right }
}

/// Pairs of a condition and a result, then perhaps the result for all other rows.
fn case(compiler: &mut Compiler, operand: Option<Term>, branches: &[Syntax]) -> Result<Slot> {
    let (mut conditions, mut results) = (Vec::new(), Vec::new());
    for branch in branches.chunks(2) {
        if let [condition, _] = branch {
            conditions.push(match &operand {
                None => compiler.operand(condition, Kind::Boolean)?,
                Some(operand) => equals(compiler, operand, condition)?,
            });
        }
        results.push(compiler.term(&branch[branch.len() - 1])?);
    }
    let results = compiler.unify(results)?;
    Ok(compiler.program.choose(Operation::Case(conditions.len()), &conditions, &results, |conditions, results, row| {
        let met = conditions.iter().position(|condition| condition.numbers()[row] == 1.0);
        met.or((results.len() > conditions.len()).then_some(conditions.len()))
    }))
}

fn equals(compiler: &mut Compiler, operand: &Term, other: &Syntax) -> Result<Slot> {
    if let Term::Slot(text @ Slot { kind: Kind::Text, .. }) = operand {
        note_values(compiler, *text, std::slice::from_ref(other));
    }
    let other = compiler.term(other)?;
    let both = compiler.unify([operand.clone(), other])?;
    Ok(compiler.program.compare("=", both[0], both[1]))
}

/// Literals of the operand's own type are looked up in a set, so a long list costs no more than a short one.
fn is_in(compiler: &mut Compiler, operand: &Syntax, list: &[Syntax]) -> Result<Slot> {
    let operand = compared(compiler, "IN", operand, list)?;
    let slot = compiler.unify([operand.clone()])?[0];
    let is_single = compiler.program.precision_of(&[slot]) == Some(Precision::Single);
    let (mut numbers, mut texts, mut others) = (Vec::new(), HashSet::new(), Vec::new());
    for item in list {
        match (item, slot.kind) {
            (Syntax::Number(number), Kind::Number) => {
                numbers.push(if is_single { f64::from(*number as f32) } else { *number } + 0.0)
            }
            (Syntax::Text(text), Kind::Text) => drop(texts.insert(text.clone())),
            _ => others.push(equals(compiler, &operand, item)?),
        }
    }
    numbers.sort_by(f64::total_cmp);
    let program = &mut *compiler.program;
    let operation = match slot.kind {
        Kind::Number => Operation::InNumbers(numbers.clone()),
        Kind::Text => Operation::InTexts(Vec::from_iter(BTreeSet::from_iter(texts.iter().cloned()))),
        _ => Operation::Number(0.0),
    };
    let listed = match slot.kind {
        Kind::Number => program.map(Kind::Boolean, slot, move |number| match number.is_nan() {
            true => f64::NAN,
            false => f64::from(numbers.binary_search_by(|listed| listed.total_cmp(&(number + 0.0))).is_ok()),
        }),
        Kind::Text => program.measure(Kind::Boolean, slot, move |text| f64::from(texts.contains(text))),
        _ => program.constant(0.0, Kind::Boolean),
    };
    program.described(listed, operation);
    Ok(others.into_iter().fold(listed, |any, next| program.or(any, next)))
}

impl Program {
    fn and(&mut self, left: Slot, right: Slot) -> Slot {
        let both = self.zip(Kind::Boolean, left, right, and);
        self.described_as(both, "AND")
    }

    fn or(&mut self, left: Slot, right: Slot) -> Slot {
        let either = self.zip(Kind::Boolean, left, right, or);
        self.described_as(either, "OR")
    }

    fn compare(&mut self, operator: &str, left: Slot, right: Slot) -> Slot {
        let verdict = self.verdict(operator, left, right);
        self.described(verdict, Operation::Compare(operator.into()))
    }

    fn verdict(&mut self, operator: &str, left: Slot, right: Slot) -> Slot {
        let [if_less, if_equal, if_greater] = ['<', '=', '>'].map(|symbol| f64::from(operator.contains(symbol)));
        let verdict = move |ordering: Option<Ordering>| match ordering {
            Some(Ordering::Less) => if_less,
            Some(Ordering::Equal) => if_equal,
            Some(Ordering::Greater) => if_greater,
            None => f64::NAN,
        };
        if left.kind.is_numeric() {
            // Comparing and adding needs no branch, which the data would make unpredictable.
            return self.zip(Kind::Boolean, left, right, move |a, b| {
                let known = f64::from(a < b) * if_less + f64::from(a == b) * if_equal + f64::from(a > b) * if_greater;
                if a.is_nan() | b.is_nan() { f64::NAN } else { known }
            });
        }
        self.apply(Kind::Boolean, &[left, right], move |both, rows| {
            Values::Numbers(if left.kind.is_time() {
                let (a, b) = (both[0].times(), both[1].times());
                (0..rows).map(|row| verdict(a.beside(b, row).map(|(a, b)| a.cmp(&b)))).collect()
            } else {
                let (a, b) = (both[0].texts(), both[1].texts());
                (0..rows).map(|row| verdict(a.get(row).zip(b.get(row)).map(|(a, b)| a.cmp(b)))).collect()
            })
        })
    }

    /// Each row from the option that `pick` names, given the guides and the options; null where it names none.
    fn choose(
        &mut self,
        operation: Operation,
        guides: &[Slot],
        options: &[Slot],
        pick: impl Fn(&[&Values], &[&Values], usize) -> Option<usize> + Send + Sync + 'static,
    ) -> Slot {
        let (kind, split) = (options[0].kind, guides.len());
        let precision = self.precision_of(options);
        let chosen = self.apply(kind, &[guides, options].concat(), move |operands, rows| {
            let (guides, options) = operands.split_at(split);
            let picked = (0..rows).map(|row| (row, pick(guides, options, row).map(|option| options[option])));
            match kind {
                Kind::Number | Kind::Boolean => Values::Numbers(
                    picked.map(|(row, from)| from.map_or(f64::NAN, |from| from.numbers()[row])).collect(),
                ),
                Kind::Date | Kind::Timestamp => Values::Times(
                    picked.map(|(row, from)| from.map_or((NO_TIME, NAIVE), |from| from.times().get(row))).collect(),
                ),
                Kind::Text => Values::Texts(picked.map(|(row, from)| from?.texts().get(row)).collect()),
            }
        });
        self.described(chosen, operation);
        self.marked(chosen, precision)
    }
}
