"""Asks Spark's planner what a DataFrame reads, and what it does to those rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa

from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.spark.catalyst import attribute_id, class_of, term_of, texts_of
from sparkeval.sources.sql.coercion import BOOLEAN
from sparkeval.sources.sql.terms import Term
from sparkeval.spark.interop import is_connect

_LOGICAL, _PHYSICAL = "org.apache.spark.sql.catalyst.plans.logical", "org.apache.spark.sql.execution"
_PROJECTS = (f"{_LOGICAL}.Project", f"{_PHYSICAL}.ProjectExec")
_FILTERS = (f"{_LOGICAL}.Filter", f"{_PHYSICAL}.FilterExec")
_SCANS = (f"{_PHYSICAL}.datasources.LogicalRelation", f"{_PHYSICAL}.FileSourceScanExec")


def input_files(frame: Any) -> list[str]:
    if is_connect(frame):
        return list(frame.inputFiles())
    return texts_of(frame.sparkSession._jvm.scala.Predef.genericWrapArray(frame._jdf.inputFiles()))


def logical_plan(frame: Any) -> str:
    """The optimised plan with its estimates. Photon and Comet rename the steps of the physical plan alone."""
    text = frame._explain_string(mode="cost") if is_connect(frame) else frame._jdf.queryExecution().stringWithStats()
    return str(text).partition("== Physical Plan ==")[0]


class PlainScan(NamedTuple):
    """A plan that only filters the rows of one table, and computes columns from them."""

    scan: Any
    # From the scan upwards.
    steps: Sequence[Any]

    @classmethod
    def of(cls, plan: Any) -> PlainScan:
        steps = []
        while (kind := class_of(plan)) in (*_PROJECTS, *_FILTERS):
            steps.append(plan)
            plan = plan.child()
        if kind not in _SCANS:
            raise NeedsSpark(f"its plan has the step {plan.nodeName()}")
        return cls(plan, steps[::-1])

    def terms(self, stored: pa.Schema, places: Sequence[int]) -> tuple[list[Term], Term | None]:
        """Terms for the plan's columns at these indices, and for its filter. They read only `stored` columns."""
        outputs = texts_of(self.scan.output())
        attribute: Callable[[str], Term] = partial(_stored, stored, {attribute_id(text): text for text in outputs})
        conditions = []
        for step in self.steps:
            if class_of(step) in _FILTERS:
                conditions.append(term_of(step.condition(), attribute))
            else:
                outputs = texts_of(step.output())
                attribute = _projected(step.projectList(), outputs, attribute)
        terms = [attribute(attribute_id(outputs[place])) for place in places]
        return terms, reduce(lambda *both: Term(BOOLEAN, "and_kleene", both), conditions) if conditions else None


def _stored(schema: pa.Schema, attributes: dict[str, str], id: str) -> Term:
    name = attributes[id].rpartition("#")[0]
    if schema.get_field_index(name) < 0:
        raise NeedsSpark(f"only Spark reads the column {name!r}")
    return Term(schema.field(name).type, path=(name,))


def _projected(expressions: Any, outputs: Sequence[str], below: Callable[[str], Term]) -> Callable[[str], Term]:
    """Looks up the term of a projection's output by its id. `below` does so for the projection's input.

    A column is translated only once it is asked for, as those that are not used may hold anything.
    """
    places, texts = {attribute_id(text): place for place, text in enumerate(outputs)}, texts_of(expressions)

    @cache
    def attribute(id: str) -> Term:
        place = places[id]
        return below(id) if texts[place] == outputs[place] else term_of(expressions.apply(place), below)

    return attribute
