"""Belief propagation: speed beside PGMax, ten million nodes, what the queues save, and accuracy on the UAI problems."""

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

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
METHODS = ["node", "edge", "node-queue", "edge-queue"]
# PGMax itself is installed without its dependencies, most of which serve only its examples and take 4 GB.
PEER = [["jax==0.4.30", "jaxlib==0.4.30", "numpy==1.26.4", "scipy==1.13.1", "numba"], ["--no-deps", "pgmax==0.6.1"]]


def infer(*arguments: object) -> dict[str, Any]:
    """The command's JSON, with the whole process's seconds, CPU seconds and peak memory."""
    command = [os.environ["PACELINE"], "infer", *map(str, arguments), "--device", "cpu", "--json"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    text = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    whole = {"wall": time.perf_counter() - started, "cpu": usage.ru_utime + usage.ru_stime}
    return {**json.loads(text), **whole, "peak": 1024 * usage.ru_maxrss}


def marginals(path: Path) -> list[NDArray[np.float64]]:
    numbers, rows, at = np.array(path.read_text().split()[2:], dtype=float), [], 0
    while at < len(numbers):
        rows.append(numbers[at + 1 : at + 1 + int(numbers[at])])
        at += 1 + len(rows[-1])
    return rows


def mean_error(found: Path, problem: Path) -> float:
    pairs = zip(marginals(found), marginals(Path(f"{problem}.MAR")), strict=True)
    return float(np.mean([np.abs(shares - exact).mean() for shares, exact in pairs]))


def write_grid(folder: Path, side: int, states: int) -> list[object]:
    """A Potts grid with normal fields and coupling 0.5, its matrix in full. Gives the command's arguments."""
    nodes = np.arange(side * side).reshape(side, side)
    edges = np.concatenate([np.stack([own[:-1].ravel(), own[1:].ravel()], 1) for own in (nodes, nodes.T)])
    fields, coupling = np.random.default_rng(0).normal(size=(side * side, states)), 0.5 * np.eye(states)
    np.savez(folder / "grid.npz", fields=fields, edges=edges, coupling=coupling)
    np.savetxt(folder / "edges.txt", edges, "%d")
    np.savetxt(folder / "nodes.txt", np.column_stack([nodes.ravel(), np.exp(fields)]), "%.9g")
    np.savetxt(folder / "coupling.txt", np.exp(coupling), "%.9g")
    return [folder / "edges.txt", "--nodes", folder / "nodes.txt", "--coupling", folder / "coupling.txt"]


def speed(arguments: argparse.Namespace, folder: Path) -> None:
    python = arguments.cache / "pgmax-venv" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        for packages in PEER:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    print("| Grid | PGMax | By node | By edge | Times PGMax | Greatest difference |\n|---|---|---|---|---|---|")
    for side, states, sweeps in [(300, 2, 100), (100, 16, 20)]:
        grid = [*write_grid(folder, side, states), "--damping", 0, "--tolerance", 0, "--iterations", 500]
        peer = json.loads(subprocess.check_output([python, HERE / "belief_peer.py", folder, str(sweeps)]))
        rates = []
        for method in METHODS[:2]:
            runs = [infer(*grid, "--method", method, "--threads", 1, "--out", folder / "out.MAR") for _ in range(3)]
            rates.append(statistics.median(run["updates"] / run["cpu"] for run in runs))
        difference = np.abs(np.array(marginals(folder / "out.MAR")) - np.load(folder / "peer.npy")).max()
        cells = [f"{rate / 1e6:.3g} M" for rate in (peer, *rates)] + [
            " and ".join(f"{own / peer:.0f}" for own in rates)
        ]
        print(f"| {side}×{side}, {states} states | {' | '.join(cells)} | {difference:.0e} |")


def write_large(folder: Path, nodes: int) -> None:
    """Four random edges for each node, and a label on one node in a hundred. Small pieces keep this process small."""
    random, powers = np.random.default_rng(0), 10 ** np.arange(len(str(nodes)), -1, -1)
    with open(folder / "large.txt", "wb") as file:
        for _ in range(nodes // 25_000):
            ends = random.integers(0, nodes, (100_000, 2, 1))
            text = np.where((ends >= powers) | (powers == 1), 48 + ends // powers % 10, 0).astype(np.uint8)
            text[:, :, 0] = [10, 9]
            file.write(text[text > 0].tobytes())
    known = np.arange(0, nodes, 100)
    np.savetxt(folder / "large-labels.txt", np.column_stack([known, random.integers(0, 2, len(known))]), "%d")


def large(arguments: argparse.Namespace, folder: Path) -> None:
    write_large(folder, arguments.nodes)
    print("| Method | Edges | Iterations | Updates | Seconds | In messages | Peak |\n|---|---|---|---|---|---|---|")
    files = [folder / "large.txt", "--labels", folder / "large-labels.txt", "--out", folder / "large.parquet"]
    for method in arguments.methods.split(","):
        run = infer(*files, "--coupling", 0.2, "--method", method)
        counts = f"{run['factors']:,} | {run['iterations']} | {run['updates'] / 1e6:,.0f} M"
        times = f"{run['wall']:.1f} | {run['seconds']['messages']:.1f} | {run['peak'] / 1e9:.2f} GB"
        print(f"| {method}{'' if run['converged'] else ', not converged'} | {counts} | {times} |", flush=True)


def queues(arguments: argparse.Namespace, folder: Path) -> None:
    graphs = arguments.data / "belief" / "graphs"
    lines = (graphs / "facebook-pages.labels.txt").read_text().splitlines()[1::10]
    (folder / "pages.txt").write_text("\n".join(lines))
    (folder / "few.txt").write_text("".join(f"{node} {node // 4500 % 2}\n" for node in range(150, 82_000, 4500)))
    grid = write_grid(folder, 300, 2)
    cases = {
        "Grid, a prior on every node": grid,
        "Grid, 19 labels": [grid[0], "--labels", folder / "few.txt"],
        "Facebook pages, a tenth labelled": [graphs / "facebook-pages.edges.txt", "--labels", folder / "pages.txt"],
        "Slashdot, 19 labels": [graphs / "soc-Slashdot0902.txt.gz", "--labels", folder / "few.txt"],
    }
    print(f"Millions of updates (milliseconds in them)\n\n| Graph | {' | '.join(METHODS)} |\n|---|---|---|---|---|")
    for name, files in cases.items():
        cells = []
        for method in METHODS:
            runs = [infer(*files, "--method", method, "--threads", 1) for _ in range(3)]
            milliseconds = 1e3 * statistics.median(run["seconds"]["messages"] for run in runs)
            cells.append(f"{runs[0]['updates'] / 1e6:.2f} ({milliseconds:.0f}){'' if runs[0]['converged'] else ' NO'}")
        print(f"| {name} | {' | '.join(cells)} |")


def accuracy(arguments: argparse.Namespace, folder: Path) -> None:
    print("| Method | Mean absolute error | Converged | Exact |\n|---|---|---|---|")
    for method in ["auto", "loopy", *METHODS, "residual"]:
        errors, runs = [], []
        for path in sorted((arguments.data / "belief" / "uai").glob("*.uai")):
            runs.append(infer(path, "--evidence", f"{path}.evid", "--method", method, "--out", folder / "out.MAR"))
            errors.append(mean_error(folder / "out.MAR", path))
        converged, exact = sum(run["converged"] for run in runs), sum(run["exact"] for run in runs)
        print(f"| {method} | {np.mean(errors):.4f} | {converged} of {len(runs)} | {exact} |", flush=True)


def bounded(arguments: argparse.Namespace, folder: Path) -> None:
    print("| Problem, in 1MB | Method | Mean absolute error | Seconds |\n|---|---|---|---|")
    errors = []
    for path in sorted((arguments.data / "belief" / "uai").glob("*.uai")):
        run = infer(path, "--evidence", f"{path}.evid", "--memory", "1MB", "--out", folder / "out.MAR")
        errors.append(mean_error(folder / "out.MAR", path))
        print(f"| {path.stem} | {run['method']} | {errors[-1]:.4f} | {run['wall']:.1f} |", flush=True)
    print(f"| Mean | | {np.mean(errors):.4f} | |")


def cases(arguments: argparse.Namespace, folder: Path) -> None:
    """Every marginal of 100,000 cases on alarm, each with its childless variables observed. pyAgrum does 2,000."""
    import pandas as pd
    import pyagrum as gum

    path = arguments.data / "belief" / "bif" / "alarm.bif"
    network = gum.loadBN(str(path))
    names = sorted(network.names())
    gum.initRandom(1)
    drawn, _ = gum.generateSample(network, 100_000, with_labels=True)
    frame = drawn[[name for name in names if not network.children(name)]]
    frame.to_csv(folder / "cases.csv", index=False)
    run = infer(path, "--cases", folder / "cases.csv", "--out", folder / "out.parquet")
    engine, rows, expected = gum.LazyPropagation(network), frame[:2000].astype(str).to_dict("records"), []
    started = time.perf_counter()
    for row in rows:
        engine.setEvidence(row)
        engine.makeInference()
        expected.append([share for name in names for share in engine.posterior(name).tolist()])
    peer = (time.perf_counter() - started) * len(frame) / len(rows)
    columns = [f"{name}={state}" for name in names for state in network.variable(name).labels()]
    difference = np.abs(pd.read_parquet(folder / "out.parquet")[columns][: len(rows)].to_numpy() - expected).max()
    print("| Paceline, file to file | pyAgrum, scaled | Times as fast | Greatest difference |\n|---|---|---|---|")
    print(f"| {run['wall']:.2f} s | {peer:.0f} s | {peer / run['wall']:.0f} | {difference:.0e} |")


def main() -> None:
    parts = {part.__name__: part for part in (large, speed, queues, accuracy, bounded, cases)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds belief/")
    parser.add_argument("--only", default=",".join(parts), help="some of %(default)s")
    parser.add_argument("--cache", type=Path, default=Path(sys.prefix).parent, help="where PGMax is installed")
    parser.add_argument("--nodes", type=int, default=10_000_000, help="of the large graph")
    parser.add_argument("--methods", default=",".join(METHODS), help="for the large graph")
    arguments = parser.parse_args()
    for name in arguments.only.split(","):
        with tempfile.TemporaryDirectory() as folder:
            parts[name](arguments, Path(folder))
        print(flush=True)


if __name__ == "__main__":
    main()
