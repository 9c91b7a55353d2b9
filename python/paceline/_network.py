"""Bayesian networks that are built by name, or learned from rows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import DataError
from ._infer import _QUIETLY, Graph, _rows

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    Names = Mapping[str, Iterable[Any]]


def _outline(states: Names, parents: Names | None) -> list[tuple[str, list[str], list[str], list[float]]]:
    def names(given: Iterable[Any]) -> list[str]:
        return [given] if isinstance(given, str) else [str(name) for name in given]

    parents = parents or {}
    if unknown := parents.keys() - states.keys():
        raise DataError(f"`parents` names `{min(unknown)}`, which is no variable")
    return [(str(name), names(states[name]), names(parents.get(name, ())), []) for name in states]


def _states_in(data: Any, name: str) -> list[Any]:
    """A frame's distinct values in order. Gaps are left for learning to refuse by their rows."""
    try:
        column = data[name]
    except (KeyError, IndexError, TypeError) as error:
        raise DataError(f"found no column `{name}` to take its states from; give a frame, or `states`") from error
    if hasattr(column, "dropna"):
        return list(column.cat.categories) if column.dtype == "category" else sorted(column.dropna().unique().tolist())
    cells = column.to_pylist() if hasattr(column, "to_pylist") else column
    return sorted({cell for cell in cells if cell is not None and cell == cell})


class Network(Graph):
    """A Bayesian network. `states` names each variable's states, and `parents` the variables that it depends on.

    Each of the `tables` has an axis for each parent in order, and a last one for the variable itself.
    """

    def __init__(self, states: Names, parents: Names | None, tables: Mapping[str, ArrayLike]) -> None:
        import numpy as np

        if odd := states.keys() ^ tables.keys():
            raise DataError(f"`{min(odd)}` must be in both `states` and `tables`")
        self._nodes = _outline(states, parents)
        sizes = {name: len(listed) for name, listed, _, _ in self._nodes}
        self._shapes = {name: tuple(sizes.get(axis, 0) for axis in [*given, name]) for name, _, given, _ in self._nodes}
        for key, (name, _, _, flat) in zip(states, self._nodes, strict=True):
            table, shape = np.asarray(tables[key], dtype=np.float64), self._shapes[name]
            if table.ndim > 1 and all(shape) and table.shape != shape:
                raise DataError(f"the table of `{name}` has the shape {table.shape}, and needs {shape}")
            flat += table.ravel().tolist()
        super().__init__(_native.Graph.from_nodes(self._nodes))

    @classmethod
    def learn(cls, data: Any, parents: Names, *, states: Names | None = None, prior: float = 1.0) -> Network:
        """Counts the tables from a frame or file of complete rows, with `prior` added to every count.

        The variables are those that `parents` and `states` name. Other states are a frame's values, in order.
        """
        listed = {name: [given] if isinstance(given, str) else list(given) for name, given in parents.items()}
        known = dict(states or {})
        names = dict.fromkeys([*known, *listed, *(parent for given in listed.values() for parent in given)])
        found = {name: list(known[name]) if name in known else _states_in(data, name) for name in names}
        tables = _native.Graph.learn(_outline(found, listed), _rows(data, None, None), prior, _QUIETLY)
        return cls(found, listed, dict(zip(found, tables, strict=True)))

    def table(self, variable: str) -> NDArray[np.float64]:
        """A variable's probabilities, with an axis for each parent and a last one for itself."""
        import numpy as np

        name, _, _, flat = self._nodes[self._inner.find(str(variable))[0]]
        return np.array(flat).reshape(self._shapes[name])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as XMLBIF, which `paceline infer` reads."""
        _native.Graph.save_nodes(self._nodes, path)
