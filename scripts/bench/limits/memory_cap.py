"""Cap memory without cgroups, by having a process occupy the rest of it."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from bench import procfs
from bench.units import format_size
from tooling import process
from tooling.errors import UserError

# How far the memory that is available before a run may be from the cap.
_TOLERANCE = 0.1


def check_possible(cap: int) -> None:
    memory = procfs.meminfo()
    if memory["SwapTotal"]:
        raise UserError("--hold-memory needs swap turned off, or the held memory would go there")
    if memory["MemAvailable"] < cap:
        raise UserError(
            f"--memory-cap is more than the {format_size(memory['MemAvailable'])} available"
        )


class MemoryHolder:
    def __init__(self, stack: ExitStack, cap: int) -> None:
        self._cap = cap
        self._process = process.start(
            stack,
            [sys.executable, "-m", "bench.limits.memory_holder", str(cap)],
            signal.SIGKILL,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
        )

    def adjust(self) -> None:
        """Bring the available memory to the cap."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self.check_alive()
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        answer = self._process.stdout.readline()
        if not answer:
            self._process.wait()
            self.check_alive()
        if abs(int(answer) - self._cap) > _TOLERANCE * self._cap:
            raise UserError(
                f"cannot hold --memory-cap at {format_size(self._cap)}: "
                f"{format_size(int(answer))} is available"
            )

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise UserError(
                "the process that holds memory was killed, probably for lack of memory; "
                "raise --memory-cap"
            )
