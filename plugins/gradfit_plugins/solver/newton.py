"""Newton's method, with quasi-Newton updates wherever a fresh Hessian would not pay."""

import functools
import math
from collections.abc import Callable

import numpy as np

from gradfit import Array, Point, Problem
from gradfit.numerics import EPSILON, scales_at, search_line
from gradfit_plugins.solver.rough_hessian import RoughHessian, rough_price
from gradfit_plugins.solver.space import Space, length

# The relative distance from the optimum that counts as none.
TOLERANCE = 1e-11
# A route reports a distance below this only once it knows that a finite optimum exists.
VOUCHED = 1e-6
# From this near the optimum, two steps with the Hessian there reach it.
ROUGH_WITHIN = 4e-4


class NewtonSearch:
    """A search that knows, at each point, its next step and so how far it has to go.

    Attributes:
        direction: The next step.
        remaining: Its length, relative to the spread of the fitted values.
    """

    def __init__(
        self,
        space: Space,
        point: Point,
        price: float = 0.0,
        hessian: Array | None = None,
        parabola: Callable[[Array], Point] | None = None,
        goal: float = TOLERANCE,
    ) -> None:
        """Begin at `point`.

        Args:
            price: What a Hessian costs, in evaluations. At 0, every step gets a fresh one.
            hessian: A first estimate of it, in `space`.
            parabola: A quicker `problem.evaluate`, for a problem whose Hessian is always that one.
            goal: The `remaining` at which the caller will stop.
        """
        self.problem, self.point, self.space = space.problem, point, space
        self._price, self._parabola, self._goal = price, parabola, goal
        self._plain = space  # distances are measured here, also once `space` is reweighted
        self._scales = scales_at(self.problem, point.theta)
        self._recent: list[float] = []
        self._since_scales = self._since_hessian = 0.0
        self._fresh, self._stalled = parabola is not None, False
        self._may_be_rough = bool(price)  # each search considers it once
        if hessian is None:
            self.refresh()
        else:
            self._adopt(hessian)
            self._aim()

    def vouches(self) -> bool:
        """Whether the optimum is surely finite, as a vanishing step under a firm Hessian proves."""
        self.refresh()
        longest = self.remaining * self._scales.spread * math.sqrt(self.problem.rows.count)
        return self._firm and self.remaining <= 10 * VOUCHED and longest < self._scales.reach / 10

    def refresh(self) -> None:
        """Make the Hessian exact."""
        if self._fresh:
            return
        problem, theta, reach = self.problem, self.point.theta, self._scales.reach
        for again in (False, True):
            self._adopt(self.space.hessian(problem, theta, reach))
            if self._firm or again:
                break
            before, self.space = self.space, self._plain.reweighted(theta, reach)
            if self.space is before:
                break
        self._fresh, self._recent, self._since_hessian = True, [], 0.0
        self._aim()

    def advance(self) -> bool:
        """Take a step, or say that no step can improve on this point."""
        rough = self._rough_hessian()
        while self._stalled or not (point := self._search(rough)):
            rough = None
            if self._fresh:
                return False
            self.refresh()
            self._stalled = self._stalled and self.at_rounding
        before, previous, self.point, scales = self.remaining, self.point, point, self._scales
        moved = length(self._plain.whitening.root @ (point.theta - previous.theta))
        self._since_scales += moved
        self._since_hessian += moved
        if self._since_scales > min(scales.spread, scales.reach) / 2:
            self._scales = scales_at(self.problem, point.theta, scales.reach)
            self._since_scales = 0.0
        barely_moved = self._fresh and self._firm and self._since_hessian < 1e-5 * scales.reach
        self._fresh = barely_moved or self._parabola is not None
        if self._fresh:
            self._aim()
        elif self._price:
            if rough and (hessian := rough.at(point)) is not None:
                self._adopt(hessian)
                self._recent = []
            else:
                self._update(previous, point)
            self._aim()
        else:
            self.refresh()
        self._stalled = self.remaining > before / 2 and self.at_rounding
        if not self._stalled and self._is_slow():
            self.refresh()
        return True

    @property
    def at_rounding(self) -> bool:
        """Whether the gradient could be the work of rounding alone."""
        from_sums = EPSILON * self._scales.slope * self.space.whitening.condition
        curvature = self.hessian.diagonal().max(initial=0)

        def explained_by(rounding_in_z: float) -> bool:
            return bool(self._gradient <= 30 * (from_sums + curvature * rounding_in_z))

        # A θ that has run so far off that z has no digits left is no excuse.
        return explained_by(self.space.rounding(self.point.theta)) and (
            explained_by(0.0) or explained_by(1e-6 * self._unit_of_z)
        )

    @functools.cached_property
    def _unit_of_z(self) -> float:
        """The targets' size or, under a link, the cost's own scale."""
        problem = self.problem
        if "inverse_link" in problem.cost.plugin:
            return scales_at(problem, np.zeros(problem.shape)).reach
        if (key := ("largest target", problem.inputs)) not in problem.cache:
            problem.cache[key] = problem.inputs.sweep(lambda block: np.abs(block.y).max(), max)
        return float(problem.cache[key])

    def _adopt(self, hessian: Array) -> None:
        self.hessian, self._firm = hessian, self.space.is_firm(hessian)
        plain = self._firm and self.problem.absolute_penalty is None
        self._inverse = np.linalg.inv(hessian) if plain else None

    def _aim(self) -> None:
        scales = self._scales
        radius = 10 * scales.reach * (1 + math.log1p(scales.spread / scales.reach))
        radius = math.inf if self._parabola else radius
        gradient = self.space.gradient(self.point.gradient)
        self._gradient = float(np.abs(gradient).max(initial=0))
        # Between collinear columns under a lasso, rounding alone would make long steps.
        if self.problem.absolute_penalty is not None and self._fresh and self.at_rounding:
            self.direction, self.remaining = np.zeros(self.point.theta.shape), 0.0
            return
        if self._inverse is not None and length(step := -(self._inverse @ gradient)) <= radius:
            self.direction = self.space.direction(step)
        else:
            self.direction = self.space.newton_step(self.hessian, self.point, scales, radius)
        self.remaining = length(self._plain.whitening.root @ self.direction) / scales.spread
        # A wrong Hessian can make any step look short, but not make the rows' slopes cancel.
        if not self._gradient <= 1e4 * self.remaining * scales.slope:
            share = self._gradient / scales.slope if self._gradient < scales.slope else 1.0
            self.remaining = max(self.remaining, share / 1e4)
        self._recent.append(self.remaining)

    def _search(self, rough: RoughHessian | None) -> Point | None:
        return search_line(
            self._parabola or rough or self.problem.evaluate,
            self.point,
            self.direction,
            absolute_penalty=self.problem.absolute_penalty,
            flatten_to=0.35 if self._fresh else 0.6,
            cost_scale=self._scales.slope * (self._scales.reach + 1e-8 * self._scales.size),
        )

    def _update(self, previous: Point, point: Point) -> None:
        """The BFGS update."""
        step = self.space.coordinates(point.theta - previous.theta)
        size = length(step)
        change = self.space.gradient(point.smooth_gradient - previous.smooth_gradient) / size
        step /= size
        expected = self.hessian @ step
        seen, assumed = float(change @ step), float(expected @ step)
        if 1e6 * assumed > seen > 1e-6 * assumed > 0:
            pair = np.array([change, expected])
            self.hessian = self.hessian + (pair.T / [seen, -assumed]) @ pair
            if self._inverse is not None:
                undone = self._inverse @ change
                pair = np.array([step, undone])
                mix = np.array([[1 + change @ undone / seen, -1], [-1, 0]]) / seen
                self._inverse = self._inverse + pair.T @ mix @ pair

    def _rough_hessian(self) -> RoughHessian | None:
        """One for the next pass, if that ends near enough for it to save more than it takes."""
        if not (self._may_be_rough and len(self._recent) > 1 and self.remaining > self._goal):
            return None
        rate = self.remaining / self._recent[-2]
        if rate * self.remaining > ROUGH_WITHIN or not rate < 0.5:
            return None
        self._may_be_rough = False
        steps_after = math.log(self._goal / self.remaining) / math.log(rate) - 1
        pays = steps_after - 2 > rough_price(self.point.theta.size)
        return RoughHessian.of(self.space, self._scales.reach) if pays else None

    def _is_slow(self) -> bool:
        """Whether, at the recent rate, the steps to come would cost more than a fresh Hessian."""
        if self._fresh or len(self._recent) < 4 or self.remaining <= self._goal:
            return False
        digits_a_step = float(np.log10(self._recent[-4] / self.remaining)) / 3
        return digits_a_step * (self._price + 6) < math.log10(self.remaining / self._goal)


def hessian_price(problem: Problem) -> float:
    """About how many passes a Hessian takes. On small data it is too cheap to count."""
    size = math.prod(problem.shape)
    return 0.0 if problem.rows.count * size**2 < 2e6 else 2 + size / 12
