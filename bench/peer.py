"""Runs one peer on one job, in a process of its own, and prints its seconds, peak memory and test metric as JSON.

The clock runs from opening the Parquet file to the saved model. Starting Python and importing are left out.
"""

import importlib
import json
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jobs import JOBS, LEAKS, ZONES, Job
from tables import Table, prepare, read

# How to predict, and how to save.
Trained = tuple[Callable[[Any], Any], Callable[[Path], object]]


def features_of(frame: pd.DataFrame, table: Table, peer: str) -> Any:
    """What the peer learns from: for the Commission's files, the features that Paceline generates itself."""
    frame = frame.drop(columns=table.target)
    if "text" in frame:
        words = importlib.import_module("sklearn.feature_extraction.text").CountVectorizer(dtype=np.float32)
        return words.fit(read(table.train)["text"]).transform(frame["text"])
    if table.target == "y":
        matrix = frame.to_numpy(dtype=np.float32)
        return np.nan_to_num(matrix, nan=-1.0) if peer == "xgboost-filled" else matrix
    times = [frame.pop(f"lpep_{end}_datetime") for end in ("pickup", "dropoff")]
    for index, column in enumerate(times):
        for part in ("hour", "day_of_week", "day", "month", "year"):
            frame[f"{part}{index}"] = getattr(column.dt, part)
    frame["seconds"] = (times[1] - times[0]).dt.total_seconds()
    frame["store_and_fwd_flag"] = pd.Categorical(frame["store_and_fwd_flag"], ["N", "Y"])
    return frame.drop(columns=LEAKS).astype({zone: pd.CategoricalDtype(range(266)) for zone in ZONES})


def xgboost(library: Any, job: Job, x: Any, y: Any, threads: int) -> Trained:
    settings: dict[str, Any] = {"nthread": threads, "max_bin": 256, "max_depth": job.depth or 0, "eta": 0.1}
    settings["subsample"] = job.sample
    if job.leaves:
        settings |= {"grow_policy": "lossguide", "max_leaves": job.leaves}
    if job.classes:
        settings |= {"objective": "binary:logistic", "min_child_weight": 1e-3}
    if job.classes > 2:
        settings |= {"objective": "multi:softprob", "num_class": job.classes}
    if job.learner == "forest":
        settings |= {"num_parallel_tree": job.trees, "eta": 1, "lambda": 0, "min_child_weight": 5}
        settings |= {"subsample": 0.632, "colsample_bynode": 1 / 3}
    rows = library.QuantileDMatrix(x, y, max_bin=256, nthread=threads, enable_categorical=True)
    model = library.train(settings, rows, 1 if job.learner == "forest" else job.trees)
    return model.inplace_predict, lambda out: model.save_model(out.with_suffix(".ubj"))


def lightgbm(library: Any, job: Job, x: Any, y: Any, threads: int) -> Trained:
    settings = {
        "objective": {0: "regression", 2: "binary"}.get(job.classes, "multiclass"),
        "num_class": job.classes if job.classes > 2 else 1,
        "num_threads": threads,
        "max_depth": job.depth or -1,
        "num_leaves": job.leaves or 2 ** (job.depth or 0),
        "learning_rate": 0.1,
        "lambda_l2": 1,
        "min_data_in_leaf": job.min_leaf_rows,
        "max_bin": 255,
        "verbose": -1,
    }
    if job.sample < 1:
        settings |= {"bagging_fraction": job.sample, "bagging_freq": 1}
    # On the other tables LightGBM times both ways itself.
    if job.min_leaf_rows == 1:
        settings["force_col_wise" if job.table in ("wide", "small") else "force_row_wise"] = True
    model = library.train(settings, library.Dataset(x, y), job.trees)
    return lambda test: model.predict(test, num_threads=threads), model.save_model


def ydf(library: Any, job: Job, x: Any, y: Any, threads: int) -> Trained:
    def columns(matrix: Any) -> dict[str, Any]:
        return {f"x{index}": matrix[:, index] for index in range(matrix.shape[1])}

    library.verbose(0)
    learner = library.RandomForestLearner(
        label="y",
        task=library.Task.REGRESSION,
        num_trees=job.trees,
        # YDF counts the root as a level.
        max_depth=(job.depth or 0) + 1,
        min_examples=5,
        num_candidate_attributes_ratio=1 / 3,
        compute_oob_performances=False,
        discretize_numerical_columns=True,
        num_threads=threads,
    )
    model = learner.train(columns(x) | {"y": y})
    return lambda test: model.predict(columns(test)), lambda out: model.save(str(out))


def scikit_learn(library: Any, job: Job, x: Any, y: Any, threads: int) -> Trained:
    def save(out: Path) -> None:
        out.write_bytes(pickle.dumps(model))

    if job.learner == "forest":
        model = library.RandomForestRegressor(job.trees, max_depth=job.depth, min_samples_leaf=5, max_features=1 / 3)
        return model.set_params(n_jobs=threads, random_state=0).fit(x, y).predict, save
    mean, spread = np.nanmean(x, axis=0, dtype=np.float64), np.nanstd(x, axis=0, dtype=np.float64)
    model = library.ElasticNetCV(l1_ratio=0.5, alphas=100, cv=5, n_jobs=threads)
    model.fit(np.nan_to_num((x - mean) / spread, copy=False), y)
    return lambda test: model.predict(np.nan_to_num((test - mean) / spread)), save


def glmnet(job: Job, table: Table) -> dict[str, float]:
    """R times its own cross-validation, from a matrix in memory, on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        frames = [read(table.train), read(table.test)]
        for name, frame in zip(("train", "test"), frames, strict=True):
            frame.fillna(frames[0].mean()).to_csv(f"{folder}/{name}.csv", index=False)
        command = ["Rscript", str(Path(__file__).with_name("glmnet.R")), folder]
        seconds, *predictions = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    return {"seconds": seconds, "error": error(job, np.array(predictions), frames[1]["y"].to_numpy())}


def paceline(library: Any, job: Job, x: Any, y: Any, threads: int) -> Trained:
    model = library.train(x, y, threads=threads, device="cpu", **job.options())
    predict = partial(model.predict_proba if job.classes else model.predict, threads=threads, device="cpu")
    return (lambda test: predict(test)[:, 1]) if job.classes == 2 else predict, model.save


def trainer(job: Job, name: str) -> Callable[[Any, Any, int], Trained]:
    """Imports the contender."""
    module = {"scikit-learn": "sklearn.ensemble" if job.learner == "forest" else "sklearn.linear_model"}.get(name)
    train = {"lightgbm": lightgbm, "ydf": ydf, "scikit-learn": scikit_learn, "paceline": paceline}.get(name, xgboost)
    return partial(train, importlib.import_module(module or name.removesuffix("-filled")), job)


def error(job: Job, predictions: Any, truth: Any) -> float:
    if not job.classes:
        return float(np.abs(predictions - truth).mean())
    probabilities = predictions if job.classes > 2 else np.column_stack([1 - predictions, predictions])
    return float(-np.log(probabilities[np.arange(len(truth)), truth.astype(int)].clip(1e-15)).mean())


def main() -> None:
    name, peer, threads, data, cache, out = sys.argv[1:]
    job = JOBS[name]
    table = prepare(job.table, Path(data), Path(cache))
    if peer == "glmnet":
        print(json.dumps(glmnet(job, table)))
        return
    train = trainer(job, peer)

    started = time.perf_counter()
    frame = read(table.train)
    x, y = features_of(frame, table, peer), frame[table.target].to_numpy()
    del frame
    predict, save = train(x, y, int(threads))
    save(Path(out))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    test = read(table.test)
    found = error(job, predict(features_of(test, table, peer)), test[table.target].to_numpy())
    print(json.dumps({"seconds": seconds, "peak_kib": peak, "error": found}))


if __name__ == "__main__":
    main()
