"""Finding a fitted model's columns in new data: by name or, failing names, by position."""

import sys
from collections.abc import Collection
from typing import Any, Literal

import attrs
import numpy as np

from gradfit.core.errors import InputError, did_you_mean
from gradfit.inputs.frames import Frame
from gradfit.tables import Column, Table, match_column
from gradfit.tables.names import listed, matching_columns
from gradfit.terms.encoding import Encoding
from gradfit.terms.options import DataOptions, spelt
from gradfit.terms.readers import columns_of, input_reader
from gradfit.terms.sources import Encoder


class Match:
    """New data beside an encoding. `columns` names the data's column for each input."""

    def __init__(self, encoding: Encoding, x: Any) -> None:
        self.encoding, self.frame = encoding, Frame(x)
        self._by_position = self._positions()
        self.columns = [self.require(column.name) for column in encoding.inputs]
        if len(set(self.columns)) < len(self.columns):
            twice = next(name for name in self.columns if self.columns.count(name) > 1)
            raise InputError(f"Column {twice!r} could be more than one of the model's inputs.")

    def find(self, name: str | None) -> str | None:
        """The data's column for one that the training data had, if it is there."""
        if name is None or self._by_position is not None:
            return (self._by_position or {}).get(name or "")
        return match_column(name, self.frame.names) if self._has(name) else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            unused = [other for other in self.frame.names if other not in self.encoding.layout]
            hint = did_you_mean(name, unused) or f" Its columns are {listed(self.frame.names)}."
            raise InputError(f"The model needs a column {name!r}, which the data lacks.{hint}")
        return found

    def shift(self, options: DataOptions) -> tuple[Literal["offset", "exposure"], str | None]:
        """The kind and the column of what is added to z. A model's own is never passed over."""
        (kind, given), fitted = options.shift, self.encoding.shift
        if given is not None:
            if fitted is None and kind == "exposure":
                raise InputError("The model was fitted without an exposure, so it cannot take one.")
            return kind, self.frame.attach(given, kind)
        if fitted is None:
            return kind, None
        if (found := self.find(fitted.column)) is None:
            column = f", {fitted.column!r}, which the data lacks" if fitted.column else ""
            raise InputError(
                f"The model was fitted with an {fitted.kind}{column}. Give that of the new rows "
                f"with {spelt(self.frame.from_file, fitted.kind)}."
            )
        return fitted.kind, found

    def bind(
        self, others: Collection[str | None], labelled: Collection[str] = ()
    ) -> tuple[Table, Encoder]:
        """A table with the inputs and some other columns, and the encoder of its inputs."""
        encoding = self.encoding
        pairs = list(zip(self.columns, encoding.inputs, strict=True))
        categorical = [*labelled, *(name for name, wanted in pairs if wanted.kind == "category")]
        names = [*self.columns, *filter(None, others)]
        table = self.frame.table(names, categorical, encoding.missing_values)
        columns = columns_of(table)
        readers = []
        for name, wanted in pairs:
            column: Column = columns[name]
            if column.kind == "number" and column.missing == table.count and wanted.kind == "date":
                column = attrs.evolve(column, kind="date")
            readers.append(
                input_reader(column, wanted, encoding.missing_values, encoding.merges_case)
            )
        return table, Encoder(encoding.inputs, tuple(readers))

    def _positions(self) -> dict[str, str] | None:
        encoding, frame = self.encoding, self.frame
        wanted = tuple(column.name for column in encoding.inputs)
        if not wanted and not frame.named:
            return {}
        if frame.named and (encoding.named or any(self._has(name) for name in wanted)):
            return None
        untargeted = encoding.untargeted
        layouts = [untargeted]
        if not frame.named:
            layouts += [encoding.layout, wanted]
        if frame.from_file and not frame.named and encoding.target is None:
            layouts.append((*untargeted, "y"))
        fitting = [layout for layout in layouts if len(layout) == len(frame.names)]
        if not fitting:
            raise InputError(
                f"The data's number of columns is {len(frame.names)}, but the model needs "
                f"{len(untargeted)} in their order ({listed(untargeted)}), or its inputs by name."
            )
        if encoding.named and wanted in fitting and wanted != fitting[0]:
            raise InputError(
                f"Columns without names could be in the training data's order, {listed(fitting[0])}"
                f", or in the model's, {listed(wanted)}. Give them names."
            )
        # pandas labels an array's columns by position, and they may have been moved since.
        positions = list(map(str, range(len(frame.names))))
        names = positions if set(frame.names) == set(positions) else frame.names
        return dict(zip(fitting[0], names, strict=True))

    def _has(self, name: str) -> bool:
        return bool(matching_columns(name, self.frame.names))


def as_rows(encoding: Encoding, x: Any) -> Any:
    """A number, a flat list with a value for each input, or a frame's row, as a table."""
    names = [column.name for column in encoding.inputs]
    if isinstance(x, int | float | str | np.generic):
        return [x]
    if isinstance(x, list | tuple) and not x:
        return np.empty((0, len(encoding.untargeted)))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.Series) and names and all(n in x.index for n in names):
        return x.to_frame().T
    if isinstance(x, np.ndarray):
        return x[None, :] if x.shape == (len(names),) and not x.dtype.names else x
    flat = isinstance(x, list | tuple) and np.ndim(x[0]) == 0
    return [x] if flat and len(x) == len(names) else x
