"""Splits, metrics and labels, in `train` and the estimators."""

import numpy as np
import paceline
import pandas as pd
import pytest
from sklearn import ensemble, metrics

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)).round(1), columns=["a", "b", "c"])
    return X, np.exp(X.a + 0.5 * rng.normal(size=600)), rng.uniform(0.5, 2, 600)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_metrics_are_scikit_learns_on_the_out_of_fold_predictions(table, tmp_path, classes):
    X, y, w = table
    y = pd.qcut(y, classes, labels=False) if classes else y
    loss = {0: "squared", 2: "logistic", 4: "softmax"}[classes]
    model = paceline.train(X, y.rename("y"), weight=w, loss=loss, trees=8, out_of_fold=tmp_path / "out.parquet")
    out = pd.read_parquet(tmp_path / "out.parquet")
    if classes:
        binary, chances = classes == 2, out.filter(like="probability").to_numpy()
        expected = {
            "f1": metrics.f1_score(y, out.prediction, sample_weight=w, average="binary" if binary else "macro"),
            "average_precision": metrics.average_precision_score(
                y, chances[:, 1] if binary else chances, sample_weight=w
            ),
        }
    else:
        expected = {
            "mape": metrics.mean_absolute_percentage_error(y, out.prediction, sample_weight=w),
            "rmsle": metrics.root_mean_squared_log_error(y, out.prediction.clip(0), sample_weight=w),
        }
    assert {name: model.summary.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert len(model.summary.folds) == 5
    assert model.summary.metrics_spread.keys() == model.summary.metrics.keys()


def test_a_function_as_the_metric_picks_the_round(table):
    X, y, w = table
    for function, name, target in ((metrics.mean_absolute_error, "mae", y), (metrics.roc_auc_score, "auc", y > 1)):
        custom, named = (
            paceline.train(X, target.rename("y"), weight=w, patience=5, metric=m) for m in (function, name)
        )
        assert custom.to_bytes() == named.to_bytes()
        assert custom.summary.metrics[function.__name__] == pytest.approx(named.summary.metrics[name])
    with pytest.raises(ZeroDivisionError):
        paceline.train(X, y.rename("y"), metric=lambda y, p: 1 / 0)
    with pytest.raises(paceline.UsageError, match="sample_weight"):
        paceline.train(X, y.rename("y"), weight=w, metric=lambda y, p: 0.0)


def test_groups_and_times_may_be_values_or_columns():
    rng = np.random.default_rng(1)
    shop = np.arange(1200) % 60
    X, y = pd.DataFrame({"x": rng.normal(size=60)[shop] + rng.normal(size=1200) / 1e4}), rng.normal(size=60)[shop]
    summaries = [
        paceline.train(X, y, group=shop).summary,
        paceline.BoostRegressor(folds=3).fit(X, y, groups=shop).model_.summary,
        paceline.ForestRegressor(group="shop").fit(X.assign(shop=shop.astype(str)), y).model_.summary,
    ]
    assert all(summary.metrics["r2"] < 0.3 and "stays on one side" in summary.split for summary in summaries)
    assert "stays on one side" in paceline.ElasticNetCV().fit(X, y, groups=shop).model_.summary.split
    model = paceline.train(X, y, time=rng.permutation(1200))
    assert model.features == ["x"] and "latest" in model.summary.split
    fitted = paceline.BoostRegressor(n_estimators=3, group="shop").fit(X.assign(shop=shop), y)
    assert fitted.predict(X.assign(shop=shop)).shape == (1200,) and fitted.feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize("labels", [[3, 9, 6], ["b c", "NA", "B"], ["10", "9", "1.5"], [2**60, 2**60 + 1, 5]])
def test_a_classifiers_saved_model_has_the_labels_themselves(labels, tmp_path):
    X, y = np.arange(300.0)[:, None] % 3, np.array(labels * 100)
    fitted = paceline.BoostClassifier(n_estimators=10).fit(X, y)
    fitted.model_.save(tmp_path / "model.json")
    assert fitted.predict(X).tolist() == y.tolist()
    assert [str(label) for label in paceline.load(tmp_path / "model.json").predict(X)] == [str(label) for label in y]


def test_whole_numbers_that_are_marked_as_categories_are_classes():
    frame = pd.DataFrame({"x": np.arange(300) % 3, "y": [3, 7, 10] * 100})
    assert paceline.train(frame.astype({"y": "category"}), "y", trees=5).classes == [3, 7, 10]
    assert paceline.train(frame[["x"]], frame.y.astype("category"), trees=5).classes == [3, 7, 10]
    assert paceline.train(frame, "y", categorical="y", trees=5).classes == [3, 7, 10]


def test_a_forest_draws_rows_as_scikit_learns_does():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=2000)
    for options in ({"max_samples": 1.0}, {"max_samples": 0.3}, {"max_samples": 300}, {"bootstrap": False}):
        ours, theirs = (
            kind(n_estimators=40, max_features=1.0, min_samples_leaf=1, random_state=0, **options)
            .fit(X[:1000], y[:1000])
            .score(X[1000:], y[1000:])
            for kind in (paceline.ForestRegressor, ensemble.RandomForestRegressor)
        )
        assert ours == pytest.approx(theirs, abs=0.08)


def test_a_model_in_memory_is_continued_under_its_constraints(table):
    X, y, _ = table
    first = paceline.train(X, y.rename("y"), trees=5, monotone={"b": 1})
    more = paceline.train(X, y.rename("y"), trees=50, continue_from=first)
    grid = pd.DataFrame({"a": 0.5, "b": np.linspace(-3, 3, 50), "c": 0.0})
    assert (np.diff(more.predict(grid)) >= 0).all() and not np.allclose(more.predict(X), first.predict(X))
