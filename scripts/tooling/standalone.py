"""Tests of the frame code outside a server: fuzzing, and another processor's vector code."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.build import Build, run_build_tool
from tooling.layout import PROJECT
from tooling.packages import ensure_packages
from tooling.process import Command, run

_OWN = PROJECT / "scripts/standalone"
_TESTS = "src/test/modules/test_tempfile"
_FRAME_CODE = ("codec.c", "frame.c", "planes.c", "planes_pack.c")
_FUZZ_SECONDS = 20 * 60
_FUZZ_MAX_BYTES = 40_000  # More than a frame.
_AARCH64 = "aarch64-linux-gnu"


def fuzz(build: Build) -> None:
    """Fuzz the decoder. The corpus, and any input that fails, stay in the build directory."""
    ensure_packages(["clang", "libclang-rt-dev"])
    directory = build.path / "fuzz"
    corpus = directory / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    program = directory / "fuzz_frames"
    compiler: Command = [
        *("clang", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
        # Instrumentation keeps the linker from dropping functions that we never call.
        *("-no-pie", "-Wl,--unresolved-symbols=ignore-in-object-files"),
        # The build may have been configured for gcc, whose format attribute differs.
        *("-Wno-ignored-attributes", _OWN / "fuzz_frames.c"),
    ]
    run([*compiler, *_arguments(build.source, build.pg), "-llz4", "-lzstd", "-o", program])
    options = [f"-max_total_time={_FUZZ_SECONDS}", "-timeout=10", "-malloc_limit_mb=64"]
    options.append(f"-max_len={_FUZZ_MAX_BYTES}")
    run([program, *options, corpus], cwd=directory, env={"FUZZ_CORPUS": str(corpus)})


def aarch64(build: Build) -> None:
    """Run the test of byte planes, which compares NEON with the portable code, under qemu."""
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
        sources = [_OWN / "run_planes.c", tree / _TESTS / "test_planes.c"]
        run([f"{_AARCH64}-gcc", "-static", *sources, *_arguments(tree, tree), "-o", program])
        run(["qemu-aarch64", program])


def _arguments(source: Path, built: Path) -> Command:
    """What every program is made from. Unused functions are dropped, with all that they call."""
    return [
        *("-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-fno-strict-aliasing"),
        *("-ffunction-sections", "-Wl,--gc-sections"),
        *(f"-I{path}" for path in (built / "src/include", source / "src/include", source / _TESTS)),
        _OWN / "backend.c",
        source / _TESTS / "test_tempfile.c",
        *(source / "src/backend/storage/tempcompress" / name for name in _FRAME_CODE),
        built / "src/common/libpgcommon_srv.a",
        built / "src/port/libpgport_srv.a",
        "-lm",
    ]
