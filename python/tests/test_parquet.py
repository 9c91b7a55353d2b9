"""Parquet files that other programs wrote give the features that PyArrow reads in them."""

import datetime

import numpy as np
import pytest
from conftest import command, need, shared

pa, pq = need("pyarrow"), need("pyarrow.parquet")
FILES = sorted(shared("parquet-testing").glob("*.parquet"))
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "-nan", "NaT", "\\N"}
# Text such as 03/01/09, which PyArrow leaves as text.
SPELLED_DATES = "date_string_col"
CONSTANTS = ["--derive", "one_ = 1", "--derive", "two_ = 2", "--target", "one_", "--trees", 1, "--threads", 1]


def features(data, names, folder):
    """The columns as a learner gets them. A derived copy of one is read as a feature is, and can be kept."""
    copies = [f"copy_{index}" for index in range(len(names))]
    sources = [f"CAST({name} AS TEXT)" if name == SPELLED_DATES else f'"{name}"' for name in names]
    derived = [f"--derive={copy} = {source}" for copy, source in zip(copies, sources, strict=True)]
    trained = command("train", data, *CONSTANTS, *derived, "--features", "two_", "--out", folder / "model")
    assert trained.returncode == 0, trained.stderr
    out = folder / "out.parquet"
    command("predict", folder / "model", data, "--keep", ",".join(copies), "--out", out).check_returncode()
    return dict(zip(names, pq.read_table(out, columns=copies).columns, strict=True))


def plain(column):
    """Python values under the rules of docs/data.md."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()).to_pylist()
    values = column.to_pylist()
    return [None if value is None else simple(value) for value in values]


def simple(value):
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            value = value.decode("latin-1").encode("unicode_escape").decode().replace("'", "\\'").replace('"', '\\"')
    if isinstance(value, str):
        return None if value.strip() in MISSING else value.strip()
    if isinstance(value, datetime.date):
        return value
    return None if np.isnan(float(value)) else float(value)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_of_the_formats_own_suite(path, tmp_path):
    table = pq.read_table(path, coerce_int96_timestamp_unit="us")
    nested = [field.name for field in table.schema if pa.types.is_nested(field.type)]
    if nested:
        refusal = command("train", path, *CONSTANTS, "--out", tmp_path / "model")
        assert refusal.returncode == 1 and f"`--drop {nested[0]}`" in refusal.stderr
        command("train", path, *CONSTANTS, "--drop", ",".join(nested), "--out", tmp_path / "model").check_returncode()
    flat = [name for name in table.column_names if name not in nested]
    if table.num_rows == 0:
        assert "no rows" in command("train", path, *CONSTANTS, "--out", tmp_path / "model").stderr
    elif flat:
        for name, column in features(path, flat, tmp_path).items():
            expected = plain(table[name])
            if path.stem == "int96_from_spark":
                # PyArrow overflows in the year 290,000. This is the value that the file's authors give.
                expected[5] = 9089380393200000000
            differing = [pair for pair in zip(plain(column), expected, strict=True) if pair[0] != pair[1]]
            assert differing[:3] == [], name


def test_dates_in_text_are_read_only_where_their_order_shows(tmp_path):
    folder, out = shared("parquet-testing"), ["--target=id", "--trees=1", "--out", tmp_path / "model"]
    refusal = command("train", folder / "alltypes_plain.parquet", *out).stderr
    assert "day or the month" in refusal and f"`--drop {SPELLED_DATES}`" in refusal
    command("train", folder / "alltypes_plain.parquet", "--drop", SPELLED_DATES, *out).check_returncode()
    path = folder / "alltypes_tiny_pages.parquet"
    command("train", path, *out).check_returncode()
    command("predict", tmp_path / "model", path, "--out", tmp_path / "out.csv").check_returncode()
    assert f"{SPELLED_DATES}_weekday" in (tmp_path / "model").read_text()


def test_a_dataset_that_pyarrow_partitioned(tmp_path):
    cities, days = ["São Paulo", "a/b=c", None], [datetime.date(2024, 3, day) for day in (9, 25)]
    rows = [{"x": x, "city": cities[x % 3], "day": days[x % 2], "year": 2020 + x % 5} for x in range(60)]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "set", partition_cols=["year", "city", "day"])
    for name in ["_SUCCESS", "_metadata", ".DS_Store", "year=2020/.part-0.parquet.crc", "_temporary/part-0.parquet"]:
        (tmp_path / "set" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "set" / name).write_text("junk")
    found = pa.table(features(tmp_path / "set", list(rows[0]), tmp_path))
    assert found.sort_by("x").to_pylist() == rows


def test_units_do_not_change_the_model_and_zones_do(tmp_path):
    # Hours on both sides of a change of clocks, and of 1970.
    seconds = np.concatenate([start + 1801 * np.arange(150) for start in (1_711_800_000, -100_000)])
    times, target = pa.array(seconds, pa.timestamp("s")), seconds // 3600 % 24 + seconds // 86_400 % 7
    stored = [(unit, zone, False) for unit in ("s", "ms", "us", "ns") for zone in (None, "Europe/Paris")]
    models = {}
    for unit, zone, as_int96 in [*stored, ("us", "UTC", False), ("ms", "-03:30", False), ("ns", None, True)]:
        table = pa.table({"at": times.cast(pa.timestamp(unit, zone)), "y": target})
        pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=as_int96)
        command("train", tmp_path / "t.parquet", "--target=y", "--trees=5", "--out", tmp_path / "m").check_returncode()
        model = (tmp_path / "m").read_text()
        assert models.setdefault(zone, model) == model and "at_hour" in model
    trees = {zone: model.partition('"trees"')[2] for zone, model in models.items()}
    assert trees[None] == trees["UTC"] and len(set(trees.values())) == 3


def test_drifting_taxi_files_give_each_files_own_values(tmp_path):
    folder, names = shared("taxi/drift"), ["tpep_pickup_datetime", "passenger_count", "fare_amount", "airport_fee"]
    expected = {name: [] for name in names}
    for path in sorted(folder.glob("yellow*")):
        table = need("pyarrow.csv").read_csv(path) if path.suffix == ".csv" else pq.read_table(path)
        table = table.rename_columns([name.lower() for name in table.column_names])
        for name in names:
            column = table[name] if name in table.column_names else pa.nulls(table.num_rows)
            if name.endswith("datetime") and not pa.types.is_timestamp(column.type):
                column = pa.array(need("pandas").to_datetime(column.to_pylist(), format="mixed"))
            expected[name] += plain(column)
    assert {name: plain(column) for name, column in features(folder / "yellow*", names, tmp_path).items()} == expected
