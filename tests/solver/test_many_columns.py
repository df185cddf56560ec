"""Hundreds of dense columns under a penalty, solved with their Gram matrix or without it."""

import numpy as np
import pytest
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from gradfit.numerics import Dense, InverseRoot

ROWS, COLUMNS = 1500, 650
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, COLUMNS))
Y = 3 + X[:, :10].sum(axis=1) + RNG.normal(size=ROWS)
WEIGHT = RNG.uniform(0.5, 2, ROWS)
SHARES = WEIGHT / WEIGHT.sum()


@pytest.fixture
def squares(monkeypatch):
    """The width of each Gram matrix that is formed."""
    widths, gram = [], Dense.gram
    monkeypatch.setattr(Dense, "gram", lambda x, w: widths.append(x.shape[1]) or gram(x, w))
    return widths


@pytest.mark.parametrize(
    ("x", "intercept", "iterates"),
    [
        (X, True, True),
        (X + 1000, True, True),
        (X, False, True),
        (X.cumsum(axis=1), True, False),
        # One direction dwarfs the rest, so residuals fall fast while the answer stays wrong.
        (X + 100, False, False),
    ],
    ids=["independent", "offset", "no intercept", "correlated", "offset and no intercept"],
)
def test_a_ridge_iterates_only_where_that_is_quick(x, intercept, iterates, squares):
    plugins = [gp.Ridge(2.0, standardize=False)]
    result = gradfit.fit(x, Y, plugins=plugins, sample_weight=WEIGHT, fit_intercept=intercept)
    assert (not squares) == iterates
    root, centred = np.sqrt(SHARES), x - intercept * SHARES @ x
    rows = np.vstack([centred * root[:, None], np.sqrt(2.0) * np.eye(COLUMNS)])
    expected = np.linalg.lstsq(rows, np.append(Y * root, np.zeros(COLUMNS)))[0]
    assert result.theta[intercept:] == pytest.approx(expected, abs=1e-10)


def test_an_iterated_logistic_ridge_balances_its_gradient(squares):
    y = (Y > 3) * 1.0
    theta = gradfit.fit(X, y, plugins=[gp.Ridge(0.5, standardize=False)]).theta
    slope = (expit(theta[0] + X @ theta[1:]) - y) / ROWS
    assert not squares
    assert np.append(slope.sum(), slope @ X + 0.5 * theta[1:]) == pytest.approx(0, abs=1e-11)


@pytest.mark.parametrize(("strength", "few"), [(0.3, True), (0.002, False)])
def test_a_lasso_squares_all_columns_only_if_it_will_use_many(strength, few, squares):
    x, lasso = X + 0.3, gp.Lasso(strength, standardize=False)
    theta = gradfit.fit(x, Y, plugins=[lasso], sample_weight=WEIGHT).theta
    assert (max(squares) < COLUMNS) == few
    pull, used = (SHARES * (Y - theta[0] - x @ theta[1:])) @ x, theta[1:] != 0
    assert pull[used] == pytest.approx(strength * np.sign(theta[1:][used]), abs=1e-10)
    assert (np.abs(pull[~used]) <= strength).all()


@pytest.mark.parametrize("size", [1, 192, 500])
def test_a_root_in_blocks_inverts_its_matrix(size):
    matrix = X[:, :size].T @ X[:, :size]
    root, identity = InverseRoot(matrix), np.eye(size)
    assert root.transposed_times(matrix @ root.times(identity)) == pytest.approx(
        identity, abs=1e-12
    )
    assert root.solve(matrix[0]) == pytest.approx(identity[0], abs=1e-12)
