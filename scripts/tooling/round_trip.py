"""Build the packages, and run tests/package/round_trip.py on them in a chroot."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import chroot
from tooling.apt import SUITES_WITH_18, debian_sources
from tooling.layout import PROJECT
from tooling.process import run

_RELEASE = SUITES_WITH_18[0]
# The other parts test the code. This one tests the packaging, so it builds the quickest way.
_QUICK = {
    "DEB_BUILD_OPTIONS": "nocheck noopt noautodbgsym",
    "DEB_BUILD_PROFILES": "nocheck nodoc",
    "DEB_CFLAGS_APPEND": "-g0",
}


def check() -> None:
    with TemporaryDirectory() as output:
        run([PROJECT / "scripts/package", "--release", _RELEASE, "--output", output], env=_QUICK)
        try_packages(next(Path(output, _RELEASE).iterdir()))


def try_packages(directory: Path) -> None:
    chroot.run_job(
        _RELEASE,
        debian_sources("deb", _RELEASE),
        ["ca-certificates", "mount", "python3-pytest"],
        ["upload /etc/hosts /etc/hosts"],
        chroot.copy_in(directory, "/packages"),
        chroot.copy_in(PROJECT / "doc", "/project/doc"),
        chroot.copy_in(PROJECT / "scripts", "/project/scripts"),
        chroot.copy_in(PROJECT / "tests/package", "/project/tests/package"),
        chroot.shell("pytest -vx /project/tests/package/round_trip.py", "THROWAWAY_SYSTEM=1"),
    )
