"""Why a rule that works on the user's own columns fell short, and what to change."""

import math
from typing import Any

import attrs
import numpy as np

from gradfit import Array, History, Plugin, Point, Problem, Stop
from gradfit.numerics import Whitening, curvatures, is_wide, largest_eigenvalue, whiten
from gradfit_plugins.rules.batches import MiniBatch
from gradfit_plugins.rules.fixed_rate import AdaptiveRule, RateRule
from gradfit_plugins.stops.simple import counts_steps

WELL_CONDITIONED = 100
# Convergence is too slow if halving the gap would take this many times the steps taken so far.
FAR_MORE = 5
# A schedule has run out when it leaves less than this share of the rate.
SPENT = 1e-3
AUTOMATIC = "leave the update rule out, for the automatic solver"
STALLED = Stop("The steps have become too small to change θ.", "converged")


def round_down(rate: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(rate) + 1e-9)
    return float(f"{math.floor(rate / unit + 1e-9) * unit:.0e}")


def schedule_ran_out(problem: Problem, iteration: int, runs: dict[Plugin, Any]) -> bool:
    factor = _rate_factor(problem, iteration, runs)
    return factor < SPENT and factor <= _rate_factor(problem, iteration // 2, runs)  # no warm-up


def _rate_factor(problem: Problem, iteration: int, runs: dict[Plugin, Any]) -> float:
    offered = {"iteration": iteration, "problem": problem}
    return float(math.prod(p.call("rate_factor", 1, run=runs[p], **offered) for p in runs))


def _rate_has_decayed(problem: Problem, iteration: int, runs: dict[Plugin, Any]) -> bool:
    """Whether a schedule or the rule's decay has the rate below a tenth and still falling."""
    rule = problem.rule and problem.rule.instance
    decay = rule.decay if isinstance(rule, RateRule) else 0.0
    now, before = (
        _rate_factor(problem, at, runs) / (1 + decay * at) for at in (iteration, iteration // 2)
    )
    return now < min(before, 0.1)


def diagnose(
    problem: Problem, optimum: Point, stop: Stop, history: History, runs: dict[Plugin, Any]
) -> list[str]:
    """The cause, and the remedies that suit what this run did."""
    trend, halving = _trend(history, optimum.cost)
    steps = int(history.iteration[-1])
    met_tolerance = stop.status == "converged" and stop is not STALLED
    if steps and schedule_ran_out(problem, steps, runs):
        ran_out = "The schedule has brought the learning rate down to almost nothing."
        lower = "start from a lower rate and " * (trend == "rising")
        return [ran_out, f"To get there, {lower}make the schedule slower, or {AUTOMATIC}."]
    decayed = trend == "falling" and halving > steps and _rate_has_decayed(problem, steps, runs)
    slower = "make the rate's decay slower"
    if not problem.smooth:
        if trend == "falling":
            remedy = slower if decayed else "allow more iterations"
            return [f"To get there, {remedy}, or {AUTOMATIC}."]
        return ["Fixed steps circle a kink without settling. Leave the update rule out."]
    values = curvatures(problem, optimum.theta)
    if optimum.theta.ndim == 2 and not problem.penalties:  # each row of θ has one flat direction
        values = values[min(len(optimum.theta), len(values) - 1) :]
    # A rate must also suit the start, where a cost such as the logistic is more curved.
    steepest = max(values[-1], curvatures(problem, history.theta[0])[-1])

    assert problem.rule
    rule = problem.rule.instance
    rate, stability = problem.rule_traits.learning_rate, problem.rule_traits.stability
    if isinstance(rule, AdaptiveRule) and halving > FAR_MORE * steps > 0:
        # Its steps are about as long as its rate, so it may oscillate with no change in cost.
        hops = np.abs(history.theta[-1] - optimum.theta).max() < rule.learning_rate
        trend = "bouncing" if hops else trend
    noisy = isinstance(rule, MiniBatch) or any("prepare_step" in plugin for plugin in runs)
    if rate and stability and not noisy and rate * values[-1] > stability * (1 - 1e-9):
        limit = f"The steps overshoot: the largest stable rate is {stability / values[-1]:.6g}."
        if trend != "falling" or halving > 1e9:
            return [limit, f"To get there, lower the learning rate, or {AUTOMATIC}."]
    cause, remedies = _conditioning(problem, values, steepest, noisy)
    # Below its stable limit, a rule without noise does settle in the end.
    settles = rate and stability and not noisy and rate * values[-1] < stability
    if stuck := trend in ("rising", "bouncing") and not settles:
        calm = "lower the learning rate or let it decay" if rate else "shorten the steps"
        remedies = [calm] if noisy else [*remedies, calm]
    elif trend != "falling" and getattr(rule, "momentum", False) and not noisy:
        remedies.append("lower the momentum")
    elif met_tolerance or not rate:
        pass  # another rate would meet the same test at the same place
    elif isinstance(rule, AdaptiveRule):
        remedies += ["raise the learning rate"] * (trend == "falling")
    elif trend == "falling" and 0 < (used := rate * steepest) < 1 / 3:
        towards = "" if noisy else f" towards {round_down(1 / steepest):g}"
        # That is 1 / used times as fast, which is no help if progress is next to nothing.
        worthwhile = not steps or decayed or stop is STALLED or halving * used < FAR_MORE * steps
        remedies += [f"raise the learning rate{towards}"] * bool(worthwhile)
    elif stability == 2 and rate * (values[0] + values[-1]) > 2.02:  # it oscillates
        remedies.append(f"lower the learning rate to {2 / (values[0] + values[-1]):.3g}")

    if met_tolerance:
        remedies.append("drop the stop that was met, whose tolerance does not suit this data")
    elif decayed:
        remedies.append(slower)
    elif not stuck and (stop.status == "capped" or counts_steps(runs)):
        if trend == "falling" and FAR_MORE * steps < halving < math.inf:
            many = f"at least {round_down(halving):,.0f} just to halve the excess cost"
            remedies.append(f"allow far more iterations ({many})")
        else:
            remedies.append("allow more iterations")
    remedies.append(AUTOMATIC)
    return [cause, f"To get there, {', or '.join(remedies)}."]


def _conditioning(
    problem: Problem, values: Array, steepest: float, noisy: bool
) -> tuple[str, list[str]]:
    """The condition number with the columns to blame, and the remedy if there is one."""
    if is_wide(problem):  # only the largest eigenvalue is known
        return "", []
    condition = values[-1] / values[0] if values[0] > 1e-15 * values[-1] else math.inf
    cause = "The Hessian's condition number is "
    cause += f"{condition:.3g}" if condition < math.inf else "above 1e+15"
    if condition <= WELL_CONDITIONED:
        return f"{cause}.", []
    whitening = whiten(problem)
    units, collinear = _culprits(problem, whitening)
    cause += ", because of " * bool(units + collinear) + " and ".join(units + collinear) + "."
    units = units if may_standardize(problem) else []
    if not (units and problem.rule_traits.stability and 0 < steepest < math.inf):
        return cause, ["add Standardize()"] * bool(units)
    # The old rate would be far too small. This one is safe even if all columns are alike.
    per_column = steepest / np.linalg.norm(whitening.root, 2) ** 2
    # A batch can be far more curved than all the rows are.
    steepest = per_column * len(problem.design.features) + _standardised_penalty(problem)
    rate = round_down((0.1 if noisy else 1) / steepest)
    return cause, [f"add Standardize() with a learning rate of {rate:g}"]


def may_standardize(problem: Problem) -> bool:
    """Centring the columns changes the model, unless it has an intercept or a constant column."""
    if problem.design.intercept:
        return True
    mean, spread = problem.rows.moments
    return bool((spread < 1e-15 * np.abs(mean)).any())


def _standardised_penalty(problem: Problem) -> float:
    """The smooth penalties' largest curvature once every column has a spread of 1."""
    smooth = attrs.evolve(problem, known_spread=np.ones(problem.rows.width)).penalty.smooth
    at_zero = smooth(zero := np.zeros(problem.shape))[1]
    return largest_eigenvalue(
        lambda move: (smooth(move.reshape(zero.shape))[1] - at_zero).ravel(), zero.size
    )


def _trend(history: History, lowest: float) -> tuple[str, float]:
    """The recent trend of the excess cost, and how many steps it takes to halve at that pace.

    The trend is `falling`, `uneven` (falling, but not steadily), `bouncing` or `rising`.
    """
    cost, half = history.cost, (len(history) - 1) // 2
    if cost[-1] > cost[0]:
        return "rising", math.inf
    late = np.log2(np.maximum(cost[half:] - lowest, 1e-300))
    if (fall := late[0] - late[-1]) >= np.abs(np.diff(late)).sum() / 2:
        return "falling", np.ptp(history.iteration[half:]) / fall if fall else math.inf
    earlier, later = np.array_split(late, 2)
    # A steady fall would make the gap between the halves 3.5 times the deviation within one.
    return "uneven" if earlier.mean() - later.mean() > 2 * later.std() else "bouncing", math.inf


def _culprits(problem: Problem, whitening: Whitening) -> tuple[list[str], list[str]]:
    """The columns to blame: first for what standardising would fix, then for what it would not."""
    design = problem.design
    mean, spread = problem.rows.moments
    size = np.hypot(mean, spread)

    def blame(score: Array, fault: str) -> list[str]:
        worst = [repr(design.features[j].name) for j in np.argsort(-score)[:4] if score[j] > 1]
        return [f"{fault} ({', '.join(worst)})"] if worst else []

    usual = 1.0 if design.intercept else float(np.median(size))
    units = blame(np.maximum(size / usual, usual / size) / 5, "very large or small columns")
    if design.intercept:
        units += blame(np.abs(mean) / spread / 3, "columns far from centred")
    inflation = ((whitening.basis[design.intercept :].T * spread) ** 2).sum(axis=0)
    inflation[~whitening.kept[design.intercept :]] = np.inf
    return units, blame(inflation / 10, "nearly collinear columns")
