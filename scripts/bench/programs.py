"""The small programs that the benchmarks bring with them."""

import os
import shlex
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE

from tooling import process
from tooling.errors import UserError


def compile_c(source: Path, target: Path, *flags: str) -> None:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    process.capture([*compiler, "-O2", "-Wall", "-o", target, source, *flags])
    target.chmod(0o755)


class Helper:
    """A process that answers each line with a line, and ends with the stack."""

    def __init__(self, stack: ExitStack, command: process.Command, if_ended: str) -> None:
        self._if_ended = if_ended
        self._process = process.start(
            stack, command, signal.SIGKILL, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0
        )

    def ask(self, question: str = "") -> str:
        child = self._process
        assert child.stdin and child.stdout and child.stderr
        with suppress(BrokenPipeError):
            child.stdin.write(f"{question}\n".encode())
        if answer := child.stdout.readline():
            return answer.decode()
        raise UserError(f"{self._if_ended}\n{process.decode(child.stderr.read())}".strip())
