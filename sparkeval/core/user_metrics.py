"""Users' own metrics, written in SQL."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from sparkeval.core import fields as read
from sparkeval.core.cells import Array
from sparkeval.core.fields import Declared, setting
from sparkeval.core.measurer import Measurer
from sparkeval.core.metric import Direction, Metric, share_interval, smooth_metric
from sparkeval.core.row_sql import normal_form, placeholders, read_row_sql, with_placeholders
from sparkeval.core.smooth import Smooth, Term
from sparkeval.errors import SettingsError, suggestion
from sparkeval.stats.estimates import Estimate, Interval, ratio
from sparkeval.stats.intervals import Confidence

_OF_ROW = "SQL for a number or a condition of each row"


@dataclass(frozen=True)
class UserMetric(Declared):
    kind: ClassVar[str]

    _: KW_ONLY
    direction: Direction | None = setting(read.one_of("maximize", "minimize"), "which way is better", None)

    @property
    def parts(self) -> list[str]:
        raise NotImplementedError

    def declare(self, name: str) -> Metric:
        raise NotImplementedError

    def to_mapping(self) -> dict[str, Any]:
        return {self.kind: self.parts[0] if len(self.parts) == 1 else self.parts, "direction": self.direction}

    def meaning(self) -> tuple[str, ...]:
        return self.kind, *map(normal_form, self.parts)

    def bound_to(self, columns: Mapping[str, str]) -> list[str]:
        """Its SQL, with each placeholder as its column's SQL."""
        return [with_placeholders(sql, columns) for sql in self.parts]

    def check_placeholders(self, name: str, roles: Collection[str]) -> None:
        for role in (role for sql in self.parts for role in placeholders(sql) if role not in roles):
            choices = suggestion(f":{role}", (f":{known}" for known in roles))
            raise SettingsError(f"The metric {name!r} uses :{role}, which the task does not have. {choices}")


@dataclass(frozen=True)
class Mean(UserMetric):
    """The weighted mean of a SQL expression. A condition counts as 1 or 0.

    Parameters
    ----------
    sql
        Any expression of one row. `:label`, `:prediction` and `:score` stand for each model's columns as stored.
    direction
        "maximize" or "minimize", if one way is better.

    Examples
    --------
    >>> from sparkeval import Mean, Regression, evaluate
    >>> far_off = Mean("abs(:prediction - :label) > 30", direction="minimize")
    >>> evaluate({"y": [10, 20], "p": [15, 90]}, Regression("y", "p", metrics={"far_off": far_off}))["far_off"]
    0.5
    """

    kind: ClassVar[str] = "mean"
    sql: str = setting(read_row_sql, _OF_ROW)

    @property
    def parts(self) -> list[str]:
        return [self.sql]

    def declare(self, name: str) -> Metric:
        term = _term(name, 0)._replace(tails=("max", "min"))
        mean = Smooth([term], lambda mean: mean)

        def interval(state: Measurer, value: Array, confidence: Confidence) -> Interval:
            """In the shape that the values have: a share if each is 0 or 1, and else skewed."""
            lowest, squares, plain = (state.sum(term.name + part) for part in (".min", ".squares", "*weight"))
            skewed = mean.skewed(state, value, confidence, np.where(lowest < 0, -np.inf, 0))
            is_share = (lowest >= 0) & (np.abs(squares - plain) <= 1e-12 * plain)
            return skewed.replaced_where(is_share, share_interval(term.name, state, confidence))

        return smooth_metric(name, mean, direction=self.direction, interval=interval)


@dataclass(frozen=True)
class Sum(Mean):
    """The weighted sum of a SQL expression. Its interval takes the rows' total weight as fixed.

    The parameters are those of `Mean`.

    Examples
    --------
    >>> from sparkeval import Regression, Sum, evaluate
    >>> task = Regression("y", "p", metrics={"unsold": Sum("greatest(:prediction - :label, 0)")})
    >>> evaluate({"y": [10, 20], "p": [15, 12]}, task)["unsold"]
    5.0
    """

    kind: ClassVar[str] = "sum"

    def declare(self, name: str) -> Metric:
        def times_weight(state: Measurer, mean: Estimate) -> Estimate:
            total = mean.transformed(lambda value: value * state.weight, state.weight)
            return total._replace(value=state.sum(f"{_term(name, 0).name}.sum"))

        metric = super().declare(name).amended(times_weight)
        return replace(
            metric, paired=metric.paired and metric.paired.scaled(lambda state, group, _: state.weight[group])
        )


@dataclass(frozen=True)
class Ratio(UserMetric):
    """The weighted sum of one SQL expression over that of another, with the delta method's interval.

    Parameters
    ----------
    numerator, denominator
        Expressions of one row, as for `Mean`.
    direction
        "maximize" or "minimize", if one way is better.

    Examples
    --------
    >>> from sparkeval import Binary, Ratio, evaluate
    >>> caught = Ratio("amount * :label * CAST(:score >= 0.5 AS INT)", "amount * :label", direction="maximize")
    >>> table = {"y": [1, 1, 0], "s": [0.9, 0.2, 0.6], "amount": [75, 25, 10]}
    >>> evaluate(table, Binary("y", "s", metrics={"caught": caught}))["caught"]
    0.75
    """

    kind: ClassVar[str] = "ratio"
    numerator: str = setting(read_row_sql, _OF_ROW)
    denominator: str = setting(read_row_sql, _OF_ROW)

    @property
    def parts(self) -> list[str]:
        return [self.numerator, self.denominator]

    def declare(self, name: str) -> Metric:
        quotient = Smooth([_term(name, 0), _term(name, 1)], ratio)
        return smooth_metric(name, quotient, direction=self.direction, why="the denominator's sum is 0")


def _term(metric: str, part: int) -> Term:
    return Term(f"{metric}:{part}", lambda inputs: inputs.user[metric][part])


_KINDS: dict[str, Any] = {kind.kind: kind for kind in (Mean, Sum, Ratio)}


def read_user_metrics(setting_name: str, value: Any) -> dict[str, UserMetric]:
    if not isinstance(value, Mapping):
        raise read.refuse(setting_name, value, "a dict of name to Mean(...), Sum(...) or Ratio(...)")
    for name in value:
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)):
            raise read.refuse("A metric's name", name, "lower-case letters, digits and underscores, as gates spell it")
    return {name: _read_one(name, entry) for name, entry in value.items()}


def _read_one(name: str, entry: Any) -> UserMetric:
    if isinstance(entry, UserMetric):
        return entry
    kinds = [key for key in entry if key != "direction"] if isinstance(entry, Mapping) else []
    parts = entry[kinds[0]] if len(kinds) == 1 and kinds[0] in _KINDS else []
    parts = parts if isinstance(parts, list | tuple) else [parts]
    if len(parts) != (2 if kinds == ["ratio"] else 1):
        wanted = "Mean(...), Sum(...) or Ratio(...), or in a job file {mean: SQL}, {sum: SQL} or {ratio: [SQL, SQL]}"
        raise read.refuse(f"The metric {name!r}", entry, wanted)
    metric: UserMetric = _KINDS[kinds[0]](*parts, direction=entry.get("direction"))
    return metric
