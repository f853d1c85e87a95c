"""Fixtures.  Tests that need a patched server take it from TEST_BINDIR."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def bindir():
    if not os.environ.get("TEST_BINDIR"):
        pytest.skip("TEST_BINDIR does not name a patched server's bin directory")
    return Path(os.environ["TEST_BINDIR"])


@pytest.fixture
def places(bindir, work_dir, tmp_path):
    """Options that put the results in tmp_path, and the rest in work_dir."""
    yield ("--bindir", bindir, "--work-dir", work_dir, "--output", tmp_path)
    assert not list(work_dir.iterdir())
    assert str(work_dir).replace(" ", r"\040") not in Path("/proc/mounts").read_text()
    assert str(work_dir) not in subprocess.getoutput("losetup --list")


@pytest.fixture
def work_dir():
    """An empty directory that the server's user can enter, with an awkward name."""
    with tempfile.TemporaryDirectory(prefix="it's a, " + "long " * 25, dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)
