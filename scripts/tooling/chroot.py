"""A chroot of a Debian release that lasts for one job.

mmdebstrap runs the job as its hooks, in namespaces of their own, so no mount
or process is left behind, and an ordinary user can do it.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.errors import UserError
from tooling.packages import ensure_packages
from tooling.process import capture, run, succeeds

# The part of this machine's apt configuration that says how to reach an archive.
_ACCESS = [f"Acquire::{name}" for name in ("http", "https", "Check-Date", "Check-Valid-Until")]


def copy_in(directory: Path, inside: str) -> list[str]:
    return [f'mkdir -p "$1{inside}"', shlex.join(["sync-in", str(directory), inside])]


def copy_out(inside: str, directory: Path) -> list[str]:
    return [*shell(f"chown -R 0:0 {inside}"), shlex.join(["sync-out", inside, str(directory)])]


def shell(script: str, *variables: str) -> list[str]:
    """Run a script as the chroot's root, with these NAME=VALUE and none of our environment."""
    env = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", *variables]
    return ['chroot "$1" ' + shlex.join([*env, "sh", "-ec", script])]


def run_job(
    release: str, sources: Mapping[str, str], packages: Sequence[str], *steps: Sequence[str]
) -> None:
    """Install the packages in a new chroot, and take the steps that the functions above make."""
    ensure_packages(["mmdebstrap", "uidmap"])
    command = ["mmdebstrap", "--mode=unshare", "--variant=apt", f"--include={','.join(packages)}"]
    command += [f"--aptopt={o}" for o in capture(["apt-config", "dump", *_ACCESS]).splitlines()]
    command += [f"--customize-hook={hook}" for step in steps for hook in step]
    with TemporaryDirectory() as scratch:
        for name, text in sources.items():
            Path(scratch, name).write_text(text)
        command += ["--", release, os.devnull, *(f"{scratch}/{name}" for name in sources)]
        # /tmp is often held in memory, and too small.
        if not succeeds(command, run, env={"TMPDIR": os.environ.get("TMPDIR", "/var/tmp")}):
            raise UserError(f"the job in a chroot of {release} failed; see above")
