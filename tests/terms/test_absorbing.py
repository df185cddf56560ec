"""Absorbed effects, against fits with a column for each level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma

import gradfit
from gradfit import InputError
from gradfit_plugins import (
    Bounds,
    Gamma,
    GroupLasso,
    Huber,
    Lasso,
    Logistic,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Polynomial,
    SquaredError,
    Standardize,
)
from oracles import own_cost


def panel(firms=12, years=15):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        np.argwhere(np.ones((firms, years))) + np.array([100, 2000]), columns=["firm", "year"]
    )
    data["x"] = rng.normal(size=len(data))
    z = data.x / 2 + rng.normal(0, 0.5, firms).repeat(years)
    return data.assign(
        y=z + rng.normal(size=len(z)),
        n=rng.poisson(np.exp(z)),
        won=(z + rng.logistic(size=len(z)) > 0) * 1,
    )


def test_slopes_effects_and_predictions_equal_those_with_dummies(convert, tmp_path):
    data = panel()
    expected = smf.ols("y ~ 0 + C(firm) + C(year) + x", data).fit()
    result = gradfit.fit(convert(data), "y", features="x", absorb=["firm", "year"])
    result.save(tmp_path / "model.json")
    for model in (result, gradfit.load(tmp_path / "model.json")):
        assert model.names == ["x"]
        assert_allclose(model.theta, expected.params[-1:])
        assert_allclose(list(model.effects["firm"].values()), expected.params[:12])
        assert_allclose(list(model.effects["year"].values()), [0, *expected.params[12:-1]])
        assert_allclose(model.predict(data), expected.fittedvalues)
    same = gradfit.fit(convert(data), formula="y ~ 0 + x | firm + year")
    assert_array_equal(same.theta, result.theta)


def test_maps_and_interactions_leave_the_effects_last():
    data = panel()
    mapped = gradfit.fit(data, formula="y ~ x | firm", plugins=[Standardize(), Polynomial()])
    assert mapped.names == ["x", "x^2"]
    assert_allclose(
        mapped.predict(data), smf.ols("y ~ x + I(x**2) + C(firm)", data).fit().predict()
    )
    trends = gradfit.fit(data, formula="y ~ C(firm):year | firm")
    assert trends.names[:2] == ["firm=100*year", "firm=101*year"]
    assert_allclose(trends.theta, [np.polyfit(d.year, d.y, 1)[0] for _, d in data.groupby("firm")])


class OwnPoisson:
    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return np.exp(z) - y * z, np.exp(z) - y


@pytest.mark.parametrize("cost", [Poisson(), OwnPoisson()])
def test_a_level_with_no_count_is_left_out_with_its_rows(convert, cost):
    data = panel(years=5)
    data.loc[data.firm.isin([100, 104]), "n"] = 0
    kept = data[data.groupby("firm").n.transform("sum") > 0]
    result = gradfit.fit(convert(data), formula="n ~ x | firm", plugins=[cost])
    assert_allclose(result.theta, smf.poisson("n ~ x + C(firm)", kept).fit(disp=0).params.x, 1e-6)
    assert (result.rows_used, result.rows_dropped) == (len(kept), 60 - len(kept))
    assert any(f"of 'firm' ('100', '104'), with {60 - len(kept)} rows" in n for n in result.notes)
    with pytest.raises(InputError, match=r"'firm' is '100' in row 0.*no such level"):
        result.predict(data)


def test_leaving_out_is_repeated_until_every_level_has_an_optimum():
    data = panel(30, 30)
    # Year 2000's only win is by a firm that always wins.
    data.loc[data.year == 2000, "won"] = 0
    data.loc[data.firm == 100, "won"] = 1
    kept = data[(data.year > 2000) & (data.firm > 100)]
    result = gradfit.fit(data, formula="won ~ x | firm + year")
    expected = smf.logit("won ~ x + C(firm) + C(year)", kept).fit(disp=0)
    assert result.rows_used == len(kept)
    assert_allclose(result.theta, expected.params.x, rtol=1e-6)


def test_few_rows_a_level_are_refused_unless_allowed():
    data = panel(200, 2)
    with pytest.raises(InputError, match=r"2 rows each.*few_rows='allow'"):
        gradfit.fit(data, formula="won ~ x | firm")
    with pytest.raises(InputError, match="Under Gamma"):
        gradfit.fit(data, formula="exp(y) ~ x | firm", plugins=[Gamma()])
    with pytest.raises(InputError, match="Under Huber"):
        gradfit.fit(data, formula="y ~ x | firm", plugins=[Huber()])
    # With two rows a level, the slope is exactly twice that of the conditional likelihood.
    changes = data.groupby("firm")[["x", "won"]].diff().dropna().query("won != 0")
    conditional = smf.logit("I((won > 0) * 1) ~ 0 + x", changes).fit(disp=0).params.x
    allowed = gradfit.fit(data, formula="won ~ x | firm", few_rows="allow")
    assert_allclose(allowed.theta, 2 * conditional, rtol=1e-6)
    assert gradfit.fit(data.assign(m=20), formula="n ~ x | firm", trials="m").names == ["x"]


@pytest.mark.parametrize("term", ["x", "C(arm)"])
def test_a_large_level_excuses_small_ones_only_if_the_input_varies_in_it(term):
    pairs, large = panel(200, 2), panel(1, 6000).assign(firm=0)
    still = pd.concat([pairs, large.assign(x=1.0)]).eval("arm = x > 0")
    with pytest.raises(InputError, match=r"within which '(x|arm)' varies have 2 rows"):
        gradfit.fit(still, formula=f"won ~ {term} | firm")
    varying = pd.concat([pairs, large]).eval("arm = x > 0")
    assert gradfit.fit(varying, formula=f"won ~ {term} | firm").status == "converged"


def test_small_levels_are_judged_by_the_terms_and_by_how_much_they_vary():
    pairs, large = panel(200, 2), panel(1, 6000).assign(firm=0)
    both = pd.concat([pairs, large]).eval("small = 1 * (firm > 0)")
    with pytest.raises(InputError, match=r"within which 'x\*small' varies have 2 rows"):
        gradfit.fit(both, formula="won ~ x + x:small | firm")
    one_odd_row = pd.concat([pairs, large.assign(x=np.r_[2.0, np.full(5999, 1.1)])])
    for offset in (0, 1e7):
        with pytest.raises(InputError, match="within which 'x' varies have 2 rows"):
            gradfit.fit(one_odd_row.assign(x=one_odd_row.x + offset), formula="won ~ x | firm")
    wild = pd.concat([panel(100, 50), panel(40, 4).eval("firm = firm + 100")], ignore_index=True)
    wild.loc[5000:5003, ["x", "won"]] = [[999, 1], [0, 0], [1, 1], [2, 0]]
    assert gradfit.fit(wild, formula="won ~ x | firm").status == "converged"
    # Here x has a slope only in the large level.
    assert gradfit.fit(both, formula="won ~ I(x * (1 - small)) | firm").status == "converged"


@pytest.mark.parametrize("seed", range(4))
def test_a_cost_that_is_least_squares_in_only_some_rows_is_refused_in_any_order(seed):
    def censored(z, y):
        miss = np.where(y > -1, z - y, np.logaddexp(0, z - y))
        return miss**2 / 2, miss * np.where(y > -1, 1, 1 / (1 + np.exp(y - z)))

    data = panel(200, 2).sample(frac=1, random_state=seed)
    with pytest.raises(InputError, match="2 rows each"):
        gradfit.fit(
            data.assign(y=data.y.clip(-1)), formula="y ~ x | firm", plugins=[own_cost(censored)]
        )


def test_classes_cannot_absorb():
    with pytest.raises(InputError, match="a linear prediction for each class"):
        gradfit.fit(panel().assign(c=list("abc") * 60), formula="c ~ x | firm")


def test_a_fold_leaves_out_its_own_levels():
    data = panel(30, 6)
    chosen = gradfit.cross_validate(
        data, formula="n ~ x | firm", degree=[1, 2], plugins=[Poisson()]
    )
    assert "chose degree" in repr(chosen)


@pytest.mark.parametrize(
    "ids",
    [
        lambda k: k.astype(np.uint8),
        lambda k: (6 * k - 120).astype(np.int8),
        lambda k: k * 1e9,
        lambda k: k * 7919 + 10**12,
        lambda k: k + 2**60,
        lambda k: pd.array(k, "Int64"),
    ],
    ids=["uint8", "negative", "floats", "far apart", "past a float", "nullable"],
)
def test_numbered_levels_are_read_as_their_digits_would_be(ids, monkeypatch):
    monkeypatch.setattr("gradfit.terms.readers._HASHED_FROM", 100)
    rng = np.random.default_rng(0)
    k, x = rng.integers(40, size=400), rng.normal(size=400)
    numbers = pd.DataFrame({"x": x, "k": ids(k), "y": rng.normal(x + k)})
    words = numbers.assign(k=[str(int(value)) for value in numbers.k])
    fits = [gradfit.fit(frame, formula="y ~ x | k", cluster="k") for frame in (numbers, words)]
    assert len(fits[0].effects["k"]) == 40
    assert fits[0].effects["k"] == pytest.approx(fits[1].effects["k"])
    np.testing.assert_allclose(*(fit.summary().standard_errors for fit in fits))
    np.testing.assert_allclose(fits[0].predict(words), fits[1].predict(numbers))
    with pytest.raises(gradfit.InputError, match="not seen"):
        fits[0].predict(numbers.assign(k=ids(k + 1)))


@pytest.mark.parametrize("terms", ["x", "exp(x)"])
def test_absorbed_levels_are_named_when_read(terms):
    frame = {"x": [0, 1, 3, 2, 5, 4], "a": [1, 1, 2, 2, 3, 3], "b": [*"uvuvuv"], "y": range(6)}
    features = gradfit.fit(frame, formula=f"y ~ {terms} | a + b").model.design.features
    assert [feature.name for feature in features] == [terms, "a=2", "a=3", "b=v"]
    assert [features[at] for at in range(-4, 0)] == [*features[:1], *features[1:]] == [*features]


@pytest.mark.parametrize("share", [1e-3, 1e-5])
@pytest.mark.parametrize("plugins", [[], [Poisson()]])
def test_a_column_that_barely_varies_within_levels_keeps_its_slope_and_error(share, plugins):
    """Adding a number for each firm to a column changes neither."""
    data = panel(300, 10)
    data["t"] = np.random.default_rng(1).normal(size=300).repeat(10) + share * data.x
    plain, shifted = (gradfit.fit(data, formula=f"n ~ {c} | firm", plugins=plugins) for c in "xt")
    assert_allclose(shifted.theta * share, plain.theta, rtol=1e-14 / share)
    errors = [result.summary().standard_errors for result in (plain, shifted)]
    assert_allclose(errors[1] * share, errors[0], rtol=1e-12 / share)


@pytest.mark.parametrize(("offset", "kind"), [(0, float), (1.7e9, float), (0, np.float32)])
def test_a_sum_of_effects_is_redundant_in_spite_of_its_rounding(offset, kind):
    data, random = panel(300, 10), np.random.default_rng(1)
    data["age"] = offset + random.normal(size=300).repeat(10) + np.tile(random.normal(size=10), 300)
    result = gradfit.fit(data.astype({"age": kind}), formula="y ~ x + age | firm + year")
    expected = gradfit.fit(data, formula="y ~ x | firm + year").theta
    assert_allclose(result.theta, [*expected, 0])
    assert any("Redundant" in note and "age" in note for note in result.notes)


@pytest.mark.parametrize(
    "stored", [lambda age: age.round(6), lambda age: age.astype(np.float32).astype(float) / 10]
)
@pytest.mark.parametrize("heavy", [1, 1e10])
def test_an_age_is_redundant_however_it_was_rounded_or_weighted(stored, heavy):
    data, random = panel(300, 10), np.random.default_rng(1)
    data["age"] = stored(
        random.uniform(20, 60, 300).repeat(10) + np.tile(np.arange(10), 300) / 1.001
    )
    weight = np.where(np.arange(3000) // 10 == 101, heavy, 1)
    result = gradfit.fit(data, formula="y ~ x + age | firm + year", sample_weight=weight)
    assert result.theta[1] == 0


@pytest.mark.parametrize("separated", [False, True])
def test_a_lasso_beside_thousands_of_levels_knows_whether_it_has_arrived(separated):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": np.arange(16_000) % 3200, "a": rng.normal(size=16_000)})
    data["flag"] = 1.0 * (rng.random(16_000) < 0.01)
    data["y"] = rng.poisson(np.exp(1 + data.a / 2)) * (1 - separated * data.flag)
    plugins = [Poisson(), Lasso(0.01, columns="a", standardize=False)]
    if separated:
        with pytest.raises(gradfit.FitError, match="No finite optimum"):
            gradfit.fit(data, formula="y ~ a + flag | f", plugins=plugins)
        return
    result = gradfit.fit(data, formula="y ~ a + flag | f", plugins=plugins)
    assert result.status == "converged"
    residual = data.y - result.predict(data)
    assert_allclose([(residual * data[c]).mean() for c in ("a", "flag")], [0.01, 0], atol=1e-9)
    assert_allclose(residual.groupby(data.f).sum(), 0, atol=1e-7)


def test_a_lasso_beside_thousands_of_levels_estimates_a_shape_too():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": np.arange(32_000) % 3200, "a": rng.normal(size=32_000)})
    data["y"] = rng.poisson(np.exp(2 + data.a / 2) * rng.gamma(2, 0.5, 32_000))
    plugins = [NegativeBinomial(), Lasso(0.01, standardize=False)]
    result = gradfit.fit(data, formula="y ~ a | f", few_rows="allow", plugins=plugins)
    mean, shape = result.predict(data), result.parameters["shape"]
    residual = (data.y - mean) / (1 + mean / shape)
    assert_allclose((residual * data.a).mean(), 0.01, atol=1e-9)
    assert_allclose(residual.groupby(data.f).sum(), 0, atol=1e-7)
    scores = digamma(data.y + shape) - digamma(shape) - np.log1p(mean / shape) - residual / shape
    assert_allclose(scores.mean(), 0, atol=1e-9)


@pytest.mark.parametrize(
    "plugins", [[Multinomial()], [Logistic()], [Logistic(), Lasso(0.01, columns="x")]]
)
def test_a_wide_model_finds_separated_rows_whose_slopes_have_vanished(plugins):
    rng, rows = np.random.default_rng(0), np.arange(16_000)
    many = isinstance(plugins[0], Multinomial)
    data = pd.DataFrame(rng.normal(size=(16_000, 2)), columns=["x", "b"]).assign(f=rows % 3200)
    data["y"] = np.where(rows < 9600, rows // 3200, rng.integers(0, 6, 16_000)) % (2 + many)
    last = rows >= 15_995
    data["a"], data.loc[last, "y"] = data.b + last, 0
    offset = None if many else -30.0 * last
    with pytest.raises(gradfit.FitError, match="separated by 'b', 'a' in 5 "):
        gradfit.fit(data, "y", categorical="f", offset=offset, plugins=plugins)


def chained_panel():
    """Each worker meets only two neighbouring firms. `own` is constant within each worker."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(32_000, 2)), columns=["a", "b"])
    data["worker"] = np.arange(32_000) % 3200
    data["firm"] = data.worker // 4 + (rng.random(32_000) < 0.1)
    data["own"], data["both"] = np.sin(data.worker), data.a + data.b
    return data.assign(y=1 + rng.poisson(np.exp(2 + data.a / 2 + data.b / 4 + data.own / 2)))


@pytest.mark.parametrize("cost", [SquaredError(), Poisson()])
def test_a_lasso_on_collinear_columns_beside_poorly_connected_levels(cost):
    data, plugins = chained_panel(), [cost, Lasso(0.01, standardize=False)]
    result = gradfit.fit(data, formula="y ~ a + b + both + own | worker + firm", plugins=plugins)
    residual = data.y - result.predict(data)
    assert result.status == "converged"
    # The sum does the work of `b` and of some of `a`, at half their penalty.
    assert (result.theta > 0).tolist() == [1, 0, 1, 0]
    assert_allclose(data[result.names].T @ residual / 32_000, [0.01, 0, 0.01, 0], atol=1e-9)
    assert_allclose(residual.groupby(data.firm).sum(), 0, atol=1e-6)


@pytest.mark.parametrize("workers", [60, 150, 1600])
def test_a_lasso_beside_nested_levels_converges(workers):
    data = chained_panel().assign(worker=lambda d: d.worker % workers, firm=lambda d: d.worker // 4)
    both, one = (
        gradfit.fit(data, formula=f"y ~ a + b | {levels}", plugins=[Poisson(), Lasso(0.01)])
        for levels in ("worker + firm", "worker")
    )
    assert both.status == "converged"
    assert_allclose(both.theta, one.theta, rtol=1e-8)


def test_a_group_lasso_on_a_column_that_the_levels_explain_and_a_constant_target():
    plugins = [SquaredError(), GroupLasso(0.02)]
    result = gradfit.fit(
        chained_panel().assign(y=3), formula="y ~ a + own | worker", plugins=plugins
    )
    assert (result.status, result.theta.tolist()) == ("converged", [0, 0])


@pytest.mark.parametrize("gap", [1.0, 1e-3, 1e-4])
@pytest.mark.parametrize(
    "penalty", [None, Bounds(upper=0.2, columns="x"), GroupLasso(0.1, columns="x")]
)
def test_separation_beside_levels_is_found_under_any_penalty(penalty, gap):
    rng, last = np.random.default_rng(0), np.arange(16_000) >= 15_995
    data = pd.DataFrame(rng.normal(size=(16_000, 2)), columns=["x", "b"])
    data["f"], data["a"] = np.arange(16_000) % 1600, data.b + gap * last
    data["y"] = (1 + rng.poisson(np.exp(data.x / 2))) * ~last
    with pytest.raises(gradfit.FitError, match=r"No finite optimum.* 5 rows"):
        gradfit.fit(data, "y", absorb="f", plugins=[Poisson(), *filter(None, [penalty])])


@pytest.mark.parametrize("connected", [True, False])
@pytest.mark.parametrize("workers", [10, 2000])
def test_a_note_says_when_no_row_connects_two_groups_of_levels(workers, connected):
    rng, n = np.random.default_rng(0), 20 * workers
    worker, x = rng.integers(workers, size=n), rng.normal(size=n)
    town = rng.integers(2, size=n) if connected else worker % 2
    firm = 2 * rng.integers(workers // 3, size=n) + town
    data = {"worker": worker, "firm": firm, "x": x, "y": x + rng.normal(size=n)}
    notes = gradfit.fit(data, formula="y ~ x | worker + firm").notes
    assert any("effects are not unique" in note for note in notes) != connected


def test_pooling_cannot_remove_an_absorbed_column():
    data = {"firm": np.arange(40) // 4, "x": np.arange(40) % 7, "y": np.arange(40) % 3}
    with pytest.raises(InputError, match="nothing to absorb"):
        gradfit.fit(data, formula="y ~ x | firm", rare_levels=5)


def test_compare_names_the_levels_that_were_left_out_as_the_cause():
    firm = np.arange(40) // 4
    data = {"firm": firm, "x": np.arange(40) % 7, "y": (firm > 0) * (1 + np.arange(40) % 3)}
    fits = (gradfit.fit(data, formula=f, plugins=[Poisson()]) for f in ("y ~ x", "y ~ x | firm"))
    with pytest.raises(InputError, match="levels with no optimum"):
        gradfit.compare(*fits)
