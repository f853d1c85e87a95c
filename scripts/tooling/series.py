"""Move the series between the project's patches and a git work tree, and prepare its mail."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tooling import cover_letter, exported, source
from tooling.contents import read_parts
from tooling.context import read_context
from tooling.errors import UserError, warn
from tooling.layout import PATCHES_18, PROJECT, WORK_TREE
from tooling.packages import ensure_packages
from tooling.patch import read_patches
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
    series = tree.series(read_context(project))
    if not series:
        raise UserError(f'{path} has no commits after the tag "base"')
    tree.verify(series)
    changed = exported.write(project, series)
    tree.mark_exported()
    print(*(f"  {name}" for name in changed), f"Exported {_count(series)}", sep="\n")
    if uncommitted := tree.uncommitted():
        warn(UserError("not committed, so not exported", uncommitted))


def check(project: Path, path: Path | None = None) -> None:
    """Fail unless the exported files agree with each other, and with any work tree."""
    ensure_packages(["git"])
    read_context(project)
    series = read_patches(project / PATCHES_18)
    if not series:
        raise UserError(f"{PATCHES_18} holds no patches")
    problems = [
        f"{patch.name} should be number {number:04}"
        for number, patch in enumerate(series, start=1)
        if not patch.name.startswith(f"{number:04}-")
    ]
    if unlinked := [patch.name for patch in series if "\nDiscussion: " not in patch.message]:
        raise UserError('these messages lack the trailer "Discussion:"', unlinked)
    if problems := problems + exported.differences(project, series):
        raise UserError(f"the project disagrees with {PATCHES_18}", problems)
    if (project / cover_letter.COVER_LETTER).exists():
        for through in read_parts(project, series):
            cover_letter.compose(project, series, through)

    if path or WORK_TREE.exists():
        tree = WorkTree((path or WORK_TREE).resolve())
        problems = exported.differences(project, tree.series(read_context(project)))
        if problems := problems + [f"{name} is not committed" for name in tree.uncommitted()]:
            raise UserError(f"the project disagrees with the work tree {tree.path}", problems)
    print(f"The series is consistent: {_count(series)}")


def _update(project: Path, tree: WorkTree, patches: Sequence[Path]) -> None:
    if uncommitted := tree.uncommitted():
        raise UserError(f"{tree.path} has uncommitted changes", uncommitted)
    if tree.series(read_context(project)) == read_patches(project / PATCHES_18):
        tree.mark_exported()
    elif tree.is_exported():
        print(f"Replacing the commits up to {tree.head()}")
        tree.replace_commits(patches)
    else:
        raise UserError(
            f'{tree.path} has commits that are not exported; run "scripts/series export", '
            'or drop them with "git reset --hard base"'
        )


def _count(patches: Sequence[object]) -> str:
    return "1 patch" if len(patches) == 1 else f"{len(patches)} patches"


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f'"{text}" is not {expected}')
        return text

    return parse


def _add_submit_arguments(command: argparse.ArgumentParser) -> None:
    number = _matching(r"0*[1-9][0-9]{,3}", "a whole number from 1 to 9999")
    sender = _matching(r"[^<>\n]+ <[^<>\s]+@[^<>\s]+>", 'of the form "NAME <ADDRESS>"')
    url = _matching(r"\w+://\S+", "a URL")
    add = command.add_argument
    add("directory", type=Path, metavar="DIR", help="a git checkout of master; it is only read")
    add("--through", metavar="PART", help="the last part to post (default: all of the series)")
    add("-v", "--version", type=number, metavar="N", help="of the series (default: 1)")
    add("-o", "--output", type=Path, metavar="DIR", help="new or empty (default: mail/[PART-]vN/)")
    add("--base", metavar="REVISION", help="the commit to rebase onto (default: HEAD)")
    add("--previous", type=Path, metavar="DIR", help="the patches mailed before, for a range-diff")
    add("--from", type=sender, metavar="'NAME <ADDRESS>'", help="default: your git identity")
    add("--benchmark-url", type=url, metavar="URL", help="default: this clone's origin")
    add("--source", metavar=source.METAVAR, help="18, if a merge needs it (default: download it)")
    add("--continue", action="store_true", help="after a conflict; DIR is the repository it left")
    add("--allow-dropped", action="store_true", help="with --continue: accept a lost hunk")


def _submit(options: dict[str, Any]) -> None:
    directory, allow_dropped = options.pop("directory").resolve(), options.pop("allow_dropped")
    resuming = options.pop("continue")
    given = {name: value for name, value in options.items() if value is not None}
    if resuming and given:
        flag = min(given).replace("_", "-")
        raise UserError(f"--continue keeps the options of the first run; omit --{flag}")
    if resuming:
        resume(PROJECT, directory, allow_dropped)
    elif allow_dropped:
        raise UserError("--allow-dropped needs --continue")
    else:
        sender, origin = given.pop("from", None), given.pop("source", None)
        version = int(given.pop("version", 1))
        submit(PROJECT, directory, version=version, sender=sender, origin=origin, **given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/series", description=__doc__)
    add = parser.add_subparsers(dest="command", required=True).add_parser
    commands = {
        function.__name__: add(
            function.__name__, help=function.__doc__, description=function.__doc__
        )
        for function in (apply, export, check, submit)
    }
    for name in ("apply", "export", "check"):
        commands[name].add_argument("--tree", type=Path, metavar="DIR", help="default: work/")
    purpose = "PostgreSQL 18, for a new work tree (default: download it)"
    commands["apply"].add_argument("--source", metavar=source.METAVAR, help=purpose)
    _add_submit_arguments(commands["submit"])
    return parser


def main() -> None:
    args = _parser().parse_args()
    if args.command == "apply":
        apply(PROJECT, (args.tree or WORK_TREE).resolve(), args.source)
    elif args.command == "export":
        export(PROJECT, (args.tree or WORK_TREE).resolve())
    elif args.command == "check":
        check(PROJECT, args.tree)
    else:
        _submit({name: value for name, value in vars(args).items() if name != "command"})
