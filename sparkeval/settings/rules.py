"""The two small languages in the settings: gates and operating points."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from sparkeval.core import fields as read
from sparkeval.core.fields import Declared, setting
from sparkeval.errors import SettingsError, suggestion

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_GATE = re.compile(
    rf"([a-z]\w*(?:\.\d+)?)(?:\.(difference|change))?(?:\.(ci_low|ci_high|p_value|p_adjusted))?\s*(>=|<=|==|>|<)\s*({_NUMBER})"
)
MIN_COST = "min cost"
MAXIMISED = ("f1", "accuracy", "balanced_accuracy", "mcc", "kappa", "youden_j", "precision", "lift", "npv")
# A constraint on one metric takes the threshold that is best for its counterpart.
COUNTERPARTS = {
    "precision >=": "recall",
    "specificity >=": "recall",
    "fpr <=": "recall",
    "recall >=": "specificity",
    "fnr <=": "specificity",
}


class Condition(NamedTuple):
    """A gate's rule, taken apart."""

    metric: str
    # "difference" from the baseline model, "change" since the reference run, or None for the metric itself.
    contrast: str | None
    column: str
    operator: str
    limit: float

    @property
    def fails_on_evidence(self) -> bool:
        """Whether it passes unless the data surely say otherwise, so that a wider interval helps it."""
        return (self.column, self.operator[0]) in (("ci_low", "<"), ("ci_high", ">"), ("p_value", ">"))


class OperatingPoint(NamedTuple):
    """`kind` is "max", ">=", "<=", "top share", "top rows" or "min cost"."""

    kind: str
    metric: str = ""
    amount: float = 0.0


def parse_gate(rule: str) -> Condition:
    match = _GATE.fullmatch(rule.strip().lower())
    if not match or (match[3] in ("p_value", "p_adjusted") and not match[2]):
        raise SettingsError(
            f"The gate {rule!r} cannot be read. Write it like 'roc_auc >= 0.8', 'roc_auc.ci_low >= 0.8', "
            "'roc_auc.change > -0.01' or 'log_loss.difference.ci_high < 0'."
        )
    column = match[3] or ("difference" if match[2] else "value")
    return Condition(match[1], match[2], column, match[4], float(match[5]))


def parse_operating_point(rule: str) -> OperatingPoint:
    spelt = " ".join(rule.lower().split())
    if spelt == MIN_COST:
        return OperatingPoint(MIN_COST)
    if match := re.fullmatch(r"max (\w+)", spelt):
        if match[1] not in MAXIMISED:
            raise SettingsError(f"operating_points cannot hold {rule!r}. {suggestion(match[1], MAXIMISED)}")
        return OperatingPoint("max", match[1])
    if (match := re.fullmatch(rf"top ({_NUMBER}) ?%", spelt)) and 0 < float(match[1]) <= 100:
        return OperatingPoint("top share", amount=float(match[1]) / 100)
    if match := re.fullmatch(r"top ([1-9]\d*)", spelt):
        return OperatingPoint("top rows", amount=float(match[1]))
    match = re.fullmatch(rf"(\w+) ?([<>]=) ?({_NUMBER})", spelt)
    if match and f"{match[1]} {match[2]}" in COUNTERPARTS and 0 <= float(match[3]) <= 1:
        return OperatingPoint(match[2], match[1], float(match[3]))
    raise SettingsError(
        f"operating_points cannot hold {rule!r}. Write one like 'max f1', 'precision >= 0.9', "
        "'recall >= 0.8', 'fpr <= 0.01', 'top 1%', 'top 500' or 'min cost'."
    )


def read_operating_point(name: str, value: Any) -> str:
    parse_operating_point(read.text(name, value))
    return str(value)


def _read_rule(name: str, value: Any) -> str:
    parse_gate(read.text(name, value))
    return str(value)


def read_slices(name: str, value: Any) -> tuple[tuple[str, ...], ...]:
    slices: tuple[tuple[str, ...], ...] = read.several(read.several(read.column))(name, value)
    if () in slices:
        raise read.refuse(name, value, "columns, or tuples of columns")
    return slices


def _read_gate_slices(name: str, value: Any) -> bool | tuple[tuple[str, ...], ...]:
    if str(value).lower() in ("all", "*", "true", "yes"):
        return True
    if str(value).lower() in ("false", "no"):
        return False
    return read_slices(name, value)


def _read_gate_windows(name: str, value: Any) -> bool | str:
    if str(value).lower() not in ("latest", "true", "yes", "false", "no"):
        raise read.refuse(name, value, "true, false or 'latest'")
    return "latest" if str(value).lower() == "latest" else read.switch(name, value)


@dataclass(frozen=True)
class Gate(Declared):
    """A rule that a model must meet. It fails on an undefined value, and when it matches nothing.

    Parameters
    ----------
    rule
        Such as "roc_auc >= 0.8", "roc_auc.ci_low >= 0.8", "log_loss.difference.ci_high < 0" against the baseline
        model, or "roc_auc.change > -0.01" against the reference run.
    task
        Of several tasks, the one to test; by default each that has the metric.
    model
        The model to test; by default all but the baseline.
    slices
        True to test every slice instead of the whole table, or the slices to test.
    min_rows
        Slices and windows with fewer rows are skipped.
    windows
        True to test each time window instead of all time, or "latest" for the last alone.
    class_name, threshold
        The class or the named threshold to test; by default each.
    operating_point
        One of the task's operating points, to test there instead of at the named thresholds.

    Examples
    --------
    >>> from sparkeval import Gate, Regression, evaluate
    >>> table = {"y": [1, 2], "p": [2, 5], "shop": ["a", "b"]}
    >>> evaluate(table, Regression("y", "p"), slices="shop", gates=Gate("mae <= 2", slices=True)).passed
    False
    """

    rule: str = setting(_read_rule, "the condition to meet, such as 'roc_auc.ci_low >= 0.8'")
    _: KW_ONLY
    task: str | None = setting(
        read.text, "of several tasks, the one to test, instead of each that has the metric", None
    )
    model: str | None = setting(read.name_text, "the model to test, instead of all but the baseline", None)
    slices: Any = setting(
        _read_gate_slices, "true to test every slice instead of the whole table, or the slices to test", False
    )
    min_rows: int = setting(read.whole(0), "skip slices and windows with fewer rows", 0)
    windows: bool | str = setting(
        _read_gate_windows, "true to test each time window instead of all time, or latest for the last alone", False
    )
    class_name: Any = setting(read.name_text, "the class to test, instead of each", None)
    threshold: float | None = setting(read.number(), "the named threshold to test, instead of each", None)
    operating_point: str | None = setting(read_operating_point, "test at this operating point", None)

    @property
    def condition(self) -> Condition:
        return parse_gate(self.rule)
