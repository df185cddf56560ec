"""The automatic solver against exact arithmetic, statsmodels and linear programming."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog, minimize
from scipy.special import expit, log_ndtr

import gradfit
import gradfit_plugins as gp
from oracles import exact_least_squares, glm, lowest_pinball_loss, own_cost, run, sample, with_ones

FAMILIES = [
    ("binary", gp.Logistic(), sm.families.Binomial()),
    ("count", gp.Poisson(), sm.families.Poisson()),
    ("amount", gp.Gamma(), sm.families.Gamma(sm.families.links.Log())),
    ("number", gp.SquaredError(), sm.families.Gaussian()),
]
UNITS, ORIGINS = np.array([1e-6, 1.0, 1e7]), np.array([5.0, 3e4, -200.0])


def badly_scaled(x):
    return (x + ORIGINS) * UNITS


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.arange(1950.0, 2026), 6),
        (1.7e9 + np.arange(60) * 1440.0, 3),
        (np.linspace(-9, -3, 80), 10),
        (np.linspace(1e-8, 2e-8, 40), 4),
    ],
)
def test_polynomials_agree_with_exact_arithmetic(x, degree):
    y = np.sin(np.linspace(0, 5, len(x))) + np.random.default_rng(0).normal(0, 0.01, len(x))
    theta, fitted = exact_least_squares(x, y, degree)
    result = gradfit.fit(x, y, plugins=[gp.Polynomial(degree)])
    np.testing.assert_allclose(result.theta, theta, rtol=1e-11)
    np.testing.assert_allclose(result.predict(x), fitted, atol=1e-12)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_nearly_parallel_columns_are_kept_and_solved(gap):
    x, y = sample(rows=60)
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    theta = exact_least_squares(x, y)[0]
    np.testing.assert_allclose(gradfit.fit(x, y).theta, theta, rtol=1e-15 / gap)


@pytest.mark.parametrize("seed", range(5))
def test_powers_of_nearly_parallel_columns_fit_at_least_as_well_as_those_of_one(seed):
    x, noise = sample(columns=2, seed=seed)
    x[:, 1] = 1e5 * (x[:, 0] + 1e-9 * x[:, 1])
    y = 10 + 1e-6 * noise
    assert (
        gradfit.fit(x, y, plugins=[gp.Polynomial(2)]).cost <= run(x[:, 0], y, gp.Polynomial(2)).cost
    )


@pytest.mark.parametrize("ridge", [1e-4, 1e-2])
def test_hubers_threshold_settles_when_a_penalty_makes_it_swing(ridge):
    x, noise = sample(rows=300, columns=4)
    y = x.sum(axis=1) + 1e-6 * noise
    result = gradfit.fit(x, y, plugins=[gp.Huber(), gp.Ridge(ridge)])
    estimate = 1.345 * np.median(np.abs(result.predict(x) - y)) / 0.67449
    assert result.model.cost.plugin.instance.threshold == pytest.approx(estimate, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-180, 1e180])
@pytest.mark.parametrize("kind", ["number", "binary"])
def test_units_whose_squares_do_not_fit_in_a_double(unit, kind):
    x, y = sample(kind)
    scaled = gradfit.fit(x * [1, unit, 1], y).theta * [1, 1, unit, 1]
    np.testing.assert_allclose(scaled, gradfit.fit(x, y).theta, rtol=1e-9)


@pytest.mark.parametrize(("kind", "cost", "family"), FAMILIES)
@pytest.mark.parametrize("rows", [300, 60_000])
@pytest.mark.parametrize("own", [False, True])
def test_weights_and_offsets_agree_with_statsmodels(kind, cost, family, rows, own):
    x, y = sample(kind, rows)
    rng = np.random.default_rng(1)
    weight, offset = rng.uniform(0.1, 5, rows), rng.normal(0.5, 0.3, rows)
    cost = own_cost(cost.pointwise_cost) if own else cost
    result = run(badly_scaled(x), y, cost, sample_weight=weight, offset=offset)
    assert result.status == "converged"
    expected = glm(x, y, family, var_weights=weight, offset=offset)
    np.testing.assert_allclose(result.theta[1:] * UNITS, expected[1:], rtol=1e-7)


def test_offsets_cost_nearly_parallel_columns_no_digits_on_large_data():
    x, y = sample("binary", 100_000, 6)
    mixed = x.copy()
    mixed[:, 1:] = x[:, :1] + 1e-5 * x[:, 1:]
    mixed += 1000
    x = np.c_[mixed[:, 0] - 1000, (mixed[:, 1:] - mixed[:, :1]) * 2**17]  # without rounding
    fitted = with_ones(x) @ glm(x, y, sm.families.Binomial())
    theta = gradfit.fit(mixed, y).theta
    z = (mixed - 1000) @ theta[1:]
    np.testing.assert_allclose(z - z.mean(), fitted - fitted.mean(), atol=1e-9, rtol=0)


def test_multinomial_agrees_with_statsmodels_on_large_data():
    x, y = sample("classes", rows=30_000)
    expected = sm.MNLogit(y, with_ones(x)).fit(disp=False, tol=1e-12).params
    np.testing.assert_allclose(run(x, y, gp.Multinomial()).theta[:, 1:], expected, rtol=1e-8)


def test_rare_events_and_a_rare_category_that_a_sample_would_miss():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 4))
    y = (rng.random(len(x)) < expit(x[:, 0] - 9)) * 1.0
    np.testing.assert_allclose(run(x, y).theta, glm(x, y, sm.families.Binomial()), rtol=1e-8)
    x[:, 3], y = 0, (rng.random(len(x)) < expit(x[:, 0])) * 1.0
    x[-3:, 3], y[-3:] = 1, [0, 1, 1]
    np.testing.assert_allclose(run(x, y).theta, glm(x, y, sm.families.Binomial()), rtol=1e-8)


def test_huber_agrees_with_statsmodels_and_ignores_wild_outliers():
    x, y = sample()
    y[:20] = 1e9
    expected = sm.RLM(y, with_ones(x)).fit(conv="coefs", tol=1e-13, maxiter=500).params
    np.testing.assert_allclose(run(x, y, gp.Huber()).theta, expected, rtol=1e-7)


@pytest.mark.parametrize("cost", [gp.Huber(), gp.Quantile(), gp.Huber(1e-9)])
def test_robust_costs_find_a_line_that_most_rows_lie_on_exactly(cost):
    x = np.arange(50.0)
    y = np.where(x % 7 == 0, 500, 3 + 2 * x)
    result = gradfit.fit(x, y, plugins=[cost])
    np.testing.assert_allclose(result.theta, [3, 2], rtol=1e-8)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["number", "count"])
def test_quantile_reaches_the_linear_programmes_cost(kind, quantile):
    x, y = sample(kind, rows=500)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    result = gradfit.fit(badly_scaled(x), y, plugins=[gp.Quantile(quantile)], sample_weight=weight)
    assert result.cost == pytest.approx(lowest_pinball_loss(x, y, quantile, weight), rel=1e-9)


def asymmetric(z, y):
    weight = np.where(z > y, 3.0, 1.0)
    return weight * (z - y) ** 2 / 2, weight * (z - y)


def probit(z, y):
    t = (2 * y - 1) * z
    return -log_ndtr(t), -(2 * y - 1) * np.exp(-t * t / 2 - log_ndtr(t)) / np.sqrt(2 * np.pi)


def squared_hinge(z, y):
    short = np.maximum(0, 1 - (2 * y - 1) * z)
    return short**2, -2 * (2 * y - 1) * short


SMOOTH_COSTS = {
    "asymmetric": ("number", asymmetric),
    "log cosh": ("number", lambda z, y: (np.logaddexp(z - y, y - z), np.tanh(z - y))),
    "fourth power": ("number", lambda z, y: ((z - y) ** 4, 4 * (z - y) ** 3)),
    "power 1.5": (
        "number",
        lambda z, y: (abs(z - y) ** 1.5, 1.5 * np.sign(z - y) * abs(z - y) ** 0.5),
    ),
    "cauchy": ("number", lambda z, y: (np.log1p((z - y) ** 2), 2 * (z - y) / (1 + (z - y) ** 2))),
    "relative": ("amount", lambda z, y: ((z - y) ** 2 / y**2, 2 * (z - y) / y**2)),
    "probit": ("binary", probit),
    "squared hinge": ("binary", squared_hinge),
    "naive logistic": (
        "binary",
        lambda z, y: (-y * np.log(expit(z)) - (1 - y) * np.log(1 - expit(z)), expit(z) - y),
    ),
    "tweedie": (
        "count",
        lambda z, y: (
            2 * y * np.exp(-z / 2) + 2 * np.exp(z / 2),
            np.exp(z / 2) - y * np.exp(-z / 2),
        ),
    ),
}


@pytest.mark.parametrize("name", SMOOTH_COSTS)
@pytest.mark.parametrize("rows", [200, 40_000])
def test_a_users_smooth_cost_reaches_the_optimum_on_badly_scaled_data(name, rows):
    kind, cost = SMOOTH_COSTS[name]
    x, y = sample(kind, rows)
    a = with_ones(x)

    def objective(theta):
        loss, slope = cost(a @ theta, y)
        return loss.mean(), a.T @ slope / rows

    expected = minimize(objective, np.zeros(4), jac=True, tol=1e-12).x
    result = gradfit.fit(badly_scaled(x), y, plugins=[own_cost(cost)])
    np.testing.assert_allclose(result.predict(badly_scaled(x)), a @ expected, atol=1e-6)


@pytest.mark.parametrize("name", ["absolute", "hinge", "tube"])
def test_a_users_kinked_cost_reaches_the_optimum(name):
    x, y = sample("binary" if name == "hinge" else "number")

    def pieces(y):
        """The loss is the largest of these lines in z, as (slope, intercept)."""
        one, zero, margin = np.ones(len(y)), np.zeros(len(y)), 0.5 * (name == "tube")
        if name == "hinge":
            return np.array([[zero, zero], [1 - 2 * y, one]])
        return np.array([[zero, zero], [one, -y - margin], [-one, y - margin]])

    def cost(z, y):
        slope, intercept = pieces(y).transpose(1, 0, 2)
        top = (slope * z + intercept).argmax(axis=0), np.arange(len(z))
        return (slope * z + intercept)[top], slope[top]

    rows = np.vstack([np.c_[with_ones(x) * s[:, None], -np.eye(len(y))] for s, _ in pieces(y)])
    aim = np.r_[np.zeros(4), np.ones(len(y)) / len(y)]
    lowest = linprog(aim, A_ub=rows, b_ub=-pieces(y)[:, 1].ravel(), bounds=(None, None)).fun
    result = gradfit.fit(badly_scaled(x), y, plugins=[own_cost(cost)])
    assert result.cost == pytest.approx(lowest, rel=1e-9)


@pytest.mark.parametrize(
    "cost", [gp.SquaredError(), gp.Huber(), gp.Quantile(), own_cost(asymmetric)]
)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1.0], [5.0]),
        ([1.0, 2, 3], [7.0, 7, 7]),
        ([1.0, 2, 3], [0.0, 0, 0]),
        ([1.0, 2, 3], [3.0, 5, 7]),
        (sample(rows=5, columns=12)[0], np.arange(5.0)),
    ],
)
def test_data_that_can_be_fitted_exactly_is(cost, x, y):
    result = gradfit.fit(x, y, plugins=[cost])
    assert result.status == "converged"
    np.testing.assert_allclose(result.predict(x), y, atol=1e-9)


def test_a_target_with_no_signal_converges():
    result = gradfit.fit([-1, 1, -1, 1], [0, 0, 1, 1])
    assert result.status == "converged"
    np.testing.assert_allclose(result.theta, 0, atol=1e-15)


@pytest.mark.parametrize("quantile", [0.05, 0.6])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_quantile_of_many_rows_is_as_low_as_the_linear_programmes(quantile, weighted):
    from scipy.optimize import linprog

    x, y = sample(rows=30_000)
    weight = np.linspace(1, 3, len(y)) if weighted else np.ones(len(y))
    bounds = np.outer(weight, [quantile - 1, quantile])
    dual = linprog(-y, A_eq=with_ones(x).T, b_eq=np.zeros(4), bounds=bounds, method="highs-ipm")
    result = gradfit.fit(x, y, plugins=[gp.Quantile(quantile)], sample_weight=weight)
    assert result.cost == pytest.approx(-dual.fun / weight.sum(), rel=1e-11)
    assert result.iterations <= 5  # the rows far from the kink were lumped together
