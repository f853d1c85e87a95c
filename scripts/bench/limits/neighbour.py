"""Another user of the disk, who is busy for part of each timed run."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tooling.errors import UserError

# More than the kernel lets be dirty under a small memory cap, so that writers are throttled.
FILE_BYTES = 256 * 2**20
_BLOCK = bytes(2**18)


def _write(path: Path, period: tuple[int, int], stop: threading.Event) -> None:
    start, end = period
    deadline = time.monotonic() + end
    if stop.wait(start):
        return
    with path.open("xb", buffering=0) as file:
        try:
            while time.monotonic() < deadline and not stop.is_set():
                if file.tell() >= FILE_BYTES:
                    file.seek(0)
                file.write(_BLOCK)
        finally:
            path.unlink()  # Which also discards what has not reached the disk.


@contextmanager
def busy(directory: Path, period: tuple[int, int]) -> Iterator[None]:
    """Write as fast as possible, from one number of seconds after entry to another."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        writer = executor.submit(_write, directory / "neighbour", period, stop)
        try:
            yield
        finally:
            stop.set()
    if error := writer.exception():
        raise UserError(f"the neighbour could not write: {error}") from error
