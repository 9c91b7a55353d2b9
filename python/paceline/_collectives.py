"""Waiting for PyTorch's collectives, so that a program may end straight after one."""

from __future__ import annotations

from collections import deque
from typing import Any

# Gloo's threads let go of a collective a moment after it ends. If theirs is the last hold on its tensors they must take
# Python's lock, which aborts a process that has begun to exit. So the latest are held here too.
_latest: deque[Any] = deque(maxlen=4)


def finish(work: Any) -> None:
    """Waits for a collective that was started with `async_op=True`."""
    work.wait()
    _latest.append(work)
