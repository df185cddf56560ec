"""Why a rule that works on the user's own columns fell short, and what to change."""

import math
from collections.abc import Iterable

import numpy as np

from gradfit import Array, History, Plugin, Point, Problem, Stop
from gradfit.numerics import Whitening, whiten
from gradfit_plugins.rules.batches import MiniBatch
from gradfit_plugins.rules.fixed_rate import AdaptiveRule
from gradfit_plugins.solver.optimum import curvatures
from gradfit_plugins.stops.simple import counts_steps

# With more coefficients, factorising the columns would take longer than the fit.
MOST_TO_FACTORISE = 2_000
WELL_CONDITIONED = 100


def round_down(rate: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(rate) + 1e-9)
    return float(f"{math.floor(rate / unit + 1e-9) * unit:.0e}")


def diagnose(
    problem: Problem, optimum: Point, stop: Stop, history: History, plugins: Iterable[Plugin]
) -> list[str]:
    if not problem.smooth:
        return ["Fixed steps circle a kink without settling. Leave the update rule out."]
    values = curvatures(problem, optimum.theta)
    if optimum.theta.ndim == 2 and not problem.penalties:  # each row of θ has one flat direction
        values = values[min(len(optimum.theta), len(values) - 1) :]
    smallest, largest = float(values[0]), float(values[-1])
    condition = largest / smallest if smallest > 1e-15 * largest else math.inf
    cause = "The Hessian's condition number is "
    cause += f"{condition:.3g}" if condition < math.inf else "above 1e+15"
    # A rate must also suit the start, where a cost such as the logistic is more curved.
    steepest = max(largest, float(curvatures(problem, history.theta[0])[-1]))
    assert problem.rule
    rule, rate = problem.rule.instance, problem.rule_traits.learning_rate
    adaptive, remedies = isinstance(rule, AdaptiveRule), []

    if condition > WELL_CONDITIONED and optimum.theta.size <= MOST_TO_FACTORISE:
        whitening = whiten(problem)
        units, collinear = _culprits(problem, whitening)
        cause += ", because of " * bool(units + collinear) + " and ".join(units + collinear)
        if units and rate and not adaptive and 0 < steepest < math.inf:
            per_column = steepest / np.linalg.norm(whitening.root, 2) ** 2
            safe = round_down(1 / (per_column * len(problem.design.features)))
            remedies.append(f"add Standardize() with a learning rate of {safe:g}")
        elif units:
            remedies.append("add Standardize()")

    course = _course(history.cost - optimum.cost)
    stability = problem.rule_traits.stability
    noisy = isinstance(rule, MiniBatch) or any("prepare_step" in plugin for plugin in plugins)
    # Below its stable limit, a rule without noise does settle in the end.
    settles = bool(rate and stability and not noisy and rate * largest < stability)
    stuck = course in ("rising", "bouncing") and not settles
    if stuck:
        remedies.append("lower the learning rate or let it decay" if rate else "shorten the steps")
    elif course != "falling" and getattr(rule, "momentum", 0) and not noisy:
        remedies.append("lower the momentum")
    elif stop.status == "converged" or not rate:
        pass  # another rate would meet the same test at the same place
    elif adaptive:
        remedies += ["raise the learning rate"] * (course == "falling")
    elif 0 < 3 * rate * steepest < 1 and (course == "falling" or not noisy):
        towards = "" if noisy else f" towards {round_down(1 / steepest):g}"
        remedies.append(f"raise the learning rate{towards}")
    elif stability == 2 and rate * (smallest + largest) > 2.02:  # it jumps from side to side
        remedies.append(f"lower the learning rate to {2 / (smallest + largest):.3g}")

    if any("rate_factor" in plugin for plugin in plugins) and _has_stalled(history):
        remedies.append("make the schedule slower")
    elif stop.status == "converged":
        remedies.append("drop the stop that was met, whose tolerance does not suit this data")
    elif not stuck and (stop.status == "capped" or counts_steps(plugins)):
        remedies.append("allow more iterations")
    remedies.append("leave the update rule out, for the automatic solver")
    return [f"{cause}.", f"To get there, {', or '.join(remedies)}."]


def _course(excess: Array) -> str:
    """How the cost above the optimum went lately: falling, uneven, bouncing or rising."""
    if len(excess) > 1 and excess[-1] > excess[0]:
        return "rising"
    late = np.log(np.maximum(excess[len(excess) // 2 :], 1e-300))
    if np.count_nonzero(np.diff(late) > 1e-9) <= len(late) / 10:
        return "falling"
    earlier, later = np.array_split(late, 2)
    # An even fall would make the gap between the halves 3.5 times the spread within one.
    return "uneven" if earlier.mean() - later.mean() > 2 * later.std() else "bouncing"


def _has_stalled(history: History) -> bool:
    """Whether the last step was next to nothing beside the whole way."""
    theta = history.theta
    return len(theta) > 2 and bool(
        np.abs(theta[-1] - theta[-2]).max() * len(theta) < np.abs(theta[-1] - theta[0]).max() / 100
    )


def _culprits(problem: Problem, whitening: Whitening) -> tuple[list[str], list[str]]:
    """The columns to blame: first for what standardising would mend, then for what it would not."""
    design = problem.design
    mean, spread = problem.rows.moments
    size = np.hypot(mean, spread)

    def blame(guilt: Array, fault: str) -> list[str]:
        worst = [repr(design.features[j].name) for j in np.argsort(-guilt)[:4] if guilt[j] > 1]
        return [f"{fault} ({', '.join(worst)})"] if worst else []

    usual = 1.0 if design.intercept else float(np.median(size))
    units = blame(np.maximum(size / usual, usual / size) / 5, "very large or small columns")
    if design.intercept:
        units += blame(np.abs(mean) / spread / 3, "columns far from centred")
    inflation = ((whitening.basis[design.intercept :].T * spread) ** 2).sum(axis=0)
    inflation[~whitening.kept[design.intercept :]] = np.inf
    return units, blame(inflation / 10, "nearly collinear columns")
