"""What runs on a worker: one rank of a training, and the calls with which the client attends to it."""

from __future__ import annotations

import os
import shutil
import socket
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import get_worker, secede

from .. import _errors, _native, _tables
from ._mesh import Mesh, Stopped, Switchboard

# Dask-CUDA and its kin give each worker its own order of the cards.
_CARD_ORDERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")

Report = tuple[str, int, int, tuple[str, float] | None]


@dataclass(frozen=True)
class Orders:
    """What all ranks are told."""

    target: str
    settings: list[tuple[str, str]]
    threads: int | None
    device: str
    files: dict[str, bytes]
    """The contents of the client's files, by the keyword that names each."""
    keeps_checkpoint: bool
    keeps_trace: bool
    out_of_fold: str | None
    """The name of the client's file for those predictions, which gives their format."""


@dataclass
class Outcome:
    """How a rank ended. Only the first brings results."""

    error: Exception | None = None
    model: bytes | None = None
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    checkpoint: bytes | None = None
    trace: bytes | None = None
    out_of_fold: bytes | None = None


class _Rank(Mesh):
    def __init__(self, worker: Any, job: str, addresses: list[str]) -> None:
        super().__init__(worker, job, addresses)
        self.folder = Path(tempfile.mkdtemp(prefix="paceline-", dir=worker.local_directory))
        self.report: Report | None = None
        self._last_saved: tuple[int, int] | None = None

    def hear(self, *report: Any) -> None:
        self.report = report

    def news(self, keyword: str) -> bytes | None:
        """A file that the job writes."""
        path = self.folder / keyword
        return path.read_bytes() if path.exists() else None

    def fresh_checkpoint(self) -> bytes | None:
        path = self.folder / "checkpoint"
        stamp = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
        is_fresh, self._last_saved = stamp != self._last_saved, stamp
        return self.news("checkpoint") if is_fresh else None


def _find(worker: Any, job: str) -> _Rank | None:
    found = Switchboard.of(worker).meshes.get(job)
    return found if isinstance(found, _Rank) else None


def expect(job: str, addresses: list[str], dask_worker: Any) -> tuple[str, tuple[str | None, ...], str]:
    """Prepares for a job. Gives Paceline's version, what tells which cards the worker sees, and the job's folder."""
    Switchboard.of(dask_worker).meshes[job] = rank = _Rank(dask_worker, job, addresses)
    return _native.__version__, (socket.gethostname(), *map(os.environ.get, _CARD_ORDERS)), str(rank.folder)


def look_in(job: str, dask_worker: Any) -> tuple[Report | None, bytes | None]:
    """The progress, and the checkpoint if it is new."""
    rank = _find(dask_worker, job)
    return (rank.report, rank.fresh_checkpoint()) if rank else (None, None)


def dismiss(job: str, dask_worker: Any) -> None:
    if rank := _find(dask_worker, job):
        rank.hang_up()
        del Switchboard.of(dask_worker).meshes[job]
        shutil.rmtree(rank.folder, ignore_errors=True)


def run(job: str, local_rank: int, orders: Orders, data: Any, valid: Any) -> Outcome:
    """The task. Rows are paths, or a dict of partitions by position."""
    worker, outcome = get_worker(), Outcome()
    rank, task = _find(worker, job), worker.state.tasks.get(worker.get_current_task())
    if rank is None:
        return Outcome(Stopped(f"{worker.address} was not told of the job"))
    # A rank waits for the others, so it must not hold a thread that one of another job needs in order to start.
    secede()
    rank.is_wanted = lambda: task is None or task.state != "cancelled"
    listening = _errors.relay.set(outcome.warnings.append)
    try:
        _train(rank, local_rank, orders, (_rows(data), None if valid is None else _rows(valid)), worker, outcome)
    except Exception as error:
        outcome.error = error.with_traceback(None)
    finally:
        _errors.relay.reset(listening)
        rank.hang_up()
    if rank.rank == 0:
        outcome.checkpoint, outcome.trace = rank.fresh_checkpoint(), rank.news("trace")
    return outcome


def _rows(given: list[str] | dict[int, Any]) -> Any:
    if isinstance(given, list):
        return given
    return {"positions": list(given), "tables": [_tables.table(partition) for partition in given.values()]}


def _train(rank: _Rank, local_rank: int, orders: Orders, rows: tuple[Any, Any], worker: Any, outcome: Outcome) -> None:
    settings, leads = list(orders.settings), rank.rank == 0
    for keyword, contents in orders.files.items():
        (rank.folder / keyword).write_bytes(contents)
    settings += [(keyword, str(rank.folder / keyword)) for keyword in orders.files if keyword != "checkpoint"]
    if orders.keeps_checkpoint:
        settings.append(("checkpoint", str(rank.folder / "checkpoint")))
    predictions = rank.folder / f"out-of-fold-{orders.out_of_fold}"
    if orders.out_of_fold is not None:
        settings.append(("out_of_fold", str(predictions)))
    resources = (orders.threads or worker.state.nthreads, orders.device, rank.hear)
    trace = rank.folder / "trace" if leads and orders.keeps_trace else None
    place = (rank.rank, rank.ranks, local_rank, rank.deal)
    model, summary = _native.train((*rows, orders.target, settings), (None, None, None), resources, (trace, place))
    if leads:
        outcome.model, outcome.summary = model.to_bytes(), summary
        outcome.out_of_fold = None if orders.out_of_fold is None else predictions.read_bytes()
