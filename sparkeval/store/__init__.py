"""Saves runs to a target, and reads them back."""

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
