"""Writing what is mailed to pgsql-hackers. Nothing is sent.

All that a run needs after a conflict is in its scratch repository: the letter as the
branch's description, the options in the configuration, and finished files in .git/mail.
"""

from __future__ import annotations

import argparse
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import letter, rebase, source
from tooling.checkout import Checkout
from tooling.contents import FIX, parts_of_form
from tooling.errors import UserError, matching, warn
from tooling.git import BASE, create_repository, failure, git
from tooling.layout import PATCHES_18, PATCHES_MASTER
from tooling.patch import Patch, commit_patches, touched
from tooling.process import capture, decode, encode

_RESOLUTIONS, _RERERE_CACHE = "mail/resolutions", ".git/rr-cache"
_MAIL = ".git/mail"
_FORMAT_PATCH = ("format-patch", "--numbered", "--no-renames", "--no-signature", "--zero-commit")


def add_arguments(command: argparse.ArgumentParser) -> None:
    number = matching(r"0*[1-9][0-9]{,3}", "a whole number from 1 to 9999")
    sender = matching(r"[^<>\n]+ <[^<>\s]+@[^<>\s]+>", 'of the form "NAME <ADDRESS>"')
    url = matching(r"\w+://\S+", "a URL")
    add = command.add_argument
    add("directory", type=Path, metavar="DIR", help="a git checkout of master; it is only read")
    add("--through", metavar="PART", help="the last part to post (default: all of the series)")
    add("--without-fix", action="store_true", help=f"leave out the part {FIX}")
    add("-v", "--version", type=number, metavar="N", help="of the series (default: 1)")
    add("-o", "--output", type=Path, metavar="DIR", help="new or empty (default: mail/[PART-]vN/)")
    add("--base", metavar="REVISION", help="the commit to rebase onto (default: HEAD)")
    add("--previous", type=Path, metavar="DIR", help="the patches mailed before, for a range-diff")
    add("--from", type=sender, metavar="'NAME <ADDRESS>'", help="default: your git identity")
    add("--benchmark-url", type=url, metavar="URL", help="default: this clone's origin")
    source.add_option(command, f"18, for a merge or for {FIX}'s own mail (default: download it)")
    add("--continue", action="store_true", help="after a conflict; DIR is the repository it left")
    add("--allow-dropped", action="store_true", help="with --continue: accept a lost hunk")


def submit(project: Path, args: argparse.Namespace) -> None:
    """Rebase the series onto a checkout of master, and write what is mailed."""
    given, path = {name for name, value in vars(args).items() if value}, args.directory.resolve()
    if "continue" not in given:
        if args.allow_dropped:
            raise UserError("--allow-dropped needs --continue")
        with TemporaryDirectory() as scratch:
            _start(project, Checkout(path, args.base or "HEAD"), args, Path(scratch, "rebase"))
    elif extra := given - {"command", "directory", "continue", "allow_dropped"}:
        flag = min(extra).replace("_", "-")
        raise UserError(f"--continue keeps the options of the first run; omit --{flag}")
    elif not (path / _MAIL).is_dir():
        raise UserError(f"{path} was not left by a conflict; give the directory that it named")
    else:
        _finish(path, path, args.allow_dropped)
        shutil.copytree(path / _RERERE_CACHE, project / _RESOLUTIONS, dirs_exist_ok=True)
        shutil.rmtree(path)
        print(f"{_RESOLUTIONS}/ keeps the resolution for later; {PATCHES_MASTER}/ is as it was.")


def _start(project: Path, checkout: Checkout, args: argparse.Namespace, repository: Path) -> None:
    parts = parts_of_form(project, PATCHES_MASTER, args.through)
    last, version = list(parts)[-1], int(args.version or 1)
    if args.through and args.through.lower() != last.lower():
        raise UserError(f"the part {args.through} is for 18 alone, and is never mailed")
    omitted = parts.pop(FIX, []) if args.without_fix else []
    if not parts:
        raise UserError("--without-fix leaves nothing to post")
    name = f"{last.lower()}-v{version}" if args.through else f"v{version}"
    output = (args.output or project / "mail" / name).resolve()
    if output.is_relative_to(checkout.path) or output.is_relative_to(checkout.git_dir):
        raise UserError(f"{output} is inside the checkout; name another directory with --output")
    if (kept := Path(f"{output}.rebase")).exists():
        raise UserError(f"{kept} is left from a conflict; delete it, or run", [_go_on(kept)])
    _require_empty(output)
    url = args.benchmark_url or _public_remote(project) or letter.BLANK.format("--benchmark-url")
    text = letter.compose(project, last, url, with_fix=not omitted)
    if version > 1:
        text += f"\n\nChanges since v{version - 1}:\n{letter.BLANK.format('CHANGES')}"
    author = vars(args)["from"] or _identity(checkout.path)

    create_repository(repository)
    (repository / _MAIL).mkdir()
    git(repository, "config", "branch.series.description", text)
    git(repository, "config", "mail.version", str(version))
    git(repository, "config", "mail.output", output)
    if args.previous:
        with failure(f"--previous: cannot use {args.previous}"):
            _recall(args.previous.resolve(), version, checkout, repository)
    if last == FIX:
        fixes = parts_of_form(project, PATCHES_18)[FIX]
        _write_for_18(fixes, args.source, author, version, repository / _MAIL)
    if (project / _RESOLUTIONS).exists():
        shutil.copytree(project / _RESOLUTIONS, repository / _RERERE_CACHE)
    checkout.copy(checkout.commit, repository)
    git(repository, "update-ref", BASE, "HEAD")
    series = [patch for part in parts.values() for patch in part]
    rebase.prepare(repository, omitted, series, args.source, author)
    _finish(repository, kept, allow_dropped=False)


def _recall(directory: Path, version: int, checkout: Checkout, repository: Path) -> None:
    """Commit an earlier mail's patches onto their base, or onto ours if the checkout lacks that."""
    if not (paths := sorted(p for p in directory.glob("*.patch") if "0000-cover" not in p.name)):
        raise UserError("it holds no patches")
    mails = "".join(decode(path.read_bytes()) for path in paths)
    labels = re.findall(r"(?m)^Subject: \[PATCH(?: v(\d+))?(?: 0*(\d+)/(\d+))?\]", mails)
    old, _, total = labels[0] if labels else ("", "", "")
    if total and labels != [(old, str(n + 1), total) for n in range(int(total))]:
        raise UserError(f"it does not hold the patches 1 to {total} of one version")
    if int(old := old or 1) >= version:
        raise UserError(f"it holds v{old}; give --version {int(old) + 1} or later")
    try:
        checkout.copy(re.findall(r"(?m)^base-commit: (\w+)", mails)[0], repository)
    except (IndexError, UserError):
        warn("the checkout lacks the base of the earlier version; trying it on the new base")
        checkout.copy(checkout.commit, repository)
    base = git(repository, "rev-parse", "HEAD").strip()
    git(repository, "am", *paths)
    git(repository, "tag", "previous")
    git(repository, "config", "mail.previous", f"{base}..previous")


def _write_for_18(
    series: Sequence[Patch], origin: str | None, author: str, version: int, directory: Path
) -> None:
    """The patches for 18, named so that neither *.patch nor the list's CI picks them up."""
    with TemporaryDirectory() as scratch:
        stock, tree = Path(scratch, "18"), Path(scratch, "tree")
        source.fetch(origin, stock)
        source.copy_files(stock, touched(series), tree)
        create_repository(tree)
        commit_patches(tree, series, "the source of 18", author=author)
        names = (f"-v{version}", "--subject-prefix=PATCH REL_18_STABLE", "--suffix=.REL_18.txt")
        git(tree, *_FORMAT_PATCH, *names, "-o", directory, BASE)


def _finish(repository: Path, kept: Path, allow_dropped: bool) -> None:
    """Rebase and write the mail. After a conflict, the repository is at `kept`."""

    def option(name: str) -> str:
        return git(repository, "config", "--default=", f"mail.{name}").removesuffix("\n")

    mail, output, prefix = repository / _MAIL, Path(option("output")), f"v{option('version')}"
    _require_empty(output)
    try:
        rebase.proceed(repository, allow_dropped)
    except rebase.Conflict as conflict:
        if repository != kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(repository, kept)
        raise UserError(
            f"{conflict}\nThe earlier patches, and the rest of this one, are applied in\n  {kept}\n"
            'There, resolve the conflicts and "git add" the files, as in any merge. Then run\n'
            f"  {_go_on(kept)}\nTo give up, delete that directory."
        ) from conflict

    command = (*_FORMAT_PATCH, f"-{prefix}", f"--base={BASE}", "-o", str(mail), BASE)
    name, address = git(repository, "log", "-1", "--format=%an%n%ae").splitlines()
    sender = {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": address}
    git(repository, *command, "--cover-letter", "--cover-from-description=subject", env=sender)
    # It must not match *.patch: "git am" stops on a mail without a diff.
    cover = mail / f"{prefix}-0000-cover-letter.patch"
    text = cover.rename(cover.with_suffix(".txt")).read_text("utf-8")
    git(repository, *command)  # Without a letter, git names the base in the first patch.
    if previous := option("previous"):
        # The default of 60 shows a patch that was much reworked as one dropped and one added.
        changes = git(repository, "range-diff", "--creation-factor=100", previous, f"{BASE}..")
        (mail / f"{prefix}-range-diff.txt").write_bytes(encode(changes))
    shutil.copytree(mail, output, dirs_exist_ok=True)
    print(*(f"  {path.name}" for path in sorted(output.iterdir())), sep="\n")
    print(f"Wrote {prefix} to {output}; nothing was sent.", flush=True)
    for blank in re.findall(r"\*\*\* .* HERE \*\*\*", text):
        warn(f"the letter has a blank to fill in: {blank}")


def _require_empty(output: Path) -> None:
    if not (nearest := next(p for p in (output, *output.parents) if p.exists())).is_dir():
        raise UserError(f"{nearest} is not a directory")
    if output.exists() and any(output.iterdir()):
        raise UserError(f"{output} is not empty; earlier output is never overwritten")


def _identity(checkout: Path) -> str:
    """Who the user is to git, with their own configuration."""
    with suppress(UserError):
        command = ["git", "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]
        return capture(command, cwd=checkout).rpartition(">")[0] + ">"
    warn("git does not know who you are, so the patches keep their placeholder; give --from")
    return ""


def _public_remote(project: Path) -> str | None:
    """Where the project was cloned from, less any password, unless that is a path or ssh."""
    with suppress(UserError):
        url = git(project, "ls-remote", "--get-url").strip()
        if match := re.match(r"(https?://|git://)(?:[^/]*@)?([^?]+)", url):
            return match[1] + match[2]
    return None


def _go_on(kept: Path) -> str:
    return shlex.join([sys.argv[0], "submit", "--continue", str(kept)])
