"""The scikit-learn estimators. A parameter that is None takes the default of `paceline train`.

They are dataclasses, since scikit-learn asks just what those give: an `__init__` that stores each keyword as it is.
"""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ._errors import UsageError
from ._fitting import Classifier, Doubles, Estimator, Regressor
from ._hooks import Round


@dataclass(kw_only=True, repr=False, eq=False)
class _Parameters(Estimator):
    categorical_features: Sequence[str] | Sequence[int] | Sequence[bool] | None = None
    group: str | int | None = None
    time: str | int | None = None
    out_of_fold: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    device: str = "auto"
    verbose: bool | None = None

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "progress": None if self.verbose is None else bool(self.verbose),
            "out_of_fold": self.out_of_fold,
        }
        for role, column in (("group", self.group), ("time", self.time)):
            options[role] = column if column is None or (role, column) == ("time", "none") else self._named([column])[0]
        options["features"] = [name for name in self._columns if name != options["group"]]
        return {**options, **super()._options()}


@dataclass(kw_only=True, repr=False, eq=False)
class _Trees(_Parameters):
    n_estimators: int | None = 100
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | None = None
    max_features: float | str | None = None
    max_bins: int | None = None
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = None
    folds: int | None = None
    random_state: int | np.random.RandomState | None = None

    _keywords: ClassVar[Mapping[str, str]] = {
        "n_estimators": "trees",
        "max_depth": "depth",
        "max_leaf_nodes": "leaves",
        "min_samples_leaf": "min_leaf_rows",
        "max_features": "column_sample",
        "max_bins": "bins",
        "monotonic_cst": "monotone",
        "folds": "folds",
    }

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        eval_set: object = None,
        groups: ArrayLike | None = None,
        callback: Callable[[Round], bool | None] | None = None,
    ) -> Self:
        """Trains. `eval_set` is `(X, y)` to validate on, and `callback` may end training by returning True.

        Rows with one value of `groups` stay on one side of every split.
        """
        held: dict[str, Any] = {} if eval_set is None else {"holdout": None}
        held |= {} if groups is None else {"group": np.asarray(groups)}
        self._fit(X, y, sample_weight, eval_set, callback=callback, **held)
        assert self.model_.summary is not None
        self.n_estimators_ = self.model_.summary.rounds
        return self

    @property
    def feature_importances_(self) -> Doubles:
        """Each column's share of the total gain."""
        check_is_fitted(self)
        return self._by_column(np.array(list((self.model_.importance or {}).values())))

    def _options(self) -> dict[str, Any]:
        options, columns = super()._options(), self.n_features_in_
        if self.max_features in ("sqrt", "log2"):
            count = math.sqrt(columns) if self.max_features == "sqrt" else math.log2(columns)
            options["column_sample"] = max(1, int(count)) / columns
        elif isinstance(self.max_features, numbers.Integral):
            options["column_sample"] = min(1.0, int(self.max_features) / columns)
        if isinstance(self.monotonic_cst, Mapping):
            options["monotone"] = dict(zip(self._named(self.monotonic_cst), self.monotonic_cst.values(), strict=True))
        elif self.monotonic_cst is not None:
            if len(self.monotonic_cst) != columns:
                raise UsageError(f"`monotonic_cst` has {len(self.monotonic_cst)} entries, but X has {columns} columns")
            options["monotone"] = dict(zip(self._columns, self.monotonic_cst, strict=True))
        return options


@dataclass(kw_only=True, repr=False, eq=False)
class _Boost(_Trees):
    learning_rate: float | None = None
    subsample: float | None = None
    l1_regularization: float | None = None
    l2_regularization: float | None = None
    n_iter_no_change: int | None = None
    validation_fraction: float | None = None
    metric: str | Callable[..., float] | None = None
    maximize: bool | None = None
    objective: Callable[[Doubles, Doubles], tuple[ArrayLike, ArrayLike]] | None = None

    _learner: ClassVar[str] = "boost"
    _keywords: ClassVar[Mapping[str, str]] = {
        **_Trees._keywords,
        "learning_rate": "learning_rate",
        "subsample": "row_sample",
        "l1_regularization": "l1",
        "l2_regularization": "l2",
        "n_iter_no_change": "patience",
        "validation_fraction": "holdout",
        "metric": "metric",
        "maximize": "maximize",
        "objective": "objective",
    }


@dataclass(kw_only=True, repr=False, eq=False)
class BoostRegressor(Regressor, _Boost):
    """Gradient-boosted trees for amounts. With `n_estimators=None`, validation finds the number of rounds."""

    loss: str = "squared"
    quantile: float | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None

    _keywords: ClassVar[Mapping[str, str]] = {
        **_Boost._keywords,
        **{name: name for name in ("loss", "quantile", "huber_delta", "tweedie_power")},
    }

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.loss, str) or self.loss.lower() in ("logistic", "softmax"):
            raise UsageError(f"`loss` must name a loss for amounts, not {self.loss!r}; a function goes in `objective`")
        return {**super()._options(), "loss": self.loss.removesuffix("_error")}


@dataclass(kw_only=True, repr=False, eq=False)
class BoostClassifier(Classifier, _Boost):
    """Gradient-boosted trees for classes. With `n_estimators=None`, validation finds the number of rounds."""

    class_weight: str | Mapping[Any, float] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(_Trees):
    bootstrap: bool = True
    max_samples: float | None = None

    _learner: ClassVar[str] = "forest"
    _keywords: ClassVar[Mapping[str, str]] = {**_Trees._keywords, "max_samples": "row_sample"}

    def _options(self) -> dict[str, Any]:
        share = self.max_samples
        if isinstance(share, numbers.Integral):
            share = min(1.0, int(share) / self._rows_fitted) if share > 0 else share
        if not self.bootstrap:
            share = 1.0 if share is None else share
        elif isinstance(share, numbers.Real) and 0 < share <= 1:
            # So many draws with replacement reach this share of the rows.
            share = None if share == 1 else -math.expm1(-share)
        return {**super()._options(), "row_sample": share}


@dataclass(kw_only=True, repr=False, eq=False)
class ForestRegressor(Regressor, _Forest):
    """A random forest for amounts."""


@dataclass(kw_only=True, repr=False, eq=False)
class ForestClassifier(Classifier, _Forest):
    """A random forest for classes."""

    class_weight: str | Mapping[Any, float] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(Regressor, _Parameters):
    l1_ratio: float = 0.5
    standardize: bool = False
    tol: float | None = None

    _learner: ClassVar[str] = "elastic-net"
    _keywords: ClassVar[Mapping[str, str]] = {"l1_ratio": "l1_ratio", "tol": "tolerance"}

    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None, *, eval_set: object = None) -> Self:
        """Trains. `eval_set` is `(X, y)`, on which `model_.summary.metrics` is then measured."""
        self._fit(X, y, sample_weight, eval_set, no_standardize=not self.standardize)
        return self

    @property
    def coef_(self) -> Doubles:
        """The values of `model_.coefficients`: one for each column of numbers, and more for categories and times."""
        check_is_fitted(self)
        return np.array(list((self.model_.coefficients or {}).values()))

    @property
    def intercept_(self) -> float | None:
        check_is_fitted(self)
        return self.model_.intercept


@dataclass(repr=False, eq=False)
class ElasticNet(_Linear):
    """Linear regression with L1 and L2 penalties, with the meanings that they have in scikit-learn."""

    alpha: float = 1.0

    _keywords: ClassVar[Mapping[str, str]] = {**_Linear._keywords, "alpha": "alpha"}


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(_Linear):
    """The elastic net, with `alpha_` chosen among `alphas_` by cross-validation over `cv` folds."""

    cv: int | None = None
    random_state: int | np.random.RandomState | None = None

    _least_rows: ClassVar[int] = 2
    _keywords: ClassVar[Mapping[str, str]] = {**_Linear._keywords, "cv": "folds"}

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        eval_set: object = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """As `ElasticNet.fit`. Rows with one value of `groups` stay in one fold."""
        grouped = {} if groups is None else {"group": np.asarray(groups)}
        self._fit(X, y, sample_weight, eval_set, no_standardize=not self.standardize, **grouped)
        summary = self.model_.summary
        assert summary is not None
        self.alpha_, self.alphas_ = summary.alpha, np.array([alpha for alpha, _ in summary.path])
        return self
