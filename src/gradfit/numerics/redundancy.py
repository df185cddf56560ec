"""Centring that leaves a redundant column its coefficient of 0.

Centring b turns a·b into a·b − c·a. If a is redundant, as a group's indicator is beside its
members' effects, its 0 would then be reported as a multiple of the coefficient of a·b. So that
share is handed on to the columns that make a redundant.
"""

import attrs
import numpy as np

from gradfit.core.matrix import Array, Positions
from gradfit.core.problem import Problem
from gradfit.numerics.centring import Centring, centre_columns
from gradfit.numerics.scales import column_sizes
from gradfit.numerics.whitening import own_weight, whiten
from gradfit.numerics.wide import factorise, gram_product, is_wide

SAMPLE_ROWS = 2_000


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
    if wide := is_wide(working):
        kept = working.memo(factorise).kept
    else:  # a sample with no redundant column proves the same of all the rows
        sample = max(SAMPLE_ROWS, 10 * width)
        if working.rows.count > 2 * sample and whiten(working.on_sample(sample)).kept.all():
            return None
        kept = (whitening := working.memo(whiten)).kept
    if not len(rows := lower[~kept[lower]]):
        return None
    own = (np.arange(width)[:, None] == rows) * 1.0
    if wide:
        products = gram_product(working.rows, own_weight, own) / working.rows.total_weight
        made = working.memo(factorise).solve(products, 1e-13)
    else:
        made = whitening.basis @ whitening.root[:, rows]
    # The shares can be huge, so a column that takes part only by rounding must get none.
    terms = np.abs(made.T * column_sizes(working)).T
    changes = np.pad(own - made * (terms > 1e-9 * terms.max(axis=0)), [(0, size - width), (0, 0)])
    changes = centring.to_user(changes)
    return rows, changes @ np.linalg.pinv(changes[rows], 1e-300)
