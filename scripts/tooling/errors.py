"""Failures that the user can act on, and how a command reports them."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from tooling import interrupt


class UserError(Exception):
    """A failure whose message names the cause; shown without a traceback."""

    def __init__(self, message: str, items: Iterable[str] = ()) -> None:
        listing = "".join(f"\n  {item}" for item in items)
        super().__init__(f"{message}:{listing}" if listing else message)


def warn(message: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    """A type for argparse that takes only text of a given form."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f'"{text}" is not {expected}')
        return text

    return parse


def run_program(program: str, main: Callable[[], int | None]) -> NoReturn:
    """Run a command's body, and exit with its status."""
    interrupt.install()
    try:
        sys.exit(main())
    except (UserError, OSError) as error:
        sys.exit(f"{program}: error: {error}")
    except interrupt.Interrupted as interruption:
        print(f"{program}: interrupted by {interruption}", file=sys.stderr)
        sys.exit(128 + interruption.signum)
