"""XGBoost's and LightGBM's names, as Paceline's. The estimators read these tables, and docs/migrating.md shows them."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import UsageError


def no_limit_if_0(value: Any) -> Any:
    """Both libraries write 0 or -1 for no limit."""
    return None if isinstance(value, numbers.Real) and value <= 0 else value


def _literal(value: Any) -> Any:
    """XGBoost also takes a list as its text."""
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (SyntaxError, ValueError):
        raise UsageError(f"{value!r} is not a list of constraints") from None


@dataclass(frozen=True)
class Setting:
    """One setting under each of its names. A library's are between spaces, the usual one first."""

    parameter: str
    """The estimators' own name."""
    keyword: str
    """That of `paceline.train`, if it has one."""
    xgboost: str
    lightgbm: str
    convert: Callable[[Any], Any] = lambda value: value
    note: str = ""


SETTINGS = [
    Setting("n_estimators", "trees", "n_estimators num_boost_round", "num_iterations num_round num_trees"),
    Setting("learning_rate", "learning_rate", "learning_rate eta", "learning_rate shrinkage_rate"),
    Setting("max_depth", "depth", "max_depth", "max_depth", note="0 or -1 is no limit"),
    Setting("max_leaf_nodes", "leaves", "max_leaves", "num_leaves", no_limit_if_0),
    Setting(
        "min_samples_leaf", "min_leaf_rows", "", "min_child_samples min_data_in_leaf min_data", lambda rows: rows or 1
    ),
    Setting("min_leaf_weight", "min_leaf_weight", "min_child_weight", "min_child_weight min_sum_hessian_in_leaf"),
    Setting("min_gain", "min_gain", "gamma min_split_loss", "min_split_gain min_gain_to_split"),
    Setting("max_bins", "bins", "max_bin", "max_bin", note="The bin for missing values is among them"),
    Setting("l1_regularization", "l1", "reg_alpha", "reg_alpha lambda_l1"),
    Setting("l2_regularization", "l2", "reg_lambda lambda", "reg_lambda lambda_l2"),
    Setting("subsample", "row_sample", "subsample", "subsample bagging_fraction", note="A ranker draws whole queries"),
    Setting("subsample_freq", "row_sample_rounds", "", "subsample_freq bagging_freq", note="0 turns `subsample` off"),
    Setting("tree_column_sample", "tree_column_sample", "colsample_bytree", "colsample_bytree feature_fraction"),
    Setting("max_features", "column_sample", "colsample_bynode", "feature_fraction_bynode", float),
    Setting("monotonic_cst", "monotone", "monotone_constraints", "monotone_constraints", _literal),
    Setting(
        "interaction_cst",
        "interactions",
        "interaction_constraints",
        "interaction_constraints",
        _literal,
        "A feature that is in no set is used alone, as in XGBoost; `paceline.lightgbm` refuses one",
    ),
    Setting(
        "categorical_features",
        "categorical",
        "",
        "categorical_feature",
        lambda columns: None if isinstance(columns, str) and columns == "auto" else columns,
    ),
    Setting("class_weight", "balance_classes", "", "is_unbalance", lambda _: "balanced"),
    Setting(
        "scale_pos_weight",
        "",
        "scale_pos_weight",
        "scale_pos_weight",
        lambda factor: None if factor == 1 else factor,
        "Multiplies the second class's weights",
    ),
    Setting(
        "n_iter_no_change",
        "patience",
        "early_stopping_rounds",
        "early_stopping_round",
        no_limit_if_0,
        "Rounds past the best are dropped",
    ),
    Setting("metric", "metric", "eval_metric", "metric metrics"),
    Setting("ndcg_at", "ndcg_at", "", "eval_at ndcg_eval_at", note="Of several, the first is watched"),
    Setting("quantile", "quantile", "quantile_alpha", "", note="LightGBM's `alpha`, under its objective"),
    Setting("huber_delta", "huber_delta", "", "", note="LightGBM's `alpha`, under its objective"),
    Setting("tweedie_power", "tweedie_power", "tweedie_variance_power", "tweedie_variance_power"),
    Setting(
        "leaf_values",
        "leaf_values",
        "multi_strategy",
        "",
        lambda name: {"one_output_per_tree": "scalar", "multi_output_tree": "vector"}.get(name, name),
    ),
    Setting("random_state", "seed", "random_state seed", "random_state seed random_seed"),
    Setting("n_jobs", "threads", "n_jobs nthread", "n_jobs num_threads", lambda count: count or None),
    Setting("device", "device", "device", "device device_type", note="`gpu` is `cuda`"),
    Setting(
        "verbose",
        "progress",
        "verbosity",
        "verbose verbosity",
        note="Above 0 draws a bar, and below 0 gives no warnings",
    ),
]

ANY = object()
"""Stands for every value of a name that cannot change what is learned."""


@dataclass(frozen=True)
class Fixed:
    """Names that Paceline has no setting for. Only the values that describe what it does anyway are taken."""

    names: str
    honoured: tuple[object, ...]
    nearest: str


FIXED = [
    Fixed("booster boosting_type boosting", ("gbtree", "gbdt"), "use `subsample`, `ForestRegressor` or `ElasticNet`"),
    Fixed("drop_rate rate_drop skip_drop max_drop", (), "there is no DART; lower `learning_rate`"),
    Fixed("data_sample_strategy sampling_method", ("bagging", "uniform"), "use `subsample`"),
    Fixed("top_rate other_rate", (), "there is no GOSS; use `subsample`"),
    Fixed("pos_bagging_fraction neg_bagging_fraction", (1,), "use `subsample` with `class_weight`"),
    Fixed("tree_method", ("hist", "auto"), "raise `max_bins`, or set `device`"),
    Fixed("grow_policy", ("depthwise", "lossguide"), "a tree grows best-first if it has `max_leaves`"),
    Fixed("colsample_bylevel", (1,), "use `colsample_bynode`"),
    Fixed("max_delta_step", (0,), "raise `reg_lambda`"),
    Fixed("path_smooth", (0,), "raise `min_child_samples` or `reg_lambda`"),
    Fixed("linear_tree extra_trees", (False,), "use more leaves, or `colsample_bynode`"),
    Fixed("num_parallel_tree", (1,), "use `ForestRegressor` or `ForestClassifier`"),
    Fixed("base_score", (), "the start is the best constant; `paceline.train` takes an `offset`"),
    Fixed("boost_from_average use_missing", (True,), "it is always on"),
    Fixed("missing", (float("nan"),), "replace that value with NaN"),
    Fixed("zero_as_missing", (False,), "replace 0 with NaN"),
    Fixed("importance_type", ("gain", "total_gain"), "importance is the share of the total gain; see `shap_values`"),
    Fixed(
        "cat_smooth cat_l2 max_cat_threshold max_cat_to_onehot min_data_per_group",
        (),
        "rare levels are pooled already; raise `min_child_samples`",
    ),
    Fixed("subsample_for_bin bin_construct_sample_cnt", (200_000,), "use `max_bins`"),
    Fixed("min_data_in_bin", (), "use `max_bins`"),
    Fixed("bagging_seed feature_fraction_seed data_random_seed", (), "`random_state` seeds every draw"),
    Fixed("early_stopping_min_delta", (0,), "lower `early_stopping_rounds`"),
    Fixed("label_gain", (), "a grade g gains 2^g - 1, so change the grades"),
    Fixed("lambdarank_truncation_level", (30,), "pairs need a row in the first 30 places"),
    Fixed("feature_types", (), "use `categorical_features`"),
    Fixed(
        "enable_categorical deterministic force_col_wise force_row_wise "
        "feature_pre_filter use_label_encoder validate_parameters",
        (ANY,),
        "they change nothing here",
    ),
]

CONTEXTUAL = ("alpha", "num_class", "first_metric_only", "callbacks")
"""Names whose meaning depends on the objective or on the call."""

OBJECTIVES = {
    "squared": ("reg:squarederror", "regression regression_l2 l2 mse rmse"),
    "absolute": ("reg:absoluteerror", "regression_l1 l1 mae"),
    "huber": ("", "huber"),
    "quantile": ("reg:quantileerror", "quantile"),
    "poisson": ("count:poisson", "poisson"),
    "gamma": ("reg:gamma", "gamma"),
    "tweedie": ("reg:tweedie", "tweedie"),
    "logistic": ("binary:logistic", "binary"),
    "softmax": ("multi:softprob multi:softmax", "multiclass softmax"),
    "rank": ("rank:ndcg", "lambdarank"),
}
"""For each loss, XGBoost's names and LightGBM's."""

NEAREST_OBJECTIVES = {
    "reg:pseudohubererror": "huber",
    "fair": "huber",
    "mape": "regression_l1",
    "reg:squaredlogerror": "reg:gamma",
    "reg:logistic": "binary:logistic",
    "cross_entropy": "binary",
    "multiclassova": "multiclass",
    "rank:pairwise": "rank:ndcg",
    "rank:map": "rank:ndcg",
    "rank_xendcg": "lambdarank",
}

ERROR_RATE = "1 - accuracy"

METRICS = {
    "mse": ("", "l2 mse mean_squared_error"),
    "rmse": ("rmse", "rmse l2_root root_mean_squared_error"),
    "mae": ("mae", "l1 mae mean_absolute_error"),
    "mape": ("mape", ""),
    "rmsle": ("rmsle", ""),
    "huber": ("", "huber"),
    "pinball": ("quantile", "quantile"),
    "deviance": ("gamma-deviance", ""),
    "logloss": ("logloss mlogloss", "binary_logloss multi_logloss"),
    ERROR_RATE: ("error merror", "binary_error multi_error"),
    "auc": ("auc", "auc"),
    "average_precision": ("aucpr", "average_precision"),
    "ndcg": ("ndcg", "ndcg"),
}
"""For each metric, XGBoost's names and LightGBM's."""

_SETTINGS = {name: row for row in SETTINGS for name in f"{row.xgboost} {row.lightgbm}".split()}
_FIXED = {name: row for row in FIXED for name in row.names.split()}

NAMES = frozenset([*_SETTINGS, *_FIXED, *CONTEXTUAL])
"""Every name of a parameter in these tables."""


def translate(given: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """Each name that stands for a parameter, with that parameter and its value. Refuses what cannot be honoured."""
    translated = []
    for name, value in given.items():
        if value is None or name in CONTEXTUAL or (name == "is_unbalance" and not value):
            continue
        if name in _SETTINGS:
            translated.append((name, _SETTINGS[name].parameter, _SETTINGS[name].convert(value)))
        elif not any(_is_honoured(value, honoured) for honoured in _FIXED[name].honoured):
            raise UsageError(f"Paceline cannot honour `{name}={value!r}`: {_FIXED[name].nearest}")
    return translated


def _is_honoured(value: object, honoured: object) -> bool:
    is_plain = isinstance(value, str | numbers.Real)
    return honoured is ANY or (is_plain and (value == honoured or (value != value and honoured != honoured)))


def _own_name(name: str, table: Mapping[str, tuple[str, str]]) -> str | None:
    return next((own for own, names in table.items() if name == own or name in " ".join(names).split()), None)


def loss_of(objective: str) -> str:
    """The loss that an objective names."""
    if loss := _own_name(objective, OBJECTIVES):
        return loss
    nearest = NEAREST_OBJECTIVES.get(objective)
    advice = f"the nearest is {nearest!r}" if nearest else f"the losses are {', '.join(OBJECTIVES)}"
    raise UsageError(f"Paceline cannot honour `objective={objective!r}`: {advice}")


@dataclass(frozen=True)
class NamedMetric:
    """A metric under the name that a script gave it."""

    name: str
    own: str
    cutoff: int | None = None
    """The k of `ndcg@k`."""
    is_error_rate: bool = False

    @classmethod
    def of(cls, name: str) -> NamedMetric:
        """A name that is in no table is left to `train`, which lists the metrics if it does not know it either."""
        stem, _, cutoff = name.partition("@")
        if stem == "ndcg" and cutoff.isdigit():
            return cls(name, stem, int(cutoff))
        own = _own_name(name, METRICS) or name
        return cls(name, "accuracy", is_error_rate=True) if own == ERROR_RATE else cls(name, own)

    def shown(self, value: float) -> float:
        return 1 - value if self.is_error_rate else value
