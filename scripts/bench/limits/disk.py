"""A file system on a modelled disk.

    ext4 or XFS -> loop device -> FUSE -> disk.c, which sets the pace -> an image file

Only the top layer keeps data in the page cache, as on a real disk.
"""

from __future__ import annotations

import math
import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.programs import Helper, compile_c
from bench.units import MB
from tooling import interrupt, process
from tooling.errors import UserError
from tooling.packages import ensure_packages

# So that auto sees no reason to save space, the disk is this many times what is put on it.
ROOM = 40
# The package that makes each, mkfs's options, and mount's.
FILE_SYSTEMS = {
    "ext4": ("e2fsprogs", "-m 0 -O ^has_journal -E nodiscard,lazy_itable_init=1", ",noinit_itable"),
    "xfs": ("xfsprogs", "-K -l size=64m", ""),
}


class Model(NamedTuple):
    noun: str
    bytes_a_second: int
    requests_a_second: float = math.inf
    seek_seconds: float = 0
    latency_seconds: float = 0

    def traits(self) -> str:
        traits = {
            f"{self.requests_a_second:,} requests/s": self.requests_a_second < math.inf,
            f"{1000 * self.seek_seconds:g} ms a seek": self.seek_seconds,
            f"{1000 * self.latency_seconds:g} ms a request": self.latency_seconds,
        }
        return "".join(f", {text}" for text, applies in traits.items() if applies)


PLAIN = "plain"
"""The disk of --disk-cap alone, which has nothing but a bandwidth."""
MODELS = {
    "cloud": Model("cloud volume", 125 * MB, requests_a_second=3000, latency_seconds=0.0007),
    "hdd": Model("hard disk", 150 * MB, seek_seconds=0.006),
    "ssd": Model("SATA SSD", 500 * MB, latency_seconds=0.0001),
    PLAIN: Model("disk", 0),
}


class Disk:
    def __init__(
        self, stack: ExitStack, directory: Path, model: Model, size: int, kind: str = "ext4"
    ) -> None:
        """Build a disk for `size` bytes in an empty directory."""
        package, layout, options = FILE_SYSTEMS[kind]
        ensure_packages([package, "gcc", "libc6-dev", "mount"])
        image, export = directory / "image", directory / "export"
        with image.open("xb") as file:
            file.truncate(size * ROOM)
        process.capture([f"mkfs.{kind}", "-q", *layout.split(), image])
        compile_c(Path(__file__).with_suffix(".c"), directory / "disk", "-pthread", "-lm")

        export.touch()
        self.mount_point = directory / "mount"
        self.mount_point.mkdir()
        stack.callback(_unmount, export)
        command: process.Command = [directory / "disk", image, export, *map(str, model[1:])]
        self._device = Helper(stack, command, "the modelled disk has stopped")
        self.busy_seconds()  # It answers once it has mounted itself.
        with interrupt.shielded():
            loop = process.capture(
                ["losetup", "--find", "--show", "--direct-io=on", export]
            ).strip()
            stack.callback(_detach, loop, export)
        mount(stack, self.mount_point, "-o", f"noatime{options}", loop)

    def busy_seconds(self) -> float:
        """A running total."""
        return float(self._device.ask())

    def cap_dirty_pages(self, stack: ExitStack, size: int) -> None:
        """Make a writer wait for the disk once this much is unwritten, whatever memory is free."""
        device = self.mount_point.stat().st_dev
        settings = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}")
        try:
            # They outlast the loop device's file.  The ratio is max_bytes in another unit.
            for name in ("max_ratio_fine", "strict_limit"):
                stack.callback((settings / name).write_text, (settings / name).read_text())
            (settings / "max_bytes").write_text(str(size))
            (settings / "strict_limit").write_text("1")
        except OSError as error:
            raise UserError(
                "a cap on dirty pages needs Linux 6.2, a writable /sys, and a size within the "
                f"kernel's own limit: {error}"
            ) from error

    def trim(self) -> None:
        """Punch what was deleted out of the sparse image, which would otherwise keep growing."""
        process.capture(["fstrim", self.mount_point])


def mount(stack: ExitStack, mount_point: Path, *arguments: str) -> None:
    stack.callback(_unmount, mount_point)
    process.capture(["mount", *arguments, mount_point])


def _unmount(mount_point: Path) -> None:
    # Neither command may stat() it, which fails once a FUSE mount's program has ended.
    if not process.succeeds(["umount", "--no-canonicalize", mount_point]):
        process.succeeds(["umount", "--no-canonicalize", "--lazy", mount_point])


def _detach(loop: str, export: Path) -> None:
    process.capture(["losetup", "--detach", loop])
    # The kernel lets go of the file later, and its program must last until then.
    process.wait_until(
        lambda: not process.capture(["losetup", "--associated", export]), f"{loop} to detach"
    )
