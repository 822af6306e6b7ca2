"""What a cell can keep of its rows: a sum, a minimum or a maximum. Every engine implements exactly these three."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from sparkeval.core.expr import Expr

Reduction = Literal["sum", "min", "max"]
MERGES: dict[Reduction, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class Aggregator(NamedTuple):
    reduction: Reduction
    value: Expr


def total(value: Expr) -> Aggregator:
    return Aggregator("sum", value)


def maximum(value: Expr) -> Aggregator:
    return Aggregator("max", value)


def extremes(values: Mapping[str, Expr]) -> dict[str, Aggregator]:
    """The least and the greatest of each value, as min_NAME and max_NAME."""
    ends: tuple[Reduction, ...] = ("min", "max")
    return {f"{end}_{name}": Aggregator(end, value) for name, value in values.items() for end in ends}
