//! The sketch of columns whose format declares their types.

use std::ops::ControlFlow;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Fields, Schema};
use rayon::prelude::*;

use super::{Raw, RawSink, Selection, Sketches};
use crate::Result;
use crate::conventions::is_within;
use crate::decode::{Storage, for_each_text, speller, storage};
use crate::sketch::{Class, Clue, Declared, Sketch};
use crate::wanted::Wanted;

/// Declared text with this many values, some of them words and none a date, is text whatever follows.
const ENOUGH_VALUES: u64 = 1024;
/// Starting a Parquet decoder costs as much as the file is wide, so the text columns of a wide file share decoders.
const MOST_DECODERS: usize = 32;

/// `nulls` gives at least how many of a column's values are null. Text that is not `wanted` is left unread.
pub(super) fn sketch_columns(
    fields: &Fields,
    index: Vec<String>,
    rows: u64,
    wanted: Option<&Wanted>,
    nulls: impl Fn(usize) -> u64,
    read: impl Fn(&Selection, &mut RawSink) -> Result<()> + Sync,
) -> Result<Sketches> {
    let (mut columns, mut texts) = (Vec::new(), Vec::new());
    for (index, field) in fields.iter().enumerate() {
        texts.extend((storage(field.data_type()) == Storage::Text).then_some(index));
        columns.push((field.name().clone(), declared(field, rows.saturating_sub(nulls(index)))));
    }
    let is_wanted = |&index: &usize| wanted.is_none_or(|wanted| wanted.includes(fields[index].name()));
    let sketch = |texts: &[usize], columns: &mut [(String, Sketch)]| -> Result<()> {
        let groups = texts.par_chunks(texts.len().div_ceil(MOST_DECODERS).max(1));
        let sketched: Vec<_> = groups.map(|group| text(group, rows, &read)).collect();
        let sketches = sketched.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for (&index, mut sketch) in texts.iter().zip(sketches) {
            sketch.stored_type = columns[index].1.stored_type.take();
            columns[index].1 = sketch;
        }
        Ok(())
    };
    let (used, unused): (Vec<usize>, Vec<usize>) = texts.into_iter().partition(is_wanted);
    sketch(&used, &mut columns)?;
    // What `1,234` means is settled by the file's other columns, used or not.
    let doubts = [Clue::PointOrThousands, Clue::CommaOrThousands];
    if used.iter().any(|&index| doubts.iter().any(|&doubt| columns[index].1.clue(doubt).is_some())) {
        sketch(&unused, &mut columns)?;
    } else {
        let unread = Declared::Unsupported("values that no option names".into());
        unused.into_iter().for_each(|index| columns[index].1 = Sketch::declared(unread.clone()));
    }
    for index in (0..fields.len()).filter(|&index| fields[index].dict_is_ordered() == Some(true)).filter(is_wanted) {
        columns[index].1.ordered = ordered_levels(index, rows, &read)?;
    }
    Ok(Sketches { rows, columns, index, total: None })
}

/// What its type alone says of a column with this many values.
pub(super) fn declared(field: &Field, present: u64) -> Sketch {
    let mut sketch = match storage(field.data_type()) {
        Storage::Null | Storage::Text => Sketch::default(),
        Storage::Unsupported(what) => Sketch::declared(Declared::Unsupported(what.into())),
        Storage::Typed(kind, carrier) => Sketch::typed(kind, carrier, present),
    };
    let is_text = matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    match field.data_type() {
        DataType::Dictionary(_, values) => sketch.zone = zone(values),
        _ if is_text => {}
        other => (sketch.zone, sketch.stored_type) = (zone(other), Some(other.to_string())),
    }
    sketch
}

fn zone(data_type: &DataType) -> Option<String> {
    if let DataType::Timestamp(_, Some(zone)) = data_type { Some(zone.to_string()) } else { None }
}

/// The columns in which pandas or Dask has saved a frame's index.
pub(super) fn index_columns(schema: &Schema) -> Vec<String> {
    let described =
        schema.metadata().get("pandas").and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let listed = described.as_ref().and_then(|described| described["index_columns"].as_array());
    listed.into_iter().flatten().filter_map(|name| Some(name.as_str()?.to_owned())).collect()
}

/// The longest dictionary of a column, if every other lists some of its levels in the same order.
fn ordered_levels(
    column: usize,
    rows: u64,
    read: impl Fn(&Selection, &mut RawSink) -> Result<()>,
) -> Result<Option<Vec<String>>> {
    let mut dictionaries: Vec<Vec<String>> = Vec::new();
    read(&Selection { columns: &[column], rows: 0..rows, batch_rows: 1 << 16 }, &mut |_, raw| {
        let Raw::Arrays([array]) = raw else { unreachable!("formats with types give arrays") };
        if let Some(entries) = array.as_any_dictionary_opt().map(|dictionary| dictionary.values()) {
            let levels = (0..entries.len()).filter_map(speller(entries, None));
            dictionaries.push(levels.map(|level| level.trim().to_owned()).collect());
            dictionaries.dedup();
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let longest = dictionaries.iter().max_by_key(|levels| levels.len());
    Ok(longest.filter(|longest| dictionaries.iter().all(|levels| is_within(levels, longest))).cloned())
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
            for_each_text(array, |row, cell| sketch.observe_present(cell.trim(), start + row as u64));
            if is_settled(sketch) {
                sketch.assume(Class::Word, rows - seen);
            }
        }
        Ok(if sketches.iter().all(is_settled) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(sketches)
}
