"""Prediction intervals, and scores on other rows."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import metrics

import gradfit
from gradfit_plugins import (
    Firth,
    Gamma,
    GradientDescent,
    Huber,
    Poisson,
    Polynomial,
    Ridge,
    SquaredError,
    Steps,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 2))
Y = X @ [1.0, -0.5] + RANDOM.normal(size=400)
WEIGHT = RANDOM.uniform(0.5, 2, 400)


def test_intervals_of_a_cubic_in_calendar_years():
    year, new = np.arange(1990.0, 2020), np.array([1995.5, 2025])
    expected = (
        sm.OLS(Y[:30], np.vander(year - 2005, 4)).fit().get_prediction(np.vander(new - 2005, 4))
    )
    result = gradfit.fit(year, Y[:30], plugins=[Polynomial(3)])
    for kind in ("confidence", "prediction"):
        ends = np.column_stack(result.interval(new, kind)[1:])
        assert_allclose(ends, expected.conf_int(obs=kind == "prediction"), rtol=1e-10)


@pytest.mark.parametrize(
    ("cost", "target", "rows", "most"),
    [
        (Gamma(), lambda mean: stats.gamma(3, scale=mean / 3), 25, 0.93),
        (Poisson(), lambda mean: stats.poisson(30 * mean), 8, 0.94),
        (Poisson(), lambda mean: stats.nbinom(6 * mean, 1 / 6), 100, 0.94),
    ],
    ids=["gamma", "poisson", "overdispersed"],
)
def test_prediction_intervals_cover_as_promised(cost, target, rows, most):
    random, new, covered = np.random.default_rng(1), np.array([-1, 0, 2.0]), []
    truth = target(np.exp(new / 2))
    for _ in range(60):
        x = random.normal(size=rows)
        result = gradfit.fit(x, target(np.exp(x / 2)).rvs(random_state=random), plugins=[cost])
        _, low, high = result.interval(new, "prediction", level=0.9)
        assert (low >= 0).all()
        covered.append(truth.cdf(high) - truth.cdf(low - 1e-9))
    assert 0.87 < np.mean(covered) < most


@pytest.mark.parametrize(
    ("y", "options", "reason"),
    [
        (Y > 0, {}, "no distribution"),
        (Y, {"plugins": [Huber()]}, "no distribution"),
        (Y, {"sample_weight": WEIGHT}, "new rows' sample_weight"),
    ],
)
def test_prediction_intervals_that_cannot_be_given(y, options, reason):
    with pytest.raises(gradfit.InputError, match=reason):
        gradfit.fit(X, y, **options).interval(X, "prediction")


def test_scores_of_a_number():
    result, x, y, weight = gradfit.fit(X[:200], Y[:200]), X[200:], Y[200:], WEIGHT[200:]
    scores, pair = result.score(x, y, sample_weight=weight), (y, result.predict(x))
    assert scores["r_squared"] == pytest.approx(metrics.r2_score(*pair, sample_weight=weight))
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(*pair, sample_weight=weight))
    squared = metrics.mean_squared_error(*pair, sample_weight=weight)
    assert (scores["rmse"], scores["mean_loss"]) == pytest.approx((squared**0.5, squared / 2))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_scores_of_classes_with_tied_rows(edges):
    labels = np.array(["a", "b", "c"])[np.digitize(Y, edges)]
    frame = pd.DataFrame({"x": X[:, 0].round(), "side": np.where(X[:, 1] > 0, "up", "down")})
    frame = frame.assign(label=labels, w=WEIGHT)
    result, new = gradfit.fit(frame[:200], "label", sample_weight="w"), frame[200:]
    chance, weighted = result.predict_proba(new).round(13), {"sample_weight": new.w}
    ranked = chance if len(edges) > 1 else chance[:, 1]
    expected = {
        "accuracy": metrics.accuracy_score(new.label, result.predict(new), **weighted),
        "log_loss": metrics.log_loss(new.label, chance, **weighted),
        "auc": metrics.roc_auc_score(new.label, ranked, multi_class="ovr", **weighted),
    }
    loss = expected["log_loss"]
    expected |= {"mean_loss": loss, "mean_deviance": 2 * loss, "deviance": 2 * loss * new.w.sum()}
    assert result.score(new) == pytest.approx(expected)


def test_rows_of_one_class_keep_their_label_and_have_no_auc():
    result, x = gradfit.fit(X, np.where(Y > 0, "yes", "no")), X[Y > 0]
    scores = result.score(x, ["yes"] * len(x))
    assert scores["accuracy"] == pytest.approx((result.predict(x) == "yes").mean())
    assert "auc" not in scores


def test_auc_of_many_rows_is_close_without_sorting_them():
    random = np.random.default_rng(2)
    x = np.where(random.random(150_000) < 0.3, 0, random.normal(size=150_000))
    y = x + random.logistic(size=len(x)) > 2
    scores = gradfit.fit(x[:2000], y[:2000]).score(x, y)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, x), abs=1e-6)


def test_no_interval_where_the_data_cannot_identify_the_prediction(tmp_path):
    x = np.column_stack([X, 2 * X[:, 0] + 1e4, np.full(400, 7.0), X[:, 0] > 9])
    result, new = gradfit.fit(x, Y), x[:4] + np.pad(np.eye(3) / 100, [(1, 0), (2, 0)])
    result.save(tmp_path / "model.json")
    for model in (result, gradfit.load(tmp_path / "model.json")):
        assert_allclose(model.interval(x), gradfit.fit(X, Y).interval(X), atol=1e-9)
        with pytest.warns(UserWarning, match="cannot identify some"):
            assert np.isnan(model.interval(new).high).tolist() == [False, True, True, True]


def test_new_weights_are_not_paired_against_their_index():
    frame, weight = pd.DataFrame(X), pd.Series(WEIGHT)
    result = gradfit.fit(frame, Y, sample_weight=weight)
    with pytest.raises(gradfit.InputError, match="index"):
        result.interval(frame, "prediction", sample_weight=weight[::-1])


@pytest.mark.parametrize(
    ("y", "plugins", "kind"),
    [
        (Y, [Polynomial(3)], "prediction"),
        (np.exp(Y).round(), [Poisson()], "prediction"),
        (np.digitize(Y, [-1, 1]).astype(str), [], "confidence"),
    ],
)
@pytest.mark.parametrize("errors", ["auto", "newey_west"])
def test_a_saved_model_gives_the_same_intervals(y, plugins, kind, errors, tmp_path):
    x = X + np.array([0, 1e6])
    result = gradfit.fit(x, y, plugins=plugins)
    result.save(tmp_path / "model.json", errors=errors)
    found = gradfit.load(tmp_path / "model.json").interval(x[:9], kind, level=0.8)
    assert_allclose(found, result.interval(x[:9], kind, level=0.8, errors=errors), rtol=1e-9)
    assert len(found.to_frame()) == 9


def test_a_saved_model_says_why_it_has_no_intervals(tmp_path):
    path = tmp_path / "model.json"
    gradfit.fit(X, Y, plugins=[Ridge(0.1)]).save(path)
    with pytest.raises(gradfit.InputError, match="penalty"):
        gradfit.load(path).interval(X)
    gradfit.fit(X, Y).save(path)
    saved = json.loads(path.read_text())
    for key in ("factor", "centre", "null_space", "freedom"):
        path.write_text(json.dumps(saved | {"uncertainty": saved["uncertainty"] | {key: [1] * 5}}))
        with pytest.raises(gradfit.InputError, match="damaged"):
            gradfit.load(path).interval(X)


def test_held_out_deviance():
    y = np.exp(Y).round()
    result = gradfit.fit(X[:200], y[:200], plugins=[Poisson()])
    expected = metrics.mean_poisson_deviance(y[200:], result.predict(X[200:]))
    assert result.score(X[200:], y[200:])["mean_deviance"] == pytest.approx(expected)


def cells(rows=400, levels=3):
    """Every pair of levels of a and b, but for the last of each."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, levels, (2, rows))
    seen = (a < levels - 1) | (b < levels - 1)
    x = rng.normal(2000, 3, rows)
    data = {"a": a, "b": b, "x": x, "y": rng.poisson(5 + a + b) + 1}
    return {name: values[seen] for name, values in data.items()}


@pytest.mark.parametrize("cost", [SquaredError(), Poisson()])
@pytest.mark.parametrize(
    ("formula", "levels"),
    [("C(a)*C(b)", 3), ("0 + C(a):C(b)", 3), ("C(a)*C(b) + x + I(x^2)", 3), ("x + C(a)*C(b)", 15)],
)
def test_a_prediction_for_an_empty_cell_warns(formula, levels, cost, tmp_path):
    data, last = cells(6000, levels), levels - 1
    result = gradfit.fit(data, formula=f"y ~ {formula}", plugins=[cost])
    result.model.save(tmp_path / "m.json")
    for model in result, gradfit.load(tmp_path / "m.json"):
        model.predict(data)
        with pytest.warns(
            UserWarning, match="1 of these predictions, from row 1 on, are arbitrary"
        ):
            model.predict({"a": [0, last, last], "b": [last, last, 0], "x": [1990, 2000, 2050]})


@pytest.mark.parametrize("levels", [4, 300, 8000])
def test_a_prediction_across_unconnected_absorbed_groups_warns(levels):
    rng = np.random.default_rng(1)
    worker = np.arange(20 * levels) % levels
    firm = worker % 2 + 2 * rng.integers(0, levels // 2, len(worker))
    data = {"worker": worker, "firm": firm, "x": rng.normal(size=len(firm))}
    result = gradfit.fit(data | {"y": rng.normal(size=len(firm))}, formula="y ~ x | worker + firm")
    result.predict(data)
    with pytest.warns(UserWarning, match="1 of these predictions, from row 2 on"):
        result.predict({"worker": [0, 1, 0], "firm": [2, 3, 1], "x": [0, 0, 0]})


def test_only_rows_that_break_a_relation_between_columns_warn():
    x = np.random.default_rng(2).normal(1e6, 1, (50, 2))
    x = np.column_stack([x, x.sum(axis=1), np.full(50, 0.1)])
    result = gradfit.fit(x, x[:, 0] + np.arange(50))
    a, b = 1e6 + 50, 1e6 - 700
    result.predict([[a, b, a + b, 0.1]])
    for row in [a, b, a + b + 1, 0.1], [a, b, a + b, 0.2]:
        with pytest.warns(UserWarning, match="arbitrary"):
            result.predict([row])
    gradfit.fit(x, np.arange(50), plugins=[Ridge(1)]).predict([row])


def test_a_column_as_a_number_and_as_a_category_is_two_terms():
    data = cells()
    full = gradfit.fit(data, formula="y ~ a + factor(a)")
    groups = sum(np.var(own) * len(own) for own in (data["y"][data["a"] == k] for k in range(3)))
    line = np.polyfit(data["a"], data["y"], 1, full=True)[1][0]
    lack_of_fit = full.anova().to_frame().iloc[1]
    assert lack_of_fit["statistic"] == pytest.approx(
        (line - groups) / groups * (len(data["y"]) - 3)
    )


def test_rounding_in_the_null_space_neither_condemns_training_rows_nor_hides_new_ones():
    rng = np.random.default_rng(0)
    x, new = (sparse.random(rows, 1500, 1 / 150, "csr", random_state=rng) for rows in (500, 5))
    result = gradfit.fit(x, rng.normal(size=500))
    result.predict(x)
    with pytest.warns(UserWarning, match="5 of these predictions"):
        result.predict(new)
    x = np.random.default_rng(5).lognormal(size=5000)
    gradfit.fit(x, np.sin(x), plugins=[Polynomial(25)]).predict(x)


@pytest.mark.parametrize("plugin", [Steps(5), Firth()])
def test_fits_that_are_stopped_or_debiased_warn_of_arbitrary_predictions_too(plugin):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2)) @ [[1, 0, 1], [0, 1, 1]]
    with pytest.warns(UserWarning, match="arbitrary"):
        gradfit.fit(x, rng.random(80) < 0.5, plugins=[plugin]).predict([[1, 1, 0]])


def test_a_column_that_is_constant_but_for_rounding_hides_no_other_relation():
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, 400))
    x = np.column_stack([a, b, a + b, rng.dirichlet([1, 1, 1], 400).sum(axis=1)])
    result = gradfit.fit(x, y)
    assert list(result.redundant) == [False, False, False, True, True]
    with pytest.warns(UserWarning, match="cannot identify"):
        high = result.interval(np.vstack([x, [0, 0, 0.1, 1]])).high
    assert np.flatnonzero(np.isnan(high)).tolist() == [400]


def test_a_coefficient_that_is_0_by_chance_is_not_redundant():
    result = gradfit.fit([[-1, 1], [1, 1], [-1, -1], [1, -1]], [-2, 2, -2, 2])
    assert result.theta[0] == 0
    assert not result.redundant.any()


def test_a_prediction_interval_for_a_share_needs_the_new_rows_trials():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=150), rng.integers(200, 400, 150)
    shares = rng.binomial(trials, 0.3) / trials
    result = gradfit.fit(x, shares, trials=trials, plugins=[SquaredError()])
    with pytest.raises(gradfit.InputError, match="sample_weight"):
        result.interval([0.5], "prediction")
    expected = (
        sm.WLS(shares, sm.add_constant(x), trials).fit().get_prediction([1, 0.5], weights=251)
    )
    found = result.interval([0.5], "prediction", sample_weight=251)
    assert_allclose(np.ravel(found[1:]), expected.conf_int(obs=True)[0])


def test_poisson_errors_of_rates_do_not_depend_on_their_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    y = rng.poisson(20 * np.exp(0.3 * x))
    result = gradfit.fit(x, y / 1000, plugins=[Poisson()])
    counts = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(cov_type="HC0")
    assert_allclose(result.summary().standard_errors, counts.bse * (150 / 148) ** 0.5, 1e-6)
    assert "aic" not in result.summary().scores
    with pytest.raises(gradfit.InputError, match="rates"):
        result.interval(x, "prediction")


def test_only_a_cost_for_counts_minds_fractions():
    class Exponential:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return z + y * np.exp(-z), 1 - y * np.exp(-z)

        @gradfit.hookimpl
        def inverse_link(self, z):
            return np.exp(z)

        @gradfit.hookimpl
        def cost_traits(self):
            return gradfit.CostTraits(dispersion="fixed")

    rng = np.random.default_rng(0)
    x, y, counts = rng.normal(size=100), rng.exponential(size=100), rng.poisson(9, 100)
    assert gradfit.fit(x, y, plugins=[Exponential()]).summary().errors == "model"
    shares = gradfit.fit(x, counts, trials=np.full(100, 300), plugins=[Poisson()])
    assert shares.summary().errors == "model"


def test_a_stopped_descent_warns_of_a_column_that_was_always_0():
    plugins = [GradientDescent(0.1), Steps(5)]
    result = gradfit.fit([[1, 0], [2, 0], [3, 0]], [1, 3, 4], plugins=plugins)
    with pytest.warns(UserWarning, match="arbitrary"):
        result.predict([[1, 1]])


def test_poisson_rates_with_counts_have_the_errors_of_events_with_an_exposure():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=200), rng.integers(20, 200, 200)
    events = rng.poisson(years * rng.gamma(2, 2, 200))
    summary = gradfit.fit(x, events / years, counts=years, plugins=[Poisson()]).summary()
    right = sm.GLM(events, sm.add_constant(x), sm.families.Poisson(), exposure=years)
    hc1 = right.fit(cov_type="HC0").bse * (200 / 198) ** 0.5
    np.testing.assert_allclose(summary.standard_errors, hc1, rtol=1e-6)
    assert any("for a rate" in note for note in summary.notes)


def test_a_small_table_of_rates_has_poisson_errors():
    years, events = np.array([1000, 3000]), np.array([25, 100])
    summary = gradfit.fit([0, 1], events / years, counts=years, plugins=[Poisson()]).summary()
    assert summary.standard_errors[1] == pytest.approx((1 / 25 + 1 / 100) ** 0.5)


def test_intervals_read_the_training_rows_once_for_each_kind_of_error():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 2))
    y = x[:, 0] + random.normal(size=50)
    result, fresh, new = gradfit.fit(x, y), gradfit.fit(x.copy(), y.copy()), np.ones((1, 2))
    result.interval(new)
    assert result.interval(new, errors="hc3").low == fresh.interval(new, errors="hc3").low
    y += 1
    assert result.interval(new, level=0.5).low == fresh.interval(new, level=0.5).low
    with pytest.raises(gradfit.InputError, match="data have changed"):
        result.interval(new, errors="sandwich")
