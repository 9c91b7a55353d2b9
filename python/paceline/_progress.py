"""A job's resources, and its progress bar."""

from __future__ import annotations

import operator
import sys
import time
from collections.abc import Callable
from typing import Any

from ._errors import UsageError

# Unless a bar was asked for, short jobs get none, so that a grid search does not flicker.
_QUIET_SECONDS = 0.5


def _has_display() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", lambda: False)())


class Watch:
    """Gives the native half's resources for the length of a `with`, and then clears the bar."""

    def __init__(self, threads: int | None, device: str, progress: bool | None) -> None:
        if threads is not None and operator.index(threads) < 1:
            raise UsageError(f"`threads` must be at least 1, not {threads}")
        self._threads, self._device = threads, device
        self._is_shown = _has_display() if progress is None else progress
        self._due = time.monotonic() + (0.0 if progress else _QUIET_SECONDS)
        self._bar: Any = None
        self._stage = ""

    def __enter__(self) -> tuple[int | None, str, Callable[..., None] | None]:
        return self._threads, self._device, self._show if self._is_shown else None

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _show(self, stage: str, done: int, total: int, metric: tuple[str, float] | None) -> None:
        if time.monotonic() < self._due:
            return
        if stage != self._stage:
            self.__exit__()
            self._stage, self._bar = stage, _new_bar(desc=stage, initial=done, total=total, leave=False, miniters=1)
        self._bar.total = total
        if metric is not None:
            self._bar.set_postfix_str(f"{metric[0]} {metric[1]:.5g}", refresh=False)
        self._bar.update(done - self._bar.n)


def _new_bar(**settings: object) -> Any:
    """The text bar, which notebooks draw too, and without the widgets that they may lack."""
    from tqdm import tqdm

    # tqdm would otherwise leave a thread running for the rest of the process.
    return type("Bar", (tqdm,), {"monitor_interval": 0})(**settings)
