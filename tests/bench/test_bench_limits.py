"""The caps' logic, against a stand-in for the kernel and for systemctl."""

import pytest

from bench.limits import memory_holder, systemd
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
