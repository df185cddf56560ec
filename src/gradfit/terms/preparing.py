"""From whatever the user has to a `Dataset`. Plain numbers take a short way, with no copy."""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import ArraySource, Block
from gradfit.core.design import MAX_COEFFICIENTS
from gradfit.core.errors import InputError
from gradfit.core.values import CostTraits, TargetKind
from gradfit.naming import made_up_names
from gradfit.numerics import Dense
from gradfit.terms.copies import copies_in_matrix, copy_note
from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Encoding, Input, Shift
from gradfit.terms.options import DataOptions
from gradfit.terms.targets import few_values, labelled_target, numeric_target

_NO_OPTIONS = DataOptions()


def prepare(
    x: Any,
    y: Any,
    options: DataOptions,
    cost: CostTraits | TargetKind | None,
    intercept: bool = True,
) -> Dataset:
    """`cost` has the named cost's traits, or only its kind of target. None if no cost is named."""
    if isinstance(x, Dataset):
        return x
    wanted, side = (cost.target, cost.side_columns) if isinstance(cost, CostTraits) else (cost, ())
    if options.exposure is not None and wanted is None:
        raise InputError("An exposure needs a cost with a log link: name one, such as poisson.")
    matrix = None if side else _ready_matrix(x, y, options)
    if matrix is not None and (dataset := _from_numbers(matrix, y, options, wanted)):
        return _noting_copies(dataset, matrix, y)
    from gradfit.terms.learning import learn

    if matrix is None:
        return learn(x, y, options, wanted, intercept, side)
    # Only the vectors need thought, and x is spared a pass.
    dataset = learn(matrix[:, :0], y, options, wanted, intercept)
    assert dataset.source.whole is not None
    dataset = attrs.evolve(
        dataset,
        source=ArraySource(dataset.source.whole._replace(matrix=Dense(matrix))),
        encoding=_numbers_encoding(matrix.shape[1], dataset.encoding.shift),
        plan=None,
    )
    return _noting_copies(dataset, matrix, y)


def _noting_copies(dataset: Dataset, x: NDArray[Any], y: Any) -> Dataset:
    """An array's columns go by position, so one that repeats the target stays, with a note."""
    assert dataset.source.whole is not None
    # The data set has the numbers of the classes in place of their values.
    given = None if dataset.classes is None else plain_numbers(np.asarray(y))
    target = dataset.source.whole.y if given is None else given.reshape(-1)
    if x.shape[1] < 2 or not (copies := copies_in_matrix(x, target)):
        return dataset
    notes = [copy_note(dataset.encoding.layout[at]) for at in copies]
    return attrs.evolve(dataset, notes=(*dataset.notes, *notes))


def prepare_like(
    dataset: Dataset, x: Any, y: Any = None, options: DataOptions = _NO_OPTIONS
) -> Dataset:
    """Other labelled rows, under a data set's encoding and classes.

    The target, weights and offset default to the columns that the data set took them from.
    """
    from gradfit.terms.scoring import labelled_rows

    return labelled_rows(dataset, x, y, options)


def plain_numbers(given: Any) -> NDArray[Any] | None:
    """An array or list as an array, if it holds real numbers and nothing else."""
    if isinstance(given, list | tuple | range):
        try:
            given = np.asarray(given)
        except ValueError:
            return None
    if type(given) in (np.ndarray, np.memmap) and given.dtype.kind in "iuf":
        return np.asarray(given)
    return None


def require_width(width: int, cause: str = "") -> None:
    if width > MAX_COEFFICIENTS:
        raise InputError(
            f"The model has {width:,} inputs; the limit is {MAX_COEFFICIENTS:,} coefficients."
            + cause
        )


def _ready_matrix(x: Any, y: Any, options: DataOptions) -> NDArray[Any] | None:
    """x, if its columns are the inputs just as they stand."""
    picks = options.features is not None or options.categorical
    mends = options.missing_values or options.missing in ("drop", "impute")
    by_column = isinstance(y, str | int | np.integer) or any(
        isinstance(given, str) for _, given in (options.weight, options.shift)
    )
    by_column |= any(isinstance(given, str | int) for given in options.cluster)
    by_column |= isinstance(options.trials, str) or bool(options.levels)
    matrix = None if picks or mends or by_column else plain_numbers(x)
    if matrix is None or matrix.ndim not in (1, 2):
        return None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    require_width(matrix.shape[1])
    return matrix


def _from_numbers(
    x: NDArray[Any], y: Any, options: DataOptions, wanted: TargetKind | None
) -> Dataset | None:
    """None for vectors that need more thought than this, mistakes included."""
    if y is None or not len(x) or wanted in ("classes", "ordered") or options.exposure is not None:
        return None
    if options.cluster or options.trials is not None:
        return None
    if wanted == "binary" and options.counts is not None:
        return None
    truths = type(y) is np.ndarray and y.dtype == bool
    weight_name, weight = options.weight
    vectors = []
    for given in (y.view(np.uint8) if truths else y, weight, options.offset):
        vector = plain_numbers(given)
        if given is not None and (vector is None or vector.shape not in ((len(x),), (len(x), 1))):
            return None
        vectors.append(given if vector is None else vector.reshape(-1))
    y, weight, offset = vectors
    values = few_values(y if weight is None else y[weight > 0])
    if truths and len(values) == 2:
        target = labelled_target("y", (False, True), wanted)
    elif truths or (target := numeric_target("y", values, wanted)).classes not in (None, (0, 1)):
        return None
    return Dataset(
        source=ArraySource(Block(Dense(x), y, weight, offset, range(len(x)))),
        encoding=_numbers_encoding(x.shape[1], None if offset is None else Shift("offset")),
        weight_name=weight_name,
        target_kind=target.kind,
        classes=target.classes,
        counted=options.counts is not None,
        rows_used=len(x),
        notes=target.notes,
    )


@functools.lru_cache(16)
def _numbers_encoding(width: int, shift: Shift | None) -> Encoding:
    names = made_up_names(width)
    return Encoding(tuple(map(Input, names)), names, shift=shift)
