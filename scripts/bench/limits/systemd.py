"""Cap the server alone, in a transient systemd scope."""

import os
import pwd
import secrets
from pathlib import Path

from bench import procfs
from tooling import process
from tooling.errors import UserError

CGROUP_ROOT = Path("/sys/fs/cgroup")


def works() -> bool:
    """Can we start a scope that has the memory and io controllers of cgroup v2?"""
    controllers = CGROUP_ROOT / "cgroup.controllers"
    return (
        os.geteuid() == 0
        and controllers.exists()
        and {"memory", "io"} <= set(controllers.read_text().split())
        and process.succeeds(["systemd-run", "--scope", "--quiet", "--collect", "true"])
    )


class Scope:
    """A scope that begins with the postmaster and ends with it."""

    def __init__(self) -> None:
        self._unit = f"temp-file-bench-{secrets.token_hex(4)}.scope"

    def launcher(self, user: pwd.struct_passwd) -> list[str]:
        """A command prefix.  It execs what follows, which so keeps its process id."""
        return [
            *("systemd-run", "--scope", "--quiet", "--collect", f"--unit={self._unit}"),
            *("--property=MemoryAccounting=yes", f"--uid={user.pw_uid}", f"--gid={user.pw_gid}"),
        ]

    def cap_memory(self, cap: int) -> None:
        """Allow this many bytes beyond what the idle server cannot give back."""
        usage = procfs.parse_counters(self._read("memory.stat"))
        self._set(f"MemoryMax={usage['anon'] + usage['shmem'] + cap}", "MemorySwapMax=0")
        if not self._read("memory.max").strip().isdigit():
            raise UserError("systemd did not apply the memory cap; try --hold-memory")

    def cap_disk(self, directory: Path, rate: int) -> None:
        """Limit the device under a directory, in bytes a second each way."""
        device = process.capture(
            ["findmnt", "--noheadings", "--nofsroot", "--output=SOURCE", "--target", directory]
        ).strip()
        if not Path(device).is_block_device():
            raise UserError(f"--disk-cap needs a block device, but {directory} is on {device}")
        self._set(f"IOReadBandwidthMax={device} {rate}", f"IOWriteBandwidthMax={device} {rate}")
        if f"wbps={rate}" not in self._read("io.max").split():
            raise UserError(f"systemd did not apply the bandwidth cap to {device}")

    def _set(self, *properties: str) -> None:
        process.capture(["systemctl", "set-property", "--runtime", self._unit, *properties])

    def _read(self, name: str) -> str:
        group = process.capture(["systemctl", "show", "--value", "-p", "ControlGroup", self._unit])
        file = CGROUP_ROOT / group.strip("/\n") / name
        return file.read_text() if file.exists() else ""
