"""Patches in the form in which they are mailed: reading them, and committing their messages."""

from __future__ import annotations

import re
from pathlib import Path

from tooling.errors import UserError
from tooling.git import git
from tooling.patch import Patch, parse_diff
from tooling.process import decode

_COMMITTER = {"GIT_COMMITTER_NAME": "scripts/series", "GIT_COMMITTER_EMAIL": "series@invalid"}

_NAME = re.compile(r"(?:v(\d+)-)?(\d{4})-.*")
_HEADERS = ("From", "Date", "Subject")
_TOTAL = re.compile(r"^Subject: \[[^]]* \d+/(\d+)\]", re.MULTILINE)
# What follows the diff. A removed line can look like the start of a signature.
_FOOTER = re.compile(
    r"^(\nbase-commit: |-- \n(?![-+ @\\]|diff --git |\Z)).*", re.MULTILINE | re.DOTALL
)


def read_mailed(directory: Path) -> tuple[int, list[Patch]]:
    """The version and the patches of a series that "git format-patch" wrote."""
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory")
    found = []
    for path in sorted(directory.glob("*.patch")):
        match = _NAME.fullmatch(path.name)
        if not match:
            raise UserError(f"{path} is not named like v1-0001-Subject.patch")
        if number := int(match[2]):  # 0000 is a cover letter
            found.append((int(match[1] or 1), number, _read_mail(path)))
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


def commit_index(repository: Path, patch: Patch, *parents: str) -> str:
    """Make a commit of the index, with the author and message of a patch; return its id."""
    body, rest = (repository / ".git" / name for name in ("mail-body", "mail-rest"))
    output = git(repository, "mailinfo", body, rest, stdin=patch.message)
    header = dict(re.findall(r"^(\w+): (.*)", output, re.MULTILINE))
    if not header.keys() >= {"Author", "Email", "Date", "Subject"}:
        raise UserError(f"{patch.name} lacks a From, Date or Subject line")
    author = {
        "GIT_AUTHOR_NAME": header["Author"],
        "GIT_AUTHOR_EMAIL": header["Email"],
        "GIT_AUTHOR_DATE": header["Date"],
        "GIT_COMMITTER_DATE": header["Date"],
    }
    message = f"{header['Subject']}\n\n{decode(body.read_bytes())}".rstrip("\n") + "\n"
    tree = git(repository, "write-tree").strip()
    options = [word for parent in parents for word in ("-p", parent)]
    env = author | _COMMITTER
    return git(repository, "commit-tree", *options, tree, stdin=message, env=env).strip()


def _read_mail(path: Path) -> Patch:
    text = decode(path.read_bytes())
    if text.partition("\n")[0].endswith("\r"):  # as some mail programs save attachments
        text = text.replace("\r\n", "\n")
    message, _, rest = text.partition("\n---\n")
    diff = _FOOTER.sub("", rest)
    files = parse_diff(diff, str(path))
    if not files:
        raise UserError(f"{path} is not a patch: it holds no diff")
    if not all(re.search(rf"^{name}: ", message, re.MULTILINE) for name in _HEADERS):
        raise UserError(f"{path} lacks a From, Date or Subject line")
    try:
        # Unlike parse_diff, git notices a hunk that was cut short.
        git(path.parent, "apply", "--numstat", stdin=diff)
    except UserError as error:
        raise UserError(f"{path} is damaged: a hunk is not as long as its header says") from error
    return Patch(path.name, message + "\n", files)
