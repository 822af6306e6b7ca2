"""Dates, timestamps and ISO 8601 text as seconds since 1970. A null is NaN.

An *instant* counts seconds in UTC. A *clock* time counts them as a wall clock in some zone shows them.
"""

from __future__ import annotations

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.cells import Array
from sparkeval.sources.source import NeedsSpark

# pyarrow knows no daylight saving time after 2037.
_END_OF_LISTED_RULES = 2_114_380_800
_DAY = 86_400
# The calendar repeats every 400 years.
_CALENDAR_CYCLE = 146_097 * _DAY
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO = (
    r"^ *(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
    r"(?:[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)? ?(?P<zone>[-+A-Z].*?)?)? *$"
)


def seconds(array: pa.Array, timezone: str, source_zone: str, date_zone: str) -> Array:
    """Computes `core.expr.seconds`, which explains the three zones."""
    if pa.types.is_dictionary(array.type):
        by_entry = pa.array(seconds(array.dictionary, timezone, source_zone, date_zone))
        return np.asarray(by_entry.take(array.indices).to_numpy(zero_copy_only=False))
    is_valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
    if pa.types.is_date(array.type):
        return np.asarray(array.view(pa.int32()).to_numpy(zero_copy_only=False) * float(_DAY))
    if pa.types.is_timestamp(array.type):
        whole = _integers(array) // _TICKS_A_SECOND[array.type.unit]
        whole = whole if array.type.tz else _instants(whole, source_zone)
    else:
        whole, is_valid = _parsed(array, source_zone, date_zone)
    whole = _on_clock(whole, timezone)
    return whole.astype(float) if is_valid is None else np.where(is_valid, whole, np.nan)


def _integers(array: pa.Array) -> Array:
    whole = array.cast(pa.int64())
    return np.asarray((whole.fill_null(0) if whole.null_count else whole).to_numpy())


def _on_clock(instants: Array, timezone: str) -> Array:
    """Instants as clock times in the zone."""
    if timezone == "UTC":
        return instants
    known = pa.array(instants.clip(-_CALENDAR_CYCLE, _END_OF_LISTED_RULES), pa.timestamp("s", timezone))
    offsets = pc.subtract(pc.local_timestamp(known).cast(pa.int64()), known.cast(pa.int64())).to_numpy().copy()
    if (is_far := instants > _END_OF_LISTED_RULES).any():
        # Offsets change on the quarter hour, and the calendar repeats.
        in_cycle = (instants[is_far] - _END_OF_LISTED_RULES) % _CALENDAR_CYCLE + _END_OF_LISTED_RULES
        quarters, place = np.unique(in_cycle // 900 * 900, return_inverse=True)
        found = [datetime.fromtimestamp(quarter, ZoneInfo(timezone)).utcoffset() for quarter in quarters.tolist()]
        offsets[is_far] = np.array(found, "m8[s]").astype(np.int64)[place]
    clock: Array = instants + offsets
    return clock


def _instants(clock: Array, timezone: str) -> Array:
    """Clock times in the zone as instants.

    As in Spark, a time that a change of the clocks repeats or skips takes the offset from before the change.
    """
    if timezone == "UTC":
        return clock
    before, after = (clock - (_on_clock(near, timezone) - near) for near in (clock - _DAY, clock + _DAY))
    is_after = (_on_clock(before, timezone) != clock) & (_on_clock(after, timezone) == clock)
    return np.asarray(np.where(is_after, after, before))


def _parsed(text: pa.Array, source_zone: str, date_zone: str) -> tuple[Array, Array]:
    """The instants, and which texts are ISO 8601."""
    parts = pc.extract_regex(text, _ISO)
    *digits, zones = parts.flatten()
    year, month, day, hour, minute, second = (_integers(pc.utf8_lpad(part, 1, "0")) for part in digits)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, following = (part.astype("M8[D]").astype(np.int64) for part in (months, months + np.timedelta64(1, "M")))
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    whole = (first + day - 1) * _DAY + hour * 3600 + minute * 60 + second
    implied = pc.if_else(pc.equal(digits[3], ""), date_zone, source_zone)
    zones = pc.if_else(pc.equal(zones, ""), implied, zones).fill_null("UTC").dictionary_encode()
    for number, zone in enumerate(zones.dictionary.to_pylist()):
        rows = zones.indices.to_numpy() == number
        if (placed := _in_written_zone(whole[rows], zone)) is None:
            is_valid[rows] = False
        else:
            whole[rows] = placed
    return whole, is_valid


def _in_written_zone(clock: Array, zone: str) -> Array | None:
    """Clock times as instants, in a zone such as "+02:00" or "Europe/Paris". None if the text is no zone."""
    if offset := re.fullmatch(r"Z|UTC|(?:UTC|GMT)?([-+])(0\d|1[0-7])(?::?([0-5]\d))?", zone):
        return clock - (int(offset[2] or 0) * 3600 + int(offset[3] or 0) * 60) * (-1 if offset[1] == "-" else 1)
    # Java has its own meanings for abbreviations, and more ways to write an offset.
    if re.fullmatch(r"[A-FH-Z][A-Z]T|UT|(UTC?|GMT)?[-+][\d:]+", zone) and zone != "CET":
        raise NeedsSpark(f"only Spark knows the time zone {zone!r} in the window's text")
    try:
        return _instants(clock, ZoneInfo(zone).key)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
