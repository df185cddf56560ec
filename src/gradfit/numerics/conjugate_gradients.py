"""Solving a positive semi-definite system from matrix-vector products alone."""

from collections.abc import Callable

import numpy as np

from gradfit.core.values import Array

Operator = Callable[[Array], Array]

MAX_ITERATIONS = 5_000


def conjugate_gradients(
    times: Operator,
    right: Array,
    precondition: Operator,
    tolerance: float,
    per_digit: float | None = None,
) -> tuple[Array, bool]:
    """x with times(x) = right, and whether it reached the relative `tolerance`.

    Each column of a matrix is one system. With `per_digit`, it gives up once a digit has taken
    more iterations than that, on average, and may take its last step unchecked: that it reached
    the tolerance is then predicted from the rate so far.
    """

    def dot(a: Array, b: Array) -> Array:
        return np.asarray(a.dot(b) if a.ndim == 1 else np.einsum("ij,ij->j", a, b))

    x, residual = np.zeros(right.shape), right
    direction = precondition(residual)
    size = dot(residual, direction)
    first, active = size, size > 0
    for done in range(MAX_ITERATIONS):
        product = times(direction)
        curvature = dot(direction, product)
        active &= curvature > 0
        length = active * size / np.where(active, curvature, 1.0)
        x += length * direction
        residual = residual - length * product
        scaled, before = precondition(residual), size
        size = dot(residual, scaled)
        active &= size > tolerance**2 * first
        slow = per_digit and (active & (size > 100 ** (1 - done / per_digit) * first)).any()
        if slow or not active.any():
            break
        direction = scaled + active * (rate := size / np.where(active, before, 1.0)) * direction
        # At so fast a rate the step lengths are nearly equal, so the last step needs no product.
        if (
            per_digit
            and (~active | ((rate < 1e-3) & (4 * rate * size <= tolerance**2 * first))).all()
        ):
            return x + active * length * direction, True
    return x, not active.any()


def probe(size: Array) -> Array:
    """A random solution for columns of these sizes, to test for rank deficiency.

    Solving with its product recovers it, except for its component in the null space.
    """
    return np.random.default_rng(0).normal(size=len(size)) / np.where(size > 0, size, np.inf)


def unrecovered(found: Array, known: Array, size: Array) -> np.typing.NDArray[np.bool_]:
    """Which columns are involved in the null space, given what was `found` for a `probe`."""
    return np.asarray(np.abs(found - known) * size > 1e-4)
