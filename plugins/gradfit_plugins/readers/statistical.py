"""Stata and SPSS files."""

import re
from collections.abc import Mapping, Sequence
from typing import IO, Any

import attrs
import numpy as np

from gradfit import InputError, hookimpl
from gradfit.tables import Batch, ReadOptions, Source, listed, numeral
from gradfit_plugins.readers.workbook import as_hours

_FORMATS = {"dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "sav": rb"\$FL[23]"}
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+(,[\d.]+)+")
_FROM_1960, _FROM_1582, _YEAR = -315_619_200, -12_219_379_200, 31_557_600
# By display format: the seconds in a stored unit, those from 1970 to its origin (a duration has
# none), and the most years that it can span. Stata also shows whole timestamps as clock times.
_TIMES = {
    r"%-?t?d": (86_400, _FROM_1960, 9000),
    r"%-?t[cC][Hh][HhMSsAam:._]*$": (1e-3, None, 1),
    r"%-?t[cC]": (1e-3, _FROM_1960, 9000),
    r"[DM]?TIME": (1, None, 9000),
    r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": (1, _FROM_1582, 9000),
}


@attrs.frozen
class StatisticalReader:
    """Reads Stata's .dta and SPSS's .sav files. Value labels become levels."""

    @hookimpl
    def read_file(self, file: IO[bytes], start: bytes, options: ReadOptions) -> Source | None:
        kind = next((kind for kind, magic in _FORMATS.items() if re.match(magic, start)), None)
        if kind is None:
            return None
        try:
            import pyreadstat
        except ImportError:
            raise InputError("Stata and SPSS files need: pip install 'gradfit[stata]'.") from None
        try:
            # Its own conversion wraps a duration at 24 hours, and misses custom formats.
            read = getattr(pyreadstat, f"read_{kind}")
            data, about = read(file, output_format="dict", disable_datetime_conversion=True)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(f"It cannot be read as a Stata or SPSS file: {error}") from None
        labels, columns, notes = about.variable_value_labels, [], []
        categories = {name.casefold() for name in options.text}
        amounts = {name.casefold() for name in options.expected}
        for name, values in data.items():
            column = _stored(values, about.readstat_variable_types[name], options.missing_values)
            own = labels.get(name, {})
            spelt_out = any(_COMMA_NUMBER.fullmatch(word) for word in own.values())
            if name.casefold() in amounts and not (spelt_out or _renumbered(own)):
                own = {}
            column, stray = _labelled(column, own, name.casefold() in categories)
            columns.append(_timed(column, about.original_variable_types[name] or ""))
            if stray:
                notes.append(
                    f"In {name!r}, only some values have labels, so these are read as they are "
                    f"stored: {listed(stray)}. --missing-values marks a code as missing."
                )
        return Source(list(data), [Batch(columns)], notes)


def _renumbered(labels: Mapping[Any, str]) -> dict[Any, float | str]:
    """The codes whose labels are the real numbers, as after Stata's `encode` of "0" and "1"."""
    return {
        code: word if isinstance(code, str) else float(word)
        for code, word in labels.items()
        if numeral(word) not in (None, code)
    }


def _timed(array: Any, display: str) -> Any:
    """Numbers as dates or durations, if their display format is one of those."""
    import pyarrow as pa

    is_number = str(array.type).startswith(("int", "double", "float"))
    for pattern, (unit, origin, longest) in _TIMES.items():
        if is_number and re.match(pattern, display):
            seconds = array.to_numpy(False).astype(np.float64) * unit
            if (np.abs(seconds) > longest * _YEAR).any():
                continue
            micro = np.rint((seconds + (origin or 0)) * 1e6)
            whole = pa.array(np.nan_to_num(micro).astype(np.int64), mask=np.isnan(micro))
            if origin is not None:
                return whole.cast(pa.timestamp("us"))
            spans = whole.cast(pa.duration("us")).to_pylist()
            return pa.array([None if s is None else as_hours(s) for s in spans], pa.string())
    return array


def _stored(values: Any, kind: str, missing_values: Sequence[str]) -> Any:
    """The values in their stored precision, with missing codes nulled before labelling."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = pa.array(values, pa.float32() if kind == "float" else None, from_pandas=True)
    codes: list[Any] = list(missing_values)
    if not codes or pa.types.is_null(array.type):
        return array
    if kind != "string":
        codes = [code for code in map(numeral, codes) if code is not None]
    wanted = pa.array(codes, pa.float64() if pa.types.is_integer(array.type) else array.type)
    return pc.if_else(pc.is_in(array.cast(wanted.type, safe=False), wanted), None, array)


def _labelled(array: Any, labels: Mapping[Any, str], category: bool) -> tuple[Any, list[str]]:
    """Levels in the order of their codes, or else the values and the labels that go unused."""
    import pyarrow as pa

    used = sorted(set(array.unique().drop_null().to_pylist()) - {""}) if labels else []
    if not used or not (category or labels.keys() >= set(used)):
        # A label that is a number counts here too, so a code means the same in every file.
        if (real := _renumbered(labels)).keys() & used:
            kind = pa.float64() if pa.types.is_integer(array.type) else array.type
            array = pa.array([real.get(code, code) for code in array.to_pylist()], kind)
        return array, [f"{c} is {labels[c]}" for c in used if c in labels and c not in real]
    # Two codes may share a label, and are still two levels.
    words = [labels.get(code, str(code).removesuffix(".0")) for code in used]
    levels = [w if words.count(w) == 1 else f"{w} ({c})" for w, c in zip(words, used, strict=True)]
    positions = dict(zip(used, range(len(used)), strict=True))
    codes = pa.array(map(positions.get, array.to_pylist()), pa.int32())
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=True), []
