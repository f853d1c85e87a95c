"""A file system of limited bandwidth, without cgroups.

    ext4 -> loop device -> nbdfuse -> nbdkit's rate filter -> an image file

Only the top layer keeps data in the page cache, as on a real disk.
"""

from __future__ import annotations

import math
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from bench import interrupt, processes
from tooling.errors import UserError
from tooling.packages import ensure_packages

# An idle disk saves up this long a burst.  A pause of that length before each
# run therefore gives every run the same, small, head start.
BURST_SECONDS = 0.1


def prepare() -> None:
    """Install what is needed, or say why this machine cannot do it."""
    for device in ("/dev/fuse", "/dev/loop-control"):
        if not Path(device).exists():
            raise UserError(f"--disk-cap needs either systemd or {device}")
    ensure_packages(["nbdkit", "libnbd-bin", "fuse3", "e2fsprogs", "mount"])


def mount(stack: ExitStack, directory: Path, socket: Path, size: int, rate: int) -> Path:
    """Build the disk in a directory, and return where it is mounted."""
    image = directory / "image"
    with image.open("xb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
    layout = "nodiscard,lazy_itable_init=1"
    processes.run(["mkfs.ext4", "-q", "-m", "0", "-O", "^has_journal", "-E", layout, image])

    nbdkit: processes.Command = [
        *("nbdkit", "--exit-with-parent", "--unix", socket, "--pidfile", directory / "pid"),
        *("--filter=rate", "file", f"file={image}", "cache=none"),
        *(f"rate={rate * 8}", f"burstiness={BURST_SECONDS}"),
    ]
    _start_daemon(stack, nbdkit, ready_file=directory / "pid")

    export = directory / "fuse" / "disk"
    export.parent.mkdir()
    nbdfuse: processes.Command = ["nbdfuse", "--pidfile", directory / "fuse.pid", export]
    stack.callback(_unmount, export.parent)
    _start_daemon(stack, [*nbdfuse, "--unix", socket], ready_file=directory / "fuse.pid")

    mount_point = directory / "mount"
    mount_point.mkdir()
    with interrupt.shielded():
        loop = processes.run(["losetup", "--find", "--show", "--direct-io=on", export])
        stack.callback(_detach, loop, export)
        processes.run(["mount", "-o", "noatime,noinit_itable", loop, mount_point])
        stack.callback(_unmount, mount_point)
    return mount_point


def measure_rate(mount_point: Path, rate: int) -> float:
    """Write for up to two seconds, and return the bytes a second achieved."""
    block = 2**20
    blocks = max(1, min(2 * rate, shutil.disk_usage(mount_point).free // 2) // block)
    file = mount_point / "calibration"
    write = ["dd", "if=/dev/zero", f"of={file}", f"bs={block}", "oflag=direct"]
    # Use up the burst, so that the sustained rate is what is timed.
    processes.run([*write, f"count={math.ceil(2 * rate * BURST_SECONDS / block)}"])
    started = time.monotonic()
    processes.run([*write, f"count={blocks}"])
    seconds = time.monotonic() - started
    file.unlink()
    return blocks * block / seconds


def _start_daemon(stack: ExitStack, command: processes.Command, ready_file: Path) -> None:
    log = ready_file.with_name(f"{command[0]}.log")
    with log.open("w") as output:
        process = processes.start(stack, command, stdout=output, stderr=subprocess.STDOUT)
    processes.wait_for_start(process, ready_file.exists, log)


def _unmount(mount_point: Path) -> None:
    # findmnt, unlike stat(), also sees a FUSE mount whose daemon has died.
    if processes.succeeds(["findmnt", "--mountpoint", mount_point]) and not processes.succeeds(
        ["umount", mount_point]
    ):
        processes.run(["umount", "--lazy", mount_point])


def _detach(loop: str, export: Path) -> None:
    processes.run(["losetup", "--detach", loop])
    # The kernel lets go of the file later, and nbdfuse must last until then.
    processes.wait_until(
        lambda: not processes.run(["losetup", "--associated", export]), f"{loop} to detach"
    )
