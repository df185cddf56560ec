"""Reading many numbers or dates at once, as `read_cell` would read each."""

from math import nan
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gradfit.tables.buffers import (
    as_days,
    as_numbers,
    blank,
    compute,
    from_bytes,
    string_buffers,
    strings,
    to_numpy,
    truths,
)
from gradfit.tables.cells import FEW
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import read_cell, scale_of

_TIMESTAMP = (
    r"^(?P<day>.+[T ])(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?"
    r"(?: ?(?:(?P<pm>[Pp])|(?P<am>[Aa]))[Mm])?$"
)


def parse_dates(array: Any) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Arrow needs all times to have a zone or none to, so the first cell decides for all."""
    zone = "UTC" if read_cell(array[0].as_py())[1] else None
    return as_days(array.cast(pa.timestamp("us", zone))), np.arange(1), 0


def parse_numbers(array: Any) -> tuple[NDArray[Any], NDArray[Any], int]:
    """The values, an example row for each trait that `Tally` records, and the convention."""
    edges, data = string_buffers(array)
    starts, ends, text = edges[:-1], edges[1:], data[edges[0] : edges[-1]]
    comma = bool((text == ord(",")).any())
    if comma and (text == ord(".")).any():
        raise pa.ArrowInvalid("both marks")
    values = as_numbers(
        (compute().replace_substring(array, ",", ".") if comma else array).cast(pa.float64())
    )
    mark, size = ord("," if comma else "."), np.abs(values)
    traits = [values != 0]
    if marks := np.count_nonzero(text == mark):
        like_thousands = (data.take(ends - 4, mode="clip") == mark) & (ends - starts > 4)
        like_thousands &= (size >= 1) & (size < 1000)
        if text.max() > ord("9"):  # an exponent
            like_thousands &= ~truths(compute().match_substring(array, "e", ignore_case=True))
        plain = ~like_thousands & (values != np.rint(values))
        if not plain.any() and marks > np.count_nonzero(like_thousands):  # such as 2.0
            plain = ~like_thousands & truths(compute().match_substring(array, chr(mark)))
        traits += [like_thousands, plain]
    else:
        traits += [values < 0, (data.take(starts) == ord("0")) & (ends - starts > 1)]
    examples = {0, *(int(trait.argmax()) for trait in traits)}
    return values, np.array(sorted(examples)), int(comma)


def read_alike(words: Any, options: ReadOptions) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each string, the index of the first one in the same format, and both its values."""
    timed = compute().match_substring_regex(words[:FEW], _TIMESTAMP).true_count
    codes, values = _timestamps(words) if timed else _numbers(words)
    missing = [code for cell in options.missing_values for code in read_cell(cell)[2:]]
    at = np.flatnonzero(~(np.isnan(values).all(axis=0) | np.isin(values, missing).any(axis=0)))
    first, earliest = np.arange(len(words)), np.zeros(codes.max() + 1, np.intp)
    earliest[codes[at[::-1]]] = at[::-1]
    first[at[2 * FEW :]] = earliest[codes[at[2 * FEW :]]]  # a tally counts the first few spellings
    return first, values


def _timestamps(words: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """A code for each word's day, which is read only once, and the values."""
    found = compute().extract_regex(words, _TIMESTAMP)
    day, *clock, afternoon, morning = (part.fill_null("") for part in found.flatten())
    hours, minutes, seconds = (
        as_numbers(compute().ascii_lpad(part, 1, "0").cast(pa.float64())) for part in clock
    )
    late = ~blank(afternoon)
    hours = np.where(~blank(morning) & (hours > 12), nan, hours)
    hours = np.where(late | ~blank(morning), hours % 12 + 12 * late, hours)
    day = day.dictionary_encode()
    readings = (read_cell(text + "00:00") for text in day.dictionary.to_pylist())
    days = np.array(
        [both if cell_type == "date" else [nan, nan] for cell_type, _, *both in readings]
    )
    codes = to_numpy(day.indices, np.int32)
    return codes, (days.T[:, codes] * 86400 + (hours * 3600 + minutes * 60 + seconds)) / 86400


def _numbers(words: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """A code for each number's format (one for both $1,250 and $3,075), and the values."""
    edges, data = string_buffers(words)
    text = data[: edges[-1]]
    is_digit = text - np.uint8(ord("0")) < 10
    # Leading zeros change the reading, so they stay. Every other digit becomes 1.
    seen = np.append(False, is_digit & (text != ord("0"))).cumsum(dtype=np.uint8)  # it may wrap
    begun = seen[1:] != np.repeat(seen[edges[:-1]], np.diff(edges))
    shapes = from_bytes(edges, np.where(is_digit & begun, np.uint8(ord("1")), text))
    shapes = shapes.dictionary_encode()
    codes = to_numpy(shapes.indices, np.int32)
    signs, powers = np.transpose(list(map(scale_of, shapes.dictionary.to_pylist())), (2, 1, 0))
    digits = from_bytes(np.append(0, np.cumsum(is_digit))[edges], text[is_digit])
    values, ends = signs[:, codes], strings(["0", ""])
    for own, power in zip(values, powers, strict=True):  # parsed, so that it is correctly rounded
        exponents = strings([f"e{k:.0f}" for k in power]).take(shapes.indices)
        spelt = compute().binary_join_element_wise(ends[0], digits, exponents, ends[1])
        own *= as_numbers(spelt.cast(pa.float64()))
    return codes, values
