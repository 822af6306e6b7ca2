"""Finds the slices, and the pairs of slices, whose loss is surely higher than that of the other rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparkeval.analysis.search_slices import slices_of
from sparkeval.core.cells import Array, Cells, concatenate, factorize
from sparkeval.core.state import SearchValue, State, joined
from sparkeval.stats.losses import Losses, p_of_higher_loss
from sparkeval.stats.significance import benjamini_yekutieli

MIN_ROWS = 100
_FALSE_DISCOVERY_RATE = 0.05
# A slice's loss must be at least this many times that of the rows that it is compared with.
_MIN_RATIO = 1.1


def _is_worse(own: Losses, rest: Losses, tests: int) -> Array:
    """Whether `own` has a clearly higher loss than `rest`, with Bonferroni's correction for that many tests."""
    return np.asarray(
        (own.loss >= _MIN_RATIO * rest.loss) & (p_of_higher_loss(own, rest) * tests <= _FALSE_DISCOVERY_RATE)
    )


def problem_slices(state: State, columns: Sequence[str]) -> list[dict[str, Any]]:
    """The rows of the table, each model's worst first."""
    cells = state.tables["search"]
    cells = cells.take(cells["is_counted"] == 1) if "is_counted" in cells else cells
    cells = cells if "second" in cells else cells.with_keys(second=cells["first"])
    # Two spellings of one column are searched once.
    columns = [column for column in columns if any(value.column == column for value in state.search_values)]
    return [
        {"model": state.groups[group].model, **row}
        for group in np.unique(cells["group"]).tolist()
        for row in _search(cells.take(cells["group"] == group), state.search_values, columns)
    ]


def _singles(cells: Cells, column_of: Array) -> tuple[Cells, Array]:
    """The cells that count single columns, and each cell's value in its column.

    The table has only pairs of columns, and each pair covers all the rows. So column 0 is read from the pair (0, 1),
    and any other column c from the pair (0, c).
    """
    first, second = (column_of[cells[key]] for key in ("first", "second"))
    is_first, is_second = second == (first == 0), (first == (second == 0)) & (first != second)
    rows = np.append(np.flatnonzero(is_first | (first == second)), np.flatnonzero(is_second))
    return cells.take(rows), np.append(cells["first"][is_first | (first == second)], cells["second"][is_second])


class _Candidates(NamedTuple):
    """What is tested: every single slice, and then every pair of slices that has rows.

    `members` has each candidate's two slices. For a single slice, both are that slice.
    """

    members: Array
    # For each slice, its column.
    column: Array
    cells: Cells
    # For each of the cells, its candidate.
    place: Array

    def rows_of(self, wanted: Array) -> Losses:
        """The sums of these candidates. They are made on demand, as with clusters each takes a kilobyte."""
        distinct, order = np.unique(wanted, return_inverse=True)
        is_wanted = np.isin(self.place, distinct)
        return Losses.of(
            self.cells.take(is_wanted), np.searchsorted(distinct, self.place[is_wanted]), len(distinct)
        ).take(order)

    @property
    def everything(self) -> Losses:
        return self.rows_of(first := np.flatnonzero(self.column == 0)).pooled(0 * first, 1)


def _search(cells: Cells, values: Sequence[SearchValue], columns: Sequence[str]) -> list[dict[str, Any]]:
    of_singles, value = _singles(cells, np.array([columns.index(entry.column) for entry in values]))
    slices = slices_of(values, np.bincount(value, of_singles["rows"], len(values)), columns)
    cells = cells.take(cells["first"] != cells["second"])
    members = np.sort([slices.of_value[cells["first"]], slices.of_value[cells["second"]]], axis=0)
    examples, pair = factorize(*members)
    singles = np.arange(len(slices.names))
    candidates = _Candidates(
        np.hstack([[singles, singles], members[:, examples]]),
        slices.column,
        concatenate([of_singles, cells]),
        np.append(slices.of_value[value], len(singles) + pair),
    )
    tested = np.flatnonzero(np.bincount(candidates.place, candidates.cells["rows"]) >= MIN_ROWS)
    own, everything = candidates.rows_of(tested), candidates.everything
    elsewhere = everything.without(own)
    p_adjusted, loss, loss_elsewhere = benjamini_yekutieli(p_of_higher_loss(own, elsewhere)), own.loss, elsewhere.loss
    found = np.flatnonzero((p_adjusted <= _FALSE_DISCOVERY_RATE) & (loss >= _MIN_RATIO * loss_elsewhere))
    found = found[_are_bad_in_themselves(candidates, tested[found])] if len(found) else found
    # SliceLine's score, which weighs how much worse a slice is against how small it is.
    score = 0.95 * (loss / everything.loss - 1) - 0.05 * (everything.rows / own.rows - 1)

    def row(at: int) -> dict[str, Any]:
        parts = dict.fromkeys(candidates.members[:, tested[at]].tolist())
        return {
            "slice_key": joined([columns[slices.column[part]] for part in parts]),
            "slice_value": joined([slices.names[part] for part in parts]),
            "rows": int(own.rows[at]),
            "loss": loss[at],
            "loss_elsewhere": loss_elsewhere[at],
            "p_adjusted": p_adjusted[at],
        }

    return [*map(row, found[np.argsort(-score[found], kind="stable")])]


def _are_bad_in_themselves(candidates: _Candidates, found: Array) -> Array:
    """Which of those that were found are bad in themselves, and not merely for overlapping something worse."""
    own, is_pair = candidates.rows_of(found), found >= len(candidates.column)
    is_cause = np.ones(len(found), bool)
    for parent in candidates.members[:, found]:
        # A pair must be worse than the rest of each of its two slices.
        is_cause &= ~is_pair | _is_worse(own, candidates.rows_of(parent).without(own), len(found))
    loss = np.full(len(candidates.column), np.nan)
    loss[found[~is_pair]] = own.loss[~is_pair]
    return is_cause & ~np.isin(found, _explained_by_overlap(candidates, found[is_pair & is_cause], loss, len(found)))


def _explained_by_overlap(candidates: _Candidates, bad_pairs: Array, loss: Array, tests: int) -> Array:
    """The single slices that look bad only because they overlap bad rows of another column.

    If device=phone is bad only where country=DE, then phone is explained. A slice is tested again without its
    `bad_pairs` with one other column, and without that column's slices that are worse than it.

    `loss` is that of each single slice that was found, and NaN for the others.
    """
    pair = np.tile(np.arange(len(loss), candidates.members.shape[1]), 2)
    parent, other = (order[:, len(loss) :].ravel() for order in (candidates.members, candidates.members[::-1]))
    is_worse = loss[other] > loss[parent]
    kept = np.flatnonzero(is_worse | (np.isin(pair, bad_pairs) & ~np.isnan(loss[parent])))
    examples, kind = factorize(parent[kept], candidates.column[other[kept]])
    overlap, slices, is_worse = candidates.rows_of(pair[kept]), parent[kept][examples], is_worse[kept]
    # A worse slice is set aside on both sides of the comparison.
    outside = candidates.rows_of(other[kept]).without(overlap).take(is_worse).pooled(kind[is_worse], len(slices))
    whole = candidates.rows_of(slices)
    rest, elsewhere = (
        whole.without(overlap.pooled(kind, len(slices))),
        candidates.everything.without(whole).without(outside),
    )
    return np.asarray(slices[(rest.rows > 0) & (elsewhere.rows > 0) & ~_is_worse(rest, elsewhere, tests)])
