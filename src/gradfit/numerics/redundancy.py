"""The null space that redundant columns give, and centring that keeps their coefficients at 0.

Centring b turns a·b into a·b − c·a. If a is redundant, as a group's indicator is beside its
members' effects, its 0 would then be reported as a multiple of the coefficient of a·b. So that
share is handed on to the columns that make a redundant.
"""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array, Positions, affine
from gradfit.core.problem import Problem
from gradfit.numerics.centring import Centring, centre_columns
from gradfit.numerics.noise import relative_noise
from gradfit.numerics.scales import column_sizes
from gradfit.numerics.whitening import own_weight, whiten
from gradfit.numerics.wide import factorise, gram_product, is_wide, narrower_blocks

SAMPLE_ROWS = 2_000
# A row whose z moves more than this along the null space is not estimable.
NOTICED = 1e-6


def cancelled(problem: Problem, changes: Array) -> Array:
    """Changes to redundant columns, with others added so that they move no row's z."""
    if not is_wide(problem):
        whitening = problem.memo(whiten)
        return np.asarray(changes - whitening.basis @ (whitening.root @ changes))
    rows = narrower_blocks(problem.rows, changes.shape[1])
    products = gram_product(rows, own_weight, changes) / problem.rows.total_weight
    return changes - problem.memo(factorise).solve(products, 1e-13)


def redundant_among(problem: Problem, suspects: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which of these rows of θ belong to columns that earlier ones explain."""
    if not column_sizes(problem)[suspects].any():
        return suspects
    return suspects & ~_kept(problem)


def _kept(problem: Problem) -> NDArray[np.bool_]:
    return problem.memo(factorise).kept if is_wide(problem) else problem.memo(whiten).kept


def null_space(problem: Problem, redundant: NDArray[np.bool_]) -> Array:
    """Two arbitrary null vectors, which stand for all the redundant columns, however many."""
    if not redundant.any():
        return np.empty((len(redundant), 0))
    size = column_sizes(problem)
    if problem.design.centre is not None:
        # A column that is constant but for rounding must not swamp the others once it is centred.
        uncentred = attrs.evolve(problem.design, centre=None, centre_inputs=False)
        size = np.maximum(size, 1e-8 * column_sizes(problem.with_design(uncentred)) * (size > 0))
    mixtures = 2 + np.sin(np.outer(np.arange(1, len(size) + 1), [1.0, 2**0.5]))
    changes = mixtures * (redundant / size.clip(1e-100))[:, None]
    if not size[redundant].any():
        return np.asarray(changes)
    # Rounding in the solution still moves the rows a little, which must stay far below `NOTICED`.
    changes = cancelled(problem, changes)
    most = problem.rows.sweep(functools.partial(_largest_move, changes), max)
    return np.asarray(changes / max(100 * most / NOTICED, 1.0))


def _largest_move(changes: Array, block: Block) -> float:
    return float(np.abs(affine(block.matrix, changes)).max())


def unidentified(moves: Array) -> Any:
    """Which rows' z would change by more than rounding, given their `moves` in the null space."""
    return np.abs(moves) @ np.ones(moves.shape[-1]) > NOTICED  # `any` is slow on short rows


def centre(problem: Problem, beyond: float = 0.0) -> Centring:
    """Centre the problem's dense columns, if it has an intercept to make up for it.

    Subtracting takes time on every pass, so it is skipped if no column's centre is more than
    half its typical deviation from 0, or `beyond` times that deviation. Powers are always centred.
    """
    centring = centre_columns(problem, beyond)
    if not centring.problem.design.centre_inputs or centring.problem is problem:
        return centring
    return attrs.evolve(centring, redundant=problem.memo(_redundant, problem.shape[0]))


def _redundant(problem: Problem, size: int) -> tuple[Positions, Array] | None:
    """See `Centring.redundant`, for a θ with this many rows."""
    centring = centre_columns(problem)
    working, lower, width = centring.problem, centring.lower_terms, problem.layout.width
    if not is_wide(working):  # a sample with no redundant column proves the same of all the rows
        sample = max(SAMPLE_ROWS, 10 * width)
        if working.rows.count > 2 * sample and whiten(working.on_sample(sample)).kept.all():
            return None
    if not len(rows := lower[~_kept(working)[lower]]):
        return None
    own = (np.arange(width)[:, None] == rows) * 1.0
    made = own - cancelled(working, own)
    # The shares can be huge, so a column that takes part only by rounding must get none.
    sizes = column_sizes(working)
    terms = np.abs(made.T * sizes).T
    rounding = relative_noise(sizes, working) @ (terms + own * sizes[:, None])
    real = terms > np.maximum(1e-9 * terms.max(axis=0), rounding)
    changes = np.pad(own - made * real, [(0, size - width), (0, 0)])
    changes = centring.to_user(changes)
    return rows, changes @ np.linalg.pinv(changes[rows], 1e-300)
