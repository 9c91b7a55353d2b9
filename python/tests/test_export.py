"""Every export, in the programs that read it."""

import json

import numpy as np
import paceline
import pytest
from conftest import command, need, shared, trips

FEATURES = ["miles", "wait", "zone"]
TREES = {
    "squared": {"target": "fare"},
    "deep": {"target": "fare", "depth": 9, "min_leaf_rows": 2},
    "stumps": {"target": "fare", "min_leaf_rows": 2000},
    **{loss: {"target": "fare", "loss": loss} for loss in ("absolute", "huber", "poisson", "gamma", "tweedie")},
    "logistic": {"target": "dear"},
    "softmax": {"target": "band"},
    "vector leaves": {"target": "band", "leaf_values": "vector"},
    "forest": {"target": "fare", "learner": "forest"},
    "forest of two classes": {"target": "dear", "learner": "forest"},
    "forest of five classes": {"target": "band", "learner": "forest"},
}
LINEAR = {
    "elastic net": {"target": "fare", "learner": "elastic-net", "alpha": 0.01},
    "descent": {"target": "dear", "learner": "descent", "l2": 0.1},
}
pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")


def fitted(case):
    return paceline.train(
        trips(), features=FEATURES, **({"trees": 12, **TREES[case]} if case in TREES else LINEAR[case])
    )


def probes(model, kind):
    """New rows and an unknown category, with many values at a threshold or next to one in floats of this kind."""
    rows, random = trips(6000, seed=1), np.random.default_rng(2)
    rows["zone"][:20] = ["elsewhere"] * 20
    trees = json.loads(model.to_bytes()).get("trees", [])
    cuts = [own for tree in trees for own in floats_in(tree) if 0 < own < 30]
    for name in ("miles", "wait"):
        rows[name] = rows[name].astype(kind)
        if cuts:
            at = random.choice(cuts, 4000).astype(kind)
            rows[name][:4000] = np.nextafter(at, at + random.integers(-1, 2, 4000).astype(kind))
    return rows


def floats_in(value):
    if isinstance(value, dict | list):
        for own in value.values() if isinstance(value, dict) else value:
            yield from floats_in(own)
    elif isinstance(value, float):
        yield value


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


def ours(model, rows):
    return model.predict(rows)[:, None] if model.classes is None else model.predict_proba(rows)


def as_probabilities(model, found):
    found = found.reshape(len(found), -1).astype(float)
    if model.classes is None:
        return found
    if found.shape[1] == 1:
        return np.hstack([1 - found, found])
    return found / found.sum(axis=1, keepdims=True) if model.learner == "forest" else found


def run_onnx(path, **inputs):
    need("onnx").checker.check_model(str(path), full_check=True)
    return need("onnxruntime").InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(None, inputs)[0]


@pytest.mark.parametrize("case", TREES)
def test_xgboost_and_treelite_predict_the_same(case, tmp_path):
    xgboost, treelite, model, path = need("xgboost"), need("treelite"), fitted(case), tmp_path / "m.json"
    rows = probes(model, np.float32)
    matrix, expected = prepared(rows, model.export(path, format="xgboost")), ours(model, rows)
    found = xgboost.Booster(model_file=path).inplace_predict(matrix)
    np.testing.assert_allclose(as_probabilities(model, found), expected, rtol=1e-5, atol=1e-6)
    found = treelite.gtil.predict(treelite.frontend.load_xgboost_model(path), matrix.astype(np.float32))
    np.testing.assert_allclose(as_probabilities(model, found), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("case", [*TREES, *LINEAR])
def test_onnx_runtime_predicts_the_same(case, tmp_path):
    model, path = fitted(case), tmp_path / "m.onnx"
    rows = probes(model, np.float64)
    found = run_onnx(path, features=prepared(rows, model.export(path, format="onnx")))
    np.testing.assert_allclose(found, ours(model, rows), rtol=1e-9, atol=1e-9)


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
    np.testing.assert_allclose(booster.inplace_predict(matrix, base_margin=rows["exposure"]), expected, rtol=1e-5)
    model.export(tmp_path / "m.onnx", "onnx")
    found = run_onnx(tmp_path / "m.onnx", features=matrix, offset=rows["exposure"][:, None])
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("first", [20180130, 1_700_000_000])
def test_only_onnx_keeps_large_neighbours_apart_and_xgboost_says_so(first, tmp_path):
    days = np.repeat([first, first + 1.0], 50)
    model = paceline.train({"day": days, "y": days - first}, "y", loss="squared", trees=3, learning_rate=1, l2=0)
    with pytest.warns(paceline.PacelineWarning, match="`day` as float32"):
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
    rows = {own["name"]: list(column) for own, column in zip(features, zip(*table, strict=True), strict=True)}
    np.testing.assert_allclose(run_onnx(path, features=prepared(rows, inputs))[:, 0], model.predict(data), atol=1e-9)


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
