"""The fields and metrics that the classification tasks share."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from sparkeval.core import fields as read
from sparkeval.core.cells import Array
from sparkeval.core.fields import setting
from sparkeval.core.metric import Metric, Pairing, mean_metric
from sparkeval.core.task import Task, column
from sparkeval.stats.significance import mcnemar_p


@dataclass(frozen=True)
class Classification(Task):
    label: str = column("label")
    _: KW_ONLY
    tolerance: float = setting(
        read.number("a number from 0 to 0.1", lambda value: 0 <= value <= 0.1),
        "the most that binning may move the whole table's AUC; 0 is exact",
        0.001,
        may_differ=True,
    )


# Each task computes `log_loss` and `brier` for a row in its own way.
OF_PROBABILITIES = (
    mean_metric("log_loss", lambda row: row.log_loss, title="Log loss", direction="minimize", least=0),
    mean_metric("brier", lambda row: row.brier, title="Brier score", direction="minimize", least=0),
    Metric("ece", "Calibration error", lambda state: state.calibration_error(), "minimize"),
)


def mcnemar(gap: Array, discordant: Array, step: Array, variance: Array, padding: Array) -> Pairing:
    """`gap` is the weight that the challenger gains, and `discordant` the squared weight where the models disagree."""
    p_value = np.where(discordant == 0, 1.0, mcnemar_p(gap, discordant, step))
    return Pairing("McNemar", variance, padding=padding, p_value=p_value)
