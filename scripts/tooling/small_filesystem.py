"""A file system small enough for the tests to fill."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from tooling.errors import UserError
from tooling.process import capture

_VARIABLE = "PG_TEST_SMALL_FILESYSTEM"


@contextmanager
def small_filesystem() -> Iterator[dict[str, str]]:
    """Mount one if we may, and yield the environment that tells the tests about it."""
    if _VARIABLE in os.environ:
        yield {}
        return
    with TemporaryDirectory(dir="/tmp", prefix="postgresql-small-") as directory:
        try:
            capture(["mount", "-t", "tmpfs", "-o", "size=16m,mode=1777", "tmpfs", directory])
        except UserError:
            print(f"note: cannot mount a tmpfs and {_VARIABLE} is not set; no disk will be filled")
            yield {}
            return
        try:
            yield {_VARIABLE: directory}
        finally:
            capture(["umount", "--lazy", directory])
