"""Tracing a PyTorch training loop, for `paceline scale`, `forecast` and `compare`.

    with paceline.torch.trace(ddp_model, "trace.json") as trace:
        for inputs, labels in trace.input(loader):
            ...

It adds no collective to a step, and never stops a card to read a clock. Each rank notes when it handed over its last
gradients and when their sum came back. The rank that arrived last waited for nobody, so the shortest such gap of a
step is its all-reduce, and the rest of a longer one is waiting. That needs no common clock, only the gaps, which
are pooled when the trace is saved.
"""

from __future__ import annotations

import json
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _native
from ._collectives import finish
from ._errors import UsageError
from ._extras import require_vision

require_vision("paceline.torch", "torch")

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402

__all__ = ["Trace", "trace"]

_Item = TypeVar("_Item")
# Longer runs join neighbouring steps into rounds, so that the file stays small.
_MOST_ROUNDS = 500
_INPUT, _COMPUTING, _ALL_REDUCE, _OTHER = range(4)


def device_name(device: torch.device) -> str:
    if device.type != "cuda":
        return str(device.type)
    return f"{'rocm' if torch.version.hip else 'cuda'}:{device.index}"


def _samples(value: Any) -> int:
    """The first axis of the first tensor among a model's arguments."""
    if isinstance(value, torch.Tensor):
        return len(value) if value.ndim else 0
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return next(filter(None, map(_samples, parts)), 0)


class _Clock:
    """Cuts time into stretches, each of which belongs to a step and a phase.

    A card runs behind its host, so there a cut is an event in its queue, which is read once the card has passed it.
    """

    def __init__(self, device: torch.device) -> None:
        self.stretches: list[tuple[int, int, float]] = []
        self._device = device
        self._cuts: deque[tuple[int, int, Any]] = deque()

    def cut(self, step: int, phase: int) -> None:
        if self._device.type == "cuda":
            moment: Any = torch.cuda.Event(enable_timing=True)
            moment.record(torch.cuda.current_stream(self._device))
        else:
            moment = time.perf_counter()
        self._cuts.append((step, phase, moment))
        self._read()

    def catch_up(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self._read()

    def _read(self) -> None:
        while len(self._cuts) > 1 and (isinstance(end := self._cuts[1][2], float) or end.query()):
            step, phase, start = self._cuts.popleft()
            seconds = end - start if isinstance(end, float) else start.elapsed_time(end) / 1e3
            self.stretches.append((step, phase, seconds))


@dataclass(slots=True)
class _Work:
    """What a rank did in one phase of one step."""

    samples: float = 0
    bytes_exchanged: int = 0
    exchanges: int = 0


class Trace:
    """One rank's record of a training loop. Make it with `trace`."""

    def __init__(self, model: torch.nn.Module, path: str | os.PathLike[str] | None, job: str | None, rows: int | None):
        if not isinstance(model, torch.nn.Module) or (first := next(model.parameters(), None)) is None:
            raise UsageError(f"`model` must be a torch.nn.Module with parameters, not {type(model).__name__}")
        is_shared = isinstance(model, DistributedDataParallel)
        if not is_shared and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            raise UsageError("with several ranks, trace the DistributedDataParallel model, not the module inside it")
        self._group = model.process_group if is_shared else None
        self._rank: int = self._group.rank() if self._group else 0
        self._ranks: int = self._group.size() if self._group else 1
        if path is not None and self._rank == 0:
            _native.check_writable(path)
        self._path, self._rows, self._device = path, rows, first.device
        self._job = job or type(model.module if is_shared else model).__name__
        self._names = ["input", "computing", "all-reduce", "other"]
        self._work: dict[tuple[int, int], _Work] = {}
        self._step, self._phase, self._has_begun, self._is_open = 0, _OTHER, False, True
        self._clock = _Clock(self._device)
        if is_shared and self._ranks > 1:
            try:
                model.register_comm_hook(None, self._exchanger())
            except RuntimeError as error:
                raise UsageError("the model already has a communication hook or a trace, and takes one") from error
        self._hook = model.register_forward_pre_hook(self._forward, with_kwargs=True)
        self._enter(_OTHER)

    def input(self, batches: Iterable[_Item]) -> Iterator[_Item]:
        """Yields the batches, and counts the time that the loop waits for each as input."""
        self._enter(_INPUT)
        for batch in batches:
            self._enter(_COMPUTING)
            yield batch
            self._next_step()
            self._enter(_INPUT)
        self._enter(_OTHER)

    @contextmanager
    def phase(self, name: str, samples: float = 0) -> Iterator[None]:
        """Counts a block under its own name. `samples`, over all ranks, marks work that divides among them."""
        if name not in self._names:
            self._names.append(name)
        outer, own = self._phase, self._names.index(name)
        self._enter(own)
        self._own_work(own).samples += samples / self._ranks
        try:
            yield
        finally:
            self._enter(outer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the trace so far. Every rank must call it, and the first writes the file."""
        self._enter(self._phase)
        self._clock.catch_up()
        seconds: dict[tuple[int, int], float] = {}
        for step, phase, own in self._clock.stretches:
            seconds[step, phase] = seconds.get((step, phase), 0.0) + own
        steps, waits = self._waits(seconds)
        supersteps = self._gathered(self._supersteps(seconds, waits, -(-steps // _MOST_ROUNDS)))
        if self._rank == 0:
            samples = sum(own["operations"] for own in supersteps if own["phase"] == "computing")
            document = {
                "format": "paceline-trace",
                "version": 1,
                "job": self._job,
                "device": device_name(self._device),
                "ranks": self._ranks,
                "threads": torch.get_num_threads(),
                "rows": round(samples) if self._rows is None else self._rows,
                "seconds": sum(seconds.values()),
                "notes": {"operations": "samples", "torch": str(torch.__version__)},
                "supersteps": supersteps,
            }
            _native.replace(path, json.dumps(document).encode())

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._enter(_OTHER)
        self._hook.remove()
        self._is_open = False
        # After a failure the other ranks may never arrive.
        if failure is None and self._path is not None:
            self.save(self._path)

    def _enter(self, phase: int) -> None:
        if self._is_open:
            self._phase = phase
            self._clock.cut(self._step, phase)

    def _next_step(self) -> None:
        self._step, self._has_begun = self._step + self._has_begun, False

    def _own_work(self, phase: int) -> _Work:
        return self._work.setdefault((self._step, phase), _Work())

    @torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
    def _forward(self, model: torch.nn.Module, *arguments: object) -> None:
        if model.training and torch.is_grad_enabled() and self._phase <= _OTHER:
            self._next_step()
            self._has_begun = True
            self._enter(_COMPUTING)
            self._own_work(_COMPUTING).samples = self._own_work(_INPUT).samples = _samples(arguments)

    def _exchanger(self) -> Any:
        """A communication hook that averages as PyTorch's own does."""
        engine = torch.autograd.Variable._execution_engine

        def exchange(_: object, bucket: Any) -> Any:
            gradients = bucket.buffer()
            future = dist.all_reduce(gradients.div_(self._ranks), group=self._group, async_op=True).get_future()
            if self._is_open:
                work = self._own_work(_ALL_REDUCE)
                work.bytes_exchanged += gradients.nbytes
                work.exchanges += 1
                if bucket.is_last():
                    outer = self._phase
                    self._enter(_ALL_REDUCE)
                    self._when_summed(engine, outer)
            return future.then(lambda summed: summed.value()[0])

        # PyTorch checks these, and does not understand them as strings.
        exchange.__annotations__ = {"bucket": dist.GradBucket, "return": torch.futures.Future[torch.Tensor]}
        return exchange

    def _when_summed(self, engine: Any, phase: int) -> None:
        if torch._C._current_graph_task_id() < 0:
            # A rank that has run out of data still answers the others' all-reduces, outside any backward pass.
            self._enter(phase)
        else:
            # The model's own callback, which waits for the sums, is queued after this one and before its second half.
            engine.queue_callback(lambda: engine.queue_callback(lambda: self._enter(phase)))

    def _waits(self, seconds: dict[tuple[int, int], float]) -> tuple[int, dict[int, float]]:
        """The most steps of any rank, and this one's time waiting for the slowest in each of its own."""
        if self._ranks == 1:
            return self._step + 1, {}
        gaps = sorted((step, own) for (step, phase), own in seconds.items() if phase == _ALL_REDUCE)
        counts = torch.tensor([self._step + 1, len(gaps)], device=self._device)
        finish(dist.all_reduce(counts, dist.ReduceOp.MAX, self._group, async_op=True))
        padded = [own for _, own in gaps] + [float("inf")] * (int(counts[1]) + 1 - len(gaps))
        least = torch.tensor(padded, dtype=torch.float64, device=self._device)
        finish(dist.all_reduce(least, dist.ReduceOp.MIN, self._group, async_op=True))
        return int(counts[0]), {step: own - gap for (step, own), gap in zip(gaps, least.tolist(), strict=False)}

    def _supersteps(self, seconds: dict[tuple[int, int], float], waits: dict[int, float], stride: int) -> list[Any]:
        rounds: dict[tuple[int, int], dict[str, Any]] = {}
        start = 0.0
        for (step, phase), own in seconds.items():
            work = self._work.get((step, phase), _Work())
            totals = {"calls": 1, "seconds": own, "operations": work.samples}
            if phase == _ALL_REDUCE:
                wait = waits.get(step, 0.0)
                totals |= {"bytes_exchanged": work.bytes_exchanged, "exchanges": work.exchanges}
                totals |= {"seconds_exchanging": own - wait, "seconds_waiting": wait}
            first = {"rank": self._rank, "round": step // stride, "phase": self._names[phase], "start": start}
            superstep = rounds.setdefault((step // stride, phase), first)
            superstep.update({name: superstep.get(name, 0) + value for name, value in totals.items()})
            start += own
        return list(rounds.values())

    def _gathered(self, supersteps: list[Any]) -> list[Any]:
        """All ranks'. They travel as JSON, since PyTorch's own way with objects is pickle."""
        if self._ranks == 1:
            return supersteps
        text = json.dumps(supersteps).encode()
        longest = torch.tensor(len(text), device=self._device)
        finish(dist.all_reduce(longest, dist.ReduceOp.MAX, self._group, async_op=True))
        own = torch.frombuffer(bytearray(text.ljust(int(longest))), dtype=torch.uint8).to(self._device)
        texts = [torch.empty_like(own) for _ in range(self._ranks)]
        finish(dist.all_gather(texts, own, self._group, async_op=True))
        return [step for own in texts for step in json.loads(own.cpu().numpy().tobytes())] if self._rank == 0 else []


def trace(
    model: torch.nn.Module,
    path: str | os.PathLike[str] | None = None,
    *,
    job: str | None = None,
    rows: int | None = None,
) -> Trace:
    """Starts tracing a DistributedDataParallel model, or any module in a process of its own.

    Used in a `with`, the trace is written to `path` at the end; otherwise call its `save`. `job` names it (default: the
    model's class), and `rows` is the size of the training set (default: the samples seen by all ranks).
    """
    return Trace(model, path, job, rows)
