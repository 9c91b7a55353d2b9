"""The client's side of a training: it places the ranks, watches them, and starts again from the checkpoint without any
worker that is lost. The client holds the checkpoint, so that it outlives every worker."""

from __future__ import annotations

import contextlib
import os
import time
import uuid
from collections.abc import Callable
from typing import Any, Unpack

from distributed import Client, KilledWorker, wait

from .. import _native
from .._errors import Error, FileError, UsageError, warn
from .._model import Model, load
from .._options import Options
from .._progress import Watch
from .._summary import Summary
from .._train import settings_for
from . import _rank
from ._mesh import Stopped
from ._rank import Orders, Outcome
from ._rows import Rows

_POLL_SECONDS = 1.0
_WORKER_WAIT_SECONDS = 30
# A job that kills its workers, as by taking all their memory, would otherwise go on for ever.
_MOST_RESTARTS = 3


class _Lost(Exception):
    def __init__(self, message: str, workers: set[str]) -> None:
        super().__init__(message)
        self.workers = workers


def train(
    client: Client,
    data: object,
    target: str | list[str],
    *,
    valid: object = None,
    threads: int | None = None,
    device: str = "auto",
    progress: bool | None = None,
    trace: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Trains a model on the workers. The options are those of `paceline.train`.

    Args:
        client: The cluster.
        data: A Dask data frame, whose partitions stay where they are, or paths that every worker can read.
        target: The column to predict, or a list of several. `weight` and `offset` name columns too.
        valid: A frame or paths to validate on.
        threads: For each worker; by default, its number of task threads.
        device: With `auto`, `cuda` or `rocm`, the workers of a host take its cards in turn.
        progress: Whether to draw a bar. By default, long jobs do in a terminal or a notebook.
        trace: A file for what each superstep cost. Like the files that the options name, it is on the client.
    """
    if isinstance(target, list):
        target = ",".join(map(str, target))
    given: dict[str, Any] = {"target": target, **options}
    for role in ("target", "weight", "offset", "group", "time"):
        if not isinstance(given.get(role), str if role == "target" else str | None):
            raise UsageError(f"on Dask, `{role}` must name a column; add its values to the frame with .assign()")
    del given["target"]
    if callable(given.get("metric")):
        raise UsageError("on Dask, `metric` must be a name, since no worker has all the rows")
    if (out_of_fold := given.pop("out_of_fold", None)) is not None:
        _native.check_writable(out_of_fold)
    name = None if out_of_fold is None else os.path.basename(out_of_fold)
    job = _Job(client, given, threads=threads, device=device, keeps_trace=trace is not None, out_of_fold=name)
    with client.as_current(), Watch(threads, device, progress) as (_, _, show):
        rows = Rows(client, data), None if valid is None else Rows(client, valid)
        coded = rows[0].coded_columns() if given.get("continue_from") is None else []
        outcome = job.finish(rows, target, settings_for(coded, target, given), show)
    for warning in outcome.warnings:
        warn(warning)
    if trace is not None and outcome.trace is not None:
        _native.replace(trace, outcome.trace)
    if outcome.out_of_fold is not None:
        _native.replace(out_of_fold, outcome.out_of_fold)
    return Model._of(_native.Model.from_bytes(outcome.model or b""), Summary._from_json(outcome.summary))


class _Job:
    def __init__(self, client: Client, options: dict[str, Any], **running: Any) -> None:
        """Takes the options that name files out of `options`."""
        self._client, self._running = client, running
        self._path, earlier, resumes = (options.pop(name, None) for name in ("checkpoint", "continue_from", "resume"))
        grows_trees = str(options.get("learner") or "boost").lower() in ("boost", "forest")
        self._can_resume = grows_trees and options.get("tune") is None
        self._is_open_ended = options.get("trees") is None or options.get("tune") is not None
        if options.get("tune_journal") is not None:
            raise UsageError("`tune_journal` does not apply on Dask")
        self._files: dict[str, bytes] = {}
        if earlier is not None:
            self._files["continue_from"] = (earlier if isinstance(earlier, Model) else load(earlier)).to_bytes()
        if (space := options.pop("tune_space", None)) is not None:
            self._files["tune_space"] = _read(space)
        if resumes and self._path is None:
            raise UsageError("`resume` needs `checkpoint`")
        if resumes and (saved := _native.read_if_present(self._path)) is not None:
            self._files["checkpoint"] = saved
        elif resumes:
            warn(f"there is no checkpoint at {self._path} yet, so training starts from the beginning")
        elif self._path is not None:
            _native.check_checkpoint(self._path)

    def finish(
        self, rows: tuple[Rows, Rows | None], target: str, settings: list[tuple[str, str]], show: Any
    ) -> Outcome:
        gone: set[str] = set()
        restarts, saved = 0, None
        while True:
            resuming = [("resume", "true")] if "checkpoint" in self._files else []
            keeps_checkpoint = self._can_resume or self._path is not None
            orders = Orders(
                target, settings + resuming, files=dict(self._files), keeps_checkpoint=keeps_checkpoint, **self._running
            )
            try:
                return self._attempt(rows, orders, gone, show)
            except _Lost as loss:
                gone |= loss.workers
                restarts = restarts + 1 if self._files.get("checkpoint") == saved else 1
                saved = self._files.get("checkpoint")
                if restarts > _MOST_RESTARTS:
                    raise Error(
                        f"{loss}, after {_MOST_RESTARTS} restarts that got no further; the workers' logs say why, and "
                        "a common cause is their memory limit"
                    ) from None
                warn(f"{loss}; training {'goes on from its checkpoint' if saved else 'starts again'} on the others")

    def _place(self, rows: tuple[Rows, Rows | None], gone: set[str]) -> dict[str, list[Any]]:
        """The rows of each worker that takes part."""
        deadline = time.monotonic() + _WORKER_WAIT_SECONDS
        while not (alive := set(self._client.nthreads()) - gone):
            if time.monotonic() > deadline:
                kept = "" if self._path is None else f"; `resume` goes on from {self._path}"
                raise Error(f"the cluster has had no worker for {_WORKER_WAIT_SECONDS} s{kept}")
            time.sleep(_POLL_SECONDS)
        located = [{} if own is None else own.locate(gone) for own in rows]
        workers = {*located[0], *located[1]} | (alive if rows[0].paths else set())
        # A run that finds its own rounds makes thousands of exchanges. One worker gives the same model.
        if self._is_open_ended and len(workers) > 1 and all(own is None or own.is_small() for own in rows):
            workers = {max(sorted(workers), key=lambda worker: len(located[0].get(worker, ())))}
            together = [sorted(item for held in placed.values() for item in held.items()) for placed in located]
            located = [dict.fromkeys(workers, dict(partitions)) for partitions in together]
        return {
            worker: [own and (own.paths or placed.get(worker, {})) for own, placed in zip(rows, located, strict=True)]
            for worker in sorted(workers)
        }

    def _attempt(self, rows: tuple[Rows, Rows | None], orders: Orders, gone: set[str], show: Any) -> Outcome:
        client, job, placed = self._client, uuid.uuid4().hex, self._place(rows, gone)
        workers, tasks = list(placed), {}
        try:
            answers = self._introduce(job, workers)
            hosts = [answers[worker][1] for worker in workers]
            for rank, worker in enumerate(workers):
                arguments = (job, hosts[:rank].count(hosts[rank]), orders, *placed[worker])
                tasks[worker] = client.submit(_rank.run, *arguments, key=f"paceline-{job}-{rank}", workers=[worker])
            outcome = self._watch(job, tasks, show)
            if outcome.error is not None:
                # A worker has copies of the client's files.
                for _, _, folder in answers.values():
                    copy = os.path.join(folder, "checkpoint")
                    named = str(self._path or "the checkpoint")
                    outcome.error.args = tuple(
                        own.replace(copy, named) if isinstance(own, str) else own for own in outcome.error.args
                    )
                raise outcome.error
            return outcome
        finally:
            client.cancel(list(tasks.values()))
            with contextlib.suppress(OSError):
                client.run(_rank.dismiss, job, workers=[*set(workers) & set(client.nthreads())], on_error="ignore")

    def _introduce(self, job: str, workers: list[str]) -> dict[str, Any]:
        answers: dict[str, Any] = self._client.run(_rank.expect, job, workers, workers=workers, on_error="return")
        for worker in workers:
            answer = answers[worker]
            if isinstance(answer, OSError):
                raise _Lost(f"the worker {worker} cannot be reached", {worker})
            if isinstance(answer, Exception):
                raise Error(f"the worker {worker} cannot run Paceline: {answer}; install it on every worker")
            if answer[0] != _native.__version__:
                raise Error(
                    f"the worker {worker} has Paceline {answer[0]} and the client {_native.__version__}; "
                    "install one version everywhere"
                )
        return answers

    def _watch(self, job: str, tasks: dict[str, Any], show: Callable[..., None] | None) -> Outcome:
        """The first rank's result, or the first failure that is a rank's own."""
        first, outcomes = next(iter(tasks)), dict[str, Outcome]()
        while True:
            with contextlib.suppress(TimeoutError):
                pending = [task for worker, task in tasks.items() if worker not in outcomes and not task.cancelled()]
                wait(pending, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
            for worker, task in tasks.items():
                if worker not in outcomes and task.done():
                    # Fetching waits in vain for a worker that has died since.
                    with contextlib.suppress(TimeoutError):
                        outcomes[worker] = outcome = _outcome_of(task)
                        self._keep(outcome.checkpoint)
                        if outcome.model is not None:
                            return outcome
                        if outcome.error is not None and not isinstance(outcome.error, Stopped):
                            outcome.error.add_note(f"raised on the worker {worker}")
                            return outcome
            lost = set(tasks) - set(self._client.nthreads())
            if first not in lost and first not in outcomes:
                for report, checkpoint in self._client.run(
                    _rank.look_in, job, workers=[first], on_error="ignore"
                ).values():
                    self._keep(checkpoint)
                    if show is not None and report is not None:
                        show(*report)
            if lost:
                raise _Lost(f"the worker {', '.join(sorted(lost))} was lost", lost)
            if len(outcomes) == len(tasks):
                raise _Lost(str(outcomes[first].error), set())

    def _keep(self, checkpoint: bytes | None) -> None:
        if checkpoint is not None:
            self._files["checkpoint"] = checkpoint
            if self._path is not None:
                _native.replace(self._path, checkpoint)


def _read(path: str | os.PathLike[str]) -> bytes:
    if (contents := _native.read_if_present(path)) is None:
        raise FileError(f"cannot read {path}: there is no such file")
    return contents


def _outcome_of(task: Any) -> Outcome:
    if task.cancelled():
        return Outcome(
            Error("the training was cancelled on the cluster, or a partition that it needs is lost for good")
        )
    try:
        outcome: Outcome = task.result(timeout=2)
    except KilledWorker as error:
        return Outcome(Stopped(str(error)))
    return outcome
