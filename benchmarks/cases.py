"""Each benchmark: some work, the way that the rows are given, and the peers that do the same."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import peers, sessions, tables
from benchmarks.peers import Scores
from sparkeval import Binary, Multiclass, Regression, evaluate
from sparkeval.tables import WRITTEN

MILLION = 10**6
_FIVE_METRICS = ("roc_auc", "average_precision", "log_loss", "accuracy", "f1")


class Work(NamedTuple):
    title: str
    table: Callable
    task: object
    options: dict
    # Each way to write it by hand: for "duckdb" or "spark", lists of queries; for Polars, functions of the data.
    queries: Callable
    polars: list
    # Reads metrics off a peer's tables.
    answers: Callable


class Case(NamedTuple):
    """`opened` does what is not timed, and gives a function that makes the data that every runner takes.

    `ours` gives a function from a metric's name to its value. A peer is its name, its runner and its `answers`.
    """

    title: str
    given_as: str
    rows: int
    table: Callable
    opened: Callable
    ours: Callable
    peers: list


def _binary(title, kind, options=None, task=None, table_options=None, **scores):
    ways = [Scores(**scores, sums_apart=apart) for apart in (False, True)]
    return Work(
        title,
        partial(tables.table, kind, **table_options or {}),
        task or Binary("y", "p"),
        options or {},
        lambda engine: [*map(peers.binary_sql, ways)],
        [partial(peers.binary_polars, work=way) for way in ways],
        peers.binary_answers,
    )


BINARY = _binary("binary", tables.binary)
SLICES = _binary("binary, 200 slices", tables.binary, {"slices": "g"}, by=("g",))
WEIGHTS = _binary("binary, weights", tables.challenger, {"weight": "w"}, weighted=True)
MODELS = _binary("binary, two models", tables.challenger, task=Binary("y", ["p", "p2"]), two_models=True)
DAYS = _binary("binary, 365 days", tables.crowded, {"window": "day"}, by=("day",))
SHOPS = _binary("binary, 10,000 slices", tables.crowded, {"slices": "shop"}, by=("shop",))
COLUMNS = _binary("binary, five slice columns", tables.segmented, {"slices": [*"abcde"]}, by=(*"abcde",))
FILES = _binary("binary, 2,000 files", tables.binary, table_options={"files": 2000})
AWKWARD = _binary(
    "rare float32 scores, named labels, weights, nulls, skewed slices, zstd",
    tables.awkward,
    {"weight": "w", "slices": "g", "on_invalid": "drop"},
    Binary("y", "p", positive="fraud"),
    {"compression": "zstd"},
    by=("g",),
    weighted=True,
    positive="fraud",
)
REGRESSION = Work(
    "regression",
    partial(tables.table, tables.regression),
    Regression("y", "p"),
    {},
    lambda engine: [peers.regression_sql(sums_apart=apart) for apart in (False, True)],
    [partial(peers.regression_polars, sums_apart=apart) for apart in (False, True)],
    lambda cells: {"mae": peers.mean_loss(cells)},
)
TEN = Work(
    "10 probabilities",
    partial(tables.table, tables.ten_classes),
    Multiclass("y", probabilities="p"),
    {},
    lambda engine: [peers.ten_classes_sql(engine)],
    [peers.ten_classes_polars],
    lambda cells: {"log_loss": peers.mean_loss(cells)},
)
SEARCH = Work(
    "binary, search of ten columns",
    partial(tables.table, tables.searched),
    Binary("y", "p"),
    {"search": [*"abcdefghij"]},
    lambda engine: [peers.search_sql("abcdefgh", "ij")],
    [],
    peers.search_answers,
)
GUESSES = Work(
    "10 hard classes",
    partial(tables.table, tables.guesses),
    Multiclass("y", "p"),
    {},
    lambda engine: [peers.GUESSES_SQL],
    [],
    peers.guesses_answers,
)


def _whole_report(work, data, **more):
    """Every table that a run writes is built, as in a nightly job."""
    result = evaluate(data, work.task, **work.options, **more)
    for name in WRITTEN:
        result.table(name)
    return lambda name: result.value(name, model=result.baseline)


def _path(folder):
    peers.duckdb_connection()
    return lambda: folder


def _path_beside_spark(folder):
    sessions.session()
    sessions.use_executors()
    return _path(folder)


def _in_memory(library, folder):
    peers.duckdb_connection()
    frame = __import__(library).read_parquet(folder, columns=["y", "p"])
    return lambda: frame


def local_case(work, rows, given_as="path", opened=_path, **more):
    rivals = [("DuckDB", partial(peers.on_duckdb, queries=queries), work.answers) for queries in work.queries("duckdb")]
    rivals += [("Polars", way, work.answers) for way in work.polars]
    return Case(work.title, given_as, rows, work.table, opened, partial(_whole_report, work, **more), rivals)


def spark_case(work, rows, given_as, opened, **more):
    rivals = [
        ("Spark SQL", partial(peers.on_spark, queries=queries), work.answers) for queries in work.queries("spark")
    ]
    return Case(work.title, given_as, rows, work.table, opened, partial(_whole_report, work, **more), rivals)


def against_mllib(work, rows, call):
    return spark_case(work, rows, "DataFrame", sessions.plain)._replace(peers=[("MLlib", call, dict)])


def _with_clusters(work, rows):
    """The peer is the same run with no `cluster`, so a ratio of 0.5 is twice the time."""
    work = work._replace(table=partial(tables.table, tables.users))
    plain = ("sparkeval with no `cluster`", partial(_whole_report, work), lambda value: {"roc_auc": value("roc_auc")})
    return local_case(work._replace(title=f"{work.title}, `cluster`"), rows, cluster="user")._replace(peers=[plain])


def _five_metrics(frame):
    result = evaluate(frame, BINARY.task)
    return {name: result[name] for name in _FIVE_METRICS}.__getitem__


def _command(folder):
    command = [sys.executable, "-m", "sparkeval", "binary", folder, "--label", "y", "--score", "p", "--json"]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    return {row["metric"]: row["value"] for row in map(json.loads, lines)}.__getitem__


def _script(function, folder):
    code = f"from benchmarks import scripts; import sys; scripts.{function}(sys.argv[1])"
    return json.loads(subprocess.run([sys.executable, "-c", code, folder], capture_output=True, check=True).stdout)


def _billion(rows):
    return tables.repeated(BINARY.table(rows // 10), 10)


def _process(rows, peer, script):
    rivals = [(peer, partial(_script, script), dict)]
    return Case("binary", "the command, as a whole process", rows, BINARY.table, _path, _command, rivals)


_LARGE, _HALF, _MEDIUM, _TEN_MILLION = (count * MILLION for count in (100, 50, 20, 10))
_ON_SPARK = {
    "binary": (BINARY, _MEDIUM),
    "slices": (SLICES, _MEDIUM),
    "models": (MODELS, _MEDIUM),
    "regression": (REGRESSION, _MEDIUM),
    "ten": (TEN, 2 * MILLION),
}
_PANDAS, _POLARS = (partial(_in_memory, library) for library in ("pandas", "polars"))
CASES = {
    "binary": local_case(BINARY, _LARGE),
    "slices": local_case(SLICES, _LARGE),
    "weights": local_case(WEIGHTS, _LARGE),
    "models": local_case(MODELS, _LARGE),
    "days": local_case(DAYS, _LARGE),
    "regression": local_case(REGRESSION, _LARGE),
    "ten": local_case(TEN, _MEDIUM),
    "ten-large": local_case(TEN, _LARGE),
    "billion": local_case(BINARY._replace(table=_billion), 1000 * MILLION, "path, as a Spark job", _path_beside_spark),
    "awkward": local_case(AWKWARD, _HALF),
    "files": local_case(FILES, _HALF),
    "shops": local_case(SHOPS, _LARGE),
    "columns": local_case(COLUMNS, _HALF),
    "search": local_case(SEARCH, _MEDIUM),
    "cluster": _with_clusters(BINARY, _HALF),
    "cluster-slices": _with_clusters(SLICES, _HALF),
    "pandas": local_case(BINARY, _TEN_MILLION, "pandas", _PANDAS),
    "polars": local_case(BINARY, _TEN_MILLION, "Polars", _POLARS),
    "small": local_case(BINARY, 1000, "pandas", _PANDAS)._replace(
        title="binary, five metrics", ours=_five_metrics, peers=[("scikit-learn", peers.sklearn_binary, dict)]
    ),
    "command": _process(_LARGE, "a Spark SQL job", "spark_job"),
    "command-duckdb": _process(_LARGE, "a DuckDB script", "duckdb_script"),
    "filter": spark_case(BINARY, _LARGE, "DataFrame with a row filter", sessions.filtered),
    "delta": spark_case(BINARY, _HALF, "Delta DataFrame with a row filter", sessions.delta),
    **{f"join-{name}": spark_case(*work, "a join", sessions.joined) for name, work in _ON_SPARK.items()},
    **{
        f"iceberg-{name}": spark_case(*_ON_SPARK[name], "Iceberg table", sessions.iceberg)
        for name in ("binary", "slices")
    },
    **{f"connect-{name}": spark_case(*work, "Spark Connect", sessions.connect) for name, work in _ON_SPARK.items()},
    **{
        f"sql-{name}": spark_case(*work, '`scanner="sql"`', sessions.plain, scanner="sql")
        for name, work in _ON_SPARK.items()
    },
    "connect-tuned": spark_case(SLICES, _MEDIUM, "Spark Connect, with the batch setting", sessions.connect_tuned),
    "join-measured": spark_case(SLICES, _MEDIUM, "a join, with the batch setting refused", sessions.joined_uncloned),
    "mllib-auc": against_mllib(BINARY._replace(title="binary; MLlib's AUC alone"), 2 * MILLION, peers.mllib_auc),
    "mllib-classes": against_mllib(GUESSES, _MEDIUM, peers.mllib_multiclass),
    "mllib-regression": against_mllib(REGRESSION, _MEDIUM, peers.mllib_regression),
}
