"""Chooses each column's type from its role in the settings and, inside SQL, from its cells."""

import re
from collections.abc import Callable, Collection, Mapping

from sparkeval.settings import Settings
from sparkeval.sources.references import conditions, in_sql, inside, named, renamed, used_as_numbers
from sparkeval.sources.text.cells import DATE
from sparkeval.sources.text.dates import order_of, possible_orders

Kinds = Mapping[str, set[str]]
_ISO_DATE = re.compile(r"""['"]\d{4}-\d\d-\d\d""")


def choose_kinds(
    sampled: Kinds, survey: Callable[[Collection[str]], Kinds], settings: Settings, file: str
) -> tuple[dict[str, tuple[str, str]], str | None]:
    """For each column of the dataset its source and kind, and the filter in terms of those columns.

    `sampled` has the kinds of the first cells of each column in use. `survey` finds those of all its cells.
    """
    numbers, labels = named(settings.number_inputs(), sampled), named(settings.label_inputs(), sampled)
    in_expressions, in_where = inside(settings.inputs(), sampled), in_sql(settings.where or "", sampled)
    lists = named(list_inputs(settings), sampled)
    as_numbers = used_as_numbers(settings, sampled)
    windows = named([settings.window.column] if settings.window else [], sampled) - in_expressions
    # A filter that gives a date's format reads the cells as they are written.
    beside_iso = [part for part in conditions(settings.where or "") if _ISO_DATE.search(part)]
    dated_in_where = set() if "yy" in (settings.where or "") else in_sql(" ".join(beside_iso), sampled)
    dated = {name for name in windows | dated_in_where if _dates(sampled[name])}

    def is_known(name: str) -> bool:
        if name in dated:
            return len(possible_orders(_dates(sampled[name]))) < 2
        final = {"text", "iso", "nested", *(["number"] if name in as_numbers else [])}
        return bool(sampled[name] & final or _dates(sampled[name]))

    unknown = [name for name in (in_expressions | in_where | dated) - numbers if not is_known(name)]
    kinds = {**sampled, **survey(unknown)}

    def in_role(name: str) -> str:
        if name in numbers:
            return next((kind for kind in ("nested", "map", "array") if kind in kinds[name]), "number")
        if name in in_expressions or "nested" in kinds[name]:
            return _in_sql(kinds[name], name in as_numbers)
        if name in lists and "map" in kinds[name]:
            return "map"
        if name in dated & windows:
            return order_of(_dates(kinds[name]), name, file)
        return "label" if name in labels else "text"

    columns, aliases = {name: (name, in_role(name)) for name in sampled}, {}
    for name in sorted(in_where - numbers - in_expressions):
        is_dated = name in dated & dated_in_where
        kind = order_of(_dates(kinds[name]), name, file) if is_dated else _in_sql(kinds[name], name in as_numbers)
        if kind != columns[name][1]:
            # A slice that the filter compares as a number is still reported as it is written.
            if named(settings.inputs(), [name]):
                aliases[name] = f"{name} (in where)"
            columns[aliases.get(name, name)] = (name, kind)
    return columns, settings.where and renamed(settings.where, aliases)


def list_inputs(settings: Settings) -> list[str]:
    return [sql for task in settings.tasks.values() for sql in task.inputs("list")]


def truth_names(sampled: Kinds, settings: Settings) -> tuple[tuple[str, str], ...]:
    """Renamings of classes, for a label of true and false with a prediction of 1 and 0, or the reverse.

    The prediction is then spelt as the label is.
    """
    kinds = [sampled[name] for text in settings.label_inputs() for name in named([text], sampled)]
    if kinds and kinds[0] == {"boolean"} and any(other and other <= {"whole", "number"} for other in kinds):
        return ("1", "true"), ("0", "false")
    return (("true", "1"), ("false", "0")) if kinds and kinds[0] <= {"whole", "number"} and {"boolean"} in kinds else ()


def _in_sql(kinds: set[str], is_used_as_number: bool) -> str:
    """The kind to give a column that SQL reads, from the kinds of its cells."""
    if "nested" in kinds:
        return "nested"
    if len(kinds) == 1 and kinds <= {"whole", "boolean", "array", "map"}:
        return min(kinds)
    is_number = "number" in kinds and kinds <= {"whole", "number"}
    return "number" if is_number or (is_used_as_number and kinds != {"iso"}) else "text"


def _dates(kinds: set[str]) -> list[str]:
    return [kind.removeprefix(DATE) for kind in kinds if kind.startswith(DATE)]
