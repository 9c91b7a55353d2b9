"""From whatever holds a table to what the native half reads.

No container's package is imported here: if the caller has one of its objects, it is loaded already. NumPy is imported
on first use, since it takes longer than the rest of the package.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _sparse
from ._errors import DataError
from ._native import Table
from ._options import missing_words

_SHORT_ROWS = 16


def is_pandas(data: object, name: str = "DataFrame") -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, getattr(pandas, name))


def is_lazy_frame(data: object) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(data, polars.LazyFrame)


def has_names(data: object) -> bool:
    """Whether it is a table in memory that names its columns."""
    return is_pandas(data) or is_lazy_frame(data) or isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")


def coded_columns(data: Any) -> list[str]:
    """A pandas frame's unordered categories of numbers, which Arrow hands over as plain numbers."""
    if not is_pandas(data):
        return []
    return [
        name
        for name, dtype in zip(_frame_names(data, None), data.dtypes, strict=True)
        if dtype.name == "category" and not dtype.ordered and dtype.categories.dtype.kind in "iuf"
    ]


def _own_names(frame: Any) -> list[str] | None:
    return None if is_unnamed_frame(frame) else [str(name) for name in frame.columns]


def _frame_names(frame: Any, known: Sequence[str] | None) -> Sequence[str]:
    """Columns that are numbered 0, 1, 2 are an array's x0, x1, x2, wherever they stand. Other numbers are names."""
    labels = [str(label) for label in frame.columns]
    if not is_unnamed_frame(frame):
        return labels
    as_array = [f"x{label}" for label in labels]
    if known is None:
        return as_array if sorted(frame.columns) == list(range(len(labels))) else labels
    # A time's features, such as x3_hour, are named after it.
    stems = {name.partition("_")[0] for name in known}
    if stems.intersection(labels):
        return labels
    positions = {stem for stem in stems if stem[:1] == "x" and stem[1:].isdigit()}
    return as_array if positions and positions <= set(as_array) else _fitting(known, frame.shape)


def is_unnamed_frame(data: Any) -> bool:
    return is_pandas(data) and all(isinstance(name, int) for name in data.columns)


def positional_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    folded = {name.strip().lower() for name in taken}
    while wanted.strip().lower() in folded:
        wanted += "_"
    return wanted


def refuse_unsupported(data: object) -> None:
    """Names the containers that NumPy would misread, or copy without being asked."""
    kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
    if kind.startswith(("scipy.", "sparse.")) or getattr(data, "is_sparse", False) is True:
        raise TypeError(f"a sparse {kind} is not supported here; a table may be a SciPy matrix, and a column is dense")
    if kind.startswith("cudf.") or hasattr(data, "__cuda_array_interface__"):
        raise TypeError(f"this {kind} is on a GPU; copy it to the host, as with .get(), .cpu() or .to_arrow()")
    if is_lazy_frame(data):
        raise TypeError("a polars.LazyFrame is a table, not a column; call .collect().to_series()")


def paths_of(data: object) -> list[str] | None:
    """None unless it is a path, or a list of them."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return [os.fspath(path) for path in paths]
    return None


def source(data: object, names: Sequence[str] | None = None) -> Table | list[str]:
    """Paths as a list, and anything else as a table."""
    return paths_of(data) or table(data, names)


def stated(rows: Table | list[str], encoding: str | None, missing: object) -> Table | list[str] | dict[str, Any]:
    """Paths with what is stated about their text. A table in memory has no text to read."""
    if not isinstance(rows, list) or (encoding is None and missing is None):
        return rows
    return {"paths": rows, "encoding": encoding, "missing": missing_words(missing)}


def table(data: Any, names: Sequence[str] | None = None) -> Table:
    """`names` are for the columns of a container that has none of its own."""
    if isinstance(data, Table):
        return data
    if _sparse.is_scipy(data):
        return _sparse.from_scipy(data, _fitting(names, (data.shape[0], _sparse.width(data))))
    if is_lazy_frame(data):
        # Once, and not for each pass: a query need not give its rows in the same order twice.
        data = data.collect()
    refuse_unsupported(data)
    if is_pandas(data):
        return _from_pandas(data, _frame_names(data, names))
    if isinstance(data, Mapping):
        return Table().with_columns([(str(name), column(str(name), values)) for name, values in data.items()])
    if hasattr(data, "__arrow_c_stream__") and not is_pandas(data, "Series"):
        return Table.from_stream(data.__arrow_c_stream__())
    return _from_array(data, names)


def column(name: str, values: Any) -> Any:
    """A contiguous array of numbers, which is `values` itself where it can be, or else a list of texts."""
    import numpy as np

    refuse_unsupported(values)
    # NumPy would spell the NaN in a list of texts, and lose None in one of numbers.
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim != 1:
        raise DataError(f"`{name}` must have one dimension, but its shape is {array.shape}")
    if isinstance(values, np.ma.MaskedArray):
        return column(name, np.where(np.ma.getmaskarray(values), np.array(None), array.astype(object)))
    kind = array.dtype.kind
    if kind in "biuf":
        fits = kind != "f" or array.itemsize in (4, 8)
        native = np.dtype(f"{kind}{array.itemsize}" if fits else "f8")
        return np.require(array, native, ["C", "A"]).view(native)
    if kind == "m":
        return array / np.timedelta64(1, "s")
    if kind in "MUS":
        return array.astype(str).tolist()
    if kind in "OT":
        return _from_objects(name, array.tolist())
    raise DataError(f"`{name}` has the type {array.dtype}, which is not supported; give numbers, text or times")


def _from_objects(name: str, cells: list[Any]) -> Any:
    import datetime
    import numbers

    import numpy as np

    absent = getattr(sys.modules.get("pandas"), "NA", None)
    kinds = {type(cell) for cell in cells if cell is not None and cell is not absent}
    for kind in kinds:
        if not issubclass(kind, str | np.bool_ | np.datetime64 | numbers.Number | datetime.date | datetime.time):
            raise DataError(f"`{name}` holds a {kind.__name__}, which is not supported; give numbers, text or times")
    cells = [None if cell is absent or cell != cell else cell for cell in cells]
    if kinds and kinds <= {bool, np.bool_} and None not in cells:
        return np.array(cells, dtype=bool)
    if all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        if kinds == {int} and None not in cells and all(abs(cell) < 1 << 63 for cell in cells):
            return np.array(cells, dtype=np.int64)
        return np.array(cells, dtype=np.float64)
    return [None if cell is None else str(cell) for cell in cells]


def _fitting(names: Sequence[str] | None, shape: tuple[int, ...]) -> Sequence[str]:
    if names is not None and len(names) != shape[1]:
        raise DataError(f"the data has the shape {shape}, but the model has {len(names)} features")
    return positional_names(shape[1]) if names is None else names


def _from_pandas(frame: Any, names: Sequence[str]) -> Table:
    """Column by column, which skips the index and lets an error name its column."""
    series = [_with_plain_levels(values) for _, values in frame.items()]
    places = [place for place, own in enumerate(series) if _sparse.is_mostly_zero(own)]
    others = sorted(set(range(len(series))).difference(places))
    dense = [series[place].sparse.to_dense() if _sparse.is_sparse(series[place]) else series[place] for place in others]
    if not places:
        return _from_series(dense, names)
    rest = _from_series(dense, [names[place] for place in others]) if others else Table()
    return _sparse.with_series(rest, series, names, places)


def _from_series(series: Sequence[Any], names: Sequence[str]) -> Table:
    try:
        import pyarrow
    except ImportError:
        return Table().with_columns([(name, _plain(name, own)) for name, own in zip(names, series, strict=True)])

    def convert(name: str, values: Any) -> Any:
        try:
            return pyarrow.array(values, from_pandas=True)
        except (pyarrow.ArrowException, TypeError, OverflowError):
            # Arrow refuses a column of mixed objects.
            return pyarrow.array(column(name, values), from_pandas=True)

    converted = pyarrow.table([convert(name, own) for name, own in zip(names, series, strict=True)], names=list(names))
    return Table.from_stream(converted.__arrow_c_stream__())


def _with_plain_levels(values: Any) -> Any:
    """Intervals, as `pd.cut` makes, and periods are levels by their text, as in a CSV file."""
    if values.dtype.name == "category" and values.dtype.categories.dtype.name.startswith(("interval", "period")):
        return values.cat.rename_categories(str)
    return values


def _plain(name: str, values: Any) -> Any:
    """A pandas column without Arrow's help."""
    if values.dtype.name == "category" and values.dtype.ordered:
        return values.cat.codes.tolist(), column(name, values.cat.categories)
    return column(name, values)


def from_short_frame(frame: Any) -> Table | None:
    """A pandas frame of a few rows, cell by cell, which is quicker than making a Series of each column.

    None if it has cells that only Arrow converts faithfully.
    """
    import numpy as np

    pandas, names = sys.modules["pandas"], _own_names(frame)
    columns: list[tuple[str, object]] = []
    if names is None or not 0 < len(frame) <= _SHORT_ROWS:
        return None
    for name, cells in zip(names, frame.to_numpy(object).T.tolist(), strict=True):
        kinds = set(map(type, cells))
        if kinds == {float} or kinds == {bool} or (kinds == {int} and max(map(abs, cells)) < 1 << 63):
            columns.append((name, np.array(cells)))
        elif kinds == {str} or kinds == {pandas.Timestamp}:
            columns.append((name, [str(cell) for cell in cells]))
        elif kinds <= {float, str, type(None)}:
            columns.append((name, _from_objects(name, cells)))
        else:
            return None
    return Table().with_columns(columns)


def _from_array(data: Any, names: Sequence[str] | None) -> Table:
    import numpy as np

    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return table({key: [row.get(key) for row in data] for key in keys})
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.ndim == 0:
        raise TypeError(f"a {type(data).__name__} is not a table; give paths, a data frame, Arrow data or an array")
    if array.dtype.names:
        return table({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"a table has rows and columns, but this has the shape {array.shape}; one row is reshape(1, -1)"
        )
    fitting = _fitting(names, array.shape)
    if isinstance(data, np.ma.MaskedArray):
        array = data
    elif array.dtype.kind in "iuf" and array.size and array.strides[0] != array.itemsize:
        return Table.from_rows(column("the array", array.reshape(-1)), list(fitting))
    return Table().with_columns([(name, column(name, array[:, index])) for index, name in enumerate(fitting)])
