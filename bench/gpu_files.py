"""Times a card from a Parquet file to a saved model, beside XGBoost's GPU build where that is installed."""

import argparse
import importlib
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FEATURES = 28


def write_table(path: Path, rows: int) -> None:
    """Normal features, of which eight act on the target alone and two as a pair."""
    random = np.random.default_rng(0)
    x = random.standard_normal((FEATURES, rows), dtype=np.float32)
    y = np.sin(x[:8]).sum(axis=0) + x[8] * x[9] + random.standard_normal(rows, dtype=np.float32) / 2
    pq.write_table(pa.table({"y": y} | {f"x{index}": column for index, column in enumerate(x)}), path)


def paceline(program: str, table: Path, device: str, rounds: int) -> tuple[float, bytes]:
    """The whole command's seconds, and the model."""
    model = table.with_name("model.json")
    options = ["--target", "y", "--trees", str(rounds), "--depth", "8", "--min-leaf-rows", "1", "--device", device]
    started = time.perf_counter()
    subprocess.run([program, "train", table, *options, "--out", model], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, model.read_bytes()


def xgboost(table: Path, rounds: int) -> float | None:
    """The same without Python's start and imports; nothing if XGBoost is absent or was built without CUDA."""
    try:
        library = importlib.import_module("xgboost")
    except ImportError:
        return None
    if not library.build_info().get("USE_CUDA"):
        return None
    started = time.perf_counter()
    columns = pq.read_table(table)
    x = np.column_stack([column.to_numpy() for column in columns.drop(["y"]).columns])
    rows = library.QuantileDMatrix(x, columns["y"].to_numpy())
    model = library.train({"device": "cuda", "max_depth": 8, "eta": 0.1}, rows, rounds)
    model.save_model(table.with_name("model.ubj"))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.parquet")
        write_table(table, options.rows)
        on_cpu, expected = paceline(options.program, table, "cpu", options.rounds)
        print(f"Paceline on the CPU: {on_cpu:.2f} s", flush=True)
        # The first run on a card compiles its kernels, and XGBoost's starts the driver.
        for run in ("first", "second"):
            seconds, model = paceline(options.program, table, options.device, options.rounds)
            if model != expected:
                raise SystemExit("FAILED: that is not the CPU's model")
            theirs = xgboost(table, options.rounds)
            peer = "no GPU build of XGBoost" if theirs is None else f"XGBoost {theirs:.2f} s"
            print(f"Paceline on {options.device}, {run} run: {seconds:.2f} s; {peer}", flush=True)


if __name__ == "__main__":
    main()
