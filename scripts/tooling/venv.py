"""Private virtual environments for the Python programs that the scripts need."""

import fcntl
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tooling.layout import CACHE, PROJECT
from tooling.packages import ensure_packages
from tooling.process import run

BENCHMARK_PACKAGES = ("matplotlib>=3.6", "psycopg[binary]>=3.2,<4")


def ensure_venv(name: str, requirements: Sequence[str]) -> Path:
    """Return the bin directory of an environment that holds at least the requirements."""
    # Compiled modules suit one version of Python only.
    root = CACHE / "venv" / f"{name}-{sys.implementation.cache_tag}"
    root.parent.mkdir(parents=True, exist_ok=True)
    # A second run would take a half-made environment for a broken one, and clear it.
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _fill(root, requirements)
    return root / "bin"


def _fill(root: Path, requirements: Sequence[str]) -> None:
    python = root / "bin/python"
    stamp = root / "contents"
    contents = stamp.read_text().splitlines() if stamp.exists() else []
    # An environment does not survive being moved, so the stamp begins with its path.
    if contents[:1] != [str(root)] or not os.access(python, os.X_OK):
        if importlib.util.find_spec("ensurepip") is None:
            ensure_packages(["python3-venv"])
        run([sys.executable, "-m", "venv", "--clear", root])
        contents = [str(root)]
    if missing := [each for each in requirements if each not in contents]:
        print(f"Installing {', '.join(missing)} into {root}", file=sys.stderr)
        run([python, "-I", "-m", "pip", "install", "--quiet", *missing])
        stamp.write_text("\n".join(contents + missing))


def enter_benchmark_venv(module: str) -> None:
    """Start this program again in the benchmarks' environment, unless it runs there.

    Python's isolated mode keeps out every package of the system's and the user's.
    """
    bindir = ensure_venv("bench", BENCHMARK_PACKAGES)
    if not (sys.flags.isolated and Path(sys.prefix) == bindir.parent):
        program = (
            f"import runpy, sys; sys.path.insert(0, {str(PROJECT / 'scripts')!r});"
            f" runpy.run_module({module!r}, run_name='__main__')"
        )
        python = str(bindir / "python")
        os.execv(python, [python, "-I", "-c", program, *sys.argv[1:]])
