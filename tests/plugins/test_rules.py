import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from oracles import glm, run, sample, with_ones


def plain(gradient, step, memory):
    return 0.1 * gradient


def decayed(gradient, step, memory):
    return 0.1 / (1 + 0.5 * step) * gradient


def heavy_ball(gradient, step, memory):
    memory["v"] = 0.9 * memory.get("v", 0) + gradient
    return 0.1 * memory["v"]


def nesterov(gradient, step, memory):
    return 0.1 * gradient + 0.9 * heavy_ball(gradient, step, memory)


def adam(gradient, step, memory):
    memory["m"] = 0.9 * memory.get("m", 0) + 0.1 * gradient
    memory["v"] = 0.999 * memory.get("v", 0) + 0.001 * gradient**2
    size = np.sqrt(memory["v"] / (1 - 0.999 ** (step + 1)))
    return 0.1 * memory["m"] / (1 - 0.9 ** (step + 1)) / (size + 1e-8)


@pytest.mark.parametrize(("kind", "mean"), [("number", lambda z: z), ("binary", expit)])
@pytest.mark.parametrize(
    ("rule", "by_hand"),
    [
        (gp.GradientDescent(0.1), plain),
        (gp.GradientDescent(0.1, decay=0.5), decayed),
        (gp.MiniBatch(0.1, batch_size=200), plain),
        (gp.Momentum(0.1), heavy_ball),
        (gp.Nesterov(0.1), nesterov),
        (gp.Adam(0.1), adam),
    ],
)
def test_iterates_are_the_textbooks(kind, mean, rule, by_hand):
    x, y = sample(kind)
    x = np.c_[x + 1, x[:, 0] + 1]  # off centre and collinear, which the textbook does not mend
    a, path, memory = with_ones(x), [np.zeros(5)], {}
    for step in range(40):
        path.append(path[-1] - by_hand(a.T @ (mean(a @ path[-1]) - y) / len(y), step, memory))
    np.testing.assert_allclose(run(x, y, rule, gp.IterationCap(40)).history.theta, path, atol=1e-11)


@pytest.mark.parametrize(
    "rule",
    [
        gp.GradientDescent(1),
        gp.Momentum(1),
        gp.Nesterov(1),
        gp.Adam(0.1),
        gp.Backtracking(),
        gp.LBFGS(),
        gp.Newton(),
    ],
)
def test_every_rule_converges_by_default_to_the_optimum(rule):
    x, y = sample("binary")
    result = gradfit.fit(x, y, plugins=[rule])
    assert result.status == "converged"
    np.testing.assert_allclose(result.theta, glm(x, y, sm.families.Binomial()), rtol=1e-8)
    x, y = sample("classes")
    expected = sm.MNLogit(y, with_ones(x)).fit(disp=False, tol=1e-12).params
    np.testing.assert_allclose(run(x, y, rule, gp.Multinomial()).theta[:, 1:], expected, rtol=1e-8)


@pytest.mark.parametrize("rule", [gp.LBFGS(), gp.Newton()])
def test_second_order_rules_do_not_mind_units(rule):
    x, y = sample("binary")
    result = gradfit.fit((x + 1e5) * [1e-6, 1, 1e6], y, plugins=[rule])
    expected = glm(x, y, sm.families.Binomial())[1:]
    np.testing.assert_allclose(result.theta[1:] * [1e-6, 1, 1e6], expected, rtol=1e-8)
    assert result.iterations < 40


def test_textbook_descent_reaches_hubers_own_threshold():
    x, y = sample()
    result = gradfit.fit(x, y, plugins=[gp.Huber(), gp.GradientDescent(0.5)])
    expected = sm.RLM(y, with_ones(x)).fit(conv="coefs", tol=1e-13).params
    np.testing.assert_allclose(result.theta, expected, rtol=1e-8)


def test_the_cost_of_a_near_perfect_fit_does_not_cancel_to_noise():
    x = np.linspace(0, 1, 50)
    y = 1e4 + 3 * x + 1e-6 * np.sin(40 * x)
    result = gradfit.fit(x, y, plugins=[gp.GradientDescent(1.0)])
    assert result.cost == pytest.approx(np.mean((result.predict(x) - y) ** 2) / 2, rel=1e-4, abs=0)
    assert result.history.largest_rise == 0


def test_mini_batches_are_seeded_and_approach_the_optimum():
    x, y = sample()
    weight = np.arange(len(y)) % 3

    def theta(seed):
        rule = gp.MiniBatch(0.1, batch_size=16, seed=seed, decay=0.1)
        return run(x, y, rule, gp.Ridge(0.3), gp.IterationCap(300), sample_weight=weight).theta

    np.testing.assert_array_equal(theta(1), theta(1))
    assert (theta(1) != theta(2)).all()
    optimum = run(x, y, gp.Ridge(0.3), sample_weight=weight).theta
    np.testing.assert_allclose(theta(1), optimum, atol=3e-3)
