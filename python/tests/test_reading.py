"""Typed data is never reinterpreted, and a table means the same in every format."""

import datetime as dt
import decimal
import sys
import warnings

import numpy as np
import paceline
import pytest
from conftest import command, need

pd, pa, pq = need("pandas"), need("pyarrow"), need("pyarrow.parquet")

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")

EXACT = dict(trees=200, learning_rate=0.3, min_leaf_rows=1, loss="squared", threads=1)


def learned(levels, **options):
    """A model whose target is ten times the position of `x` among the levels."""
    codes = np.arange(100 * len(levels)) % len(levels)
    return paceline.train(pd.DataFrame({"x": pd.Series(levels).iloc[codes]}), 10.0 * codes, **EXACT, **options)


def scores(model, data):
    return model.predict(data if isinstance(data, str | pd.DataFrame) else pd.DataFrame({"x": data})).round().tolist()


def test_only_null_is_missing_in_typed_text(tmp_path):
    levels = ["EU", "NA", None, "", "null", "nan"]
    model = learned(levels)
    assert scores(model, levels) == scores(model, levels * 10)[:6] == [0, 10, 20, 30, 40, 50]
    (tmp_path / "new.csv").write_text("x\nNA\nnan\n")
    assert scores(model, str(tmp_path / "new.csv")) == [10, 50]
    frame = pd.DataFrame({"x": [0, 1, 2] * 30, "y": ["EU", "NA", "APAC"] * 30})
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.parquet"):
        assert paceline.train(data, "y", trees=3).classes == ["APAC", "EU", "NA"]


def test_a_model_of_a_file_scores_the_frame_that_pandas_reads(tmp_path):
    path, words, codes = tmp_path / "t.csv", ["EU", "NA", "AS"], ["0870", "3.10", "12", "007"]
    path.write_text("a,b,y\n" + "".join(f"{words[at % 3]},{codes[at % 4]},{at % 12}\n" for at in range(600)))
    model = paceline.train(path, "y", categorical="b", **EXACT)
    for frame in (pd.read_csv(path), pd.read_csv(path, dtype=str, keep_default_na=False)):
        with warnings.catch_warnings(action="error"):
            assert (model.predict(frame) == model.predict(path)).all()


@pytest.mark.parametrize("expression", ["length(x)", "CASE WHEN x = 'NA' THEN 2 ELSE 5 END"])
def test_a_word_that_only_an_expression_reads_stays_a_value(expression, tmp_path):
    frame = pd.DataFrame({"x": ["Europe"] * 3000 + ["NA"] * 50, "y": [0.0] * 3000 + [10.0] * 50})
    model = paceline.load(paceline.train(frame, "y", derive={"v": expression}, features="v", **EXACT).to_bytes())
    (tmp_path / "new.csv").write_text("x\nNA\nEurope\n")
    assert scores(model, str(tmp_path / "new.csv")) == scores(model, ["NA", "Europe"]) == [10, 0]


@pytest.mark.parametrize("test", ["CASE WHEN x = 'NA'", "CASE upper(x) WHEN 'NA'", "CASE WHEN x IN ('NA', 'SA')"])
def test_an_expression_that_looks_for_na_finds_it_in_a_file(test, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "EU,0\nNA,10\n" * 50)
    model = paceline.train(tmp_path / "t.csv", "y", derive={"v": f"{test} THEN 1 ELSE 0 END"}, features="v", **EXACT)
    assert scores(model, str(tmp_path / "t.csv"))[:2] == scores(model, ["EU", "NA"]) == [0, 10]


@pytest.mark.parametrize(
    "expression", ["coalesce(length(x), 9)", "CASE WHEN x <> 'EU' THEN 1 WHEN x IS NULL THEN 9 ELSE 2 END"]
)
def test_a_word_that_was_missing_in_a_file_is_missing_in_a_frame(expression, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "EU,0\nNA,10\nSA,0\n" * 50)
    model = paceline.train(tmp_path / "t.csv", "y", derive={"v": expression}, features="v", **EXACT)
    assert scores(paceline.load(model.to_bytes()), ["EU", "NA", None]) == [0, 10, 10]


def test_a_filter_says_that_it_takes_na_for_missing(tmp_path):
    (tmp_path / "t.csv").write_text("x,z,y\n" + "EU,1,0\nNA,2,10\nSA,3,0\nSA,4,5\n" * 50)
    with pytest.warns(match="`NA` counts as missing in `x`"):
        assert paceline.train(tmp_path / "t.csv", "y", where="x <> 'EU'", trees=1).summary.rows == 100
    assert paceline.train(tmp_path / "t.csv", "y", where="x <> 'EU'", missing="", trees=1).summary.rows == 150


def test_padded_codes_that_are_learned_as_numbers_are_named(tmp_path):
    (tmp_path / "t.csv").write_text("zip,y\n" + "02134,0\n10001,10\n" * 50)
    with pytest.warns(match="`zip` is learned as numbers, but some start with a zero"):
        paceline.train(tmp_path / "t.csv", "y", **EXACT)


def test_a_file_of_another_locale_does_not_inherit_the_order_of_day_and_month(tmp_path):
    days = "".join(f"{day:02}/03/2024;{day},5;{day}\n" for day in range(1, 29))
    (tmp_path / "t.csv").write_text("day;price;y\n" + days * 4)
    model = paceline.train(tmp_path / "t.csv", "y", trees=2)
    (tmp_path / "same.csv").write_text("day;price\n03/04/2024;2,5\n")
    (tmp_path / "other.csv").write_text("day,price\n03/04/2024,2.5\n")
    assert len(model.predict(tmp_path / "same.csv")) == 1
    with pytest.raises(paceline.DataError, match="month"):
        model.predict(tmp_path / "other.csv")


def test_text_codes_stay_apart():
    for codes in (["3.1", "3.10", "0870", "870"], ["132", "132.0"]):
        assert scores(learned(codes, categorical="x"), codes) == [10 * at for at in range(len(codes))]
    assert scores(learned([132, 7], categorical="x"), [7.0, 132.0]) == [10, 0]
    assert scores(learned([132.0, 7.0], categorical="x"), ["7", "132"]) == [10, 0]


@pytest.mark.parametrize("levels", [["poor", "fair", "good", "best"], [4, 3, 2, 1]])
@pytest.mark.parametrize("has_arrow", [True, False])
def test_an_ordered_category_is_ordered_as_declared(levels, has_arrow, monkeypatch):
    ordered = pd.Categorical(levels, levels, ordered=True)
    frame = pd.DataFrame({"x": ordered.take(np.arange(400) % 4), "y": np.arange(400) % 4 * 10.0})
    if not has_arrow:
        monkeypatch.setitem(sys.modules, "pyarrow", None)
    model = paceline.train(frame, "y", monotone={"x": 1}, **EXACT)
    monkeypatch.undo()
    model = paceline.load(model.to_bytes())
    assert scores(model, ordered) == scores(model, levels) == [0, 10, 20, 30]
    assert scores(model, pd.Categorical(levels[2:] * 10))[:2] == [20, 30]
    with pytest.warns(paceline.PacelineWarning, match="not seen in training"):
        model.predict({"x": ["other"]})


def test_an_order_survives_files_and_other_frames(tmp_path):
    pl, levels = need("polars"), ["poor", "fair", "unused", "good"]
    frame = pd.DataFrame(
        {"x": pd.Categorical(["good", "poor", "fair"] * 50, levels, ordered=True), "y": [2, 0, 1] * 50}
    )
    polars = pl.DataFrame({"x": pl.Series(list(frame.x), dtype=pl.Enum(levels)), "y": list(frame.y)})
    frame.to_parquet(tmp_path / "pandas.parquet", row_group_size=40)
    polars.write_parquet(tmp_path / "polars.parquet")
    expected = paceline.train(frame, "y", monotone={"x": 1}, **EXACT).predict(frame)
    assert expected[:3].round().tolist() == [2, 0, 1]
    for data in (polars, tmp_path / "pandas.parquet", tmp_path / "polars.parquet"):
        assert (paceline.train(data, "y", monotone={"x": 1}, **EXACT).predict(frame) == expected).all()


def test_bins_of_pandas_are_levels():
    cut = pd.cut([1, 7, 20, 200], [0, 5, 10, 100, 1000])
    assert scores(learned(cut, monotone={"x": 1}), cut) == [0, 10, 20, 30]
    assert scores(learned(cut.as_unordered()), cut) == [0, 10, 20, 30]


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [1, 2, 3], [2023, 2024, 7]])
def test_numbered_columns_are_matched_by_name(labels):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=labels)
    model = paceline.train(frame, frame[labels[0]].to_numpy(), trees=10)
    need("sklearn")
    regressor = paceline.BoostRegressor(n_estimators=10).fit(frame, frame[labels[0]].to_numpy())
    for fitted in (model, regressor):
        assert (fitted.predict(frame[labels[::-1]]) == fitted.predict(frame)).all()
        assert (fitted.predict(frame[labels[::-1]][:2]) == fitted.predict(frame)[:2]).all()


def test_a_model_keeps_its_zone():
    times = pd.Series(pd.date_range("2024-03-01", periods=24 * 20, freq="h", tz="America/New_York"))
    model = paceline.train(pd.DataFrame({"x": times}), times.dt.hour.to_numpy(), features="x_hour", **EXACT)
    local = pd.Series(pd.to_datetime(["2025-01-03 08:00", "2025-07-03 08:00"] * 10))
    zoned = local.dt.tz_localize("America/New_York")
    for given in (local, zoned, zoned.dt.tz_convert("UTC"), zoned.dt.tz_convert("Asia/Kolkata"), zoned.astype(str)):
        assert scores(model, given) == [8] * 20 and scores(model, given[:2]) == [8, 8]
    naive = paceline.train({"x": times.dt.tz_localize(None)}, times.dt.hour.to_numpy(), features="x_hour", **EXACT)
    assert scores(naive, zoned) == [8] * 20


def test_a_saved_index_is_no_feature(tmp_path):
    frame = pd.DataFrame({"x": np.arange(50.0), "y": np.arange(50.0)}, pd.Index(np.arange(50) * 3 % 50, name="key"))
    frame.to_parquet(tmp_path / "named.parquet")
    pq.write_table(pa.table({**frame.to_dict("list"), "__null_dask_index__": range(50)}), tmp_path / "dask.parquet")
    expected = paceline.train(frame, "y", trees=3).to_bytes()
    for data in (tmp_path / "named.parquet", tmp_path / "dask.parquet", pa.Table.from_pandas(frame)):
        assert paceline.train(data, "y", trees=3).to_bytes() == expected
    assert paceline.train(tmp_path / "named.parquet", "y", features="key", trees=3).features == ["key"]


def test_kept_columns_keep_their_types(tmp_path):
    columns = {
        "nanos": pa.array([1_704_164_645_123_456_789, None], pa.timestamp("ns", "America/New_York")),
        "small": pa.array([7, None], pa.int8()),
        "large": pa.array([2**64 - 1, 0], pa.uint64()),
        "single": pa.array([0.2, None], pa.float32()),
        "price": pa.array([decimal.Decimal("1.10"), None], pa.decimal128(9, 2)),
        "clock": pa.array([dt.time(1, 2, 3, 500000), None]),
        "span": pa.array([1500, None], pa.duration("ms")),
        "bytes": pa.array([b"\xff", None]),
        "text": pa.array([" NA", None]),
    }
    pq.write_table(pa.table({"x": [0, 1], **columns}), tmp_path / "new.parquet")
    learned([0, 1]).save(tmp_path / "m")
    call = ("predict", tmp_path / "m", tmp_path / "new.parquet", "--keep", ",".join(columns))
    assert command(*call, "--out", tmp_path / "out.parquet").returncode == 0
    assert pq.read_table(tmp_path / "out.parquet").drop(["prediction"]).equals(pa.table(columns))
    assert (
        command(*call)
        .stdout.splitlines()[1]
        .startswith("2024-01-01 22:04:05.123456789-05:00,7,18446744073709551615,0.2,1.10,01:02:03.500,1.5,\\xff, NA,")
    )


def test_options_for_text_files(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(("x,y\n" + "Zürich,0\nNA,10\n?,20\n" * 50).encode("cp1252"))
    with pytest.raises(paceline.DataError, match='encoding="windows-1252"'):
        paceline.train(path, "y")
    model = paceline.train(path, "y", encoding="cp1252", missing=["?"], **EXACT)
    assert model.predict(path, encoding="cp1252")[:3].round().tolist() == scores(model, ["Zürich", "NA", None])
    assert model.eval(path, encoding="cp1252")["rmse"] < 0.1
    assert paceline.train(path, "x", encoding="cp1252", missing=[], trees=2).classes == ["?", "NA", "Zürich"]


def test_a_feature_without_values_is_named():
    model = paceline.train(np.random.default_rng(0).random((50, 2)), np.arange(50), trees=2)
    for rows in (3, 300):
        with pytest.warns(paceline.PacelineWarning, match=f"`x1` is missing in all {rows} rows"):
            model.predict(np.tile([0.5, np.nan], (rows, 1)))


def test_a_model_is_not_saved_over_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    with pytest.raises(paceline.UsageError, match="would replace"):
        learned([0, 1]).save(tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "x,y\n1,2\n"


def random_table(seed, rows=150):
    dice = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(np.arange(rows) % 11 == dice.integers(11))

    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(dice.integers(10**7, size=rows), "s")
    frame = pd.DataFrame(
        {
            "amount": with_gaps((dice.random(rows) * 10.0 ** dice.integers(5)).round(dice.integers(1, 4))),
            "count": dice.integers(-5, 2000, rows),
            "word": with_gaps(dice.choice(["EU", "NA", "null", "a,b", 'x"y', "é", "Total", "None"], rows)),
            "code": dice.choice(dice.choice(["3.1", "3.10", "0870", "870", "007", "B2", "+49"], 5), rows),
            "zone": with_gaps(dice.integers(5, size=rows)),
            "flag": dice.random(rows) < 0.5,
            "at": with_gaps(times.tz_localize([None, "UTC", "+05:30"][seed % 3])),
        }
    )
    ranks = frame.rank(pct=True).fillna(2)
    return frame.assign(y=(ranks.sum(axis=1) + frame["at"].dt.hour.fillna(0) / 24).round(4))


OPTIONS = dict(categorical=["code", "zone"], derive={"v": "amount * 2 + length(word)"}, trees=15, min_leaf_rows=2)


@pytest.mark.parametrize("seed", range(12))
def test_every_format_trains_the_same_model_and_scores_alike(seed, tmp_path):
    frame = random_table(seed)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    forms = (frame, tmp_path / "t.csv", tmp_path / "t.parquet")
    models = [paceline.train(form, "y", **OPTIONS) for form in forms]
    assert models[0].to_bytes() == models[1].to_bytes() == models[2].to_bytes()
    model = paceline.load(models[0].to_bytes())
    for form in forms:
        assert (model.predict(form) == models[0].predict(frame)).all()


@pytest.mark.parametrize("seed", range(12))
def test_any_rows_score_as_they_did_in_the_whole(seed, tmp_path):
    frame, dice, path = random_table(seed), np.random.default_rng(seed), tmp_path / "t.csv"
    dialect = [{}, dict(sep=";", decimal=","), dict(sep=";"), dict(sep="\t", decimal=",")][seed % 4]
    dates = ["%d/%m/%Y %H:%M:%S%z", "%m/%d/%Y %I:%M:%S %p%z"][seed // 4 % 2]
    frame.to_csv(path, index=False, date_format=dates, **dialect)
    model = paceline.train(path, "y", **OPTIONS)
    whole, (header, *lines) = model.predict(path), path.read_text().splitlines()
    assert (model.predict(frame) == whole).all()
    for count in [1] * 30 + [2, 3, 5, 20] * 3:
        rows = dice.choice(len(frame), count, replace=False)
        path.write_text("\n".join([header, *(lines[row] for row in rows)]))
        assert (model.predict(path) == whole[rows]).all(), path.read_text()
        assert (model.predict(frame.iloc[rows]) == whole[rows]).all()
