//! Arrow arrays of every flat type, to numbers, times or text.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, downcast_integer_array};
use arrow_schema::{DataType, TimeUnit};

use super::{Cells, Decoder, speller, written};
use crate::error::BadCell;
use crate::sketch::Carrier;
use crate::values::{DAY, Kind, NO_TIME, Reading, SECOND, STORED_NAN, Values};
use crate::zone::{Times, Zone};

/// Dictionaries beyond this size, and this many times their batch's, are read row by row. Decoding one whole would cost
/// more than the batches that use it.
const DECODED_DICTIONARY: (usize, usize) = (1 << 14, 8);

/// What an Arrow type is to this crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Null,
    Text,
    Typed(Kind, Carrier),
    Unsupported(&'static str),
}

pub(crate) fn storage(data_type: &DataType) -> Storage {
    use DataType::*;
    match data_type {
        Null => Storage::Null,
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Storage::Text,
        Boolean => Storage::Typed(Kind::Boolean, Carrier::Integer),
        Date32 | Date64 => Storage::Typed(Kind::Date, Carrier::Integer),
        Timestamp(_, Some(zone)) if Zone::parse(zone).is_none() => Storage::Unsupported("times in an unknown zone"),
        Timestamp(TimeUnit::Nanosecond, _) | Timestamp(_, Some(_)) => Storage::Typed(Kind::Timestamp, Carrier::Text),
        Timestamp(..) => Storage::Typed(Kind::Timestamp, Carrier::Integer),
        UInt64 | Decimal64(16.., _) | Decimal128(16.., _) | Decimal256(16.., _) => {
            Storage::Typed(Kind::Number, Carrier::Text)
        }
        _ if data_type.is_integer() => Storage::Typed(Kind::Number, Carrier::Integer),
        _ if data_type.is_numeric() => Storage::Typed(Kind::Number, Carrier::Float),
        Time32(_) | Time64(_) | Duration(_) => Storage::Typed(Kind::Number, Carrier::Float),
        Dictionary(_, values) => storage(values),
        Map(..) => Storage::Unsupported("maps"),
        Struct(_) => Storage::Unsupported("structs"),
        Union(..) => Storage::Unsupported("unions"),
        Interval(_) => Storage::Unsupported("calendar intervals"),
        RunEndEncoded(..) => Storage::Unsupported("run-end encoded values"),
        _ => Storage::Unsupported("lists"),
    }
}

/// Visits the cells of a text array that are not null.
pub(crate) fn for_each_text(array: &dyn Array, mut visit: impl FnMut(usize, &str)) {
    let (entries, keys) = match array.as_any_dictionary_opt() {
        Some(dictionary) => (dictionary.values().as_ref(), keys(dictionary.keys())),
        None => (array, (0..array.len() as u32).collect()),
    };
    let spell = speller(entries, None);
    for (row, key) in keys.into_iter().enumerate() {
        if let Some(cell) = spell(key as usize) {
            visit(row, &cell);
        }
    }
}

impl Decoder<'_> {
    pub(crate) fn array(&mut self, array: &ArrayRef) -> Result<Values, BadCell> {
        if let Some(dictionary) = array.as_any_dictionary_opt() {
            return self.dictionary(dictionary.values(), &keys(dictionary.keys()));
        }
        let is_numeric = matches!(storage(array.data_type()), Storage::Typed(Kind::Number | Kind::Boolean, _));
        let direct = match self.rules.reading {
            _ if array.data_type().is_null() => Some(self.missing(array.len())),
            Reading::Number if is_numeric => numbers(array, f64::NAN).map(Values::Numbers),
            Reading::Target if is_numeric => numbers(array, f64::from_bits(STORED_NAN)).map(Values::Numbers),
            Reading::Boolean if array.data_type() == &DataType::Boolean => {
                numbers(array, f64::NAN).map(Values::Numbers)
            }
            Reading::Time => match (times(array, self.rules.zone.as_ref()), &self.rules.zone) {
                (Some(times), Some(_)) if times.zone.is_some() => Some(Values::Times(times)),
                (Some(times), _) => Some(Values::Times(self.rules.localized(times)?)),
                (None, _) => None,
            },
            Reading::Stored => Some(Values::Stored(array.clone())),
            Reading::Text | Reading::Cast | Reading::Level | Reading::Code if is_numeric => self.few_integers(array),
            _ => None,
        };
        // Any other pairing goes through text, which is how the same rows in a CSV file would be read.
        direct.map_or_else(|| self.spelled(array, 0..array.len()), Ok)
    }

    fn spelled(&mut self, array: &dyn Array, rows: impl ExactSizeIterator<Item = usize>) -> Result<Values, BadCell> {
        let spell = match self.rules.reading {
            Reading::Verbatim => written(array),
            _ => speller(array, self.rules.zone.as_ref()),
        };
        let is_text = storage(array.data_type()) == Storage::Text;
        self.cells(rows.map(spell), if is_text { Cells::Text } else { Cells::Values })
    }

    fn dictionary(&mut self, entries: &ArrayRef, keys: &[u32]) -> Result<Values, BadCell> {
        let is_known = self.dictionary.as_ref().is_some_and(|(known, _)| known.to_data().ptr_eq(&entries.to_data()));
        if !is_known {
            let most = DECODED_DICTIONARY.0.max(DECODED_DICTIONARY.1 * keys.len());
            let is_small = entries.len() <= most || self.rules.reading == Reading::Target;
            // An entry that cannot be decoded matters only if a row uses it.
            let decoded = if is_small { self.array(entries).ok() } else { None };
            self.dictionary = Some((entries.clone(), decoded));
        }
        if let Some((_, Some(decoded))) = &self.dictionary {
            return Ok(decoded.take(keys));
        }
        self.spelled(entries, keys.iter().map(|&key| key as usize))
    }

    /// Codes such as zone numbers span a short range, so each is spelled once for the batch and not once for each row.
    fn few_integers(&mut self, array: &dyn Array) -> Option<Values> {
        const SPAN: usize = 1 << 14;
        if array.data_type() == &DataType::Boolean {
            return None;
        }
        let numbers = numbers(array, f64::NAN)?;
        let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
        let mut positions = vec![u32::MAX; SPAN];
        let (mut distinct, mut keys) = (Vec::new(), Vec::with_capacity(numbers.len()));
        for number in numbers {
            if number.is_nan() {
                keys.push(u32::MAX);
                continue;
            }
            let integer = Some(number as i32).filter(|&integer| f64::from(integer) == number)?;
            let position = positions.get_mut((number - least) as usize).filter(|_| least == f64::from(least as i32))?;
            if *position == u32::MAX {
                *position = distinct.len() as u32;
                distinct.push(Some(integer.to_string()));
            }
            keys.push(*position);
        }
        Some(self.cells(distinct.into_iter(), Cells::Values).ok()?.take(&keys))
    }
}

/// A dictionary's keys, with `u32::MAX` for null.
fn keys(keys: &dyn Array) -> Vec<u32> {
    fn narrow(key: impl TryInto<u32>) -> u32 {
        key.try_into().unwrap_or(u32::MAX)
    }
    let all = downcast_integer_array!(
        keys => keys.values().iter().map(|&key| narrow(key)).collect(),
        _ => vec![u32::MAX; keys.len()]
    );
    with_nulls(all, keys, u32::MAX)
}

fn with_nulls<T: Copy>(mut values: Vec<T>, array: &dyn Array, missing: T) -> Vec<T> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = missing);
    }
    values
}

/// Converts null slots too, which keeps the loop free of branches. `convert` must accept any bits.
fn each<P: ArrowPrimitiveType, T>(array: &dyn Array, convert: impl Fn(P::Native) -> T) -> Vec<T> {
    array.as_primitive::<P>().values().iter().map(|&value| convert(value)).collect()
}

pub(super) fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// `None` for an array of another type. A stored NaN becomes `nan`, and a null the ordinary NaN.
pub(super) fn numbers(array: &dyn Array, nan: f64) -> Option<Vec<f64>> {
    use DataType::*;
    let float = |value: f64| if value.is_nan() { nan } else { value };
    let seconds = |ticks: i64, unit: &TimeUnit| ticks as f64 / per_second(*unit) as f64;
    let all = match array.data_type() {
        Float64 => each::<Float64Type, _>(array, float),
        Float32 => each::<Float32Type, _>(array, |value| float(value.into())),
        Float16 => each::<Float16Type, _>(array, |value| float(value.into())),
        Int8 => each::<Int8Type, _>(array, f64::from),
        Int16 => each::<Int16Type, _>(array, f64::from),
        Int32 => each::<Int32Type, _>(array, f64::from),
        Int64 => each::<Int64Type, _>(array, |value| value as f64),
        UInt8 => each::<UInt8Type, _>(array, f64::from),
        UInt16 => each::<UInt16Type, _>(array, f64::from),
        UInt32 => each::<UInt32Type, _>(array, f64::from),
        UInt64 => each::<UInt64Type, _>(array, |value| value as f64),
        Boolean => array.as_boolean().values().iter().map(f64::from).collect(),
        Decimal32(_, scale) => each::<Decimal32Type, _>(array, |digits| decimal(digits.into(), *scale)),
        Decimal64(_, scale) => each::<Decimal64Type, _>(array, |digits| decimal(digits.into(), *scale)),
        Decimal128(_, scale) => each::<Decimal128Type, _>(array, |digits| decimal(digits, *scale)),
        Decimal256(_, scale) => each::<Decimal256Type, _>(array, |digits| long_decimal(digits, *scale)),
        Time32(unit) => {
            array.to_data().buffer::<i32>(0)[..array.len()].iter().map(|&t| seconds(t.into(), unit)).collect()
        }
        Time64(unit) | Duration(unit) => ticks(array, |ticks| seconds(ticks, unit)),
        _ => return None,
    };
    Some(with_nulls(all, array, f64::NAN))
}

/// The 64-bit counts behind any unit of time.
pub(super) fn ticks<T>(array: &dyn Array, convert: impl Fn(i64) -> T) -> Vec<T> {
    array.to_data().buffer::<i64>(0)[..array.len()].iter().map(|&ticks| convert(ticks)).collect()
}

/// The nearest float, as parsing the decimal's text would give. One division is that exact while both operands are.
fn decimal(digits: i128, scale: i8) -> f64 {
    match scale {
        0..=18 if digits.unsigned_abs() <= 1 << 53 => digits as i64 as f64 / 10_i64.pow(scale as u32) as f64,
        _ => long_decimal(digits, scale),
    }
}

fn long_decimal(digits: impl std::fmt::Display, scale: i8) -> f64 {
    format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN)
}

/// Timestamps that have a zone are instants. They come as a clock in `zone` shows them, or else one in their own.
pub(super) fn times(array: &dyn Array, zone: Option<&Zone>) -> Option<Times> {
    let scaled = |ticks: i64, micros: i64| ticks.checked_mul(micros).unwrap_or(NO_TIME);
    let all = match array.data_type() {
        DataType::Date32 => each::<Date32Type, _>(array, |days| scaled(days.into(), DAY)),
        DataType::Date64 => ticks(array, |millis| scaled(millis, 1000)),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => ticks(array, |nanos| nanos.div_euclid(1000)),
        DataType::Timestamp(unit, _) => {
            let micros = SECOND / per_second(*unit);
            ticks(array, |ticks| scaled(ticks, micros))
        }
        _ => return None,
    };
    let all = with_nulls(all, array, NO_TIME);
    Some(match array.data_type() {
        DataType::Timestamp(_, Some(own)) => Times::of_instants(all, &zone.cloned().or_else(|| Zone::parse(own))?),
        _ => Times::naive(all),
    })
}
