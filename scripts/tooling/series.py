"""Move the series between the project's patches and a git work tree, and prepare its mail."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import exported, letter, source, submit
from tooling.contents import parts_of_form
from tooling.context import read_context
from tooling.errors import UserError, warn
from tooling.layout import LETTERS, PATCHES_18, PATCHES_MASTER, PROJECT, WORK_TREE
from tooling.packages import ensure_packages
from tooling.patch import Patch, read_patches, read_series
from tooling.worktree import WorkTree

# A bug fix begins a thread of its own, so it has no link yet.
_TRAILER = re.compile(r"^(Discussion|Backpatch-through): ", re.MULTILINE)


def apply(project: Path, args: argparse.Namespace) -> None:
    """Make or update a work tree, with a commit for each patch."""
    patches, path = read_patches(project / PATCHES_18), args.tree.resolve()
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if args.source:
            raise UserError(f"{path} exists; --source is only for a new work tree")
        _update(project, WorkTree(path), patches)
    else:
        ensure_packages(["git", "bzip2"])
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".fetch-") as scratch:
            staged = Path(scratch) / "tree"
            source.fetch(args.source, staged)
            WorkTree.create(staged).replace_commits(patches)
            staged.rename(path)
    print(f"{path} holds the series: {_count(patches)} after the tag base")


def export(project: Path, args: argparse.Namespace) -> None:
    """Write the work tree's commits as patches, and copy the files that they add."""
    tree = WorkTree(args.tree.resolve())
    series = tree.series(read_context(project))
    if not series:
        raise UserError(f'{tree.path} has no commits after the tag "base"')
    tree.verify(series)
    changed = exported.write(project, series)
    tree.mark_exported()
    print(*(f"  {name}" for name in changed), f"Exported {_count(series)}", sep="\n")
    if uncommitted := tree.uncommitted():
        warn(UserError("not committed, so not exported", uncommitted))


def check(project: Path, args: argparse.Namespace) -> None:
    """Fail unless the exported files agree with each other, and with any work tree."""
    ensure_packages(["git"])
    read_context(project)
    series = read_series(project / PATCHES_18)
    problems = [
        f"{patch.name} should be number {number:04}"
        for number, patch in enumerate(series, start=1)
        if not patch.name.startswith(f"{number:04}-")
    ]
    if bare := [p.name for p in series if not (p.only_18 or _TRAILER.search(p.message))]:
        raise UserError('these lack the trailer "Discussion:", or "Backpatch-through:"', bare)
    if problems := problems + exported.differences(project, series):
        raise UserError(f"the project disagrees with {PATCHES_18}", problems)
    if (project / LETTERS).exists():
        for part in parts_of_form(project, PATCHES_MASTER):
            letter.compose(project, part, benchmark="URL")

    if args.tree != WORK_TREE or WORK_TREE.exists():
        tree = WorkTree(args.tree.resolve())
        problems = exported.differences(project, tree.series(read_context(project)))
        if problems := problems + [f"{name} is not committed" for name in tree.uncommitted()]:
            raise UserError(f"the project disagrees with the work tree {tree.path}", problems)
    print(f"The series is consistent: {_count(series)}")


def _update(project: Path, tree: WorkTree, patches: Sequence[Patch]) -> None:
    if uncommitted := tree.uncommitted():
        raise UserError(f"{tree.path} has uncommitted changes", uncommitted)
    if tree.series(read_context(project)) == patches:
        tree.mark_exported()
    elif tree.is_exported():
        print(f"Replacing the commits up to {tree.head()}")
        tree.replace_commits(patches)
    else:
        raise UserError(
            f'{tree.path} has commits that are not exported; run "scripts/series export", '
            'or drop them with "git reset --hard base"'
        )


def _count(patches: Sequence[Patch]) -> str:
    return "1 patch" if len(patches) == 1 else f"{len(patches)} patches"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/series", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    runs = {run.__name__: run for run in (apply, export, check, submit.submit)}
    for name, run in runs.items():
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        if run is submit.submit:
            submit.add_arguments(command)
        else:
            add = command.add_argument
            add("--tree", type=Path, default=WORK_TREE, metavar="DIR", help="default: work/")
        if run is apply:
            source.add_option(command, "PostgreSQL 18, for a new work tree (default: download it)")
    args = parser.parse_args()
    runs[args.command](PROJECT, args)
