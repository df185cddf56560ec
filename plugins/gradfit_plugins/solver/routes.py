"""The ways to the optimum, each a generator of points that ends with a `Stop`."""

from collections.abc import Generator

import attrs
import numpy as np

from gradfit import Array, Point, Problem, Rows, Stop
from gradfit.numerics import Centring, Whitening, centre, scales_at
from gradfit_plugins.solver.newton import NewtonSearch, hessian_price
from gradfit_plugins.solver.parabola import WELL_CONDITIONED, Parabola, parabola_of
from gradfit_plugins.solver.separation import find_separation
from gradfit_plugins.solver.smoothing import sharpen
from gradfit_plugins.solver.space import Space

Route = Generator[Point, None, Stop]

AT_THE_OPTIMUM = Stop("Reached the optimum: no step can improve on it.", "converged")
# A route reports a `remaining` below this only once it knows that a finite optimum exists.
VOUCHED = 1e-6
# Newton's method needs more steps than these only on separated data, or on a cost with near kinks.
SUSPECT_SEPARATION_AT, SUSPECT_KINKS_AT = 25, 60
# Offsets of up to this many deviations cost fewer digits than are worth a subtraction in each pass.
HARMLESS_OFFSET = 2e3


def route_to_optimum(problem: Problem, theta: Array | None) -> Route:
    """The best route for this problem, from θ if it is given."""
    if quadratic := parabola_of(problem):
        route = _penalised_parabola if problem.penalties else _least_squares
        return route(problem, *quadratic, theta)
    if not problem.smooth:
        centring = centre(problem)
        space, start = enter(problem, centring, theta)
        return _sharpening(problem, centring, space, start)
    price = hessian_price(problem)
    centring = centre(problem, HARMLESS_OFFSET if price else 0.0)
    if price and (pilot := _pilot(centring.problem)):
        space, start, hessian = pilot
        start = start if theta is None else centring.from_user(theta)
        working = centring.problem
        search = NewtonSearch(
            working, space, working.evaluate(start), hessian, price, working.evaluate
        )
        return follow(problem, centring, search, bounded=True)
    return newton_route(problem, theta, price)


def newton_route(problem: Problem, theta: Array | None, price: float) -> Route:
    centring = centre(problem)
    space, start = enter(problem, centring, theta)
    working = centring.problem
    search = NewtonSearch(working, space, working.evaluate(start), None, price, working.evaluate)
    return follow(problem, centring, search, bounded=False)


def enter(problem: Problem, centring: Centring, theta: Array | None) -> tuple[Space, Array]:
    """The whitened space of the centred problem, and θ in it."""
    working = centring.problem
    start = np.zeros(problem.shape) if theta is None else centring.from_user(theta)
    space = Space.of(working, _typical_curvature(working))
    note_redundant(problem, space.whitening)
    return space, space.enter(start)


def follow(problem: Problem, centring: Centring, search: NewtonSearch, bounded: bool) -> Route:
    """Take Newton steps, making sure on the way that there is an optimum to reach."""
    for steps in range(SUSPECT_KINKS_AT + search.point.theta.size):
        if not bounded and (search.remaining <= VOUCHED or steps == SUSPECT_SEPARATION_AT):
            if not _vouches(search) and (unbounded := find_separation(problem)):
                if not steps:
                    yield centring.user_point(search.point, np.inf)
                return unbounded
            bounded = True
        yield centring.user_point(search.point, search.remaining)
        if not search.advance():
            if not bounded and (unbounded := find_separation(problem)):
                return unbounded
            if search.at_rounding:
                return AT_THE_OPTIMUM
            break
    if len(problem.shape) == 2:
        return Stop("The solver could make no more progress.", warn=True)
    return (yield from _sharpening(problem, centring, search.space, search.point.theta))


def _vouches(search: NewtonSearch) -> bool:
    """A vanishing Newton step under a firm Hessian proves that the optimum is finite."""
    hessian = search.refresh()
    if search.remaining > 10 * VOUCHED or not len(hessian):
        return not len(hessian)
    if search.problem.absolute_penalty is not None:
        free = search.space.gradient(search.problem.absolute_penalty) == 0
        firmest, hessian = hessian.diagonal().max(), hessian[free][:, free]
    else:
        firmest = hessian.diagonal().max()
    try:
        np.linalg.cholesky(hessian - 1e-7 * firmest * np.eye(len(hessian)))
    except np.linalg.LinAlgError:
        return False
    return True


def _pilot(problem: Problem) -> tuple[Space, Array, Array] | None:
    """Solve a sample first, for a start and a Hessian that leave all the rows few passes to make.

    A sample that misses a rare category or class is collinear or separated, and is given up. One
    that is neither proves the same of all the rows.
    """
    count, size = problem.rows.count, int(np.prod(problem.shape))
    rows = min(max(count // 24, 40 * size, 4000), 4_000_000 // problem.shape[0])
    if count < 4 * rows or rows < 10 * size:
        return None
    if (key := ("pilot rows", problem.inputs)) not in problem.cache:
        problem.cache[key] = Rows.of(problem.inputs.sample(rows))
    # The shared cache has the spread of all rows, so both problems have the same penalty.
    sample = attrs.evolve(problem, inputs=problem.cache[key])
    curvature = _typical_curvature(sample)
    space = Space.of(sample, curvature)
    if not space.whitening.kept.all():
        return None
    start, guess = np.zeros(problem.shape), curvature * np.eye(len(space.free))
    price = hessian_price(sample)
    known = guess if price and problem.absolute_penalty is None else None
    search = NewtonSearch(sample, space, sample.evaluate(start), known, price, sample.evaluate)
    for _ in range(3 * SUSPECT_SEPARATION_AT):
        if search.remaining <= VOUCHED or not search.advance():
            break
    if not _vouches(search):
        return None
    return attrs.evolve(space, problem=problem), search.point.theta, search.refresh()


def _typical_curvature(problem: Problem) -> float:
    scales = scales_at(problem, np.zeros(problem.shape))
    return scales.slope / scales.reach / 2 or 1.0


def _sharpening(problem: Problem, centring: Centring, space: Space, start: Array) -> Route:
    working = centring.problem
    yield centring.user_point(working.evaluate(start), np.inf)
    for theta, remaining in sharpen(working, space, start):
        yield centring.user_point(working.evaluate(theta), remaining)
    return (
        Stop("The solver could make no more progress.", warn=True) if remaining else AT_THE_OPTIMUM
    )


def _least_squares(
    problem: Problem, centring: Centring, parabola: Parabola, theta: Array | None
) -> Route:
    start = np.zeros(problem.shape) if theta is None else centring.from_user(theta)
    loss, gradient = parabola.loss_at(start)
    yield centring.user_point(Point(start, loss, gradient, gradient), np.inf)
    note_redundant(problem, parabola.whitening)
    lowest, digits = parabola.optimum
    point = centring.user_point(lowest, 0.0)
    if np.isfinite(lowest.theta + digits).all():
        point = point._replace(theta=centring.to_user_exactly(lowest.theta, digits))
    yield point
    return AT_THE_OPTIMUM


def _penalised_parabola(
    problem: Problem, centring: Centring, parabola: Parabola, theta: Array | None
) -> Route:
    working = centring.problem
    space = Space.of(working, parabola.curvature, parabola.gram)
    note_redundant(problem, space.whitening)
    start = space.enter(np.zeros(problem.shape) if theta is None else centring.from_user(theta))
    if space.whitening.condition > WELL_CONDITIONED:
        search = NewtonSearch(working, space, working.evaluate(start), None, 0.0, working.evaluate)
        return follow(problem, centring, search, bounded=True)

    def evaluate(theta: Array) -> Point:
        return working.penalise(theta, *parabola.loss_at(theta))

    hessian = space.matrix(parabola.curvature * parabola.gram) + space.penalty_hessian(start)
    search = NewtonSearch(working, space, evaluate(start), hessian, 0.0, evaluate, fresh=True)
    return follow(problem, centring, search, bounded=True)


def note_redundant(problem: Problem, whitening: Whitening) -> None:
    if whitening.kept.all():
        return
    names = [
        name for name, kept in zip(problem.design.names, whitening.kept, strict=True) if not kept
    ]
    count, size = problem.rows.count, len(whitening.kept)
    cause = "constant or collinear with earlier columns"
    if count < size and not problem.penalties:
        cause += f" ({size:,} coefficients cannot be told apart by {count:,} rows; add a penalty)"
    problem.note(
        f"Redundant, and so given a coefficient of 0: {', '.join(names)}. Each is {cause}."
    )
