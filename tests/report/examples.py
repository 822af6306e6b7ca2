"""Seeded prediction tables, and results over them that the report's tests share."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, softmax

from sparkeval import Binary, Forecast, Gate, Multiclass, Multilabel, Ranking, Regression, TimeWindow
from tests.evaluating import evaluate_locally

ROWS = 20_000
COUNTRIES = ["US", "DE", "BR", "IN", "FR", "JP", "NA"]
ANIMALS = ["cat", "dog", "fox", "owl", "wolf"]
# Markup for the browser, for plotly's text, for its hover templates and for TeX.
MARKUP = [
    "<script>window.ran=1</script>",
    "<img src=x onerror='ran=1'>",
    "<b>a</b><br>b",
    "<a href='x'>a</a>",
    "&lt;%{x}$a$",
    '</script>"<!--',
]


def _groups(random, rows):
    seconds = 1_772_323_200 + random.integers(0, 21 * 86_400, rows)  # three weeks from 1 March 2026
    return {
        "country": random.choice(COUNTRIES, rows, p=[0.35, 0.2, 0.15, 0.12, 0.1, 0.075, 0.005]),
        "device": random.choice(["phone", "desktop"], rows),
        "at": pa.array(seconds, pa.timestamp("s", tz="UTC")),
    }


@cache
def clicks(rows=ROWS):
    """Two models, both at their worst in BR."""
    random = np.random.default_rng(1)
    groups = _groups(random, rows)
    logit = random.normal(-1.3, 1.9, rows)
    noise = random.normal(size=(2, rows)) * np.where(groups["country"] == "BR", 2.5, 1)
    return groups | {
        "clicked": (random.random(rows) < expit(logit)).astype(int),
        "p_old": expit(logit + noise[0]),
        "p_new": expit(logit + 0.6 * noise[1]),
    }


@cache
def animals():
    random = np.random.default_rng(2)
    label = random.choice(len(ANIMALS), ROWS, p=[0.35, 0.3, 0.15, 0.12, 0.08])
    logits = random.normal(size=(ROWS, len(ANIMALS))) + 2 * np.eye(len(ANIMALS))[label]
    logits[label == ANIMALS.index("wolf"), ANIMALS.index("dog")] += 1.8
    chances = softmax(2 * logits, axis=1)
    return _groups(random, ROWS) | {
        "animal": np.array(ANIMALS)[label],
        "guess": np.array(ANIMALS)[chances.argmax(axis=1)],
        **{f"p_{name}": chances[:, place] for place, name in enumerate(ANIMALS)},
    }


@cache
def prices():
    random = np.random.default_rng(3)
    worth = random.lognormal(5, 0.5, ROWS)
    return _groups(random, ROWS) | {
        "price": worth * random.normal(1, 0.15, ROWS),
        "linear": 0.8 * worth + 25,
        "boosted": worth * random.normal(1, 0.04, ROWS),
    }


@cache
def binary():
    return evaluate_locally(clicks(), Binary("clicked", "p_old"))


@cache
def binary_in_full():
    """Slices, windows, two models, 25 dropped rows, and gates of which one fails."""
    table = clicks() | {"p_new": np.where(np.arange(ROWS) < 25, np.nan, clicks()["p_new"])}
    return evaluate_locally(
        table,
        Binary("clicked", {"champion": "p_old", "challenger": "p_new"}),
        slices=["country", ("country", "device")],
        window=TimeWindow("at", timezone="America/New_York"),
        on_invalid="drop",
        gates=["log_loss.difference.ci_high < 0", Gate("roc_auc >= 0.82", slices="country", min_rows=500)],
    )


@cache
def multiclass():
    task = Multiclass("animal", probabilities={name: f"p_{name}" for name in ANIMALS})
    return evaluate_locally(animals(), task, slices=["country"], gates=["accuracy >= 0.5"])


@cache
def regression():
    task = Regression("price", ["linear", "boosted"])
    return evaluate_locally(prices(), task, slices=["country"], window=TimeWindow("at", every="week"))


@cache
def many_classes(classes=1000, rows=200_000):
    """Class c0007 is always taken for c0008; the others are right four times in five."""
    random = np.random.default_rng(4)
    label = np.arange(rows) % classes
    guess = np.where(random.random(rows) < 0.8, label, random.integers(0, classes, rows))
    names = np.array([f"c{index:04}" for index in range(classes)])
    return evaluate_locally({"y": names[label], "p": names[np.where(label == 7, 8, guess)]}, Multiclass("y", "p"))


@cache
def many_slices(slices=10_000, rows=300_000):
    """Errors are 1 or 2, but 50 or 100 in shop 1234."""
    shop = np.arange(rows) % slices
    error = (1 + np.arange(rows) // slices % 2) * np.where(shop == 1234, 50.0, 1.0)
    label = np.random.default_rng(5).normal(100, 20, rows)
    return evaluate_locally(
        {"y": label, "p": label + error, "shop": shop},
        Regression("y", "p"),
        slices=["shop"],
        gates=[Gate("mae < 1", slices=True)],
    )


@cache
def frauds(rows=100_000):
    """About 0.2% are positive, and the scores are twice too high."""
    random = np.random.default_rng(8)
    chance = expit(random.normal(-7.3, 1.5, rows))
    return {"fraud": (random.random(rows) < chance).astype(int), "p": np.minimum(2 * chance, 1)}


@cache
def rare_positives():
    return evaluate_locally(frauds(), Binary("fraud", "p", operating_points="recall >= 0.8"))


LONG_NAMES = [f"Home and garden > Furniture > Aisle {place:02} > Tables, chairs and cupboards" for place in range(40)]


@cache
def long_names():
    """The classes, and the slices, differ only in the middle."""
    random = np.random.default_rng(9)
    label, other, shelf = random.integers(0, len(LONG_NAMES), (3, 4000))
    names = np.array(LONG_NAMES)
    table = {"y": names[label], "p": names[np.where(random.random(4000) < 0.7, label, other)], "shelf": names[shelf]}
    return evaluate_locally(table, Multiclass("y", "p"), slices="shelf")


SEVEN_GATES = ["roc_auc >= 0.9", "log_loss <= 0.1", "ks >= 0.9", "recall >= 0.9", "f1 >= 0.9", "fp <= 100"]
SEVEN_GATES += ["brier <= 0.01"]


@cache
def seven_failed_gates():
    """The last fails in every country."""
    gates = [*SEVEN_GATES[:-1], Gate(SEVEN_GATES[-1], slices=True)]
    return evaluate_locally(clicks(), Binary("clicked", "p_old"), slices="country", gates=gates)


@cache
def other_tasks():
    """A forecast that fails its gate, a ranking that passes its own, and multilabel tags with none."""
    random = np.random.default_rng(10)
    table = {name: clicks()[name] for name in ("clicked", "p_old", "p_new")} | prices()
    table |= {"user": np.arange(ROWS) // 20, "low": 0.9 * table["boosted"], "high": 1.1 * table["boosted"]}
    truth = random.random((ROWS, 3)) < [0.5, 0.2, 0.05]
    for name, tags in {"tags": truth, "guesses": truth ^ (random.random((ROWS, 3)) < 0.1)}.items():
        table[name] = [[tag for tag, has in zip(ANIMALS, row, strict=False) if has] for row in tags]
    tasks = {
        "price": Forecast("price", quantiles={0.1: "low", 0.5: "boosted", 0.9: "high"}),
        "feed": Ranking("clicked", ["p_old", "p_new"], query="user", k=[5, 10]),
        "tags": Multilabel("tags", "guesses"),
    }
    return evaluate_locally(table, tasks, gates=["coverage_80 >= 0.75", "ndcg_at_5 >= 0.5"])


@cache
def payments():
    return pd.read_csv(Path(__file__).parents[2] / "examples/payments.csv")


@cache
def watched():
    """The third day of payments beside the second, with late labels, a search, fairness and costs."""
    task = Binary("fraud", "score", cost_fp=5, cost_fn="amount")
    options = {"on_missing_label": "pending", "slices": "country"}
    earlier, later = (pa.table(payments()[payments().day == day]) for day in ("2027-01-02", "2027-01-03"))
    reference = evaluate_locally(earlier, task, **options)
    return evaluate_locally(
        later, task, reference=reference, search=["country", "device"], fairness="device", **options
    )


def named(texts, kind):
    """A result whose classes, slice values, models and columns are all named by the six texts."""
    random = np.random.default_rng(6)
    label, column, first, second, *_ = texts
    classes = texts if kind == "multiclass" else texts[:2]
    table = {label: random.choice(classes, 600), column: random.choice(texts, 600)}
    if kind == "multiclass":
        chances = random.dirichlet(np.ones(len(classes)), 600)
        table |= {f"p{place}": chances[:, place] for place in range(len(classes))}
        task = Multiclass(label, probabilities={name: f"p{place}" for place, name in enumerate(classes)})
    else:
        table |= {first: random.random(600), second: random.random(600)}
        task = Binary(label, [first, second], positive=classes[0])
    return evaluate_locally(table, task, slices=[column], gates=[Gate("accuracy > 0.99", slices=True)])
