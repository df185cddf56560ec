"""Absorbed categories: the levels that have no finite optimum, and the bias of short ones."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Positions
from gradfit.core.rows import Rows
from gradfit.numerics import Coded, escape_directions
from gradfit.numerics.pairs import Pairs
from gradfit.terms.dataset import Dataset
from gradfit.terms.model_matrix import codes_of, spans_of
from gradfit.terms.options import spelt

Mask = NDArray[np.bool_]

# With fewer rows a level, simulated logistic slopes come out more than a tenth too large.
MIN_ROWS_A_LEVEL = 12
# A slope that rests on fewer levels is too noisy for that bias to matter.
MANY_LEVELS = 30
SAMPLE_ROWS, INPUTS_A_PASS = 50_000, 16


def unbounded_levels(dataset: Dataset, rows: Rows, cost: Cost) -> tuple[list[Mask], bool]:
    """For each absorbed category, the levels whose rows all gain as z runs off the same way.

    After them comes whether rows run off both ways. If not, leaving these out makes no more.
    """
    if cost.traits.target == "classes":
        raise InputError(
            f"{cost.plugin.name} has a linear prediction for each class, and only a cost with one "
            "can absorb effects. Fit those columns as ordinary categories."
        )
    if cost.traits.quadratic:
        return [], False
    spans = spans_of(dataset.encoding.inputs)[-len(dataset.encoding.absorbed) :]
    ways, *tallies = rows.sweep(functools.partial(_tally_directions, cost, spans))
    return [(np.abs(total) == count) & (count > 0) for count, total in tallies], bool(ways.all())


def _tally_directions(cost: Cost, spans: Sequence[Positions], block: Block) -> tuple[Array, ...]:
    values = np.ones(len(block.y)), (directions := escape_directions(cost, block))
    tallies = (np.array([p.totals(own) for own in values]) for p in _categories(block, spans))
    return np.array([directions.min() < 0, directions.max() > 0], float), *tallies


def _categories(block: Block, spans: Sequence[Positions]) -> list[Coded]:
    return [Coded(codes_of(block.matrix, span), len(span)) for span in spans]


def separated_groups(dataset: Dataset, rows: Rows, cost: Cost) -> Iterator[dict[int, Positions]]:
    """Groups of two absorbed categories' levels, such that the rows between groups can run off.

    Raising a group's levels of one category and lowering those of the other moves only such rows.
    Each row is a link that forbids one way or both, and a cycle of links holds its levels together.
    """
    spans = spans_of(dataset.encoding.inputs)
    absorbed = range(-len(dataset.encoding.absorbed), 0)
    for first, second in itertools.combinations(() if cost.traits.quadratic else absorbed, 2):
        links = functools.partial(_links, cost, (spans[first], spans[second]))
        # No level runs off alone, so it is enough that a sample joins all of one category's.
        if rows.count > 4 * SAMPLE_ROWS:
            left, right, _ = _cycles(*links(rows.sample(SAMPLE_ROWS)))
            if not (np.ptp(left) and np.ptp(right)):
                continue
        left, right, crossed = _cycles(*rows.sweep(links))
        if crossed:
            yield {first: left, second: right}


def _cycles(forth: Pairs, back: Pairs) -> tuple[Positions, Positions, bool]:
    """Each category's groups of levels that cycles join, and whether a link lies between two."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    ahead, behind = forth.with_baselines(), back.with_baselines()
    graph = sparse.block_array([[None, ahead], [behind.T, None]], format="coo")
    groups, size = connected_components(graph, connection="strong")[1], ahead.shape[0]
    return groups[:size], groups[size:], bool((groups[graph.row] != groups[graph.col]).any())


def _links(cost: Cost, spans: Sequence[Positions], block: Block) -> tuple[Pairs, ...]:
    directions, (left, right) = escape_directions(cost, block), _categories(block, spans)
    held = (np.flatnonzero(directions != way) for way in (1, -1))
    return tuple(Pairs.of(left.take(at), right.take(at), np.ones(len(at))) for at in held)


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
    return tuple(part.totals(repeats) for part in _categories(block, spans))


def _ranges(span: Positions, inputs: Sequence[Positions], block: Block) -> Array:
    """Each input's `extremes` by level. A category's are those of its codes."""
    [levels] = _categories(block, [span])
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
