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
    limit: int | None = None,
) -> tuple[Array, bool]:
    """x with times(x) = right, and whether it reached the relative `tolerance` within `limit`.

    Each column of a matrix is one system.
    """

    def dot(a: Array, b: Array) -> Array:
        return np.asarray(a.dot(b) if a.ndim == 1 else np.einsum("ij,ij->j", a, b))

    x, residual = np.zeros(right.shape), right
    heading = precondition(residual)
    size = dot(residual, heading)
    goal, going = tolerance**2 * size, size > 0
    for _ in range(limit or MAX_ITERATIONS):
        product = times(heading)
        curvature = dot(heading, product)
        going &= curvature > 0
        length = going * size / np.where(going, curvature, 1.0)
        x += length * heading
        residual = residual - length * product
        guess, before = precondition(residual), size
        size = dot(residual, guess)
        going &= size > goal
        if not going.any():
            break
        heading = guess + going * size / np.where(going, before, 1.0) * heading
    return x, not going.any()


def tied_columns(
    times: Operator, precondition: Operator, size: Array, limit: int | None = None
) -> np.typing.NDArray[np.bool_]:
    """Which columns take part in a combination that is 0 in every row.

    Solving for a known random answer recovers it, except along such combinations.
    """
    known = np.random.default_rng(0).normal(size=len(size)) / np.where(size > 0, size, np.inf)
    found = conjugate_gradients(times, times(known), precondition, 1e-9, limit)[0]
    return np.asarray(np.abs(found - known) * size > 1e-4)
