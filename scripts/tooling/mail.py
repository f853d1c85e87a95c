"""Mailed patches, and commits of them that do without the tree that they were made on."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.errors import UserError
from tooling.git import failure, git
from tooling.patch import Patch, old_lines, read_patch, side, split_hunks
from tooling.process import encode

_NAME = re.compile(r"(?:v(\d+)-)?(\d{4})-.*")
_HEADERS = ("From", "Date", "Subject")
_TOTAL = re.compile(r"^Subject: \[[^]]* \d+/(\d+)\]", re.MULTILINE)


def read_mailed(directory: Path) -> tuple[int, list[Patch]]:
    """The version and the patches of a series that "git format-patch" wrote."""
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory")
    found = []
    for path in sorted(directory.glob("*.patch")):
        if not (match := _NAME.fullmatch(path.name)):
            raise UserError(f"{path} is not named like v1-0001-Subject.patch")
        if number := int(match[2]):  # 0000 is a cover letter
            patch = read_patch(path)
            if not all(re.search(rf"^{name}: ", patch.message, re.MULTILINE) for name in _HEADERS):
                raise UserError(f"{path} lacks a From, Date or Subject line")
            found.append((int(match[1] or 1), number, patch))
    if not found:
        raise UserError(f"{directory} holds no patches")
    versions, numbers, patches = zip(*found)
    if len(set(versions)) > 1:
        raise UserError(f"{directory} holds patches of more than one version")
    total = _TOTAL.search(patches[0].message)
    count = int(total[1]) if total else len(patches)
    if list(numbers) != list(range(1, count + 1)):
        raise UserError(f"{directory} does not hold each of the patches 1 to {count} once")
    return versions[0], list(patches)


def commit_onto(repository: Path, files: Mapping[str, str], patch: Patch, *parents: str) -> None:
    """Make HEAD^ a commit of just these files, and HEAD a commit of the patch."""
    git(repository, "init", "--quiet", "--template=")
    git(repository, "read-tree", "--empty")
    git(repository, "clean", "--force", "-dx")
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(encode(text))
    git(repository, "add", "--all", "--force")
    options = [word for parent in parents for word in ("-p", parent)]
    commit = git(repository, "commit-tree", *options, git(repository, "write-tree").strip())
    git(repository, "update-ref", "HEAD", commit.strip())
    with failure(f"{patch.name} does not apply to what it was made on"):
        git(repository, "am", stdin=patch.render())


def excerpt(diff: str) -> str:
    """What a diff shows of its file before the change."""
    # From a line above the hunk git finds the same heading again, and keeps the hunks apart.
    return "".join(
        (re.findall(r" @@ ?(.*\n)", hunk)[0] if old_lines(hunk).start > 1 else "")
        + side(hunk, " -")
        for hunk in split_hunks(diff)[1:]
    )


def range_diff(*versions: Sequence[Patch]) -> str:
    """Run "git range-diff", although a shallow clone lacks the earlier version's base.

    Each patch gets a parent of excerpts. Those are made merges, which range-diff skips.
    """
    with TemporaryDirectory() as scratch:
        repository, ranges = Path(scratch), []
        for series in versions:
            commits: list[str] = []
            for patch in series:
                old = {p: excerpt(diff) for p, diff in patch.diffs.items() if p not in patch.added}
                commit_onto(repository, old, patch, *commits[-1:], *commits[:1])
                commits += git(repository, "rev-parse", "HEAD^", "HEAD").split()
            ranges.append(f"{commits[0]}..{commits[-1]}")
        # The default of 60 shows a patch that was much reworked as one dropped and one added.
        return git(repository, "range-diff", "--no-color", "--creation-factor=100", *ranges)
