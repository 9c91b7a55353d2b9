"""Every kind of model, rows that try its edges, and the programs that read its exports."""

import functools
import json

import numpy as np
import paceline
from conftest import need, trips

FEATURES = ["miles", "wait", "zone"]
TREES = {
    "squared": {"target": "fare"},
    "deep": {"target": "fare", "depth": 9, "min_leaf_rows": 2},
    "stumps": {"target": "fare", "min_leaf_rows": 2000},
    **{loss: {"target": "fare", "loss": loss} for loss in ("absolute", "huber", "poisson", "gamma", "tweedie")},
    "quantile": {"target": "fare", "loss": "quantile", "quantile": 0.8},
    "rank": {"target": "grade", "loss": "rank", "group": "query"},
    "two targets": {"target": "fare,grade"},
    "two targets in one tree": {"target": "fare,grade", "leaf_values": "vector"},
    "logistic": {"target": "dear"},
    "softmax": {"target": "band"},
    "vector leaves": {"target": "band", "leaf_values": "vector"},
    "forest": {"target": "fare", "learner": "forest"},
    "forest of two classes": {"target": "dear", "learner": "forest"},
    "forest of five classes": {"target": "band", "learner": "forest"},
}
ONLY_ONNX = {
    "quantiles": {"target": "fare", "loss": "quantile", "quantile": [0.48, 0.5, 0.52], "trees": 12},
    "interval": {"target": "fare", "interval": 0.9, "trees": 12},
    "interval of counts": {"target": "grade", "loss": "poisson", "interval": 0.9, "trees": 12},
    "elastic net": {"target": "fare", "learner": "elastic-net", "alpha": 0.01},
    "descent": {"target": "dear", "learner": "descent", "l2": 0.1},
}
EXTREMES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e-40, -1e-35, 3.4028234663852886e38, 1e300, -1e300]


@functools.cache
def fitted(case):
    options = {"trees": 12, **TREES[case]} if case in TREES else ONLY_ONNX[case]
    rows = trips()
    rows |= {"grade": np.clip(rows["fare"] // 6 - 1, 0, 4), "query": np.arange(3000) // 20}
    return paceline.train(rows, features=FEATURES, **options)


def probes(model, kind):
    """New rows and an unknown category, with many values at a threshold or next to one in floats of this kind."""
    rows, random = trips(6000, seed=1), np.random.default_rng(2)
    rows["zone"][:20] = ["elsewhere"] * 20
    trees = json.loads(model.to_bytes()).get("trees", [])
    cuts = [own for tree in trees for own in tree["thresholds"] if own is not None]
    for name in ("miles", "wait"):
        rows[name] = rows[name].astype(kind)
        if cuts:
            at = random.choice(cuts, 4000).astype(kind)
            rows[name][:4000] = np.nextafter(at, at + random.integers(-1, 2, 4000).astype(kind))
            with np.errstate(over="ignore"):
                rows[name][-500:] = random.choice(EXTREMES, 500).astype(kind)
    return rows


def sales(rows, seed):
    """A frame on which the default call constructs every kind of column."""
    pandas, random = need("pandas"), np.random.default_rng(seed)
    effects = np.random.default_rng(0).normal(size=(3, 400))
    shop, item, aisle = random.integers(0, 400, rows), random.integers(0, 25, rows), random.integers(0, 16, rows)
    price, cost = (random.integers(1, 30, (2, rows)) / 10).astype(float)
    size, area = random.integers(0, 4, rows), random.normal(size=rows)
    at = pandas.Timestamp("2023-03-01", tz="America/New_York") + pandas.to_timedelta(random.integers(0, 3e7, rows), "s")
    amount = 2 * effects[0, shop] + 2 * effects[1, 16 * item + aisle] + 2 * effects[2, item] * (area > 0.3)
    amount += 6 * np.sin(4 * (price - cost)) + size + at.hour.to_numpy() / 8 + 0.3 * random.normal(size=rows)
    till = random.integers(0, 3, rows)
    amount += 2 * effects[till, 399 - 16 * item - aisle]
    frame = pandas.DataFrame(
        {
            "till": [f"till {own}" for own in till],
            "shop": 3 * shop,
            "item": [f"item {own}" for own in item],
            "aisle": [f"aisle {own}" for own in aisle],
            "price": price,
            "cost": np.where(random.random(rows) < 0.03, np.nan, cost),
            "area": area,
            "size": pandas.Categorical.from_codes(size, ["S", "M", "L", "XL"], ordered=True),
            "member": random.random(rows) < 0.5,
            "at": at,
            "amount": amount,
        }
    )
    for name in ("item", "size", "at"):
        frame.loc[random.random(rows) < 0.03, name] = None
    return frame


@functools.cache
def default_model(**options):
    model = paceline.train(sales(9000, 1), "amount", categorical="shop", learning_rate=0.4, **options)
    constructed = json.loads(model.to_bytes())["constructed"]
    keys = {len(column["lookup"]["keys"]) if "lookup" in column else 0 for column in constructed}
    assert keys == {0, 1, 2, 3}
    return model


def new_sales():
    frame = sales(3000, 2)
    frame.loc[:19, "shop"], frame.loc[10:29, "item"], frame.loc[40:49, "cost"] = 100_001, "item 1b", 0.0
    frame.loc[50:549, "price"] = np.random.default_rng(3).choice(EXTREMES, 500)
    return frame


def ours(model, rows):
    found = model.predict(rows) if model.classes is None else model.predict_proba(rows)
    return found.reshape(len(found), -1)


def check_interval(model, rows, outputs):
    """Gives the outputs without the interval's."""
    if model.interval is None:
        return outputs
    np.testing.assert_allclose(np.column_stack(outputs[1:]), model.predict_interval(rows), rtol=1e-9, atol=1e-9)
    return outputs[:1]


def session(path):
    need("onnx").checker.check_model(str(path), full_check=True)
    return need("onnxruntime").InferenceSession(str(path), providers=["CPUExecutionProvider"])


def feed(runtime, rows):
    """Raw columns in the types that a graph asks for, as the manual does it."""
    pandas = need("pandas")

    def column(values, kind):
        if kind == "tensor(string)":
            return values.astype(object).fillna("").to_numpy()
        if values.dtype.kind == "M":
            values = (values - pandas.Timestamp(0, tz=values.dt.tz and "UTC")).dt.total_seconds()
        return values.to_numpy(float, na_value=np.nan)

    return {own.name: column(pandas.Series(rows[own.name]), own.type) for own in runtime.get_inputs()}


def run_columns(model, rows, folder):
    model.export(folder / "columns.onnx", "onnx-columns")
    runtime = session(folder / "columns.onnx")
    return runtime.run(None, feed(runtime, rows))
