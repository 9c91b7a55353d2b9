//! Text in a graph. ONNX has no null string and cannot spell a number as we do, so no text is ever built. All that a
//! recipe does with one in the end is to find it in a list, and that is done to each of its sources.

use std::collections::HashSet;

use paceline_table::{Kind, RawColumn, TextForm};

use super::graph::{Attribute, Element, Graph, Tensor};
use super::numbers::truth;
use super::recipe::Expressed;
use super::wire::Wire;

/// Stands for null in a column that has the empty text as a category.
pub const MISSING_MARK: &str = "<missing>";

/// Each choice between texts may double their sources.
const MOST_SOURCES: usize = 1000;

/// Unicode's white space, as a class of a regular expression.
const WHITE_SPACE: &str = r"[\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}]";

/// The positions of a text that is not in a list, and of a null.
const UNLISTED: i64 = -1;
const NULL: i64 = -2;

/// Each row takes the first of the `options` whose condition holds, or else `otherwise`.
#[derive(Clone)]
pub struct Text<'g> {
    graph: &'g Graph,
    options: Vec<(Wire<'g>, Source<'g>)>,
    otherwise: Source<'g>,
}

#[derive(Clone)]
enum Source<'g> {
    Constant(Option<String>),
    /// Numbers, truth values or times, as they would be spelled.
    Spelled(Wire<'g>, Kind),
    /// `check` is integer zeros, and fails the run if a string could not be trimmed.
    Given {
        strings: Wire<'g>,
        check: Option<Wire<'g>>,
        missing: &'static str,
        form: TextForm,
    },
}

/// The string that stands for null in a column.
pub fn missing_mark(column: &RawColumn) -> &'static str {
    if column.has_empty_level { MISSING_MARK } else { "" }
}

impl<'g> Text<'g> {
    fn of(graph: &'g Graph, source: Source<'g>) -> Self {
        Self { graph, options: Vec::new(), otherwise: source }
    }

    pub fn constant(graph: &'g Graph, text: Option<String>) -> Self {
        Self::of(graph, Source::Constant(text))
    }

    pub fn spelled(values: Wire<'g>, kind: Kind) -> Self {
        Self::of(values.graph, Source::Spelled(values, kind))
    }

    pub fn given(input: Wire<'g>, column: &RawColumn, form: TextForm) -> Self {
        let strings = if form == TextForm::Written { input } else { trimmed(input) };
        let check = (form != TextForm::Written).then(|| check_trimmed(strings, &column.name));
        Self::of(input.graph, Source::Given { strings, check, missing: missing_mark(column), form })
    }

    /// This text where `condition` holds, and elsewhere `other`.
    pub fn or_else(&self, condition: Wire<'g>, other: &Self) -> Expressed<Self> {
        if self.options.len() + other.options.len() >= MOST_SOURCES {
            return Err(format!("a text is chosen from more than {MOST_SOURCES} others"));
        }
        let mut options: Vec<_> =
            self.options.iter().map(|(inner, source)| (condition & *inner, source.clone())).collect();
        options.push((condition, self.otherwise.clone()));
        options.extend(other.options.iter().cloned());
        Ok(Self { options, ..other.clone() })
    }

    /// Each row's position among the `levels`, or NaN.
    pub fn codes(&self, levels: &[String]) -> Wire<'g> {
        let positions = self.positions(levels);
        positions.null_if(positions.less(0.0))
    }

    /// SQL's `IN`.
    pub fn is_among(&self, list: &[String]) -> Wire<'g> {
        let positions = self.positions(list);
        truth(positions.at_least(0.0)).null_if(positions.equals(NULL as f64))
    }

    pub fn compare(&self, operator: &str, other: &Self) -> Expressed<Wire<'g>> {
        let against = |text: &Self, literal: &Self| match (&literal.options[..], &literal.otherwise) {
            ([], Source::Constant(Some(literal))) => Some(text.is_among(std::slice::from_ref(literal))),
            ([], Source::Constant(None)) => Some(self.graph.scalar(f64::NAN)),
            _ => None,
        };
        match (operator, against(self, other).or_else(|| against(other, self))) {
            ("=", Some(equal)) => Ok(equal),
            ("<>", Some(equal)) => Ok(self.graph.scalar(1.0) - equal),
            _ => Err("text can only be compared with a quoted text, by `=`, `<>` or `IN`".into()),
        }
    }

    /// Each row's position in a list of distinct texts, or [`UNLISTED`] or [`NULL`].
    fn positions(&self, list: &[String]) -> Wire<'g> {
        let last = self.otherwise.positions(self.graph, list);
        let options = self.options.iter().rev();
        options.fold(last, |later, (condition, source)| condition.select(source.positions(self.graph, list), later))
    }
}

impl<'g> Source<'g> {
    fn positions(&self, graph: &'g Graph, list: &[String]) -> Wire<'g> {
        match self {
            Self::Constant(None) => graph.scalar(NULL as f64),
            Self::Constant(Some(text)) => {
                graph.scalar(list.iter().position(|listed| listed == text).map_or(UNLISTED as f64, |at| at as f64))
            }
            Self::Spelled(values, kind) => {
                let entries = list.iter().zip(0..).filter_map(|(text, at)| Some((kind.value_spelled(text)?, at)));
                values.is_nan().select(NULL as f64, values.look_up(entries, UNLISTED).cast(Element::Double))
            }
            Self::Given { strings, check, missing, form } => {
                let mut entries: Vec<(String, i64)> = vec![((*missing).into(), NULL)];
                entries.extend(list.iter().cloned().zip(0..));
                if *form == TextForm::Code {
                    let wholes = list.iter().zip(0..).filter(|(level, _)| is_plain_integer(level));
                    entries.extend(wholes.map(|(level, at)| (format!("{level}.0"), at)));
                }
                let mut seen = HashSet::new();
                entries.retain(|(key, _)| seen.insert(key.clone()));
                let (keys, values): (Vec<String>, Vec<i64>) = entries.into_iter().unzip();
                let attributes = [
                    ("keys_strings", Attribute::Texts(&keys)),
                    ("values_int64s", Attribute::Integers(&values)),
                    ("default_int64", Attribute::Integer(UNLISTED)),
                ];
                let positions = graph.apply("LabelEncoder", &[*strings], &attributes);
                check.map_or(positions, |zeros| positions + zeros).cast(Element::Double)
            }
        }
    }
}

fn is_plain_integer(text: &str) -> bool {
    text.parse::<i128>().is_ok_and(|number| number.to_string() == text)
}

/// Splitting at spaces into at most one piece takes them off both ends.
fn trimmed(strings: Wire<'_>) -> Wire<'_> {
    let graph = strings.graph;
    let integers = |values: &[i64]| graph.constant(Tensor::Integers(values));
    // If every string were empty there would be no column of pieces, so a word comes along and is dropped again.
    let word = graph.constant(Tensor::Texts(&["word".to_owned()]));
    let padded = graph.apply("Concat", &[strings, word], &[("axis", Attribute::Integer(0))]);
    let pieces = graph.apply("StringSplit", &[padded], &[("maxsplit", Attribute::Integer(0))]);
    graph.apply("Slice", &[pieces.binary("Reshape", integers(&[-1])), integers(&[0]), integers(&[-1])], &[])
}

/// No operator trims other white space, and such a string would pass for an unknown category. ONNX has no assertion
/// either, but an index out of bounds is an error that names its node.
fn check_trimmed<'g>(strings: Wire<'g>, column: &str) -> Wire<'g> {
    let (graph, pattern) = (strings.graph, format!("(?s){WHITE_SPACE}.*|.*{WHITE_SPACE}"));
    let is_padded = graph.apply("RegexFullMatch", &[strings], &[("pattern", Attribute::Text(&pattern))]);
    let zeros = graph.constant(Tensor::Integers(&[0])).binary("Gather", is_padded.cast(Element::Integer));
    graph.annotate(zeros, &format!("a value of `{column}` begins or ends with a tab or other white space; trim it"));
    zeros
}
