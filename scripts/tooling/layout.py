"""Where things are in the project."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CACHE = PROJECT / ".cache"
DEFAULT_BUILDDIR = PROJECT / "build"
CHECK_BUILDDIR = PROJECT / "build-check"
WORK_TREE = PROJECT / "work"

# Relative to the project.
PATCHES_MASTER = "patches"
PATCHES_18 = "patches/18"
CONTEXT_FILE = "patches/context"
MIRRORS = ("src", "contrib", "doc/src")
