"""What estimators of trees share: their parameters, and a `fit` that takes XGBoost's and LightGBM's keywords too."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ._errors import UsageError
from ._evaluation import Callbacks, Evaluation, Labelled, Results, evaluation_sets, one_for_each
from ._fitting import Doubles, Parameters
from ._hooks import Round
from ._model import Model
from ._peer_parameters import TakesPeersNames
from ._translation import NamedMetric, loss_of, no_limit_if_0, translate

# The peers' parameters that predicting heeds too.
_RUNNING = ("nthread", "num_threads", "device_type")

# The keywords of the peers' `fit` that stand for parameters.
_PARAMETERS_OF_FIT = ("categorical_feature", "early_stopping_rounds", "eval_at", "eval_metric")

# Those that have no equivalent, and the nearest.
_NOT_OF_FIT = {
    **dict.fromkeys(
        ("init_score", "eval_init_score", "base_margin", "base_margin_eval_set"), "`paceline.train` takes an `offset`"
    ),
    "eval_class_weight": "use `eval_sample_weight`",
    "feature_weights": "use `colsample_bytree`",
    "feature_name": "give a data frame with those names",
}


@dataclass(kw_only=True, repr=False, eq=False)
class Trees(TakesPeersNames, Parameters):
    n_estimators: int | None = 100
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | None = None
    min_leaf_weight: float | None = None
    min_gain: float | None = None
    max_features: float | str | None = None
    tree_column_sample: float | None = None
    max_bins: int | None = None
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = None
    interaction_cst: Sequence[Sequence[str] | Sequence[int]] | None = None
    leaf_values: str | None = None
    metric: str | Sequence[str] | Callable[..., float] | None = None
    maximize: bool | None = None
    folds: int | None = None
    random_state: int | np.random.RandomState | None = None

    # How an evaluation set is named by its place, and how the training rows are if they are among them.
    _set_names: ClassVar[tuple[str, str]] = ("valid_{}", "training")
    # Whether the library never splits on a feature that is in no set of interactions.
    _drops_loose_features: ClassVar[bool] = False
    _keywords: ClassVar[Mapping[str, str]] = {
        "n_estimators": "trees",
        "max_depth": "depth",
        "max_leaf_nodes": "leaves",
        "min_samples_leaf": "min_leaf_rows",
        "max_features": "column_sample",
        "max_bins": "bins",
        "monotonic_cst": "monotone",
        "interaction_cst": "interactions",
        **{
            name: name
            for name in "min_leaf_weight min_gain tree_column_sample leaf_values metric maximize folds".split()
        },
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
        **named: Any,
    ) -> Self:
        """Trains. `callback` may end training by returning True, and `named` are XGBoost's and LightGBM's keywords.

        `eval_set` is `(X, y)` or a list of those. Each has curves in `evals_result_`, and the last that is not the
        training rows validates. Rows with one value of `groups` stay on one side of every split.
        """
        for name in [name for name in vars(self) if name.endswith("_") or name == "best_score"]:
            delattr(self, name)
        named = {name: value for name, value in named.items() if value is not None and not _is_auto(value)}
        callbacks = Callbacks.of([*(getattr(self, "callbacks", None) or ()), *named.pop("callbacks", ())])
        callbacks.period = int(named.pop("verbose", callbacks.period))
        of_call = {name: named.pop(name) for name in _PARAMETERS_OF_FIT if name in named}
        fitted = self._translated({"early_stopping_rounds": callbacks.patience, **of_call})

        # LightGBM's way to ask for no metric.
        fitted.metric = None if fitted.metric == "None" else fitted.metric
        rows = Labelled(X, y, sample_weight)
        evaluation = fitted._evaluation(rows, eval_set, named)
        usual = fitted._usual_metric(y) if evaluation.sets else None
        if "eval_metric" in of_call:
            # LightGBM measures the constructor's metric too.
            fitted._name_metrics(evaluation, 0, self._translated({}).metric or usual)
        else:
            # Of several, XGBoost watches the last, and it names them in the constructor.
            watches_last = "eval_metric" in vars(self) and not getattr(self, "first_metric_only", False)
            fitted.metric = fitted.metric or usual
            fitted._name_metrics(evaluation, -1 if watches_last else 0)
        more = {"callback": callbacks.around(callback, evaluation), "continue_from": _earlier(named)}
        more |= {"holdout": None} if evaluation.sets else {}
        more |= fitted._take_groups(rows, evaluation, groups, named)
        for name in named:
            if name in _NOT_OF_FIT:
                raise UsageError(f"Paceline cannot honour `{name}` in fit: {_NOT_OF_FIT[name]}")
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
        fitted._fit(rows, evaluation, **more)
        self._adopt(fitted, evaluation)
        for record in callbacks.records:
            record.update(self.evals_result_)
        return self

    @property
    def best_iteration(self) -> int:
        """The last round that was kept, counted from 0 as XGBoost counts it."""
        return self.best_iteration_ - 1

    @property
    def feature_name_(self) -> list[str]:
        """The names of X's columns, as LightGBM gives them."""
        return list(self._columns)

    def evals_result(self) -> Results:
        """`evals_result_`, with the sets named as XGBoost names them."""
        return {f"validation_{place}": curves for place, curves in enumerate(self.evals_result_.values())}

    def _running(self) -> tuple[int | None, str]:
        if vars(self).keys().isdisjoint(_RUNNING):
            return super()._running()
        peers = {
            parameter: value for _, parameter, value in translate({name: vars(self).get(name) for name in _RUNNING})
        }
        return peers.get("n_jobs", self.n_jobs), peers.get("device", self.device)

    def _adopt(self, fitted: Self, evaluation: Evaluation) -> None:
        """Takes what the translated copy has learned."""
        parameters = fitted.get_params(deep=False)
        self.__dict__.update({name: value for name, value in vars(fitted).items() if name not in parameters})
        summary = self.model_.summary
        assert summary is not None and summary.rounds is not None
        self.n_estimators_ = self.best_iteration_ = kept = summary.rounds
        self.evals_result_ = evaluation.results(summary)
        self.best_score_ = {
            rows: {metric: values[kept - 1] for metric, values in curves.items()}
            for rows, curves in self.evals_result_.items()
        }
        if evaluation.sets:
            self.best_score = [*self.best_score_[evaluation.sets[evaluation.validating].name].values()][-1]

    def _evaluation(self, rows: Labelled, eval_set: object, named: dict[str, Any]) -> Evaluation:
        """Takes the keywords that are about evaluation sets out of `named`."""
        if "eval_X" in named and "eval_y" in named and eval_set is None:
            parts = [own if isinstance(own, tuple) else (own,) for own in (named.pop("eval_X"), named.pop("eval_y"))]
            eval_set = list(zip(*parts, strict=True))
        sets = evaluation_sets(eval_set)
        unseen = [place for place, own in enumerate(sets) if own.X is not rows.X]
        for place, own in enumerate(sets):
            is_repeat = any(earlier.X is rows.X for earlier in sets[:place])
            own.name = self._set_names[own.X is rows.X and not is_repeat].format(place)
        for keyword, field in (
            ("eval_names", "name"),
            ("eval_sample_weight", "weights"),
            ("sample_weight_eval_set", "weights"),
        ):
            if keyword in named:
                for own, value in one_for_each(keyword, named.pop(keyword), sets):
                    setattr(own, field, value)
        return Evaluation(sets=sets, validating=unseen[-1] if unseen else -1)

    def _usual_metric(self, y: Any) -> str | None:
        """The library's name for the loss's metric, where that is not Paceline's."""
        return None

    def _name_metrics(self, evaluation: Evaluation, watched: int, more: object = None) -> None:
        """Leaves in `metric` only the one at the place `watched`, under its own name. The others get curves."""
        names = [] if callable(self.metric) else _metric_names(self.metric)
        evaluation.others = [NamedMetric.of(name) for name in dict.fromkeys([*names, *_metric_names(more)])]
        if names:
            evaluation.watched = evaluation.others.pop(watched)
            self.metric = evaluation.watched.own

    def _take_groups(
        self, rows: Labelled, evaluation: Evaluation, groups: ArrayLike | None, named: dict[str, Any]
    ) -> dict[str, Any]:
        """The keywords of `train` for the groups."""
        return {} if groups is None else {"group": np.asarray(groups)}

    def _fit(self, given: Labelled, evaluation: Evaluation, **more: Any) -> None:
        if getattr(self, "grow_policy", None) == "depthwise" and self.max_leaf_nodes is not None:
            raise UsageError("with `max_leaves` a tree grows best-first, so `grow_policy` must be 'lossguide'")
        if getattr(self, "alpha", None) is not None and getattr(self, "objective", None) not in ("huber", "quantile"):
            raise UsageError(
                "`alpha` is for LightGBM's huber and quantile objectives; for XGBoost's, write `reg_alpha`"
            )
        if getattr(self, "num_class", None) not in (None, 1) and not is_classifier(self):
            raise UsageError(f"`num_class` does not apply to {type(self).__name__}")
        super()._fit(given, evaluation, **more)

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
                name = self._spellings.get("monotonic_cst", "monotonic_cst")
                raise UsageError(f"`{name}` has {len(self.monotonic_cst)} entries, but X has {columns} columns")
            options["monotone"] = dict(zip(self._columns, self.monotonic_cst, strict=True))
        if self.interaction_cst is not None:
            options["interactions"] = sets = [self._named(members) for members in self.interaction_cst]
            loose = [name for name in self._columns if not any(name in members for members in sets)]
            if sets and loose and self._drops_loose_features:
                raise UsageError(
                    f"{loose[0]!r} is in no set of `interaction_constraints`, so LightGBM would never use it; "
                    "leave it out of X, or give it a set"
                )
        return {**options, "depth": no_limit_if_0(self.max_depth)}


@dataclass(kw_only=True, repr=False, eq=False)
class Boost(Trees):
    learning_rate: float | None = None
    subsample: float | None = None
    subsample_freq: int | None = None
    l1_regularization: float | None = None
    l2_regularization: float | None = None
    n_iter_no_change: int | None = None
    validation_fraction: float | None = None
    objective: str | Callable[[Doubles, Doubles], tuple[ArrayLike, ArrayLike]] | None = None

    _learner: ClassVar[str] = "boost"
    _keywords: ClassVar[Mapping[str, str]] = {
        **Trees._keywords,
        "learning_rate": "learning_rate",
        "subsample": "row_sample",
        "subsample_freq": "row_sample_rounds",
        "l1_regularization": "l1",
        "l2_regularization": "l2",
        "n_iter_no_change": "patience",
        "validation_fraction": "holdout",
        "objective": "objective",
    }

    def _named_loss(self, allowed: Sequence[str]) -> str | None:
        """The loss that `objective` names, if it is a name."""
        if not isinstance(self.objective, str):
            return None
        if (loss := loss_of(self.objective)) not in allowed:
            suits = {"rank": "BoostRanker", "logistic": "two classes", "softmax": "classes"}.get(loss, "BoostRegressor")
            raise UsageError(f"`objective={self.objective!r}` is for {suits}, so it does not suit this fit")
        return loss

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        if self.subsample_freq == 0:
            options["row_sample"] = options["row_sample_rounds"] = None
        return {**options, "objective": None if isinstance(self.objective, str) else self.objective}


def _metric_names(metric: Any) -> list[str]:
    names = [] if metric is None else metric.split(",") if isinstance(metric, str) else metric
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"a metric is a name, a list of names, or one function alone, not {metric!r}")
    return list(names)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _earlier(named: dict[str, Any]) -> object:
    """Takes the model to continue out of the keywords: an estimator, its `model_`, or a file."""
    earlier = named.pop("init_model", None) or named.pop("xgb_model", None)
    if type(earlier).__module__.partition(".")[0] in ("lightgbm", "xgboost"):
        raise UsageError("to continue another library's model, give what `paceline.import_model` makes of it")
    model: Model | None = getattr(earlier, "model_", None)
    return model or earlier
