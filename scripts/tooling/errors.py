"""Failures that the user can act on, and how a command reports them."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable


class UserError(Exception):
    """A failure whose message names the cause; shown without a traceback."""


def report_errors(program: str, command: Callable[[], int]) -> int:
    """Run a command's body and return its exit status."""
    # Termination is treated as Ctrl-C, so that the clean-up code runs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command()
    except (UserError, OSError) as error:
        print(f"{program}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
