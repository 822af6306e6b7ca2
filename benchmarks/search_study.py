"""Simulates the search for problem slices: how often it raises a false alarm, and how often it finds a planted pair.

Run it as `python -m benchmarks.search_study`.
"""

import numpy as np
from scipy.special import expit

from sparkeval import Binary, Regression, evaluate

_VALUES = {"country": 40, "device": 5, "channel": 3, "plan": 8}
SCENARIOS = ("log loss", "rare positives", "mostly wrong", "heavy tail", "weights", "clusters")


def _columns(rows, random):
    return {name: random.integers(0, count, rows) for name, count in _VALUES.items()} | {
        "age": random.gamma(6, 7, rows)
    }


def planted_pair(rows, random):
    """One pair of values, which holds 0.5% of the rows, has twice the loss."""
    table = _columns(rows, random)
    scale = np.where((table["country"] == 7) & (table["device"] == 2), 2, 1)
    return table | {"y": np.zeros(rows), "p": random.normal(0, scale)}, list(table)


def _without_a_problem(scenario, rows, random):
    table = _columns(rows, random)
    options, task = {"search": list(table)}, Binary("y", "p")
    score = expit(random.normal(-5 if scenario == "rare positives" else -1, 1.5, rows))
    table |= {"y": random.random(rows) < score, "p": score}
    if scenario == "mostly wrong":
        table, task = table | {"p": table["y"] ^ (random.random(rows) < 0.88)}, Binary("y", prediction="p")
    elif scenario == "heavy tail":
        table, task = table | {"y": np.zeros(rows), "p": random.lognormal(0, 1.5, rows)}, Regression("y", "p")
    elif scenario == "weights":
        table["w"], options["weight"] = random.lognormal(0, 1.5, rows), "w"
    elif scenario == "clusters":
        user = np.arange(rows) // 10
        table = {name: column[user] for name, column in table.items()} | {"user": user}
        options["cluster"] = "user"
    return evaluate(table, task, **options)


def false_alarms(scenario, runs, rows):
    random = np.random.default_rng(1)
    return sum(len(_without_a_problem(scenario, rows, random).problem_slices) > 0 for _ in range(runs))


def main():
    for scenario in SCENARIOS:
        print(f"{scenario}: false alarms in {false_alarms(scenario, 200, 50_000)} of 200 runs", flush=True)
    random, first = np.random.default_rng(2), 0
    for _ in range(50):
        table, columns = planted_pair(1_000_000, random)
        values = evaluate(table, Regression("y", "p"), search=columns).problem_slices["slice_value"].to_pylist()
        first += values[:1] == ['["7", "2"]']
    print(f"planted pair: first in {first} of 50 runs")


if __name__ == "__main__":
    main()
