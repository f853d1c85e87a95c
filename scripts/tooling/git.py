"""Running git so that the user's configuration cannot change the result."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tooling.errors import UserError
from tooling.process import capture, encode

BASE = "refs/tags/base"

_ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "scripts/series"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "series@invalid"),
}

# A repository's own configuration is still read; these override what matters in it.
_SETTINGS = (
    "apply.whitespace=nowarn",
    f"core.attributesFile={os.devnull}",
    "core.quotePath=false",
    "diff.indentHeuristic=true",
    "diff.suppressBlankEmpty=false",
    "format.subjectPrefix=PATCH",
    "gc.auto=0",
    "maintenance.auto=false",
)

# Set inside git hooks, where they would send every command to the project's repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_DIFF_OPTS")


def git(
    tree: Path, *arguments: str | Path, stdin: str = "", env: Mapping[str, str] | None = None
) -> str:
    """Run git in a directory, ignoring any repository that encloses it; return the output."""
    for name in _REDIRECTIONS:
        os.environ.pop(name, None)
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    env = {**_ISOLATION, "GIT_CEILING_DIRECTORIES": str(tree.resolve().parent), **(env or {})}
    try:
        return capture(["git", *settings, *arguments], cwd=tree, env=env, input=encode(stdin))
    except UserError as error:
        # The settings would bury the command and git's own words.
        raise UserError(str(error).replace(" ".join(settings) + " ", "", 1)) from error


def create_repository(path: Path, message: str = "Base") -> None:
    """Commit all that a directory holds, as the tag "base" of a new repository."""
    path.mkdir(exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=series")
    git(path, "add", "--all", "--force")
    git(path, "commit", "--quiet", "--allow-empty", "-m", message)
    git(path, "update-ref", BASE, "HEAD")


@contextmanager
def failure(title: str) -> Iterator[None]:
    """Reduce a failure of git to a title and git's reasons."""
    try:
        yield
    except UserError as error:
        reasons = re.findall(r"^(?:error|fatal): (.*)", str(error), re.MULTILINE)
        raise UserError(title, reasons or [str(error)]) from error
