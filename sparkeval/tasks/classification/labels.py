"""Labels compare by value: 4 equals 4.0, and true equals 1."""

import re
from typing import Any

import numpy as np

from sparkeval.core.expr import SPELT_NUMBER, Column
from sparkeval.core.fields import label_text

_NUMBER = re.compile(f"{SPELT_NUMBER}|[-+]?[1-9][0-9]*")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def as_number(name: str) -> float | None:
    """The number that a label spells. A code such as 007 spells none."""
    return float(name) if _NUMBER.fullmatch(name) else _BOOLEANS.get(name.lower())


def identity(value: Any) -> str:
    """A canonical text for a label: 1, 1.0, "1.0" and True all give "1"."""
    name = label_text(value)
    number = as_number(name)
    return name if number is None or abs(number) >= 2**53 else label_text(number)


def number_or_text(name: str) -> str:
    """The identity of a label that is written as a number. Words such as true stay as they are."""
    return identity(name) if re.fullmatch(SPELT_NUMBER, name) else name


def spellings(name: str, column: Column) -> list[Any]:
    """The values that the column could hold for the label. For text, a number stands for every way to spell it."""
    number = as_number(name)
    if column.kind != "text":
        # A float32 column holds 0.1 as another double.
        single = [float(np.float32(number))] if column.kind == "float" and number and not number.is_integer() else []
        return [] if number is None else list(dict.fromkeys([number, *single]))
    if number is None or abs(number) >= 2**53:
        return [name]
    words = [word for word, value in _BOOLEANS.items() if value == number]
    forms = [name, label_text(number), number]
    return list(dict.fromkeys([*forms, *(case(word) for word in words for case in (str, str.title, str.upper))]))
