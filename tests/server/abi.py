"""The structs in stock PostgreSQL's installed headers keep their layout."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.build import Build
from tooling.errors import UserError
from tooling.packages import ensure_packages
from tooling.patch import touched
from tooling.process import run

_INCLUDE = Path("src/include")
_BROKEN = re.compile(r"^Unreachable types summary:.* [1-9]\d* (removed|changed)", re.MULTILINE)


def test_installed_structs(build: Build) -> None:
    """Compare the types of every header that the series changes, before and after."""
    headers = [
        path.relative_to(_INCLUDE)
        for path in map(Path, touched(build.series))
        if path.is_relative_to(_INCLUDE) and path.suffix == ".h"
        if (build.upstream / path).exists()
    ]
    compare(headers, build.upstream / _INCLUDE, build.source / _INCLUDE, build.pg / _INCLUDE)


def compare(headers: Sequence[Path], before: Path, after: Path, generated: Path) -> None:
    """Fail if a type that the headers define, or bring in, is gone or laid out differently."""
    ensure_packages(["abigail-tools"])
    text = "".join(f'#include "{header}"\n' for header in ("postgres.h", *headers))
    with TemporaryDirectory() as scratch:
        source = Path(scratch) / "types.c"
        source.write_text(text + "int anchor;\n")
        libraries = [Path(scratch) / name for name in ("before.so", "after.so")]
        for include, library in zip((before, after), libraries):
            options = ["-g", "-fno-eliminate-unused-debug-types", "-shared", "-D_GNU_SOURCE"]
            run(["cc", *options, f"-I{include}", f"-I{generated}", source, "-o", library])
        command = ["abidiff", "--non-reachable-types", *map(str, libraries)]
        result = subprocess.run(command, capture_output=True, text=True)
    # Its status is a set of bits.  The lowest is for failure; the others include added types.
    if result.returncode & 1 or _BROKEN.search(result.stdout):
        raise UserError(f"abidiff objects:\n{result.stdout}{result.stderr}")
