"""Which rows are positive. Nothing is guessed from the labels' order."""

from collections.abc import Sequence
from typing import Any

from sparkeval.core import expr as f
from sparkeval.core.aggregators import total
from sparkeval.core.bound import Scanned, named, not_missing
from sparkeval.core.expr import Column, Expr
from sparkeval.core.fields import label_text
from sparkeval.core.plan import Aggregation, Check
from sparkeval.core.schema import Field, Schema
from sparkeval.core.state import Classes
from sparkeval.errors import DataError, SettingsError, few_listed, listed
from sparkeval.tasks.classification.labels import identity, spellings

_DEFAULT_LABELS = ("-1", "0", "1")


class BinaryLabels:
    """Without `positive` the labels are 0/1 or -1/+1. With it, the scan finds out what the other one is."""

    def __init__(
        self, field: Field, positive: str | None, schema: Schema, valid: Sequence[str] | None, *, may_be_empty: bool
    ) -> None:
        self._may_be_empty = may_be_empty
        self._label, self._schema = field.column, schema
        self._names = field.class_names if len(field.class_names) == 2 and field.column.kind != "text" else ()
        self._given = positive
        # The labels that are valid, or None while any may be.
        self._valid: Sequence[str] | None = _DEFAULT_LABELS if positive is None else valid
        self._columns: list[Column] = []
        self.positive = "1" if positive is None else positive
        if self._names:
            self._valid = ("0", "1")
            if positive in self._names:
                self.positive = str(self._names.index(positive))
            elif identity(self.positive) not in self._valid:
                raise SettingsError(f"positive is {positive!r}, but the classes are {listed(self._names)}.")

    def is_negative(self, role: str, column: Column, checks: list[Check]) -> Expr:
        """1 where the column holds the negative label and 0 where it holds the positive."""
        self._columns.append(column)
        checks.append(not_missing(role, column))
        by_name = bool(self._names) and column.kind == "text"
        positive = self._names[int(identity(self.positive))] if by_name else self.positive
        if self._valid is not None:
            checks += self._membership(role, column, self._names if by_name else self._valid)
        if not (values := spellings(positive, column)):
            # A column in which no label has arrived may well have no type.
            if (labels := self._schema.commonest(column)) or not self._may_be_empty:
                raise self._unknown_positive(labels, column)
            return f.present(column)
        if column.kind == "text" or len(values) > 1:
            return 1 - f.among(column, values)
        return f.differs(f.number(column), values[0])

    def _membership(self, role: str, column: Column, valid: Sequence[str]) -> list[Check]:
        pair = "0/1, -1/+1 or false/true" if valid == _DEFAULT_LABELS else " or ".join(valid)
        reason = f"{named(role, column)} is not {pair}"
        advice = "For other labels, set positive to the positive one." if valid == _DEFAULT_LABELS else ""
        if column.kind == "text" or list(valid) == ["-1", "1"]:
            values = [value for name in valid for value in spellings(name, column)]
            return [Check(f.among(column, values), 1, 1, reason, advice)]
        value = f.number(column)
        checks = [Check(value, float(valid[0]), float(valid[-1]), reason, advice)]
        if column.kind in ("float", "decimal"):
            checks.append(Check(value - f.nearest(value), 0, 0, reason, advice))
        return checks

    def census(self, shares_with: str) -> list[Aggregation]:
        """The tables that show, after the scan, which labels occurred."""
        if self._valid is None or self._label.kind == "text":
            return [
                Aggregation("labels", {}, labels={"label": f.raw(column)}, shares_with=shares_with)
                for column in dict.fromkeys(self._columns)
            ]
        # Given the count of ones, the sum of the labels gives the counts of 0 and of -1. That is cheaper than a key.
        return [Aggregation("labels", {"sum": total(f.number(self._label))}, shares_with=shares_with)]

    def _seen(self, scanned: Sequence[Scanned]) -> dict[str, str]:
        """The labels of the valid rows, by their identity."""
        census = [part for part in scanned if part.table.name == "labels"]
        if census[0].table.labels:
            values = [
                part.values[-1][index]
                for part in census
                for index in set(part.cells[f"dimension_{len(part.values) - 1}"].tolist())
            ]
            return {identity(value): label_text(value) for value in values}
        model = self._first_model(scanned)
        counts = [part for part in scanned if part.table.name == "counts" and part.table.model == model]
        counts = [part for part in counts if part.table.grouping == counts[0].table.grouping]
        is_one = (counts[0].cells["key"] % 2 == 0) == (identity(self.positive) == "1")
        ones = counts[0].cells["rows"][is_one].sum()
        minus_ones = ones - census[0].cells["sum"].sum()
        rows = {"1": ones, "-1": minus_ones, "0": census[0].cells["rows"].sum() - ones - minus_ones}
        shown = {"0": "false", "1": "true"} if self._label.kind == "boolean" else {}
        return {name: shown.get(name, name) for name, count in rows.items() if count}

    @staticmethod
    def _first_model(scanned: Sequence[Scanned]) -> str | None:
        return next(part.table.model for part in scanned if part.table.name == "counts")

    def valid_pair(self, scanned: Sequence[Scanned]) -> Sequence[str] | None:
        """The two valid labels, if the scan found 0/1 or -1/+1 and others. The next pass rejects the others."""
        seen = self._seen(scanned) if self._valid is None else {}
        pairs = [pair for pair in (("0", "1"), ("-1", "1")) if {*pair} <= {*seen} and identity(self.positive) in pair]
        return pairs[0] if len(seen) > 2 and len(pairs) == 1 else None

    def classes(self, scanned: Sequence[Scanned]) -> Classes:
        """The negative and the positive label. The negative's name is empty if no row had it."""
        if self._names:
            index = int(identity(self.positive))
            return Classes((self._names[1 - index], self._names[index]))
        seen, positive = self._seen(scanned), identity(self.positive)
        others = [name for key, name in seen.items() if key != positive]
        rejected = self._given is None and any(len(part.cells) for part in scanned if part.table.name == "dropped")
        if rejected and len(seen) < 2:
            labels = self._schema.commonest(self._label)
            if any(identity(value) not in _DEFAULT_LABELS for value in labels):
                raise self._unknown_positive(labels, self._label)
        misspelt = any(name.strip().casefold() == self.positive.strip().casefold() for name in others)
        if positive not in seen and self._given is not None and (len(others) > 1 or misspelt):
            raise self._unknown_positive(others, self._label)
        if len(others) > 1:
            columns = " and ".join(dict.fromkeys(repr(column.name) for column in self._columns))
            raise DataError(
                f"Binary needs two labels, but there are {len(seen):,} in {columns}: {few_listed(seen.values())}. "
                "Use Multiclass, keep two with where, or give a condition as the label."
            )
        boolean = self._label.kind == "boolean"
        return Classes((others[0] if others else "", seen.get(positive, "true" if boolean else self.positive)))

    def _unknown_positive(self, labels: Sequence[Any], column: Column) -> SettingsError:
        given = "not set" if self._given is None else repr(self._given)
        return SettingsError(
            f"positive is {given}, but {column.name!r} holds {few_listed([*map(label_text, labels)])}. "
            "Set positive to the label of the positive class."
        )
