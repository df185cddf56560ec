"""Finding input columns that hold the target's own values."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.tables import Chunk, Column, Table
from gradfit.terms.levels import numeral

# Enough to rule out nearly every column without reading the rest of it.
_FIRST_ROWS = 32


def copy_note(name: str) -> str:
    return (
        f"The input {name!r} equals the target in every row, so the fit is perfect and says "
        "nothing of the other inputs. If it is the target's own column, leave it out."
    )


def copies_in_matrix(x: NDArray[Any], y: NDArray[Any]) -> list[int]:
    if x.dtype == y.dtype and y[0] == y[0] and y[0].item() not in x[0].tolist():
        return []  # the usual case, where the arrays below would slow a small fit
    alike = _same(x[:_FIRST_ROWS], y[:_FIRST_ROWS, None]).all(axis=0)
    return [at for at in np.flatnonzero(alike).tolist() if _same(x[:, at], y).all()]


def copies_in_table(table: Table, names: Sequence[str], target: str) -> list[str]:
    columns = {column.name: column for column in table.columns}
    copies = [name for name in names if not (columns[name].free_text or columns[name].fault)]
    if not copies or columns[target].free_text:
        return []
    work = functools.partial(_copies_in_chunk, [columns[n] for n in copies], columns[target])
    for found in table.map_chunks([*copies, target], work):
        if not (copies := [name for name in copies if name in found]):
            break
    return copies


def _copies_in_chunk(columns: list[Column], target: Column, chunk: Chunk) -> set[str]:
    def equal(column: Column, rows: slice) -> bool:
        values, wanted = chunk.values[column.name][rows], chunk.values[target.name][rows]
        if column.kind == target.kind == "text":
            return column.texts(values) == target.texts(wanted)
        if column.kind == "text" or target.kind == "text":
            values, wanted = _as_numbers(column, values), _as_numbers(target, wanted)
        return bool(_same(values, wanted).all())

    return {c.name for c in columns if equal(c, slice(_FIRST_ROWS)) and equal(c, slice(None))}


def _as_numbers(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """Categories that are numerals as their values. Other words equal no finite number."""
    if column.kind != "text":
        return values
    codes, positions = np.unique(values, return_inverse=True)
    words = column.texts(codes)
    numbers = [np.inf if word and numeral(word) is None else numeral(word) for word in words]
    return np.array(numbers, float)[positions]


def _same(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    if np.float32 in (first.dtype, second.dtype):  # a copy in single precision is still a copy
        with np.errstate(over="ignore"):
            first, second = (part.astype(np.float32, copy=False) for part in (first, second))
    same: NDArray[np.bool_] = (first == second) | (np.isnan(first) & np.isnan(second))
    return same
