"""Running other programs, with failures turned into UserError."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Union

from tooling import interrupt
from tooling.errors import UserError

Command = Sequence[Union[str, Path]]
Process = subprocess.Popen[bytes]

_STOP_SECONDS = 60
_WAIT_SECONDS = 120


def start(
    stack: ExitStack,
    command: Command,
    stop_signal: int = signal.SIGTERM,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> Process:
    """Start a process that lives at most as long as the stack; `env` adds to the environment.

    Other options are Popen's. If its output is redirected it gets a session of its own,
    so that a terminal's Ctrl-C reaches only us, and we take things down in order.
    """
    detached = "stdout" in options
    if detached:
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    sys.stdout.flush()
    with interrupt.shielded():
        try:
            process = subprocess.Popen(command, env={**os.environ, **(env or {})}, **options)
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error}") from error
        stack.enter_context(process)
        stack.callback(_stop, process, stop_signal, os.killpg if detached else os.kill)
    return process


def _stop(process: Process, stop_signal: int, kill: Callable[[int, int], None]) -> None:
    if process.poll() is None:
        kill(process.pid, stop_signal)
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            kill(process.pid, signal.SIGKILL)


def run(command: Command, input: bytes | None = None, **options: Any) -> bytes:
    """Run a command to its end, with the options of start(); return any piped output."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with interrupt.cleanup_stack() as stack:
        process = start(stack, command, **options)
        output, errors = process.communicate(input)
    if status := process.returncode:
        detail = (errors or output or b"").decode(errors="replace")
        words = shlex.join(map(str, command))
        raise UserError(f"{words} failed with status {status}\n{detail}".rstrip())
    return output or b""


def capture(command: Command, **options: Any) -> str:
    """Run a command quietly and return its output, with line ends untouched."""
    return decode(run(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options))


def succeeds(command: Command, how: Callable[..., object] = capture, **options: Any) -> bool:
    try:
        how(command, **options)
    except UserError:
        return False
    return True


def start_daemon(
    stack: ExitStack, command: Command, ready: Callable[[], bool], log: Path, **options: Any
) -> Process:
    """Start a process and wait until it is ready; quote its log if it exits instead."""
    with log.open("w") as output:
        process = start(stack, command, stdout=output, stderr=subprocess.STDOUT, **options)
    wait_until(lambda: process.poll() is not None or ready(), f"{log.stem} to start")
    if process.poll() is not None:
        raise UserError(f"{log.stem} did not start:\n{log.read_text(errors='replace').strip()}")
    return process


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise UserError(f"gave up waiting for {what} after {_WAIT_SECONDS} seconds")
        time.sleep(0.01)


def decode(data: bytes) -> str:
    """Decode text of any encoding so that encode() gives back the same bytes."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """The inverse of decode()."""
    return text.encode("utf-8", "surrogateescape")
