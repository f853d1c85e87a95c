"""A range-diff of two mailed versions that needs neither version's base.

"git range-diff" wants commits. But the earlier base is not in a shallow clone,
and the earlier patches often do not apply to the new one. So each patch becomes
a commit whose parent holds only the lines that the patch shows. Those parents
are made merges, which range-diff skips.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.git import git
from tooling.mail import commit_index
from tooling.patch import FileDiff, Patch


def range_diff(old: Sequence[Patch], new: Sequence[Patch]) -> str:
    with TemporaryDirectory() as scratch:
        repository = Path(scratch)
        git(repository, "init", "--quiet", "--template=")
        ranges = [_commit_series(repository, series) for series in (old, new)]
        # The default of 60 shows a patch that was much reworked as one dropped and one added.
        return git(repository, "range-diff", "--no-color", "--creation-factor=100", *ranges)


def _commit_series(repository: Path, series: Sequence[Patch]) -> str:
    """Make the commits, and return their range."""
    commits: list[str] = []
    for patch in series:
        _stage_excerpts(repository, patch, after=False)
        commits.append(commit_index(repository, patch, *commits[-1:], *commits[:1]))
        _stage_excerpts(repository, patch, after=True)
        commits.append(commit_index(repository, patch, commits[-1]))
    return f"{commits[0]}..{commits[-1]}"


def _stage_excerpts(repository: Path, patch: Patch, *, after: bool) -> None:
    """Make the index hold what a patch shows of its files, before or after it."""
    entries = []
    for diff in patch.files:
        if diff.field("deleted file mode" if after else "new file mode"):
            continue
        mode = diff.field("new file mode") or diff.field("new mode" if after else "old mode")
        blob = git(repository, "hash-object", "-w", "--stdin", stdin=_excerpt(diff, after=after))
        entries.append(f"{mode or '100644'} {blob.strip()}\t{diff.path}\n")
    git(repository, "read-tree", "--empty")
    git(repository, "update-index", "--index-info", stdin="".join(entries))


def _excerpt(diff: FileDiff, *, after: bool) -> str:
    lines = []
    for hunk in diff.hunks:
        if hunk.offset:
            # Git finds the same heading again, and the extra line keeps the hunks apart.
            lines.append(hunk.heading + "\n")
        lines += hunk.new if after else hunk.old
    return "".join(lines)
