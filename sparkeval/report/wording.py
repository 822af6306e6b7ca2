"""Numbers and users' text, as a reader sees them."""

import math
from collections.abc import Sequence

from sparkeval.errors import printable

UNDEFINED = "n/a"
_MAX_DIGITS = 12
# Even a table cuts a text that is longer than this, so that a column of documents cannot bloat the page.
LONGEST = 400


class Shortened(str):
    """A text that was cut to fit. Where there is room, as in the page's tables, `full` is shown instead."""

    full: str

    @classmethod
    def of(cls, full: str, short: str) -> str:
        if short == full:
            return full
        text = cls(short)
        text.full = _without_middle(full, LONGEST)
        return text


def in_full(text: str) -> str:
    return text.full if isinstance(text, Shortened) else text


def _without_middle(line: str, most: int) -> str:
    tail = (most - 3) // 2
    return line if len(line) <= most else f"{line[: most - 3 - tail]}...{line[-tail:]}"


def shown(text: object, most: int = 80) -> str:
    """A user's text on one line. A long one loses its middle, since names tend to differ at the ends."""
    line = printable(str(text))
    if not line or line != line.strip():
        line = f'"{line}"'
    return Shortened.of(line, _without_middle(line, most))


def _around(line: str, place: int, most: int) -> str:
    """The part of the line around that place. It starts with a word, if one starts near enough."""
    room = max(most - 6, 3)
    earliest = max(0, place - room * 2 // 3)
    start = next(
        (at for at in range(earliest, place) if not line[at - 1 : at].isalnum() and line[at].isalnum()), earliest
    )
    return "..." * (start > 0) + line[start : start + room] + "..." * (start + room < len(line))


def labels(names: Sequence[str], most: int) -> list[str]:
    """A short label for each name. Names that would be cut to the same text show where they differ instead."""
    lines = {name: shown(name, len(name) * 10 + 2) for name in names}
    short = {name: _without_middle(line, most) for name, line in lines.items()}

    def alike() -> list[list[str]]:
        groups: dict[str, list[str]] = {}
        for name, label in short.items():
            groups.setdefault(label, []).append(name)
        return [group for group in groups.values() if len(group) > 1]

    for group in alike():
        letters = zip(*(lines[name] for name in group), strict=False)
        place = next((place for place, column in enumerate(letters) if len(set(column)) > 1), 0)
        short |= {name: _around(lines[name], place, most) for name in group}
    for group in alike():
        short |= {name: f"{short[name]} #{place}" for place, name in enumerate(group, 1)}
    return [Shortened.of(lines[name], short[name]) for name in names]


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, and an exponent only for the very small or large."""
    if value is None:
        return UNDEFINED
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits - 2}e}"
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    # Values from 0.01 to 10, where most metrics lie, share their decimals and so line up.
    decimals = digits if -2 <= magnitude <= 0 else max(0, digits - 1 - magnitude)
    return f"{value:,.{decimals}f}"


def digits_apart(one: float | None, other: float | None) -> int:
    """The digits that it takes to see that two numbers differ. Billions of rows give narrow intervals."""
    return next((digits for digits in range(4, _MAX_DIGITS) if number(one, digits) != number(other, digits)), 4)


def exact(value: float) -> str:
    """Every digit, so that a threshold can be copied and gives the same counts."""
    return repr(float(value)).removesuffix(".0")


def amount(value: float | None) -> str:
    """A count of rows, or a sum of weights."""
    if value is None or not float(value).is_integer() or value >= 1e15:
        return number(value)
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listing(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b and c", or "a, b, c and 2 more"."""
    *first, last = names if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def left_out(kept: int, total: int, which: str, table: str) -> str:
    """Says what a table or chart leaves out and where to find it; nothing if it is whole."""
    if kept >= total:
        return ""
    return f"Showing {kept:,} of {total:,} {which}; {total - kept:,} left out are in result.{table}."


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)
