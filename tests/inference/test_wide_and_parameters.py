"""Errors where no square of all the coefficients is formed, and for a cost's own parameters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gradfit
from gradfit.inference import information
from gradfit.numerics import Coded, is_wide
from gradfit_plugins import Poisson

ROWS, LEVELS = 3000, 150
RANDOM = np.random.default_rng(0)
SHOP, WEEK = np.arange(ROWS) % LEVELS, RANDOM.integers(0, 40, ROWS)
X = RANDOM.normal(size=(ROWS, 2)) + RANDOM.normal(size=(LEVELS, 2))[SHOP]
Z = X @ [0.3, -0.2] + RANDOM.normal(size=LEVELS)[SHOP] / 3
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] + 100, "shop": [f"s{at:03}" for at in SHOP]})
DESIGN = sm.add_constant(pd.get_dummies(FRAME, drop_first=True, dtype=float)).to_numpy()
Y, COUNTS = (
    Z + RANDOM.normal(size=ROWS),
    RANDOM.poisson(np.exp(Z + 1) * RANDOM.gamma(4, 0.25, ROWS)),
)
KINDS = {
    "model": {},
    "hc3": {"cov_type": "HC3"},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": WEEK}},
    "newey_west": {"cov_type": "HAC", "cov_kwds": {"maxlags": 8, "use_correction": True}},
}


@pytest.mark.parametrize("errors", KINDS)
@pytest.mark.parametrize("form", ["category", "absorbed", "sparse"])
def test_many_levels_give_the_errors_of_the_fit_with_dummies(form, errors, monkeypatch):
    x = sparse.csr_array(DESIGN[:, 1:]) if form == "sparse" else FRAME
    result = gradfit.fit(x, Y, cluster=WEEK, absorb=["shop"] * (form == "absorbed"))
    assert is_wide(result.problem)
    monkeypatch.setattr(Coded, "toarray", None)
    expected = sm.OLS(Y, DESIGN).fit(**KINDS[errors])
    summary, shown = (
        result.summary(errors=errors),
        slice(1, 3) if form == "absorbed" else slice(None),
    )
    assert_allclose(summary.standard_errors, expected.bse[shown], rtol=1e-6)
    assert summary.scores["aic"] == pytest.approx(expected.aic)


def test_the_levels_of_too_large_a_category_go_without_errors(monkeypatch):
    monkeypatch.setattr(information, "MAX_REPORTED", 100)
    result = gradfit.fit(FRAME, COUNTS, plugins=[Poisson()])
    expected = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit()
    summary = result.summary(errors="model")
    assert_allclose(summary.standard_errors[:3], expected.bse[:3], rtol=1e-6)
    assert np.isnan(summary.standard_errors[3:]).all()
    assert "149 levels of shop" in summary.notes[-1]
    without = sm.GLM(COUNTS, DESIGN[:, :3], sm.families.Poisson()).fit()
    drop = without.deviance - expected.deviance
    assert result.anova(errors="model")["shop"].statistic == pytest.approx(drop)
    margin, peer = result.margins(errors="model")["a"], expected.get_margeff()
    assert_allclose(
        [margin.estimate, margin.standard_error], [peer.margeff[0], peer.margeff_se[0]], 1e-6
    )
    assert "leverage" in result.summary(errors="hc3").notes[0]
    assert np.isnan(result.diagnostics().leverage).all()
    with pytest.raises(gradfit.InputError, match="those of all levels"):
        result.interval(FRAME)


def test_intervals_and_leverage_allow_for_absorbed_effects():
    result, expected = gradfit.fit(FRAME, Y, absorb=["shop"]), sm.OLS(Y, DESIGN).fit()
    ends = np.column_stack(result.interval(FRAME[:9])[1:])
    assert_allclose(ends, expected.get_prediction(DESIGN[:9]).conf_int())
    assert_allclose(result.diagnostics().leverage, expected.get_influence().hat_matrix_diag)


@pytest.mark.parametrize("rows", [SHOP < 20, SHOP < LEVELS], ids=["narrow", "wide"])
def test_a_column_that_a_category_explains_has_no_error_and_no_interval(rows):
    frame = FRAME.assign(b=np.sqrt(SHOP))[rows]
    result = gradfit.fit(frame, Y[rows])
    assert np.isnan(result.summary().p_values).nonzero()[0].tolist() == [2]
    assert np.isfinite(result.interval(frame).low).all()
    with pytest.warns(UserWarning, match="cannot identify"):
        assert np.isnan(result.interval(frame.assign(b=frame.b + 0.1)).low).all()


class Overdispersed:
    """The negative binomial."""

    @gradfit.hookimpl
    def cost_parameters(self):
        return {"shape": gradfit.Parameter(1.0, "positive")}

    @gradfit.hookimpl
    def cost_traits(self):
        return gradfit.CostTraits(smooth=True, dispersion="fixed")

    @gradfit.hookimpl
    def pointwise_cost(self, z, y, parameters):
        k, mean = parameters["shape"], np.exp(z)
        log_sum = np.log(k + mean)
        loss = (
            special.gammaln(k) - special.gammaln(y + k) + (y + k) * log_sum - k * np.log(k) - y * z
        )
        pull = special.digamma(k) - special.digamma(y + k) + log_sum - np.log(k)
        return loss, k * (mean - y) / (k + mean), {"shape": pull + (y - mean) / (k + mean)}

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z, y, parameters):
        return -self.pointwise_cost(z, y, parameters)[0] - special.gammaln(y + 1)

    @gradfit.hookimpl
    def inverse_link(self, z):
        return np.exp(z)


@pytest.mark.parametrize("width", [3, DESIGN.shape[1]], ids=["narrow", "wide"])
def test_a_costs_own_parameter_enters_the_errors_and_the_aic(width):
    result = gradfit.fit(FRAME.iloc[:, : width - 1], COUNTS, plugins=[Overdispersed()])
    model, shape = sm.NegativeBinomial(COUNTS, DESIGN[:, :width]), result.parameters["shape"]
    at = np.append(result.theta, 1 / shape)
    model._transparams = False  # so that it takes the dispersion itself, and not its logarithm
    inverse = np.linalg.inv(-sm.tools.numdiff.approx_fprime(at, model.score, 1e-6, centered=True))
    summary, expected = result.summary(), np.sqrt(inverse.diagonal())
    assert_allclose(summary.standard_errors, expected[:-1], rtol=1e-6)
    assert summary.parameters[0].standard_error == pytest.approx(expected[-1] * shape**2, 1e-5)
    assert summary.scores["aic"] == pytest.approx(2 * len(at) - 2 * model.loglike(at))
    half = model.score_obs(at) @ inverse
    robust = np.sqrt((half**2).sum(axis=0) * ROWS / (ROWS - len(at)))
    assert_allclose(result.summary(errors="sandwich").standard_errors, robust[:-1], rtol=1e-4)


class Ordered:
    """The ordered logit."""

    @gradfit.hookimpl
    def cost_parameters(self, classes):
        return {"cuts": gradfit.Parameter(np.arange(classes - 1.0), "cuts")}

    @gradfit.hookimpl
    def cost_traits(self):
        return gradfit.CostTraits(target="ordered", smooth=True, dispersion="fixed")

    @gradfit.hookimpl
    def inverse_link(self, z, parameters):
        return np.diff(special.expit(parameters["cuts"] - z[:, None]), prepend=0, append=1)

    @gradfit.hookimpl
    def pointwise_cost(self, z, y, parameters):
        below, cut = (
            special.expit(parameters["cuts"] - z[:, None]),
            np.arange(len(parameters["cuts"])),
        )
        chance = self.inverse_link(z, parameters)[np.arange(len(y)), y.astype(int)]
        side = (cut == y[:, None] - 1) * 1.0 - (cut == y[:, None])
        pulls = side * below * (1 - below) / chance[:, None]
        return -np.log(chance), -pulls.sum(axis=1), {"cuts": pulls}


def test_errors_intervals_and_margins_with_cuts():
    labels, x = np.digitize(Y, [-1, 0, 1]), X + 3
    result = gradfit.fit(x, labels, plugins=[Ordered()])
    peer = OrderedModel(labels, x, distr="logit").fit(method="newton", disp=0)
    summary = result.summary()
    assert_allclose(summary.standard_errors, peer.bse[:2], rtol=1e-4)
    assert summary.parameters[0].standard_error == pytest.approx(peer.bse[2], rel=1e-4)

    def delta(function):
        slopes = sm.tools.numdiff.approx_fprime(peer.params, function, 1e-5, centered=True)
        return function(peer.params), np.sqrt((slopes @ peer.cov_params() * slopes).sum(axis=1))

    odds, error = delta(lambda at: special.logit(peer.model.predict(at, x[:1])[0]))
    assert_allclose(result.interval(x[:1]).high[0], special.expit(odds + 1.959964 * error), 1e-5)
    nudge = np.array([1e-3, 0])
    expected = delta(
        lambda at: (
            (peer.model.predict(at, x + nudge) - peer.model.predict(at, x - nudge)).mean(0) * 500
        )
    )
    table = result.margins(["x1"])
    assert_allclose([table.estimate, table.standard_error], expected, rtol=1e-4)


def test_a_penalty_that_only_reads_the_rows_keeps_the_unpenalised_errors():
    class Jeffreys:
        @gradfit.hookimpl
        def row_penalty(self, theta, problem):
            x = sm.add_constant(problem.rows.sample(ROWS).x)
            chance = special.expit(x @ theta)
            weighed = x.T * chance * (1 - chance)
            hat = (np.linalg.solve(weighed @ x, weighed) * x.T).sum(axis=0)
            return -np.linalg.slogdet(weighed @ x)[1] / 2 / len(x), hat * (chance - 0.5) @ x / len(
                x
            )

    x, y = X[:30], X[:30, 0] > 0
    result = gradfit.fit(x, y, plugins=[Jeffreys()])
    hessian = sm.Logit(y, sm.add_constant(x)).hessian(result.theta)
    assert_allclose(result.summary().covariance, np.linalg.inv(-hessian), rtol=1e-7)
    assert "Wald" in result.anova().heading
