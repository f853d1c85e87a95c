"""Failures that the user can act on, and how a command reports them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

from tooling import interrupt


class UserError(Exception):
    """A failure whose message names the cause; shown without a traceback."""

    def __init__(self, message: str, items: Iterable[str] = ()) -> None:
        listing = "".join(f"\n  {item}" for item in items)
        super().__init__(f"{message}:{listing}" if listing else message)


def warn(message: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def report_errors(program: str, command: Callable[[], int]) -> int:
    """Run a command's body and return its exit status."""
    interrupt.install()
    try:
        return command()
    except (UserError, OSError) as error:
        print(f"{program}: error: {error}", file=sys.stderr)
        return 1
    except interrupt.Interrupted as interruption:
        print(f"{program}: interrupted by {interruption}", file=sys.stderr)
        return 128 + interruption.signum
