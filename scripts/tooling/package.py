"""Build Debian's postgresql-18 source package, with the series added, into .deb files."""

from __future__ import annotations

import argparse
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from email.utils import formatdate
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import chroot
from tooling.apt import PACKAGE, SUITES_WITH_18, Apt, debian_sources, os_release
from tooling.errors import UserError
from tooling.layout import CACHE, PATCHES_18, PROJECT
from tooling.packages import ensure_packages
from tooling.patch import read_patches
from tooling.process import capture

# A letter sorts below whatever Debian would append to the version: +b1, +deb14u1, .1.
_SUFFIX = "compress"
_CHANGELOG_ENTRY = """\
{package} ({version}) UNRELEASED; urgency=medium

  * Add the patch series that compresses temporary files.

 -- Local build <root@localhost>  {date}

"""
# Debian's rules run make serially, and name clang by a full path, which would bypass ccache.
# A failure is put off until the cache has been saved.  tini reaps the servers that tests kill.
_BUILD = """
cd /build
dpkg-source --extract ./*.dsc tree
chown -R nobody /build /ccache
cd tree
export HOME=/build PATH=/usr/lib/ccache:$PATH CCACHE_DIR=/ccache
export MAKEFLAGS="-j$(nproc) CLANG=$(ls -v /usr/lib/ccache/clang-[0-9]* | tail -n 1)"
tini -s -- setpriv --reuid=nobody --regid=nogroup --clear-groups \
    dpkg-buildpackage --build=binary --no-sign || touch /failed
"""


def main() -> None:
    args = _parser().parse_args()
    if args.revision < 1:
        raise UserError(f"the revision must be 1 or more, not {args.revision}")
    if args.source and not (args.source.suffix == ".dsc" and args.source.is_file()):
        raise UserError(f"{args.source} is not the .dsc file of a source package")
    if not args.release:
        raise UserError("cannot tell this machine's release; name one with --release")
    sources = _read_sources(args.apt_sources) or debian_sources("deb", args.release)
    ensure_packages(["bzip2", "dpkg-dev"])
    args.output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.output.resolve()) as scratch:
        print(f"Reading the package lists of {args.release}", flush=True)
        apt = Apt(Path(scratch, "apt"), {n: _with_deb_src(text) for n, text in sources.items()})
        if not (args.source or apt.versions()):
            raise UserError(
                f"the archives of {args.release} have no {PACKAGE}. Name those that your servers "
                f"use with --apt-sources, their release with --release (Debian has 18 from "
                f"{SUITES_WITH_18[0]} on), or a .dsc file with --source"
            )
        original = args.source or apt.download_source()
        print(f"Adding the series to {original.name}", flush=True)
        Path(scratch, "source").mkdir()
        dsc = _add_series(original, apt.versions(), args.revision, Path(scratch, "source"))
        if not args.source_only:
            _build(args.release, sources, apt.build_dependencies(dsc), dsc.parent)
        result = args.output / args.release / dsc.stem.partition("_")[2]
        shutil.copytree(dsc.parent, result, dirs_exist_ok=True)
    print(f"The packages are in {result}\nSee doc/production.md before you install them.")


def _add_series(dsc: Path, served: Sequence[str], revision: int, destination: Path) -> Path:
    """Make a source package that sorts above the served builds of `dsc`; return its .dsc file."""
    tree = destination / "tree"
    capture(["dpkg-source", "--extract", "--skip-patches", dsc, tree])
    package, original = (
        capture(["dpkg-parsechangelog", "--show-field", field], cwd=tree).strip()
        for field in ("Source", "Version")
    )
    if package != PACKAGE:
        raise UserError(f"{dsc} is the source of {package}, not of {PACKAGE}")
    if _SUFFIX in original:
        raise UserError(f"{dsc} has the series already; name the original source package")

    patches = shutil.copytree(PROJECT / PATCHES_18, tree / "debian/patches/compress")
    with (tree / "debian/patches/series").open("a") as series:
        series.writelines(["\n", *(f"compress/{p.name}\n" for p in read_patches(patches))])

    rebuilds = (version for version in served if version.startswith(f"{original}+b"))
    version = f"{next(rebuilds, original)}{_SUFFIX}{revision}"
    changelog = tree / "debian/changelog"
    entry = _CHANGELOG_ENTRY.format(package=package, version=version, date=formatdate())
    changelog.write_bytes(entry.encode() + changelog.read_bytes())
    try:
        capture(["dpkg-source", "--build", tree.name], cwd=destination)
    except UserError as error:
        raise UserError(f"cannot add the series to {package} {original}: {error}") from error
    shutil.rmtree(tree)
    return next(destination.glob("*.dsc"))


def _build(release: str, sources: Mapping[str, str], needed: list[str], directory: Path) -> None:
    """Add the binary packages to the directory of their source package."""
    ccache = CACHE / "ccache-packages"
    ccache.mkdir(parents=True, exist_ok=True)
    chroot.run_job(
        release,
        sources,
        [*needed, "ccache", "fakeroot", "netbase", "tini"],
        chroot.copy_in(directory, "/build"),
        chroot.copy_in(ccache, "/ccache"),
        # mmdebstrap 1.3 gives every terminal to user 5, and psql's tests need one.
        ['mount -o remount,ptmxmode=666 devpts "$1/dev/pts"'],
        chroot.shell(_BUILD, *(f"{n}={v}" for n, v in os.environ.items() if n.startswith("DEB_"))),
        chroot.copy_out("/ccache", ccache),
        chroot.shell("test ! -e /failed; rm -r /build/tree"),
        chroot.copy_out("/build", directory),
    )


def _read_sources(paths: Sequence[Path]) -> dict[str, str]:
    for path in paths:
        if path.suffix not in (".list", ".sources"):
            raise UserError(f"{path} is not a file of apt sources, ending in .list or .sources")
        if not path.is_file():
            raise UserError(f"--apt-sources: there is no file {path}")
    return {f"{number}{path.suffix}": path.read_text() for number, path in enumerate(paths)}


def _with_deb_src(sources: str) -> str:
    """Apt sources, in either format, with their source packages too."""
    sources = re.sub(r"(?m)^\s*deb\s(.*)", r"deb \1\ndeb-src \1", sources)
    return re.sub(r"(?mi)^Types:.*", "Types: deb deb-src", sources)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/package",
        description=__doc__,
        epilog="DEB_* variables reach the build: DEB_BUILD_OPTIONS=nocheck skips its long tests.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--release", metavar="CODENAME", help="what the servers run (default: as this machine)")
    sources = "the servers' .list or .sources files (default: Debian's main archive)"
    add("--apt-sources", type=Path, nargs="+", default=[], metavar="FILE", help=sources)
    add("--source", type=Path, metavar="DSC", help="default: the newest in the archives")
    add("--revision", type=int, default=1, metavar="N", help="end the version in compressN")
    add("--source-only", action="store_true", help="stop at the patched source package")
    add("--output", type=Path, metavar="DIR", help="default: build-packages/")
    parser.set_defaults(
        release=os_release().get("VERSION_CODENAME"), output=PROJECT / "build-packages"
    )
    return parser
