"""Run ./run-hashjoins.sh as a user does."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "run-hashjoins.sh"
needs_mounts = pytest.mark.skipif(
    not all(os.access(path, os.W_OK) for path in ("/dev/fuse", "/dev/loop-control", "/sys/class"))
    or [*map(int, re.findall(r"\d+", platform.release())[:2])] < [6, 5],
    reason="needs root, FUSE, loop devices, a writable /sys and Linux 6.5",
)
needs_root = pytest.mark.skipif(
    not os.access("/sys/class", os.W_OK), reason="must be able to mount"
)


def start(*arguments, **popen_args):
    return subprocess.Popen(
        [SCRIPT, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **popen_args,
    )


def run(*arguments, status=0, **popen_args):
    """Return standard output and standard error."""
    process = start(*arguments, **popen_args)
    stdout, stderr = process.communicate()
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    return stdout, stderr
