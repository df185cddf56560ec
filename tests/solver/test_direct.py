"""The short route for small problems: right where it is taken, and dropped where it is unsafe."""

import numpy as np
import pytest
import statsmodels.api as sm

import gradfit
import gradfit_plugins as gp
from gradfit_plugins.solver.direct import direct_path
from oracles import own_cost, run, sample, with_ones


def path_for(x, y, cost, **options):
    return direct_path(run(x, y, cost, **options).problem)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "cost", "family"),
    [
        ("binary", gp.Logistic(), sm.families.Binomial()),
        ("count", gp.Poisson(), sm.families.Poisson()),
        ("count", own_cost(lambda z, y: (np.exp(z) - y * z, np.exp(z) - y)), sm.families.Poisson()),
    ],
)
def test_it_agrees_with_statsmodels_and_reports_true_points(kind, cost, family, intercept):
    x, y = sample(kind)
    x = (x + np.array([5, -20, 0])) * [0.01, 1, 100]
    weight, offset = np.linspace(0.5, 3, len(y)), np.sin(np.arange(len(y)))
    options = {"sample_weight": weight, "offset": offset, "fit_intercept": intercept}
    problem = gradfit.fit(x, y, plugins=[cost], **options).problem
    path = direct_path(problem)
    model = sm.GLM(y, with_ones(x) if intercept else x, family, offset, var_weights=weight)
    np.testing.assert_allclose(path[-1].theta, model.fit(tol=1e-14).params, rtol=1e-9)
    for point in path:
        true = problem.evaluate(point.theta)
        assert point.cost == pytest.approx(true.cost, rel=1e-12)
        np.testing.assert_allclose(point.gradient, true.gradient, atol=1e-11)


X, Y = sample("binary")


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, (X[:, 0] > 0) * 1.0),
        (np.c_[X, Y * (np.arange(200) < 9)], Y),
        (np.c_[X, X[:, 0] - X[:, 1]], Y),
        (np.c_[X, np.full(200, 0.1)], Y),
        (X + 1e9, Y),
    ],
    ids=["separated", "one level separated", "collinear", "constant", "far from 0"],
)
def test_hard_data_is_left_to_the_careful_route(x, y):
    assert path_for(x, y, gp.Logistic()) is None


def test_a_cost_that_bends_down_is_left_to_the_careful_route():
    cauchy = own_cost(lambda z, y: (np.log1p((z - y) ** 2), 2 * (z - y) / (1 + (z - y) ** 2)))
    assert path_for(*sample(), cauchy) is None


def test_ctrl_c_keeps_the_steps_so_far():
    calls = iter(range(3))

    class Impatient(gp.Logistic):
        @gradfit.hookimpl
        def pointwise_curvature(self, z):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return super().pointwise_curvature(z)

    result = gradfit.fit(X, Y, plugins=[Impatient()])
    assert (result.status, result.iterations) == ("stopped", 2)
    np.testing.assert_array_equal(result.theta, gradfit.fit(X, Y).history.theta[2])


@pytest.mark.parametrize("rows", [200, 50_000])
@pytest.mark.parametrize("weighted", [True, False])
def test_a_cost_may_give_long_doubles_or_one_curvature_for_all_rows(rows, weighted):
    long = own_cost(lambda z, y: ((z - y) ** 2 / np.longdouble(2), np.longdouble(z - y)))

    class Even(type(long)):
        @gradfit.hookimpl
        def pointwise_curvature(self):
            return 1.0

    x, y = sample(rows=rows, columns=8)
    weight = np.linspace(1, 2, rows) if weighted else None
    expected = sm.GLM(y, with_ones(x), var_weights=weight).fit().params
    for cost in (long, Even()):
        theta = gradfit.fit(x, y, plugins=[cost], sample_weight=weight).theta
        np.testing.assert_allclose(theta, expected, atol=1e-10)


def test_an_overstated_curvature_does_not_pass_for_convergence():
    class Stiff(gp.Logistic):
        @gradfit.hookimpl
        def pointwise_curvature(self, z):
            return np.where(z == 0, 0.25, 1e14)

    assert path_for(X, Y, Stiff()) is None
