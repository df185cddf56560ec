"""The check, always on, that a fit which claims to have converged really has."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, History, Plugin, Point, Problem, State, Stop
from gradfit.numerics import EPSILON, centre, loss_hessian, scales_at, whiten
from gradfit_plugins.solver.newton import PROVEN
from gradfit_plugins.solver.optimum import distance, find_optimum, fitted_spread
from gradfit_plugins.solver.strategy import AT_THE_OPTIMUM
from gradfit_plugins.stops.advice import diagnose
from gradfit_plugins.stops.simple import counts_steps

NEAR_ENOUGH = 0.01
# A fit that was stopped on purpose is measured only up to this size, where that is quick.
QUICK_CELLS = 2_000_000
# With more coefficients, factorising the columns would take longer than the fit.
MOST_TO_FACTORISE = 2_000


@attrs.frozen
class OptimumCheck:
    """Measure how far from the optimum a fit ended, and say why and what to do if it fell short."""

    @gradfit.hookimpl
    def review_stop(
        self, stop: Stop, state: State, history: History, problem: Problem, runs: dict[Plugin, Any]
    ) -> Stop | None:
        if stop.status in ("diverged", "unbounded"):
            return None
        if stop.theta is not None:
            if stop.status != "converged":
                return None
            state = State(state.iteration, *problem.evaluate(stop.theta))
        proven = state.remaining is not None and state.remaining <= PROVEN
        if stop.status == "converged" and (proven or stop is AT_THE_OPTIMUM):
            return None
        large = problem.rows.count * state.theta.size > QUICK_CELLS
        if stop.status == "stopped" and large and not counts_steps(runs):
            return None
        optimum, ending = find_optimum(problem, state)
        if ending.status == "unbounded":
            if stop.status == "stopped":
                return attrs.evolve(stop, reason=f"{stop.reason} {ending.reason}")
            return ending
        if ending.status != "converged":
            unknown = f"{stop.reason} Its distance from the optimum could not be measured."
            return attrs.evolve(_short(stop), reason=unknown)
        if state.centred is None:
            _note_collinear(problem)
        gap = distance(problem, state, optimum)
        if not problem.smooth and _is_as_low(problem, state, optimum):
            gap = 0.0
        if gap < 1e-9 and stop.status == "converged":
            return None
        fault: str | None = f"its fitted values are off by {_percent(gap)} of their spread"
        if gap < NEAR_ENOUGH:
            claimed = stop.status == "converged"
            fault = _far_coefficient(problem, state.theta, optimum.theta) if claimed else None
        if not fault:
            near = f"The fitted values differ from the optimum's by {gap:.2g} of their spread."
            return attrs.evolve(stop, reason=f"{stop.reason} {near}")
        sentences = [stop.reason, f"The fit is short of the optimum: {fault}."]
        if "retune_cost" not in problem.cost.plugin:  # or the two costs would not be comparable
            sentences.append(f"Its cost is {state.cost:.6g}, where {optimum.cost:.6g} is possible.")
        if state.centred is None:
            sentences += diagnose(problem, optimum, stop, history, runs)
        else:
            sentences.append("The automatic solver, with its default stops, gets there.")
        return attrs.evolve(_short(stop), reason=" ".join(filter(None, sentences)))


def _is_as_low(problem: Problem, state: State, optimum: Point) -> bool:
    """With kinks, many θ can share the lowest cost. An outlier's loss must not hide a gap in it."""
    scales = scales_at(problem, optimum.theta)
    slack = 1e-9 * min(abs(optimum.cost), 100 * scales.slope * (scales.width + scales.spread))
    return state.cost - optimum.cost <= slack - EPSILON * abs(optimum.cost)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 1e4 else f"{100 * share:.3g}%"


def _short(stop: Stop) -> Stop:
    """Downgrade `converged` to `stopped`, for a test that was met far from the optimum."""
    return attrs.evolve(stop, status="stopped", warn=True) if stop.status == "converged" else stop


def _note_collinear(problem: Problem) -> None:
    if problem.penalties or problem.shape[0] > MOST_TO_FACTORISE:
        return
    if not (kept := whiten(centre(problem).problem).kept).all():
        names = ", ".join(np.array(problem.design.names)[~kept])
        problem.note(
            f"Constant or collinear with earlier columns, so θ is not unique: {names}. "
            "The automatic solver would give each a coefficient of 0."
        )


def _far_coefficient(problem: Problem, theta: Array, optimum: Array) -> str | None:
    """Name a coefficient that is far from its optimum, though the fitted values are near theirs."""
    design, classes = problem.design, theta.shape[1] if theta.ndim == 2 else 1
    size, scales = len(design.names), scales_at(problem, optimum)
    fitted = fitted_spread(problem, optimum)
    spread = np.concatenate([[0.0] * design.intercept, problem.rows.moments.spread])
    # Adding the same to every class changes nothing, so classes are compared with the first.
    contrast = np.eye(classes) - np.eye(classes)[0] * (theta.ndim == 2)
    now, move = (part[:size].reshape(size, -1) @ contrast.T for part in (theta, optimum - theta))

    def far(move: Array) -> Array:
        large = np.maximum(np.abs(now) / 10, NEAR_ENOUGH * fitted / spread[:, None])
        return np.where(np.abs(move) > large, np.abs(move) * spread[:, None], 0)

    if not far(move).any() or (theta.size > MOST_TO_FACTORISE and not problem.penalties):
        return None
    errors: Array | float = 0.0
    if theta.size <= MOST_TO_FACTORISE:
        # Redundant columns give many optima, so the move is measured to the nearest.
        whitening = whiten(problem)
        unit = np.where(whitening.size > 0, whitening.size, 1)
        shortest = np.linalg.pinv(whitening.root / unit) / unit[:, None]
        move = shortest @ (whitening.root @ move)
        if problem.smooth and not problem.penalties and len(theta) == size < problem.rows.count:
            hessian = loss_hessian(problem, optimum, scales.width, whitening.basis)
            to_theta = np.kron(shortest, contrast)
            variance = (to_theta @ np.linalg.pinv(hessian, 1e-9) * to_theta).sum(axis=1)
            variance *= _dispersion(problem, optimum, scales.width)
            errors = np.nan_to_num(np.sqrt(variance)).reshape(move.shape)
    effect = far(move) * (np.abs(move) > errors)
    if not effect.any():
        return None
    worst = np.unravel_index(effect.argmax(), effect.shape)
    return (
        f"the coefficient of {design.names[worst[0]]!r} is {now[worst]:.4g}, and would move to "
        f"{(now + move)[worst]:.4g}"
    )


def _dispersion(problem: Problem, optimum: Array, width: float) -> float:
    """What turns the inverse of the mean loss's Hessian into the covariance of θ."""
    rows, cost = problem.rows, problem.cost
    if cost.traits.dispersion == "fixed" or optimum.ndim == 2:
        return 1 / rows.total_weight
    block = rows.sample(10_000)
    z = gradfit.linear(block, optimum)
    slope = cost(z, block.y, block.side)[1]
    ratio = block.total(slope**2) / block.total(cost.curvature(z, block.y, width, block.side))
    return float(ratio) / (rows.count - len(optimum))
