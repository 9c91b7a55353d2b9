//! Functions of text. All but joining work on a batch's distinct values, so their other arguments are literals.

use super::parse::Syntax;
use super::{Compiler, Program, Slot};
use crate::error::{BadCell, Quoted};
use crate::values::{Interner, Kind, Reading, Texts, Values};
use crate::{MISSING_CODE, Result};

pub(super) const NAMES: &[&str] = &[
    "lower",
    "upper",
    "length",
    "trim",
    "ltrim",
    "rtrim",
    "substr",
    "left",
    "right",
    "replace",
    "split_part",
    "strpos",
    "contains",
    "starts_with",
    "ends_with",
    "concat",
];

/// Joining and replacing can double a value at each step, so without a bound a short recipe could fill any memory.
const MAX_GROWN_BYTES: usize = 1 << 14;

type OfText<T> = Box<dyn Fn(&str) -> T + Send + Sync>;

enum Function {
    Rewrite(OfText<Option<String>>),
    Measure(Kind, OfText<f64>),
}

fn rewrite(function: impl Fn(&str) -> String + Send + Sync + 'static) -> Function {
    Function::Rewrite(Box::new(move |text| Some(function(text))))
}

fn test(function: impl Fn(&str) -> bool + Send + Sync + 'static) -> Function {
    Function::Measure(Kind::Boolean, Box::new(move |text| f64::from(function(text))))
}

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    if matches!(name, "||" | "concat") {
        let pieces = arguments.iter().map(|piece| compiler.text_operand(piece, Reading::Text));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        return Ok(Some(compiler.program.joined(&pieces, name == "concat")));
    }
    if !NAMES.contains(&name) && !name.ends_with("LIKE") {
        return Ok(None);
    }
    let found = arguments.split_first().and_then(|(text, literals)| Some((text, function(name, literals)?)));
    let (text, function) = found.ok_or_else(|| compiler.misuse(name, usage(name)))?;
    let text = compiler.text_operand(text, Reading::Text)?;
    Ok(Some(match function {
        Function::Rewrite(function) => compiler.program.rewritten(text, function),
        Function::Measure(kind, function) => compiler.program.measure(kind, text, function),
    }))
}

fn usage(name: &str) -> &'static str {
    match name {
        "lower" | "upper" | "length" => "one text",
        "trim" | "ltrim" | "rtrim" => "text, and perhaps quoted characters",
        "substr" => "text, a literal position from 1, and perhaps a literal length",
        "left" | "right" => "text and a literal length",
        "replace" => "text and two quoted texts",
        "split_part" => "text, a quoted separator and a literal position from 1",
        _ => "text and a quoted pattern",
    }
}

fn function(name: &str, literals: &[Syntax]) -> Option<Function> {
    use Syntax::{Number, Text};
    let text = |index: usize| if let Some(Text(text)) = literals.get(index) { text.clone() } else { String::new() };
    let (first, second) = (text(0), text(1));
    Some(match (name, literals) {
        ("lower", []) => rewrite(str::to_lowercase),
        ("upper", []) => rewrite(str::to_uppercase),
        ("length", []) => Function::Measure(Kind::Number, Box::new(|text| text.chars().count() as f64)),
        ("trim" | "ltrim" | "rtrim", [] | [Text(_)]) => {
            let (start, end) = (name != "rtrim", name != "ltrim");
            rewrite(move |text| {
                let is_cut = |c: char| if first.is_empty() { c.is_whitespace() } else { first.contains(c) };
                let text = if start { text.trim_start_matches(is_cut) } else { text };
                if end { text.trim_end_matches(is_cut) } else { text }.into()
            })
        }
        ("substr", &[Number(from @ 1.0..)]) => rewrite(move |text| text.chars().skip(from as usize - 1).collect()),
        ("substr", &[Number(from @ 1.0..), Number(length @ 0.0..)]) => {
            rewrite(move |text| text.chars().skip(from as usize - 1).take(length as usize).collect())
        }
        ("left", &[Number(length @ 0.0..)]) => rewrite(move |text| text.chars().take(length as usize).collect()),
        ("right", &[Number(length @ 0.0..)]) => {
            rewrite(move |text| text.chars().skip(text.chars().count().saturating_sub(length as usize)).collect())
        }
        ("replace", [Text(_), Text(_)]) if first.is_empty() => rewrite(str::to_owned),
        ("replace", [Text(_), Text(_)]) => Function::Rewrite(Box::new(move |text| {
            let growth = text.matches(&first).count() * second.len().saturating_sub(first.len());
            (growth == 0 || text.len() + growth <= MAX_GROWN_BYTES).then(|| text.replace(&first, &second))
        })),
        ("split_part", &[Text(_), Number(position @ 1.0..)]) if !first.is_empty() => {
            rewrite(move |text| text.split(&first).nth(position as usize - 1).unwrap_or("").into())
        }
        ("strpos", [Text(_)]) => Function::Measure(
            Kind::Number,
            Box::new(move |text| text.find(&first).map_or(0.0, |at| text[..at].chars().count() as f64 + 1.0)),
        ),
        ("contains", [Text(_)]) => test(move |text| text.contains(&first)),
        ("starts_with", [Text(_)]) => test(move |text| text.starts_with(&first)),
        ("ends_with", [Text(_)]) => test(move |text| text.ends_with(&first)),
        ("LIKE", [Text(_)] | [Text(_), Text(_)]) => {
            let pattern = Pattern::new(&first, second.chars().next());
            test(move |text| pattern.matches(text))
        }
        ("ILIKE", [Text(_)] | [Text(_), Text(_)]) => {
            let pattern = Pattern::new(&first.to_lowercase(), second.to_lowercase().chars().next());
            test(move |text| pattern.matches(&text.to_lowercase()))
        }
        _ => return None,
    })
}

/// A LIKE pattern: the runs between its `%`s, with `None` for `_`.
struct Pattern(Vec<Vec<Option<char>>>);

impl Pattern {
    fn new(pattern: &str, escape: Option<char>) -> Self {
        let (mut runs, mut run) = (Vec::new(), Vec::new());
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => run.push(characters.next().or(escape)),
                '%' => runs.push(std::mem::take(&mut run)),
                '_' => run.push(None),
                _ => run.push(Some(character)),
            }
        }
        runs.push(run);
        Self(runs)
    }

    /// Placing each middle run as early as it fits never loses a match, so nothing is tried twice.
    fn matches(&self, text: &str) -> bool {
        let text: Vec<char> = text.chars().collect();
        let fits = |run: &[Option<char>], at: usize| {
            let place = text.get(at..at + run.len());
            place.is_some_and(|place| run.iter().zip(place).all(|(wanted, found)| wanted.is_none_or(|c| c == *found)))
        };
        let [first, middle @ .., last] = &self.0[..] else {
            return self.0[0].len() == text.len() && fits(&self.0[0], 0);
        };
        let place = |from: usize, run: &Vec<_>| (from..=text.len()).find(|&at| fits(run, at)).map(|at| at + run.len());
        let rest = middle.iter().try_fold(first.len(), place);
        fits(first, 0)
            && rest.is_some_and(|from| from + last.len() <= text.len() && fits(last, text.len() - last.len()))
    }
}

fn overgrown(row: usize, start: &str) -> BadCell {
    BadCell { row, problem: format!("an expression makes {} longer than {MAX_GROWN_BYTES} bytes", Quoted(start)) }
}

impl Program {
    pub(super) fn measure(
        &mut self,
        kind: Kind,
        text: Slot,
        function: impl Fn(&str) -> f64 + Send + Sync + 'static,
    ) -> Slot {
        self.apply(kind, &[text], move |text, _| {
            Values::Numbers(text[0].texts().spread(f64::NAN, |text| function(text)))
        })
    }

    /// `function` gives `None` for a result that would be too long.
    fn rewritten(&mut self, text: Slot, function: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Slot {
        self.try_apply(Kind::Text, &[text], move |text, rows| {
            let (texts, mut interner) = (text[0].texts(), Interner::default());
            let codes =
                texts.spread(MISSING_CODE, |text| function(text).map_or(MISSING_CODE, |new| interner.code(&new)));
            match (0..rows).filter(|&row| codes[row] == MISSING_CODE).find_map(|row| Some((row, texts.get(row)?))) {
                Some((row, text)) => Err(overgrown(row, text)),
                None => Ok(Values::Texts(interner.finish(codes))),
            }
        })
    }

    /// `||` gives null if any piece is; `concat` leaves such a piece out.
    fn joined(&mut self, pieces: &[Slot], skips_nulls: bool) -> Slot {
        self.try_apply(Kind::Text, pieces, move |pieces, rows| {
            let join = |row: usize| {
                let mut joined = String::new();
                for piece in pieces.iter().map(|piece| piece.texts().get(row)) {
                    let Some(piece) = piece.or(skips_nulls.then_some("")) else { return Ok(None) };
                    joined.push_str(piece);
                    if joined.len() > MAX_GROWN_BYTES {
                        return Err(overgrown(row, &joined));
                    }
                }
                Ok(Some(joined))
            };
            (0..rows).map(join).collect::<Result<Texts, _>>().map(Values::Texts)
        })
    }
}
