import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_lsq_spline

import gradfit
import gradfit_plugins as gp
from oracles import run, sample

EXTREMES = np.array([-1e100, -800, -40, -0.0, 0, 40, 800, 1e100])


@pytest.mark.parametrize(
    "cost", [gp.SquaredError(), gp.Logistic(), gp.Poisson(), gp.Gamma(), gp.Huber(1), gp.Quantile()]
)
def test_costs_stay_finite_at_extreme_predictions(cost):
    assert np.isfinite(cost.pointwise_cost(EXTREMES, np.ones(len(EXTREMES)))).all()


@pytest.mark.parametrize("y", [0, 1])
def test_log_loss_keeps_its_digits_in_both_tails(y):
    z = np.array([-300, -40, -1, -0.0, 0, 1, 40, 300])
    with mpmath.workdps(200):
        loss = [float(mpmath.log(1 + mpmath.exp(v)) - y * v) for v in z]
        slope = [float(1 / (1 + mpmath.exp(-v)) - y) for v in z]
    target = np.full(len(z), float(y))
    np.testing.assert_allclose(gp.Logistic().pointwise_cost(z, target), [loss, slope], rtol=1e-14)
    both_loss, both_slopes = gp.Multinomial().pointwise_cost(np.c_[0 * z, z], target)
    np.testing.assert_allclose([both_loss, both_slopes[:, 1]], [loss, slope], rtol=1e-14)


@pytest.mark.parametrize(
    ("cost", "bad"), [(gp.Poisson(), -1), (gp.Gamma(), 0), (gp.Logistic(), 1.5)]
)
def test_targets_out_of_range_are_refused_by_row(cost, bad):
    y = np.array([0.2, 0.9, 0.4, bad, 0.7])
    with pytest.raises(gradfit.InputError, match=rf"'y' is {bad} in row 3"):
        gradfit.fit(np.arange(5.0), y, plugins=[cost])


def test_polynomial_terms_run_by_degree_and_recover_a_known_surface():
    a, b = sample(columns=2)[0].T
    frame, y = pd.DataFrame({"a": a, "b": b}), 1 + 2 * a + 3 * b + 4 * a * a + 5 * a * b + 6 * b * b
    result = run(frame, y, gp.Polynomial(2))
    assert result.names == ["intercept", "a", "b", "a^2", "a*b", "b^2"]
    np.testing.assert_allclose(result.theta, [1, 2, 3, 4, 5, 6], rtol=1e-13)
    assert run(frame, y, gp.Polynomial(2, cross_terms=False)).names[3:] == ["a^2", "b^2"]


def test_polynomial_never_multiplies_a_category_by_itself():
    frame = pd.DataFrame({"x": np.arange(30.0), "g": list("abc") * 10})
    names = run(frame, np.sin(frame["x"]), gp.Polynomial(2)).names
    assert names == ["intercept", "x", "g=b", "g=c", "x^2", "x*g=b", "x*g=c"]


def test_maps_chain_in_the_order_given():
    x, y = sample(columns=1)
    x = 5 + 2 * x[:, 0]

    def standard(values):
        return (values - values.mean(axis=0)) / values.std(axis=0)

    first = run(x, y, gp.Standardize(), gp.Polynomial(2)).theta
    np.testing.assert_allclose(first, np.polyfit(standard(x), y, 2)[::-1])
    second = run(x, y, gp.Polynomial(2), gp.Standardize()).theta
    np.testing.assert_allclose(second, run(standard(np.c_[x, x * x]), y).theta)


def test_splines_agree_with_scipy_and_go_on_straight():
    x = np.sort(np.random.default_rng(0).uniform(0, 6, 201))
    y = np.sin(x)
    knots = np.r_[[x[0]] * 4, x[[50, 100, 150]], [x[-1]] * 4]
    result, expected = run(x, y, gp.Splines(knots=3)), make_lsq_spline(x, y, knots)
    np.testing.assert_allclose(result.predict(x), expected(x), atol=1e-12)
    beyond = expected(x[-1]) + expected(x[-1], 1) * np.array([1, 10])
    np.testing.assert_allclose(result.predict(x[-1] + np.array([1, 10])), beyond)
