"""Training and predicting on a Dask cluster, with the model that one machine would give.

model = paceline.dask.train(client, frame, target="fare_amount")
paceline.dask.predict(client, model, frame).compute()
"""

try:
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("paceline.dask needs Dask: pip install 'dask[dataframe,distributed]'") from error

from ._predict import predict, predict_proba
from ._train import train

__all__ = ["predict", "predict_proba", "train"]
