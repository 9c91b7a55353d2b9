"""The estimators under LightGBM's names, with its defaults: `import paceline.lightgbm as lgb`."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ._estimators import BoostClassifier, BoostRanker, BoostRegressor
from ._evaluation import EarlyStopping, LogEvaluation, RecordEvaluation, Results

__all__ = ["LGBMClassifier", "LGBMRanker", "LGBMRegressor", "early_stopping", "log_evaluation", "record_evaluation"]

_DEFAULTS = {"max_leaf_nodes": 31, "min_samples_leaf": 20, "l2_regularization": 0.0, "subsample_freq": 0}


class LGBMRegressor(BoostRegressor):
    """`BoostRegressor` with LightGBM's defaults."""

    _library_defaults = _DEFAULTS
    _drops_loose_features = True

    def _usual_metric(self, y: Any) -> str | None:
        loss = self._named_loss(self._losses) or self.loss
        return {"squared": "l2", "absolute": "l1", "quantile": "quantile"}.get(loss)


class LGBMClassifier(BoostClassifier):
    """`BoostClassifier` with LightGBM's defaults."""

    _library_defaults = _DEFAULTS
    _drops_loose_features = True

    def _usual_metric(self, y: Any) -> str | None:
        return "multi_logloss" if len(np.unique(y)) > 2 else "binary_logloss"


class LGBMRanker(BoostRanker):
    """`BoostRanker` with LightGBM's defaults."""

    _library_defaults = {**_DEFAULTS, "ndcg_at": (1, 2, 3, 4, 5)}
    _drops_loose_features = True


def early_stopping(
    stopping_rounds: int, first_metric_only: bool = False, verbose: bool = True, min_delta: float = 0.0
) -> EarlyStopping:
    """Stops after so many rounds without a gain. It always watches the first metric alone, and prints nothing."""
    return EarlyStopping(stopping_rounds=stopping_rounds, min_delta=min_delta)


def log_evaluation(period: int = 1) -> LogEvaluation:
    """Prints the watched metric after every `period` rounds."""
    return LogEvaluation(period)


def record_evaluation(eval_result: Results) -> RecordEvaluation:
    """Fills the dict with `evals_result_`."""
    return RecordEvaluation(eval_result)


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"{__name__} has no {name!r}, only the estimators; `paceline.train` takes a table as it is")
