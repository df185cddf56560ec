"""Centring that leaves a redundant column its coefficient of 0.

Centring b turns a·b into a·b − c·a. If a is redundant, as a group's indicator is beside its
members' effects, its 0 would then be reported as a multiple of the coefficient of a·b.
"""

import numpy as np

from gradfit.core.problem import Problem
from gradfit.numerics.centring import Centring, centre_columns, expansion
from gradfit.numerics.whitening import whiten
from gradfit.numerics.wide import factorise, is_wide

SAMPLE_ROWS = 2_000


def centre(problem: Problem, beyond: float = 0.0) -> Centring:
    """Centre the problem's dense columns, if it has an intercept to make up for it.

    Subtracting takes time on every pass, so it is skipped if no column's centre is more than
    half its typical deviation from 0, or `beyond` times that deviation. The inputs of powers and
    products are always centred, unless that would move a share onto a redundant column.
    """
    centring = centre_columns(problem, beyond)
    fixed = problem.memo(_fixed_inputs) if centring.problem.design.centre_inputs else ()
    return centre_columns(problem, beyond, fixed) if fixed else centring


def _fixed_inputs(problem: Problem) -> tuple[int, ...]:
    working = centre_columns(problem).problem
    if is_wide(working):
        kept = working.memo(factorise).kept
    else:  # a sample with no redundant column proves the same of all the rows
        size = max(SAMPLE_ROWS, 10 * working.layout.width)
        large = working.rows.count > 2 * size
        if large and whiten(working.on_sample(size)).kept.all():
            return ()
        kept = working.memo(whiten).kept
    middle = working.design.centre
    assert middle is not None

    def spills(at: int) -> bool:
        alone = middle * (np.arange(len(middle)) == at)
        rows, columns, values = expansion(problem.design, alone).others  # type: ignore[misc]
        return bool((~kept[rows] & kept[columns] & (values != 0)).any())

    reported = kept[: problem.layout.slopes.stop]
    return () if reported.all() else tuple(filter(spills, np.flatnonzero(middle).tolist()))
