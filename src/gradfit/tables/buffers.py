"""Arrow arrays to and from numpy by their buffers, since Arrow's own conversions import pandas."""

import importlib
import itertools
import re
from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

# Arrow's string functions take longer to set up than Python's take for this many words.
SHORT_LIST = 200
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_scalar(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or re.search("binary|extension|interval", str(kind)))


def strings(words: Sequence[str]) -> Any:
    text = "".join(words)
    encoded = words if text.isascii() else [word.encode(errors="replace") for word in words]
    offsets = np.fromiter(itertools.chain([0], map(len, encoded)), np.int64).cumsum()
    return from_bytes(offsets, text.encode(errors="replace"))


def from_bytes(offsets: NDArray[np.int64], data: Any) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def from_numpy(values: NDArray[Any]) -> Any:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def matching(words: Any, pattern: re.Pattern[str]) -> NDArray[Any]:
    """The positions of the words in which the pattern is found."""
    if len(words) <= SHORT_LIST:
        return np.flatnonzero([bool(pattern.search(word)) for word in words.to_pylist()])
    return np.flatnonzero(truths(compute().match_substring_regex(words, pattern.pattern)))


def blank(array: Any) -> Any:
    """Which cells are null, or only spaces."""
    if not is_string(array.type):
        return truths(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    return np.diff(string_buffers(compute().utf8_trim_whitespace(array))[0]) == 0


def has_nan(array: Any) -> bool:
    """Whether a column of floats has a NaN other than its nulls."""
    return isnan(to_numpy(array, np.float64, 0).min(initial=0))


def compute() -> Any:
    """Arrow's functions, which are slow to import."""
    return importlib.import_module("pyarrow.compute")


def picked(words: Any, positions: NDArray[Any]) -> list[str]:
    if len(words) <= SHORT_LIST:
        return [words[at].as_py() for at in positions.tolist()]
    return list(words.take(from_numpy(positions)).to_pylist())


def string_buffers(array: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offsets at which the strings start and the last one ends, and the bytes."""
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, np.int64 if array.type == pa.large_string() else np.int32)
    return edges[array.offset :][: len(array) + 1], np.frombuffer(data or b"\0", np.uint8)


def to_numpy(array: Any, dtype: DTypeLike, null: float = nan) -> NDArray[Any]:
    values = np.frombuffer(array.buffers()[1] or b"", dtype, len(array) + array.offset)
    values = values[array.offset :]
    return np.where(truths(array.is_null()), null, values) if array.null_count else values


def truths(array: Any) -> NDArray[np.bool_]:
    return to_numpy(array.cast(pa.uint8()), np.bool_)


def is_string(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def as_numbers(array: Any) -> NDArray[Any]:
    letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    return to_numpy(array, f"{letter}{array.type.bit_width // 8}")


def as_days(array: Any) -> NDArray[Any]:
    per_second = _PER_SECOND[array.type.unit]
    seconds, rest = np.divmod(to_numpy(array, np.int64, 0), per_second)
    return np.where(truths(array.is_null()), nan, (seconds + rest / per_second) / 86400)
