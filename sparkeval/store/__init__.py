"""Saves runs to a target, and reads them back.

A *target* is a folder, or a prefix of tables in a catalog. Each save of a run is an *attempt*, whose *record* holds its
settings and state. The result tables are derived from the newest record. A *backend* writes one format to one kind of
target, and a *rival* is another job that writes there at the same time.
"""

from sparkeval.store.backend import Parts
from sparkeval.store.reading import read, records_before, run_ids
from sparkeval.store.record import Record
from sparkeval.store.replacing import Subject, merged_runs
from sparkeval.store.saving import check_run_id, check_target, save
from sparkeval.store.targets import canonical_name

__all__ = [
    "Parts",
    "Record",
    "Subject",
    "canonical_name",
    "check_run_id",
    "check_target",
    "merged_runs",
    "read",
    "records_before",
    "run_ids",
    "save",
]
