"""SciPy's sparse matrices and pandas's sparse columns, handed over as their entries alone."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ._errors import DataError
from ._native import Table


def is_scipy(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def width(matrix: Any) -> int:
    """Checked before anything is made for each column."""
    if matrix.ndim != 2:
        raise DataError(f"a table has rows and columns, but this has the shape {matrix.shape}")
    Table.check_sparse_width(matrix.shape[1])
    return int(matrix.shape[1])


def from_scipy(matrix: Any, names: Sequence[str]) -> Table:
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"the sparse matrix has the type {matrix.dtype}, which is not supported; give numbers")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        # The caller's own is not ours to sort.
        rows = rows.copy()
        rows.sum_duplicates()
    columns = (names, range(len(names)), matrix.dtype.char * len(names))
    return Table().with_sparse(columns, _entries(rows.indptr, rows.indices[: rows.nnz], rows.data[: rows.nnz]))


def is_mostly_zero(series: Any) -> bool:
    """Whether it is a sparse column of numbers whose absent cells are 0. With another fill value it is read dense."""
    dtype = series.dtype
    return is_sparse(series) and dtype.subtype.kind in "biuf" and str(dtype.fill_value) in ("0", "0.0", "False")


def is_sparse(series: Any) -> bool:
    return isinstance(series.dtype, sys.modules["pandas"].SparseDtype)


def with_series(dense: Table, series: Sequence[Any], names: Sequence[str], places: Sequence[int]) -> Table:
    """`dense` and those of a frame's columns that are at these places."""
    import numpy as np

    arrays = [series[place].array for place in places]
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    columns = np.repeat(np.arange(len(arrays)), [array.npoints for array in arrays])
    values = np.concatenate([array.sp_values for array in arrays], dtype=np.float64)
    order = np.argsort(rows, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(arrays[0])))])
    described = ([names[place] for place in places], places, "".join(array.dtype.subtype.char for array in arrays))
    return dense.with_sparse(described, _entries(starts, columns[order], values[order]))


def _entries(starts: Any, columns: Any, values: Any) -> tuple[Any, Any, Any]:
    import numpy as np

    def plain(array: Any, dtype: Any) -> Any:
        return np.require(array, dtype, ["C", "A"])

    return plain(starts, np.uintp), plain(columns, np.uint32), plain(values, np.float64)
