"""Generates the prediction tables, once, from fixed seeds."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, softmax

FOLDER = Path(os.environ.get("SPARKEVAL_BENCH_DATA", Path(__file__).parent / "data"))
_ROW_GROUP = 1_000_000


def _names(codes, prefix):
    names = pa.array([f"{prefix}{code}" for code in range(codes.max() + 1)])
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), names)


def _vectors(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).cast(pa.list_(pa.float64()))


def _scored(random, rows, centre=-1.0, spread=1.5):
    logit = random.normal(centre, spread, rows)
    return logit, {"y": (random.random(rows) < expit(logit)).astype(np.int32), "p": expit(logit)}


def binary(random, rows):
    return _scored(random, rows)[1] | {"g": _names(random.integers(0, 200, rows), "region ")}


def users(random, rows):
    return binary(random, rows) | {"user": random.integers(0, 10**7, rows)}


def challenger(random, rows):
    logit, columns = _scored(random, rows)
    more = {"p2": expit(logit + random.normal(0, 0.4, rows)), "w": random.lognormal(0, 0.7, rows)}
    return columns | more | {"g": _names(random.integers(0, 200, rows), "region ")}


def awkward(random, rows):
    """Rare events as float32, with named labels, weights, nulls and skewed slices."""
    columns = _scored(random, rows, centre=-7.0, spread=1.8)[1]
    return {
        "y": pa.DictionaryArray.from_arrays(columns["y"], ["ok", "fraud"]),
        "p": pa.array(columns["p"].astype(np.float32), mask=random.random(rows) < 0.001),
        "w": random.lognormal(0, 0.7, rows).astype(np.float32),
        "g": _names(np.minimum(random.zipf(1.3, rows), 500) - 1, "merchant "),
    }


def crowded(random, rows):
    """Many slices, a year of days, and 1,000 classes."""
    label = random.integers(0, 1000, rows, np.int32)
    return _scored(random, rows)[1] | {
        "shop": random.integers(0, 10_000, rows, np.int32),
        "g": _names(random.integers(0, 20, rows), "region "),
        "day": pa.array(random.integers(20_000, 20_365, rows, np.int32), pa.date32()),
        "label": label,
        "guess": np.where(random.random(rows) < 0.7, label, random.integers(0, 1000, rows, np.int32)),
    }


def segmented(random, rows):
    """Five columns to slice by."""
    sizes = {"a": 3, "b": 8, "c": 20, "d": 50, "e": 200}
    return _scored(random, rows)[1] | {
        name: _names(random.integers(0, size, rows), name) for name, size in sizes.items()
    }


def searched(random, rows):
    """Ten columns to search: six of text, two of small whole numbers, and two of doubles."""
    texts = {"a": 3, "b": 5, "c": 8, "d": 20, "e": 50, "f": 200}
    return {
        **_scored(random, rows)[1],
        **{name: _names(random.integers(0, size, rows), name) for name, size in texts.items()},
        "g": random.integers(0, 7, rows, np.int32),
        "h": random.integers(0, 24, rows, np.int32),
        "i": random.lognormal(3, 1, rows).round(2),
        "j": random.gamma(6, 7, rows).round(1),
    }


def very_crowded(random, rows):
    return _scored(random, rows)[1] | {"shop": random.integers(0, 249_000, rows, np.int32)}


def _probabilities(random, rows, classes):
    shares = softmax(random.normal(0, 1.5, (rows, classes)), axis=1)
    label = np.minimum((random.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1), classes - 1)
    return {"y": label.astype(np.int32), "p": _vectors(shares)}


def ten_classes(random, rows):
    return _probabilities(random, rows, 10)


def thousand_classes(random, rows):
    return _probabilities(random, rows, 1000)


def guesses(random, rows):
    label = random.integers(0, 10, rows, np.int32)
    return {
        "y": label,
        "p": np.where(random.random(rows) < 0.7, label, random.integers(0, 10, rows, np.int32)),
    }


def regression(random, rows):
    label = random.gamma(3, 20, rows)
    return {"y": label, "p": label * random.lognormal(0, 0.25, rows)}


def table(kind, rows, files=None, compression="snappy"):
    """The folder of that table, made if it is not there yet."""
    files = files or max(min(rows // _ROW_GROUP, 8), 1)
    folder = FOLDER / f"{kind.__name__}-{rows}-{files}-{compression}"
    if (folder / "_SUCCESS").exists():
        return str(folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    group = min(rows // files, _ROW_GROUP // (50 if kind is thousand_classes else 1))
    for index in range(files):
        random, writer = np.random.default_rng([rows, index]), None
        for start in range(0, rows // files, group):
            chunk = pa.table(kind(random, min(group, rows // files - start)))
            plain = [
                field.name
                for field in chunk.schema
                if not pa.types.is_floating(field.type) and not field.type.num_fields
            ]
            options = {"compression": compression, "use_dictionary": plain, "store_schema": False}
            writer = writer or pq.ParquetWriter(folder / f"part-{index:05}.parquet", chunk.schema, **options)
            writer.write_table(chunk)
        writer.close()
    (folder / "_SUCCESS").touch()
    return str(folder)


def repeated(folder, times):
    """A table that holds the folder's files several times over, as links, so that it fits in the page cache."""
    copies = Path(f"{folder}-x{times}")
    if not copies.exists():
        copies.mkdir()
        for copy in range(times):
            for path in Path(folder).glob("*.parquet"):
                os.link(path, copies / f"{copy}-{path.name}")
    return str(copies)
