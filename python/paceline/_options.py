"""A job's options as keywords. The native half declares them, and a test keeps training's types in step."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _native
from ._errors import UsageError

if TYPE_CHECKING:
    from ._model import Model

Names = str | Sequence[str]
Missing = str | float | Sequence[str | float]

# The lists for which one number will do.
_NUMBERS = ("workers", "sizes", "predict", "peak_operations", "peak_bytes")


class Options(TypedDict, total=False):
    learner: Literal["boost", "forest", "elastic-net", "descent"] | None
    features: Names | None
    drop: Names | None
    categorical: Names | None
    missing: Missing | None
    encoding: str | None
    derive: Names | Mapping[str, str] | None
    where: str | None
    weight: object
    balance_classes: bool | None
    offset: object
    valid_where: str | None
    holdout: float | None
    folds: int | None
    group: object
    time: object
    out_of_fold: str | os.PathLike[str] | None
    metric: str | Callable[..., float] | None
    loss: str | None
    quantile: float | Sequence[float] | None
    interval: float | None
    ndcg_at: int | None
    huber_delta: float | None
    tweedie_power: float | None
    trees: int | None
    effort: Literal["quick", "normal", "best"] | None
    no_combine: bool | None
    depth: int | None
    leaves: int | None
    leaf_values: str | None
    learning_rate: float | None
    bins: int | None
    l1: float | None
    l2: float | None
    min_leaf_rows: int | None
    min_leaf_weight: float | None
    min_gain: float | None
    row_sample: float | None
    row_sample_rounds: int | None
    tree_column_sample: float | None
    column_sample: float | None
    patience: int | None
    monotone: Names | Mapping[str, str | int] | None
    interactions: str | Sequence[Names] | None
    alpha: float | None
    l1_ratio: float | None
    no_standardize: bool | None
    batch_rows: int | None
    momentum: float | None
    epochs: int | None
    tolerance: float | None
    tune: int | None
    tune_space: str | os.PathLike[str] | None
    tune_journal: str | os.PathLike[str] | None
    seed: int | None
    checkpoint: str | os.PathLike[str] | None
    resume: bool | None
    continue_from: "str | os.PathLike[str] | Model | None"


def settings(options: Mapping[str, object], job: str = "train") -> Iterator[tuple[str, str]]:
    """Each keyword with each of its values, as the command would be given them."""
    shapes = {keyword: shape for keyword, shape, _ in _native.declarations(job)}
    for keyword, value in options.items():
        if keyword not in shapes:
            import difflib

            advice = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(keyword, shapes, 1))
            raise TypeError(f"{job}() got an unexpected keyword argument {keyword!r}{advice}")
        if value is not None:
            yield from ((keyword, text) for text in _texts(keyword, shapes[keyword], value))


def missing_words(value: object) -> list[str] | None:
    """The words for a missing value. A list with none is not the default, so it keeps the empty one."""
    if value is None:
        return None
    words = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return [str(word) for word in words] or [""]


def _texts(keyword: str, shape: str, value: object) -> list[str]:
    if keyword == "missing":
        return missing_words(value) or []
    if shape == "switch":
        return [str(value).lower()]
    if isinstance(value, str):
        return value.split(",") if shape == "list" else [value]
    if keyword == "quantile" and isinstance(value, Iterable):
        return [",".join(map(str, value))]
    if keyword == "interactions" and isinstance(value, Iterable):
        return [names if isinstance(names, str) else ",".join(map(str, names)) for names in value]
    if shape == "one" or isinstance(value, os.PathLike) or (isinstance(value, Real) and keyword in _NUMBERS):
        return [_text(value)]
    if isinstance(value, Mapping) and keyword in ("select", "untuned"):
        return [f"{name}={wanted}" for name, wanted in value.items()]
    if isinstance(value, Mapping) and keyword == "derive":
        return [f"{name} = {expression}" for name, expression in value.items()]
    if isinstance(value, Mapping) and keyword == "monotone":
        return [f"{name}:{sign}" for name, sign in value.items() if sign != 0]
    if not isinstance(value, Iterable):
        raise UsageError(f"`{keyword}` takes text or a list of texts, not {value!r}")
    texts = [_text(entry) for entry in value]
    if keyword == "features" and not texts:
        raise UsageError("`features` is empty; name some, or leave it out to use all")
    return texts


def _text(value: object) -> str:
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
