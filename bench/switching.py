"""Ranking against LightGBM's, the coverage of intervals, and SHAP values against LightGBM's `pred_contrib`.

    bench/run switching --data DIR [--parts accuracy ranking coverage shap] [--runs 3]

DIR holds `suite/` and `tables/`. Times are medians of alternating runs, on data in memory and with the same threads.
"""

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import paceline
import pandas as pd
from defaults import REGRESSIONS, split
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import ndcg_score

TREES = {"n_estimators": 100, "num_leaves": 31, "learning_rate": 0.1, "min_child_samples": 20, "verbose": -1}


def race(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], runs: int) -> list[Any]:
    """Prints the median seconds of both, by the clock and of CPU, and gives what each returned."""
    times: list[list[tuple[float, float]]] = [[], []]
    results = [None, None]
    for _ in range(runs):
        for side, job in enumerate([ours, theirs]):
            wall, cpu = time.perf_counter(), time.process_time()
            results[side] = job()
            times[side].append((time.perf_counter() - wall, time.process_time() - cpu))
    (wall, cpu), (their_wall, their_cpu) = ([*map(statistics.median, zip(*side, strict=True))] for side in times)
    print(
        f"{name}: Paceline {wall:.2f} s, LightGBM {their_wall:.2f} s, {their_wall / wall:.1f} times as fast; "
        f"CPU {cpu:.2f} s and {their_cpu:.2f} s, {their_cpu / cpu:.1f} times",
        flush=True,
    )
    return results


def ndcg(grades: Any, scores: Any, queries: Any) -> float:
    """At 10, by scikit-learn, over the queries that have an order to find."""
    rows = pd.DataFrame({"gain": 2.0**grades - 1, "score": scores}).groupby(queries)
    return statistics.fmean(ndcg_score([own.gain], [own.score], k=10) for _, own in rows if own.gain.nunique() > 1)


def accuracy(options: argparse.Namespace) -> None:
    """The published test file has only 50 queries, so all 251 are cross-validated too."""
    files = [options.data / "suite" / name for name in ("lgbm_rank.svm", "lgbm_rank_test.svm")]
    loaded = [load_svmlight_file(str(path), n_features=301, zero_based=True) for path in files]
    X, grades = np.vstack([rows.toarray() for rows, _ in loaded]), np.concatenate([y for _, y in loaded])
    sizes = np.concatenate([np.loadtxt(f"{path}.query", dtype=int) for path in files])
    queries = np.repeat(np.arange(len(sizes)), sizes)
    rankers: dict[str, Any] = {
        "Paceline, 100 trees": paceline.BoostRanker(n_estimators=100, n_jobs=options.threads),
        "Paceline, no options": paceline.BoostRanker(n_estimators=None, n_jobs=options.threads),
        "LightGBM": lightgbm.LGBMRanker(n_jobs=options.threads, verbose=-1),
    }

    def score(ranker: Any, tests: Any) -> float:
        ranker.fit(X[~tests], grades[~tests], group=np.unique(queries[~tests], return_counts=True)[1])
        return ndcg(grades[tests], ranker.predict(X[tests]), queries[tests])

    for name, ranker in rankers.items():
        published = score(ranker, np.arange(len(X)) >= len(loaded[0][1]))
        folded = statistics.mean(score(ranker, queries % 4 == fold) for fold in range(4))
        print(f"NDCG@10, {name}: {published:.4f} on the test file, {folded:.4f} in four folds", flush=True)


def searches(rows: int, seed: int) -> tuple[Any, Any, Any]:
    """Queries of 100 rows, with 30 features and five grades, of which the low ones are commonest."""
    random, queries = np.random.default_rng(seed), np.arange(rows) // 100
    X = random.standard_normal((rows, 30), dtype=np.float32)
    worth = X[:, :10] @ np.linspace(1, 0.1, 10) + X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + random.standard_normal(rows)
    return X, np.digitize(worth + random.standard_normal(queries[-1] + 1)[queries], [1, 3, 5, 7]), queries


def ranking(options: argparse.Namespace) -> None:
    (X, grades, queries), (new, new_grades, new_queries) = searches(options.rows, 0), searches(30_000, 1)
    sizes, same = np.bincount(queries), dict[str, Any](TREES, n_jobs=options.threads)
    rankers = race(
        f"Ranking {options.rows:,} rows",
        lambda: paceline.BoostRanker(device="cpu", **same).fit(X, grades, group=sizes),
        lambda: lightgbm.LGBMRanker(**same).fit(X, grades, group=sizes),
        options.runs,
    )
    ours, theirs = (ndcg(new_grades, ranker.predict(new), new_queries) for ranker in rankers)
    print(f"NDCG@10 on new queries: Paceline {ours:.4f}, LightGBM {theirs:.4f}", flush=True)


def coverage(options: argparse.Namespace) -> None:
    """A random quarter of each table is new."""
    tables = {name: split(options.data / "suite" / f"{name}.parquet", 0) for name in REGRESSIONS}
    ames = pd.read_csv(options.data / "tables" / "ames_train.csv").rename(columns={"SalePrice": "y"})
    is_new = np.random.RandomState(0).permutation(len(ames)) % 4 == 0
    for name, (known, new) in {**tables, "ames": (ames[~is_new], ames[is_new])}.items():
        model = paceline.train(known, "y", interval=0.9, threads=options.threads)
        (low, high), y = model.predict_interval(new).T, new["y"].to_numpy()
        covered, widths = (low <= y) & (y <= high), high - low
        is_wide = widths > np.median(widths)
        narrow, wide = np.quantile(widths, [0.1, 0.9])
        print(
            f"Interval of 90% on {name}: covers {covered.mean():.1%} of {len(y)} rows; "
            f"{covered[~is_wide].mean():.1%} of the narrower half and {covered[is_wide].mean():.1%} of the wider; "
            f"widths from {narrow:.3g} to {wide:.3g}",
            flush=True,
        )


def shap(options: argparse.Namespace) -> None:
    table = pd.read_parquet(options.data / "suite" / "protein.parquet")
    y, X = table.pop("y").to_numpy(), table.to_numpy()
    for leaves, count in [(31, options.rows // 100), (255, options.rows // 2000)]:
        same = dict[str, Any](TREES, num_leaves=leaves, n_jobs=options.threads)
        models: list[Any] = [paceline.BoostRegressor(**same).fit(X, y), lightgbm.LGBMRegressor(**same).fit(X, y)]
        ours, theirs = (partial(model.predict, X[:count], pred_contrib=True) for model in models)
        values = race(f"SHAP values of {count:,} rows, 100 trees of {leaves} leaves", ours, theirs, options.runs)
        np.testing.assert_allclose(values[0].sum(axis=1), models[0].predict(X[:count]), atol=1e-9)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, ranking, coverage, shap)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of ranking; SHAP takes a share of them")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
