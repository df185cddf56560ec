"""Likelihoods that a user writes with the fewest hooks, against statsmodels and scipy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import gradfit
from gradfit import CostTraits, Parameter, hookimpl
from oracles import SumsToOne

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=400)
HEAVY = X + RANDOM.standard_t(4, 400)


class Gamma:
    @hookimpl
    def cost_traits(self):
        return CostTraits(dispersion="estimated")

    @hookimpl
    def pointwise_cost(self, z, y):
        return z + y * np.exp(-z), 1 - y * np.exp(-z)


class LogNormal:
    @hookimpl
    def cost_parameters(self):
        return {"sd": Parameter(1.0, "positive")}

    @hookimpl
    def cost_traits(self):
        return CostTraits(dispersion="fixed")

    @hookimpl
    def inverse_link(self, z, parameters):
        return np.exp(z + parameters["sd"] ** 2 / 2)

    @hookimpl
    def pointwise_cost(self, z, y, parameters):
        sd = parameters["sd"]
        miss = (np.log(y) - z) / sd
        return np.log(sd) + miss**2 / 2, -miss / sd, {"sd": (1 - miss**2) / sd}


class Student:
    """With 4 degrees of freedom. Its slope fades far from the target."""

    @hookimpl
    def cost_parameters(self, y):
        return {"scale": Parameter(y.std(), "positive")}

    @hookimpl
    def pointwise_cost(self, z, y, parameters):
        scale = parameters["scale"]
        miss = (y - z) / scale
        pull = 5 * miss / (4 + miss**2) / scale
        loss = np.log(scale) + 2.5 * np.log1p(miss**2 / 4)
        return loss, -pull, {"scale": 1 / scale - pull * miss}


class Beta:
    @hookimpl
    def cost_parameters(self):
        return {"precision": Parameter(1.0, "positive")}

    @hookimpl
    def pointwise_cost(self, z, y, parameters):
        total, mean, rest = parameters["precision"], special.expit(z), special.expit(-z)
        in_a = special.digamma(mean * total) - np.log(y)
        in_b = special.digamma(rest * total) - np.log1p(-y)
        loss = -stats.beta.logpdf(y, mean * total, rest * total)
        in_total = mean * in_a + rest * in_b - special.digamma(total)
        return loss, total * mean * rest * (in_a - in_b), {"precision": in_total}


class TruncatedPoisson:
    @hookimpl
    def cost_traits(self):
        return CostTraits(dispersion="fixed")

    @hookimpl
    def pointwise_cost(self, z, y):
        rate = np.exp(z)
        return rate - y * z + np.log(-np.expm1(-rate)), rate / -np.expm1(-rate) - y


def test_a_curvature_that_depends_on_the_target_is_not_taken_for_a_variance():
    y = np.exp(0.4 * X) * np.random.default_rng(1).exponential(size=400)
    family = sm.families.Gamma(sm.families.links.Log())
    expected = sm.GLM(y, sm.add_constant(X), family).fit(method="newton").bse
    assert_allclose(gradfit.fit(X, y, plugins=[Gamma()]).summary().standard_errors, expected, 1e-5)


def test_a_confidence_interval_includes_the_parameters_that_move_the_mean():
    y = np.exp(X + 2 * np.random.default_rng(1).normal(size=400))
    result = gradfit.fit(X, y, plugins=[LogNormal()])
    _, low, high = result.interval([X.mean()])
    variance = result.parameters["sd"] ** 2
    error = np.sqrt((variance + variance**2 / 2) / 400)
    assert_allclose(np.log(high / low), 2 * stats.norm.ppf(0.975) * error, 1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e-5, 1e6, 1e7, 1e12])
def test_a_slope_that_fades_gives_one_fit_in_any_unit(unit):
    def loss(point):
        return -stats.t.logpdf(HEAVY, 4, point[0] + point[1] * X, np.exp(point[2])).mean()

    expected = optimize.minimize(loss, [0, 1, 0], tol=1e-9).x[:2]
    result = gradfit.fit(X, unit * HEAVY, plugins=[Student()])
    assert_allclose(result.theta / unit, expected, atol=1e-6)


def test_a_cost_that_bends_down_outside_a_constraint_still_reaches_its_optimum():
    random = np.random.default_rng(2)
    x = 0.1 * random.normal(size=(300, 8)) + random.normal(size=(300, 1))
    mean = special.expit(x @ [-0.3, -0.2, 0, -0.1, 0, 0.3, 0.2, 0.5])
    y = random.beta(20 * mean, 20 * (1 - mean))

    def loss(point):
        mean, total = special.expit(point[0] + x @ [*point[2:], 1 - point[2:].sum()]), point[1]
        return -stats.beta.logpdf(y, mean * np.exp(total), (1 - mean) * np.exp(total)).mean()

    result = gradfit.fit(x, y, plugins=[Beta(), SumsToOne()])
    assert result.status == "converged"
    assert result.cost == pytest.approx(optimize.minimize(loss, np.zeros(9), tol=1e-9).fun, 1e-7)


def test_counts_that_escape_are_not_called_classes_nor_sent_to_firth():
    data = {"g": ["a", "b"] * 20, "y": [1, 1, 2, 1, 4, 1, 3, 1] * 5}
    with pytest.raises(gradfit.FitError, match="best prediction") as caught:
        gradfit.fit(data, "y", plugins=[TruncatedPoisson()])
    assert "Firth" not in str(caught.value)


class Simplex:
    """The usual projection, which needs numbers small enough for 1 to be subtracted from them."""

    @hookimpl
    def penalty_value(self, theta):
        return 0.0 if theta.min() >= 0 and abs(theta.sum() - 1) < 1e-9 else np.inf

    @hookimpl
    def proximal_step(self, theta, step):
        order = np.argsort(-theta / step)
        levels = (theta[order].cumsum() - 1) / step[order].cumsum()
        level = levels[np.flatnonzero((theta / step)[order] > levels)[-1]]
        return (theta - level * step).clip(0)


def test_a_proximal_step_is_tried_only_on_numbers_that_it_can_take():
    x = np.random.default_rng(3).normal(size=(400, 4))
    result = gradfit.fit(x, (x[:, 0] + HEAVY > 0) * 1, plugins=[Simplex()])
    assert result.status == "converged"
    assert result.theta[1:].sum() == pytest.approx(1)
