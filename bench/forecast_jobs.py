"""The jobs of the forecast benchmark, and their tables. Run as a script, it writes one table."""

import sys
from pathlib import Path

# Each is a table and the flags of `train`. The forecast was developed with these in view.
DEVELOPED = [
    ("taxi-3m", "--trees 100 --depth 8"),
    ("taxi-3m", "--trees 40 --leaves 63 --holdout 0.2"),
    ("taxi-3m-classes", "--trees 40 --depth 6"),
    ("dense", "--trees 40 --depth 8"),
    ("dense-classes", "--trees 4 --depth 5 --loss softmax"),
    ("taxi-3m", "--learner forest --trees 6 --depth 16"),
    ("dense", "--learner forest --trees 4 --depth 12"),
    ("taxi-3m", "--learner elastic-net"),
    ("taxi-3m-classes", "--learner descent --epochs 60"),
    ("taxi-3m", ""),
    ("sensors", "--learner elastic-net --folds 5"),
    ("orders", "--trees 60 --depth 9"),
    ("orders", "--effort quick"),
    ("clicks", "--trees 60 --depth 5"),
]
# Three tries, written down before any was run. Once the forecast is fitted to them, set new ones aside.
TRIES = [
    [
        ("meters", "--trees 70 --leaves 63"),
        ("meters", "--trees 15 --leaves 31 --folds 4"),
        ("meters", "--learner elastic-net"),
        ("orders", "--learner forest --trees 6 --depth 12"),
        ("orders", "--trees 80 --depth 6 --holdout 0.2"),
        ("sensors", "--effort quick"),
        ("grades", "--trees 20 --leaves 31 --leaf-values vector"),
        ("searches", "--loss rank --group query --trees 30 --depth 6"),
        ("clicks", "--trees 80 --leaves 15"),
    ],
    [
        ("meters", "--trees 100 --depth 6 --row-sample 0.7"),
        ("meters", "--learner forest --trees 6 --depth 11"),
        ("meters", ""),
        ("orders", "--trees 20 --depth 7 --folds 3"),
        ("sensors", "--trees 60 --leaves 127 --holdout 0.15"),
        ("sensors", "--trees 60 --depth 5 --loss huber"),
        ("grades", "--trees 10 --depth 7"),
        ("searches", "--loss rank --group query --trees 20 --leaves 63"),
        ("clicks", "--trees 50 --depth 7"),
    ],
    [
        ("meters", "--trees 150 --depth 5 --loss gamma"),
        ("meters", "--trees 50 --depth 9 --column-sample 0.4"),
        ("orders", "--trees 90 --leaves 31"),
        ("orders", "--learner descent --epochs 40"),
        ("sensors", "--trees 30 --leaves 15 --folds 5"),
        ("grades", "--effort quick"),
        ("grades", "--learner forest --trees 4 --depth 11"),
        ("searches", "--drop query --trees 80 --depth 7"),
        ("clicks", "--trees 40 --leaves 31 --holdout 0.1"),
    ],
]
FILES = {
    "sensors": "sensors.parquet",
    "orders": "orders.parquet",
    "grades": "grades.parquet",
    "searches": "searches.parquet",
    "clicks": "clicks.svm",
    "meters": "meters.parquet",
}


def write(name: str, path: Path) -> None:
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(list(FILES).index(name))
    rows = {"sensors": 2_500_000, "orders": 4_000_000, "clicks": 400_000, "meters": 3_000_000}.get(name, 2_000_000)
    if name == "clicks":
        # Twelve fields, each with one of 400 columns set.
        columns = 1 + 400 * np.arange(12) + (400 * random.random((rows, 12)) ** 3).astype(int)
        labels = random.normal(size=4801)[columns].sum(axis=1) + random.logistic(size=rows) > 0
        np.savetxt(path, np.column_stack([labels, columns]), fmt="%d" + 12 * " %d:1")
        return
    x = random.standard_normal((rows, {"sensors": 16, "orders": 6, "meters": 22}.get(name, 10)), dtype=np.float32)
    signal = np.tanh(x[:, 0] * x[:, 1]) + np.abs(x[:, 2]) + x[:, 3] / 2 + random.standard_normal(rows) / 2
    frame = pd.DataFrame(x).add_prefix("x")
    if name == "sensors":
        frame = frame.assign(y=signal, x4=np.where(x[:, 4] > 1, np.nan, x[:, 4]), x5=x[:, 5].round())
    elif name == "orders":
        shop, hour = (200 * random.random(rows) ** 2).astype(int), random.integers(0, 24, rows)
        shops = pd.Categorical.from_codes(shop, [f"shop {number}" for number in range(200)])
        is_late = signal + random.normal(size=200)[shop] + (hour > 17) > 1.5
        frame = frame.assign(shop=shops, hour=hour, price=np.exp(x[:, 3]).round(2), y=is_late)
    elif name == "meters":
        frame = frame.assign(y=np.exp(signal / 2), **{f"x{at}": (3 * x[:, at]).round() for at in range(8, 22)})
    elif name == "grades":
        frame["y"] = pd.Categorical.from_codes(np.digitize(signal, [-0.2, 0.4, 1.0, 1.8]), list("abcde"))
    else:
        frame = frame.assign(query=np.arange(rows) // 25, y=np.digitize(signal, [0.8, 1.6, 2.4]))
    frame.to_parquet(path, index=False)


if __name__ == "__main__":
    unfinished = Path(sys.argv[2]).with_suffix(".part")
    write(sys.argv[1], unfinished)
    unfinished.rename(sys.argv[2])
