"""The check of a cost."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gradfit.core.cost import Cost, Side
from gradfit.core.values import Array
from gradfit.fitting import cost_checks
from gradfit.testing import harness
from gradfit.testing.harness import close, read_only, require

WIDTH = 1e-5


def check_cost(plugin: object, y: Array | None = None, side: Side | None = None) -> None:
    """Its slopes, curvature, link, deviance and likelihood must agree with its loss and traits.

    It must also stay finite at extreme predictions, and reach an optimum.

    Args:
        y: Targets that suit it, if whole numbers above 0 (or two or three classes) do not.
        side: The columns that its traits name, if 0s and 1s do not suit it.
    """
    with harness.checking(plugin, "cost") as hooks:
        y, side = _sample(Cost(plugin), y, side)
        x = np.random.default_rng(0).normal(size=(2, len(y)))
        result = harness.require_reusable(
            lambda seed: harness.run({"x1": x[0] + seed, "x2": x[1], **side}, y, plugin)
        )
        cost, problem = result.model.cost.at(result.model.cost.parameters), result.problem
        cost.trusted = True  # so that z is not copied for it
        noise = np.random.default_rng(1).normal(size=(len(y), *problem.shape[1:]))
        z = read_only(result.model.linear(x.T) + noise)
        _check_loss(cost, z, y, side)
        again = Cost(harness.reloaded(cost.plugin).instance).at(cost.parameters)
        require(
            close(again(z, y, side)[0], cost(z, y, side)[0]),
            "made again from its options, it must give the same loss",
        )
        unclaimed = cost.at(problem.cost.parameters)
        unclaimed.traits, unclaimed.trusted = attrs.evolve(cost.traits, smooth=None), False
        smooth = cost_checks.check_cost(attrs.evolve(problem, cost=unclaimed))
        require(smooth or not cost.traits.smooth, "it claims to be smooth, but its slope jumps")
        if "pointwise_curvature" in hooks:
            require(
                _is_derivative(cost.curvature(z, y, 1.0, side), lambda z: cost(z, y, side)[1], z),
                "pointwise_curvature must be the derivative of its slope",
            )
        _check_link(cost, z, len(result.classes or ()))
        _check_likelihood(cost, z, y, side)
        for name in cost.parameters:
            _check_parameter(cost, name, z, y, side)
        require(result.status == "converged", f"a fit ended {result.status!r}: {result.message}")


def _sample(cost: Cost, y: Array | None, side: Side | None) -> tuple[Array, Side]:
    random = np.random.default_rng(2)
    if y is None:
        classes = {"number": 0, "binary": 2}.get(cost.traits.target, 3)
        counts = random.geometric(0.25, harness.ROWS)
        y = read_only(random.integers(classes, size=harness.ROWS) if classes else counts)
    if side is None:
        side = {name: random.random(len(y)).round() for name in cost.traits.side_columns}
    y, side = read_only(y), {name: read_only(values) for name, values in side.items()}
    invalid = cost.call("invalid_targets", np.zeros(len(y), dtype=bool), side, y=y)
    require(np.shape(invalid) == y.shape, "invalid_targets must give one answer for each row")
    require(not np.any(invalid), "it refuses the sample, so pass some that it takes as y and side")
    return y, side


def _is_derivative(claimed: Array, of: Callable[[Array], Array], z: Array) -> bool:
    """A row may sit on a kink by chance, so matching the slope on either side will do."""
    steps = WIDTH * (np.eye(z.shape[1]) if z.ndim == 2 else np.ones(1))
    right = np.zeros(claimed.shape, dtype=bool)
    for side in (-1, 1):
        slopes = [side * (4 * of(z + side * h) - of(z + 2 * side * h) - 3 * of(z)) for h in steps]
        found = np.stack(slopes, axis=-1) / (2 * WIDTH)
        found = found if z.ndim == 2 else found[..., 0]
        if found.shape != claimed.shape:
            return False
        right |= np.abs(found - claimed) <= 1e-5 * (np.abs(found) + np.abs(found).mean())
    return bool(right.all())


def _check_loss(cost: Cost, z: Array, y: Array, side: Side) -> None:
    loss, slope = cost(z, y, side)
    for rows in (slice(1), slice(3, 11), slice(None, None, -1)):
        part = cost(z[rows], y[rows], {name: values[rows] for name, values in side.items()})
        require(
            close(part[0], loss[rows]) and close(part[1], slope[rows]),
            "a row's loss and slope must not depend on the other rows of its block",
        )
    for size in (-500.0, 500.0):
        far = np.zeros(z.shape)
        far.reshape(len(z), -1)[:, 0] = size
        *parts, own = cost.derivatives(far, y, side)
        require(
            all(np.isfinite(part).all() for part in (*parts, *own.values(), cost.mean(far))),
            f"its loss, slopes and prediction must stay finite at z = {size:g}",
        )
    if z.ndim == 2:
        require(
            close(cost(z + 1, y, side)[0], loss, 1e-9),
            "only differences between classes may matter",
        )


def _check_parameter(cost: Cost, name: str, z: Array, y: Array, side: Side) -> None:
    value = np.array(cost.parameters[name])
    claimed = np.array(cost.derivatives(z, y, side)[2].get(name))
    require(
        claimed.shape == (len(y), *value.shape),
        f"its slopes in {name!r} must have a row for each target, shaped like the parameter",
    )

    def slopes_of(function: Callable[[Cost], Array]) -> Array:
        return harness.slopes(
            lambda new: function(cost.at({**cost.parameters, name: new[()]})),
            value,
            WIDTH * (np.abs(value).max() or 1.0),
        )

    found = slopes_of(lambda moved: moved(z, y, side)[0])
    require(close(claimed, found, 1e-5), f"its slope in {name!r} must be that of its loss")
    if "pointwise_log_likelihood" in cost.plugin:
        offered = {"z": z, "y": y, "dispersion": np.ones(len(y))}
        rise = slopes_of(
            lambda moved: moved.call("pointwise_log_likelihood", None, side, **offered)
        )
        require(
            close(-rise, found, 1e-5),
            f"its loss must hold every term of the log likelihood that depends on {name!r}",
        )


def _check_link(cost: Cost, z: Array, classes: int) -> None:
    mean = cost.mean(z)
    if cost.traits.target == "ordered":
        require(mean.shape == (len(z), classes), "inverse_link must give a column for each class")
    else:
        require(mean.shape == z.shape, "inverse_link must keep the shape of z")
    if "inverse_link" not in cost.plugin or cost.traits.target == "number":
        return
    require(((mean >= 0) & (mean <= 1)).all(), "inverse_link must give probabilities")
    if mean.ndim == 2:
        require(close(mean.sum(axis=1), np.ones(len(z))), "a row's probabilities must add up to 1")
    else:
        require((cost.mean(z + 0.1) >= mean).all(), "the probability must rise with z")


def _check_likelihood(cost: Cost, z: Array, y: Array, side: Side) -> None:
    plugin, slope = cost.plugin, cost(z, y, side)[1]
    call = functools.partial(cost.call, side=side)
    if "pointwise_deviance" in plugin:
        require(
            np.all(call("pointwise_deviance", z=z, y=y) >= -1e-12)
            and _is_derivative(2 * slope, lambda z: call("pointwise_deviance", z=z, y=y), z),
            "pointwise_deviance must be twice the loss in excess of a perfect prediction's",
        )
    dispersion = 1.0 if cost.traits.dispersion == "fixed" else 0.5
    if "pointwise_log_likelihood" in plugin:
        given: dict[str, Any] = {"y": y, "dispersion": np.full(len(y), dispersion)}
        require(
            _is_derivative(
                -slope / dispersion, lambda z: call("pointwise_log_likelihood", z=z, **given), z
            ),
            "pointwise_log_likelihood must fall by the loss divided by the dispersion",
        )
    if "pointwise_information" in plugin and z.ndim == 1:
        information, mean = call("pointwise_information", z=z), cost.mean(z)
        require(
            np.shape(information) == z.shape and np.all(information > 0),
            "pointwise_information must be above 0 for each row",
        )
        if cost.traits.target == "binary" and "inverse_link" in plugin:
            no, yes = (cost.curvature(z, np.full(len(z), label), 1.0, side) for label in (0.0, 1.0))
            require(
                close(information, no + mean * (yes - no), 1e-5),
                "pointwise_information must be the expected curvature",
            )
    if "target_quantile" in plugin:
        low, high = (
            call("target_quantile", z=z, dispersion=dispersion, probability=probability)
            for probability in (0.1, 0.9)
        )
        require(
            np.shape(low) == z.shape and np.all(low <= high) and np.any(low < high),
            "target_quantile must rise with the probability",
        )
