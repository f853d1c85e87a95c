"""Writing what is mailed to pgsql-hackers. Nothing is sent."""

from __future__ import annotations

import argparse
import json
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import cover_letter, source
from tooling.checkout import Checkout
from tooling.contents import parts_of_form
from tooling.cover_letter import BLANK
from tooling.errors import UserError, warn
from tooling.git import git
from tooling.layout import PATCHES_MASTER
from tooling.mail import range_diff, read_mailed
from tooling.patch import read_series
from tooling.process import capture, encode
from tooling.rebase import BASE, DONE, RERERE_CACHE, Conflict, Rebase

_OUTPUT = "mail"
_RESOLUTIONS = "mail/resolutions"
# In a scratch repository that is kept after a conflict.
_REQUEST = ".git/request.json"

_TESTS = ("src/test", "contrib/*/t/*", "contrib/*/sql/*", "contrib/*/expected/*")
_DOCS = ("doc", "src/backend/*/README")
_DIFFSTAT = {"code": [f":!{path}" for path in _TESTS + _DOCS], "tests": _TESTS, "docs": _DOCS}


@dataclass(frozen=True)
class _Request:
    """What a run needs to know after a conflict. The paths are absolute."""

    version: int
    count: int
    letter: str
    sender: str | None
    origin: str | None
    output: str
    previous: str | None


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f'"{text}" is not {expected}')
        return text

    return parse


def add_arguments(command: argparse.ArgumentParser) -> None:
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
    source.add_option(command, "18, if a merge needs it (default: download it)")
    add("--continue", action="store_true", help="after a conflict; DIR is the repository it left")
    add("--allow-dropped", action="store_true", help="with --continue: accept a lost hunk")


def submit(project: Path, args: argparse.Namespace) -> None:
    """Rebase the series onto a checkout of master, and write what is mailed."""
    given = {name for name, value in vars(args).items() if value}
    if "continue" not in given:
        if args.allow_dropped:
            raise UserError("--allow-dropped needs --continue")
        _start(project, args.directory.resolve(), args)
    elif extra := given - {"command", "directory", "continue", "allow_dropped"}:
        flag = min(extra).replace("_", "-")
        raise UserError(f"--continue keeps the options of the first run; omit --{flag}")
    else:
        _resume(project, args.directory.resolve(), args.allow_dropped)


def _start(project: Path, path: Path, args: argparse.Namespace) -> None:
    series, version = read_series(project / PATCHES_MASTER), int(args.version or 1)
    parts = parts_of_form(project, PATCHES_MASTER, args.through)
    if args.through and args.through.lower() != list(parts)[-1].lower():
        raise UserError(f"the part {args.through} is for 18 alone, and is never mailed")
    name = f"{args.through.lower()}-v{version}" if args.through else f"v{version}"
    output = (args.output or project / _OUTPUT / name).resolve()
    kept = Path(f"{output}.rebase")
    checkout = Checkout(path, "HEAD" if args.base is None else args.base)
    checkout.require_unpatched(series)
    if checkout.contains(output):
        raise UserError(f"{output} is inside the checkout; name another directory with --output")
    if kept.exists():
        raise UserError(
            f"{kept} is left from a conflict; delete it to start again, or go on with",
            [_continue_command(kept)],
        )
    letter = cover_letter.fill(
        cover_letter.compose(project, args.through),
        BASE=checkout.commit,
        BENCHMARK=args.benchmark_url or _public_remote(project) or BLANK.format("--benchmark-url"),
        CHANGES=f"Changes since v{version - 1}:\n{BLANK.format('CHANGES')}" if version > 1 else "",
    )
    request = _Request(
        version=version,
        count=sum(map(len, parts.values())),
        letter=letter,
        sender=vars(args)["from"] or _identity(path),
        origin=args.source,
        output=str(output),
        previous=str(args.previous.resolve()) if args.previous else None,
    )
    _validate(request)

    print(f"Base: {checkout.describe()}", flush=True)
    if checkout.is_unpublished():
        advice = "others may not have it; consider --base origin/master"
        warn(f"the base is on no remote branch, so {advice}")
    with TemporaryDirectory() as scratch:
        repository = Path(scratch) / "rebase"
        Rebase.create(repository, checkout, project)
        (repository / _REQUEST).write_text(json.dumps(asdict(request)))
        if (project / _RESOLUTIONS).exists():
            shutil.copytree(project / _RESOLUTIONS, repository / RERERE_CACHE)
        _finish(request, repository, kept)


def _resume(project: Path, path: Path, allow_dropped: bool) -> None:
    """Go on in the scratch repository that a conflict left, and remove it when done."""
    if not (path / _REQUEST).is_file():
        raise UserError(
            f"{path} was not left by a conflict; with --continue, give the directory "
            "that the report of the conflict named"
        )
    request = _Request(**json.loads((path / _REQUEST).read_text()))
    _validate(request)
    print(f"Base: {git(path, 'rev-parse', BASE)}", end="", flush=True)
    _finish(request, path, path, allow_dropped)
    shutil.copytree(path / RERERE_CACHE, project / _RESOLUTIONS, dirs_exist_ok=True)
    shutil.rmtree(path)
    print(f"{_RESOLUTIONS}/ keeps the resolution for later; {PATCHES_MASTER}/ is as it was.")


def _identity(checkout: Path) -> str | None:
    """Who the user is to git, with their own configuration."""
    with suppress(UserError):
        command = ["git", "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]
        return capture(command, cwd=checkout).rpartition(">")[0] + ">"
    warn("git does not know who you are, so the patches keep their placeholder; give --from")
    return None


def _public_remote(project: Path) -> str | None:
    """Where the project was cloned from, less any password, unless that is a path or ssh."""
    with suppress(UserError):
        url = git(project, "ls-remote", "--get-url").strip()
        if match := re.match(r"(https?://|git://)(?:[^/]*@)?([^?]+)", url):
            return match[1] + match[2]
    return None


def _validate(request: _Request) -> None:
    """Find, before the rebase, what would keep the mail from being written after it."""
    output = Path(request.output)
    if not (nearest := next(p for p in (output, *output.parents) if p.exists())).is_dir():
        raise UserError(f"{nearest} is not a directory")
    if output.exists() and any(output.iterdir()):
        raise UserError(f"{output} is not empty; earlier output is never overwritten")
    if request.previous is not None:
        try:
            version, _ = read_mailed(Path(request.previous))
        except UserError as error:
            raise UserError(f"--previous: {error}") from error
        if version >= request.version:
            raise UserError(
                f"--previous: {request.previous} holds v{version}, which does not come before "
                f"v{request.version}; give --version {version + 1}"
            )


def _finish(request: _Request, repository: Path, kept: Path, allow_dropped: bool = False) -> None:
    """Rebase and write the mail. After a conflict, the repository is at `kept`."""
    rebase = Rebase(repository, request.count, request.origin, request.sender)
    try:
        rebase.proceed(allow_dropped)
    except Conflict as conflict:
        if repository != kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(repository, kept)
        raise UserError(
            f"{conflict}\nThe earlier patches, and the rest of this one, are applied in\n  {kept}\n"
            'There, resolve the conflicts and "git add" the files, as in any merge. Then run\n'
            f"  {_continue_command(kept)}\nTo give up, delete that directory."
        ) from conflict

    prefix, letter = f"v{request.version}", _letter(request, rebase)
    with TemporaryDirectory() as scratch:
        options = ["--numbered", "--no-renames", "--no-signature", "--zero-commit"]
        rebase.git("format-patch", *options, f"-{prefix}", f"--base={BASE}", "-o", scratch, BASE)
        # Neither of these may match *.patch: "git am" stops on a mail without a diff.
        Path(scratch, f"{prefix}-0000-cover-letter.txt").write_bytes(encode(letter))
        if request.previous is not None:
            (version, old), (_, new) = map(read_mailed, map(Path, (request.previous, scratch)))
            comparison = f"Range-diff against v{version}:\n{range_diff(old, new)}"
            Path(scratch, f"{prefix}-range-diff.txt").write_bytes(encode(comparison))
        Path(request.output).mkdir(parents=True, exist_ok=True)
        for path in sorted(Path(scratch).iterdir()):
            shutil.move(path, request.output)
            print(f"  {path.name}")
    print(f"Wrote {prefix} to {request.output}; nothing was sent.", flush=True)
    for blank in re.findall(r"\*\*\* .* HERE \*\*\*", letter):
        warn(f"the letter has a blank to fill in: {blank}")


def _letter(request: _Request, rebase: Rebase) -> str:
    """Mail 0 of the series, numbered as git numbers the others."""
    diffstat = [
        f"  {kind:6}{totals}"
        for kind, paths in _DIFFSTAT.items()
        if (totals := rebase.git("diff", "--shortstat", BASE, DONE, "--", *paths))
    ]
    text = cover_letter.fill(request.letter, DIFFSTAT="\n".join(diffstat))
    sender = f"From: {request.sender}\n" if request.sender else ""
    number = "0" * len(str(request.count))
    return f"{sender}Subject: [PATCH v{request.version} {number}/{request.count}] {text}"


def _continue_command(kept: Path) -> str:
    return shlex.join([sys.argv[0], "submit", "--continue", str(kept)])
