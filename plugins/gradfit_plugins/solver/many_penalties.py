"""The optima of one quadratic loss under many ridges and lassos, as cross-validation needs them."""

import math

import numpy as np

from gradfit import Array, Centred, Problem
from gradfit_plugins.solver.active_set import lasso_target
from gradfit_plugins.solver.quadratic import WELL_CONDITIONED, quadratic_loss

# Each proximal gradient step must shrink the error to this share, or they take too long.
SLOWEST_RATE = 0.75


def quadratic_optima(problem: Problem, strengths: Array) -> list[Centred] | None:
    """See the hook `find_optima`. None if the Gram matrix alone would not be accurate."""
    if not (found := quadratic_loss(problem)):
        return None
    centring, loss = found
    if not (loss.whitening.kept.all() and loss.whitening.condition <= WELL_CONDITIONED):
        return None
    problem.known_spread = loss.spread
    hessian, penalty = loss.curvature * loss.gram, problem.penalty
    size, ones = np.sqrt(hessian.diagonal()), np.ones(problem.shape)
    thetas = _optima(
        hessian / size / size[:, None],
        (loss.gradient - hessian @ loss.origin) / size,
        strengths[:, :1] * (penalty.smooth(ones)[1] / size**2),
        strengths[:, 1:] * (0 * ones if penalty.absolute is None else penalty.absolute / size),
    )
    return [Centred(centring.problem.design, theta) for theta in thetas / size]


def _optima(hessian: Array, at_zero: Array, ridges: Array, lassos: Array) -> Array:
    """A θ for each row of penalty factors, given the loss's gradient at 0."""
    thetas = np.zeros(ridges.shape)
    least, most = np.linalg.eigvalsh(hessian)[[0, -1]]
    if (rate := max((most - least) / (most + least), 1e-3)) <= SLOWEST_RATE:
        # One product takes a step for every penalty, and the rate says how many are needed.
        step = 2 / (most + least)
        limits, shrinking = step * lassos, 1 / (1 + step * ridges)
        for _ in range(math.ceil(math.log(1e-14, rate))):
            thetas -= step * (thetas @ hessian + at_zero)
            thetas = (thetas - thetas.clip(-limits, limits)) * shrinking
        return thetas
    for at, (ridge, lasso) in enumerate(zip(ridges, lassos, strict=True)):
        whole, start = hessian + np.diag(ridge), thetas[at - 1]
        thetas[at] = lasso_target(whole, at_zero + whole @ start, start, lasso)
    return thetas
