"""Say what has just finished, and how long the rest may take."""

import sys
import time
from datetime import timedelta


class Progress:
    def __init__(self, steps: int) -> None:
        self.left = steps
        self._done = 0
        self._started = time.monotonic()

    def advance(self, message: str) -> None:
        self._done += 1
        self.left = max(0, self.left - 1)
        seconds = round((time.monotonic() - self._started) * self.left / self._done)
        say(f"[{self._done}/{self._done + self.left}, {timedelta(seconds=seconds)} left] {message}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
