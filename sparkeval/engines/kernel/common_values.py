"""Finds the values that several tables' loops would each compute, so that one loop can compute them for all."""

from collections import Counter
from collections.abc import Sequence

from sparkeval.core.expr import Expr, walk
from sparkeval.core.plan import Aggregation
from sparkeval.engines.kernel.loop_source import COMPUTED_AHEAD

# The cost of each operation, in additions. Any other costs 1.
_COSTS = {"log": 16, "log1p": 24, "exp": 16, "hash": 16, "rough_log": 6, "divide": 4, "clip": 2}
# About the cost of storing a value and reading it back, so a cheaper one is computed again.
_MIN_COST = 10


def common_values(tables: Sequence[Aggregation]) -> list[Expr]:
    """The largest expressions that are part of more than one table, and are worth keeping."""
    users = Counter(expr for table in tables for expr in walk(table.exprs()))
    common = (expr for expr, count in users.items() if count > 1 and not expr.is_vector)
    worthy = {expr for expr in common if expr.op not in COMPUTED_AHEAD and _cost(expr) >= _MIN_COST}
    roots = [expr for table in tables for expr in table.exprs()]
    outermost = [*roots, *(operand for expr in walk(roots, stop_at=worthy) for operand in expr.operands)]
    return [expr for expr in dict.fromkeys(outermost) if expr in worthy]


def _cost(expr: Expr) -> int:
    return sum(
        _COSTS.get(part.op, 1) * (part.length if part.is_vector else 1) for part in walk([expr]) if part.operands
    )
