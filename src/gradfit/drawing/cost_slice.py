"""A slice of the cost: J over one or two coefficients, with the others held fixed."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.core.blocks import linear
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.problem import Problem, loss_and_gradient
from gradfit.core.values import Array
from gradfit.display import first_few
from gradfit.drawing.labels import as_label, coefficient_scale
from gradfit.drawing.style import drawable, padded
from gradfit.fitting.fit import Fit
from gradfit.fitting.history import History

SAMPLE_ROWS = 3_000
CELLS_AT_ONCE = 1 << 17
# A path is cut where its cost above the minimum reaches this many times its initial value.
DIVERGING_FACTOR = 12.0
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def has_diverged(result: Fit) -> bool:
    """Whether the fit diverged, even if an iteration limit ended it before that was detected."""
    first = result.history.cost[0]
    return result.status == "diverged" or bool(
        result.cost - first > DIVERGING_FACTOR * abs(first) > 0
    )


class CostSlice:
    """J as a function of the chosen coefficients, with the others held at the fit's best θ.

    On many rows the loss comes from a sample, plus a linear term to match the full data's value
    and gradient at that θ. The minimum is then the fit's, and not the sample's.

    Attributes:
        lowest: The chosen coefficients where J is lowest, or None if it falls for ever.
        floor: J there.
    """

    def __init__(self, result: Fit, chosen: Sequence[int]) -> None:
        problem, history = result.problem, result.history
        self.problem, self.chosen = problem, list(chosen)
        failed = has_diverged(result)
        self._anchor = history.theta[np.nanargmin(history.cost)] if failed else result.state.theta
        self._misses_optimum = self._anchor.size > len(chosen) and result.status != "converged"
        self._cost, coefficients = problem.split(self._anchor)
        self._block = block = problem.rows.sample(SAMPLE_ROWS)
        self._z = linear(block, coefficients)
        # Multiplying by a unit vector picks a column without making the others dense.
        units = np.arange(len(coefficients)) == np.array(chosen)[:, None]
        no_offset = block._replace(offset=None)
        self._columns = np.array([linear(no_offset, unit * 1.0) for unit in units])
        ones = np.ones(len(block.y))
        self._share = (
            ones / len(ones) if block.weight is None else block.weight / block.weight.sum()
        )
        self._shift, self._slope = 0.0, np.zeros(len(chosen))
        if len(block.y) < problem.rows.count:
            self._match_whole_data(problem, coefficients)
        self.whitening = self._whitening()
        start = self._anchor[self.chosen]
        self.lowest = None if result.status == "unbounded" else self._minimise(start, history)
        self.floor = float(self(start if self.lowest is None else self.lowest))

    def __call__(self, points: Array, constrained: bool = True) -> Array:
        """J at each point. The last axis runs over the chosen coefficients.

        Unless it is `constrained`, an infeasible point gets the nearest feasible one's penalty.
        """
        flat = points.reshape(-1, len(self.chosen))
        moves = flat - self._anchor[self.chosen]
        batches = np.array_split(moves, 1 + len(moves) * len(self._z) // CELLS_AT_ONCE)
        cost = np.concatenate([self._loss(batch) for batch in batches])
        cost += self._shift + moves @ self._slope
        if self.problem.penalties:
            theta, level = self._anchor.copy(), np.zeros(self._anchor.shape)
            for number, point in enumerate(flat):
                theta[self.chosen] = point
                feasible = theta if constrained else self._projected(theta)
                cost[number] = self.problem.penalise(feasible, cost[number], level).cost
        return drawable(cost).reshape(points.shape[:-1])

    def outline(self, limits: Sequence[tuple[float, float]], per_side: int = 200) -> Array | None:
        """The boundary of the feasible region within these limits. None if all is feasible."""
        if not (self.problem.penalties and self.problem.penalty.general):
            return None
        (left, right), (low, high) = limits
        corners = np.array([[left, low], [right, low], [right, high], [left, high]])
        frame = np.linspace(corners, np.roll(corners, -1, 0), per_side, axis=1).reshape(-1, 2)
        theta, edge = self._anchor.copy(), frame.copy()
        for point in edge:
            theta[self.chosen] = point
            point[:] = self._projected(theta)[self.chosen]
        return None if (edge == frame).all() else edge

    def _projected(self, theta: Array) -> Array:
        penalty = self.problem.penalty
        outside = penalty.general and penalty.nonsmooth(theta) == np.inf
        return penalty.proximal_step(theta, 1e-30) if outside else theta

    def path(self, history: History) -> Array:
        """The chosen coefficients at each kept step, up to where a diverging run blows up."""
        height = drawable(history.cost) - self.floor
        away = np.flatnonzero(~(height <= DIVERGING_FACTOR * abs(height[0])))
        # A run that comes back, as an oscillating one does, stays in view.
        end = max(away[0], 2) if len(away) and away[-1] == len(height) - 1 else len(height)
        path = drawable(history.theta[:end, self.chosen])
        return path[np.isfinite(path).all(axis=1)]

    def lifted(self, path: Array) -> Array:
        """The path with J as a last column."""
        lifted: Array = np.column_stack([path, self(path)])
        return lifted[np.isfinite(lifted[:, -1])]

    def limits(self, paths: Sequence[Array]) -> list[tuple[float, float]]:
        """For each coefficient, a range that holds the paths and both sides of the lowest point."""
        # A first step that lands very far off would leave nothing else to see.
        points = np.concatenate([path[:1] if self._jumps_away(path) else path for path in paths])
        centre = points[-1] if self.lowest is None else self.lowest
        # Leave room along each axis, in proportion to how little it moves the fitted values.
        sizes = np.sqrt(self._columns**2 @ self._share)
        extent = np.abs((points - centre) * sizes).max() or np.abs(centre * sizes).max() or 1.0
        room = 0.3 * extent / np.where(sizes > 0, sizes, 1)
        beyond = centre - 0.35 * (points - centre)
        around = np.concatenate([points, beyond, [centre - room, centre + room]])
        return [padded(values, 0.12) for values in around.T]

    def contours(
        self, paths: Sequence[Array], limits: Sequence[tuple[float, float]]
    ) -> tuple[Array, Array, Array, Array]:
        """A grid's two coordinates, the log of J's height above its lowest there, and levels."""
        centre = paths[0][-1] if self.lowest is None else self.lowest
        # A polar grid in whitened coordinates keeps contours smooth at any conditioning.
        corners = np.array([[x, y] for x in limits[0] for y in limits[1]]) - centre
        outermost = 1.05 * np.linalg.norm(corners @ np.linalg.inv(self.whitening), axis=1).max()
        angle = np.linspace(0, 2 * np.pi, 97)
        ring = np.column_stack([np.cos(angle), np.sin(angle)]) @ self.whitening
        grid = centre + np.geomspace(2e-3, 1, 44)[:, None, None] * outermost * ring
        cost, all_allowed = self(grid, constrained=False), self.outline(limits, per_side=1) is None
        floor = min(self.floor, np.nanmin(cost)) if all_allowed else self.floor
        top = np.nanmax(self(corners + centre, constrained=False), initial=floor) - floor
        start = np.nanmax(self(np.array([path[0] for path in paths])), initial=floor) - floor
        top = min(top, 30 * start) or top
        # Each contour is twice as far above the lowest point as the one inside it.
        levels = np.log(top) + np.log(2) * np.arange(-13, 0) if top else np.empty(0)
        height = np.log(np.maximum(np.nan_to_num(cost - floor, nan=1e200), 1e-9 * top))
        return grid[..., 0], grid[..., 1], height, levels

    @property
    def labels(self) -> list[str]:
        """An axis label for each chosen coefficient."""
        design = self.problem.design
        numbers = [str(j + (not design.intercept)).translate(_SUBSCRIPTS) for j in self.chosen]
        first = Feature("minus the first cut" if self.problem.layout.has_cuts else "intercept")
        features = [*[first] * design.intercept, *design.features]
        names = [
            as_label(feature.name, 30) + f", per {feature.unit}" * bool(feature.unit)
            for feature in (features[j] for j in self.chosen)
        ]
        return [f"θ{number} ({name})" for number, name in zip(numbers, names, strict=True)]

    @property
    def lowest_label(self) -> str:
        """With other coefficients held short of their optimum, the slice does not reach it."""
        return "lowest in this slice" if self._misses_optimum else "lowest cost"

    @property
    def remarks(self) -> list[str]:
        """What a reader should know of how J was found."""
        held, rows = self._anchor.size - len(self.chosen), len(self._z)
        scale = coefficient_scale(self.problem)
        return [
            f"θ in {scale}" * bool(scale),
            f"{held:,} other coefficient{'s' * (held > 1)} held fixed" * (held > 0),
            f"J from {rows:,} of {self.problem.rows.count:,} rows"
            * (rows < self.problem.rows.count),
        ]

    def _jumps_away(self, path: Array) -> bool:
        heights = self(path[:2]) - self.floor
        return len(path) == 2 and heights[1] > DIVERGING_FACTOR**2 * heights[0]

    def _loss(self, moves: Array) -> Array:
        z = self._z + moves @ self._columns
        side = {name: np.tile(values, len(moves)) for name, values in self._block.side.items()}
        loss, _ = self._cost(z.ravel(), np.tile(self._block.y, len(moves)), side)
        return loss.reshape(z.shape) @ self._share

    def _match_whole_data(self, problem: Problem, coefficients: Array) -> None:
        kernel = functools.partial(loss_and_gradient, self._cost, coefficients)
        loss, gradient = problem.rows.sweep(kernel)
        sample_loss, slope = self._cost(self._z, self._block.y, self._block.side)
        weight = problem.rows.total_weight
        self._shift = float(loss / weight - self._share @ sample_loss)
        self._slope = gradient[self.chosen] / weight - self._columns @ (self._share * slope)

    def _whitening(self) -> Array:
        """Directions in θ, one per row, whose changes to the fitted values are orthonormal."""
        columns = self._columns.T * np.sqrt(self._share)[:, None]
        sizes = np.linalg.norm(columns, axis=0)
        sizes[sizes == 0] = 1
        tall = np.vstack([columns / sizes, np.zeros(len(sizes))])  # even with a single row
        _, values, vectors = np.linalg.svd(tall, full_matrices=False)
        # A null direction, from collinear columns, gets length 1.
        values[values < 1e-12] = 1
        return np.asarray(vectors / values[:, None] / sizes)

    def _minimise(self, start: Array, history: History) -> Array:
        from scipy.optimize import minimize

        travelled = (history.theta[0, self.chosen] - start) @ self._columns
        step = max(np.std(self._z), np.abs(travelled).mean()) or np.std(self._block.y) or 1.0
        moves, size = step * self.whitening, len(start)

        def height(amounts: Array) -> float:
            return float(np.nan_to_num(self(start + amounts @ moves), nan=np.inf))

        simplex = np.vstack([np.zeros(size), 0.3 * np.eye(size)])
        settings = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": np.inf}
        found = minimize(height, simplex[0], method="Nelder-Mead", options=settings)
        # If the minimum is not unique, as with collinear columns, keep the fit's own point.
        gained = height(simplex[0]) - found.fun > 1e-10 * abs(found.fun)
        return start + found.x @ moves if gained else start


def coefficient_numbers(problem: Problem, chosen: Any, owner: str = "coefficients") -> list[int]:
    """The positions in θ of two coefficients, given by name or by default the first two."""
    names = problem.design.names
    if chosen is None:
        return [0, 1][: len(names)]
    is_pair = isinstance(chosen, list | tuple) and len(chosen) == 2
    if not is_pair or len({name for name in names if name in chosen}) != 2:
        listed = first_few(names, 8)
        raise InputError(f"{owner} was given {chosen!r}, and takes two of: {listed}.")
    return [names.index(name) for name in chosen]
