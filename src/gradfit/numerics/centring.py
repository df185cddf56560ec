"""The same problem in centred columns, where large offsets cannot cancel digits."""

from fractions import Fraction
from typing import NamedTuple

import attrs
import numpy as np

from gradfit.core.design import Design
from gradfit.core.matrix import Positions
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point
from gradfit.numerics.dense import Dense
from gradfit.numerics.matrices import parts_of

# A centre is the median of a sample or, where sorting that would be slow, the mean.
CENTRE_ROWS, MOST_SORTED_COLUMNS = 255, 1000


class _Shift(NamedTuple):
    """A matrix that is the identity plus `first_row` and, for powers, the entries of `exact`."""

    first_row: Array | None = None
    others: tuple[Positions, Positions, Array] | None = None
    exact: tuple[tuple[int, int, Fraction], ...] = ()

    def times(self, theta: Array) -> Array:
        result = theta.copy()
        if self.first_row is not None:
            result[0] += (
                self.first_row.dot(theta) if theta.ndim < 3 else theta.T.dot(self.first_row).T
            )
        if self.others is not None:
            rows, columns, values = self.others
            np.add.at(result, rows, (theta[columns].T * values).T)
        return result

    def transposed_times(self, gradient: Array) -> Array:
        if self.first_row is not None:
            return np.asarray(gradient + np.multiply.outer(self.first_row, gradient[0]))
        if self.others is None:
            return gradient
        rows, columns, values = self.others
        return _Shift(None, (columns, rows, values)).times(gradient)


@attrs.frozen(eq=False)
class Centring:
    """A problem in centred columns, with the conversions between its θ and the user's.

    The conversions are linear and act on the first axis, so they also take matrices.

    Attributes:
        redundant: Rows of the user's θ that are to be 0, and for each a change of θ that adds 1 to
            it and moves no fitted value.
    """

    problem: Problem
    _to_user: _Shift
    _from_user: _Shift
    redundant: tuple[Positions, Array] | None = None

    @property
    def lower_terms(self) -> Positions:
        """The rows of θ to which converting adds a share of some power or product."""
        rows, _, values = self._to_user.others or np.zeros((3, 0), np.intp)
        return np.unique(rows[values != 0])

    def to_user(self, theta: Array) -> Array:
        return self._zeroed(self._to_user.times(theta))

    def _zeroed(self, theta: Array) -> Array:
        if self.redundant:
            rows, changes = self.redundant
            theta -= np.tensordot(changes, theta[rows], 1)
            theta[rows] = 0.0
        return theta

    def from_user(self, theta: Array | None, centred: Centred | None = None) -> Array:
        """None means 0. `centred`, the same θ in its centred form, has more digits if it fits."""
        if theta is None:
            return np.zeros(self.problem.shape)
        if centred and centred.design is self.problem.design:
            return centred.theta
        return self._from_user.times(theta)

    def gradient_to_user(self, gradient: Array) -> Array:
        return self._from_user.transposed_times(gradient)

    def to_user_exactly(self, high: Array, low: Array) -> Array:
        """The user's θ for a centred θ of `high + low`, rounded only once."""
        shift, result = self._to_user, high + low
        entries = shift.exact
        if shift.first_row is not None:
            entries = tuple(
                (0, j, Fraction(c)) for j, c in enumerate(shift.first_row.tolist()) if c
            )
        needed = {at for row, column, _ in entries for at in (row, column)}
        theta = {at: Fraction(high[at]) + Fraction(low[at]) for at in needed}
        sums = {row: theta[row] for row, _, _ in entries}
        for row, column, value in entries:
            sums[row] += value * theta[column]
        result[list(sums)] = list(map(float, sums.values()))
        return self._zeroed(result)

    def user_point(self, point: Point, remaining: float | None = None) -> Point:
        gradient = smooth = self.gradient_to_user(point.smooth_gradient)
        if point.gradient is not point.smooth_gradient:
            gradient = smooth + (point.gradient - point.smooth_gradient)
        centred = Centred(self.problem.design, point.theta)
        return Point(self.to_user(point.theta), point.cost, gradient, smooth, remaining, centred)


def uncentred(problem: Problem) -> Centring:
    """The problem as it is, for where centring would save no digits."""
    return Centring(problem, _Shift(), _Shift())


def centre_columns(problem: Problem, beyond: float = 0.0) -> Centring:
    """As `centre`, but with no regard for redundant columns."""
    design, penalties = problem.design, problem.penalties
    # A penalty acts on the reported coefficients, which centring a map's inputs would mix.
    inputs = bool(design.stages) and not penalties and design.stages[-1].movable is not None
    # A lasso's columns are never whitened, so one heavy row off centre would make them parallel.
    by_weight = (
        bool(penalties) and problem.inputs.source.weighted and not problem.penalty.smooth_only
    )
    options = inputs, by_weight, beyond, problem.shape[0]
    centred, there, back = problem.memo(_centred_design, *options)
    return Centring(problem if centred is design else problem.with_design(centred), there, back)


def _centred_design(
    problem: Problem, inputs: bool, by_weight: bool, beyond: float, size: int
) -> tuple[Design, _Shift, _Shift]:
    design = problem.design
    unchanged = design, _Shift(), _Shift()
    if not design.intercept:
        return unchanged
    cells = max(problem.rows.cells, problem.inputs.source.cells, 1)
    by_moments = by_weight or (cells > MOST_SORTED_COLUMNS and not inputs)
    matrix = problem.inputs.sample(3 if by_moments else CENTRE_ROWS).matrix
    for stage in design.stages[: -1 if inputs else None]:
        matrix = stage(matrix)
    middle, deviation = np.zeros((2, matrix.shape[1]))
    for part, at in parts_of(matrix):
        if isinstance(part, Dense) and by_moments:
            middle[at], deviation[at] = (moment[at] for moment in problem.rows.moments)
        elif isinstance(part, Dense):
            ordered, count = np.sort(part.x, axis=0), part.shape[0]
            middle[at] = ordered[count // 2]
            deviation[at] = (ordered[count * 9 // 10] - ordered[count // 10]) / 2
    varies = deviation > 0
    harmless = np.where(varies, max(beyond, 0.5) * deviation, 1e-3 * beyond)
    if not inputs and (np.abs(middle) <= harmless).all():
        return unchanged
    # A rounded centre reveals no row's value, and integers stay exact when it is subtracted.
    # A constant column keeps its own value, and so becomes exactly 0.
    unit = np.ldexp(1 / 16, np.frexp(deviation)[1])
    middle = np.where(varies, np.rint(middle / unit) * unit, middle)
    if inputs:
        movable, everywhere, middle = design.stages[-1].movable, middle, np.zeros(len(middle))
        middle[movable] = everywhere[movable]
    centred = attrs.evolve(design, centre=middle, centre_inputs=inputs)
    if inputs:
        working = problem.with_design(centred)
        return centred, working.memo(_expansion, 1), _expansion(working, -1)
    row = np.zeros(size)
    row[1 : len(middle) + 1] = middle
    return centred, _Shift(-row), _Shift(row)


def expansion_terms(problem: Problem) -> tuple[Positions, Positions, Array]:
    """Where inputs are centred: each lower term's row of θ, its feature's row, and its factor."""
    terms = problem.memo(_expansion, 1).others
    assert terms is not None
    lower, feature, factor = terms
    real = (lower != feature) & (factor != 0)
    return lower[real], feature[real], factor[real]


def _expansion(problem: Problem, sign: int) -> _Shift:
    design = problem.design
    assert design.centre is not None
    exact = tuple(
        (0 if raw is None else raw + 1, shifted + 1, factor - 1 if raw == shifted else factor)
        for shifted, raw, factor in design.stages[-1].shift(sign * design.centre)
    )
    rows, columns, values = np.array(exact, dtype=float).reshape(-1, 3).T
    return _Shift(None, (rows.astype(np.intp), columns.astype(np.intp), values), exact)
