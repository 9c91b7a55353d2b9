"""The benchmarks' tables, written as Parquet files on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TAXI_COLUMNS = [
    "VendorID",
    "RatecodeID",
    "PULocationID",
    "DOLocationID",
    "passenger_count",
    "trip_distance",
    "extra",
    "mta_tax",
    "tolls_amount",
    "improvement_surcharge",
    "payment_type",
    "trip_type",
    "congestion_surcharge",
]


@dataclass(frozen=True)
class Table:
    """Training and test files whose target is the column `y`, unless they are the Commission's own."""

    train: list[Path]
    test: list[Path]
    target: str = "y"


def read(paths: list[Path]) -> pd.DataFrame:
    frames: list[pd.DataFrame] = [pq.read_table(path).to_pandas() for path in paths]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def taxi_features(trips: pd.DataFrame) -> pd.DataFrame:
    """The 18 float32 features of the taxi benchmarks, with nulls kept, and the fare."""
    pickup, flag = trips["lpep_pickup_datetime"], trips["store_and_fwd_flag"]
    features = trips[TAXI_COLUMNS].assign(
        stored=(flag == "Y").astype(float).where(flag.notna()),
        hour=pickup.dt.hour,
        weekday=pickup.dt.day_of_week,
        month=pickup.dt.month,
        seconds=(trips["lpep_dropoff_datetime"] - pickup).dt.total_seconds(),
        y=trips["fare_amount"],
    )
    return features.astype("float32")


def continuous(rows: int, features: int, seed: int, classes: int = 0) -> pd.DataFrame:
    """Normal features, of which the first 24 act on the target alone or in pairs."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, features), dtype=np.float32)
    y = np.sin(x[:, :8]).sum(axis=1) + (x[:, 8:16] * x[:, 16:24]).sum(axis=1) / 2 + random.standard_normal(rows) / 2
    if classes:
        y = np.digitize(y, np.linspace(-3, 3, classes - 1))
    return pd.DataFrame(x, columns=[f"x{index}" for index in range(features)]).assign(y=y.astype("float32"))


def prepare(name: str, data: Path, cache: Path) -> Table:
    """`data` holds `taxi/green-2024`, the Commission's twelve green-taxi files of that year, and `suite`."""
    months = sorted((data / "taxi" / "green-2024").glob("*.parquet"))
    if "taxi" in name and len(months) != 12:
        raise SystemExit(f"{data}/taxi/green-2024 must hold the twelve green-taxi files of 2024")
    if name == "taxi-raw":
        return Table(months[:11], months[11:], "fare_amount")

    def taxi(test: bool, copies: int = 1) -> pd.DataFrame:
        frame = taxi_features(read(months[11:] if test else months[:11]))
        return frame if test else pd.concat([frame] * copies, ignore_index=True)

    def expensive(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(y=(frame["y"] > 20).astype("float32"))

    def public(file: str, test: bool) -> pd.DataFrame:
        """A quarter of the rows test. Text that is not a document becomes one-hot columns."""
        frame = read([data / "suite" / f"{file}.parquet"])
        y = pd.factorize(frame.pop("y"), sort=True)[0]
        frame = frame if "text" in frame else pd.get_dummies(frame).astype("float32")
        frame = pd.concat([frame, pd.Series(y, name="y")], axis=1)
        return frame[(np.random.RandomState(0).permutation(len(frame)) % 4 == 0) == test]

    makers: dict[str, Callable[[bool], pd.DataFrame]] = {
        "taxi": taxi,
        "taxi-3m": lambda test: taxi(test, 5),
        "taxi-30m": lambda test: taxi(test, 50),
        "taxi-3m-classes": lambda test: expensive(taxi(test, 5)),
        "taxi-classes": lambda test: expensive(taxi(test)[:: 1 if test else 6]),
        "dense-5m": lambda test: continuous(50_000 if test else 5_000_000, 28, test),
        "dense": lambda test: continuous(50_000 if test else 1_000_000, 28, test),
        "dense-classes": lambda test: continuous(50_000 if test else 1_000_000, 28, test, classes=10),
        "wide": lambda test: continuous(20_000 if test else 100_000, 500, test),
        "mnist": lambda test: public("mnist", test),
        "covertype": lambda test: public("covertype", test),
        "one-hot": lambda test: public("airline_delays", test),
        "words": lambda test: public("review_polarity", test),
        "small": lambda test: continuous(20_000 if test else 5_000, 28, test),
    }
    cache.mkdir(parents=True, exist_ok=True)
    paths = [cache / f"{name}-{part}.parquet" for part in ("train", "test")]
    for test, path in enumerate(paths):
        if not path.exists():
            unfinished = path.with_suffix(".part")
            pq.write_table(pa.Table.from_pandas(makers[name](bool(test)), preserve_index=False), unfinished)
            unfinished.rename(path)
    return Table(paths[:1], paths[1:])
