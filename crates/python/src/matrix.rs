//! Columns of doubles to and from memory that NumPy can view.

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// The columns' values, row after row.
pub fn by_rows<'py>(py: Python<'py>, columns: &[impl AsRef<[f64]>]) -> PyResult<Bound<'py, PyByteArray>> {
    let rows = columns.first().map_or(0, |first| first.as_ref().len());
    PyByteArray::new_with(py, rows * columns.len() * size_of::<f64>(), |bytes| {
        for (row, cells) in bytes.as_chunks_mut().0.chunks_exact_mut(columns.len().max(1)).enumerate() {
            cells.iter_mut().zip(columns).for_each(|(cell, column)| *cell = column.as_ref()[row].to_ne_bytes());
        }
        Ok(())
    })
}

/// The columns of values that lie row after row.
pub fn columns(values: &[f64], width: usize) -> Vec<Vec<f64>> {
    (0..width).map(|column| values.iter().skip(column).step_by(width).copied().collect()).collect()
}
