"""Graphical models, and inference on them."""

from __future__ import annotations

import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _tables
from ._cases import Cases
from ._errors import DataError, UsageError
from ._options import Missing, missing_words, settings
from ._progress import Watch

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    Path = str | os.PathLike[str]
    Evidence = Mapping[Any, Any] | Path

_QUIETLY = (None, "cpu", None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Inference:
    """What `infer` found. `result["Smoker"]` gives the probabilities by state or, of an assignment, the state."""

    marginals: NDArray[np.float64] | None = field(repr=False)
    """A row for each variable. Where the numbers of states differ, the shorter rows end in zeros."""
    assignment: NDArray[np.uint32] | None = field(repr=False)
    """Each variable's state by position, if the task was `map`."""
    log10_z: float | None
    """Exact, or an estimate. In a Bayesian network, Z is the probability of the evidence."""
    log10_weight: float | None
    """That of the assignment."""
    joint: NDArray[np.float64] | None = field(repr=False)
    """The joint table, with an axis for each variable of the query."""
    exact: bool
    exact_bytes: float | None
    """The `memory` that exact elimination needs, if an order was looked for and found."""
    log10_z_bounds: list[float] | None
    """The least and the most that `log10_z` can be, where the method knows."""
    standard_error: float | None
    """If particles gave or checked the answer: that of a typical probability or, for that task, of `log10_z`."""
    fixed_points: int = field(repr=False)
    """How many fixed points of belief propagation were weighed, where several starts were tried."""
    method: str
    converged: bool
    iterations: int
    updates: int
    residual: float
    residuals: list[float] = field(repr=False)
    """The greatest change of a message in each iteration."""
    device: str
    seconds: dict[str, float] = field(repr=False)
    _graph: _native.Graph = field(repr=False)
    _inner: _native.Inference = field(repr=False)

    @property
    def variables(self) -> list[str]:
        """The names, in the order of the rows."""
        return self._graph.variables()

    def __getitem__(self, variable: str | int) -> dict[str, float] | str:
        row, states = self._graph.find(str(variable))
        if self.assignment is not None:
            return states[int(self.assignment[row])]
        if self.marginals is None:
            raise UsageError("the task `logz` gives nothing for single variables")
        return dict(zip(states, self.marginals[row].tolist(), strict=False))

    # Otherwise Python would iterate by asking for the variables 0, 1 and so on.
    __iter__ = None

    def save(self, path: Path) -> None:
        """Writes the answer as .MAR, .csv or .parquet."""
        self._inner.save(path, _QUIETLY)

    def save_report(self, path: Path) -> None:
        """Writes one self-contained HTML page with the convergence curve."""
        self._inner.save_report(path)


class Graph:
    """A Bayesian network, Markov field or labelled graph, with its evidence and the messages of its last run.

    Make one with `read`, `from_edges` or `from_factors`. Variables and states that have no names go by their numbers.
    """

    def __init__(self, inner: _native.Graph) -> None:
        if not isinstance(inner, _native.Graph):
            raise TypeError("make a Graph with Graph.read, Graph.from_edges or Graph.from_factors")
        self._inner = inner

    @classmethod
    def read(
        cls,
        path: Path,
        *,
        nodes: Path | None = None,
        labels: Path | None = None,
        coupling: Path | float | None = None,
        encoding: str | None = None,
        missing: Missing | None = None,
        threads: int | None = None,
    ) -> Graph:
        """Reads a .uai, .bif, .xml or .fg file, or an edge list with its priors, known labels and shared matrix."""
        with Watch(threads, "cpu", False) as resources:
            return cls(_native.Graph.read((path, nodes, labels, coupling, encoding, missing_words(missing)), resources))

    @classmethod
    def from_edges(
        cls, edges: ArrayLike, *, coupling: ArrayLike = 0.5, priors: ArrayLike | None = None, states: int | None = None
    ) -> Graph:
        """A pairwise graph from a row of two node numbers for each edge. An edge that is listed twice counts twice.

        `coupling` is a Potts strength, a k×k matrix with a row for each state of an edge's first node, or such a matrix
        for each edge. `priors` has a row of k weights for each node. `states` is k, where neither of those tells.
        """
        import numpy as np

        ends, matrices = np.asarray(edges), np.asarray(coupling, dtype=np.float64)
        if ends.size and (ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu"):
            raise DataError(f"`edges` must be integers of the shape (edges, 2), not {ends.dtype} of {ends.shape}")
        if ends.size and not 0 <= ends.min() <= ends.max() < 2**31:
            raise DataError(f"`edges` holds nodes from {ends.min()} to {ends.max()}; number them from 0")
        if priors is None:
            count = states or (matrices.shape[-1] if matrices.ndim else 2)
            priors = np.ones((int(ends.max()) + 1 if ends.size else 0, count))
        rows = np.asarray(priors, dtype=np.float64)
        if rows.ndim != 2 or states not in (None, rows.shape[1]):
            raise DataError(f"`priors` must have the shape (nodes, {states or 'states'}), not {rows.shape}")
        count = rows.shape[1]
        if matrices.shape not in ((), (count, count), (len(ends), count, count)):
            shapes = f"{(count, count)} or {(len(ends), count, count)}"
            raise DataError(f"`coupling` must be a number or have the shape {shapes}, not {matrices.shape}")
        if matrices.ndim == 0:
            matrices = np.array(_native.Graph.potts(count, float(matrices)))
        return cls(_native.Graph.from_edges(count, rows.ravel(), ends.astype(np.uint32).ravel(), matrices.ravel()))

    @classmethod
    def from_factors(cls, states: Sequence[int], factors: Iterable[tuple[Sequence[int], ArrayLike]]) -> Graph:
        """Variables with these numbers of states, and factors: each a scope, and a table with its axes."""
        import numpy as np

        counts, flat = [int(count) for count in states], []
        if any(count < 1 for count in counts):
            raise DataError(f"every variable needs a state, but `states` holds {min(counts)}")
        for index, (scope, table) in enumerate(factors):
            if not all(0 <= variable < len(counts) for variable in scope):
                raise DataError(f"factor {index} is over {list(scope)}, but the variables are 0 to {len(counts) - 1}")
            entries, shape = np.asarray(table, dtype=np.float64), tuple(counts[variable] for variable in scope)
            if entries.ndim > 1 and entries.shape != shape:
                raise DataError(f"factor {index} has the shape {entries.shape}, but its variables have {shape} states")
            flat.append((list(scope), entries.ravel()))
        return cls(_native.Graph.from_factors(counts, flat))

    @property
    def variables(self) -> list[str]:
        """The names, in order."""
        return self._inner.variables()

    def states(self, variable: str | int) -> list[str]:
        """The names of a variable's states, in order."""
        return self._inner.find(str(variable))[1]

    def observe(self, evidence: Evidence) -> None:
        """Keeps evidence for all later runs, in place of any about the same variables.

        It is a file, or maps variables to a state, to a weight for each state, or to weights by state.
        """
        self._inner.observe(self._given(evidence), _QUIETLY)

    def forget(self, *variables: str | int) -> None:
        """Drops the evidence about these variables, or without any, about all."""
        self._inner.forget([str(variable) for variable in variables] or None)

    def _given(self, evidence: Evidence) -> Path | list[tuple[str, str | list[float]]]:
        if isinstance(evidence, str | os.PathLike):
            return evidence
        if _is_frame(evidence):
            raise UsageError("a frame holds a case in each row; give it to `infer` as `cases`")
        return [(str(variable), self._finding(variable, value)) for variable, value in evidence.items()]

    def _finding(self, variable: str | int, value: Any) -> str | list[float]:
        if isinstance(value, Mapping):
            weights, states = {str(state): float(own) for state, own in value.items()}, self.states(variable)
            if unknown := weights.keys() - states:
                raise UsageError(f"the variable `{variable}` has no state `{min(unknown)}`; its states are {states}")
            return [weights.get(state, 0.0) for state in states]
        if isinstance(value, str | numbers.Number) or not isinstance(value, Iterable):
            return str(value)
        return [float(weight) for weight in value]


def _rows(data: Any, encoding: str | None, missing: Missing | None) -> object:
    """A frame's numbered columns are variables' numbers."""
    if _tables.is_pandas(data):
        data = data.rename(columns=str)
    return _tables.stated(_tables.source(data), encoding, missing)


def _is_frame(evidence: object) -> bool:
    return _tables.has_names(evidence) and not (isinstance(evidence, Mapping) or _tables.is_pandas(evidence, "Series"))


def infer(
    model: Graph | Path,
    *,
    evidence: Any = None,
    cases: Any = None,
    query: str | Iterable[str | int] | None = None,
    joint: bool = False,
    task: Literal["marginals", "map", "logz"] = "marginals",
    method: str = "auto",
    damping: float | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    memory: int | str | None = None,
    chooser: Path | None = None,
    nodes: Path | None = None,
    labels: Path | None = None,
    coupling: Path | float | None = None,
    encoding: str | None = None,
    missing: Missing | None = None,
    out: Path | None = None,
    warm_start: bool = False,
    threads: int | None = None,
    device: str = "auto",
    progress: bool | None = None,
) -> Any:
    """Finds marginals, the most probable assignment or log Z. The keywords are the options of `paceline infer`.

    It gives an `Inference`; or `Cases`, for a frame or file as `cases` or a frame as `evidence`. Other `evidence` is as
    for `Graph.observe`, but holds for this run only. With `warm_start`, belief propagation continues from a `Graph`'s
    last messages, and so may stay at the last question's fixed point. A run that does not converge warns.
    """
    import numpy as np

    if not isinstance(model, Graph):
        model = Graph.read(
            model, nodes=nodes, labels=labels, coupling=coupling, encoding=encoding, missing=missing, threads=threads
        )
    elif any(own is not None for own in (nodes, labels, coupling)):
        raise UsageError("`nodes`, `labels` and `coupling` are for reading a file, and a Graph has its own")
    options = {"task": task, "method": method, "damping": damping, "tolerance": tolerance, "iterations": iterations}
    names = query if query is None or isinstance(query, str) else [str(variable) for variable in query]
    chosen = list(settings({**options, "memory": memory, "chooser": chooser, "query": names, "joint": joint}, "infer"))
    if cases is None and _is_frame(evidence):
        cases, evidence = evidence, None
    given = model._given({} if evidence is None else evidence)
    if cases is not None:
        with Watch(threads, device, progress) as resources:
            answered = model._inner.infer_cases(_rows(cases, encoding, missing), given, chosen, resources)
        answers = Cases(answered, model._inner)
        if out is not None:
            answers.save(out)
        return answers
    with Watch(threads, device, progress) as resources:
        inner = model._inner.infer(given, chosen, warm_start, resources)
    printed, found = json.loads(inner.json()), inner.arrays()
    found |= {
        key: printed[key] for key in ("method", "converged", "iterations", "updates", "residual", "device", "seconds")
    }
    found |= {key: printed[key] for key in ("exact", "exact_bytes", "log10_z_bounds", "standard_error", "fixed_points")}
    table = printed.get("joint")
    found["joint"] = table and np.reshape(table["probabilities"], [len(states) for states in table["states"]])
    sizes, flat = np.frombuffer(found.pop("sizes"), np.uint32), np.frombuffer(found.pop("marginals"))
    states, marginals = found.pop("assignment"), None
    if flat.size == sizes.sum():
        marginals = np.zeros((len(sizes), sizes.max(initial=0)))
        marginals[np.arange(marginals.shape[1]) < sizes[:, None]] = flat
    assignment = None if states is None else np.frombuffer(states, np.uint32)
    result = Inference(marginals=marginals, assignment=assignment, _graph=model._inner, _inner=inner, **found)
    if out is not None:
        result.save(out)
    return result
