"""The scikit-learn estimators. A parameter that is None takes the default of `paceline train`.

They are dataclasses, since scikit-learn asks just what those give: an `__init__` that stores each keyword as it is.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._errors import DataError, UsageError
from ._evaluation import Evaluation, Labelled, evaluation_sets, one_for_each
from ._fitting import Classifier, Doubles, OfNumbers, Parameters, Regressor, total_weight, weighted
from ._peer_parameters import with_peers_names
from ._translation import NamedMetric
from ._tree_estimators import Boost, Trees


@with_peers_names
@dataclass(kw_only=True, repr=False, eq=False)
class BoostRegressor(Regressor, Boost):
    """Gradient-boosted trees for amounts. With `n_estimators=None`, validation finds the number of rounds."""

    loss: str = "squared"
    quantile: float | Sequence[float] | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None
    interval: float | None = None

    _losses: ClassVar[Sequence[str]] = ("squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie")
    _keywords: ClassVar[Mapping[str, str]] = {
        **Boost._keywords,
        **{name: name for name in ("loss", "quantile", "huber_delta", "tweedie_power", "interval")},
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.loss, str) or self.loss.lower() in ("logistic", "softmax", "rank"):
            raise UsageError(f"`loss` must name a loss for amounts, not {self.loss!r}; a function goes in `objective`")
        named = self._named_loss(self._losses)
        loss = self.loss.removesuffix("_error")
        if named is not None and loss not in ("squared", named):
            raise UsageError(f"`objective={self.objective!r}` and `loss={self.loss!r}` disagree; give only one")
        if named is None and loss == "squared" and np.asarray(self.quantile).size > 1:
            loss = "quantile"
        options = {**super()._options(), "loss": named or loss}
        # LightGBM has one name, and one default, for the parameters of both.
        keyword = {"huber": "huber_delta", "quantile": "quantile"}.get(str(self.objective))
        if keyword is not None and options[keyword] is None:
            options[keyword] = getattr(self, "alpha", None) or 0.9
        return options


@with_peers_names
@dataclass(kw_only=True, repr=False, eq=False)
class BoostClassifier(Classifier, Boost):
    """Gradient-boosted trees for classes. With `n_estimators=None`, validation finds the number of rounds."""

    class_weight: str | Mapping[Any, float] | None = None
    scale_pos_weight: float | None = None

    def _fit(self, given: Labelled, evaluation: Evaluation, **more: Any) -> None:
        if self.scale_pos_weight not in (None, 1) and given.y is not None:
            labels, codes = np.unique(column_or_1d(given.y), return_inverse=True)
            if len(labels) > 2 or self.class_weight == "balanced":
                raise UsageError(
                    "`scale_pos_weight` needs two classes that are not balanced already; use `class_weight`"
                )
            given = weighted(given, np.array([1.0, self.scale_pos_weight])[codes])
        super()._fit(given, evaluation, **more)

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        if getattr(self, "num_class", None) not in (None, self.n_classes_, 1 if self.n_classes_ == 2 else None):
            raise DataError(f"`num_class` is {vars(self)['num_class']}, but y has {self.n_classes_} classes")
        return {**options, "loss": self._named_loss((options["loss"], "softmax")) or options["loss"]}


@with_peers_names
@dataclass(kw_only=True, repr=False, eq=False)
class BoostRanker(OfNumbers, Boost):
    """LambdaMART: boosted trees whose scores order each query's rows by their relevance, which is `y`.

    `fit` takes the queries as `qid`, a value for each row, or as `group`, the sizes of runs of rows; and those of the
    evaluation sets as the lists `eval_qid` or `eval_group`. Else the parameter `group` names their column of X.
    """

    ndcg_at: int | Sequence[int] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _take_groups(
        self, rows: Labelled, evaluation: Evaluation, groups: ArrayLike | None, named: dict[str, Any]
    ) -> dict[str, Any]:
        ways = {"groups": groups, **{name: named.pop(name, None) for name in ("qid", "group")}}
        given = [(name, values) for name, values in ways.items() if values is not None]
        if not given and self.group is None and "qid" in getattr(rows.X, "columns", ()):
            self.group = "qid"
        if len(given) + (self.group is not None) != 1:
            raise UsageError("give the queries once: as `group` or `qid` in fit, or as the parameter `group`")
        for name, values in given:
            _set_queries(rows, name, values)
            keyword = "eval_qid" if "eval_qid" in named else "eval_group"
            for own, queries in one_for_each(keyword, named.pop(keyword, ()), evaluation.sets):
                _set_queries(own, keyword, queries)
        return {"loss": self._named_loss(("rank",)) or "rank", "ndcg_at": self._cut_metrics(evaluation)}

    def _cut_metrics(self, evaluation: Evaluation) -> int | None:
        """Gives the evaluation an NDCG for each of `ndcg_at`, and returns the cutoff of the one that is watched."""
        watched = evaluation.watched or NamedMetric.of("ndcg")
        if self.ndcg_at is not None and watched.name == "ndcg":
            watched, *others = (NamedMetric.of(f"ndcg@{cutoff}") for cutoff in np.ravel(self.ndcg_at))
            evaluation.watched, evaluation.others = watched, [*evaluation.others, *others]
        elif self.ndcg_at is not None and watched.cutoff is not None:
            raise UsageError(f"the metric {watched.name!r} has its own cutoff, so leave `ndcg_at` out")
        return watched.cutoff


def _set_queries(rows: Labelled, keyword: str, values: ArrayLike) -> None:
    """Sizes become a number for each row. So do weights, if there is one for each query, as XGBoost has them."""
    queries, count = np.asarray(values), len(rows.y)
    if keyword.endswith("group"):
        if queries.dtype.kind not in "iuf" or (queries < 0).any() or (queries % 1).any() or queries.sum() != count:
            raise DataError(
                f"`{keyword}` must be sizes that add up to the {count} rows; `qid` takes a value for each row"
            )
        queries = np.repeat(np.arange(len(queries)), queries.astype(int))
    if queries.shape != (count,):
        raise DataError(f"`{keyword}` has the shape {queries.shape}, but there are {count} rows")
    rows.queries = queries
    if np.ndim(rows.weights) == 1 and len(rows.weights) != count:
        runs = np.cumsum([0, *(queries[1:] != queries[:-1])])
        rows.weights = np.asarray(rows.weights)[runs] if len(rows.weights) == runs[-1] + 1 else rows.weights


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(Trees):
    bootstrap: bool = True
    max_samples: float | None = None
    min_weight_fraction_leaf: float | None = None

    _learner: ClassVar[str] = "forest"
    _keywords: ClassVar[Mapping[str, str]] = {**Trees._keywords, "max_samples": "row_sample"}

    def _fit(self, given: Labelled, evaluation: Evaluation, **more: Any) -> None:
        if self.min_weight_fraction_leaf and given.y is not None:
            least = self.min_weight_fraction_leaf * total_weight(given)
            more["min_leaf_weight"] = max(least, self.min_leaf_weight or 0)
        super()._fit(given, evaluation, **more)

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


@with_peers_names
@dataclass(kw_only=True, repr=False, eq=False)
class ForestRegressor(Regressor, _Forest):
    """A random forest for amounts."""

    interval: float | None = None

    _keywords: ClassVar[Mapping[str, str]] = {**_Forest._keywords, "interval": "interval"}


@with_peers_names
@dataclass(kw_only=True, repr=False, eq=False)
class ForestClassifier(Classifier, _Forest):
    """A random forest for classes."""

    class_weight: str | Mapping[Any, float] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(Regressor, Parameters):
    l1_ratio: float = 0.5
    standardize: bool = False
    tol: float | None = None
    interval: float | None = None

    _learner: ClassVar[str] = "elastic-net"
    _keywords: ClassVar[Mapping[str, str]] = {"l1_ratio": "l1_ratio", "tol": "tolerance", "interval": "interval"}

    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None, *, eval_set: object = None) -> Self:
        """Trains. `eval_set` is `(X, y)`, on which `model_.summary.metrics` is then measured."""
        self._fit_linear(Labelled(X, y, sample_weight), eval_set)
        return self

    def _fit_linear(self, rows: Labelled, eval_set: object, **more: Any) -> None:
        if len(sets := evaluation_sets(eval_set)) > 1:
            raise UsageError("a linear model has no rounds to follow, so `eval_set` must be one tuple")
        self._fit(rows, Evaluation(sets=sets), no_standardize=not self.standardize, **more)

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
        self._fit_linear(Labelled(X, y, sample_weight), eval_set, **grouped)
        summary = self.model_.summary
        assert summary is not None
        self.alpha_, self.alphas_ = summary.alpha, np.array([alpha for alpha, _ in summary.path])
        return self
