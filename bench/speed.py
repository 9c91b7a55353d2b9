"""Times Paceline and its peers side by side, and prints Markdown tables. Run it on an idle Linux machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from jobs import JOBS, Job

HERE = Path(__file__).parent
NAMES = {"xgboost": "XGBoost", "xgboost-filled": "XGBoost, nulls filled", "lightgbm": "LightGBM", "ydf": "YDF"}
Result = dict[str, float]


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_of(table: str, arguments: argparse.Namespace) -> tuple[list[str], list[str], str]:
    """A child prepares the table, because a process's peak memory counts towards those that it starts."""
    script = (
        "import json, sys, pathlib, tables; t = tables.prepare(sys.argv[1], *map(pathlib.Path, sys.argv[2:]));"
        "print(json.dumps([t.train, t.test, t.target], default=str))"
    )
    command = [sys.executable, "-c", script, table, arguments.data, arguments.cache]
    train, test, target = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=HERE).stdout)
    return train, test, target


def paceline(job: Job, table: str, threads: int, arguments: argparse.Namespace, out: str) -> Result:
    """The whole process is timed."""
    train, test, target = files_of(table, arguments)
    command = [arguments.paceline, "train", *train, "--target", target, "--out", out, *job.flags()]
    command += ["--threads", str(threads), "--device", "cpu", "--json"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    summary = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status != 0:
        raise SystemExit(f"this failed: {' '.join(command)}")
    metrics = json.loads(output_of([arguments.paceline, "eval", out, *test, "--json"]))["metrics"]
    phases = {f"phase {phase}": value for phase, value in json.loads(summary)["seconds"].items() if phase != "total"}
    return {"seconds": seconds, "peak_kib": usage.ru_maxrss, "error": metrics[job.metric], **phases}


def peer(name: str, contender: str, arguments: argparse.Namespace, out: str) -> Result:
    command = [sys.executable, str(HERE / "peer.py"), name, contender, str(arguments.threads)]
    result: Result = json.loads(output_of([*command, arguments.data, arguments.cache, out]).splitlines()[-1])
    return result


def medians(runs: dict[str, list[Result]]) -> dict[str, Result]:
    return {who: {key: statistics.median(run[key] for run in own) for key in own[0]} for who, own in runs.items()}


def in_turn(contenders: dict[str, Callable[[str], Result]], count: int) -> dict[str, Result]:
    runs: dict[str, list[Result]] = {who: [] for who in contenders}
    for _ in range(count):
        for who, run in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                runs[who].append(run(f"{folder}/model"))
    return medians(runs)


def rounds_to(error: float, job: Job, arguments: argparse.Namespace) -> int:
    """The first round at which Paceline's test error is at most this."""
    train, test, target = files_of(job.table, arguments)
    with tempfile.TemporaryDirectory() as folder:
        command = [arguments.paceline, "train", *train, "--valid", *test, "--target", target, "--out", f"{folder}/m"]
        command += [*replace(job, trees=4 * job.trees).flags(), "--metric", job.metric, "--json"]
        curve = json.loads(output_of(command))["curve"]
    reached = [number for number, value in enumerate(curve["values"], 1) if value <= error]
    if not reached:
        raise SystemExit(f"{job.title}: Paceline does not reach {error} in {4 * job.trees} rounds")
    return reached[0]


def compare(name: str, arguments: argparse.Namespace) -> dict[str, Result]:
    job = JOBS[name]
    if job.timed != "file":
        command = [sys.executable, str(HERE / "in_process.py"), name, str(arguments.threads), str(arguments.runs)]
        return medians(json.loads(output_of([*command, arguments.data, arguments.cache]).splitlines()[-1]))
    if job.races or job.sample < 1:
        theirs = in_turn({who: partial(peer, name, who, arguments) for who in job.peers}, 1)
        job = replace(job, trees=rounds_to(min(result["error"] for result in theirs.values()), job, arguments))
    ours = {"paceline": partial(paceline, job, job.table, arguments.threads, arguments)}
    return in_turn({**ours, **{who: partial(peer, name, who, arguments) for who in job.peers}}, arguments.runs)


def strain(arguments: argparse.Namespace) -> dict[str, Result]:
    """The boosting job against itself."""
    run, threads = partial(paceline, JOBS["boost"]), arguments.threads

    def beside_a_busy_core(out: str) -> Result:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
            try:
                os.sched_setaffinity(spinner.pid, {min(os.sched_getaffinity(0))})
                return run("taxi-3m", threads, arguments, out)
            finally:
                spinner.kill()

    conditions: dict[str, Callable[[str], Result]] = {
        f"{threads} threads": partial(run, "taxi-3m", threads, arguments),
        "One thread": partial(run, "taxi-3m", 1, arguments),
        "Another program holds a core": beside_a_busy_core,
        "taxi-30m": partial(run, "taxi-30m", threads, arguments),
    }
    return in_turn(conditions, arguments.runs)


def print_rows(title: str, results: dict[str, Result]) -> None:
    """Times are relative to the first."""
    first = next(iter(results.values()))
    for who, result in results.items():
        name = "**Paceline**" if who == "paceline" else NAMES.get(who, who)
        ratio = "" if result is first else f"{result['seconds'] / first['seconds']:.2f}"
        peak = f"{result['peak_kib'] * 1024 / 1e6:,.0f}" if "peak_kib" in result else ""
        cells = [title if result is first else "", name, f"{result['seconds']:.2f}", ratio, peak]
        print("|", " | ".join(cells), f"| {result['error']:#.4g} |", flush=True)


def print_summary(jobs: dict[str, dict[str, Result]]) -> None:
    print("\nTimes as fast as the fastest peer, and where Paceline's time goes:\n")
    for name, results in jobs.items():
        ours = results["paceline"]
        ratio = min(results[who]["seconds"] for who in JOBS[name].peers) / ours["seconds"]
        phases = sorted(((value, key[6:]) for key, value in ours.items() if key.startswith("phase ")), reverse=True)
        shares = ", ".join(f"{phase} {value / ours['seconds']:.0%}" for value, phase in phases[:5])
        print(f"{JOBS[name].title:24}{ratio:5.1f} {'█' * min(round(4 * ratio), 30):30} {shares}")


def main() -> None:
    known = [*JOBS, "strain"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["boost"], help=f"all, or some of: {', '.join(known)}")
    parser.add_argument("--data", required=True, type=os.path.abspath, help="the folder that holds taxi/ and suite/")
    parser.add_argument("--cache", default=str(HERE.parent / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--paceline", default=os.environ.get("PACELINE", "paceline"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="the median of this many, taken in turn")
    arguments = parser.parse_args()
    names = known if arguments.jobs == ["all"] else arguments.jobs
    if unknown := set(names) - set(known):
        parser.error(f"there is no job {unknown.pop()}")
    peers = ["xgboost-cpu", "lightgbm", "scikit-learn", *(["ydf"] if "forest" in names else [])]
    print(f"{arguments.threads} threads;", ", ".join(f"{name} {version(name)}" for name in peers))
    print("\n| Job | Contender | Seconds | Ratio | Peak MB | Test error |\n|---|---|---:|---:|---:|---:|")
    jobs = {}
    for name in names:
        if name == "strain":
            print_rows(JOBS["boost"].title, strain(arguments))
        else:
            jobs[name] = compare(name, arguments)
            print_rows(JOBS[name].title, jobs[name])
    print_summary(jobs)


if __name__ == "__main__":
    main()
