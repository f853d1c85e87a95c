"""Get PostgreSQL, apply the series and prepare a build with lz4 and zstd."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from pathlib import Path

from tooling import source
from tooling.build import Build, Settings
from tooling.errors import UserError
from tooling.layout import DEFAULT_BUILDDIR


def _meson_option(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.:-]+)=(.*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f'expected -DOPTION=VALUE, not "-D{text}"')
    if match[1] == "prefix":
        raise argparse.ArgumentTypeError("use --prefix instead of -Dprefix")
    return match[1], match[2]


def _last_patch(text: str) -> int | str | None:
    if re.fullmatch("[0-9]+", text):
        return int(text)
    if not text.isalpha():
        raise argparse.ArgumentTypeError(f'expected the number of a patch, or a part, not "{text}"')
    return {"all": None, "none": 0}.get(text, text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="configure", description=__doc__, allow_abbrev=False)
    source.add_option(parser, "PostgreSQL 18 or master, which is only read (default: download 18)")
    parser.add_argument(
        "--builddir", type=Path, default=DEFAULT_BUILDDIR, metavar="DIR", help="default: build/"
    )
    parser.add_argument(
        "--prefix", type=Path, metavar="DIR", help="where to install (default: BUILDDIR/install)"
    )
    parser.add_argument(
        "--patches",
        type=_last_patch,
        metavar="N|PART|none",
        help="the last patch or part to apply; 0 or none gives stock PostgreSQL (default: all)",
    )
    parser.add_argument(
        "--debug",
        action="store_true",
        help="build with assertions and injection points, and with warnings as errors",
    )
    parser.add_argument(
        "-D",
        dest="options",
        type=_meson_option,
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="an option for PostgreSQL's meson build",
    )
    return parser


def main() -> None:
    args = _parser().parse_args()
    if args.prefix and args.prefix.exists() and not args.prefix.is_dir():
        raise UserError(f"the prefix {args.prefix} is not a directory")
    settings = Settings(
        source=args.source,
        prefix=str(args.prefix.resolve()) if args.prefix else None,
        debug=args.debug,
        options=dict(args.options),
        patches=args.patches,
    )
    build = Build(args.builddir)
    build.configure(settings)

    nearby = build.path.is_relative_to(Path.cwd())
    directory = shlex.quote(os.path.relpath(build.path) if nearby else str(build.path))
    print(f"\nTo build and install into {build.bindir.parent}:\n  meson compile -C {directory}")
    print(f"To test:\n  meson test -C {directory}")
