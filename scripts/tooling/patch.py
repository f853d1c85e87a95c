"""A patch as data: parsing and printing the mails in patches/."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tooling.errors import UserError
from tooling.process import decode

_FILE_START = re.compile(r"diff --git a/(.+) b/\1\n")
_HUNK_START = re.compile(r"@@ -(\d+)(?:,\d+)? \+\d+(?:,\d+)? @@ ?(.*)\n")
_NO_NEWLINE = "\\ No newline at end of file\n"
_GRAPH_WIDTH = 20


def split_lines(text: str) -> list[str]:
    """Split at newlines alone, as git does; str.splitlines also splits at form feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@dataclass(frozen=True)
class Hunk:
    """Lines that start with " ", "-" or "+", found `offset` lines into the old file."""

    offset: int
    heading: str
    lines: tuple[str, ...]

    def select(self, signs: str) -> list[str]:
        """The text of the lines that start with one of the signs."""
        return [line[1:] for line in self.lines if line[0] in signs]

    @property
    def old(self) -> list[str]:
        return self.select(" -")

    @property
    def new(self) -> list[str]:
        return self.select(" +")


@dataclass(frozen=True)
class FileDiff:
    """The changes to one file. `header` is the lines between "diff --git" and the hunks."""

    path: str
    header: tuple[str, ...]
    hunks: tuple[Hunk, ...]

    def field(self, name: str) -> str | None:
        """The value of a header line such as "new file mode"."""
        values = (line[len(name) :].strip() for line in self.header if line.startswith(name))
        return next(values, None)

    def count(self, sign: str) -> int:
        return sum(len(hunk.select(sign)) for hunk in self.hunks)

    def render(self) -> str:
        text = [f"diff --git a/{self.path} b/{self.path}\n", *self.header]
        growth = 0
        for hunk in self.hunks:
            old = _render_range(hunk.offset, len(hunk.old))
            new = _render_range(hunk.offset + growth, len(hunk.new))
            text.append(f"@@ -{old} +{new} @@ {hunk.heading}".rstrip(" ") + "\n")
            text += (
                line if line.endswith("\n") else f"{line}\n{_NO_NEWLINE}" for line in hunk.lines
            )
            growth += len(hunk.new) - len(hunk.old)
        return "".join(text)


@dataclass(frozen=True)
class Patch:
    """One commit. `name` is its file name; `message` is the mail up to the diffstat."""

    name: str
    message: str
    files: tuple[FileDiff, ...]

    def render(self) -> str:
        diffs = "".join(diff.render() for diff in self.files)
        return f"{self.message}---\n{_render_diffstat(self.files)}\n{diffs}"


def read_patches(directory: Path) -> list[Patch]:
    """Parse the patches of a directory, in order."""
    patches = []
    for path in sorted(directory.glob("*.patch")):
        if not path.exists():
            raise UserError(f"{path} is a link to a missing file")
        message, _, rest = decode(path.read_bytes()).partition("\n---\n")
        start = rest.find("diff --git ")
        if start < 0:
            raise UserError(f"{path} is not a patch: it holds no diff")
        patches.append(Patch(path.name, message + "\n", parse_diff(rest[start:], str(path))))
    return patches


def parse_diff(text: str, origin: str) -> tuple[FileDiff, ...]:
    """Parse a git diff without renames. `origin` names it in errors."""
    files = []
    for section in re.split(r"^(?=diff --git )", text, flags=re.MULTILINE)[1:]:
        head, *hunks = (split_lines(s) for s in re.split(r"^(?=@@ )", section, flags=re.MULTILINE))
        match = _FILE_START.fullmatch(head[0])
        if not match:
            raise UserError(f"{origin}: unsupported file name or rename: {head[0].strip()}")
        parsed = tuple(_parse_hunk(hunk, f"{origin}: {match[1]}") for hunk in hunks)
        files.append(FileDiff(match[1], tuple(head[1:]), parsed))
    return tuple(files)


def _parse_hunk(text: list[str], origin: str) -> Hunk:
    match = _HUNK_START.fullmatch(text[0])
    if not match:
        raise UserError(f"{origin}: damaged hunk header: {text[0].strip()}")
    lines: list[str] = []
    for line in text[1:]:
        if line == _NO_NEWLINE and lines:
            lines[-1] = lines[-1].removesuffix("\n")
        elif line[0] in " -+":
            lines.append(line)
        else:
            raise UserError(f"{origin}: damaged line in hunk {text[0].strip()}: {line!r}")
    has_old_lines = any(line[0] != "+" for line in lines)
    return Hunk(int(match[1]) - has_old_lines, match[2], tuple(lines))


def _render_range(offset: int, length: int) -> str:
    if length == 0:
        return f"{offset},0"
    return f"{offset + 1}" if length == 1 else f"{offset + 1},{length}"


def _render_diffstat(files: Iterable[FileDiff]) -> str:
    rows = [(diff.path, diff.count("+"), diff.count("-")) for diff in files]
    width = max(len(path) for path, _, _ in rows)
    largest = max(added + removed for _, added, removed in rows)

    def bar(sign: str, lines: int) -> str:
        return sign * -(-lines * _GRAPH_WIDTH // max(largest, _GRAPH_WIDTH))

    text = [
        f" {path:{width}} | {added + removed:{len(str(largest))}} "
        f"{bar('+', added)}{bar('-', removed)}".rstrip()
        for path, added, removed in rows
    ]
    totals = (
        (len(rows), "file", " changed"),
        (sum(row[1] for row in rows), "insertion", "(+)"),
        (sum(row[2] for row in rows), "deletion", "(-)"),
    )
    summary = (f"{n} {noun}{'' if n == 1 else 's'}{tail}" for n, noun, tail in totals if n)
    return "\n".join([*text, " " + ", ".join(summary), ""])
