"""The score that the default call reports, beside its score on rows that are truly new.

python bench/honesty.py --data DIR
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd


def cases(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, str]]:
    """Each table's name, its known rows, its new rows and its target."""
    wine = pd.read_csv(data / "tables/winequality-white.csv", sep=None, engine="python")
    is_new = wine.groupby(list(wine.columns)).ngroup().map(lambda number: number % 4 == 0)
    yield "White wine; new: a quarter of the distinct wines", wine[~is_new], wine[is_new], "quality"

    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = 2 * x + rng.normal(size=3000) + np.cumsum(rng.normal(size=3000)) / 20
    series = pd.DataFrame({"day": pd.date_range("2016-01-01", periods=3000), "x": x, "y": y})
    yield "A drifting series; new: the next 500 days", series[:2500], series[2500:], "y"

    months = [pd.read_parquet(path) for path in sorted((data / "taxi/green-2024").glob("*.parquet"))]
    months = [rows[rows.fare_amount.between(0, 300)].drop(columns=["total_amount", "tip_amount"]) for rows in months]
    yield "Green taxi, January to November; new: December", pd.concat(months[:-1]), months[-1], "fare_amount"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--program", default="target/release/paceline")
    options = parser.parse_args()

    def rmse(*words: str) -> float:
        done = subprocess.run([options.program, *words, "--json"], check=True, capture_output=True)
        return float(json.loads(done.stdout)["metrics"]["rmse"])

    with tempfile.TemporaryDirectory() as folder:
        known, new, model = (str(Path(folder, name)) for name in ("known.parquet", "new.parquet", "model.json"))
        for name, known_rows, new_rows, target in cases(options.data):
            known_rows.to_parquet(known, index=False)
            new_rows.to_parquet(new, index=False)
            reported = rmse("train", known, "--target", target, "--out", model)
            print(f"| {name} | {reported:.3f} | {rmse('eval', model, new):.3f} |", flush=True)


if __name__ == "__main__":
    main()
