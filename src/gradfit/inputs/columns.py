"""Splitting an array, a frame or a mapping in memory into its columns."""

import datetime
import numbers
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.inputs.vectors import holds_integers, read_vector
from gradfit.tables.cells import Part
from gradfit.tables.options import ReadOptions

# The name of an index that was made up for a vector which had none.
_BY_POSITION = "\0position"
SHORT_COLUMN, FEW_COLUMNS, MANY_COLUMNS = 2_000, 3, 32


class Request(NamedTuple):
    """The columns wanted: those of x by position, and vectors passed separately.

    If it is `row_by_row`, the results must keep the order of the user's rows.
    """

    positions: Mapping[str, int]
    vectors: Mapping[str, Any]
    options: ReadOptions
    row_by_row: bool = False


def is_dask(given: Any) -> bool:
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "to_delayed")


def is_dask_array(given: Any) -> bool:
    return is_dask(given) and hasattr(type(given), "chunks")


def read_parts(
    x: Any, request: Request, whole: bool = False
) -> tuple[Iterator[tuple[str, Part]], int]:
    """The requested columns of data in memory, and the number of rows.

    If x is the `whole` data, a category of integers stays as numbers, which are quicker than words.
    """
    vectors = split(x)[1]
    count = len(vectors[0]) if len(vectors) else len(x)
    chosen = {name: vectors[at] for name, at in request.positions.items()}
    for name, given in request.vectors.items():
        chosen[name] = _as_vector(given, name, count)
    for name, vector in chosen.items():
        if len(vector) != count:
            raise InputError(f"x has {count:,} rows, but {name!r} has {len(vector):,}.")
    _require_same_index({"x": x, **chosen})
    options = request.options
    declared = {*options.text, *options.kept_words}
    declared -= {n for n in declared & chosen.keys() if whole and holds_integers(chosen[n])}
    return ((n, read_vector(v, options, n in declared)) for n, v in chosen.items()), count


def split(x: Any, name: str = "x") -> tuple[list[str] | None, Sequence[Any]]:
    """The header, if there is one, and each column as an array or a series."""
    pandas = sys.modules.get("pandas")
    if (header := pandas_header(x)) is not None:
        return header, _columns_of(x)
    if pandas and isinstance(x, pandas.Index | pandas.api.extensions.ExtensionArray):
        return None, [pandas.Series(x).rename_axis(_BY_POSITION)]
    if pandas and isinstance(x, pandas.Series):
        return None if x.name is None else [str(x.name).strip()], [x]
    if isinstance(x, str) and "~" in x[1:] and not os.path.exists(x):
        raise InputError(f"The data come first, and the formula by name: fit(data, formula={x!r}).")
    if isinstance(x, str | os.PathLike):
        raise InputError(f"{name} is a file's name; read it with gradfit.tables.read_table.")
    if hasattr(x, "toarray"):
        raise InputError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if isinstance(x, Mapping):
        header = [str(key).strip() for key in x]
        count = max(
            (len(v) for v in x.values() if hasattr(v, "__len__") and not _is_scalar(v)), default=1
        )
        pairs = zip(header, x.values(), strict=True)
        return header, [_as_vector(vector, key, count) for key, vector in pairs]
    if not isinstance(x, np.ndarray | list | tuple | range) and (found := _split_foreign(x, name)):
        return found
    array = as_array(x, name)
    if array.dtype.names and array.ndim == 1:
        return list(array.dtype.names), [array[field] for field in array.dtype.names]
    if array.ndim not in (1, 2):
        got = f"has shape {array.shape}" if array.ndim else f"is of type {type(x).__name__}"
        raise InputError(f"{name} must be a 1-D or 2-D array, or a frame, but it {got}.")
    if array.dtype == bool and name == "x":
        array = array.view(np.uint8)
    return None, [array] if array.ndim == 1 else list(array.T)


def pandas_header(x: Any) -> list[str] | None:
    """A pandas frame's column names, without the cost of splitting it. None for other data."""
    pandas = sys.modules.get("pandas")
    is_frame = pandas and isinstance(x, pandas.DataFrame)
    return [str(label).strip() for label in x.columns.tolist()] if is_frame else None


def _columns_of(frame: Any) -> list[Any]:
    """Making a series takes longer than copying a short column, which adds up in a wide frame."""
    if len(frame) >= SHORT_COLUMN or frame.shape[1] <= FEW_COLUMNS:
        return [series for _, series in frame.items()]
    is_float = np.array([kind == np.float64 for kind in frame.dtypes.tolist()])
    if is_float.all():
        return list(frame.to_numpy().T)
    if is_float.sum() <= MANY_COLUMNS:  # too few to pay for picking them out
        return [series for _, series in frame.items()]
    floats, others = iter(frame.iloc[:, is_float].to_numpy().T), frame.iloc[:, ~is_float].items()
    return [next(floats) if own else next(others)[1] for own in is_float]


def _split_foreign(x: Any, name: str) -> tuple[list[str] | None, Sequence[Any]] | None:
    import narwhals as nw

    wrapped = nw.from_native(x, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame; collect it first.")
    if isinstance(wrapped, nw.Series):
        return [wrapped.name.strip()] if wrapped.name else None, [wrapped]
    if isinstance(wrapped, nw.DataFrame):
        return [label.strip() for label in wrapped.columns], list(wrapped.iter_columns())
    return None


def as_array(given: Any, name: str) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray):
        return given
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {name} are not all of the same length.") from None
    # numpy would turn the numbers of a mixed list into strings.
    mixed = array.dtype.kind in "US" and not isinstance(given, np.ndarray)
    return np.asarray(given, dtype=object) if mixed else array


def _is_scalar(given: Any) -> bool:
    """Whether it is a scalar, to be broadcast to every row."""
    one_cell = isinstance(given, np.ndarray) and not given.ndim
    gap = given is None or given is getattr(sys.modules.get("pandas"), "NA", None)
    times = datetime.date | datetime.time | datetime.timedelta
    return one_cell or gap or isinstance(given, numbers.Number | str | times)


def _as_vector(given: Any, name: str, count: int) -> Any:
    if _is_scalar(given):
        return np.broadcast_to(np.array(given), count)
    vectors = split(given.compute() if is_dask(given) else given, repr(name))[1]
    if len(vectors) != 1:
        raise InputError(f"{name!r} must have one value a row, but has {len(vectors)} columns.")
    return vectors[0]


def _require_same_index(parts: Mapping[str, Any]) -> None:
    pandas = sys.modules.get("pandas")
    indexed = [
        (name, part.index)
        for name, part in parts.items()
        if pandas and isinstance(part, pandas.Series | pandas.DataFrame)
        if part.index.name != _BY_POSITION
    ]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas index of {name!r} differs from that of {indexed[0][0]!r}, so their "
                "rows may not belong together. Align them, or pair rows by position with "
                ".to_numpy()."
            )
