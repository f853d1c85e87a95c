"""Writing what is mailed to pgsql-hackers. Nothing is sent."""

from __future__ import annotations

import json
import shlex
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.checkout import Checkout
from tooling.cover_letter import read_cover_letter
from tooling.errors import UserError
from tooling.layout import PATCHES_MASTER
from tooling.mail import read_mailed
from tooling.patch import read_patches
from tooling.process import encode
from tooling.range_diff import range_diff
from tooling.rebase import Conflict, Rebase

_OUTPUT = "mail"
# In a scratch repository that is kept after a conflict.
_REQUEST = ".git/request.json"


@dataclass(frozen=True)
class _Request:
    """What a run needs to know after the rebase. The paths are absolute."""

    version: int
    output: str
    previous: str | None


def submit(
    project: Path,
    path: Path,
    *,
    version: int = 1,
    base: str = "HEAD",
    output: Path | None = None,
    previous: Path | None = None,
) -> None:
    """Rebase the series onto a checkout of master, and write what is mailed."""
    output = (output or project / _OUTPUT / f"v{version}").resolve()
    request = _Request(version, str(output), str(previous.resolve()) if previous else None)
    kept = Path(f"{output}.rebase")
    series = read_patches(project / PATCHES_MASTER)
    if not series:
        raise UserError(f"{PATCHES_MASTER} holds no patches")
    checkout = Checkout(path, base)
    checkout.require_unpatched(series[0])
    if checkout.contains(output):
        raise UserError(f"{output} is inside the checkout; name another directory with --output")
    if kept.exists():
        raise UserError(
            f"{kept} is left from a conflict; delete it to start again, or go on with\n"
            f"  {_continue_command(kept)}"
        )
    _validate(project, request, len(series))

    print(f"Base: {checkout.describe()}", flush=True)
    if checkout.is_unpublished():
        advice = "others may not have it; consider --base origin/master"
        print(f"warning: the base is on no remote branch, so {advice}", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        rebase = Rebase.create(Path(scratch) / "rebase", checkout, project / PATCHES_MASTER)
        try:
            rebase.proceed()
        except Conflict as conflict:
            (rebase.path / _REQUEST).write_text(json.dumps(asdict(request)))
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(rebase.path, kept)
            raise _how_to_go_on(conflict, kept) from conflict
        _write_mail(project, request, rebase)


def resume(project: Path, path: Path) -> None:
    """Go on in the scratch repository that a conflict left, and remove it when done."""
    if not (path / _REQUEST).is_file():
        raise UserError(
            f"{path} was not left by a conflict; with --continue, give the directory "
            "that the report of the conflict named"
        )
    request = _Request(**json.loads((path / _REQUEST).read_text()))
    rebase = Rebase(path)
    _validate(project, request, len(rebase.series))
    print(f"Base: {rebase.base()}", flush=True)
    try:
        rebase.proceed()
    except Conflict as conflict:
        raise _how_to_go_on(conflict, path) from conflict
    _write_mail(project, request, rebase)
    shutil.rmtree(path)
    print(f"The resolution is only in the mail; {PATCHES_MASTER}/ is as it was.")


def _validate(project: Path, request: _Request, patch_count: int) -> None:
    """Find, before the rebase, what would keep the mail from being written after it."""
    output = Path(request.output)
    if not (nearest := next(p for p in (output, *output.parents) if p.exists())).is_dir():
        raise UserError(f"{nearest} is not a directory")
    if output.exists() and any(output.iterdir()):
        raise UserError(f"{output} is not empty; earlier output is never overwritten")
    read_cover_letter(project, patch_count)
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


def _write_mail(project: Path, request: _Request, rebase: Rebase) -> None:
    letter = read_cover_letter(project, len(rebase.series))
    prefix = f"v{request.version}"
    with TemporaryDirectory() as scratch:
        staged = Path(scratch)
        rebase.write_patches(request.version, staged)
        # Neither of these may match *.patch: "git am" stops on a mail without a diff.
        texts = {f"{prefix}-0000-cover-letter.txt": letter.render(request.version)}
        if request.previous is not None:
            version, old = read_mailed(Path(request.previous))
            comparison = range_diff(old, read_mailed(staged)[1])
            texts[f"{prefix}-range-diff.txt"] = f"Range-diff against v{version}:\n{comparison}"
        files = {path.name: path.read_bytes() for path in staged.iterdir()}
    files |= {name: encode(text) for name, text in texts.items()}

    output = Path(request.output)
    output.mkdir(parents=True, exist_ok=True)
    for name, content in sorted(files.items()):
        with (output / name).open("xb") as file:
            file.write(content)
        print(f"  {name}")
    print(f"Wrote {prefix} to {output}; nothing was sent.")


def _how_to_go_on(conflict: Conflict, kept: Path) -> UserError:
    return UserError(
        f"{conflict}\n"
        f"The earlier patches, and the rest of this one, are applied in\n  {kept}\n"
        "There, the hunks that are left are in FILE.rej beside each file. Make those\n"
        "changes by hand, delete the .rej files, and run\n"
        f"  {_continue_command(kept)}\n"
        "To give up, delete that directory."
    )


def _continue_command(kept: Path) -> str:
    return shlex.join([sys.argv[0], "submit", "--continue", str(kept)])
