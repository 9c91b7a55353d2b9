"""Times Paceline and its peers side by side, from Parquet file to saved model. Run it on an idle Linux machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from jobs import JOBS

HERE = Path(__file__).parent
Result = dict[str, float]


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_of(name: str, arguments: argparse.Namespace) -> tuple[list[str], list[str], str]:
    """A child prepares the table, because a process's peak memory counts towards those that it starts."""
    script = (
        "import json, sys, pathlib, tables; t = tables.prepare(sys.argv[1], *map(pathlib.Path, sys.argv[2:]));"
        "print(json.dumps([t.train, t.test, t.target], default=str))"
    )
    command = [sys.executable, "-c", script, JOBS[name].table, arguments.data, arguments.cache]
    train, test, target = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=HERE).stdout)
    return train, test, target


def paceline(name: str, arguments: argparse.Namespace, out: str) -> Result:
    """The whole process is timed."""
    train, test, target = files_of(name, arguments)
    command = [arguments.paceline, "train", *train, "--target", target, "--out", out, *JOBS[name].flags()]
    command += ["--threads", str(arguments.threads), "--device", "cpu", "--json"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    summary = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status != 0:
        raise SystemExit(f"this failed: {' '.join(command)}")
    metrics = json.loads(output_of([arguments.paceline, "eval", out, *test, "--json"]))["metrics"]
    phases = {f"phase {phase}": value for phase, value in json.loads(summary)["seconds"].items() if phase != "total"}
    return {"seconds": seconds, "peak_kib": usage.ru_maxrss, "error": metrics[JOBS[name].metric], **phases}


def peer(name: str, contender: str, arguments: argparse.Namespace, out: str) -> Result:
    command = [sys.executable, str(HERE / "peer.py"), name, contender, str(arguments.threads)]
    result: Result = json.loads(output_of([*command, arguments.data, arguments.cache, out]).splitlines()[-1])
    return result


def compare(name: str, arguments: argparse.Namespace) -> None:
    job = JOBS[name]
    runs: dict[str, list[Result]] = {contender: [] for contender in ("paceline", *job.peers)}
    for _ in range(arguments.runs):
        for contender, results in runs.items():
            with tempfile.TemporaryDirectory() as folder:
                out = f"{folder}/model"
                own = contender == "paceline"
                results.append(paceline(name, arguments, out) if own else peer(name, contender, arguments, out))
    medians = {who: {key: statistics.median(run[key] for run in own) for key in own[0]} for who, own in runs.items()}
    ours = medians["paceline"]
    print(f"\n{name} ({job.table})\n{'':16}{'seconds':>9}{'ratio':>8}{'peak MB':>9}{'test ' + job.metric:>14}")
    for who, result in medians.items():
        ratio, megabytes = result["seconds"] / ours["seconds"], result["peak_kib"] * 1024 / 1e6
        print(f"{who:16}{result['seconds']:9.2f}{ratio:8.2f}{megabytes:9.0f}{result['error']:14.4f}")
    phases = sorted(((value, key[6:]) for key, value in ours.items() if key.startswith("phase ")), reverse=True)
    print("paceline's time:", ", ".join(f"{phase} {value:.2f}" for value, phase in phases[:7]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["boost"], help=f"all, or some of: {', '.join(JOBS)}")
    parser.add_argument("--data", required=True, type=os.path.abspath, help="the folder that holds taxi/green-2024")
    parser.add_argument("--cache", default=str(HERE.parent / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="the median of this many, taken in turn")
    arguments = parser.parse_args()
    names = list(JOBS) if arguments.jobs == ["all"] else arguments.jobs
    if unknown := set(names) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}")
    peers = ("xgboost-cpu", "lightgbm", "scikit-learn", "ydf")
    print(f"{arguments.threads} threads;", ", ".join(f"{name} {version(name)}" for name in peers))
    for name in names:
        compare(name, arguments)


if __name__ == "__main__":
    main()
