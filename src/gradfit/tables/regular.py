"""Arrow's fast split of a block of text in which every line is one whole row."""

import re
from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gradfit.tables import buffers
from gradfit.tables.lines import count_lines


class Splitter(NamedTuple):
    """Each line must have `width` cells, and those after the first `kept` must be blank."""

    separator: str
    width: int
    kept: int

    def __call__(self, data: bytes, floats: Set[int]) -> tuple[list[Any] | None, Set[int]]:
        """The columns (None for an irregular block), and those of `floats` that parsed."""
        try:
            columns = self._columns(data, floats) if data else None
        except pa.ArrowInvalid:
            return self(data, set()) if floats else (None, floats)
        # A literal NaN is reported in a note, which needs the cell's original text.
        if columns and (spelt := {at for at in floats if buffers.has_nan(columns[at])}):
            return self(data, floats - spelt)
        return columns, floats

    def _columns(self, data: bytes, floats: Set[int]) -> list[Any] | None:
        separator, has_quotes = self.separator, b'"' in data
        if separator == " " and not has_quotes:
            data = b"\n".join([b" ".join(line.split()) for line in data.split(b"\n")])
        elif has_quotes and (separator == " " or _quote_after_space(data, separator)):
            return None
        types = {str(n): pa.float64() if n in floats else pa.string() for n in range(self.width)}
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=types),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[""]),
        )
        if table.num_rows != count_lines(data) or "\n" in str(table[-1][-1].as_py()):
            return None
        columns = table.combine_chunks().to_batches()[0].columns
        if not all(buffers.blank(column).all() for column in columns[self.kept :]):
            return None
        empty = np.ones(table.num_rows, bool)  # An empty row is to be skipped, so it is irregular.
        for column in columns:
            if not (empty := empty & buffers.blank(column)).any():
                return columns[: self.kept]  # type: ignore[no-any-return]
        return None


def _quote_after_space(data: bytes, separator: str) -> bool:
    """Arrow would take such a quote for text."""
    # Backwards, the pattern begins with one byte, which is far quicker to search for.
    pattern = b'" +(?:$|\n|%b)' % re.escape(separator.encode()[::-1])
    return b' "' in data and bool(re.search(pattern, data[::-1]))
