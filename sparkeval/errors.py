"""Errors that a user can fix. Anything else that is raised is a bug."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

# A column with more distinct values may hold names or addresses, which do not belong in a job's log.
MAX_VALUES_SHOWN = 10
# Control codes, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class SparkevalError(Exception):
    """The root of every error that a user can fix."""

    def __init__(self, message: str) -> None:
        # File names and cells reach messages, and a terminal would obey the codes in them.
        super().__init__("\n".join(map(printable, message.split("\n"))))


class SettingsError(SparkevalError, ValueError):
    """A setting is wrong, or does not fit the table's schema."""


class DataError(SparkevalError):
    """The input cannot be evaluated as it is."""


class InvalidRowsError(DataError):
    """Some rows are invalid. `counts` holds their number by reason."""

    def __init__(self, message: str, counts: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.counts = dict(counts or {})


class SetupError(SparkevalError):
    """Something that has to be installed is missing."""


class StoreError(SparkevalError):
    """A target cannot be written, or a saved run cannot be read."""


class MergeError(SparkevalError):
    """Runs do not fit together."""


class ResultLookupError(SparkevalError, LookupError):
    """A lookup matches no row of a result, or several."""


class GateError(SparkevalError):
    """A gate failed."""


def check_same(name: str, values: Sequence[object]) -> None:
    """Raises a MergeError unless the runs that are to be merged all have the same value."""
    for other in (value for value in values if value != values[0]):
        raise MergeError(f"The runs do not fit together: {name} is {values[0]!r} in one and {other!r} in another.")


def printable(text: str) -> str:
    """The text on one line, with escapes for whatever a terminal would not show as it is."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def few_listed(values: Collection[str]) -> str:
    """A column's distinct values if they are few, and else only that they are many."""
    return listed(sorted(values)) if len(values) <= MAX_VALUES_SHOWN else f"over {MAX_VALUES_SHOWN} distinct values"


def listed(values: Iterable[object], most: int = 12) -> str:
    """The values quoted and joined, cut short after `most`."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wrong: object, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to `wrong`, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(str(wrong).casefold(), by_folded)
    if near:
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
    return f"Choose from {listed(by_folded.values(), 30)}."
