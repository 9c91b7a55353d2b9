//! Python's tables as Arrow batches that share their memory.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::types::*;
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, DictionaryArray, FixedSizeListArray, LargeStringArray, PrimitiveArray, RecordBatch,
    RecordBatchReader, new_empty_array,
};
use arrow_buffer::{Buffer, ScalarBuffer};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use paceline::frontend::{ELEMENT_KEY, SparseColumn, SparseColumns, SparseRows, SparseType};
use pyo3::buffer::{Element, ElementType, PyBuffer, PyUntypedBuffer};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyTuple};

use crate::error::{exception, raise};

/// Rows in memory.
#[pyclass(frozen, module = "paceline._native")]
pub struct Table {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    sparse: Option<SparseColumns>,
}

/// What a job reads.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Memory(Bound<'py, Table>),
    Files(Vec<PathBuf>),
    /// Files, and what is stated about those that are text.
    Text {
        #[pyo3(item)]
        paths: Vec<PathBuf>,
        #[pyo3(item)]
        encoding: Option<String>,
        #[pyo3(item)]
        missing: Option<Vec<String>>,
    },
    /// One rank's partitions, and the position of each among all.
    Partitions {
        #[pyo3(item)]
        positions: Vec<usize>,
        #[pyo3(item)]
        tables: Vec<Bound<'py, Table>>,
    },
}

impl Data<'_> {
    pub fn source(&self, py: Python<'_>) -> PyResult<paceline::Data> {
        let source = match self {
            Self::Memory(table) => table.get().source(),
            Self::Partitions { positions, tables } => {
                let local =
                    positions.iter().zip(tables).map(|(&position, table)| Ok((position, table.get().source()?)));
                local.collect::<Result<_, _>>().and_then(paceline::Data::partitions)
            }
            Self::Files(paths) => py.detach(|| paceline::Data::files(paths)),
            Self::Text { paths, encoding, missing } => py.detach(|| {
                let data = missing.iter().fold(paceline::Data::files(paths)?, paceline::Data::missing);
                encoding.iter().try_fold(data, |data, name| data.encoding(name))
            }),
        };
        source.map_err(raise)
    }
}

impl Table {
    fn source(&self) -> paceline::Result<paceline::Data> {
        let dense = paceline::Data::arrow_batches(self.schema.clone(), self.batches.clone())?;
        self.sparse.iter().try_fold(dense, |data, sparse| data.with_sparse_columns(sparse.clone()))
    }

    fn sparse_columns(&self) -> &[SparseColumn] {
        self.sparse.as_ref().map_or(&[], SparseColumns::columns)
    }
}

#[pymethods]
impl Table {
    /// A table with no columns, which takes its length from the first that it is given.
    #[new]
    fn new() -> Self {
        Self { schema: Arc::new(Schema::empty()), batches: Vec::new(), sparse: None }
    }

    /// The batches of the stream that `__arrow_c_stream__` gave.
    #[staticmethod]
    fn from_stream(py: Python<'_>, capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an `ArrowArrayStream`, which its consumer may move out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        // A producer may compute its batches on threads that need the interpreter.
        let read = py.detach(|| {
            let reader = RecordBatchStreamReader::try_new(stream)?;
            Ok(Self { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()?, sparse: None })
        });
        read.map_err(|error: arrow_schema::ArrowError| {
            exception("DataError", &format!("cannot read the Arrow stream as a table: {error}"))
        })
    }

    /// A row-major matrix, given flat, with a name for each column.
    #[staticmethod]
    fn from_rows(values: &Bound<'_, PyAny>, names: Vec<String>) -> PyResult<Self> {
        let values = array("the array", values)?;
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), false));
        let rows = FixedSizeListArray::try_new(item, names.len() as i32, values, None);
        let rows: ArrayRef = Arc::new(rows.map_err(|error| exception("DataError", &error.to_string()))?);
        let field = |(index, name): (usize, &String)| {
            let element = HashMap::from([(ELEMENT_KEY.to_owned(), index.to_string())]);
            Field::new(name, rows.data_type().clone(), true).with_metadata(element)
        };
        let schema = Arc::new(Schema::new(names.iter().enumerate().map(field).collect::<Vec<_>>()));
        Ok(Self { batches: vec![assemble(&schema, vec![rows; names.len()])?], schema, sparse: None })
    }

    /// This table and more columns, each a contiguous array of numbers, a list of texts, or an ordered category's codes
    /// and levels.
    fn with_columns(&self, columns: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<Self> {
        let arrays: Vec<ArrayRef> =
            columns.iter().map(|(name, values)| array(name, values)).collect::<PyResult<_>>()?;
        let whole =
            [self.sparse.as_ref().map(SparseColumns::rows).or(arrays.first().map(|first| first.len())).unwrap_or(0)];
        let lengths: Vec<usize> = match self.schema.fields().is_empty() {
            true => whole.to_vec(),
            false => self.batches.iter().map(RecordBatch::num_rows).collect(),
        };
        let (rows, mut fields) = (lengths.iter().sum::<usize>(), self.schema.fields().to_vec());
        for ((name, values), array) in columns.iter().zip(&arrays) {
            if array.len() != rows {
                let message = format!("`{name}` has {} values, but the table has {rows} rows", array.len());
                return Err(exception("DataError", &message));
            }
            let is_ordered = values.is_instance_of::<PyTuple>();
            fields.push(Arc::new(Field::new(name, array.data_type().clone(), true).with_dict_is_ordered(is_ordered)));
        }
        let (schema, mut start) = (Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone())), 0);
        let batches = lengths.into_iter().enumerate().map(|(index, length)| {
            let present = self.batches.get(index).into_iter().flat_map(RecordBatch::columns).cloned();
            let all = present.chain(arrays.iter().map(|array| array.slice(start, length))).collect();
            start += length;
            assemble(&schema, all)
        });
        Ok(Self { batches: batches.collect::<PyResult<_>>()?, schema, sparse: self.sparse.clone() })
    }

    /// Fails if a table cannot have this many sparse columns.
    #[staticmethod]
    fn check_sparse_width(columns: usize) -> PyResult<()> {
        SparseColumns::check_count(columns).map_err(|error| raise(error.into()))
    }

    /// This table and a copy of a CSR matrix. Each of its columns has a name, a place among all, and NumPy's letter for its
    /// type.
    fn with_sparse(
        &self,
        py: Python<'_>,
        columns: (Vec<String>, Vec<usize>, String),
        entries: (PyBuffer<usize>, PyBuffer<u32>, PyBuffer<f64>),
    ) -> PyResult<Self> {
        let ((names, places, types), (starts, columns, values)) = (columns, entries);
        let kind = |letter: char| match letter {
            'f' => SparseType::Float32,
            '?' => SparseType::Boolean,
            _ => SparseType::Float64,
        };
        let named = names.into_iter().zip(places).zip(types.chars());
        let named = named.map(|((name, place), letter)| SparseColumn { name, place, kind: kind(letter) });
        let entries =
            SparseRows { starts: starts.to_vec(py)?, columns: columns.to_vec(py)?, values: values.to_vec(py)? };
        let sparse = SparseColumns::new(named.collect(), entries).map_err(|error| raise(error.into()))?;
        Ok(Self { schema: self.schema.clone(), batches: self.batches.clone(), sparse: Some(sparse) })
    }

    /// The same columns under other names, of which there must be as many.
    fn renamed(&self, names: Vec<String>) -> PyResult<Self> {
        let is_dense =
            |place: &usize| self.sparse_columns().binary_search_by_key(place, |column| column.place).is_err();
        let fields = self.schema.fields().iter().zip((0..names.len()).filter(is_dense));
        let fields = fields.map(|(field, place)| field.as_ref().clone().with_name(&names[place]));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batches = self.batches.iter().map(|batch| assemble(&schema, batch.columns().to_vec()));
        let sparse = self.sparse.as_ref().map(|sparse| sparse.renamed(&names));
        Ok(Self { batches: batches.collect::<PyResult<_>>()?, schema, sparse })
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        let (mut names, mut dense) = (Vec::new(), self.schema.fields().iter().map(|field| field.name().as_str()));
        for column in self.sparse_columns() {
            names.extend(dense.by_ref().take(column.place.saturating_sub(names.len())));
            names.push(&column.name);
        }
        names.extend(dense);
        names
    }

    #[getter]
    pub fn rows(&self) -> usize {
        self.sparse.as_ref().map_or_else(|| self.batches.iter().map(RecordBatch::num_rows).sum(), SparseColumns::rows)
    }
}

fn assemble(schema: &SchemaRef, columns: Vec<ArrayRef>) -> PyResult<RecordBatch> {
    RecordBatch::try_new(schema.clone(), columns).map_err(|error| exception("DataError", &error.to_string()))
}

fn array(name: &str, values: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    if let Ok(texts) = values.cast::<PyList>() {
        return Ok(Arc::new(LargeStringArray::from(texts.extract::<Vec<Option<String>>>()?)));
    }
    if values.is_instance_of::<PyTuple>() {
        let (codes, levels): (Vec<i32>, Bound<'_, PyAny>) = values.extract()?;
        let codes = codes.into_iter().map(|code| (code >= 0).then_some(code)).collect();
        let category = DictionaryArray::<Int32Type>::try_new(codes, array(name, &levels)?);
        return Ok(Arc::new(category.map_err(|error| exception("DataError", &error.to_string()))?));
    }
    let buffer = PyUntypedBuffer::get(values)?;
    let is_plain = buffer.dimensions() == 1 && buffer.is_c_contiguous();
    match ElementType::from_format(buffer.format()) {
        _ if is_plain && buffer.item_count() == 0 => Ok(new_empty_array(&DataType::Float64)),
        ElementType::Float { bytes: 4 } if is_plain => borrowed::<Float32Type>(buffer),
        ElementType::Float { bytes: 8 } if is_plain => borrowed::<Float64Type>(buffer),
        ElementType::SignedInteger { bytes: 1 } if is_plain => borrowed::<Int8Type>(buffer),
        ElementType::SignedInteger { bytes: 2 } if is_plain => borrowed::<Int16Type>(buffer),
        ElementType::SignedInteger { bytes: 4 } if is_plain => borrowed::<Int32Type>(buffer),
        ElementType::SignedInteger { bytes: 8 } if is_plain => borrowed::<Int64Type>(buffer),
        ElementType::UnsignedInteger { bytes: 1 } if is_plain => borrowed::<UInt8Type>(buffer),
        ElementType::UnsignedInteger { bytes: 2 } if is_plain => borrowed::<UInt16Type>(buffer),
        ElementType::UnsignedInteger { bytes: 4 } if is_plain => borrowed::<UInt32Type>(buffer),
        ElementType::UnsignedInteger { bytes: 8 } if is_plain => borrowed::<UInt64Type>(buffer),
        ElementType::Bool if is_plain => {
            // SAFETY: the buffer is contiguous, not empty, and held until the end of this function.
            let bytes = unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast::<u8>(), buffer.len_bytes()) };
            Ok(Arc::new(arrow_array::BooleanArray::from_iter(bytes.iter().map(|&byte| Some(byte != 0)))))
        }
        _ => Err(exception("DataError", &format!("`{name}` is not a contiguous column of numbers"))),
    }
}

/// An array over a contiguous buffer that is not empty.
fn borrowed<P: ArrowPrimitiveType<Native: Element>>(buffer: PyUntypedBuffer) -> PyResult<ArrayRef> {
    // This checks the byte order and the alignment.
    let buffer = buffer.into_typed::<P::Native>()?;
    let (bytes, count) = (buffer.len_bytes(), buffer.item_count());
    let start =
        NonNull::new(buffer.buf_ptr().cast()).ok_or_else(|| exception("DataError", "an array has no memory"))?;
    // SAFETY: the exporter keeps these bytes in place until the buffer is released, and the allocation owns the buffer.
    let shared = unsafe { Buffer::from_custom_allocation(start, bytes, Arc::new(AssertUnwindSafe(buffer))) };
    Ok(Arc::new(PrimitiveArray::<P>::new(ScalarBuffer::new(shared, 0, count), None)))
}
