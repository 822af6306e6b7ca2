"""The SQL scanner: one aggregation of built-in expressions, with nothing of ours on executors.

One GROUP BY computes all of a plan's tables, much as GROUPING SETS would. Each row is exploded into a copy for each
*slot*, which is a table, or one class of a table that has cells for each class. The slot is one of the keys.
"""
