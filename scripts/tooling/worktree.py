"""The git work tree: pristine PostgreSQL 18 at the tag "base", then a commit for each patch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.context import Context, cut_hunks
from tooling.errors import UserError
from tooling.git import apply_failure, git
from tooling.patch import FileDiff, Patch, parse_diff
from tooling.source import parse_version

BASE = "refs/tags/base"
# The last commit known to be in patches/, and so safe for "apply" to replace.
_EXPORTED = "refs/series/exported"

_COMMITTER = {"GIT_COMMITTER_NAME": "scripts/series", "GIT_COMMITTER_EMAIL": "series@invalid"}
_AUTHOR = {name.replace("COMMITTER", "AUTHOR"): value for name, value in _COMMITTER.items()}

_NAME_LENGTH = 52
_WHOLE_FILE = 10_000_000
_ENDS_MESSAGE = re.compile(r"^(---(\s|$)|diff -|Index: ).*", re.MULTILINE)
# Git's own abbreviations grow with the repository.
_FULL_INDEX = re.compile(r"^index (\w{11})\w*\.\.(\w{11})\w*")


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
        git(path, "init", "--quiet", "--initial-branch=series")
        git(path, "add", "--all", "--force")
        git(path, "commit", "--quiet", "-m", f"PostgreSQL {version}", env=_AUTHOR | _COMMITTER)
        git(path, "update-ref", BASE, "HEAD")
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

    def replace_commits(self, patches: Sequence[Path]) -> None:
        """Replace the commits after the base; if a patch fails, put them back."""
        previous = self.head()
        git(self.path, "reset", "--quiet", "--hard", BASE)
        for patch in patches:
            try:
                git(self.path, "am", "--committer-date-is-author-date", patch, env=_COMMITTER)
            except UserError as error:
                git(self.path, "am", "--quit", env=_COMMITTER)
                git(self.path, "reset", "--quiet", "--hard", previous)
                raise apply_failure(patch, "the base", error) from error
        self.mark_exported()

    def series(self, contexts: Mapping[str, Context]) -> list[Patch]:
        """The commits after the base, as patches."""
        if git(self.path, "rev-list", "--merges", f"{BASE}..HEAD"):
            raise UserError(f"{self.path} has a merge commit; the series must be linear")
        commits = git(self.path, "rev-list", "--reverse", f"{BASE}..HEAD").split()
        return [self._patch(n, commit, contexts) for n, commit in enumerate(commits, start=1)]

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

    def _patch(self, number: int, commit: str, contexts: Mapping[str, Context]) -> Patch:
        slug = self._describe(commit, "%f").strip()[:_NAME_LENGTH].rstrip("-.")
        name = f"{number:04}-{slug}.patch"
        mail = self._describe(commit, "email").replace(commit, "0" * len(commit), 1)
        if line := _ENDS_MESSAGE.search(mail):
            raise UserError(f'{name}: "git am" would cut the commit message at "{line[0]}"')
        headers, _, body = mail.partition("\n\n")
        body = body.strip("\n")
        message = headers.rstrip("\n") + "\n\n" + (body + "\n" if body else "")

        files = []
        for diff in self._diff(commit, name, lines=3):
            if diff.field("Binary files"):
                raise UserError(f"{name}: {diff.path} is binary; the series holds only text")
            if diff.path in contexts and diff.hunks:
                (whole,) = self._diff(commit, name, diff.path, lines=_WHOLE_FILE)
                files.append(cut_hunks(whole, contexts[diff.path], name))
            else:
                files.append(diff)
        if not files:
            raise UserError(f"{name}: the commit changes nothing")
        return Patch(name, message, tuple(files))

    def _describe(self, commit: str, form: str) -> str:
        plain = ("--no-notes", "--no-show-signature", "--no-mailmap", "--no-decorate", "--no-color")
        encoding = ("--encoding=UTF-8", "--encode-email-headers", "--no-abbrev-commit")
        return git(self.path, "log", "-1", f"--pretty={form}", *plain, *encoding, commit)

    def _diff(self, commit: str, name: str, *paths: str, lines: int) -> list[FileDiff]:
        options = ("-r", "--patch", "--full-index", "--no-renames", f"--unified={lines}")
        text = git(self.path, "diff-tree", *options, f"{commit}^", commit, "--", *paths)
        return [
            replace(diff, header=tuple(_FULL_INDEX.sub(r"index \1..\2", h) for h in diff.header))
            for diff in parse_diff(text, name)
        ]


def _require_18(meson_build: str, origin: Path | str) -> str:
    version = parse_version(meson_build, origin)
    if version.major != 18:
        raise UserError(
            f"{origin} is PostgreSQL {version.text}, but the series is maintained on 18; "
            'to put it on master, use "git am patches/*.patch"'
        )
    return version.text
