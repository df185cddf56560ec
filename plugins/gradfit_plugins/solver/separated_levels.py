"""The commonest separation: a level or a sparse column whose rows all have the same outcome."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Problem, Stop
from gradfit.numerics import Coded, Dense, escape_directions, parts_of, penalty_diagonal, to_sparse
from gradfit_plugins.solver.separation_message import explain_levels


def separated_levels(problem: Problem, *_: object) -> Stop | None:
    """The `unbounded` stop that names every such level, or None if there is none."""
    layout, parts = problem.layout, parts_of(problem.rows.sample(3).matrix)
    places = [at for part, at in parts if not isinstance(part, Dense)]
    if not places or (problem.penalties and problem.penalty.general):
        return None
    bounded = bounded_rows(problem)[int(layout.intercept) :]
    counts = problem.rows.sweep(functools.partial(_count_rows, problem.cost, layout.classes))
    names, categories, pooled, rows = [], set(), 0, []
    for at, count in zip(places, counts, strict=True):
        category = layout.features[at[0]].category
        # The first line counts the rows with no column of this part: a category's baseline.
        free = np.append(
            bool(category) and layout.intercept and not bounded[at].any(), ~bounded[at]
        )
        if not (separated := free & _is_separated(count)).any():
            continue
        names += [f"the baseline of {category!r}"] * bool(separated[0])
        names += [repr(layout.features[j].name) for j in at[separated[1:]]]
        rows.append(int(count[separated, 0].sum() if category else count[separated, 0].max()))
        categories.add(category)
        pools = category and len(layout.features[at[0]].columns) < 2  # not an interaction
        enough = _rows_to_pool(count, separated) if pools else 0
        pooled = max(pooled, enough) if enough and pooled >= 0 else -1
    if not names:
        return None
    return explain_levels(problem, names, None not in categories, rows, max(pooled, 0))


def bounded_rows(problem: Problem) -> NDArray[np.bool_]:
    """Which rows of θ a ridge or a lasso penalises, and so keeps finite."""
    bounded = penalty_diagonal(problem, np.ones(problem.shape))[0] != 0
    if problem.penalties and problem.penalty.absolute is not None:
        bounded |= problem.penalty.absolute > 0
    return np.asarray(bounded.reshape(len(bounded), -1).any(axis=1))


def _count_rows(cost: Cost, classes: int, block: Block) -> tuple[Array, ...]:
    """For each column: its row count, then how many rows block its coefficient going each way."""
    if classes:  # a class's coefficient can fall for ever unless that class has a row here
        blocking = block.y[:, None] == np.arange(classes)
    else:
        blocking = escape_directions(cost, block)[:, None] != [1, -1]
    values = np.column_stack([np.ones(len(blocking)), blocking])
    return tuple(_by_column(block, values, bool(classes)))


def _by_column(block: Block, values: Array, classes: bool) -> Iterator[Array]:
    for part, _ in parts_of(block.matrix):
        if isinstance(part, Coded) and part.values is None:
            yield part.totals(values)
        elif not isinstance(part, Dense):
            # Where a value is negative, the two directions are swapped.
            x, other = to_sparse(part).T, values[:, [0] * values.shape[1] if classes else [0, 2, 1]]
            yield np.pad((x > 0) @ values + (x < 0) @ other, [(1, 0), (0, 0)])


def _is_separated(count: Array) -> NDArray[np.bool_]:
    return np.asarray((count[..., 0] > 0) & (count[..., 1:] == 0).any(axis=-1))


def _rows_to_pool(count: Array, separated: NDArray[np.bool_]) -> int:
    """The least `rare_levels` that pools the separated levels into one that is not, or 0."""
    sizes = np.unique(count[:, 0])
    for size in sizes[sizes >= count[separated, 0].max()][:-1].tolist():
        if not _is_separated(count[count[:, 0] <= size].sum(axis=0)):
            return int(size) + 1
    return 0
