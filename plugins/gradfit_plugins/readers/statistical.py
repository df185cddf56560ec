"""Stata and SPSS files."""

import re
from collections.abc import Mapping
from typing import IO, Any

import attrs

from gradfit import InputError, hookimpl
from gradfit.tables import Batch, Source, listed

_FORMATS = {"dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "sav": rb"\$FL[23]"}


@attrs.frozen
class StatisticalReader:
    """Reads Stata's .dta and SPSS's .sav files. Value labels become levels."""

    @hookimpl
    def read_file(self, file: IO[bytes], start: bytes) -> Source | None:
        kind = next((kind for kind, magic in _FORMATS.items() if re.match(magic, start)), None)
        if kind is None:
            return None
        try:
            import pyreadstat
        except ImportError:
            raise InputError("Stata and SPSS files need: pip install 'gradfit[stata]'.") from None
        try:
            data, about = getattr(pyreadstat, f"read_{kind}")(file, output_format="dict")
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(f"It cannot be read as a Stata or SPSS file: {error}") from None
        labels, columns, notes = about.variable_value_labels, [], []
        for name, values in data.items():
            column, stray = _column(values, labels.get(name, {}))
            columns.append(column)
            if stray:
                notes.append(
                    f"In {name!r}, only some values have labels, so all are read as they are "
                    f"stored: {listed(stray)}. --missing-values marks a code as missing."
                )
        return Source(list(data), [Batch(columns)], notes)


def _column(values: Any, labels: Mapping[Any, str]) -> tuple[Any, list[str]]:
    """Levels in the order of their codes if every value has a label, or else the labels in use."""
    import pyarrow as pa

    array = pa.array(values, from_pandas=True)
    used = sorted(set(array.unique().drop_null().to_pylist()) - {""}) if labels else []
    if not used or not labels.keys() >= set(used):
        return array, [f"{code} is {labels[code]}" for code in used if code in labels]
    # Two codes may share a label, and are still two levels.
    words = [labels[code] for code in used]
    levels = [w if words.count(w) == 1 else f"{w} ({c})" for w, c in zip(words, used, strict=True)]
    positions = dict(zip(used, range(len(used)), strict=True))
    codes = pa.array(map(positions.get, array.to_pylist()), pa.int32())
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=True), []
