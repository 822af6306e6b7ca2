"""The first stage of a ranking plan, which reduces each query to one row for the other engines to tally.

A *query* is a search or a user with its ranked items, not a SQL query. core/queries.py defines the other terms.
"""
