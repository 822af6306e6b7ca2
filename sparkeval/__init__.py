"""Every evaluation metric of a model, from one Spark pass."""

from typing import TYPE_CHECKING

from sparkeval.api import evaluate
from sparkeval.core.user_metrics import Mean, Ratio, Sum
from sparkeval.earlier_runs import previous_run
from sparkeval.errors import (
    DataError,
    GateError,
    InvalidRowsError,
    MergeError,
    ResultLookupError,
    SettingsError,
    SetupError,
    SparkevalError,
    StoreError,
)
from sparkeval.history import load, merge
from sparkeval.result import Result
from sparkeval.settings import Fairness, Gate, TimeWindow
from sparkeval.tasks.binary.task import Binary
from sparkeval.tasks.forecast.task import Forecast
from sparkeval.tasks.multiclass.task import Multiclass
from sparkeval.tasks.multilabel.task import Multilabel
from sparkeval.tasks.ranking.task import Ranking
from sparkeval.tasks.regression.task import Regression
from sparkeval.version import VERSION

if TYPE_CHECKING:
    from sparkeval.evaluator import Evaluator as Evaluator

__version__ = VERSION
__all__ = [
    "Binary",
    "DataError",
    "Fairness",
    "Forecast",
    "Gate",
    "GateError",
    "InvalidRowsError",
    "Mean",
    "MergeError",
    "Multiclass",
    "Multilabel",
    "Ranking",
    "Ratio",
    "Regression",
    "Result",
    "ResultLookupError",
    "SettingsError",
    "SetupError",
    "SparkevalError",
    "StoreError",
    "Sum",
    "TimeWindow",
    "evaluate",
    "load",
    "merge",
    "previous_run",
]


def __getattr__(name: str) -> type:
    """Evaluator extends a class of pyspark's, so it is imported only on demand, and is not in `__all__`."""
    if name != "Evaluator":
        raise AttributeError(f"module 'sparkeval' has no attribute {name!r}")
    try:
        from sparkeval.evaluator import Evaluator
    except ModuleNotFoundError as error:
        raise SetupError(f"Evaluator needs pyspark.ml, which cannot be imported: {error}.") from error
    return Evaluator
