"""Time one step of gradient descent from 1 to 4,096 dimensions, against NumPy and PyTorch.

Every contender computes the loss and the gradient of least squares in 64-bit floats and updates its
coefficients. The GPU columns appear where there is a card.
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

DIMENSIONS = "1,2,4,8,16,32,64,128,256,512,1024,2048,4096"
ONE, ALL, NUMPY, GPU, TORCH = "1 thread", "all threads", "NumPy", "GPU", "PyTorch"

Timer = Callable[[int, int], float]


@dataclass(frozen=True)
class Line:
    """Each contender's seconds for a step at one size."""

    rows: int
    dimensions: int
    seconds: dict[str, float]


def build() -> Path:
    """Build the Rust side and return its program."""
    command = "cargo build --release -p paceline-gpu --example descent_step --message-format json"
    root = Path(__file__).resolve().parent.parent
    output = subprocess.run(command.split(), cwd=root, check=True, stdout=subprocess.PIPE, text=True)
    programs = [json.loads(line).get("executable") for line in output.stdout.splitlines()]
    return Path([program for program in programs if program][-1])


def run(command: list[str], rows: int, dimensions: int) -> dict[str, Any]:
    """Run the Rust side, which fails if its kernels disagree with the CPU's."""
    done = subprocess.run([*command, f"{rows}x{dimensions}"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def time_paceline(command: list[str], rows: int, dimensions: int) -> float:
    return float(run(command, rows, dimensions)["seconds"])


def time_arrays(x: Any, y: Any, slopes: Any) -> float:
    """Time a step on NumPy arrays or PyTorch tensors, by the same rule as the Rust side."""
    intercept, rate = slopes[:1] * 1.0, 0.1 / sum(x.shape)
    times: list[float] = []
    while len(times) < 6 or sum(times[1:]) < 0.1:
        start = time.perf_counter()
        residuals = x @ slopes
        residuals += intercept
        residuals -= y
        slopes -= rate * (residuals @ x)
        intercept -= rate * residuals.sum()
        # Fetching the loss also waits for a card.
        float(residuals @ residuals)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_numpy(rows: int, dimensions: int) -> float:
    """Take the faster of row-major and column-major storage."""
    random = np.random.default_rng(0)
    values, y = random.random(rows * dimensions), random.random(rows)
    values -= 0.5
    layouts = (values.reshape(rows, dimensions), values.reshape(dimensions, rows).T)
    return min(time_arrays(x, y, np.full(dimensions, 0.01)) for x in layouts)


def time_torch(torch: Any, rows: int, dimensions: int) -> float:
    """Take the faster of row-major and column-major storage. The coefficients stay on the card."""
    draw = partial(torch.randn, dtype=torch.float64, device="cuda")
    values, y = draw(rows * dimensions), draw(rows)
    layouts = (values.reshape(rows, dimensions), values.reshape(dimensions, rows).T)
    return min(time_arrays(x, y, 0.01 * draw(dimensions)) for x in layouts)


def gpu_timers(program: str) -> tuple[dict[str, Timer], float | None]:
    """Return the contenders on the first card, and its copy bandwidth."""
    for backend in ("cuda", "rocm"):
        try:
            card = run([program, backend], 1, 1)
        except RuntimeError as reason:
            print(f"no {backend} column: {reason}", file=sys.stderr)
            continue
        print(f"{card['device']} copies {card['copy_bandwidth'] / 1e9:,.0f} GB/s, read plus written")
        timers: dict[str, Timer] = {GPU: partial(time_paceline, [program, backend])}
        try:
            torch = importlib.import_module("torch")
        except ImportError:
            torch = None
        if torch is not None and torch.cuda.is_available():
            timers[TORCH] = partial(time_torch, torch)
        else:
            print("no PyTorch column: it is not installed, or sees no card", file=sys.stderr)
        return timers, card["copy_bandwidth"]
    return {}, None


def measure(timers: dict[str, Timer], rows: int, dimensions: int, runs: int) -> Line:
    """Alternate the contenders, and take each one's median."""
    turns = [{name: timer(rows, dimensions) for name, timer in timers.items()} for _ in range(runs)]
    return Line(rows, dimensions, {name: statistics.median(turn[name] for turn in turns) for name in timers})


def cells(line: Line, bandwidth: float | None) -> dict[str, str]:
    seconds = line.seconds
    row = {"dimensions": f"{line.dimensions:,}", "rows": f"{line.rows:,}"}
    row |= {f"{name}, ms": f"{1e3 * value:.3f}" for name, value in seconds.items()}
    for ours, peer in ((ALL, NUMPY), (GPU, TORCH)):
        if peer in seconds:
            row[f"{peer} / {ours}"] = f"{seconds[peer] / seconds[ours]:.2f}"
    if bandwidth is not None:
        moved = 8 * line.rows * (line.dimensions + 1)
        row["GPU / copy bandwidth"] = f"{moved / seconds[GPU] / bandwidth:.0%}"
    return row


def crossover(lines: list[Line], faster: str, slower: str) -> str:
    """Say from which size on one contender always leads another by a tenth or more."""
    first = None
    for line in reversed(lines):
        if 1.1 * line.seconds[faster] > line.seconds[slower]:
            break
        first = line
    where = f"from {first.rows:,} x {first.dimensions:,} on" if first else "not at the largest size"
    return f"{faster} ahead of {slower}: {where}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="a prebuilt descent_step; without it, cargo builds one")
    parser.add_argument("--dimensions", default=DIMENSIONS, help="a list with commas")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--rows", type=int, default=32_768, help="the rows at every size")
    size.add_argument("--mebibytes", type=int, help="choose the rows so that every size takes this much")
    parser.add_argument("--runs", type=int, default=3, help="turns of each contender")
    parser.add_argument("--gpu-only", action="store_true", help="leave out the CPU's columns")
    options = parser.parse_args()

    program = str(options.program or build())
    timers, bandwidth = gpu_timers(program)
    if not options.gpu_only:
        one, every = [program, "cpu", "--threads", "1"], [program, "cpu"]
        timers = {ONE: partial(time_paceline, one), ALL: partial(time_paceline, every), NUMPY: time_numpy, **timers}
    if not timers:
        sys.exit("--gpu-only needs a usable card")

    lines: list[Line] = []
    for dimensions in map(int, options.dimensions.split(",")):
        rows = options.mebibytes * 2**17 // (dimensions + 1) if options.mebibytes else options.rows
        lines.append(measure(timers, rows, dimensions, options.runs))
        row = cells(lines[-1], bandwidth)
        if len(lines) == 1:
            print("| " + " | ".join(row) + " |\n" + "|---:" * len(row) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)
    print()
    for faster, slower in ((ALL, ONE), (ALL, NUMPY), (GPU, ALL), (GPU, TORCH)):
        if faster in timers and slower in timers:
            print(crossover(lines, faster, slower))


if __name__ == "__main__":
    main()
