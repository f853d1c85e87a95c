"""Numbers as users type and read them.  Sizes are decimal, except work_mem."""

import re
from argparse import ArgumentTypeError
from decimal import Decimal

MB = 10**6
GB = 10**9


def _scaled(text: str, units: dict[str, int], expected: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([a-z/]*)", text.strip().lower())
    if match and match[2] in units:
        value = Decimal(match[1]) * units[match[2]]
        if value > 0 and value == int(value):
            return int(value)
    raise ArgumentTypeError(f"{text!r} is not {expected}")


def parse_count(text: str) -> int:
    if re.match(r"0[0-9]", text):
        raise ArgumentTypeError("commas separate values; write 1500000 or 1500k")
    units = {"": 1, "k": 10**3, "m": 10**6}
    return _scaled(text, units, "a positive whole number, such as 8, 500k or 10M")


def parse_fraction(text: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+", text.strip()) and float(text) >= 0.01:
        return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of at least 0.01")


def parse_size(text: str) -> int:
    """Return bytes."""
    return _scaled(text, {"m": MB, "mb": MB, "g": GB, "gb": GB}, "a size, such as 650MB or 16GB")


def parse_rate(text: str) -> int:
    """Return bytes a second."""
    units = {"": MB, "mb": MB, "mb/s": MB, "gb": GB, "gb/s": GB}
    return _scaled(text, units, "a rate, such as 125MB/s")


def parse_work_mem(text: str) -> int:
    """Return kB, in PostgreSQL's binary units."""
    units = {"": 1, "kb": 1, "mb": 1024, "gb": 1024**2}
    kilobytes = _scaled(text, units, "a memory setting, such as 64kB or 4MB")
    if not 64 <= kilobytes < 2**31:
        raise ArgumentTypeError(f"{text!r} is outside work_mem's range, 64kB to 2047GB")
    return kilobytes


def format_work_mem(kilobytes: int) -> str:
    return f"{kilobytes}kB" if kilobytes % 1024 else f"{kilobytes // 1024}MB"


def format_size(size: float) -> str:
    for unit, name in ((GB, "GB"), (MB, "MB")):
        if size >= unit:
            return f"{three_digits(size / unit)} {name}"
    return f"{size / 1000:.0f} kB"


def three_digits(value: float) -> str:
    """Round to about three digits, without an exponent."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.095 else 3
    return f"{value:.{decimals}f}"
