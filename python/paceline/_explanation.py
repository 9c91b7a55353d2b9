"""SHAP values in the form that the package shap plots."""

from __future__ import annotations

from typing import Any

from . import _native
from ._progress import Watch


def to_explanation(model: _native.Model, rows: _native._Data, threads: int | None) -> Any:
    """A category is coloured by its position among the levels, and labelled with its text."""
    import numpy as np

    try:
        import shap
    except ImportError as error:
        raise ImportError("an explanation needs the package shap: pip install shap") from error

    names, levels = model.features(), model.levels()
    with Watch(threads, "cpu", None) as resources:
        raw, scores = model.explain(rows, resources)
        features = np.frombuffer(model.feature_values(rows, resources)).reshape(-1, len(names))
    values = np.frombuffer(raw).reshape(-1, scores, len(names) + 1).transpose(0, 2, 1)
    if scores == 1:
        values = values[..., 0]
    shown = features.astype(object) if any(levels) else None
    for feature, texts in enumerate(levels):
        if shown is not None and texts is not None:
            codes = np.nan_to_num(features[:, feature], nan=len(texts)).astype(int)
            shown[:, feature] = np.array([*texts, "(missing)"], dtype=object)[codes]
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1],
        data=features,
        display_data=shown,
        feature_names=names,
        output_names=model.score_names(),
    )
