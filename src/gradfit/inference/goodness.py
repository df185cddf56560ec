"""The scores of a fit on its own rows: those of any prediction, then deviance and likelihood."""

import functools

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.matrix import affine
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.inference.covariance import Covariance
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import SAMPLE_ROWS, Fitted, no_columns, refit, row_counts
from gradfit.inference.scores import Scores, finite, with_areas
from gradfit.numerics import Dense, factorise, is_wide, whiten
from gradfit.terms.statistics import Tally


def goodness_of_fit(fitted: Fitted, covariance: Covariance | None) -> Scores:
    """Scores that use the number of coefficients are given only if standard errors are valid."""
    problem, cost = fitted.problem, fitted.cost
    scores = with_areas(problem.rows, cost, [fitted.coefficients], [fitted.totals])[0].scores
    constant = has_constant(problem)
    if "deviance" in scores:
        del scores["mean_loss"], scores["mean_deviance"]
        scores["null_deviance"] = null = _null_deviance(fitted, constant)
        if null > 0 and (fitted.totals.scatter or not constant):
            explained = "r_squared" if cost.traits.quadratic else "deviance_explained"
            scores[explained] = 1 - scores["deviance"] / null
    if covariance and covariance.residual_sd is not None and fitted.least_squares:
        leading = {}
        if (r_squared := scores.get("r_squared")) is not None:
            ratio = (fitted.observations - constant) / (
                fitted.observations - covariance.information.rank
            )
            leading = {"r_squared": r_squared, "adjusted_r_squared": 1 - (1 - r_squared) * ratio}
        leading["residual_sd"] = covariance.residual_sd
        scores = leading | {k: value for k, value in scores.items() if k not in ("rmse", "mae")}
    if covariance and (likelihood := log_likelihood(covariance)) is not None:
        aic = 2 * parameter_count(covariance) - 2 * likelihood
        scores |= {"log_likelihood": likelihood, "aic": aic}
    return finite(scores)


def parameter_count(covariance: Covariance) -> int:
    """The coefficients, the cost's parameters and the options that it tuned, but no dispersion."""
    tuned = covariance.fitted.cost.retuned
    return covariance.information.rank + sum(np.size(tuned[key]) for key in tuned if key != "memo")


def has_constant(problem: Problem) -> bool:
    """Whether there is an intercept or the columns span one, as a full set of indicators does."""
    if problem.design.intercept:
        return True
    means = problem.rows.moments.mean
    if not is_wide(problem):
        basis = whiten(problem).basis
        theta = basis @ (basis.T @ means)
    elif problem.penalties:  # there may be more columns than rows, and those span any vector
        return False
    else:
        theta = factorise(problem).solve(means)
    miss = problem.rows.sweep(lambda block: block.total((affine(block.matrix, theta) - 1) ** 2))
    return bool(miss < 1e-14 * problem.rows.total_weight)


def _is_normal(fitted: Fitted) -> bool:
    """Whether the deviance is the sum of the squared residuals."""
    sums = fitted.totals.sums
    return fitted.least_squares and sums.get("squared", np.nan) == sums.get("deviance")


def _null_deviance(fitted: Fitted, constant: bool) -> float:
    """The deviance with the offset alone, and the best intercept if the model has a `constant`."""
    problem, cost = fitted.problem, fitted.cost
    if constant and _is_normal(fitted) and not fitted.fit.dataset.encoding.shift:
        return fitted.totals.scatter  # the best constant is the mean
    rows, theta = _targets(problem), np.zeros((0, *fitted.theta.shape[1:]))
    if constant:
        problem = attrs.evolve(problem, inputs=rows)
        # Cuts stand in for the intercept. Any other parameter, such as a shape, is held.
        if all(parameter.kind != "cuts" for parameter in problem.parameters.values()):
            problem = attrs.evolve(problem, cost=cost, parameters={})
        null = refit(problem, fitted.fit.dataset, np.zeros(0, np.intp), intercept=True)
        own, theta = null.problem.split(null.state.theta)
        cost = cost.at(own.parameters)
    deviance = functools.partial(cost.call, "pointwise_deviance")
    return float(rows.sweep(lambda b: b.total(deviance(side=b.side, z=linear(b, theta), y=b.y))))


def _targets(problem: Problem) -> Rows:
    """The rows without features. If targets mostly repeat, as counts do, equal ones are merged."""
    rows, sample = problem.inputs, problem.inputs.sample(SAMPLE_ROWS)
    repeats = rows.count > SAMPLE_ROWS > 8 * len(np.unique(sample.y))
    if not repeats or sample.offset is not None or problem.cost.traits.side_columns:
        return rows.mapped(no_columns, 0)
    y, weight, _ = rows.sweep(lambda block: Tally.of(block.y, block.weight, None), Tally.plus)
    return Rows.of(Block(Dense(np.empty((len(y), 0))), y, weight, None, range(len(y))))


def log_likelihood(covariance: Covariance) -> float | None:
    fitted, cost, dispersion = covariance.fitted, covariance.fitted.cost, covariance.pearson
    if "pointwise_log_likelihood" not in cost.plugin or cost.traits.dispersion is None:
        return None
    if cost.traits.dispersion == "fixed":
        if fitted.weighted or fitted.fractions or fitted.rates:
            return None
        dispersion = 1.0
    elif cost.traits.quadratic:  # the maximum-likelihood dispersion has a closed form
        dispersion *= 1 - covariance.information.rank / fitted.observations
    if not dispersion:
        return None
    if _is_normal(fitted) and not (
        fitted.problem.inputs.source.weighted or cost.traits.side_columns
    ):
        # One row with the mean squared residual then stands for them all.
        z, y, own = np.array(
            [[np.sqrt(fitted.totals.sums["squared"] / fitted.observations)], [0.0], [dispersion]]
        )
        each = cost.call("pointwise_log_likelihood", z=z, y=y, dispersion=own)
        return float(each[0] * fitted.observations)
    kernel = functools.partial(_block_likelihood, covariance.information.derivatives, dispersion)
    return fitted.problem.rows.sweep(kernel)


def _block_likelihood(derivatives: Derivatives, dispersion: float, block: Block) -> float:
    cost, theta, counted = derivatives.cost, derivatives.theta, derivatives.counted
    y, counts = block.y, row_counts(block, counted)
    trials = block.side.get("trials") if cost.traits.target == "binary" else None
    own = np.full(len(y), dispersion)
    if block.weight is not None and trials is None:
        own /= block.weight if counts is None else block.weight / counts
    offered = {"z": linear(block, theta), "y": y, "dispersion": own}
    each = cost.call("pointwise_log_likelihood", side=block.side, **offered)
    if trials is not None:  # the hook is for one trial, so add the log binomial coefficient
        from scipy.special import gammaln

        orders = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
        each = trials * each + orders
    return float(each.sum() if counts is None else counts @ each)
