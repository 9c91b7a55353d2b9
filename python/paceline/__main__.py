"""The `paceline` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["paceline", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
