"""Other ways to build the series, each in a directory of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tooling.build import Build, Settings
from tooling.packages import ensure_packages

# Assertions and warnings as errors stay; the rest would only make the build slower.
_QUICK_OPTIONS = {"auto_features": "disabled", "debug": "false", "optimization": "0"}


@dataclass(frozen=True)
class Variant:
    name: str
    summary: str
    options: Mapping[str, str]
    compiler: str | None = None
    packages: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def compiled(self, main: Build, patches: int | None = None) -> Build:
        """Build this variant of the PostgreSQL that `main` has, inside its directory."""
        ensure_packages(self.packages)
        build = Build(main.path / "variants" / self.name)
        build.configure(
            Settings(
                source=str(main.upstream),
                debug=True,
                options={**_QUICK_OPTIONS, **self.options},
                compiler=self.compiler,
                patches=patches,
            )
        )
        build.compile()
        return build


VARIANTS = (
    Variant(
        "no-libraries",
        "clang, without lz4 and zstd",
        {"lz4": "disabled", "zstd": "disabled"},
        compiler="clang",
        packages=["clang"],
    ),
    Variant(
        "lz4-only",
        "clang, lz4 alone, 1 kB blocks, EXEC_BACKEND",
        {"zstd": "disabled", "blocksize": "1", "c_args": "-DEXEC_BACKEND"},
        compiler="clang",
        packages=["clang"],
    ),
    Variant(
        "zstd-only",
        "clang, zstd alone, 32 kB blocks",
        {"lz4": "disabled", "blocksize": "32"},
        compiler="clang",
        packages=["clang"],
    ),
    Variant(
        "32-bit",
        "gcc for i386, which also has no vector code",
        {"pkg_config_path": "/usr/lib/i386-linux-gnu/pkgconfig"},
        compiler="i686-linux-gnu-gcc",
        packages=["gcc-i686-linux-gnu", "libc6-dev:i386", "liblz4-dev:i386", "libzstd-dev:i386"],
    ),
    Variant(
        "sanitizers",
        "gcc with AddressSanitizer and UndefinedBehaviorSanitizer",
        {"b_sanitize": "address,undefined", "c_args": "-fno-sanitize-recover=all"},
        # PostgreSQL does not free at exit, and measures its stack by comparing addresses.
        env={"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
    ),
)

PARTIAL = Variant("stepwise", "for the first few patches, or none", {})
INSTRUMENTED = Variant(
    "instrumented",
    "for Valgrind and for coverage",
    {"b_coverage": "true", "c_args": "-DUSE_VALGRIND", "debug": "true", "optimization": "g"},
    compiler="gcc",
    packages=["valgrind"],
)
