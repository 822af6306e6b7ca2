"""Scan sharing: several tables are computed as one, because finding a row's cell costs as much again for each table.

A *guest* table adds its keys and values to its *host*. After the scan, each of them is rolled up from the joint cells.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sparkeval.core.bound import Scanned
from sparkeval.core.cells import MOMENTS, Array, Cells
from sparkeval.core.plan import Aggregation, Code
from sparkeval.engines.kernel.interpreter import computed

_Entry = TypeVar("_Entry")


class SharedScan(NamedTuple):
    """`table` has the keys and values of all its `members`.

    `slots` numbers the copies of a row that the SQL scanner makes for it: one, or one for each class.
    """

    table: Aggregation
    members: tuple[Aggregation, ...]
    slots: range

    def split(self, scanned: Scanned) -> Iterator[Scanned]:
        """Each member's own cells."""
        table, cells = self.table, scanned.cells
        if self.members == (table,):
            yield scanned
            return
        parts = table.unfold(cells["key"])
        for member in self.members:
            places = [table.dimensions.index(dimension) for dimension in member.dimensions]
            codes = {
                name: _code_of_range(code, cells) if _splits_bins(table, code) else parts[_name_in(table.codes, code)]
                for name, code in member.codes.items()
            }
            key = member.fold(parts | codes)
            keys = {f"dimension_{new}": cells[f"dimension_{old}"] for new, old in enumerate(places)}
            keys["key"] = np.zeros(len(cells), np.int64) if key is None else key
            values = {name: cells[_name_in(table.values, value)] for name, value in member.values.items()}
            values |= {name: cells[name] for name in ("rows", *(MOMENTS if member.moments else ()))}
            yield Scanned(
                member, Cells(keys, values, member.cell_type).regroup(), [scanned.values[place] for place in places]
            )


def split_all(scans: Sequence[SharedScan], scanned: Sequence[Scanned]) -> list[Scanned]:
    """The cells of each scan's members, then those of the rows dropped."""
    members = [member for scan, joint in zip(scans, scanned, strict=False) for member in scan.split(joint)]
    return [*members, *scanned[len(scans) :]]


def _splits_bins(host: Aggregation, code: Code) -> bool:
    """Whether a guest's code only splits the host's score bins, and so needs no key of its own.

    Take `score >= 0.5`. Added to the bin's number, it cuts the bin that holds 0.5 in two. Each cell then lies on one
    side of 0.5, which its range of scores shows.
    """
    is_ranged = host.ranges == ("score",) and host.bin is not None and not host.compact_to
    return is_ranged and code.rises_with == host.values["min_score"].value


def _code_of_range(code: Code, cells: Cells) -> Array:
    """Each cell's code, computed from its range of scores."""
    low, high = cells.range("score")
    # The middle, because at an end Java and numpy may round to different sides of an edge.
    return computed(code.value, {code.rises_with: np.clip(low / 2 + high / 2, low, high)}).astype(np.int64)


def _name_in(named: Mapping[str, _Entry], wanted: _Entry) -> str:
    return next(name for name, entry in named.items() if entry == wanted)


def _distinct(named: Mapping[str, _Entry]) -> dict[str, _Entry]:
    """Each entry under the first of its names."""
    first = {entry: name for name, entry in reversed([*named.items()])}
    return {name: entry for name, entry in named.items() if first[entry] == name}


def _with_guest(host: Aggregation, guest: Aggregation) -> Aggregation:
    def extended(existing: Mapping[str, _Entry], more: Mapping[str, _Entry]) -> dict[str, _Entry]:
        return _distinct({**existing, **{f"{name}_{len(existing)}": entry for name, entry in more.items()}})

    steps = {name: code.value for name, code in guest.codes.items() if _splits_bins(host, code)}
    return host._replace(
        labels=extended(host.labels, guest.labels),
        codes=extended(host.codes, {name: code for name, code in guest.codes.items() if name not in steps}),
        bin=None if host.bin is None else sum(steps.values(), host.bin),
        values=extended(host.values, guest.values),
        moments=host.moments or guest.moments,
    )


def share_scans(
    tables: Sequence[Aggregation],
    gains: Callable[[Aggregation, Aggregation], bool] = lambda guest, host: True,
) -> list[SharedScan]:
    """Joins each table to the one named by its `shares_with`, if `gains(guest, host)` says that this is faster."""
    hosts = {(table.name, table.model, table.grouping, table.task): table for table in tables if not table.exact}
    sharers: dict[int, list[Aggregation]] = {}
    for table in tables:
        host = table
        while (next_host := hosts.get((host.shares_with or "", host.model, host.grouping, host.task))) and gains(
            host, next_host
        ):
            host = next_host
        members = sharers.setdefault(id(host), [host])
        members += [] if table is host else [table]
    scans: list[SharedScan] = []
    for members in sharers.values():
        joint = members[0]._replace(values=_distinct(members[0].values))
        for guest in members[1:]:
            joint = _with_guest(joint, guest)
        first = scans[-1].slots.stop if scans else 0
        scans.append(
            SharedScan(
                joint, tuple(members), range(first, first + (joint.codes["class"].size if joint.per_class else 1))
            )
        )
    return scans
