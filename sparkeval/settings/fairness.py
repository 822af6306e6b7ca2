"""Which groups of people to compare, and how."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core.fields import Declared, setting
from sparkeval.errors import SettingsError
from sparkeval.settings.rules import read_operating_point


@dataclass(frozen=True)
class Fairness(Declared):
    """Compares the groups of one column at one shared threshold.

    Parameters
    ----------
    column
        The column whose values are the groups.
    baseline_group
        The group that the others are compared with; by default the largest.
    favourable
        "positive" or "negative": the prediction that is good for a person. It adds the four-fifths verdict.
    min_rows
        Groups with fewer rows are listed, but not compared.
    threshold, operating_point
        One of the task's. By default the first operating point that was asked for, or else the first threshold.

    Examples
    --------
    >>> from sparkeval import Binary, Fairness, evaluate
    >>> table = {"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.1], "age": ["young", "young", "old", "old"]}
    >>> evaluate(table, Binary("y", "s"), fairness=Fairness("age", min_rows=2))["demographic_parity_ratio"]
    0.5
    """

    column: str = setting(read.column, "the column whose values are the groups")
    _: KW_ONLY
    baseline_group: Any = setting(read.name_text, "the group to compare the others with, instead of the largest", None)
    favourable: str | None = setting(
        read.one_of("positive", "negative"), "positive or negative: the prediction that is good for a person", None
    )
    min_rows: int = setting(read.whole(0), "groups with fewer rows are not compared", 30)
    threshold: float | None = setting(read.number(), "the named threshold to compare the groups at", None)
    operating_point: str | None = setting(read_operating_point, "the operating point to compare the groups at", None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and self.operating_point:
            raise SettingsError(f"The fairness of {self.column!r} names a threshold and an operating point. Give one.")
