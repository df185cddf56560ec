"""Inputs on which a short step, a flat cost or a tolerance could pass for a verdict."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from oracles import lowest_pinball_loss, own_cost, run, sample, with_ones

X, Y = sample()


def assert_poisson_optimum(x, y, result, offset=0):
    """Each column's slopes cancel, which for a convex cost is the whole condition."""
    assert result.status == "converged"
    a = with_ones(x)
    mean = np.exp(a @ result.theta + offset)
    assert (np.abs((mean - y) @ a) <= 1e-8 * (np.abs(mean - y) @ np.abs(a))).all()


@pytest.mark.parametrize("seed", range(4))
def test_heavy_tails_that_a_sample_misses(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, (150_000, 3))
    y = rng.poisson(np.exp(np.clip(x[:, 0] / 2, -3, 3)))
    assert_poisson_optimum(x, y, run(x, y, gp.Poisson()))


@pytest.mark.parametrize("seed", range(5))
def test_amounts_that_span_seventy_orders_of_magnitude(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy((60, 8))
    z = x / x.std(axis=0) @ rng.normal(size=8)
    y = np.exp(np.clip(12 * z / z.std(), -80, 80)) * rng.exponential(size=60)
    slope = 1 - y / gradfit.fit(x, y, plugins=[gp.Gamma()]).predict(x)
    assert (np.abs(slope @ with_ones(x)) <= 1e-8 * (np.abs(slope) @ np.abs(with_ones(x)))).all()


@pytest.mark.parametrize("seed", range(20))
def test_weights_that_span_sixteen_orders_of_magnitude(seed):
    x, y = sample("count", 20, 10, seed)
    weight, a = 10 ** np.random.default_rng(seed).uniform(-8, 8, len(y)), with_ones(x)
    y += 1  # without zeros, an optimum exists
    result = gradfit.fit(x, y, plugins=[gp.Poisson()], sample_weight=weight)
    root = np.sqrt(weight * (mean := np.exp(a @ result.theta)))
    newton_step = np.linalg.lstsq(a * root[:, None], root * (y / mean - 1))[0]
    assert np.abs(a @ newton_step).max() < 1e-6


def test_offsets_that_span_twenty_orders_of_magnitude():
    x, y = sample("count")
    offset = np.linspace(1, 52, len(y))
    assert_poisson_optimum(x, y, run(x, y, gp.Poisson(), offset=offset), offset)


@pytest.mark.parametrize("wild", [1e9, 1e12, 1e15])
@pytest.mark.parametrize("rows", [200, 60_000])
def test_one_wild_value_on_its_own_classs_side_is_as_good_as_no_row(wild, rows):
    x, y = sample("binary", rows)
    expected = gradfit.fit(x[1:], y[1:]).theta
    x[0, 0] = wild * np.sign(expected[1]) * (2 * y[0] - 1)
    np.testing.assert_allclose(gradfit.fit(x, y).theta, expected, rtol=1e-7)


@pytest.mark.parametrize("start", [[100, 100, 100, 100], [1e6, 0, 0, 0], [-1e20, 1, 1, 1]])
def test_far_starts(start):
    x, y = sample("count")
    assert_poisson_optimum(x, y, run(x, y, gp.Poisson(), initial_theta=start))
    kinked = run(x, y, gp.Quantile(), initial_theta=start)
    assert kinked.cost == pytest.approx(lowest_pinball_loss(x, y, 0.5), rel=1e-9)
    for rule in (gp.Newton(), gp.LBFGS()):
        result = run(x, y, gp.Poisson(), rule, gp.IterationCap(100), initial_theta=start)
        if result.status == "converged":
            assert_poisson_optimum(x, y, result)
        else:
            assert f"{run(x, y, gp.Poisson()).cost:.6g} is possible" in result.message


@pytest.mark.parametrize(
    "cost",
    [
        lambda z, y: (1 - np.exp(-((z - y) ** 2) / 8), (z - y) / 4 * np.exp(-((z - y) ** 2) / 8)),
        lambda z, y: (np.log(np.cosh(z - y)), np.tanh(z - y)),
    ],
)
def test_costs_that_are_flat_or_overflow_far_from_the_target(cost):
    expected = minimize(
        lambda theta: cost(with_ones(X) @ theta, Y)[0].mean(), np.zeros(4), tol=1e-9
    )
    result = gradfit.fit(X, Y + 1000, plugins=[own_cost(cost)])
    np.testing.assert_allclose(result.theta - [1000, 0, 0, 0], expected.x, atol=1e-5)


def test_a_cost_with_no_reachable_lowest_point_is_not_converged():
    def naive_log_loss(z, y):
        return -y * np.log(expit(z)) - (1 - y) * np.log(1 - expit(z)), expit(z) - y

    steep = (15 * X[:, 0] + np.random.default_rng(0).logistic(size=len(X)) > 0) * 1.0
    assert np.max(with_ones(X) @ gradfit.fit(X, steep).theta) > 40
    for cost in (naive_log_loss, lambda z, y: (z - y, np.ones(len(z)))):
        with pytest.warns(gradfit.ConvergenceWarning, match="lowest point"):
            assert gradfit.fit(X, steep, plugins=[own_cost(cost)]).status == "stopped"


def test_a_cost_that_overflows_on_separated_classes_is_still_unbounded():
    cost = own_cost(lambda z, y: (np.log(1 + np.exp(z)) - y * z, np.exp(z) / (1 + np.exp(z)) - y))
    assert run(X, (X[:, 0] > 0) * 1.0, cost).status == "unbounded"


def test_many_separated_classes_and_levels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 20))
    assert run(x, (x @ rng.normal(size=(20, 8))).argmax(1), gp.Multinomial()).status == "unbounded"
    level, y = np.arange(4000) % 100, rng.random(4000) < 0.05
    y[level == 0] = False
    empty = sum(not y[level == k].any() for k in range(100))
    message = run({"level": level}, y, categorical=["level"]).message
    assert f"in {40 * empty} of 4,000 rows" in message


class Centres:
    @gradfit.hookimpl
    def map_features(self, x):
        return x - x.mean(axis=0)


class Logs:
    @gradfit.hookimpl
    def map_features(self, x):
        return np.log(x + np.array([9, 9, 2.5]))


class HalfSlope:
    @gradfit.hookimpl
    def smooth_penalty(self, theta):
        return theta @ theta, theta


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (
            own_cost(lambda z, y: ((z - y) ** 2 / len(y), 2 * (z - y) / len(y))),
            "other rows of its block",
        ),
        (
            own_cost(lambda z, y: ((z - y) ** 2 / y.var(), 2 * (z - y) / y.var())),
            "other rows of its block",
        ),
        (Centres(), "learn_features"),
        (Logs(), f"'x3' is not finite in row {np.argmax(X[:, 2] < -2.5)}"),
        (HalfSlope(), "not the derivative"),
    ],
)
def test_plugins_that_would_give_a_wrong_answer_are_refused(plugin, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, Y, plugins=[plugin])


def test_a_cost_may_write_into_z():
    cost = own_cost(lambda z, y: (np.subtract(z, y, out=z) ** 2 / 2, z))
    np.testing.assert_allclose(run(X, Y, cost).theta, run(X, Y).theta)


def test_a_stop_that_offers_its_own_theta_as_converged_is_checked():
    class Claims:
        @gradfit.hookimpl
        def should_stop(self):
            return gradfit.Stop("mine", "converged", theta=[9, 9, 9, 9])

    assert run(X, Y, Claims()).status == "stopped"


def test_a_users_rule_that_oscillates_is_told_so():
    class TooLong:
        @gradfit.hookimpl
        def take_step(self, state):
            return state.theta - 2.5 * state.gradient

    x, y = sample("binary")
    assert "steps are too long" in run(3 * x, y, TooLong(), gp.IterationCap(5000)).message


@pytest.mark.parametrize(
    ("data", "cost", "rule"),
    [
        ((10 * X, Y), gp.SquaredError(), lambda rate: gp.MiniBatch(rate, batch_size=1)),
        ((X, 50 * sample("count")[1]), gp.Poisson(), gp.Momentum),
    ],
)
def test_the_suggested_rate_works_for_the_rule_in_use(data, cost, rule):
    rate = float(run(*data, cost, rule(1.0)).message.split("learning_rate=")[1].split(". ")[0])
    result = run(*data, cost, rule(rate), gp.IterationCap(200))
    assert result.status != "diverged"
    assert result.cost < result.history.cost[0]


def test_splines_without_an_intercept_can_fit_a_constant():
    result = gradfit.fit(X, np.full(len(X), 5.0), plugins=[gp.Splines()], fit_intercept=False)
    np.testing.assert_allclose(result.predict(X), 5)


def test_a_first_guess_that_an_unsampled_outlier_spoils_is_not_taken():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    y = rng.poisson(np.exp(20 + x[:, 0]))
    x[1, 0] = 150
    assert_poisson_optimum(x, y, run(x, y, gp.Poisson()))


@pytest.mark.parametrize("pad", [0, 1e-12])
def test_a_log_loss_that_rounds_a_probability_is_not_refused(pad):
    class LogLoss:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            p = 1 / (1 + np.exp(-z))
            return -y * np.log(p + pad) - (1 - y) * np.log(1 - p + pad), p - y

        @gradfit.hookimpl
        def cost_traits(self):
            return gradfit.CostTraits(target="binary")

    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = 1.0 * (rng.logistic(size=3000) < 3 * x)
    x[0], y[0] = 9, 0
    own, built_in = (gradfit.fit(x, y, plugins=[cost]) for cost in (LogLoss(), gp.Logistic()))
    np.testing.assert_allclose(own.theta, built_in.theta, rtol=1e-6)


def test_bounds_beside_nested_categories_converge_unless_a_level_escapes():
    rng = np.random.default_rng(0)
    level, x = np.arange(3000) % 150, rng.normal(size=3000)
    data = {"x": x, "g": level, "h": level // 3, "y": rng.poisson(np.exp(1 - x / 3))}
    plugins = [gp.Poisson(), gp.Bounds(lower={"x": 0})]
    result = gradfit.fit(data, formula="y ~ x + C(g) + C(h)", plugins=plugins)
    assert result.status == "converged"
    means = np.bincount(level, data["y"]) / 20
    np.testing.assert_allclose(result.predict(data), means[level], rtol=1e-8)
    data["y"][level == 70] = 0
    with pytest.raises(gradfit.FitError, match="No finite optimum"):
        gradfit.fit(data, formula="y ~ x + C(g) + C(h)", plugins=plugins)
