"""Finding a fitted model's columns in new data: by name or, failing names, by position."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from gradfit.core.errors import InputError, did_you_mean
from gradfit.inputs.frames import Frame
from gradfit.tables import Column, Table, is_missing_word, match_column
from gradfit.tables.conventions import CONVENTIONS
from gradfit.tables.names import listed, matching_columns
from gradfit.terms.arrays import encoded_matrix, is_list_of_records, is_sparse
from gradfit.terms.coercion import check_percentages, columns_of, input_reader, number_reader
from gradfit.terms.encoder import Encoder
from gradfit.terms.encoding import Encoding, Shift
from gradfit.terms.formula import Expression, Named, columns_in
from gradfit.terms.options import DataOptions, spelt


class Match:
    """New data, with its columns matched to a model's encoding.

    Attributes:
        columns: The data's column for each input.
        matrix: The data, if it is sparse. `frame` then has only the vectors that come with it.
    """

    def __init__(self, encoding: Encoding, x: Any, row_by_row: bool = True) -> None:
        self.encoding, self.matrix = encoding, encoded_matrix(encoding, x) if is_sparse(x) else None
        rows = np.empty((self.matrix.shape[0], 0)) if self.matrix else _by_label(encoding, x)
        self.frame = Frame(rows, row_by_row)
        self._by_position = {} if self.matrix else self._positions()
        self.columns = [] if self.matrix else [self.require(c.name) for c in encoding.inputs]
        meant: dict[str, str] = {}
        for found, wanted in zip(self.columns, encoding.inputs, strict=False):
            if meant.setdefault(found, wanted.name) != wanted.name:
                raise InputError(f"Column {found!r} could be more than one of the model's inputs.")

    def find(self, name: str | None) -> str | None:
        """The data's column for one that the training data had, if it is there."""
        if name is None or self._by_position is not None:
            return (self._by_position or {}).get(name or "")
        if not self._has(name):
            return None
        found = match_column(name, self.frame.names)
        if found in self.frame.repeated and f"{found} (2)" not in self.encoding.layout:
            raise InputError(f"More than one column is headed {found!r}. Keep only one.")
        return found

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            unused = [other for other in self.frame.names if other not in self.encoding.layout]
            hint = did_you_mean(name, unused) or f" Its columns are {listed(self.frame.names)}."
            raise InputError(f"The model needs a column {name!r}, which the data lacks.{hint}")
        return found

    def shift(
        self, offset: Any, exposure: Any
    ) -> tuple[Literal["offset", "exposure"], Named | None]:
        """The kind and value of the offset or exposure. It is required if the fit had one."""
        (kind, given), fitted = (
            DataOptions(offset=offset, exposure=exposure).shift,
            self.encoding.shift,
        )
        if given is not None:
            if fitted is None and kind == "exposure":
                raise InputError("The model was fitted without an exposure, so it cannot take one.")
            if kind == "exposure" and isinstance(given, int | float) and not given > 0:
                raise InputError(f"An exposure must be above 0, not {given:g}.")
            own = self.encoding.formula and self.encoding.formula.offset
            if kind == "exposure" and own and not _as_shift(own.expression):
                raise InputError(
                    f"An exposure would replace the whole of the formula's offset, {own.name}. "
                    "Set its columns in the new rows instead."
                )
            name = self.frame.attach(given, kind)
            fitted = _as_shift(own.expression) if own else fitted
            if own and not fitted and name in map(self.find, columns_in(own.expression)):
                raise InputError(
                    f"The fit's offset is {own.name}, so {name!r} is on another scale. Leave the "
                    "offset out, and it is worked out from the new rows."
                )
            if fitted and fitted.kind != kind and name == self.find(fitted.column):
                raise InputError(
                    f"{name!r} was the fit's {fitted.kind}, so it cannot be an {kind}, which is on "
                    f"another scale. Give it with {spelt(self.frame.from_file, fitted.kind)}, or "
                    "under another name if you have converted it."
                )
            return kind, Named.column(name)
        if fitted is None:
            return kind, None
        if self.encoding.formula and self.encoding.formula.offset:
            return fitted.kind, self.renamed(self.encoding.formula.offset)
        if (found := self.find(fitted.column)) is None:
            column = f", {fitted.column!r}, which the data lacks" if fitted.column else ""
            raise InputError(
                f"The model was fitted with an {fitted.kind}{column}. Give that of the new rows "
                f"with {spelt(self.frame.from_file, fitted.kind)}."
            )
        return fitted.kind, Named.column(found)

    def renamed(self, named: Named) -> Named:
        """The same expression, of the data's columns."""

        def rename(kind: str, *operands: Any) -> Expression:
            if kind == "column":
                return kind, self.require(operands[0])
            return kind, *(operands if kind == "number" else (rename(*o) for o in operands))

        expression = rename(*named.expression)
        return Named(expression[1] if named.is_column else named.name, expression)

    def bind(
        self,
        offset: Any,
        exposure: Any,
        others: Sequence[str] = (),
        classes: Mapping[str, Iterable[str]] | None = None,
    ) -> tuple[Table, Encoder]:
        """The encoder of the inputs and the offset, and a table that has `others` as well.

        `classes` has the levels of any of those that is a category.
        """
        encoding, codes = self.encoding, self.encoding.missing_values
        kind, shift = self.shift(offset, exposure)
        pairs = list(zip(self.columns, encoding.inputs, strict=False))
        numbers = {name for name, wanted in pairs if wanted.kind != "category"}
        numbers.update(columns_in(shift.expression) if shift else ())
        levels = {**(classes or {}), **{name: c.levels for name, c in pairs if name not in numbers}}
        # A word that the model knows as a level is never missing.
        kept = {
            name: tuple(word for word in own if is_missing_word(word) or word in codes)
            for name, own in levels.items()
        }
        conventions = {name: wanted.convention for name, wanted in pairs}
        table = self.frame.table([*numbers, *levels, *others], levels, codes, kept, (), conventions)
        columns, readers = columns_of(table), []
        units = encoding.shift.units if encoding.shift and encoding.shift.kind == kind else ()
        _check_conventions([columns[name] for name in [*numbers, *others]], conventions)
        for name, wanted in pairs:
            column = columns[name]
            if column.kind == "number" and column.missing == table.count and wanted.kind == "date":
                column = attrs.evolve(column, kind="date", zoned=bool(wanted.zoned))
            readers.append(input_reader(column, wanted, codes, encoding.merges_case))
        shifts = shift and number_reader(columns, shift, codes, units)
        check_percentages(table, *readers, shifts)
        return table, Encoder(
            inputs=() if self.matrix else tuple(encoding.inputs),
            readers=tuple(readers),
            given=self.matrix,
            formula=encoding.formula,
            shift=shifts,
            exposure=kind == "exposure",
        )

    def _positions(self) -> dict[str, str] | None:
        encoding, frame = self.encoding, self.frame
        wanted = tuple(dict.fromkeys(column.name for column in encoding.inputs))
        if not wanted and not frame.named:
            return {}
        if frame.named and (encoding.named or any(self._has(name) for name in wanted)):
            return None
        untargeted = encoding.untargeted
        layouts = [untargeted]
        if not frame.named:
            layouts += [tuple(encoding.layout), wanted]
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


def _check_conventions(columns: Iterable[Column], fitted: Mapping[str, str | None]) -> None:
    """A table that was read with no knowledge of the model may have guessed the other way."""
    for column in filter(lambda column: column.guessed, columns):
        option, choices, _ = CONVENTIONS["date" if column.kind == "date" else "number"]
        own = fitted.get(column.name)
        known = [way for way in choices if way in ([own] if own else fitted.values())]
        if known and column.guessed not in known:
            both = " or ".join(f"{option[2:].replace('-', '_')}={way!r}" for way in choices)
            raise InputError(
                f"Column {column.name!r} can be read in two ways, and was not read as the fit's "
                f"data was. Say which is meant: give ReadOptions {both}."
            )


def _as_shift(expression: Expression) -> Shift | None:
    """What a formula's offset is, if it is a column or the logarithm of one."""
    match expression:
        case ("column", name):
            return Shift("offset", name)
        case ("log", ("column", name)):
            return Shift("exposure", name)
    return None


def _by_label(encoding: Encoding, x: Any) -> Any:
    """Rows that carry their columns' names, or a named tuple of columns, as named columns."""
    if not encoding.named:
        return x
    if not is_list_of_records(x):
        return x._asdict() if hasattr(x, "_asdict") else x
    rows, order = list(map(_labelled, x)), encoding.untargeted
    if len(rows[0]) != len(order):
        order = tuple(dict.fromkeys(column.name for column in encoding.inputs))
    if any(row.keys() != rows[0].keys() for row in rows):
        raise InputError("The rows of x do not all have the same columns.")
    # pandas calls a field `_1` if it cannot spell the name. In the training order, that is known.
    in_order = len(rows[0]) == len(order) and all(
        matching_columns(label, [name]) or (label == f"_{at}" and label not in order)
        for at, (label, name) in enumerate(zip(rows[0], order, strict=True))
    )
    pairs = zip(order if in_order else rows[0], rows[0], strict=True)
    return {name: [row[label] for row in rows] for name, label in pairs}


def _labelled(row: Any) -> dict[str, Any]:
    """A named tuple's, a dict's or a series' cells by name. Empty for any other row."""
    row = row._asdict() if hasattr(row, "_asdict") else row
    return {str(label): cell for label, cell in row.items()} if hasattr(row, "items") else {}


def as_rows(encoding: Encoding, x: Any) -> Any:
    """A number, a flat list with a value for each input, or a frame's row, as a table."""
    names = list(dict.fromkeys(column.name for column in encoding.inputs))
    if isinstance(x, int | float | str | np.generic):
        return [x]
    if isinstance(x, list | tuple) and not x:
        return np.empty((0, len(encoding.untargeted)))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.Series) and names:
        # A column's name is text, and the name of a frame's row is usually its number.
        may_be_row = not isinstance(x.name, str) and x.index.inferred_type == "string"
        may_be_row &= len(names) > 1 or x.name is not None  # index A, B, C is not input `a`
        labels = list(x.index) if may_be_row else []
        is_row = all(n in x.index or matching_columns(n, labels) for n in names)
        return x.to_frame().T if is_row else x
    if isinstance(x, np.ndarray):
        return x[None, :] if x.shape == (len(names),) and not x.dtype.names else x
    flat = isinstance(x, list | tuple) and not is_list_of_records(x) and np.ndim(x[0]) == 0
    return [x] if flat and (len(x) == len(names) or hasattr(x, "_asdict")) else x
