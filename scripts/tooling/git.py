"""Running git so that the user's configuration cannot change the result."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tooling.errors import UserError
from tooling.process import capture, encode

_ISOLATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}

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
    environment = {
        **_ISOLATION,
        "GIT_CEILING_DIRECTORIES": str(tree.resolve().parent),
        "GIT_OPTIONAL_LOCKS": "0",
        **(env or {}),
    }
    try:
        return capture(
            ["git", *settings, *arguments], cwd=tree, env=environment, input=encode(stdin)
        )
    except UserError as error:
        # The settings would bury the command and git's own words.
        raise UserError(str(error).replace(" ".join(settings) + " ", "", 1)) from error


def apply_failure(patch: Path, target: str, error: UserError) -> UserError:
    """Reduce a failure of "git am" or "git apply" to the patch and git's reasons."""
    reasons = re.findall(r"^(?:error|fatal): (.*)", str(error), re.MULTILINE)
    return UserError("\n  ".join([f"{patch.name} does not apply to {target}:", *reasons]))
