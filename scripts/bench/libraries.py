"""Make the Python packages that the benchmark needs importable, on demand."""

from __future__ import annotations

import importlib
import site
import sys

from bench import processes
from tooling.venv import ensure_venv

_REQUIREMENTS = {"psycopg": "psycopg[binary]>=3.2,<4", "matplotlib": "matplotlib>=3.6"}


def require(module: str) -> None:
    """Use the interpreter's own copy of a module, or else one in a private venv."""
    try:
        importlib.import_module(module)
    except ImportError:
        # Compiled modules suit one version of Python only.
        name = f"{module}-{sys.implementation.cache_tag}"
        python = ensure_venv(name, [_REQUIREMENTS[module]]) / "python"
        script = "import sysconfig; print(sysconfig.get_path('purelib'))"
        site.addsitedir(processes.run([python, "-c", script]))
