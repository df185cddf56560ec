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
    """For each absorbed category, the levels whose rows' losses all fall as z → ∞, or all as −∞.

    Also returns whether both directions occur. If not, dropping these levels exposes no others.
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
    """Groups of two absorbed categories' levels, such that rows between groups are separated.

    Raising a group's levels of one category and lowering those of the other moves only such rows.
    Each row is an edge that forbids one direction or both, so the levels on a cycle form one group.
    """
    spans = spans_of(dataset.encoding.inputs)
    absorbed = range(-len(dataset.encoding.absorbed), 0)
    for first, second in itertools.combinations(() if cost.traits.quadratic else absorbed, 2):
        edges = functools.partial(_edges, cost, (spans[first], spans[second]))
        # No level is unbounded alone, so it suffices that a sample connects one category's levels.
        if rows.count > 4 * SAMPLE_ROWS:
            left, right, _ = _strong_components(*edges(rows.sample(SAMPLE_ROWS)))
            if not (np.ptp(left) and np.ptp(right)):
                continue
        left, right, crossed = _strong_components(*rows.sweep(edges))
        if crossed:
            yield {first: left, second: right}


def _strong_components(forth: Pairs, back: Pairs) -> tuple[Positions, Positions, bool]:
    """Each category's levels by strongly connected component, and whether an edge joins two."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    ahead, behind = forth.with_baselines(), back.with_baselines()
    graph = sparse.block_array([[None, ahead], [behind.T, None]], format="coo")
    groups, size = connected_components(graph, connection="strong")[1], ahead.shape[0]
    return groups[:size], groups[size:], bool((groups[graph.row] != groups[graph.col]).any())


def _edges(cost: Cost, spans: Sequence[Positions], block: Block) -> tuple[Pairs, ...]:
    directions, (left, right) = escape_directions(cost, block), categories_in(block, spans)
    held = (np.flatnonzero(directions != way) for way in (1, -1))
    return tuple(Pairs.of(left.take(at), right.take(at), np.ones(len(at))) for at in held)
