"""Boosted trees, forests and linear models, straight from Parquet files and data frames.

model = paceline.train("trips/*.parquet", target="fare_amount")
model.predict(frame)
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._cases import Cases
from ._errors import DataError, DeviceError, Error, FileError, FormatError, PacelineWarning, UsageError
from ._hooks import Round
from ._import import import_model
from ._infer import Graph, Inference, infer
from ._measuring import Answer, compare, forecast, forecast_inference, forecast_trace, scale
from ._model import Model, load
from ._native import __version__ as __version__
from ._network import Network
from ._summary import Summary
from ._train import train
from ._tune import Search, Trial, Tuned, tune

if TYPE_CHECKING:
    from ._estimators import BoostClassifier as BoostClassifier
    from ._estimators import BoostRanker as BoostRanker
    from ._estimators import BoostRegressor as BoostRegressor
    from ._estimators import ElasticNet as ElasticNet
    from ._estimators import ElasticNetCV as ElasticNetCV
    from ._estimators import ForestClassifier as ForestClassifier
    from ._estimators import ForestRegressor as ForestRegressor

# The estimators are left out, so that `import *` does not need scikit-learn.
__all__ = [
    "Answer",
    "Cases",
    "DataError",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "Graph",
    "Inference",
    "Model",
    "Network",
    "PacelineWarning",
    "Round",
    "Search",
    "Summary",
    "Trial",
    "Tuned",
    "UsageError",
    "compare",
    "forecast",
    "forecast_inference",
    "forecast_trace",
    "import_model",
    "infer",
    "load",
    "scale",
    "train",
    "tune",
]

_MODULES = (
    "dask",
    "lightgbm",
    "torch",
    "xgboost",
)
_ESTIMATORS = (
    "BoostClassifier",
    "BoostRanker",
    "BoostRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "ForestClassifier",
    "ForestRegressor",
)

# Pickles name a class by its module, so they must not hold the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> Any:
    """Imports scikit-learn or Dask, which take a second, only for those who use them."""
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'paceline' has no attribute {name!r}")
    try:
        from . import _estimators
    except ImportError as error:
        raise ImportError(f"paceline.{name} needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error
    for own in _ESTIMATORS:
        globals()[own] = getattr(_estimators, own)
        globals()[own].__module__ = __name__
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_ESTIMATORS, "__version__"})
