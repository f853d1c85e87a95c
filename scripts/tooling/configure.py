"""Get PostgreSQL, apply the series and prepare a build with lz4 and zstd."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path

from tooling import source
from tooling.build import Build, Settings
from tooling.errors import UserError, matching
from tooling.layout import DEFAULT_BUILDDIR


def _last_patch(text: str) -> int | str | None:
    matching("[0-9]+|[A-Za-z]+", "the number of a patch, or a part")(text)
    if text.isdigit():
        return int(text)
    return {"all": None, "none": 0}.get(text, text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="configure", description=__doc__, allow_abbrev=False)
    source.add_option(parser, "PostgreSQL 18 or master, which is only read (default: download 18)")
    add, option = parser.add_argument, matching(r"[\w.:-]+=.*", "of the form OPTION=VALUE")
    add("--builddir", type=Path, default=DEFAULT_BUILDDIR, metavar="DIR", help="default: build/")
    add("--prefix", type=Path, metavar="DIR", help="where to install (default: BUILDDIR/install)")
    add("--patches", type=_last_patch, metavar="N|PART|none", help="the last to apply, if not all")
    add("--debug", action="store_true", help="assertions, injection points, warnings as errors")
    add("-D", type=option, action="append", metavar="OPTION=VALUE", help="for PostgreSQL's meson")
    args = parser.parse_args()
    options = dict(each.split("=", 1) for each in args.D or ())
    if "prefix" in options:
        raise UserError("use --prefix instead of -Dprefix")
    if args.prefix and args.prefix.exists() and not args.prefix.is_dir():
        raise UserError(f"the prefix {args.prefix} is not a directory")
    prefix = str(args.prefix.resolve()) if args.prefix else None
    build = Build(args.builddir)
    build.configure(Settings(args.source, prefix, args.debug, options, patches=args.patches))

    nearby = build.path.is_relative_to(Path.cwd())
    directory = shlex.quote(os.path.relpath(build.path) if nearby else str(build.path))
    print(f"\nTo build and install into {build.bindir.parent}:\n  meson compile -C {directory}")
    print(f"To test:\n  meson test -C {directory}")
