"""What each gate found. A check is one gate in one place, such as a slice."""

from typing import NamedTuple

import pyarrow as pa

from sparkeval.report.tables.display import Cell, DisplayTable, Figure, count
from sparkeval.report.view import Decision, Row, View, having
from sparkeval.report.wording import LONGEST, counted, digits_apart, left_out, listing, number, sentences, shown
from sparkeval.settings.rules import parse_gate

_MAX_PLACES = 3


class Outcome(NamedTuple):
    """One rule. `lines` gives its worst failures, or the value that came nearest to failing."""

    rule: str
    # None if the rule is not applicable anywhere.
    passed: bool | None
    tally: str
    lines: list[str]
    # The failures that `lines` has no room for.
    more: int = 0


def _worst_first(checks: pa.Table, rule: str) -> pa.Table:
    return checks.sort_by([("value", "descending" if "<" in parse_gate(rule).operator else "ascending")])


def _by_rule(view: View) -> dict[str, pa.Table]:
    if not view.result.settings.gates:
        return {}
    table = having(view.run.gates, task=view.result.name)
    return {rule: _worst_first(having(table, rule=rule), rule) for rule in table["rule"].unique().to_pylist()}


def _value(view: View, row: Row) -> Figure:
    condition, metric = parse_gate(row["rule"]), view.result.catalogue.get(row["metric"])
    if metric and metric.is_count and condition.column in ("value", "difference"):
        return count(row["value"])
    # 0.79996 must not read as 0.8000 beside a failed "at least 0.8".
    return Figure(row["value"], number(row["value"], digits_apart(row["value"], condition.limit)))


def _place(view: View, row: Row) -> str:
    parts = [
        f"model {view.model_name(row['model'])}" if row["model"] is not None else "",
        view.slice_name(row) if row["slice_key"] is not None else "",
        view.window_name(row["window_start"]) if row["window_start"] else "",
        f"class {shown(row['class_name'], LONGEST)}" if row["class_name"] is not None else "",
        Decision.of(row).words,
    ]
    return ", ".join(part for part in parts if part)


def _line(view: View, row: Row) -> str:
    place, note = _place(view, row), row["note"] and row["note"].removeprefix("not applicable, as ")
    got = "not applicable" if row["passed"] is None else "no value" if row["value"] is None else _value(view, row).text
    return sentences(got, place and f"({place})", f"- {shown(note, 200)}" if note else "")


def _outcome(view: View, rule: str, checks: pa.Table) -> Outcome:
    failed, tested = having(checks, passed=False), having(checks, passed=[True, False])
    if not tested.num_rows:
        return Outcome(shown(rule), None, "", [_line(view, checks.slice(0, 1).to_pylist()[0])])
    worst = failed.slice(0, _MAX_PLACES) if failed.num_rows else tested.slice(0, 1)
    tally = counted(tested.num_rows, "check")
    tally = f"{failed.num_rows:,} of {tally} failed" if failed.num_rows else tally
    if skipped := checks.num_rows - tested.num_rows:
        tally += f", {skipped:,} not applicable"
    return Outcome(
        shown(rule),
        not failed.num_rows,
        "" if checks.num_rows == 1 else tally if failed.num_rows else f"{tally}, the closest",
        [_line(view, row) for row in worst.to_pylist()],
        max(0, failed.num_rows - _MAX_PLACES),
    )


def outcomes(view: View) -> list[Outcome]:
    """The rules that failed come first, and those that are not applicable last."""
    found = [_outcome(view, rule, checks) for rule, checks in _by_rule(view).items()]
    return sorted(found, key=lambda outcome: [False, True, None].index(outcome.passed))


def passed(found: list[Outcome]) -> bool | None:
    """None if no gate is applicable."""
    tested = [outcome.passed for outcome in found if outcome.passed is not None]
    return all(tested) if tested else None


def verdict(found: list[Outcome]) -> str:
    failed, skipped = (sum(outcome.passed is state for outcome in found) for state in (False, None))
    if skipped == len(found):
        return f"NO VERDICT: {counted(skipped, 'gate')} not applicable" if found else ""
    tested = counted(len(found) - skipped, "gate")
    line = f"FAILED: {failed:,} of {tested}" if failed else f"PASSED: {tested}"
    return f"{line} ({skipped:,} not applicable)" if skipped else line


def run_verdict(views: list[View]) -> str:
    """Of all the tasks together. It is empty if there are no gates."""
    found = [outcomes(view) for view in views]
    line = verdict([outcome for of_task in found for outcome in of_task])
    failed = [shown(view.result.name) for view, of_task in zip(views, found, strict=True) if passed(of_task) is False]
    return f"{line}, in {listing(failed)}" if failed and len(views) > 1 else line


def failures(view: View) -> DisplayTable:
    """Every failed check, where there are more than the verdict has room for."""
    failed = [having(checks, passed=False) for checks in _by_rule(view).values()]
    failed = [checks for checks in failed if checks.num_rows]
    if all(checks.num_rows <= _MAX_PLACES for checks in failed):
        return DisplayTable("Failed checks", [])
    rows: list[dict[str, Cell]] = [
        {
            "Gate": shown(row["rule"]),
            "Got": _value(view, row),
            "Where": _place(view, row) or "whole table",
            "Rows": count(row["row_count"]),
            "Note": shown(row["note"], 200) if row["note"] else "",
        }
        for checks in failed
        for row in checks.slice(0, view.most_rows // len(failed)).to_pylist()
    ]
    total = sum(checks.num_rows for checks in failed)
    return DisplayTable("Failed checks", rows, left_out(len(rows), total, "checks, the worst of each gate", "gates"))
