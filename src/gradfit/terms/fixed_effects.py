"""Absorbed categories: the levels and rows that have no finite optimum."""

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

Mask = NDArray[np.bool_]

SAMPLE_ROWS = 50_000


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
    tallies = (np.array([p.totals(own) for own in values]) for p in categories_in(block, spans))
    return np.array([directions.min() < 0, directions.max() > 0], float), *tallies


def categories_in(block: Block, spans: Sequence[Positions]) -> list[Coded]:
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
    directions, (left, right) = escape_directions(cost, block), categories_in(block, spans)
    held = (np.flatnonzero(directions != way) for way in (1, -1))
    return tuple(Pairs.of(left.take(at), right.take(at), np.ones(len(at))) for at in held)
