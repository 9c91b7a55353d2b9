"""Training."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack

from . import _native, _tables
from ._errors import DataError, UsageError
from ._hooks import Hooks, Round
from ._model import Model
from ._options import Options, settings
from ._progress import Watch
from ._summary import Summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ._hooks import Objective


def train(
    data: object,
    target: str | Sequence[str] | ArrayLike,
    *,
    valid: object = None,
    callback: Callable[[Round], bool | None] | None = None,
    objective: Objective | None = None,
    maximize: bool | None = None,
    threads: int | None = None,
    device: str = "auto",
    progress: bool | None = None,
    trace: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Trains a model. The options are the flags of `paceline train`, with `_` for `-`.

    Args:
        data: Paths, a data frame, anything with `__arrow_c_stream__`, a dict of columns or a two-dimensional array.
        target: The column to predict, or a list of several. For data in memory it may be the values, and so may
            `weight`, `offset`, `group` and `time`.
        valid: Rows to validate on. Where the target is given as values, the tuple `(data, target)`, and after them
            the weights and the offsets if those are values too.
        callback: Called after each round of trees. Returning True ends training and keeps the model so far.
        objective: A custom loss for boosting, `(targets, scores) -> (gradients, hessians)`.
        maximize: Whether higher is better for a `metric` that is a function, `(targets, predictions) -> float`.
            By default it is if the function's name ends in `_score`.
        threads: By default, the CPUs that the process may use.
        device: `auto`, `cpu`, `cuda` or `rocm`.
        progress: Whether to draw a bar. By default, long jobs do in a terminal or a notebook.
        trace: A file for what each superstep cost.
    """
    hooks = Hooks(callback=callback, objective=objective, maximize=maximize)
    with training(data, target, valid, options) as job:
        return run(job, hooks.native(options.get("metric")), Watch(threads, device, progress), trace)


def run(
    job: _native._Training,
    functions: Any,
    watch: Watch,
    trace: str | os.PathLike[str] | None = None,
    evaluation: tuple[Sequence[_native.Table], Sequence[tuple[str, int | None]]] | None = None,
) -> Model:
    """`evaluation` has the sets that get curves of their own, and their further metrics, each with its cutoff."""
    with watch as resources:
        model, summary = _native.train(job, functions, resources, (trace, None), evaluation)
    return Model._of(model, Summary._from_json(summary))


@contextmanager
def training(data: object, target: object, valid: object, options: Mapping[str, object]) -> Iterator[_native._Training]:
    """The rows, the target's name and the options, as the native half takes them."""
    given: dict[str, Any] = {"target": target, **options}
    if target is None:
        raise UsageError("`target` is None; name the column to predict, or give its values")
    rows = _tables.source(data)
    if _names_columns(target, rows):
        given["target"] = ",".join(given["target"])
    roles = [role for role in ("target", "weight", "offset") if not isinstance(given.get(role), str | None)]
    names = None if isinstance(rows, list) else rows.names
    # A group or a time is of use only on the training rows.
    ordering = [role for role in ("group", "time") if not isinstance(given.get(role), str | None)]
    values = [given[role] for role in roles + ordering]
    added: list[list[str]] = []
    for role in roles + ordering:
        added.append(names_for(given[role], role, [*(names or ()), *(name for own in added for name in own)]))
        given[role] = ",".join(added[-1])
    rows = _joined(rows, added, values)
    valid_rows = None
    if valid is not None and roles:
        if not isinstance(valid, tuple) or len(valid) != 1 + len(roles):
            raise UsageError(f"`valid` must be the tuple (data, {', '.join(roles)}), since those were given as values")
        valid_rows = _joined(_tables.source(valid[0], names), added[: len(roles)], list(valid[1:]))
    elif valid is not None:
        valid_rows = _tables.source(valid, names)
    target_name = given.pop("target")
    if callable(given.get("metric")):
        del given["metric"]
    # A model that is continued has its own recipe, which says what is a category.
    coded = _tables.coded_columns(data) if given.get("continue_from") is None else []
    earlier = given.pop("continue_from") if isinstance(given.get("continue_from"), Model) else None
    chosen = settings_for(coded, target_name, given)
    chosen += [("drop", given[role]) for role in ordering if role == "time"]
    if getattr(getattr(target, "dtype", None), "name", None) == "category":
        chosen.append(("categorical", target_name))
    if earlier is None:
        yield rows, valid_rows, target_name, chosen
        return
    with tempfile.TemporaryDirectory() as folder:
        earlier.save(path := os.path.join(folder, "model.json"))
        yield rows, valid_rows, target_name, [*chosen, ("continue_from", path)]


def settings_for(coded: list[str], target: str, options: Mapping[str, object]) -> list[tuple[str, str]]:
    """The options as the native half takes them, with the categories that only a frame's types reveal."""
    chosen = list(settings(options))
    return chosen + [("categorical", name) for name in coded if _is_learned(name, target, chosen)]


def _is_learned(column: str, target: str, chosen: list[tuple[str, str]]) -> bool:
    def names(*keywords: str) -> set[str]:
        return {text.strip().lower() for keyword, text in chosen if keyword in keywords}

    own, features = column.strip().lower(), names("features")
    is_feature = own not in names("drop", "weight", "offset", "group") and (own in features or not features)
    return is_feature or own == target.strip().lower()


def _names_columns(target: object, rows: _native.Table | list[str]) -> bool:
    """Whether it is a list of columns' names. A list with a text for each row is their labels."""
    if not isinstance(target, list | tuple) or not target or not all(isinstance(name, str) for name in target):
        return False
    return (
        len(set(target)) == len(target)
        if isinstance(rows, list)
        else len(target) != rows.rows and target[0] in rows.names
    )


def names_for(values: Any, role: str, taken: Sequence[str]) -> list[str]:
    """A name that is not taken for each column of the values of a role. Only a target may have several."""
    shape: Sequence[int] = getattr(values, "shape", ())
    if role == "target" and len(shape) == 2 and shape[1] > 1:
        labels = list(getattr(values, "columns", range(shape[1])))
        wanted = [label if isinstance(label, str) and label else f"target{at}" for at, label in enumerate(labels)]
    else:
        label = getattr(values, "name", None)
        wanted = [label if isinstance(label, str) and label else role]
    names: list[str] = []
    for name in wanted:
        names.append(_tables.unused_name(name, [*taken, *names]))
    return names


def named_columns(names: list[str], values: Any) -> list[tuple[str, Any]]:
    """The columns of the values, under the names that `names_for` gave."""
    if len(names) == 1:
        return [(names[0], _tables.column(names[0], values))]
    import numpy as np

    matrix = np.asarray(values)
    if matrix.shape[1:] != (len(names),):
        raise DataError(f"there are {len(names)} targets, but these have the shape {matrix.shape}")
    return [(name, _tables.column(name, column)) for name, column in zip(names, matrix.T, strict=True)]


def _joined(rows: _native.Table | list[str], names: list[list[str]], values: list[Any]) -> _native.Table | list[str]:
    if not names:
        return rows
    if isinstance(rows, list):
        raise UsageError(f"for files, name the column instead of giving the values of `{names[0][0]}`")
    return rows.with_columns([column for pair in zip(names, values, strict=True) for column in named_columns(*pair)])
