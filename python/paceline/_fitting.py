"""scikit-learn's conventions, which every estimator shares."""

from __future__ import annotations

import numbers
import os
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from . import _native, _sparse, _tables
from ._errors import DataError, UsageError, parameter_names, warn
from ._model import Model
from ._train import train

Doubles = NDArray[np.float64]


class Estimator(BaseEstimator):
    """Fits `model_` through `train`."""

    _learner: ClassVar[str]
    _least_rows: ClassVar[int] = 1
    # The keyword of `train` for each parameter that is passed on as it is.
    _keywords: ClassVar[Mapping[str, str]]

    categorical_features: Any
    n_jobs: int | None
    device: str
    model_: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def shap_values(self, X: object) -> Doubles:
        """Exact SHAP values: a column for each of X's and a last for the base, which add up to the row's score.

        With more than two classes, the shape is (rows, classes, columns + 1).
        """
        rows = self._rows(X)
        values = self.model_.shap_values(rows, threads=self._threads())
        return np.concatenate([self._by_column(values[..., :-1]), values[..., -1:]], axis=-1)

    def _options(self) -> dict[str, Any]:
        """The keywords of `train` that the parameters stand for."""
        options = {keyword: getattr(self, name) for name, keyword in self._keywords.items()}
        seed = getattr(self, "random_state", None)
        if seed is not None:
            is_number = isinstance(seed, numbers.Integral)
            options["seed"] = seed if is_number else check_random_state(seed).randint(2**31 - 1)
        return options

    @abstractmethod
    def _targets(self, y: ArrayLike, *, is_first: bool) -> NDArray[Any]:
        """`y` as the model is to hold it."""

    def _fit(self, X: object, y: Any, sample_weight: ArrayLike | None, eval_set: Any = None, **more: Any) -> None:
        self.__dict__.pop("model_", None)
        if y is None:
            raise UsageError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        rows, names = self._checked(X, None)
        if rows.rows < self._least_rows:
            raise DataError(f"{type(self).__name__} needs at least {self._least_rows} rows, but n_samples={rows.rows}")
        self._columns, self._rows_fitted = rows.names, rows.rows
        self.n_features_in_ = len(self._columns)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

        label = getattr(y, "name", None)
        target = _tables.unused_name(label if isinstance(label, str) and label else "target", self._columns)
        weight = None if sample_weight is None else _tables.unused_name("weight", [*self._columns, target])

        def joined(table: _native.Table, targets: NDArray[Any], weights: Any) -> _native.Table:
            columns = [(target, _tables.column("y", targets))]
            if len(targets) != table.rows:
                raise DataError(f"X and y have inconsistent numbers of samples: {table.rows} and {len(targets)}")
            return table.with_columns(
                columns if weight is None else [*columns, (weight, _weights(weights, table.rows))]
            )

        data, valid = joined(rows, self._targets(y, is_first=True), sample_weight), None
        if eval_set is not None:
            valid_x, valid_y, *valid_weight = _one_set(eval_set)
            if valid_weight and weight is None:
                raise UsageError("`eval_set` can have weights only if `sample_weight` is given too")
            valid_rows = self._checked(valid_x, self._columns)[0]
            valid = joined(valid_rows, self._targets(valid_y, is_first=False), valid_weight[0] if valid_weight else 1.0)
        options = {"learner": self._learner, "features": self._columns, "weight": weight, **self._options(), **more}
        categorical = [] if self.categorical_features is None else self._named(self.categorical_features)
        options["categorical"] = [*categorical, *_tables.coded_columns(X)]
        renamed = {keyword: name for name, keyword in self._keywords.items()}
        token = parameter_names.set({"valid": "eval_set", **renamed})
        try:
            self.model_ = train(data, target, valid=valid, threads=self._threads(), device=self.device, **options)
        finally:
            parameter_names.reset(token)

    def _checked(self, X: Any, columns: list[str] | None) -> tuple[_native.Table, list[str] | None]:
        """X as a table, and its own names if it has any. `columns` are those of the fit, if there was one."""
        is_sparse = _sparse.is_scipy(X)
        if not is_sparse:
            _tables.refuse_unsupported(X)
        is_unnamed_frame = _tables.is_unnamed_frame(X)
        if _tables.has_names(X) and not is_sparse and not is_unnamed_frame and not _tables.is_pandas(X, "Series"):
            table = _tables.table(X)
            if columns is not None and not hasattr(self, "feature_names_in_"):
                warn(f"X has feature names, but {type(self).__name__} was fitted without feature names")
                self._check_width(len(table.names))
                return table.renamed(columns), None
            return table, table.names
        if is_sparse:
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        elif not is_unnamed_frame and not isinstance(X, np.ma.MaskedArray):
            if not _is_table_with_text(np.asarray(X)):
                X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        if columns is not None:
            self._check_width(np.shape(X)[-1])
            if hasattr(self, "feature_names_in_"):
                warn(f"X does not have valid feature names, but {type(self).__name__} was fitted with feature names")
        return _tables.table(X, columns), None

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            name = type(self).__name__
            raise DataError(f"X has {width} features, but {name} is expecting {self.n_features_in_} features as input")

    def _rows(self, X: Any) -> object:
        """X as the model takes it. What the model predicts fastest is handed over untouched."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        if hasattr(self, "feature_names_in_"):
            if _tables.is_pandas(X) and X.columns.tolist() == self._columns:
                return X
        elif type(X) is np.ndarray and X.dtype.kind in "fiu" and X.shape[1:] == (self.n_features_in_,):
            if self.model_._features == self._columns:
                return X
        return self._checked(X, self._columns)[0]

    def _threads(self) -> int | None:
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        if not isinstance(self.n_jobs, numbers.Integral) or self.n_jobs == 0:
            raise UsageError(f"`n_jobs` must be None or a whole number other than 0, not {self.n_jobs!r}")
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return int(self.n_jobs if self.n_jobs > 0 else max(1, cpus + 1 + self.n_jobs))

    def _named(self, columns: Any) -> list[str]:
        """Columns given by name, by position or as a mask."""
        columns = [columns] if isinstance(columns, str) else list(columns)
        if columns and all(isinstance(column, bool | np.bool_) for column in columns):
            self._check_width(len(columns))
            return [name for name, is_chosen in zip(self._columns, columns, strict=True) if is_chosen]
        for column in columns:
            if not isinstance(column, str) and column not in range(self.n_features_in_):
                raise UsageError(f"there is no column {column!r} among the {self.n_features_in_} of X")
        return [column if isinstance(column, str) else self._columns[column] for column in columns]

    def _by_column(self, by_feature: Doubles) -> Doubles:
        """Gives what belongs to the features generated from times to the columns that they come from."""
        places = {name.strip(): place for place, name in enumerate(self._columns)}
        totals = np.zeros((*by_feature.shape[:-1], len(self._columns)))
        for feature, sources in enumerate(self.model_._inner.sources()):
            for name in sources:
                totals[..., places[name]] += by_feature[..., feature] / len(sources)
        return totals


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: object) -> Doubles:
        """Each row's value."""
        rows = self._rows(X)
        return self.model_.predict(rows, threads=self._threads(), device=self.device)

    def _targets(self, y: ArrayLike, *, is_first: bool) -> NDArray[Any]:
        targets: NDArray[Any] = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y")
        return targets.astype(np.float64) if targets.dtype.kind == "b" else targets

    def _options(self) -> dict[str, Any]:
        # Left to itself, `train` would take a target of two values for classes.
        return {"loss": "squared", **super()._options()}


class Classifier(ClassifierMixin, Estimator):
    class_weight: str | Mapping[Any, float] | None

    def predict_proba(self, X: object) -> Doubles:
        """A row for each row, with a probability for each of `classes_`."""
        rows = self._rows(X)
        found = self.model_.predict_proba(rows, threads=self._threads(), device=self.device)
        if self._learned == list(range(len(self.classes_))):
            return found
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._learned] = found
        return probabilities

    def predict(self, X: object) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def _targets(self, y: ArrayLike, *, is_first: bool) -> NDArray[Any]:
        labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        distinct, codes = np.unique(labels, return_inverse=True)
        if is_first:
            if len(distinct) < 2:
                raise DataError(f"y has only one class, {distinct[0]!r}, so there is nothing to tell apart")
            self.classes_ = distinct
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in places]:
            raise DataError(f"`eval_set` has labels that y does not: {unknown[:5]}")
        return _storable(self.classes_)[[places[label] for label in distinct.tolist()]][codes]

    def _options(self) -> dict[str, Any]:
        loss = "logistic" if len(self.classes_) == 2 else "softmax"
        return {"loss": loss, "balance_classes": self.class_weight == "balanced", **super()._options()}

    def _fit(self, X: object, y: Any, sample_weight: ArrayLike | None, eval_set: Any = None, **more: Any) -> None:
        if isinstance(self.class_weight, Mapping) and y is not None:
            labels, codes = np.unique(column_or_1d(y), return_inverse=True)
            if set(self.class_weight) - set(labels.tolist()) and set(labels.tolist()) - set(self.class_weight):
                raise UsageError(f"`class_weight` names {list(self.class_weight)}, but y has {labels.tolist()[:20]}")
            factors = np.array([self.class_weight.get(label, 1.0) for label in labels.tolist()])[codes]
            sample_weight = factors * _weights(1.0 if sample_weight is None else sample_weight, len(codes))
        elif not isinstance(self.class_weight, Mapping) and self.class_weight not in (None, "balanced"):
            raise UsageError(f"`class_weight` must be None, 'balanced' or a dict, not {self.class_weight!r}")
        super()._fit(X, y, sample_weight, eval_set, **more)
        # The model lacks any class whose rows all weigh nothing.
        places = {label: place for place, label in enumerate(_storable(self.classes_).tolist())}
        self._learned = [places[label] for label in self.model_.classes or ()]


def _storable(classes: NDArray[Any]) -> NDArray[Any]:
    """The labels as a model file holds them: as numbers where a double is exact, and else as text."""
    labels = classes.tolist()
    if (
        all(isinstance(label, int | float) and abs(label) <= 2**53 for label in labels)
        and classes.dtype.kind not in "mM"
    ):
        return np.array(labels, dtype=np.float64)
    # A model's text has no spaces at its ends, so quotes keep those that a label has.
    texts = [str(label) for label in classes]
    return np.array([text if text == text.strip() else repr(text) for text in texts], dtype=object)


def _is_table_with_text(array: NDArray[Any]) -> bool:
    return array.ndim == 2 and array.dtype.kind in "OTUS" and any(isinstance(cell, str | bytes) for cell in array.flat)


def _weights(weights: Any, rows: int) -> Doubles:
    array = np.full(rows, weights, float) if isinstance(weights, numbers.Real) else np.asarray(weights, dtype=float)
    if array.shape != (rows,):
        raise DataError(f"`sample_weight` has the shape {array.shape}, but there are {rows} rows")
    if not array.any():
        raise DataError("`sample_weight` must contain at least one non-zero number, but every weight is zero")
    return np.ascontiguousarray(array)


def _one_set(eval_set: Any) -> tuple[Any, ...]:
    """XGBoost and LightGBM take a list of sets, so a list of one is accepted."""
    own = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
    if not isinstance(own, tuple) or len(own) not in (2, 3):
        raise UsageError("`eval_set` must be one tuple, (X, y) or (X, y, sample_weight)")
    return own
