import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paceline
import pytest
from conftest import need, trips

pd, dd, distributed = need("pandas"), need("dask.dataframe"), need("distributed")

pytestmark = pytest.mark.filterwarnings("ignore:.*may leak")

FEATURES = ["miles", "wait", "zone", "shift"]
LONG = dict(target="fare", features=FEATURES, trees=400, depth=3, learning_rate=0.02, row_sample=0.7)


def start(workers):
    # The tests place partitions on workers, from which an idle one would take them.
    with need("dask").config.set({"distributed.scheduler.work-stealing": False}):
        cluster = distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_port=0
        )
    return distributed.Client(cluster, set_as_default=False)


@pytest.fixture(scope="module")
def client():
    with start(5) as client, client.cluster:
        yield client


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    for limit in ("SMALL_ROWS", "SMALL_BYTES"):
        monkeypatch.setattr(f"paceline.dask._rows.{limit}", 0)


@pytest.fixture(scope="module")
def frame():
    """Sorted by its label, with a category that only the last rows have."""
    frame = pd.DataFrame(trips()).sort_values("band", kind="stable", ignore_index=True)
    frame["shift"] = pd.Categorical(np.arange(len(frame)) % 3 * 10)
    frame.loc[2950:, "zone"] = "far away"
    return frame


def spread(client, frame, ranks):
    """Uneven partitions, dealt in turn so that no worker's are neighbours. Of five workers, one has only empty ones."""
    cuts, workers = [0, 7, 900, 900, 1000, 1500, 2100, 2900, 2900, 3000], sorted(client.nthreads())[:ranks]
    pieces = [frame.iloc[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]
    placed = [
        client.submit(lambda x: x, own, workers=[workers[at % ranks]], pure=False) for at, own in enumerate(pieces)
    ]
    client.gather(placed)
    return dd.from_delayed(placed, meta=frame.iloc[:0], verify_meta=False)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_the_model_is_the_local_one(client, frame, ranks):
    rows = spread(client, frame, ranks)
    for options in [
        dict(target="fare", trees=5, row_sample=0.6, holdout=0.2, where="miles > 0.5"),
        dict(target="band", trees=3, leaves=8, metric="auc", patience=2),
        dict(target="dear", learner="forest", trees=3),
    ]:
        model = paceline.dask.train(client, rows, features=FEATURES, **options)
        local = paceline.train(frame, features=FEATURES, **options)
        assert model.to_bytes() == local.to_bytes() and model.summary.metrics == local.summary.metrics
        assert model.summary.ranks == ranks
    for options in [
        dict(target="fare", learner="elastic-net"),
        dict(target="dear", learner="descent", batch_rows=512, epochs=5),
    ]:
        with pytest.warns(match="converge") if "epochs" in options else np.errstate():
            model = paceline.dask.train(client, rows, features=FEATURES, **options)
            local = paceline.train(frame, features=FEATURES, **options)
        assert model.coefficients == pytest.approx(local.coefficients, rel=1e-6, abs=1e-6)


def test_groups_folds_and_their_predictions_are_the_local_ones(client, frame, tmp_path):
    frame = frame.assign(shop=np.arange(len(frame)) % 40)
    options = dict(target="fare", features=FEATURES, trees=4, group="shop", folds=3, where="miles > 0.5")
    model = paceline.dask.train(client, spread(client, frame, 3), out_of_fold=tmp_path / "there.csv", **options)
    local = paceline.train(frame, out_of_fold=tmp_path / "here.csv", **options)
    assert model.to_bytes() == local.to_bytes() and str(model.summary.folds) == str(local.summary.folds)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()


def test_queries_intervals_and_several_outputs_are_the_local_ones(client, frame):
    frame = frame.assign(search=np.arange(len(frame)) % 150, grade=frame["fare"] // 10)
    rows = spread(client, frame, 3)
    for options in [
        dict(target="grade", loss="rank", group="search", holdout=0.2, row_sample=0.7),
        dict(target="fare", interval=0.9),
        dict(target="fare", quantile=[0.1, 0.9]),
        dict(target=["fare", "grade"]),
    ]:
        model = paceline.dask.train(client, rows, features=FEATURES, trees=3, **options)
        local = paceline.train(frame, features=FEATURES, trees=3, **options)
        assert model.to_bytes() == local.to_bytes() and str(model.summary.metrics) == str(local.summary.metrics)
    predictions = paceline.dask.predict(client, model, rows).compute(scheduler=client)
    assert list(predictions) == ["prediction_fare", "prediction_grade"]
    assert (predictions.to_numpy() == model.predict(frame)).all()


def test_paths_validation_and_the_trace(client, frame, tmp_path):
    frame[:1000].to_parquet(tmp_path / "a.parquet")
    frame[1000:].to_csv(tmp_path / "b.csv", index=False)
    paths, options = [tmp_path / "a.parquet", tmp_path / "b.csv"], dict(target="fare", features=FEATURES, trees=4)
    model = paceline.dask.train(client, paths, valid=spread(client, frame, 2), trace=tmp_path / "trace", **options)
    local = paceline.train(paths, valid=frame, **options)
    assert model.to_bytes() == local.to_bytes() and model.summary.metrics == local.summary.metrics
    steps = json.loads((tmp_path / "trace").read_text())["supersteps"]
    assert {step["rank"] for step in steps if step["seconds_exchanging"] > 0} == set(range(5))
    assert 0 < model.summary.communication["exchanging"] < 1
    assert (paceline.dask.predict(client, model, paths).compute(scheduler=client) == model.predict(paths)).all()

    model.save(tmp_path / "model")
    options["continue_from"] = tmp_path / "model"
    assert paceline.dask.train(client, paths, **options).to_bytes() == paceline.train(paths, **options).to_bytes()


def test_a_search_finds_the_local_model(client, frame, tmp_path):
    (tmp_path / "space.toml").write_text("[parameters]\ndepth = [2, 3, 5]\n")
    options = dict(target="fare", features=FEATURES, trees=3, tune=3, tune_space=tmp_path / "space.toml")
    assert (
        paceline.dask.train(client, spread(client, frame, 2), **options).to_bytes()
        == paceline.train(frame, **options).to_bytes()
    )


def test_predictions_keep_the_frames_index(client, frame):
    frame = frame.set_axis(frame.index[::-1] * 2)
    model, rows = paceline.train(frame, target="band", features=FEATURES, trees=3), spread(client, frame, 3)
    labels = paceline.dask.predict(client, model, rows).compute(scheduler=client)
    assert labels.index.equals(frame.index) and labels.tolist() == model.predict(frame).tolist()
    probabilities = paceline.dask.predict_proba(client, model, rows).compute(scheduler=client)
    assert (
        probabilities.columns[0] == "probability_band 0"
        and (probabilities.to_numpy() == model.predict_proba(frame)).all()
    )


def test_one_ranks_error_is_raised_with_its_own_message(client, frame, tmp_path):
    rows = spread(client, frame.assign(w=np.where(frame.index == 2950, -1, 1)), 3)
    with pytest.raises(paceline.DataError, match=r"(?s)partition 8, row 51.*-1.*raised on the worker tcp://"):
        paceline.dask.train(client, rows, target="fare", weight="w", trees=2)
    with pytest.raises(paceline.UsageError, match="`fair`"):
        paceline.dask.train(client, rows, target="fair")
    with pytest.raises(paceline.Error, match="absent.parquet"):
        paceline.dask.train(client, tmp_path / "absent.parquet", target="fare")
    with pytest.raises(ZeroDivisionError):
        paceline.dask.train(client, rows.map_partitions(lambda own: 1 // 0, meta=rows._meta), target="fare")
    assert not any(client.run(lambda dask_worker: len(dask_worker.handlers["paceline_join"].__self__.meshes)).values())


def test_a_worker_of_another_version_is_named(client, frame):
    def pretend(version):
        paceline._native.__version__ = version

    odd = sorted(client.nthreads())[1]
    client.run(pretend, "0.0.1", workers=[odd])
    try:
        with pytest.raises(paceline.Error, match=f"{odd} has Paceline 0.0.1"):
            paceline.dask.train(client, spread(client, frame, 2), target="fare")
    finally:
        client.run(pretend, paceline.__version__, workers=[odd])


def test_two_trainings_at_once_both_finish(client, frame):
    rows, options = spread(client, frame, 3), dict(LONG, trees=30)
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda seed: paceline.dask.train(client, rows, seed=seed, **options), [1, 2]))
    assert [model.to_bytes() for model in models] == [
        paceline.train(frame, seed=seed, **options).to_bytes() for seed in [1, 2]
    ]


def test_a_checkpoint_resumes_on_other_workers(client, frame, tmp_path):
    options = dict(LONG, checkpoint=tmp_path / "saved")
    paceline.dask.train(client, spread(client, frame, 3), **dict(options, trees=4))
    resumed = paceline.dask.train(client, spread(client, frame, 2), **dict(options, trees=9), resume=True)
    assert resumed.to_bytes() == paceline.train(frame, **dict(LONG, trees=9)).to_bytes()
    with pytest.raises(paceline.DataError, match=f"{tmp_path}/saved was made with other options"):
        paceline.dask.train(client, spread(client, frame, 2), **dict(options, depth=4), resume=True)


@pytest.mark.parametrize("victim", [0, 1])
def test_training_goes_on_without_a_killed_worker(frame, tmp_path, victim):
    frame.to_parquet(tmp_path / "trips.parquet")
    with start(2) as client, client.cluster:
        address, process = sorted(client.run(os.getpid).items())[victim]

        def kill():
            while not (tmp_path / "saved").exists() and not ended.is_set():
                time.sleep(0.005)
            os.kill(process, signal.SIGKILL)

        ended, killer = threading.Event(), threading.Thread(target=kill)
        data, local = (tmp_path / "trips.parquet",) * 2 if victim else (dd.from_pandas(frame, npartitions=16), frame)
        killer.start()
        try:
            with pytest.warns(
                paceline.PacelineWarning, match=f"{address} was lost; training goes on from its checkpoint"
            ):
                model = paceline.dask.train(client, data, checkpoint=tmp_path / "saved", **LONG)
        finally:
            ended.set()
            killer.join()
    assert model.to_bytes() == paceline.train(local, **LONG).to_bytes()


def test_unknown_categories_of_numbers_are_categories(client, frame):
    plain = frame[["miles", "fare"]].assign(code=np.arange(len(frame)) % 7)
    lazy = dd.from_pandas(plain, npartitions=3).astype({"code": "category"})
    local = paceline.train(plain.astype({"code": "category"}), "fare", trees=3)
    assert paceline.dask.train(client, lazy, "fare", trees=3).to_bytes() == local.to_bytes()


def test_text_files_are_read_as_stated(client, tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(("x,y\n" + "Zürich,0\nNA,10\n?,20\n" * 50).encode("cp1252"))
    options = dict(encoding="cp1252", missing="?", trees=3)
    model = paceline.dask.train(client, path, "y", **options)
    assert model.to_bytes() == paceline.train(path, "y", **options).to_bytes()
    found = paceline.dask.predict(client, model, path, encoding="cp1252").compute(scheduler=client)
    assert found.tolist() == model.predict(path, encoding="cp1252").tolist()


def test_an_unfinished_checkpoint_is_not_replaced(client, frame, tmp_path):
    path = tmp_path / "saved"
    paceline.train(frame, "fare", features=FEATURES, trees=2, checkpoint=path)
    path.write_text(path.read_text().replace('"finished":true', '"finished":false'))
    with pytest.raises(paceline.UsageError, match="resume"):
        paceline.dask.train(client, frame, "fare", trees=2, checkpoint=path)


def test_a_small_default_fit_makes_no_exchanges(client, frame, monkeypatch, tmp_path):
    monkeypatch.undo()
    small, options = frame.iloc[::10], dict(target="fare", features=FEATURES)
    small.to_parquet(tmp_path / "small.parquet", index=False)
    for local, rows in [(small, spread(client, small, 3)), (tmp_path / "small.parquet",) * 2]:
        model = paceline.dask.train(client, rows, trace=tmp_path / "trace", **options)
        assert json.loads((tmp_path / "trace").read_text())["ranks"] == 1
        assert np.array_equal(model.predict(small), paceline.train(local, **options).predict(small))
