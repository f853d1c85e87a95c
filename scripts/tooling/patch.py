"""A patch: a mail, and a diff for each file. Git checks, applies and counts the diffs."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from email import message_from_string
from email.header import decode_header, make_header
from pathlib import Path

from tooling.errors import UserError
from tooling.git import failure, git
from tooling.process import decode

_FILE_START = re.compile(r"diff --git a/(.+) b/\1\n")
_BRANCH = re.compile(r"^Branch: *(.*?) *$", re.MULTILINE | re.IGNORECASE)
_NO_REPOSITORY = Path("/")


@dataclass(frozen=True)
class Patch:
    """One commit. `name` is its file name; `message` is the mail up to the diffstat."""

    name: str
    message: str
    diffs: dict[str, str]

    @property
    def subject(self) -> str:
        header = make_header(decode_header(message_from_string(self.message)["Subject"]))
        return str(header).replace("\n", "").removeprefix("[PATCH] ")

    @property
    def only_18(self) -> bool:
        """Has it the trailer "Branch: 18", which keeps it out of master's series and the mail?"""
        branches = _BRANCH.findall(self.message.rpartition("\n\n")[2])
        if branches not in ([], ["18"]) or len(branches) < len(_BRANCH.findall(self.message)):
            raise UserError(f'{self.name}: "Branch:" must say 18, once, in the last paragraph')
        return bool(branches)

    @property
    def added(self) -> list[str]:
        return [path for path, diff in self.diffs.items() if "\nnew file mode " in diff]

    def render(self) -> str:
        diff = "".join(self.diffs.values())
        return f"{self.message}---\n{git(_NO_REPOSITORY, 'apply', '--stat', stdin=diff)}\n{diff}"


def read_patches(directory: Path) -> list[Patch]:
    return [read_patch(path) for path in sorted(directory.glob("*.patch"))]


def read_series(directory: Path) -> list[Patch]:
    if not (series := read_patches(directory)):
        raise UserError(f"{directory} holds no patches")
    return series


def read_patch(path: Path) -> Patch:
    if not path.exists():
        raise UserError(f"{path} is a link to a missing file")
    message, _, rest = decode(path.read_bytes()).partition("\n---\n")
    diffs = split_files(rest, str(path))
    if not diffs:
        raise UserError(f"{path} is not a patch: it holds no diff")
    with failure(f"{path} is damaged"):
        git(_NO_REPOSITORY, "apply", "--numstat", stdin="".join(diffs.values()))
    return Patch(path.name, message + "\n", diffs)


def apply_patches(series: Iterable[Patch], tree: Path, paths: Container[str], target: str) -> None:
    """Make the changes to some paths in a directory. `target` names it in errors."""
    for patch in series:
        if diff := "".join(text for path, text in patch.diffs.items() if path in paths):
            with failure(f"{patch.name} does not apply to {target}"):
                git(tree, "apply", stdin=diff)


def commit_patches(
    tree: Path, series: Iterable[Patch], target: str, *options: str, author: str = ""
) -> None:
    """Commit each patch with "git am" and its options. `target` names the tree in errors."""
    for patch in series:
        with failure(f"{patch.name} does not apply to {target}"):
            git(tree, "am", "--committer-date-is-author-date", *options, stdin=patch.render())
        if author:
            git(tree, "commit", "--amend", "--no-edit", "--cleanup=verbatim", f"--author={author}")


def touched(series: Iterable[Patch]) -> list[str]:
    return sorted({path for patch in series for path in patch.diffs})


def split_files(text: str, origin: str) -> dict[str, str]:
    """Split a git diff without renames by path. `origin` names it in errors."""
    diffs = {}
    for diff in re.split(r"^(?=diff --git )", text, flags=re.MULTILINE)[1:]:
        if not (match := _FILE_START.match(diff)):
            raise UserError(f"{origin}: unsupported file name or rename: {diff.splitlines()[0]}")
        diffs[match[1]] = diff
    return diffs


def split_hunks(diff: str) -> list[str]:
    """A file's header, and then its hunks."""
    return re.split(r"^(?=@@ )", diff, flags=re.MULTILINE)


def old_lines(hunk: str) -> range:
    """The numbers of a hunk's lines in the file before the change."""
    start, length = re.findall(r"@@ -(\d+),?(\d*)", hunk)[0]
    return range(int(start), int(start) + int(length or 1))


def side(hunk: str, signs: str) -> str:
    """The text of the lines that start with one of the signs."""
    lines = re.findall(r"^(.)(.*\n)(\\ No newline)?", hunk, re.MULTILINE)
    return "".join(text[:-1] if cut else text for sign, text, cut in lines if sign in signs)


def is_ambiguous(hunk: str, text: str) -> bool:
    """Does the hunk fit in several places? Git would silently take the nearest."""
    old, text = "\n" + side(hunk, " -"), "\n" + text
    return text.find(old) != text.rfind(old)
