"""Time windows in a stated zone, whatever zone the cluster is in."""

import math
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from sparkeval.core import expr as f
from sparkeval.core.bound import named, not_missing
from sparkeval.core.expr import ISO_LOCAL_TIME, Column, Expr
from sparkeval.core.plan import Check
from sparkeval.core.schema import Schema
from sparkeval.errors import SettingsError
from sparkeval.settings import TimeWindow

# Every zone in use is a whole number of quarter hours from UTC.
_QUARTER_HOUR = 900
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799
_DAYS_IN_400_YEARS = 146_097
_ZONE_ADVICE = "Set the window's source_timezone to the zone that those times are in, such as 'UTC'."
_SPREADSHEET_DATE = " *[0-9]{5}([.][0-9]+)? *"


def _serial_advice(column: Column) -> str:
    days = f"int(double({column.sql}))"
    return f"A spreadsheet saves dates as numbers such as 45123: use date_add(DATE '1899-12-30', {days})."


class Windows:
    """`key` numbers a row's window: an hour by its starting instant, and longer ones by their first day."""

    def __init__(self, window: TimeWindow, schema: Schema) -> None:
        self._window, self._zone = window, ZoneInfo(window.timezone)
        self._source_zone = window.source_timezone or ("UTC" if window.timezone == "UTC" else None)
        field = schema.find("window", window.column)
        column = field.column
        self.checks = [not_missing("window", column)]
        if column.kind == "text":
            self._check_text(column)
        elif column.kind == "local_time" and self._source_zone is None:
            raise SettingsError(f"{named('window', column)} holds times that carry no zone. {_ZONE_ADVICE}")
        elif column.kind not in ("date", "timestamp", "local_time"):
            raise SettingsError(
                f"window must be a date or a timestamp, but {column.name!r} is {field.type_name}. "
                "Convert it with a SQL expression such as timestamp_seconds(...) or to_date(..., 'yyyyMMdd'). "
                f"{_serial_advice(column)}"
            )
        if column.kind == "date" and window.every == "hour":
            raise SettingsError(f"window is every 'hour', but {column.name!r} holds dates. Use 'day' or longer.")
        # A day's margin, as the first or last local midnight of those years may be outside them in UTC.
        outside = f"{named('window', column)} is not in the years 1 to 9999"
        self.checks.append(Check(self._seconds(column), _FIRST_SECOND - 86400, _LAST_SECOND + 86400, outside))
        self.key = self._key(column)
        self.span = cache(self._span)

    def _seconds(self, column: Column, timezone: str = "UTC") -> Expr:
        return f.seconds(column, timezone, self._source_zone or "UTC", self._window.timezone)

    def _key(self, column: Column) -> Expr:
        clock = self._seconds(column, self._window.timezone)
        if self._window.every == "hour":
            return f.floor((self._seconds(column) - clock + f.floor(clock / 3600) * 3600) / _QUARTER_HOUR)
        day = f.floor(clock / 86400)
        if self._window.every == "week":
            # Day 0 was a Thursday.
            return f.floor((day + 3) / 7) * 7 - 3
        return f.first_of_month(day) if self._window.every == "month" else day

    def _span(self, key: int) -> tuple[int, int]:
        """The window's ends, cut to the times that Python can hold."""
        ends = (
            (key * _QUARTER_HOUR, key * _QUARTER_HOUR + 3600) if self._window.every == "hour" else self._midnights(key)
        )
        start, end = (min(max(second, _FIRST_SECOND), _LAST_SECOND) for second in ends)
        return start, end

    def _midnights(self, day: int) -> tuple[int, int]:
        # Dates near the years 1 and 9999 would overflow, so they are shifted by 400 years, which repeat the calendar.
        shift = _DAYS_IN_400_YEARS * ((day < _FIRST_SECOND // 86400 + 400) - (day > _LAST_SECOND // 86400 - 400))
        start = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(days=day + shift)
        end = start + timedelta(days={"day": 1, "week": 7, "month": 31}[self._window.every])
        end = end.replace(day=1) if self._window.every == "month" else end
        return int(start.timestamp()) - shift * 86400, int(end.timestamp()) - shift * 86400

    def _check_text(self, column: Column) -> None:
        name = named("window", column)
        advice = (
            "Day-first and month-first dates look alike, so give the format in the window's column, "
            f"such as to_date({column.sql}, 'dd/MM/yyyy')."
        )
        unreadable = f"{name} is not an ISO 8601 date or time"
        self.checks += [
            Check(f.matches(column, " *(NA|NaT|NULL)? *"), 0, 0, self.checks[0].reason),
            Check(f.matches(column, _SPREADSHEET_DATE), 0, 0, f"{name} is a number", _serial_advice(column), "fatal"),
            Check(self._seconds(column), -math.inf, math.inf, unreadable, advice, "fatal"),
        ]
        if self._source_zone is None:
            is_naive = f.matches(column, f" *{ISO_LOCAL_TIME} *")
            self.checks.append(Check(is_naive, 0, 0, f"{name} carries no zone", _ZONE_ADVICE, "fatal"))
