"""The options of an evaluation, each declared once for Python, YAML and the command line."""

from sparkeval.settings.fairness import Fairness
from sparkeval.settings.options import Settings, TimeWindow
from sparkeval.settings.rules import Gate

__all__ = ["Fairness", "Gate", "Settings", "TimeWindow"]
