"""What "meson compile" runs: python3 -m tooling.compile BUILDDIR."""

import sys
from pathlib import Path

from tooling.build import Build
from tooling.errors import report_errors


def _compile() -> int:
    build = Build(Path(sys.argv[1]))
    build.compile()
    print(f"PostgreSQL is installed in {build.bindir.parent}")
    return 0


if __name__ == "__main__":
    sys.exit(report_errors("compile", _compile))
