"""Errors, intervals and scores against statsmodels, with weights, counts and offsets."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import gradfit
from gradfit_plugins import Gamma, Huber, Logistic, Poisson, SquaredError

ROWS = 200
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 2)) * [1, 30] + [0, 500]
A = sm.add_constant(X)
Z = 0.8 * X[:, 0] - 0.01 * (X[:, 1] - 500)
OFFSET, WEIGHT = RANDOM.normal(size=ROWS) / 3, RANDOM.uniform(0.2, 5, ROWS)
COUNTS = RANDOM.integers(0, 4, ROWS)
FAMILIES = {
    "gaussian": (
        SquaredError(),
        sm.families.Gaussian(),
        Z + RANDOM.normal(size=ROWS) * np.exp(Z / 2),
    ),
    "binomial": (Logistic(), sm.families.Binomial(), (Z + RANDOM.logistic(size=ROWS) > 0) * 1.0),
    "poisson": (Poisson(), sm.families.Poisson(), RANDOM.poisson(np.exp(Z + OFFSET + 1))),
    "gamma": (Gamma(), sm.families.Gamma(sm.families.links.Log()), RANDOM.gamma(3, np.exp(Z))),
}
LABELS = np.digitize(Z + RANDOM.logistic(size=ROWS), [-1, 1])
THREE = np.array(["a", "b", "c"])[LABELS]
each_family = pytest.mark.parametrize(("cost", "family", "y"), FAMILIES.values(), ids=FAMILIES)


def glm(y, family, rows=slice(None), **options):
    model = sm.GLM(y[rows], A[rows], family, offset=OFFSET[rows], **options)
    estimated = isinstance(family, sm.families.Gaussian | sm.families.Gamma)
    return model.fit(tol=1e-13, tol_criterion="params", use_t=estimated)


def hc1(fitted):
    """From statsmodels' own scores and observed Hessian."""
    scores, bread = (
        fitted.model.score_obs(fitted.params),
        fitted.model.hessian(fitted.params, observed=True),
    )
    half = scores @ np.linalg.inv(bread)
    return half.T @ half * len(scores) / (len(scores) - len(bread))


def assert_same(summary, expected):
    assert_allclose(summary.covariance, expected.cov_params(), rtol=1e-7)
    assert_allclose(summary.intervals, expected.conf_int(0.1), rtol=1e-6)
    assert_allclose(summary.p_values, expected.pvalues, rtol=1e-5)
    assert summary.scores["deviance"] == pytest.approx(expected.deviance, rel=1e-9)
    assert summary.scores["null_deviance"] == pytest.approx(expected.null_deviance, rel=1e-7)


@each_family
def test_with_an_offset(cost, family, y):
    summary, expected = (
        gradfit.fit(X, y, plugins=[cost], offset=OFFSET).summary(0.9, "model"),
        glm(y, family),
    )
    assert_same(summary, expected)
    assert summary.scores["aic"] == pytest.approx(expected.aic, rel=1e-8)


@each_family
def test_counts_are_repeated_rows(cost, family, y):
    result = gradfit.fit(X, y, plugins=[cost], offset=OFFSET, counts=COUNTS)
    expected = glm(y, family, np.repeat(np.arange(ROWS), COUNTS))
    assert_same(result.summary(0.9), expected)
    assert result.summary().scores["aic"] == pytest.approx(expected.aic, rel=1e-8)
    assert_allclose(result.summary(errors="sandwich").covariance, hc1(expected), rtol=1e-7)


@each_family
def test_weights_are_precisions_and_a_zero_weight_is_no_row(cost, family, y):
    result = gradfit.fit(X, y, plugins=[cost], offset=OFFSET, sample_weight=WEIGHT * (COUNTS > 0))
    expected = glm(y, family, COUNTS > 0, var_weights=WEIGHT[COUNTS > 0])
    assert_same(result.summary(0.9, errors="model"), expected)
    assert_allclose(result.summary(errors="sandwich").covariance, hc1(expected), rtol=1e-7)


@each_family
def test_the_weights_scale_changes_no_default_error(cost, family, y):
    one, other = (gradfit.fit(X, y, plugins=[cost], sample_weight=WEIGHT * k) for k in (1, 1e6))
    assert_allclose(one.summary().standard_errors, other.summary().standard_errors, rtol=1e-7)


@each_family
def test_weights_of_zero_and_one_only_pick_rows(cost, family, y):
    result = gradfit.fit(X, y, plugins=[cost], offset=OFFSET, sample_weight=(COUNTS > 0) * 1.0)
    assert_same(result.summary(0.9), glm(y, family, COUNTS > 0))


@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_least_squares(intercept):
    y, columns = FAMILIES["gaussian"][2], A if intercept else X
    result = gradfit.fit(X, y, sample_weight=WEIGHT, fit_intercept=intercept)
    expected, scores = sm.WLS(y, columns, WEIGHT).fit(), result.summary().scores
    assert_allclose(
        [scores[key] for key in ("r_squared", "adjusted_r_squared", "log_likelihood", "aic")],
        [expected.rsquared, expected.rsquared_adj, expected.llf, expected.aic],
    )
    assert_allclose(result.summary(errors="sandwich").standard_errors, expected.HC1_se)
    new = expected.get_prediction(columns[:9], weights=WEIGHT[:9])
    interval = result.interval(X[:9], "prediction", level=0.8, sample_weight=WEIGHT[:9])
    assert_allclose(np.column_stack(interval[1:]), new.conf_int(obs=True, alpha=0.2))


@each_family
def test_confidence_intervals_for_new_rows(cost, family, y):
    result, expected = gradfit.fit(X, y, plugins=[cost], offset=OFFSET), glm(y, family)
    new = expected.get_prediction(A[:9], offset=OFFSET[:9])
    interval = result.interval(X[:9], offset=OFFSET[:9])
    assert_allclose(interval.prediction, new.predicted_mean, rtol=1e-7)
    assert_allclose(np.column_stack(interval[1:]), new.conf_int(), rtol=1e-6)


def test_multinomial():
    result, expected = gradfit.fit(X, THREE), sm.MNLogit(LABELS, A).fit(disp=0, tol=1e-12)
    summary = result.summary()
    assert np.isnan(summary.standard_errors[:, 0]).all()
    assert_allclose(summary.standard_errors[:, 1:], expected.bse, rtol=1e-7)
    assert_allclose(
        [line.p_value for line in summary.coefficients], expected.pvalues.T.ravel(), 1e-5
    )
    assert [line.title for line in summary.coefficients][2:4] == ["b: x2", "c: intercept"]
    assert summary.scores["aic"] == pytest.approx(expected.aic)
    assert summary.scores["null_deviance"] == pytest.approx(-2 * expected.llnull)
    robust = sm.MNLogit(LABELS, A).fit(disp=0, tol=1e-12, cov_type="HC0").bse
    sandwich = result.summary(errors="sandwich").standard_errors[:, 1:]
    assert_allclose(sandwich, robust * np.sqrt(ROWS / (ROWS - 6)), rtol=1e-7)


def test_multinomial_intervals_agree_with_draws_from_the_estimates_distribution():
    result = gradfit.fit(X, THREE, counts=np.full(ROWS, 25))
    expected = sm.MNLogit(LABELS, A).fit(disp=0)
    mean, covariance = expected.params.T.ravel(), expected.cov_params() / 25
    draws = np.random.default_rng(1).multivariate_normal(mean, covariance, 40_000)
    odds = np.exp(np.pad(draws.reshape(-1, 2, 3) @ A[:5].T, [(0, 0), (1, 0), (0, 0)]))
    ends = np.quantile(odds / odds.sum(axis=1, keepdims=True), [0.025, 0.975], axis=0)
    interval = result.interval(X[:5])
    assert_allclose(interval.high - interval.low, (ends[1] - ends[0]).T, rtol=0.02)
    assert_allclose(interval.low, ends[0].T, rtol=0.01)


def test_huber_gets_the_sandwich_of_its_own_estimating_equation():
    y = FAMILIES["gaussian"][2]
    result = gradfit.fit(X, y, plugins=[Huber(1.0)])
    residual = y - A @ result.theta
    inside = A[np.abs(residual) <= 1]
    half = A * np.clip(residual, -1, 1)[:, None] @ np.linalg.inv(inside.T @ inside)
    assert result.summary().errors == "sandwich"
    assert_allclose(result.summary().covariance, half.T @ half * ROWS / (ROWS - 3), rtol=1e-7)


def test_a_users_bare_cost_gets_a_sandwich_whatever_its_scale():
    class Counts:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return 7 * (np.exp(z) - y * z), 7 * (np.exp(z) - y)

    _, family, y = FAMILIES["poisson"]
    summary = gradfit.fit(X, y, plugins=[Counts()], offset=OFFSET).summary()
    assert_allclose(summary.covariance, hc1(glm(y, family)), rtol=1e-6)
    assert list(summary.scores) == ["mean_loss"]  # its z is a logarithm, so R² would be nonsense


def test_proportions_get_a_sandwich_unless_their_counts_are_known():
    trials = COUNTS + 1
    y = np.random.default_rng(1).binomial(trials, stats.logistic.cdf(Z)) / trials
    options, family = {"plugins": [Logistic()], "offset": OFFSET}, sm.families.Binomial()
    assert_allclose(gradfit.fit(X, y, **options).summary().covariance, hc1(glm(y, family)), 1e-7)
    counted = gradfit.fit(X, y, counts=trials, **options).summary()
    assert_allclose(counted.standard_errors, glm(y, family, var_weights=trials).bse, rtol=1e-7)


@pytest.mark.parametrize("counts", [None, COUNTS])
def test_trials_stay_one_row(counts):
    trials = np.random.default_rng(1).integers(1, 30, ROWS)
    won = np.random.default_rng(1).binomial(trials, stats.logistic.cdf(Z + OFFSET))
    result = gradfit.fit(X, won, trials=trials, offset=OFFSET, counts=counts)
    rows = np.repeat(np.arange(ROWS), 1 if counts is None else counts)
    expected = glm(np.column_stack([won, trials - won]), sm.families.Binomial(), rows)
    assert_same(result.summary(0.9, errors="model"), expected)
    assert result.summary().scores["aic"] == pytest.approx(expected.aic, rel=1e-9)
    shares = glm(won / trials, sm.families.Binomial(), rows, var_weights=trials[rows])
    assert_allclose(result.summary(errors="sandwich").covariance, hc1(shares), rtol=1e-7)


def test_one_column_as_trials_and_as_weight_counts_twice_in_a_score():
    data = {"x": [0.0, 1, 2, 3], "k": [1, 4, 2, 18], "n": [5, 10, 3, 20]}
    result = gradfit.fit(data, "k", trials="n", sample_weight="n")
    share, n = np.divide(data["k"], data["n"]), np.array(data["n"])
    p = result.predict_proba(data)[:, 1]
    loss = -np.average(share * np.log(p) + (1 - share) * np.log(1 - p), weights=n * n)
    assert result.score(data)["log_loss"] == pytest.approx(loss)


def test_trials_are_weights_in_the_likelihood_of_a_cost_for_numbers():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=200), rng.integers(5, 30, 200)
    shares = rng.binomial(trials, 0.2) / trials

    def scores(cost):
        return gradfit.fit(x, shares, trials=trials, plugins=[cost]).summary().scores

    expected = sm.WLS(shares, sm.add_constant(x), trials).fit().llf
    assert scores(SquaredError())["log_likelihood"] == pytest.approx(expected)
    assert "log_likelihood" not in scores(Poisson())
