"""Standard output and error, whose readers may have gone."""

import os
import sys
from typing import TextIO


def abandon(stream: TextIO) -> None:
    """Otherwise Python would try its buffer again on the way out, and fail the process."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(line: str) -> None:
    """A note that nobody can read is no reason to lose a run."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)
