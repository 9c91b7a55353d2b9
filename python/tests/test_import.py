"""Models that XGBoost and LightGBM trained, against those libraries."""

import gzip
import json
import pickle
import random
import re

import numpy as np
import paceline
import pytest
from conftest import command, damage, mutants, need
from exporting import EXTREMES, TREES, fitted, ours, probes, run_columns

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
pandas, xgboost, lightgbm = need("pandas"), need("xgboost"), need("lightgbm")

NUMBERS = ["x", "gappy", "zeros"]
XGBOOST = {
    **{
        objective: ("amount", {"objective": objective})
        for objective in "reg:squarederror reg:absoluteerror reg:squaredlogerror reg:gamma reg:tweedie".split()
    },
    "poisson": ("amount", {"objective": "count:poisson"}),
    "huber": ("amount", {"objective": "reg:pseudohubererror", "huber_slope": 5}),
    "quantile": ("amount", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    "logistic": ("yes", {"objective": "binary:logistic"}),
    "given base": ("yes", {"objective": "reg:logistic", "base_score": 0.2}),
    "classes": ("band", {"objective": "multi:softprob", "num_class": 3}),
    "forest": ("band", {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 3, "subsample": 0.6}),
    "dart": ("amount", {"booster": "dart", "rate_drop": 0.4}),
    "one hot": ("amount", {"max_cat_to_onehot": 100}),
    "leaf by leaf": ("amount", {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0}),
    "no splits": ("amount", {"gamma": 1e9}),
}
LIGHTGBM = {
    **{
        objective: ("amount", {"objective": objective})
        for objective in "regression l1 huber fair mape quantile poisson gamma tweedie".split()
    },
    "binary": ("yes", {"objective": "binary", "sigmoid": 0.7}),
    "cross entropy": ("yes", {"objective": "cross_entropy"}),
    "classes": ("band", {"objective": "multiclass", "num_class": 3}),
    "forest": (
        "band",
        {"objective": "multiclass", "num_class": 3, "boosting": "rf", "subsample": 0.6, "subsample_freq": 1},
    ),
    "forest of numbers": ("amount", {"boosting": "rf", "colsample_bytree": 0.6}),
    "dart": ("amount", {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    "zero as missing": ("amount", {"zero_as_missing": True}),
    "nothing missing": ("amount", {"use_missing": False}),
    "no splits": ("amount", {"min_gain_to_split": 1e9}),
}


def table(rows=1500, seed=0):
    draw = np.random.default_rng(seed)
    x, town, zone = draw.normal(size=rows), draw.integers(-1, 40, rows), draw.integers(-1, 6, rows)
    gappy = np.where(draw.random(rows) < 0.2, np.nan, draw.normal(size=rows))
    zeros = np.where(draw.random(rows) < 0.4, 0, draw.normal(size=rows))
    amount = (
        np.exp(0.3 * x) + np.nan_to_num(np.abs(gappy), nan=3) + 2 * (zeros == 0) + np.abs(zeros) + town % 5 + zone % 3
    )
    return pandas.DataFrame(
        {
            "x": x,
            "town": pandas.Categorical.from_codes(town, [f"town {7 * own % 40}" for own in range(40)]),
            "gappy": gappy,
            "zone": pandas.Categorical.from_codes(zone, [132, 7, 1, 50, 2, 99]),
            "zeros": zeros,
            "amount": amount,
            "yes": (amount > 6).astype(int),
            "band": amount.astype(int) % 3,
        }
    )


def inputs(frame, form):
    """The features as a frame with named categories, or as an array of their codes."""
    features = frame.iloc[:, :5]
    if form == "frame":
        return features
    codes = {name: features[name].cat.codes.replace(-1, np.nan) for name in ("town", "zone")}
    return features.assign(**codes).to_numpy(float)


def trained(library, target, parameters, form="frame", rounds=6):
    frame = table()
    if library == "xgboost":
        kinds = {"feature_types": list("qcqcq")} if form == "codes" else {}
        data = xgboost.DMatrix(inputs(frame, form), frame[target], enable_categorical=True, **kinds)
        return xgboost.train({"nthread": 1, **parameters}, data, rounds)
    data = lightgbm.Dataset(
        inputs(frame, form), frame[target], categorical_feature=[1, 3] if form == "codes" else "auto"
    )
    return lightgbm.train({"num_threads": 1, "verbose": -1, "min_data_per_group": 5, **parameters}, data, rounds)


def edges(model, form):
    """Rows at the model's thresholds and the doubles beside them, with extreme numbers, and with unknown codes."""
    frame, draw = table(3000, seed=1), np.random.default_rng(2)
    cuts = [own for tree in json.loads(model.to_bytes())["trees"] for own in tree["thresholds"] if own is not None]
    for name in NUMBERS:
        at = draw.choice(cuts or [0.0], 2000)
        frame.loc[:1999, name] = np.nextafter(at, at + draw.integers(-1, 2, 2000) * (1 + np.abs(at)))
        frame.loc[2000:2499, name] = draw.choice([*EXTREMES, -float(np.float32(1e-35))], 500)
    rows = inputs(frame, form)
    if form == "codes":
        rows[::7, 1] = draw.choice([-1, -5, 40, 64, 5000], len(rows[::7]))
        return rows
    # The same categories under other codes.
    return rows.assign(town=rows["town"].cat.reorder_categories(sorted(rows["town"].cat.categories)))


def assert_same(model, rows, theirs, tolerance):
    theirs = theirs.reshape(len(theirs), -1)
    np.testing.assert_allclose(ours(model, rows)[:, -theirs.shape[1] :], theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("form", ["frame", "codes"])
@pytest.mark.parametrize("case", XGBOOST)
def test_an_xgboost_model_predicts_the_same(case, form):
    booster = trained("xgboost", *XGBOOST[case], form)
    model = paceline.import_model(booster)
    rows = edges(model, form)
    assert_same(model, rows, booster.inplace_predict(rows), 1e-5)


@pytest.mark.parametrize("form", ["frame", "codes"])
@pytest.mark.parametrize("case", LIGHTGBM)
def test_a_lightgbm_model_predicts_the_same(case, form):
    booster = trained("lightgbm", *LIGHTGBM[case], form)
    model = paceline.import_model(booster)
    rows = edges(model, form)
    if form == "frame":
        rows["town"] = rows["town"].cat.add_categories("elsewhere").mask(rows.index % 9 == 0, "elsewhere")
    assert_same(model, rows, booster.predict(rows), 1e-12)


def test_vector_leaves_predict_the_same():
    frame, estimator = table(), xgboost.XGBClassifier(n_estimators=4, n_jobs=1, multi_strategy="multi_output_tree")
    estimator.fit(frame[NUMBERS], frame["band"])
    model = paceline.import_model(estimator)
    rows = edges(model, "frame")[NUMBERS]
    assert_same(model, rows, estimator.predict_proba(rows), 1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_ranker_is_measured_and_trained_further(library, tmp_path):
    frame = table().assign(query=np.arange(1500) // 15)
    ranker = xgboost.XGBRanker(n_jobs=1) if library == "xgboost" else lightgbm.LGBMRanker(n_jobs=1, verbose=-1)
    ranker.set_params(n_estimators=3).fit(frame[NUMBERS], frame["band"], group=[15] * 100)
    model = paceline.import_model(ranker, target="band", group="query")
    assert_same(model, frame, ranker.predict(frame[NUMBERS]), 1e-5)
    model.save(tmp_path / "m.model")
    longer = paceline.train(frame, "band", continue_from=tmp_path / "m.model", trees=20)
    assert longer.eval(frame)["ndcg"] > model.eval(frame)["ndcg"]


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets_are_imported_and_trained_further(strategy, tmp_path):
    frame = table()
    estimator = xgboost.XGBRegressor(n_estimators=3, n_jobs=1, multi_strategy=strategy)
    estimator.fit(frame[NUMBERS], frame[["amount", "band"]])
    model = paceline.import_model(estimator, target="amount,band")
    assert_same(model, frame, estimator.predict(frame[NUMBERS]), 1e-5)
    paceline.import_model(estimator).save(tmp_path / "m.model")
    longer = paceline.train(frame, "amount,band", continue_from=tmp_path / "m.model", trees=20)
    assert longer.eval(frame)["rmse"] < model.eval(frame)["rmse"]


def test_a_pruned_tree_leaves_its_deleted_nodes_behind():
    frame = table()
    booster = xgboost.train({"tree_method": "exact", "gamma": 30}, xgboost.DMatrix(frame[NUMBERS], frame["amount"]), 4)
    assert re.search(rb'"num_deleted":"[1-9]', booster.save_raw("json"))
    assert_same(paceline.import_model(booster), frame, booster.inplace_predict(frame[NUMBERS]), 1e-5)


@pytest.mark.parametrize("case", ["reg:squarederror", "logistic", "forest", "dart"])
def test_shap_values_are_xgboosts(case):
    booster, rows = trained("xgboost", *XGBOOST[case]), inputs(table(200, seed=1), "frame")
    theirs = booster.predict(xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True)
    np.testing.assert_allclose(paceline.import_model(booster).shap_values(rows), theirs, atol=2e-5)


@pytest.mark.parametrize("case", ["regression", "cross entropy", "classes", "zero as missing"])
def test_shap_values_are_lightgbms(case):
    booster, rows = trained("lightgbm", *LIGHTGBM[case]), inputs(table(200, seed=1), "frame")
    own = paceline.import_model(booster).shap_values(rows)
    np.testing.assert_allclose(own.reshape(200, -1), booster.predict(rows, pred_contrib=True), atol=1e-9)


@pytest.mark.parametrize("form", ["frame", "codes"])
@pytest.mark.parametrize(
    ("library", "case"),
    [("xgboost", "reg:gamma"), ("xgboost", "classes"), ("lightgbm", "binary"), ("lightgbm", "zero as missing")],
)
def test_an_imported_model_is_exported_and_trained_further(library, case, form, tmp_path):
    target, parameters = (XGBOOST if library == "xgboost" else LIGHTGBM)[case]
    booster, names = trained(library, target, parameters, form, rounds=2), list(table())[:5]
    model = paceline.import_model(booster, target=target, features=names)
    rows = pandas.DataFrame(edges(model, form), columns=names)
    np.testing.assert_allclose(run_columns(model, rows, tmp_path)[-1].reshape(3000, -1), ours(model, rows), atol=1e-9)

    frame = table(seed=3)
    frame[names] = inputs(frame, form)
    model.export(tmp_path / "again.json", "xgboost")
    assert_same(
        model, frame, xgboost.Booster(model_file=tmp_path / "again.json").inplace_predict(model.transform(frame)), 1e-5
    )
    paceline.import_model(booster, features=names).save(tmp_path / "m.model")
    longer = paceline.train(frame, target, continue_from=tmp_path / "m.model", trees=20)
    metric = "logloss" if model.classes else "rmse"
    assert longer.eval(frame)[metric] < 0.8 * model.eval(frame)[metric]
    barely = paceline.train(frame, target, continue_from=tmp_path / "m.model", trees=1, learning_rate=1e-9)
    np.testing.assert_allclose(ours(barely, frame), ours(model, frame), atol=1e-6)


@pytest.mark.parametrize("case", [case for case in TREES if "forest of" not in case])
def test_our_own_export_comes_back(case, tmp_path):
    model = fitted(case)
    model.export(tmp_path / "m.json", "xgboost")
    again, rows = paceline.import_model(tmp_path / "m.json"), probes(model, np.float64)
    assert (again.features, again.classes) == (model.features, model.classes)
    np.testing.assert_allclose(ours(again, rows), ours(model, rows), rtol=1e-5, atol=1e-6)


def test_early_stopping_is_followed_as_the_saver_follows_it():
    frame, other = table(), table(300, seed=1)
    estimator = xgboost.XGBRegressor(n_estimators=60, learning_rate=1, early_stopping_rounds=4, n_jobs=1)
    estimator.fit(frame[NUMBERS], frame["amount"], eval_set=[(other[NUMBERS], other["amount"])], verbose=False)
    best, whole = estimator.predict(other[NUMBERS]), estimator.get_booster().inplace_predict(other[NUMBERS])
    assert np.abs(best - whole).max() > 0.1
    assert_same(paceline.import_model(estimator), other, best, 1e-5)
    with pytest.warns(paceline.PacelineWarning, match="all are imported"):
        assert_same(paceline.import_model(estimator.get_booster()), other, whole, 1e-5)


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 6, 9], [False, True]])
def test_an_estimator_brings_its_labels(labels):
    frame = table()
    y = np.array(labels)[frame["band"] % len(labels)]
    estimator = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(frame[NUMBERS], y)
    assert paceline.import_model(estimator).predict(frame).tolist() == estimator.predict(frame[NUMBERS]).tolist()


@pytest.mark.parametrize(("case", "labels"), [("binary", ["yes", "no"]), ("classes", [10, 2, 7])])
def test_given_labels_need_not_be_sorted(case, labels):
    booster, rows = trained("lightgbm", *LIGHTGBM[case]), inputs(table(), "frame")
    plain, named = paceline.import_model(booster), paceline.import_model(booster, classes=labels)
    assert named.classes == sorted(labels)
    assert named.predict(rows).tolist() == [labels[code] for code in plain.predict(rows)]


def test_pandas_categories_find_their_features_or_are_refused():
    frame, settings = table(), {"verbose": -1, "num_threads": 1}
    rows = inputs(frame, "frame").assign(
        constant=pandas.Categorical(["only"] * 1500),
        grade=pandas.Categorical.from_codes(frame["band"], ["low", "middle", "high"], ordered=True),
        flag=pandas.Categorical(frame["yes"] == 1),
        step=pandas.Categorical(frame["band"] / 2),
    )
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, frame["amount"]), 8)
    assert_same(paceline.import_model(booster), rows, booster.predict(rows), 1e-12)

    rows = rows[["x", "zone"]].assign(code=frame["town"].cat.codes + 1)
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, frame["amount"], categorical_feature=["zone", "code"]), 8)
    assert_same(paceline.import_model(booster), rows, booster.predict(rows), 1e-12)

    rivals = pandas.DataFrame({"count": frame["band"], "grade": pandas.Categorical(frame["band"] + 5, ordered=True)})
    with pytest.raises(paceline.FormatError, match="which features its lists of pandas categories"):
        paceline.import_model(lightgbm.train(settings, lightgbm.Dataset(rivals, frame["amount"]), 1))
    data = lightgbm.Dataset(rivals.assign(count=frame["yes"]), frame["amount"], categorical_feature=["count"])
    with pytest.raises(paceline.FormatError, match="which features its lists of pandas categories"):
        paceline.import_model(lightgbm.train(settings, data, 1))


def test_lightgbms_monotone_constraints_outlast_further_training(tmp_path):
    frame = table()
    booster = lightgbm.train(
        {"verbose": -1, "monotone_constraints": [0, 1, 0]}, lightgbm.Dataset(frame[NUMBERS], frame["amount"]), 3
    )
    paceline.import_model(booster).save(tmp_path / "m.model")
    longer = paceline.train(frame, "amount", continue_from=tmp_path / "m.model", trees=20)
    assert (
        np.diff(longer.predict({"x": np.zeros(50), "gappy": np.linspace(-3, 3, 50), "zeros": np.zeros(50)})).min() >= 0
    )


@pytest.mark.parametrize(
    ("library", "target", "parameters", "cause"),
    [
        ("xgboost", "amount", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "several quantiles"),
        ("xgboost", "yes", {"objective": "binary:hinge"}, "binary:hinge"),
        ("xgboost", "amount", {"objective": "survival:cox"}, "survival:cox"),
        ("lightgbm", "band", {"objective": "multiclassova", "num_class": 3}, "multiclassova"),
        ("lightgbm", "amount", {"linear_tree": True}, "linear_tree"),
        ("lightgbm", "amount", {"reg_sqrt": True}, "reg_sqrt"),
    ],
)
def test_what_has_no_equal_is_refused_by_name(library, target, parameters, cause):
    with pytest.raises(paceline.FormatError, match=cause):
        paceline.import_model(trained(library, target, parameters, rounds=2))


def test_other_files_are_named_for_what_they_are():
    frame, trees, text = table(), trained("xgboost", "amount", {}), trained("lightgbm", "amount", {})
    linear = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(frame[NUMBERS], frame["amount"]), 1)
    accents = xgboost.DMatrix(pandas.DataFrame({"c": pandas.Categorical(["é", "ö"])}), [0, 1], enable_categorical=True)
    for source, cause in [
        (linear, "gblinear"),
        (xgboost.train({}, accents, 1), "`c` are not valid text"),
        (trees.save_raw("ubj"), "UBJSON"),
        (trees.save_raw("json")[:-900], "truncated"),
        (pickle.dumps(trees), "pickle"),
        (f"[{','.join(trees.get_dump(dump_format='json'))}]".encode(), "dump"),
        (json.dumps(text.dump_model()).encode(), "JSON dump"),
        (text.model_to_string()[:3000].encode(), "truncated"),
        (text.model_to_string()[:-1000].encode(), "truncated"),
        (fitted("squared").to_bytes(), "Paceline file already"),
    ]:
        with pytest.raises(paceline.FormatError, match=cause):
            paceline.import_model(source)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_the_command_imports_the_same_bytes(library, tmp_path):
    booster, theirs, out = trained(library, "amount", {}), tmp_path / "theirs.json", tmp_path / "m.model"
    booster.save_model(theirs)
    answer = json.loads(command("import", theirs, "--out", out, "--target", "amount", "--json").stdout)
    assert answer["library"].lower() == library and answer["features"] == list(table())[:5]
    assert out.read_bytes() == paceline.import_model(booster, target="amount").to_bytes()
    windows = tmp_path / "windows.gz"
    windows.write_bytes(gzip.compress(theirs.read_text().replace("\n", "\r\n").encode("utf-16")))
    assert out.read_bytes() == paceline.import_model(windows, target="amount").to_bytes()


def test_damaged_models_of_the_real_libraries_are_refused_or_work():
    rows, outcomes = inputs(table(50), "frame"), set()
    document = trained("xgboost", *XGBOOST["classes"], rounds=1).save_raw("json").decode()
    words = re.split(r"([ =\n])", trained("lightgbm", *LIGHTGBM["zero as missing"], rounds=1).model_to_string())
    for case in mutants(300):
        dice, broken, edited = random.Random(case), json.loads(document), list(words)
        damage(broken, dice)
        edited[dice.randrange(1200)] = dice.choice(["", "-1", "0", "7", "nan", "-inf", "4294967296", "\n"])
        for source in (json.dumps(broken), "".join(edited)):
            try:
                model = paceline.import_model(source.encode())
                outcomes.add(len(model.shap_values(rows)) == len(model.predict(rows)))
            except paceline.Error:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}
