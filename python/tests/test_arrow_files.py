"""Arrow IPC and Feather files as PyArrow and Polars write them, lazy frames, and what is refused."""

import datetime
import decimal
import json
import random
import tarfile
import zipfile

import numpy as np
import paceline
import pytest
from conftest import command, mutants, need, trips

pa, feather, pq, pl = need("pyarrow"), need("pyarrow.feather"), need("pyarrow.parquet"), need("polars")
pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
UNUSABLE = ["list", "struct", "map", "runs", "union", "views", "pair"]


def every_type(rows=1000):
    """The nested columns come first, so that a miscount of their buffers would shift all the others."""
    plain, each = pa.table(trips(rows)), range(rows)
    kinds = pa.array([row % 2 for row in each], pa.int8())
    return pa.table(
        {
            "list": [["a"] * (row % 3) for row in each],
            "struct": [{"a": row, "b": "x"} for row in each],
            "map": pa.array([[("k", row)] for row in each], pa.map_(pa.string(), pa.int32())),
            "runs": need("pyarrow.compute").run_end_encode(plain["band"]),
            "union": pa.UnionArray.from_sparse(kinds, [pa.array(each), pa.array(map(str, each))]),
            "views": pa.array([[row] for row in each], pa.list_view(pa.int64())),
            "pair": pa.array([[row, 1] for row in each], pa.list_(pa.int64(), 2)),
            "nothing": pa.nulls(rows),
            "long": pa.array([f"a name that is not inlined {row % 5}" for row in each], pa.string_view()),
            "coded": plain["band"].dictionary_encode(),
            "ordered": pa.DictionaryArray.from_arrays(kinds, ["low", "high"], ordered=True),
            "when": pa.array([row * 9000 for row in each], pa.timestamp("s", "Europe/Berlin")),
            "day": pa.array([datetime.date(2024, 1, 1 + row % 28) for row in each], pa.date64()),
            "clock": pa.array(each, pa.time32("s")),
            "price": [decimal.Decimal(row) / 4 for row in each],
            "flag": [None if row % 7 == 0 else row % 3 == 0 for row in each],
            **{name: plain[name] for name in ("miles", "wait", "zone", "fare")},
        }
    )


def write(path, table, kind="file", rows=300, **options):
    new = pa.ipc.new_file if kind == "file" else pa.ipc.new_stream
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return path


def model(data, **options):
    return paceline.train(data, "fare", trees=4, **options).to_bytes()


@pytest.mark.parametrize("kind", ["file", "stream"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_a_file_gives_the_model_and_the_cells_of_its_table(tmp_path, kind, compression):
    table = every_type()
    path = write(tmp_path / "no extension", table, kind, compression=compression)
    trained = paceline.train(path, "fare", trees=4, drop=UNUSABLE)
    assert trained.to_bytes() == model(table, drop=UNUSABLE)
    trained.save(tmp_path / "model.json")
    kept = ["long", "when", "day", "clock", "price", "flag", "zone"]
    done = command(
        "predict", tmp_path / "model.json", path, "--keep", ",".join(kept), "--out", tmp_path / "out.parquet"
    )
    assert done.returncode == 0, done.stderr
    assert pq.read_table(tmp_path / "out.parquet").select(kept).to_pylist() == table.select(kept).to_pylist()


def test_one_batch_of_many_parts_and_the_writers_own_defaults(tmp_path):
    table = pa.table(trips(140_000))
    write(tmp_path / "whole.arrow", table, rows=None)
    feather.write_feather(table, tmp_path / "a.feather")
    pl.from_arrow(table).with_columns(pl.col("band").cast(pl.Categorical)).write_ipc(tmp_path / "a.ipc")
    pl.from_arrow(table).write_ipc_stream(tmp_path / "a.arrows", compression="zstd")
    assert {model(path) for path in tmp_path.iterdir()} == {model(table)}


@pytest.mark.parametrize("deltas", [False, True])
def test_a_stream_may_change_its_dictionary(tmp_path, deltas):
    levels = [["a", "b"], ["a", "b", "c"], ["c", "a"]]
    columns = [{"shop": pa.array(own * 40).dictionary_encode(), "fare": list(map(ord, own * 40))} for own in levels]
    table = pa.concat_tables(map(pa.table, columns))
    assert model(write(tmp_path / "a.arrows", table, "stream", emit_dictionary_deltas=deltas)) == model(table)


def test_a_folder_gives_its_arrow_files_unless_it_has_other_tables(tmp_path):
    tables = [pa.table(trips(200, seed)) for seed in range(2)]
    for index, table in enumerate(tables):
        feather.write_feather(table, tmp_path / f"{index}.feather")
    assert model(tmp_path) == model(pa.concat_tables(tables))
    pq.write_table(tables[0], tmp_path / "0.parquet")
    with pytest.warns(paceline.PacelineWarning, match="passed over 2 files"):
        assert model(tmp_path) == model(tables[0])


def test_a_stream_that_is_cut_between_batches_is_refused(tmp_path):
    whole = write(tmp_path / "a.arrows", pa.table(trips(600)), "stream").read_bytes()
    first = write(tmp_path / "a.arrows", pa.table(trips(600)).slice(0, 300), "stream").read_bytes()
    for contents in (first[:-8], whole[:-100], whole + whole):
        (tmp_path / "a.arrows").write_bytes(contents)
        with pytest.raises(paceline.DataError, match="truncated or damaged"):
            model(tmp_path / "a.arrows")


@pytest.mark.parametrize("kind", ["file", "stream"])
def test_damage_is_an_error_and_never_a_crash(tmp_path, kind):
    path, refusals = tmp_path / "a.arrow", 0
    sound = [write(path, every_type(12), kind, 6, compression=packing).read_bytes() for packing in (None, "lz4")]
    for seed in mutants(150):
        dice = random.Random(seed)
        contents = bytearray(dice.choice(sound))
        for _ in range(3):
            contents[dice.randrange(len(contents))] = dice.choice([0, 1, 127, 128, 255])
        path.write_bytes(contents)
        try:
            paceline.train(path, "fare", trees=1, drop=UNUSABLE, threads=1)
        except (paceline.DataError, paceline.UsageError):
            refusals += 1
    assert refusals > 20


def test_a_lazy_frame_is_run_once_wherever_a_table_is_taken():
    frame, runs = pl.DataFrame(trips(500)).select("miles", "zone", "fare"), []
    lazy = frame.lazy().map_batches(lambda rows: runs.append(1) or rows, streamable=False).filter(pl.col("miles") > 1)
    eager = frame.filter(pl.col("miles") > 1)
    trained = paceline.train(lazy, "fare", trees=4)
    assert len(runs) == 1 and trained.to_bytes() == model(eager)
    np.testing.assert_array_equal(trained.predict(lazy), trained.predict(eager))
    need("sklearn")
    fits = [paceline.BoostRegressor(n_estimators=4).fit(X.drop("fare"), eager["fare"]) for X in (lazy, eager)]
    np.testing.assert_array_equal(fits[0].predict(lazy.drop("fare")), fits[1].predict(eager.drop("fare")))


def archive(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        for name in names:
            out.writestr(name, "miles,fare\n1,2\n")


def tar(path):
    with tarfile.open(path, "w:gz") as out:
        out.add(__file__, "a.csv")


ROWS = [{"miles": 1, "fare": 2}] * 3


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.xlsx", lambda path: archive(path, "[Content_Types].xml", "xl/workbook.xml"), "Excel workbook.*read_excel"),
        ("a.csv", lambda path: archive(path, "docProps/app.xml"), "Excel workbook.*save the sheet as CSV"),
        ("a.zip", lambda path: archive(path, "a.csv"), "zip archive.*unpack it"),
        ("a.parquet", lambda path: archive(path, "a.parquet"), "zip archive.*unpack it"),
        ("a.tgz", tar, "tar archive.*unpack it"),
        ("a.json", lambda path: path.write_text(json.dumps(ROWS, indent=2)), "is JSON.*read_json"),
        ("a.txt", lambda path: path.write_text(json.dumps([[1, 2]]), encoding="utf-16"), "is JSON"),
        ("a.jsonl", lambda path: path.write_text("\n".join(map(json.dumps, ROWS))), "is JSON"),
        ("a.npy", lambda path: np.save(path, np.eye(3)), "NumPy array.*numpy.load"),
        ("a.feather", lambda path: path.write_bytes(b"FEA1" + bytes(20) + b"FEA1"), "Feather file of version 1"),
        ("a.arrow", lambda path: path.write_text("miles,fare\n1,2\n"), "not an Arrow file"),
    ],
)
def test_other_formats_are_refused_by_what_they_are(tmp_path, name, make, words):
    make(tmp_path / name)
    # The folder that holds nothing else says the same, unless its file is in another encoding.
    for path in [tmp_path / name, tmp_path][: 1 if name in ("a.txt", "a.tgz") else 2]:
        with pytest.raises(paceline.DataError, match=words):
            model(path)


@pytest.mark.parametrize("header", ["[miles]", "FEA1", "ARROW", "[ miles ]"])
def test_a_header_is_not_taken_for_another_format(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header},fare\n" + "".join(f"{row},{row}\n" for row in range(50)))
    assert paceline.train(tmp_path / "a.csv", "fare", trees=1).features == [header]
