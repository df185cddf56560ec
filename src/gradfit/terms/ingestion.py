"""From whatever the user has to a `Dataset`. Numeric arrays take a fast path, with no copy."""

from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import ArraySource, Block
from gradfit.core.cost import Cost
from gradfit.core.design import MAX_COEFFICIENTS
from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix
from gradfit.core.values import TargetKind
from gradfit.naming import Numbered
from gradfit.numerics import Dense
from gradfit.terms.arrays import (
    copies_in_array,
    copy_note,
    is_sparse,
    plain_matrix,
    plain_numbers,
    with_dense_part,
)
from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Encoding, Input, Shift
from gradfit.terms.options import DataOptions
from gradfit.terms.targets import few_values, labelled_target, numeric_target


def prepare(
    x: Any, y: Any, options: DataOptions, cost: Cost | None, intercept: bool = True
) -> Dataset:
    """The rows of a fit. `cost` is the one that was named, if any."""
    if isinstance(x, Dataset):
        return x
    if options.exposure is not None and cost is None:
        raise InputError("An exposure needs a cost with a log link: name one, such as poisson.")
    if (matrix := _ready_matrix(x, y, options, cost)) is None:
        return _from_table(x, y, options, cost, intercept)
    dataset = _from_numbers(matrix, y, options, cost.traits.target if cost else None)
    if dataset is None:  # only the vectors are read as a table, and x is spared a pass
        dataset = _from_table(np.empty((matrix.shape[0], 0)), y, options, cost, intercept)
        assert dataset.source.whole is not None
        source = ArraySource(dataset.source.whole._replace(matrix=matrix))
        encoding = _numbers_encoding(matrix.shape[1], dataset.encoding.shift)
        dataset = attrs.evolve(dataset, source=source, encoding=encoding, relearn=None)
    if is_sparse(x) and (block := dataset.source.whole):
        block = block._replace(matrix=with_dense_part(matrix, block.weight))
        dataset = attrs.evolve(dataset, source=ArraySource(block))
    return _noting_copies(dataset, matrix, y)


def _from_table(*arguments: Any) -> Dataset:
    from gradfit.terms.training import learn

    return learn(*arguments)


def _noting_copies(dataset: Dataset, x: Matrix, y: Any) -> Dataset:
    """An array's columns go by position, so one that repeats the target stays, with a note."""
    assert dataset.source.whole is not None
    if not isinstance(x, Dense) or x.shape[1] < 2:
        return dataset
    # The data set has the numbers of the classes in place of their values.
    given = None if dataset.classes is None else plain_numbers(np.asarray(y))
    target = dataset.source.whole.y if given is None else given.reshape(-1)
    notes = [copy_note(dataset.encoding.layout[at]) for at in copies_in_array(x.x, target)]
    return attrs.evolve(dataset, notes=(*dataset.notes, *notes)) if notes else dataset


def _ready_matrix(x: Any, y: Any, options: DataOptions, cost: Cost | None) -> Matrix | None:
    """x, if its columns are the inputs just as they stand."""
    picks = options.features is not None or options.formula is not None or options.absorb
    recodes = options.categorical or options.missing_values or options.levels.keys() - {"y"}
    by_column = (
        isinstance(y, str | int | np.integer)
        or any(isinstance(v, str) for v in (options.weight[1], options.shift[1], options.trials))
        or any(isinstance(given, str | int) for given in options.cluster)
        or (cost and cost.traits.side_columns)
    )
    if picks or recodes or by_column or options.drops_rows or options.complete:
        if is_sparse(x):
            raise InputError(
                "x is a sparse matrix, so its columns are fitted as they stand: none can be named, "
                "picked, recoded or mended. Give the target and the weights as vectors. A cost "
                "that reads side columns needs a table."
            )
        return None
    matrix = plain_matrix(x)
    if matrix is not None and (width := matrix.shape[1]) > MAX_COEFFICIENTS:
        raise InputError(
            f"x has {width:,} columns; the limit is {MAX_COEFFICIENTS:,} coefficients."
        )
    return matrix


def _from_numbers(
    x: Matrix, y: Any, options: DataOptions, wanted: TargetKind | None
) -> Dataset | None:
    """None unless the vectors are plain numbers that need no recoding and have x's length."""
    rows, (weight_name, weight) = x.shape[0], options.weight
    more = options.cluster or options.levels or options.trials is not None
    if y is None or not rows or more or options.exposure is not None:
        return None
    if wanted in ("classes", "ordered") or (wanted == "binary" and options.counts is not None):
        return None
    boolean = type(y) is np.ndarray and y.dtype == bool
    vectors = []
    for given in (y.view(np.uint8) if boolean else y, weight, options.offset):
        vector = plain_numbers(given)
        if given is not None and (vector is None or vector.shape not in ((rows,), (rows, 1))):
            return None
        vectors.append(given if vector is None else vector.reshape(-1))
    y, weight, offset = vectors
    values = few_values(y if weight is None else y[weight > 0])
    if boolean and len(values) == 2:
        target = labelled_target("y", (False, True), wanted)
    elif boolean or (target := numeric_target("y", values, wanted)).classes not in (None, (0, 1)):
        return None
    return Dataset(
        source=ArraySource(Block(x, y, weight, offset, range(rows))),
        encoding=_numbers_encoding(x.shape[1], None if offset is None else Shift("offset")),
        weight_name=weight_name,
        target_kind=target.kind,
        classes=target.classes,
        counted=options.counts is not None,
        rows_used=rows,
        notes=target.notes,
    )


def _numbers_encoding(width: int, shift: Shift | None) -> Encoding:
    return Encoding(Numbered(Input, width), Numbered(str, width), shift=shift)
