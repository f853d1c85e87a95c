"""Turn termination signals into one exception, and keep it out of clean-up."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_shields = 0
_pending: int | None = None


class Interrupted(KeyboardInterrupt):
    """A request to end.  psycopg cancels the running query on this kind of exception."""

    def __init__(self, signum: int) -> None:
        super().__init__(signal.Signals(signum).name)
        self.signum = signum


def _handle(signum: int, _frame: FrameType | None) -> None:
    global _pending
    if _pending is None:  # An impatient second Ctrl-C must not cut clean-up short.
        _pending = signum
        if not _shields:
            raise Interrupted(signum)


def install() -> None:
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Respect nohup.
        signal.signal(signal.SIGHUP, _handle)


def check() -> None:
    """Take an interruption here, inside a shield or not."""
    if _pending is not None:
        raise Interrupted(_pending)


@contextmanager
def shielded() -> Iterator[None]:
    """Hold an interruption back until the block ends.

    Acquiring a resource and registering its release belong in one such block.
    """
    global _shields
    before = _pending
    depth = threading.current_thread() is threading.main_thread()  # No other is interrupted.
    _shields += depth
    try:
        yield
    finally:
        _shields -= depth
    if not _shields and before is None:
        check()


@contextmanager
def cleanup_stack() -> Iterator[ExitStack]:
    """An ExitStack whose callbacks no signal interrupts."""
    stack = ExitStack()
    try:
        yield stack
    finally:
        with shielded():
            stack.close()
