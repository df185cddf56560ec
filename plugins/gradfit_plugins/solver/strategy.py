"""Which method solves each kind of problem. A search yields points and ends with a `Stop`."""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Centred, Point, Problem, Stop
from gradfit.display import first_few
from gradfit.numerics import (
    Centring,
    centre,
    is_wide,
    loses_slopes,
    norm,
    scales_at,
    uncentred,
    whiten,
)
from gradfit_plugins.solver.collinearity import SEVERE, TOO_COLLINEAR, CollinearityCheck
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.elastic_net import elastic_net_step
from gradfit_plugins.solver.many_columns import needs_no_gram
from gradfit_plugins.solver.newton import PROVEN, NewtonSearch, space_for
from gradfit_plugins.solver.proximal_step import ProximalSpace, ProximalStep
from gradfit_plugins.solver.quadratic import WELL_CONDITIONED, QuadraticLoss, quadratic_loss
from gradfit_plugins.solver.reduced_step import reduced_instead
from gradfit_plugins.solver.separation_check import SeparationCheck
from gradfit_plugins.solver.smoothing import smoothing_path
from gradfit_plugins.solver.space import Space
from gradfit_plugins.solver.starting import ANYWHERE, Start, first_guess, is_sound
from gradfit_plugins.solver.warm_start import start_from_sample
from gradfit_plugins.solver.wide_step import ScaledSpace

Search = Generator[Point, None, Stop]

AT_THE_OPTIMUM = Stop("Reached the optimum: no step can improve on it.", "converged")
STUCK = Stop(
    "The solver could make no more progress. Look for extreme weights or values, and check that "
    "the cost has a lowest point and stays finite.",
    warn=True,
)
# After this many steps with a nearly singular Hessian, the columns are checked for collinearity.
SUSPECT_COLLINEAR_AT = 15
# Newton's method needs more steps than this only on a nearly nonsmooth cost, or coming down a
# steep exponential, where the cost keeps falling fast.
SUSPECT_KINKS_AT, MAX_NEWTON_STEPS = 80, 500
# Centring is a large part of a small fit. Up to this condition number, offsets included, at most
# four digits are lost without it.
SMALL_CELLS, MILD_CONDITION = 100_000, 1e4


def search_for_optimum(problem: Problem, start: Start) -> Search:
    """The best search for this problem."""
    if not needs_no_gram(problem, start[0] is None) and (quadratic := quadratic_loss(problem)):
        search = _penalised_least_squares if problem.penalties else _least_squares
        return search(problem, *quadratic, start)
    if start[0] is not None and start[1] is None:
        return _from_given(problem, start[0])
    if not problem.smooth:
        centring = centre(problem)
        return _through_kinks(problem, centring, *enter(centring, start))
    if warm := start_from_sample(problem, start):
        return _newton(problem, *warm, bounded=True)
    return newton_search(problem, start)


class _Latest:
    """The latest penalised search of some rows. The next fit of a path begins where it ended."""

    def __init__(self, *_: object) -> None:
        self.search: NewtonSearch | None = None


def _from_given(problem: Problem, theta: Array) -> Search:
    centring = centre(problem)
    working, hessian = centring.problem, None
    latest = working.memo(_Latest, problem.cost).search
    if latest and np.array_equal(centring.to_user(latest.point.theta), theta):
        # Only the penalty differs, so the rows need not be read again.
        ended, zero = latest.point, np.zeros(problem.shape)
        penalty = latest.problem.penalise(ended.theta, 0.0, zero)
        loss, gradient = ended.cost - penalty.cost, ended.smooth_gradient - penalty.smooth_gradient
        point, hessian = working.penalise(ended.theta, loss, gradient), latest.hessian
    else:
        point = working.evaluate(centring.from_user(theta))
    yield centring.user_point(point, np.inf)
    if not is_sound(problem, point.cost):
        return (yield from search_for_optimum(problem, ANYWHERE))
    if hessian is None or not problem.penalties or not math.isfinite(point.cost):
        return (
            yield from search_for_optimum(problem, (theta, Centred(working.design, point.theta)))
        )
    space = space_for(working)
    carried = hessian.carried_to(space) if isinstance(hessian, ProximalStep) else None
    return (yield from _newton(problem, centring, NewtonSearch(space, point, carried), False))


def newton_search(problem: Problem, start: Start, exact: bool = False) -> Search:
    plain = not problem.penalties and not problem.inputs.source.weighted
    small = plain and problem.rows.count * problem.shape[0] <= SMALL_CELLS and not is_wide(problem)
    whitening = problem.memo(whiten) if small else None
    harmless = whitening and whitening.condition <= MILD_CONDITION and whitening.kept.all()
    centring = uncentred(problem) if harmless else centre(problem)
    space, theta = enter(centring, start)
    return _newton(problem, centring, _begin(space, theta, exact), bounded=False)


def _begin(space: Space, theta: Array, exact: bool = False) -> NewtonSearch:
    search = NewtonSearch(space, space.problem.evaluate(theta), exact=exact)
    # A wide model's redundant columns are known only after its first Hessian.
    if isinstance(space, ScaledSpace) and theta[: len(space.kept)][~space.kept].any():
        search = NewtonSearch(space, space.problem.evaluate(space.enter(theta)), exact=exact)
    return search


def enter(centring: Centring, start: Start) -> tuple[Space, Array]:
    """The space of the centred problem, and the starting θ in it."""
    space = space_for(centring.problem)
    return space, space.enter(
        first_guess(space) if start[0] is None else centring.from_user(*start)
    )


def _newton(
    problem: Problem, centring: Centring, search: NewtonSearch, bounded: bool, fallback: bool = True
) -> Search:
    """Take Newton steps, checking that an optimum exists. `fallback` allows smoothing if stuck."""
    space, costs, check = search.space, [], SeparationCheck(problem, search, bounded)
    columns = CollinearityCheck(space)
    note_redundant(problem, space)
    if problem.penalties and space.kept.all():
        search.problem.memo(_Latest, problem.cost).search = search
    allowance = min(search.point.theta.size, MAX_NEWTON_STEPS)
    for steps in range(MAX_NEWTON_STEPS + allowance):
        costs.append(search.point.cost)
        if steps >= SUSPECT_KINKS_AT + allowance and costs[-10] - costs[-1] < abs(costs[-1]) / 10:
            break
        slow = steps == SUSPECT_COLLINEAR_AT and not search.hessian.definite
        reduced = reduced_instead(space, search.hessian)
        if better := reduced or columns.better_space(search.point, search.scales, slow):
            search = _begin(better, search.point.theta)
            return (yield from _newton(problem, centring, search, check.bounded, fallback))
        unbounded = None if check.bounded else check.after(steps)
        trusted = check.bounded and columns.cancellation <= SEVERE
        remaining = search.remaining if trusted else max(search.remaining, 2 * PROVEN)
        yield centring.user_point(search.point, np.inf if unbounded else remaining)
        if unbounded:
            return unbounded
        if not search.advance():
            if not check.bounded and (unbounded := check.at_the_end()):
                return unbounded
            if check.bounded and search.is_settled and columns.cancellation <= SEVERE:
                return AT_THE_OPTIMUM
            break
    if columns.cancellation > SEVERE:  # the cost so far may have come from the Gram matrix
        yield centring.user_point(centring.problem.evaluate(search.point.theta), np.inf)
        return TOO_COLLINEAR
    if problem.layout.classes or problem.parameters or not fallback or not check.bounded:
        return STUCK
    # Smoothing gets past near kinks, but convergence on a smooth cost needs the true gradient.
    point = search.point
    for theta, _ in smoothing_path(space, point.theta):
        point = min(point, centring.problem.evaluate(theta), key=lambda found: found.cost)
        yield centring.user_point(point, np.inf)
    return (yield from _newton(problem, centring, NewtonSearch(space, point), True, fallback=False))


def _through_kinks(problem: Problem, centring: Centring, space: Space, start: Array) -> Search:
    working = centring.problem
    best = working.evaluate(start)
    yield centring.user_point(best, np.inf)
    columns = CollinearityCheck(space)
    # These steps can stall before any term is large, so the first and last θ are always checked.
    if better := columns.better_space(best, scales := scales_at(working, start), True):
        return (yield from _through_kinks(problem, centring, better, start))
    for theta, remaining in smoothing_path(space, start):
        note_redundant(problem, space)
        point, scales = working.evaluate(theta), scales_at(working, theta, scales.width)
        slack = 1e-6 * (abs(best.cost) + scales.slope * (scales.size + scales.width))
        if not (remaining or point.cost <= best.cost + slack):
            return STUCK  # the cost has risen, so the claim of convergence is false
        # An outlier can swamp the cost, so a rise within rounding says nothing against a later θ.
        best = point if point.cost <= best.cost + 1e-14 * abs(best.cost) else best
        if better := columns.better_space(best, scales, not remaining):
            return (yield from _through_kinks(problem, centring, better, theta))
        if columns.cancellation > SEVERE and not remaining:
            yield centring.user_point(best, np.inf)
            return TOO_COLLINEAR
        yield centring.user_point(best, remaining)
    return STUCK if remaining else AT_THE_OPTIMUM


def _least_squares(
    problem: Problem, centring: Centring, loss: QuadraticLoss, start: Start
) -> Search:
    theta, whitening = centring.from_user(*start), loss.whitening
    value, gradient = loss.at(theta)
    yield centring.user_point(Point(theta, value, gradient, gradient), np.inf)
    if not whitening.kept.all():
        note_redundant(problem, WhitenedSpace(loss.problem, whitening))
        loss.problem.memo(whiten, found=whitening)  # the model's null space needs it again
    lowest, digits = loss.optimum
    left = norm(whitening.basis.T @ lowest.gradient) / loss.curvature
    size = norm(whitening.root @ lowest.theta) + np.sqrt(abs(value) / loss.curvature)
    settled = left <= 1e-6 * size
    point = centring.user_point(lowest, 0.0 if settled else np.inf)
    if digits.any() and np.isfinite(lowest.theta + digits).all():
        point = point._replace(theta=centring.to_user_exactly(lowest.theta, digits))
    yield point
    return AT_THE_OPTIMUM if settled else STUCK


def _penalised_least_squares(
    problem: Problem, centring: Centring, loss: QuadraticLoss, start: Start
) -> Search:
    working = centring.problem
    if problem.known_spread is None:  # saves the penalties a pass of their own
        problem.use_spread(loss.spread)
        working.use_spread(loss.spread)

    def evaluate(theta: Array) -> Point:
        return working.penalise(theta, *loss.at(theta))

    theta = centring.from_user(*start)
    if found := elastic_net_step(working, loss, theta, evaluate):
        return _one_step(centring, *found)
    space: Space
    if working.penalty.smooth_only:
        space = WhitenedSpace.of(working, loss.gram, loss.curvature)
    elif loses_slopes(working):
        space = space_for(working)
    else:
        space = ProximalSpace(working, np.sqrt(loss.gram.diagonal()), loss.curvature * loss.gram)
    theta = space.enter(theta)
    if space.condition > WELL_CONDITIONED:
        return _newton(problem, centring, NewtonSearch(space, working.evaluate(theta)), True)
    hessian = None
    if isinstance(space, WhitenedSpace):
        hessian = space.quadratic_hessian(loss.gram, loss.curvature, theta)
    return _newton(problem, centring, NewtonSearch(space, evaluate(theta), hessian, evaluate), True)


def _one_step(centring: Centring, first: Point, lowest: Point) -> Search:
    yield centring.user_point(first, np.inf)
    yield centring.user_point(lowest, 0.0)
    return AT_THE_OPTIMUM


def note_redundant(problem: Problem, space: Space) -> None:
    """Absorbed effects are not reported, so their levels are not named."""
    shown, absorbed = slice(problem.layout.slopes.stop), slice(problem.layout.slopes.stop, None)
    if not space.kept[absorbed].all() or space.tied[absorbed].any():
        problem.note(
            "The absorbed effects are not unique, since their levels are nested or fall into "
            "unconnected groups. A prediction for levels from different groups is arbitrary."
        )
    if not space.kept[shown].all():
        count, size = problem.rows.count, len(space.kept)
        cause = "constant or collinear with other columns"
        if count < size and not problem.penalties:
            cause += (
                f" ({size:,} coefficients cannot be told apart by {count:,} rows; add a penalty)"
            )
        names = _listed(problem, ~space.kept[shown])
        barred = problem.penalties and math.isinf(
            problem.penalty.nonsmooth(np.zeros(problem.shape))
        )
        value = "0, or the nearest that is allowed" if barred else "0"
        problem.note(f"Redundant, and so given a coefficient of {value}: {names}. Each is {cause}.")
    if space.tied[shown].any():
        problem.note(
            f"Collinear with each other, so that their coefficients are not unique: "
            f"{_listed(problem, space.tied[shown])}. A penalty would choose among them."
        )


def _listed(problem: Problem, chosen: NDArray[np.bool_]) -> str:
    """Only the names that are shown are made, since a million would take longer than the fit."""
    features, first = problem.design.features, problem.design.intercept
    positions = np.flatnonzero(chosen) - first
    names = [features[at].name if at >= 0 else "intercept" for at in positions[:50]]
    return first_few(names, 50, len(positions))
