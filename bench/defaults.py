"""Each library's call with no options, and Paceline's three efforts: test error against CPU time on one thread.

    python bench/defaults.py --data DIR --peers peers.json [--splits 3] [--catboost] [--optuna] [--picture FILE.svg]

DIR holds `suite/`. The peers' results are kept in the `--peers` file, since CatBoost and Optuna take hours.
"""

import argparse
import json
import math
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

REGRESSIONS = ["house_sales", "protein", "bike_sharing", "employee_salaries", "pol"]
CLASSES = ["airline_delays", "diabetes130", "vehicle_coupon", "credit_g", "splice", "covertype", "mnist"]
# No default was chosen by these.
SET_ASIDE = ["bike_sharing", "diabetes130", "splice", "covertype"]
EFFORTS = ["quick", "normal", "best"]

Result = tuple[float, float]
"""The test error, and the CPU seconds of training."""


def split(path: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_parquet(path)
    if path.stem in CLASSES:
        table["y"] = table["y"].astype(str)
    tests = np.random.RandomState(seed).permutation(len(table)) % 4 == 0
    return table[~tests], table[tests]


def paceline(program: str, effort: str, train: pd.DataFrame, test: pd.DataFrame) -> Result:
    """The whole command, from Parquet to a saved model."""
    with tempfile.TemporaryDirectory() as folder:
        rows, tests, model = (str(Path(folder, name)) for name in ("train.parquet", "test.parquet", "model.json"))
        train.to_parquet(rows, index=False)
        test.to_parquet(tests, index=False)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        options = ["--target", "y", "--effort", effort, "--threads", "1", "--out", model]
        subprocess.run([program, "train", rows, *options], check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        metrics = json.loads(subprocess.run([program, "eval", model, tests, "--json"], capture_output=True).stdout)
    return metrics["metrics"].get("logloss") or metrics["metrics"]["rmse"], seconds


def error(model: Any, features: pd.DataFrame, y: pd.Series) -> float:
    from sklearn.metrics import log_loss, root_mean_squared_error

    if pd.api.types.is_numeric_dtype(y):
        return float(root_mean_squared_error(y, model.predict(features)))
    return float(log_loss(y, model.predict_proba(features), labels=model.classes_))


def peer(fit: Callable[[pd.DataFrame, pd.Series], Any], train: pd.DataFrame, test: pd.DataFrame) -> Result:
    """Only the fit, on a frame that is in memory, with text as categories."""
    features = pd.concat([train, test]).drop(columns="y")
    features.columns = [f"x{index}" for index in range(features.shape[1])]
    for name in features.select_dtypes(exclude=["number", "bool"]):
        features[name] = features[name].astype("string").fillna("missing").astype("category")
    # The first fit also loads the library.
    lightgbm(features[:50], train["y"][:50], n_estimators=1)
    started = time.process_time()
    model = fit(features[: len(train)], train["y"])
    seconds = time.process_time() - started
    return error(model, features[len(train) :], test["y"]), seconds


def lightgbm(features: pd.DataFrame, y: pd.Series, **options: Any) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if pd.api.types.is_numeric_dtype(y) else LGBMClassifier
    return kind(n_jobs=1, verbose=-1, **options).fit(features, y)


def catboost(features: pd.DataFrame, y: pd.Series) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if pd.api.types.is_numeric_dtype(y) else CatBoostClassifier
    categories = list(features.select_dtypes("category"))
    return kind(thread_count=1, verbose=False, allow_writing_files=False, cat_features=categories).fit(features, y)


def tuned_lightgbm(features: pd.DataFrame, y: pd.Series) -> Any:
    """The best of 50 trials on a fifth of the rows, fitted again on all."""
    import optuna

    held = np.random.RandomState(0).permutation(len(y)) % 5 == 0

    def trial_error(trial: Any) -> float:
        options = {
            "n_estimators": trial.suggest_int("n_estimators", 50, 1000, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 256, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 2, 100, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.3, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 1e-3, 100, log=True),
        }
        return error(lightgbm(features[~held], y[~held], **options), features[held], y[held])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(trial_error, n_trials=50)
    return lightgbm(features, y, **study.best_params)


def picture(points: dict[str, Result]) -> str:
    """Error against time, both as ratios to LightGBM's default."""
    errors, times = ([point[at] for point in points.values()] for at in (0, 1))
    low, high, first, last = min(errors) - 0.02, max(errors) + 0.02, math.log(min(times) / 2), math.log(max(times) * 4)
    parts = ['<rect width="640" height="340" fill="white"/><path d="M60 20V290H620" fill="none" stroke="#444"/>']
    parts += ['<text x="340" y="325" text-anchor="middle">CPU time over LightGBM\'s default (logarithmic)</text>']
    parts += [
        '<text transform="translate(35 155) rotate(-90)" text-anchor="middle">Error over LightGBM\'s default</text>'
    ]
    for name, (ratio, seconds) in points.items():
        x, y = 60 + 560 * (math.log(seconds) - first) / (last - first), 290 - 270 * (ratio - low) / (high - low)
        colour = "#0b6bcb" if name in EFFORTS else "#777"
        label = f"Paceline {name}" if name in EFFORTS else name
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{colour}"/>']
        parts += [f'<text x="{x + 9:.0f}" y="{y - 2:.0f}" fill="{colour}">{label}</text>']
        parts += [f'<text x="{x + 9:.0f}" y="{y + 13:.0f}" fill="#777">{ratio:.3f} in {seconds:.2g} times</text>']
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 340" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--program", default="target/release/paceline")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--efforts", nargs="*", default=EFFORTS)
    parser.add_argument("--tables", nargs="*", default=REGRESSIONS + CLASSES)
    parser.add_argument("--catboost", action="store_true")
    parser.add_argument("--optuna", action="store_true")
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    peers = {"LightGBM": lightgbm} | ({"CatBoost": catboost} if options.catboost else {})
    peers |= {"LightGBM, 50 trials": tuned_lightgbm} if options.optuna else {}
    kept = json.loads(options.peers.read_text()) if options.peers.exists() else {}

    ratios: dict[str, dict[str, list[Result]]] = {name: {} for name in [*peers, *options.efforts]}
    for table in options.tables:
        for seed in range(options.splits):
            train, test = split(options.data / "suite" / f"{table}.parquet", seed)
            for name, fit in peers.items():
                if f"{name} {table} {seed}" not in kept:
                    kept[f"{name} {table} {seed}"] = peer(fit, train, test)
                    options.peers.write_text(json.dumps(kept))
            found = {name: kept[f"{name} {table} {seed}"] for name in peers}
            found |= {effort: paceline(options.program, effort, train, test) for effort in options.efforts}
            print(table, seed, *(f"| {name} {e:.5g} in {s:.2f} s" for name, (e, s) in found.items()), flush=True)
            for name, (own, seconds) in found.items():
                ratios[name].setdefault(table, []).append((own / found["LightGBM"][0], seconds / found["LightGBM"][1]))

    def means(name: str, tables: list[str]) -> Result:
        errors, times = zip(*(result for table in tables for result in ratios[name][table]), strict=True)
        return statistics.geometric_mean(errors), statistics.geometric_mean(times)

    for title, tables in (("all", options.tables), ("set aside", [t for t in options.tables if t in SET_ASIDE])):
        if tables:
            print(f"{title}, over LightGBM's:", *("| {} {:.3f} in {:.2f}".format(n, *means(n, tables)) for n in ratios))
    if options.picture:
        options.picture.write_text(picture({name: means(name, options.tables) for name in ratios}))


if __name__ == "__main__":
    main()
