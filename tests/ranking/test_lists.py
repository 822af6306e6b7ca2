"""Ranking from a row for each query."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkeval import Mean, Multilabel, Ranking, SettingsError, api, evaluate
from sparkeval.engines.queries import lists
from sparkeval.settings.tuning import TuningSettings
from tests.evaluating import evaluate_in_memory, no_spark
from tests.ranking import oracle
from tests.ranking.test_items import assert_matches
from tests.tasks.test_laws import numbers, same

TASK = Ranking("y", prediction="p", k=[1, 3])


def queries(count, seed=0):
    """Graded judgements and two rankings, any of which may be empty."""
    random = np.random.default_rng(seed)

    def ids():
        return random.permutation(12)[: random.integers(0, 8)].tolist()

    judged = [{own: int(random.integers(0, 4)) for own in ids()} for _ in range(count)]
    return judged, {"p": [ids() for _ in judged], "p2": [ids() for _ in judged]}


def as_maps(judged, key=int):
    kind = pa.map_(pa.array([key(0)]).type, pa.int32())
    return pa.array([[(key(own), grade) for own, grade in row.items()] for row in judged], kind)


def expected(judged, ranked, task, weights=None):
    kept = [row for row, grades in enumerate(judged) if any(grades.values())]
    options = {"gain": task.gain, "ap_denominator": task.ap_denominator}
    values = [
        oracle.of_list([judged[row].get(own, 0) for own in ranked[row]], [*judged[row].values()], task.k, **options)
        for row in kept
    ]
    weights = None if weights is None else weights[kept]
    return {name: np.average([own[name] for own in values], weights=weights) for name in values[0]}


def test_the_example_of_mllib():
    ranked = [[1, 6, 2, 7, 8, 3, 9, 10, 4, 5], [4, 1, 5, 6, 2, 7, 3, 8, 9, 10], [1, 2, 3, 4, 5]]
    table = {"y": [[1, 2, 3, 4, 5], [1, 2, 3], []], "p": ranked}
    result = evaluate_in_memory(table, Ranking("y", prediction="p", k=[2, 5, 10], no_relevant=0))
    published = {"map": 0.355026, "map_at_2": 0.25, "ndcg_at_10": 0.487913, "precision_at_5": 0.266667}
    assert {name: result[name] for name in published} == pytest.approx(published, abs=1e-6)


def test_graded_ids_of_two_models_in_one_read_with_another_task(run):
    (judged, ranked), random = queries(80), np.random.default_rng(0)
    weights, country = random.lognormal(0, 0.5, 80), random.choice(["DE", "FR"], 80)
    table = {"y": as_maps(judged, str), "p": ranked["p"], "p2": [[*map(str, row)] for row in ranked["p2"]]}
    task = Ranking("y", prediction=["p", "p2"], k=[2], gain="exponential", metrics={"heavy": Mean("w > 1")})
    tasks = {"feed": task, "other": Multilabel("p2", "p2")}
    result = run(table | {"w": weights, "country": country}, tasks, weight="w", slices="country", parts=2)
    for model in task.models:
        assert_matches(result, expected(judged, ranked[model], task, weights), model=model, task="feed")
        in_france = expected(judged, ranked[model], task, weights * (country == "FR"))
        assert_matches(result, in_france, model=model, task="feed", slice={"country": "FR"})
    assert result.value("heavy", task="feed", model="p") == pytest.approx(np.average(weights > 1, weights=weights))
    assert result.value("support", task="other", class_name="7") == pytest.approx(
        weights @ [7 in row for row in ranked["p2"]]
    )
    assert result.info["passes"] == 1


def test_invalid_rows_by_reason(run):
    rows = [
        ([(1.0, 2)], [2, 1]),
        ([(1.0, 2)], []),
        ([], [1]),
        (None, [1]),
        ([(1.0, 2)], None),
        ([(1.0, 2)], [1, None]),
        ([(1.0, 2)], [2, 1, 2]),
        ([(1.0, -1)], [1]),
        ([(1.0, None)], [1]),
    ]
    table = {"y": pa.array([row[0] for row in rows], pa.map_(pa.float64(), pa.int32())), "p": [row[1] for row in rows]}
    result = run(table, Ranking("y", prediction="p", k=[]), on_invalid="drop")
    assert_matches(result, {"mrr": 0.25, "rows": 3, "queries": 2, "queries_skipped": 1})
    assert {row["reason"]: row["rows"] for row in result.dropped.to_pylist()} == {
        "label 'y' is null or NaN": 1,
        "label 'y' has a relevance that is null, NaN or negative": 2,
        "prediction 'p' is null or NaN": 1,
        "prediction 'p' has a null id": 1,
        "prediction 'p' has an id twice": 1,
    }


@settings(max_examples=20)
@given(
    st.integers(0, 999),
    st.sampled_from([(int, int), (str, str), (float, int), (float, str), (lambda own: 2**62 + own * 2**40,) * 2]),
    st.sampled_from(["min", "relevant"]),
)
def test_arrays_of_any_ids_in_small_pieces(seed, kinds, ap_denominator):
    judged, ranked = queries(40, seed)
    task = Ranking("y", prediction="p", k=[1, 3], ap_denominator=ap_denominator)
    table = {
        name: [[*map(kind, row)] for row in rows]
        for name, kind, rows in zip("yp", kinds, (judged, ranked["p"]), strict=True)
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "_IDS", 50)
        result = evaluate_in_memory(table, task)
    assert_matches(result, expected([dict.fromkeys(row, 1) for row in judged], ranked["p"], task))


def test_a_decimal_id_matches_the_text_that_spells_it():
    # pyarrow's own cast of this decimal gives 0.35000000000000003.
    assert evaluate_in_memory({"y": [[Decimal("0.35")]], "p": [["0.35"]]}, TASK)["mrr"] == 1


def test_both_forms_give_the_same_values_and_intervals():
    judged, ranked = queries(200)
    rows = [
        {"q": query, "y": grades.get(own, 0), "s": -ids.index(own) if own in ids else None}
        for query, (grades, ids) in enumerate(zip(judged, ranked["p"], strict=True))
        for own in range(12)
    ]
    by_item = evaluate_in_memory(pa.Table.from_pylist(rows), Ranking("y", "s", query="q", k=TASK.k))
    by_query, without = evaluate_in_memory({"y": as_maps(judged), "p": ranked["p"]}, TASK), ("rows", "grouped_auc")
    assert numbers(by_query, without=without) == same(by_item, without=without)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("spelt", [int, "it's, [{}]".format])
@pytest.mark.parametrize("is_graded", [True, False])
def test_lists_in_text_files(tmp_path, suffix, spelt, is_graded):
    judged, ranked = queries(30)
    judged = judged if is_graded else [dict.fromkeys(row, 1) for row in judged]
    labels = [{spelt(own): grade for own, grade in row.items()} if is_graded else [*map(spelt, row)] for row in judged]
    table = pd.DataFrame({"y": labels, "p": [[*map(spelt, row)] for row in ranked["p"]]})
    lines = "".join(json.dumps(row) + "\n" for row in table.to_dict("records"))
    (path := tmp_path / f"a.{suffix}").write_text(table.to_csv(index=False) if suffix == "csv" else lines)
    with no_spark():
        assert_matches(evaluate(path, TASK), expected(judged, ranked["p"], TASK))


def test_a_list_of_a_million_among_small_ones_and_a_repeated_label():
    ranked = pa.ListArray.from_arrays([0, 1, 10**6 + 1, 10**6 + 2], np.arange(10**6 + 2))
    result = evaluate_in_memory({"y": [[0], [10**6, 4], [5, 5]], "p": ranked}, TASK, on_invalid="drop")
    assert_matches(result, {"mrr": (1 + 1 / 4) / 2, "map": (1 + (1 / 4 + 2e-6) / 2) / 2})
    assert result.dropped["reason"].to_pylist() == ["label 'y' has an id twice"]


def test_a_column_of_scores_is_no_list():
    with pytest.raises(SettingsError, match="give score and query in place of prediction"):
        evaluate_in_memory({"y": [1, 0], "p": [0.5, 0.2]}, TASK)


def test_a_run_for_one_metric_of_either_form():
    judged, ranked = queries(30)
    by_query = {"y": as_maps(judged), "p": ranked["p"]}
    for table, task in ((by_query, TASK), (oracle.items(30), Ranking("y", "s", query="q", k=[3]))):
        with no_spark():
            narrow = api.run(table, TuningSettings(task=task, metric="ndcg_at_3"))
        assert (narrow["ndcg_at_3"], narrow["mrr"]) == (evaluate_in_memory(table, task)["ndcg_at_3"], None)
