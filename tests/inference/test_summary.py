"""When there are no standard errors, awkward data, and how a summary is shown."""

import functools
import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gradfit
from gradfit_plugins import (
    EarlyStopping,
    GradientDescent,
    GradientThreshold,
    Huber,
    IterationCap,
    Lasso,
    Logistic,
    Poisson,
    Polynomial,
    Quantile,
    Ridge,
    Splines,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 2))
NOISE = RANDOM.normal(size=100)
Y = 1 + X @ [2.0, -1.0] + NOISE
OLS = sm.OLS(Y, sm.add_constant(X)).fit()


@pytest.mark.parametrize(
    ("plugins", "rows", "reason"),
    [
        ([Lasso(0.1)], 100, "penalty"),
        ([Ridge(0.1)], 100, "penalty"),
        ([GradientDescent(0.01), IterationCap(5)], 100, "ended 'capped'"),
        ([GradientDescent(0.01), GradientThreshold(0.005)], 100, "too far from the optimum"),
        ([], 3, "as many coefficients as rows"),
    ],
)
@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
def test_no_errors_and_why(plugins, rows, reason):
    result = gradfit.fit(X[:rows], (Y - 0.9 * NOISE)[:rows], plugins=plugins)
    summary = result.summary()
    assert (summary.errors, summary.standard_errors) == (None, None)
    assert reason in summary.notes[0]
    assert "r_squared" in summary.scores
    assert "aic" not in summary.scores
    assert [line.estimate for line in summary.coefficients] == result.theta.tolist()
    with pytest.raises(gradfit.InputError, match=reason):
        result.interval(X)


def test_a_failed_fit_has_a_summary_without_figures():
    for y, plugins in [(X[:, 0] > 0, []), (Y, [GradientDescent(10.0)])]:
        with pytest.raises(gradfit.FitError) as failure:
            gradfit.fit(X, y, plugins=plugins)
        summary = failure.value.result.summary()
        assert (summary.errors, summary.scores) == (None, {})
        assert failure.value.result.status in str(summary)


@pytest.mark.parametrize("plugins", [[Ridge(0.0)], [GradientDescent(0.1), GradientThreshold(1e-8)]])
def test_any_way_to_the_optimum_gives_the_same_errors(plugins):
    assert_allclose(gradfit.fit(X, Y, plugins=plugins).summary().standard_errors, OLS.bse)


def test_model_errors_are_refused_for_a_cost_that_is_no_likelihood():
    summary = gradfit.fit(X, Y, plugins=[Huber()]).summary(errors="model")
    assert summary.standard_errors is None
    assert "only sandwich" in summary.notes[0]


def test_redundant_columns_have_no_errors_and_leave_the_others_alone():
    x = np.column_stack([X[:, 0], np.full(100, 7.0), X[:, 1], X @ [1, 2]])
    summary = gradfit.fit(x, Y).summary()
    assert_allclose(summary.standard_errors[[0, 1, 3]], OLS.bse)
    assert summary.coefficients[2] == ("x2", None, 0.0, None, None, None, None)
    assert summary.scores["aic"] == pytest.approx(OLS.aic)
    assert "x2, x4" in summary.notes[0]


def test_a_theta_spread_over_collinear_columns_has_no_errors():
    result = gradfit.fit(X[:, [0, 0]], Y, plugins=[GradientDescent(0.1), GradientThreshold(1e-9)])
    assert "not unique" in result.summary().notes[0]


def test_a_group_of_one_row_is_not_given_a_tiny_sandwich_error():
    x = np.column_stack([X, np.arange(100) == 0])
    result = gradfit.fit(x, Y)
    sandwich, model = (result.summary(errors=kind) for kind in ("sandwich", "model"))
    assert sandwich.standard_errors[-1] == pytest.approx(model.standard_errors[-1], rel=0.05)


def test_an_exact_fit_has_errors_of_zero_and_no_p_values():
    summary = gradfit.fit(X, 0.1 + X[:, 0] / 3).summary()
    assert summary.standard_errors.tolist() == [0, 0, 0]
    assert summary.to_dict()["p_values"] == [None] * 3


def test_a_constant_target_has_no_r_squared():
    assert "r_squared" not in gradfit.fit(X, np.full(100, 0.3)).summary().scores


@pytest.mark.parametrize("trials", [False, True])
def test_overdispersion_brings_the_sandwich_and_says_so(trials):
    def fit(z):
        random = np.random.default_rng(1)
        if trials:
            return gradfit.fit(X, random.binomial(40, 1 / (1 + np.exp(-z))), trials=[40] * 100)
        return gradfit.fit(X, random.poisson(np.exp(2 + z)), plugins=[Poisson()])

    even, uneven = fit(X[:, 0]).summary(), fit(X[:, 0] + NOISE)
    assert (even.errors, even.notes) == ("model", [])
    assert "sandwich ones, because the target's variance" in uneven.summary().notes[0]
    assert_allclose(uneven.summary().covariance, uneven.summary(errors="sandwich").covariance)
    assert "too small" in uneven.summary(errors="model").notes[0]


def _claims(seed, shock):
    """Most rows expect next to no claim, and a few expect many."""
    random = np.random.default_rng(seed)
    x, size, noise = random.normal(size=(3, 2000))
    exposure = np.exp(2.5 * size)
    return {"x": x, "e": exposure, "n": random.poisson(exposure * np.exp(shock * noise - 5))}


@pytest.mark.parametrize(("shock", "fewest", "most"), [(0.0, 0, 1), (0.8, 34, 40)])
def test_overdispersion_is_judged_rightly_under_unequal_exposure(shock, fewest, most):
    fits = (
        gradfit.fit(_claims(s, shock), "n", exposure="e", plugins=[Poisson()]) for s in range(40)
    )
    assert fewest <= sum(fit.summary().errors == "sandwich" for fit in fits) <= most


def test_many_small_absorbed_levels_are_no_sign_of_overdispersion():
    random, sizes = np.random.default_rng(0), np.repeat([2, 100], [1000, 20])
    g, x = np.repeat(np.arange(len(sizes)), sizes), random.normal(size=sizes.sum())
    data = {"g": g, "x": x, "y": random.poisson(sizes[g] * np.exp(0.3 * x))}
    assert gradfit.fit(data, formula="y ~ x | g", plugins=[Poisson()]).summary().errors == "model"


@pytest.mark.parametrize("seed", range(6))
def test_overdispersion_is_judged_alike_for_counted_and_repeated_rows(seed):
    data, counts = _claims(seed, 0.15), 1 + np.arange(2000) % 3
    repeated = {name: np.repeat(values, counts) for name, values in data.items()}
    fit = functools.partial(gradfit.fit, y="n", exposure="e", plugins=[Poisson()])
    assert fit(data, counts=counts).summary().notes == fit(repeated).summary().notes


@pytest.mark.parametrize("errors", ["model", "sandwich", "hc3", "newey_west"])
def test_a_summary_names_its_errors(errors):
    summary = gradfit.fit(X, Y).summary(errors=errors)
    assert f"({errors})" in str(summary)
    assert f"({errors})" in summary._repr_html_()


@pytest.mark.parametrize("constant", [np.full((100, 1), 3.0), np.eye(4)[np.arange(100) % 4]])
def test_r_squared_is_centred_when_the_columns_span_a_constant(constant):
    x = np.column_stack([constant, X])
    scores, expected = gradfit.fit(x, Y + 100, fit_intercept=False).summary().scores, sm.OLS(Y, x)
    assert scores["r_squared"] == pytest.approx(expected.fit().rsquared, rel=1e-10)
    assert scores["adjusted_r_squared"] == pytest.approx(expected.fit().rsquared_adj, rel=1e-10)
    counts = np.exp(2 + Y / 4).round()
    own, usual = (
        gradfit.fit(x, counts, plugins=[Poisson()], fit_intercept=given).summary().scores
        for given in (False, True)
    )
    assert own["null_deviance"] == pytest.approx(usual["null_deviance"])


@pytest.mark.parametrize("tie", [0.0, 7.5])
def test_huber_refuses_to_find_a_scale_when_most_targets_tie(tie):
    y = np.where(np.arange(100) % 5, tie, Y)
    with pytest.raises(gradfit.InputError, match=f"80% of the targets are {tie:g}"):
        gradfit.fit(X, y, plugins=[Huber()])
    assert gradfit.fit(X, y, plugins=[Huber(1.0)]).summary().errors == "sandwich"


@pytest.mark.parametrize("cost", [Huber(), Quantile()])
def test_no_errors_from_rounding_when_most_rows_are_fitted_exactly(cost):
    y = np.where(np.arange(100) % 5, Y - NOISE, Y)
    summary = gradfit.fit(X, y, plugins=[cost]).summary()
    assert summary.p_values is None
    assert "exactly" in summary.notes[0]


def test_ratios():
    result = gradfit.fit(X, Y > 1)
    plain, ratios = result.summary(), result.summary(exponentiate=True)
    assert_allclose(ratios.intervals, np.exp(plain.intervals))
    assert_allclose(ratios.p_values, plain.p_values)
    assert_allclose(ratios.to_frame()["estimate"], np.exp(result.theta))
    for key in ("standard_errors", "confidence_intervals"):
        assert_allclose(ratios.to_dict()[key], plain.to_dict()[key])
    assert "odds ratio" in str(ratios)
    rates = gradfit.fit(X, np.exp(Y / 3).round(), plugins=[Poisson()])
    assert rates.summary(exponentiate=True).ratio == "rate ratio"


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-100, 1), (1e100, 1e-100), (1e-9, 1e100)])
@pytest.mark.parametrize("errors", ["model", "sandwich"])
def test_units_only_scale_the_errors(x_unit, y_unit, errors):
    summary = gradfit.fit(X * [x_unit, 1], Y * y_unit).summary(errors=errors)
    expected = OLS.bse if errors == "model" else OLS.HC1_se
    assert_allclose(summary.standard_errors, expected * y_unit / [1, x_unit, 1], rtol=1e-10)


def test_large_offsets_cost_no_digits():
    x, y = 1.7e9 + np.arange(100.0), 1e9 + np.arange(100) / 50 + NOISE / 1000
    u, v = (np.array([Fraction(value) for value in column]) for column in (x, y))
    u, v = u - u.sum() / 100, v - v.sum() / 100
    variance = (v @ v - (u @ v) ** 2 / (u @ u)) / 98 / (u @ u)
    assert_allclose(gradfit.fit(x, y).summary().standard_errors[1], float(variance) ** 0.5, 1e-7)


def test_feature_maps_and_held_out_rows():
    result = gradfit.fit(X, Y, plugins=[Splines(1)])
    expected = sm.OLS(Y, sm.add_constant(result.model.design(X))).fit()
    assert_allclose(result.summary().standard_errors, expected.bse)
    early = gradfit.fit(X, Y, plugins=[EarlyStopping(0.2)])
    kept = ~EarlyStopping(0.2).hold_out(np.arange(100))
    assert_allclose(
        early.summary().standard_errors, sm.OLS(Y[kept], OLS.model.exog[kept]).fit().bse
    )


@pytest.mark.parametrize("plugins", [[], [Polynomial(2)], [Huber()], [Lasso(0.1)]])
@pytest.mark.parametrize("changed", ["x", "y", "weight", "nan"])
def test_arrays_changed_since_the_fit_never_give_other_figures(plugins, changed):
    copies = 400  # more than one block, so that the result holds no prepared copy
    x, y, weight = np.tile(X, (copies, 1)), np.tile(Y, copies), np.ones(100 * copies)
    result = gradfit.fit(x, y, plugins=plugins, sample_weight=weight)
    {"x": x[:, 0], "y": y, "weight": weight, "nan": y}[changed][7] += (
        np.nan if changed == "nan" else 1
    )
    with pytest.raises(gradfit.InputError, match="changed since the fit"):
        result.summary()


def test_names_stay_text():
    name = "<script>\x1b[2J$a$\u202e"
    summary = gradfit.fit(pd.DataFrame({name: X[:, 0], "面积": X[:, 1], "<b>": Y}), "<b>").summary()
    page, text = summary._repr_html_(), str(summary)
    assert "&lt;script&gt;" in page
    assert not any(raw in page for raw in ("<script>", "<b>", "\x1b"))
    assert r"<script>\x1b[2J$a$\u202e" in text
    intercept, wide = (line for line in text.splitlines() if line.startswith(("intercept", "面积")))
    assert len(intercept) == len(wide) + 2  # each of its characters takes two cells


def test_json_is_strict_and_nested_like_theta():
    labels = np.array(["a", "b", "c"])[np.digitize(Y + 2 * NOISE, [0, 2])]
    data = json.loads(json.dumps(gradfit.fit(X, labels).summary().to_dict(), allow_nan=False))
    assert np.shape(data["confidence_intervals"]) == (3, 3, 2)
    assert [row[0] for row in data["standard_errors"]] == [None] * 3


def test_the_heading_names_the_positive_class():
    frame = pd.DataFrame({"x": X[:, 0], "sold": np.where(Y > 1, "yes", "no")})
    heading = gradfit.fit(frame, "sold", plugins=[Logistic()]).summary().heading
    assert heading == "sold=yes: logistic on 100 rows, converged"


@pytest.mark.parametrize(
    "options",
    [
        {"level": 95},
        {"level": "high"},
        {"errors": "robust"},
        {"errors": "ridge"},
        {"errors": "poisson"},
        {"errors": 3},
        {"lags": 2},
        {"lags": 2, "errors": "hc3"},
        {"lags": -1, "errors": "newey_west"},
        {"lags": 100, "errors": "newey_west"},
        {"exponentiate": "no"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(gradfit.InputError, match=next(iter(options))):
        gradfit.fit(X, Y).summary(**options)


def test_nothing_is_computed_until_asked_for():
    code = (
        "import sys, gradfit; gradfit.fit([1, 2, 4], [1, 3, 4]); "
        "assert not {'scipy', 'gradfit.inference', 'gradfit.selection'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_huge_weights_do_not_overflow_the_area_under_the_curve():
    result = gradfit.fit([1, 2, 3, 4], [0, 1, 0, 1], sample_weight=[1e200] * 4)
    assert result.summary().scores["auc"] == pytest.approx(0.75)


@pytest.mark.parametrize("errors", ["model", "sandwich"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standard_errors_do_not_depend_on_the_unit_of_the_weights(unit, errors):
    x, y, weights = [1, 2, 3, 4, 6], [1, 3, 2, 5, 6], np.array([1, 2, 1, 3, 2])
    peer = sm.WLS(y, sm.add_constant(x), weights).fit(
        "pinv", "nonrobust" if errors == "model" else "HC1"
    )
    summary = gradfit.fit(x, y, sample_weight=weights * unit).summary(errors=errors)
    assert_allclose(summary.standard_errors, peer.bse, rtol=1e-9)


def test_a_huge_summary_prints_its_two_ends():
    x = np.random.default_rng(0).normal(size=(20, 12_000))
    summary = gradfit.fit(x, x[:, 0], plugins=[Ridge(1.0)]).summary()
    lines = str(summary).splitlines()
    assert len(lines) < 60
    assert any(line.startswith("x12000 ") for line in lines)
    assert "There are 12,001 rows, and to_frame() has them all." in lines
    assert len(summary.to_frame()) == 12_001
