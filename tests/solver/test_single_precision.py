"""The single-precision Hessian that shortens fits to large data."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.single_precision import SinglePrecisionHessian
from oracles import glm, own_cost, sample, with_ones

X, Y = sample("binary", 30_000, 6)
RAW = (X.cumsum(axis=1) + np.array([0, 500, -40, 0, 3, 900])) * np.geomspace(1e-4, 1e5, 6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_it_is_the_hessian_to_four_digits_and_the_gradient_to_all(intercept, ridge):
    x, weight = RAW if intercept else X, np.linspace(1, 5, len(Y)) * 1e60
    plugins = [gp.Ridge(ridge)]
    result = gradfit.fit(x, Y, plugins=plugins, sample_weight=weight, fit_intercept=intercept)
    space, theta = WhitenedSpace.of(result.problem), 0.9 * result.theta
    rough = SinglePrecisionHessian.of(space, 1.0)
    point = rough(theta)
    a, share = with_ones(x) if intercept else x, weight / weight.sum()
    chance, whitened = expit(a @ theta), a @ space.basis
    variance = share @ (a - share @ a) ** 2
    expected = (whitened.T * share * chance * (1 - chance)) @ whitened
    expected += ridge * (space.basis.T * variance) @ space.basis
    np.testing.assert_allclose(rough.at(point).matrix, expected, atol=2e-5)
    np.testing.assert_array_equal(point.gradient, result.problem.evaluate(theta).gradient)


@pytest.mark.parametrize("x", [X * 1e-25, X * 1e25, X[:, :1] + 1e-4 * X])
def test_columns_beyond_single_precision_go_without(x):
    assert SinglePrecisionHessian.of(WhitenedSpace.of(gradfit.fit(x, Y).problem), 1.0) is None


@pytest.mark.parametrize(
    "cost", [gp.Logistic(), own_cost(lambda z, y: (np.logaddexp(0, z) - y * z, expit(z) - y))]
)
def test_a_large_fit_needs_few_steps_and_loses_no_digits(cost):
    x, y = sample("binary", 200_000, 20)
    result = gradfit.fit(x, y, plugins=[cost])
    assert result.iterations <= 5
    np.testing.assert_allclose(result.theta, glm(x, y, sm.families.Binomial()), atol=1e-11, rtol=0)
