"""Each row's slope and curvature at the fitted θ."""

from typing import Literal

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.matrix import affine
from gradfit.core.values import Array
from gradfit.inference.fitted import Fitted, row_counts
from gradfit.inference.kernel import Kernel, on_the_fit
from gradfit.numerics import scales_at

Curvature = Literal["observed", "expected", "constant"]


@attrs.frozen(eq=False)
class Derivatives:
    """Functions of a block, which can be sent to a cluster. Of many classes, the first is left out.

    Attributes:
        width: The distance in z over which slopes change.
        kernel: What stands in for the curvature of a cost with a kink.
        unit: The mean of relative weights. It divides them, so that their squares stay in range.
        counted: Whether rows have counts.
        large_intercept: Whether a quadratic cost's intercept is far larger than its residuals.
        pooled: The mean curvature, if it must stand in for an unknown expected one.
        jacobians: Of each of the cost's parameters, in its entries of θ. Only the observed
            curvature has them: for the other kinds, the parameters are held fixed.
    """

    cost: Cost
    theta: Array
    kind: Curvature
    smooth: bool
    width: float
    kernel: Kernel | None
    unit: float
    counted: bool
    large_intercept: bool
    jacobians: dict[str, Array]
    pooled: float | None = None

    @classmethod
    def of(cls, fitted: Fitted, kind: Curvature) -> "Derivatives":
        problem, cost, width, kernel = fitted.problem, fitted.cost, 1.0, None
        if not problem.smooth and kind != "constant":
            width = (kernel := Kernel.of(fitted)).width
        elif "pointwise_curvature" not in cost.plugin:
            width = scales_at(problem, fitted.theta).width
        own = problem.layout.split(fitted.theta)[1] if kind == "observed" else {}
        jacobians = {name: jacobian for name, (_, jacobian) in own.items()}
        if kind == "expected" and "pointwise_information" not in cost.plugin:
            kind = "observed"
        unit = fitted.totals.weight / fitted.observations if fitted.weighted else 1.0
        counted, theta = fitted.fit.dataset.counted, fitted.coefficients
        linear_slope = cost.traits.quadratic and "pointwise_curvature" in cost.plugin
        large = linear_slope and problem.design.intercept and theta.ndim == 1 and not jacobians
        large = large and not abs(theta[0]) < 4 * fitted.totals.scores.get("rmse", 0.0)
        smooth = problem.smooth
        found = cls(cost, theta, kind, smooth, width, kernel, unit, counted, large, jacobians)
        needed = cost.traits.dispersion and cost.traits.target in ("number", "binary")
        known = "pointwise_information" in cost.plugin or cost.traits.quadratic
        if known or not needed or not found._depends_on_target(problem.rows.sample(64)):
            return found
        return attrs.evolve(found, pooled=problem.rows.sweep(found._sum) / fitted.observations)

    def _depends_on_target(self, block: Block) -> bool:
        """Whether curvature depends on y. If so it is no row's variance, and may be negative."""
        z = linear(block, self.theta)
        ends = (block.pick(np.full(len(z), at)) for at in (block.y.argmin(), block.y.argmax()))
        low, high = (self.curvature(rows, z) for rows in ends)
        return not np.allclose(low, high, 1e-4, 0)

    def _sum(self, block: Block) -> float:
        counts = row_counts(block, self.counted)
        curvature = self.curvature(block, linear(block, self.theta))
        return float(curvature.sum() if counts is None else curvature @ counts)

    def weigh(self, block: Block, values: Array) -> Array:
        return block.weigh(values) if self.unit == 1 else block.weigh(values) / self.unit

    def weigh_one(self, block: Block, values: Array) -> Array:
        """The values, weighted as for one of a row's repeats."""
        values, counts = self.weigh(block, values), row_counts(block, self.counted)
        return values if counts is None else (values.T / counts).T

    def curvature(self, block: Block, z: Array) -> Array:
        cost, y, side = self.cost, block.y, block.side
        if self.kind == "constant":
            return np.ones(len(y))
        if self.kind == "expected":
            curvature = np.asarray(cost.call("pointwise_information", side=side, z=z))
            curvature = curvature if curvature.ndim else np.full(z.shape, curvature)
        elif self.kernel:
            curvature = self.kernel.curvature(cost, block, z)
        else:
            curvature = cost.curvature(z, y, self.width, side)
        return curvature[:, 1:, 1:] if z.ndim == 2 else curvature

    def weighted_curvature(self, block: Block) -> Array:
        return self.weigh(block, self.curvature(block, linear(block, self.theta)))

    def leverage(self, block: Block, root: Array) -> Array:
        """Each row's entry on the diagonal of the hat matrix, given `Information.root`."""
        step, root = max(1, (1 << 18) // root.shape[1]), root[: len(self.theta)]
        starts = range(0, len(block.y), step)
        slices = (affine(block.matrix.take(slice(at, at + step)), root) for at in starts)
        norms = np.concatenate([np.einsum("ij,ij->i", rows, rows) for rows in slices])
        return self.weigh_one(block, norms * self.curvature(block, linear(block, self.theta)))

    def slopes(self, block: Block) -> tuple[Array, Array, Array]:
        """Each row's z, its slope in z, and its slopes in the parameters' entries of θ."""
        cost, theta, y, side = self.cost, self.theta, block.y, block.side
        none = np.empty((len(y), 0))
        if self.large_intercept:
            # Subtract a large intercept from the target first, so the rest of z keeps its digits.
            rest = linear(block, theta[1:])
            slope = cost(np.full(len(y), theta[0]), y, side)[1]
            return rest + theta[0], slope + cost.curvature(rest, y, 1.0, side) * rest, none
        z = linear(block, theta)
        _, slope, own = cost.derivatives(z, y, side)
        if not self.smooth:  # rows on a kink get its steeper side, whatever their rounding
            below, above = (cost(y + way * 1e-6 * self.width, y, side)[1] for way in (-1, 1))
            # For a median both are equally steep, so pick one whose sign flips if y is negated.
            middle = self.kernel.middle if self.kernel else 0.0
            side_taken = np.where(below + above, below + above, y - middle)
            steeper = np.copysign(np.maximum(abs(below), abs(above)), side_taken)
            slope = np.where(on_the_fit(y, z, self.width), steeper, slope)
        owns = [np.reshape(own[name], (len(y), -1)) @ j for name, j in self.jacobians.items()]
        return z, slope[:, 1:] if z.ndim == 2 else slope, np.hstack([none, *owns])

    def pearson(self, block: Block, z: Array, slope: Array, curvature: Array) -> Array:
        """Each row's squared Pearson residual, given its `slope` and `curvature`."""
        if self.kind != "expected" and "pointwise_information" in self.cost.plugin:
            curvature = self.cost.call("pointwise_information", side=block.side, z=z)
        return np.asarray(slope * (slope / np.maximum(self.pooled or curvature, 1e-300)))
