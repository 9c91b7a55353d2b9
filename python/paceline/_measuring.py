"""Forecasts, scaling and comparisons."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._options import Missing, Options, missing_words, settings
from ._progress import Watch
from ._train import training

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Path = str | os.PathLike[str]


class Answer(Mapping[str, Any]):
    """What a job found. Its keys are those of the command's `--json`, and printing it gives the command's table."""

    def __init__(self, inner: _native.Answer) -> None:
        self._inner = inner
        self._fields: dict[str, Any] = json.loads(inner.json())

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self._inner.table().rstrip()

    def save_report(self, path: Path) -> None:
        """Writes one self-contained HTML page, as `--report` does."""
        self._inner.save_report(path)


def forecast(
    data: object,
    target: str | ArrayLike,
    *,
    valid: object = None,
    rows: int | None = None,
    ranks: int | None = None,
    profile: Path | None = None,
    no_probe: bool = False,
    probe_seconds: float | None = None,
    threads: int | None = None,
    device: str = "auto",
    **options: Unpack[Options],
) -> Answer:
    """Says how long `train` would take with the same arguments, in how much memory, and on what it would be soonest.

    Args:
        rows: The rows to forecast for, if not those that `data` has.
        ranks: The MPI ranks, each with `threads` threads.
        profile: The machine's profile. By default, the one that `paceline calibrate` wrote.
        no_probe: Go by the profile alone, without running the job on a sample.
        probe_seconds: About how long to run it on samples. By default 5% of the run, from 1.5 to 30.
    """
    asked = _asked(rows, ranks, profile, no_probe, probe_seconds)
    with training(data, target, valid, options) as job, Watch(threads, device, False) as resources:
        return Answer(_native.forecast_training(job, asked, resources))


def forecast_inference(
    model: Path,
    *,
    evidence: Path | None = None,
    encoding: str | None = None,
    missing: Missing | None = None,
    nodes: Path | None = None,
    labels: Path | None = None,
    coupling: Path | float | None = None,
    rows: int | None = None,
    ranks: int | None = None,
    profile: Path | None = None,
    no_probe: bool = False,
    probe_seconds: float | None = None,
    threads: int | None = None,
    device: str = "auto",
    **options: object,
) -> Answer:
    """As `forecast`, for `infer` on files. `rows` counts the edges or factors."""
    job = (model, nodes, labels, coupling, encoding, missing_words(missing)), evidence, list(settings(options, "infer"))
    with Watch(threads, device, False) as resources:
        return Answer(_native.forecast_inference(job, _asked(rows, ranks, profile, no_probe, probe_seconds), resources))


def forecast_trace(
    trace: Path,
    *,
    rows: int | None = None,
    ranks: int | None = None,
    profile: Path | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Answer:
    """As `forecast`, for any program, from a trace of it. Whatever is left out is as in the trace."""
    with Watch(threads, device, False) as resources:
        return Answer(_native.forecast_trace(trace, _asked(rows, ranks, profile, False, None), resources))


def scale(command: str | Sequence[object] = (), *, progress: bool | None = None, **options: object) -> Answer:
    """Says how a program scales, and what limits it. The keywords are the options of `paceline scale`.

    `command` is the program and its arguments, in which `{workers}` and `{size}` are filled in. No shell runs it. Leave
    it out, and give `from_`, to read timings from files.
    """
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    with Watch(None, "cpu", progress) as resources:
        return Answer(_native.scale(words, list(settings(options, "scale")), resources))


def compare(files: Path | Sequence[Path], **options: object) -> Answer:
    """Puts traces or kernel tables side by side. The keywords are the options of `paceline compare`."""
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    with Watch(None, "cpu", False) as resources:
        return Answer(_native.compare(paths, list(settings(options, "compare")), resources))


def _asked(
    rows: int | None, ranks: int | None, profile: Path | None, no_probe: bool, probe_seconds: float | None
) -> list[tuple[str, str]]:
    asked = {"rows": rows, "ranks": ranks, "profile": profile, "no_probe": no_probe, "probe_seconds": probe_seconds}
    return list(settings(asked, "forecast"))
