"""Each row falls in the window that its zone's clock gives it."""

from datetime import date, datetime, timezone

import pyarrow as pa
import pytest

from sparkeval import DataError, Regression, SettingsError, TimeWindow
from tests.evaluating import evaluate_locally


@pytest.mark.parametrize(
    ("every", "starts"),
    [
        ("week", [(2024, 2, 26), (2024, 3, 4)]),
        ("month", [(2024, 2, 1), (2024, 3, 1)]),
        ("day", [(2024, 2, 29), (2024, 3, 3), (2024, 3, 4)]),
    ],
)
def test_a_date_never_shifts(run, every, starts):
    table = {"t": [date(2024, 2, 29), date(2024, 3, 3), date(2024, 3, 4), None], "y": [0] * 4, "p": [1] * 4}
    result = run(table, Regression("y", "p"), window=TimeWindow("t", every, "America/Los_Angeles"), on_invalid="drop")
    found = result.metrics["window_start"].drop_null().unique().to_pylist()
    assert found == [datetime(*start, 8, tzinfo=timezone.utc) for start in starts]


@pytest.mark.parametrize(
    ("times", "source_timezone"),
    [
        (["2025-06-01T03:30:00Z", "2025-06-01 06:30+02:00"], None),
        (["2025-05-31", "2025-06-01"], None),
        (["2025-05-31 23:30", "2025-06-01 00:30:00.5"], "America/New_York"),
        ([datetime(2025, 6, 1, 3, 30), datetime(2025, 6, 1, 4, 30)], "UTC"),
        ([datetime(2025, 5, 31, 23, 30), datetime(2025, 6, 1, 0, 30)], "America/New_York"),
    ],
)
def test_times_as_text_or_without_a_zone(times, source_timezone):
    table, task = pa.table({"t": times, "y": [0, 0], "p": [1, 2]}), Regression("y", "p")
    result = evaluate_locally(
        table, task, window=TimeWindow("t", "day", "America/New_York", source_timezone=source_timezone)
    )
    assert [result.value("mae", window=day) for day in ("2025-05-31", "2025-06-01")] == [1, 2]
    if source_timezone:
        with pytest.raises((SettingsError, DataError), match="source_timezone"):
            evaluate_locally(table, task, window=TimeWindow("t", "day", "America/New_York"), on_invalid="drop")


def test_an_ambiguous_date_is_never_dropped():
    table = pa.table({"t": ["2025-01-02", "01/02/2025"], "y": [0, 0], "p": [1, 2]})
    with pytest.raises(DataError, match="Day-first and month-first"):
        evaluate_locally(table, Regression("y", "p"), window="t", on_invalid="drop")


def test_texts_at_the_edges_of_iso_8601(run):
    """New York's clocks skipped 02:30 on 9 March 2025, and showed 01:30 twice on 2 November."""
    hours = {
        "2025-03-09 02:30": "2025-03-09T07",
        "2025-03-09T03:30:00": "2025-03-09T07",
        "2025-11-02 1:30": "2025-11-02T05",
        "2025-11-02 02:30": "2025-11-02T07",
        " 2024-02-29 ": "2024-02-29T00",
        "2025-01-01T00:10:59.123456789+05:30": "2024-12-31T18",
        "2025-01-01 23:00-0800": "2025-01-02T07",
        "2025-01-03 00:00:00+01": "2025-01-02T23",
        "2025-07-01 12:00:00 Europe/Paris": "2025-07-01T10",
        "2025-07-02 12:00:00 UTC": "2025-07-02T12",
    }
    table = {"t": [*hours, "NA", "", None], "y": [0] * 13, "p": [1] * 13}
    window = TimeWindow("t", "hour", source_timezone="America/New_York")
    result = run(table, Regression("y", "p"), window=window, on_invalid="drop")
    starts = result.metrics["window_start"].drop_null().unique().to_pylist()
    assert ({f"{start:%Y-%m-%dT%H}" for start in starts}, result["rows"]) == (set(hours.values()), len(hours))


def test_texts_that_are_no_time(run):
    texts = ["2025-02-29", "2025-13-01", "2025-01-01 24:00", "2025-01-01 10:00 AM", "2025-1-1", "2025-01-01 10:00:60"]
    with pytest.raises(DataError, match=r"\b6\b.*not an ISO 8601"):
        run({"t": texts, "y": [0] * 6, "p": [1] * 6}, Regression("y", "p"), window="t")


def test_a_spreadsheets_serial_dates_are_named(run):
    table = {"y": [0, 1], "s": [0.2, 0.7], "day": ["45123", "45123.5"]}
    with pytest.raises(DataError, match="A spreadsheet saves dates as numbers"):
        run(table, Regression("y", "s"), window="day")
