"""Run other programs.

Each gets a session of its own, so that a terminal's Ctrl-C reaches only the
benchmark, which then takes things down in order.
"""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Union

from bench import interrupt
from tooling.errors import UserError

Command = Sequence[Union[str, Path]]

_STOP_SECONDS = 60
_WAIT_SECONDS = 120


def run(command: Command, **popen_args: Any) -> str:
    """Return a command's output, or raise UserError with its complaint."""
    with interrupt.cleanup_stack() as stack:
        process = start(
            stack, command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen_args
        )
        output, errors = process.communicate()
    if process.returncode != 0:
        raise UserError(f"{shlex.join(map(str, command))} failed:\n{(errors or output).strip()}")
    return output.strip()


def succeeds(command: Command, **popen_args: Any) -> bool:
    try:
        run(command, **popen_args)
    except UserError:
        return False
    return True


def start(
    stack: ExitStack, command: Command, stop_signal: int = signal.SIGTERM, **popen_args: Any
) -> subprocess.Popen[str]:
    """Start a process that lives at most as long as the stack."""
    popen_args.setdefault("stdin", subprocess.DEVNULL)
    with interrupt.shielded():
        try:
            process = subprocess.Popen(
                command, text=True, errors="replace", start_new_session=True, **popen_args
            )
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
        stack.enter_context(process)
        stack.callback(_stop, process, stop_signal)
    return process


def _stop(process: subprocess.Popen[str], stop_signal: int) -> None:
    if process.poll() is not None:
        return
    os.killpg(process.pid, stop_signal)
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise UserError(f"gave up waiting for {what} after {_WAIT_SECONDS} seconds")
        time.sleep(0.01)


def wait_for_start(process: subprocess.Popen[str], ready: Callable[[], bool], log: Path) -> None:
    """Wait until a daemon is ready; quote its log if it exits instead."""
    wait_until(lambda: process.poll() is not None or ready(), f"{log.stem} to start")
    if process.poll() is not None:
        raise UserError(f"{log.stem} did not start:\n{log.read_text(errors='replace').strip()}")
