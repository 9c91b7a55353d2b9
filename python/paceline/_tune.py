"""Tuning a Python function, or trials that the caller runs."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsFloat

from . import _native
from ._errors import DataError, UsageError
from ._options import settings
from ._progress import Watch

Path = str | os.PathLike[str]
Strategy = Literal["auto", "bayes", "genetic", "guided", "random"]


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
    beats_baseline: bool | None = None
    """Whether the best is better than the space's defaults by more than the noise, if repeats have shown."""


class Search:
    """A search whose caller runs the trials: any number at once, anywhere, and ending in any order.

        search = paceline.Search({"x": (-5.0, 5.0)}, budget=30)
        while (setting := search.ask()) is not None:
            search.tell(setting, measure(setting))

    The arguments are those of `tune`, but there is no budget unless one is given. With a `journal`, each result is on
    the disk when `tell` returns, and a new `Search` goes on from there. Any thread may call it.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | Path,
        budget: int | None = None,
        *,
        maximize: bool | None = None,
        constraints: str | Sequence[str] = (),
        strategy: Strategy = "auto",
        seed: int = 0,
        journal: Path | None = None,
        learn_from: Path | Sequence[Path] = (),
    ) -> None:
        chosen = _chosen(maximize, budget=budget, strategy=strategy, seed=seed, journal=journal, learn_from=learn_from)
        self._inner = _native.Search(_given(space, constraints), chosen)

    def ask(self) -> dict[str, Any] | None:
        """The next setting, which keeps away from the pending ones. None once the budget or the space is used up."""
        setting: dict[str, Any] | None = json.loads(self._inner.ask())
        return setting

    def tell(self, setting: Mapping[str, Any], value: SupportsFloat | BaseException | None) -> None:
        """Records the value of any setting in the space. None, an exception or NaN fails the trial."""
        if not isinstance(setting, Mapping):
            raise UsageError(f"`setting` must be a dict, as `ask` gives, not a {type(setting).__name__}")
        text = _dumped(dict(setting), "setting")
        if value is None:
            self._inner.fail(text, "it gave no value")
        elif isinstance(value, BaseException):
            self._inner.fail(text, f"it raised {type(value).__name__}: {value}")
        elif isinstance(value, SupportsFloat):
            self._inner.tell(text, float(value))
        else:
            raise UsageError(f"`value` must be a number, not a {type(value).__name__}")

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The settings that were asked for and not yet told."""
        return list(json.loads(self._inner.pending()))

    @property
    def trials(self) -> list[Trial]:
        """Those that were told, in that order."""
        return _trials(self._found())

    @property
    def best(self) -> Trial | None:
        """The best trial, once any has a value."""
        return _tuned(found).best if (found := self._found())["best"] else None

    def result(self) -> Tuned:
        """What the trials so far show, as `tune` gives it."""
        if not (found := self._found())["best"]:
            raise DataError("no trial has a value yet")
        return _tuned(found)

    def save_report(self, path: Path) -> None:
        """Writes one self-contained HTML page about the trials so far."""
        self._inner.answer().save_report(path)

    def _found(self) -> Any:
        return json.loads(self._inner.answer().json())


def tune(
    objective: Callable[[dict[str, Any]], SupportsFloat | None],
    space: Mapping[str, Any] | Path,
    budget: int = 30,
    *,
    maximize: bool | None = None,
    constraints: str | Sequence[str] = (),
    strategy: Strategy = "auto",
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

    given = _given(space, constraints)
    chosen = _chosen(
        maximize, budget=budget, strategy=strategy, seed=seed, repeats=repeats, journal=journal, learn_from=learn_from
    )
    if report is not None:
        _native.check_writable(report)
    with Watch(None, "cpu", progress) as resources:
        answer = _native.tune(measure, given, chosen, resources)
    if report is not None:
        answer.save_report(report)
    return _tuned(json.loads(answer.json()))


def _given(space: Mapping[str, Any] | Path, constraints: str | Sequence[str]) -> tuple[Path | None, str, list[str]]:
    return (
        None if isinstance(space, Mapping) else os.fspath(space),
        _as_json(space if isinstance(space, Mapping) else {}),
        [constraints] if isinstance(constraints, str) else list(constraints),
    )


def _chosen(maximize: bool | None, **options: object) -> list[tuple[str, str]]:
    goal = {} if maximize is None else {"maximize" if maximize else "minimize": "value"}
    return list(settings({**options, **goal}, "tune"))


def _trials(found: Any) -> list[Trial]:
    return [
        Trial(parameters=trial["parameters"], value=trial["value"], status=trial["status"], note=trial.get("note", ""))
        for trial in found["trials"]
    ]


def _tuned(found: Any) -> Tuned:
    return Tuned(
        best=Trial(parameters=found["best"]["parameters"], value=found["best"]["value"], status="ok"),
        trials=_trials(found),
        importance={effect["parameter"]: effect["importance"] for effect in found["effects"]},
        exhausted=found["exhausted"],
        beats_baseline=found["beats_baseline"],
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

    return _dumped({name: entry(values) for name, values in space.items()}, "space")


def _dumped(values: dict[str, Any], argument: str) -> str:
    try:
        # NumPy's arrays and numbers have `tolist`.
        return json.dumps(values, default=lambda value: value.tolist(), allow_nan=False)
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"`{argument}` can hold only finite numbers, texts and truth values: {error}") from None
