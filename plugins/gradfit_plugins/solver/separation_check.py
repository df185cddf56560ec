"""When, during a Newton search, to look for separation, and when it has been ruled out."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Problem, Stop
from gradfit.numerics import (
    arbitrary_point,
    centre,
    escape_directions,
    is_wide,
    penalty_diagonal,
)
from gradfit_plugins.solver.newton import PROVEN, NewtonSearch
from gradfit_plugins.solver.separated_levels import bounded_rows, separated_levels
from gradfit_plugins.solver.separation import (
    escapes,
    find_separation,
    rests_on_flat_rows,
    unbounded_along,
)
from gradfit_plugins.solver.separation_message import explain_parameter
from gradfit_plugins.solver.space import TOLERANCE

# Newton's method seldom needs the first number of steps unless the data is separated.
SUSPECT_AT, LINEAR_PROGRAMME_AT = 10, 30
# A parameter that has grown or shrunk by e to this power, for no gain, has no finite best value.
DIVERGED_LOG = 12


class SeparationCheck:
    """Monitors a search until it has proved, one way or the other, whether it is `bounded`."""

    def __init__(self, problem: Problem, search: NewtonSearch, bounded: bool) -> None:
        self._problem, self._search = problem, search
        self.bounded = bounded or problem.cost.traits.quadratic or _is_bounded_by_penalty(problem)
        self._earlier_cost, self._proof_bound = search.point.cost, math.inf

    def after(self, steps: int) -> Stop | None:
        search, close = self._search, self._search.remaining <= PROVEN
        if close and steps < LINEAR_PROGRAMME_AT and self._proof_bound:
            if search.gradient_size < self._proof_bound:  # the bound must come from this very point
                self._proof_bound = search.gradient_for_proof()
            self.bounded = search.gradient_size < self._proof_bound
            # The search goes on to its tolerance anyway, and its gradient may then be the proof.
            reachable = search.gradient_size * TOLERANCE < self._proof_bound * search.remaining
            if self.bounded or (reachable and not search.at_rounding):
                return None
        if (
            (close or steps == LINEAR_PROGRAMME_AT)
            and not self._diverged
            and search.proves_optimum()
        ):
            # A wide step is damped, so it is also short once the escaping rows' slopes vanish.
            wide, lost = is_wide(self._problem), search.space.lost_column
            suspect = wide and (lost or steps >= SUSPECT_AT)
            unbounded = self._quick_check(refresh=False) if suspect else None
            if wide and not unbounded and (lost or rests_on_flat_rows(self._problem, search)):
                unbounded = find_separation(self._problem, search.point.theta)
            self.bounded = not unbounded
            return unbounded
        if close or steps == LINEAR_PROGRAMME_AT:
            return self.at_the_end()
        if steps < SUSPECT_AT or steps % 5:
            return None
        return self._quick_check(refresh=not search.space.hessian_passes or steps >= 2 * SUSPECT_AT)

    def at_the_end(self) -> Stop | None:
        problem = self._problem
        if not problem.memo(_can_escape, problem.cost):
            self.bounded = True
            return None
        theta = self._search.point.theta
        if unbounded := self._quick_check(refresh=True) or find_separation(problem, theta):
            return unbounded
        # In these cases, a linear programme that finds no direction is not conclusive.
        general = problem.penalties and problem.penalty.general
        unsure = is_wide(problem) or self._may_diverge or (general and escapes(problem)[1])
        self.bounded = not unsure or self._search.proves_optimum()
        return None

    @property
    def _diverged(self) -> bool:
        """Whether a parameter is so far out that a step can be short through rounding alone."""
        own = self._search.point.theta[self._problem.layout.width :]
        return bool(own.size and np.abs(own).max() > 2 * DIVERGED_LOG)

    @property
    def _may_diverge(self) -> bool:
        """A parameter has settled if its step is tiny, and not merely lost in rounding."""
        moving = np.abs(self._search.direction[self._problem.layout.width :])
        return self._diverged or bool((moving > 1e-4).any())

    def _quick_check(self, refresh: bool) -> Stop | None:
        problem, search = self._problem, self._search
        if not problem.memo(_can_escape, problem.cost):
            return None
        if unbounded := problem.memo(separated_levels, problem.cost, *problem.penalties):
            return unbounded
        if refresh:
            search.refresh()
        theta, step, width = search.point.theta, search.direction, problem.layout.width
        gain, self._earlier_cost = self._earlier_cost - search.point.cost, search.point.cost
        centred = centre(problem).from_user if search.problem is problem else np.asarray
        along = functools.partial(unbounded_along, problem, centred(theta), centred(step))
        if unbounded := along():
            # No linear programme counts the rows here, so a looser threshold finds slower ones.
            return (is_wide(problem) and along(1e-2)) or unbounded
        # Where only some classes are separated, θ itself never becomes an unbounded direction.
        flat = gain <= 1e-4 * abs(search.point.cost) and not search.hessian.definite
        if flat and problem.layout.classes and not is_wide(problem):
            return find_separation(problem)
        # Towards a finite optimum the steps shrink. In an unbounded direction they stay long,
        # until the parameter is so far out that rounding hides the gradient.
        diverging = np.abs(theta) > np.where(
            np.sign(theta) * step > 0.1, DIVERGED_LOG, 2 * DIVERGED_LOG
        )
        if diverging[width:].any() and (
            gain <= 1e-4 * abs(search.point.cost) or search.at_rounding
        ):
            row = width + int(diverging[width:].argmax())
            return find_separation(problem, theta) or explain_parameter(problem, theta, row)
        return None


def _is_bounded_by_penalty(problem: Problem) -> bool:
    """Whether there is a row penalty, or penalties bound every slope and the data the intercept."""
    if any("row_penalty" in plugin for plugin in problem.penalties):
        return True
    if not problem.penalties or problem.parameters:
        return False
    if not penalty_diagonal(problem, np.ones(problem.shape))[1]:
        return False
    covered, first = bounded_rows(problem), problem.design.intercept
    # A standardised penalty leaves a constant column free, but that only repeats the intercept.
    if first and not covered[1:].all():
        covered[1:] |= problem.spread.ravel() == 0
    covered[:first] = True
    if not (covered.all() or (problem.penalty.general and _is_coercive(problem, ~covered))):
        return False
    return not first or problem.memo(_intercept_is_bounded, problem.cost)


def _is_coercive(problem: Problem, rows: NDArray[np.bool_]) -> bool:
    """Whether the penalty is coercive in these rows of θ: unbounded above in every direction.

    A long proximal step ends at a minimiser of the penalty. If it takes both an arbitrary point
    and its negative to 0, then 0 is the only minimiser.
    """
    penalty, shape = problem.penalty, problem.shape
    point = (arbitrary_point(shape).T * rows).T
    return all(
        np.abs(penalty.proximal_step(start, 1e7)).max() < 1e-9
        and penalty.nonsmooth(2e6 * start) >= 1.9 * penalty.nonsmooth(1e6 * start)
        for start in (point, -point)
    )


def _intercept_is_bounded(problem: Problem, cost: Cost) -> bool:
    def counts(block: Block) -> Array:
        """How many rows there are of each class, or else that block each direction of escape."""
        if classes := problem.layout.classes:
            return np.bincount(block.y.astype(np.intp), minlength=classes).astype(np.float64)
        ways = escape_directions(cost, block)
        return np.array([(ways < 1).sum(), (ways > -1).sum()], float)

    # A sample can miss a rare class.
    return bool(counts(problem.inputs.sample(255)).all() or problem.inputs.sweep(counts).all())


def _can_escape(problem: Problem, cost: Cost) -> bool:
    if problem.layout.classes or problem.parameters:
        return True
    return bool(problem.inputs.sweep(lambda block: escape_directions(cost, block).any(), max))
