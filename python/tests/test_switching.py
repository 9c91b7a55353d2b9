"""What someone who comes from XGBoost or LightGBM writes."""

import os
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import paceline
import pytest
from conftest import ROOT, need
from paceline import _translation

base, model_selection, pd = need("sklearn.base"), need("sklearn.model_selection"), need("pandas")
pytestmark = pytest.mark.filterwarnings("ignore")


def scores_of(script):
    names = {}
    exec(script, names)
    return names["scores"]


@pytest.mark.parametrize("peer", ["lightgbm", "xgboost"])
def test_a_script_runs_with_only_its_import_changed(peer):
    need(peer)
    script = Path(__file__).with_name("scripts").joinpath(f"{peer}_user.py").read_text()
    ours = scores_of(script.replace(f"import {peer} as", f"import paceline.{peer} as"))
    assert ours == pytest.approx(scores_of(script), abs=0.035)


@pytest.mark.parametrize(
    "theirs, ours",
    [
        (dict(num_leaves=5, max_depth=-1, min_child_samples=9), dict(leaves=5, min_leaf_rows=9)),
        (dict(max_depth=3, max_leaves=0, eta=0.4, gamma=90), dict(depth=3, learning_rate=0.4, min_gain=90)),
        (dict(min_child_weight=70, reg_alpha=4, reg_lambda=9), dict(min_leaf_weight=70, l1=4, l2=9)),
        (dict(colsample_bytree=0.5, colsample_bynode=1, seed=3), dict(tree_column_sample=0.5, seed=3)),
        (dict(bagging_fraction=0.5, bagging_freq=2, max_bin=9), dict(row_sample=0.5, row_sample_rounds=2, bins=9)),
        (dict(subsample=0.5, subsample_freq=0, boosting_type="gbdt", missing=np.nan, scale_pos_weight=1), {}),
        (dict(objective="huber", alpha=2), dict(loss="huber", huber_delta=2)),
        (dict(objective="reg:quantileerror", quantile_alpha=np.array([0.2, 0.8])), dict(quantile=[0.2, 0.8])),
        (dict(interaction_constraints=[[0, 1], ["x2"]]), dict(interactions=[["x0", "x1"], "x2"])),
        (dict(monotone_constraints="(-1,0,0,0)"), dict(monotone={"x0": -1})),
    ],
)
def test_their_names_give_the_model_of_ours(xy, theirs, ours):
    estimator = pickle.loads(pickle.dumps(base.clone(paceline.BoostRegressor(n_estimators=4).set_params(**theirs))))
    assert estimator.fit(*xy).model_.to_bytes() == paceline.train(*xy, trees=4, **ours).to_bytes()
    assert estimator.get_params().keys() >= theirs.keys()


def test_scale_pos_weight_weighs_the_second_class(xy):
    X, y = xy[0], xy[1] > 2
    scaled = paceline.BoostClassifier(n_estimators=3, scale_pos_weight=4).fit(X, y)
    weighted = paceline.BoostClassifier(n_estimators=3).fit(X, y, sample_weight=1 + 3 * y)
    assert scaled.model_.to_bytes() == weighted.model_.to_bytes()


@pytest.mark.parametrize(
    "parameters, of_fit, words",
    [
        (dict(boosting_type="dart"), {}, "boosting_type='dart'.*subsample"),
        (dict(colsample_bylevel=0.5), {}, "colsample_bynode"),
        (dict(missing=-999), {}, "NaN"),
        (dict(objective="reg:pseudohubererror"), {}, "nearest is 'huber'"),
        (dict(objective="lambdarank"), {}, "BoostRanker"),
        (dict(objective="poisson", loss="gamma"), {}, "disagree"),
        (dict(num_leaves=5, max_leaf_nodes=6), {}, "`num_leaves` and `max_leaf_nodes`"),
        (dict(num_leaves=1), {}, "`num_leaves` must be at least 2"),
        (dict(scale_pos_weight=2), {}, "does not apply to BoostRegressor"),
        (dict(alpha=1), {}, "reg_alpha"),
        (dict(eval_metric="auc"), {}, "does not apply to this loss"),
        ({}, dict(init_score=np.zeros(600)), "offset"),
        ({}, dict(eval_metric=lambda y, found: ("own", 1.0, False)), "a number alone"),
        ({}, dict(callbacks=[print]), r"fit\(callback"),
    ],
)
def test_what_cannot_be_honoured_is_refused(xy, parameters, of_fit, words):
    with pytest.raises(paceline.UsageError, match=words):
        paceline.BoostRegressor(n_estimators=2, **parameters).fit(*xy, **of_fit)


def test_lightgbms_idle_values_are_taken_and_its_loose_features_refused(xy):
    from paceline.lightgbm import LGBMRegressor

    idle = LGBMRegressor(n_estimators=2, class_weight=None, subsample_for_bin=200_000, metric="None").fit(*xy)
    assert (idle.predict(xy[0]) == LGBMRegressor(n_estimators=2).fit(*xy).predict(xy[0])).all()
    with pytest.raises(paceline.UsageError, match="in no set"):
        LGBMRegressor(n_estimators=2, interaction_constraints=[[0]]).fit(*xy)


def test_no_name_in_the_table_is_ignored(xy):
    for name in _translation.NAMES - set(paceline.BoostRegressor().get_params()) - {"first_metric_only"}:
        if not any(_translation.ANY in row.honoured and name in row.names for row in _translation.FIXED):
            with pytest.raises((ValueError, TypeError)):
                paceline.BoostRegressor(n_estimators=1, **{name: "nonsense"}).fit(*xy)
    with pytest.raises(TypeError, match="did you mean 'num_leaves'"):
        paceline.BoostRegressor(num_leafs=3)
    with pytest.raises(paceline.UsageError, match="all its 2 rounds"):
        paceline.BoostRegressor(n_estimators=2).fit(*xy).predict(xy[0], num_iteration=1)


@pytest.mark.parametrize("kind", [paceline.BoostRegressor, paceline.ForestRegressor])
def test_each_set_has_the_curve_of_models_of_so_many_rounds(xy, kind):
    (X, y), sets = xy, [(xy[0][start:], xy[1][start:]) for start in (400, 500)]
    found = kind(n_estimators=4, eval_metric=["l1", "rmse"]).fit(X[:400], y[:400], eval_set=sets).evals_result_
    assert list(found) == ["valid_0", "valid_1"]
    for rounds in (1, 4):
        shorter = kind(n_estimators=rounds).fit(X[:400], y[:400])
        for curves, (rows, targets) in zip(found.values(), sets, strict=True):
            errors = shorter.predict(rows) - targets
            expected = {"l1": np.abs(errors).mean(), "rmse": np.sqrt((errors**2).mean())}
            assert {name: curve[rounds - 1] for name, curve in curves.items()} == pytest.approx(expected)


def test_lightgbms_own_callbacks_and_a_function_as_the_metric(xy):
    (X, y), median_error = xy, need("sklearn.metrics").median_absolute_error
    estimator = paceline.BoostRegressor(n_estimators=900, learning_rate=0.5, eval_metric=median_error)
    sets = [(X[:400], y[:400]), (X[400:], y[400:])]
    estimator.fit(*sets[0], eval_set=sets, callbacks=[need("lightgbm").early_stopping(4)])
    curve = estimator.evals_result_["valid_1"]["median_absolute_error"]
    assert len(curve) == estimator.best_iteration_ + 4 and list(estimator.evals_result_) == ["training", "valid_1"]
    assert min(curve) == pytest.approx(median_error(y[400:], estimator.predict(X[400:])))


def test_a_warning_comes_once_in_a_cross_validation(xy):
    X = pd.DataFrame({"x": xy[0][:, 0], "who": [f"person {row}" for row in range(600)]})
    for _ in range(2):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            model_selection.cross_val_score(paceline.BoostRegressor(n_estimators=2), X, xy[1], cv=7)
        said = [str(warning.message) for warning in heard]
        assert [sum(words in text for text in said) for words in ("like an identifier", "not seen")] == [1, 1]
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        paceline.train(X, xy[1], trees=2, folds=5)
        paceline.BoostRegressor(n_estimators=2, verbose=-1).fit(X, xy[1])
    assert sum("like an identifier" in str(warning.message) for warning in heard) == 1


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cells) + " |\n" for cells in lines)


def code(names):
    return ", ".join(f"`{name}`" for name in names.split())


def test_the_manual_shows_the_table():
    def values(row):
        return "any" if _translation.ANY in row.honoured else code(" ".join(map(repr, row.honoured))) or "none"

    def by_library(table):
        return [[*map(code, names), own if " " in own else code(own)] for own, names in table.items()]

    settings = [
        [code(row.xgboost), code(row.lightgbm), code(row.parameter), code(row.keyword), row.note]
        for row in _translation.SETTINGS
    ]
    fixed = [[code(row.names), values(row), row.nearest] for row in _translation.FIXED]
    tables = {
        "settings": markdown(["XGBoost", "LightGBM", "Estimators", "`paceline.train`", "Note"], settings),
        "fixed": markdown(["Name", "Values that are taken", "Otherwise"], fixed),
        "objectives": markdown(["XGBoost", "LightGBM", "`loss`"], by_library(_translation.OBJECTIVES)),
        "metrics": markdown(["XGBoost", "LightGBM", "`metric`"], by_library(_translation.METRICS)),
    }
    path = ROOT / "docs" / "migrating.md"
    page, count = re.subn(
        r"(<!-- (\w+) -->\n\n)(?:\|.*\n)*", lambda found: found[1] + tables[found[2]], path.read_text()
    )
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(page)
    assert count == len(tables) and page == path.read_text(), "UPDATE_DOCS=1 rewrites it"
