"""The optima of one quadratic loss under many ridges and lassos, as cross-validation needs them."""

import math

import attrs
import numpy as np

from gradfit import Array, Centred, Problem, Rows
from gradfit.numerics import gram_of
from gradfit_plugins.solver.active_set import lasso_target
from gradfit_plugins.solver.many_ridges import through_columns, through_rows
from gradfit_plugins.solver.quadratic import WELL_CONDITIONED, quadratic_loss
from gradfit_plugins.solver.wide_step import ScaledSpace

# Each proximal gradient step must shrink the error to this share, or they take too long.
SLOWEST_RATE = 0.75


def quadratic_optima(
    problem: Problem, strengths: Array, left_out: Rows | None
) -> list[Centred] | None:
    """See the hook `find_optima`. None if the Gram matrix alone would not be accurate."""
    only_ridge = not strengths[:, 1].any()
    if not (found := quadratic_loss(problem)):
        return through_rows(problem, strengths[:, 0]) if only_ridge and not left_out else None
    centring, loss = found
    hessian, ones = loss.curvature * loss.gram, np.ones(problem.shape)
    at_zero, whole = loss.gradient - hessian @ loss.origin, hessian.diagonal()
    if left_out:  # the sums over all the rows are made once, and serve every fold
        part = attrs.evolve(centring.problem, inputs=left_out, penalties=())
        own = gram_of(part.rows, problem.design.intercept)
        share = left_out.total_weight / problem.inputs.total_weight
        hessian = (hessian - loss.curvature * own / problem.inputs.total_weight) / (1 - share)
        at_zero = (at_zero - share * part.evaluate(0 * ones).gradient) / (1 - share)
        loss = attrs.evolve(loss, gram=hessian / loss.curvature)
        # Where the left-out rows hold nearly all of a column's sum of squares, downdating cancels.
        if loss.spread is None or not (hessian.diagonal() * (1 - share) > whole / 100).all():
            return None
    size = np.sqrt(hessian.diagonal())
    if not (math.isfinite(hessian.sum()) and ScaledSpace(centring.problem, size).kept.all()):
        return None
    hessian = hessian / size / size[:, None]
    penalty = attrs.evolve(problem, known_spread=loss.spread).penalty
    ridge, lasso = penalty.smooth(ones)[1] / size**2, penalty.absolute
    thetas = None
    if only_ridge and (ridge[problem.design.intercept :] > 0).all():
        thetas = through_columns(hessian, at_zero / size, ridge, strengths[:, 0])
    if thetas is None:
        lassos = strengths[:, 1:] * (0 if lasso is None else lasso) / size
        thetas = _optima(hessian, at_zero / size, strengths[:, :1] * ridge, lassos)
    return None if thetas is None else [Centred(centring.problem.design, t) for t in thetas / size]


def _optima(hessian: Array, at_zero: Array, ridges: Array, lassos: Array) -> Array | None:
    """A θ for each row of penalty factors, if the Hessian is well conditioned."""
    least, most = np.linalg.eigvalsh(hessian)[[0, -1]]
    if not least * WELL_CONDITIONED**2 > 1:
        return None
    thetas = np.zeros(ridges.shape)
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
