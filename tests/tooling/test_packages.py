"""Installing packages, against stand-ins for dpkg-query, apt-get and sudo."""

import os

import pytest

from tooling import check
from tooling.errors import UserError
from tooling.packages import ensure_packages

INSTALL = "apt-get install -y --no-install-recommends absent"


class System:
    """A PATH of stand-ins that log their calls. Only the package "present" is installed."""

    def __init__(self, directory):
        self.directory = directory
        self.log = directory / "log"
        self.add("dpkg-query", '[ "$3" = present ] && echo installed')
        self.add("apt-get", f"echo \"apt-get $*\" >> '{self.log}'")
        self.add("env", 'shift; "$@"')

    def add(self, name, body):
        (self.directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.directory / name).chmod(0o755)


@pytest.fixture
def system(scratch, monkeypatch):
    monkeypatch.setenv("PATH", str(scratch))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    return System(scratch)


def test_nothing_is_run_if_nothing_is_missing(system):
    system.add("meson", "")
    ensure_packages(["present", "meson"])
    assert not system.log.exists()


def test_root_installs_what_is_missing(system, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    ensure_packages(["present", "absent"])
    assert system.log.read_text().splitlines() == ["apt-get update -qq", INSTALL]


def test_user_installs_through_sudo(system):
    system.add("sudo", f"echo \"sudo $*\" >> '{system.log}'")
    ensure_packages(["absent"])
    assert system.log.read_text().endswith(f"sudo env DEBIAN_FRONTEND=noninteractive {INSTALL}\n")


@pytest.mark.parametrize("has_sudo", [False, True])
def test_without_the_right_the_command_is_shown(system, has_sudo):
    if has_sudo:
        system.add("sudo", "exit 1")
    with pytest.raises(UserError, match=f"sudo apt-get update && sudo {INSTALL}$"):
        ensure_packages(["present", "absent"])
    assert not system.log.exists()


def test_check_asks_for_all_its_packages_at_once(system, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["check", f"--builddir={system.directory / 'build'}"])
    with pytest.raises(UserError, match="install .* bison .* abigail-tools .* shellcheck$"):
        check.main()
    assert "===" not in capsys.readouterr().out
