"""Columns that are converted from another, such as text to a list, with the same values in Arrow and in Spark SQL."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.expr import Column, Step
from sparkeval.engines.kernel.columns import spelt_numbers
from sparkeval.engines.kernel.lists import elements, list_starts, lists_of, rows_of_elements
from sparkeval.engines.spark.sql.expressions import literal, spelt_number
from sparkeval.sources.arrow_types import is_list
from sparkeval.sources.sql.kernels import lossy_cast

# Word processors and spreadsheets write non-breaking spaces.
_SPACES = "\\s\u00a0\u202f"
_BLANK, _GAP = f"[{_SPACES}]*", f"[{_SPACES},]*"
# A list as JSON, Python, numpy, Spark or Postgres writes it. Escapes are not read, so text with one is no list.
_LIST = rf"^{_BLANK}[\[{{(][^\\]*[\]}})]{_BLANK}$"
_INSIDE = f"(?s)^{_BLANK}.{_BLANK}(.*?){_BLANK}.{_BLANK}$"
_LABEL = f"""{_GAP}(?:"([^"]*)"|'([^']*)'|([^,]*[^,{_SPACES}])){_GAP}"""
# Whole numbers may be separated by spaces alone, and 4.0 is the label 4.
_WHOLE_NUMBER, _NOT_WHOLE_NUMBERS = rf"{_GAP}([0-9]+)(?:\.0*)?{_GAP}", rf"[^0-9.{_SPACES},]|\.0*[1-9.]"
# Written after each element, so that a plain split then finds the elements.
_END = "\x1f"


def derived(column: Column, step: Step) -> Column:
    """The column after a step, with the SQL that computes it."""
    has_lists, value = column.kind.endswith("array"), column.sql
    if step == "list":
        kind, sql = "text_array", _list_sql(value)
    elif step == "first":
        kind, sql = "text" if column.kind == "text_array" else "float", f"get({value}, 0)"
    else:
        kind = {"text": ("text", "text_array"), "numbers": ("float", "array")}[step][has_lists]
        convert = _text_sql if step == "text" else spelt_number
        sql = f"transform({value}, element -> {convert('element')})" if has_lists else convert(value)
    return Column(column.name + "[0]" * (step == "first"), sql, kind, step=step, source=column)


def values_after(step: Step, array: pa.Array) -> pa.Array:
    """A step applied to Arrow values. It must agree with the SQL in `derived`."""
    if step == "list":
        return _lists(array.cast(pa.string()))
    if step == "first":
        values, lengths = elements(array)
        return values.take(pa.array(list_starts(lengths), mask=lengths == 0))
    convert: Callable[[pa.Array], pa.Array] = _text if step == "text" else spelt_numbers
    if not is_list(array.type):
        return convert(array)
    values, lengths = elements(array)
    return lists_of(convert(values), lengths, array.is_null())


def _list_sql(text: str) -> str:
    inside = f"regexp_extract({text}, {literal(_INSIDE)}, 1)"
    labels, numbers = (
        f"regexp_replace({inside}, {literal(pattern)}, {literal(groups + _END)})"
        for pattern, groups in ((_LABEL, "$1$2$3"), (_WHOLE_NUMBER, "$1"))
    )
    pieces = f"split(IF({inside} RLIKE {literal(_NOT_WHOLE_NUMBERS)}, {labels}, {numbers}), {literal(_END)})"
    return f"IF({text} RLIKE {literal(_LIST)}, filter({pieces}, piece -> piece != ''), NULL)"


def _lists(text: pa.Array) -> pa.Array:
    """Parses text such as "[a, 'b c']" or "[1 2.0]" into lists of text. Text that is no list gives null."""
    inside = pc.replace_substring_regex(pc.if_else(pc.match_substring_regex(text, _LIST), text, None), _INSIDE, r"\1")
    labels, numbers = (
        pc.replace_substring_regex(inside, pattern, groups + _END)
        for pattern, groups in ((_LABEL, r"\1\2\3"), (_WHOLE_NUMBER, r"\1"))
    )
    ended = pc.if_else(pc.match_substring_regex(inside, _NOT_WHOLE_NUMBERS), labels, numbers)
    pieces, lengths = elements(pc.split_pattern(ended, _END))
    is_kept = pc.not_equal(pieces, "")
    rows = rows_of_elements(lengths)[is_kept.to_numpy(zero_copy_only=False)]
    return lists_of(pieces.filter(is_kept), np.bincount(rows, minlength=len(text)), inside.is_null())


def _text_sql(number: str) -> str:
    whole = f"try_cast({number} AS BIGINT)"
    return f"IF(double({number}) = {whole}, string({whole}), string(nanvl(double({number}), NULL)))"


def _text(numbers: pa.Array) -> pa.Array:
    """Numbers as text, with 4.0 as "4" and NaN as null."""
    if pa.types.is_integer(numbers.type):
        return numbers.cast(pa.string())
    numbers = lossy_cast(pa.float64(), numbers)
    whole = numbers.cast(pa.int64(), safe=False)
    text = pc.if_else(
        pc.equal(whole.cast(pa.float64(), safe=False), numbers), *(form.cast(pa.string()) for form in (whole, numbers))
    )
    return pc.if_else(pc.is_nan(numbers), None, text)
