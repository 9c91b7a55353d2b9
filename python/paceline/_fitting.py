"""scikit-learn's conventions, which every estimator shares."""

from __future__ import annotations

import numbers
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from . import _native, _sparse, _tables
from ._errors import DataError, UsageError, parameter_names, relay, warn
from ._evaluation import Evaluation, Labelled
from ._hooks import Hooks
from ._model import Model
from ._progress import Watch
from ._train import named_columns, names_for, run, training

Doubles = NDArray[np.float64]


class Estimator(BaseEstimator):
    """Fits `model_` through `train`."""

    _learner: ClassVar[str]
    _least_rows: ClassVar[int] = 1
    # The keyword of `train` for each parameter that is passed on as it is.
    _keywords: ClassVar[Mapping[str, str]]

    # The name under which a parameter was given, where that may be another library's.
    _spellings: Mapping[str, str] = {}

    categorical_features: Any
    verbose: int | None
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

    def explanation(self, X: object) -> Any:
        """The SHAP values of the model's features, as a `shap.Explanation` for the plots of the package shap."""
        rows = self._rows(X)
        return self.model_.explanation(rows, threads=self._threads())

    def _answer(self, X: object, asked: dict[str, Any]) -> NDArray[Any] | None:
        """What XGBoost's and LightGBM's keywords of `predict` ask for, unless that is the prediction."""
        check_is_fitted(self)
        rounds = self.model_.summary and self.model_.summary.rounds
        is_whole = asked.pop("num_iteration", None) in (None, -1, 0, rounds)
        if not is_whole or tuple(asked.pop("iteration_range", None) or (0, 0)) not in ((0, 0), (0, rounds)):
            raise UsageError(f"a model predicts with all its {rounds} rounds; for fewer, lower `n_estimators`")
        wants_scores = [asked.pop(name, False) for name in ("raw_score", "output_margin")]
        wants_contributions = asked.pop("pred_contrib", False)
        for name in asked:
            raise TypeError(f"predict() got an unexpected keyword argument {name!r}")
        if not wants_contributions and not any(wants_scores):
            return None
        values = self.shap_values(X)
        return values.reshape(len(values), -1) if wants_contributions else np.asarray(values.sum(axis=-1))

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

    def _fit(self, given: Labelled, evaluation: Evaluation, **more: Any) -> None:
        self.__dict__.pop("model_", None)
        if given.y is None:
            raise UsageError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        rows, names = self._checked(given.X, None)
        if rows.rows < self._least_rows:
            raise DataError(f"{type(self).__name__} needs at least {self._least_rows} rows, but n_samples={rows.rows}")
        self._columns, self._rows_fitted = rows.names, rows.rows
        self.n_features_in_ = len(self._columns)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

        targets = names_for(given.y if hasattr(given.y, "shape") else np.asarray(given.y), "target", self._columns)
        weight = None if given.weights is None else _tables.unused_name("weight", [*self._columns, *targets])
        query = None if given.queries is None else _tables.unused_name("query", [*self._columns, *targets])

        def joined(table: _native.Table, labelled: Labelled) -> _native.Table:
            y = self._targets(labelled.y, is_first=labelled is given)
            if len(y) != table.rows:
                raise DataError(f"X and y have inconsistent numbers of samples: {table.rows} and {len(y)}")
            columns = named_columns(targets, y)
            if weight is not None:
                columns.append((weight, _weights(1.0 if labelled.weights is None else labelled.weights, table.rows)))
            elif labelled.weights is not None:
                raise UsageError("`eval_set` can have weights only if `sample_weight` is given too")
            if query is not None:
                columns.append((query, _tables.column("qid", labelled.queries)))
            return table.with_columns(columns)

        data = joined(rows, given)
        sets = [joined(self._checked(own.X, self._columns)[0], own) for own in evaluation.sets]
        options = {"learner": self._learner, "features": self._columns, "weight": weight, **self._options(), **more}
        options["group"] = query or options["group"]
        categorical = [] if self.categorical_features is None else self._named(self.categorical_features)
        options["categorical"] = [*categorical, *_tables.coded_columns(given.X)]
        self.model_ = self._train(data, ",".join(targets), (evaluation, sets), options)

    def _train(
        self,
        data: _native.Table,
        target: str,
        measured: tuple[Evaluation, list[_native.Table]],
        options: dict[str, Any],
    ) -> Model:
        evaluation, sets = measured
        valid = sets[evaluation.validating] if sets else None
        curves = None if evaluation.has_one_curve() else (sets, [(own.own, own.cutoff) for own in evaluation.others])
        hooks = Hooks(**{name: options.pop(name, None) for name in ("callback", "objective", "maximize")})
        watch = Watch(self._threads(), self._device(), None if self.verbose is None else self.verbose > 0)
        renamed = {keyword: self._spellings.get(name, name) for name, keyword in self._keywords.items()}
        naming = parameter_names.set({"valid": "eval_set", **renamed})
        listening = relay.set((lambda _: None) if (self.verbose or 0) < 0 else relay.get())
        try:
            with training(data, target, valid, options) as job:
                return run(job, hooks.native(options.get("metric")), watch, evaluation=curves)
        finally:
            relay.reset(listening)
            parameter_names.reset(naming)

    def _checked(self, X: Any, columns: list[str] | None) -> tuple[_native.Table, list[str] | None]:
        """X as a table, and its own names if it has any. `columns` are those of the fit, if there was one."""
        is_sparse = _sparse.is_scipy(X)
        if not is_sparse and not _tables.is_lazy_frame(X):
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

    def _running(self) -> tuple[int | None, str]:
        """`n_jobs` and `device`, under whatever names they were given."""
        return self.n_jobs, self.device

    def _device(self) -> str:
        device = self._running()[1]
        return "cuda" if device == "gpu" else device

    def _threads(self) -> int | None:
        n_jobs = self._running()[0]
        if n_jobs is None or n_jobs == -1:
            return None
        if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
            raise UsageError(f"`n_jobs` must be None or a whole number other than 0, not {n_jobs!r}")
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return int(n_jobs if n_jobs > 0 else max(1, cpus + 1 + n_jobs))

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


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters(Estimator):
    categorical_features: Sequence[str] | Sequence[int] | Sequence[bool] | None = None
    group: str | int | None = None
    time: str | int | None = None
    out_of_fold: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    device: str = "auto"
    verbose: int | None = None

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"out_of_fold": self.out_of_fold}
        for role, column in (("group", self.group), ("time", self.time)):
            options[role] = column if column is None or (role, column) == ("time", "none") else self._named([column])[0]
        options["features"] = [name for name in self._columns if name != options["group"]]
        return {**options, **super()._options()}


class OfNumbers(Estimator):
    """An estimator whose targets and predictions are numbers."""

    def predict(self, X: object, **asked: Any) -> Doubles:
        """Each row's value. Several quantiles or targets have a column each."""
        if asked and (answer := self._answer(X, asked)) is not None:
            return answer
        rows = self._rows(X)
        return self.model_.predict(rows, threads=self._threads(), device=self._device())

    def _targets(self, y: ArrayLike, *, is_first: bool) -> NDArray[Any]:
        shape = np.asarray(y).shape
        are_several = self.__sklearn_tags__().target_tags.multi_output and len(shape) == 2 and shape[1] > 1
        columns = y if are_several else column_or_1d(y, warn=True)
        targets: NDArray[Any] = check_array(columns, ensure_2d=False, input_name="y")
        return targets.astype(np.float64) if targets.dtype.kind == "b" else targets


class Regressor(RegressorMixin, OfNumbers):
    def predict_interval(self, X: object) -> Doubles:
        """A row for each row, with the low and the high end of the interval that the parameter `interval` asked for."""
        rows = self._rows(X)
        return self.model_.predict_interval(rows, threads=self._threads(), device=self._device())

    def _options(self) -> dict[str, Any]:
        # Left to itself, `train` would take a target of two values for classes.
        return {"loss": "squared", **super()._options()}


class Classifier(ClassifierMixin, Estimator):
    class_weight: str | Mapping[Any, float] | None

    def predict_proba(self, X: object, **asked: Any) -> Doubles:
        """A row for each row, with a probability for each of `classes_`."""
        if asked and (answer := self._answer(X, asked)) is not None:
            return answer
        rows = self._rows(X)
        found = self.model_.predict_proba(rows, threads=self._threads(), device=self._device())
        if self._learned == list(range(len(self.classes_))):
            return found
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._learned] = found
        return probabilities

    def predict(self, X: object, **asked: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        if asked and (answer := self._answer(X, asked)) is not None:
            return answer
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
            self.classes_, self.n_classes_ = distinct, len(distinct)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in places]:
            raise DataError(f"`eval_set` has labels that y does not: {unknown[:5]}")
        return _storable(self.classes_)[[places[label] for label in distinct.tolist()]][codes]

    def _options(self) -> dict[str, Any]:
        loss = "logistic" if len(self.classes_) == 2 else "softmax"
        return {"loss": loss, "balance_classes": self.class_weight == "balanced", **super()._options()}

    def _fit(self, given: Labelled, evaluation: Evaluation, **more: Any) -> None:
        y = given.y
        if isinstance(self.class_weight, Mapping) and y is not None:
            labels, codes = np.unique(column_or_1d(y), return_inverse=True)
            if set(self.class_weight) - set(labels.tolist()) and set(labels.tolist()) - set(self.class_weight):
                raise UsageError(f"`class_weight` names {list(self.class_weight)}, but y has {labels.tolist()[:20]}")
            factors = np.array([self.class_weight.get(label, 1.0) for label in labels.tolist()])[codes]
            given = weighted(given, factors)
        elif not isinstance(self.class_weight, Mapping) and self.class_weight not in (None, "balanced"):
            raise UsageError(f"`class_weight` must be None, 'balanced' or a dict, not {self.class_weight!r}")
        super()._fit(given, evaluation, **more)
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


def weighted(rows: Labelled, factors: NDArray[Any]) -> Labelled:
    """The same rows, with their weights multiplied."""
    return replace(rows, weights=factors * _weights(1.0 if rows.weights is None else rows.weights, len(factors)))


def total_weight(rows: Labelled) -> float:
    count = len(np.asarray(rows.y))
    return count if rows.weights is None else float(_weights(rows.weights, count).sum())
