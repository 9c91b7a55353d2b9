"""The exports that take a matrix, in the programs that read them."""

import json

import numpy as np
import paceline
import pytest
from conftest import command, need, shared, trips
from exporting import (
    FEATURES,
    ONLY_ONNX,
    TREES,
    check_interval,
    default_model,
    fitted,
    new_sales,
    ours,
    probes,
    session,
)

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")


def prepared(rows, inputs):
    """The matrix, made as the file beside the export says."""
    columns = []
    for feature in json.loads(inputs.read_text(encoding="utf-8"))["features"]:
        values = rows[feature["name"]]
        if feature["categories"] is not None:
            codes = {value: code for code, value in enumerate(feature["categories"])}
            values = [codes.get(value, np.nan) for value in values]
        columns.append(np.asarray(values, dtype=float))
    return np.column_stack(columns)


def as_probabilities(model, found):
    found = found.reshape(len(found), -1).astype(float)
    if model.classes is None:
        return found
    if found.shape[1] == 1:
        return np.hstack([1 - found, found])
    return found / found.sum(axis=1, keepdims=True) if model.learner == "forest" else found


def run_onnx(path, **inputs):
    return session(path).run(None, inputs)[0]


def booster_of(model, folder):
    model.export(folder / "m.json", "xgboost")
    return need("xgboost").Booster(model_file=folder / "m.json")


def check_xgboost_and_treelite(model, rows, folder, tolerance=1e-6):
    treelite, matrix, expected = need("treelite"), model.transform(rows), ours(model, rows)
    found = booster_of(model, folder).inplace_predict(matrix)
    np.testing.assert_allclose(as_probabilities(model, found), expected, rtol=1e-5, atol=tolerance)
    model.export(folder / "t.json", "treelite")
    with np.errstate(over="ignore"):
        found = treelite.gtil.predict(
            treelite.frontend.load_xgboost_model(folder / "t.json"), matrix.astype(np.float32)
        )
    np.testing.assert_allclose(as_probabilities(model, found), expected, rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("case", TREES)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_xgboost_and_treelite_predict_the_same(case, kind, tmp_path):
    check_xgboost_and_treelite(fitted(case), probes(fitted(case), kind), tmp_path)


@pytest.mark.parametrize("case", [*TREES, *ONLY_ONNX])
def test_onnx_runtime_predicts_the_same(case, tmp_path):
    model, path = fitted(case), tmp_path / "m.onnx"
    rows = probes(model, np.float64)
    matrix = prepared(rows, model.export(path, format="onnx"))
    np.testing.assert_array_equal(model.transform(rows), matrix)
    found, *labels = check_interval(model, rows, session(path).run(None, {"features": matrix}))
    np.testing.assert_allclose(found, ours(model, rows), rtol=1e-9, atol=1e-9)
    if model.classes:
        np.testing.assert_array_equal(labels[0], np.array(model.classes)[found.argmax(axis=1)])


@pytest.mark.parametrize(("case", "cause"), [("quantiles", "several quantiles"), ("interval", "an interval")])
def test_xgboost_refuses_what_it_cannot_hold(case, cause, tmp_path):
    for format in ("xgboost", "treelite"):
        with pytest.raises(paceline.UsageError, match=f"{cause}.*onnx-columns"):
            fitted(case).export(tmp_path / "m.json", format)


def test_transform_gives_every_export_the_constructed_columns_of_a_default_model(tmp_path):
    model, rows = default_model(), new_sales()
    assert model.matrix_columns[: len(model.features)] == model.features != model.matrix_columns
    check_xgboost_and_treelite(model, rows, tmp_path, tolerance=5e-5)
    model.export(tmp_path / "m.onnx", "onnx")
    np.testing.assert_allclose(
        run_onnx(tmp_path / "m.onnx", features=model.transform(rows)), ours(model, rows), atol=1e-9
    )


def test_the_command_transforms_as_python_does(tmp_path):
    pandas, model, rows = need("pandas"), default_model(), new_sales()
    model.save(tmp_path / "m.model")
    rows.assign(ticket=range(len(rows))).to_parquet(tmp_path / "rows.parquet")
    for name, read in [
        ("x.parquet", pandas.read_parquet),
        ("x.csv", lambda path: pandas.read_csv(path, float_precision="round_trip")),
    ]:
        done = command(
            "transform", tmp_path / "m.model", tmp_path / "rows.parquet", "--out", tmp_path / name, "--keep", "ticket"
        )
        assert done.returncode == 0 and "not seen in training" in done.stderr
        written = read(tmp_path / name)
        assert list(written) == ["ticket", *model.matrix_columns]
        np.testing.assert_array_equal(written.to_numpy(float)[:, 1:], model.transform(rows))


def test_a_sparse_table_is_transformed_with_its_zeros(tmp_path):
    rows = need("scipy.sparse").random(1500, 300, density=0.05, format="csr", random_state=0)
    model = paceline.BoostRegressor(n_estimators=15).fit(rows, rows @ np.linspace(-3, 3, 300)).model_
    np.testing.assert_array_equal(model.transform(rows), rows.toarray())
    check_xgboost_and_treelite(model, rows, tmp_path)


def test_no_root_has_two_children_of_one_number(tmp_path):
    """ONNX Runtime 1.23 would take such a root for a leaf. Numbered plainly, the second of these trees has one."""
    steps, path = np.repeat([0.0, 1, 2], 30), tmp_path / "m.onnx"
    paceline.train({"x": steps, "y": 10 * (steps > 0) + steps}, "y", trees=3).export(path, "onnx")
    (trees,) = (node for node in need("onnx").load(path).graph.node if node.op_type == "TreeEnsemble")
    lists = {attribute.name: attribute.ints for attribute in trees.attribute}
    assert all(lists["nodes_truenodeids"][root] != lists["nodes_falsenodeids"][root] for root in lists["tree_roots"])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("levels", "unknown"), [(["d", "b", "c", "a"], ["bb", "A", "zz"]), ([132, 7, 20, 21], [8, -1, 999])]
)
def test_xgboost_recodes_a_frame_by_the_names_of_its_categories(levels, unknown, ordered, tmp_path):
    pandas, xgboost = need("pandas"), need("xgboost")
    kinds = pandas.Categorical.from_codes(np.tile([0, 1, 2, 3, -1], 40), levels, ordered=ordered)
    rows = pandas.DataFrame({"kind": kinds, "y": np.tile([0.0, 10, 20, 30, 5], 40)})
    model = paceline.train(rows, "y", loss="squared", trees=8, learning_rate=1, l2=0)
    booster = booster_of(model, tmp_path)
    last_two = pandas.DataFrame({"kind": pandas.Categorical(levels[2:])})
    np.testing.assert_allclose(booster.inplace_predict(last_two), [20, 30], atol=0.01)
    mixed = pandas.DataFrame({"kind": pandas.Categorical([*unknown, None, *levels])})
    found = booster.predict(xgboost.DMatrix(mixed, enable_categorical=True))
    np.testing.assert_allclose(found, model.predict(mixed), atol=1e-5)


def test_names_beyond_ascii_are_kept_whole_with_a_warning(tmp_path):
    polars, model = need("polars"), fitted("squared")
    with pytest.warns(paceline.PacelineWarning, match="`zone` are not ASCII"):
        booster = booster_of(model, tmp_path)
    rows = polars.DataFrame(trips(500, seed=4)).select(FEATURES).drop_nulls()
    found = booster.inplace_predict(rows.cast({"zone": polars.Enum(sorted(set(rows["zone"])))}))
    np.testing.assert_allclose(found, model.predict(rows), rtol=1e-5)


@pytest.mark.parametrize("labels", [[3, 6, 9], ["it's", 'z"', "ü"], [0.5, 1.5, 2.0]])
def test_every_export_has_the_labels_themselves(labels, tmp_path):
    x = np.arange(300.0)
    rows = {"prediction": x, "y": [labels[int(own) // 100] for own in x]}
    model = paceline.train(rows, "y", loss="softmax", trees=10)
    assert json.loads(booster_of(model, tmp_path).attr("classes")) == labels
    assert paceline.import_model(tmp_path / "m.json").predict(rows).tolist() == rows["y"]
    model.export(tmp_path / "m.onnx", "onnx")
    runtime = session(tmp_path / "m.onnx")
    assert runtime.run(["prediction"], {"features": x[:, None]})[0].tolist() == rows["y"]
    assert json.loads(runtime.get_modelmeta().custom_metadata_map["classes"]) == labels
    model.export(tmp_path / "m.onnx", "onnx-columns")
    assert session(tmp_path / "m.onnx").run(None, {"prediction": x})[0].tolist() == rows["y"]


@pytest.mark.parametrize("case", ["squared", "deep", "poisson", "logistic", "softmax", "vector leaves", "forest"])
def test_shap_values_are_those_of_the_shap_package(case, tmp_path):
    xgboost, model, path = need("xgboost"), fitted(case), tmp_path / "m.json"
    rows = {name: values[:300] for name, values in probes(model, np.float32).items()}
    matrix = prepared(rows, model.export(path, format="xgboost"))
    booster = xgboost.Booster(model_file=path)
    explainer = need("shap").TreeExplainer(booster)
    named = {"feature_names": FEATURES, "feature_types": booster.feature_types, "enable_categorical": True}
    theirs, own = explainer.shap_values(xgboost.DMatrix(matrix, **named)), model.shap_values(rows)
    np.testing.assert_allclose(np.moveaxis(theirs, 1, -1), own[..., :-1], atol=2e-5)
    np.testing.assert_allclose(np.ravel(explainer.expected_value), np.ravel(own[0, ..., -1]), rtol=1e-5, atol=1e-6)


def test_offsets_are_an_input_of_both_formats(tmp_path):
    xgboost, rows = need("xgboost"), {**trips(), "exposure": np.linspace(-1, 1, 3000)}
    rows["miles"] = rows["miles"].astype(np.float32)
    model = paceline.train(rows, "fare", features=FEATURES, offset="exposure", loss="poisson", trees=5)
    matrix, expected = prepared(rows, model.export(tmp_path / "m.json", "xgboost")), model.predict(rows)
    booster = xgboost.Booster(model_file=tmp_path / "m.json")
    np.testing.assert_allclose(booster.inplace_predict(matrix, base_margin=model.offsets(rows)), expected, rtol=1e-5)
    model.export(tmp_path / "m.onnx", "onnx")
    found = run_onnx(tmp_path / "m.onnx", features=matrix, offset=rows["exposure"][:, None])
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("first", [20180131, 1_700_000_000])
def test_only_onnx_keeps_large_neighbours_apart_and_xgboost_refuses(first, tmp_path):
    days = np.repeat([first, first + 1.0], 50)
    assert np.float32(days[0]) == np.float32(days[-1])
    model = paceline.train({"day": days, "y": days - first}, "y", loss="squared", trees=3, learning_rate=1, l2=0)
    with pytest.raises(paceline.UsageError, match="`day` as float32"):
        model.export(tmp_path / "m.json", "xgboost")
    model.export(tmp_path / "m.onnx", "onnx")
    np.testing.assert_allclose(run_onnx(tmp_path / "m.onnx", features=days[:, None])[:, 0], days - first, atol=1e-6)


@pytest.mark.parametrize("rounds", [{"trees": 20, "depth": 8}, {"learning_rate": 0.5}])
def test_the_described_expressions_give_the_features_of_raw_trips(rounds, tmp_path):
    duckdb, path = need("duckdb"), tmp_path / "m.onnx"
    data = sorted(shared("taxi/green-2024").glob("*.parquet"))[0]
    options = {"categorical": ["PULocationID", "DOLocationID"], "derive": "squared = trip_distance * trip_distance"}
    model = paceline.train(data, "fare_amount", drop="total_amount", where="fare_amount < 100", **rounds, **options)
    inputs = model.export(path, "onnx")
    features = json.loads(inputs.read_text())["features"]
    assert (len(features) > len(model.features)) == ("trees" not in rounds)
    selected = [f"CAST({own['expression']} AS {'TEXT' if own['categories'] else 'DOUBLE'})" for own in features]
    table = duckdb.sql(f"SELECT {', '.join(selected)} FROM '{data}'").fetchall()
    assert 'extract(isodow FROM "lpep_pickup_datetime")' in [own["expression"] for own in features]
    rows = {own["name"]: list(column) for own, column in zip(features, zip(*table, strict=True), strict=True)}
    np.testing.assert_allclose(run_onnx(path, features=prepared(rows, inputs))[:, 0], model.predict(data), atol=1e-9)


def test_the_expressions_of_lookups_trim_categories_and_take_nan_as_missing(tmp_path):
    duckdb, arrow, random = need("duckdb"), need("pyarrow"), np.random.default_rng(0)
    item, area = random.integers(0, 60, 9000), np.where(random.random(9000) < 0.1, np.nan, random.random(9000))
    y = random.normal(size=(60, 6))[item, np.nan_to_num(4 * area, nan=5).astype(int)] + area.clip(0, 1).round(1) / 2
    table = arrow.table({"item": [f" item {own}  " for own in item], "area": area, "y": np.nan_to_num(y, nan=3)})
    model = paceline.train(table, "y", learning_rate=0.4)
    features = json.loads(model.export(tmp_path / "m.onnx", "onnx").read_text())["features"][2:]
    assert any(own["name"].startswith("item_and_area") for own in features) and table["area"].null_count == 0
    database = duckdb.connect()
    database.register("sales", table)
    found = database.sql(f"SELECT {', '.join(own['expression'] for own in features)} FROM sales").fetchall()
    np.testing.assert_allclose(np.array(found, float), model.transform(table)[:, 2:], atol=1e-12)


def test_a_column_that_leaves_no_text_for_a_null_is_refused(tmp_path):
    model = paceline.train({"kind": ["", "<missing>", "a", None] * 10, "y": [0.5, 1.5, 2.5, 3.5] * 10}, "y", trees=2)
    with pytest.raises(paceline.UsageError, match="`kind` has both"):
        model.export(tmp_path / "m.onnx", "onnx-columns")


def test_the_command_exports_the_same_bytes_and_refuses_by_name(tmp_path):
    model, saved, out = fitted("logistic"), tmp_path / "m.model", tmp_path / "m.json"
    model.save(saved)
    model.export(tmp_path / "own.json", "xgboost")
    answer = json.loads(command("export", saved, "--format", "xgboost", "--out", out, "--json").stdout)
    assert out.read_bytes() == (tmp_path / "own.json").read_bytes()
    assert answer["inputs"] == f"{out}.inputs.json" and any("`zone`" in step for step in answer["instructions"])

    fitted("elastic net").save(tmp_path / "linear")
    for arguments, cause in [
        ((tmp_path / "linear", "--format", "xgboost", "--out", out), "elastic-net"),
        ((saved, "--format", "pmml", "--out", out), "pmml"),
        ((saved, "--format", "onnx", "--out", saved), "the model itself"),
    ]:
        refused = command("export", *arguments)
        assert refused.returncode == 2 and cause in refused.stderr
    assert saved.read_bytes() == model.to_bytes() and out.read_bytes() == (tmp_path / "own.json").read_bytes()
