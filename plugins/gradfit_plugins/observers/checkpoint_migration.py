"""Checkpoints of format 1 whose feature maps made other columns than they do now."""

import attrs
import numpy as np

from gradfit import Array, Problem, Snapshot
from gradfit_plugins.features.polynomial import Polynomial, two_valued
from gradfit_plugins.features.standardize import Standardize


def migrate(snapshot: Snapshot, problem: Problem) -> Snapshot:
    """The same fitted values, in today's columns. The plugins' memories do not carry over."""
    maps = [type(stage.plugin.instance) for stage in problem.design.stages if stage.plugin]
    theta = snapshot.theta
    if maps in ([Polynomial], [Polynomial, Standardize]) and theta.shape != problem.shape:
        theta = _without_powers_of_flags(theta, problem)
    if maps[-1:] == [Standardize] and problem.design.intercept and theta.shape == problem.shape:
        theta = _with_uncentred_levels(theta, problem)
    if theta is snapshot.theta:
        return snapshot
    problem.note("The checkpoint's θ was converted to today's columns, and the rule starts afresh.")
    return attrs.evolve(snapshot, theta=theta, runs={})


def _without_powers_of_flags(theta: Array, problem: Problem) -> Array:
    """A power of a column of 0 and 1 is that column, so their coefficients add."""
    design, first = problem.design, int(problem.design.intercept)
    polynomial, (mean, spread) = design.stages[0].plugin.instance, problem.inputs.moments
    flags = two_valued(
        problem.inputs, np.flatnonzero(np.isclose(spread**2, mean - mean**2)).tolist()
    )
    terms = list(polynomial.terms([feature.category for feature in design.inputs]))
    terms = [
        sorted([j for j in term if j not in flags] + list({*term} & {*flags})) for term in terms
    ]
    names = [feature.name for feature in polynomial.name_features(design.inputs, terms)]
    if len(theta) != first + len(names) or set(names) != set(design.names[first:]):
        return theta
    folded = np.zeros((problem.shape[0], *theta.shape[1:]))
    np.add.at(folded, [0] * first + [design.names.index(name, first) for name in names], theta)
    return folded


def _with_uncentred_levels(theta: Array, problem: Problem) -> Array:
    """Every standardised column was centred, so the intercept takes up the means that are left."""
    mean = problem.rows.moments.mean
    if not (left := np.where(np.abs(mean) > 1e-6, mean, 0.0)).any():
        return theta
    return np.concatenate([theta[:1] - left @ theta[1:], theta[1:]])
