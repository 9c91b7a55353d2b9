"""Each container gives the model that the command makes of the same rows in a file."""

import pickle
import sys
import tracemalloc

import numpy as np
import paceline
import pytest
from conftest import ROOT, command, need, trips
from paceline import _native, _options

pa, pq, pd = need("pyarrow"), need("pyarrow.parquet"), need("pandas")
SAMPLE = ROOT / "samples" / "trips.parquet"

CONTAINERS = {
    "path": lambda path: path,
    "glob": lambda path: [str(path.parent / "*.parquet")],
    "pandas": pd.read_parquet,
    "pandas with categories and an index": lambda path: (
        pd.read_parquet(path).astype({"zone": "category", "wait": "Float64"}).set_axis(np.arange(3000)[::-1])
    ),
    "polars": lambda path: need("polars").read_parquet(path),
    "sliced arrow": lambda path: pa.concat_tables([(table := pq.read_table(path))[:77], table[77:]]),
    "arrow reader": lambda path: pq.read_table(path).to_reader(100),
    "duckdb": lambda path: need("duckdb").sql(f"SELECT * FROM '{path}'"),
    "dict": lambda path: trips(),
    "records": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    data, model, predictions = folder / "trips.parquet", folder / "model", folder / "out.csv"
    pq.write_table(pa.table(trips()), data)
    command("train", data, "--target", "fare", "--drop", "dear,band", "--trees", 10, "--out", model).check_returncode()
    command("predict", model, data, "--out", predictions).check_returncode()
    return data, model.read_bytes(), np.loadtxt(predictions, skiprows=1)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_gives_the_commands_model_and_predictions(container, reference):
    data, expected, predictions = reference
    model = paceline.train(CONTAINERS[container](data), target="fare", drop=["dear", "band"], trees=10)
    assert model.to_bytes() == expected
    np.testing.assert_array_equal(model.predict(CONTAINERS[container](data)), predictions)


def test_pandas_needs_no_pyarrow(reference, monkeypatch):
    frame = pd.read_parquet(reference[0]).astype({"zone": object, "dear": object, "band": object})
    frame.columns = frame.columns.astype(object)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert paceline.train(frame, "fare", drop="dear,band", trees=10).to_bytes() == reference[1]


def test_an_estimator_gives_the_commands_model(reference):
    need("sklearn")
    frame = pd.read_parquet(reference[0])
    estimator = paceline.BoostRegressor(n_estimators=10).fit(frame[["miles", "wait", "zone"]], frame["fare"])
    assert estimator.model_.to_bytes() == reference[1]


def test_times_from_frames_are_those_of_the_file():
    frame = pd.read_parquet(SAMPLE)
    target = next(name for name in frame if "fare" in name)
    models = [paceline.train(data, target, trees=3) for data in (SAMPLE, frame, need("polars").read_parquet(SAMPLE))]
    assert len({model.to_bytes() for model in models}) == 1


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda X: X.astype(">f8"), lambda X: np.repeat(X, 2, 0)[::2], lambda X: X.astype(object)]
    + [lambda X, kind=kind: X.astype(kind) for kind in ("f2", "f4", "i1", "i4", "u2", "u8", "g")]
    + [np.ndarray.tolist, pd.DataFrame, np.ma.masked_invalid],
)
def test_an_arrays_layout_does_not_matter(layout, xy):
    X, y = np.abs(xy[0] * 10).round(), xy[1]
    expected = paceline.train({f"x{index}": X[:, index].tolist() for index in range(4)}, y, trees=3)
    model = paceline.train(layout(X), y, trees=3)
    assert model.to_bytes() == expected.to_bytes()
    np.testing.assert_array_equal(model.predict(layout(X[:3])), expected.predict(X)[:3])


def test_a_pandas_category_of_numbers_is_a_category_and_truth_values_come_back():
    frame = pd.DataFrame({"zone": np.arange(400) % 20, "other": 1, "odd": np.arange(400) % 2})
    coded, options = frame.astype("category"), {"drop": "other", "trees": 3}
    expected = paceline.train(frame, "odd", categorical="zone", **options).to_bytes()
    assert paceline.train(coded, "odd", **options).to_bytes() == expected
    assert paceline.BoostClassifier(n_estimators=3).fit(coded[["zone"]], frame["odd"]).model_.to_bytes() == expected
    truths = frame["odd"] == 1
    assert (paceline.train(coded[["zone"]], truths, trees=3).predict(frame) == truths).all()


def test_masked_values_are_missing(xy):
    X, y = xy
    masked, blanked = np.ma.masked_greater(X, 1), np.where(X > 1, np.nan, X)
    assert paceline.train(masked, y, trees=3).to_bytes() == paceline.train(blanked, y, trees=3).to_bytes()


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
def test_columns_are_not_copied():
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(100_000, 10)))
    for data in (X, np.ascontiguousarray(X), pd.DataFrame(X, copy=False)):
        paceline.train(data[:100], X[:100, 0], trees=1)
        tracemalloc.start()
        before = pa.total_allocated_bytes()
        held = []
        paceline.train(data, X[:, 0], trees=1, callback=lambda _, held=held: held.append(pa.total_allocated_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak + held[0] - before < X.nbytes / 10


@pytest.mark.parametrize("options", [{"trees": 5}, {"learner": "forest", "trees": 5}, {"learner": "elastic-net"}])
@pytest.mark.parametrize("features", [["miles", "wait"], ["miles", "zone"]])
@pytest.mark.parametrize("target", ["fare", "dear"])
def test_few_rows_get_the_bits_that_many_do(options, features, target):
    frame = pd.DataFrame(trips(1000))
    model = pickle.loads(pickle.dumps(paceline.train(frame, target, features=features, **options)))
    predict = model.predict if target == "fare" else model.predict_proba
    expected = predict(frame)
    for few in (frame[:9], frame[features][:9], frame[features[::-1]][:9], frame[features][:9].to_numpy(), frame[:0]):
        np.testing.assert_array_equal(predict(few), expected[: len(few)])


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
@pytest.mark.parametrize("categorical", [None, ["zone", "narrow", "large"]])
def test_each_row_of_a_frame_of_every_type_is_predicted_as_among_many(categorical):
    random = np.random.default_rng(0)
    codes = random.integers(0, 5, (9, 400))
    times = pd.Timestamp("2024-03-30") + pd.to_timedelta(random.integers(0, 10**15, 400), unit="ns")
    frame = pd.DataFrame(
        {
            "zone": codes[0],
            "narrow": np.where(codes[1] == 0, np.nan, codes[1] / 10).astype("f4"),
            "large": codes[2] + 2**60,
            "flag": codes[3] > 2,
            "text": np.array(["a", "007", " b", "2024-01-01", None])[codes[4]],
            "coded": pd.Categorical(codes[5]),
            "nullable": pd.array(codes[6], "Int8").take(np.where(codes[7] == 0, -1, np.arange(400)), allow_fill=True),
            "naive": times.where(codes[8] > 0),
            "zoned": times.tz_localize("UTC").tz_convert("Europe/Paris"),
        }
    )
    # Every feature of a linear model counts in every prediction.
    model = paceline.train(
        frame, random.normal(size=400), learner="elastic-net", alpha=0.01, l1_ratio=0, categorical=categorical
    )
    alone = [model.predict(frame[row : row + 1])[0] for row in range(40)]
    np.testing.assert_array_equal(alone, model.predict(frame)[:40])


def test_a_model_tells_what_it_is(tmp_path):
    metrics, rows = need("sklearn.metrics"), trips()
    model = paceline.train(rows, "band", features=["miles", "wait"], trees=5, holdout=0.2, monotone={})
    assert (model.learner, model.loss, model.classes) == ("boost", "softmax", sorted(set(rows["band"])))
    assert model.summary.measured_on == "holdout" and len(model.summary.curve) == 5
    assert model.eval(rows)["accuracy"] == pytest.approx(metrics.accuracy_score(rows["band"], model.predict(rows)))
    scores = np.exp(model.shap_values(rows).sum(axis=-1))
    np.testing.assert_allclose(scores / scores.sum(axis=1, keepdims=True), model.predict_proba(rows), atol=1e-6)
    model.save(tmp_path / "m")
    assert paceline.load(tmp_path / "m").to_bytes() == paceline.load(model.to_bytes()).to_bytes() == model.to_bytes()


def test_the_typed_keywords_are_the_declared_options():
    assert list(_options.Options.__annotations__) == [keyword for keyword, _, _ in _native.declarations("train")]


class OnGpu:
    __cuda_array_interface__ = {}


def test_bad_input_raises_an_exception_that_names_the_cause(xy, tmp_path):
    X, y = xy
    model, sparse = paceline.train(X, y, trees=2), need("scipy.sparse")
    (tmp_path / "junk").write_text("junk")
    for call, kind, cause in [
        (lambda: model.predict(X[:1, :3]), paceline.DataError, r"\(1, 3\).*4 features"),
        (lambda: model.predict(X[0]), ValueError, r"shape \(4,\)"),
        (lambda: model.predict({"x0": [1.0]}), paceline.DataError, "`x1`"),
        (lambda: model.predict(X[:1], threads=0), paceline.UsageError, "threads"),
        (lambda: model.predict(X[:1], device="abacus"), paceline.UsageError, "abacus"),
        (lambda: model.predict(X[:1], device="cuda:99"), paceline.DeviceError, "(?i)cuda"),
        (lambda: model.predict(None), TypeError, "NoneType"),
        (lambda: model.predict(pa.chunked_array([[1.0]])), paceline.DataError, "Arrow stream"),
        (lambda: model.predict_proba(X), paceline.UsageError, "no classes"),
        (lambda: model.export(tmp_path / "no" / "m", "onnx"), OSError, "no"),
        (lambda: paceline.train(X, y[1:]), paceline.DataError, "599 values.*600 rows"),
        (lambda: paceline.train(X, sparse.csr_matrix(y[:, None])), TypeError, "sparse"),
        (lambda: paceline.train(OnGpu(), y), TypeError, "GPU"),
        (lambda: paceline.train(X.astype(complex), y), paceline.DataError, "complex"),
        (lambda: paceline.train(pd.DataFrame({"z": y.astype(complex)}), y), paceline.DataError, "`z`.*complex"),
        (lambda: paceline.train(pd.DataFrame({"tags": [[1], [2]]}), [1, 2]), paceline.Error, "`tags`"),
        (lambda: paceline.train(X, y, tress=3), TypeError, "'trees'"),
        (lambda: paceline.train(X, y, learning_rate=-1), paceline.UsageError, "`learning_rate` must be"),
        (lambda: paceline.train(X, y, valid=X), paceline.UsageError, "tuple"),
        (lambda: paceline.train(X, "y"), paceline.UsageError, "`y`"),
        (lambda: paceline.train(tmp_path / "absent.csv", "y"), paceline.FileError, "absent.csv"),
        (lambda: paceline.load(tmp_path / "junk"), paceline.FormatError, "junk"),
    ]:
        with pytest.raises(kind, match=cause):
            call()


def test_an_unknown_category_is_a_warning_at_the_callers_line():
    model = paceline.train(trips(), "fare", features=["zone"], trees=2)
    with pytest.warns(paceline.PacelineWarning, match="1 row has a value of `zone`") as caught:
        assert model.predict({"zone": ["new"]}) == model.predict({"zone": [None]})
    assert caught[0].filename == __file__
