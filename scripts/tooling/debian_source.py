"""Adding the series to Debian's source package."""

import shutil
from collections.abc import Sequence
from email.utils import formatdate
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.apt import PACKAGE
from tooling.errors import UserError
from tooling.layout import PATCHES_18, PROJECT
from tooling.packages import ensure_packages
from tooling.patch import read_patches, touched
from tooling.process import capture

# A letter sorts below whatever Debian would append to the version: +b1, +deb14u1, .1.
_SUFFIX = "compress"
_CHANGELOG_ENTRY = """\
{package} ({version}) UNRELEASED; urgency=medium

  * Add the patch series that compresses temporary files.

 -- Local build <root@localhost>  {date}

"""


def add_series(dsc: Path, served: Sequence[str], revision: int, destination: Path) -> Path:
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

    shutil.copytree(PROJECT / PATCHES_18, tree / "debian/patches/compress")
    with (tree / "debian/patches/series").open("a") as series:
        series.writelines(["\n", *(f"compress/{patch.name}\n" for patch in _patches())])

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


def check_no_fuzz(pristine: Path) -> None:
    """Apply the series to a tree of 18 as dpkg-source does, which is stricter than git."""
    ensure_packages(["patch"])
    names = [n for n in touched(read_patches(PROJECT / PATCHES_18)) if (pristine / n).exists()]
    with TemporaryDirectory() as tree:
        capture(["cp", "--parents", "--target-directory", tree, "--", *names], cwd=pristine)
        for patch in _patches():
            capture(["patch", "--batch", "--forward", "--fuzz=0", "-p1", "-i", patch], cwd=tree)


def _patches() -> list[Path]:
    return sorted((PROJECT / PATCHES_18).glob("*.patch"))
