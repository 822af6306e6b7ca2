"""What was evaluated, and how, in words."""

from collections.abc import Mapping

from sparkeval.report.view import View
from sparkeval.report.wording import counted, percent, sentences, shown

_MAX_NAMES = 6


def _names(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def _columns(columns: object) -> str:
    if isinstance(columns, Mapping | tuple):
        entries = columns.values() if isinstance(columns, Mapping) else columns
        return _names([shown(entry, 40) if isinstance(entry, str) else f"({_columns(entry)})" for entry in entries])
    return "" if columns is None else shown(columns)


def title(views: list[View]) -> str:
    return views[0].title if len(views) == 1 else f"Evaluation of {len(views)} tasks"


def subject(views: list[View]) -> str:
    """Tasks with their own filters have different numbers of rows."""
    rows = {view.result.measurer.counts["rows"] + view.result.measurer.counts["rows_pending"] for view in views}
    return f"{'up to ' * (len(rows) > 1)}{counted(max(rows), 'row')} from {shown(views[0].run.info['source'], 160)}"


def inputs(view: View) -> dict[str, str]:
    result, settings = view.result, view.result.settings
    task, window = result.task, settings.window
    filters = (" ".join(where.splitlines()) for where in (settings.where, task.where) if where)
    columns = {name: _columns(given) for name, given in task.column_fields().items()}
    facts = {
        "label": columns.pop("label"),
        **{name: shown(text) for name, text in task.described(view).items()},
        **columns,
        "model column": _columns(settings.model),
        "baseline": _columns(result.baseline),
        "weight": _columns(settings.weight),
        "cluster": _columns(settings.cluster),
        "where": "; ".join(shown(where, 300) for where in filters),
        "slices": _names([" x ".join(shown(column, 40) for column in cross) for cross in settings.slices]),
        "windows": f"each {window.every} ({shown(window.column)}, {window.timezone})" if window else "",
        "search": _columns(settings.search),
        "run": _columns(view.run.run_id),
        "reference": reference_name(view) if result.reference else "",
        "merged from": _names([shown(run, 40) for run in view.run.info.get("merged_from") or []]),
    }
    return {name: text for name, text in facts.items() if text}


def reference_name(view: View) -> str:
    run_id = view.run.info["reference"]["run_id"]
    return "the reference run" if run_id is None else shown(run_id, 40)


def assumption(view: View) -> str:
    """What the intervals and tests rest on."""
    unit = view.result.task.unit
    if cluster := view.result.settings.cluster:
        return f"Intervals take {unit} as independent unless they share a value of {shown(cluster, 40)}."
    return f"Intervals take {unit} as independent. If a user or the like has many {unit}, set cluster to its id."


def dropped_line(view: View) -> str:
    dropped, rows = view.result.measurer.counts["rows_dropped"], sum(view.result.measurer.counts.values())
    return f"Dropped {counted(dropped, 'invalid row')} ({percent(dropped / rows)})" if dropped else ""


def method(view: View) -> dict[str, str]:
    info = view.run.info
    why, reasons = info.get("scanner_reason", ""), "; ".join(info.get("pass_reasons") or [])
    facts = {
        "scanner": sentences(info.get("scanner", ""), why and f"({why})"),
        "passes": f"{info['passes']} ({reasons})" if reasons else info.get("passes"),
        "time": info.get("seconds") and f"{info['seconds']:,.2f} s",
        "sparkeval": info.get("version"),
    }
    return {name: shown(text, 400) for name, text in facts.items() if text}
