"""Times boosting on MPI ranks against threads, and on Dask against XGBoost's and LightGBM's Dask interfaces.

It needs Open MPI, and an idle Linux machine with two cores or more.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jobs import JOBS
from speed import HERE, files_of

MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo".split()
)


def whole_process(command: list[str]) -> dict[str, float]:
    """The peak memory is that of the largest process under the command."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    summary = json.loads(process.stdout.read() if process.stdout else b"")
    usage = os.wait4(process.pid, 0)[2]
    shares = summary.get("communication", {"exchanging": 0, "waiting": 0})
    return {"seconds": time.perf_counter() - started, "peak MB": usage.ru_maxrss * 1024 / 1e6, **shares}


def compare(contenders: dict[str, Callable[[], dict[str, float]]], runs: int) -> None:
    results: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            results[name].append(contender())
    for name, own in results.items():
        medians = (f"{key} {statistics.median(run[key] for run in own):.3f}" for key in own[0])
        print(f"{name:24}", ", ".join(medians), flush=True)


def on_mpi(train: list[str], arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            arguments.paceline,
            "train",
            *train,
            "--target",
            "y",
            *JOBS["boost"].flags(),
            "--device",
            "cpu",
            "--json",
        ]

        def launched(ranks: int, threads: int) -> Callable[[], dict[str, float]]:
            own = [*command, "--threads", str(threads), "--out", f"{folder}/{ranks}"]
            return lambda: whole_process([*MPIRUN, "-n", str(ranks), *own] if ranks > 1 else own)

        compare({"2 threads": launched(1, 2), "2 ranks of 1 thread": launched(2, 1)}, arguments.runs)
        compare({"4 ranks of 1 thread": launched(4, 1)}, 1)
        print("the same bytes:", len({path.read_bytes() for path in Path(folder).iterdir()}) == 1)


def on_dask(train: list[str], test: list[str], arguments: argparse.Namespace) -> None:
    import dask.dataframe as dd
    import distributed
    import lightgbm
    import paceline.dask
    import pandas as pd
    import xgboost.dask

    whole, unseen = pd.read_parquet(train), pd.read_parquet(test)
    truth = unseen.pop("y")
    settings: dict[str, Any] = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        middle, halves = len(whole) // 2, []
        for half, worker in zip((whole[:middle], whole[middle:]), client.nthreads(), strict=True):
            halves.append(client.scatter(half, workers=[worker]))
        frame = dd.from_delayed(halves, meta=whole[:0], verify_meta=False).persist()
        x, y = frame.drop(columns="y").persist(), frame["y"].persist()
        filled = x.fillna(-1).persist()
        distributed.wait([frame, x, y, filled])

        def ours() -> Any:
            options: dict[str, Any] = {"trees": 100, "depth": 8, "learning_rate": 0.1, "l2": 1, "min_leaf_rows": 1}
            return paceline.dask.train(client, frame, "y", device="cpu", **options).predict

        def with_xgboost() -> Any:
            rows = xgboost.dask.DaskQuantileDMatrix(client, filled, y, max_bin=256)
            booster = xgboost.dask.train(client, {"max_depth": 8, "eta": 0.1}, rows, 100)["booster"]
            return lambda rows: booster.inplace_predict(rows.fillna(-1))

        def with_lightgbm() -> Any:
            options: dict[str, Any] = {"max_depth": 8, "num_leaves": 256, "reg_lambda": 1, "min_child_samples": 1}
            model = lightgbm.DaskLGBMRegressor(client=client, force_row_wise=True, verbose=-1, **options)
            return model.fit(x, y).to_local().predict

        def timed(fit: Callable[[], Any]) -> Callable[[], dict[str, float]]:
            def run() -> dict[str, float]:
                started, predict = time.perf_counter(), fit()
                return {"seconds": time.perf_counter() - started, "test MAE": abs(predict(unseen) - truth).mean()}

            return run

        contenders = {"paceline.dask": ours, "xgboost.dask, filled": with_xgboost, "lightgbm.dask": with_lightgbm}
        compare({name: timed(fit) for name, fit in contenders.items() if arguments.only in name}, arguments.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=["mpi", "dask"], help="mpi, dask or both")
    parser.add_argument("--data", required=True, type=os.path.abspath, help="the folder that holds taxi/green-2024")
    parser.add_argument("--cache", default=str(HERE.parent / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    parser.add_argument("--runs", type=int, default=3, help="the median of this many, taken in turn")
    parser.add_argument("--only", default="", help="on Dask, only the contenders with this in their names")
    arguments = parser.parse_args()
    train, test, _ = files_of(JOBS["boost"].table, arguments)
    if "mpi" in arguments.engines:
        on_mpi(train, arguments)
    if "dask" in arguments.engines:
        on_dask(train, test, arguments)


if __name__ == "__main__":
    main()
