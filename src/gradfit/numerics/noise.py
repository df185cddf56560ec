"""How much of each column may be rounding error, which decides whether it is redundant."""

import attrs
import numpy as np

from gradfit.core.matrix import Array, Matrix, Positions
from gradfit.core.problem import Problem
from gradfit.numerics.centring import expansion_terms
from gradfit.numerics.curvature import arbitrary_point
from gradfit.numerics.dense import Dense
from gradfit.numerics.matrices import parts_of, stack
from gradfit.numerics.scales import column_sizes

# A column is redundant if its residual could be rounding: from the factorisation, relative to
# the centred values, or from storing the data, relative to the values as given.
FACTORING_NOISE, DATA_NOISE = 2e-13, 4e-15
# The rounding of float32, and the most of a centred column that is ever put down to rounding.
SINGLE_NOISE, MOST_NOISE = 6e-8, 1e-6
PROBED_ROWS = 63


def relative_noise(size: Array, problem: Problem, probe: bool = True) -> Array:
    """As a share of each column's root mean square, `size`. To `probe` the maps takes a while."""
    design, noise, size = problem.design, np.zeros(len(size)), np.where(size > 0, size, 1.0)
    if design.centre is not None and not design.centre_inputs:
        noise[1:] = DATA_NOISE * np.abs(design.centre) * size[0] / size[1:]
    elif design.centre is not None:
        lower, feature, factor = expansion_terms(problem)
        # A feature with one lower term is linear in a centred input. A power or a product of
        # several inherits the worst noise of its linear terms.
        linear = np.bincount(feature)[feature] == 1
        noise[feature[linear]] = (DATA_NOISE * np.abs(factor) * size[lower] / size[feature])[linear]
        np.maximum.at(noise, feature[~linear], noise[lower[~linear]])
    if probe and design.stages and design.intercept:
        noise[1:] = np.maximum(noise[1:], problem.memo(_from_inputs) * size[0] / size[1:])
    return FACTORING_NOISE + noise


@np.errstate(all="ignore")
def _from_inputs(problem: Problem) -> Array:
    """How far the inputs' rounding moves each dense feature, since a map may hide their size."""
    design, inputs = problem.design, problem.inputs.sample(PROBED_ROWS).matrix
    last = attrs.evolve(design, stages=design.stages[-1:])

    def features(share: float) -> list[tuple[Array, Positions]]:
        matrix = inputs
        for stage in design.stages[:-1]:  # what one map rounds, the next may magnify
            matrix = stage(_perturbed(matrix, share))
        made = parts_of(last(_perturbed(matrix, share)))
        return [(part.x, at) for part, at in made if isinstance(part, Dense)]

    noise = np.zeros(len(design.features))
    try:
        made = [features(share) for share in (0, DATA_NOISE, 16 * DATA_NOISE)]
    except Exception:  # a map that looks values up may know only those in the data
        return noise
    for (x, at), (near, _), (far, _) in zip(*made, strict=True):
        # A jump, as in I(x == 1), does not grow with the move, and is no rounding.
        change = np.where(np.abs(far - x) > 8 * np.abs(near - x), near - x, 0.0)
        noise[at] = np.hypot.reduce(np.abs(change)) / np.sqrt(len(x))
    return noise


def _perturbed(matrix: Matrix, share: float) -> Matrix:
    """Whole numbers lost no digits on the way here, so only a map's own arithmetic rounds them."""

    def moved(x: Array) -> Dense:
        shares = np.where((x % 1).any(axis=0), share, share / 8)
        return Dense(x * (1 + shares * np.sin(1e3 * arbitrary_point(x.shape))))

    parts, positions = zip(*parts_of(matrix), strict=True)
    return stack([moved(part.x) if isinstance(part, Dense) else part for part in parts], positions)


def column_rounding(problem: Problem) -> Array:
    """How much of each column may be rounding, in its own units.

    Whole numbers, such as years and their powers, are exact. Others may have been stored as
    float32, or written with as few digits.
    """
    design, size = problem.design, column_sizes(problem)
    rounding, stored = relative_noise(size, problem) * size, np.full(len(size), np.inf)
    if not design.centre_inputs:
        stored = size if design.centre is None else np.hypot(size, np.append(0.0, design.centre))
    for part, at in parts_of(problem.rows.sample(255).matrix):
        if isinstance(part, Dense):
            inexact = at[(part.x * 256 % 1).any(axis=0)] + design.intercept
            rounding[inexact] += np.minimum(SINGLE_NOISE * stored, MOST_NOISE * size)[inexact]
    return rounding
