//! The sketch of columns whose format declares their types.

use std::ops::ControlFlow;

use arrow_schema::Fields;
use rayon::prelude::*;

use super::{Raw, RawSink, Selection, Sketches};
use crate::Result;
use crate::decode::{Storage, for_each_text, storage};
use crate::sketch::{Class, Declared, Sketch};

/// Declared text with this many values, some of them words and none a date, is text whatever follows.
const ENOUGH_VALUES: u64 = 1024;
/// Starting a Parquet decoder costs as much as the file is wide, so the text columns of a wide file share decoders.
const MOST_DECODERS: usize = 32;

/// `nulls` gives at least how many of a column's values are null.
pub(super) fn sketch_columns(
    fields: &Fields,
    rows: u64,
    nulls: impl Fn(usize) -> u64,
    read: impl Fn(&Selection, &mut RawSink) -> Result<()> + Sync,
) -> Result<Sketches> {
    let (mut columns, mut texts) = (Vec::new(), Vec::new());
    for (index, field) in fields.iter().enumerate() {
        let sketch = match storage(field.data_type()) {
            Storage::Null => Sketch::default(),
            Storage::Unsupported(what) => Sketch::declared(Declared::Unsupported(what.into())),
            Storage::Typed(kind, carrier) => Sketch::typed(kind, carrier, rows.saturating_sub(nulls(index))),
            Storage::Text => {
                texts.push(index);
                Sketch::default()
            }
        };
        columns.push((field.name().clone(), sketch));
    }
    let groups = texts.par_chunks(texts.len().div_ceil(MOST_DECODERS).max(1));
    let sketched: Vec<_> = groups.map(|group| text(group, rows, &read)).collect();
    let sketches = sketched.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
    texts.iter().zip(sketches).for_each(|(&index, sketch)| columns[index].1 = sketch);
    Ok(Sketches { rows, columns })
}

fn text(columns: &[usize], rows: u64, read: impl Fn(&Selection, &mut RawSink) -> Result<()>) -> Result<Vec<Sketch>> {
    let is_settled = |sketch: &Sketch| {
        sketch.count(Class::Time) == 0 && sketch.count(Class::Word) > 0 && sketch.present() >= ENOUGH_VALUES
    };
    let (mut sketches, mut seen) = (vec![Sketch::declared(Declared::Text); columns.len()], 0);
    read(&Selection { columns, rows: 0..rows, batch_rows: ENOUGH_VALUES as usize }, &mut |count, raw| {
        let Raw::Arrays(arrays) = raw else { unreachable!("formats with types give arrays") };
        let start = seen;
        seen += count as u64;
        for (sketch, array) in sketches.iter_mut().zip(arrays).filter(|(sketch, _)| !is_settled(sketch)) {
            for_each_text(array, |row, cell| sketch.observe(cell.trim(), start + row as u64));
            if is_settled(sketch) {
                sketch.assume(Class::Word, rows - seen);
            }
        }
        Ok(if sketches.iter().all(is_settled) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(sketches)
}
