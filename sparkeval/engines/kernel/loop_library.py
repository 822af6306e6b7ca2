# mypy: ignore-errors
"""What generated loops call. It is loaded from its text and imports nothing of ours, as executors may lack the package.

The arithmetic has no branches and calls nothing, so that LLVM can vectorise the loops that it is inlined into.
"""

import math

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

INF, NAN = math.inf, math.nan
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
# Adding this to a whole number below 2**51 leaves that number in the sum's low bits.
_WHOLE = 1.5 * 2.0**52
_LN2 = math.log(2)
# In two parts, of which the first can be multiplied without rounding.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.121944400546905827679e-4
_OPTIONS = {
    "error_model": "numpy",
    "nogil": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "cache": __spec__.has_location,
}

compiled = njit(**_OPTIONS)
_exactly_rounded = njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)
_inlined = njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True, fastmath={"contract"})


def _instruction(build):
    """A function of two doubles that is one instruction of LLVM's."""
    signature = types.float64(types.float64, types.float64)
    return intrinsic(lambda _, first, second: (signature, lambda _, builder, __, pair: build(builder, *pair)))


def _least(builder, first, second):
    function = ir.FunctionType(first.type, [first.type] * 2)
    minimum = cgutils.get_or_insert_function(builder.module, function, "llvm.minnum.f64")
    return builder.call(minimum, [first, second], fastmath=("nnan", "nsz"))


# Sum and minimum, with flags that let LLVM reorder the rows of a block, as it must to vectorise a reduction.
fold_sum = _instruction(lambda builder, *pair: builder.fadd(*pair, flags=("reassoc", "nsz")))
fold_min = _instruction(_least)


@intrinsic
def select(_, condition, first, second):
    return first(types.boolean, first, first), lambda _, builder, __, arguments: builder.select(*arguments)


@intrinsic
def bits_of(_, value):
    return types.int64(types.float64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], ir.IntType(64))


@intrinsic
def from_bits(_, bits):
    return types.float64(types.int64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], ir.DoubleType())


@intrinsic
def pointer(_, address, kind):
    def build(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(types.int64, kind), build


@intrinsic(prefer_literal=True)
def scratch(_, size, kind):
    """An array on the stack, which LLVM knows to overlap no other."""

    def build(context, builder, *_):
        array = cgutils.alloca_once(builder, context.get_data_type(kind.instance_type), size.literal_value)
        array.align = 64
        return array

    # numba before 0.59 first offers the size as a plain integer.
    return (types.CPointer(kind.instance_type)(size, kind), build) if isinstance(size, types.Literal) else None


@intrinsic
def prefetch(_, array, index):
    def build(context, builder, signature, arguments):
        address, number = builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t), cgutils.int32_t
        function = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        # Data, to be written, into every level of the cache.
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], function),
            [address, number(1), number(3), number(1)],
        )
        return context.get_dummy_value()

    return types.none(array, types.int64), build


def _tile_update(merge):
    """Makes a function that merges a tile, four rows of two or four adjacent fields, into the rows' cells.

    It transposes the tile in registers, so that each row takes one load and one store of its cell.
    """

    def build(context, builder, signature, arguments):
        cells, slots, row, offset, arrays = arguments

        def vector_at(array, index, length):
            return builder.bitcast(builder.gep(array, [index]), ir.VectorType(ir.DoubleType(), length).as_pointer())

        def shuffled(first, second, lanes):
            return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes))

        fields = [builder.load(vector_at(array, row, 4), align=8) for array in cgutils.unpack_tuple(builder, arrays)]
        pairs = [shuffled(*fields[at : at + 2], [0, 4, 1, 5, 2, 6, 3, 7]) for at in range(0, len(fields), 2)]
        for step in range(4):
            values = shuffled(pairs[0], pairs[-1], [2 * step + lane for lane in (0, 1, 8, 9)[: len(fields)]])
            slot = builder.load(builder.gep(slots, [builder.add(row, row.type(step))]))
            target = vector_at(cells, builder.add(slot, offset), len(fields))
            builder.store(merge(builder, builder.load(target, align=8), values), target, align=8)
        return context.get_dummy_value()

    def typed(_, cells, slots, row, offset, arrays):
        return types.none(cells, slots, types.int64, types.int64, arrays), build

    return intrinsic(typed)


tile_sum = _tile_update(lambda builder, old, new: builder.fadd(old, new))
tile_min = _tile_update(lambda builder, old, new: builder.select(builder.fcmp_ordered("<", old, new), old, new))


@_inlined
def whole(value):
    """A whole double as an integer. Unlike a cast, this is defined for the NaN of an invalid row."""
    return bits_of(value + _WHOLE) - bits_of(_WHOLE)


@_inlined
def place(index, length):
    """The index as an integer, clipped to an array of that length."""
    index = select(index > 0.0, index, 0.0)
    return whole(select(index < length - 1.0, np.floor(index), length - 1.0))


@_inlined
def log_of_normal(value):
    """The logarithm of a positive, finite double that is not subnormal.

    From value = m * 2**e with m near 1, and the series of log(m) = 2 atanh((m - 1) / (m + 1)).
    """
    power = (bits_of(value) - bits_of(0.5**0.5)) >> 52
    mantissa = from_bits(bits_of(value) - (power << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    z2 = z * z
    even = 2 / 3 + z2 * (2 / 7 + z2 * (2 / 11 + z2 * (2 / 15 + z2 * (2 / 19))))
    odd = 2 / 5 + z2 * (2 / 9 + z2 * (2 / 13 + z2 * (2 / 17)))
    return (from_bits(power + bits_of(_WHOLE)) - _WHOLE) * _LN2 + s * (2.0 + z * (even + z * odd))


@_inlined
def log(value):
    is_subnormal = value < 2.0**-1022
    found = log_of_normal(select(is_subnormal, value * 2.0**54, value)) - select(is_subnormal, 54 * _LN2, 0.0)
    return select(value > 0.0, select(value < INF, found, value), select(value == 0.0, -INF, NAN))


@_exactly_rounded
def rough_log(value):
    """The same as the interpreter's `_rough_log`, for a positive double that is not subnormal."""
    rest = 3.0 - from_bits((bits_of(value) & (2**52 - 1)) | bits_of(1.0))
    exponent = from_bits((bits_of(value) >> 52) + bits_of(_WHOLE)) - (_WHOLE + 1023)
    return (exponent + (4.0 - rest * rest) * (1 / 3)) * _LN2


@_inlined
def log1p(value):
    rounded = 1.0 + value
    lost = (value - (rounded - 1.0)) / rounded
    return log(rounded) + select(abs(lost) < 1.0, lost, 0.0)


@_inlined
def exp(value):
    """From value = k log(2) + r with r small, and the series of exp(r)."""
    value = select(value < -750.0, -750.0, select(value > 750.0, 750.0, value))
    k = np.rint(value * (1 / _LN2))
    r = value - k * _LN2_HIGH - k * _LN2_LOW
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    series = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series))))
    # In two steps, as 2**k alone may be out of a double's range.
    half = whole(k) >> 1
    return (
        (1.0 + r * (1.0 + r * (0.5 + r * series)))
        * from_bits((half + 1023) << 52)
        * from_bits((whole(k) - half + 1023) << 52)
    )


@_inlined
def _times(word, factor):
    return np.uint32(word * np.uint32(factor))


@_inlined
def _rotated(word, by):
    return np.uint32(np.uint32(word << np.uint32(by)) | np.uint32(word >> np.uint32(32 - by)))


@_inlined
def _absorbed(state, word):
    state = np.uint32(state ^ _times(_rotated(_times(word, 0xCC9E2D51), 15), 0x1B873593))
    return np.uint32(_times(_rotated(state, 13), 5) + np.uint32(0xE6546B64))


@_inlined
def _spread(state, by):
    return np.uint32(state ^ (state >> np.uint32(by)))


@_inlined
def murmur(value):
    """Spark's hash of a double, or NaN for NaN. It must agree with `hashing.hash_of_doubles`, which needs no numba."""
    bits = bits_of(value + 0.0)
    state = np.uint32(_absorbed(_absorbed(np.uint32(42), np.uint32(bits)), np.uint32(bits >> 32)) ^ np.uint32(8))
    state = _spread(_times(_spread(_times(_spread(state, 16), 0x85EBCA6B), 13), 0xC2B2AE35), 16)
    return select(value == value, np.float64(np.int32(state)), NAN)


@compiled
def find_page(directory_address, directory_bits, keys_address, words, page):
    """The page that has the same key as `page`. If there is none, that page enters the directory."""
    directory, keys = pointer(directory_address, np.int32), pointer(keys_address, np.int64)
    mixed = np.uint64(0)
    for index in range(words):
        mixed = (mixed + np.uint64(keys[page * words + index])) * HASH_FACTOR
    entry = np.int64(mixed >> np.uint64(64 - directory_bits))
    while directory[entry]:
        other, differences = np.int64(directory[entry]), 0
        for index in range(words):
            differences |= keys[other * words + index] ^ keys[page * words + index]
        if not differences:
            return other
        entry = (entry + 1) & ((1 << directory_bits) - 1)
    directory[entry] = page
    return page


@compiled
def claim_page(directory_address, directory_bits, keys_address, words, pages_address, cells_address, width, page_bits):
    """Finds or makes the page for a key, which the caller has written in the first free row of `keys`.

    `pages` holds the count of pages and then a blank cell, with which a new page is filled.
    """
    pages, cells = pointer(pages_address, np.int64), pointer(cells_address, np.float64)
    page = find_page(directory_address, directory_bits, keys_address, words, pages[0])
    if page == pages[0]:
        pages[0] += 1
        for cell in range(page << page_bits, (page + 1) << page_bits):
            for field in range(width):
                cells[cell * width + field] = from_bits(pages[1 + field])
    return page


@compiled
def fill_directory(directory_address, directory_bits, keys_address, words, pages):
    for page in range(1, pages):
        find_page(directory_address, directory_bits, keys_address, words, page)
