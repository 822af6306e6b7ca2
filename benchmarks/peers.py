"""Hand-written tallies of the same cells, with no validation, and the calls of MLlib and scikit-learn.

A peer returns Arrow tables of cells. Turning them into metrics is not timed, and a sliced peer makes only the
slices' cells, where sparkeval also makes finer ones for the whole table: both choices favour the peers.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sparkeval.core.binning import SLICE_BINS, WHOLE_TABLE_BINS
from sparkeval.spark.interop import to_arrow


class Scores(NamedTuple):
    """What a binary tally has to do."""

    # The columns of the slices or windows, each of which gets its own cells.
    by: tuple[str, ...] = ()
    weighted: bool = False
    positive: str | None = None
    two_models: bool = False
    # Whether the losses are summed in a query of their own, which keeps each bin small.
    sums_apart: bool = False

    @property
    def bins(self):
        return SLICE_BINS if self.by else WHOLE_TABLE_BINS

    @property
    def groupings(self):
        return [[column] for column in self.by] or [[]]


def _cells_sql(work, score, groups):
    label = f"CAST(y = '{work.positive}' AS INT)" if work.positive else "y"
    weight, columns = "w * " * work.weighted, groups + ["CAST(w AS DOUBLE) AS w"] * work.weighted
    counts = ["count(*) AS n", *["sum(w) AS weight", "sum(w * w) AS w2"] * work.weighted]
    in_bins = ["min(p) AS lo", "max(p) AS hi", f"sum({weight}p) AS p"]
    terms = {"loss": "loss", "loss2": "loss * loss", "brier": "brier", "brier2": "brier * brier"}
    losses = [f"sum({weight}{term}) AS {name}" for name, term in terms.items()]

    def query(keys, values):
        return f"""
            SELECT {", ".join([*keys, *counts, *values])} FROM (
                SELECT *, CAST(floor(ln(p / (1 - p)) * {work.bins}) + floor(p * 10) AS BIGINT) * 2 + y AS key,
                    -ln(abs(1 - y - p)) AS loss, (y - p) * (y - p) AS brier
                FROM (SELECT {", ".join([*columns, f"{label} AS y"])}, CAST({score} AS DOUBLE) AS p
                      FROM predictions WHERE {score} IS NOT NULL)
            ) {"GROUP BY " * bool(keys)}{", ".join(keys)}"""

    if work.sums_apart:
        return [query([*groups, "key"], in_bins), query(groups, losses)]
    return [query([*groups, "key"], in_bins + losses)]


_JOINT_SQL = """
    SELECT (floor(ln(p / (1 - p)) * 16) * 4096 + floor(ln(p2 / (1 - p2)) * 16)) * 2 + y AS key, count(*),
        min(p), max(p), min(p2), max(p2), avg(p), avg(p2), var_pop(p), var_pop(p2), covar_pop(p, p2),
        sum(loss * loss), sum(brier * brier), sum(CAST((p >= 0.5) <> (p2 >= 0.5) AS INT))
    FROM (SELECT *, ln(abs(1 - y - p) / abs(1 - y - p2)) AS loss, (y - p) * (y - p) - (y - p2) * (y - p2) AS brier
          FROM predictions) GROUP BY 1"""


def binary_sql(work):
    scores = ["p", "p2"] if work.two_models else ["p"]
    queries = [query for score in scores for groups in work.groupings for query in _cells_sql(work, score, groups)]
    return queries + [_JOINT_SQL] * work.two_models


GUESSES_SQL = ["SELECT y, p, count(*) AS n FROM predictions GROUP BY y, p"]


def regression_sql(sliced=False, sums_apart=False):
    residuals = "CAST(floor(ln(abs(p) + 1e-9) * 64) * sign(p) AS BIGINT)"
    key = "g, " if sliced else "" if sums_apart else f"{residuals}, "
    queries = [
        f"""SELECT {key} count(*) AS n, sum(abs(e)) AS loss,
            sum(e), sum(e * e), sum(e * e * e * e), sum(abs(y)), sum(CAST(y = 0 AS INT)),
            sum(abs(e) / nullif(abs(y), 0)),
            sum(abs(e) / nullif(abs(y) + abs(p), 0)), sum(r * r), sum(y * y * y), sum(y * y * y * y), sum(e * e * y),
            sum(e * e * y * y), min(y), max(y), min(p), max(p), sum(y), sum(p), var_pop(y), var_pop(p), covar_pop(y, p)
        FROM (SELECT *, p - y AS e, ln((1 + p) / (1 + y)) AS r FROM predictions) {"GROUP BY 1" * bool(key)}""",
        f"""SELECT CAST(floor(ln(abs(p - y) + 1e-300) * 64) AS BIGINT) * 2 + CAST(p < y AS INT) AS key,
            {"g, " * sliced}count(*), min(abs(p - y)), max(abs(p - y))
        FROM predictions GROUP BY 1{", 2" * sliced}""",
    ]
    by_prediction = f"""SELECT {residuals}, count(*), sum(p), sum(p - y), sum(abs(p - y)), sum((p - y) * (p - y)),
        min(p), max(p) FROM predictions GROUP BY 1"""
    return queries if key else [*queries, by_prediction]


def ten_classes_sql(engine):
    spark = engine == "spark"
    element = [f"p[{index + (not spark)}]" for index in range(10)]
    top, own = f"greatest({', '.join(element)})", "p[y]" if spark else "p[y + 1]"
    rows = "y, posexplode(p) AS (c, s)" if spark else "y, unnest(range(10)) AS c, unnest(p) AS s"
    return [
        f"""SELECT y, array_position(p, top) AS guess, floor(top * 10) AS bin, count(*) AS n, sum(top),
                sum(-ln(own)) AS loss, sum(ln(own) * ln(own)), sum(squares - 2 * own + 1),
                sum((squares - 2 * own + 1) * (squares - 2 * own + 1)),
                sum(CAST({" + ".join(f"CAST({own} > own AS INT)" for own in element)} < 2 AS INT))
            FROM (SELECT *, {top} AS top, {own} AS own, {" + ".join(f"{own} * {own}" for own in element)} AS squares
                  FROM predictions) GROUP BY 1, 2, 3""",
        f"""SELECT (CAST(floor(ln(s / (1 - s)) * 1024) AS BIGINT) * 10 + c) * 10 + y AS key, count(*), min(s), max(s)
            FROM (SELECT {rows} FROM predictions) GROUP BY 1""",
    ]


def search_sql(categories, numbers):
    """The loss and its square for every column and pair. Numbers are cut on a grid about as fine as ours."""
    columns = [*categories, *numbers]
    cut = ", ".join(f"floor(ln({name} + 1e-6) * 4.8)::INT AS {name}" for name in numbers)
    rows = f"SELECT {', '.join(categories)}, {cut}, -ln(if(y = 1, p, 1 - p)) AS loss FROM predictions"
    sets = ", ".join(f"({', '.join(names)})" for size in (1, 2) for names in combinations(columns, size))
    sums = "count(*) AS n, sum(loss) AS loss, sum(loss * loss) AS squares"
    return [f"SELECT {', '.join(columns)}, {sums} FROM ({rows}) GROUP BY GROUPING SETS ({sets})"]


def search_answers(tables):
    """Every grouping set holds all the rows."""
    return {"log_loss": tables[0]["loss"].to_numpy().sum() / tables[0]["n"].to_numpy().sum()}


@cache
def duckdb_connection():
    import duckdb

    return duckdb.connect().execute("SET enable_progress_bar = false")


def on_duckdb(data, queries):
    """`data` is a folder, or a pandas or Polars DataFrame."""
    connection = duckdb_connection()
    connection.register("predictions", connection.read_parquet(f"{data}/*.parquet") if isinstance(data, str) else data)
    return [connection.sql(query).to_arrow_table() for query in queries]


def on_spark(frame, queries):
    frame.createOrReplaceTempView("predictions")
    return [to_arrow(frame.sparkSession.sql(query)) for query in queries]


def _polars_rows(data):
    import polars as pl

    return pl.scan_parquet(f"{data}/*.parquet") if isinstance(data, str) else pl.LazyFrame(data)


def _collected(*queries):
    return [query.collect(engine="streaming").to_arrow() for query in queries]


def _named(**sums):
    return [value.sum().alias(name) for name, value in sums.items()]


def binary_polars(data, work):
    import polars as pl

    w, rows, queries = pl.col("w").cast(pl.Float64), _polars_rows(data), []
    y = (pl.col("y") == work.positive).cast(pl.Int32) if work.positive else pl.col("y")
    counts = [pl.len().alias("n"), *(_named(weight=w, w2=w * w) if work.weighted else [])]
    for score in ["p", "p2"] if work.two_models else ["p"]:
        p, loss, brier = pl.col(score).cast(pl.Float64), pl.col("loss"), pl.col("brier")
        key = (((p / (1 - p)).log() * work.bins).floor() + (p * 10).floor()).cast(pl.Int64) * 2 + y
        scored = rows.drop_nulls(score).with_columns(key=key, loss=-(1 - y - p).abs().log(), brier=(y - p) * (y - p))
        terms = {"p": p, "loss": loss, "loss2": loss * loss, "brier": brier, "brier2": brier * brier}
        total, *losses = _named(**{name: term * w if work.weighted else term for name, term in terms.items()})
        in_bins = [*counts, p.min().alias("lo"), p.max().alias("hi"), total]
        for groups in work.groupings:
            queries.append(scored.group_by([*groups, "key"]).agg(*in_bins, *([] if work.sums_apart else losses)))
            if work.sums_apart:
                queries.append((scored.group_by(groups).agg if groups else scored.select)(*counts, *losses))
    return _collected(*queries, *([_joint_polars(rows)] if work.two_models else []))


def _joint_polars(rows):
    import polars as pl

    y, p, p2 = map(pl.col, ("y", "p", "p2"))
    across, up = (((score / (1 - score)).log() * 16).floor() for score in (p, p2))
    loss, brier = ((1 - y - p).abs() / (1 - y - p2).abs()).log(), (y - p) * (y - p) - (y - p2) * (y - p2)
    values = [p.min(), p.max(), p2.min(), p2.max()]
    values += [term.sum() for term in (p, p2, p * p, p2 * p2, p * p2, loss**2, brier**2, (p >= 0.5) != (p2 >= 0.5))]
    return rows.group_by(key=((across * 4096 + up) * 2 + y).cast(pl.Int64)).agg(
        pl.len(), *(value.alias(f"v{index}") for index, value in enumerate(values))
    )


def regression_polars(folder, sums_apart=False):
    import polars as pl

    y, p, e, r = map(pl.col, "yper")
    rows = pl.scan_parquet(f"{folder}/*.parquet").with_columns(e=p - y, r=((1 + p) / (1 + y)).log())
    terms = [
        e,
        e * e,
        e * e * e * e,
        y.abs(),
        y == 0,
        e.abs() / y.abs(),
        e.abs() / (y.abs() + p.abs()),
        r * r,
    ]
    terms += [y * y * y, y * y * y * y, e * e * y, e * e * y * y, y, p, y * p]
    others = [y.min(), y.max(), p.min(), p.max(), y.var(0), p.var(0), *(term.sum() for term in terms)]
    by_prediction = rows.group_by(key=(((p.abs() + 1e-9).log() * 64).floor() * p.sign()).cast(pl.Int64))
    by_error = rows.group_by(key=((e.abs() + 1e-300).log() * 64).floor().cast(pl.Int64) * 2 + (e < 0))
    sums = [pl.len().alias("n"), *_named(loss=e.abs()), *(value.alias(f"v{at}") for at, value in enumerate(others))]
    errors = by_error.agg(pl.len(), e.abs().min().alias("lo"), e.abs().max().alias("hi"))
    if not sums_apart:
        return _collected(by_prediction.agg(*sums), errors)
    residuals = by_prediction.agg(
        pl.len(), p.min().alias("lo"), p.max().alias("hi"), *_named(p=p, e=e, a=e.abs(), s=e * e)
    )
    return _collected(rows.select(*sums), errors, residuals)


def ten_classes_polars(folder):
    import polars as pl

    y, s, own, top = map(pl.col, ("y", "s", "own", "top"))
    rows, element = (
        pl.scan_parquet(f"{folder}/*.parquet"),
        [pl.col("p").list.get(index) for index in range(10)],
    )
    brier = pl.sum_horizontal(part * part for part in element) - 2 * own + 1
    summed = rows.with_columns(own=pl.col("p").list.get(y), top=pl.col("p").list.max()).with_columns(
        loss=-own.log(), brier=brier, hit=pl.sum_horizontal(part > own for part in element) < 2
    )
    loss, brier = pl.col("loss"), pl.col("brier")
    sums = _named(top=top, loss=loss, loss2=loss * loss, brier=brier, brier2=brier * brier, hit=pl.col("hit"))
    long = rows.select(y, s=pl.col("p"), c=pl.int_ranges(0, pl.col("p").list.len())).explode("s", "c")
    key = (((s / (1 - s)).log() * 1024).floor().cast(pl.Int64) * 10 + pl.col("c")) * 10 + y
    return _collected(
        summed.group_by(y, guess=pl.col("p").list.arg_max(), bin=(top * 10).floor()).agg(pl.len().alias("n"), *sums),
        long.group_by(key=key).agg(pl.len(), s.min().alias("lo"), s.max().alias("hi")),
    )


def mean_loss(tables):
    cells = next(table for table in tables if "loss" in table.column_names)
    weight = cells["weight" if "weight" in cells.column_names else "n"].to_numpy()
    return cells["loss"].to_numpy().sum() / weight.sum()


def binary_answers(tables):
    cells = tables[0]
    key, weight = (
        cells["key"].to_numpy(),
        cells["weight" if "weight" in cells.column_names else "n"].to_numpy(),
    )
    negative, positive = (np.bincount(key // 2 - key.min() // 2, weight * (key % 2 == side)) for side in (0, 1))
    auc = (positive * (np.cumsum(negative) - negative / 2)).sum() / positive.sum() / negative.sum()
    return {"roc_auc": auc, "log_loss": mean_loss(tables)}


def guesses_answers(tables):
    y, p, rows = (tables[0][name].to_numpy() for name in ("y", "p", "n"))
    return {"accuracy": rows[y == p].sum() / rows.sum()}


def mllib_auc(frame, bins=1000):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator

    return {"roc_auc": BinaryClassificationEvaluator(labelCol="y", rawPredictionCol="p", numBins=bins).evaluate(frame)}


def mllib_calls(frame, evaluator, names):
    """One call for each metric, as users make them. `names` maps MLlib's names to sparkeval's."""
    from pyspark.ml import evaluation

    frame = frame.selectExpr("double(y) AS label", "double(p) AS prediction")
    values = {ours: getattr(evaluation, evaluator)(metricName=theirs).evaluate(frame) for theirs, ours in names.items()}
    return {name: value for name, value in values.items() if name}


def mllib_multiclass(frame):
    names = {"accuracy": "accuracy", "f1": "f1_weighted", "weightedPrecision": "precision_weighted"}
    names |= {"weightedRecall": "recall_weighted", "hammingLoss": None}
    return mllib_calls(frame, "MulticlassClassificationEvaluator", names)


def mllib_regression(frame):
    return mllib_calls(
        frame, "RegressionEvaluator", {name: name for name in ("rmse", "mse", "mae", "r2")} | {"var": None}
    )


def sklearn_binary(frame):
    from sklearn import metrics

    y, p = frame["y"], frame["p"]
    return {
        "roc_auc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "log_loss": metrics.log_loss(y, p),
        "accuracy": metrics.accuracy_score(y, p >= 0.5),
        "f1": metrics.f1_score(y, p >= 0.5),
    }
