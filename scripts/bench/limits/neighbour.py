"""Another user of the disk, who is busy for part of each timed run."""

import threading
import time
from pathlib import Path

from tooling.errors import UserError

# More than may be dirty under a small memory cap, so that writers are throttled.
FILE_BYTES = 256 * 2**20
_BLOCK = bytes(2**18)


def write(directory: Path, period: tuple[int, int], stop: threading.Event) -> None:
    """Write as fast as possible, from one number of seconds after the call to another."""
    path, deadline = directory / "neighbour", time.monotonic() + period[1]
    if stop.wait(period[0]):
        return
    try:
        with path.open("xb", buffering=0) as file:
            while time.monotonic() < deadline and not stop.is_set():
                if file.tell() >= FILE_BYTES:
                    file.seek(0)
                file.write(_BLOCK)
    except OSError as error:
        raise UserError(f"the neighbour could not write: {error}") from error
    finally:
        path.unlink(missing_ok=True)  # Which also discards what has not reached the disk.
