"""The scores of a fit on its own rows: those of any prediction, then deviance and likelihood."""

import functools
import math

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.matrix import Matrix
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.inference.covariance import Uncertainty
from gradfit.inference.fitted import Fitted
from gradfit.inference.scores import Scores, finite, predicts_target, tally
from gradfit.numerics import Dense, loss_hessian, scales_at, search_line

MAX_NULL_STEPS = 50


def goodness_of_fit(fitted: Fitted, uncertainty: Uncertainty | None) -> Scores:
    """Scores that count coefficients are given only where standard errors are valid."""
    problem, theta = fitted.problem, fitted.theta
    rows, cost = problem.rows, problem.cost
    total = tally(rows, cost, theta, predicts_target(problem.inputs, cost))
    scores = total.scores
    if "pointwise_deviance" in cost.plugin:
        del scores["mean_loss"]
        deviance = rows.sweep(functools.partial(_deviance, cost, theta))
        null = _null_deviance(fitted)
        scores |= {"deviance": deviance, "null_deviance": null}
        if null > 0 and (total.scatter or not problem.design.intercept):
            explained = "r_squared" if cost.traits.quadratic else "deviance_explained"
            scores[explained] = 1 - deviance / null
    if uncertainty and cost.traits.quadratic and cost.traits.dispersion == "estimated":
        scores = _least_squares_scores(fitted, uncertainty, scores)
    if uncertainty and (likelihood := _log_likelihood(fitted, uncertainty)) is not None:
        count = int(uncertainty.estimated.sum())
        scores |= {"log_likelihood": likelihood, "aic": 2 * count - 2 * likelihood}
    return finite(scores)


def _least_squares_scores(fitted: Fitted, uncertainty: Uncertainty, scores: Scores) -> Scores:
    leading = {}
    if (r_squared := scores.get("r_squared")) is not None:
        ratio = (fitted.observations - fitted.problem.design.intercept) / uncertainty.freedom
        leading = {"r_squared": r_squared, "adjusted_r_squared": 1 - (1 - r_squared) * ratio}
    leading["residual_sd"] = residual_sd(fitted, uncertainty)
    return leading | {key: value for key, value in scores.items() if key not in ("rmse", "mae")}


def residual_sd(fitted: Fitted, uncertainty: Uncertainty) -> float:
    """Under a quadratic cost, the standard deviation of a row of weight 1."""
    problem = fitted.problem
    y = problem.inputs.sample(1).y[:1]
    curvature = problem.cost.curvature(y.copy(), y, 1e5 * (abs(float(y[0])) or 1.0))
    return math.sqrt(uncertainty.pearson / curvature[0])


def _deviance(cost: Cost, theta: Array, block: Block) -> float:
    each = cost.plugin.call("pointwise_deviance", z=linear(block, theta), y=block.y)
    return float(block.total(each))


def _null_deviance(fitted: Fitted) -> float:
    """The deviance with the offset and the best intercept alone."""
    problem = fitted.problem
    design = Design((), (), (), problem.design.intercept)
    inputs = problem.inputs.mapped(_no_columns, 0)
    null = attrs.evolve(problem, inputs=inputs, design=design, penalties=())
    theta = fitted.theta[: design.intercept]
    if design.intercept:
        theta = _best_intercept(null, theta)
    return inputs.sweep(functools.partial(_deviance, problem.cost, theta))


def _no_columns(matrix: Matrix) -> Matrix:
    return Dense(np.empty((matrix.shape[0], 0)))


def _best_intercept(null: Problem, start: Array) -> Array:
    point, reach = null.evaluate(start), scales_at(null, start).width
    for _ in range(MAX_NULL_STEPS):
        hessian = loss_hessian(null, point.theta, reach)
        solved = np.linalg.lstsq(hessian, -point.gradient.ravel(), rcond=1e-12)[0]
        step = np.asarray(solved, dtype=np.float64).reshape(start.shape)
        if np.abs(step).max() <= 1e-4 * reach:
            return np.asarray(point.theta + step)
        with np.errstate(all="ignore"):
            lower = search_line(null.evaluate, point, step)
        if lower is None:
            break
        point = lower
    return point.theta


def _log_likelihood(fitted: Fitted, uncertainty: Uncertainty) -> float | None:
    cost, dispersion = fitted.problem.cost, uncertainty.pearson
    if "pointwise_log_likelihood" not in cost.plugin or cost.traits.dispersion is None:
        return None
    if cost.traits.dispersion == "fixed":
        if fitted.relative_weights or fitted.proportions:
            return None
        dispersion = 1.0
    elif cost.traits.quadratic:  # here the most likely dispersion is known exactly
        dispersion *= uncertainty.freedom / fitted.observations
    if not dispersion:
        return None
    counted = fitted.result.dataset.counted
    kernel = functools.partial(_block_likelihood, cost, fitted.theta, dispersion, counted)
    return fitted.problem.rows.sweep(kernel)


def _block_likelihood(
    cost: Cost, theta: Array, dispersion: float, counted: bool, block: Block
) -> float:
    own = np.full(len(block.y), dispersion)
    if block.weight is not None and not counted:
        own /= block.weight
    z = linear(block, theta)
    each = cost.plugin.call("pointwise_log_likelihood", z=z, y=block.y, dispersion=own)
    return float(block.total(each) if counted else each.sum())
