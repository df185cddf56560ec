"""The eigenvalues of the objective's Hessian, which limit the learning rate and set the pace."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.curvature import (
    loss_hessian,
    loss_hessian_product,
    penalty_diagonal,
    penalty_hessian,
)
from gradfit.numerics.scales import norm, scales_at
from gradfit.numerics.wide import is_wide


def curvatures(problem: Problem, theta: Array, among: NDArray[np.bool_] | None = None) -> Array:
    """The eigenvalues, in rising order, of the Hessian at θ or of its part `among` some axes.

    For a wide model they are only 0, as a bound on the smallest, and the largest.
    """
    width = scales_at(problem, theta).width
    if is_wide(problem):
        product, rows = loss_hessian_product(problem, theta, width), problem.layout.width
        ridge = penalty_diagonal(problem, theta)[0][:rows]
        chosen = True if among is None else among[: ridge.size]

        def times(flat: Array) -> Array:
            move = (flat * chosen).reshape(ridge.shape)
            return (product(move) + ridge * move).ravel() * chosen

        return np.array([0.0, largest_eigenvalue(times, ridge.size)])
    hessian = loss_hessian(problem, theta, width)
    if problem.penalties:
        hessian += penalty_hessian(problem, theta)
    if among is not None:
        hessian = hessian[among][:, among]
    finite = np.isfinite(hessian).all()
    return np.asarray(np.linalg.eigvalsh(hessian) if finite else [np.inf], dtype=np.float64)


def stable_limit(problem: Problem, optimum: Callable[[], Array | None]) -> float | None:
    """The learning rate above which the problem's rule is unstable at the optimum, if any.

    `optimum` gives that θ, or None if it is unknown. It is called only if the limit depends on it.
    """
    stability, penalty = problem.rule_traits.stability, problem.penalty
    if stability is None or not problem.smooth or penalty.general:
        return None
    constant = problem.cost.traits.quadratic and penalty.smooth_only
    if (theta := np.zeros(problem.shape) if constant else optimum()) is None:
        return None
    # A coefficient that a lasso keeps at 0 cannot become unstable.
    moving = None if penalty.absolute is None else ~((penalty.absolute > 0) & (theta == 0)).ravel()
    largest = float(curvatures(problem, theta, moving).max(initial=0))
    return stability / largest if 0 < largest < np.inf else None


def largest_eigenvalue(times: Callable[[Array], Array], size: int) -> float:
    """By the power method, to a percent or so."""
    vector, value = np.random.default_rng(0).normal(size=size) + 1, 0.0
    for count in range(200):
        before, vector = value, times(vector / norm(vector))
        if not (value := norm(vector)) or (count > 10 and abs(value - before) <= 1e-4 * value):
            break
    return value
