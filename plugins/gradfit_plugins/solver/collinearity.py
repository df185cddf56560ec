"""Whether nearly collinear columns are hiding the optimum from steps in scaled columns."""

import math
import operator

import numpy as np
from numpy.typing import NDArray

from gradfit import Point, Problem, Stop
from gradfit.numerics import Scales, gram_of, whiten
from gradfit_plugins.solver.collinear_step import CollinearSpace, straight_entries
from gradfit_plugins.solver.proximal_step import MAX_SQUARE, ProximalSpace
from gradfit_plugins.solver.reduced_step import ReducedSpace
from gradfit_plugins.solver.space import Space, is_positive

TOO_COLLINEAR = Stop(
    "Some columns are too nearly collinear to fit this model under its penalty or constraint. "
    "Subtract a typical value from any year or time before it is multiplied, or use the difference "
    "of two columns that are nearly alike.",
    warn=True,
)
# Where terms are this many times the fitted values, rounding leaves errors of 1e-9 and of 1e-5.
MILD, SEVERE = 300.0, 3e4
# Up to this many coefficients, a search that is merely slow is worth a look at the columns.
QUICK_TO_CHECK = 1_000


class CollinearityCheck:
    """Watches a search under a nonsmooth penalty. It passes any other.

    Attributes:
        cancellation: How many times the fitted values are exceeded by the largest term whose
            columns are nearly collinear in a way that no space can mend.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._due = space, MILD
        self.cancellation, self._incurable = 0.0, np.zeros(space.problem.layout.width, bool)

    def better_space(self, point: Point, scales: Scales, suspect: bool) -> Space | None:
        """One to go on in. It looks at the columns if terms cancel or the search is `suspect`."""
        space, problem = self._space, self._space.problem
        if not isinstance(space, ProximalSpace):
            return None
        first, width = int(problem.design.intercept), problem.layout.width
        terms = np.abs(point.theta[first:width].T * space.size[first:])
        terms /= max(scales.spread, 0.0 if first else scales.size)
        if isinstance(space, ReducedSpace):  # it eliminates the other columns accurately
            terms *= space.penalised[first:width]
        largest, better = terms.max(initial=0), None
        if (
            suspect and width <= min(QUICK_TO_CHECK, problem.rows.count)
        ) or self._due < largest < math.inf:
            self._due, better = max(10 * largest, MILD), self._look(space, point)
        if self._due > MILD:
            self.cancellation = terms.max(initial=0, where=self._incurable[first:])
        return better

    def _look(self, space: ProximalSpace, point: Point) -> Space | None:
        problem, width = space.problem, space.problem.layout.width
        pushed = point.theta - point.smooth_gradient / space.scale**2
        each = straight_entries(space, point.theta, point.theta, pushed), point.theta != 0
        straight, used = np.reshape(each, (2, len(pushed), -1))[:, :width].max(axis=2)
        if not self._are_collinear(straight | used) or _only_repeat(problem):
            self._incurable[:] = False
            return None
        held = bool(problem.penalty.general) and self._are_collinear(used & ~straight)
        whitens = not problem.layout.classes and width <= MAX_SQUARE
        self._incurable = (used & ~straight & held) | (not whitens)
        if whitens and not isinstance(space, CollinearSpace):
            return CollinearSpace(problem) if not held or self._are_collinear(straight) else None
        return None

    def _are_collinear(self, chosen: NDArray[np.bool_]) -> bool:
        rows, first = self._space.problem.rows, self._space.problem.design.intercept
        at = np.flatnonzero((chosen & self._space.kept)[first:])
        if not 0 < len(at) <= MAX_SQUARE:
            return bool(len(at))
        square = gram_of(rows.mapped(operator.methodcaller("columns", at), len(at)), first)
        size = np.sqrt(square.diagonal())
        return not is_positive(square / size / size[:, None], -1e-8)


def _only_repeat(problem: Problem) -> bool:
    """Whether the columns are well conditioned but for redundant ones, which do no harm."""
    width = problem.layout.width
    return width <= MAX_SQUARE and whiten(problem.on_sample(2000 + 4 * width)).condition < 3e3
