"""Writes the source of the loop that adds rows to one table's cells.

The cells lie in pages, which are found through a box or a directory: paging.py defines those terms. In the source, an
argument whose name ends in `_at` is an address.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from sparkeval.core import expr as f
from sparkeval.core.cells import CENTRED, MEANS
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Aggregation
from sparkeval.engines.kernel.loop_source import (
    BLANK,
    BLOCK_ROWS,
    MERGED,
    LoopSource,
    StoredAs,
    Writer,
    each_row,
    under,
)

_DIRECTORY = "directory_at, directory_bits, keys_at"
_PARAMETERS = f", {_DIRECTORY}, cells_at, page_bits, pages_at, capacity, box_at, steps_left"
_ROWS_FETCHED_AHEAD = 24
# A tile is this many rows of up to this many adjacent fields. It is transposed in vector registers, so that one
# instruction updates a row's fields. That is no faster for a cell with this many fields or fewer.
_TILE = 4


def cell_fields(table: Aggregation) -> dict[str, str]:
    """The numbers that lie side by side in a cell, each a "sum" or a "min", with the count of rows first.

    A maximum is kept as the minimum of the negated values. Moments are summed about the cell's first row, so that a
    large offset does not cancel.
    """
    sums = ["rows", *(name for name, kept in table.values.items() if kept.reduction == "sum")]
    extremes = [name for name in table.values if name not in sums]
    moments = [*MEANS, *CENTRED, "first_x", "first_y"] if table.moments else []
    return dict.fromkeys(sums, "sum") | dict.fromkeys(extremes, "min") | dict.fromkeys(moments, "sum")


def has_keys(table: Aggregation) -> bool:
    return bool(table.dimensions or table.exact or table.key is not None)


def tallying_loop(table: Aggregation, stored_as: StoredAs) -> LoopSource:
    """The loop that adds a batch's valid rows to the table's cells.

    It works in steps. A step is one block of rows, for one class if the table has cells for each. If there may be no
    room for a step's new pages, the loop returns the number of steps left. The caller makes room, and passes that
    number back as `steps_left`.
    """
    loop = _CellWriter(table, stored_as)
    updates = loop.scattering() if has_keys(table) else loop.folding()
    step = [
        *under(f"if pages[0] + {BLOCK_ROWS * has_keys(table)} > capacity", ["return steps - step"]),
        f"start, k = step // steps_a_block * {BLOCK_ROWS}, step % steps_a_block",
        f"size = min({BLOCK_ROWS}, rows - start)",
        *(under("if step == first_step or k == 0", loop.before_block) if loop.before_block else []),
        *updates,
    ]
    body = [
        "cells, keys = pointer(cells_at, np.float64), pointer(keys_at, np.int64)",
        "directory, pages = pointer(directory_at, np.int32), pointer(pages_at, np.int64)",
        f"steps_a_block = {'classes' if table.per_class else 1}",
        f"steps = (rows + {BLOCK_ROWS - 1}) // {BLOCK_ROWS} * steps_a_block",
        "first_step = steps - steps_left if steps_left else 0",
        *under("for step in range(first_step, steps)", step),
        "return 0",
    ]
    return loop.function(_PARAMETERS, body)


class _CellWriter(Writer):
    def __init__(self, table: Aggregation, stored_as: StoredAs) -> None:
        super().__init__(stored_as)
        self._table, self._fields = table, cell_fields(table)
        self._offsets = {name: offset for offset, name in enumerate(self._fields)}
        # The statements of the vectorised loop, and the name that each field's term has there.
        self._arithmetic: list[str] = []
        self._known: dict[Expr, str] = {}
        self._terms = {"rows": "1.0"} | {
            name: "-" * (kept.reduction == "max") + self._value(kept.value) for name, kept in table.values.items()
        }

    def _value(self, expr: Expr) -> str:
        return self.value(expr, self._arithmetic, self._known)

    def _staged(self, text: str, kind: str = "float64") -> str:
        """Stores each row's value in an array for the block's later loops, and returns the text that reads it."""
        array = self.scratch(kind)
        self._arithmetic.append(f"{array}[i] = {text}")
        return f"{array}[i]"

    def _merging(self, name: str, term: str, cell: str) -> str:
        """The statement that merges `term` into a field of the cell that starts at the index `cell`."""
        field = f"cells[{cell} + {self._offsets[name]}]"
        return f"{field} = {MERGED[self._fields[name]].format(field, term)}"

    def _moments(self, cell: str) -> tuple[list[str], list[str], dict[str, str]]:
        """The statements that keep a cell's first row, those that centre a row on it, and each moment's term."""
        if not self._table.moments:
            return [], [], {}
        weight = self._staged(self._terms.get("weight", "1.0"))
        values = {mean: self._staged(self._value(expr)) for mean, expr in zip(MEANS, self._table.moments, strict=True)}
        firsts = {mean: f"cells[{cell} + {self._offsets[mean.replace('mean', 'first')]}]" for mean in MEANS}
        terms = {mean: f"{weight} * {mean}" for mean in MEANS}
        terms |= {name: f"{weight} * {left} * {right}" for name, (left, right) in CENTRED.items()}
        keeping = [f"{firsts[mean]} = {values[mean]}" for mean in MEANS]
        return keeping, [f"{mean} = {values[mean]} - {firsts[mean]}" for mean in MEANS], terms

    def folding(self) -> list[str]:
        """A block's statements for a table with no keys, and so one cell. The rows are reduced in registers first."""

        def folds(terms: Mapping[str, str]) -> tuple[list[str], list[str], list[str]]:
            blanks, rows, merges = [], [], []
            for name, term in terms.items():
                total, reduction = f"total{self._offsets[name]}", self._fields[name]
                blanks.append(f"{total} = {BLANK[reduction]}")
                # Given a literal infinity, LLVM rewrites the minimum into a form that it cannot vectorise.
                ignored = "0.0" if reduction == "sum" else self._value(f.constant(math.inf))
                rows.append(f"{total} = fold_{reduction}({total}, select(is_valid, {term}, {ignored}))")
                merges.append(self._merging(name, total, "0"))
            return blanks, ["is_valid = valid[start + i] != 0", *rows], merges

        keeping, centring, moments = self._moments("0")
        blanks, rows, merges = folds(self._terms)
        lines = [*blanks, *each_row([*self._arithmetic, *rows])]
        if moments:
            blanks, rows, more_merges = folds(moments)
            lines += under("if cells[0] == 0.0", each_row(under("if valid[start + i]", [*keeping, "break"])))
            lines += [*blanks, *each_row([*centring, *rows]), *more_merges]
        return [*lines, *merges]

    def scattering(self) -> list[str]:
        """A block's statements for a table with keys: compute each row's terms, find its cell, and update that."""
        slots = self.scratch("int64", BLOCK_ROWS + _ROWS_FETCHED_AHEAD)
        words = self._key_words()
        self._place_in_box(words, slots)
        updating = self._updating(slots)
        self.setup += under(f"for i in range({BLOCK_ROWS + _ROWS_FETCHED_AHEAD})", [f"{slots}[i] = 0"])
        search = under("if outside", self._searching(words, slots))
        return ["outside = 0", *each_row(self._arithmetic), *search, *updating]

    def _key_words(self) -> list[str]:
        """Each row's key as 64-bit integers: one for each dimension and exact value, and last the table's `key`."""
        table = self._table
        words = [f"{'np.int64' if key.op == 'raw' else 'whole'}({self._value(key)})" for key in table.dimensions]
        # Adding zero turns -0.0 into 0.0.
        words += [f"bits_of({self._value(key)} + 0.0)" for key in table.exact.values()]
        words.append(f"whole({self._value(f.constant(0) if table.key is None else table.key)})")
        return [self._staged(word, "int64") for word in words]

    def _updating(self, slots: str) -> list[str]:
        """The loop that merges a block's rows into their cells. The array `slots` says where each row's cell is."""
        table, tiles = self._table, []
        by_row = [f"at = {slots}[i]", *self._moment_updates()]
        for reduction in ("sum", "min"):
            untiled, tiled = self._split_for_tiles(reduction)
            by_row += map(self._row_update, untiled)
            tiles += [self._tile_update(tiled[start : start + _TILE], slots) for start in range(0, len(tiled), _TILE)]
        if table.per_class or (table.dimensions and table.bin is not None):
            # Such a table has too many cells for the processor's cache.
            by_row.append(f"prefetch(cells, {slots}[i + {_ROWS_FETCHED_AHEAD}])")
        return _in_tiles(by_row, tiles, slots) if tiles else each_row(by_row)

    def _moment_updates(self) -> list[str]:
        keeping, centring, terms = self._moments("at")
        merges = [self._merging(name, term, "at") for name, term in terms.items()]
        return [*(under("if cells[at] == 0.0", keeping) if keeping else []), *centring, *merges]

    def _split_for_tiles(self, reduction: str) -> tuple[list[str], list[str]]:
        """The fields with that reduction, moments aside: those to update row by row, and those to update in tiles."""
        names = [name for name in self._fields if name in self._terms and self._fields[name] == reduction]
        if len(self._fields) <= _TILE:
            return names, []
        # The count of rows tells the moments which row is a cell's first, so it cannot wait for a tile.
        untiled = 1 if self._table.moments and "rows" in names else 0
        # A tile takes fields in pairs.
        untiled += (len(names) - untiled) % 2
        return names[:untiled], names[untiled:]

    def _row_update(self, name: str) -> str:
        return self._merging(name, "1.0" if name == "rows" else self._staged(self._terms[name]), "at")

    def _tile_update(self, names: Sequence[str], slots: str) -> str:
        """The call that merges these adjacent fields of the tile that starts at row `first`."""
        arrays = ", ".join(self._staged(self._terms[name]).removesuffix("[i]") for name in names)
        return f"tile_{self._fields[names[0]]}(cells, {slots}, first, {self._offsets[names[0]]}, ({arrays}))"

    def _place_in_box(self, words: Sequence[str], slots: str) -> None:
        """Computes each row's cell as if it were in the box, and sets `outside` if a valid row's is not.

        Invalid rows go to page 0, which nothing reads.
        """
        cell, is_outside = "0", []
        for axis, word in enumerate(words):
            low, size = (self.named(f"pointer(box_at, np.int64)[{2 * axis + end}]", self.setup) for end in (0, 1))
            offset = self.named(f"{word} - {low}", self._arithmetic)
            is_outside.append(f"(np.uint64({offset}) >= np.uint64({size}))")
            cell = f"({cell} * {size} + {offset})"
        self._arithmetic += [
            "is_valid = valid[start + i] != 0",
            f"outside |= np.int64(is_valid & ({' | '.join(is_outside)}))",
            f"{slots}[i] = select(is_valid, ({cell} + (1 << page_bits)) * {len(self._fields)}, 0)",
        ]

    def _searching(self, words: Sequence[str], slots: str) -> list[str]:
        """Finds each row's cell through the directory, and makes its page if there is none."""
        key, words = words[-1], [*words[:-1], f"({words[-1]} >> page_bits)"]
        count, width, mixed = len(words), len(self._fields), "np.uint64(0)"
        for word in words:
            mixed = f"({mixed} + np.uint64({word})) * HASH_FACTOR"
        differences = " | ".join(f"(keys[page * {count} + {at}] ^ {word})" for at, word in enumerate(words))
        claiming = [
            *(f"keys[pages[0] * {count} + {at}] = {word}" for at, word in enumerate(words)),
            f"page = claim_page({_DIRECTORY}, {count}, pages_at, cells_at, {width}, page_bits)",
        ]
        entry = f"np.int64(({mixed}) >> np.uint64(64 - directory_bits))"
        # A large directory misses the cache twice for each row, and this lets the misses of many rows overlap.
        fetching = [
            *each_row([f"prefetch(directory, {entry})"]),
            *each_row([f"prefetch(keys, np.int64(directory[{entry}]) * {count})"]),
        ]
        finding = [
            f"page = np.int64(directory[{entry}])",
            *under(f"if {differences}", claiming),
            f"{slots}[i] = ((page << page_bits) + ({key} & ((1 << page_bits) - 1))) * {width}",
            f"prefetch(cells, {slots}[i])",
        ]
        return [*under("if directory_bits > 16", fetching), *each_row(under("if valid[start + i]", finding))]


def _in_tiles(by_row: Sequence[str], tiles: Sequence[str], slots: str) -> list[str]:
    """A loop over a block's tiles, which runs `by_row` for each row of a tile and then `tiles` for all of them."""
    # The last tile may reach past the last row. Whatever lies there goes to page 0.
    padding = under(f"for i in range(size, size + {_TILE})", [f"{slots}[i] = 0"])
    rows = under(f"for step_in_tile in range({_TILE})", ["i = first + step_in_tile", *by_row])
    return [*padding, *under(f"for first in range(0, size, {_TILE})", [*rows, *tiles])]
