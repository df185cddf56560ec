import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array

import gradfit
import gradfit_plugins as gp
from oracles import own_cost, run, sample, with_ones

COSTS = [
    ("number", gp.SquaredError()),
    ("number", gp.Huber(1.0)),
    ("binary", gp.Logistic()),
    ("classes", gp.Multinomial()),
    ("count", gp.Poisson()),
    ("amount", gp.Gamma()),
    ("binary", own_cost(gp.Logistic().pointwise_cost)),
]


def assert_optimal(x, y, cost, theta, ridge, lasso):
    """The conditions that are necessary and sufficient for the optimum of a convex objective."""
    slope = cost.pointwise_cost(with_ones(x) @ theta, y)[1]
    np.testing.assert_allclose(slope.mean(axis=0), 0, atol=1e-9)
    scaled = (theta[1:].T * x.std(axis=0)).T
    pull = ((x - x.mean(axis=0)) / x.std(axis=0)).T @ slope / len(y) + ridge * scaled
    np.testing.assert_allclose(pull[scaled != 0], -lasso * np.sign(scaled[scaled != 0]), atol=1e-9)
    assert (np.abs(pull[scaled == 0]) <= lasso + 1e-9).all()


@pytest.mark.parametrize(("kind", "cost"), COSTS)
@pytest.mark.parametrize(("ridge", "lasso"), [(0.1, 0), (0, 0.05), (0.1, 0.05)])
@pytest.mark.parametrize("shape", [(150, 8), (25, 60), (25_000, 8)])
def test_penalised_fits_meet_the_optimality_conditions(kind, cost, ridge, lasso, shape):
    x, y = sample(kind, *shape)
    x[:, 1] = x[:, 0]
    x = (x + 3) * np.logspace(-3, 3, shape[1])
    result = gradfit.fit(x, y, plugins=[cost, gp.Ridge(ridge), gp.Lasso(lasso)])
    assert_optimal(x, y, cost, result.theta, ridge, lasso)


def test_unstandardised_ridge_has_its_closed_form_and_its_cost():
    x, y = sample()
    x *= [1, 10, 100]
    a = with_ones(x)
    theta = np.linalg.solve(a.T @ a / len(y) + np.diag([0, 2, 2, 2]), a.T @ y / len(y))
    result = gradfit.fit(x, y, plugins=[gp.Ridge(2, standardize=False)])
    np.testing.assert_allclose(result.theta, theta, rtol=1e-11)
    assert result.cost == pytest.approx(np.mean((a @ theta - y) ** 2) / 2 + theta[1:] @ theta[1:])


@pytest.mark.parametrize(
    "rule", [gp.AutomaticSolver(), gp.GradientDescent(0.5), gp.Backtracking(), gp.Newton()]
)
def test_lasso_zeros_are_exact(rule):
    x, y = sample(columns=10)
    theta = gradfit.fit(x, y, plugins=[gp.Lasso(0.2), rule]).theta
    assert 0 < np.count_nonzero(theta[1:]) < 10
    assert_optimal(x, y, gp.SquaredError(), theta, 0, 0.2)


@pytest.mark.parametrize("penalty", [gp.Ridge(0.1), gp.Lasso(0.1)])
def test_a_constant_column_gets_zero(penalty):
    x, y = sample()
    theta = gradfit.fit(np.c_[x, np.full(len(y), 0.3)], y, plugins=[penalty]).theta
    np.testing.assert_allclose(theta, [*gradfit.fit(x, y, plugins=[penalty]).theta, 0], rtol=1e-10)


def test_quantile_with_lasso_reaches_the_linear_programmes_cost():
    x, y = sample(columns=6)
    a, rows = with_ones(x), len(y)
    factor = np.r_[0, 0.05 * x.std(axis=0)]
    aim = np.r_[factor, factor, np.full(2 * rows, 0.5 / rows)]
    lowest = linprog(aim, A_eq=np.c_[a, -a, np.eye(rows), -np.eye(rows)], b_eq=y).fun
    assert run(x, y, gp.Quantile(), gp.Lasso(0.05)).cost == pytest.approx(lowest, rel=1e-9)


@pytest.mark.parametrize("rows", [20, 5_000])
def test_lasso_sees_past_one_row_that_outweighs_the_rest(rows):
    x, y = sample(rows=rows)
    weight = np.r_[np.full(rows - 1, 1e-13 / rows), 1.0]
    y[:-1] += 1e7
    theta = gradfit.fit(x, y, plugins=[gp.Lasso(1e-3)], sample_weight=weight).theta
    # The heavy row is fitted all but exactly, which leaves a plain lasso in the gaps from it.
    gaps, share = x[:-1] - x[-1], weight[0] / weight.sum()
    spread = np.sqrt(share * (gaps**2).sum(axis=0))
    pull = share * (gaps @ theta[1:] - (y[:-1] - y[-1])) @ gaps / spread
    np.testing.assert_allclose(pull, -1e-3 * np.sign(theta[1:]), rtol=1e-5)


def test_a_users_penalty_may_tie_coefficients_together():
    class Alike:
        @gradfit.hookimpl
        def smooth_penalty(self, theta):
            return np.sum((theta - theta.mean()) ** 2) / 2, theta - theta.mean()

    x, y = sample()
    a, stiffness = with_ones(x), np.zeros((4, 4))
    stiffness[1:, 1:] = np.eye(3) - 1 / 3
    theta = np.linalg.solve(a.T @ a / len(y) + stiffness, a.T @ y / len(y))
    np.testing.assert_allclose(run(x, y, Alike()).theta, theta, rtol=1e-10)


@pytest.mark.parametrize("kind", ["number", "binary"])
def test_a_path_gives_the_same_as_separate_fits(kind):
    x, y = sample(kind, columns=8)
    penalties = [[gp.Lasso(0.2)], [gp.Lasso(0.05), gp.Ridge(0.1)], [gp.Ridge(0.01)], [gp.Lasso(0)]]
    path = gradfit.fit_path(x, y, penalties=penalties, plugins=[gp.Polynomial(1)])
    for penalty, result in zip(penalties, path, strict=True):
        np.testing.assert_allclose(result.theta, run(x, y, *penalty).theta, rtol=1e-8)


def test_a_failing_step_of_a_path_loses_no_other():
    x = np.arange(10.0)
    with pytest.warns(gradfit.ConvergenceWarning, match="separated"):
        path = gradfit.fit_path(x, x > 4, penalties=[gp.Ridge(1), gp.Ridge(0), gp.Ridge(0.1)])
    assert [result.status for result in path] == ["converged", "unbounded", "converged"]


@pytest.mark.parametrize(("kind", "cost"), COSTS[:5])
@pytest.mark.parametrize("ridge", [0, 0.003])
def test_a_weak_lasso_on_sparse_columns_is_optimal(kind, cost, ridge):
    x, y = sample(kind, 400, 600)
    x *= np.random.default_rng(0).random(x.shape) < 0.01
    x[0] = 1.0  # so that no column is constant, and some are twins
    result = gradfit.fit(csr_array(x), y, plugins=[cost, gp.Lasso(0.004), gp.Ridge(ridge)])
    assert result.status == "converged"
    assert np.count_nonzero(result.theta) > 100
    assert_optimal(x, y, cost, result.theta, ridge, 0.004)


@pytest.mark.parametrize(("kind", "cost"), COSTS[::2])
def test_a_wide_lasso_on_nearly_collinear_columns_is_optimal(kind, cost):
    x, y = sample(kind, 60, 300)
    x = np.tile(x[:, :3], 100) + x / 100
    theta = gradfit.fit(x, y, plugins=[cost, gp.Lasso(1e-3)]).theta
    assert_optimal(x, y, cost, theta, 0, 1e-3)


@pytest.mark.parametrize(("kind", "cost"), COSTS[1:5])
def test_a_tall_path_is_optimal_as_its_columns_enter(kind, cost):
    x, y = sample(kind, 2_500, 200)
    strengths = np.geomspace(0.2, 0.01, 6)
    penalties = [gp.Lasso(strength) for strength in strengths]
    path = gradfit.fit_path(x, y, penalties=penalties, plugins=[cost])
    for strength, result in zip(strengths, path, strict=True):
        assert_optimal(x, y, cost, result.theta, 0, strength)


def own_penalty(function):
    class Own:
        @gradfit.hookimpl
        def smooth_penalty(self, theta, spread):
            return function(theta, spread)

    return Own()


@pytest.mark.parametrize("way", [1, -1])
def test_a_penalty_that_acts_on_one_side_only_is_kept(way):
    x = np.linspace(-1, 1, 21)

    def cap(theta, _):
        excess = np.maximum(way * theta - 5, 0)
        return excess @ excess / 2, way * excess

    result = gradfit.fit(x, way * 20 * x, plugins=[own_penalty(cap)])
    assert result.theta[1] == pytest.approx(way * (20 * x.var() + 5) / (x.var() + 1))


def test_a_penalty_may_write_into_its_arguments_but_not_forget_the_spread():
    def ridge(theta, spread):
        theta *= spread
        spread *= theta
        return theta @ theta / 2, spread

    x, y = sample("number")
    own, built_in = (gradfit.fit(x, y, plugins=[p]) for p in (own_penalty(ridge), gp.Ridge(1)))
    np.testing.assert_allclose(own.theta, built_in.theta)
    wrong = own_penalty(lambda theta, spread: (np.sum((theta * spread) ** 2) / 2, theta * spread))
    with pytest.raises(gradfit.InputError, match="gradient of its value"):
        gradfit.fit(x, y, plugins=[wrong])


def test_separation_is_found_where_a_smoothness_penalty_is_flat():
    def smoothness(theta, _):
        steps = np.diff(theta)
        return steps @ steps / 2, -np.diff(steps, prepend=0, append=0)

    x, plugins = np.random.default_rng(0).normal(size=(200, 4)), [own_penalty(smoothness)]
    with pytest.raises(gradfit.FitError, match="No finite optimum"):
        gradfit.fit(x, x.sum(axis=1) > 0, plugins=plugins)
    assert gradfit.fit(x, x[:, 0] > 0, plugins=plugins).status == "converged"

    def capped(theta, spread):
        (value, slope), excess = smoothness(theta, spread), np.maximum(theta - 50, 0)
        return value + excess @ excess / 2, slope + excess

    assert gradfit.fit(x, x.sum(axis=1) > 0, plugins=[own_penalty(capped)]).status == "converged"
    with pytest.raises(gradfit.FitError, match="No finite optimum"):
        gradfit.fit(x, x.sum(axis=1) < 0, plugins=[own_penalty(capped)])


def test_a_link_may_write_into_z():
    class InPlace(gp.Poisson):
        @gradfit.hookimpl
        def inverse_link(self, z):
            return np.exp(z, out=z)

    x, y = sample("count")
    own, built_in = (gradfit.fit(x, y, plugins=[c]).interval(x) for c in (InPlace(), gp.Poisson()))
    np.testing.assert_allclose(own.low, built_in.low)


def test_a_penalty_that_acts_only_on_unlike_signs_is_kept():
    def unlike(theta, _):
        excess = max(-theta[0] * theta[1], 0)
        return excess**2 / 2, -excess * theta[::-1]

    x = np.random.default_rng(0).normal(size=(50, 2))
    result = gradfit.fit(x, x @ [1, -2], plugins=[own_penalty(unlike)])
    assert result.theta[1] * result.theta[2] > -1
