"""Training."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from . import _native, _tables
from ._errors import DataError, UsageError
from ._model import Model
from ._options import Options, settings
from ._progress import Watch
from ._summary import Summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ._model import Doubles

    Objective = Callable[[Doubles, Doubles], tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True, kw_only=True)
class Round:
    """What a callback is told: the round's number, from 1, and the watched metric's name and value after it."""

    number: int
    metric: str
    value: float


def train(
    data: object,
    target: str | ArrayLike,
    *,
    valid: object = None,
    callback: Callable[[Round], bool | None] | None = None,
    objective: Objective | None = None,
    threads: int | None = None,
    device: str = "auto",
    progress: bool | None = None,
    trace: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Trains a model. The options are the flags of `paceline train`, with `_` for `-`.

    Args:
        data: Paths, a data frame, anything with `__arrow_c_stream__`, a dict of columns or a two-dimensional array.
        target: The column to predict. For data in memory it may be the values, and so may `weight` and `offset`.
        valid: Rows to validate on. Where the target is given as values, the tuple `(data, target)`, and after them
            the weights and the offsets if those are values too.
        callback: Called after each round of trees. Returning True ends training and keeps the model so far.
        objective: A custom loss for boosting, `(targets, scores) -> (gradients, hessians)`.
        threads: By default, the CPUs that the process may use.
        device: `auto`, `cpu`, `cuda` or `rocm`.
        progress: Whether to draw a bar. By default, long jobs do in a terminal or a notebook.
        trace: A file for what each superstep cost.
    """
    for name, function in (("callback", callback), ("objective", objective)):
        if function is not None and not callable(function):
            raise TypeError(f"`{name}` must be a function, not {function!r}")
    functions = (None if callback is None else _told(callback), None if objective is None else _checked(objective))
    job = training(data, target, valid, options)
    with Watch(threads, device, progress) as resources:
        model, summary = _native.train(job, functions, resources, (trace, None))
    return Model._of(model, Summary._from_json(summary))


def training(data: object, target: object, valid: object, options: Mapping[str, object]) -> _native._Training:
    """The rows, the target's name and the options, as the native half takes them."""
    given: dict[str, Any] = {"target": target, **options}
    if target is None:
        raise UsageError("`target` is None; name the column to predict, or give its values")
    roles = [role for role in ("target", "weight", "offset") if not isinstance(given.get(role), str | None)]
    rows = _tables.source(data)
    names = None if isinstance(rows, list) else rows.names
    values = [given[role] for role in roles]
    added: list[str] = []
    for role in roles:
        label = getattr(given[role], "name", None)
        given[role] = _tables.unused_name(label if isinstance(label, str) and label else role, [*(names or ()), *added])
        added.append(given[role])
    rows = _joined(rows, added, values)
    valid_rows = None
    if valid is not None and roles:
        if not isinstance(valid, tuple) or len(valid) != 1 + len(roles):
            raise UsageError(f"`valid` must be the tuple (data, {', '.join(roles)}), since those were given as values")
        valid_rows = _joined(_tables.source(valid[0], names), added, list(valid[1:]))
    elif valid is not None:
        valid_rows = _tables.source(valid, names)
    target_name = given.pop("target")
    return rows, valid_rows, target_name, settings_for(_tables.coded_columns(data), target_name, given)


def settings_for(coded: list[str], target: str, options: Mapping[str, object]) -> list[tuple[str, str]]:
    """The options as the native half takes them, with the categories that only a frame's types reveal."""
    chosen = list(settings(options))
    return chosen + [("categorical", name) for name in coded if _is_feature(name, target, chosen)]


def _is_feature(column: str, target: str, chosen: list[tuple[str, str]]) -> bool:
    def names(*keywords: str) -> set[str]:
        return {text.strip().lower() for keyword, text in chosen if keyword in keywords}

    own, features = column.strip().lower(), names("features")
    has_other_role = own == target.strip().lower() or own in names("drop", "weight", "offset")
    return not has_other_role and (own in features or not features)


def _joined(rows: _native.Table | list[str], names: list[str], values: list[Any]) -> _native.Table | list[str]:
    if not names:
        return rows
    if isinstance(rows, list):
        raise UsageError(f"for files, name the column instead of giving the values of `{names[0]}`")
    return rows.with_columns([(name, _tables.column(name, own)) for name, own in zip(names, values, strict=True)])


def _told(callback: Callable[[Round], bool | None]) -> Callable[[int, str, float], object]:
    return lambda number, metric, value: callback(Round(number=number, metric=metric, value=value))


def _checked(objective: Objective) -> Callable[[bytearray, bytearray, int], tuple[Doubles, Doubles]]:
    import numpy as np

    def derive(targets: bytearray, raw_scores: bytearray, outputs: int) -> tuple[Doubles, Doubles]:
        scores = np.frombuffer(raw_scores).reshape((-1, outputs) if outputs > 1 else -1)
        found = objective(np.frombuffer(targets), scores)
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise TypeError(f"`objective` must return (gradients, hessians), not a {type(found).__name__}")
        gradients, hessians = (np.ascontiguousarray(own, dtype=np.float64) for own in found)
        for name, own in (("gradients", gradients), ("hessians", hessians)):
            if own.shape != scores.shape:
                raise DataError(f"`objective` gave {name} of the shape {own.shape} for scores of {scores.shape}")
        return gradients, hessians

    return derive
