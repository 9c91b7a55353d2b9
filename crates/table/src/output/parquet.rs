//! Rows as Parquet.

use std::io;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, Time32MillisecondType, Time32SecondType, TimestampMillisecondType, TimestampSecondType,
};
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
    new_empty_array,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use paceline_files::Replacement;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::OutputKind;
use crate::cell::{self, time};
use crate::values::{DAY, NO_TIME, Texts, Values};
use crate::zone::Times;
use crate::{Error, Result};

/// A row group is held in memory until it is complete.
const GROUP_BYTES: usize = 32 << 20;

pub(super) struct Writer(ArrowWriter<Replacement>);

impl Writer {
    pub(super) fn new(file: Replacement, schema: &SchemaRef) -> io::Result<Self> {
        let mut properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_bytes(Some(GROUP_BYTES));
        // Predictions seldom repeat, and hashing them would take most of the writing thread's time.
        for field in schema.fields().iter().filter(|field| field.data_type().is_floating()) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        ArrowWriter::try_new(file, schema.clone(), Some(properties.build())).map(Self).map_err(cause)
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(batch).map_err(cause)
    }

    pub(super) fn close(self) -> io::Result<Replacement> {
        self.0.into_inner().map_err(cause)
    }
}

/// The system's own error where there is one, so that a closed pipe or a full disk is reported as such.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

pub(super) fn schema(columns: &[(String, OutputKind)]) -> SchemaRef {
    let field = |(name, kind): &(String, OutputKind)| {
        let data_type = match kind {
            OutputKind::Number => DataType::Float64,
            OutputKind::Integer => DataType::Int64,
            OutputKind::Boolean => DataType::Boolean,
            OutputKind::Text => DataType::Utf8,
            OutputKind::Date => DataType::Date32,
            OutputKind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            OutputKind::Stored(data_type) => storable(new_empty_array(data_type)).data_type().clone(),
        };
        Field::new(name, data_type, true)
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

pub(super) fn batch(schema: &SchemaRef, columns: Vec<Values>, kinds: &[OutputKind]) -> Result<RecordBatch> {
    let arrays = columns.into_iter().zip(kinds).map(|(values, kind)| array(values, kind)).collect();
    RecordBatch::try_new(schema.clone(), arrays).map_err(|error| Error::options(error.to_string()))
}

/// Parquet has no times in seconds or dates in milliseconds. Other programs would read those as bare integers.
fn storable(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            let seconds = array.as_primitive::<TimestampSecondType>();
            Arc::new(
                seconds
                    .unary_opt::<_, TimestampMillisecondType>(|at| at.checked_mul(1000))
                    .with_timezone_opt(zone.clone()),
            )
        }
        DataType::Time32(TimeUnit::Second) => Arc::new(
            array.as_primitive::<Time32SecondType>().unary_opt::<_, Time32MillisecondType>(|at| at.checked_mul(1000)),
        ),
        DataType::Date64 => {
            let day = |at: i64| at.div_euclid(DAY / 1000).try_into().ok();
            Arc::new(array.as_primitive::<Date64Type>().unary_opt::<_, Date32Type>(day))
        }
        _ => array,
    }
}

/// Kept cells as the type that all of them fit. Those that do not parse are the words for a missing value.
fn typed(texts: &Texts, kind: &OutputKind) -> Values {
    let truth = |cell: &str| cell::boolean(cell).map(f64::from);
    match kind {
        OutputKind::Integer => {
            Values::Integers(texts.spread(None, |cell| cell.trim().parse().ok().or(cell::boolean(cell).map(i64::from))))
        }
        OutputKind::Date | OutputKind::Timestamp => Values::Times(Times::naive(texts.spread(NO_TIME, |cell| {
            time::parse(cell.trim()).and_then(|time| time.under(None)).map_or(NO_TIME, |(local, _)| local)
        }))),
        _ => Values::Numbers(
            texts.spread(f64::NAN, |cell| cell.trim().parse().ok().or(truth(cell.trim())).unwrap_or(f64::NAN)),
        ),
    }
}

fn array(values: Values, kind: &OutputKind) -> ArrayRef {
    let number = |number: f64| (!number.is_nan()).then_some(number);
    let time = |time: i64| (time != NO_TIME).then_some(time);
    match (values, kind) {
        (Values::Numbers(truths), OutputKind::Boolean) => {
            Arc::new(truths.into_iter().map(|truth| Some(number(truth)? != 0.0)).collect::<BooleanArray>())
        }
        (Values::Numbers(numbers), _) => Arc::new(numbers.into_iter().map(number).collect::<Float64Array>()),
        (Values::Integers(integers), _) => Arc::new(Int64Array::from(integers)),
        (Values::Times(times), OutputKind::Date) => {
            Arc::new(times.local.into_iter().map(|at| Some(time(at)?.div_euclid(DAY) as i32)).collect::<Date32Array>())
        }
        (Values::Times(times), _) => Arc::new(times.local.into_iter().map(time).collect::<TimestampMicrosecondArray>()),
        (Values::Stored(array), _) => storable(array),
        (Values::Texts(texts), kind) if *kind != OutputKind::Text => array(typed(&texts, kind), kind),
        (Values::Texts(texts), _) => {
            Arc::new((0..texts.codes.len()).map(|row| texts.get(row)).collect::<StringArray>())
        }
    }
}
