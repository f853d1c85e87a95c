"""A process that occupies all of the machine's memory but a given number of bytes.

For each number on standard input it grows or shrinks until MemAvailable is at
that number.  It answers every line with MemAvailable.
"""

import mmap
import sys
from pathlib import Path

_STEP = 4 * 2**20
_MAP_POPULATE = 0x8000  # The mmap module has it from Python 3.10.


def _available() -> int:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) * 1024


def adjust(held: list[mmap.mmap], target: int) -> None:
    while held and _available() < target - _STEP:
        held.pop().close()
    while _available() > target + _STEP:
        held.append(mmap.mmap(-1, _STEP, flags=mmap.MAP_PRIVATE | _MAP_POPULATE))


if __name__ == "__main__":
    # Should memory run out, this is the process to kill.
    Path("/proc/self/oom_score_adj").write_text("1000")
    held: list[mmap.mmap] = []
    for line in sys.stdin:
        if line.strip():
            adjust(held, int(line))
        print(_available(), flush=True)
