"""Solving a positive semi-definite system from products alone."""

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
    heading = precondition(residual)
    size = dot(residual, heading)
    first, going = size, size > 0
    for done in range(MAX_ITERATIONS):
        product = times(heading)
        curvature = dot(heading, product)
        going &= curvature > 0
        length = going * size / np.where(going, curvature, 1.0)
        x += length * heading
        residual = residual - length * product
        guess, before = precondition(residual), size
        size = dot(residual, guess)
        going &= size > tolerance**2 * first
        slow = per_digit and (going & (size > 100 ** (1 - done / per_digit) * first)).any()
        if slow or not going.any():
            break
        heading = guess + going * (rate := size / np.where(going, before, 1.0)) * heading
        # Where a step gains digits, all have nearly one length, so the last needs no product.
        if (
            per_digit
            and (~going | ((rate < 1e-3) & (4 * rate * size <= tolerance**2 * first))).all()
        ):
            return x + going * length * heading, True
    return x, not going.any()


def probe(size: Array) -> Array:
    """A random answer for columns of these sizes.

    Solving for it recovers it, except along a combination of columns that is 0 in every row.
    """
    return np.random.default_rng(0).normal(size=len(size)) / np.where(size > 0, size, np.inf)


def unrecovered(found: Array, known: Array, size: Array) -> np.typing.NDArray[np.bool_]:
    """Which columns take part in such a combination."""
    return np.asarray(np.abs(found - known) * size > 1e-4)
