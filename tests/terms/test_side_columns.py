"""Trials, clusters and a cost's own columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gradfit
from gradfit import InputError
from gradfit.terms.new_rows import read_weights
from gradfit_plugins import Logistic

RNG = np.random.default_rng(6)
DATA = pd.DataFrame({"x": RNG.normal(size=50).round(3), "n": RNG.integers(1, 9, 50)})
DATA["k"] = RNG.binomial(DATA.n, expit(DATA.x))
BINOMIAL = sm.GLM(
    np.c_[DATA.k, DATA.n - DATA.k], sm.add_constant(DATA.x), sm.families.Binomial()
).fit()


def test_successes_shares_and_shares_with_counts_are_the_same_fit(convert):
    shares = convert(DATA.assign(k=DATA.k / DATA.n))
    for data, options in [
        (convert(DATA), {"trials": "n"}),
        (shares, {"trials": "n"}),
        (shares, {"counts": "n", "plugins": [Logistic()]}),
    ]:
        result = gradfit.fit(data, "k", **options)
        assert_allclose(result.theta, BINOMIAL.params, rtol=1e-7)
        assert_allclose(result.predict(DATA[["x"]]), BINOMIAL.fittedvalues, rtol=1e-7)
        assert (result.dataset.trials, result.dataset.counted) == (True, False)
        assert_array_equal(result.problem.rows.sample(99).side["trials"], DATA.n)
        assert result.score(data) == pytest.approx(gradfit.fit(DATA, "k", trials="n").score(DATA))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 9, "n": 6}, "'k' is 1.5 times 'n' in row 0"),
        ({"k": 1, "n": 2.5}, "whole numbers"),
        ({"n": -1}, "negative"),
    ],
)
def test_impossible_trials_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(DATA.assign(**change), "k", trials="n")


def test_clusters_are_numbered_from_0_and_are_no_inputs(convert):
    data = DATA.assign(firm=["b", "a"] * 25, w=DATA.n != 3)
    data = data.assign(w=data.w * 1)
    result = gradfit.fit(convert(data), "k", cluster=["firm", "n"], sample_weight="w")
    side, used = result.problem.rows.sample(99).side, data[data.w > 0]
    assert (result.names, result.dataset.clusters) == (["intercept", "x"], (("firm", 2), ("n", 7)))
    for key, column in (("cluster", used.firm), ("cluster2", used.n)):
        assert_array_equal(pd.factorize(side[key])[0], pd.factorize(column)[0])
        assert side[key].max() == column.nunique() - 1
    assert gradfit.fit(DATA.x.values, DATA.k, cluster=list(DATA.n)).dataset.clusters == (
        ("cluster", 8),
    )


class Scaled:
    @gradfit.hookimpl
    def cost_traits(self):
        return gradfit.CostTraits(side_columns=("n",))

    @gradfit.hookimpl
    def pointwise_cost(self, z, y, side):
        return side["n"] * (z - y) ** 2 / 2, side["n"] * (z - y)


def test_a_cost_reads_its_own_column(convert):
    result = gradfit.fit(convert(DATA), "k", plugins=[Scaled()])
    assert_allclose(
        result.theta, sm.WLS(DATA.k, sm.add_constant(DATA.x), DATA.n).fit().params, 1e-6
    )


class Steps:
    """Least squares on the classes' numbers, with a bell around each."""

    @gradfit.hookimpl
    def cost_traits(self):
        return gradfit.CostTraits(target="ordered")

    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return (z - y) ** 2 / 2, z - y

    @gradfit.hookimpl
    def inverse_link(self, z):
        bells = np.exp(-((z[:, None] - np.arange(3)) ** 2))
        return bells / bells.sum(axis=1, keepdims=True)


def test_ordered_classes_need_an_order(tmp_path):
    x, order = [0, 1, 2] * 3, ["low", "mid", "high"]
    with pytest.raises(InputError, match="levels="):
        gradfit.fit(x, order * 3, plugins=[Steps()])
    gradfit.fit(x, order * 3, plugins=[Steps()], levels={"y": order}).save(tmp_path / "m.json")
    model = gradfit.load(tmp_path / "m.json", [Steps])
    assert model.predict([2, 0, 1]).tolist() == ["high", "low", "mid"]
    assert model.predict_proba([]).shape == (0, 3)
    assert gradfit.fit(x, [2, 10, 30] * 3, plugins=[Steps()]).predict([1]).tolist() == [10]


def test_new_rows_weights_are_paired_like_any_vector():
    encoding = gradfit.fit(DATA, "k").model.encoding
    for given in ("n", DATA.n, DATA.n.values):
        assert_array_equal(read_weights(encoding, DATA, given), DATA.n)
    with pytest.raises(InputError, match="index"):
        read_weights(encoding, DATA, DATA.n[::-1])
