"""Refusing absorbed levels with so few rows that they bias the slopes."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Positions
from gradfit.core.rows import Rows
from gradfit.terms.dataset import Dataset
from gradfit.terms.fixed_effects import categories_in
from gradfit.terms.model_matrix import spans_of
from gradfit.terms.options import spelt

# With fewer rows a level, simulated logistic slopes come out more than a tenth too large.
MIN_ROWS_A_LEVEL = 12
# A slope that rests on fewer levels is too noisy for that bias to matter.
MANY_LEVELS = 30
INPUTS_A_PASS = 16


def require_enough_rows(dataset: Dataset, rows: Rows, cost: Cost, from_file: bool) -> None:
    """The noise in effects that rest on few rows biases the slopes of most costs."""
    if cost.traits.quadratic or _is_unbiased(cost, rows.sample(255)):
        return
    for which, each in _rows_a_level(dataset, rows):
        if each < MIN_ROWS_A_LEVEL:
            raise InputError(
                f"{which} have {int(each * 10) / 10:g} rows each on average. Under "
                f"{cost.plugin.name}, fewer than {MIN_ROWS_A_LEVEL} bias the slopes: at two rows a "
                "level, a logistic slope doubles. Use the squared_error or poisson cost, which "
                "have no such bias, or absorb a coarser column. To fit it all the same, give "
                f"{spelt(from_file, 'few_rows', 'allow')}."
            )


def _rows_a_level(dataset: Dataset, rows: Rows) -> Iterator[tuple[str, float]]:
    """The mean size of all the levels, and then of those on which each input's slope rests."""
    inputs, absorbed = dataset.encoding.inputs, dataset.encoding.absorbed
    spans, own = spans_of(inputs), len(inputs) - len(absorbed)
    sizes = rows.sweep(functools.partial(_level_sizes, dataset.counted, spans[own:]))
    widest = max(absorbed, key=lambda column: column.width)
    each = sizes[0].sum() / (1 + sum(column.width for column in absorbed))
    yield f"The absorbed levels, such as those of {widest.name!r},", each
    for column, span, size in zip(absorbed, spans[own:], sizes, strict=True):
        if np.count_nonzero(size < MIN_ROWS_A_LEVEL) < MANY_LEVELS:
            continue
        for start in range(0, own, INPUTS_A_PASS):
            kernel = functools.partial(_ranges, span, spans[:own][start:][:INPUTS_A_PASS])
            ranges: Array = rows.sweep(kernel, np.maximum)
            for at, (high, negated_low) in enumerate(ranges, start):
                if (varies := high > -negated_low).sum() >= MANY_LEVELS:
                    which = f"The levels of {column.name!r} within which {inputs[at].name!r} varies"
                    yield which, size[varies].mean()


def _level_sizes(counted: bool, spans: Sequence[Positions], block: Block) -> tuple[Array, ...]:
    repeats = block.weight if counted else block.side.get("trials")
    repeats = np.ones(len(block.y)) if repeats is None else repeats
    return tuple(part.totals(repeats) for part in categories_in(block, spans))


def _ranges(span: Positions, inputs: Sequence[Positions], block: Block) -> Array:
    """Each input's `extremes` by level. A category's are those of its codes."""
    [levels] = categories_in(block, [span])
    values = (block.matrix.columns(at).matvec(np.arange(1.0, len(at) + 1)) for at in inputs)
    return np.array(list(map(levels.extremes, values)))


def _is_unbiased(cost: Cost, block: Block) -> bool:
    """Whether its slope is a multiple of z − y or of exp(z) − y, whatever it is called."""
    if cost.parameters or "retune_cost" in cost.plugin:  # a scale or a shape would be biased
        return False
    near, far = np.array([-3.0, -0.5, 2.5, 20.0]), np.array([-1e9, -0.5, 2.5, 1e9])

    def is_multiple(places: Array, means: Array) -> bool:
        slopes = [cost(np.full(len(block.y), z), block.y, block.side)[1] for z in places]
        ratios = np.array(slopes) / (means[:, None] - block.y)
        steady = np.ptp(ratios, axis=0) < 1e-9 * np.abs(ratios[0])
        return bool((steady | np.isin(block.y, means)).all())

    with np.errstate(all="ignore"):
        return is_multiple(far, far) or is_multiple(near, np.exp(near))
