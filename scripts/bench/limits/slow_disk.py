"""A file system of limited bandwidth, without cgroups.

    ext4 -> loop device -> nbdfuse -> nbdkit's rate filter -> an image file

Only the top layer keeps data in the page cache, as on a real disk.
"""

import math
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

from tooling import interrupt, process
from tooling.errors import UserError
from tooling.packages import ensure_packages

# An idle disk saves up this long a burst.  A pause of that length before each
# run therefore gives every run the same, small, head start.
BURST_SECONDS = 0.1

# "auto" compresses for space once a thirty-second of the free space has gone.  So that
# only the disk's speed counts, it is this many times as large as what is put on it.
_ROOM = 40


def prepare() -> None:
    """Install what is needed, or say why this machine cannot do it."""
    for device in ("/dev/fuse", "/dev/loop-control"):
        if not Path(device).exists():
            raise UserError(f"--disk-cap needs either systemd or {device}")
    ensure_packages(["nbdkit", "libnbd-bin", "fuse3", "e2fsprogs", "mount"])
    check_nbdkit()


def check_nbdkit() -> None:
    probe = ["nbdkit", "--unix", "-", "--run", "true", "--filter=rate", "null", "rate=1M"]
    process.capture(probe)
    if not process.succeeds([*probe, f"burstiness={BURST_SECONDS}"]):
        raise UserError(
            "--disk-cap needs an nbdkit whose rate filter takes burstiness=, as 1.32 does; "
            f"this is {process.capture(['nbdkit', '--version']).strip()}"
        )


def mount(stack: ExitStack, directory: Path, socket: Path, size: int, rate: int) -> Path:
    """Build a disk for `size` bytes in a directory, and return where it is mounted."""
    image = directory / "image"
    with image.open("xb") as file:
        file.truncate(size * _ROOM)
    layout = "nodiscard,lazy_itable_init=1"
    process.capture(["mkfs.ext4", "-q", "-m", "0", "-O", "^has_journal", "-E", layout, image])

    nbdkit: process.Command = [
        *("nbdkit", "--exit-with-parent", "--unix", socket, "--pidfile", directory / "pid"),
        *("--filter=rate", "file", f"file={image}", "cache=none"),
        *(f"rate={rate * 8}", f"burstiness={BURST_SECONDS}"),
    ]
    process.start_daemon(stack, nbdkit, (directory / "pid").exists, directory / "nbdkit.log")

    export = directory / "fuse" / "disk"
    export.parent.mkdir()
    pidfile = directory / "fuse.pid"
    nbdfuse: process.Command = ["nbdfuse", "--pidfile", pidfile, export, "--unix", socket]
    stack.callback(_unmount, export.parent)
    process.start_daemon(stack, nbdfuse, pidfile.exists, directory / "nbdfuse.log")

    mount_point = directory / "mount"
    mount_point.mkdir()
    with interrupt.shielded():
        loop = process.capture(["losetup", "--find", "--show", "--direct-io=on", export]).strip()
        stack.callback(_detach, loop, export)
        process.capture(["mount", "-o", "noatime,noinit_itable", loop, mount_point])
        stack.callback(_unmount, mount_point)
    return mount_point


def cap_dirty_pages(stack: ExitStack, mount_point: Path, size: int) -> None:
    """Make a writer wait for the disk once this much is unwritten, however much memory is free."""
    device = mount_point.stat().st_dev
    settings = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}")
    try:
        # They outlast the loop device's file.  The ratio is max_bytes in another unit.
        for name in ("max_ratio_fine", "strict_limit"):
            stack.callback((settings / name).write_text, (settings / name).read_text())
        (settings / "max_bytes").write_text(str(size))
        (settings / "strict_limit").write_text("1")
    except OSError as error:
        raise UserError(
            "--dirty-cap needs Linux 6.2, a writable /sys, and a size within the kernel's own "
            f"limit on dirty pages: {error}"
        ) from error


def trim(mount_point: Path) -> None:
    """Punch what was deleted out of the sparse image, which would otherwise keep growing."""
    process.capture(["fstrim", mount_point])


def measure_rate(mount_point: Path, rate: int) -> float:
    """Write for up to two seconds, and return the bytes a second achieved."""
    block = 2**20
    blocks = max(1, min(2 * rate, shutil.disk_usage(mount_point).free // _ROOM) // block)
    file = mount_point / "calibration"
    write = ["dd", "if=/dev/zero", f"of={file}", f"bs={block}", "oflag=direct"]
    # Use up the burst, so that the sustained rate is what is timed.
    process.capture([*write, f"count={math.ceil(2 * rate * BURST_SECONDS / block)}"])
    started = time.monotonic()
    process.capture([*write, f"count={blocks}"])
    seconds = time.monotonic() - started
    file.unlink()
    return blocks * block / seconds


def _unmount(mount_point: Path) -> None:
    # findmnt, unlike stat(), also sees a FUSE mount whose daemon has died.
    if process.succeeds(["findmnt", "--mountpoint", mount_point]) and not process.succeeds(
        ["umount", mount_point]
    ):
        process.capture(["umount", "--lazy", mount_point])


def _detach(loop: str, export: Path) -> None:
    process.capture(["losetup", "--detach", loop])
    # The kernel lets go of the file later, and nbdfuse must last until then.
    process.wait_until(
        lambda: not process.capture(["losetup", "--associated", export]), f"{loop} to detach"
    )
