import pickle

import numpy as np
import paceline
import pytest
from conftest import need, trips

checks, pd = need("sklearn.utils.estimator_checks"), need("pandas")
linear_model, model_selection = need("sklearn.linear_model"), need("sklearn.model_selection")
pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")

WEIGHTS_AS_COPIES = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
BOOST = dict.fromkeys(WEIGHTS_AS_COPIES, "bins and leaf sizes count rows, so a row of weight 2 is not two rows")
FOREST = dict.fromkeys(WEIGHTS_AS_COPIES, "the bootstrap draws rows, so a row of weight 2 is not two rows")
EXPECTED_FAILURES = {
    paceline.BoostRegressor: BOOST,
    paceline.BoostClassifier: BOOST,
    paceline.ForestRegressor: FOREST,
    paceline.ForestClassifier: FOREST,
    paceline.ElasticNet: {},
    paceline.ElasticNetCV: dict.fromkeys(
        WEIGHTS_AS_COPIES, "folds are drawn by row, so a row's copies fall into several"
    ),
}


@checks.parametrize_with_checks(
    [kind() for kind in EXPECTED_FAILURES], expected_failed_checks=lambda own: EXPECTED_FAILURES[type(own)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_elastic_net_is_scikit_learns(xy):
    weights = np.linspace(0.1, 3, 600)
    own = paceline.ElasticNet(0.3, l1_ratio=0.7).fit(*xy, sample_weight=weights)
    theirs = linear_model.ElasticNet(0.3, l1_ratio=0.7, tol=1e-12).fit(*xy, sample_weight=weights)
    np.testing.assert_allclose([*own.coef_, own.intercept_], [*theirs.coef_, theirs.intercept_], atol=1e-6)
    own = paceline.ElasticNetCV(cv=3).fit(*xy)
    np.testing.assert_allclose(own.alphas_, linear_model.ElasticNetCV().fit(*xy).alphas_, rtol=1e-6)
    np.testing.assert_allclose(own.coef_, linear_model.ElasticNet(own.alpha_, tol=1e-12).fit(*xy).coef_, atol=1e-6)


def test_a_grid_search_over_a_pipeline_runs_in_other_processes(xy):
    pipeline = need("sklearn.pipeline").make_pipeline(
        need("sklearn.preprocessing").StandardScaler(), paceline.BoostRegressor(n_jobs=1)
    )
    search = model_selection.GridSearchCV(pipeline, {"boostregressor__n_estimators": np.array([1, 40])}, cv=2, n_jobs=2)
    assert search.fit(*xy).best_params_ == {"boostregressor__n_estimators": 40}
    assert b"_estimators\x94" not in pickle.dumps(paceline.ElasticNet())


@pytest.mark.parametrize("labels", [[True, False], [" a", "a", "NA", ""], [-7, 2**60, 2**60 + 1], [10.0, 2.0]])
@pytest.mark.parametrize("kind", [paceline.BoostClassifier, paceline.ForestClassifier])
def test_any_labels_come_back(kind, labels):
    X = np.arange(200)[:, None] % len(labels)
    y = np.array(labels)[X[:, 0]]
    found = kind(n_estimators=10).fit(X, y, eval_set=[(X[:1], y[:1])]).predict(X)
    assert found.dtype == y.dtype and (found == y).all()


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 9}])
def test_class_weights_move_a_forests_impure_leaves(class_weight):
    X, y = np.zeros((2000, 1)), ["common"] * 1800 + ["rare"] * 200
    forest = paceline.ForestClassifier(class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.01)


def test_a_validation_set_stops_training(xy):
    X, y = xy
    estimator = paceline.BoostRegressor(n_estimators=2000, learning_rate=0.5, n_iter_no_change=5)
    summary = estimator.fit(X[:400], y[:400], np.ones(400), eval_set=(X[400:], y[400:])).model_.summary
    assert estimator.n_estimators_ == np.argmin(summary.curve) + 1 < 2000
    assert summary.metrics["mse"] == pytest.approx(np.mean((estimator.predict(X[400:]) - y[400:]) ** 2))


def test_importance_and_shap_values_follow_the_columns_of_a_frame():
    frame = pd.DataFrame(trips())
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000), unit="h")
    X, y = frame[["zone", "when", "miles", "wait"]], frame["fare"] + 3 * frame["when"].dt.hour
    estimator = paceline.BoostRegressor(n_estimators=20, categorical_features=[3], monotonic_cst={"miles": 1}).fit(X, y)
    assert list(estimator.feature_names_in_) == list(X) and estimator.feature_importances_.argmax() == 1
    assert estimator.feature_importances_.sum() == pytest.approx(1)
    values = estimator.shap_values(X)
    assert values.shape == (3000, 5)
    np.testing.assert_allclose(values.sum(axis=1), estimator.predict(X[list(X)[::-1]]), atol=1e-5)


def test_columns_go_by_position_when_one_side_has_no_names(xy):
    X, y = xy
    frame = pd.DataFrame(X, columns=list("dcba"))
    named, unnamed = (paceline.BoostRegressor(n_estimators=3).fit(own, y) for own in (frame, X))
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(named.predict(X), unnamed.predict(frame))


def test_errors_name_the_estimators_own_parameters(xy):
    with pytest.raises(need("sklearn.exceptions").NotFittedError, match="BoostRegressor"):
        paceline.BoostRegressor().predict(xy[0])
    with pytest.raises(ValueError, match="`n_estimators` must be"):
        paceline.ForestRegressor(n_estimators=0).fit(*xy)
