"""Penalties so weak that they alone give some direction its curvature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gradfit
from gradfit_plugins import Bounds, GroupLasso, IterationCap, Multinomial, Ridge


@pytest.mark.parametrize(("seed", "strength"), [(76, 1e-4), (22, 1e-6)])
def test_a_column_of_ones_bounds_many_classes_as_an_intercept_does(seed, strength):
    random, flag = np.random.default_rng(seed), np.arange(60) < 4
    x, y = random.normal(size=(60, 2)), random.integers(0, 3, 60)
    y[:4] = 0, 1, 1, 0
    x, plugins = np.c_[x, flag, flag * x[:, 0]], [Multinomial(), Ridge(strength)]
    own = gradfit.fit(np.c_[np.ones(60), x], y, plugins=plugins, fit_intercept=False)
    assert own.status == "converged"
    assert own.cost == pytest.approx(gradfit.fit(x, y, plugins=plugins).cost, rel=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_group_lasso_on_nearly_parallel_columns_meets_its_optimality_conditions(seed):
    random, strength = np.random.default_rng(seed), 1e-6
    year, flag, y = (random.integers(*ends, 50) for ends in ((2000, 2020), (0, 2), (0, 3)))
    x = np.c_[year, flag, year * flag, random.normal(size=50)]
    result = gradfit.fit(x, y, plugins=[Multinomial(), GroupLasso(strength), IterationCap(30)])
    assert result.status == "converged"
    slopes, scaled = result.theta[1:] * x.std(axis=0)[:, None], (x - x.mean(axis=0)) / x.std(axis=0)
    gradient = scaled.T @ (softmax(result.theta[0] + x @ result.theta[1:], 1) - np.eye(3)[y]) / 50
    pull = strength * np.sqrt(3) * slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    assert_allclose(gradient, -pull, atol=strength / 1000)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_beside_a_weak_ridge_on_many_classes_meet_their_optimality_conditions(seed):
    random, strength = np.random.default_rng(seed), 1e-7
    year, flag, y = (random.integers(*ends, 150) for ends in ((2000, 2020), (0, 2), (0, 3)))
    t, a = random.uniform(10, 12, 150), random.normal(size=150)
    x, plugins = np.c_[year, flag, year * flag, t, a, t * a], [Ridge(strength), Bounds(lower=0)]
    result = gradfit.fit(x, y, plugins=[Multinomial(), *plugins, IterationCap(30)])
    assert result.status == "converged"
    slopes, scaled = result.theta[1:] * x.std(axis=0)[:, None], (x - x.mean(axis=0)) / x.std(axis=0)
    gradient = scaled.T @ (softmax(result.theta[0] + x @ result.theta[1:], 1) - np.eye(3)[y]) / 150
    assert_allclose(np.minimum(gradient + strength * slopes, slopes), 0, atol=strength / 1000)
