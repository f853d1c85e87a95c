"""Installing Debian packages."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence

from tooling.errors import UserError
from tooling.process import capture, run, succeeds
from tooling.unprivileged import search_path

# Packages that are not needed if their program was installed in some other way.
_PROGRAMS = {
    "git": "git",
    "meson": "meson",
    "ninja-build": "ninja",
    "pkg-config": "pkg-config",
    "shellcheck": "shellcheck",
}


def ensure_packages(names: Sequence[str]) -> None:
    """Install those of the packages that are missing, as root or through sudo.

    A system without apt has other names for them, so nothing is done there:
    the step that needs a missing program or library reports it.
    """
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        return
    missing = [name for name in names if not _is_installed(name)]
    if not missing:
        return

    sudo = [] if os.geteuid() == 0 else ["sudo"]
    foreign = sorted({name.partition(":")[2] for name in missing if ":" in name})
    prepare = [["dpkg", "--add-architecture", architecture] for architecture in foreign]
    update = ["apt-get", "update"]
    install = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    advice = (
        f"cannot install the missing packages ({', '.join(missing)}). Run this, then try again:\n"
        f"  {' && '.join(shlex.join(sudo + step) for step in (*prepare, update, install))}"
    )
    if sudo and not _may_use_sudo():
        raise UserError(advice)

    print(f"Installing {', '.join(missing)}", flush=True)
    for step in prepare:
        run([*sudo, *step])
    # One unreachable source fails the update, yet seldom matters to the install.
    succeeds([*sudo, *update, "-qq"], run)
    try:
        run([*sudo, "env", "DEBIAN_FRONTEND=noninteractive", *install])
    except UserError as error:
        raise UserError(advice) from error


def _is_installed(name: str) -> bool:
    if name in _PROGRAMS and shutil.which(_PROGRAMS[name], path=search_path()):
        return True
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", name]
    try:
        return "installed" in capture(query).split()
    except UserError:
        return False


def _may_use_sudo() -> bool:
    no_prompt = [] if sys.stdin.isatty() else ["-n"]
    return succeeds(["sudo", *no_prompt, "true"], run)
