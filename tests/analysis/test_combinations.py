"""Every analysis beside every other option: each table is made, saved, loaded and shown."""

import numpy as np
import pyarrow as pa
import pytest

from sparkeval import Binary, Fairness, Forecast, Multiclass, Multilabel, Ranking, Regression, load
from sparkeval.tables import WRITTEN
from tests.evaluating import evaluate_locally
from tests.oracles import predictions

TASKS = [
    Binary("y", "s", cost_fp=1, cost_fn="amount"),
    Binary("y", "logit", score_type="raw", thresholds=[1, 0], operating_points="precision >= 0.999999"),
    Binary("y", prediction="device"),
    Multiclass("class", probabilities="shares"),
    Multiclass("class", top_labels="top", top_probabilities="top_shares"),
    Multilabel("tags", "tagged"),
    Regression("amount", "estimate"),
    Forecast("amount", quantiles={0.1: "low", 0.9: "high"}),
    Ranking("y", "s", query="query"),
]
WITH_TWO_MODELS = [
    Binary("y", ["s", "s2"]),
    Multiclass("class", ["guess", "guess2"]),
    Regression("amount", ["low", "high"]),
]


def table_of(rows, random):
    table, query = predictions(max(rows, 1), int(random.integers(99))), np.arange(max(rows, 1)) // 3
    table |= {name: table[name][query] for name in ("country", "store", "w", "scale")}
    table |= {"query": query, "day": np.where(query % 2, "2027-01-01", "2027-01-02"), "version": query % 5 % 2}
    is_pending = random.random(len(query))[query] < random.choice([0, 0.3, 1], p=[0.2, 0.7, 0.1])
    for label in ("y", "class", "amount", "tags"):
        table[label] = pa.array(table[label]).take(pa.array(np.arange(len(query)), mask=is_pending))
    return pa.table(table).slice(0, rows)


def options_of(task, random):
    choices = {"weight": "w", "cluster": "store", "window": "day", "slices": ["country", ("country", "store")]}
    choices |= {"model": "version"} if len(task.models) == 1 else {}
    options = {name: value for name, value in choices.items() if random.random() < 0.4}
    if isinstance(task, Binary):
        options["fairness"] = [Fairness("country", favourable="negative"), "store"]
    return options | {"search": ["country", "scale", "w"], "on_missing_label": "pending"}


@pytest.mark.parametrize("seed", range(24))
def test_a_run_is_the_same_when_it_is_loaded(seed, tmp_path, without_spark):
    random, task = np.random.default_rng(seed), [*TASKS, *WITH_TWO_MODELS][seed % 12]
    options = options_of(task, random)
    earlier_options = options_of(task, random) | {"weight": options.get("weight")}
    options["size_is_known"], options["max_passes"] = (False, 1) if seed % 5 == 0 else (True, None)
    rows, earlier_rows = random.choice([1, 9, 900], 2, p=[0.1, 0.1, 0.8])
    earlier = evaluate_locally(table_of(earlier_rows, random), task, **earlier_options)
    gates = [f"{task.headlines[0]}.change > -1", *["score_psi < 9"] * task.can_give("score_psi")]
    result = evaluate_locally(table_of(rows, random), task, reference=earlier, gates=gates, **options)
    result.write(tmp_path)
    loaded = load(tmp_path)
    for name in WRITTEN:
        assert loaded.table(name) == result.table(name), name
    assert str(loaded) == str(result)
    assert not [row for row in result.metrics.to_pylist() if row["value"] is None and not row["note"]]
    pytest.importorskip("plotly")
    assert f"{rows:,} row" in result.to_html()
