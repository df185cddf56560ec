"""The check of a cost."""

from collections.abc import Callable

import attrs
import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.values import Array
from gradfit.fitting import cost_checks
from gradfit.testing import harness
from gradfit.testing.harness import close, read_only, require

WIDTH = 1e-5


def check_cost(plugin: object, y: Array | None = None) -> None:
    """Its slope, curvature, link, deviance and likelihood must agree with its loss and its traits.

    It must also stay finite at extreme predictions, and reach an optimum.

    Args:
        y: Targets that suit it, if whole numbers above 0 (or two or three classes) do not.
    """
    with harness.checking(plugin, "cost") as hooks:
        y = read_only(_targets(Cost(plugin)) if y is None else y)
        x = np.random.default_rng(0).normal(size=(len(y), 2))
        result = harness.require_reusable(lambda seed: harness.run(x + seed, y, plugin))
        cost, problem = result.model.cost, result.problem
        wobble = np.random.default_rng(1).normal(size=(len(y), *problem.shape[1:]))
        z = read_only(result.model.linear(x) + wobble)
        _check_loss(cost, z, y)
        require(
            close(Cost(harness.reloaded(cost.plugin).instance)(z, y)[0], cost(z, y)[0]),
            "made again from its options, it must give the same loss",
        )
        unclaimed = cost.at(problem.cost.parameters)
        unclaimed.traits = attrs.evolve(cost.traits, smooth=None, tested=False)
        smooth = cost_checks.check_cost(attrs.evolve(problem, cost=unclaimed))
        require(smooth or not cost.traits.smooth, "it claims to be smooth, but its slope jumps")
        if "pointwise_curvature" in hooks:
            require(
                _is_derivative(cost.curvature(z, y, 1.0), lambda z: cost(z, y)[1], z),
                "pointwise_curvature must be the derivative of its slope",
            )
        _check_link(cost, z)
        _check_likelihood(cost, z, y)
        require(result.status == "converged", f"a fit ended {result.status!r}: {result.message}")


def _targets(cost: Cost) -> Array:
    kinds = {"binary": (0, 2), "classes": (0, 3), "number": (1, 9)}
    y = np.random.default_rng(2).integers(*kinds[cost.traits.target], harness.ROWS).astype(float)
    invalid = cost.plugin.call("invalid_targets", np.zeros(len(y), dtype=bool), y=y)
    require(np.shape(invalid) == y.shape, "invalid_targets must give one answer for each row")
    require(not np.any(invalid), "it refuses the sample targets, so pass some that it takes as y")
    return y


def _is_derivative(claimed: Array, of: Callable[[Array], Array], z: Array) -> bool:
    """A row may sit on a kink by chance, so matching the slope on either side will do."""
    nudges = WIDTH * (np.eye(z.shape[1]) if z.ndim == 2 else np.ones(1))
    right = np.zeros(claimed.shape, dtype=bool)
    for side in (-1, 1):
        slopes = [side * (4 * of(z + side * h) - of(z + 2 * side * h) - 3 * of(z)) for h in nudges]
        found = np.stack(slopes, axis=-1) / (2 * WIDTH)
        found = found if z.ndim == 2 else found[..., 0]
        if found.shape != claimed.shape:
            return False
        right |= np.abs(found - claimed) <= 1e-5 * (np.abs(found) + np.abs(found).mean())
    return bool(right.all())


def _check_loss(cost: Cost, z: Array, y: Array) -> None:
    loss, slope = cost(z, y)
    for rows in (slice(1), slice(3, 11), slice(None, None, -1)):
        part = cost(z[rows], y[rows])
        require(
            close(part[0], loss[rows]) and close(part[1], slope[rows]),
            "a row's loss and slope must not depend on the other rows of its block",
        )
    for size in (-500.0, 500.0):
        far = np.zeros(z.shape)
        far.reshape(len(z), -1)[:, 0] = size
        require(
            all(np.isfinite(part).all() for part in (*cost(far, y), cost.mean(far))),
            f"its loss, slope and prediction must stay finite at z = {size:g}",
        )
    if z.ndim == 2:
        require(close(cost(z + 1, y)[0], loss, 1e-9), "only differences between classes may matter")


def _check_link(cost: Cost, z: Array) -> None:
    mean = cost.mean(z)
    require(mean.shape == z.shape, "inverse_link must keep the shape of z")
    if "inverse_link" not in cost.plugin or cost.traits.target == "number":
        return
    require(((mean >= 0) & (mean <= 1)).all(), "inverse_link must give probabilities")
    if z.ndim == 2:
        require(close(mean.sum(axis=1), np.ones(len(z))), "a row's probabilities must add up to 1")
    else:
        require((cost.mean(z + 0.1) >= mean).all(), "the probability must rise with z")


def _check_likelihood(cost: Cost, z: Array, y: Array) -> None:
    plugin, slope = cost.plugin, cost(z, y)[1]
    if "pointwise_deviance" in plugin:

        def deviance(z: Array) -> Array:
            return np.asarray(plugin.call("pointwise_deviance", z=z, y=y))

        require(
            (deviance(z) >= -1e-12).all() and _is_derivative(2 * slope, deviance, z),
            "pointwise_deviance must be twice the loss in excess of a perfect prediction's",
        )
    dispersion = 1.0 if cost.traits.dispersion == "fixed" else 0.5
    if "pointwise_log_likelihood" in plugin:

        def likelihood(z: Array) -> Array:
            each = np.full(len(y), dispersion)
            return np.asarray(plugin.call("pointwise_log_likelihood", z=z, y=y, dispersion=each))

        require(
            _is_derivative(-slope / dispersion, likelihood, z),
            "pointwise_log_likelihood must fall by the loss divided by the dispersion",
        )
    if "pointwise_information" in plugin and z.ndim == 1:
        information, mean = plugin.call("pointwise_information", z=z), cost.mean(z)
        require(
            np.shape(information) == z.shape and np.all(information > 0),
            "pointwise_information must be above 0 for each row",
        )
        if cost.traits.target == "binary" and "inverse_link" in plugin:
            no, yes = (cost.curvature(z, np.full(len(z), label), 1.0) for label in (0.0, 1.0))
            require(
                close(information, no + mean * (yes - no), 1e-5),
                "pointwise_information must be the expected curvature",
            )
    if "target_quantile" in plugin:
        low, high = (
            plugin.call("target_quantile", z=z, dispersion=dispersion, probability=probability)
            for probability in (0.1, 0.9)
        )
        require(
            np.shape(low) == z.shape and np.all(low <= high) and np.any(low < high),
            "target_quantile must rise with the probability",
        )
