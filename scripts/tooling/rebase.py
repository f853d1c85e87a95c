"""Putting the series on master in a scratch repository, stopping where it conflicts.

Each patch is cherry-picked from a commit whose parent has master's version of the
files that the patch fits, and 18's of the others. So git merges only those three
ways, and a series that "git am" takes needs no copy of 18.
"""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import interrupt, source
from tooling.checkout import Checkout
from tooling.errors import UserError
from tooling.git import git
from tooling.layout import PATCHES_18, PATCHES_MASTER
from tooling.mail import commit_onto, excerpt
from tooling.patch import Patch, apply_patches, is_ambiguous, read_patches, split_files, split_hunks
from tooling.process import decode

BASE = "refs/tags/base"
# The last commit made here; HEAD is elsewhere if the user has committed a resolution.
DONE = "refs/series/done"
_PICKED = "refs/series/picked"
# Exists while the patch after DONE is in the user's hands.
_STOPPED = ".git/stopped"
RERERE_CACHE = ".git/rr-cache"
_RERERE = ("-c", "rerere.enabled=true", "-c", "rerere.autoUpdate=true")
# A hunk that is not at an end of its file, and has less than three lines of context.
_NARROW = re.compile(r"@@ -(?![01]\b).*\n( .*\n){1,2}[-+](?s:.*)\n .*\n")


class Conflict(UserError):
    """A patch that is left to the user."""


class Rebase:
    """A repository with master at the tag "base", then a commit for each patch applied so far."""

    def __init__(self, path: Path, count: int, origin: str | None, sender: str | None) -> None:
        """Take `count` patches; `origin` is the source of 18, should a merge need it."""
        self.path = path
        self.series = read_patches(path / ".git" / PATCHES_MASTER)[:count]
        self._origin = origin
        self._authorship = [f"--author={sender}"] if sender else []

    @staticmethod
    def create(path: Path, checkout: Checkout, project: Path) -> None:
        path.mkdir()
        git(path, "init", "--quiet", "--template=", "--initial-branch=series")
        # The user's own commits must not record a resolution that is then refused.
        git(path, "config", "rerere.enabled", "false")
        git(path, "config", "merge.directoryRenames", "false")
        checkout.copy_commit(path)
        for ref in (BASE, DONE):
            git(path, "update-ref", ref, checkout.commit)
        # A copy, so that an export cannot change the series halfway.
        shutil.copytree(project / PATCHES_MASTER, path / ".git" / PATCHES_MASTER)

    def git(self, *arguments: str | Path) -> str:
        return git(self.path, *arguments).rstrip("\n")

    def proceed(self, allow_dropped: bool = False) -> None:
        """Commit the user's resolution if one is due, then the remaining patches."""
        done = int(self.git("rev-list", "--count", f"{BASE}..{DONE}"))
        for number, patch in enumerate(self.series[done:], start=done):
            if (self.path / _STOPPED).exists():
                self._accept(patch, allow_dropped)
                continue
            try:
                self._merge(number, patch)
            except Conflict:
                (self.path / _STOPPED).touch()
                raise
            self._commit()

    def _merge(self, number: int, patch: Patch) -> None:
        # Checks out a new repository, and clears away a patch that was interrupted.
        self.git("reset", "--quiet", "--hard", DONE)
        self.git("clean", "--quiet", "--force", "-d")
        misfits = {name: why for name in patch.diffs if (why := self._misfit(patch, name))}
        files = {
            name: self._ancestor(number, name) if name in misfits else _read(self.path / name)
            for name in patch.diffs.keys() - patch.added
        }
        with TemporaryDirectory() as scratch:
            commit_onto(Path(scratch), files, patch)
            self.git("fetch", "--quiet", scratch, f"+HEAD:{_PICKED}")
        is_clean = self._pick()
        if unmerged := self._unmerged():
            reasons = [f"{name}: {misfits.get(name, 'master moved it here')}" for name in unmerged]
            raise Conflict(f"{patch.name} does not apply", reasons)
        self._verify(patch, allow_dropped=is_clean)
        if misfits:
            how = "merged three ways" if is_clean else "resolved as in an earlier run"
            print(f"{patch.name}: {how}: {', '.join(misfits)}")

    def _accept(self, patch: Patch, allow_dropped: bool) -> None:
        if unmerged := self._unmerged():
            raise Conflict(f'{patch.name} is not resolved; "git add" or "git rm" these', unmerged)
        if strays := self.git("ls-files", "--others", "--exclude-standard").splitlines():
            raise Conflict('there are new files; delete them, or "git add" them', strays)
        self.git("add", "--update")
        self._verify(patch, allow_dropped)
        resolved = self.git("write-tree")
        with interrupt.shielded():
            # Meet the conflict again, for rerere to learn what was made of it.
            self.git("reset", "--quiet", "--hard", DONE)
            self._pick()
            with suppress(UserError):
                self.git(*_RERERE, "rerere", "forget", ".")
            self.git("read-tree", "--reset", "-u", resolved)
            self._commit()
            (self.path / _STOPPED).unlink()

    def _misfit(self, patch: Patch, name: str) -> str | None:
        """Why the patch's changes to a file cannot simply be applied."""
        path, diff = self.path / name, patch.diffs[name]
        if path.exists() == (name in patch.added):
            return "master has this file already" if path.exists() else "master has no such file"
        narrow = filter(_NARROW.fullmatch, split_hunks(diff)[1:])
        if any(is_ambiguous(hunk, _read(path)) for hunk in narrow):
            return "the short context of a hunk fits in more than one place"
        try:
            git(self.path, "apply", "--check", stdin=diff)
        except UserError:
            return "master differs at a hunk"
        return None

    def _ancestor(self, number: int, name: str) -> str:
        """A file as it is in 18 after the first few patches."""
        stock = self.path / ".git/18"
        if not stock.exists():
            source.fetch(self._origin, stock)
        with TemporaryDirectory() as scratch:
            path = Path(scratch, name)
            if (stock / name).exists():
                source.copy_file(stock / name, path)
            earlier = read_patches(self.path / ".git" / PATCHES_18)[:number]
            apply_patches(earlier, Path(scratch), [name], "the source of 18")
            if path.exists():
                return _read(path)
        # 18 lacks the file that declares master's settings. The conflict comes at its end.
        return _read(self.path / name) + excerpt(self.series[number].diffs[name])

    def _pick(self) -> bool:
        """Did git merge it without a conflict, even one whose resolution it knows?"""
        try:
            self.git(*_RERERE, "cherry-pick", "--no-commit", _PICKED)
        except UserError as error:
            if "could not apply" not in str(error):
                raise
            return False
        return True

    def _unmerged(self) -> list[str]:
        return self.git("diff", "--name-only", "--diff-filter=U").splitlines()

    def _verify(self, patch: Patch, allow_dropped: bool) -> None:
        """Fail unless the index holds the patch, in whatever form master needs."""
        diff = ("diff-index", "--cached", DONE)
        if marked := self.git(*diff, "--name-only", "-G^(<{7}|>{7}) ").splitlines():
            raise Conflict(f"{patch.name} is not resolved; these have conflict markers", marked)
        if not (changes := split_files(git(self.path, *diff, "--patch"), patch.name)):
            raise Conflict(
                f"{patch.name} would change nothing; if master has its changes, "
                "give up and take the patch out of the series"
            )
        if not allow_dropped and (lost := list(dropped(patch, changes))):
            advice = "make them, or add --allow-dropped if master has no need of them"
            raise Conflict(f"{patch.name} has lost these changes; {advice}", lost)

    def _commit(self) -> None:
        message = ("--cleanup=verbatim", f"--reuse-message={_PICKED}")
        self.git(*_RERERE, "commit", "--quiet", *message, *self._authorship)
        self.git("update-ref", DONE, "HEAD")


def _read(path: Path) -> str:
    return decode(path.read_bytes()) if path.exists() else ""


def _changes(diffs: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each run of changed lines with its file, without its spacing, braces and blank lines."""
    for name, diff in diffs.items():
        for run in re.findall(r"(?:^[-+\\].*\n)+", "".join(split_hunks(diff)[1:]), re.MULTILINE):
            lines = re.findall(r"^[-+].*\w.*", run, re.MULTILINE)
            yield name, tuple(" ".join(line.split()) for line in lines)


def dropped(patch: Patch, resolved: Mapping[str, str]) -> Iterator[str]:
    """The changes of which most lines are gone. A line may have been moved or adapted."""
    wanted, made = Counter(_changes(patch.diffs)), Counter(_changes(resolved))
    # What is intact is set aside, or its lines could pass for those of a similar change.
    wanted, made = wanted - made, made - wanted
    present = Counter(line for _, run in made.elements() for line in run)
    adapted = present - Counter(line for _, run in wanted.elements() for line in run)
    for name, run in wanted.elements():
        lines = [line for line in run if line[0] == "+"] or list(run)
        missing = (Counter(lines) - present).elements()
        present -= Counter(lines)
        lost = [
            x for x in missing if not get_close_matches(x, [y for y in adapted if y[0] == x[0]])
        ]
        if 2 * len(lost) > len(lines):
            yield f"{name}: {lost[0]}"
