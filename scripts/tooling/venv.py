"""Private virtual environments for the Python programs that the scripts need."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tooling.layout import CACHE
from tooling.packages import ensure_packages
from tooling.process import run


def ensure_venv(name: str, requirements: Sequence[str]) -> Path:
    """Return the bin directory of an environment that holds the requirements."""
    root = CACHE / "venv" / name
    bindir = root / "bin"
    stamp = root / "contents"
    # An environment does not survive being moved, so its path is part of the stamp.
    wanted = "\n".join([str(root), *requirements, ""])
    if stamp.exists() and stamp.read_text() == wanted and os.access(bindir / "python", os.X_OK):
        return bindir

    if importlib.util.find_spec("ensurepip") is None:
        ensure_packages(["python3-venv"])
    print(f"Installing {', '.join(requirements)} into {root}", flush=True)
    run([sys.executable, "-m", "venv", "--clear", root])
    run([bindir / "python", "-m", "pip", "install", "--quiet", *requirements])
    stamp.write_text(wanted)
    return bindir
