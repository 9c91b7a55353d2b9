//! The census of columns whose format declares their types.

use std::ops::ControlFlow;

use arrow_schema::Fields;
use rayon::prelude::*;

use super::{Raw, RawSink, Selection, Survey};
use crate::Result;
use crate::census::{Census, Class, Declared};
use crate::decode::{Storage, for_each_text, storage};

/// Declared text with this many values, some of them words and none a date, is text whatever follows.
const ENOUGH_VALUES: u64 = 1024;
/// Starting a Parquet decoder costs as much as the file is wide, so the text columns of a wide file share decoders.
const MOST_DECODERS: usize = 32;

/// `nulls` gives at least how many of a column's values are null.
pub(super) fn declared_columns(
    fields: &Fields,
    rows: u64,
    nulls: impl Fn(usize) -> u64,
    read: impl Fn(&Selection, &mut RawSink) -> Result<()> + Sync,
) -> Result<Survey> {
    let (mut columns, mut texts) = (Vec::new(), Vec::new());
    for (index, field) in fields.iter().enumerate() {
        let census = match storage(field.data_type()) {
            Storage::Null => Census::default(),
            Storage::Unsupported(what) => Census::declared(Declared::Unsupported(what.into())),
            Storage::Typed(kind, carrier) => Census::typed(kind, carrier, rows.saturating_sub(nulls(index))),
            Storage::Text => {
                texts.push(index);
                Census::default()
            }
        };
        columns.push((field.name().clone(), census));
    }
    let groups = texts.par_chunks(texts.len().div_ceil(MOST_DECODERS).max(1));
    let surveyed: Vec<_> = groups.map(|group| text(group, rows, &read)).collect();
    let censuses = surveyed.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
    texts.iter().zip(censuses).for_each(|(&index, census)| columns[index].1 = census);
    Ok(Survey { rows, columns })
}

fn text(columns: &[usize], rows: u64, read: impl Fn(&Selection, &mut RawSink) -> Result<()>) -> Result<Vec<Census>> {
    let is_settled = |census: &Census| {
        census.count(Class::Time) == 0 && census.count(Class::Word) > 0 && census.present() >= ENOUGH_VALUES
    };
    let (mut censuses, mut seen) = (vec![Census::declared(Declared::Text); columns.len()], 0);
    read(&Selection { columns, rows: 0..rows, batch_rows: ENOUGH_VALUES as usize }, &mut |count, raw| {
        let Raw::Arrays(arrays) = raw else { unreachable!("formats with types give arrays") };
        let start = seen;
        seen += count as u64;
        for (census, array) in censuses.iter_mut().zip(arrays).filter(|(census, _)| !is_settled(census)) {
            for_each_text(array, |row, cell| census.observe(cell.trim(), start + row as u64));
            if is_settled(census) {
                census.assume(Class::Word, rows - seen);
            }
        }
        Ok(if censuses.iter().all(is_settled) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(censuses)
}
