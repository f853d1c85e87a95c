"""A process that occupies all of the machine's memory but a given number of bytes.

For each line on standard input it grows or shrinks until MemAvailable is at
that number, and answers with MemAvailable.  It ends when standard input does.
"""

import mmap
import sys
from pathlib import Path

from bench import procfs

_STEP = 4 * 2**20
_MAP_POPULATE = 0x8000  # The mmap module has it from Python 3.10.


def _available() -> int:
    return procfs.meminfo()["MemAvailable"]


def adjust(held: list[mmap.mmap], target: int) -> None:
    while held and _available() < target - _STEP:
        held.pop().close()
    while _available() > target + _STEP:
        held.append(mmap.mmap(-1, _STEP, flags=mmap.MAP_PRIVATE | _MAP_POPULATE))


def main() -> None:
    # Should memory run out, this is the process to kill.
    Path("/proc/self/oom_score_adj").write_text("1000")
    held: list[mmap.mmap] = []
    for _ in sys.stdin:
        adjust(held, int(sys.argv[1]))
        print(_available(), flush=True)


if __name__ == "__main__":
    main()
