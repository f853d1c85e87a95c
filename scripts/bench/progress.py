"""Say what has just finished, and how long the rest will take."""

import sys
import time
from datetime import timedelta


class Progress:
    """Work is counted in any unit that is roughly proportional to time."""

    def __init__(self, total_work: float) -> None:
        self._left = total_work
        self._done = 0.0
        self._started = time.monotonic()

    def skip(self, work: float) -> None:
        self._left -= work

    def advance(self, work: float, message: str) -> None:
        self._done += work
        self._left = max(0.0, self._left - work)
        seconds_left = (time.monotonic() - self._started) * self._left / self._done
        percent = 100 * self._done / (self._done + self._left)
        say(f"[{percent:3.0f}%, {timedelta(seconds=round(seconds_left))} left] {message}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
