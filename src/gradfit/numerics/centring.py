"""The same problem in centred columns, where large offsets cannot cancel digits."""

from fractions import Fraction
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.design import Design
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point
from gradfit.numerics.matrices import Dense, parts_of

CENTRE_ROWS = 255


class _Shift(NamedTuple):
    """A matrix that is the identity plus `values` at (`rows`, `columns`)."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    values: Array
    exact: list[Fraction] | None = None

    def times(self, theta: Array, transposed: bool = False) -> Array:
        rows, columns = (self.columns, self.rows) if transposed else (self.rows, self.columns)
        result = np.array(theta)
        np.add.at(result, rows, (theta[columns].T * self.values).T)
        return result


@attrs.frozen(eq=False)
class Centring:
    """A problem in centred columns, with the way between its θ and the user's.

    The conversions are linear and act on the first axis, so they also take matrices.
    """

    problem: Problem
    _to_user: _Shift
    _from_user: _Shift

    def to_user(self, theta: Array) -> Array:
        return self._to_user.times(theta)

    def from_user(self, theta: Array | None, centred: Centred | None = None) -> Array:
        """None means 0. `centred`, the same θ in its centred form, has more digits if it fits."""
        if theta is None:
            return np.zeros(self.problem.shape)
        if centred and centred.design is self.problem.design:
            return centred.theta
        return self._from_user.times(theta)

    def gradient_to_user(self, gradient: Array) -> Array:
        return self._from_user.times(gradient, transposed=True)

    def to_user_exactly(self, high: Array, low: Array) -> Array:
        """The user's θ for a centred θ of `high + low`, rounded only once."""
        shift = self._to_user
        theta = [
            Fraction(a) + Fraction(b) for a, b in zip(high.tolist(), low.tolist(), strict=True)
        ]
        result = list(theta)
        values = shift.exact or map(Fraction, shift.values.tolist())
        for row, column, value in zip(shift.rows, shift.columns, values, strict=True):
            result[row] += value * theta[column]
        return np.array([float(value) for value in result])

    def user_point(self, point: Point, remaining: float | None = None) -> Point:
        theta, smooth = self.to_user(point.theta), self.gradient_to_user(point.smooth_gradient)
        gradient = smooth
        if point.gradient is not point.smooth_gradient:
            gradient = smooth + (point.gradient - point.smooth_gradient)
        centred = Centred(self.problem.design, point.theta)
        return Point(theta, point.cost, gradient, smooth, remaining, centred)


def centre(problem: Problem, beyond: float = 0.0) -> Centring:
    """Centre the problem's columns, if it has an intercept to make up for it.

    Subtracting takes time on every pass, so it is skipped if no column's centre is more than
    half its typical deviation from 0, or `beyond` times that deviation. Powers are always centred.
    """
    design = problem.design
    # A penalty acts on the reported coefficients, which centring a map's inputs would mix.
    inputs = bool(design.stages) and not problem.penalties
    inputs = inputs and "shift_features" in design.stages[-1].plugin
    # A lasso's columns are never whitened, so one heavy row off centre would make them parallel.
    by_weight = problem.inputs.source.weighted and any(
        "absolute_penalty" in penalty for penalty in problem.penalties
    )
    if (
        key := ("centring", problem.inputs, design, inputs, by_weight, beyond)
    ) not in problem.cache:
        problem.cache[key] = _centred_design(problem, inputs, by_weight, beyond)
    centred, *shifts = problem.cache[key]
    return Centring(attrs.evolve(problem, design=centred), *shifts)


def _centred_design(
    problem: Problem, inputs: bool, by_weight: bool, beyond: float
) -> tuple[Design, _Shift, _Shift]:
    design, nowhere = problem.design, np.zeros(0, dtype=np.intp)
    identity = _Shift(nowhere, nowhere, np.zeros(0))
    if not design.intercept:
        return design, identity, identity
    matrix = problem.inputs.sample(CENTRE_ROWS).matrix
    for stage in design.stages[: -1 if inputs else None]:
        matrix = stage(matrix)
    x = matrix.toarray()
    # The median is a value of the column, so whole numbers stay whole and a constant becomes 0.
    ordered = np.sort(x, axis=0)
    middle = ordered[len(x) // 2]
    if inputs:
        centred = attrs.evolve(design, centre=middle, centre_inputs=True)
        return centred, _expansion(design, middle), _expansion(design, -middle)
    deviation = (ordered[len(x) * 9 // 10] - ordered[len(x) // 10]) / 2
    if by_weight:
        middle, deviation = problem.rows.moments
    for part, at in parts_of(matrix):
        middle = middle.copy()
        middle[at] *= isinstance(part, Dense)
    harmless = np.where(deviation > 0, max(beyond, 0.5) * deviation, 1e-3 * beyond)
    if (np.abs(middle) <= harmless).all():
        return design, identity, identity
    columns = np.arange(1, len(middle) + 1)
    there, back = (_Shift(0 * columns, columns, sign * middle) for sign in (-1, 1))
    return attrs.evolve(design, centre=middle), there, back


def _expansion(design: Design, middle: Array) -> _Shift:
    plugin, learnt = design.stages[-1].plugin, design.stages[-1].learnt
    centre = [Fraction(value) for value in middle.tolist()]
    terms = [
        (0 if raw is None else raw + 1, shifted + 1, factor - (raw == shifted))
        for shifted, raw, factor in plugin.call("shift_features", centre=centre, learnt=learnt)
    ]
    rows, columns, exact = zip(*terms, strict=True)
    return _Shift(np.array(rows), np.array(columns), np.array(exact, dtype=float), list(exact))
