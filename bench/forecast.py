"""Calibrates, then forecasts runs that the fit never saw and makes them. It needs Open MPI and idle Linux."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from cluster import MPIRUN
from jobs import JOBS
from speed import HERE, files_of

# Each table is named by the speed benchmark's job that uses it. All have a million rows or more.
TRAININGS = [
    ("boost", "--trees 100 --depth 8"),
    ("boost", "--trees 40 --leaves 63 --holdout 0.2"),
    ("logistic", "--trees 40 --depth 6"),
    ("dense", "--trees 40 --depth 8"),
    ("classes", "--trees 4 --depth 5 --loss softmax"),
    ("boost", "--learner forest --trees 6 --depth 16"),
    ("dense", "--learner forest --trees 4 --depth 12"),
    ("boost", "--learner elastic-net"),
    ("logistic", "--learner descent --epochs 60"),
]
GRAPHS = [("grid", 1_200_000, 2, "--method node"), ("random", 700_000, 4, "--method edge --iterations 15")]
LONG = ("boost", "--trees 300 --depth 8", (1, 1))
# Threads and ranks.
PLANS = [(2, 1), (1, 1), (1, 2)]


def graph(folder: str, family: str, nodes: int, states: int) -> list[str]:
    """Writes its edges and priors, unless they are there."""
    edges, priors = (Path(folder, f"{family}-{nodes}-{states}.{kind}.txt") for kind in ("edges", "nodes"))
    script = f"""
import numpy as np, pyarrow, pyarrow.csv
random, side, own = np.random.default_rng(0), int({nodes} ** 0.5), np.arange({nodes})
ends = np.c_[own, own + 1, own, own + side].reshape(-1, 2) % {nodes}
ends = ends if {family == "grid"} else random.integers(0, {nodes}, (3 * {nodes}, 2))
weights = np.exp(random.normal(size=({states}, {nodes}))).round(3) + 0.001
for path, columns in [({str(edges)!r}, ends.T), ({str(priors)!r}, [own, *weights.round(3)])]:
    table = pyarrow.table(list(columns), names=[str(at) for at in range(len(columns))])
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(include_header=False, delimiter=" "))
"""
    if not priors.exists():
        # In a child, because a process's peak memory counts towards those that it starts.
        subprocess.run([sys.executable, "-c", script], check=True)
    return [str(edges), "--nodes", str(priors)]


def timed(command: list[str]) -> tuple[float, int, Any]:
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    printed = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {' '.join(command)}")
    return time.perf_counter() - started, 1024 * usage.ru_maxrss, json.loads(printed)


def summarise(results: list[dict[str, Any]]) -> None:
    def median(of: Any) -> str:
        return f"{100 * statistics.median(map(of, results)):.1f}%"

    print(f"\n{len(results)} runs")
    for way in ("probe", "no probe"):
        error = median(lambda own, way=way: abs(own[way]["total"] / own["seconds"] - 1))
        width = median(lambda own, way=way: (own[way]["high"] - own[way]["low"]) / 2 / own[way]["total"])
        held = sum(own[way]["low"] <= own["seconds"] <= own[way]["high"] for own in results)
        print(f"{way}: median error {error}; {held} within their intervals, of a median ±{width}")
    if repeated := [abs(own["again"] / own["seconds"] - 1) for own in results if "again" in own]:
        print(f"a repeat differs by a median {100 * statistics.median(repeated):.1f}%, over {len(repeated)} runs")
    within = sum(abs(own["memory"] - 1) <= 0.2 for own in results)
    print(f"memory: median error {median(lambda own: abs(own['memory'] - 1))}; {within} within 20%")
    print(
        "forecast over run, for 20 s or more:",
        [round(r["took"] / r["seconds"], 3) for r in results if r["seconds"] >= 20],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=os.path.abspath, help="the folder that holds taxi/green-2024")
    parser.add_argument("--cache", default=str(HERE.parent / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    parser.add_argument("--profile", help="use this one instead of calibrating")
    parser.add_argument("--plans", type=int, default=len(PLANS), help="only the first so many")
    parser.add_argument("--repeat-every", type=int, default=4, help="make every so-manyth run twice, for the noise")
    arguments = parser.parse_args()
    program, results = arguments.paceline, list[dict[str, Any]]()
    with tempfile.TemporaryDirectory() as folder:
        profile = arguments.profile or f"{folder}/profile.json"
        if not arguments.profile:
            print(f"calibrating took {timed([*MPIRUN, '-n', '2', program, 'calibrate', '--out', profile])[0]:.0f} s")

        def training(table: str, flags: str) -> list[str]:
            return [
                "train",
                *files_of(JOBS[table].table, arguments)[0],
                "--target",
                "y",
                "--out",
                f"{folder}/model",
                *flags.split(),
            ]

        jobs = {f"{table} {flags}": training(table, flags) for table, flags in TRAININGS}
        for family, nodes, states, flags in GRAPHS:
            shape = (family, nodes, states)
            jobs[f"{shape} {flags}"] = [
                "infer",
                *graph(arguments.cache, *shape),
                "--out",
                f"{folder}/out.parquet",
                *flags.split(),
            ]
        runs = [(name, job, plan) for plan in PLANS[: arguments.plans] for name, job in jobs.items()]
        runs += [(" ".join(LONG[:2]), training(*LONG[:2]), LONG[2])] * (arguments.plans > 1)
        print("threads ranks  seconds forecast no probe  memory  took")
        for index, (name, job, (threads, ranks)) in enumerate(runs):
            job = [*job, "--threads", str(threads)]
            ask = [program, "forecast", "--profile", profile, "--ranks", str(ranks)]
            rough, (took, _, found) = timed([*ask, "--no-probe", *job])[2], timed([*ask, *job])
            run = [*MPIRUN, "-n", str(ranks), program, *job] if ranks > 1 else [program, *job]
            seconds, peak, _ = timed(run)
            own = {"seconds": seconds, "probe": found["seconds"], "no probe": rough["seconds"], "took": took}
            results.append(own | {"memory": found["peak_bytes"] / peak})
            if index % arguments.repeat_every == arguments.repeat_every - 1:
                results[-1]["again"] = timed(run)[0]
            figures = [seconds, found["seconds"]["total"], rough["seconds"]["total"], results[-1]["memory"], took]
            print(f"{threads:7} {ranks:5}", *(f"{figure:8.2f}" for figure in figures), name, flush=True)
    summarise(results)


if __name__ == "__main__":
    main()
