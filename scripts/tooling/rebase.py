"""Putting the series on master in a scratch repository, stopping where it conflicts.

The patches are first committed onto just the files that they touch: master's version of
those that they fit, and 18's of the others. Then they are cherry-picked. So git merges
only the others three ways, and a series that "git am" takes needs no copy of 18.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from tooling import source
from tooling.errors import UserError
from tooling.git import BASE, create_repository, git
from tooling.patch import (
    Patch,
    apply_patches,
    commit_patches,
    is_ambiguous,
    side,
    split_files,
    split_hunks,
    touched,
)
from tooling.process import decode
from tooling.setting import ONLY_IN_MASTER

_PICKS = "refs/series/picks"
# The last commit made here; HEAD is elsewhere if the user has committed a resolution.
_DONE = "refs/series/done"
# Exists while the next patch is in the user's hands.
_STOPPED = ".git/stopped"
# Not in the configuration: a commit of the user's must not record what is then refused.
_RERERE = ("-c", "rerere.enabled=true", "-c", "rerere.autoUpdate=true")
# A hunk that is not at an end of its file, and has less than three lines of context.
_NARROW = re.compile(r"@@ -(?![01]\b).*\n( .*\n){,2}[-+](?s:.*)\n .*\n")


class Conflict(UserError):
    """A patch that is left to the user."""


def prepare(
    path: Path, omitted: Sequence[Patch], series: Sequence[Patch], origin: str | None, author: str
) -> None:
    """Make the commits to pick, in a repository at its base. `origin` is the source of 18."""
    picks, stock, names = path / ".git/picks", path / ".git/18", set(touched(series))
    misfits = _misfits(path, series)
    source.copy_files(path, names - misfits.keys(), picks)
    if misfits:
        print("To be merged three ways:", *map(": ".join, misfits.items()), sep="\n  ")
        source.fetch(origin, stock)
        source.copy_files(stock, misfits, picks)
        apply_patches(omitted, picks, misfits, "the source of 18")
    for name in misfits.keys() & ONLY_IN_MASTER:  # The conflict comes at its end.
        hunks = (h for p in series for h in split_hunks(p.diffs.get(name, ""))[1:])
        source.copy_files(path, [name], picks)
        with (picks / name).open("a") as file:
            file.writelines(side(hunk, " -") for hunk in hunks)
    create_repository(picks)
    # Some hunks for master are indented for it.
    commit_patches(picks, series, "the source of 18", "--ignore-whitespace", author=author)
    git(path, "fetch", "--quiet", "--no-tags", picks, f"HEAD:{_PICKS}")
    git(path, "update-ref", _DONE, BASE)


def _misfits(path: Path, series: Sequence[Patch]) -> dict[str, str]:
    """The files to which the patches cannot simply be applied, and why."""
    found: dict[str, str] = {}
    for name, diff in (each for patch in series for each in patch.diffs.items()):
        try:
            text = decode((path / name).read_bytes()) if (path / name).exists() else ""
            if any(is_ambiguous(h, text) for h in split_hunks(diff) if _NARROW.fullmatch(h)):
                found.setdefault(name, "the short context of a hunk fits in more than one place")
            git(path, "apply", "--index", stdin=diff)
        except UserError:
            found.setdefault(name, "master differs")
    git(path, "reset", "--quiet", "--hard")
    return found


def proceed(path: Path, allow_dropped: bool) -> None:
    """Commit the user's resolution if one is due, then the remaining patches."""
    done = int(git(path, "rev-list", "--count", f"{BASE}..{_DONE}"))
    for pick in git(path, "rev-list", "--reverse", _PICKS).split()[1 + done :]:
        name = git(path, "log", "-1", '--format="%s"', pick).strip()
        may_drop = allow_dropped
        if not (path / _STOPPED).exists():
            git(path, "reset", "--quiet", "--hard", _DONE)
            may_drop = _merges_cleanly(path, pick)
            (path / _STOPPED).touch()
            if not (may_drop or git(path, "ls-files", "--unmerged")):
                print(f"{name}: resolved as in an earlier run")
        _verify(path, pick, name, may_drop)
        git(path, "update-ref", "HEAD", _DONE)
        git(path, *_RERERE, "commit", "--quiet", "--cleanup=verbatim", f"--reuse-message={pick}")
        (path / _STOPPED).unlink()
        git(path, "update-ref", _DONE, "HEAD")


def _merges_cleanly(path: Path, pick: str) -> bool:
    """Did git meet no conflict, not even one whose resolution it knows?"""
    try:
        git(path, *_RERERE, "-c", "merge.directoryRenames=false", "cherry-pick", "-n", pick)
    except UserError as error:
        if "could not apply" not in str(error):
            raise
        return False
    return True


def _verify(path: Path, pick: str, name: str, may_drop: bool) -> None:
    """Fail unless the work tree holds the commit's changes, in whatever form master needs."""
    if unmerged := git(path, "diff", "--name-only", "--diff-filter=U").splitlines():
        raise Conflict(f"{name} has conflicts that are not resolved", unmerged)
    if strays := git(path, "ls-files", "--others", "--exclude-standard").splitlines():
        raise Conflict('there are new files; delete them, or "git add" them', strays)
    git(path, "add", "--update")
    diff = ("diff-index", "--cached", _DONE)
    if marked := git(path, *diff, "--name-only", "-G^(<{7}|>{7}) ").splitlines():
        raise Conflict(f"{name} is not resolved; these have conflict markers", marked)
    if not (made := split_files(git(path, *diff, "--patch"), name)):
        raise Conflict(
            f"{name} would change nothing; if master has it, give up, and either use "
            "--without-fix or take the patch out of the series"
        )
    wanted = split_files(git(path, "diff-tree", "--patch", pick), name)
    if not may_drop and (lost := list(dropped(wanted, made))):
        advice = "make them, or add --allow-dropped if master has no need of them"
        raise Conflict(f"{name} has lost these changes; {advice}", lost)


def _changes(diffs: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each run of changed lines with its file, without its spacing, braces and blank lines."""
    for name, diff in diffs.items():
        for run in re.findall(r"(?:^[-+\\].*\n)+", "".join(split_hunks(diff)[1:]), re.MULTILINE):
            lines = re.findall(r"^[-+].*\w.*", run, re.MULTILINE)
            yield name, tuple(" ".join(line.split()) for line in lines)


def dropped(diffs: Mapping[str, str], resolved: Mapping[str, str]) -> Iterator[str]:
    """The changes of which most lines are gone. A line may have been moved or adapted."""
    wanted, made = Counter(_changes(diffs)), Counter(_changes(resolved))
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
