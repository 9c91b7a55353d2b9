"""Models that XGBoost or LightGBM trained."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from typing import Any

from . import _native
from ._model import Model


def import_model(
    source: object,
    *,
    target: str | None = None,
    group: str | None = None,
    features: Iterable[str] | None = None,
    classes: Iterable[object] | None = None,
) -> Model:
    """A model that predicts what one of XGBoost or LightGBM does.

    `source` is the path or the bytes of XGBoost's JSON or LightGBM's text, or a booster or fitted estimator of either.
    `target` names the column that it predicts, and `group` a ranker's queries; `eval` needs those. `features` renames
    its features. `classes` gives the labels of the library's 0, 1 and so on, which by default are an estimator's own.
    """
    if isinstance(features, str) or isinstance(classes, str):
        raise TypeError("features and classes take a list of names, not one text")
    labels = getattr(source, "classes_", ()) if classes is None else classes
    names = [] if features is None else [str(name) for name in features]
    return Model._of(
        _native.Model.imported(_saved(source), target, group, names, [_spelled(label) for label in labels])
    )


def _saved(source: Any) -> str | os.PathLike[str] | bytes:
    if isinstance(source, str | os.PathLike):
        return source
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    library = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "lightgbm" in library:
        return str(getattr(source, "booster_", source).model_to_string()).encode()
    if "xgboost" not in library:
        raise TypeError(
            f"a {type(source).__name__} cannot be imported; give a model of XGBoost or LightGBM, or its file"
        )
    missing = getattr(source, "missing", None)
    if missing is not None and missing == missing:
        raise ValueError(f"XGBoost does not save missing={missing}; import get_booster(), and give such values as NaN")
    # Only an estimator's own save_model records that it predicts with its best round.
    with tempfile.TemporaryDirectory() as folder:
        source.save_model(path := os.path.join(folder, "model.json"))
        with open(path, "rb") as file:
            return file.read()


def _spelled(label: Any) -> str:
    """A label as the native half spells it."""
    label = label.item() if hasattr(label, "item") else label
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
