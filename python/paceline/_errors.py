"""Exceptions and warnings. Each exception is also the built-in one that a caller would expect."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType


class Error(Exception):
    """Any failure of Paceline's."""


class UsageError(Error, ValueError):
    """The call is wrong: an unknown column, a bad expression, options that contradict each other."""


class DataError(Error, ValueError):
    """The data cannot be used, or does not suit the options."""


class FormatError(Error, ValueError):
    """A model or checkpoint is damaged, foreign or of an unknown version."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class DeviceError(Error, RuntimeError):
    """A GPU is absent, too small or failing."""


class PacelineWarning(UserWarning):
    """What the command would print as a warning."""


# Hears the warnings of a task that runs far from its caller.
relay: ContextVar[Callable[[str], object] | None] = ContextVar("relay", default=None)

# While an estimator fits: its parameter's name for each keyword of `train`, which messages then use.
parameter_names: ContextVar[dict[str, str] | None] = ContextVar("parameter_names", default=None)

_REPEATING_MODULES = ("sklearn.model_selection.", "sklearn.feature_selection.", "joblib.externals.loky.")
# A number with its rows, which differs between folds; or a name, whose digits do not.
_FIGURES = re.compile(r"(?P<name>`[^`]*`)|\d[\d.,]*(?: rows? ha(?:s|ve))?")


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    if (listener := relay.get()) is not None:
        listener(message)
        return
    package = os.path.dirname(__file__)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package + os.sep):
        frame, level = frame.f_back, level + 1
    if not _is_repeated(message, frame):
        warnings.warn(message, PacelineWarning, stacklevel=level)


def _is_repeated(message: str, frame: FrameType | None) -> bool:
    """Whether the cross-validation or search that is running has given this warning, perhaps with other figures.

    scikit-learn resets Python's own record of warnings for each fit. This one lives in the frame of its outermost call,
    and ends with that. In a worker process, that is the loop that takes the tasks.
    """
    outermost = None
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_REPEATING_MODULES):
            outermost = frame
        frame = frame.f_back
    if outermost is None:
        return False
    given: set[str] = outermost.f_locals.setdefault("_paceline_warnings", set())
    gist = _FIGURES.sub(lambda found: found["name"] or "", message.partition(": ")[0])
    is_repeated = gist in given
    given.add(gist)
    return is_repeated
