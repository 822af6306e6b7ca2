"""Expressions, plans, mergeable state, and what a task and a metric are. It imports no task and no engine.

Terms that the whole package uses:

- A *group* is a set of rows with its own metrics: one model's rows in the whole table, a slice or a time window.
  A *cross* is a slice by several columns at once.
- A *cell* holds the count, sums and extremes of the rows that share some keys, as one row of a GROUP BY does.
- The *state* is the tables of cells that a read leaves. Every metric is computed from it.
- A *sweep* is a table of cells by label and narrow range of scores, which gives the counts at any threshold.
- A *place* is one position in a metric's array of values: a group, or one class of a group.
- A *decision* is one way to call rows positive: the prediction column, a threshold or an operating point.
- A *challenger* is any model but the baseline. A group's *twin* is the group that it is compared with: the same slice
  and window of the baseline, or the same slice of the reference run.
- A *pending* row is one whose label has not arrived yet.
- With `cluster`, each cluster's id is hashed into one of 64 *buckets*, which the jackknife leaves out in turn.
"""
