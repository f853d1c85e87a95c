"""The caps' logic, against a stand-in for the kernel and for systemctl."""

import pytest

from bench.limits import filesystem, memory_holder, slow_disk, systemd
from bench.reports.summary import file_system_warning
from tooling.errors import UserError

MIB = 2**20


def test_holder_grows_and_shrinks_to_the_target(monkeypatch):
    held = []
    total = 100 * MIB
    monkeypatch.setattr(memory_holder, "_available", lambda: total - sum(map(len, held)))
    memory_holder.adjust(held, 40 * MIB)
    assert sum(map(len, held)) == 56 * MIB
    total = 70 * MIB
    memory_holder.adjust(held, 40 * MIB)
    assert sum(map(len, held)) == 32 * MIB


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """A scope's directory, and a systemctl that logs there what it is asked to set."""
    group = tmp_path / "scope"
    group.mkdir()
    (group / "memory.stat").write_text("anon 1000\nfile 999999\nshmem 200\n")
    systemctl = tmp_path / "systemctl"
    systemctl.write_text(
        f'#!/bin/sh\nif [ "$1" = show ]; then echo /scope; else echo "$@" > "{group}/log"; fi\n'
    )
    systemctl.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(systemd, "CGROUP_ROOT", tmp_path)
    return group


def test_systemds_cap_is_on_top_of_the_idle_server(cgroup):
    (cgroup / "memory.max").write_text("4096\n")
    systemd.Scope().cap_memory(5000)
    assert "MemoryMax=6200 MemorySwapMax=0" in (cgroup / "log").read_text()


def test_a_cap_that_systemd_ignores_is_an_error(cgroup):
    (cgroup / "memory.max").write_text("max\n")
    with pytest.raises(UserError, match="did not apply the memory cap"):
        systemd.Scope().cap_memory(5000)


@pytest.fixture
def program(tmp_path, monkeypatch):
    def add(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return add


def test_an_nbdkit_without_burstiness_is_named(program):
    program("nbdkit", 'case "$*" in *burstiness*) exit 1;; --version) echo nbdkit 1.24.1;; esac')
    with pytest.raises(UserError, match="takes burstiness=.*this is nbdkit 1.24.1"):
        slow_disk.check_nbdkit()


@pytest.mark.parametrize(
    ("mount", "attributes", "recorded", "warns"),
    [
        ("btrfs rw,compress=zstd:3,subvol=/home", "-", "btrfs rw,compress=zstd:3", True),
        ("btrfs rw,compress-force=lzo", "-", "btrfs rw,compress-force=lzo", True),
        ("btrfs rw", "--c-", "btrfs rw,compress (by chattr)", True),
        ("btrfs rw,compress=no", "-", "btrfs rw,compress=no", False),
        ("zfs   rw,xattr", "-", "zfs rw,xattr", True),
        ("nfs4 rw,addr=192.0.2.1", "-", "nfs4 rw", False),
    ],
)
def test_file_system(program, tmp_path, mount, attributes, recorded, warns):
    program("findmnt", f"echo ext4 rw; echo '{mount}'")
    program("lsattr", f"echo {attributes} /cache")
    assert filesystem.describe(tmp_path) == recorded
    assert bool(file_system_warning(recorded)) == warns
