"""Rewrites dates such as 2026/03/14, 14.03.26 and 14 Mar 2026 as ISO 8601."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date

from sparkeval.errors import DataError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ORDERS = ("dmy", "mdy", "ymd")
_PART = r"(?:\d\d?|\d{4}|[A-Za-z]{3,9})"
DATE_AND_TIME = rf"^(?P<date>(?:{_PART}[-/., ]{{1,3}}){{2}}(?:\d\d?|\d{{4}}))(?P<time>(?:,?[ T].*)?)$"


def readings(text: str) -> dict[str, date]:
    """The date that the text means in each order that fits it: "13/02/2026" fits "dmy", and "01/02/2026" "mdy" too."""
    found, parts = dict[str, date](), re.findall(r"\w+", text.lower())
    for order in _ORDERS:
        day, month, year = (parts[order.index(letter)] for letter in "dmy")
        month = next((str(at) for at, name in enumerate(_MONTHS, 1) if name.startswith(month)), month)
        with suppress(ValueError):
            # As in POSIX, the years 69 to 99 are the last century's.
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
            found |= {order: date(century + int(year), int(month), int(day))} if len(year) > 1 else {}
    # A month's name or a year in front leaves no doubt, whatever the column's other dates are like.
    is_plain = found and re.search(r"[A-Za-z]|^\d{4}", text)
    return dict.fromkeys(_ORDERS, next(iter(found.values()))) if is_plain else found


def possible_orders(texts: Collection[str]) -> dict[str, list[date]]:
    """The orders that fit all of a column's dates, with the dates that each gives."""
    found = list(map(readings, texts))
    orders = {order: [each[order] for each in found] for order in _ORDERS if all(order in each for each in found)}
    spans = {order: max(dates) - min(dates) for order, dates in orders.items() if dates}
    # Days of one month that are taken for years spread over decades.
    if spans and spans.get("ymd", min(spans.values())) > min(spans.values()):
        del orders["ymd"]
    return orders


def order_of(texts: Collection[str], name: str, file: str) -> str:
    """The order of a column's dates, such as "dmy". Raises if none fits them all, or if two give different dates."""
    orders = possible_orders(texts)
    if len(set(map(tuple, orders.values()))) == 1:
        return next(iter(orders))
    problem = "day first and others with the month first"
    if orders:
        problem = "year first or last" if "ymd" in orders else "day or the month first"
    raise DataError(
        f"The column {name!r} of {file} has dates with the {problem}. Write them like 2026-03-14, or give "
        f"their format in place of the column, such as to_date({name}, 'dd/MM/yyyy')."
    )


def iso_date(text: str, order: str) -> str | None:
    return day.isoformat() if text and (day := readings(text).get(order)) else None


def iso_time(time: str) -> str:
    if match := re.fullmatch(r",? (0?\d|1[0-2])(:[\d:.]+)\s?([AP])M", time, re.IGNORECASE):
        return f" {int(match[1]) % 12 + 12 * (match[3] in 'Pp'):02}{match[2]}"
    return time.removeprefix(",")
