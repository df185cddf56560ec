"""Ridges on far more columns than rows, correlated as spectra and gene expressions are."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import gradfit
import gradfit_plugins as gp
from gradfit.numerics import Dense

ROWS, COLUMNS = 60, 900
RNG = np.random.default_rng(0)
FACTORS = RNG.normal(size=(ROWS, 30)) / np.arange(1, 31) ** 2
X = 5 + FACTORS @ RNG.normal(size=(30, COLUMNS)) + 1e-3 * RNG.normal(size=(ROWS, COLUMNS))
X *= RNG.lognormal(size=COLUMNS)
Y = FACTORS[:, :3] @ [1, 4, 9] + RNG.normal(size=ROWS)
WEIGHT = RNG.lognormal(size=ROWS)


def by_least_squares(x, weight, ridge, intercept=True):
    """The ridge as extra rows, which LAPACK solves without squaring anything."""
    root = np.sqrt(weight / weight.sum())
    rows = np.column_stack([np.ones((len(x), int(intercept))), x]) * root[:, None]
    extra = np.diag(np.sqrt(np.append([0.0] * intercept, ridge)))
    return np.linalg.lstsq(np.vstack([rows, extra]), np.append(Y * root, 0 * extra[0]))[0]


@pytest.mark.parametrize("strength", [10, 1e-2, 1e-6])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_optimum_takes_a_few_passes_however_correlated_the_columns(
    strength, intercept, monkeypatch
):
    passes, rmatvec = [], Dense.rmatvec
    monkeypatch.setattr(Dense, "rmatvec", lambda *given: passes.append(1) or rmatvec(*given))
    ridge = gp.Ridge(strength, standardize=False)
    result = gradfit.fit(X, Y, plugins=[ridge], sample_weight=WEIGHT, fit_intercept=intercept)
    expected = by_least_squares(X, WEIGHT, np.full(COLUMNS, strength), intercept)
    assert result.status == "converged"
    assert result.theta == pytest.approx(expected, abs=1e-7 * np.abs(expected).max())
    assert len(passes) < 40


def test_columns_without_a_penalty_and_constant_ones():
    x = X.copy()
    x[:, 5] = 3.0
    named = [f"x{j}" for j in range(3, COLUMNS + 1)]
    result = gradfit.fit(x, Y, plugins=[gp.Ridge(0.1, columns=named)])
    ridge = np.append([0, 0], 0.1 * x.var(axis=0)[2:])
    ridge[5] = 1.0  # any ridge gives a constant column 0
    assert result.theta == pytest.approx(by_least_squares(x, np.ones(ROWS), ridge), abs=1e-8)


def test_collinear_columns_without_a_penalty_are_named():
    x = X.copy()
    x[:, 1] = 2 * x[:, 0]
    named = [f"x{j}" for j in range(3, COLUMNS + 1)]
    result = gradfit.fit(x, Y, plugins=[gp.Ridge(0.1, columns=named)])
    expected = by_least_squares(x, np.ones(ROWS), np.append([0, 0], 0.1 * x.var(axis=0)[2:]))
    assert result.predict(x) == pytest.approx(expected[0] + x @ expected[1:], abs=1e-8)
    assert any("not unique: x1, x2." in note for note in result.notes)


def test_a_ridge_too_faint_for_rounding_still_interpolates():
    result = gradfit.fit(X, Y, plugins=[gp.Ridge(1e-20)])
    assert result.predict(X) == pytest.approx(Y, abs=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
def test_classes_reach_a_zero_gradient(classes):
    y = np.argsort(np.argsort(Y)) * classes // ROWS
    cost = gp.Logistic() if classes == 2 else gp.Multinomial()
    theta = gradfit.fit(X, y, plugins=[cost, gp.Ridge(1e-3, standardize=False)]).theta
    z = theta[0] + X @ theta[1:]
    slope = expit(z) - y if classes == 2 else softmax(z, axis=1) - np.eye(classes)[y]
    assert slope.mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert X.T @ slope / ROWS + 1e-3 * theta[1:] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("unit", [1e7, 1e13])
def test_one_column_in_far_larger_units_does_not_swamp_the_rest(unit):
    x = X.copy()
    x[:, 0] *= unit
    result = gradfit.fit(x, Y, plugins=[gp.Ridge(0.1, standardize=False)])
    expected = by_least_squares(X, np.ones(ROWS), np.append(0.1 / unit**2, [0.1] * (COLUMNS - 1)))
    assert result.iterations < 5
    assert result.predict(x) == pytest.approx(expected[0] + X @ expected[1:], abs=1e-8)


def test_counts_of_zero_under_a_weak_ridge_take_no_more_than_dozens_of_steps():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(50, 2000))
    y = rng.poisson(np.exp(x[:, 0]))
    result = gradfit.fit(x, y, plugins=[gp.Poisson(), gp.Ridge(1e-5, standardize=False)])
    pull = x.T @ (result.predict(x) - y) / len(y) + 1e-5 * result.theta[1:]
    assert pull == pytest.approx(0, abs=1e-11)
    assert result.iterations < 60
