"""Tweedie, negative binomial and ordinal fits, against statsmodels, scipy and exact arithmetic."""

from decimal import Decimal, localcontext

import attrs
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gradfit
from gradfit.specs import load_spec, run_spec
from gradfit.tables import MemoryTable, delimited, read_table, storage
from gradfit_plugins import (
    LBFGS,
    Bounds,
    Firth,
    GradientDescent,
    IterationCap,
    Lasso,
    NegativeBinomial,
    Ordinal,
    Ridge,
    Tweedie,
)

SLOPES = np.array([0.5, -0.3])
COSTS = [Tweedie(), NegativeBinomial(), Ordinal()]
each_cost = pytest.mark.parametrize("cost", COSTS, ids=lambda cost: type(cost).__name__)


def draw(cost, z, random):
    if isinstance(cost, Ordinal):
        return np.digitize(z + random.logistic(size=len(z)), [0.0, 1.0, 2.0])
    if isinstance(cost, Tweedie):  # power 1.5, dispersion 1
        return random.gamma(random.poisson(2 * np.exp(z / 2)), np.exp(z / 2) / 2)
    return random.poisson(random.gamma(2.0, np.exp(z) / 2))


def sample(cost, rows=300, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    return x, draw(cost, 1 + x @ SLOPES, random)


def assert_same_fit(result, expected, tolerance=1e-7):
    assert result.status == "converged"
    assert_allclose(result.theta, expected.theta, atol=tolerance)
    for name, value in expected.parameters.items():
        assert_allclose(result.parameters[name], value, atol=10 * tolerance)


def ending(*data, **options):
    try:
        return gradfit.fit(*data, **options)
    except gradfit.FitError as error:
        return error.result


@pytest.mark.parametrize("power", [1.01, 1.5, 1.9])
def test_tweedie_against_statsmodels(power):
    x, y = sample(Tweedie())
    family, offset = sm.families.Tweedie(var_power=power), np.sin(np.arange(len(y)))
    expected = sm.GLM(y, sm.add_constant(x), family, offset).fit(tol=1e-13, tol_criterion="params")
    result = gradfit.fit(x, y, offset=offset, plugins=[Tweedie(power)])
    assert_allclose(result.theta, expected.params, rtol=1e-8)
    assert_allclose(result.summary().standard_errors, expected.bse, rtol=1e-7)
    assert_allclose(result.summary().scores["deviance"], expected.deviance, rtol=1e-9)


@pytest.mark.parametrize(("power", "dispersion"), [(1.1, 1), (1.5, 1), (1.8, 2), (1.5, 0.002)])
def test_the_tweedie_distribution_is_a_poisson_sum_of_gammas(power, dispersion):
    cost, mean, counts = Tweedie(power), 3.0, np.arange(1, 3000)[:, None]
    events = stats.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    sums = stats.gamma(
        counts * (2 - power) / (power - 1), scale=dispersion * (power - 1) * mean ** (power - 1)
    )
    y, z = np.array([0, 2.5, 3, 4.0]), np.full(4, np.log(mean))
    expected = np.append(
        events.logpmf(0), special.logsumexp(events.logpmf(counts) + sums.logpdf(y[1:]), 0)
    )
    assert_allclose(cost.pointwise_log_likelihood(z, y, np.full(4, dispersion)), expected, 1e-9)
    for probability in (0.4, 0.975):
        amount = cost.target_quantile(z[:1], dispersion, probability)
        found = events.pmf(0) + (events.pmf(counts) * sums.cdf(amount)).sum()
        assert found == pytest.approx(probability, rel=1e-8)


def test_many_tweedie_quantiles_agree_with_a_few():
    z = np.linspace(-3, 6, 2000)
    many = Tweedie().target_quantile(z, 1.0, 0.025)
    assert many[0] == 0 < many[-1]
    assert_allclose(many[::20], Tweedie().target_quantile(z[::20], 1.0, 0.025), rtol=1e-6)


def test_negative_binomial_against_statsmodels():
    x, y = sample(NegativeBinomial())
    exposure = np.linspace(0.5, 2, len(y))
    model = sm.NegativeBinomial(y, sm.add_constant(x), exposure=exposure)
    expected = model.fit(model.fit(disp=0).params, method="newton", tol=1e-12, disp=0)
    result = gradfit.fit(x, y, exposure=exposure, plugins=[NegativeBinomial()])
    assert_allclose([*result.theta, 1 / result.parameters["shape"]], expected.params, 1e-8)
    assert_allclose(result.summary().standard_errors, expected.bse[:3], rtol=1e-6)
    assert_allclose(result.summary().scores["log_likelihood"], expected.llf, rtol=1e-11)


@pytest.mark.parametrize("shape", [1e-4, 0.7, 12.5, 1e5, 1e12])
@pytest.mark.parametrize("count", [0, 1, 30])
def test_negative_binomial_likelihood_in_exact_arithmetic(shape, count):
    def exact(k):
        mean = Decimal(2).exp()
        ways = sum(((k + i) / (i + 1)).ln() for i in range(count))
        return ways + k * (k / (k + mean)).ln() + count * (mean / (k + mean)).ln()

    with localcontext(prec=80):
        k, nudge = Decimal(shape), Decimal("1e-25")
        expected, slope = float(exact(k)), float((exact(k) - exact(k + nudge)) / nudge)
    arguments = np.array([2.0]), np.array([float(count)]), {"shape": shape}
    assert_allclose(NegativeBinomial().pointwise_log_likelihood(*arguments), expected, 1e-13)
    found = NegativeBinomial().pointwise_cost(*arguments)[2]["shape"]
    assert_allclose(found, slope, rtol=1e-11, atol=1e-13 / shape)


@pytest.mark.parametrize("shape", [2.0, 1e7])
def test_huge_counts_are_gamma_amounts(shape):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 2))
    y = np.round(random.gamma(shape, np.exp(35 + x @ SLOPES) / shape))
    expected = sm.GLM(y, sm.add_constant(x), sm.families.Gamma(sm.families.links.Log())).fit(
        tol=1e-14
    )
    result = gradfit.fit(x, y, plugins=[NegativeBinomial()])
    assert result.status == "converged"
    assert_allclose(result.theta, expected.params, rtol=1e-6)
    fitted = stats.gamma.fit(y / expected.mu, floc=0)[0]
    assert result.parameters["shape"] == pytest.approx(fitted, rel=1e-4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("rows", [40, 30_000])
def test_poisson_counts_have_a_shape_only_if_they_happen_to_be_overdispersed(seed, rows):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    y = random.poisson(np.exp(seed % 4 + x @ SLOPES))
    mean = gradfit.fit(x, y, plugins=[gradfit.registry.create("poisson")]).predict(x)
    result = ending(x, y, plugins=[NegativeBinomial()])
    if ((y - mean) ** 2 - y).sum() > 0:  # the score of 1 / shape at the Poisson fit
        assert result.status == "converged"
    else:
        assert result.status == "unbounded"
        assert "shape grows without bound" in result.message


@pytest.mark.parametrize(
    ("counts", "rule"),
    [
        ([3], []),
        ([10**9, 10**9 + 1], []),
        ([0, 1], [LBFGS()]),
        ([0, 1], [GradientDescent(0.1), IterationCap(50)]),
    ],
)
def test_underdispersed_counts_are_sent_to_poisson(counts, rule):
    x, _ = sample(NegativeBinomial())
    result = ending(x, np.resize(counts, len(x)), plugins=[NegativeBinomial(), *rule])
    assert result.status == "unbounded"
    assert "use Poisson()" in result.message


def test_overdispersed_shares_are_sent_to_an_exposure_and_not_to_poisson():
    rng = np.random.default_rng(0)
    x, totals = rng.normal(size=(300, 1)), rng.integers(50, 90, 300)
    counts, plugins = rng.poisson(totals * rng.gamma(2, 0.02, 300)), [NegativeBinomial()]
    for result in (
        ending(x, counts, trials=totals, plugins=plugins),
        ending(x, counts / totals, plugins=plugins),
    ):
        assert "as the exposure" in result.message
    assert ending(x, counts, exposure=totals, plugins=plugins).status == "converged"


def test_classes_separated_by_a_sum_with_ties():
    random = np.random.default_rng(0)
    x = random.integers(3, size=(500, 6))
    y = np.clip(x[:, :5].sum(axis=1) - 5 + random.integers(2, size=500), 0, 2)
    result = ending(x, y, plugins=[Ordinal()])
    assert result.status == "unbounded"
    assert "separated by 'x1', 'x2', 'x3', 'x4', 'x5'" in result.message
    assert "x6" not in result.message


def test_ordinal_against_statsmodels():
    x, y = sample(Ordinal())
    offset = np.sin(np.arange(len(y)))
    model = OrderedModel(y, x, offset=offset, distr="logit")
    expected = model.fit(method="newton", disp=0)
    result = gradfit.fit(x, y, offset=offset, plugins=[Ordinal()])
    assert_allclose(result.theta, expected.params[:2], atol=1e-6)
    cuts = model.transform_threshold_params(expected.params)[1:-1]
    assert_allclose(result.parameters["cuts"], cuts, atol=1e-6)
    assert_allclose(result.summary().standard_errors, expected.bse[:2], rtol=1e-4)
    assert_allclose(result.predict_proba(x, offset=offset), expected.predict(), atol=1e-6)


def test_two_ordered_classes_are_logistic():
    x, y = sample(Ordinal())
    result = gradfit.fit(x, y > 1, plugins=[Ordinal()])
    expected = sm.Logit(y > 1, sm.add_constant(x)).fit(disp=0).params
    assert_allclose([-result.parameters["cuts"][0], *result.theta], expected, rtol=1e-8)


def test_ordinal_keeps_its_digits_in_the_tails():
    z, cuts = np.array([-600.0, 600.0]), {"cuts": np.array([0.0, 1e-9])}
    loss, slope, _ = Ordinal().pointwise_cost(z, np.ones(2), cuts)
    assert_allclose(loss, 600 - np.log(1e-9), rtol=1e-11)
    assert_allclose(slope, [-1, 1])
    assert_allclose(Ordinal().inverse_link(z, cuts)[:, 1], np.exp(-600) * 1e-9, rtol=1e-8)


def test_ordinal_refuses_what_it_cannot_fit():
    x, y = sample(Ordinal())
    with pytest.raises(gradfit.InputError, match="up to 100 classes"):
        gradfit.fit(x, x[:, 0], plugins=[Ordinal()])
    with pytest.raises(gradfit.InputError, match="intercept"):
        gradfit.fit(x, y, plugins=[Ordinal()], fit_intercept=False)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["all", "top class", "one cut", "level"])
def test_separated_ordered_classes_are_named(kind, seed):
    x, y = sample(Ordinal(), seed=seed)
    some = np.arange(len(y)) % 3 == 0
    culprit = {
        "all": y + np.linspace(0, 0.9, len(y)),
        "top class": 1e3 * (some & (y == 3)),
        "one cut": 1.0 * (y > 1),
        "level": np.where(some & (y == 0), "b", "a"),
    }[kind]
    frame = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "culprit": culprit, "y": y})
    result = ending(frame, "y", plugins=[Ordinal()])
    assert result.status == "unbounded"
    assert "separated" in result.message
    assert "culprit" in result.message
    assert "'u'" not in result.message
    assert gradfit.fit(frame, "y", plugins=[Ordinal(), Ridge(0.01)]).status == "converged"


@pytest.mark.parametrize("cost", COSTS[:2], ids=["Tweedie", "NegativeBinomial"])
def test_a_group_of_zeros_has_no_optimum(cost):
    x, y = sample(cost)
    group = (y == 0) & (x[:, 0] < 0)
    result = ending(np.column_stack([x, x[:, 1] + group]), y, plugins=[cost])
    assert result.status == "unbounded"
    assert f"is 0 in all {group.sum()} rows" in result.message
    assert ending(x, 0 * y, plugins=[cost]).status == "unbounded"


@each_cost
def test_weights_are_repeated_rows(cost):
    x, y = sample(cost)
    times = np.arange(len(y)) % 4
    expected = gradfit.fit(x.repeat(times, axis=0), y.repeat(times), plugins=[cost])
    assert_same_fit(gradfit.fit(x, y, sample_weight=times / 7, plugins=[cost]), expected)


@each_cost
@pytest.mark.parametrize(
    "penalties", [[], [Ridge(0.1)], [Lasso(0.1)], [Bounds(lower=-0.1)]], ids=str
)
def test_gradient_descent_reaches_the_same_optimum(cost, penalties):
    x, y = sample(cost)
    result = gradfit.fit(x, y, plugins=[cost, *penalties, GradientDescent(0.4)])
    assert_same_fit(result, gradfit.fit(x, y, plugins=[cost, *penalties]), 1e-4)


@each_cost
def test_hundreds_of_levels_agree_with_their_dummies(cost):
    random = np.random.default_rng(0)
    level, x = np.arange(9000) % 300, random.normal(size=(9000, 2))
    y = draw(cost, 1 + x @ SLOPES + 0.3 * np.sin(level), random)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "level": level, "y": y})
    result = gradfit.fit(frame, "y", categorical=["level"], plugins=[cost])
    dummies = np.column_stack([x, np.eye(300)[level, 1:]])
    assert_same_fit(result, gradfit.fit(dummies, y, plugins=[cost]))
    if isinstance(cost, Ordinal):
        separated = ending(frame.assign(b=y > 1), "y", categorical=["level"], plugins=[cost])
        assert "separated by 'b=True'" in separated.message


@each_cost
def test_a_saved_model_predicts_the_same(cost, tmp_path):
    x, y = sample(cost)
    result = gradfit.fit(x, y, plugins=[cost])
    result.model.save(tmp_path / "model.json")
    assert np.array_equal(gradfit.load(tmp_path / "model.json").predict(x), result.predict(x))


@each_cost
def test_intervals_cover_the_true_slopes(cost):
    covered = []
    for seed in range(150):
        result = gradfit.fit(*sample(cost, 400, seed), plugins=[cost])
        errors = np.array(result.summary().standard_errors[-2:])
        covered += list(np.abs(result.theta[-2:] - SLOPES) < 1.96 * errors)
    assert 0.91 < np.mean(covered) < 0.985  # three standard errors about 0.95


def table_and_fits(cost):
    """A table, and a function that fits any copy of it."""
    x, y = sample(cost, 900)
    frame = pd.DataFrame({"a": x[:, 0], "g": np.where(x[:, 1] > 0, "p", "q"), "y": y})
    # Sorted, so that most blocks lack some of the classes or counts.
    return frame.sort_values("y", ignore_index=True), lambda rows: gradfit.fit(
        rows, "y", plugins=[cost]
    )


@each_cost
def test_rows_on_disk(cost, tmp_path, monkeypatch):
    frame, fit = table_and_fits(cost)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(storage, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    with read_table([tmp_path / "rows.csv"]) as table:
        assert not isinstance(table, MemoryTable)
        assert_same_fit(fit(table), fit(frame))


def test_rows_on_a_cluster():
    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        for frame, fit in map(table_and_fits, COSTS):
            assert_same_fit(fit(dd.from_pandas(frame, npartitions=2)), fit(frame))
        frame["y"] = frame.a > 0
        found, expected = (
            gradfit.fit(rows, "y", plugins=[Firth()])
            for rows in (dd.from_pandas(frame, npartitions=2), frame)
        )
        assert_same_fit(found, expected, 1e-5)


@pytest.mark.parametrize(
    "name", ["overdispersed-counts", "claim-amounts", "ordered-classes", "absorbed-effects"]
)
def test_the_specs_ranges_hold_for_another_seed(name):
    spec = load_spec(name)
    assert run_spec(attrs.evolve(spec, plugins=spec.plugins[:1]).using(seed=2024)).passed
