"""Times taxi-3m from an S3 server on loopback against disk, and counts the bytes fetched of a wide file.

It needs MinIO, as `minio` or named by PACELINE_MINIO. The server shares the cores with the timed runs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tables
from jobs import JOBS

sys.path.append(str(Path(__file__).resolve().parents[1] / "python/tests"))
import s3_server

PACELINE = os.environ.get("PACELINE", "paceline")


def train(words: list[str], settings: dict[str, str], out: Path) -> float:
    environment, started = s3_server.without_clouds() | settings, time.perf_counter()
    subprocess.run([PACELINE, "train", *words, "--out", out], env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def upload(server: s3_server.Server, path: Path) -> str:
    with server.files().open_output_stream(f"bench/{path.name}") as out:
        out.write(path.read_bytes())
    return f"s3://bench/{path.name}"


def speed(server: s3_server.Server, files: list[Path], runs: int, folder: Path) -> None:
    places = {"disk": list(map(str, files)), "store": [upload(server, path) for path in files]}
    seconds: dict[str, list[float]] = {name: [] for name in places}
    for _ in range(1 + runs):
        for name, paths in places.items():
            seconds[name].append(
                train([*paths, "--target", "y", *JOBS["boost"].flags()], server.settings(), folder / name)
            )
    if (folder / "disk").read_bytes() != (folder / "store").read_bytes():
        raise SystemExit("the two models differ")
    disk, store = (statistics.median(own[1:]) for own in seconds.values())
    size = sum(path.stat().st_size for path in files) / 1e6
    print(f"taxi-3m, {size:.0f} MB: {disk:.2f} s from disk, {store:.2f} s from the store, {store / disk:.2f} times")


def traffic(server: s3_server.Server, folder: Path) -> None:
    random, rows, path = np.random.default_rng(0), 100_000, folder / "wide.parquet"
    numbers = {f"x{index}": random.standard_normal(rows, dtype=np.float32) for index in range(180)}
    words = pa.array([f"word {code}" for code in range(1000)])
    texts = {f"text{index}": words.take(random.integers(0, 1000, rows)) for index in range(20)}
    pq.write_table(pa.table({**numbers, **texts}), path, row_group_size=25_000)
    used = ["x0", "x1", "x50", "x90", "x91", "x179", "text7"]
    job = [upload(server, path), "--target", used[0], "--features", ",".join(used[1:]), "--trees", "10"]
    with s3_server.serving(s3_server.Relay(server.port)) as relay:
        train(job, server.settings(relay.server_port), folder / "wide")
    spans, chunks = relay.spans(path.name), s3_server.chunks(path)
    needed = sum(len(chunk) for name in used for chunk in chunks[name])
    unused = sum(s3_server.overlap(spans, own) for name, own in chunks.items() if name not in used)
    print(
        f"{len(used)} of {len(chunks)} columns: the file has {path.stat().st_size:,} bytes, those columns {needed:,} "
        f"and the footer {pq.read_metadata(path).serialized_size:,}; {len(relay.requests)} requests fetched "
        f"{sum(map(len, spans)):,}, of which {unused:,} were of other columns"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds taxi/; without it, only the bytes are counted")
    parser.add_argument("--cache", type=Path, default=Path(__file__).resolve().parents[1] / "target" / "bench")
    parser.add_argument(
        "--runs", type=int, default=5, help="the median of this many, taken in turn after one to warm up"
    )
    arguments = parser.parse_args()
    program = s3_server.minio_program() or sys.exit("install MinIO, or name it in PACELINE_MINIO")
    with tempfile.TemporaryDirectory() as scratch, s3_server.minio(program, Path(scratch)) as server:
        server.files().create_dir("bench")
        traffic(server, Path(scratch))
        if arguments.data:
            speed(
                server, tables.prepare("taxi-3m", arguments.data, arguments.cache).train, arguments.runs, Path(scratch)
            )


if __name__ == "__main__":
    main()
