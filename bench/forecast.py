"""Calibrates, then forecasts runs and makes them. It needs idle Linux.

By default it makes three tries on jobs that were set aside, on two threads, in about five minutes. `--developed`
takes the jobs that the forecast was developed with instead, on one thread, two threads and two ranks, and needs MPI.
"""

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
from forecast_jobs import DEVELOPED, FILES, TRIES
from speed import HERE, files_of

GRAPHS = [("grid", 1_200_000, 2, "--method node"), ("random", 700_000, 4, "--method edge --iterations 15")]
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


def training(table: str, flags: str, arguments: argparse.Namespace) -> list[str]:
    if table not in FILES:
        return ["train", *files_of(table, arguments)[0], "--target", "y", *flags.split()]
    path = Path(arguments.cache, FILES[table])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, HERE / "forecast_jobs.py", table, path], check=True)
    return ["train", str(path), "--target", "y", *flags.split()]


def attempt(jobs: dict[str, list[str]], plans: list[tuple[int, int]], arguments: argparse.Namespace) -> None:
    program, results = arguments.paceline, list[dict[str, Any]]()
    with tempfile.TemporaryDirectory() as folder:
        profile, launcher = arguments.profile or f"{folder}/profile.json", [*MPIRUN, "-n", "2"] * (len(plans) > 2)
        if not arguments.profile:
            print(f"calibrating took {timed([*launcher, program, 'calibrate', '--out', profile])[0]:.0f} s")
        print("threads ranks  seconds forecast no probe  memory    took   rounds forecast")
        runs = [(name, job, plan) for plan in plans for name, job in jobs.items()]
        for index, (name, job, (threads, ranks)) in enumerate(runs):
            out = f"{folder}/model" if job[0] == "train" else f"{folder}/out.parquet"
            job = [*job, "--out", out, "--threads", str(threads), "--device", "cpu"]
            ask = [program, "forecast", "--profile", profile, "--ranks", str(ranks)]
            rough, (took, _, found) = timed([*ask, "--no-probe", *job])[2], timed([*ask, *job])
            run = [*MPIRUN, "-n", str(ranks), program, *job] if ranks > 1 else [program, *job]
            seconds, peak, summary = timed(run)
            times = {"seconds": seconds, "probe": found["seconds"], "no probe": rough["seconds"], "took": took}
            results.append(times | {"memory": found["peak_bytes"] / peak})
            if index % arguments.repeat_every == arguments.repeat_every - 1:
                results[-1]["again"] = timed(run)[0]
            figures = [seconds, found["seconds"]["total"], rough["seconds"]["total"], results[-1]["memory"], took]
            rounds = f"{summary.get('rounds') or '':8} {found['rounds'] or '':8}"
            print(f"{threads:7} {ranks:5}", *(f"{figure:8.2f}" for figure in figures), rounds, name, flush=True)
    summarise(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=os.path.abspath, help="for --developed, the folder that holds taxi/green-2024")
    parser.add_argument("--cache", default=str(HERE.parent / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    parser.add_argument("--profile", help="use this one instead of calibrating")
    parser.add_argument("--developed", action="store_true")
    parser.add_argument("--tries", default="1,2,3", help="which of those that were set aside")
    parser.add_argument("--plans", type=int, help="only the first so many: two threads, one, two ranks")
    parser.add_argument("--repeat-every", type=int, default=4, help="make every so-manyth run twice, for the noise")
    arguments = parser.parse_args()
    if arguments.developed and not arguments.data:
        parser.error("--developed needs --data")
    for listed in [DEVELOPED] if arguments.developed else [TRIES[int(at) - 1] for at in arguments.tries.split(",")]:
        jobs = {f"{table} {flags}": training(table, flags, arguments) for table, flags in listed}
        for family, nodes, states, flags in GRAPHS if arguments.developed else []:
            edges = graph(arguments.cache, family, nodes, states)
            jobs[f"{family} of {nodes} {flags}"] = ["infer", *edges, *flags.split()]
        attempt(jobs, PLANS[: arguments.plans or (len(PLANS) if arguments.developed else 1)], arguments)
        print()


if __name__ == "__main__":
    main()
