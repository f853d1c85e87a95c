"""The file system that temporary files are on."""

import re
from contextlib import suppress
from pathlib import Path

from tooling.errors import UserError
from tooling.process import capture


def describe(directory: Path) -> str:
    """Its type and options, less those that hold a path or an address."""
    # Of several mounts on one directory, the last is the one that is seen.
    listing = capture(["findmnt", "--noheadings", "--output=FSTYPE,OPTIONS", "--target", directory])
    kind, mounted = listing.splitlines()[-1].split(maxsplit=1)
    options = [each for each in mounted.strip().split(",") if not re.search("/|addr=", each)]
    with suppress(UserError):  # Not every file system has attributes.
        if kind == "btrfs" and "c" in capture(["lsattr", "-d", directory]).split()[0]:
            options.append("compress (by chattr)")
    return f"{kind} {','.join(options)}"
