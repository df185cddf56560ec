"""From one Python vector (an array, a list, a series) to a table's column.

A vector may come in parts, on several workers. So it takes three steps: `to_cells` for each part,
`settle` on the sum of the parts' profiles, and `Settled.convert` for each part.
"""

import datetime
import decimal
import numbers
import re
import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables import Column, ReadOptions, read_strings
from gradfit.tables.labels_of_values import nearly_unique, word_for

# A `category` is text by its type or by the user's word. Other text is judged as a file's is.
CellKind = Literal["number", "date", "flag", "text", "category"]

_ENOUGH_EVIDENCE = 1000
_NUMBER_TYPES = (numbers.Real, decimal.Decimal)


@attrs.frozen
class LabelledColumn(Column):
    """`labels` has the Python value of each level that was not a string."""

    labels: Mapping[str, Any] = attrs.Factory(dict)


class Cells(NamedTuple):
    """Numbers with NaN where missing or, for text, positions in `labels` with -1."""

    kind: CellKind
    values: NDArray[Any]
    labels: tuple[Any, ...] = ()
    fault: str | None = None


class Sighting(NamedTuple):
    label: Any
    first_row: int
    rows: int


@attrs.define
class Profile:
    """What is known of a vector's parts so far. `words` is None if they were too many to list."""

    kind: CellKind = "number"
    rows: int = 0
    missing: int = 0
    words: dict[str, Sighting] | None = attrs.Factory(dict)
    fault: str | None = None

    @classmethod
    def of(cls, cells: Cells, most_words: float = np.inf) -> "Profile":
        kind, values, labels, fault = cells
        if kind not in ("text", "category"):
            clean = values.dtype.kind != "f" or not np.isnan(values.min(initial=0))
            return cls(kind, len(values), 0 if clean else int(np.isnan(values).sum()), {}, fault)
        counts = np.bincount(values + 1, minlength=len(labels) + 1)
        profile = cls(kind, len(values), int(counts[0]), None, fault)
        if len(labels) <= most_words:
            first = np.zeros(len(counts), np.intp)
            first[values[::-1]] = np.arange(len(values))[::-1]
            profile.words = {}
            for sighting in map(Sighting, labels, first.tolist(), counts[1:].tolist()):
                profile._note(word_for(sighting.label), sighting)
        return profile

    def extend(self, later: "Profile") -> None:
        if self.missing == self.rows:
            self.kind = later.kind
        elif later.missing < later.rows and later.kind != self.kind:
            self.fault = f"{self.kind} values in some partitions and {later.kind} values in others"
        if later.words is None:
            self.words = None
        for word, seen in (later.words or {}).items():
            self._note(word, seen._replace(first_row=self.rows + seen.first_row))
        self.rows += later.rows
        self.missing += later.missing
        self.fault = self.fault or later.fault

    def _note(self, word: str, seen: Sighting) -> None:
        if self.words is not None:
            known = self.words.get(word)
            self.words[word] = known._replace(rows=known.rows + seen.rows) if known else seen


class Settled(NamedTuple):
    """A column and, if it came as text, each word's value in it."""

    column: Column
    meanings: Mapping[str, Any]

    def convert(self, cells: Cells) -> NDArray[Any]:
        column = self.column
        if column.kind != "text" and cells.kind not in ("text", "category"):
            return cells.values
        if column.free_text:
            return np.array([*map(word_for, cells.labels), ""], object).take(_positions(cells))
        absent, dtype = (-1, np.int32) if column.kind == "text" else (np.nan, np.float64)
        meant = [self.meanings.get(word_for(label), absent) for label in cells.labels]
        return np.array([*meant, absent], dtype).take(_positions(cells))


def _positions(cells: Cells) -> NDArray[Any]:
    return cells.values if cells.labels else np.full(len(cells.values), -1)


def settle(name: str, profile: Profile, missing_values: tuple[str, ...]) -> Settled:
    kind, missing = profile.kind, profile.missing
    if profile.fault:
        return Settled(Column(name, "number", fault=f"{name!r} holds {profile.fault}."), {})
    if kind == "flag":
        truth = {"False": False, "True": True}
        return Settled(LabelledColumn(name, kind, tuple(truth), missing, labels=truth), {})
    if kind == "number" or kind == "date":
        return Settled(Column(name, kind, missing=missing), {})
    if profile.words is None:
        fault = f"Column {name!r} has too many different values to be categories."
        return Settled(Column(name, "text", missing=missing, fault=fault, free_text=True), {})
    return _settle_words(name, profile, profile.words, missing_values)


def _settle_words(
    name: str, profile: Profile, words: dict[str, Sighting], missing_values: tuple[str, ...]
) -> Settled:
    """Read each distinct word as a file's cell, with enough copies to show which are common."""
    seen = list(words.values())
    # Someone who turns group numbers into strings means them as categories.
    codes = profile.kind == "text" and bool(words) and all(map(str.isdecimal, words))
    codes = codes and not nearly_unique(len(words), profile.rows - profile.missing)
    declared = codes or profile.kind == "category"
    rows = np.array([sighting.rows for sighting in seen], np.intp)
    copies = np.minimum(rows, _ENOUGH_EVIDENCE)
    starts = np.cumsum(copies) - copies
    column, values = read_strings(
        name,
        np.repeat(np.array(list(words), object), copies),
        ReadOptions(missing_values=missing_values, text=[name] * declared),
        lambda at: f"row {seen[int(np.searchsorted(starts, at, 'right')) - 1].first_row}",
    )
    values = values[starts]
    notes = list(map(_for_python, column.notes))
    if codes:
        notes.append(f"{name!r} holds digits as text, so they are labels, not amounts.")
    if column.kind == "text":
        absent = values == ("" if column.free_text else -1)
    else:
        absent = np.isnan(values) & (column.fault is None)
        if words and column.kind == "number":
            notes.append(f"{name!r} holds numbers as text, which are read as numbers.")
    fields: dict[str, Any] = attrs.asdict(column, recurse=False) | {
        "missing": profile.missing + int(rows[absent].sum()),
        "notes": tuple(notes),
        "fault": column.fault and _for_python(column.fault),
        "labels": {w: s.label for w, s in words.items() if isinstance(s.label, int | float)},
    }
    return Settled(LabelledColumn(**fields), dict(zip(words, values.tolist(), strict=True)))


def _for_python(message: str) -> str:
    """The file reader's advice, without the options that only a file has."""
    message = re.sub(r"; --(decimal|date-order) says otherwise", "", message)
    message = re.sub(r"Give --(decimal|date-order) .*", "Convert the column first.", message)
    return message.replace("--missing-values", "missing_values=").replace(
        "--categorical", "categorical="
    )


def to_cells(vector: Any, categorical: bool) -> Cells:
    """Numbers are not copied, unless some are masked or null."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(vector, pandas.Series):
        return _from_pandas(vector, categorical)
    if not isinstance(vector, np.ndarray):
        return _from_narwhals(vector, categorical)
    if isinstance(vector, np.ma.MaskedArray) and vector.mask.any():
        if vector.dtype.kind in "iuf":
            return to_cells(np.where(vector.mask, np.nan, vector.data), categorical)
        return _from_objects(np.array(vector.tolist(), object), categorical)
    vector = np.asarray(vector)
    kind = vector.dtype.kind
    if kind == "b":
        return Cells("flag", vector.view(np.uint8))
    if kind in "cV":
        return _unusable(len(vector), "complex numbers" if kind == "c" else "records")
    if kind == "M" and categorical:
        return _from_objects(vector.astype("datetime64[us]").astype(object), categorical)
    if kind in "Mm":
        since = vector.astype("datetime64[us]") - np.datetime64(0, "us") if kind == "M" else vector
        return Cells("date" if kind == "M" else "number", since / np.timedelta64(1, "s") / 86400)
    if kind in "iuf" and not categorical:
        return Cells("number", vector)
    return _from_objects(vector if kind in "iuf" else vector.astype(object), categorical)


def _from_pandas(series: Any, categorical: bool) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return to_cells(series.to_numpy(), categorical)
    if dtype.name == "category":
        return _from_objects(series, categorical=True)
    if dtype.kind in "iufb" and not categorical:
        values = series.to_numpy(np.float64, na_value=np.nan)
        return Cells("flag" if dtype.kind == "b" else "number", values)
    if dtype.name.startswith("period"):
        return _from_pandas(series.dt.to_timestamp(), categorical)
    return _from_objects(series, categorical)


def _from_narwhals(series: Any, categorical: bool) -> Cells:
    import narwhals as nw

    if series.dtype.is_nested():
        return _unusable(len(series), "lists or records")
    if series.dtype.is_decimal():
        series = series.cast(nw.Float64)
    return to_cells(series.to_numpy(), categorical or series.dtype in (nw.Categorical, nw.Enum))


def _from_objects(vector: Any, categorical: bool) -> Cells:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(vector)
    except (TypeError, NotImplementedError):
        return _unusable(len(vector), "lists or other containers")
    labels = tuple(_plain(label, categorical) for label in distinct)
    types = set(map(type, labels))

    def only(*wanted: type) -> bool:
        return all(issubclass(found, wanted) for found in types)

    if labels and only(bool):
        return Cells("flag", np.array([*labels, np.nan], np.float64)[codes])
    if categorical:
        return Cells("category", codes, labels)
    if only(*_NUMBER_TYPES):
        try:
            return Cells("number", np.array([*labels, np.nan], np.float64)[codes])
        except OverflowError:
            return _unusable(len(vector), "numbers past the range of a float")
    if only(datetime.date, np.datetime64):
        moments = pd.to_datetime([*labels, None], utc=True).tz_localize(None)
        return to_cells(moments.to_numpy()[codes], categorical)
    if only(datetime.timedelta):
        return to_cells(pd.to_timedelta([*labels, None]).to_numpy()[codes], categorical)
    if complex in types:
        return _unusable(len(vector), "complex numbers")
    return Cells("text", codes, labels)


def _plain(label: Any, categorical: bool) -> Any:
    """As a level, float32's 0.1 is 0.1."""
    if categorical and isinstance(label, np.floating):
        return float(str(label))
    return label.item() if isinstance(label, np.number | np.bool_) else label


def _unusable(count: int, what: str) -> Cells:
    return Cells("number", np.zeros(count), fault=f"{what}, which cannot be fitted")
