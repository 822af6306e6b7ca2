"""A table's cells as a compiled loop keeps them.

A page holds the cells of consecutive keys in one slice, and is made when a row first needs it. A small hash table, the
directory, finds a page by its slice and its first key. So memory grows with the cells that are used, however far
apart their keys lie, and a lookup stays in the processor's cache.

Most rows need no lookup at all. After the first batch, and whenever their number doubles, the pages are laid out as a
box, with one for every slice and key in the range seen so far. A cell's place in the box is a matter of arithmetic.

A page's key is a row of 64-bit *words*: one for each dimension and exact value, and last `key >> page_bits`.
Page 0 takes the invalid rows and is never read, except in a table with no keys, whose only cell it holds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from sparkeval.core.cells import CENTRED, MEANS, Array, Cells, factorize, sort_into_runs, starts_of_runs
from sparkeval.core.expr import floor
from sparkeval.core.plan import Aggregation
from sparkeval.engines.kernel import compiling
from sparkeval.engines.kernel.cell_source import cell_fields, has_keys, tallying_loop
from sparkeval.engines.kernel.compaction import MANY_SLICES
from sparkeval.engines.kernel.loop_source import BLOCK_ROWS, StoredAs
from sparkeval.engines.kernel.loops import Loop, LoopInputs, address
from sparkeval.engines.kernel.partial import dimension_names

_BLANK = {"sum": 0.0, "min": np.inf}
# A page has 2**page_bits cells.
_MAX_PAGE_BITS = 6
# No row has this key: ids and bins are smaller, and as a double it is a NaN.
_NO_KEY = 2**63 - 1
_CELLS_A_PART = 2**20
_MAX_BOX_NUMBERS = 2**24
# A box may have this many pages for each that is in use.
_MAX_BOX_EMPTINESS = 16


class PagedCells:
    """One table's cells, and the compiled loop that adds rows to them."""

    def __init__(self, table: Aggregation, stored_as: StoredAs) -> None:
        self._table, self._bins_joined = table, 1
        self.compile(stored_as)
        self._fields, self._has_keys = cell_fields(table), has_keys(table)
        self._words = len(table.dimensions) + len(table.exact) + 1
        codes_bits = (table.code_count - 1).bit_length()
        self._page_bits = (
            _MAX_PAGE_BITS if table.bin is not None else min(codes_bits, 1 if table.exact else _MAX_PAGE_BITS)
        )
        self._clear()

    def compile(self, stored_as: StoredAs) -> None:
        table = self._table
        if table.bin is not None and self._bins_joined > 1:
            table = table._replace(bin=floor(table.bin * (1 / self._bins_joined)))
        self._stored_as, self._loop = stored_as, Loop(tallying_loop(table, stored_as))

    def _clear(self) -> None:
        self._blank = np.array([_BLANK[kind] for kind in self._fields.values()])
        # The count of pages, and after it a blank cell for new pages to copy.
        self._pages = np.append(1, self._blank.view(np.int64))
        self._keys = np.full((1, self._words), _NO_KEY)
        self._cells = np.tile(self._blank, (1, 2**self._page_bits, 1))
        self._directory, self._directory_bits = np.zeros(0, np.int32), 0
        # For each axis, its first value and its length.
        self._box = np.zeros((self._words, 2), np.int64)
        self._pages_for_new_box = 2 if self._has_keys and not self._table.exact else math.inf
        self._refresh_arguments()

    @property
    def size(self) -> int:
        """About how many 8-byte numbers it holds."""
        return int(self._pages[0]) * ((len(self._fields) << self._page_bits) + self._words) + len(self._directory) // 2

    def add(self, inputs: LoopInputs, max_numbers: int) -> Iterator[Cells]:
        """Adds the valid rows. If `size` would pass `max_numbers`, it yields its cells and starts again empty."""
        if self._pages[0] >= self._pages_for_new_box and self._has_many_slices():
            yield from self.drain()
            self._bins_joined = 2
            self.compile(self._stored_as)
        if self._pages[0] >= self._pages_for_new_box:
            self._lay_out_box(max_numbers)
            self._pages_for_new_box = 2 * int(self._pages[0])
        steps_left = 0
        while steps_left := self._loop.run(inputs, *self._arguments, steps_left):
            if self.size > max_numbers:
                yield from self.drain()
            self._grow(max_numbers)

    def _has_many_slices(self) -> bool:
        if not self._table.compact_to or self._bins_joined > 1 or self._pages[0] < MANY_SLICES:
            return False
        return len(factorize(*self._keys[1 : self._pages[0], :-1].T)[0]) >= MANY_SLICES

    def _refresh_arguments(self) -> None:
        # A directory that is mostly empty has few collisions, each of which costs a mispredicted branch.
        capacity = min(len(self._cells), len(self._directory) // 4) if self._has_keys else 1
        cells, keys, directory, pages, box = map(
            address, (self._cells, self._keys, self._directory, self._pages, self._box)
        )
        self._arguments = directory, self._directory_bits, keys, cells, self._page_bits, pages, capacity, box

    def _allocate(self, pages: int) -> None:
        # The system gives no memory to the part that is not yet written.
        capacity = pages + 4 * BLOCK_ROWS
        cells, keys = _aligned((capacity, *self._cells.shape[1:])), np.empty((capacity, self._words), np.int64)
        cells[: self._pages[0]], keys[: self._pages[0]] = self._cells[: self._pages[0]], self._keys[: self._pages[0]]
        self._cells, self._keys = cells, keys

    def _grow(self, max_numbers: int) -> None:
        """Makes room, in the cells and in the directory, for a block in which every row needs a new page."""
        pages = int(self._pages[0])
        if len(self._cells) < pages + BLOCK_ROWS:
            # The last copy is made early, while the old and the new array fit in memory together.
            is_last = 9 * pages * self._cells[0].size > max_numbers
            self._allocate(max(pages, max_numbers // self._cells[0].size) if is_last else 3 * pages)
        if len(self._directory) // 4 < pages + BLOCK_ROWS:
            self._directory_bits = (6 * pages + 16 * BLOCK_ROWS).bit_length()
            self._directory = np.zeros(2**self._directory_bits, np.int32)
            compiling.ready(compiling.library().fill_directory)(
                address(self._directory), self._directory_bits, address(self._keys), self._words, pages
            )
        self._refresh_arguments()

    def _lay_out_box(self, max_numbers: int) -> None:
        """Moves the pages into a box that spans all their keys, unless that would be too large or too empty."""
        cells, keys = self._cells[1 : self._pages[0]], self._keys[1 : self._pages[0]]
        low, shape = keys.min(axis=0), np.ptp(keys, axis=0) + 1
        pages = math.prod(shape.tolist())
        if pages > min(_MAX_BOX_EMPTINESS * len(keys), min(max_numbers, _MAX_BOX_NUMBERS) / cells[0].size):
            return
        self._pages[0] = 1
        self._allocate(2 * pages)
        self._pages[0] += pages
        self._keys[1 : 1 + pages] = np.indices(shape.tolist()).reshape(len(shape), -1).T + low
        self._cells[1 : 1 + pages] = np.tile(self._blank, (2**self._page_bits, 1))
        self._cells[1 + np.ravel_multi_index(tuple((keys - low).T), shape)] = cells
        self._box = np.column_stack([low, shape])
        self._box[-1] <<= self._page_bits
        self._directory = np.zeros(0, np.int32)
        self._grow(max_numbers)

    def drain(self) -> Iterator[Cells]:
        """The cells in order of their keys, in parts of a bounded size that each hold whole slices if they can."""
        first, pages = int(self._has_keys), int(self._pages[0])
        cells, keys, page_bits = self._cells[first:pages], self._keys[first:pages] * first, self._page_bits
        if self._has_keys and np.count_nonzero(cells[:, :, 0]) * 8 < cells[:, :, 0].size:
            # Its rows are too scattered for pages of this size.
            self._page_bits = max(page_bits - 2, 0)
        self._clear()
        if not len(cells):
            return
        order = sort_into_runs(list(keys.T))[0]
        slices = np.flatnonzero(starts_of_runs(*keys[order, : len(self._table.dimensions)].T, 0 * order))
        cuts = np.arange(0, len(order), _CELLS_A_PART >> page_bits)
        cuts = np.unique(slices[np.searchsorted(slices, cuts, "right") - 1]) if self._table.compact_to else cuts
        for part in np.split(order, cuts[1:]):
            yield self._as_cells(cells[part], keys[part], page_bits)

    def _as_cells(self, pages: Array, page_keys: Array, page_bits: int) -> Cells:
        """The used cells of these pages, with maxima and moments converted back from the form in `cell_fields`."""
        table, numbers = self._table, pages.reshape(-1, len(self._fields))
        used = np.flatnonzero(numbers[:, 0] != 0)
        *words, key = (column.take(used >> page_bits) for column in page_keys.T)
        keys = dict(zip(dimension_names(table), words, strict=False))
        keys["key"] = (key << page_bits) + (used & (2**page_bits - 1))
        if self._bins_joined > 1:
            keys["key"] += keys["key"] // table.code_count * (table.code_count * (self._bins_joined - 1))
        keys |= {name: word.view(float) for name, word in zip(table.exact, words[len(table.dimensions) :], strict=True)}
        values = {name: numbers[:, at].take(used) for at, name in enumerate(self._fields)}
        values = (
            {"rows": values.pop("rows").astype(np.int64)} | {name: values.pop(name) for name in table.values} | values
        )
        values |= {name: -values[name] for name, kept in table.values.items() if kept.reduction == "max"}
        cells = Cells(keys, values, table.cell_type)
        if table.moments:
            with np.errstate(all="ignore"):
                shift = {mean: cells[mean] / cells["weight"] for mean in MEANS}
                values |= {name: cells[name] - shift[left] * cells[right] for name, (left, right) in CENTRED.items()}
                values |= {mean: values.pop(mean.replace("mean", "first")) + shift[mean] for mean in MEANS}
        return cells


def _aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts on a cache line. numpy's may start inside one, and then more cells straddle two."""
    numbers = np.empty(np.prod(shape) + 8)
    start = -address(numbers) % 64 // 8
    return numbers[start : start + len(numbers) - 8].reshape(shape)
