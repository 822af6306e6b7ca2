"""Ranking from a row for each query and item."""

import math
from datetime import date, datetime, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import ndcg_score

from sparkeval import (
    Binary,
    InvalidRowsError,
    Mean,
    Ranking,
    Ratio,
    SettingsError,
    Sum,
    TimeWindow,
    evaluate,
    load,
    merge,
)
from sparkeval.engines.queries import partitioning, places, running
from tests.cli.conftest import ROOT, command  # noqa: F401
from tests.evaluating import evaluate_in_memory, evaluate_locally, no_spark
from tests.oracles import metric_row
from tests.ranking import oracle
from tests.ranking.oracle import items
from tests.tasks.test_laws import numbers, same

TASK = Ranking("y", "s", query="q", k=[1, 3])
TWO_MODELS = Ranking("y", ["s", "s2"], query="q", k=[3])


def assert_matches(result, expected, **place):
    assert {name: result.value(name, **place) for name in expected} == pytest.approx(expected, abs=1e-12)


def test_every_metric_of_two_models_with_weights_and_slices(run):
    table, task = items(120), Ranking("y", ["s", "s2"], query="q", k=[2], gain="exponential")
    result = run(table, task, weight="w", slices="country", parts=3)
    for model in task.models:
        per_query = oracle.by_query(table, task, model)
        assert_matches(result, oracle.means(per_query, table["w"]), model=model)
        in_france = oracle.means(per_query, table["w"] * (table["country"] == "FR"))
        assert_matches(result, in_france, model=model, slice={"country": "FR"})
    scored = len(set(table["q"][table["y"] > 0]))
    counts = {"rows": len(table["q"]), "queries": scored, "queries_skipped": 120 - scored, "rows_dropped": 0}
    assert_matches(result, counts, model="s")
    assert set(task.catalogue) == {*per_query, *counts, "weight"}
    assert metric_row(result, "mrr", model="s")["note"].startswith(f"{np.isnan(table['s']).sum()} rows with no score")
    assert result.info["passes"] == 1


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from(["linear", "exponential"]),
    st.sampled_from(["skip", 0, 1]),
    st.sampled_from(["min", "relevant"]),
)
def test_every_option(seed, gain, no_relevant, ap_denominator):
    task = Ranking("y", "s", query="q", k=[1, 3, 20], gain=gain, no_relevant=no_relevant, ap_denominator=ap_denominator)
    table = items(25, seed)
    assert_matches(
        evaluate_in_memory(table, task), oracle.means(oracle.by_query(table, task), np.ones(len(table["q"])))
    )


def test_ndcg_is_that_of_scikit_learn():
    task = Ranking("y", "s", query="q", k=[1, 5], no_relevant=0)
    example = {"q": [0] * 5, "y": [10, 0, 0, 1, 5]}
    assert evaluate_in_memory(example | {"s": [0.1, 0.2, 0.3, 4, 70]}, task)["ndcg"] == pytest.approx(
        0.695694, abs=1e-6
    )
    assert evaluate_in_memory(example | {"s": [1, 0, 0, 0, 1]}, task)["ndcg_at_1"] == pytest.approx(0.75)
    random = np.random.default_rng(0)
    labels, scores = random.poisson(0.1, (200, 30)), random.integers(0, 5, (200, 30))
    result = evaluate_in_memory({"q": np.repeat(np.arange(200), 30), "y": labels.ravel(), "s": scores.ravel()}, task)
    assert_matches(result, {"ndcg": ndcg_score(labels, scores), "ndcg_at_5": ndcg_score(labels, scores, k=5)})


@pytest.fixture
def short_of_memory(monkeypatch):
    monkeypatch.setattr(running, "_THREAD_BYTES", 100)
    monkeypatch.setattr(partitioning, "_MAX_BYTES", 3000)
    monkeypatch.setattr("sparkeval.sources.spool._MAX_HELD_BYTES", 100)


@pytest.mark.parametrize("seed", range(2))
def test_order_partitioning_and_spilling_do_not_matter(seed, request):
    table, options = items(200, seed), {"slices": "country", "weight": "w", "cluster": "user"}
    table = pa.table(table | {"q": np.char.add("request ", table["q"].astype(str))})
    expected = same(evaluate_in_memory(table, TWO_MODELS, **options))
    request.getfixturevalue("short_of_memory")
    shuffled = table.take(np.random.default_rng(seed).permutation(len(table)))
    assert numbers(evaluate_locally(shuffled, TWO_MODELS, parts=3, **options)) == expected


def test_a_query_of_a_million_tied_items_among_small_ones():
    size, small = 10**6, items(50)
    large = {"q": np.full(size, -1), "y": (np.arange(size) < 2).astype(int), "s": np.zeros(size)}
    table = {name: np.concatenate([small[name], values]) for name, values in large.items()}
    result = evaluate_in_memory(table, Ranking("y", "s", query="q", k=[1000]), slices="q")
    rank = np.arange(1, size)
    # The chance that the earlier of two items is at each rank.
    first = (size - rank) / math.comb(size, 2)
    expected = {"mrr": (first / rank).sum(), "hit_rate_at_1000": first[:1000].sum(), "grouped_auc": 0.5}
    assert {name: result.value(name, slice={"q": -1}) for name in expected} == pytest.approx(expected, rel=1e-9)


def at(day, hour):
    return datetime(2027, 1, day, hour, tzinfo=timezone.utc)


def test_invalid_rows_windows_filters_and_own_metrics(run):
    rows = [
        # The window of a query is that of its earliest row.
        ("a", 0, 0.9, 1.0, at(2, 0), True),
        ("a", 1, 0.5, 1.0, at(1, 23), True),
        ("a", -5, 0.7, 7.0, at(1, 1), False),
        ("b", 1, -0.0, 3.0, at(2, 5), True),
        ("b", 0, 0.0, 3.0, at(2, 5), True),
        ("b", 0, None, 3.0, at(3, 5), True),
        ("c", 1, 0.5, 1.0, at(2, 5), True),
        ("c", -1, 0.5, 1.0, at(2, 5), True),
        ("c", None, 0.5, 1.0, at(2, 5), True),
        ("d", 1, math.inf, 1.0, at(2, 5), True),
        ("e", 1, 0.5, None, at(2, 5), True),
        ("e", 1, 0.5, 1.0, at(2, 5), True),
        ("f", 1, 0.5, 0.0, at(2, 5), True),
        ("f", 0, 0.7, 0.0, at(2, 5), True),
        (None, 1, 0.5, 1.0, at(2, 5), True),
    ]
    table = dict(zip(["q", "y", "s", "w", "t", "shown"], map(list, zip(*rows, strict=True)), strict=True))
    own = {"rate": Mean("coalesce(:label, 0)"), "clicks": Sum("coalesce(y, 0)"), "odds": Ratio("1", "2")}
    task = Ranking("y", "s", query="q", k=[], where="shown", metrics=own)
    result = run(table, task, weight="w", window=TimeWindow("t"), on_invalid="drop", parts=2)
    expected = {"mrr": (0.5 + 3 * 0.75) / 4, "rows": 7, "rows_dropped": 7, "queries": 2, "weight": 4}
    assert_matches(result, expected | {"rate": 4 / 11, "clicks": 4, "odds": 0.5})
    by_day = {day: result.value("mrr", window=date(2027, 1, day)) for day in (1, 2)}
    assert by_day == pytest.approx({1: 0.5, 2: 0.75})
    assert {row["reason"]: row["rows"] for row in result.dropped.to_pylist() if not row["window_start"]} == {
        "query 'q' is null or NaN": 1,
        "label 'y' is null or NaN": 1,
        "label 'y' is negative": 1,
        "score 's' is infinite": 1,
        "weight 'w' is null or NaN": 1,
        "another row of the same query is invalid": 2,
    }


def test_what_differs_within_a_query_is_refused_by_name(run):
    table = {"q": [1.0, 1, 2, 2, 0, -0.0, 4], "y": [1] * 7, "s": [0.5] * 7}
    table |= {"g": ["a", None, "b", "b", "c", "c", None], "w": [1, 1, 0, 1, 1, 1, 1], "user": [1, 1, 2, 2, 3, 4, 5]}
    with pytest.raises(InvalidRowsError, match="must be the same in all of its rows") as raised:
        run(table, Ranking("y", "s", query="q", k=[]), slices="g", weight="w", cluster="user", on_invalid="drop")
    for name in ("slice 'g'", "weight 'w'", "cluster 'user'"):
        assert f"2 where {name} differs between the rows of one query" in str(raised.value)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**62, 2**62 + 1]),
        pa.array([2**63, 2**63 + 1], pa.uint64()),
        pa.array(["7", "007"]).dictionary_encode(),
        pa.array([True, False]),
        pa.array([date(2027, 1, 1), date(2027, 1, 2)]),
        pa.array([at(1, 1), at(1, 2)]),
        pa.array([0.5, 0.25], pa.float32()),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_of_each_type_stay_apart(ids, short_of_memory):
    table = {"q": ids.take([0, 1, 0, 1] * 10), "y": [1, 1, 0, 0] * 10, "s": [2, 3, 1, 4] * 10}
    assert_matches(evaluate_in_memory(table, TASK), {"queries": 2, "precision_at_1": 0.5})


def test_ids_in_a_csv_file_are_text(tmp_path):
    pyarrow.csv.write_csv(pa.table({"q": ["7", "007", "7.0"], "y": [1, 1, 1], "s": [1, 2, None]}), tmp_path / "a.csv")
    with no_spark():
        assert_matches(evaluate(tmp_path / "a.csv", TASK), {"queries": 3, "mrr": 2 / 3})


def test_the_query_is_the_unit_of_intervals_and_paired_tests():
    table = items(400)
    result = evaluate_in_memory(table, TWO_MODELS)
    old, new = (oracle.by_query(table, TWO_MODELS, model)["ndcg_at_3"][0] for model in TWO_MODELS.models)
    expected, paired = stats.ttest_rel(new, old), metric_row(result, "ndcg_at_3", "comparison")
    assert (paired["ci_low"], paired["ci_high"]) == pytest.approx(expected.confidence_interval())
    assert paired["p_value"] == pytest.approx(expected.pvalue)
    # On the logit scale, which at this size is all but symmetric.
    own = metric_row(result, "ndcg_at_3", model="s")
    assert (own["ci_low"], own["ci_high"]) == pytest.approx(stats.ttest_1samp(old, 0).confidence_interval(), abs=2e-3)
    assert "take queries as independent" in str(result)


def test_copies_of_a_query_in_one_cluster_add_no_certainty():
    table = items(600)
    copies = {name: np.tile(values, 9) for name, values in table.items()}
    copies |= {"user": copies["q"], "q": copies["q"] * 9 + np.repeat(np.arange(9), len(table["q"]))}
    for metric in ("ndcg_at_3", "grouped_auc"):
        once, clustered, naive = (
            (row := metric_row(evaluate_in_memory(rows, TASK, cluster=cluster), metric))["ci_high"] - row["ci_low"]
            for rows, cluster in ((table, None), (copies, "user"), (copies, None))
        )
        assert (clustered, naive) == (pytest.approx(once, rel=0.25), pytest.approx(once / 3, rel=0.02))


def test_a_column_of_models_keeps_their_rows_of_a_query_apart():
    table = items(60)
    long = {name: np.tile(table[name], 2) for name in "qy"}
    long |= {"s": np.concatenate([table["s"], table["s2"]]), "m": np.repeat(["s", "s2"], len(table["q"]))}
    result = evaluate_in_memory(long, TASK, model="m", baseline="s")
    for model in ("s", "s2"):
        assert_matches(result, oracle.means(oracle.by_query(table, TASK, model), np.ones(len(long["q"]))), model=model)


def test_saved_runs_merge_into_one_scan_and_are_gated_and_reported(tmp_path, without_spark):
    table, task = pa.table(items(300)), Ranking("y", ["s", "s2"], query="q", k=[3, 1])
    options = {"slices": "country", "weight": "w", "gates": ["ndcg_at_3.difference.ci_low > 0", "mrr > 0.99"]}
    for day in range(2):
        rows = table.filter(pa.array(table["q"].to_numpy() % 2 == day))
        evaluate_locally(rows, task, **options).write(tmp_path, run_id=f"day {day}")
    merged = merge([load(tmp_path, f"day {day}") for day in range(2)])
    assert numbers(merged) == same(evaluate_locally(table, task, **options))
    assert merged.gates["passed"].to_pylist() == [True, False]
    pytest.importorskip("plotly")
    values, weights, rows = oracle.by_query(items(300), task)["ndcg_at_3"]
    perfect = np.average(values > 1 - 1e-9, weights=weights * table["w"].to_numpy()[rows.astype(int)])
    assert merged.plot("ndcg_distribution").data[0].y[-1] == pytest.approx(perfect)
    assert merged.plot("recall_by_k").data[1].y == tuple(merged.value(f"recall_at_{k}", model="s2") for k in (1, 3))
    assert "NDCG by k" in merged.to_html()


def test_beside_other_tasks_it_takes_a_read_of_its_own():
    table, tasks = items(60), {"feed": TASK, "click": Binary("y > 0", "s2", score_type="raw")}
    result = evaluate_in_memory(table, tasks, gates="mrr > 0")
    assert (result.value("mrr", task="feed"), result.passed) == (evaluate_in_memory(table, TASK)["mrr"], True)
    assert result.value("roc_auc", task="click") == evaluate_in_memory(table, tasks["click"])["roc_auc"]
    assert result.info["passes"] == 2
    with pytest.raises(SettingsError, match="need 2 reads"):
        evaluate_in_memory(table, tasks, max_passes=1)


def test_a_table_with_no_rows_or_no_relevant_item():
    assert evaluate_in_memory(pa.table(items(2)).slice(0, 0), TASK).info["rows"] == 0
    result = evaluate_in_memory({"q": [1, 1], "y": [0, 0], "s": [1, 2]}, TASK)
    assert (result["mrr"], result["queries"], result["queries_skipped"]) == (None, 0, 1)
    assert metric_row(result, "mrr")["note"] == "no query has a relevant item"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"query": None}, "needs score and query"), ({"k": 0}, "at least 1"), ({"no_relevant": 0.5}, "'skip', 0 or 1")],
)
def test_bad_settings_are_named(fields, message):
    with pytest.raises(SettingsError, match=message):
        Ranking("y", "s", **{"query": "q"} | fields)


def test_the_example_job_and_the_command(command, without_spark):  # noqa: F811
    for folder in ("conf", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    table = pyarrow.csv.read_csv("examples/digit_search.csv")
    labels, scores = (table[name].to_numpy().reshape(-1, 20) for name in ("same_digit", "by_pixels"))
    expected = pytest.approx(ndcg_score(labels[labels.any(axis=1)], scores[labels.any(axis=1)], k=5))
    flags = ["--label", "same_digit", "--query", "query", "--score", "by_pixels", "--k", "5", "10", "--json"]
    assert command("ranking", "examples/digit_search.csv", *flags).value("ndcg_at_5") == expected
    pytest.importorskip("plotly")
    assert command("run", "conf/ranking.yaml", "--json").value("ndcg_at_5", model="by_pixels") == expected


@given(st.integers(0, 999), st.sampled_from([1, 1e-9, 1e-15]), st.sampled_from([0, 1, -1e300]))
def test_scores_that_differ_only_in_their_last_digits_are_sorted(seed, spread, centre):
    random = np.random.default_rng(seed)
    query, cost = random.integers(0, 5, 300), centre + spread * random.integers(-40, 40, 300).astype(float)
    cost[:3] = np.inf, 0.0, -0.0
    order, expected = places._order(query, cost), np.lexsort((cost, query))
    assert sorted(order) == list(range(300))
    assert (query[order].tolist(), cost[order].tolist()) == (query[expected].tolist(), cost[expected].tolist())
