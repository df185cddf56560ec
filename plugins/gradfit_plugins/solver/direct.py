"""Plain Newton steps for a small, well-behaved problem, where set-up would cost more than they do.

Nothing here copes with trouble. At any sign of it the attempt is dropped, and the careful route
starts afresh.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gradfit import Array, Centred, Point, Problem
from gradfit.numerics import scales_at, search_line
from gradfit_plugins.solver.newton import TOLERANCE

# The rows are copied several times over, and never brought back from a cluster.
MAX_CELLS = 100_000
MAX_STEPS = 15
# Of the curvature-weighted columns, offsets included: at most four digits are lost to rounding.
MAX_CONDITION = 1e4
# A Hessian is kept until some row's curvature has changed by this share.
CURVATURE_DRIFT = 1e-3


class _TroubleError(Exception):
    """The cost is not strictly convex, the columns are ill conditioned, or progress is slow."""


def direct_path(problem: Problem) -> Iterable[Point] | None:
    """The points from θ = 0 to the optimum of a smooth cost, or None if that takes more care."""
    rows = problem.rows
    small = rows.source.whole is not None and rows.count * problem.shape[0] <= MAX_CELLS
    if problem.penalties or len(problem.shape) > 1 or not small:
        return None
    table = _Table(problem)
    try:
        table.descend()
    except (_TroubleError, np.linalg.LinAlgError):
        return None
    except KeyboardInterrupt:
        if not table.path:
            raise
        return _cut_short(table.user_points())
    return table.user_points()


def _cut_short(points: list[Point]) -> Iterator[Point]:
    """The steps made before Ctrl-C, none of them vouched for, and then the interrupt itself."""
    yield from (point._replace(remaining=math.inf) for point in points)
    raise KeyboardInterrupt


class _Table:
    """All the rows at once, a centred column to a line, the intercept's included."""

    def __init__(self, problem: Problem) -> None:
        rows, first = problem.rows, int(problem.design.intercept)
        self.block = block = rows.sample(rows.count)
        self.path: list[tuple[Point, float]] = []  # each with its distance still to go
        self.cost, self.design = problem.cost, problem.design
        even = np.full(len(block.y), 1 / len(block.y))
        self.share = even if block.weight is None else block.weight / rows.total_weight
        self.centre = np.zeros(problem.shape)
        self.columns = columns = np.empty((len(self.centre), len(even)))
        columns[:first], columns[first:] = 1.0, block.x.T
        if first:
            self.centre[1:] = columns[1:].dot(even)
            columns -= self.centre[:, None]
        # Distances are unweighted, so that the lightest rows' predictions settle too.
        self.gram, self.mean = columns.dot(columns.T) * even[0], columns.dot(even)
        self.squares = self.gram.diagonal() + self.centre**2
        differences = "pointwise_curvature" not in self.cost.plugin
        self.reach = scales_at(problem, 0 * self.centre).reach if differences else 1.0

    def descend(self) -> None:
        point, path = self._evaluate(np.zeros(len(self.centre))), self.path
        curvature = self._curvature()
        inverse = self._inverse_hessian(curvature)
        for _ in range(MAX_STEPS):
            theta = point.theta
            step = -inverse.dot(point.gradient)
            variance = theta.dot(self.gram).dot(theta) - theta.dot(self.mean) ** 2
            length = abs(step.dot(self.gram).dot(step))
            path.append((point, math.sqrt(length / variance) if variance > 0 else math.inf))
            if path[-1][1] <= TOLERANCE:
                # A wrong Hessian can make any step look short, but not make the slopes cancel.
                bound = abs(curvature.max() * step.dot(point.gradient))
                if not bound < (1e-7 * self.share.dot(np.abs(self.slope))) ** 2:
                    break
                return
            found = search_line(self._evaluate, point, step, flatten_to=0.35)
            if found is None or found is not self.latest:
                break
            point, now = found, self._curvature()
            # The first steps surely drift, so they are spared the look.
            if path[-1][1] > 0.01 or not np.abs(now / curvature - 1).max() <= CURVATURE_DRIFT:
                curvature, inverse = now, self._inverse_hessian(now)
        raise _TroubleError

    def _evaluate(self, theta: Array) -> Point:
        self.z = theta.dot(self.columns)
        if self.block.offset is not None:
            self.z += self.block.offset
        loss, self.slope = self.cost(self.z, self.block.y)
        gradient = self.columns.dot(self.slope * self.share)
        self.latest = Point(theta, float(self.share.dot(loss)), gradient, gradient)
        return self.latest

    def _curvature(self) -> Array:
        return self.cost.curvature(self.z, self.block.y, self.reach)

    def _inverse_hessian(self, curvature: Array) -> Array:
        weight = curvature * self.share
        inverse = np.linalg.inv((self.columns * weight).dot(self.columns.T))
        inflation = np.abs(inverse.diagonal()).dot(self.squares) * curvature.dot(self.share)
        if not (weight.min() > 0 and inflation <= MAX_CONDITION**2):
            raise _TroubleError
        return inverse

    def user_points(self) -> list[Point]:
        path = self.path
        thetas = np.array([point.theta for point, _ in path])
        gradients = np.array([point.gradient for point, _ in path])
        thetas[:, 0] -= thetas.dot(self.centre)
        gradients += gradients[:, :1] * self.centre
        return [
            Point(theta, point.cost, gradient, gradient, remaining, Centred(self.design, theta))
            for theta, gradient, (point, remaining) in zip(thetas, gradients, path, strict=True)
        ]
