"""Times the Python package: fitting a data frame against the command, one row against XGBoost, and the import.

    python bench/python_api.py taxi-3m.parquet --target fare_amount

It needs the installed package, pandas, PyArrow, scikit-learn and XGBoost, and a file of numeric columns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paceline
import pandas as pd
import xgboost

SETTINGS: dict[str, Any] = {"trees": 100, "depth": 8, "learning_rate": 0.1, "bins": 256, "l2": 1, "min_leaf_rows": 1}


def medians(contenders: list[Callable[[], object]], runs: int, calls: int = 1) -> list[float]:
    """Each one's seconds a call. They take turns, so that a change in the machine's pace meets them all."""
    turns = [[timeit.timeit(own, number=calls, timer=time.perf_counter) for own in contenders] for _ in range(runs)]
    return [statistics.median(seconds) / calls for seconds in zip(*turns, strict=True)]


def compare_fits(arguments: argparse.Namespace, frame: Any, folder: Path) -> paceline.Model:
    flags = [f"--{keyword.replace('_', '-')}={value}" for keyword, value in SETTINGS.items()]
    program = [arguments.program] if arguments.program else [sys.executable, "-m", "paceline"]
    command = [*program, "train", arguments.data, "--target", arguments.target, "--device", "cpu", *flags]
    from_file, from_frame = medians(
        [
            lambda: subprocess.run([*command, "--out", folder / "file"], check=True, capture_output=True),
            lambda: paceline.train(frame, arguments.target, device="cpu", **SETTINGS).save(folder / "frame"),
        ],
        arguments.runs,
    )
    if (folder / "file").read_bytes() != (folder / "frame").read_bytes():
        sys.exit("the frame and the file gave different models")
    print(f"fit {len(frame):,} rows: frame {from_frame:.2f} s, command {from_file:.2f} s", end=", ")
    print(f"ratio {from_frame / from_file:.2f}, the same bytes")
    return paceline.load(folder / "frame")


def compare_one_row(model: paceline.Model, frame: Any, folder: Path) -> None:
    """XGBoost predicts with the same trees, by its fastest call and with the faster of one thread and all."""
    model.export(folder / "trees.json", format="xgboost")
    boosters = [xgboost.Booster({"nthread": threads}, model_file=folder / "trees.json") for threads in (1, 0)]
    one = frame[model.features][:1].astype(np.float32).copy()
    predict = model.predict if model.classes is None else model.predict_proba
    for name, row in (("an array", np.ascontiguousarray(one.to_numpy())), ("a frame", one)):
        np.testing.assert_allclose(predict(row).ravel()[-1], boosters[0].inplace_predict(row).ravel()[-1], rtol=1e-5)
        peers = [partial(booster.inplace_predict, row, validate_features=False) for booster in boosters]
        own, *theirs = medians([partial(predict, row), *peers], runs=7, calls=100)
        print(
            f"one row of {name}: {own * 1e6:.1f} µs, XGBoost {min(theirs) * 1e6:.1f} µs, ratio {own / min(theirs):.3f}"
        )


def time_import() -> None:
    code = "import time; start = time.perf_counter(); import paceline; print(time.perf_counter() - start)"
    seconds = statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9))
    print(f"import paceline: {seconds * 1e3:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a Parquet file")
    parser.add_argument("--target", default="fare_amount")
    parser.add_argument("--runs", type=int, default=3, help="of each fit")
    parser.add_argument("--program", type=Path, help="a `paceline` that cargo built, in place of the wheel's command")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", paceline.PacelineWarning)
    frame = pd.read_parquet(arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        compare_one_row(compare_fits(arguments, frame, Path(folder)), frame, Path(folder))
    time_import()


if __name__ == "__main__":
    main()
