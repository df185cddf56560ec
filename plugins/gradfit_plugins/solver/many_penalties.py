"""The optima of one quadratic loss under many ridges and lassos, as cross-validation needs them."""

from collections.abc import Sequence

import attrs
import numpy as np

from gradfit import Centred, Plugin, Problem
from gradfit_plugins.solver.active_set import lasso_target
from gradfit_plugins.solver.quadratic import WELL_CONDITIONED, quadratic_loss


def quadratic_optima(
    problem: Problem, penalties: Sequence[Sequence[Plugin]]
) -> list[Centred] | None:
    """Each takes one Newton step from the last. None if any needs more care than that."""
    every = [plugin for plugins in penalties for plugin in plugins]
    if not every or not (found := quadratic_loss(attrs.evolve(problem, penalties=every))):
        return None
    centring, loss = found
    if not (loss.whitening.kept.all() and loss.whitening.condition <= WELL_CONDITIONED):
        return None
    problem = attrs.evolve(problem, known_spread=loss.spread)
    hessian, theta, optima = loss.curvature * loss.gram, np.zeros(problem.shape), []
    at_zero, ones = loss.gradient - hessian @ loss.origin, np.ones(problem.shape)
    for plugins in penalties:
        penalty = type(problem.penalty)(plugins, problem.layout, lambda: problem.spread)
        ridge = penalty.smooth(ones)[1]
        if penalty.general or ridge.min() < 0:
            return None
        whole = hessian + np.diag(ridge) if penalty.smooth_parts else hessian
        if penalty.absolute is None:
            theta = -np.asarray(np.linalg.solve(whole, at_zero), float)
        else:
            theta = lasso_target(whole, at_zero + whole @ theta, theta, penalty.absolute)
        # The step is exact only if the smooth penalty is a ridge, whose gradient is linear.
        if penalty.smooth_parts:
            pull = penalty.smooth(theta)[1]
            if not (np.abs(pull - ridge * theta) <= 1e-10 * np.abs(pull)).all():
                return None
        optima.append(Centred(centring.problem.design, theta))
    return optima
