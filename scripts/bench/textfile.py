"""Read a text file of the user's."""

from pathlib import Path

from tooling.errors import UserError


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not valid UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise UserError(f"{path} holds NUL bytes; save it as UTF-8 text")
    return text
