"""The operations in which Spark differs from pyarrow.compute.

Where Spark's ANSI mode decides between null and an error, they raise NeedsSpark.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.sources.source import NeedsSpark

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_CONTROL = r"[\x00-\x1f\x7f]"


def _numpy(array: pa.Array) -> Any:
    return array.fill_null(1).to_numpy()


def _with_nulls_of(values: Any, *operands: pa.Array) -> pa.Array:
    """Numpy's values, null wherever an operand is."""
    masks = [operand.is_null().to_numpy(zero_copy_only=False) for operand in operands if operand.null_count]
    return pa.array(values, mask=np.logical_or.reduce(masks) if masks else None)


def _is_constant_number(value: pa.Array | pa.Scalar) -> bool:
    return isinstance(value, pa.Scalar) and pc.is_nan(value).as_py() is False


def equal(first: pa.Array, second: pa.Array) -> pa.Array:
    """Spark's `=`, by which NaN equals itself."""
    if not pa.types.is_floating(first.type) or _is_constant_number(first) or _is_constant_number(second):
        return pc.equal(first, second)
    return pc.or_(pc.equal(first, second), pc.and_(pc.is_nan(first), pc.is_nan(second)))


def less(first: pa.Array, second: pa.Array) -> pa.Array:
    """Spark's `<`, by which NaN is above every number."""
    if not pa.types.is_floating(first.type) or _is_constant_number(second):
        return pc.less(first, second)
    if _is_constant_number(first):
        return pc.invert(pc.greater_equal(first, second))
    return pc.or_(pc.less(first, second), pc.and_not(pc.is_nan(second), pc.is_nan(first)))


def same(first: pa.Array, second: pa.Array) -> pa.Array:
    """Spark's `<=>`, by which null equals null."""
    return pc.coalesce(equal(first, second), pc.and_(first.is_null(), second.is_null()))


def among(value: pa.Array, *choices: pa.Array) -> pa.Array:
    found = equal(value, choices[0])
    for choice in choices[1:]:
        found = pc.or_kleene(found, equal(value, choice))
    return found


def among_literals(choices: Sequence[Any], value: pa.Array) -> pa.Array:
    return pc.if_else(value.is_valid(), pc.is_in(value, pa.array(choices, value.type)), None)


def extreme(is_least: bool, best: pa.Array, *others: pa.Array) -> pa.Array:
    for other in others:
        is_better = less(other, best) if is_least else less(best, other)
        best = pc.coalesce(pc.if_else(is_better, other, best), best, other)
    return best


def divisor(or_null: bool, dividend: pa.Array, value: pa.Array) -> pa.Array:
    """The divisor with null for 0. Unless `or_null`, dividing a value by 0 raises NeedsSpark."""
    is_zero = pc.equal(value, pa.scalar(0, value.type))
    if not pc.any(is_zero).as_py():
        return value
    if not or_null and pc.any(pc.and_(is_zero, dividend.is_valid())).as_py():
        raise NeedsSpark("it divides by zero, where Spark's ANSI mode decides the answer; try_divide gives null")
    return pc.if_else(is_zero, None, value)


def divide(or_null: bool, first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.divide(first, divisor(or_null, first, second))


def remainder(first: pa.Array, second: pa.Array) -> pa.Array:
    second = divisor(False, first, second)
    with np.errstate(all="ignore"):
        return _with_nulls_of(np.fmod(_numpy(first), _numpy(second)), first, second)


def _widened(array: pa.Array, digits: int = 0) -> pa.Array:
    return array.cast(pa.decimal256(array.type.precision + digits + 1, array.type.scale + digits))


def rescaled(kind: pa.DataType, mode: str, array: pa.Array) -> pa.Array:
    if kind.scale >= array.type.scale:
        return array.cast(kind)
    wide = array if pa.types.is_decimal256(array.type) else _widened(array)
    return pc.round(wide, kind.scale, round_mode=mode).cast(kind)


def decimal_arithmetic(name: str, kind: pa.DataType, first: pa.Array, second: pa.Array) -> pa.Array:
    if name.endswith("divide"):
        # pyarrow cuts a quotient short, so it needs a digit more than Spark rounds to.
        digits = max(kind.scale - first.type.scale, 0)
        exact = pc.divide(_widened(first, digits), _widened(divisor(name == "try_divide", first, second)))
        return rescaled(kind, "half_towards_infinity", exact)
    return getattr(pc, name)(first, second).cast(kind)


def logarithm(name: str, floor: float, value: pa.Array) -> pa.Array:
    return pc.if_else(pc.less_equal(value, floor), None, getattr(pc, name)(value))


def power(base: pa.Array, exponent: pa.Array) -> pa.Array:
    """Java's `pow`, which gives NaN for 1 or -1 to a power that is not finite."""
    is_undefined = pc.and_not(pc.equal(pc.abs(base), 1.0), pc.is_finite(exponent))
    return pc.if_else(is_undefined, np.nan, pc.power(base, exponent))


def quotient(first: pa.Array, second: pa.Array) -> pa.Array:
    with np.errstate(all="ignore"):
        return _with_nulls_of(_numpy(first) / _numpy(second), first, second)


def rounded(digits: int, array: pa.Array) -> pa.Array:
    """Spark's `round`, which rounds a double's shortest decimal form, half away from zero."""
    values = _numpy(array)
    with np.errstate(all="ignore"):
        scaled = np.abs(values) * 10.0**digits
        result = np.copysign(np.floor(scaled + 0.5) / 10.0**digits, values) + 0.0
        is_close = np.isfinite(values) & ~(np.abs(scaled % 1 - 0.5) > scaled * 1e-14)
    close, places = np.unique(values[is_close], return_inverse=True)
    step, context = Decimal(1).scaleb(-digits), Context(400, ROUND_HALF_UP)
    exact = [float(Decimal(repr(value)).quantize(step, context=context)) + 0.0 for value in close.tolist()]
    result[is_close] = np.array(exact)[places]
    return _with_nulls_of(result, array)


def whole(kind: pa.DataType, mode: str, array: pa.Array) -> pa.Array:
    """Floats rounded by `mode`, as whole numbers."""
    values, limit = getattr(np, mode)(_numpy(array)), 2.0 ** (kind.bit_width - 1)
    if not ((values >= -limit) & (values < limit)).all():
        raise NeedsSpark("it makes a whole number of a value that is too large or not a number")
    return _with_nulls_of(values.astype(np.int64), array).cast(kind)


def lossy_cast(kind: pa.DataType, array: pa.Array) -> pa.Array:
    """A cast that may round, as from a long to a double. A decimal becomes the nearest value, as in Spark."""
    if not pa.types.is_decimal(array.type):
        return array.cast(kind, safe=False)
    # pyarrow's own conversion of a decimal does not give the nearest double. A quotient of two exact doubles does.
    if kind == pa.float64() and pa.types.is_decimal128(array.type) and 0 <= array.type.scale <= 22 and len(array):
        low, high = np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset).reshape(-1, 2).T
        if ((high == low >> 63) & (low > -(2**53)) & (low < 2**53)).all():
            return _with_nulls_of(low / float(10**array.type.scale), array)
    return array.cast(pa.string()).cast(kind)


def _forms(kind: pa.DataType) -> tuple[str, str]:
    """Two patterns for text of this type: what pyarrow parses as Spark does, and what else Spark might parse."""
    if pa.types.is_integer(kind):
        return r"[-+]?\d{1,18}", rf"\d{{19}}|{_CONTROL}"
    if pa.types.is_floating(kind):
        return (
            r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))|(?i:nan)",
            rf"(?i)nan|0x|[\d.][df]$|{_CONTROL}",
        )
    if pa.types.is_boolean(kind):
        return "(?i:true|false)|[01]", rf"(?i)^(t|f|y|n|yes|no)$|{_CONTROL}"
    return (_DATE if pa.types.is_date(kind) else f"{_DATE}({_TIME})?"), r"\d"


def parsed(kind: pa.DataType, or_null: bool, text: pa.Array) -> pa.Array:
    """CAST of text, or with `or_null` TRY_CAST."""
    text, (plain, unsure) = pc.utf8_trim(text, " "), _forms(kind)
    if pa.types.is_date(kind):
        text = pc.replace_substring_regex(text, f"^({_DATE})[ T].*", r"\1")
    is_plain = pc.match_substring_regex(text, f"^({plain})$")
    others = text.filter(pc.invert(is_plain))
    if len(others) and (not or_null or pc.any(pc.match_substring_regex(others, unsure)).as_py()):
        advice = "" if or_null else "; try_cast gives null for text that is none"
        raise NeedsSpark(f"it converts text that is not plainly a value of type {kind}{advice}")
    text = pc.utf8_ltrim(pc.if_else(is_plain, text, None), "+")
    return text.cast(pa.timestamp("us") if pa.types.is_timestamp(kind) else kind).cast(kind)


def formatted_date(pattern: str, text: pa.Array) -> pa.Array:
    """`pattern` has the groups y, M and d."""
    parts = pc.extract_regex(text, pattern)
    if parts.null_count > text.null_count:
        raise NeedsSpark("it meets a date that is not in the format that it gives")
    return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in "yMd"), "-").cast(pa.date32())


def recased(name: str, text: pa.Array) -> pa.Array:
    """`lower` or `upper`, by way of Python, which like Java lets a letter become several: "ß" gives "SS"."""
    encoded = text.dictionary_encode()
    return pa.array([getattr(entry, name)() for entry in encoded.dictionary.to_pylist()], text.type).take(
        encoded.indices
    )


def joined(*texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*texts, "")


def day_of_week(day: pa.Array) -> pa.Array:
    return pc.day_of_week(day, count_from_zero=False, week_start=7)


def element(index: int, lists: pa.Array) -> pa.Array:
    return pc.list_element(lists, index)


def array_of(*elements: pa.Array) -> pa.Array:
    width, rows = len(elements), len(elements[0])
    by_row = pa.concat_arrays(list(elements)).take(np.arange(width * rows).reshape(width, rows).T.ravel())
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, by_row)
