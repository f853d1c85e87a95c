"""Move the series between the project's patches and a git work tree, and prepare its mail."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import exported, source
from tooling.context import read_context
from tooling.cover_letter import COVER_LETTER, read_cover_letter
from tooling.errors import UserError, report_errors
from tooling.layout import CONTEXT_FILE, PATCHES_18, PROJECT, WORK_TREE
from tooling.packages import ensure_packages
from tooling.patch import Patch, read_patches
from tooling.submit import resume, submit
from tooling.worktree import WorkTree


def apply(project: Path, path: Path, origin: str | None) -> None:
    """Make or update a work tree, with a commit for each patch."""
    patches = sorted((project / PATCHES_18).glob("*.patch"))
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if origin is not None:
            raise UserError(f"{path} exists; --source is only for a new work tree")
        _update(project, WorkTree(path), patches)
    else:
        origin = None if origin is None else source.validate(origin)
        ensure_packages(["git", "bzip2"])
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".fetch-") as scratch:
            staged = Path(scratch) / "tree"
            source.fetch(origin, staged)
            WorkTree.create(staged).replace_commits(patches)
            staged.rename(path)
    print(f"{path} holds the series: {_count(patches)} after the tag base")


def export(project: Path, path: Path) -> None:
    """Write the work tree's commits as patches, and copy the files that they add."""
    tree = WorkTree(path)
    series = _commits(project, tree)
    if not series:
        raise UserError(f'{path} has no commits after the tag "base"')
    tree.verify(series)
    changed = exported.write(project, series)
    tree.mark_exported()
    print(*(f"  {name}" for name in changed), f"Exported {_count(series)}", sep="\n")
    if uncommitted := tree.uncommitted():
        print(_listing("warning: not committed, so not exported", uncommitted), file=sys.stderr)


def check(project: Path, path: Path | None) -> None:
    """Fail unless the exported files agree with each other, and with the work tree if given."""
    read_context(project / CONTEXT_FILE)
    series = read_patches(project / PATCHES_18)
    if not series:
        raise UserError(f"{PATCHES_18} holds no patches")
    problems = [
        f"{patch.name} should be number {number:04}"
        for number, patch in enumerate(series, start=1)
        if not patch.name.startswith(f"{number:04}-")
    ]
    if problems := problems + exported.differences(project, series):
        raise UserError(_listing(f"the project disagrees with {PATCHES_18}", problems))
    if (project / COVER_LETTER).exists():
        read_cover_letter(project, len(series))

    if path is not None:
        tree = WorkTree(path)
        problems = exported.differences(project, _commits(project, tree))
        if problems := problems + [f"{name} is not committed" for name in tree.uncommitted()]:
            raise UserError(_listing(f"the project disagrees with the work tree {path}", problems))
    print(f"The series is consistent: {_count(series)}")


def existing_work_tree() -> Path | None:
    """The default work tree, if there is one."""
    return WORK_TREE.resolve() if WORK_TREE.exists() else None


def _update(project: Path, tree: WorkTree, patches: Sequence[Path]) -> None:
    if uncommitted := tree.uncommitted():
        raise UserError(_listing(f"{tree.path} has uncommitted changes", uncommitted))
    if _commits(project, tree) == read_patches(project / PATCHES_18):
        tree.mark_exported()
    elif tree.is_exported():
        print(f"Replacing the commits up to {tree.head()}")
        tree.replace_commits(patches)
    else:
        raise UserError(
            f'{tree.path} has commits that are not exported; run "scripts/series export", '
            'or drop them with "git reset --hard base"'
        )


def _commits(project: Path, tree: WorkTree) -> list[Patch]:
    return tree.series(read_context(project / CONTEXT_FILE))


def _count(patches: Sequence[object]) -> str:
    return "1 patch" if len(patches) == 1 else f"{len(patches)} patches"


def _listing(title: str, items: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *items])


def _version(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 9999):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 1 to 9999')
    return int(text)


def _add_submit_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("directory", type=Path, metavar="DIR", help="a git checkout of master; it is only read")
    add("-v", "--version", type=_version, metavar="N", help="of the series (default: 1)")
    add("-o", "--output", type=Path, metavar="DIR", help="new or empty (default: mail/vN/)")
    add("--base", metavar="REVISION", help="the commit to rebase onto (default: HEAD)")
    add("--previous", type=Path, metavar="DIR", help="the patches mailed before, for a range-diff")
    add(
        "--continue",
        dest="resume",
        action="store_true",
        help="go on after a conflict; DIR is then the scratch repository that was kept",
    )


def _submit(args: argparse.Namespace) -> None:
    names = ("version", "output", "base", "previous")
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    if not args.resume:
        submit(PROJECT, args.directory.resolve(), **options)
    elif options:
        raise UserError(f"--continue keeps the options of the first run; omit --{min(options)}")
    else:
        resume(PROJECT, args.directory.resolve())


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="scripts/series", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for function in (apply, export, check):
        summary = function.__doc__
        command = commands.add_parser(function.__name__, help=summary, description=summary)
        command.add_argument("--tree", type=Path, metavar="DIR", help="default: work/")
        if function is apply:
            command.add_argument(
                "--source",
                metavar="DIR|TARBALL|GIT-URL",
                help="PostgreSQL 18, for a new work tree (default: download it)",
            )
    summary = submit.__doc__
    _add_submit_arguments(commands.add_parser("submit", help=summary, description=summary))
    args = parser.parse_args(argv)

    def command_body() -> int:
        if args.command == "submit":
            _submit(args)
            return 0
        tree = (args.tree or WORK_TREE).resolve()
        if args.command == "apply":
            apply(PROJECT, tree, args.source)
        elif args.command == "export":
            export(PROJECT, tree)
        else:
            check(PROJECT, tree if args.tree else existing_work_tree())
        return 0

    return report_errors(parser.prog, command_body)
