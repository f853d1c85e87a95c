"""Getting a pristine PostgreSQL tree out of whatever --source names."""

from __future__ import annotations

import argparse
import re
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tooling.download import default_tarball
from tooling.errors import UserError
from tooling.process import capture, run

_GIT_URL = re.compile(r"(https?|git|ssh|file)://.+|[\w.-]+@[\w.-]+:.+")
_TARBALL_NAME = re.compile(r".*\.(tar(\.\w+)?|tgz)")
_PROJECT = re.compile(r"project\('postgresql',.*?\bversion: '((\d+)[^']*)'", re.DOTALL)


class Version(NamedTuple):
    text: str
    major: int


def parse_version(meson_build: str, origin: Path | str) -> Version:
    """Read the version from the text of PostgreSQL's top meson.build."""
    match = _PROJECT.search(meson_build)
    if not match:
        raise UserError(f"{origin} is not a source tree of PostgreSQL 18 or later")
    if int(match[2]) < 18:
        raise UserError(f"{origin} is PostgreSQL {match[1]}; the series needs 18 or later")
    return Version(match[1], int(match[2]))


def tree_version(tree: Path, origin: str | None = None) -> Version:
    """The version of a source tree; `origin` stands for it in errors."""
    top = tree / "meson.build"
    return parse_version(top.read_text() if top.is_file() else "", origin or tree)


def add_option(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--source", type=_validate, metavar="DIR|TARBALL|GIT-URL", help=purpose)


def _validate(source: str) -> str:
    """Check a --source value without fetching it; return it as an absolute path or a URL."""
    path = Path(source).resolve()
    if _GIT_URL.fullmatch(source):
        if _TARBALL_NAME.fullmatch(source):
            raise UserError(f"{source} is not a git URL; download the tarball and give its path")
        return source
    if not source or not path.exists():
        raise UserError(f'source "{source}" does not exist, and is not a git URL')
    if path.is_dir():
        tree_version(path)
    elif not tarfile.is_tarfile(path):
        raise UserError(f"{source} is not a tarball")
    return str(path)


def fetch(source: str | None, destination: Path) -> None:
    """Create `destination` from a validated source, or from the default one if None."""
    source = source or str(default_tarball())
    print(f"Taking PostgreSQL from {source}", flush=True)
    with TemporaryDirectory(dir=destination.parent, prefix=".fetch-") as scratch:
        tree = Path(scratch) / "tree"
        if _GIT_URL.fullmatch(source):
            # With the user's git configuration, for its proxies and credentials.
            run(["git", "clone", "--quiet", "--depth=1", "--", source, tree])
            shutil.rmtree(tree / ".git")
        elif Path(source, ".git").exists():
            listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
            copy_files(Path(source), capture(listing, cwd=source).split("\0"), tree)
        elif Path(source).is_dir():
            copy_files(Path(source), files(Path(source)), tree)
        else:
            tree.mkdir()
            run(["tar", "-xf", source, "--strip-components=1", "--no-same-owner"], cwd=tree)
        tree_version(tree, source)
        tree.rename(destination)


def files(tree: Path) -> list[str]:
    return [str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file()]


def copy_files(tree: Path, names: Iterable[str], destination: Path) -> None:
    """Copy those of the files that a tree has, as new ones that everyone can read."""
    destination.mkdir(exist_ok=True)
    for name in (name for name in names if (tree / name).is_file()):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, destination / name)
        (destination / name).chmod(0o755 if (tree / name).stat().st_mode & 0o100 else 0o644)
