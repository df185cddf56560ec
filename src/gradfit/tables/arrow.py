"""From an Arrow array to `Cells` and their `Profile`."""

import re
from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gradfit.tables import cells
from gradfit.tables.buffers import (
    SHORT_LIST,
    as_days,
    as_numbers,
    compute,
    from_numpy,
    is_scalar,
    is_string,
    matching,
    picked,
    string_buffers,
    strings,
    to_numpy,
    truths,
)
from gradfit.tables.bulk_parsing import parse_dates, parse_numbers, read_alike
from gradfit.tables.cells import FEW, Cells, Example, Part, Profile, numeric_codes, typed_part
from gradfit.tables.labels_of_values import word_for
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import DAYS, MAYBE_A_VALUE, MAYBE_MISSING, ZONED, clean, read_cell

# Strings longer than this on average are not worth parsing in bulk as numbers or dates.
_SHORT_WORD_BYTES = 40


def read_array(
    array: Any, options: ReadOptions, declared: bool = False, as_words: bool = False
) -> Part:
    """Read one part of a column. `declared` categories and `as_words` keep the original text."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if not is_scalar(kind):
        return cells.unusable_part(len(array), "lists, records or bytes")
    if pa.types.is_dictionary(kind):
        return _from_dictionary(array, options, True, kind.ordered)
    if not is_string(kind) and not declared and (part := _from_typed(array)):
        return part
    as_words = as_words or (is_string(kind) and len(array) <= FEW)
    if pa.types.is_decimal(kind) or not (is_string(kind) or declared):
        array = array.cast(pa.string())
    elif as_words and is_string(kind) and len(array) <= SHORT_LIST:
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
    """Read integer codes into a list of Python values. None and NaN are missing."""
    words = ["" if label is None or label != label else word_for(label) for label in labels]
    part, profile = _from_words(codes, strings(words), options, declared)
    if profile.levels is not None:
        pairs = zip(words, labels, strict=True)
        profile.labels = {word: v for word, v in pairs if word and isinstance(v, int | float)}
    return part, profile


def _from_typed(array: Any) -> Part | None:
    kind, types = array.type, pa.types
    if types.is_null(kind):
        return typed_part("number", np.full(len(array), nan))
    if types.is_boolean(kind):
        return typed_part("flag", as_numbers(array.cast(pa.uint8())))
    if types.is_decimal(kind):  # Arrow's direct cast is not correctly rounded.
        return typed_part("number", as_numbers(array.cast(pa.string()).cast(pa.float64())))
    if types.is_integer(kind) or types.is_floating(kind):
        return typed_part("number", as_numbers(array))
    if types.is_duration(kind):
        return typed_part("number", as_days(array), DAYS)
    if types.is_date(kind):
        return typed_part("date", as_days(array.cast(pa.timestamp("ms"))))
    if types.is_timestamp(kind):
        return typed_part("date", as_days(array), ZONED * bool(kind.tz))
    return None


def _from_dictionary(
    array: Any, options: ReadOptions, declared: bool, ordered: bool | None = None
) -> Part:
    """`ordered` is None unless the column was stored as a category."""
    words = array.dictionary
    codes = to_numpy(array.indices.cast(pa.int32()), np.int32, len(words))
    if is_string(words.type) and not words.null_count:
        words = words.cast(pa.large_string())
        if len(words) > SHORT_LIST and string_buffers(words)[1].max() < 128:
            words = pa.concat_arrays([compute().utf8_trim_whitespace(words), strings([""])])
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
        profile.orders = {tuple(part.words.to_pylist()) if ordered else ()}
        profile.ranked = ordered
    return part, profile


def _from_words(codes: NDArray[Any], words: Any, options: ReadOptions, declared: bool) -> Part:
    """Parse each distinct string once. A check of the first letters skips most ids and names."""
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
    if not declared:  # Messages about a category never cite a row.
        firsts[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    chosen = used[studied[used]]
    chosen = chosen[firsts[chosen].argsort()]
    readings = np.full((2, len(words)), nan)
    many = len(chosen) > SHORT_LIST and words.take(from_numpy(chosen))
    if many and many.nbytes < _SHORT_WORD_BYTES * len(many):
        first, readings[:, chosen] = read_alike(many, options)
        counts[chosen] = np.bincount(first, counts[chosen], len(chosen))
        chosen = chosen[counts[chosen] > 0]
    texts = picked(words, chosen)
    found = _tally(profile, texts, firsts[chosen].tolist(), counts[chosen].tolist(), options)
    if others := int(counts[~studied].sum()):
        profile.tally("word").count += others
    profile.levels = None
    if len(used) <= profile.most_levels:
        profile.levels = dict.fromkeys(picked(words, used))
        profile.limit_levels()
    if not profile.tallies.keys() - {"word"}:
        return Cells(codes, words), profile
    readings[:, chosen] = np.transpose(found)
    return Cells(codes, words, readings), profile


def _tally(
    profile: Profile, words: list[str], rows: list[int], counts: list[int], options: ReadOptions
) -> list[tuple[float, float]]:
    """Add words to a profile, and give each one's value under the two conventions."""
    declared, values = options.missing_values, []
    codes = [numeric_codes(declared, convention) for convention in (0, 1)]
    for word, row, count in zip(words, rows, counts, strict=True):
        cell_type, _, first, second = reading = read_cell(word)
        coded = (first in codes[0], second in codes[1]) if cell_type == "number" else (False, False)
        always_coded = any(coded) and (all(coded) or isnan(first) or isnan(second))
        if cell_type == "missing" or always_coded or word in declared:
            profile.missing_words[word] += count
            values.append((nan, nan))
            continue
        profile.tally(cell_type).note(Example(row, word), count, reading)
        profile.coded.update({way: count for way in (0, 1) if coded[way]})
        values.append((nan if coded[0] else first, nan if coded[1] else second))
    return values


def _from_plain_text(array: Any, options: ReadOptions) -> Part | None:
    """Parse plain numbers or ISO dates with Arrow. None if any non-missing cell is not one."""
    if array.null_count or not len(array):
        return None
    edges, data = string_buffers(array)
    if (data[edges[0] : edges[-1]] == ord(" ")).any():
        array = compute().ascii_trim_whitespace(array)
        edges, data = string_buffers(array)
    last = data.take(edges[1:] - 1)
    filled = ((last - np.uint8(ord("0")) < 10) | (last == ord("Z"))) & (edges[1:] > edges[:-1])
    if options.missing_values:
        codes = strings(options.missing_values).cast(array.type)
        filled &= ~truths(compute().is_in(array, value_set=codes))
    rows, profile = np.flatnonzero(filled), Profile(len(array))
    cell_type = read_cell(array[int(rows[0])].as_py())[0] if len(rows) else "word"
    if cell_type not in ("number", "date"):
        return None
    if len(rows) < len(array):
        gaps = array.take(from_numpy(np.flatnonzero(~filled))).dictionary_encode()
        found = _from_dictionary(gaps, options, False)[1]
        if found.tallies:
            return None
        profile.missing_words = found.missing_words
        array = array.take(from_numpy(rows))
    try:
        values, examples, mark = parse_dates(array) if cell_type == "date" else parse_numbers(array)
    except pa.ArrowInvalid:
        return None
    words = picked(array, examples)
    _tally(profile, words, rows[examples].tolist(), [0] * len(words), options)
    # A missing-value code written differently, as -99.0 for -99, needs `_tally`'s slow path.
    codes = [value for code in options.missing_values for value in read_cell(code)[2:]]
    if profile.tallies.keys() != {cell_type} or (codes and np.isin(values, codes).any()):
        return None
    whole, tally = values, profile.tally(cell_type)
    if len(rows) < len(filled):
        whole = np.full(len(filled), nan)
        whole[rows] = values
    tally.count = len(rows)
    profile.parsed.add("date" if cell_type == "date" else "number")
    profile.assumed.update([mark] * ("ambiguous" in tally.examples))
    return Cells(whole), profile
