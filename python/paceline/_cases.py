"""The answers to a table of cases."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Cases:
    """What `infer` found for each row of a table. `result["rain"]` has a row for each case and a column for each state.

    Of assignments it is each case's state by position. An impossible case has NaN in place of its answer.
    """

    columns: list[str]
    """What the columns of `values` are: `log10_z` or `log10_weight`, and then such as `rain=yes`."""
    values: NDArray[np.float64]
    """A row for each case."""
    possible: NDArray[np.bool_]
    """Whether each case's evidence has a positive probability."""
    exact: bool

    def __init__(self, inner: _native.Cases, graph: _native.Graph) -> None:
        import numpy as np

        printed, (self.columns, flat) = json.loads(inner.json()), inner.table()
        self.values = np.frombuffer(flat).reshape(-1, len(self.columns))
        self.possible, self.exact = np.isfinite(self.values[:, 0]), printed["exact"]
        self._inner, self._graph, self._task = inner, graph, printed["task"]

    @property
    def log10_z(self) -> NDArray[np.float64] | None:
        """In a Bayesian network, that of the probability of each case's evidence. None for assignments."""
        return None if self._task == "map" else self.values[:, 0]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Cases({len(self)} cases, {len(self) - self.possible.sum()} impossible, exact={self.exact})"

    def __getitem__(self, variable: str | int) -> NDArray[np.float64]:
        row, states = self._graph.find(str(variable))
        name = self._graph.variables()[row]
        first = name if self._task == "map" else f"{name}={states[0]}"
        if first not in self.columns[1:]:
            raise UsageError(f"the answers hold nothing for `{variable}` alone; see `columns`")
        start = self.columns.index(first, 1)
        return self.values[:, start] if self._task == "map" else self.values[:, start : start + len(states)]

    # Otherwise Python would iterate by asking for the variables 0, 1 and so on.
    __iter__ = None

    def to_pandas(self) -> Any:
        """A frame of `possible` and the `columns`, with an assignment's states by name."""
        import importlib

        frame = importlib.import_module("pandas").DataFrame(self.values, columns=self.columns)
        for name in self.columns[1:] if self._task == "map" else []:
            frame[name] = frame[name].map(dict(enumerate(self._graph.find(name)[1])))
        frame.insert(0, "possible", self.possible)
        return frame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each case as .csv or .parquet, after the table's columns that name no variable."""
        self._inner.save(path, (None, "cpu", None))
