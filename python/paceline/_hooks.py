"""The caller's own functions, in the forms in which the native half calls them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._errors import DataError, UsageError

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


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """The keywords of `train` that are about functions."""

    callback: Callable[[Round], bool | None] | None = None
    objective: Objective | None = None
    maximize: bool | None = None

    def native(self, metric: object) -> tuple[object, object, object]:
        """The callback, the custom loss, and `metric` if that is a function."""
        for name, function in (("callback", self.callback), ("objective", self.objective)):
            if function is not None and not callable(function):
                raise TypeError(f"`{name}` must be a function, not {function!r}")
        if self.maximize is not None and not callable(metric):
            raise UsageError("`maximize` is for a `metric` that is a function")
        return (
            None if self.callback is None else wrap_callback(self.callback),
            None if self.objective is None else wrap_objective(self.objective),
            wrap_metric(metric, self.maximize) if callable(metric) else None,
        )


def wrap_callback(callback: Callable[[Round], bool | None]) -> Callable[[int, str, float], object]:
    return lambda number, metric, value: callback(Round(number=number, metric=metric, value=value))


def wrap_objective(objective: Objective) -> Callable[[bytearray, bytearray, int], tuple[Doubles, Doubles]]:
    import numpy as np

    def derive(targets: bytearray, raw_scores: bytearray, outputs: int) -> tuple[Doubles, Doubles]:
        scores = np.frombuffer(raw_scores).reshape((-1, outputs) if outputs > 1 else -1)
        found = objective(np.frombuffer(targets), scores)
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise TypeError(f"`objective` must return (gradients, hessians), not a {type(found).__name__}")
        gradients, hessians = (np.ascontiguousarray(values, dtype=np.float64) for values in found)
        for name, values in (("gradients", gradients), ("hessians", hessians)):
            if values.shape != scores.shape:
                raise DataError(f"`objective` gave {name} of the shape {values.shape} for scores of {scores.shape}")
        return gradients, hessians

    return derive


def wrap_metric(metric: Callable[..., float], maximize: bool | None) -> tuple[Callable[..., float], str, bool]:
    """The function, its name, and whether higher is better, which a name that ends in `_score` implies."""
    import numpy as np

    name = getattr(metric, "__name__", "")
    name = name if name.isidentifier() else "custom"

    def measure(targets: bytearray, raw: bytearray, columns: int, weights: bytearray | None) -> float:
        predictions = np.frombuffer(raw).reshape(-1, columns)
        given = np.frombuffer(targets), predictions[:, -1] if columns <= 2 else predictions
        if weights is None:
            return _number(metric(*given))
        try:
            inspect.signature(metric).bind(*given, sample_weight=None)
        except TypeError:
            raise UsageError("the rows have weights, so `metric` must take the keyword `sample_weight`") from None
        return _number(metric(*given, sample_weight=np.frombuffer(weights)))

    return measure, name, name.endswith("_score") if maximize is None else bool(maximize)


def _number(value: float | tuple[object, ...]) -> float:
    if isinstance(value, tuple):
        raise UsageError("`metric` must return a number alone; `maximize` says whether higher is better")
    return float(value)
