"""Every way of storing columns must do the arithmetic of the same cells in a plain array."""

import numpy as np
import pytest
from scipy import sparse

from gradfit.numerics import Coded, Dense, Sparse, stack, to_sparse

rng = np.random.default_rng(0)
ROWS = 40
NUMBERS, CODES, VALUES = rng.normal(size=(ROWS, 3)), rng.integers(0, 5, ROWS), rng.normal(size=ROWS)
INDICATORS = np.eye(5)[CODES][:, 1:]
THIN = NUMBERS * (rng.random((ROWS, 3)) < 0.3)
PARTS = {
    "dense": (Dense(NUMBERS), NUMBERS),
    "coded": (Coded(CODES, 4), INDICATORS),
    "valued": (Coded(CODES[::-1], 4, VALUES), INDICATORS[::-1] * VALUES[:, None]),
    "sparse": (Sparse(sparse.coo_matrix(THIN)), THIN),
    "more numbers": (Dense(NUMBERS**2), NUMBERS**2),
}
MATRICES, ARRAYS = zip(*PARTS.values(), strict=True)
CASES = {**PARTS, "stacked": (stack(MATRICES), np.hstack(ARRAYS))}


@pytest.mark.parametrize(("matrix", "x"), CASES.values(), ids=CASES)
def test_a_matrix_acts_as_its_array(matrix, x):
    def same(got, expected):
        np.testing.assert_allclose(got, expected, atol=1e-12)

    matrix, weights = matrix.loaded(), np.linspace(0, 2, ROWS)
    same(matrix.toarray(), x)
    same(to_sparse(matrix).toarray(), x)
    for classes in [(), (2,)]:
        theta, values = rng.normal(size=(x.shape[1], *classes)), rng.normal(size=(ROWS, *classes))
        same(matrix.matvec(theta), x @ theta)
        same(matrix.rmatvec(values), x.T @ values)
    same(matrix.gram(None), x.T @ x)
    same(matrix.gram(weights - 1), x.T @ np.diag(weights - 1) @ x)
    for rows in (slice(3, 9), np.array([5, 1, 5]), weights > 1):
        same(matrix.take(rows).toarray(), x[rows])
    chosen = np.arange(0, x.shape[1], 2)
    same(matrix.columns(chosen).toarray(), x[:, chosen])
    same(matrix.joined([matrix.take(slice(2))]).toarray(), np.vstack([x, x[:2]]))
    shares = weights / weights.sum()
    mean, spread = matrix.moments(shares)
    same(mean, shares @ x)
    same(spread**2, shares @ (x - mean) ** 2)
