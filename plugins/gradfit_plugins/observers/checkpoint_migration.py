"""Checkpoints of format 1, whose feature maps may have made other columns than they do now."""

import functools
from typing import Any

import attrs
import numpy as np

from gradfit import Array, Block, Feature, Matrix, Plugin, Problem, Rows, Snapshot
from gradfit.numerics import Dense, affine, affine_transposed, weighted_quantile, whiten
from gradfit_plugins.features.polynomial import Polynomial
from gradfit_plugins.features.splines import KNOT_SAMPLE_ROWS, Splines
from gradfit_plugins.features.standardize import Standardize

# Each feature map, with what it learnt.
Chain = list[tuple[Plugin, Any]]


def migrate(snapshot: Snapshot, problem: Problem, maps: list[Plugin]) -> Snapshot:
    """Convert θ to the current columns by least squares. The plugins' saved state is dropped."""
    if not any(isinstance(plugin.instance, Polynomial | Splines | Standardize) for plugin in maps):
        return snapshot
    design, saved = problem.design, snapshot.theta
    chain, old = _learn_as_before(problem, maps)
    if saved.shape != (design.intercept + old.width, *problem.shape[1:]):
        return snapshot  # which is then refused, unless it is in today's columns
    rows = attrs.evolve(problem.inputs, cells=max(old.cells, len(design.features)))

    def differs(block: Block) -> int:
        return not np.allclose(_mapped(chain, block.matrix).x, design(block.x), 1e-9, 1e-9)

    def xt_r(theta: Array, block: Block) -> Array:  # Xᵀ times the weighted residual
        now = design(block.matrix)
        gap = affine(_mapped(chain, block.matrix), saved) - affine(now, theta)
        return affine_transposed(now, block.weigh(gap), design.intercept)

    if saved.shape == problem.shape and not rows.sweep(differs):
        return snapshot
    theta, basis = np.zeros(problem.shape), whiten(problem).basis
    for _ in range(2):  # least squares, then one step of iterative refinement
        theta += basis @ (basis.T @ rows.sweep(functools.partial(xt_r, theta))) / rows.total_weight
    problem.note("The checkpoint's θ was converted to today's columns, and the rule starts afresh.")
    return attrs.evolve(snapshot, theta=theta, runs={})


def _learn_as_before(problem: Problem, maps: list[Plugin]) -> tuple[Chain, Rows]:
    """The maps as format 1 learnt them, each from all the columns, and the rows that they make."""
    chain, rows, features = Chain(), problem.inputs, tuple(problem.design.inputs)
    for plugin in maps:
        own = plugin.instance
        if isinstance(own, Polynomial):  # A column of two values had powers too.
            learnt: Any = list(own.terms([feature.category for feature in features]))
        else:  # Standardize centred every column, as it mostly does where there is no intercept.
            intercept = problem.design.intercept and not isinstance(own, Standardize)
            offered = {"rows": rows, "features": features, "intercept": intercept, "notes": []}
            learnt = plugin.call("learn_features", **offered)
        if getattr(type(own), "learn_features", None) is Standardize.learn_features:
            mean, spread = rows.moments
            learnt["mean"] = mean.tolist()
            learnt["spread"] = np.where(spread > 1e-15 * np.abs(mean), learnt["spread"], 0).tolist()
        if isinstance(own, Splines):  # Knots that tied were merged.
            sample, levels = rows.sample(KNOT_SAMPLE_ROWS), np.linspace(0, 1, own.knots + 2)[1:-1]
            for values, knots in zip(sample.x.T, learnt["knots"], strict=True):
                inner = weighted_quantile(values, sample.weight, levels)
                knots[:] = np.unique([knots[0], *inner, knots[-1]]).tolist() if knots else []
        chain.append((plugin, learnt))
        step = functools.partial(_mapped, chain[-1:])
        width = step(rows.sample(3).matrix).shape[1]
        rows, names = rows.mapped(step, width, width), [feature.name for feature in features]
        unnamed = features if width == len(features) else [f"f{j + 1}" for j in range(width)]
        named = plugin.call("name_features", unnamed, names=names, features=features, learnt=learnt)
        features = tuple(own if isinstance(own, Feature) else Feature(str(own)) for own in named)
    return chain, rows


def _mapped(chain: Chain, matrix: Matrix) -> Dense:
    x = matrix.toarray()
    for plugin, learnt in chain:
        made = plugin.call("map_features", x=x, matrix=Dense(x), learnt=learnt)
        x = made.toarray() if hasattr(made, "toarray") else np.asarray(made, np.float64)
    return Dense(x)
