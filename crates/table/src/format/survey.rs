//! The census of a column whose format declares its type.

use std::ops::ControlFlow;

use arrow_schema::Fields;
use rayon::prelude::*;

use super::{Raw, RawSink, Selection, Survey};
use crate::Result;
use crate::census::{Census, Class, Declared};
use crate::decode::{Storage, for_each_text, storage};

/// Declared text with this many values, some of them words and none a date, is text whatever follows.
const ENOUGH_VALUES: u64 = 1024;

/// `nulls` gives at least how many of a column's values are null.
pub(super) fn declared_columns(
    fields: &Fields,
    rows: u64,
    nulls: impl Fn(usize) -> u64 + Sync,
    read: impl Fn(&Selection, &mut RawSink) -> Result<()> + Sync,
) -> Result<Survey> {
    let column = |index: usize| {
        let census = match storage(fields[index].data_type()) {
            Storage::Null => Census::default(),
            Storage::Unsupported(what) => Census::declared(Declared::Unsupported(what)),
            Storage::Typed(kind, carrier) => Census::typed(kind, carrier, rows.saturating_sub(nulls(index))),
            Storage::Text => text(index, rows, &read)?,
        };
        Ok((fields[index].name().clone(), census))
    };
    let columns: Vec<Result<_>> = (0..fields.len()).into_par_iter().map(column).collect();
    Ok(Survey { rows, columns: columns.into_iter().collect::<Result<_>>()? })
}

fn text(index: usize, rows: u64, read: impl Fn(&Selection, &mut RawSink) -> Result<()>) -> Result<Census> {
    let (mut census, mut seen) = (Census::declared(Declared::Text), 0);
    read(&Selection { columns: &[index], rows: 0..rows, batch_rows: 2048 }, &mut |count, raw| {
        if let Raw::Arrays([array]) = raw {
            for_each_text(array, |row, cell| census.observe(cell.trim(), seen + row as u64));
        }
        seen += count as u64;
        let is_text = census.count(Class::Time) == 0 && census.count(Class::Word) > 0;
        Ok(if is_text && census.present() >= ENOUGH_VALUES {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    census.assume(Class::Word, rows - seen);
    Ok(census)
}
