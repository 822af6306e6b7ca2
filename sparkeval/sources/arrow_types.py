"""Converts Arrow's types and arrays to those that Spark has."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

# Where Spark notes its own schema in a Parquet footer, with ML Vectors, class names and collations.
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_NEAREST_TYPES = {
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
    "halffloat": pa.float32(),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20, 0),
    "date64[ms]": pa.date32(),
}


def in_nanoseconds(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.unit == "ns")


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_ml_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [part.name for part in kind] == ["type", "size", "indices", "values"]


def nearest_spark_type(kind: pa.DataType) -> pa.DataType:
    """The Arrow type in which Spark holds the values of `kind`."""
    if pa.types.is_dictionary(kind):
        return nearest_spark_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_map(kind):
        return pa.map_(nearest_spark_type(kind.key_type), nearest_spark_type(kind.item_type))
    if is_list(kind):
        return pa.list_(nearest_spark_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, nearest_spark_type(field.type)) for field in kind])
    return _NEAREST_TYPES.get(str(kind), kind)


def nearest_spark_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, nearest_spark_type(field.type)) for field in schema])


def converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The array as `kind`, which is its nearest Spark type. Times are cut to Spark's microseconds."""
    if pa.types.is_dictionary(array.type):
        return converted(array.dictionary, kind).take(array.indices)
    if pa.types.is_float16(array.type):
        # pyarrow before 16 has no cast from float16.
        is_null = array.is_null().to_numpy(zero_copy_only=False)
        array = pa.array(array.to_numpy(zero_copy_only=False).astype("float32"), mask=is_null)
    if in_nanoseconds(array.type):
        # A cast would move a time before 1970 up, perhaps into the next day.
        array = pc.floor_temporal(array.cast(pa.timestamp("ns")), unit="microsecond")
    return array if array.type == kind else array.cast(kind, safe=False)


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with string and binary views, which Polars and DuckDB make, converted. pyarrow cannot filter those."""
    arrays = [
        converted(array, nearest_spark_type(array.type)) if "_view" in str(array.type) else array
        for array in batch.columns
    ]
    return pa.RecordBatch.from_arrays(arrays, batch.schema.names)


def as_spark_holds(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in `schema`, which has Spark's types. A column that it lacks is null."""
    names = set(batch.schema.names)
    arrays = [
        converted(batch.column(field.name), field.type) if field.name in names else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def fields_at(schema: pa.Schema, path: Sequence[str]) -> list[pa.Field]:
    """The fields along a path into structs, or [] if one is absent. As in Spark, letter case need not match."""
    if len(path) == 1 and (index := schema.get_field_index(path[0])) >= 0:
        # A search for each of a thousand columns would take longer than reading them.
        return [schema.field(index)]
    fields, kind = [], pa.struct(list(schema))
    for name in path:
        alike = [field for field in kind if field.name.lower() == name.lower()] if pa.types.is_struct(kind) else []
        if not (alike := [field for field in alike if field.name == name] or alike):
            return []
        if len(alike) > 1:
            raise OSError(f"several columns are called {name!r}")
        fields.append(alike[0])
        kind = alike[0].type
    return fields
