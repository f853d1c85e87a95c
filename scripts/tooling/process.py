"""Running other programs, with failures turned into UserError."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from tooling.errors import UserError

Command = Sequence[Union[str, Path]]


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> bytes:
    """Run a command, with `env` added to the environment; return any captured output.

    Other options are those of subprocess.run.
    """
    words = [str(word) for word in command]
    sys.stdout.flush()
    try:
        result = subprocess.run(
            words, cwd=cwd, env={**os.environ, **(env or {})}, check=False, **options
        )
    except FileNotFoundError as error:
        raise UserError(f"cannot run {words[0]}: {error.filename} was not found") from error
    if result.returncode != 0:
        detail = (result.stderr or result.stdout or b"").decode(errors="replace")
        raise UserError(
            f"{shlex.join(words)} failed with status {result.returncode}\n{detail}".rstrip()
        )
    return result.stdout or b""


def capture(command: Command, **options: Any) -> str:
    """Run a command quietly and return its output, with line ends untouched."""
    return decode(run(command, capture_output=True, **options))


def decode(data: bytes) -> str:
    """Decode text of any encoding so that encode() gives back the same bytes."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """The inverse of decode()."""
    return text.encode("utf-8", "surrogateescape")
