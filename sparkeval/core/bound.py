"""A task bound to a table's columns: which rows are valid, and what to keep of them."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from operator import mul
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core.aggregators import Aggregator
from sparkeval.core.binning import Binning
from sparkeval.core.cells import MOMENTS, Cells
from sparkeval.core.expr import Column, Expr
from sparkeval.core.fields import by_model
from sparkeval.core.plan import BY_BUCKET, PENDING, Aggregation, Check, Code
from sparkeval.core.schema import LABELS, NUMBERS, VECTORS, Schema, require
from sparkeval.core.smooth import Needs, Weighted
from sparkeval.core.state import Classes
from sparkeval.stats.delta import BUCKETS

if TYPE_CHECKING:
    from sparkeval.settings import Settings

LARGEST = sys.float_info.max


class Scanned(NamedTuple):
    """The cells that an engine returns for one table. The key `dimension_i` of a cell is an index into `values[i]`."""

    table: Aggregation
    cells: Cells
    values: Sequence[Sequence[Any]]

    @classmethod
    def empty(cls, table: Aggregation) -> Scanned:
        whole, real = np.empty(0, np.int64), np.empty(0)
        keys = [*(f"dimension_{index}" for index in range(len(table.dimensions))), "key"]
        values = {"rows": whole} | dict.fromkeys([*table.values, *(MOMENTS if table.moments else ())], real)
        cells = Cells(dict.fromkeys(keys, whole) | dict.fromkeys(table.exact, real), values)
        return cls(table, cells, [()] * len(table.dimensions))


def named(role: str, column: Column) -> str:
    return f"{role} {column.name!r}"


def not_missing(role: str, column: Column) -> Check:
    reason = f"{named(role, column)} is null or NaN"
    if column.kind == "float":
        return Check(f.number(column), -math.inf, math.inf, reason)
    return Check(f.present(column), 1, 1, reason)


def finite(name: str, value: Expr) -> list[Check]:
    return [
        Check(value, -math.inf, math.inf, f"{name} is null or NaN"),
        Check(value, -LARGEST, LARGEST, f"{name} is infinite"),
    ]


def has_length(role: str, column: Column, length: int) -> list[Check]:
    reason = f"{named(role, column)} does not have {length} element{'s' * (length != 1)}"
    return [not_missing(role, column), Check(f.length(column), length, length, reason)]


class BoundTask:
    """A task whose column names are resolved against a schema. The constructor raises if they do not fit it.

    `inputs` has a namespace of expressions for each model, such as `label` and `prediction`. It is the `row` that a
    metric's `needs` gets. `checks` says which rows are valid.
    """

    # The table that the metrics' sums may be computed with, to save finding each row's cell twice. See
    # `engines.sharing`.
    host: str | None = None
    # The task's tables whose weights are also kept for each bucket of clusters.
    bucketed: ClassVar[tuple[str, ...]] = ()
    tolerance = 0.001

    def __init__(self, settings: Settings, schema: Schema) -> None:
        task, weight = settings.lone_task, settings.weight
        self.task, self.settings, self.schema, self.baseline = task, settings, schema, settings.baseline_name
        self.checks: list[Check] = []
        # Values other than the label that a row may lack until its label arrives.
        self.known_with_label: set[Expr] = set()
        if task.where:
            is_kept = f.number(require(schema, "the task's where", task.where, ("boolean",), "a condition").column)
            self.checks.append(Check(is_kept, 1, 1, "the task's where leaves it out", outcome="excluded"))
        self.inputs = self.bind()
        for model, inputs in self.inputs.items():
            inputs.user = self._user_values(model)
        self.weight = self.weighted(self.amount("weight", weight) if weight else None)
        self.cluster = None
        if settings.cluster:
            self.cluster = require(
                schema, "cluster", settings.cluster, (*LABELS, "date"), "a number, text or a date"
            ).column
            self.checks.append(not_missing("cluster", self.cluster))

    def _user_values(self, model: str | None) -> dict[str, list[Expr]]:
        """The values that each of the user's metrics takes from a row."""
        values: dict[str, list[Expr]] = {}
        for name, metric in (self.task.metrics or {}).items():
            stored = {role: self.schema.find(role, sql).column.sql for role, sql in self.task.columns_of(model).items()}
            for sql in metric.bound_to(stored):
                value = f.number(require(self.schema, f"the metric {name!r}", sql, NUMBERS, "a number").column)
                self.checks += finite(f"the metric {name!r}", value)
                self.known_with_label.add(value)
                values.setdefault(name, []).append(value)
        return values

    @cached_property
    def _label_columns(self) -> list[Column]:
        return [self.schema.find("label", sql).column for sql in by_model(self.task.label).values()]

    @property
    def is_labelled(self) -> Expr:
        return reduce(mul, map(f.present, self._label_columns))

    def needs_label(self, check: Check) -> bool:
        """Whether the check depends on the label, so that a pending row is excused from it."""
        read = (origin for column in f.columns_in([check.value]) for origin in column.lineage)
        return check.value in self.known_with_label or any(column in self._label_columns for column in read)

    def aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        """Everything to keep for the whole table, or for a slice."""
        metrics, tables = self.task.catalogue.values(), self.task_aggregations(binning, whole_table=whole_table)
        measurer, is_weighted = self.task.measurer, self.weight is not None
        derived = {*measurer.derived, *(() if is_weighted else measurer.derived_without_weights)}
        tables += [self.by_bucket(table, {}) for table in tables if self.cluster and table.name in self.bucketed]
        for model, inputs in self.inputs.items():
            needs = {name: need for metric in metrics for name, need in metric.needs(inputs).items()}
            if needs or measurer.size_table == "sums":
                kept = {name: need for name, need in needs.items() if name not in derived}
                values = self.sums_with_size(kept) if measurer.size_table == "sums" else self.sums(kept)
                values |= {} if self.weight is None else {"max_weight": aggregators.maximum(self.weight)}
                tables.append(Aggregation("sums", values, model, shares_with=self.host))
                if self.cluster:
                    means = {name: need for name, need in needs.items() if name.endswith(".sum")}
                    tables.append(self.by_bucket(tables[-1], means))
            if self.baseline in self.inputs and model != self.baseline:
                tests = [metric.paired.needs(inputs, self.inputs[self.baseline]) for metric in metrics if metric.paired]
                if paired := {name: need for test in tests for name, need in test.items()}:
                    tables.append(
                        Aggregation("pairs", self.sums(paired), model, shares_with="sums" if needs else self.host)
                    )
        return tables

    def by_bucket(self, table: Aggregation, needs: Needs) -> Aggregation:
        """A copy of the table that is also keyed by the bucket of each row's cluster, and keeps the sums in `needs`."""
        assert self.cluster
        return table._replace(
            name=table.name + BY_BUCKET,
            values=self.sums(needs),
            codes={"bucket": Code(f.bucket(self.cluster, BUCKETS), BUCKETS), **table.codes},
            shares_with=table.shares_with + BY_BUCKET if table.shares_with in self.bucketed else None,
        )

    def number(self, setting: str, name: str) -> Expr:
        """The column as a number, adding the check that it is finite. An array of one element counts as a number."""
        column = require(self.schema, setting, name, (*NUMBERS, *VECTORS), "a number").column
        value = f.number(column)
        if column.kind in VECTORS:
            self.checks += has_length(setting, column, 1)
            value = f.element(f.vector(column, (0,)), 0)
        self.checks += finite(named(setting, column), value)
        return value

    def amount(self, setting: str, name: str) -> Expr:
        """As `number`, with the check that it is not negative."""
        value = self.number(setting, name)
        self.checks.append(Check(value, 0, LARGEST, f"{setting} {name!r} is negative"))
        return value

    def sums(self, needs: Needs | None = None) -> dict[str, Aggregator]:
        """The aggregators for the sum of weights and for each need. A bare expression means its weighted sum."""
        weight = self.weight
        kept = {} if weight is None else {"weight": aggregators.total(weight)}
        for name, need in (needs or {}).items():
            if isinstance(need, Aggregator):
                kept[name] = need
            elif weight is not None or not name.endswith("*weight"):
                value, power, reduction = Weighted(need, 1) if isinstance(need, Expr) else need
                factor = 1 if weight is None else weight if power == 1 else weight * weight
                kept[name] = Aggregator(reduction, value * factor)
        return kept

    def sums_with_size(self, needs: Needs | None = None) -> dict[str, Aggregator]:
        """As `sums`, with the sum of squared weights that the effective sample size needs."""
        return self.sums({**(needs or {}), **({} if self.weight is None else {"weight_squared": self.weight})})

    def sweep(
        self, name: str, score: Expr, bin: Expr | None, values: Mapping[str, Aggregator], **fields: Any
    ) -> Aggregation:
        """A table of score bins, in which each cell keeps its lowest and highest score.

        With no `bin`, each distinct score has its own cell.
        """
        if bin is None:
            return Aggregation(name, values, exact={"score": score}, ranges=("score",), **fields)
        return Aggregation(
            name, {**values, **aggregators.extremes({"score": score})}, bin=bin, ranges=("score",), **fields
        )

    # What a task may change.

    def bind(self) -> Mapping[str | None, Any]:
        """Each model's inputs, adding their checks. By default every column is a number, named as its field."""
        return {
            model: SimpleNamespace(
                **{role: self.number(role, sql) for role, sql in self.task.columns_of(model).items()}
            )
            for model in self.task.models
        }

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        """Tables of cells that several metrics share, such as a sweep or confusion counts."""
        return []

    def weighted(self, weight: Expr | None) -> Expr | None:
        """Each row's final weight, given the weight column's. A task can scale it, as for sampled negatives."""
        return weight

    def pending_check(self) -> Check:
        """The check that a pending row fails."""
        return Check(self.is_labelled, 1, 1, PENDING, outcome="pending")

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        """The scores or predictions of the rows that have no label yet, in tables named "pending"."""
        return []

    def classes(self, scanned: Sequence[Scanned]) -> Classes:
        """The classes, given what the scan saw."""
        return Classes()

    def class_places(self, label: Expr, values: Sequence[Any], classes: Classes) -> list[int]:
        """For each of the values that the scan found for `label`, the index of its class."""
        raise NotImplementedError

    def reconsidered(self, scanned: Sequence[Scanned], failed: Mapping[Check, int]) -> tuple[BoundTask, str] | None:
        """Another binding and the reason, if the scan shows that the columns were read the wrong way."""
        return None
