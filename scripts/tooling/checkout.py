"""The user's checkout of PostgreSQL master, which is only ever read."""

import os
from collections.abc import Sequence
from pathlib import Path

from tooling.errors import UserError
from tooling.git import git
from tooling.patch import Patch
from tooling.setting import GUC_PARAMETERS, SETTING
from tooling.source import parse_version


class Checkout:
    """One commit of a checkout. Its index and working files play no part."""

    def __init__(self, path: Path, revision: str) -> None:
        self.path = path
        self._name = f"{revision} of {path}"
        if not path.is_dir():
            raise UserError(f"{path} is not a directory")
        try:
            self._git_dir = (path / self._git("rev-parse", "--git-common-dir")).resolve()
        except UserError as error:
            reason = str(error).partition("\n")[2] or str(error)
            raise UserError(f"{path} is not the top of a usable git checkout\n{reason}") from error
        try:
            wanted = f"{revision}^{{commit}}"
            self.commit = self._git("rev-parse", "--verify", "--end-of-options", wanted)
        except UserError as error:
            raise UserError(f'{path} has no commit "{revision}"') from error

        self._version = parse_version(self._read("meson.build"), self._name)
        if self._version.major == 18:
            raise UserError(
                f"{self._name} is PostgreSQL {self._version.text}, but patches are posted against "
                "master; give a checkout of master, or name its branch with --base"
            )

    def describe(self) -> str:
        summary = self._git("log", "-1", "--no-show-signature", "--format=%cs %s", self.commit)
        return f"{self.commit} ({self._name}, PostgreSQL {self._version.text})\n  {summary}"

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(self.path) or path.is_relative_to(self._git_dir)

    def is_unpublished(self) -> bool:
        """Are there remote branches, and is the commit on none of them?"""
        remote = ("for-each-ref", "--count=1", "refs/remotes")
        return bool(self._git(*remote)) and not self._git(*remote, "--contains", self.commit)

    def require_unpatched(self, series: Sequence[Patch]) -> None:
        """Fail if the commit has the setting, or the first files that the series adds."""
        added = next((patch.added for patch in series if patch.added), [])
        if f"'{SETTING}'" in self._read(GUC_PARAMETERS) or (added and all(map(self._has, added))):
            raise UserError(
                f"the series is already applied, in whole or in part, to {self._name}; "
                "name a commit without it, as in --base origin/master"
            )

    def copy_commit(self, repository: Path) -> None:
        """Fetch the commit, without its history, into another repository."""
        # Borrowing the objects would be quicker, but git touches the files of borrowed objects.
        # Only version 2 of the protocol serves a commit that no ref points at.
        fetch = ("-c", "protocol.version=2", "fetch", "--quiet", "--depth=1", "--no-tags")
        git(repository, *fetch, self._git_dir, self.commit, env=_environment())

    def _has(self, name: str) -> bool:
        return bool(self._git("ls-tree", self.commit, "--", name))

    def _read(self, name: str) -> str:
        return self._git("cat-file", "blob", f"{self.commit}:{name}") if self._has(name) else ""

    def _git(self, *arguments: str) -> str:
        return git(self.path, *arguments, env=_environment()).removesuffix("\n")


def _environment() -> dict[str, str]:
    return {
        # For safe.directory, without which git does not read another user's checkout.
        "GIT_CONFIG_GLOBAL": os.getenv("GIT_CONFIG_GLOBAL", os.path.expanduser("~/.gitconfig")),
        # A partial clone would download what it lacks, and keep it.
        "GIT_NO_LAZY_FETCH": "1",
    }
