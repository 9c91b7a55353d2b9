"""Predictions as lazy Dask collections. No worker needs another, so a lost one costs only its own partitions."""

from __future__ import annotations

from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import Client, get_worker

from .. import _errors, _tables
from .._model import Model
from .._options import Missing
from ._rows import frame_of, paths_of


def predict(
    client: Client,
    model: Model,
    data: object,
    *,
    encoding: str | None = None,
    missing: Missing | None = None,
    device: str = "auto",
) -> Any:
    """A Dask series of each row's value or likeliest class, in the rows' order.

    For a frame it has the frame's index and partitions. For paths, each task thread gets an even share of the rows.
    Several quantiles or targets, or an interval, give a data frame with the model's `prediction_columns`.
    """
    is_series = model.classes is not None or len(model.prediction_columns) == 1
    return _apply(client, model, data, (encoding, missing), device, None if is_series else model.prediction_columns)


def predict_proba(
    client: Client,
    model: Model,
    data: object,
    *,
    encoding: str | None = None,
    missing: Missing | None = None,
    device: str = "auto",
) -> Any:
    """As `predict`, a Dask data frame with a column `probability_<label>` for each class."""
    if model.classes is None:
        raise _errors.UsageError(
            f"a model with the {model.loss} loss has no classes, and so no probabilities; use predict"
        )
    return _apply(client, model, data, (encoding, missing), device, [f"probability_{label}" for label in model.classes])


def _apply(
    client: Client,
    model: Model,
    data: object,
    text: tuple[str | None, Missing | None],
    device: str,
    columns: list[str] | None,
) -> Any:
    paths, types = paths_of(data), _shaped(model, bytearray(), columns, None)
    # As a node of the graph, the model travels to a worker once, and not with each partition.
    shared = delayed(model, traverse=False)
    if paths is None:
        frame = frame_of(data)
        types.index = frame._meta.index
        return frame.map_partitions(_of_partition, shared, device, columns, meta=types, enforce_metadata=False)
    shares = max(1, sum(client.nthreads().values()))
    tasks = [
        delayed(_of_share)(
            delayed(_tables.stated(paths, *text), traverse=False), (share, shares), shared, device, columns
        )
        for share in range(shares)
    ]
    return dd.from_delayed(tasks, meta=types, verify_meta=False)


def _of_partition(partition: Any, model: Model, device: str, columns: list[str] | None) -> Any:
    found = _relayed(lambda: model._predictions(partition, 1, device)) if len(partition) else bytearray()
    return _shaped(model, found, columns, partition.index)


def _of_share(paths: Any, share: tuple[int, int], model: Model, device: str, columns: list[str] | None) -> Any:
    return _shaped(model, _relayed(lambda: model._inner.predict_share(paths, share, (1, device, None))), columns, None)


def _relayed(compute: Any) -> Any:
    """Computes with warnings going to the client."""
    try:
        get_worker()
    except ValueError:
        return compute()
    from distributed import warn

    listening = _errors.relay.set(lambda message: warn(message, _errors.PacelineWarning))
    try:
        return compute()
    finally:
        _errors.relay.reset(listening)


def _shaped(model: Model, predictions: bytearray, columns: list[str] | None, index: Any) -> Any:
    if columns is None:
        return pd.Series(model._labelled(predictions), index=index, name="prediction")
    return pd.DataFrame(np.frombuffer(predictions).reshape(-1, len(columns)), index=index, columns=columns)
