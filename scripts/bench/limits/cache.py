"""A small page cache for the files below one directory, on a machine that has a large one.

Like the kernel with pages that are used once, it evicts those that came in first.
"""

from __future__ import annotations

import ctypes
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from bench import procfs
from tooling.errors import UserError
from tooling.unprivileged import server_user

_CHUNK = 2 * 2**20
_PAUSE_SECONDS = 0.02
_MAX_CPU_SHARE = 0.1
_BACKGROUND_SHARE = 0.1  # Linux's default vm.dirty_background_ratio
_CACHESTAT = 451
_libc = ctypes.CDLL(None, use_errno=True)


def cached_bytes(descriptor: int, offset: int, size: int) -> int:
    span, counts = (ctypes.c_uint64 * 2)(offset, size), (ctypes.c_uint64 * 5)()
    if _libc.syscall(_CACHESTAT, descriptor, span, counts, 0):
        raise UserError(
            f"--memory-cap needs cachestat() of Linux 6.5 ({os.strerror(ctypes.get_errno())}); "
            "or add --hold-memory, which takes the memory away from the whole machine"
        )
    return int(counts[0]) * os.sysconf("SC_PAGE_SIZE")


class SmallCache:
    def __init__(self, root: Path, size: int, scratch: Path) -> None:
        self._root, self._size = root, size
        self._chunks: dict[tuple[str, int], int] = {}
        """The cached bytes at each file and offset, in the order in which they last grew."""
        self._meminfo = scratch / "meminfo"
        with self._meminfo.open("xb") as file:
            cached_bytes(file.fileno(), 0, 0)  # Fail early on a kernel that lacks it.
        self._meminfo.chmod(0o644)
        self._write_meminfo()
        self._vmstat = scratch / "vmstat"
        pages = int(_BACKGROUND_SHARE * size / os.sysconf("SC_PAGE_SIZE"))
        with self._vmstat.open("x") as vmstat:
            print("nr_dirty_background_threshold", pages, file=vmstat)
        self._vmstat.chmod(0o644)

    def launcher(self) -> list[str]:
        """A command prefix that shows the server this much memory, and changes to its user."""
        user = server_user()
        assert user
        script = 'mount --bind "$0/meminfo" /proc/meminfo && mount --bind "$0/vmstat" /proc/vmstat'
        script += ' && exec setpriv --clear-groups "$@"'
        identity = (f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}")
        return ["unshare", "--mount", "sh", "-c", script, str(self._vmstat.parent), *identity]

    def _write_meminfo(self) -> None:
        """The page cache counts as available, so that figure stays the same while it fills."""
        free = max(0, self._size - sum(self._chunks.values()))
        text = Path("/proc/meminfo").read_text()
        for name, size in (("MemAvailable", self._size), ("MemFree", free)):
            text = re.sub(f"(?m)^{name}:.*", f"{name + ':':16}{size // 1024:8} kB", text)
        with self._meminfo.open("r+b", buffering=0) as file:  # It must never be seen empty.
            file.write(text.encode().ljust(4096, b"\n"))

    def evict(self) -> None:
        found = {}
        for path, size in procfs.file_sizes(self._root):
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                for offset in range(0, size, _CHUNK):
                    if cached := cached_bytes(file.fileno(), offset, _CHUNK):
                        found[path, offset] = cached
        old = {key: found[key] for key, was in self._chunks.items() if 0 < found.get(key, 0) <= was}
        self._chunks = {**old, **found}
        excess = sum(found.values()) - self._size
        for (path, offset), cached in self._chunks.items():
            if excess <= 0:
                break
            # Dirty pages are sent to the disk instead, and go in a later pass.
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), offset, _CHUNK, os.POSIX_FADV_DONTNEED)
                self._chunks[path, offset] = cached_bytes(file.fileno(), offset, _CHUNK)
            excess -= cached

    def keep_small(self, stop: threading.Event) -> None:
        cpu_seconds = 0.0
        while not stop.wait(max(_PAUSE_SECONDS, cpu_seconds / _MAX_CPU_SHARE)):
            started = time.thread_time()
            self.evict()
            self._write_meminfo()
            cpu_seconds = time.thread_time() - started
