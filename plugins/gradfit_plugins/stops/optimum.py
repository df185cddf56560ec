"""The check, always on, that a fit which claims to have converged really has."""

import attrs
import numpy as np

import gradfit
from gradfit import Array, Problem, State, Stop
from gradfit.numerics import centre, whiten
from gradfit_plugins.solver.newton import PROVEN
from gradfit_plugins.solver.optimum import curvatures, distance, find_optimum
from gradfit_plugins.solver.strategy import AT_THE_OPTIMUM

NEAR_ENOUGH = 0.01
# A fit that was stopped on purpose is measured only if that takes a moment.
QUICK_CELLS = 2_000_000


@attrs.frozen
class OptimumCheck:
    """Measure how far from the optimum a fit ended, and say why and what to do if it fell short."""

    @gradfit.hookimpl
    def review_stop(self, stop: Stop, state: State, problem: Problem) -> Stop | None:
        if stop.status in ("diverged", "unbounded"):
            return None
        if stop.theta is not None:
            if stop.status != "converged":
                return None
            state = State(state.iteration, *problem.evaluate(stop.theta))
        vouched = state.remaining is not None and state.remaining <= PROVEN
        if stop.status == "converged" and (vouched or stop is AT_THE_OPTIMUM):
            return None
        if stop.status == "stopped" and problem.rows.count * state.theta.size > QUICK_CELLS:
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
        # With kinks, many θ can share the lowest cost.
        if not problem.smooth and state.cost - optimum.cost <= 1e-9 * abs(optimum.cost):
            gap = 0.0
        if gap < 1e-9 and stop.status == "converged":
            return None
        if gap < NEAR_ENOUGH:
            near = f"The fitted values differ from the optimum's by {gap:.2g} of their spread."
            return attrs.evolve(stop, reason=f"{stop.reason} {near}")
        sentences = [
            stop.reason,
            f"The fit is short of the optimum: its fitted values are off by {gap:.1%} of their "
            "spread.",
        ]
        if "retune_cost" not in problem.cost.plugin:  # or the two costs would not be comparable
            sentences.append(f"Its cost is {state.cost:.6g}, where {optimum.cost:.6g} is possible.")
        if state.centred is None:
            sentences += _diagnose(problem, optimum.theta, stop)
        else:
            sentences.append("The automatic solver, with its default stops, gets there.")
        return attrs.evolve(_short(stop), reason=" ".join(sentences))


def _short(stop: Stop) -> Stop:
    """A convergence test that was met far from the optimum only stopped the fit."""
    return attrs.evolve(stop, status="stopped", warn=True) if stop.status == "converged" else stop


def _note_collinear(problem: Problem) -> None:
    if not problem.penalties and not (kept := whiten(centre(problem).problem).kept).all():
        names = ", ".join(np.array(problem.design.names)[~kept])
        problem.note(
            f"Constant or collinear with earlier columns, so θ is not unique: {names}. "
            "The automatic solver would give each a coefficient of 0."
        )


def _diagnose(problem: Problem, optimum: Array, stop: Stop) -> list[str]:
    """Why a rule that works on the raw columns was slow, and what to change."""
    if not problem.smooth:
        return ["Fixed steps circle a kink without settling. Leave the update rule out."]
    values = curvatures(problem, optimum)
    if optimum.ndim == 2 and not problem.penalties:  # one flat direction for each coefficient row
        values = values[len(optimum) :]
    largest = float(values[-1])
    condition = largest / values[0] if values[0] > 1e-15 * largest else np.inf
    size = f"{condition:.3g}" if condition < np.inf else "above 1e+15"
    culprits = _culprits(problem) if condition > 100 else []
    sentences = [
        f"The Hessian's condition number is {size}" + (", because of " if culprits else "")
    ]
    sentences[0] += " and ".join(culprits) + "."
    remedies = ["add Standardize()"] if culprits else []
    traits = problem.rule_traits
    if traits.learning_rate and traits.stability and 0 < 10 * traits.learning_rate * largest < 1:
        remedies.append(f"raise the learning rate towards {1 / largest:.1g}")
    elif traits.learning_rate and traits.learning_rate * largest > 0.1 and condition < 100:
        remedies.append("lower the learning rate or let it decay")
    if stop.status == "converged":
        remedies.append(
            "drop the stop that was met, whose tolerance does not suit this data's scale"
        )
    elif stop.status == "capped":
        remedies.append("allow more iterations")
    remedies.append("leave the update rule out, for the automatic solver")
    return [*sentences, f"To get there, {', or '.join(remedies)}."]


def _culprits(problem: Problem) -> list[str]:
    design = problem.design
    names = [feature.name for feature in design.features]
    mean, spread = problem.rows.moments
    size = np.hypot(mean, spread)
    culprits = []

    def blame(guilty: Array, fault: str) -> None:
        worst = [j for j in np.argsort(-guilty)[:4] if guilty[j] > 1]
        if worst:
            culprits.append(f"{fault} ({', '.join(repr(names[j]) for j in worst)})")

    usual = 1.0 if design.intercept else float(np.median(size))
    blame(np.maximum(size / usual, usual / size) / 5, "very large or small columns")
    if design.intercept:
        blame(np.abs(mean) / spread / 3, "columns far from centred")
    whitening = whiten(problem)
    inflation = ((whitening.basis[design.intercept :].T * spread) ** 2).sum(axis=0)
    inflation[~whitening.kept[design.intercept :]] = np.inf
    blame(inflation / 10, "nearly collinear columns")
    return culprits
