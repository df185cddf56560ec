"""Penalties beside columns or targets of extreme sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit_plugins import (
    Bounds,
    Gamma,
    GroupLasso,
    Huber,
    Lasso,
    Logistic,
    Poisson,
    Quantile,
    Ridge,
    SquaredError,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 70))
Y = X[:, 1] - X[:, 2] + RANDOM.logistic(size=400)


@pytest.mark.parametrize("size", [1e-7, 1e-60])
@pytest.mark.parametrize("other", [Lasso(0.01, False), GroupLasso(0.01, False), Bounds(-0.5, 0.5)])
@pytest.mark.parametrize(
    ("cost", "width"), [(SquaredError(), 4), (SquaredError(), 70), (Logistic(), 4), (Quantile(), 4)]
)
def test_a_column_too_small_to_pay_for_its_ridge_changes_nothing(cost, width, other, size):
    x, y = X[:, :width], Y > 0 if isinstance(cost, Logistic) else Y
    plugins = [cost, Ridge(0.1, standardize=False), other]
    result = gradfit.fit(x * [size, *[1] * (width - 1)], y, plugins=plugins)
    assert result.cost == pytest.approx(gradfit.fit(x[:, 1:], y, plugins=plugins).cost, rel=1e-10)


def test_a_huge_ridge_on_one_column_leaves_the_lasso_of_the_others():
    plugins = [Logistic(), Lasso(0.01)]
    result = gradfit.fit(X[:, :4], Y > 0, plugins=[*plugins, Ridge(1e20, columns=["x1"])])
    expected = gradfit.fit(X[:, 1:4], Y > 0, plugins=plugins).theta
    assert_allclose(np.delete(result.theta, 1), expected, atol=1e-9)


def test_a_separable_penalty_that_is_not_a_ridge_takes_more_than_one_step():
    class Quartic:
        @gradfit.hookimpl
        def smooth_penalty(self, theta):
            return float((theta**4).sum()), 4 * theta**3

    theta = gradfit.fit(x := X[:, :4], Y, plugins=[Quartic()]).theta
    assert_allclose(x.T @ (Y - theta[0] - x @ theta[1:]) / 400, 4 * theta[1:] ** 3, atol=1e-10)


class Smoothness:
    def __init__(self, strength):
        self.strength = strength

    @gradfit.hookimpl
    def smooth_penalty(self, theta, spread):
        steps = np.diff(theta * spread)
        gradient = -np.diff(steps, prepend=0, append=0) * spread
        return self.strength * (steps @ steps) / 2, self.strength * gradient


class PseudoHuber:
    @gradfit.hookimpl
    def smooth_penalty(self, theta, spread):
        root = np.hypot(1, gap := theta * spread - 0.3)
        return 1e3 * float((gap**2 / (root + 1)).sum()), 1e3 * gap / root * spread


@pytest.mark.parametrize(
    "plugins",
    [
        [Huber(1.0), Ridge(1.0), Lasso(0.02)],
        [Huber(1.0), Smoothness(1e8), Bounds(lower=-1)],
        [SquaredError(), Smoothness(1e8), Bounds(lower=-1)],
        [Quantile(0.37), Ridge(0.001)],
    ],
)
def test_shifting_the_target_moves_only_the_intercept(plugins):
    x, y = X[:, :30], np.round((Y + X[:, :30].sum(axis=1)) * 4096) / 4096
    plain, shifted = (gradfit.fit(x, y + shift, plugins=plugins) for shift in (0, 1e7))
    assert_allclose(shifted.theta[1:], plain.theta[1:], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-15, 1e-6, 1e12])
@pytest.mark.parametrize("penalty", [Smoothness(1.0), PseudoHuber()])
def test_a_standardised_penalty_ignores_a_columns_unit(penalty, unit):
    units, plugins = np.array([unit, *[1] * 29]), [Logistic(), penalty]
    plain, scaled = (gradfit.fit(X[:, :30] * u, Y > 0, plugins=plugins) for u in (1, units))
    assert_allclose(scaled.theta[1:] * units, plain.theta[1:], atol=1e-8)


@pytest.mark.parametrize(("unit", "offset"), [(1e12, 0), (1, -40)])
def test_a_gamma_targets_unit_moves_only_the_intercept(unit, offset):
    x, y = X[:, :4] * [1e-9, 1, 1, 1], np.exp(Y / 3)
    plugins = [Gamma(), Ridge(1, standardize=False), Lasso(1e-3, standardize=False)]
    result = gradfit.fit(x, y * unit, offset=np.full(len(y), offset), plugins=plugins)
    assert_allclose(result.theta[1:], gradfit.fit(x, y, plugins=plugins).theta[1:], atol=1e-9)


def test_tiny_poisson_targets_are_matched_in_total():
    y = 1e-12 * np.exp(Y / 3)
    result = gradfit.fit(X[:, :4], y, plugins=[Poisson(), Ridge(1), Lasso(1e-3)])
    assert result.predict(X[:, :4]).sum() / y.sum() == pytest.approx(1, rel=1e-9)
