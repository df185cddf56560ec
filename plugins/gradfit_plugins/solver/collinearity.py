"""Detect near collinearity that keeps steps in scaled columns from reaching the optimum."""

import math
import operator

import numpy as np
from numpy.typing import NDArray

from gradfit import Point, Problem, Stop
from gradfit.numerics import Scales, gram_of, whiten
from gradfit_plugins.solver.collinear_step import CollinearSpace, linear_entries
from gradfit_plugins.solver.proximal_step import MAX_DENSE, ProximalSpace
from gradfit_plugins.solver.reduced_step import ReducedSpace
from gradfit_plugins.solver.space import Space, is_positive

TOO_COLLINEAR = Stop(
    "Some columns are too nearly collinear to fit this model under its penalty or constraint. "
    "Subtract a typical value from any year or time before it is multiplied, or use the difference "
    "of two columns that are nearly alike.",
    warn=True,
)
# When terms are this many times the fitted values, cancellation leaves errors of 1e-9 and 1e-5.
MILD, SEVERE = 300.0, 3e4
# Up to this many coefficients, slow convergence alone justifies a collinearity check.
QUICK_TO_CHECK = 1_000


class CollinearityCheck:
    """Monitors a search under a nonsmooth penalty, and does nothing for any other.

    Attributes:
        cancellation: The ratio to the fitted values of the largest term whose columns are nearly
            collinear in a way that no change of space can fix.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._due = space, MILD
        self.cancellation, self._unfixable = 0.0, np.zeros(space.problem.layout.width, bool)

    def better_space(self, point: Point, scales: Scales, suspect: bool) -> Space | None:
        """A space to switch to, if any. Checks the columns if terms cancel or if `suspect`."""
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
            self._due, better = max(10 * largest, MILD), self._inspect(space, point)
        if self._due > MILD:
            self.cancellation = terms.max(initial=0, where=self._unfixable[first:])
        return better

    def _inspect(self, space: ProximalSpace, point: Point) -> Space | None:
        problem, width = space.problem, space.problem.layout.width
        stepped = point.theta - point.smooth_gradient / space.scale**2
        each = linear_entries(space, point.theta, point.theta, stepped), point.theta != 0
        linear, used = np.reshape(each, (2, len(stepped), -1))[:, :width].max(axis=2)
        if not self._are_collinear(linear | used) or _only_redundant(problem):
            self._unfixable[:] = False
            return None
        nonlinear = bool(problem.penalty.general) and self._are_collinear(used & ~linear)
        whitens = not problem.layout.classes and width <= MAX_DENSE
        self._unfixable = (used & ~linear & nonlinear) | (not whitens)
        if whitens and not isinstance(space, CollinearSpace):
            return CollinearSpace(problem) if not nonlinear or self._are_collinear(linear) else None
        return None

    def _are_collinear(self, chosen: NDArray[np.bool_]) -> bool:
        rows, first = self._space.problem.rows, self._space.problem.design.intercept
        at = np.flatnonzero((chosen & self._space.kept)[first:])
        if not 0 < len(at) <= MAX_DENSE:
            return bool(len(at))
        gram = gram_of(rows.mapped(operator.methodcaller("columns", at), len(at)), first)
        size = np.sqrt(gram.diagonal())
        return not is_positive(gram / size / size[:, None], -1e-8)


def _only_redundant(problem: Problem) -> bool:
    """Whether the columns are well conditioned but for redundant ones, which do no harm."""
    width = problem.layout.width
    return width <= MAX_DENSE and whiten(problem.on_sample(2000 + 4 * width)).condition < 3e3
