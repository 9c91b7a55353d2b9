//! Arrow batches that the caller already holds.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;

use super::{IN_MEMORY, Raw, RawSink, Selection, Survey, check_width, survey};
use crate::Result;

pub(crate) struct Memory {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// The row after each batch.
    ends: Vec<u64>,
}

impl Memory {
    pub(crate) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let ends = batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows() as u64;
            Some(*end)
        });
        Self { schema, ends: ends.collect(), batches }
    }

    pub(super) fn survey(&self) -> Result<Survey> {
        check_width(IN_MEMORY, self.schema.fields().len())?;
        let rows = self.ends.last().copied().unwrap_or(0);
        let nulls = |index| self.batches.iter().map(|batch| batch.column(index).logical_null_count() as u64).sum();
        survey::declared_columns(self.schema.fields(), rows, nulls, |selection, sink| self.read(selection, sink))
    }

    pub(super) fn read(&self, selection: &Selection, sink: &mut RawSink) -> Result<()> {
        let mut row = selection.rows.start;
        while row < selection.rows.end {
            let index = self.ends.partition_point(|&end| end <= row);
            let (batch, end) = (&self.batches[index], self.ends[index]);
            let offset = batch.num_rows() - (end - row) as usize;
            let count = selection.batch_rows.min((end.min(selection.rows.end) - row) as usize);
            let arrays: Vec<ArrayRef> =
                selection.columns.iter().map(|&at| batch.column(at).slice(offset, count)).collect();
            if sink(count, Raw::Arrays(&arrays))?.is_break() {
                break;
            }
            row += count as u64;
        }
        Ok(())
    }
}
