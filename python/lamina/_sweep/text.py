"""Spelling names, times and sizes as the rest of Lamina does."""

import json
import os
import unicodedata
from typing import Any

from lamina._sweep.options import Options

_DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def path_text(path: str) -> str:
    """A path as valid Unicode, whatever bytes it holds."""
    return os.fsencode(path).decode(errors="backslashreplace")


def printable(text: str) -> str:
    """One line that cannot steer a terminal or reorder its neighbours."""
    if text.isprintable():
        return text
    return "".join(
        letter.encode("unicode_escape").decode()
        if unicodedata.category(letter) in ("Cc", "Cs") or letter in _DIRECTION_MARKS
        else letter
        for letter in text
    )


def shortened(name: str, most: int) -> str:
    """Both ends of a long name, since exporters put what differs at either."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def columns_taken(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.combining(letter) > 0 for letter in text)


def _three_digits(amount: float, unit: str) -> str:
    decimals = 0 if amount >= 99.95 else 1 if amount >= 9.995 else 2
    return f"{amount:.{decimals}f} {unit}"


def time_text(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3), ("us", 1)):
        if microseconds >= 0.9995 * size:
            return _three_digits(microseconds / size, unit)
    return f"{microseconds * 1e3:.0f} ns"


def size_text(size: float) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 2**power:
            return _three_digits(size / 2**power, unit)
    return f"{size:.0f} B"


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def options_text(options: Options) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in options.items())


def job_text(model: str, machine: str, options: str) -> str:
    return f"{model} on {machine}" + (f" ({options})" if options else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
