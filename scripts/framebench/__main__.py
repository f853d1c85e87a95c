"""The entry point."""

import argparse
from pathlib import Path

from tooling.build import ensure_built
from tooling.errors import UserError, run_program
from tooling.venv import enter_benchmark_venv

_PROGRAM = "bench-frames"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, description="Compare the series' frames with plain lz4 and zstd frames."
    )
    parser.add_argument("--bindir", type=Path, help="a patched server (default: build one)")
    bindir = parser.parse_args().bindir
    if bindir and not (bindir / "pg_config").exists():
        raise UserError(f"{bindir} has no pg_config")
    enter_benchmark_venv("framebench")
    from framebench import measure  # Its libraries are not there until the environment is.

    print(measure.render(measure.all_shapes(bindir or ensure_built())), end="")


if __name__ == "__main__":
    run_program(_PROGRAM, main)
