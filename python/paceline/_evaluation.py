"""What a fit measures after each round: its evaluation sets, their metrics, and the callbacks that are told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._errors import UsageError
from ._hooks import Round
from ._summary import Summary
from ._translation import NamedMetric

Results = dict[str, dict[str, list[float]]]


@dataclass
class Labelled:
    """Rows with their targets."""

    X: Any
    y: Any
    weights: Any = None
    queries: Any = None
    name: str = ""


def evaluation_sets(eval_set: Any) -> list[Labelled]:
    """From one tuple, or a list of them."""
    sets = [] if eval_set is None else eval_set if isinstance(eval_set, list) else [eval_set]
    if not all(isinstance(own, tuple | list) and len(own) in (2, 3) for own in sets):
        raise UsageError("`eval_set` must be a tuple, (X, y) or (X, y, sample_weight), or a list of those")
    return [Labelled(*own) for own in sets]


@dataclass
class Evaluation:
    sets: list[Labelled] = field(default_factory=list)
    validating: int = -1
    """The place of the set on which early stopping chooses the rounds."""
    watched: NamedMetric | None = None
    """The metric that it chooses them by, if that was named."""
    others: list[NamedMetric] = field(default_factory=list)

    def has_one_curve(self) -> bool:
        """Whether validation gives all that is wanted."""
        return not self.sets or (len(self.sets) == 1 and not self.others)

    def results(self, summary: Summary) -> Results:
        """Each set's curves by name."""
        metrics = [*self.others, self.watched or NamedMetric(summary.metric or "", "")]
        curves = [(summary.curve,)] if self.has_one_curve() else summary.evaluation_curves
        return {
            own.name: {metric.name: [*map(metric.shown, values)] for metric, values in zip(metrics, each, strict=True)}
            for own, each in zip(self.sets, curves, strict=False)
        }


@dataclass(frozen=True, kw_only=True)
class EarlyStopping:
    """Stands for `n_iter_no_change` in a list of callbacks."""

    stopping_rounds: int
    min_delta: float = 0.0


@dataclass(frozen=True)
class LogEvaluation:
    """Prints the watched metric after every so many rounds; never if that is 0."""

    period: int = 1


@dataclass(frozen=True)
class RecordEvaluation:
    """Fills a dict with `evals_result_` once the fit has ended."""

    eval_result: Results


@dataclass
class Callbacks:
    """What some callbacks ask for. They are known by their attributes, so LightGBM's and XGBoost's own will do too."""

    patience: int | None = None
    period: int = 0
    records: list[Results] = field(default_factory=list)

    @classmethod
    def of(cls, callbacks: Iterable[Any]) -> Callbacks:
        asked = cls()
        for callback in callbacks:
            rounds = getattr(callback, "stopping_rounds", None) or getattr(callback, "rounds", None)
            if rounds is not None:
                for name in ("min_delta", "_min_delta", "metric_name", "data"):
                    if getattr(callback, name, None):
                        raise UsageError(
                            f"Paceline cannot honour an early stopping's `{name.lstrip('_')}`: it watches the last "
                            "of `eval_set`, by `metric`, for any gain"
                        )
                asked.patience = rounds
            elif hasattr(callback, "period"):
                asked.period = callback.period
            elif hasattr(callback, "eval_result"):
                asked.records.append(callback.eval_result)
            else:
                raise UsageError(
                    f"Paceline cannot honour {callback!r} in `callbacks`: they may stop early, log or record; "
                    "`fit(callback=...)` takes a function of your own"
                )
        return asked

    def around(self, callback: Callable[[Round], bool | None] | None, evaluation: Evaluation) -> Any:
        """The caller's own `callback`, after any printing."""
        if self.period <= 0 or not evaluation.sets:
            return callback

        def log(round: Round) -> bool | None:
            metric = evaluation.watched or NamedMetric(round.metric, "")
            if round.number % self.period == 0:
                rows = evaluation.sets[evaluation.validating].name
                print(f"[{round.number}]\t{rows}'s {metric.name}: {metric.shown(round.value):g}")
            return None if callback is None else callback(round)

        return log


def one_for_each(name: str, values: Sequence[Any], sets: list[Labelled]) -> Iterable[tuple[Labelled, Any]]:
    if len(values) != len(sets):
        raise UsageError(f"`{name}` has {len(values)} entries, but there are {len(sets)} evaluation sets")
    return zip(sets, values, strict=True)
