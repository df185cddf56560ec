"""The default convergence test."""

from collections.abc import Callable

import attrs
import numpy as np

import gradfit
from gradfit import Array, Problem, State, Stop, StopTraits, options
from gradfit.numerics import centre, is_wide, scales_at
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.separation import find_separation
from gradfit_plugins.solver.space import TOLERANCE
from gradfit_plugins.solver.wide_step import WideSpace

# A run this long may be chasing an optimum that does not exist.
SUSPECT_SEPARATION_AT = 4096


@attrs.define
class _Run:
    """`to_step` turns a gradient into the Newton step, as a share of the fitted values' spread."""

    to_step: Callable[[Array], Array] | None = None
    rounding: float = 0.0
    last: Array = attrs.Factory(lambda: np.zeros(0))


@attrs.frozen
class ScaleFreeStop:
    """Converge when the step still to go is negligible beside the spread of the fitted values.

    Attributes:
        tolerance: The largest ratio of the two that counts as negligible.
    """

    tolerance: float = attrs.field(default=TOLERANCE, validator=options.positive)

    @gradfit.hookimpl
    def on_start(self) -> _Run:
        return _Run()

    @gradfit.hookimpl
    def should_stop(self, state: State, problem: Problem, run: _Run) -> Stop | None:
        if state.remaining is not None:
            return self._converged() if state.remaining <= self.tolerance else None
        step = state.iteration
        if not step & 63 and problem.smooth and np.array_equal(state.theta, run.last):
            return Stop("The steps have become too small to change θ.", "converged")
        run.last = state.theta
        if step == SUSPECT_SEPARATION_AT and (unbounded := find_separation(problem)):
            return unbounded
        if not problem.smooth:  # at a kink the gradient says nothing of the distance
            return None
        # The curvature is measured again at 1, 2, 4, ... steps, and before any verdict.
        stale = run.to_step is None or not step & (step - 1)
        if not stale and not self._is_near(state, run):
            return None
        _measure(problem, state.theta, run)
        return self._converged() if self._is_near(state, run) else None

    @gradfit.hookimpl
    def stop_traits(self) -> StopTraits:
        return StopTraits(tests_convergence=True)

    def _is_near(self, state: State, run: _Run) -> bool:
        assert run.to_step is not None
        step = run.to_step(state.gradient.ravel())
        return bool(step.dot(step) <= (self.tolerance + run.rounding) ** 2)

    def _converged(self) -> Stop:
        return Stop(
            f"A step would move the fitted values by under {self.tolerance:g} of their spread.",
            "converged",
        )


def _measure(problem: Problem, theta: Array, run: _Run) -> None:
    centring = centre(problem)
    working, theta = centring.problem, centring.from_user(theta)
    scales = scales_at(working, theta)
    run.rounding = 1e-14 * scales.size / scales.spread
    if is_wide(working):
        # The gradient in scaled columns stands in for the step. `OptimumCheck` has the last word.
        scaled, unit = WideSpace(working), scales.spread * scales.slope / scales.width + 1e-300
        run.to_step = lambda flat: scaled.gradient(flat.reshape(theta.shape)) / unit
        return
    space = WhitenedSpace.of(working)
    hessian = space.hessian_matrix(theta, scales.width)
    to_space = centring.to_user(space.basis).T
    if theta.ndim == 2:
        to_space = np.kron(to_space, np.eye(theta.shape[1]))[space.free].astype(np.float64)
    values, vectors = np.linalg.eigh(hessian)
    # Where the cost is flat, a gradient at rounding level must still count as none.
    values = np.maximum(np.abs(values), 1e-4 * scales.slope / scales.width + 1e-300)
    run.to_step = ((vectors / values).T @ to_space / scales.spread).dot
