"""Newton's method, with quasi-Newton updates wherever a fresh Hessian would not pay.

Every search for an optimum uses this one loop. What varies is the `Space`, which says how to solve
for a step.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from gradfit import Array, Block, Cost, InputError, Point, Problem, linear
from gradfit.numerics import (
    EPSILON,
    LOST_SLOPES,
    Scales,
    affine,
    is_wide,
    loses_slopes,
    norm,
    scales_at,
    search_line,
)
from gradfit_plugins.solver.collinear_step import CollinearSpace
from gradfit_plugins.solver.dense_step import DenseStep, WhitenedSpace
from gradfit_plugins.solver.many_columns import iterates_quickly
from gradfit_plugins.solver.proximal_step import MAX_DENSE, SMALL_DENSE, ProximalSpace
from gradfit_plugins.solver.reduced_step import reduced_instead
from gradfit_plugins.solver.single_precision import SinglePrecisionHessian, single_precision_passes
from gradfit_plugins.solver.space import TOLERANCE, Space, Step, mean_curvature
from gradfit_plugins.solver.wide_step import WideSpace

# The solver reports a distance below this only once it knows that a finite optimum exists.
PROVEN = 1e-6
# From this near the optimum, two steps with the Hessian there reach it.
SINGLE_PRECISION_WITHIN = 4e-4
# A Hessian that costs more passes over the rows than this is worth several quasi-Newton steps.
COSTLY_HESSIAN = 6


def space_for(problem: Problem) -> Space:
    """The way to solve for steps that suits a problem in centred columns."""
    if problem.penalties and not problem.penalty.smooth_only:
        if loses_slopes(problem):
            classes = problem.layout.classes
            if is_wide(problem) or problem.layout.width > (SMALL_DENSE if classes else MAX_DENSE):
                raise InputError(LOST_SLOPES)
            if not classes:
                return CollinearSpace(problem)
        return reduced_instead(space := ProximalSpace(problem)) or space
    if (iterates := iterates_quickly(problem)) or is_wide(problem):
        return WideSpace(problem, iterates)
    return WhitenedSpace.of(problem)


class NewtonSearch:
    """A Newton search. At each point it has the next step, which estimates the distance left.

    Attributes:
        direction: The next step.
        length: How far it would move a typical fitted value. `moved` is how far the last one did.
        remaining: `length`, relative to the spread of the fitted values.
    """

    def __init__(
        self,
        space: Space,
        point: Point,
        hessian: Step | None = None,
        shortcut: Callable[[Array], Point] | None = None,
        goal: float = TOLERANCE,
        exact: bool = False,
    ) -> None:
        """Begin at `point`.

        Args:
            hessian: An initial estimate of the Hessian.
            shortcut: A quicker `problem.evaluate`, for a problem whose Hessian is always that one.
            goal: The `remaining` at which the caller will stop.
            exact: Whether every step gets a fresh Hessian, whatever it costs.
        """
        self.problem, self.point, self.space = space.problem, point, space
        self._shortcut, self._goal, self._exact = shortcut, goal, exact
        self.scales = self._scales_here(1.0)
        self._recent: list[float] = []
        self.moved = self._since_scales = self._since_hessian = 0.0
        self._fresh, self._stalled = bool(shortcut and hessian), False
        self._may_use_single = not exact  # a single-precision Hessian is considered once
        self._hessian_at = point.theta
        classifies = self.problem.cost.traits.target in ("binary", "classes")
        at_zero = classifies and not (hessian or exact or point.theta.any())
        if at_zero and isinstance(space, WhitenedSpace) and not self.problem.parameters:
            # At the optimum a row's curvature is about the residual variance of a linear fit.
            slope, gradient = self.scales.slope or 1.0, space.gradient(point.gradient)
            gradient = gradient[self.problem.design.intercept :] / slope
            residual = 1.0 if self.problem.layout.classes else max(1 - norm(gradient) ** 2, 0.25)
            hessian = space.first_estimate(residual * slope / self.scales.width / 2)
        elif not (hessian or exact) and isinstance(space, WhitenedSpace) and self._defers_hessian:
            hessian = space.first_estimate(mean_curvature(self.problem, point.theta, self.scales))
        if hessian is None:
            self.refresh()
        else:
            self.hessian = hessian
            self._compute_step()

    @property
    def _defers_hessian(self) -> bool:
        """With many rows per column, a whitened Hessian is near a multiple of the identity."""
        problem = self.problem
        plain = not (problem.parameters or problem.cost.traits.quadratic)
        tall = problem.rows.count > 10 * problem.shape[0]
        return self.space.hessian_passes > COSTLY_HESSIAN and plain and tall

    def advance(self) -> bool:
        """Take a step. Returns False if no step can improve on this point."""
        single = self._single_precision_hessian()
        while self._stalled or not (point := self._search(single or self.problem.evaluate)):
            single = None
            if self._fresh:
                return False
            self.refresh()
            self._stalled = self._stalled and self.at_rounding
        before, previous, self.point, scales = self.remaining, self.point, point, self.scales
        move, farthest = point.theta - previous.theta, np.abs(self.direction).argmax()
        self.moved = self.length * abs(move.item(farthest) / self.direction.item(farthest))
        self._since_scales += self.moved
        self._since_hessian += self.moved
        if self._since_scales > min(scales.spread, scales.width) / 2:
            self.scales, self._since_scales = self._scales_here(scales.width), 0.0
        barely_moved = self.hessian.definite and self._since_hessian < 1e-5 * scales.width
        self._fresh = (self._fresh and barely_moved) or self._shortcut is not None
        if not self._fresh and (self._exact or not self.space.hessian_passes):
            # A wide model's Newton step is inexact, so a slightly stale Hessian may still do.
            reuse = isinstance(self.space, WideSpace) and self._since_hessian < 1e-4 * scales.width
            if reuse and not self._exact:
                self._compute_step()
            else:
                self.refresh()
        else:
            if single and (hessian := single.at(point)):
                self.hessian, self._recent = hessian, []
            elif not self._fresh:
                self.hessian.update(move, point.smooth_gradient - previous.smooth_gradient)
            self._compute_step()
        self._stalled = self.remaining > before / 2 and self.at_rounding
        if not self._stalled and self._is_slow():
            self.refresh()
        return True

    def refresh(self) -> None:
        """Make the Hessian exact."""
        if self._fresh:
            return
        space, theta = self.space, self.point.theta
        self.hessian = space.hessian(self.point, self.scales, self._radius())
        if not self.hessian.definite and isinstance(space, WhitenedSpace) and self._reweights:
            self.hessian = space.reweighted(theta, self.scales.width) or self.hessian
        self._fresh, self._recent, self._since_hessian, self._hessian_at = True, [], 0.0, theta
        self._compute_step()

    def proves_optimum(self) -> bool:
        """Whether the optimum is surely finite.

        It is if the step is short in every row, under an up-to-date, nonsingular Hessian.
        """
        near = self.scales.width / 10
        if not isinstance(self.space, WideSpace):
            self.refresh()
            # Levels may be collinear, as nested ones are, so the step is checked row by row.
            if self.hessian.implicit or (not self.hessian.definite and is_wide(self.problem)):
                move = self.hessian.solve(self.point, self.scales, self._radius())[0]
                return self.remaining <= 10 * PROVEN and self._max_change(move) < near / 100
            longest = self.length * math.sqrt(self.problem.rows.count)
            if self.problem.inputs.source.weighted:  # a light row adds little to that length
                longest = self._max_change(self.direction)
            return self.hessian.definite and self.remaining <= 10 * PROVEN and longest < near
        then, now = self._hessian_at, self.point.theta
        if self.problem.parameters or self.space.has_flattened(then, now, self.scales.width):
            self.refresh()
        return self.remaining <= 10 * PROVEN and self._max_change(self.direction) < near / 100

    def gradient_for_proof(self) -> float:
        """A `gradient_size` below which the optimum is surely finite, or 0 to use a Hessian.

        Along an unbounded direction no row's slope cancels another's, so the whitened gradient
        would be at least the smallest slope over the root of the number of rows.
        """
        space, problem = self.space, self.problem
        if self._fresh or problem.penalties or space.hessian_passes < 2 * COSTLY_HESSIAN:
            return 0.0
        whitened = isinstance(space, WhitenedSpace) and self._step_space is space
        if not (whitened and self._defers_hessian):
            return 0.0
        theta, typical = self.point.theta, self.scales.slope
        least = problem.rows.sweep(functools.partial(_least_slope, problem.cost, theta), min)
        terms = problem.rows.total_weight * theta.size * (problem.layout.classes or 1)
        bound = least / math.sqrt(terms) / 2
        # If some rows' slopes are nearly 0, only a Hessian can say how far the optimum is.
        usable = least > 1e-6 * typical and bound > 100 * EPSILON * typical * space.condition
        return bound if usable else 0.0

    def _max_change(self, move: Array) -> float:
        """The most that a move changes any row's z, or any of the cost's parameters."""
        width = self.problem.layout.width
        own = self.scales.width * float(np.abs(move[width:]).max(initial=0))
        return max(own, self.problem.rows.sweep(functools.partial(_max_dz, move[:width]), max))

    @property
    def is_settled(self) -> bool:
        """Whether a search that can go no further has ended at the optimum."""
        # Under a lasso, a step between identical columns stays long though it changes nothing.
        lasso = self.point.gradient is not self.point.smooth_gradient
        balanced = lasso and self.gradient_size <= 10 * TOLERANCE * self.scales.slope
        return balanced or self.at_rounding or self.remaining <= 1e-8

    @property
    def at_rounding(self) -> bool:
        """Whether rounding error alone could explain the gradient."""
        from_sums = EPSILON * self.scales.slope * self._step_space.condition
        curvature = self.hessian.largest
        if self.problem.parameters:  # theirs can be huge, as where two cuts nearly meet
            curvature = min(curvature, 1e3 * self.scales.slope / self.scales.width)

        def explained_by(rounding_in_z: float) -> bool:
            return self.gradient_size <= 30 * (from_sums + curvature * rounding_in_z)

        # Rounding in z does not count if θ has diverged so far that z has no digits left.
        return explained_by(self._step_space.rounding(self.point.theta)) and (
            explained_by(0.0) or explained_by(1e-6 * self._unit_of_z)
        )

    @property
    def _step_space(self) -> Space:
        return self.hessian.space if isinstance(self.hessian, DenseStep) else self.space

    @functools.cached_property
    def _unit_of_z(self) -> float:
        """The targets' size or, under a link, the cost's own scale."""
        problem = self.problem
        if "inverse_link" in problem.cost.plugin:
            return scales_at(problem, np.zeros(problem.shape)).width
        return problem.memo(_largest_target)

    _reweights = True

    def _scales_here(self, guess: float) -> Scales:
        return scales_at(self.problem, self.point.theta, guess)

    def _radius(self) -> float:
        """The trust radius: how far a step may move a typical fitted value."""
        spread, _, _, width = self.scales
        if self.problem.cost.traits.quadratic:
            return math.inf
        # In columns that are only scaled, a long step can move the fitted values very little.
        expanded = 4 * self.moved if isinstance(self.space, ProximalSpace) else 0.0
        return max(10 * width * (1 + math.log1p(spread / width)), expanded)

    def _compute_step(self) -> None:
        scales, point = self.scales, self.point
        self.gradient_size = size = self._step_space.gradient_size(point)
        # Between collinear columns under a lasso, rounding alone would make long steps.
        if point.gradient is not point.smooth_gradient and self._fresh and self.at_rounding:
            self.direction, self.length, self.remaining = np.zeros(point.theta.shape), 0.0, 0.0
            return
        self.direction, self.length = self.hessian.solve(point, scales, self._radius())
        if self.problem.inputs.source.weighted:  # the lightest rows' predictions must settle too
            moves = affine(
                self.problem.rows.sample(255).matrix, self.direction[: len(self.space.size)]
            )
            self.length = max(self.length, norm(moves) / math.sqrt(moves.size))
        self.remaining = self.length / scales.spread
        # A wrong Hessian can make any step look short, so the gradient must be small too.
        if not size <= 1e4 * self.remaining * scales.slope:
            self.remaining = max(
                self.remaining, (size / scales.slope if size < scales.slope else 1) / 1e4
            )
        self._recent.append(self.remaining)

    def _search(self, evaluate: Callable[[Array], Point]) -> Point | None:
        if not self.length:
            return None
        return search_line(
            self._shortcut or evaluate,
            self.point,
            self.direction,
            proximal=self.hessian.proximal,
            flatten_to=0.15 if not self.space.hessian_passes else 0.35 if self._fresh else 0.6,
            cost_scale=self.scales.slope * (self.scales.width + 1e-8 * self.scales.size),
        )

    def _single_precision_hessian(self) -> SinglePrecisionHessian | None:
        """One to sum on the next pass, if that ends near enough to the optimum to save time."""
        if not (self._may_use_single and len(self._recent) > 1 and self.remaining > self._goal):
            return None
        rate = self.remaining / self._recent[-2]
        if (
            not self.space.hessian_passes
            or rate * self.remaining > SINGLE_PRECISION_WITHIN
            or not rate < 0.5
        ):
            return None
        self._may_use_single = False
        steps_after = math.log(self._goal / self.remaining) / math.log(rate) - 1
        pays = steps_after - 2 > single_precision_passes(self.point.theta.size)
        return SinglePrecisionHessian.of(self.space, self.scales.width) if pays else None

    def _is_slow(self) -> bool:
        """Whether, at the recent rate, the steps to come would cost more than a fresh Hessian."""
        if self._fresh or len(self._recent) < 4 or self.remaining <= self._goal:
            return False
        gain = float(np.log10(self._recent[-4] / self.remaining)) / 3
        return gain * (self.space.hessian_passes + 6) < math.log10(self.remaining / self._goal)


def _least_slope(cost: Cost, theta: Array, block: Block) -> float:
    slopes = np.abs(cost(linear(block, theta), block.y, block.side)[1]).T
    return float((slopes if block.weight is None else slopes * np.sqrt(block.weight)).min())


def _max_dz(move: Array, block: Block) -> float:
    change = affine(block.matrix, move)
    return float((np.abs(change) if change.ndim == 1 else np.ptp(change, axis=1)).max())


def _largest_target(problem: Problem) -> float:
    return float(problem.inputs.sweep(lambda block: np.abs(block.y).max(), max))
