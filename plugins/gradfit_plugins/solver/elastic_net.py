"""A quadratic loss under a ridge and a lasso is its own Newton model, so one step solves it."""

import math
from collections.abc import Callable

import numpy as np

from gradfit import Array, Point, Problem
from gradfit.numerics import norm, penalty_diagonal
from gradfit_plugins.solver.active_set import lasso_target
from gradfit_plugins.solver.proximal_step import SMALL_DENSE
from gradfit_plugins.solver.quadratic import WELL_CONDITIONED, QuadraticLoss
from gradfit_plugins.solver.space import TOLERANCE, with_diagonal
from gradfit_plugins.solver.wide_step import ScaledSpace


def elastic_net_step(
    problem: Problem, loss: QuadraticLoss, theta: Array, evaluate: Callable[[Array], Point]
) -> tuple[Point, Point] | None:
    """The points at θ and at the optimum, or None unless the gradient there proves it."""
    if len(theta) > SMALL_DENSE or problem.penalty.general:
        return None
    scale, hessian, least = problem.memo(_scaled_hessian, loss)
    ridge, whole = penalty_diagonal(problem, theta)
    if not (least * WELL_CONDITIONED**2 > loss.curvature and whole and ridge.min() >= 0):
        return None
    first, lasso = evaluate(theta), problem.penalty.absolute
    hessian, gradient = with_diagonal(hessian, ridge / scale**2), first.smooth_gradient / scale
    target = lasso_target(hessian, gradient, theta * scale, (0 if lasso is None else lasso) / scale)
    lowest = evaluate(target / scale)
    # The least eigenvalue bounds the distance to the optimum. Where every slope is 0, the loss's
    # own gradient gives the scale.
    size = norm(target[problem.design.intercept :])
    size = size or norm(lowest.smooth_gradient / scale) / loss.curvature
    return (first, lowest) if norm(lowest.gradient / scale) <= TOLERANCE * least * size else None


def _scaled_hessian(_: Problem, loss: QuadraticLoss) -> tuple[Array, Array, float]:
    """The columns' scales, the loss's Hessian in them, and its least eigenvalue."""
    space = ScaledSpace(loss.problem, np.sqrt(loss.gram.diagonal()))
    hessian = loss.curvature * loss.gram / space.scale / space.scale[:, None]
    usable = space.kept.all() and math.isfinite(hessian.sum())
    return space.scale, hessian, float(np.linalg.eigvalsh(hessian)[0]) if usable else 0.0
