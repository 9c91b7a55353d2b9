"""Sparse tables give the dense table's model and predictions."""

import numpy as np
import paceline
import pytest
from conftest import need

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")


def counts(rows=400, columns=300):
    random = np.random.default_rng(0)
    x = random.integers(-2, 6, (rows, columns)) * (random.random((rows, columns)) < np.geomspace(0.6, 0.005, columns))
    y = x[:, 0] + 3 * (x[:, 20] > 0) + x[:, 5] * x[:, 1] + random.standard_normal(rows)
    return np.where(random.random(x.shape) < 0.001, np.nan, x), y


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_matrix", "dok_matrix"])
@pytest.mark.parametrize(
    "options",
    [
        {"patience": 3, "learning_rate": 0.5},
        {"trees": 5, "min_leaf_rows": 1, "categorical": ["x2"], "where": "x3 < 4"},
        {"learner": "forest", "trees": 3},
        {"learner": "elastic-net", "alpha": 0.1},
    ],
)
def test_a_scipy_matrix_is_its_dense_table(kind, options):
    x, y = counts()
    matrix = getattr(need("scipy.sparse"), kind)(x)
    dense, sparse = paceline.train(x, y, **options), paceline.train(matrix, y, **options)
    assert sparse.to_bytes() == dense.to_bytes()
    np.testing.assert_array_equal(dense.predict(matrix), dense.predict(x))
    np.testing.assert_array_equal(dense.predict(matrix.tocsr()[:3]), dense.predict(x[:3]))
    np.testing.assert_array_equal(dense.shap_values(matrix), dense.shap_values(x))


def test_training_and_validation_rows_may_differ_in_form():
    (x, y), csr = counts(), need("scipy.sparse").csr_matrix
    forms = [(np.asarray, np.asarray), (csr, np.asarray), (np.asarray, csr)]
    models = [paceline.train(one(x[:300]), y[:300], valid=(other(x[300:]), y[300:])) for one, other in forms]
    assert len({model.to_bytes() for model in models}) == 1


def test_entries_out_of_order_are_added_up_in_a_copy():
    matrix = need("scipy.sparse").csr_matrix(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3, 3, 3]), shape=(3, 2))
    models = [paceline.train(rows, [3.0, 1.0, 0.0], trees=2).to_bytes() for rows in (matrix, matrix.toarray())]
    assert models[0] == models[1] and matrix.indices.tolist() == [1, 0, 1]


def test_sparse_columns_of_a_frame_keep_their_places_and_types():
    pandas, (x, y) = need("pandas"), counts(columns=21)
    dense = pandas.DataFrame(x).add_prefix("c").assign(flag=x[:, 5] > 0, word=np.where(y > 0, "a", "b"), y=y)
    types = {f"c{index}": pandas.SparseDtype(float, 0.0) for index in range(1, 21, 2)}
    sparse = dense.astype({**types, "c2": pandas.SparseDtype(float, np.nan), "flag": pandas.SparseDtype(bool, False)})
    model = paceline.train(dense, "y", trees=5)
    assert paceline.train(sparse, "y", trees=5).to_bytes() == model.to_bytes()
    np.testing.assert_array_equal(model.predict(sparse), model.predict(dense))


def test_a_libsvm_file_from_scikit_learn_is_its_matrix(tmp_path):
    (x, y), path = counts(), str(tmp_path / "rows.txt")
    x, y = np.nan_to_num(x), y.round(3)
    need("sklearn.datasets").dump_svmlight_file(x, y, path, comment="made by a test")
    model = paceline.train({**{f"x{index}": column for index, column in enumerate(x.T)}, "y": y}, "y", trees=5)
    np.testing.assert_array_equal(paceline.train(path, "y", trees=5).predict(x), model.predict(path))


def test_a_matrix_that_would_not_fit_dense_trains_and_a_wider_one_is_refused():
    sparse, rows = need("scipy.sparse"), 100_000
    columns = np.where(np.arange(rows) % 2, 7, np.arange(rows))
    matrix = sparse.csr_matrix((np.ones(rows), columns, np.arange(rows + 1)), shape=(rows, 120_000))
    model = paceline.train(matrix, columns == 7, trees=3, learning_rate=1)
    np.testing.assert_array_equal(model.predict(matrix), columns == 7)
    with pytest.raises(paceline.DataError, match="over the limit"):
        paceline.train(sparse.csr_matrix((3, 1 << 40)), [0, 1, 2])
