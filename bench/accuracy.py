"""Compares Paceline with no options to XGBoost's and LightGBM's defaults: the mean test error of five 80/20 splits."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from jobs import LEAKS
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from tables import read

# The file under the data folder, its separator and its target.
TABLES = {
    "adult": ("tables/adult_train.csv", ",", "class"),
    "bank": ("tables/bank-additional-full.csv", ";", "y"),
    "wine": ("tables/winequality-white.csv", ",", "quality"),
    "california": ("tables/california_housing.csv", ",", "median_house_value"),
    "ames": ("tables/ames_train.csv", ",", "SalePrice"),
    "taxi": ("taxi/green-2024", "", "fare_amount"),
}


def load(name: str, data: Path) -> pd.DataFrame:
    path, separator, _ = TABLES[name]
    if name == "taxi":
        return read(sorted((data / path).glob("*.parquet"))).drop(columns=LEAKS)
    return pd.read_csv(data / path, sep=separator, skipinitialspace=True)


def for_peers(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, and times as the features that Paceline makes of them."""
    times = frame.select_dtypes("datetime")
    frame = frame.drop(columns=times.columns)
    for name, column in times.items():
        for part in ("hour", "day_of_week", "day", "month", "year"):
            frame[f"{name}_{part}"] = getattr(column.dt, part)
    if times.shape[1] == 2:
        frame["seconds"] = (times.iloc[:, 1] - times.iloc[:, 0]).dt.total_seconds()
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number").columns, "category"))


def peer_errors(frame: pd.DataFrame, target: str, train: Any, test: Any) -> list[float]:
    x, y = for_peers(frame.drop(columns=target)), frame[target]
    if y.nunique() == 2:
        y = y == y.max()
        models: list[Any] = [xgboost.XGBClassifier(enable_categorical=True), lightgbm.LGBMClassifier(verbose=-1)]
        return [log_loss(y[test], model.fit(x.loc[train], y[train]).predict_proba(x.loc[test])) for model in models]
    models = [xgboost.XGBRegressor(enable_categorical=True), lightgbm.LGBMRegressor(verbose=-1)]
    return [root_mean_squared_error(y[test], m.fit(x.loc[train], y[train]).predict(x.loc[test])) for m in models]


def own_error(paceline: str, train: pd.DataFrame, test: pd.DataFrame, target: str) -> list[float]:
    """The test error, and the seconds that training took."""
    with tempfile.TemporaryDirectory() as folder:
        train.to_parquet(f"{folder}/train.parquet", index=False)
        test.to_parquet(f"{folder}/test.parquet", index=False)
        started = time.perf_counter()
        command = [paceline, "train", f"{folder}/train.parquet", "--target", target, "--out", f"{folder}/model.json"]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        command = [paceline, "eval", f"{folder}/model.json", f"{folder}/test.parquet", "--json"]
        metrics = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["metrics"]
    return [metrics.get("logloss") or metrics["rmse"], seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=f"some of: {', '.join(TABLES)}")
    parser.add_argument("--data", required=True, type=Path, help="the folder that holds tables and taxi/green-2024")
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    arguments = parser.parse_args()
    print(f"{'':12}{'xgboost':>11}{'lightgbm':>11}{'paceline':>11}{'against the better':>20}{'seconds':>9}")
    for name in arguments.tables:
        frame, target, results = load(name, arguments.data), TABLES[name][2], []
        for seed in range(5):
            train, test = train_test_split(frame.index, test_size=0.2, random_state=seed)
            own = own_error(arguments.paceline, frame.loc[train], frame.loc[test], target)
            results.append(peer_errors(frame, target, train, test) + own)
        first, second, ours, seconds = np.mean(results, axis=0)
        change = ours / min(first, second) - 1
        print(f"{name:12}{first:11.5g}{second:11.5g}{ours:11.5g}{change:+20.1%}{seconds:9.1f}", flush=True)


if __name__ == "__main__":
    main()
