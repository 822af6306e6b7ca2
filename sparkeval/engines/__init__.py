"""The ways to run a plan on a source.

A *table* here is an `Aggregation` of the plan, which is like a GROUP BY, and a *cell* is one row of its result. To
*tally* rows is to add them to their cells. A *dimension* is a key of any type: a slice's column, a window or a label.

`choosing` picks one of four engines. Three run the *kernel*, our own aggregation of Arrow batches: `local` on threads,
`spark.tasks` in Spark tasks that read the files themselves, and `spark.streamed` on rows that Spark hands over. The
fourth, `spark.sql_engine`, writes the plan as one Spark SQL query.
"""
