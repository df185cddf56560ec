"""Fits that cannot succeed say why, and fits that can are not accused."""

import re

import numpy as np
import pytest
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from oracles import own_cost, run, sample, with_ones

X, Y = sample()
LARGEST = np.linalg.eigvalsh(with_ones(X).T @ with_ones(X) / len(Y))[-1]


def number_after(words, message):
    return float(re.search(rf"{words}(\d[\d.e+-]*\d|\d)", message)[1])


@pytest.mark.parametrize("excess", [1.5, 10, 1e200])
def test_divergence_is_caught_early_with_the_exact_limit_and_a_rate_that_works(excess):
    with pytest.raises(gradfit.FitError) as caught:
        gradfit.fit(X, Y, plugins=[gp.GradientDescent(excess * 2 / LARGEST)])
    result = caught.value.result
    assert result.status == "diverged"
    assert len(result.history) == result.iterations + 1 <= 6
    assert number_after("stable one is ", result.message) == pytest.approx(2 / LARGEST, rel=1e-5)
    rate = number_after("learning_rate=", result.message)
    assert run(X, Y, gp.GradientDescent(rate)).status == "converged"


@pytest.mark.parametrize(
    ("rule", "stability"), [(gp.GradientDescent, 2), (gp.Momentum, 3.8), (gp.Nesterov, 3.8 / 2.8)]
)
def test_the_verdict_turns_at_the_stable_limit(rule, stability):
    assert run(X, Y, rule(0.99 * stability / LARGEST)).status == "converged"
    assert run(X, Y, rule(1.01 * stability / LARGEST)).status == "diverged"


@pytest.mark.parametrize(("kind", "cost"), [("binary", gp.Logistic()), ("count", gp.Poisson())])
@pytest.mark.parametrize("rate", [30, 1e4])
def test_too_large_a_rate_is_reported_for_other_costs(kind, cost, rate):
    x, y = sample(kind)
    result = run(x, y, cost, gp.GradientDescent(rate), gp.IterationCap(500))
    assert result.status == "diverged"
    rate = number_after("learning_rate=", result.message)
    assert run(x, y, cost, gp.GradientDescent(rate)).status == "converged"


@pytest.mark.parametrize("kind", ["number", "binary"])
@pytest.mark.parametrize("rule", [gp.MiniBatch(0.1, 4), gp.Momentum(0.5, 0.99), gp.Adam(3.0)])
def test_noise_and_overshoot_are_not_divergence(kind, rule):
    result = run(*sample(kind), rule, gp.IterationCap(300))
    assert result.history.largest_rise > 0
    assert result.status in ("capped", "converged")


def test_a_capped_fit_says_how_far_why_and_what_to_do():
    x = X * [1, 1000, 1]
    with pytest.warns(gradfit.ConvergenceWarning, match=r"\('x2'\).*Standardize"):
        result = gradfit.fit(x, Y, plugins=[gp.GradientDescent(1e-6), gp.IterationCap(50)])
    a = with_ones(x)
    best = a @ np.linalg.lstsq(a, Y)[0]
    gap = np.sqrt(np.mean((result.predict(x) - best) ** 2)) / best.std()
    assert number_after("off by ", result.message) == pytest.approx(100 * gap, abs=0.06)
    condition = number_after("condition number is ", result.message)
    assert condition == pytest.approx(np.linalg.cond(a) ** 2, rel=0.01)


@pytest.mark.parametrize("rule", [gp.GradientDescent(0.1), gp.AutomaticSolver()])
def test_a_threshold_met_far_from_the_optimum_is_not_convergence(rule):
    with pytest.warns(gradfit.ConvergenceWarning, match="short of the optimum"):
        result = gradfit.fit(X, Y * 1e-9, plugins=[rule, gp.GradientThreshold(1e-5)])
    assert result.status == "stopped"


def test_steps_too_small_to_register_are_not_convergence():
    assert run(X, Y, gp.GradientDescent(1e-20), initial_theta=[1, 1, 1, 1]).status == "stopped"
    assert run(X, Y, gp.GradientDescent(1e-13), gp.CostPlateau()).status == "stopped"


NAIVE_LOGISTIC = own_cost(lambda z, y: (np.log(1 + np.exp(z)) - y * z, expit(z) - y))


@pytest.mark.parametrize("cost", [gp.Logistic(), gp.Multinomial(), NAIVE_LOGISTIC])
@pytest.mark.parametrize("rows", [60, 50_000])
def test_separation_names_the_columns(cost, rows):
    x, y = sample("binary", rows)
    marker = np.zeros(rows)
    marker[np.flatnonzero(y)[-2:]] = 1
    partial = run(np.c_[x * 1e4 + 1e6, marker], y, cost)
    assert partial.status == "unbounded"
    assert "separated by 'x4' in 2 of" in partial.message
    perfect = run(x, (x[:, 1] > 0.2) * 1, cost)
    assert perfect.status == "unbounded"
    assert "separated by 'x2'" in perfect.message
    assert run(x, (x[:, 1] > 0.2) * 1, cost, gp.Ridge(1e-6)).status == "converged"


@pytest.mark.parametrize(
    "rule", [gp.GradientDescent(1.0), gp.Adam(0.5), gp.LBFGS(), gp.Newton(), gp.Backtracking()]
)
def test_every_rule_ends_unbounded_on_separated_classes(rule):
    assert run(X, X[:, 0] + X[:, 2] > 0, rule).status == "unbounded"


@pytest.mark.parametrize("gap", [0.1, 1e-4, 1e-7])
def test_one_overlapping_pair_has_an_answer(gap):
    x = np.r_[np.linspace(-2, -1, 20), gap, -gap, np.linspace(1, 2, 20)]
    y = np.repeat([0, 1], 21)
    result = gradfit.fit(x, y)
    slope = expit(result.theta[0] + result.theta[1] * x) - y
    assert abs(slope @ x) < 1e-6 * gap


def test_an_all_zero_count_group_is_unbounded():
    x, y = sample("count")
    x[:, 1] = np.arange(len(y)) < 9
    y[:9] = 0
    result = run(x, y, gp.Poisson())
    assert result.status == "unbounded"
    assert "0 in all 9 rows of a group picked out by 'x2'" in result.message
    assert run(x, 0 * y, gp.Poisson(), gp.Ridge(1)).status == "unbounded"


def test_a_hinge_on_separated_classes_has_an_optimum():
    def hinge(z, y):
        short = np.maximum(0, 1 - (2 * y - 1) * z)
        return short**2, -2 * (2 * y - 1) * short

    result = gradfit.fit(X, (X[:, 0] > 0) * 1.0, plugins=[own_cost(hinge)])
    assert result.cost < 1e-15


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    "slope",
    [lambda r: -r, lambda r: 2 * r, lambda r: 1.001 * r, lambda r: np.where(r > 0, 3 * r, r)],
)
def test_a_wrong_slope_is_refused(slope, unit):
    cost = own_cost(lambda z, y: ((z - y) ** 2 / 2, slope(z - y)))
    with pytest.raises(gradfit.InputError, match="not the derivative"):
        gradfit.fit(X, (Y + 100) * unit, plugins=[cost])


def test_a_cost_that_passed_once_is_refused_after_it_changes():
    factor = [1.0]
    cost = own_cost(lambda z, y: ((z - y) ** 2 / 2, factor[0] * (z - y)))
    assert gradfit.fit(X, Y, plugins=[cost]).status == "converged"
    factor[0] = 1.001
    with pytest.raises(gradfit.InputError, match="not the derivative"):
        gradfit.fit(X, Y, plugins=[cost])


def test_a_false_claim_to_be_quadratic_is_refused():
    class Boastful(gp.Huber):
        @gradfit.hookimpl
        def cost_traits(self):
            return gradfit.CostTraits(quadratic=True)

    gradfit.fit(X, Y, plugins=[Boastful(1e100)])  # true of this one, which vouches for no other
    with pytest.raises(gradfit.InputError, match="claims to be quadratic"):
        gradfit.fit(X, Y, plugins=[Boastful(500.0)])


def test_a_quadratic_whose_curvature_varies_by_row_takes_no_shortcut():
    class Uneven:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            weight = np.where(y == Y[17], 50.0, 1.0)
            return weight * (z - y) ** 2 / 2, weight * (z - y)

        @gradfit.hookimpl
        def cost_traits(self):
            return gradfit.CostTraits(quadratic=True)

    expected = run(X, Y, sample_weight=np.where(Y[17] == Y, 50.0, 1.0)).theta
    np.testing.assert_allclose(run(X, Y, Uneven()).theta, expected, rtol=1e-9)
