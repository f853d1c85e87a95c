"""What "meson compile" runs: python3 -m tooling.compile BUILDDIR."""

import sys
from pathlib import Path

from tooling.build import Build
from tooling.errors import run_program


def _compile() -> None:
    build = Build(Path(sys.argv[1]))
    build.compile()
    print(f"PostgreSQL is installed in {build.bindir.parent}")


if __name__ == "__main__":
    run_program("compile", _compile)
