//! Parquet files, read by ranges of rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use paceline_files::Input;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::Type;
use rayon::prelude::*;

use super::damage::Decoding;
use super::pages::{Group, PageMap, Ranges};
use super::{Bookmarks, Raw, RawSink, Selection, Sketches, check_width, columns_for_a_thread, typed};
use crate::wanted::Wanted;
use crate::{Error, Result};

const PARQUET: Decoding = Decoding("Parquet");
/// No writer comes near this; a footer that claims more is damaged.
const MAX_GROUP_ROWS: i64 = 1 << 36;

pub(super) struct ParquetFile {
    input: Input,
    metadata: Arc<ParquetMetaData>,
    /// The types to decode to.
    fields: Fields,
    /// The row after each row group.
    ends: Vec<u64>,
    pages: PageMap,
}

/// A decoder for each run of the columns, so that threads can share one row group of a wide file.
pub(super) type Readers = Vec<ParquetRecordBatchReader>;

impl ParquetFile {
    pub(super) fn open(input: Input, wanted: Option<&Wanted>) -> Result<(Self, Sketches)> {
        let (handle, size) = (Ranges::open(&input)?, input.size()?);
        let loaded = PARQUET.guarded(&input, || ArrowReaderMetadata::load(&handle, ArrowReaderOptions::new()))?;
        let metadata = loaded.metadata().clone();
        let schema = metadata.file_metadata().schema_descr();
        check_width(input.path().display(), loaded.schema().fields().len())?;
        if !metadata.row_groups().iter().all(|group| is_sound(group, size)) {
            return Err(PARQUET.damaged(&input, "its footer contradicts itself"));
        }
        let stored = schema.root_schema().get_fields();
        let written = PARQUET.guarded(&input, || Ok::<_, Error>(writers_schema(&metadata)))?;
        let mut leaves = vec![0; stored.len()];
        (0..schema.num_columns()).for_each(|leaf| leaves[schema.get_column_root_idx(leaf)] = leaf);
        let field = |((field, stored), &leaf): ((&Arc<Field>, &Arc<Type>), &usize)| {
            // A category's order is that of its dictionary page. Without one, the decoder would make up another.
            let has_dictionary = |group: &RowGroupMetaData| group.column(leaf).dictionary_page_offset().is_some();
            let is_ordered = field.dict_is_ordered() == Some(true) && metadata.row_groups().iter().all(has_dictionary);
            with_zone(decoded(field, stored), written.as_ref()).with_dict_is_ordered(is_ordered)
        };
        let fields = loaded.schema().fields().iter().zip(stored).zip(&leaves).map(field).collect();
        let ends = metadata.row_groups().iter().scan(0, |end, group| {
            *end += group.num_rows() as u64;
            Some(*end)
        });
        let file = Self { input, fields, ends: ends.collect(), metadata: metadata.clone(), pages: PageMap::default() };

        let nulls = |root: usize| {
            let counts =
                metadata.row_groups().iter().map(|group| group.column(leaves[root]).statistics()?.null_count_opt());
            counts.flatten().fold(0, u64::saturating_add)
        };
        let rows = file.ends.last().copied().unwrap_or(0);
        let index = typed::index_columns(loaded.schema());
        let sketches =
            typed::sketch_columns(&file.fields, index, rows, wanted, nulls, |what, sink| file.read(what, None, sink))?;
        Ok((file, sketches))
    }

    pub(super) fn ends(&self) -> &[u64] {
        &self.ends
    }

    pub(super) fn input(&self) -> &Input {
        &self.input
    }

    /// The chunks of some columns, which ascend, in a row group.
    pub(super) fn ranges(&self, group: usize, columns: &[usize]) -> Vec<Range<u64>> {
        let schema = self.metadata.file_metadata().schema_descr();
        let chunks = self.metadata.row_group(group).columns().iter().enumerate();
        let chosen = chunks.filter(|(leaf, _)| columns.binary_search(&schema.get_column_root_idx(*leaf)).is_ok());
        let range = |chunk: &ColumnChunkMetaData| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
            start..start + chunk.compressed_size() as u64
        };
        chosen.map(|(_, chunk)| range(chunk)).collect()
    }

    pub(super) fn read(&self, selection: &Selection, bookmarks: Option<&Bookmarks>, sink: &mut RawSink) -> Result<()> {
        let identity = Arc::as_ptr(&self.metadata).addr();
        let mut row = selection.rows.start;
        while row < selection.rows.end {
            let group = self.ends.partition_point(|&end| end <= row);
            let end = self.ends[group].min(selection.rows.end);
            let bookmarked = bookmarks.and_then(|bookmarks| bookmarks.decoders.take((identity, row)));
            let runs = selection.columns.chunks(columns_for_a_thread(selection.columns.len()));
            let open = |columns| self.reader(&Selection { columns, rows: 0..0, ..*selection }, group, row);
            let mut reader = bookmarked.map_or_else(|| runs.map(open).collect(), Ok)?;
            let mut decoded = row;
            while row < end {
                let batches = self.next(&mut reader)?;
                let count = batches[0].num_rows().min((end - row) as usize);
                decoded += batches[0].num_rows() as u64;
                row += count as u64;
                let arrays: Vec<ArrayRef> =
                    batches.iter().flat_map(RecordBatch::columns).map(|array| array.slice(0, count)).collect();
                if sink(count, Raw::Arrays(&arrays))?.is_break() {
                    return Ok(());
                }
            }
            if let Some(bookmarks) = bookmarks.filter(|_| decoded == end && end < self.ends[group]) {
                bookmarks.decoders.leave((identity, end), reader);
            }
        }
        Ok(())
    }

    /// Each decoder's next batch. All have the same rows, and some.
    fn next(&self, readers: &mut Readers) -> Result<Vec<RecordBatch>> {
        let next = |reader: &mut ParquetRecordBatchReader| PARQUET.guarded(&self.input, || reader.next().transpose());
        let batches: Vec<_> = match readers.as_mut_slice() {
            [only] => vec![next(only)],
            all => all.par_iter_mut().with_max_len(1).map(next).collect(),
        };
        let batches: Option<Vec<RecordBatch>> = batches.into_iter().collect::<Result<_>>()?;
        let is_whole = |all: &Vec<RecordBatch>| all.iter().all(|batch| batch.num_rows() == all[0].num_rows().max(1));
        batches.filter(is_whole).ok_or_else(|| PARQUET.damaged(&self.input, "it has fewer rows than its footer says"))
    }

    /// A decoder from `row` to the end of its row group.
    fn reader(&self, selection: &Selection, index: usize, row: u64) -> Result<ParquetRecordBatchReader> {
        let left = (self.ends[index] - row) as usize;
        let skipped = self.metadata.row_group(index).num_rows() as usize - left;
        if self.input.is_remote() {
            self.input.will_read(self.ranges(index, selection.columns));
        }
        let pages = (skipped > 0).then_some(&self.pages);
        let group = Group { file: Arc::new(Ranges::open(&self.input)?), metadata: &self.metadata, index, pages };
        PARQUET.guarded(&self.input, || {
            let schema = self.metadata.file_metadata().schema_descr();
            let mask = ProjectionMask::roots(schema, selection.columns.iter().copied());
            let levels = parquet_to_arrow_field_levels(schema, mask, Some(&self.fields))?;
            let rows = (skipped > 0).then(|| vec![RowSelector::skip(skipped), RowSelector::select(left)].into());
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, selection.batch_rows, rows)
        })
    }
}

/// The Arrow schema that a writer kept beside Parquet's own.
fn writers_schema(metadata: &ParquetMetaData) -> Option<Schema> {
    let entry =
        metadata.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?;
    arrow_ipc::convert::try_schema_from_ipc_buffer(&BASE64_STANDARD.decode(entry.value.as_ref()?).ok()?).ok()
}

/// The decoder forgets a timestamp's zone where the writer changed its unit, as it must for seconds.
fn with_zone(field: Field, written: Option<&Schema>) -> Field {
    let DataType::Timestamp(unit, Some(_)) = *field.data_type() else { return field };
    match written.and_then(|schema| schema.field_with_name(field.name()).ok()).map(Field::data_type) {
        Some(DataType::Timestamp(_, zone @ Some(_))) => field.with_data_type(DataType::Timestamp(unit, zone.clone())),
        _ => field,
    }
}

fn decoded(field: &Field, stored: &Type) -> Field {
    let plain = if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
    field.clone().with_data_type(match plain {
        // Keeping the file's dictionary spares hashing every row.
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
        }
        // Spark's timestamps would overflow as nanoseconds after the year 2262.
        DataType::Timestamp(..) if stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        plain => plain.clone(),
    })
}

/// The decoder trusts these numbers, and the table is divided by them.
fn is_sound(group: &RowGroupMetaData, file_size: u64) -> bool {
    let fits = |bytes: i64| u64::try_from(bytes).is_ok_and(|bytes| bytes <= file_size);
    let is_sound_chunk = |chunk: &ColumnChunkMetaData| {
        fits(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))
            && fits(chunk.compressed_size())
            && (chunk.column_descr().max_rep_level() > 0 || chunk.num_values() == group.num_rows())
    };
    (0..=MAX_GROUP_ROWS).contains(&group.num_rows()) && group.columns().iter().all(is_sound_chunk)
}
