import numpy as np
import paceline
import pytest
from conftest import need

pd, metrics = need("pandas"), need("sklearn.metrics")
pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")


@pytest.fixture
def searches():
    """Forty queries of fifty rows. Features have few values, so that any library bins them alike."""
    random = np.random.default_rng(0)
    X = random.integers(0, 12, (2000, 3)).astype(float)
    return X, np.clip((X[:, 0] + X[:, 1] + 3 * random.normal(size=2000)) // 5, 0, 4), np.arange(2000) // 50


def test_the_trees_are_lightgbms(searches):
    X, y, _ = searches
    same = dict(n_estimators=4, num_leaves=6, min_child_samples=20, reg_lambda=1.0, n_jobs=1, verbose=-1)
    ours = paceline.BoostRanker(**same).fit(X, y, group=[50] * 40)
    theirs = need("lightgbm").LGBMRanker(**same).fit(X, y, group=[50] * 40)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_ndcg_is_scikit_learns(searches):
    X, y, qid = searches
    ranker = paceline.BoostRanker(n_estimators=2, num_leaves=3, ndcg_at=[10, 50])
    curves = ranker.fit(X, y, qid=qid, eval_set=[(X, y)], eval_qid=[qid]).evals_result_["training"]
    for cutoff in (10, 50):
        expected = metrics.ndcg_score((2**y - 1).reshape(40, 50), ranker.predict(X).reshape(40, 50), k=cutoff)
        assert curves[f"ndcg@{cutoff}"][-1] == pytest.approx(expected, abs=1e-12)


def test_every_way_to_give_the_queries_gives_one_model(searches):
    X, y, qid = searches
    frame = pd.DataFrame(X, columns=list("abc"))
    expected = paceline.train(frame, y, loss="rank", group=qid, trees=3).predict(frame)
    for ranker in [
        paceline.BoostRanker(n_estimators=3).fit(frame, y, group=[50] * 40),
        paceline.BoostRanker(n_estimators=3).fit(frame, y, qid=[f"q{own}" for own in qid]),
        paceline.BoostRanker(n_estimators=3).fit(frame, y, np.ones(40), qid=qid),
        paceline.BoostRanker(n_estimators=3, group="search").fit(frame.assign(search=qid), y),
    ]:
        np.testing.assert_array_equal(ranker.predict(frame), expected)


@pytest.mark.parametrize(
    "given, words",
    [
        ({}, "give the queries"),
        (dict(group=[50] * 39), "add up to the 2000 rows"),
        (dict(qid=[None, *range(1999)]), "missing in 1 row"),
        (dict(group=[2000], eval_set=[(np.zeros((2, 3)), [0, 1])]), "`eval_group` has 0 entries"),
    ],
)
def test_queries_that_do_not_fit_are_refused(searches, given, words):
    with pytest.raises(ValueError, match=words):
        paceline.BoostRanker(n_estimators=1).fit(*searches[:2], **given)
