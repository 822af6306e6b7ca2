import re
import sys

import numpy as np
import pytest

from sparkeval import Binary, Multiclass, Regression
from sparkeval.errors import SetupError
from sparkeval.report.figures import figure
from sparkeval.report.page import notebook_view, page
from sparkeval.report.summary import summary
from tests.evaluating import evaluate_locally
from tests.report import examples


@pytest.fixture
def no_plotly(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)


@pytest.mark.parametrize("draw", [page, lambda result: figure(result, "roc")])
def test_a_missing_plotly_is_one_line_that_names_the_extra(no_plotly, draw):
    with pytest.raises(SetupError, match=r'^[^\n]*"report" extra[^\n]*$'):
        draw(examples.binary())


def test_without_plotly_a_notebook_gets_the_summary_as_text(no_plotly):
    shown = notebook_view(examples.named(examples.MARKUP, "binary"))
    assert shown.startswith("<pre>Binary classification")
    assert "&lt;script&gt;" in shown
    assert shown.count("<") == 2


@pytest.mark.parametrize(
    ("example", "admission"),
    [(examples.many_slices, "1,000 of 10,000 slices"), (examples.many_classes, "30 of 1,000 classes")],
)
def test_large_results_stay_small_and_say_what_is_left_out(example, admission):
    shown = notebook_view(example())
    assert len(shown.encode()) < 4_000_000
    assert admission in shown


def test_the_slice_where_a_challenger_surely_loses_comes_first():
    errors = {"wins": [1.0, 2.0] * 50, "noisy": [0.0, 40.0], "loses": [6.0, 7.0] * 50}
    new, where = zip(*((error, name) for name in errors for error in errors[name]), strict=True)
    table = {"y": [0.0] * 202, "old": [5.0] * 202, "new": list(new), "s": list(where)}
    shown = page(evaluate_locally(table, Regression("y", ["old", "new"]), slices=["s"]))
    assert re.findall(r"<td>s = (\w+)", shown.split("in each slice")[1])[:3] == ["loses", "noisy", "wins"]


def test_many_models_with_long_names_stay_under_the_notebook_limit():
    random, rows = np.random.default_rng(7), 60_000
    table = {
        "y": random.integers(0, 2, rows),
        "s": random.random(rows),
        "w": random.random(rows),
        "m": [f"{'<&>' * 50}{row % 10}" for row in range(rows)],
        "shop": [f"{'<&>' * 50}{shop}" for shop in random.integers(0, 150, rows)],
    }
    options = {"model": "m", "baseline": table["m"][9], "slices": ["shop"], "weight": "w"}
    shown = notebook_view(evaluate_locally(table, Binary("y", "s"), **options))
    assert len(shown.encode()) < 10_000_000
    assert "6 of 10 models" in shown
    assert "unpaired" in shown


@pytest.mark.parametrize(
    ("table", "task", "options"),
    [
        ({"y": [1], "s": [0.5]}, Binary("y", "s"), {}),
        ({"y": [0, 0], "s": [0.1, 0.7]}, Binary("y", "s"), {"slices": ["y"], "gates": ["roc_auc > 0.5"]}),
        ({"y": [1, 0], "s": [0.3, 0.3]}, Binary("y", "s", score_type="raw", operating_points=[]), {}),
        (
            {"y": [1, 0], "s": [0.2, 0.7]},
            Binary("y", "s", thresholds=[], operating_points=["precision >= 1"]),
            {},
        ),
        (
            {"y": [1, 0], "s": [0.9, 0.2], "p": [1, 1]},
            Binary("y", "s", prediction="p", thresholds=[0.1, 0.5]),
            {},
        ),
        ({"y": [0, 0, 1], "s": [0.0, 0.0, 1.0]}, Binary("y", "s"), {"cluster": "y"}),
        ({"y": [0, 0], "s": [0.0, 0.0], "t": [0.0, 0.0]}, Binary("y", ["s", "t"]), {"slices": ["y"]}),
        ({"y": [0, 1], "s": [0.1, 0.2], "w": [0.0, 0.0]}, Binary("y", "s"), {"weight": "w"}),
        ({"y": ["a"], "p": ["a"]}, Multiclass("y", "p"), {}),
        ({"y": [1.0, 1.0], "p": [1.0, 1.0], "q": [1.0, 1.0]}, Regression("y", ["p", "q"]), {"slices": ["y"]}),
        ({"y": [1.0, 2.0], "p": [1.5, None]}, Regression("y", "p"), {"slices": ["y"], "on_invalid": "drop"}),
        ({"y": [1.0, 2.0], "p": [1.5, 3.0], "m": ["a", "b"]}, Regression("y", "p"), {"model": "m"}),
    ],
)
def test_degenerate_results_show_no_python_placeholders(table, task, options):
    result = evaluate_locally(table, task, **options)
    visible = page(result).split("<main>")[1].split("</main>")[0] + summary(result)
    assert "row" in visible
    assert "None" not in visible
    assert "nan" not in visible.split()
