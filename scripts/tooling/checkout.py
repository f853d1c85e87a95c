"""The user's checkout of PostgreSQL master, which is only ever read."""

import os
from pathlib import Path

from tooling.errors import UserError, warn
from tooling.git import failure, git
from tooling.setting import GUC_PARAMETERS, SETTING
from tooling.source import parse_version

_ENVIRONMENT = {
    # For safe.directory, without which git does not read another user's checkout.
    "GIT_CONFIG_GLOBAL": os.getenv("GIT_CONFIG_GLOBAL", os.path.expanduser("~/.gitconfig")),
    # A partial clone would download what it lacks, and keep it.
    "GIT_NO_LAZY_FETCH": "1",
}


class Checkout:
    """A commit of unpatched master in a checkout, whose index and working files play no part."""

    def __init__(self, path: Path, revision: str) -> None:
        self.path, name = path, f"{revision} of {path}"
        if not path.is_dir():
            raise UserError(f"{path} is not a directory")
        with failure(f"{path} is not the top of a usable git checkout"):
            self.git_dir = (path / self.git("rev-parse", "--git-common-dir")).resolve()
        with failure(f'{path} has no commit "{revision}"'):
            wanted = f"{revision}^{{commit}}"
            self.commit = self.git("rev-parse", "--verify", "--end-of-options", wanted)

        if (version := parse_version(self._read("meson.build"), name)).major == 18:
            raise UserError(
                f"{name} is PostgreSQL {version.text}, but patches are posted against "
                "master; give a checkout of master, or name its branch with --base"
            )
        if f"'{SETTING}'" in self._read(GUC_PARAMETERS):
            raise UserError(
                f"the series is already applied, in whole or in part, to {name}; "
                "name a commit without it, as in --base origin/master"
            )
        summary = self.git("log", "-1", "--no-show-signature", "--format=%cs %s", self.commit)
        print(f"Base: {self.commit} ({name}, PostgreSQL {version.text})\n  {summary}", flush=True)
        remote = ("for-each-ref", "--count=1", "refs/remotes")
        if self.git(*remote) and not self.git(*remote, "--contains", self.commit):
            warn("the base is on no remote branch, so others may lack it; see --base")

    def copy(self, commit: str, repository: Path) -> None:
        """Check a commit out in another repository, without its history."""
        # Borrowing the objects would be quicker, but git touches the files of borrowed objects.
        # Only version 2 of the protocol serves a commit that no ref points at.
        fetch = ("-c", "protocol.version=2", "fetch", "--quiet", "--depth=1", "--no-tags")
        git(repository, *fetch, self.git_dir, commit, env=_ENVIRONMENT)
        git(repository, "reset", "--quiet", "--hard", commit)

    def git(self, *arguments: str) -> str:
        return git(self.path, *arguments, env=_ENVIRONMENT).removesuffix("\n")

    def _read(self, name: str) -> str:
        exists = self.git("ls-tree", self.commit, "--", name)
        return self.git("cat-file", "blob", f"{self.commit}:{name}") if exists else ""
