//! Times from text, by a format that means what it does in DuckDB. chrono reads the directives on which they agree.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};

use super::calendar::midnight;
use super::parse::Syntax;
use super::{Compiler, Slot};
use crate::Result;
use crate::error::Quoted;
use crate::values::{Kind, NO_TIME, Reading, SECOND, Values};
use crate::zone::{NAIVE, Times, Zone};

enum Piece {
    /// The first of these that fits.
    Chrono(Vec<Vec<Item<'static>>>),
    /// The digits after a second's decimal mark.
    Fraction,
    /// Two digits, of which 69 to 99 are of the twentieth century.
    ShortYear,
    ZoneName,
}

type Parser = Box<dyn Fn(&str) -> Option<(i64, i32)> + Send + Sync>;

pub(super) fn call(compiler: &mut Compiler, name: &str, text: &Syntax, format: &str) -> Result<Slot> {
    let found = if name == "strptime" { parser(format) } else { parser_of_version_1(format) };
    let (parse, has_clock) = found.ok_or_else(|| compiler.misuse(name, "a format such as '%d/%m/%Y %H:%M:%S'"))?;
    let text = compiler.text_operand(text, Reading::Text)?;
    let zones = if format.contains("%Z") { ", in which %Z is UTC or a name such as America/New_York" } else { "" };
    let complaint = format!("does not fit the format {}{zones}", Quoted(format));
    let (kind, missing) = (if has_clock { Kind::Timestamp } else { Kind::Date }, (NO_TIME, NAIVE));
    Ok(compiler.program.parsed(text, kind, Some(complaint), move |texts| {
        Values::Times(texts.spread(missing, |text| parse(text).unwrap_or(missing)).into_iter().collect())
    }))
}

/// The parser of a format, and whether it reads a time of day.
fn parser(format: &str) -> Option<(Parser, bool)> {
    let items = |formats: &[&str]| {
        let each = formats.iter().map(|format| StrftimeItems::new(format).parse_to_owned().ok());
        each.collect::<Option<Vec<_>>>().map(Piece::Chrono)
    };
    let (mut pieces, mut rest) = (Vec::new(), format);
    while let Some(start) = rest.find('%') {
        let length = 2 + rest[start + 1..].find(|c: char| c.is_ascii_alphabetic() || c == '%' || c == '+')?;
        let directive = &rest[start..start + length];
        pieces.push(items(&[&rest[..start]])?);
        pieces.push(match directive {
            "%f" | "%g" | "%n" => Piece::Fraction,
            "%y" | "%-y" => Piece::ShortYear,
            "%Z" => Piece::ZoneName,
            "%z" => items(&["%#z"])?,
            "%b" | "%h" => items(&["%B"])?,
            "%c" => items(&["%Y-%m-%d %H:%M:%S", "%c"])?,
            "%x" => items(&["%Y-%m-%d", "%x"])?,
            _ => items(&[directive])?,
        });
        rest = &rest[start + length..];
    }
    pieces.push(items(&[rest])?);
    let is_of_clock = |item: &Item| match item {
        Item::Numeric(field, _) => {
            matches!(field, Numeric::Hour | Numeric::Hour12 | Numeric::Minute | Numeric::Second | Numeric::Timestamp)
        }
        item => matches!(item, Item::Fixed(Fixed::RFC3339)),
    };
    let has_clock = pieces.iter().any(|piece| matches!(piece, Piece::Chrono(each) if each[0].iter().any(is_of_clock)));
    Some((Box::new(move |text| parse(text.trim(), &pieces)), has_clock))
}

fn parse(mut text: &str, pieces: &[Piece]) -> Option<(i64, i32)> {
    let (mut parsed, mut zone) = (Parsed::new(), None);
    for piece in pieces {
        let digits = |most: usize| text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
        text = match piece {
            Piece::Chrono(each) => each.iter().find_map(|items| {
                let mut tried = parsed.clone();
                parse_and_remainder(&mut tried, text, items.iter()).ok().inspect(|_| parsed = tried)
            })?,
            Piece::Fraction => {
                let (digits, rest) = digits(9);
                parsed.set_nanosecond(digits.parse::<i64>().ok()? * 10_i64.pow(9 - digits.len() as u32)).ok()?;
                rest
            }
            Piece::ShortYear => {
                let (digits, rest) = digits(2);
                let year: i64 = digits.parse().ok()?;
                parsed.set_year(year + if year < 69 { 2000 } else { 1900 }).ok()?;
                rest
            }
            Piece::ZoneName => {
                let (name, rest) = text.split_at(
                    text.find(|c: char| !c.is_ascii_alphanumeric() && !"/_+-:".contains(c)).unwrap_or(text.len()),
                );
                // Most abbreviations stand for several zones, or are written for winter and summer alike.
                let is_clear = name.contains('/') || matches!(name, "EST" | "MST" | "HST");
                zone = Some(Zone::parse(name).filter(|zone| is_clear || matches!(zone, Zone::Fixed(_)))?);
                rest
            }
        };
    }
    if !text.is_empty() {
        return None;
    }
    if let Some(seconds) = parsed.timestamp() {
        return Some((
            seconds.checked_mul(SECOND)?.checked_add(i64::from(parsed.nanosecond().unwrap_or(0) / 1000))?,
            0,
        ));
    }
    let local = midnight(date(parsed.clone())?) + clock(&parsed);
    Some(match (parsed.offset(), zone) {
        (None, Some(zone)) => Times::naive(vec![local]).in_zone(&zone).get(0),
        (offset, _) => (local, offset.unwrap_or(NAIVE)),
    })
}

/// What a format leaves out is the first: of the month, of the year, or of 1900.
fn date(mut parsed: Parsed) -> Option<chrono::NaiveDate> {
    if parsed.year().is_none() && parsed.year_mod_100().is_none() && parsed.isoyear().is_none() {
        parsed.set_year(1900).ok()?;
    }
    if parsed.ordinal().or(parsed.isoweek()).or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_none() {
        parsed.set_month(parsed.month().unwrap_or(1).into()).ok()?;
        parsed.set_day(parsed.day().unwrap_or(1).into()).ok()?;
    }
    parsed.to_naive_date().ok()
}

/// Microseconds from midnight. Without AM or PM, 12 is noon.
fn clock(parsed: &Parsed) -> i64 {
    let half = parsed.hour_div_12().unwrap_or(u32::from(parsed.hour_mod_12() == Some(0)));
    let [hour, minute, second, nanos] = [parsed.hour_mod_12(), parsed.minute(), parsed.second(), parsed.nanosecond()]
        .map(|part| i64::from(part.unwrap_or(0)));
    (((i64::from(half) * 12 + hour) * 60 + minute) * 60 + second) * SECOND + nanos / 1000
}

/// chrono's own meaning of a format, in UTC. Models of version 1 learned from it, so their migration names it.
fn parser_of_version_1(format: &str) -> Option<(Parser, bool)> {
    let items = StrftimeItems::new(format).parse_to_owned().ok()?;
    let has_clock = ["%H", "%I", "%T", "%R", "%k", "%l", "%X", "%r", "%s"].iter().any(|code| format.contains(code));
    let parse = move |text: &str| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
        if !has_clock {
            return Some((midnight(parsed.to_naive_date().ok()?), 0));
        }
        let offset = parsed.offset().unwrap_or(0);
        let local = parsed.to_naive_datetime_with_offset(offset).ok()?;
        Some((local.and_utc().timestamp_micros() - i64::from(offset) * SECOND, 0))
    };
    Some((Box::new(parse), has_clock))
}
