"""Encoding a table's rows as numbers, shared by fitting, scoring and predicting."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array, Matrix, Positions
from gradfit.core.rows import BLOCK_CELLS
from gradfit.numerics import Coded, Dense, stack
from gradfit.tables import Chunk, Column
from gradfit.tables.names import quoted
from gradfit.terms.coercion import number_reader
from gradfit.terms.dataset import CLUSTER_SIDES
from gradfit.terms.encoding import Input
from gradfit.terms.formula import Formula, Named
from gradfit.terms.readers import AnyReader, Computed, Reader, SameGroup, Values, column_readers
from gradfit.terms.row_errors import (
    NO_EXPOSURE,
    NOT_FINITE,
    NOT_IMPUTED,
    NOT_SEEN,
    BadRowError,
    shown,
)


class Fault(NamedTuple):
    """Why `count` rows cannot be used.

    Attributes:
        row: The first of them.
        example: Its level, if that is unseen.
        what: Its column and value.
    """

    reason: str
    count: int  # type: ignore[assignment]
    row: int
    example: str
    what: str
    why: str

    @property
    def error(self) -> BadRowError:
        return BadRowError(self.what if self.example else self.reason, self.row, self.why)


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Encoder:
    """A model's columns, each with its reader for one table. It is sent to workers.

    Attributes:
        given: The inputs of all rows, if they came as a matrix and so have no readers.
        weights: Multiplied together, they are each row's weight.
        required: A row that lacks one of these gets no weight.
        successes: Whether the target is to be divided by `side["trials"]`.
    """

    inputs: tuple[Input, ...] = ()
    readers: tuple[Reader, ...] = ()
    given: Matrix | None = None
    formula: Formula | None = None
    target: AnyReader | None = None
    weights: tuple[AnyReader, ...] = ()
    required: tuple[Reader | SameGroup, ...] = ()
    shift: AnyReader | None = None
    exposure: bool = False
    side: Mapping[str, AnyReader] = attrs.Factory(dict)
    successes: bool = False

    def with_labels(
        self,
        columns: Mapping[str, Column],
        missing_values: Sequence[str],
        target: AnyReader,
        weight: str | None,
        side: Mapping[str, Named],
        required: Sequence[Reader],
    ) -> "Encoder":
        """With a target, a weight and side columns. A row needs all those, and the `required`."""
        number = functools.partial(number_reader, columns, missing_values=missing_values)
        weights = tuple(number(name) for name in (weight, side.get("trials")) if name)
        readers = {key: number(name) for key, name in side.items()}
        needed = column_readers(target, *weights, self.shift, *readers.values(), *required)
        with_gaps = tuple(reader for reader in needed if reader.gaps and reader.fill is None)
        return attrs.evolve(self, target=target, weights=weights, required=with_gaps, side=readers)

    @property
    def names(self) -> list[str]:
        """The table's columns that it reads."""
        others = self.target, self.shift, *self.weights, *self.required, *self.side.values()
        return list({reader.name: None for reader in column_readers(*self.readers, *others)})

    @functools.cached_property
    def width(self) -> int:
        return self.given.shape[1] if self.given else sum(column.width for column in self.inputs)

    @functools.cached_property
    def computed(self) -> list[Computed]:
        """What the formula's terms will work out from the inputs. Here it is only checked."""
        pairs = zip(self.inputs, self.readers, strict=True)
        numbers = {column.name: reader for column, reader in pairs if column.kind != "category"}
        wanted = self.formula.computed if self.formula and self.inputs else ()
        return [Computed(*named, numbers) for named in wanted]

    def __call__(self, chunk: Chunk) -> Block:
        assert self.target is not None
        values, rows = chunk.values, range(chunk.start, chunk.stop)
        y, side = self.target(values), {key: reader(values) for key, reader in self.side.items()}
        known = dict(zip(self.side.values(), side.values(), strict=True))
        for key in side.keys() - CLUSTER_SIDES:  # no cost computes with the codes of clusters
            side[key] = side[key].astype(np.float64, copy=False)
        if self.successes:
            y = y / np.maximum(side["trials"], 1.0)
        matrix = self.matrix((known[r] if r in known else r(values) for r in self.readers), rows)
        return Block(matrix, y, self.weight(values), self.offset(values), rows, side)

    def matrix(self, read: Iterable[NDArray[Any]], rows: range) -> Matrix:
        """The inputs, from what the readers gave. Categories stay as codes."""
        if self.given:
            return self.given.take(slice(rows.start, rows.stop))
        numbers, coded = [], []
        for column, reader, values in zip(self.inputs, self.readers, read, strict=True):
            values = reader.filled(values)
            if column.kind != "category":
                numbers.append(values)
                continue
            if values.dtype.kind == "f":  # a row without a level has no weight, or no prediction
                values = np.where(np.isfinite(values), values, 0)
            codes = values.astype(np.int32, copy=False)
            coded.append(Coded(codes if column.baseline else codes + 1, column.width))
        return stack([Dense(_side_by_side(numbers, len(rows))), *coded], self._positions)

    @functools.cached_property
    def _positions(self) -> list[Positions]:
        """Where the numbers go among the columns, and then where each category goes."""
        starts = np.cumsum([0, *(column.width for column in self.inputs)])
        coded = np.array([column.kind == "category" for column in self.inputs], bool)
        spans = [np.arange(starts[at], starts[at + 1]) for at in np.flatnonzero(coded)]
        return [starts[:-1][~coded], *spans]

    def weight(self, values: Values) -> NDArray[Any] | None:
        weights = [reader(values) for reader in self.weights]
        multiply = functools.partial(np.multiply, dtype=np.float64)
        weight = functools.reduce(multiply, weights) if weights else None
        if not self.required:
            return weight
        gaps = (np.isnan(reader(values)) for reader in self.required)
        incomplete = functools.reduce(np.logical_or, gaps)
        return ~incomplete if weight is None else np.where(incomplete, 0, weight)

    def offset(self, values: Values) -> Array | None:
        if not self.shift or not self.exposure:
            return self.shift(values).astype(np.float64, copy=False) if self.shift else None
        with np.errstate(all="ignore"):
            return np.asarray(np.log(self.shift(values), dtype=np.float64))

    def faults(
        self, read: Mapping[AnyReader, NDArray[Any]], chunk: Chunk, ok: NDArray[np.bool_]
    ) -> list[Fault]:
        """Find the faults among the rows marked `ok`, and set `ok` to False for those rows."""
        faults = []
        for reader, values in read.items():
            for bad, reason, why in self._problems(reader, values):
                if not (bad := bad & ok).any():
                    continue
                at, name, level = int(bad.argmax()), repr(reader.name), ""
                what = "not finite" if isinstance(reader, Computed) else shown(values[at])
                if isinstance(reader, Reader) and why == NOT_SEEN:
                    [level] = reader.spellings(chunk.values[reader.name][at : at + 1])
                    what = quoted(level)
                found = int(bad.sum()), chunk.start + at, level
                faults.append(Fault(f"{name} {reason}", *found, f"{name} is {what}", why))
                ok[bad] = False
        return faults

    def _problems(self, reader: AnyReader, read: NDArray[Any]) -> Iterator[tuple[Any, str, str]]:
        if isinstance(reader, Computed):
            yield ~np.isfinite(read), "is not finite", "the formula must give a number in every row"
        elif read.dtype.kind == "f" and not np.isfinite(read).all():
            if reader.fill is None:
                yield np.isnan(read), "is missing", NOT_IMPUTED
            if reader.levelled:
                yield np.isinf(read), "has a level not seen in training", NOT_SEEN
            yield np.isinf(read), "is infinite", NOT_FINITE
        if self.exposure and reader is self.shift:
            yield read <= 0, "is not above 0", NO_EXPOSURE


def pieces(chunk: Chunk, rows: int) -> Iterator[Chunk]:
    """A chunk, at most `rows` at a time. An empty chunk is one piece."""
    for at in range(0, max(chunk.stop - chunk.start, 1), rows):
        values = {name: column[at : at + rows] for name, column in chunk.values.items()}
        yield Chunk(chunk.start + at, min(chunk.start + at + rows, chunk.stop), values)


def _side_by_side(columns: Sequence[NDArray[Any]], count: int) -> Any:
    """Columns as a matrix. Long ones are copied only a block at a time, if at all."""
    if count * len(columns) <= BLOCK_CELLS:
        return np.array(columns, np.float64).reshape(len(columns), count).T

    def owner(array: NDArray[Any]) -> int:
        return owner(array.base) if isinstance(array.base, np.ndarray) else id(array)

    # A frame's columns often lie evenly spaced in one array.
    steps = set(np.diff([column.ctypes.data for column in columns]).tolist()) or {0}
    even = len(steps) == 1 and len({(owner(c), c.dtype, c.strides) for c in columns}) == 1
    first, strides = columns[0], (columns[0].strides[0], steps.pop())
    # BLAS needs rows or columns that are contiguous.
    if even and min(strides) >= 0 and first.itemsize in strides:
        return as_strided(first, (count, len(columns)), strides, writeable=False)
    return _Columns(columns)


class _Columns:
    """A lazy matrix: rows can be selected from it, and `np.asarray` builds the array."""

    def __init__(self, columns: Sequence[NDArray[Any]]) -> None:
        self._columns, self.shape = columns, (len(columns[0]), len(columns))
        self.size = len(columns[0]) * len(columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[Any]) -> "_Columns":
        return _Columns([column[rows] for column in self._columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._columns, dtype or np.float64).T
