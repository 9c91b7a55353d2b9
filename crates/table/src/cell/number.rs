//! Numbers as people write them: decimal points or commas, and digits in groups of three.

use std::borrow::Cow;
use std::fmt;

pub(crate) use paceline_files::Decimal;
use paceline_files::plain_number as plain;

use super::time;

/// What a number's spelling says about the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A plain integer that would be written back unchanged: `132`.
    Integer,
    /// An integer that would not: `007`, or twenty digits.
    Identifier,
    /// Any other that means the same under both marks: `1e3`, `1 234`.
    Neutral,
    /// It fits one mark only: `1.5`.
    Only(Decimal),
    /// It fits one mark only, and the other separates its thousands: `1.234,5`.
    Grouped(Decimal),
    /// This mark is either the decimal one or separates thousands: `1.234`.
    Either(Decimal),
}

/// `None` if the cell is not a number. Most of the first pass is spent here, so plain numbers are not converted.
#[inline]
pub(crate) fn shape(cell: &str) -> Option<Shape> {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &unsigned[whole..] {
        [] if whole > 18 || (whole > 1 && unsigned[0] == b'0') => Some(Shape::Identifier),
        [] if whole > 0 => Some(Shape::Integer),
        [b'.', fraction @ ..] if whole > 0 && fraction.iter().all(u8::is_ascii_digit) => {
            let could_be_group = fraction.len() == 3 && whole <= 3 && unsigned[0] != b'0';
            Some(if could_be_group { Shape::Either(Decimal::Point) } else { Shape::Only(Decimal::Point) })
        }
        [first, ..] if whole == 0 && first.is_ascii_alphabetic() => plain(cell, Decimal::Point).map(|_| Shape::Neutral),
        _ => match (plain(cell, Decimal::Point), plain(cell, Decimal::Comma)) {
            (Some(point), Some(comma)) if point == comma => Some(Shape::Neutral),
            (Some(point), Some(_)) if point.contains('.') => Some(Shape::Either(Decimal::Point)),
            (Some(_), Some(_)) => Some(Shape::Either(Decimal::Comma)),
            (Some(_), None) if cell.contains(',') => Some(Shape::Grouped(Decimal::Point)),
            (None, Some(_)) if cell.contains('.') => Some(Shape::Grouped(Decimal::Comma)),
            (Some(_), None) => Some(Shape::Only(Decimal::Point)),
            (None, Some(_)) => Some(Shape::Only(Decimal::Comma)),
            (None, None) => time::parse_duration(cell).map(|_| Shape::Neutral),
        },
    }
}

/// `None` if the cell is not a number, or depends on a mark that is not known.
#[inline]
pub(crate) fn parse(cell: &str, decimal: Option<Decimal>) -> Option<f64> {
    if decimal == Some(Decimal::Point)
        && let Ok(number) = fast_float2::parse::<f64, _>(cell)
    {
        return (!number.is_nan()).then_some(number);
    }
    match plain(cell, mark_for(cell, decimal)?) {
        Some(plain) => fast_float2::parse(plain).ok(),
        None => time::parse_duration(cell),
    }
}

/// The one spelling of a number that is used as a category; other text is returned as it is.
pub(crate) fn canonical(cell: &str, decimal: Option<Decimal>) -> Cow<'_, str> {
    match shape(cell) {
        Some(Shape::Integer) if cell != "-0" => return cell.into(),
        // `12E3` is far more often a code than twelve thousand.
        Some(Shape::Neutral) if cell.bytes().all(|byte| byte.is_ascii_alphanumeric()) => return cell.into(),
        None => return cell.into(),
        _ => {}
    }
    let Some(plain) = mark_for(cell, decimal).and_then(|mark| plain(cell, mark)) else { return cell.into() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    // Integers keep every digit, since identifiers outgrow a float.
    match (whole.parse::<i128>(), plain.parse::<f64>()) {
        (Ok(integer), _) if fraction.bytes().all(|byte| byte == b'0') => integer.to_string().into(),
        (_, Ok(number)) if number.abs() < 1e38 || plain.contains('e') => Spelled(number + 0.0).to_string().into(),
        _ => cell.into(),
    }
}

/// The shortest text that reads back as the same number.
pub(crate) struct Spelled(pub(crate) f64);

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0.0 || (1e-6..1e21).contains(&self.0.abs()) {
            write!(f, "{}", self.0)
        } else {
            write!(f, "{:e}", self.0)
        }
    }
}

/// Whether the cell is a number with a currency, a unit or an accountant's minus: `$5`, `5%`, `5 kg`, `(5)`, `5-`.
/// A column of these is meant as numbers, and must not pass for categories.
pub(crate) fn is_dressed(cell: &str) -> bool {
    if !cell.bytes().any(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let is_unit = |word: &str| word.chars().count() <= 4 && !word.contains(char::is_numeric) && word != "+";
    let is_currency = |word: &str| ["USD", "EUR", "GBP", "CHF", "R$"].contains(&word);
    let bare = match (cell.rsplit_once(char::is_whitespace), cell.split_once(char::is_whitespace)) {
        (Some((number, unit)), _) if is_unit(unit) => number,
        (_, Some((currency, number))) if is_currency(currency) => number,
        _ => cell,
    };
    shape(bare.trim_matches(|c: char| "$€£¥₹%()-'".contains(c) || c.is_whitespace())).is_some()
}

fn mark_for(cell: &str, decimal: Option<Decimal>) -> Option<Decimal> {
    decimal.or_else(|| match shape(cell)? {
        Shape::Only(mark) | Shape::Grouped(mark) => Some(mark),
        Shape::Either(_) => None,
        _ => Some(Decimal::Point),
    })
}
