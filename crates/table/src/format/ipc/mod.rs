//! Arrow IPC files and streams, and so Feather files. Only the buffers of the selected columns are read.

mod messages;

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_schema::{DataType, Field, SchemaRef, UnionMode};
use paceline_files::Input;

use self::messages::Framed;
use super::damage::Decoding;
use super::{Bookmarks, Layout, Raw, RawSink, Selection, Sketches, check_width, typed};
use crate::Result;
use crate::wanted::Wanted;

const ARROW: Decoding = Decoding("Arrow");
/// No writer comes near this; a batch that claims more is damaged.
const MAX_BATCH_ROWS: i64 = 1 << 36;

/// A record batch's selected columns, once some part has decoded them.
pub(super) type SharedBatch = Arc<Mutex<Option<RecordBatch>>>;

pub(super) struct IpcFile {
    input: Input,
    schema: SchemaRef,
    batches: Vec<Batch>,
    /// The row after each batch.
    ends: Vec<u64>,
}

struct Batch {
    framed: Framed,
    /// A stream may replace them between batches.
    dictionaries: Arc<HashMap<i64, ArrayRef>>,
}

/// Where a column lies in a batch.
struct Extent {
    /// Within the body.
    bytes: Range<u64>,
    nulls: u64,
}

impl IpcFile {
    pub(super) fn open(input: Input, layout: Layout, wanted: Option<&Wanted>) -> Result<(Self, Sketches)> {
        let (schema, messages) = messages::read(&input, layout)?;
        check_width(input.path().display(), schema.fields().len())?;
        let mut file = Self { input, schema: Arc::new(schema), batches: Vec::new(), ends: Vec::new() };
        let (mut dictionaries, mut rows, mut nulls) = (Arc::default(), 0, vec![0; file.schema.fields().len()]);
        for framed in messages {
            let message = framed.message();
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                let (body, known) =
                    (Buffer::from(file.input.range(framed.body.clone())?), Arc::make_mut(&mut dictionaries));
                let read =
                    || arrow_ipc::reader::read_dictionary(&body, dictionary, &file.schema, known, &message.version());
                ARROW.guarded(&file.input, read)?;
                continue;
            }
            let (count, extents) = file.extents(&framed)?;
            nulls.iter_mut().zip(extents).for_each(|(nulls, extent)| *nulls += extent.nulls);
            rows += count;
            file.ends.push(rows);
            file.batches.push(Batch { framed, dictionaries: dictionaries.clone() });
        }
        let (fields, index) = (file.schema.fields(), typed::index_columns(&file.schema));
        let read = |selection: &Selection, sink: &mut RawSink| file.read(selection, &Bookmarks::default(), sink);
        let sketches = typed::sketch_columns(fields, index, rows, wanted, |column| nulls[column], read)?;
        Ok((file, sketches))
    }

    pub(super) fn ends(&self) -> &[u64] {
        &self.ends
    }

    pub(super) fn input(&self) -> &Input {
        &self.input
    }

    /// The bytes that some columns of a batch take in the file.
    pub(super) fn ranges(&self, batch: usize, columns: &[usize]) -> Result<Vec<Range<u64>>> {
        let framed = &self.batches[batch].framed;
        let (start, extents) = (framed.body.start, self.extents(framed)?.1);
        Ok(columns
            .iter()
            .map(|&column| start + extents[column].bytes.start..start + extents[column].bytes.end)
            .collect())
    }

    pub(super) fn read(&self, selection: &Selection, bookmarks: &Bookmarks, sink: &mut RawSink) -> Result<()> {
        let mut row = selection.rows.start;
        while row < selection.rows.end {
            let index = self.ends.partition_point(|&end| end <= row);
            let rows = index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index];
            let end = rows.end.min(selection.rows.end);
            // A batch can only be decoded whole, and may hold the whole table.
            let shared = match rows == (row..end) {
                true => SharedBatch::default(),
                false => bookmarks.batches.share((Arc::as_ptr(&self.schema).addr(), rows.start)),
            };
            let batch = match &mut *shared.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(batch) => batch.clone(),
                absent => absent.insert(self.decode(index, selection.columns)?).clone(),
            };
            while row < end {
                let count = selection.batch_rows.min((end - row) as usize);
                if sink(count, Raw::Arrays(batch.slice((row - rows.start) as usize, count).columns()))?.is_break() {
                    return Ok(());
                }
                row += count as u64;
            }
        }
        Ok(())
    }

    /// The decoder takes a whole body. Its other columns are left as zeros, which take no memory until they are touched.
    fn decode(&self, index: usize, columns: &[usize]) -> Result<RecordBatch> {
        let (Batch { framed, dictionaries }, ranges) = (&self.batches[index], self.ranges(index, columns)?);
        self.input.will_read(ranges.iter().cloned());
        let (file, mut body) = (self.input.reader()?, vec![0; (framed.body.end - framed.body.start) as usize]);
        for range in ranges {
            let place = &mut body[(range.start - framed.body.start) as usize..(range.end - framed.body.start) as usize];
            file.skipping(range.start).read_exact(place).map_err(paceline_files::Error::reading(self.input.path()))?;
        }
        let (message, body, schema) = (framed.message(), Buffer::from_vec(body), self.schema.clone());
        let batch = message.header_as_record_batch().expect("it has extents");
        ARROW.guarded(&self.input, || {
            arrow_ipc::reader::read_record_batch(&body, batch, schema, dictionaries, Some(columns), &message.version())
        })
    }

    /// A batch's rows, and where each column lies. Its nodes and buffers must be just those that the schema calls for.
    fn extents(&self, framed: &Framed) -> Result<(u64, Vec<Extent>)> {
        let (message, size) = (framed.message(), framed.body.end - framed.body.start);
        let found = || {
            let batch =
                message.header_as_record_batch().filter(|batch| (0..=MAX_BATCH_ROWS).contains(&batch.length()))?;
            let (mut nodes, mut buffers) = (batch.nodes().into_iter().flatten(), batch.buffers().into_iter().flatten());
            let mut variadic = batch.variadicBufferCounts().into_iter().flatten();
            let extent = |field: &Arc<Field>| {
                let (node_count, buffer_count) = counts(field, message.version(), &mut variadic)?;
                let node = nodes.next().filter(|node| node.length() == batch.length())?;
                (1..node_count).try_for_each(|_| nodes.next().map(drop))?;
                let mut bytes: Option<Range<u64>> = None;
                for _ in 0..buffer_count {
                    let buffer = buffers.next()?;
                    let start = u64::try_from(buffer.offset()).ok()?;
                    let end = Some(start + u64::try_from(buffer.length()).ok()?).filter(|&end| end <= size)?;
                    if start < end {
                        bytes = Some(bytes.map_or(start..end, |so_far| so_far.start.min(start)..so_far.end.max(end)));
                    }
                }
                let nulls = Some(node.null_count()).filter(|nulls| (0..=batch.length()).contains(nulls))?;
                Some(Extent { bytes: bytes.unwrap_or_default(), nulls: nulls as u64 })
            };
            let extents = self.schema.fields().iter().map(extent).collect::<Option<_>>()?;
            (nodes.next().is_none() && buffers.next().is_none()).then_some((batch.length() as u64, extents))
        };
        found().ok_or_else(|| ARROW.damaged(&self.input, "a batch contradicts its schema"))
    }
}

/// How many nodes and buffers a field has with its children, as Arrow's columnar format lays them out.
fn counts(field: &Field, version: MetadataVersion, variadic: &mut dyn Iterator<Item = i64>) -> Option<(u64, u64)> {
    use DataType::*;
    let (own, children): (u64, Vec<&Arc<Field>>) = match field.data_type() {
        Null => (0, Vec::new()),
        Utf8 | LargeUtf8 | Binary | LargeBinary => (3, Vec::new()),
        Utf8View | BinaryView => (2 + u64::from(u32::try_from(variadic.next()?).ok()?), Vec::new()),
        List(item) | LargeList(item) | Map(item, _) => (2, vec![item]),
        ListView(item) | LargeListView(item) => (3, vec![item]),
        FixedSizeList(item, _) => (1, vec![item]),
        Struct(fields) => (1, fields.iter().collect()),
        RunEndEncoded(ends, values) => (0, vec![ends, values]),
        Union(fields, mode) => {
            let own = 1 + u64::from(version < MetadataVersion::V5) + u64::from(*mode == UnionMode::Dense);
            (own, fields.iter().map(|(_, field)| field).collect())
        }
        _ => (2, Vec::new()),
    };
    children.into_iter().try_fold((1, own), |(nodes, buffers), child| {
        counts(child, version, variadic).map(|more| (nodes + more.0, buffers + more.1))
    })
}
