"""Where things are in the project."""

import os
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CACHE = (PROJECT / ".cache").resolve()
if not os.access(CACHE if CACHE.exists() else PROJECT, os.W_OK):
    _home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    CACHE = Path(_home, "postgresql-temp-file-compression").resolve()
DEFAULT_BUILDDIR = PROJECT / "build"
CHECK_BUILDDIR = PROJECT / "build-check"
WORK_TREE = PROJECT / "work"

# Relative to the project.
PATCHES_MASTER = "patches"
PATCHES_18 = "patches/18"
LETTERS = "letters"
CONTEXT_FILE = "patches/context"
SHMEM_FOR_MASTER = "patches/shmem-master.diff"
MIRRORS = ("src", "contrib", "doc/src")
