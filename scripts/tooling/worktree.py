"""The git work tree: pristine PostgreSQL 18 at the tag "base", then a commit for each patch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.context import narrowest
from tooling.errors import UserError
from tooling.git import BASE, create_repository, git
from tooling.patch import Patch, commit_patches, split_files
from tooling.source import parse_version

# The last commit known to be in patches/, and so safe for "apply" to replace.
_EXPORTED = "refs/series/exported"

_NAME_LENGTH = 52
_ENDS_MESSAGE = re.compile(r"^(---(\s|$)|diff -|Index: ).*", re.MULTILINE)


class WorkTree:
    """A work tree that is not in the middle of a rebase or a similar operation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / ".git").exists():
            raise UserError(f'{path} is not a git work tree; "scripts/series apply" makes one')
        if self._resolve(BASE) is None:
            raise UserError(f'{path} has no tag "base" to mark pristine PostgreSQL')
        git_dir = Path(git(path, "rev-parse", "--absolute-git-dir").strip())
        if any((git_dir / n).exists() for n in ("rebase-merge", "rebase-apply", "MERGE_HEAD")):
            raise UserError(f"{path} is in the middle of a rebase, am or merge; finish it first")
        # Not "HEAD..base": git ends that walk early if the commits are dated before the base.
        if self._resolve(BASE) not in git(path, "rev-list", "HEAD").split():
            raise UserError(f'HEAD of {path} does not descend from the tag "base"')
        _require_18(git(path, "show", f"{BASE}:meson.build"), path)

    @classmethod
    def create(cls, path: Path) -> WorkTree:
        """Turn a directory of pristine source into a work tree without patches."""
        version = _require_18((path / "meson.build").read_text(), "the source")
        create_repository(path, f"PostgreSQL {version}")
        return cls(path)

    def head(self) -> str:
        return git(self.path, "rev-parse", "HEAD").strip()

    def uncommitted(self) -> list[str]:
        """Changed and untracked files."""
        status = git(self.path, "status", "--porcelain", "--untracked-files=all")
        return [line[3:] for line in status.splitlines()]

    def is_exported(self) -> bool:
        return self.head() in (self._resolve(BASE), self._resolve(_EXPORTED))

    def mark_exported(self) -> None:
        git(self.path, "update-ref", _EXPORTED, "HEAD")

    def replace_commits(self, series: Sequence[Patch]) -> None:
        """Replace the commits after the base; if a patch fails, put them back."""
        previous = self.head()
        git(self.path, "reset", "--quiet", "--hard", BASE)
        try:
            commit_patches(self.path, series, "the base")
        except UserError:
            git(self.path, "am", "--quit")
            git(self.path, "reset", "--quiet", "--hard", previous)
            raise
        self.mark_exported()

    def series(self, contexts: Mapping[str, range]) -> list[Patch]:
        """The commits after the base, as patches."""
        if git(self.path, "rev-list", "--merges", f"{BASE}..HEAD"):
            raise UserError(f"{self.path} has a merge commit; the series must be linear")
        commits = git(self.path, "rev-list", "--reverse", f"{BASE}..HEAD").split()
        return [self._patch(n, each, contexts) for n, each in enumerate(commits, start=1)]

    def verify(self, series: Sequence[Patch]) -> None:
        """Fail unless git, given the patches and the base, arrives at HEAD."""
        with TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git(self.path, "read-tree", BASE, env=index)
            for patch in series:
                git(self.path, "apply", "--cached", stdin=patch.render(), env=index)
            if git(self.path, "diff-index", "--cached", "--name-only", "HEAD", env=index):
                raise UserError(f"the patches would not reproduce HEAD of {self.path}")

    def _resolve(self, ref: str) -> str | None:
        if not git(self.path, "for-each-ref", ref):
            return None
        return git(self.path, "rev-parse", f"{ref}^{{commit}}").strip()

    def _patch(self, number: int, commit: str, contexts: Mapping[str, range]) -> Patch:
        slug = self._describe(commit, "%f").strip()[:_NAME_LENGTH].rstrip("-.")
        name = f"{number:04}-{slug}.patch"
        mail = self._describe(commit, "email").replace(commit, "0" * len(commit), 1)
        if line := _ENDS_MESSAGE.search(mail):
            raise UserError(f'{name}: "git am" would cut the commit message at "{line[0]}"')
        message = mail.rstrip("\n") + "\n"
        if "\n\n" not in message:
            message += "\n"  # A blank line ends the headers, even if there is no body.

        if not (diffs := self._diffs(commit, name, lines=3)):
            raise UserError(f"{name}: the commit changes nothing")
        for path, diff in diffs.items():
            if "\nBinary files " in diff:
                raise UserError(f"{name}: {path} is binary; the series holds only text")
            if path in contexts and "\n--- a/" in diff:
                choices = [self._diffs(commit, name, path, lines=n)[path] for n in contexts[path]]
                old = git(self.path, "cat-file", "blob", f"{commit}^:{path}")
                diffs[path] = narrowest(choices, old, f"{name}: {path}")
        return Patch(name, message, diffs)

    def _describe(self, commit: str, form: str) -> str:
        plain = ("--no-notes", "--no-show-signature", "--no-mailmap", "--no-decorate", "--no-color")
        encoding = ("--encoding=UTF-8", "--encode-email-headers", "--no-abbrev-commit")
        return git(self.path, "log", "-1", f"--pretty={form}", *plain, *encoding, commit)

    def _diffs(self, commit: str, name: str, *paths: str, lines: int) -> dict[str, str]:
        # Git's own abbreviations grow with the repository.
        options = ("-r", "--abbrev=11", "--no-renames", f"--unified={lines}")
        text = git(self.path, "diff-tree", *options, f"{commit}^", commit, "--", *paths)
        return split_files(text, name)


def _require_18(meson_build: str, origin: Path | str) -> str:
    version = parse_version(meson_build, origin)
    if version.major != 18:
        raise UserError(
            f"{origin} is PostgreSQL {version.text}, but the series is maintained on 18; "
            'to put it on master, use "git am patches/*.patch"'
        )
    return version.text
