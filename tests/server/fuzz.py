"""The decoder is safe on any input that has a valid checksum."""

from standalone import HERE, arguments
from tooling.build import Build
from tooling.packages import ensure_packages
from tooling.process import Command, run

_SECONDS = 20 * 60
_MAX_BYTES = 40_000  # More than a frame.


def test_fuzz(build: Build) -> None:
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
        *("-Wno-ignored-attributes", HERE / "fuzz_frames.c"),
    ]
    run([*compiler, *arguments(build.source, build.pg), "-llz4", "-lzstd", "-o", program])
    options = [f"-max_total_time={_SECONDS}", "-timeout=10", "-malloc_limit_mb=64"]
    options.append(f"-max_len={_MAX_BYTES}")
    run([program, *options, corpus], cwd=directory, env={"FUZZ_CORPUS": str(corpus)})
