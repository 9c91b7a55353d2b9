"""The ONNX export that takes raw columns, in ONNX Runtime."""

import json
import re

import numpy as np
import paceline
import pytest
from conftest import ROOT, command, need, shared, trips
from exporting import (
    EXTREMES,
    FEATURES,
    ONLY_ONNX,
    TREES,
    check_interval,
    default_model,
    feed,
    fitted,
    new_sales,
    ours,
    probes,
    run_columns,
    session,
)

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")

EXACT = [
    *(f"a {operator} b" for operator in ("+", "-", "*", "/", "%", "=", "<>", "<", "<=", ">", ">=")),
    *(f"{name}(a)" for name in ("abs", "sign", "floor", "ceil", "round", "trunc", "sqrt", "radians", "degrees")),
    *(f"{name}(a, b, 1)" for name in ("least", "greatest", "coalesce")),
    *(f"CAST(a AS {kind})" for kind in ("INTEGER", "BOOLEAN", "FLOAT", "DOUBLE")),
    *("-a", "1 / a * b", "round(a, 1)", "round(a, -1)", "pow(a, 2)", "pi() * a", "nullif(a, b)", "2 + 3"),
    *("a > 0 AND b > 0", "a > 0 OR flag", "NOT flag", "flag IS TRUE", "(a > b) IS NOT FALSE", "a IS NULL"),
    *("a BETWEEN -1 AND b", "a IS DISTINCT FROM b", "a IN (0, 1.5, 2)", "a NOT IN (1, b)", "a IN (1, NULL)"),
    *("single * 0.1 + 0.2", "single <= 0.2", "single IN (0.2, 0.3)", "single + a"),
    *("CASE WHEN a > 1 THEN b WHEN flag THEN 7 END", "CASE a WHEN 1 THEN 2 ELSE b END", "if(flag, a, NULL)"),
    *("word = 'x'", "'y' <> word", "word IN ('x', 'é')", "word IS NULL", "coalesce(word, 'none')", "nullif(word, 'x')"),
    *("CASE WHEN a > 0 THEN 'high' WHEN flag THEN word END", "CASE word WHEN 'x' THEN 1 ELSE a END"),
    *("CAST(flag AS TEXT)", "CAST(floor(b) AS TEXT)", "CAST(CAST(date_trunc('year', t) AS DATE) AS TEXT)"),
]
PARTS = "year quarter month week day dayofyear isodow dayofweek hour minute second epoch".split()
UNITS = "year quarter month week day hour minute second".split()
TIMES = [
    *(f"{part}({time})" for part in PARTS for time in ("t", "z")),
    *(f"epoch(date_trunc('{unit}', {time}))" for unit in UNITS for time in ("t", "z")),
    *(f"date_diff('{unit}', {pair})" for unit in UNITS for pair in ("t, z", "z, far")),
    *("z - t", "far - z", "z < far", "t >= '2021-03-14 02:30:00'", "z > '2021-03-14 07:00:00+00:00'", "t IS NULL"),
    *(f"epoch({time} + INTERVAL '{span}')" for time in ("t", "z") for span in ("1 day", "90 minutes")),
    *("epoch(t AT TIME ZONE 'America/New_York')", "hour(z AT TIME ZONE 'Asia/Kolkata')", "hour(z - 3600)"),
    *("day(to_timestamp(whole))", "month(coalesce(t, '2020-02-29'))", "epoch(greatest(z, far))", "hour(least(t, z))"),
]
INEXACT = [
    *(f"{name}(a)" for name in ("exp", "ln", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh")),
    *("pow(a, b)", "log(b, a)", "coalesce(2 * ln(a), 0)"),
]


def operands(rows, seed, is_extreme):
    pandas, random = need("pandas"), np.random.default_rng(seed)
    halves = np.arange(-8, 9) / 2
    pool = [*halves, *random.normal(size=20), 0.49999999999999994, np.nan, *(EXTREMES if is_extreme else [])]

    def times(zone):
        """Around changes of the clock and the ends of years, and from 1700 to 2200."""
        marks = pandas.to_datetime(["2021-03-14", "2021-11-07", "2021-01-01", "2000-02-29", "2100-03-01", "1970-01-01"])
        near = random.choice(marks.as_unit("us").asi8, rows) + random.integers(-200, 200, rows) * 1_800_000_000
        anywhere = random.integers(-8_500_000_000, 7_200_000_000, rows) * 1_000_000 + random.integers(0, 10**6, rows)
        micros = np.where(random.random(rows) < 0.7, near - random.integers(0, 2, rows), anywhere)
        series = pandas.Series(micros.astype("datetime64[us]")).mask(random.random(rows) < 0.05)
        return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series

    return pandas.DataFrame(
        {
            "a": random.choice(pool, rows),
            "b": random.choice(pool, rows),
            "single": random.choice([0.1, 0.2, 0.3, np.nan], rows).astype(np.float32),
            "whole": random.integers(-(10**9), 10**9, rows),
            "flag": pandas.array(random.choice(np.array([True, False, None]), rows), "boolean"),
            "word": random.choice(np.array(["x", "y", "é", None, *([" x", "new"] if is_extreme else [])]), rows),
            "t": times(None),
            "z": times("America/New_York"),
            "far": times("Australia/Lord_Howe"),
            "y": random.normal(size=rows),
        }
    )


def derived(expressions, **options):
    names = [f"e{at}" for at in range(len(expressions))]
    derive = [f"{name} = {expression}" for name, expression in zip(names, expressions, strict=True)]
    return paceline.train(operands(400, 0, False), "y", derive=derive, features=names, time="none", **options)


def features_inside(model, rows, folder):
    """The matrix that a linear model's graph makes for itself, which has every feature."""
    onnx, path = need("onnx"), folder / "m.onnx"
    model.export(path, "onnx-columns")
    graph = onnx.load(path)
    matrix = max((node for node in graph.graph.node if node.op_type == "Concat"), key=lambda node: len(node.input))
    graph.graph.output.append(onnx.helper.make_tensor_value_info(matrix.output[0], onnx.TensorProto.DOUBLE, [None] * 2))
    onnx.save(graph, path)
    runtime = session(path)
    return runtime.run(None, feed(runtime, rows))[-1]


@pytest.mark.parametrize(
    ("expressions", "tolerance"), [(EXACT, 0), (TIMES, 0), (INEXACT, 1e-14)], ids=["exact", "times", "inexact"]
)
def test_the_graph_computes_each_expression_as_the_recipe_does(expressions, tolerance, tmp_path):
    finite = " AND ".join(f"(abs(e{at}) < 1e9) IS NOT FALSE" for at in range(len(expressions))) if tolerance else None
    model, rows = derived(expressions, learner="descent", epochs=1, where=finite), operands(6000, 1, True)
    found, expected = features_inside(model, rows, tmp_path), model.transform(rows)
    agrees = np.isclose(found, expected, rtol=tolerance, atol=1e-300 if tolerance else 0, equal_nan=True)
    wrong = {expressions[at]: (found[row, at], expected[row, at], row) for row, at in np.argwhere(~agrees)}
    assert not wrong


@pytest.mark.parametrize("case", [*TREES, *ONLY_ONNX])
def test_every_kind_of_model_predicts_the_same(case, tmp_path):
    model = fitted(case)
    rows = probes(model, np.float64)
    outputs = check_interval(model, rows, run_columns(model, rows, tmp_path))
    np.testing.assert_allclose(outputs[-1].reshape(6000, -1), ours(model, rows), rtol=1e-9, atol=1e-9)
    assert outputs[0].shape == model.predict(rows).shape
    if model.classes:
        best_two = np.sort(outputs[1], axis=1)[:, -2:]
        is_clear = np.ptp(best_two, axis=1) > 1e-12
        np.testing.assert_array_equal(outputs[0][is_clear], model.predict(rows)[is_clear])


def test_a_default_model_needs_nothing_but_its_raw_columns(tmp_path):
    model, rows = default_model(), new_sales()
    for some in (rows, rows[:1], rows[rows["item"].isna()]):
        np.testing.assert_allclose(run_columns(model, some, tmp_path)[0], model.predict(some), rtol=0, atol=1e-9)
    described = json.loads((tmp_path / "columns.onnx.inputs.json").read_text())["columns"]
    holds = {column["name"]: column["holds"] for column in described}
    assert list(holds) == list(rows)[:-1] == [own.name for own in session(tmp_path / "columns.onnx").get_inputs()]
    assert [holds[name] for name in ("shop", "size", "member", "at")] == ["number", "text", "boolean", "utc_seconds"]


def test_the_taxi_model_takes_raw_trips(tmp_path):
    first, second = sorted(shared("taxi/green-2024").glob("*.parquet"))[:2]
    options = {"categorical": ["PULocationID", "DOLocationID"], "drop": "total_amount", "where": "fare_amount < 100"}
    speed = "speed = trip_distance / (lpep_dropoff_datetime - lpep_pickup_datetime)"
    model = paceline.train(first, "fare_amount", derive=speed, learning_rate=0.5, **options)
    assert len(model.matrix_columns) > len(model.features)
    found = run_columns(model, need("pandas").read_parquet(second), tmp_path)[0]
    np.testing.assert_allclose(found, model.predict(second), rtol=0, atol=1e-9)


def test_the_manuals_example_runs_on_the_sample(tmp_path, monkeypatch):
    need("onnxruntime")
    frame = need("pandas").read_parquet(ROOT / "samples" / "trips.parquet")
    model = paceline.train(frame, "fare_amount", categorical=["PULocationID", "DOLocationID"], trees=20)
    model.save(tmp_path / "fares.model")
    manual = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    exports = re.findall(r"^paceline (export fares.model .*)$", manual, re.MULTILINE)
    for line in exports:
        assert command(*(tmp_path / word if "." in word else word for word in line.split())).returncode == 0
    monkeypatch.chdir(tmp_path)
    examples = [code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "fares = " in code]
    assert len(examples) == 2
    for code in examples:
        exec(code, names := {"frame": frame})
        np.testing.assert_allclose(names["fares"], model.predict(frame), rtol=1e-5, atol=1e-4)


def test_a_derived_offset_is_inside_the_graph(tmp_path):
    rows = {**trips(), "days": np.linspace(0.5, 3, 3000)}
    options = {"derive": "exposure = ln(days)", "offset": "exposure", "loss": "poisson", "trees": 5}
    model = paceline.train(rows, "fare", features=FEATURES, **options)
    np.testing.assert_allclose(run_columns(model, rows, tmp_path)[0], model.predict(rows), rtol=1e-12)


def test_a_sparse_model_takes_its_columns(tmp_path):
    rows = need("scipy.sparse").random(1500, 300, density=0.05, format="csr", random_state=0)
    model = paceline.BoostRegressor(n_estimators=15).fit(rows, rows @ np.linspace(-3, 3, 300)).model_
    columns = dict(zip(model.features, rows.toarray().T, strict=True))
    np.testing.assert_allclose(run_columns(model, columns, tmp_path)[0], model.predict(rows), atol=1e-9)


def test_text_is_matched_as_paceline_matches_it(tmp_path):
    levels = ["", "a b", "0870", "132", "3.10", "3.1", "NA", "é", None]
    rows = {"_0": levels * 30, "y": np.tile(np.arange(9.0), 30)}
    model = paceline.train(rows, "y", categorical="_0", loss="squared", trees=20, learning_rate=1, l2=0)
    described = json.loads(model.export(tmp_path / "m.onnx", "onnx-columns").read_text(encoding="utf-8"))
    given = [*levels, " a b  ", "  ", "132.0", "870", "A B", "a  b"]
    marked = np.array([described["columns"][0]["missing"] if own is None else own for own in given], dtype=object)
    runtime = session(tmp_path / "m.onnx")
    found = runtime.run(None, {"_0": marked})[0]
    np.testing.assert_allclose(found, model.predict({"_0": given}), atol=1e-9)
    np.testing.assert_allclose(found[:9], range(9), atol=0.1)
    with pytest.raises(Exception, match="`_0` begins or ends with a tab"):
        runtime.run(None, {"_0": np.array(["a b\t"], dtype=object)})


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("upper(word)", "function of text"),
        ("word LIKE 'x%'", "function of text"),
        ("word < 'y'", "quoted text"),
        ("asin(a)", "`asin`"),
        ("floor(log10(a))", "`log10` is compared or rounded"),
        ("round(a, b)", "constant number of digits"),
    ],
)
def test_what_onnx_cannot_express_is_refused_by_name(expression, cause, tmp_path):
    model = derived(["a + 1", expression], trees=2)
    with pytest.raises(paceline.UsageError, match=f"{re.escape(f'e1 = {expression}')}.*{cause}.*transform"):
        model.export(tmp_path / "m.onnx", "onnx-columns")
    assert not list(tmp_path.iterdir())


def test_trees_that_hang_on_a_last_digit_are_refused(tmp_path):
    rows = {"hour": np.tile([2.0, 10], 50), "y": np.tile([0.0, 1], 50)}
    model = paceline.train(rows, "y", derive="wave = sin(hour * pi() / 12 + 1e-12)", features="wave", trees=2)
    with pytest.raises(paceline.UsageError, match=r"wave = sin.*last digits"):
        model.export(tmp_path / "m.onnx", "onnx-columns")


def test_times_with_offsets_of_their_own_are_taken_by_the_wall_clock(tmp_path):
    stamps = [f"2024-{1 + row % 12:02}-03 {row % 24:02}:00:00-0{4 + row % 2}:00" for row in range(200)]
    rows = {"start": stamps, "end": stamps[::-1], "y": np.arange(200.0) % 24}
    model = paceline.train(rows, "y", features="start", trees=5)
    clocks = {"start": need("pandas").to_datetime([stamp[:19] for stamp in stamps])}
    np.testing.assert_allclose(run_columns(model, clocks, tmp_path)[0], model.predict(rows), atol=1e-9)
    with pytest.raises(paceline.UsageError, match=r"end_minus_start.*offsets of their own"):
        paceline.train(rows, "y", trees=5).export(tmp_path / "m.onnx", "onnx-columns")
