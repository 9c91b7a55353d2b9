//! Arrow batches that the caller already holds.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch, downcast_primitive_array};
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef};

use super::{IN_MEMORY, Raw, RawSink, Selection, Sketches, check_width, typed};
use crate::{Error, Result, SparseColumns};

/// In a field's metadata, the index of the element that it stands for in each of its fixed-size lists of numbers, none
/// of them null. The columns of a row-major matrix can so share one array, which is never copied whole.
pub const ELEMENT_KEY: &str = "paceline:element";

#[derive(Clone)]
pub(crate) struct Memory {
    fields: Fields,
    index: Vec<String>,
    /// For each column that is one element of its lists, which.
    elements: Vec<Option<usize>>,
    batches: Vec<RecordBatch>,
    /// The row after each batch.
    ends: Vec<u64>,
    pub(super) sparse: Option<SparseColumns>,
}

impl Memory {
    pub(crate) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let ends = batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows() as u64;
            Some(*end)
        });
        let (fields, elements): (Vec<_>, _) = schema.fields().iter().map(resolve).unzip();
        Self {
            fields: fields.into(),
            index: typed::index_columns(&schema),
            elements,
            ends: ends.collect(),
            batches,
            sparse: None,
        }
    }

    pub(crate) fn with_sparse(mut self, sparse: SparseColumns) -> Result<Self> {
        if self.sparse.is_some() {
            return Err(Error::input(IN_MEMORY, "it has sparse columns already; give them all in one matrix"));
        }
        if self.fields.is_empty() {
            (self.ends, self.batches) = (vec![sparse.rows() as u64], Vec::new());
        }
        let (rows, others) = (sparse.rows() as u64, self.ends.last().copied().unwrap_or(0));
        if rows != others {
            return Err(Error::input(
                IN_MEMORY,
                format!("the sparse columns have {rows} rows, but the others have {others}"),
            ));
        }
        Ok(Self { sparse: Some(sparse), ..self })
    }

    pub(super) fn sketch(&self) -> Result<Sketches> {
        check_width(IN_MEMORY, self.fields.len())?;
        let rows = self.ends.last().copied().unwrap_or(0);
        let nulls = |index| self.batches.iter().map(|batch| batch.column(index).logical_null_count() as u64).sum();
        typed::sketch_columns(&self.fields, self.index.clone(), rows, None, nulls, |selection, sink| {
            self.read(selection, sink)
        })
    }

    pub(super) fn read(&self, selection: &Selection, sink: &mut RawSink) -> Result<()> {
        let mut row = selection.rows.start;
        while row < selection.rows.end {
            let index = self.ends.partition_point(|&end| end <= row);
            let (batch, end) = (&self.batches[index], self.ends[index]);
            let offset = batch.num_rows() - (end - row) as usize;
            let count = selection.batch_rows.min((end.min(selection.rows.end) - row) as usize);
            let column = |&at: &usize| {
                let rows = batch.column(at).slice(offset, count);
                self.elements[at].map_or_else(|| rows.clone(), |index| element(&rows, index))
            };
            let arrays: Vec<ArrayRef> = selection.columns.iter().map(column).collect();
            if sink(count, Raw::Arrays(&arrays))?.is_break() {
                break;
            }
            row += count as u64;
        }
        Ok(())
    }
}

/// A field as it is read, and the element that it stands for.
fn resolve(field: &FieldRef) -> (FieldRef, Option<usize>) {
    match (field.data_type(), field.metadata().get(ELEMENT_KEY).and_then(|index| index.parse::<u32>().ok())) {
        (DataType::FixedSizeList(item, width), Some(index))
            if item.data_type().is_primitive() && !item.is_nullable() && i64::from(index) < i64::from(*width) =>
        {
            (Arc::new(Field::new(field.name(), item.data_type().clone(), true)), Some(index as usize))
        }
        _ => (field.clone(), None),
    }
}

fn element(lists: &ArrayRef, index: usize) -> ArrayRef {
    fn pick<P: ArrowPrimitiveType>(all: &PrimitiveArray<P>, index: usize, lists: &dyn Array) -> ArrayRef {
        let picked =
            all.values().chunks_exact(lists.as_fixed_size_list().value_length() as usize).map(|list| list[index]);
        Arc::new(
            PrimitiveArray::<P>::new(picked.collect(), lists.nulls().cloned()).with_data_type(all.data_type().clone()),
        )
    }
    let all = lists.as_fixed_size_list().values();
    downcast_primitive_array!(all => pick(all, index, lists), _ => unreachable!("`resolve` takes only lists of numbers"))
}
