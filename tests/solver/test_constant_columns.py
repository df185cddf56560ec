"""Constant columns under penalties that do not leave their coefficients at 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gradfit
from gradfit import hookimpl
from gradfit_plugins import Bounds, GroupLasso, Lasso, Logistic, Ridge, SquaredError
from oracles import SumsToOne


class Prior:
    @hookimpl
    def smooth_penalty(self, theta):
        return 0.05 * ((theta - 1) ** 2).sum(), 0.1 * (theta - 1)


def data(width, unit=1.0):
    random = np.random.default_rng(width)
    x = random.normal(size=(800, width)) * (random.random((800, width)) < 3 / width)
    return x * unit, 1.0 * (x[:, :3].sum(axis=1) + random.logistic(size=800) > 0)


@pytest.mark.parametrize("cost", [SquaredError(), Logistic()])
@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_column_takes_up_what_a_constraint_leaves(cost, unit, value):
    x, y = data(3, unit)
    free = gradfit.fit(x, y, plugins=[cost]).theta[1:]
    result = gradfit.fit(np.c_[x, np.full(800, value)], y, plugins=[cost, SumsToOne()])
    assert (result.status, result.notes) == ("converged", [])
    assert_allclose(result.theta[1:], [*free, 1 - free.sum()], rtol=1e-7)


@pytest.mark.parametrize("width", [3, 200, 3200])
@pytest.mark.parametrize(
    ("others", "expected"), [([], 1.0), ([Lasso(0.02, standardize=False)], 0.8)]
)
def test_a_prior_alone_sets_the_coefficient_of_an_empty_column(width, others, expected):
    x, y = data(width)
    x[:, 1] = 0
    result = gradfit.fit(sparse.csr_array(x), y, plugins=[Logistic(), Prior(), *others])
    assert result.status == "converged"
    assert result.theta[2] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("penalty", [[Bounds(lower=0)], [GroupLasso(0.01)], [Ridge(1), Lasso(1)]])
def test_a_penalty_that_shrinks_leaves_it_redundant(penalty):
    x, y = data(3)
    result = gradfit.fit(np.c_[x, np.full(800, 0.1)], y, plugins=penalty)
    assert result.theta[-1] == 0
    assert "coefficient of 0: x4" in result.notes[-1]


def test_a_smoothness_penalty_bridges_a_run_of_empty_columns():
    class Smooth:
        @hookimpl
        def smooth_penalty(self, theta):
            rises = np.diff(theta)
            return rises @ rises / 2, -np.diff(rises, prepend=0, append=0)

    bins = np.repeat([0, 1, 2, 8, 9], 10)
    x, y, rises = np.eye(10)[bins], 5.0 + bins, np.diff(np.eye(10), axis=0)
    expected = np.linalg.solve(x.T @ x / 50 + rises.T @ rises, x.T @ y / 50)
    result = gradfit.fit(x, y, plugins=[Smooth(), Bounds(lower=0)], fit_intercept=False)
    assert_allclose(result.theta, expected, rtol=1e-8)


def test_bounds_that_rule_out_zero_give_the_nearest_value_from_any_start():
    x, y = data(3)
    for start in (None, [0, 1, 1, 1, 1.5]):
        plugins = [Logistic(), Bounds(lower=0.1, upper=2)]
        result = gradfit.fit(np.c_[x, np.full(800, 3)], y, plugins=plugins, initial_theta=start)
        assert result.theta[-1] == 0.1
        assert "or the nearest that is allowed: x4" in result.notes[0]
