"""How good a table of log-probabilities is, by image and class."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTED = 12


def _auc(scores: NDArray[Any], is_positive: NDArray[Any]) -> float:
    """The chance that a positive outscores a negative, with a tie counted as half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def measure(scores: NDArray[Any], labels: NDArray[Any]) -> dict[str, float | None]:
    """The AUC is each class's against the rest, averaged over the classes that occur. It takes two of them."""
    own, present = scores[np.arange(len(labels)), labels][:, None], np.unique(labels)
    # A tie goes to the earlier class, as it does in classifying.
    is_earlier = np.arange(scores.shape[1]) < labels[:, None]
    ahead = ((scores > own) | (scores == own) & is_earlier).sum(axis=1)
    auc = float(np.mean([_auc(scores[:, k], labels == k) for k in present])) if len(present) > 1 else None
    return {
        "accuracy": float(np.mean(ahead == 0)),
        "top5": float(np.mean(ahead < 5)),
        "auc": auc,
        "logloss": float(-own.mean(dtype=np.float64)),
    }


def mistakes(scores: NDArray[Any], labels: NDArray[Any], classes: list[str]) -> dict[str, list[dict[str, Any]]]:
    """The commonest confusions, and the classes with the lowest recall."""
    chosen, sizes = scores.argmax(axis=1), np.bincount(labels, minlength=len(classes))
    pairs, counts = np.unique(np.stack([labels, chosen], axis=1)[labels != chosen], axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_LISTED]
    recall = np.bincount(labels[labels == chosen], minlength=len(classes)) / np.maximum(sizes, 1)
    weakest = sorted(np.flatnonzero(sizes), key=lambda k: recall[k])[:_LISTED]
    return {
        "confusions": [
            {"class": classes[k], "taken_for": classes[other], "images": int(count), "share": float(count / sizes[k])}
            for (k, other), count in zip(pairs[commonest], counts[commonest], strict=True)
        ],
        "weakest": [{"class": classes[k], "recall": float(recall[k])} for k in weakest],
    }
