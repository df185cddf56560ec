"""From an Arrow array to `Cells` and their `Profile`.

Arrays go to and from numpy by their buffers, because Arrow's own conversions import pandas.
"""

import importlib
import itertools
import re
from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from gradfit.tables import cells
from gradfit.tables.cells import FEW, Cells, Example, Part, Profile, numeric_codes, typed_part
from gradfit.tables.labels_of_values import word_for
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import (
    DAYS,
    MAYBE_A_VALUE,
    MAYBE_MISSING,
    ZONED,
    clean,
    read_cell,
    scale_of,
)

# Arrow's string functions take longer to set up than Python's take for this many words.
_SHORT_LIST, _SHORT_WORD_BYTES = 200, 40
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_array(
    array: Any, options: ReadOptions, declared: bool = False, as_words: bool = False
) -> Part:
    """One part of a column. A `declared` category keeps its spelling, as do strings `as_words`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if not is_scalar(kind):
        return cells.unusable_part(len(array), "lists, records or bytes")
    if pa.types.is_dictionary(kind):
        return _from_dictionary(array, options, True, kind.ordered)
    if not _is_string(kind) and not declared and (part := _from_typed(array)):
        return part
    as_words = as_words or (_is_string(kind) and len(array) <= FEW)
    if pa.types.is_decimal(kind) or not (_is_string(kind) or declared):
        array = array.cast(pa.string())
    elif as_words and _is_string(kind) and len(array) <= _SHORT_LIST:
        positions: dict[str, int] = {}
        codes = [positions.setdefault(word or "", len(positions)) for word in array.to_pylist()]
        return read_labels(np.array(codes, np.int32), list(positions), options, declared)
    elif "view" in str(kind):
        array = array.cast(pa.large_string())
    if not (declared or as_words) and (part := _from_plain_text(array, options)):
        return part
    return _from_dictionary(array.dictionary_encode(), options, declared)


def read_labels(
    codes: NDArray[Any], labels: Sequence[Any], options: ReadOptions, declared: bool
) -> Part:
    """Positions in a list of Python values. None and NaN are missing."""
    words = ["" if label is None or label != label else word_for(label) for label in labels]
    part, profile = _from_words(codes, strings(words), options, declared)
    if profile.levels is not None:
        pairs = zip(words, labels, strict=True)
        profile.labels = {word: v for word, v in pairs if word and isinstance(v, int | float)}
    return part, profile


def is_scalar(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or re.search("binary|extension|interval", str(kind)))


def strings(words: Sequence[str]) -> Any:
    text = "".join(words)
    encoded = words if text.isascii() else [word.encode(errors="replace") for word in words]
    offsets = np.fromiter(itertools.chain([0], map(len, encoded)), np.int64).cumsum()
    return _from_bytes(offsets, text.encode(errors="replace"))


def _from_bytes(offsets: NDArray[np.int64], data: Any) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def from_numpy(values: NDArray[Any]) -> Any:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def matching(words: Any, pattern: re.Pattern[str]) -> NDArray[Any]:
    """The positions of the words in which the pattern is found."""
    if len(words) <= _SHORT_LIST:
        return np.flatnonzero([bool(pattern.search(word)) for word in words.to_pylist()])
    return np.flatnonzero(_truths(_compute().match_substring_regex(words, pattern.pattern)))


def blank(array: Any) -> Any:
    """Which cells are null, or only spaces."""
    if not _is_string(array.type):
        return _truths(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    return np.diff(string_buffers(_compute().utf8_trim_whitespace(array))[0]) == 0


def has_nan(array: Any) -> bool:
    """Whether a column of floats has a NaN other than its nulls."""
    return isnan(_to_numpy(array, np.float64, 0).min(initial=0))


def _compute() -> Any:
    """Arrow's functions, which are slow to import."""
    return importlib.import_module("pyarrow.compute")


def _picked(words: Any, positions: NDArray[Any]) -> list[str]:
    if len(words) <= _SHORT_LIST:
        return [words[at].as_py() for at in positions.tolist()]
    return list(words.take(from_numpy(positions)).to_pylist())


def string_buffers(array: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offsets at which the strings start and the last one ends, and the bytes."""
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, np.int64 if array.type == pa.large_string() else np.int32)
    return edges[array.offset :][: len(array) + 1], np.frombuffer(data or b"\0", np.uint8)


def _to_numpy(array: Any, dtype: DTypeLike, null: float = nan) -> NDArray[Any]:
    values = np.frombuffer(array.buffers()[1] or b"", dtype, len(array) + array.offset)
    values = values[array.offset :]
    return np.where(_truths(array.is_null()), null, values) if array.null_count else values


def _truths(array: Any) -> NDArray[np.bool_]:
    return _to_numpy(array.cast(pa.uint8()), np.bool_)


def _is_string(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _numbers(array: Any) -> NDArray[Any]:
    letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    return _to_numpy(array, f"{letter}{array.type.bit_width // 8}")


def _from_typed(array: Any) -> Part | None:
    kind, types = array.type, pa.types
    if types.is_null(kind):
        return typed_part("number", np.full(len(array), nan))
    if types.is_boolean(kind):
        return typed_part("flag", _numbers(array.cast(pa.uint8())))
    if types.is_decimal(kind):  # Arrow's direct cast is not correctly rounded.
        return typed_part("number", _numbers(array.cast(pa.string()).cast(pa.float64())))
    if types.is_integer(kind) or types.is_floating(kind):
        return typed_part("number", _numbers(array))
    if types.is_duration(kind):
        return typed_part("number", _days(array), DAYS)
    if types.is_date(kind):
        return typed_part("date", _days(array.cast(pa.timestamp("ms"))))
    if types.is_timestamp(kind):
        return typed_part("date", _days(array), ZONED * bool(kind.tz))
    return None


def _days(array: Any) -> NDArray[Any]:
    per_second = _PER_SECOND[array.type.unit]
    seconds, rest = np.divmod(_to_numpy(array, np.int64, 0), per_second)
    return np.where(_truths(array.is_null()), nan, (seconds + rest / per_second) / 86400)


def _from_dictionary(
    array: Any, options: ReadOptions, declared: bool, ordered: bool | None = None
) -> Part:
    """`ordered` is None unless the column was stored as a category."""
    words = array.dictionary
    codes = _to_numpy(array.indices.cast(pa.int32()), np.int32, len(words))
    if _is_string(words.type) and not words.null_count:
        words = words.cast(pa.large_string())
        if len(words) > _SHORT_LIST and string_buffers(words)[1].max() < 128:
            words = pa.concat_arrays([_compute().utf8_trim_whitespace(words), strings([""])])
        else:
            words = strings([*map(clean, words.to_pylist()), ""])
        part, profile = _from_words(codes, words, options, declared)
    else:
        if words.type == pa.float32():  # As a level, float32's 0.1 is 0.1.
            words = words.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_timestamp(words.type):
            words = words.cast(pa.timestamp("us", words.type.tz), safe=False)
        part, profile = read_labels(codes, [*words.to_pylist(), None], options, declared)
    if ordered is not None:
        profile.order = tuple(part.words.to_pylist()) if ordered else ()
    return part, profile


def _from_words(codes: NDArray[Any], words: Any, options: ReadOptions, declared: bool) -> Part:
    """Read each distinct word once. Most ids and names are passed over by their first letters."""
    counts = np.bincount(codes, minlength=len(words))
    used, profile = np.flatnonzero(counts), Profile(len(codes), most_levels=cells.MAX_LEVELS)
    as_typed = declared and options.verbatim
    if declared and not as_typed:
        profile.most_levels = cells.MAX_DECLARED_LEVELS
    studied = np.zeros(len(words), bool)
    wanted = MAYBE_MISSING if declared and not options.missing_values else MAYBE_A_VALUE
    studied[matching(words, re.compile("^$") if as_typed else wanted)] = True
    studied[used[~studied[used]][: 2 * FEW]] = True
    for code in () if as_typed else options.missing_values:
        studied[matching(words, re.compile(f"^{re.escape(code)}$"))] = True
    firsts = np.zeros(len(words), np.intp)
    if not declared:  # No message names a row of a category.
        firsts[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    chosen = used[studied[used]]
    chosen = chosen[firsts[chosen].argsort()]
    readings = np.full((2, len(words)), nan)
    many = len(chosen) > _SHORT_LIST and words.take(from_numpy(chosen))
    if many and many.nbytes < _SHORT_WORD_BYTES * len(many):
        first, readings[:, chosen] = _alike_numbers(many, options)
        counts[chosen] = np.bincount(first, counts[chosen], len(chosen))
        chosen = chosen[counts[chosen] > 0]
    texts = _picked(words, chosen)
    found = _tally(profile, texts, firsts[chosen].tolist(), counts[chosen].tolist(), options)
    if others := int(counts[~studied].sum()):
        profile.tally("word").count += others
    profile.levels = None
    if len(used) <= profile.most_levels:
        profile.levels = dict.fromkeys(_picked(words, used))
        profile.limit_levels()
    if not profile.tallies.keys() - {"word"}:
        return Cells(codes, words), profile
    readings[:, chosen] = np.transpose(found)
    return Cells(codes, words, readings), profile


def _alike_numbers(words: Any, options: ReadOptions) -> tuple[NDArray[Any], NDArray[Any]]:
    """Numbers that differ only in their digits, as $1,250 and $3,075 do, are all read one way.

    It gives each word the first that is like it, or else itself, and such numbers' two values.
    """
    edges, data = string_buffers(words)
    text = data[: edges[-1]]
    is_digit = text - np.uint8(ord("0")) < 10
    # Leading zeros change the reading, so they stay. Every other digit becomes 1.
    seen = np.append(0, np.cumsum(is_digit & (text != ord("0"))))
    begun = seen[1:] > np.repeat(seen[edges[:-1]], np.diff(edges))
    shapes = _from_bytes(edges, np.where(is_digit & begun, np.uint8(ord("1")), text))
    shapes = shapes.dictionary_encode()
    codes = _to_numpy(shapes.indices, np.int32)
    signs, powers = np.transpose(list(map(scale_of, shapes.dictionary.to_pylist())), (2, 1, 0))
    digits = _from_bytes(np.append(0, np.cumsum(is_digit))[edges], text[is_digit])
    values, ends = signs[:, codes], strings(["0", ""])
    for own, power in zip(values, powers, strict=True):  # parsed, so that it is correctly rounded
        exponents = strings([f"e{k:.0f}" for k in power]).take(shapes.indices)
        spelt = _compute().binary_join_element_wise(ends[0], digits, exponents, ends[1])
        own *= _numbers(spelt.cast(pa.float64()))
    missing = [value for code in options.missing_values for value in read_cell(code)[2:]]
    at = np.flatnonzero(~(np.isnan(values).all(axis=0) | np.isin(values, missing).any(axis=0)))
    first, earliest = np.arange(len(words)), np.zeros(signs.shape[1], np.intp)
    earliest[codes[at[::-1]]] = at[::-1]
    first[at[2 * FEW :]] = earliest[codes[at[2 * FEW :]]]  # a tally counts the first few spellings
    return first, values


def _tally(
    profile: Profile, words: list[str], rows: list[int], counts: list[int], options: ReadOptions
) -> list[tuple[float, float]]:
    """Add words to a profile, and give each one's value under the two conventions."""
    declared, values = options.missing_values, []
    codes = [numeric_codes(declared, convention) for convention in (0, 1)]
    for word, row, count in zip(words, rows, counts, strict=True):
        look, _, first, second = reading = read_cell(word)
        coded = (first in codes[0], second in codes[1]) if look == "number" else (False, False)
        always_coded = any(coded) and (all(coded) or isnan(first) or isnan(second))
        if look == "missing" or always_coded or word in declared:
            profile.missing_words[word] += count
            values.append((nan, nan))
            continue
        profile.tally(look).note(Example(row, word), count, reading)
        profile.coded.update({way: count for way in (0, 1) if coded[way]})
        values.append((nan if coded[0] else first, nan if coded[1] else second))
    return values


def _from_plain_text(array: Any, options: ReadOptions) -> Part | None:
    """Plain numbers or ISO dates, parsed by Arrow. None if there is anything else but gaps."""
    if array.null_count or not len(array):
        return None
    edges, data = string_buffers(array)
    if (data[edges[0] : edges[-1]] == ord(" ")).any():
        array = _compute().ascii_trim_whitespace(array)
        edges, data = string_buffers(array)
    last = data.take(edges[1:] - 1)
    filled = ((last - np.uint8(ord("0")) < 10) | (last == ord("Z"))) & (edges[1:] > edges[:-1])
    if options.missing_values:
        codes = strings(options.missing_values).cast(array.type)
        filled &= ~_truths(_compute().is_in(array, value_set=codes))
    rows, profile = np.flatnonzero(filled), Profile(len(array))
    look = read_cell(array[int(rows[0])].as_py())[0] if len(rows) else "word"
    if look not in ("number", "date"):
        return None
    if len(rows) < len(array):
        gaps = array.take(from_numpy(np.flatnonzero(~filled))).dictionary_encode()
        found = _from_dictionary(gaps, options, False)[1]
        if found.tallies:
            return None
        profile.missing_words = found.missing_words
        array = array.take(from_numpy(rows))
    try:
        values, examples, mark = _parse_dates(array) if look == "date" else _parse_numbers(array)
    except pa.ArrowInvalid:
        return None
    words = _picked(array, examples)
    _tally(profile, words, rows[examples].tolist(), [0] * len(words), options)
    # A missing code in another spelling is for `_tally` to find.
    codes = [value for code in options.missing_values for value in read_cell(code)[2:]]
    if profile.tallies.keys() != {look} or (codes and np.isin(values, codes).any()):
        return None
    whole, tally = values, profile.tally(look)
    if len(rows) < len(filled):
        whole = np.full(len(filled), nan)
        whole[rows] = values
    tally.count = len(rows)
    profile.parsed.add("date" if look == "date" else "number")
    profile.assumed.update([mark] * ("ambiguous" in tally.examples))
    return Cells(whole), profile


def _parse_dates(array: Any) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Arrow refuses a time whose having a zone is not as asked, so the first stands for all."""
    zone = "UTC" if read_cell(array[0].as_py())[1] else None
    return _days(array.cast(pa.timestamp("us", zone))), np.arange(1), 0


def _parse_numbers(array: Any) -> tuple[NDArray[Any], NDArray[Any], int]:
    """The values, rows that show every trait that `Tally` looks for, and the convention."""
    edges, data = string_buffers(array)
    starts, ends, text = edges[:-1], edges[1:], data[edges[0] : edges[-1]]
    comma = bool((text == ord(",")).any())
    if comma and (text == ord(".")).any():
        raise pa.ArrowInvalid("both marks")
    values = _numbers(
        (_compute().replace_substring(array, ",", ".") if comma else array).cast(pa.float64())
    )
    mark, size = ord("," if comma else "."), np.abs(values)
    traits = [values != 0]
    if marks := np.count_nonzero(text == mark):
        like_thousands = (data.take(ends - 4, mode="clip") == mark) & (ends - starts > 4)
        like_thousands &= (size >= 1) & (size < 1000)
        if text.max() > ord("9"):  # an exponent
            like_thousands &= ~_truths(_compute().match_substring(array, "e", ignore_case=True))
        plain = ~like_thousands & (values != np.rint(values))
        if not plain.any() and marks > np.count_nonzero(like_thousands):  # such as 2.0
            plain = ~like_thousands & _truths(_compute().match_substring(array, chr(mark)))
        traits += [like_thousands, plain]
    else:
        traits += [values < 0, (data.take(starts) == ord("0")) & (ends - starts > 1)]
    examples = {0, *(int(trait.argmax()) for trait in traits)}
    return values, np.array(sorted(examples)), int(comma)
