"""Byte planes work with another processor's vector code."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from standalone import HERE, TESTS, arguments
from tooling.build import Build, run_build_tool
from tooling.packages import ensure_packages
from tooling.process import run

_AARCH64 = "aarch64-linux-gnu"


def test_aarch64(build: Build) -> None:
    """Run the test of byte planes with NEON, under qemu."""
    ensure_packages([f"gcc-{_AARCH64}", "libc6-dev-arm64-cross", "make", "qemu-user"])
    # Not in the build directory: PostgreSQL's makefiles cannot cope with spaces in a path.
    with TemporaryDirectory(dir="/var/tmp", prefix="postgresql-aarch64-") as scratch:
        tree = Path(scratch)
        shutil.copytree(build.source, tree, dirs_exist_ok=True)
        without = [f"--without-{library}" for library in ("icu", "readline", "zlib")]
        options = ["--quiet", f"--host={_AARCH64}", "--enable-cassert", *without]
        run_build_tool(["./configure", *options], tree)
        for directory, target in (
            ("src/backend", "generated-headers"),
            ("src/port", "libpgport_srv.a"),
            ("src/common", "libpgcommon_srv.a"),
        ):
            run_build_tool(["make", "--silent", "-C", directory, target], tree)

        program = tree / "run_planes"
        sources = [HERE / "run_planes.c", tree / TESTS / "test_planes.c"]
        run([f"{_AARCH64}-gcc", "-static", *sources, *arguments(tree, tree), "-o", program])
        run(["qemu-aarch64", program])
