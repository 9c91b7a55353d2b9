"""Tuning a Python function."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsFloat

from . import _native
from ._errors import UsageError
from ._options import settings
from ._progress import Watch

Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One setting, and what it gave."""

    parameters: dict[str, Any]
    value: float | None
    status: str
    """ok, failed if the function raised or gave no finite number, or silent if it returned None."""
    note: str = ""
    """Why there is no value."""


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What a search found."""

    best: Trial
    trials: list[Trial] = field(repr=False)
    """In the order run."""
    importance: dict[str, float]
    """Each parameter's share of what explains how the trials rank."""
    exhausted: bool
    """Whether every setting was tried."""


def tune(
    objective: Callable[[dict[str, Any]], SupportsFloat | None],
    space: Mapping[str, Any] | Path,
    budget: int = 30,
    *,
    maximize: bool | None = None,
    constraints: str | Sequence[str] = (),
    strategy: Literal["auto", "bayes", "genetic", "guided", "random"] = "auto",
    seed: int = 0,
    repeats: int = 0,
    journal: Path | None = None,
    learn_from: Path | Sequence[Path] = (),
    report: Path | None = None,
    progress: bool | None = None,
) -> Tuned:
    """Finds the setting for which `objective`, given a dict of its parameters, is least.

    `space` is a TOML file, or maps each name to a list of values, a `range`, a pair `(low, high)`, or a dict with
    the keys that the file has: `low`, `high`, `step`, `log`, `values`, `ordered`, `when` and `default`. An exception
    fails its trial and the search goes on. If the function is noisy, `repeats` measures the finalists again. A
    `journal` that exists is resumed.
    """
    if not callable(objective):
        raise UsageError(f"`objective` must be a function, not a {type(objective).__name__}")

    def measure(setting: str) -> tuple[float | None, str | None]:
        try:
            value = objective(json.loads(setting))
            return (None if value is None else float(value)), None
        except Exception as error:
            return None, f"it raised {type(error).__name__}: {error}"

    given = (
        None if isinstance(space, Mapping) else os.fspath(space),
        _as_json(space if isinstance(space, Mapping) else {}),
        [constraints] if isinstance(constraints, str) else list(constraints),
    )
    options = {"budget": budget, "strategy": strategy, "seed": seed, "repeats": repeats, "journal": journal}
    goal = {} if maximize is None else {"maximize" if maximize else "minimize": "value"}
    chosen = list(settings({**options, **goal, "learn_from": learn_from}, "tune"))
    if report is not None:
        _native.check_writable(report)
    with Watch(None, "cpu", progress) as resources:
        answer = _native.tune(measure, given, chosen, resources)
    if report is not None:
        answer.save_report(report)
    found = json.loads(answer.json())
    return Tuned(
        best=Trial(parameters=found["best"]["parameters"], value=found["best"]["value"], status="ok"),
        trials=[
            Trial(parameters=own["parameters"], value=own["value"], status=own["status"], note=own.get("note", ""))
            for own in found["trials"]
        ],
        importance={own["parameter"]: own["importance"] for own in found["effects"]},
        exhausted=found["exhausted"],
    )


def _as_json(space: Mapping[str, Any]) -> str:
    def entry(values: Any) -> Any:
        if isinstance(values, range):
            return (
                {"low": min(values[0], values[-1]), "high": max(values[0], values[-1]), "step": abs(values.step)}
                if values
                else []
            )
        if isinstance(values, tuple) and len(values) == 2 and not any(isinstance(own, str | bool) for own in values):
            return {"low": values[0], "high": values[1]}
        return values

    try:
        # NumPy's arrays and numbers have `tolist`.
        return json.dumps(
            {name: entry(own) for name, own in space.items()}, default=lambda own: own.tolist(), allow_nan=False
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"`space` can hold only finite numbers, texts and truth values: {error}") from None
