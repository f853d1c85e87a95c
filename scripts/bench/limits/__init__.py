"""The conditions that a run's servers share: a disk, memory, and a neighbour."""

import os
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from bench.limits import filesystem, memory_cap, neighbour, slow_disk, systemd
from bench.options import Options
from bench.units import format_size
from tooling import process
from tooling.cluster import Cluster, scratch_directory
from tooling.errors import UserError
from tooling.unprivileged import server_user

_DROP_CACHES = Path("/proc/sys/vm/drop_caches")


def check_possible(options: Options) -> None:
    if options.drop_caches and not os.access(_DROP_CACHES, os.W_OK):
        raise UserError(f"--drop-caches needs root, and a writable {_DROP_CACHES}")
    if options.memory_cap and options.hold_memory:
        memory_cap.check_possible(options.memory_cap)
    elif options.memory_cap and not systemd.works():
        raise UserError(
            "--memory-cap needs root and a running systemd with cgroup v2; or add "
            "--hold-memory, which takes the memory away from the whole machine"
        )
    if options.disk_cap and os.geteuid() != 0:
        raise UserError("--disk-cap needs root; run this with sudo")
    if options.disk_cap and not _uses_systemd(options):
        slow_disk.prepare()


def _uses_systemd(options: Options) -> bool:
    needs_scope = options.disk_cap or (options.memory_cap and not options.hold_memory)
    # A neighbour must share the server's cap, and a cap on dirty pages must spare other files.
    needs_own_disk = options.neighbour or options.dirty_cap
    return bool(needs_scope) and not needs_own_disk and systemd.works()


class Limits:
    def __init__(self, stack: ExitStack, options: Options, temp_space: int) -> None:
        self._options = options
        self._uses_systemd = _uses_systemd(options)
        self._scopes: list[systemd.Scope] = []
        self._holder = None
        self.temp = scratch_directory(stack, options.temp_dir)
        self.facts: list[str] = []
        """How the limits are enforced, for the record."""

        if options.disk_cap and self._uses_systemd:
            self.facts.append("disk cap by: systemd, on the device of the temporary files")
        elif rate := options.disk_cap:
            socket = scratch_directory(stack, Path("/tmp")) / "nbd"
            self.temp = slow_disk.mount(stack, self.temp, socket, temp_space, rate)
            if options.dirty_cap:
                slow_disk.cap_dirty_pages(stack, self.temp, options.dirty_cap)
            achieved = format_size(slow_disk.measure_rate(self.temp, rate))
            self.facts.append(f"disk cap by: nbdkit under ext4; writes measured at {achieved}/s")
        if options.memory_cap and options.hold_memory:
            self._holder = memory_cap.MemoryHolder(stack, options.memory_cap)
        if options.memory_cap:
            self.facts.append(f"memory cap by: {'holding the rest' if self._holder else 'systemd'}")
        self.file_system = filesystem.describe(self.temp)

    def start(self, cluster: Cluster, settings: dict[str, object]) -> int:
        """Start a server under the limits; return the postmaster's process id."""
        if not (self._uses_systemd and (user := server_user())):
            return cluster.start(settings)
        self._scopes.append(scope := systemd.Scope())
        postmaster = cluster.start(settings, scope.launcher(user))
        if self._options.disk_cap:
            scope.cap_disk(self.temp, self._options.disk_cap)
        return postmaster

    def settle(self) -> None:
        process.capture(["sync", "--file-system", self._options.work_dir.absolute(), self.temp])
        if self._options.disk_cap and not self._uses_systemd:
            slow_disk.trim(self.temp)
        if self._options.drop_caches:
            _DROP_CACHES.write_text("3")
        if self._holder:
            self._holder.adjust()
        elif self._options.memory_cap:
            for scope in self._scopes:
                scope.cap_memory(self._options.memory_cap)
        if self._options.disk_cap:
            time.sleep(2 * slow_disk.BURST_SECONDS)

    def disturbance(self) -> AbstractContextManager[None]:
        period = self._options.neighbour
        return neighbour.busy(self.temp, period) if period else nullcontext()

    def check_held(self) -> None:
        """Fail if the run that just ended may have had all the memory."""
        if self._holder:
            self._holder.check_alive()
