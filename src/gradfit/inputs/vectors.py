"""From one Python vector (an array, a list, a series) to part of a column, and to its type."""

import contextlib
import datetime
import decimal
import numbers
import re
import sys
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.cells import Part, Profile, typed_part, unusable_part
from gradfit.tables.column_types import ColumnType, infer_types
from gradfit.tables.labels_of_values import nearly_unique
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import DAYS, UNIT_MEANINGS
from gradfit.tables.table import Column

_NUMBERS = (numbers.Real, decimal.Decimal)


def read_vector(vector: Any, options: ReadOptions, categorical: bool) -> Part:
    """Numbers are not copied, unless some are masked or null."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(vector, pandas.Series):
        if not isinstance(vector.dtype, np.dtype):
            return _from_pandas(vector, options, categorical)
        vector = vector.to_numpy()
    elif not isinstance(vector, np.ndarray):
        import narwhals as nw

        if vector.dtype in (nw.Object, nw.Binary, nw.Int128, nw.UInt128):
            return _from_objects(np.array(vector.to_list(), object), options, categorical)
        array = vector.to_native() if vector.implementation.is_pyarrow() else vector.to_arrow()
        cells, profile = _from_arrow(array, options, categorical, vector.dtype == nw.Enum)
        profile.ranked |= vector.dtype == nw.Enum
        return cells, profile
    elif isinstance(vector, np.ma.MaskedArray) and vector.mask.any():
        amounts = vector.dtype.kind in "iuf" and not categorical
        vector = (
            np.where(vector.mask, np.nan, vector.data) if amounts else np.array(vector.tolist())
        )
    vector = np.asarray(vector)
    kind = vector.dtype.kind
    if kind == "b":
        return typed_part("flag", vector.view(np.uint8))
    if kind in "cV":
        return unusable_part(len(vector), "complex numbers" if kind == "c" else "records")
    if kind == "m" and np.datetime_data(vector.dtype)[0] in ("M", "Y"):
        return unusable_part(len(vector), "months or years, which have no fixed length")
    if kind == "M" and categorical:
        vector = vector.astype("datetime64[us]")
    elif kind in "Mm":
        since = vector.astype("datetime64[us]") - np.datetime64(0, "us") if kind == "M" else vector
        days = since / np.timedelta64(1, "s") / 86400
        return typed_part("date", days) if kind == "M" else typed_part("number", days, DAYS)
    elif kind in "iuf" and not categorical:
        return typed_part("number", vector)
    elif kind in "iu" or vector.dtype in (np.float32, np.float64):
        from gradfit.tables import arrow, buffers

        return arrow.read_array(buffers.from_numpy(vector), options, declared=True)
    elif vector.dtype == np.float16:  # as a level, its 0.1 is 0.1
        vector = vector.astype(str).astype(np.float64)
    return _from_objects(vector.astype(object, copy=False), options, categorical)


def holds_integers(vector: Any) -> bool:
    """Whether, gaps aside, it has only whole numbers that a float holds exactly."""
    if np.ma.is_masked(vector) or not re.fullmatch(r"(?i)u?int\d\d?|float64", str(vector.dtype)):
        return False
    values = np.asarray(vector)
    if values.dtype.kind not in "iuf" or not len(values):
        return False
    small = np.fmin.reduce(values) > -(2**53) and np.fmax.reduce(values) < 2**53
    return bool(small and (values.dtype.kind != "f" or not (np.floor(values) < values).any()))


def _from_categories(series: Any, options: ReadOptions) -> Part:
    """Read only the levels in use, and not each row, unless some values are missing."""
    codes, used = series.array.codes, np.zeros(len(series.dtype.categories) + 1, bool)
    for rows in np.split(codes, [64 * len(used)]):
        if not used[:-1].all():
            used[rows] = True
    if codes.min(initial=0) >= 0:
        once = type(series.array).from_codes(np.flatnonzero(used), dtype=series.dtype)
        cells, profile = _from_categorical(once, options)
        if not profile.missing_words:
            profile.rows = len(codes)
            return cells._replace(values=codes), profile
    return _from_categorical(series.array, options)


def _from_categorical(array: Any, options: ReadOptions) -> Part:
    import pyarrow as pa

    from gradfit.tables import arrow

    levels = array.categories
    if levels.inferred_type == "string":
        return _from_arrow(pa.array(array), options, True, ordered=True)
    # Its levels may be any objects, such as intervals.
    labels = levels.tolist() if levels.dtype == np.int64 else [*map(_plain, levels.array)]
    codes = np.where(array.codes < 0, len(labels), array.codes.astype(np.intp))
    cells, profile = arrow.read_labels(codes, [*labels, None], options, True)
    profile.orders, profile.ranked = {tuple(cells.words.to_pylist())}, array.ordered
    return cells, profile


def _from_pandas(series: Any, options: ReadOptions, categorical: bool) -> Part:
    import pyarrow as pa

    dtype = series.dtype
    if dtype.name == "category":
        return _from_categories(series, options)
    if dtype.name.startswith("period"):
        return read_vector(series.dt.to_timestamp(), options, categorical)
    if dtype.name.startswith(("Sparse", "interval")):
        return read_vector(series.to_numpy(), options, categorical)
    return _from_arrow(pa.array(series), options, categorical)


def _from_arrow(array: Any, options: ReadOptions, categorical: bool, ordered: bool = False) -> Part:
    from gradfit.tables import arrow

    # A frame is read only once, so keep its strings' original text in case it is needed.
    cells, profile = arrow.read_array(array, options, categorical and array.type != "bool", True)
    if ordered:
        profile.orders = {tuple(cells.words.to_pylist())}
    return cells, profile


def _from_objects(vector: NDArray[Any], options: ReadOptions, categorical: bool) -> Part:
    from gradfit.tables import arrow

    if "pandas" in sys.modules and len(vector) and isinstance(vector[0], str):
        import pyarrow as pa

        with contextlib.suppress(pa.ArrowException, UnicodeError):  # unless all are strings
            array = pa.array(vector, pa.large_string(), from_pandas=True)
            return _from_arrow(array, options, categorical)
    if not categorical and set(map(type, vector)) - {type(None)} == {float}:
        return typed_part("number", vector.astype(np.float64))
    positions: dict[Any, int] = {}
    try:
        codes = np.array([positions.setdefault(cell, len(positions)) for cell in vector], np.intp)
    except TypeError:
        return unusable_part(len(vector), "lists or other containers")
    labels = list(map(_plain, positions))
    types = set(map(type, labels)) - {type(None)}
    if complex in types:
        return unusable_part(len(vector), "complex numbers")
    spans = bool(types) and all(issubclass(found, datetime.timedelta) for found in types)
    if spans and not categorical:
        labels = [None if span is None else span.total_seconds() / 86400 for span in labels]
    elif types != {bool} and (categorical or not all(issubclass(t, _NUMBERS) for t in types)):
        return arrow.read_labels(codes, labels, options, categorical)
    try:
        return typed_part(
            "flag" if types == {bool} else "number", np.array(labels, float)[codes], DAYS * spans
        )
    except OverflowError:
        return unusable_part(len(vector), "numbers past the range of a float")


def _plain(label: Any) -> Any:
    """A Python value, or None for any kind of gap. As a level, float32's 0.1 is 0.1."""
    if label is getattr(sys.modules.get("pandas"), "NA", None) or label != label:
        return None
    if isinstance(label, np.floating):
        return float(str(label))
    return label.item() if isinstance(label, np.number | np.bool_) else label


def vector_type(name: str, profile: Profile, options: ReadOptions) -> ColumnType:
    """Infer one column's type alone, since a frame's columns need not share a number format."""
    if profile.parsed == {"number"} and len(profile.tallies) == 1 and not profile.levels:
        unit = max(profile.tally("number").units, default="")
        said = (f"In {name!r}, {UNIT_MEANINGS[DAYS]}.",) * (unit == DAYS)
        missing = profile.missing_words.total()
        return ColumnType(Column(name, "number", missing=missing, notes=said, unit=unit))
    words, notes = list(filter(None, profile.levels or ())), []
    kept = {name: options.kept_words[name]} if name in options.kept_words else {}
    declared = name in options.text or bool(kept) or bool(profile.orders)
    # Someone who turns group numbers into strings means them as categories.
    digits = not declared and bool(words) and all(map(str.isdecimal, words))
    if digits and not nearly_unique(len(words), profile.count("number")):
        declared = True
        notes.append(f"{name!r} holds digits as text, so they are labels, not amounts.")
    elif "flag" in profile.parsed:
        declared, kept = False, {}
    expected = {name: options.expected.get(name)}
    own = attrs.evolve(options, text=[name] * declared, kept_words=kept, expected=expected)
    found = infer_types({name: profile}, own)[name]
    column = found.column
    if words and column.kind == "number":
        notes.append(f"{name!r} holds numbers as text, which are read as numbers.")
    notes = [*map(_for_python, column.notes), *notes]
    fault = column.fault and _for_python(column.fault)
    return attrs.evolve(found, column=attrs.evolve(column, notes=tuple(notes), fault=fault))


def _for_python(message: str) -> str:
    """The file reader's advice, without the options that only a file has."""
    message = re.sub(r"; --(decimal|date-order) says otherwise", "", message)
    message = re.sub(r"Give --(decimal|date-order) .*", "Convert the column first.", message)
    flags = r"--(missing-values|categorical|levels)"
    return re.sub(flags, lambda flag: flag[1].replace("-", "_") + "=", message)
