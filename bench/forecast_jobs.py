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
]
# Three tries, written down before any was run. Once the forecast is fitted to them, set new ones aside.
TRIES = [
    [
        ("sensors", "--trees 90 --leaves 31"),
        ("sensors", "--trees 20 --depth 6 --folds 3"),
        ("sensors", "--learner forest --trees 8 --depth 10"),
        ("sensors", "--learner descent --epochs 50"),
        ("orders", "--trees 120 --depth 5 --row-sample 0.5"),
        ("orders", "--effort quick"),
        ("grades", "--trees 30 --depth 6 --leaf-values vector"),
        ("searches", "--loss rank --group query --trees 25 --leaves 31"),
        ("clicks", "--trees 40 --leaves 31"),
    ],
    [
        ("orders", "--trees 70 --leaves 127 --holdout 0.1"),
        ("orders", "--trees 25 --leaves 15 --folds 4"),
        ("orders", "--learner forest --trees 10 --depth 14"),
        ("sensors", "--trees 60 --depth 7 --column-sample 0.5"),
        ("sensors", "--trees 40 --depth 6 --loss absolute"),
        ("grades", "--trees 8 --leaves 31"),
        ("grades", ""),
        ("searches", "--loss rank --group query --trees 20 --depth 7"),
        ("clicks", "--trees 60 --depth 5"),
    ],
    [
        ("sensors", "--trees 200 --depth 4"),
        ("sensors", "--trees 50 --leaves 63 --row-sample 0.3"),
        ("sensors", "--learner elastic-net --folds 5"),
        ("orders", "--trees 60 --depth 9"),
        ("orders", ""),
        ("grades", "--trees 25 --leaves 63 --leaf-values vector --holdout 0.2"),
        ("grades", "--learner forest --trees 5 --depth 9"),
        ("searches", "--drop query --trees 100 --leaves 15 --loss poisson"),
        ("clicks", "--trees 25 --leaves 63 --holdout 0.2"),
    ],
]
FILES = {
    "sensors": "sensors.parquet",
    "orders": "orders.parquet",
    "grades": "grades.parquet",
    "searches": "searches.parquet",
    "clicks": "clicks.svm",
}


def write(name: str, path: Path) -> None:
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(list(FILES).index(name))
    rows = {"sensors": 2_500_000, "orders": 4_000_000, "clicks": 400_000}.get(name, 2_000_000)
    if name == "clicks":
        # Twelve fields, each with one of 400 columns set.
        columns = 1 + 400 * np.arange(12) + (400 * random.random((rows, 12)) ** 3).astype(int)
        labels = random.normal(size=4801)[columns].sum(axis=1) + random.logistic(size=rows) > 0
        np.savetxt(path, np.column_stack([labels, columns]), fmt="%d" + 12 * " %d:1")
        return
    x = random.standard_normal((rows, {"sensors": 16, "orders": 6}.get(name, 10)), dtype=np.float32)
    signal = np.tanh(x[:, 0] * x[:, 1]) + np.abs(x[:, 2]) + x[:, 3] / 2 + random.standard_normal(rows) / 2
    frame = pd.DataFrame(x).add_prefix("x")
    if name == "sensors":
        frame = frame.assign(y=signal, x4=np.where(x[:, 4] > 1, np.nan, x[:, 4]), x5=x[:, 5].round())
    elif name == "orders":
        shop, hour = (200 * random.random(rows) ** 2).astype(int), random.integers(0, 24, rows)
        shops = pd.Categorical.from_codes(shop, [f"shop {number}" for number in range(200)])
        is_late = signal + random.normal(size=200)[shop] + (hour > 17) > 1.5
        frame = frame.assign(shop=shops, hour=hour, price=np.exp(x[:, 3]).round(2), y=is_late)
    elif name == "grades":
        frame["y"] = pd.Categorical.from_codes(np.digitize(signal, [-0.2, 0.4, 1.0, 1.8]), list("abcde"))
    else:
        frame = frame.assign(query=np.arange(rows) // 25, y=np.digitize(signal, [0.8, 1.6, 2.4]))
    frame.to_parquet(path, index=False)


if __name__ == "__main__":
    unfinished = Path(sys.argv[2]).with_suffix(".part")
    write(sys.argv[1], unfinished)
    unfinished.rename(sys.argv[2])
