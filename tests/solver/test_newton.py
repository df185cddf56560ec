"""The Newton loop on small problems, as observers and the user's own costs meet it."""

import numpy as np
import pytest
import statsmodels.api as sm

import gradfit
import gradfit_plugins as gp
from gradfit_plugins.solver.dense_step import WhitenedSpace
from oracles import own_cost, sample, with_ones

X, Y = sample("binary")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "cost", "family"),
    [
        ("binary", gp.Logistic(), sm.families.Binomial()),
        ("count", gp.Poisson(), sm.families.Poisson()),
        ("count", own_cost(lambda z, y: (np.exp(z) - y * z, np.exp(z) - y)), sm.families.Poisson()),
    ],
)
def test_a_fit_agrees_with_statsmodels_and_reports_true_points(kind, cost, family, intercept):
    x, y = sample(kind)
    x = (x + np.array([5, -20, 0])) * [0.01, 1, 100]
    weight, offset = np.linspace(0.5, 3, len(y)), np.sin(np.arange(len(y)))
    options = {"sample_weight": weight, "offset": offset, "fit_intercept": intercept}
    path = []

    class Watch:
        @gradfit.hookimpl
        def on_iteration(self, state):
            path.append(state)

    problem = gradfit.fit(x, y, plugins=[cost, Watch()], **options).problem
    model = sm.GLM(y, with_ones(x) if intercept else x, family, offset, var_weights=weight)
    np.testing.assert_allclose(path[-1].theta, model.fit(tol=1e-14).params, rtol=1e-9)
    for point in path:
        true = problem.evaluate(point.theta)
        assert point.cost == pytest.approx(true.cost, rel=1e-12)
        np.testing.assert_allclose(point.gradient, true.gradient, atol=1e-11)


def test_ctrl_c_keeps_the_steps_so_far():
    calls = iter(range(2))

    class Impatient(gp.Logistic):
        @gradfit.hookimpl
        def cost_traits(self):
            return super().cost_traits()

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


def test_observers_see_each_step_before_the_next_is_taken():
    events = []

    class Logged(gp.Logistic):
        @gradfit.hookimpl
        def pointwise_curvature(self, z):
            events.append("work")
            return super().pointwise_curvature(z)

        @gradfit.hookimpl
        def on_iteration(self, state):
            events.append(state.iteration)

    gradfit.fit(X, Y, plugins=[Logged()])
    assert "work" in events[events.index(1) : events.index(2)]


@pytest.mark.parametrize("rows", [2000, 150_000])
@pytest.mark.parametrize("wrong", ["slope", "curvature"])
def test_a_mistake_in_a_few_rows_is_refused(wrong, rows):
    class Slip:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            factor = np.where(y > 30, 2.0, 1.0)
            return factor * (z - y) ** 2 / 2, (1 if wrong == "slope" else factor) * (z - y)

        @gradfit.hookimpl
        def pointwise_curvature(self, y):
            return np.ones(len(y))

    x, y = sample(rows=rows)
    y[777::250] += 40
    with pytest.raises(gradfit.InputError, match=f"{wrong}.* is not the derivative"):
        gradfit.fit(x, y, plugins=[Slip(), gp.IterationCap(20)])


def test_a_subclass_of_a_tested_cost_is_checked():
    class Stiff(gp.Logistic):
        @gradfit.hookimpl
        def pointwise_curvature(self, z):
            return np.where(z == 0, 0.25, 1e14)

    with pytest.raises(gradfit.InputError, match="curvature is not"):
        gradfit.fit(X, Y, plugins=[Stiff()])


@pytest.mark.parametrize(
    ("cost", "family"),
    [
        (gp.Logistic(), sm.families.Binomial()),
        (gp.Poisson(), sm.families.Poisson()),
        (own_cost(lambda z, y: (np.exp(z) - y * z, np.exp(z) - y)), sm.families.Poisson()),
    ],
)
def test_many_columns_need_no_hessian_but_separation_is_still_found(cost, family, monkeypatch):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(3000, 130)), random.uniform(1, 2, 3000)
    y = 1.0 * (x[:, 0] / 2 + random.logistic(size=3000) > 0)
    expected = sm.GLM(y, with_ones(x), family, var_weights=weight).fit(tol=1e-13).params
    with monkeypatch.context() as patch:
        patch.delattr(WhitenedSpace, "hessian_matrix")
        result = gradfit.fit(x, y, plugins=[cost], sample_weight=weight)
    np.testing.assert_allclose(result.theta, expected, atol=1e-10)
    x[:, 5] = np.arange(3000) == y.argmin()
    with pytest.raises(gradfit.FitError, match="'x6'"):
        gradfit.fit(x, y, plugins=[cost], sample_weight=weight)


@pytest.mark.parametrize(("cost", "light"), [(gp.Logistic(), 1e-8), (gp.Poisson(), 1e-12)])
@pytest.mark.parametrize("width", [3, 60])
def test_separated_rows_are_found_however_light(cost, light, width):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, width))
    y = 1.0 * (x[:, 0] / 2 + random.logistic(size=3000) > 0)
    x[:, 2] = np.isin(np.arange(3000), np.flatnonzero(y == 0)[:3])
    with pytest.raises(gradfit.FitError, match="'x3'"):
        gradfit.fit(x, y, plugins=[cost], sample_weight=np.where(x[:, 2], light, 1))
