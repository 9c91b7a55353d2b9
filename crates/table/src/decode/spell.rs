//! Arrow values as text.

use std::borrow::Cow;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::DataType;

use super::arrow::{Storage, numbers, per_second, storage, ticks, times};
use crate::cell::{number, spell_boolean, time};
use crate::values::{Kind, NO_TIME, SECOND};
use crate::zone::{NAIVE, Zone};

pub(crate) type Speller<'a> = Box<dyn Fn(usize) -> Option<Cow<'a, str>> + 'a>;

fn present<'a, T: Into<Cow<'a, str>>>(array: &'a dyn Array, spell: impl Fn(usize) -> T + 'a) -> Speller<'a> {
    Box::new(move |row| (row < array.len() && array.is_valid(row)).then(|| spell(row).into()))
}

/// Each row's text with all that its type holds: a decimal's zeros, a timestamp's nanoseconds and its offset.
pub(crate) fn written<'a>(array: &'a dyn Array) -> Speller<'a> {
    use DataType::*;
    match array.data_type() {
        Float32 => Box::new(|row| {
            let number =
                (row < array.len() && array.is_valid(row)).then(|| array.as_primitive::<Float32Type>().value(row));
            number.filter(|number| !number.is_nan()).map(|number| number.to_string().into())
        }),
        Decimal32(..) => present(array, |row| array.as_primitive::<Decimal32Type>().value_as_string(row)),
        Decimal64(..) => present(array, |row| array.as_primitive::<Decimal64Type>().value_as_string(row)),
        Decimal128(..) => present(array, |row| array.as_primitive::<Decimal128Type>().value_as_string(row)),
        Decimal256(..) => present(array, |row| array.as_primitive::<Decimal256Type>().value_as_string(row)),
        Time32(unit) => {
            let ticks = array.to_data().buffer::<i32>(0)[..array.len()].to_vec();
            present(array, move |row| clock(ticks[row].into(), per_second(*unit)))
        }
        Time64(unit) => {
            let ticks = ticks(array, |ticks| ticks);
            present(array, move |row| clock(ticks[row], per_second(*unit)))
        }
        Timestamp(unit, _) => {
            let (times, ticks) = (times(array, None).unwrap_or_default(), ticks(array, |ticks| ticks));
            present(array, move |row| {
                let (local, offset) = times.get(row);
                let whole = time::Spelled(local.saturating_sub(local.rem_euclid(SECOND)), Kind::Timestamp);
                let offset = if offset == NAIVE { String::new() } else { time::SpelledOffset(offset).to_string() };
                format!("{whole}{}{offset}", fraction(ticks[row], per_second(*unit)))
            })
        }
        _ => speller(array, None),
    }
}

fn clock(ticks: i64, per_second: i64) -> String {
    let seconds = ticks.div_euclid(per_second);
    format!("{:02}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60, fraction(ticks, per_second))
}

/// The part of a second, in as few groups of three digits as hold it.
fn fraction(ticks: i64, per_second: i64) -> String {
    let digits = format!("{:09}", ticks.rem_euclid(per_second) * (1_000_000_000 / per_second));
    match digits.trim_end_matches("000") {
        "" => String::new(),
        digits => format!(".{digits}"),
    }
}

/// Each row's one spelling, with times on the clock of `zone`. `None` for a null and for a row past the end.
pub(crate) fn speller<'a>(array: &'a dyn Array, zone: Option<&Zone>) -> Speller<'a> {
    use DataType::*;
    fn bytes(bytes: &[u8]) -> Cow<'_, str> {
        std::str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string().into(), Cow::from)
    }
    match (array.data_type(), storage(array.data_type())) {
        (Utf8, _) => {
            let strings = array.as_string::<i32>();
            present(array, |row| strings.value(row))
        }
        (LargeUtf8, _) => present(array, |row| array.as_string::<i64>().value(row)),
        (Utf8View, _) => present(array, |row| array.as_string_view().value(row)),
        (Binary, _) => present(array, |row| bytes(array.as_binary::<i32>().value(row))),
        (LargeBinary, _) => present(array, |row| bytes(array.as_binary::<i64>().value(row))),
        (BinaryView, _) => present(array, |row| bytes(array.as_binary_view().value(row))),
        (FixedSizeBinary(_), _) => present(array, |row| bytes(array.as_fixed_size_binary().value(row))),
        (Boolean, _) => present(array, |row| spell_boolean(array.as_boolean().value(row))),
        (Int64, _) => present(array, |row| array.as_primitive::<Int64Type>().value(row).to_string()),
        (UInt64, _) => present(array, |row| array.as_primitive::<UInt64Type>().value(row).to_string()),
        (Decimal64(..), _) => present(array, |row| exact(array.as_primitive::<Decimal64Type>().value_as_string(row))),
        (Decimal128(..), _) => present(array, |row| exact(array.as_primitive::<Decimal128Type>().value_as_string(row))),
        (Decimal256(..), _) => present(array, |row| exact(array.as_primitive::<Decimal256Type>().value_as_string(row))),
        (_, Storage::Typed(kind, _)) if kind.is_time() => {
            let times = times(array, zone).unwrap_or_default().local;
            Box::new(move |row| {
                times.get(row).filter(|&&t| t != NO_TIME).map(|&t| time::Spelled(t, kind).to_string().into())
            })
        }
        _ => {
            let numbers = numbers(array, f64::NAN).unwrap_or_default();
            Box::new(move |row| {
                numbers.get(row).filter(|n| !n.is_nan()).map(|n| number::Spelled(n + 0.0).to_string().into())
            })
        }
    }
}

/// A decimal's text without the zeros that its scale adds.
fn exact(mut decimal: String) -> String {
    if decimal.contains('.') {
        decimal.truncate(decimal.trim_end_matches('0').trim_end_matches('.').len());
    }
    decimal
}
