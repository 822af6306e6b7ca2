from datetime import date, timedelta

import numpy as np

from sparkeval import Regression
from tests.evaluating import evaluate_locally
from tests.report import examples


def test_long_names_are_whole_in_tables_and_filters_and_distinct_on_charts(tab):
    tab.show(examples.long_names)
    for title, heading, prefix in (("Per class", "Class", ""), ("Metrics by slice", "Slice", "shelf = ")):
        assert sorted(row[heading] for row in tab.rows(title)) == [prefix + name for name in examples.LONG_NAMES]
        tab.filter(title, "aisle 17")
        assert [row[heading] for row in tab.rows(title)] == [prefix + examples.LONG_NAMES[17]]
    assert {row["Actual"] for row in tab.rows("Most confused pairs")} <= set(examples.LONG_NAMES)
    for title, count in (("Confusion matrix", 30), ("Weakest slices", 12)):
        assert len(set(tab.texts(".ytick text", tab.card(title)))) == count


def test_a_filter_that_matches_nothing_says_so(tab):
    tab.open(examples.many_slices().to_html())
    title = "Metrics by slice"
    assert tab.find("td", tab.card(title)).text == "shop = 1234"
    tab.filter(title, "<b>")
    assert (tab.rows(title), tab.texts(".matches", tab.card(title))) == ([], ['No row here matches "<b>".'])
    tab.filter(title, "1234")
    assert tab.texts(".matches", tab.card(title)) == ["Showing 1 of 1000 rows."]


def test_a_bad_day_is_found_by_sorting_the_table_of_windows(tab):
    errors = {date(2026, 3, 1) + timedelta(day): error for day, error in enumerate([2.0, 100.0, 9.0, 30.0])}
    table = {"y": np.zeros(4), "p": list(errors.values()), "day": list(errors)}
    tab.open(evaluate_locally(table, Regression("y", "p"), window="day").to_html())

    def days():
        return [date.fromisoformat(row["Day"]) for row in tab.rows("Metrics by day")]

    latest_first, best_first = sorted(errors, reverse=True), sorted(errors, key=errors.get)
    assert days() == latest_first
    for order in (best_first, best_first[::-1], latest_first):
        tab.click("MAE", tab.card("Metrics by day"))
        assert days() == order
