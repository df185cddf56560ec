"""Triangular solves. numpy has no routine for them, and scipy's is slow to import."""

import numpy as np

from gradfit.core.values import Array

BLOCK = 192


def invert_triangle(upper: Array) -> Array:
    """By recursive 2 × 2 blocks, which is several times quicker than a general inverse."""
    if (half := len(upper) // 2) < 24:
        return np.asarray(np.linalg.inv(upper))
    inverse = np.zeros(upper.shape)
    top = inverse[:half, :half] = invert_triangle(upper[:half, :half])
    bottom = inverse[half:, half:] = invert_triangle(upper[half:, half:])
    inverse[:half, half:] = -top @ upper[:half, half:] @ bottom
    return inverse


class InverseRoot:
    """W with WᵀMW = I, for a positive definite M. Only its diagonal blocks are ever formed."""

    def __init__(self, matrix: Array) -> None:
        self._lower = np.asarray(np.linalg.cholesky(matrix), np.float64)
        spans = [slice(at, at + BLOCK) for at in range(0, len(matrix), BLOCK)]
        self._blocks = [(span, invert_triangle(self._lower[span, span].T)) for span in spans]

    def times(self, right: Array) -> Array:
        """W @ right, by back substitution."""
        solved = right.copy()
        for span, inverse in reversed(self._blocks):
            solved[span] = inverse @ solved[span]
            solved[: span.start] -= self._lower[span, : span.start].T @ solved[span]
        return solved

    def transposed_times(self, right: Array) -> Array:
        """Wᵀ @ right, by forward substitution."""
        solved = np.empty(right.shape)
        for span, inverse in self._blocks:
            known = self._lower[span, : span.start] @ solved[: span.start]
            solved[span] = inverse.T @ (right[span] - known)
        return solved

    def solve(self, right: Array) -> Array:
        """M⁻¹ @ right."""
        return self.times(self.transposed_times(right))
