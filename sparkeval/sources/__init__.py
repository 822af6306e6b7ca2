"""Reads prediction tables.

`resolve.open_source` turns any input into a `Source`. That can always give a Spark DataFrame. Where pyarrow is sure to
read the same rows it also has a `Dataset`, whose fragments are read with no JVM.
"""
