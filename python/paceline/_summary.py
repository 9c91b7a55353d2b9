"""What training found."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What training found, beside the model."""

    rows: int
    """The rows trained on."""
    metrics: dict[str, float]
    """On rows that the model has not seen, and empty if there were none."""
    measured_on: str | None
    """Those rows: validation, holdout, cross-validation or out-of-bag."""
    training_metrics: dict[str, float] | None = None
    """On the training rows, where no others were measured."""
    split: str | None = None
    """How the training rows were split for `metrics`, and why."""
    folds: tuple[dict[str, float], ...] = field(default=(), repr=False)
    """The metrics of each fold of a cross-validation."""
    metrics_spread: dict[str, float] | None = None
    """Their standard deviation over the folds."""
    metric: str | None = None
    """The name of the metric that was watched."""
    curve: list[float] = field(repr=False)
    """The watched metric after each round or epoch."""
    evaluation_curves: tuple[tuple[list[float], ...], ...] = field(default=(), repr=False)
    """For an estimator with several evaluation sets or metrics: for each set, each metric after each round."""
    rounds: int | None
    """The rounds or epochs that the model keeps."""
    alpha: float | None
    """The elastic net's penalty."""
    path: list[tuple[float, float | None]] = field(repr=False)
    """Each penalty that was tried, with its cross-validated loss."""
    device: str
    seconds: dict[str, float] = field(repr=False)
    """The `total`, and each phase."""
    tuned: dict[str, float] = field(default_factory=dict)
    """The options that `tune` chose, by keyword."""
    ranks: int
    """The workers, or cards, that shared the rows."""
    communication: dict[str, float]
    """The shares of their time that went on `exchanging`, and on `waiting` for the slowest."""

    @classmethod
    def _from_json(cls, text: str) -> Summary:
        """From what `paceline train --json` prints."""
        found = json.loads(text)
        best = found.get("tuning", {}).get("best") or {"parameters": {}}
        return cls(
            rows=found["rows"],
            metrics=_numbers(found["metrics"]),
            measured_on=found["metrics_on"],
            training_metrics=_numbers(found["training_metrics"]) if "training_metrics" in found else None,
            split=found.get("split"),
            folds=tuple(_numbers(fold) for fold in found.get("folds", [])),
            metrics_spread=_numbers(found["metrics_spread"]) if "metrics_spread" in found else None,
            metric=found.get("curve", {}).get("metric"),
            curve=_curve(found.get("curve", {})),
            evaluation_curves=tuple(tuple(map(_curve, curves)) for curves in found.get("evaluation_curves", [])),
            rounds=found.get("rounds"),
            alpha=found.get("alpha"),
            path=[(point["alpha"], point["validation_loss"]) for point in found.get("path", [])],
            device=found["device"],
            seconds=found["seconds"],
            tuned={name.replace("-", "_"): value for name, value in best["parameters"].items()},
            ranks=found.get("ranks", 1),
            communication=found.get("communication", {"exchanging": 0.0, "waiting": 0.0}),
        )


def _number(value: float | None) -> float:
    """JSON has null for a number that is undefined."""
    return math.nan if value is None else value


def _curve(curve: dict[str, list[float | None]]) -> list[float]:
    return [_number(value) for value in curve.get("values", [])]


def _numbers(values: dict[str, float | None]) -> dict[str, float]:
    return {name: _number(value) for name, value in values.items()}
