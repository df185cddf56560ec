"""New rows for a fitted model, a block at a time, with the reason for each that it cannot take."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.rows import BLOCK_CELLS
from gradfit.core.values import Array
from gradfit.tables.names import quoted
from gradfit.tables.table import Chunk, T, Table
from gradfit.terms.census import Values
from gradfit.terms.encoding import Encoding
from gradfit.terms.faults import NO_EXPOSURE, NOT_FINITE, NOT_SEEN, BadRowError, located
from gradfit.terms.matching import Match, as_rows
from gradfit.terms.options import DataOptions
from gradfit.terms.preparing import plain_numbers
from gradfit.terms.readers import Reader, pieces
from gradfit.terms.roles import number_reader
from gradfit.terms.sources import Encoder

_NOT_IMPUTED = "fill it in, or fit with missing='impute' to have inputs filled"


@attrs.frozen
class Fault:
    """Why `count` rows have no prediction. `row` is the first, and `example` its unseen level."""

    reason: str
    count: int
    row: int
    example: str = ""
    error: BadRowError = attrs.field(kw_only=True, eq=False, repr=False)


@attrs.frozen(eq=False)
class NewRows:
    """Consecutive rows from `start`. `inputs` and `offset` hold only those that are `ok`.

    Attributes:
        faults: Each row that is not ok is counted once, under its first reason.
        imputed: How many cells of each column were filled in.
    """

    start: int
    ok: NDArray[np.bool_]
    inputs: Array
    offset: Array | None
    faults: list[Fault]
    imputed: dict[str, int]


@attrs.frozen(eq=False)
class PredictedRows(NewRows):
    """Like `inputs`, the predictions and the classes' probabilities are for the `ok` rows."""

    predictions: NDArray[Any]
    probabilities: Array | None


def map_new_rows(
    encoding: Encoding,
    x: Any,
    offset: Any,
    exposure: Any,
    work: Callable[[Array, Array | None], T],
    width: int = 0,
) -> Iterator[T]:
    """`work(inputs, offset)` for one or more blocks, where the rows are. A bad row is refused.

    `width` is the most columns that `work` makes of a row.
    """
    x = as_rows(encoding, x)
    if offset is None and exposure is None and (inputs := _encoded(encoding, x)) is not None:
        size = _block_rows(max(width, inputs.shape[1]))
        for at in range(0, max(len(inputs), 1), size):
            yield work(np.asarray(inputs[at : at + size], np.float64), None)
        return
    table, reading = _bind(encoding, x, offset, exposure, width)
    with located(table.locate):
        for results in table.map_chunks(reading.names, functools.partial(_strictly, reading, work)):
            yield from results


def read_new_rows(
    encoding: Encoding, x: Any, offset: Any, exposure: Any, width: int
) -> Iterator[NewRows]:
    """Every row, good or bad. An absent or unreadable column is refused before the first."""
    table, reading = _bind(encoding, x, offset, exposure, width)
    chunks = table.map_chunks(reading.names, lambda chunk: chunk)
    return itertools.chain.from_iterable(map(reading, chunks))


def _encoded(encoding: Encoding, x: Any) -> NDArray[Any] | None:
    """x itself, if it needs no encoding and has no bad row."""
    if encoding.shift or not encoding.plain or (x := plain_numbers(x)) is None:
        return None
    x = x[:, None] if x.ndim == 1 else x
    if x.shape[1:] != (len(encoding.inputs),):
        return None
    return x if np.isfinite(x.min(initial=0)) and np.isfinite(x.max(initial=0)) else None


def _block_rows(width: int) -> int:
    return max(BLOCK_CELLS // max(width, 8), 64)


@attrs.frozen(eq=False)
class _Reading:
    encoder: Encoder
    shift: Reader | None
    exposure: bool
    block_rows: int

    @property
    def names(self) -> list[str]:
        read = [reader.name for reader in (*self.encoder.readers, self.shift) if reader]
        return list(dict.fromkeys(read))

    def __call__(self, chunk: Chunk) -> Iterator[NewRows]:
        return itertools.starmap(self._read, pieces(chunk, self.block_rows))

    def _read(self, rows: range, values: Values) -> NewRows:
        ok, gaps = np.ones(len(rows), bool), {}
        faults: list[Fault] = []

        def exclude(reader: Reader, bad: NDArray[Any], reason: str, why: str) -> None:
            if (bad := bad & ok).any():
                at, name, unseen = int(bad.argmax()), reader.name, why == NOT_SEEN
                level = reader.spelling(values[name][at]) if unseen else ""
                what = f"{name!r} is {quoted(level)}" if unseen else f"{name!r} {reason}"
                error = BadRowError(what, rows[at], why)
                count = int(bad.sum())
                faults.append(Fault(f"{name!r} {reason}", count, rows[at], level, error=error))
                ok[bad] = False

        def read(reader: Reader, imputed: bool) -> NDArray[Any]:
            found = reader(values[reader.name])
            if np.isfinite(found).all():
                return found
            if imputed:
                gaps[reader.name] = np.isnan(found)
            else:
                exclude(reader, np.isnan(found), "is missing", _NOT_IMPUTED)
            if reader.levelled:
                exclude(reader, np.isinf(found), "has a level not seen in training", NOT_SEEN)
            else:
                exclude(reader, np.isinf(found), "is infinite", NOT_FINITE)
            return found

        for column, reader in zip(self.encoder.inputs, self.encoder.readers, strict=True):
            read(reader, column.fill is not None)
        offset = None
        if self.shift:
            offset = read(self.shift, False).astype(np.float64)
            if self.exposure:
                exclude(self.shift, offset <= 0, "is not above 0", NO_EXPOSURE)
            offset = np.log(offset[ok]) if self.exposure else offset[ok]
        good = ok if faults else slice(None)
        columns = [values[reader.name][good] for reader in self.encoder.readers]
        return NewRows(
            rows.start,
            ok,
            self.encoder.encode(columns, int(ok.sum())),
            offset,
            faults,
            {name: count for name, gap in gaps.items() if (count := int((gap & ok).sum()))},
        )


def _bind(
    encoding: Encoding, x: Any, offset: Any, exposure: Any, width: int
) -> tuple[Table, _Reading]:
    match = Match(encoding, x)
    kind, shift = match.shift(DataOptions(offset=offset, exposure=exposure))
    table, encoder = match.bind([shift])
    reader = number_reader(table, shift, encoding.missing_values)
    size = _block_rows(max(width, encoder.width))
    return table, _Reading(encoder, reader, kind == "exposure", size)


def _strictly(reading: _Reading, work: Callable[[Array, Array | None], T], chunk: Chunk) -> list[T]:
    results = []
    for rows in reading(chunk):
        if rows.faults:
            raise min(rows.faults, key=lambda fault: fault.row).error
        results.append(work(rows.inputs, rows.offset))
    return results
