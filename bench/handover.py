"""Times an imported LightGBM model against LightGBM itself, on the same rows and threads.

    python bench/handover.py --threads 2

It needs the installed package, pandas, PyArrow and LightGBM, and makes its own data.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import paceline
import pandas as pd

FEATURES = 20
TRAINING_ROWS = 20_000
CASES: dict[str, dict[str, Any]] = {
    "100 trees of 31 leaves": {"rounds": 100},
    "300 trees of 63 leaves": {"rounds": 300, "num_leaves": 63},
    "100 trees of 255 leaves": {"rounds": 100, "num_leaves": 255},
    "5 classes, 50 rounds": {"rounds": 50, "objective": "multiclass", "num_class": 5},
    "100 trees, a frame with categories": {"rounds": 100, "categories": True},
}


def table(rows: int, seed: int, categories: bool) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(rows, FEATURES))
    target = np.sin(numbers).sum(axis=1) + numbers[:, 0] * numbers[:, 1] + random.normal(size=rows)
    numbers[random.random(rows) < 0.1, 2] = np.nan
    if not categories:
        return numbers, target
    frame = pd.DataFrame(numbers).add_prefix("number_")
    for levels in (12, 200):
        codes = random.integers(0, levels, rows)
        frame[f"category_{levels}"] = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(levels)])
        target += codes % 5
    return frame, target


def medians(contenders: list[Callable[[], object]], runs: int) -> list[float]:
    """Each one's seconds. They take turns, so that a change in the machine's pace meets them all."""
    seconds: list[list[float]] = [[] for _ in contenders]
    for _ in range(runs):
        for own, contender in zip(seconds, contenders, strict=True):
            # LightGBM's threads spin for a while after a call, and would take the next one's cores.
            time.sleep(0.05)
            start = time.perf_counter()
            contender()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in seconds]


def compare(name: str, arguments: argparse.Namespace, rounds: int, categories: bool = False, **settings: Any) -> None:
    features, target = table(TRAINING_ROWS, 0, categories)
    if "num_class" in settings:
        target = pd.qcut(target, settings["num_class"], labels=False)
    settings |= {"verbose": -1, "num_threads": arguments.threads}
    booster = lightgbm.train(settings, lightgbm.Dataset(features, target), rounds)
    model, (rows, _) = paceline.import_model(booster), table(arguments.rows, 1, categories)
    theirs = partial(booster.predict, rows, num_threads=arguments.threads)
    ours = partial(
        model.predict_proba if model.classes else model.predict, rows, threads=arguments.threads, device="cpu"
    )
    difference = np.abs(ours() - theirs()).max()
    if not difference < 1e-9:
        sys.exit(f"{name}: the predictions differ by {difference}")
    slow, fast = medians([theirs, ours], arguments.runs)
    print(f"| {name} | {1000 * slow:.0f} | {1000 * fast:.1f} | {slow / fast:.1f} | {difference:.0e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000, help="the rows to predict")
    parser.add_argument("--threads", type=int, default=min(2, os.cpu_count() or 1))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows, {arguments.threads} threads, medians of {arguments.runs} runs\n")
    print(f"| Model | LightGBM {lightgbm.__version__}, ms | Paceline, ms | Times as fast | Greatest difference |")
    print("|---|---|---|---|---|")
    for name, settings in CASES.items():
        compare(name, arguments, **settings)


if __name__ == "__main__":
    main()
