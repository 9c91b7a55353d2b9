"""Quantiles, intervals, several targets, and explanations for the package shap."""

import numpy as np
import paceline
import pytest
from conftest import command, need, trips

pd = need("pandas")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("options", [dict(quantile=[0.1, 0.5, 0.9]), dict(interval=0.8), dict(target=["fare", "wait"])])
def test_few_rows_many_rows_and_the_command_agree(tmp_path, options):
    frame = pd.DataFrame(trips(1000))
    model = paceline.train(frame, **{"target": "fare", **options}, features=["miles"], trees=5)

    def predicted(rows):
        ends = [] if model.interval is None else [model.predict_interval(rows)]
        return np.column_stack([model.predict(rows), *ends])

    model.save(tmp_path / "model")
    frame.to_parquet(tmp_path / "rows.parquet")
    command("predict", tmp_path / "model", tmp_path / "rows.parquet", "--out", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert list(written) == model.prediction_columns
    np.testing.assert_array_equal(predicted(frame), written)
    np.testing.assert_array_equal(predicted(frame[:9]), written[:9])
    np.testing.assert_array_equal(predicted(frame[["miles"]][:9].to_numpy()), written[:9])


def test_several_targets_may_be_names_or_values(xy):
    X, Y = pd.DataFrame(xy[0]).add_prefix("x"), pd.DataFrame({"a": xy[1], "b": xy[0][:, 3]})
    expected = paceline.train(X.join(Y), ["a", "b"], trees=3).to_bytes()
    assert paceline.train(X, Y, valid=(X, Y), trees=3).to_bytes() == expected
    estimator = paceline.BoostRegressor(n_estimators=3).fit(X, Y)
    assert estimator.model_.to_bytes() == expected and estimator.predict(X).shape == (600, 2)
    with pytest.raises(paceline.UsageError, match="no interval"):
        estimator.predict_interval(X)


@pytest.mark.parametrize("kind", [paceline.BoostRegressor, paceline.ForestRegressor, paceline.ElasticNet])
def test_an_estimator_has_an_interval(xy, kind):
    X, y = xy
    low, high = kind(interval=0.8).fit(X[:400], y[:400]).predict_interval(X[400:]).T
    assert 0.72 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.92


def test_an_explanation_goes_into_shaps_plots():
    need("matplotlib").use("agg")
    shap, pyplot, frame = need("shap"), need("matplotlib.pyplot"), pd.DataFrame(trips(300))
    model = paceline.train(frame, "fare", features=["miles", "wait", "band"], trees=5)
    found = model.explanation(frame)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(frame))
    np.testing.assert_array_equal(found.data[:, :2], frame[["miles", "wait"]])
    assert found.feature_names == model.features and list(found.display_data[:, 2]) == list(frame["band"])
    shap.plots.waterfall(found[0], show=False)
    assert any(frame["band"][0] in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    for plot, shown in [("beeswarm", found), ("bar", found), ("scatter", found[:, "band"]), ("heatmap", found[:30])]:
        pyplot.close("all")
        getattr(shap.plots, plot)(shown, show=False)

    classifier = paceline.train(frame, "band", features=["miles", "wait"], trees=2)
    found = classifier.explanation(frame)
    assert found.shape == (300, 2, 5) and list(found.output_names) == classifier.classes
    np.testing.assert_array_equal(found[:, :, 1].values, classifier.shap_values(frame)[:, 1, :-1])
    pyplot.close("all")
    shap.plots.waterfall(found[0, :, 1], show=False)
    pyplot.close("all")
