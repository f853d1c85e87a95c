"""PostgreSQL refuses to run as root: who runs it instead, and what that user can reach."""

from __future__ import annotations

import os
import pwd
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tooling.errors import UserError
from tooling.process import Command, run

# Not "postgres": that account may own real clusters.
_ACCOUNT = "nobody"


def server_user() -> pwd.struct_passwd | None:
    """The account that runs servers and tests, or None if the current one will do."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam(_ACCOUNT)
    except KeyError:
        raise UserError(
            f'PostgreSQL does not run as root, and there is no user "{_ACCOUNT}" to run it as; '
            "run this as an ordinary user"
        ) from None


def identity() -> dict[str, Any]:
    """Popen's options for running a program as the server user."""
    user = server_user()
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}


def is_reachable(directory: Path) -> bool:
    """Can the server user enter the directory, or as much of its path as exists?"""
    if server_user() is None:
        return True
    paths = {directory.absolute(), directory.resolve()}
    return all(
        step.stat().st_mode & stat.S_IXOTH
        for path in paths
        for step in (path, *path.parents)
        if step.exists()
    )


def search_path() -> str:
    """PATH without the directories that are closed to the server user."""
    return os.pathsep.join(entry for entry in os.get_exec_path() if is_reachable(Path(entry)))


@contextmanager
def lent(*directories: Path) -> Iterator[None]:
    """Make the directories if need be, and let the server user write in them for a while."""
    user = server_user()
    for directory in directories:
        directory.mkdir(exist_ok=True)
    if user is None:
        yield
        return
    try:
        run(["chown", "-hR", f"{user.pw_uid}:{user.pw_gid}", *directories])
        yield
    finally:
        run(["chown", "-hR", f"{os.geteuid()}:{os.getegid()}", *directories])


def run_unprivileged(command: Command, *, cwd: Path, env: Mapping[str, str]) -> None:
    """Run a command as the server user."""
    user = server_user()
    if user is None:
        run(command, cwd=cwd, env=env)
        return
    # Root's own TMPDIR and HOME are likely to be closed to others.
    with TemporaryDirectory(dir="/tmp") as home, lent(Path(home)):
        own = {
            "HOME": home,
            "TMPDIR": home,
            "USER": user.pw_name,
            "LOGNAME": user.pw_name,
            "PATH": search_path(),
        }
        run(command, cwd=cwd, env={**own, **env}, **identity())
