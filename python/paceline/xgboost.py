"""The estimators under XGBoost's names, with its defaults: `import paceline.xgboost as xgb`."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ._estimators import BoostClassifier, BoostRanker, BoostRegressor

__all__ = ["XGBClassifier", "XGBRanker", "XGBRegressor"]

_DEFAULTS = {"max_depth": 6, "learning_rate": 0.3, "min_samples_leaf": 1, "min_leaf_weight": 1, "l2_regularization": 1}
_SET_NAMES = ("validation_{}", "validation_{}")


class XGBRegressor(BoostRegressor):
    """`BoostRegressor` with XGBoost's defaults."""

    _library_defaults = _DEFAULTS
    _set_names = _SET_NAMES


class XGBClassifier(BoostClassifier):
    """`BoostClassifier` with XGBoost's defaults."""

    _library_defaults = _DEFAULTS
    _set_names = _SET_NAMES

    def _usual_metric(self, y: Any) -> str | None:
        return "mlogloss" if len(np.unique(y)) > 2 else "logloss"


class XGBRanker(BoostRanker):
    """`BoostRanker` with XGBoost's defaults."""

    _library_defaults = _DEFAULTS
    _set_names = _SET_NAMES


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"{__name__} has no {name!r}, only the estimators; `paceline.train` takes a table as it is")
