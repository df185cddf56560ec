"""The ways to the optimum, each a generator of points that ends with a `Stop`."""

from collections.abc import Generator, Iterable

import numpy as np

from gradfit import Array, Point, Problem, Stop
from gradfit.numerics import Centring, Whitening, centre
from gradfit_plugins.solver.direct import direct_path
from gradfit_plugins.solver.newton import VOUCHED, NewtonSearch, hessian_price
from gradfit_plugins.solver.parabola import WELL_CONDITIONED, Parabola, parabola_of
from gradfit_plugins.solver.pilot import start_from_sample
from gradfit_plugins.solver.separation import find_separation, separation_along
from gradfit_plugins.solver.smoothing import sharpen
from gradfit_plugins.solver.space import Space, length
from gradfit_plugins.solver.starting import ANYWHERE, Start, first_guess, is_sound

Route = Generator[Point, None, Stop]

AT_THE_OPTIMUM = Stop("Reached the optimum: no step can improve on it.", "converged")
STUCK = Stop(
    "The solver could make no more progress. Look for extreme weights or values, and check that "
    "the cost has a lowest point and stays finite.",
    warn=True,
)
# Newton's method needs more steps than these only on separated data, or on a cost with near kinks.
SUSPECT_SEPARATION_AT, SUSPECT_KINKS_AT = 30, 80
# Coming down a steep exponential takes longer, but the cost then keeps falling fast.
MAX_NEWTON_STEPS = 500


def route_to_optimum(problem: Problem, start: Start) -> Route:
    """The best route for this problem."""
    if quadratic := parabola_of(problem):
        route = _penalised_parabola if problem.penalties else _least_squares
        return route(problem, *quadratic, start)
    if start[0] is not None and start[1] is None:
        return _from_given(problem, start[0])
    if not problem.smooth:
        centring = centre(problem)
        return _sharpening(centring, *enter(problem, centring, start))
    price = hessian_price(problem)
    if not price and start[0] is None and (path := direct_path(problem)):
        return _along(path)
    if price and (pilot := start_from_sample(problem, start, price)):
        return follow(problem, *pilot, bounded=True)
    return newton_route(problem, start, price)


def _along(path: Iterable[Point]) -> Route:
    yield from path
    return AT_THE_OPTIMUM


def _from_given(problem: Problem, theta: Array) -> Route:
    centring = centre(problem)
    point = centring.user_point(centring.problem.evaluate(centring.from_user(theta)), np.inf)
    yield point
    start = (theta, point.centred) if is_sound(problem, point.cost) else ANYWHERE
    return (yield from route_to_optimum(problem, start))


def newton_route(problem: Problem, start: Start, price: float) -> Route:
    centring = centre(problem)
    space, theta = enter(problem, centring, start)
    search = NewtonSearch(space, centring.problem.evaluate(theta), price)
    return follow(problem, centring, search, bounded=False)


def enter(problem: Problem, centring: Centring, start: Start) -> tuple[Space, Array]:
    """The whitened space of the centred problem, and the starting θ in it."""
    space = Space.of(centring.problem)
    note_redundant(problem, space.whitening)
    if start[0] is None:
        return space, first_guess(space)
    return space, space.enter(centring.from_user(*start))


def follow(
    problem: Problem, centring: Centring, search: NewtonSearch, bounded: bool, may_blur: bool = True
) -> Route:
    """Take Newton steps, making sure on the way that there is an optimum to reach."""
    space, costs = search.space, []
    for steps in range(MAX_NEWTON_STEPS + search.point.theta.size):
        costs.append(search.point.cost)
        overdue = steps >= SUSPECT_KINKS_AT + search.point.theta.size
        if overdue and costs[-10] - costs[-1] < abs(costs[-1]) / 10:
            break
        unbounded = None
        if not bounded and steps >= 10 and not steps % 5:
            search.refresh()
            unbounded = separation_along(problem, search.point.theta, search.direction)
        due = search.remaining <= VOUCHED or steps == SUSPECT_SEPARATION_AT
        if due and not (bounded or unbounded):
            unbounded, bounded = None if search.vouches() else find_separation(problem), True
        yield centring.user_point(search.point, np.inf if unbounded else search.remaining)
        if unbounded:
            return unbounded
        if not search.advance():
            if not bounded and (unbounded := find_separation(problem)):
                return unbounded
            if search.at_rounding or search.remaining <= 1e-8:
                return AT_THE_OPTIMUM
            break
    if len(problem.shape) == 2 or not may_blur:
        return STUCK
    # Blurring gets past near kinks, but on a smooth cost only the true gradient gives the verdict.
    point = search.point
    for theta, _ in sharpen(centring.problem, space, point.theta):
        point = min(point, centring.problem.evaluate(theta), key=lambda found: found.cost)
        yield centring.user_point(point, np.inf)
    return (yield from follow(problem, centring, NewtonSearch(space, point), True, may_blur=False))


def _sharpening(centring: Centring, space: Space, start: Array) -> Route:
    working = centring.problem
    best = working.evaluate(start)
    yield centring.user_point(best, np.inf)
    for theta, remaining in sharpen(working, space, start):
        best = min(working.evaluate(theta), best, key=lambda point: point.cost)
        yield centring.user_point(best, remaining)
    return STUCK if remaining else AT_THE_OPTIMUM


def _least_squares(problem: Problem, centring: Centring, parabola: Parabola, start: Start) -> Route:
    theta = centring.from_user(*start)
    loss, gradient = parabola.loss_at(theta)
    yield centring.user_point(Point(theta, loss, gradient, gradient), np.inf)
    note_redundant(problem, parabola.whitening)
    lowest, digits = parabola.optimum
    left = length(parabola.whitening.basis.T @ lowest.gradient) / parabola.curvature
    size = length(parabola.whitening.root @ lowest.theta) + np.sqrt(abs(loss) / parabola.curvature)
    settled = left <= 1e-6 * size
    point = centring.user_point(lowest, 0.0 if settled else np.inf)
    if np.isfinite(lowest.theta + digits).all():
        point = point._replace(theta=centring.to_user_exactly(lowest.theta, digits))
    yield point
    return AT_THE_OPTIMUM if settled else STUCK


def _penalised_parabola(
    problem: Problem, centring: Centring, parabola: Parabola, start: Start
) -> Route:
    working = centring.problem
    if (spread := parabola.spread) is not None:
        problem.known_spread = working.known_spread = spread
    space = Space.of(working, parabola.gram)
    note_redundant(problem, space.whitening)
    theta = space.enter(centring.from_user(*start))
    if space.whitening.condition > WELL_CONDITIONED:
        search = NewtonSearch(space, working.evaluate(theta))
        return follow(problem, centring, search, bounded=True)

    def evaluate(theta: Array) -> Point:
        return working.penalise(theta, *parabola.loss_at(theta))

    hessian = space.matrix(parabola.curvature * parabola.gram) + space.penalty_hessian(theta)
    search = NewtonSearch(space, evaluate(theta), hessian=hessian, parabola=evaluate)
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
