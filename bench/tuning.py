"""The regret of each search strategy on tables in which every setting was measured, and Optuna's beside it.

    bench/run tuning --data DIR [--methods auto,genetic,guided,learned,random] [--seeds 15] [--tables 'storm/*']

DIR holds tuning/storm and tuning/kernels. The methods `optuna-gp` and `optuna-tpe` need optuna, scipy and torch.
`learned` is the guided search after learning from journals of the other tables, and `learned-auto` the default.
`--smooth` searches smooth test functions instead, through the Python package, and needs no data.
"""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUDGETS = (20, 50)
OBJECTIVES = {"throughput": "maximize", "latency": "minimize", "time_ms": "minimize"}


def branin(x: list[float]) -> float:
    bend = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return bend**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10 - 0.397887


def camel(x: list[float]) -> float:
    return (4 - 2.1 * x[0] ** 2 + x[0] ** 4 / 3) * x[0] ** 2 + x[0] * x[1] + 4 * (x[1] ** 2 - 1) * x[1] ** 2 + 1.031628


# Each has its ranges and its budget, and is 0 at its least.
SMOOTH: dict[str, tuple[Callable[[list[float]], float], list[tuple[float, float]], int]] = {
    "bowl": (lambda x: math.dist(x, (1, 2)) ** 2, [(-5.0, 5.0)] * 2, 30),
    "narrow bowl": (lambda x: 10 * (x[0] + 3) ** 2 + (x[1] - 3.5) ** 2, [(-5.0, 5.0)] * 2, 30),
    "bowl in 4": (lambda x: math.dist(x, (1, 2, -3, 0.5)) ** 2, [(-5.0, 5.0)] * 4, 40),
    "Branin": (branin, [(-5.0, 10.0), (0.0, 15.0)], 30),
    "six-hump camel": (camel, [(-3.0, 3.0), (-2.0, 2.0)], 30),
    "Rosenbrock": (lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, [(-2.0, 2.0)] * 2, 30),
}


@dataclass
class Task:
    path: Path
    objective: str
    rows: dict[tuple[float, ...], float | None]

    def best(self, values: list[float | None]) -> float:
        found = [value for value in values if value is not None]
        return max(found, default=0.0) if OBJECTIVES[self.objective] == "maximize" else min(found, default=math.inf)

    def regret(self, values: list[float | None]) -> float:
        return abs(self.best(values) / self.best(list(self.rows.values())) - 1)


def tasks_of(path: Path) -> list[Task]:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    names = [name for name in rows[0] if name not in OBJECTIVES and name != "status"]

    def measured(objective: str) -> dict[tuple[float, ...], float | None]:
        return {
            tuple(float(row[name]) for name in names): float(row[objective])
            if row.get("status", "ok") == "ok"
            else None
            for row in rows
        }

    return [Task(path, objective, measured(objective)) for objective in OBJECTIVES if objective in rows[0]]


def replay(task: Task, budget: int, *more: object) -> list[float | None]:
    command = [os.environ.get("PACELINE", "paceline"), "tune", "--replay", task.path, "--budget", budget, "--json"]
    command += [f"--{OBJECTIVES[task.objective]}", task.objective, *more]
    if task.objective != "time_ms":
        command += ["--ignore", "latency" if task.objective == "throughput" else "throughput"]
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
    return [trial["value"] for trial in json.loads(output)["trials"]]


def journals(task: Task, folder: Path, trials: int) -> list[Path]:
    """An earlier genetic search of each other table that has this objective and shares a parameter."""
    found = []
    for path in sorted(task.path.parent.glob("*.csv")):
        if path != task.path and (task.objective != "time_ms" or path.stem[:4] == task.path.stem[:4]):
            found.append(folder / f"{path.stem}-{task.objective}.jsonl")
            if not found[-1].exists():
                replay(Task(path, task.objective, {}), trials, "--strategy", "genetic", "--journal", found[-1])
    return found


def with_optuna(task: Task, method: str, seed: int) -> list[float | None]:
    """It picks each parameter's rank, gets the nearest measured setting, and is told the objective's logarithm."""
    import numpy as np
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings, values = np.array(list(task.rows)), list(task.rows.values())
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in settings.T]).T
    positive = [value for value in values if value is not None and value > 0]
    worst = min(positive) if OBJECTIVES[task.objective] == "maximize" else max(positive)
    found: list[float | None] = []

    def objective(trial: Any) -> float:
        asked = [trial.suggest_int(f"x{index}", 0, int(most)) for index, most in enumerate(ranks.max(axis=0))]
        value = values[int((((ranks - asked) / ranks.max(axis=0)) ** 2).sum(axis=1).argmin())]
        found.append(value)
        return math.log(value if value is not None and value > 0 else worst)

    sampler = optuna.samplers.GPSampler if method == "optuna-gp" else optuna.samplers.TPESampler
    optuna.create_study(direction=OBJECTIVES[task.objective], sampler=sampler(seed=seed)).optimize(
        objective, BUDGETS[-1]
    )
    return found


def proposal_milliseconds(task: Task, strategy: str, folder: Path) -> float:
    """The CPU time of trials 101 to 120, less that of reading the table and the journal."""

    def seconds(budget: int) -> float:
        before = os.times()
        replay(
            task, budget, "--strategy", strategy, "--journal", folder / f"{task.path.stem}-{task.objective}-{strategy}"
        )
        after = os.times()
        return after.children_user + after.children_system - before.children_user - before.children_system

    _, reading, proposing = seconds(100), seconds(100), seconds(120)
    return 1000 * (proposing - reading) / 20


def smooth(name: str, strategy: Any, seed: int, parallel: int) -> float:
    """The best value found, with `parallel` trials running at a time."""
    import paceline

    function, ranges, budget = SMOOTH[name]
    search = paceline.Search({f"x{at}": ends for at, ends in enumerate(ranges)}, budget, strategy=strategy, seed=seed)
    for _ in range(budget):
        while len(search.pending) < parallel and search.ask():
            pass
        search.tell(setting := search.pending[0], function(list(setting.values())))
    return min(trial.value for trial in search.trials if trial.value is not None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--smooth", action="store_true")
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--methods", default="auto,genetic,guided,learned,learned-auto,random")
    parser.add_argument("--tables", default="storm/*")
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--journal-trials", type=int, default=100)
    parser.add_argument("--time", action="store_true", help="time a proposal instead")
    asked = parser.parse_args()
    if asked.smooth:
        for method in (method for method in asked.methods.split(",") if not method.startswith("learned")):
            print(f"{method}: the median and the worst of {asked.seeds} seeds, where the least is 0")
            for name in SMOOTH:
                values = [smooth(name, method, seed, asked.parallel) for seed in range(asked.seeds)]
                print(f"  {name:16}{statistics.median(values):10.4f}{max(values):10.4f}", flush=True)
        return
    if not asked.data:
        parser.error("give --data or --smooth")
    tasks = [task for path in sorted((asked.data / "tuning").glob(asked.tables)) for task in tasks_of(path)]

    with tempfile.TemporaryDirectory() as folder:
        if asked.time:
            for strategy in ("bayes", "guided", "genetic"):
                times = [proposal_milliseconds(task, strategy, Path(folder)) for task in tasks]
                print(f"{strategy:8} median {statistics.median(times):.1f} ms, most {max(times):.1f} ms")
            return

        def search(task: Task, method: str, seed: int) -> list[float | None]:
            if method.startswith("optuna"):
                return with_optuna(task, method, seed)
            strategy = {"learned": "guided", "learned-auto": "auto"}.get(method)
            earlier = ["--learn-from", *journals(task, Path(folder), asked.journal_trials)] if strategy else []
            flags = ["--strategy", strategy or method, "--seed", seed, "--parallel", asked.parallel]
            return replay(task, BUDGETS[-1], *flags, *earlier)

        for method in asked.methods.split(","):
            print(f"{method}: regret after {BUDGETS} trials, for the median of {asked.seeds} seeds and then the worst")
            medians = []
            for task in tasks:
                runs = [search(task, method, seed) for seed in range(asked.seeds)]
                regrets = [[task.regret(run[:budget]) for run in runs] for budget in BUDGETS]
                medians.append([*map(statistics.median, regrets), *map(max, regrets)])
                print(f"  {task.path.stem:22}{task.objective:11}", *(f"{own:8.2%}" for own in medians[-1]), flush=True)
            print(f"  {'mean':33}", *(f"{statistics.mean(own):8.2%}" for own in zip(*medians, strict=True)), flush=True)


if __name__ == "__main__":
    main()
