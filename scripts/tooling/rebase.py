"""Putting the series on master in a scratch repository, stopping where it conflicts.

A three-way merge is not possible, since the patches name blobs that exist only
in the work tree for 18. Hunks that do not fit are left in FILE.rej instead.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from tooling.checkout import Checkout
from tooling.errors import UserError
from tooling.git import git
from tooling.mail import commit_index
from tooling.patch import FileDiff, Hunk, Patch, read_patches
from tooling.process import decode, encode

_BASE = "refs/tags/base"
# The last commit made here; HEAD is elsewhere if the user has committed a resolution.
_DONE = "refs/series/done"
# A copy of the series, so that an export cannot change it halfway.
_PATCHES = ".git/patches"
# Exists while the patch after _DONE is in the user's hands.
_STOPPED = ".git/stopped"

_FULL_CONTEXT = 3


class Conflict(Exception):
    """A patch that was applied only in part. The text names it and the files."""


class Rebase:
    """A repository with master at the tag "base", then a commit for each patch applied so far."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.series = read_patches(path / _PATCHES)

    @classmethod
    def create(cls, path: Path, checkout: Checkout, patches: Path) -> Rebase:
        path.mkdir()
        git(path, "init", "--quiet", "--template=", "--initial-branch=series")
        checkout.copy_commit(path)
        for ref in (_BASE, _DONE):
            git(path, "update-ref", ref, checkout.commit)
        (path / _PATCHES).mkdir()
        for patch in patches.glob("*.patch"):
            shutil.copyfile(patch, path / _PATCHES / patch.name)
        return cls(path)

    def base(self) -> str:
        return git(self.path, "rev-parse", _BASE).strip()

    def proceed(self) -> None:
        """Commit the user's resolution if one is due, then the remaining patches."""
        if (self.path / _STOPPED).exists():
            self._commit_resolution(self._remaining()[0])
            (self.path / _STOPPED).unlink()
        # Checks out a new repository, and clears away a patch that was interrupted.
        git(self.path, "reset", "--quiet", "--hard", _DONE)
        git(self.path, "clean", "--quiet", "--force", "-d")
        for patch in self._remaining():
            problems = [f"{d.path}: {why}" for d in patch.files if (why := self._apply(d))]
            if problems:
                (self.path / _STOPPED).touch()
                raise Conflict("\n  ".join([f"{patch.name} does not apply:", *problems]))
            self._commit(patch)

    def write_patches(self, version: int, directory: Path) -> None:
        """Write the commits as mails, with full context and the base commit."""
        options = ("--numbered", "--no-renames", "--no-signature", "--zero-commit")
        series = (f"--reroll-count={version}", f"--base={_BASE}", f"{_BASE}..{_DONE}")
        git(self.path, "format-patch", "--output-directory", directory, *options, *series)

    def _remaining(self) -> list[Patch]:
        return self.series[int(git(self.path, "rev-list", "--count", f"{_BASE}..{_DONE}")) :]

    def _apply(self, diff: FileDiff) -> str | None:
        """Apply the hunks that fit. If some do not, put them in FILE.rej and say why."""
        target, rejects = self.path / diff.path, self._rejects(diff)
        is_new = diff.field("new file mode") is not None
        if target.exists() == is_new:
            self._reject(diff)
            return "master has this file already" if is_new else "master has no such file"

        text = "" if is_new else decode(target.read_bytes())
        doubtful = tuple(hunk for hunk in diff.hunks if _is_ambiguous(hunk, text))
        rest = replace(diff, hunks=tuple(hunk for hunk in diff.hunks if hunk not in doubtful))
        reasons = []
        if rest.hunks or not doubtful:
            try:
                git(self.path, "apply", "--reject", stdin=rest.render())
            except UserError:
                reasons.append("master differs at a hunk")
                if not rejects.exists():
                    self._reject(rest)
        if doubtful:
            reasons.append("the short context of a hunk fits in more than one place")
            self._reject(replace(diff, hunks=doubtful))
        if is_new:
            git(self.path, "add", "--force", "--", diff.path)
        return "; ".join(reasons) or None

    def _rejects(self, diff: FileDiff) -> Path:
        return self.path / f"{diff.path}.rej"

    def _reject(self, diff: FileDiff) -> None:
        self._rejects(diff).parent.mkdir(parents=True, exist_ok=True)
        with self._rejects(diff).open("ab") as file:
            file.write(encode(diff.render()))

    def _commit_resolution(self, patch: Patch) -> None:
        if left := [str(path) for path in map(self._rejects, patch.files) if path.exists()]:
            title = f"{patch.name} is not resolved; make the changes in these, then delete them:"
            raise UserError("\n  ".join([title, *left]))
        if strays := git(self.path, "ls-files", "--others", "--exclude-standard").splitlines():
            title = f'{self.path} has new files; delete them, or "git add" them to the patch:'
            raise UserError("\n  ".join([title, *strays]))
        self._commit(patch)

    def _commit(self, patch: Patch) -> None:
        git(self.path, "add", "--update")
        if not git(self.path, "diff-index", "--cached", "--name-only", _DONE):
            raise UserError(
                f"{patch.name} would change nothing; make its changes in {self.path}, or, if "
                "master has them, delete that directory and take the patch out of the series"
            )
        commit = commit_index(self.path, patch, _DONE)
        for ref in ("HEAD", _DONE):
            git(self.path, "update-ref", ref, commit)


def _is_ambiguous(hunk: Hunk, text: str) -> bool:
    """Has a hunk less context than usual, and more than one place to go?

    Git would silently take the one nearest to the line number in 18.
    """
    signs = "".join(line[0] for line in hunk.lines)
    before, after = (len(signs) - len(rest) for rest in (signs.lstrip(), signs.rstrip()))
    tied_to_an_end = hunk.offset == 0 or after == 0
    if tied_to_an_end or min(before, after) >= _FULL_CONTEXT:
        return False
    old, text = "\n" + "".join(hunk.old), "\n" + text
    return text.find(old) != text.rfind(old)
