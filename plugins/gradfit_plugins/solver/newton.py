"""Newton's method, with quasi-Newton updates wherever a fresh Hessian would not pay."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from gradfit import Array, Point, Problem
from gradfit.numerics import Scales, scales_at, search_line
from gradfit_plugins.solver.space import EPSILON, Space, length

# The relative distance from the optimum that counts as none.
TOLERANCE = 1e-11
# A route reports a distance below this only once it knows that a finite optimum exists.
VOUCHED = 1e-6


@attrs.define(eq=False)
class NewtonSearch:
    """A search that knows, at each point, its next step and so how far it has to go.

    Attributes:
        hessian: The current estimate, in `space`.
        price: What a Hessian costs, in evaluations. At 0, every step gets a fresh one.
        evaluate: A quicker stand-in for `problem.evaluate`.
        fresh: Whether `hessian` is exact at `point`. If so at the start, it is taken as constant.
        remaining: The length of the next step, relative to the spread of the fitted values.
    """

    space: Space
    point: Point
    hessian: Array | None
    price: float
    evaluate: Callable[[Array], Point] | None = None
    fresh: bool = False
    remaining: float = attrs.field(init=False, default=math.inf)
    _recent: list[float] = attrs.field(init=False, factory=list)
    _stalled: bool = attrs.field(init=False, default=False)
    _constant: bool = attrs.field(init=False)
    _direction: Array = attrs.field(init=False)
    _scales: Scales = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._constant = self.fresh
        self._scales = scales_at(self.problem, self.point.theta)
        self._aim()

    @property
    def problem(self) -> Problem:
        return self.space.problem

    def vouches(self) -> bool:
        """Whether the optimum is surely finite, as a vanishing step under a firm Hessian proves."""
        hessian = self.refresh()
        firmest = hessian.diagonal().max(initial=0)
        if (factor := self.problem.absolute_penalty) is not None:
            unpenalised = self.space.gradient(factor) == 0
            hessian = hessian[unpenalised][:, unpenalised]
        try:
            np.linalg.cholesky(hessian - 1e-7 * firmest * np.eye(len(hessian)))
        except np.linalg.LinAlgError:
            return False
        return self.remaining <= 10 * VOUCHED

    def refresh(self) -> Array:
        """Make the Hessian exact, and return it."""
        if self.hessian is None or not self.fresh:
            self.hessian = self.space.hessian(self.problem, self.point.theta, self._scales.reach)
            self.fresh, self._recent = True, []
            self._aim()
        return self.hessian

    def advance(self) -> bool:
        """Take a step, or say that no step can improve on this point."""
        while self._stalled or not (point := self._search()):
            if self.fresh:
                return False
            self.refresh()
            self._stalled = self._stalled and self.at_rounding
        before, previous, self.point = self.remaining, self.point, point
        if before > 0.1:
            self._scales = scales_at(self.problem, point.theta, self._scales.reach)
        if not self._constant:
            self.fresh = False
            if self.price:
                self._update(previous, point)
            else:
                self.hessian = None
        self._aim()
        self._stalled = self.remaining > before / 2 and self.at_rounding
        if not self._stalled and self._is_slow():
            self.refresh()
        return True

    @property
    def at_rounding(self) -> bool:
        """Whether the next step could be the work of rounding alone."""
        return self.remaining <= self._rounding or self._gradient_is_rounding()

    @property
    def _rounding(self) -> float:
        """A bound on the `remaining` that rounding alone can cause."""
        in_gradient = EPSILON * self.space.whitening.condition * self._scales.reach
        in_z = self.space.rounding(self.point.theta)
        return 1e-10 + 30 * (in_z + in_gradient) / self._scales.spread

    def _aim(self) -> None:
        if self.hessian is None:
            self.refresh()
            return
        scales = self._scales
        radius = math.inf if self._constant else 10 * max(scales.reach, scales.spread)
        self._direction = self.space.newton_step(self.hessian, self.point, scales, radius)
        self.remaining = length(self.space.whitening.root @ self._direction) / scales.spread
        if self.problem.absolute_penalty is not None and self._gradient_is_rounding():
            self.remaining = 0.0  # between collinear columns, rounding alone makes long steps
        self._recent.append(self.remaining)

    def _gradient_is_rounding(self) -> bool:
        assert self.hessian is not None
        from_z = self.hessian.diagonal().max(initial=0) * self.space.rounding(self.point.theta)
        gradient = np.abs(self.space.gradient(self.point.gradient)).max(initial=0)
        return bool(gradient <= 30 * (EPSILON * self._scales.slope + from_z))

    def _search(self) -> Point | None:
        return search_line(
            self.evaluate or self.problem.evaluate,
            self.point,
            self._direction,
            absolute_penalty=self.problem.absolute_penalty,
            flatten_to=0.35 if self.fresh else 0.6,
            cost_scale=self._scales.slope * (self._scales.reach + 1e-8 * self._scales.size),
        )

    def _update(self, previous: Point, point: Point) -> None:
        """The BFGS update."""
        assert self.hessian is not None
        step = self.space.coordinates(point.theta - previous.theta)
        size = length(step)
        change = self.space.gradient(point.smooth_gradient - previous.smooth_gradient) / size
        step /= size
        expected = self.hessian @ step
        seen, assumed = float(change @ step), float(expected @ step)
        if seen > 1e-6 * assumed > 0:
            self.hessian = self.hessian + np.outer(change, change / seen)
            self.hessian -= np.outer(expected, expected / assumed)

    def _is_slow(self) -> bool:
        """Whether, at the recent rate, the steps to come would cost more than a fresh Hessian."""
        if self.fresh or len(self._recent) < 4 or self.remaining <= TOLERANCE:
            return False
        digits_a_step = math.log10(self._recent[-4] / self.remaining) / 3
        return digits_a_step * (self.price + 6) < math.log10(self.remaining / TOLERANCE)


def hessian_price(problem: Problem) -> float:
    """About how many passes a Hessian takes. On small data it is too cheap to count."""
    size = math.prod(problem.shape)
    return 0.0 if problem.rows.count * size**2 < 2e6 else 2 + size / 12
