"""The default convergence test."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Plugin, Problem, State, Stop, options
from gradfit.numerics import centre, is_wide, penalty_diagonal, scales_at
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.separation import find_separation
from gradfit_plugins.solver.space import TOLERANCE
from gradfit_plugins.solver.wide_step import WideSpace
from gradfit_plugins.stops.advice import STALLED, schedule_ran_out
from gradfit_plugins.stops.simple import ConvergenceTest

# After this many steps, check whether a finite optimum exists.
SUSPECT_SEPARATION_AT = 4096
# A rule may skip a step or two, so θ must stand still for this many in a row.
STALL_STEPS = 64
# With more coefficients than this, a Hessian takes as long as dozens of steps.
QUICK_HESSIAN = 200


@attrs.define
class _Run:
    """`to_step` turns a gradient into the Newton step, as a share of the fitted values' spread."""

    runs: dict[Plugin, Any]
    to_step: Callable[[Array], Array] | None = None
    rounding: float = 0.0
    unchanged: int = 0
    last: bytes = b""


@attrs.frozen
class ScaleFreeStop(ConvergenceTest):
    """Converge when the step still to go is negligible beside the spread of the fitted values.

    Attributes:
        tolerance: The largest ratio of the two that counts as negligible.
    """

    tolerance: float = attrs.field(default=TOLERANCE, validator=options.positive)

    @gradfit.hookimpl
    def on_start(self, runs: dict[Plugin, Any]) -> _Run:
        return _Run(runs)

    @gradfit.hookimpl
    def should_stop(self, state: State, problem: Problem, run: _Run) -> Stop | None:
        if state.remaining is not None:
            return _converged(self.tolerance) if state.remaining <= self.tolerance else None
        step, theta = state.iteration, state.theta.tobytes()
        run.unchanged, run.last = (run.unchanged + 1) * (theta == run.last), theta
        if run.unchanged >= STALL_STEPS and problem.smooth:
            # Any number of batches in a row can have no gradient, as when a column is mostly 0.
            batched = any("prepare_step" in plugin for plugin in run.runs)
            if not batched or schedule_ran_out(problem, step, run.runs):
                return STALLED
        if step == SUSPECT_SEPARATION_AT and (unbounded := find_separation(problem)):
            return unbounded
        if not problem.smooth:  # at a kink the gradient says nothing of the distance
            return None
        # The curvature is measured again at 1, 2, 4, ... steps, and before declaring convergence.
        stale = run.to_step is None or not step & (step - 1)
        if not stale and not self._is_near(state, run):
            return None
        _measure(problem, state.theta, run, lambda: self._is_near(state, run))
        return _converged(self.tolerance) if self._is_near(state, run) else None

    def _is_near(self, state: State, run: _Run) -> bool:
        assert run.to_step is not None
        step = run.to_step(state.gradient.ravel())
        return bool(step.dot(step) <= (self.tolerance + run.rounding) ** 2)


@functools.lru_cache
def _converged(tolerance: float) -> Stop:
    reason = f"A step would move the fitted values by under {tolerance:g} of their spread."
    return Stop(reason, "converged")


def _measure(problem: Problem, theta: Array, run: _Run, is_near: Callable[[], bool]) -> None:
    centring = centre(problem)
    working, theta = centring.problem, centring.from_user(theta)
    scales = scales_at(working, theta)
    run.rounding = 1e-14 * scales.size / scales.spread
    if (wide := is_wide(working)) or theta.size > QUICK_HESSIAN:
        # The gradient in scaled columns approximates the step. `OptimumCheck` verifies the result.
        scaled = WideSpace(working)
        unit: Array | float = scales.spread * scales.slope / scales.width + 1e-300
        if not wide:  # a deliberate underestimate, which only decides when to form the Hessian
            stiffness = np.abs(penalty_diagonal(working, theta)[0]) / scaled.scale**2
            unit = (unit + scales.spread * stiffness.ravel()) * theta.size
        run.to_step = lambda flat: scaled.gradient(flat.reshape(theta.shape)) / unit
        if wide or not is_near():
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
