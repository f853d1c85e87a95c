"""The conditions that a run's servers share: a disk, memory, and a neighbour."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bench import procfs
from bench.limits import cache, disk, holder, neighbour
from bench.programs import Helper
from bench.units import format_size
from tooling import process
from tooling.cluster import scratch_directory
from tooling.errors import UserError

if TYPE_CHECKING:
    from bench.options import Options

_DROP_CACHES = Path("/proc/sys/vm/drop_caches")
_DIRTY_SHARE = 0.2  # Linux's default vm.dirty_ratio
_HOLDING_TOLERANCE = 0.1


def check_possible(options: Options) -> None:
    if options.drop_caches and not os.access(_DROP_CACHES, os.W_OK):
        raise UserError(f"--drop-caches needs root, and a writable {_DROP_CACHES}")
    if os.geteuid() != 0 and (options.disk or (options.memory_cap and not options.hold_memory)):
        raise UserError("a modelled disk or page cache needs root; run this with sudo")
    if os.geteuid() != 0 and options.disk_rooms:
        raise UserError("--disk-rooms mounts a tmpfs, which needs root; run this with sudo")
    if options.memory_cap and options.hold_memory and procfs.meminfo()["SwapTotal"]:
        raise UserError("--hold-memory needs swap turned off, or the held memory would go there")
    if (options.memory_cap or 0) > (available := procfs.meminfo()["MemAvailable"]):
        raise UserError(f"--memory-cap is more than the {format_size(available)} available")


def describe_file_system(directory: Path) -> str:
    """Its type and options, less those that hold a path, an address or a size."""
    # Of several mounts on one directory, the last is the one that is seen.
    listing = process.capture(["findmnt", "-n", "--output=FSTYPE,OPTIONS", "--target", directory])
    kind, mounted = listing.splitlines()[-1].split(maxsplit=1)
    options = [each for each in mounted.strip().split(",") if not re.search("/|addr=|^size=", each)]
    with suppress(UserError):  # Not every file system has attributes.
        if kind == "btrfs" and "c" in process.capture(["lsattr", "-d", directory]).split()[0]:
            options.append("compress (by chattr)")
    return f"{kind} {','.join(options)}"


@contextmanager
def meanwhile(tasks: Sequence[Callable[[threading.Event], None]]) -> Iterator[None]:
    """Run each task in a thread.  Its event is set when the block ends."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(tasks) or 1) as pool:
        try:
            futures = [pool.submit(task, stop) for task in tasks]
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()


class Limits:
    def __init__(self, stack: ExitStack, options: Options, temp_space: int) -> None:
        check_possible(options)
        self._options = options
        self._holder = self.disk = None
        self._tasks: list[Callable[[threading.Event], None]] = []
        self.launcher: list[str] = []
        """What a server's command must begin with."""
        self.temp = scratch_directory(stack, options.temp_dir)

        dirty_cap = options.dirty_cap
        if options.disk and options.disk_cap:
            model = disk.MODELS[options.disk]._replace(bytes_a_second=options.disk_cap)
            self.disk = disk.Disk(stack, self.temp, model, temp_space, options.file_system)
            self.temp = self.disk.mount_point
        if options.disk_rooms:  # For the runs without a limit; the server mounts the others.
            if temp_space > procfs.meminfo()["MemAvailable"]:
                raise UserError(f"--disk-rooms needs about {format_size(temp_space)} of memory")
            disk.mount(stack, self.temp, "-t", "tmpfs", f"-osize={disk.ROOM * temp_space}", "tmpfs")
        if options.hold_memory:
            killed = "the process that holds memory was killed; raise --memory-cap"
            self._holder = Helper(stack, [sys.executable, "-I", holder.__file__], killed)
        elif size := options.memory_cap:
            small = cache.SmallCache(self.temp, size, scratch_directory(stack, options.work_dir))
            self._tasks.append(small.keep_small)
            self.launcher = small.launcher()
            dirty_cap = dirty_cap or int(_DIRTY_SHARE * size)
        if self.disk and dirty_cap:
            self.disk.cap_dirty_pages(stack, dirty_cap)
        if options.neighbour:
            self._tasks.append(partial(neighbour.write, self.temp, options.neighbour))
        self.file_system = describe_file_system(self.temp)

    def settle(self) -> None:
        """Bring the machine to the state in which every run starts."""
        process.capture(["sync", "--file-system", self._options.work_dir.absolute(), self.temp])
        if self.disk:
            self.disk.trim()
        if self._options.drop_caches:
            _DROP_CACHES.write_text("3")
        if self._holder and (cap := self._options.memory_cap):
            available = int(self._holder.ask(str(cap)))
            if abs(available - cap) > _HOLDING_TOLERANCE * cap:
                raise UserError(f"cannot hold --memory-cap: {format_size(available)} is available")

    @contextmanager
    def in_force(self, columns: dict[str, float]) -> Iterator[None]:
        """For the length of a timed run, to whose figures it adds the disk's."""
        before = self.disk.busy_seconds() if self.disk else 0
        with meanwhile(self._tasks):
            yield
            if self.disk:
                columns["disk_busy_seconds"] = max(0, self.disk.busy_seconds() - before)
        if self._holder:
            self._holder.ask()  # It fails if the run may have had all the memory.
