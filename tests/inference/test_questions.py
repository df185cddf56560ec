"""Tests, margins and diagnostics, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

import gradfit
from gradfit_plugins import NegativeBinomial, Poisson, Polynomial, Quantile, Ridge, Splines
from gradfit_plugins.solver.newton import NewtonSearch

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RANDOM.normal(size=300), "g": RANDOM.choice(list("pqr"), 300)})
FRAME["b"] = 50 + FRAME.a + RANDOM.normal(size=300)
Z = 0.4 * FRAME.a - 0.2 * (FRAME.b - 50) + 0.3 * (FRAME.g == "q")
FRAME["y"] = Z + RANDOM.normal(size=300)
FRAME["n"] = RANDOM.poisson(np.exp(Z))
FRAME["sold"] = (Z + RANDOM.logistic(size=300) > 0) * 1
FRAME["kind"] = np.digitize(Z + RANDOM.logistic(size=300), [-1, 1])


def fit(target="y", features=("a", "b", "g"), **options):
    return gradfit.fit(FRAME, target, features=features, **options)


@pytest.mark.parametrize(
    ("text", "matrix", "values"),
    [
        ("a = b, `g=q` = 0", [[0, 1, -1, 0, 0], [0, 0, 0, 1, 0]], [0, 0]),
        ("2*(a + b/4) - 1e-1 == -intercept * 3", [[3, 2, 0.5, 0, 0]], [0.1]),
        ("`g=q` = `g=r` = 0.5", [[0, 0, 0, 1, 0], [0, 0, 0, 0, 1]], [0.5, 0.5]),
        ("a", [[0, 1, 0, 0, 0]], [0]),
    ],
)
def test_wald_tests(text, matrix, values):
    design = sm.add_constant(pd.get_dummies(FRAME[["a", "b", "g"]], drop_first=True, dtype=float))
    pairs = [
        (fit().test(text), sm.OLS(FRAME.y, design).fit()),
        (fit().test(text, errors="hc3"), sm.OLS(FRAME.y, design).fit(cov_type="HC3", use_t=True)),
        (fit("sold").test(text), sm.Logit(FRAME.sold, design).fit(disp=0)),
    ]
    for found, model in pairs:
        expected = model.wald_test((np.array(matrix), np.array(values)), scalar=True)
        assert_allclose(
            [found.statistic, found.p_value], [expected.statistic, expected.pvalue], 1e-6
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = bb", "no coefficient 'bb'"),
        ("a * b = 0", "linear"),
        ("a = ", "Cannot read"),
        ("1 = 2", "Cannot read"),
        ("a / 0 = 1", "Cannot read"),
        ("a(b) = 1", "Cannot read"),
        ("a = 1e999", "Cannot read"),
        ("a = 0, 2*a = 0", "follow from the others"),
        ("(" * 5000 + "a" + ")" * 5000, "Cannot read"),
        ("", "A hypothesis is text"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_hypothesis_is_refused(text, message):
    with pytest.raises(gradfit.InputError, match=message):
        fit().test(text)


@pytest.mark.parametrize("errors", ["model", "hc3"])
def test_anova_of_least_squares_respects_interactions(errors):
    robust = None if errors == "model" else errors
    expected = sm.stats.anova_lm(smf.ols("y ~ a*g + b", FRAME).fit(), typ=2, robust=robust)
    table = gradfit.fit(FRAME, formula="y ~ a*g + b").anova(errors=errors)
    assert set(table) == {"a", "g", "b", "a*g"}
    for term in table:
        assert table[term].p_value == pytest.approx(expected["PR(>F)"][term.replace("*", ":")])


def test_anova_of_counts_is_by_likelihood_ratio():
    def deviance(terms):
        return smf.glm(f"n ~ {terms}", FRAME, family=sm.families.Poisson()).fit().deviance

    table = gradfit.fit(FRAME, formula="n ~ b*g + a", plugins=[Poisson()]).anova()
    assert table["b"].statistic == pytest.approx(deviance("g + a") - deviance("b + g + a"))
    drop = deviance("b + g + a") - deviance("b*g + a")
    assert table["b*g"].p_value == pytest.approx(stats.chi2.sf(drop, 2))


def test_anova_and_tests_of_many_classes():
    result = fit("kind", categorical=["kind"])
    full, without = (smf.mnlogit(f"kind ~ a + b{g}", FRAME).fit(disp=0) for g in (" + g", ""))
    row = result.anova()["g"]
    assert (row.df, row.statistic) == pytest.approx((4, 2 * (full.llf - without.llf)))
    assert result.test("`2: a` = 0").p_value == pytest.approx(full.pvalues[1]["a"])


def test_compare():
    small, large = (smf.ols(f"y ~ {terms}", FRAME).fit() for terms in ("a", "a + b + g"))
    table = gradfit.compare(fit(features=["a"]), fit())
    assert_allclose([table.statistic, table.p_value, table.df], large.compare_f_test(small))
    assert_allclose([table.aic, table.bic], [[small.aic, large.aic], [small.bic, large.bic]])
    small, large = (smf.logit(f"sold ~ {terms}", FRAME).fit(disp=0) for terms in ("a", "a + g"))
    table = gradfit.compare(fit("sold", ["a"]), fit("sold", ["a", "g"]))
    assert table.statistic == pytest.approx(2 * (large.llf - small.llf))


@pytest.mark.parametrize("errors", ["model", "hc3"])
def test_compare_finds_nesting_whatever_the_columns_are_called(errors):
    larger, summed = fit(features=["a", "b"]), gradfit.fit(FRAME.a + FRAME.b, FRAME.y)
    expected = larger.test("a = b", errors=errors).statistic
    assert gradfit.compare(summed, larger, errors=errors).statistic == pytest.approx(expected)
    line, curve = (fit(features=["b"], plugins=[Polynomial(degree)]) for degree in (1, 3))
    expected = curve.test("b^2 = b^3 = 0", errors=errors).statistic
    assert gradfit.compare(line, curve, errors=errors).statistic == pytest.approx(expected)


@pytest.mark.parametrize(
    ("smaller", "message"),
    [
        (lambda: fit(), "lie within"),
        (lambda: fit(features=["n"]), "lie within"),
        (lambda: gradfit.fit(FRAME.assign(a=FRAME.a**2), "y", features=["a"]), "lie within"),
        (lambda: fit("n", ["a"]), "same rows and target"),
        (lambda: fit(features=["a"], offset="n"), "same rows and offset"),
        (lambda: gradfit.fit(FRAME[1:], "y", features=["a"]), "299 and 300"),
        (lambda: fit(features=["a"], plugins=[Quantile()]), "same cost"),
        (lambda: fit(features=["a"], plugins=[Ridge(1)]), "penalty"),
    ],
)
def test_fits_that_cannot_be_compared(smaller, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.compare(smaller(), fit())


def test_margins_of_numbers_and_levels():
    model = smf.logit("sold ~ a + b + g", FRAME).fit(disp=0)
    table, slopes = fit("sold").margins(), model.get_margeff().summary_frame()
    assert_allclose(table.to_frame().iloc[:2, :2], slopes.iloc[2:, :2], rtol=1e-6)
    rows = [model.model.exog.copy() for _ in range(2)]
    rows[0][:, 1:3], rows[1][:, 1:3] = [0, 1], [0, 0]
    chances = [stats.logistic.cdf(x @ model.params) for x in rows]
    one, other = ((p * (1 - p)) @ x / 300 for p, x in zip(chances, rows, strict=True))
    error = np.sqrt((one - other) @ model.cov_params() @ (one - other))
    found = table["g=r"]
    assert_allclose(
        [found.estimate, found.standard_error], [np.mean(chances[0] - chances[1]), error]
    )


def test_margins_go_through_every_term_of_a_column():
    result = fit(features=["a", "b"], plugins=[Polynomial(2)])
    assert result.names == ["intercept", "a", "b", "a^2", "a*b", "b^2"]
    weights = np.array([0, 0, 1, 0, FRAME.a.mean(), 2 * FRAME.b.mean()])
    error = np.sqrt(weights @ result.summary().covariance @ weights)
    found = result.margins()["b"]
    assert_allclose([found.estimate, found.standard_error], [weights @ result.theta, error], 1e-7)


def test_margins_of_many_classes():
    expected = smf.mnlogit("kind ~ a + b", FRAME).fit(disp=0).get_margeff()
    table = fit("kind", ["a", "b"], categorical=["kind"]).margins()
    assert list(table)[:2] == ["0: a", "1: a"]
    assert_allclose(table.estimate, expected.margeff.ravel(), rtol=1e-6)
    assert_allclose(table.standard_error, expected.margeff_se.ravel(), rtol=1e-5)


def test_a_column_that_never_moves_alone_has_no_margin():
    table = gradfit.fit(FRAME.assign(c=3 * FRAME.a), "y", features=["a", "b", "c"]).margins()
    assert np.isnan(table.estimate).tolist() == [True, False, True]


def test_effect_curves_hold_the_other_columns_at_their_averages():
    result = fit("sold", ["a", "b"])
    curve = result.effect_curves()["a"]
    expected = result.interval(pd.DataFrame({"a": curve.names, "b": FRAME.b.mean()}))
    assert_allclose(curve.to_frame(), expected.to_frame())
    levels = fit().effect_curves(["g"])["g"]
    assert levels["r"].prediction - levels["p"].prediction == pytest.approx(fit().theta[-1])
    shrunk = fit(plugins=[Splines(), Ridge(0.1)]).effect_curves()["b"]
    assert np.isfinite(shrunk.prediction).all()
    assert np.isnan(shrunk.low).all()


def test_diagnostics():
    model = smf.ols("y ~ a + b + g", FRAME).fit()
    found, expected = fit().diagnostics(), model.get_influence()
    assert_allclose(found.residuals, model.resid)
    assert_allclose(found.leverage, expected.hat_matrix_diag)
    assert_allclose(found.cooks_distance, expected.cooks_distance[0])
    assert found.vif["b"] == pytest.approx(variance_inflation_factor(model.model.exog, 4))
    assert_allclose(fit(plugins=[Quantile()]).diagnostics().leverage, found.leverage)
    expected = smf.glm("n ~ a + b + g", FRAME, family=sm.families.Poisson()).fit().get_influence()
    found = fit("n", plugins=[Poisson()]).diagnostics()
    assert_allclose(found.cooks_distance, expected.cooks_distance[0], rtol=1e-5)


def test_diagnostics_keep_the_numbers_of_the_rows():
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.index == 2))
    table = gradfit.fit(frame, "y", features=["a"], missing="drop").diagnostics()
    assert table.to_frame().index[:3].tolist() == [0, 1, 3]


def test_every_answer_prints_as_text_and_is_a_frame():
    name = "<b>\x1b"
    result = gradfit.fit(FRAME.rename(columns={"a": name}), "y", features=[name, "g"])
    answers = [result.test(f"`{name}` = 0"), result.anova(), result.margins(), result.diagnostics()]
    answers += [result.anova()[name], result.summary(), result.effect_curves()[name]]
    for answer in answers:
        assert r"<b>\x1b" in repr(answer)
        assert r"&lt;b&gt;\x1b" in answer._repr_html_()
        assert len(answer.to_frame())


def two_way_table(missing):
    """Counts by two categories, with no row in the `missing` cell."""
    random = np.random.default_rng(5)
    frame = pd.DataFrame({k: random.choice(list(v), 300) for k, v in [("a", "pqr"), ("b", "wxyz")]})
    frame["y"] = random.poisson(np.exp(1 + 0.4 * (frame.a == "q")))
    return frame[frame.a + frame.b != missing]


@pytest.mark.parametrize("missing", ["pw", "qw", "rz"])
@pytest.mark.parametrize("counts", [False, True])
def test_anova_with_an_empty_cell_compares_the_models_that_it_names(missing, counts):
    frame = two_way_table(missing)
    family = sm.families.Poisson() if counts else sm.families.Gaussian()
    fits = {f: smf.glm(f"y ~ {f}", frame, family=family).fit() for f in ("a", "b", "a + b")}
    whole = smf.glm("y ~ 0 + C(a + b)", frame, family=family).fit()
    table = gradfit.fit(frame, formula="y ~ a*b", plugins=[Poisson()] * counts).anova()
    pairs = {"a": ("b", "a + b", 2), "b": ("a", "a + b", 3), "a*b": ("a + b", None, 5)}
    for term, (smaller, larger, df) in pairs.items():
        drop = fits[smaller].deviance - fits.get(larger, whole).deviance
        assert table[term].df == df
        assert table[term].statistic == pytest.approx(drop if counts else drop / df / whole.scale)


@pytest.mark.parametrize("missing", ["pw", "qw"])
def test_robust_tests_of_an_interaction_with_an_empty_cell(missing):
    frame = two_way_table(missing)
    additive = smf.ols("y ~ a + b", frame).exog
    cells = pd.get_dummies(frame.a + frame.b).to_numpy(float)
    added = np.linalg.svd(cells - additive @ np.linalg.pinv(additive) @ cells)[0][:, :5]
    whole = sm.OLS(frame.y, np.hstack([additive, added])).fit(cov_type="HC1")
    expected = whole.f_test(np.eye(11)[6:]).statistic
    smaller, larger = (gradfit.fit(frame, formula=f) for f in ("y ~ a + b", "y ~ a*b"))
    assert larger.anova(errors="sandwich")["a*b"].statistic == pytest.approx(expected)
    assert gradfit.compare(smaller, larger, errors="sandwich").statistic == pytest.approx(expected)


@pytest.mark.parametrize("levels", [12, 150])
def test_anova_of_a_category_within_another(levels):
    random = np.random.default_rng(6)
    town = np.arange(600) % levels
    frame = pd.DataFrame({"town": town, "region": town % 4, "y": random.normal(size=600)})
    table = gradfit.fit(frame, formula="y ~ C(region) + C(town)").anova()
    coarse, fine = (smf.ols(f"y ~ C({name})", frame).fit() for name in ("region", "town"))
    assert table.df.tolist() == [0, levels - 4]
    assert table.statistic[1] == pytest.approx(fine.compare_f_test(coarse)[0])


def test_anova_of_the_only_coefficient():
    x, y = np.linspace(0, 1, 8), np.array([1, 0, 2, 3, 1, 4, 2, 6])
    fitted = sm.GLM(y, x, family=sm.families.Poisson()).fit()
    table = gradfit.fit(x, y, plugins=[Poisson()], fit_intercept=False).anova()
    assert table.statistic[0] == pytest.approx(fitted.family.deviance(y, 1.0) - fitted.deviance)


def test_a_column_that_is_both_a_number_and_a_category_has_no_margin():
    random = np.random.default_rng(7)
    frame = pd.DataFrame({"k": np.arange(90) % 3, "x": random.random(90), "y": random.random(90)})
    result = gradfit.fit(frame, formula="y ~ C(k) + x:k")
    assert list(result.margins()) == list(result.effect_curves()) == ["x"]
    with pytest.raises(gradfit.InputError, match="both as a number and as a category"):
        result.margins(["k"])


def test_leverage_holds_a_costs_own_parameter_fixed():
    random = np.random.default_rng(8)
    x = random.normal(size=(200, 2))
    y = random.negative_binomial(2, 2 / (2 + np.exp(1 + x[:, 0] / 2)))
    result = gradfit.fit(x, y, plugins=[NegativeBinomial()])
    family = sm.families.NegativeBinomial(alpha=1 / result.parameters["shape"])
    fitted = sm.GLM(y, sm.add_constant(x), family=family).fit(tol=1e-13)
    expected, found = fitted.get_influence(observed=False), result.diagnostics()
    assert found.leverage == pytest.approx(expected.hat_matrix_diag, rel=1e-5)
    assert found.cooks_distance == pytest.approx(expected.cooks_distance[0], rel=1e-4)


def test_a_robust_test_of_many_restrictions_carries_a_caution():
    random = np.random.default_rng(9)
    frame = pd.DataFrame({"g": np.arange(200) % 40, "y": random.normal(size=200)})
    result = gradfit.fit(frame, formula="y ~ C(g)")
    assert "too small" in result.anova(errors="sandwich").notes[-1]
    assert not result.anova().notes
    assert not result.test("intercept = 0", errors="sandwich").notes


def test_ctrl_c_in_a_refit_is_not_taken_for_a_term_without_a_test(monkeypatch):
    result = fit("n", plugins=[Poisson()])

    def interrupted(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(NewtonSearch, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        result.anova()


def test_joint_tests_under_two_way_clusters_seldom_reject_noise():
    chances = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        firm, year = np.divmod(rng.choice(900, 450, replace=False), 30)
        x, y = rng.normal(size=(2, 450))
        data = {"firm": firm, "year": year, "x": x, "y": y, "g": rng.choice(list("abcd"), 450)}
        small, large = (
            gradfit.fit(data, formula=own, cluster=["firm", "year"]) for own in ("y ~ x", "y ~ x*g")
        )
        added = " = ".join(f"`{name}`" for name in large.names[2:]) + " = 0"
        joint = gradfit.compare(small, large)
        assert large.test(added).p_value == pytest.approx(joint.p_value)
        assert any("so many df" in note for note in joint.notes)
        summary, alone = small.summary(), small.test("x = 0")
        named = any("errors of" in note and " x " in note for note in summary.notes)
        assert named == (alone.p_value != pytest.approx(summary.p_values[1]))
        chances.append([large.anova()["g"].p_value, joint.p_value])
    assert np.min(chances) > 1e-4
    assert np.less(chances, 0.05)[:, 0].mean() < 0.2


@pytest.mark.parametrize(
    ("formula", "untested"),
    [("g/x + h/x", {"g", "g*x"}), ("0 + g + h", {"g"}), ("g*x + h*x", set()), ("g/x + h", set())],
)
def test_anova_gives_no_test_that_depends_on_another_terms_baseline(formula, untested):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200), "h": ["u", "v"] * 100}
    data["y"] = data["x"] * np.resize([1, 0], 200) + rng.normal(size=200)
    one, other = (
        gradfit.fit(data, formula=f"y ~ {formula}", levels={"h": [own]}).anova() for own in "uv"
    )
    np.testing.assert_allclose(one.statistic, other.statistic)
    assert {name for name in one.names if np.isnan(one[name].p_value)} == untested


@pytest.mark.filterwarnings("ignore:Some intervals")
@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x + C(firm)"])
def test_a_curves_band_keeps_its_height_where_levels_are_the_clusters(formula):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    firm = np.arange(400) // 10
    data = {"firm": firm, "x": x, "y": firm % 5 + x + noise}
    curve = gradfit.fit(data, formula=formula, cluster="firm").effect_curves(["x"])["x"]
    # The mean of 400 rows of unit noise has a standard error of 0.05.
    assert (curve.high - curve.low).min() == pytest.approx(2 * 1.96 * 0.05, rel=0.15)


def test_a_treatment_balanced_within_the_larger_clusters_keeps_its_test():
    rng, school = np.random.default_rng(0), np.arange(1600) // 10
    data = {"school": school, "district": school // 4, "x": school % 2}
    data["y"] = 0.3 * data["x"] + 3 * rng.normal(size=40)[school // 4] + rng.normal(size=1600)
    both, larger = (
        gradfit.fit(data, formula="y ~ x", cluster=own).test("x = 0")
        for own in (["school", "district"], "district")
    )
    assert both.p_value == pytest.approx(larger.p_value, rel=1e-6)


@pytest.mark.parametrize("text", ["a = b = 0", "b = a = 0", "a + b = 0, b = 0"])
def test_a_chain_of_restrictions_holds_in_any_units(text):
    expected = smf.ols("y ~ a + b", FRAME).fit().fvalue
    result = gradfit.fit(FRAME.assign(a=1e13 * FRAME.a), formula="y ~ a + b")
    assert result.test(text).statistic == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "term"), [("a:g + a:I(b>50)", "a*g"), ("0 + I(b>50) + g", "I(b>50)")]
)
def test_a_term_that_holds_part_of_a_comparison_has_no_test(formula, term):
    table = gradfit.fit(FRAME, formula=f"y ~ {formula}").anova()
    assert table[term].df == 0
    assert any("a later term needs" in note for note in table.notes)


@pytest.mark.parametrize("held", [{}, {"w": 2.0}])
@pytest.mark.parametrize(
    "terms", ["x + z + w*z", "x*z + w", "(x + x^2 + x^3)*z*w", "x:z + g/x + w"]
)
def test_effect_curves_average_over_all_of_many_rows(terms, held):
    random = np.random.default_rng(0)
    x, w, noise = random.normal(size=(3, 6000))
    z, weight = random.lognormal(size=(2, 6000))
    g = random.choice(list("pqr"), 6000, p=[0.6, 0.399, 0.001])
    data = pd.DataFrame({"x": x + 9, "z": z, "w": w, "g": g, "y": x * z + z * w + noise})
    result = gradfit.fit(data, formula=f"y ~ {terms}", sample_weight=weight)
    curve = result.effect_curves(["x"], at=held)["x"]
    expected = [
        np.average(result.predict(data.assign(x=float(value), **held)), weights=weight)
        for value in curve.names[::7]
    ]
    assert_allclose(curve.prediction[::7], expected, atol=1e-9)


def test_margins_say_which_rows_they_leave_out():
    data = FRAME.assign(n=FRAME.n * (FRAME.g != "r"))
    result = gradfit.fit(data, formula="n ~ a | g", plugins=[Poisson()])
    assert f"the {sum(FRAME.g == 'r')} rows" in " ".join(result.margins().notes)


def test_an_effect_curve_counts_rows_that_a_sample_misses():
    x, v, noise = np.random.default_rng(0).normal(size=(3, 20_000))
    big = 1000.0 * np.isin(np.arange(20_000), [5, 777, 9001])
    data = pd.DataFrame({"x": x + 9, "big": big, "v": np.where(big, 7, v), "y": x * big + noise})
    data.loc[big > 0, "x"] = [8, 9, 10]
    result = gradfit.fit(data, formula="y ~ x*big")
    curve = result.effect_curves(["x"])["x"]
    assert_allclose(curve.prediction[0], result.predict(data.assign(x=curve.names[0])).mean())
    curve = gradfit.fit(data, formula="y ~ log(x - v)").effect_curves(["x"])["x"]
    assert np.isfinite(curve.prediction[np.greater(curve.names, 7)]).all()
