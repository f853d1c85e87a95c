"""Read a text file of the user's, whichever editor saved it."""

from __future__ import annotations

import codecs
from pathlib import Path

from tooling.errors import UserError


def read_text(path: Path) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark; lines end in a newline."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not valid UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise UserError(f"{path} holds NUL bytes; save it as UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
