"""Redundant main effects, jumps, odd names and unlike fits, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse, stats

import gradfit
from gradfit.tables import ReadOptions, read_table
from gradfit_plugins import (
    Bounds,
    Firth,
    Logistic,
    Multinomial,
    Ordinal,
    Poisson,
    Polynomial,
    Quantile,
    Splines,
)


def panel(units=20, years=8):
    rng = np.random.default_rng(4)
    d = pd.DataFrame([(i, 2000 + t) for i in range(units) for t in range(years)])
    d.columns = ["unit", "year"]
    d["treated"], d["post"] = (d.unit % 3 > 0) * 1, (d.year > 2001) * 1
    d["age"], d["g"] = d.year - 1940 - d.unit * 7 % 40, rng.choice(list("pqr"), len(d))
    d["x"], d["z"] = rng.normal(5, 1, (2, len(d)))
    d["y"] = d.treated * d.post + d.x / 2 + (d.g == "q") + rng.normal(size=len(d))
    return d.assign(n=rng.poisson(np.exp(d.y / 3)), sold=(d.y + d.z > 8.5) * 1)


D = panel()


def fit(formula, *plugins, data=D, **options):
    return gradfit.fit(data, formula=formula, plugins=plugins, **options)


@pytest.mark.parametrize("target", ["y", "n"])
@pytest.mark.parametrize(("units", "years"), [(20, 8), (150, 4), (6, 800)])
@pytest.mark.parametrize(
    ("terms", "identified"),
    [("treated*post", "treated:post"), ("treated*x", "x+treated:x"), ("age+age^2", "I(age**2)")],
)
def test_a_redundant_main_effect_is_0_and_its_product_has_errors(
    terms, identified, units, years, target
):
    data = panel(units, years)
    if years > 100:  # many rows, in few levels
        data = pd.concat([panel(units, 8)] * 100, ignore_index=True)
    result = fit(f"{target}~{terms}|unit+year", *[Poisson()] * (target == "n"), data=data)
    model = smf.poisson if target == "n" else smf.ols
    right = model(f"{target}~C(unit)+C(year)+{identified}", data).fit(
        **({"disp": 0} if target == "n" else {})
    )
    assert result.theta[0] == 0
    errors = result.summary(errors="model").standard_errors
    assert_allclose(
        [result.theta[-1], errors[-1]], [right.params.iloc[-1], right.bse.iloc[-1]], 1e-6
    )


def test_a_polynomial_leaves_a_redundant_column_at_0():
    result = gradfit.fit(D, "y", features=["treated", "x"], absorb="unit", plugins=[Polynomial()])
    assert result.theta[0] == 0
    right = smf.ols("y~C(unit)+x+treated:x+I(x**2)", D).fit().bse["x"]
    assert result.summary().standard_errors[1] == pytest.approx(right)


@pytest.mark.parametrize(
    ("formula", "column"), [("y~x+age+I(age>30)", "age"), ("y~x+x:year|year", "year")]
)
def test_margins_leave_out_a_column_that_has_no_slope(formula, column):
    result = fit(formula)
    assert list(result.margins().to_frame().index) == ["x"]
    with pytest.raises(gradfit.InputError, match="no effect of its own"):
        result.margins(column)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_unidentified_margins_are_blank_in_any_unit(unit):
    data = D.assign(both=D.x + D.z, y=D.y * unit)
    estimates = fit("y~x+z+both+age", data=data).margins().to_frame()["estimate"]
    assert list(estimates.isna()) == [True, True, True, False]


def test_anova_does_not_depend_on_a_columns_name():
    odd = fit("y~`a) size*2`*g", data=D.rename(columns={"x": "a) size*2"}))
    assert_allclose(odd.anova().to_frame(), fit("y~x*g").anova().to_frame())


def test_anova_keeps_an_interaction_whole_through_a_map():
    assert list(fit("y~x*g", Splines(knots=0)).anova().to_frame().index) == ["x", "g", "x*g"]


def test_compare_refuses_unlike_fits():
    with pytest.raises(gradfit.InputError, match="same penalty"):
        gradfit.compare(fit("sold~x", Firth()), fit("sold~x+z"))
    data = D.assign(w=D.unit % 3 + 1)
    with pytest.raises(gradfit.InputError, match="as counts"):
        gradfit.compare(
            fit("y~x", data=data, sample_weight="w"), fit("y~x+z", data=data, counts="w")
        )


def test_compare_sees_a_column_that_its_sample_misses():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(60_000, 4)), columns=list("xzuy"))
    data["rare"] = data["same"] = data.index.isin([101, 20_007]) * 1.0
    smaller = fit("y~x+rare", data=data)
    with pytest.raises(gradfit.InputError, match="must lie within"):
        gradfit.compare(smaller, fit("y~x+z+u", data=data))
    assert gradfit.compare(smaller, fit("y~x+z+same", data=data)).df == 1


def test_two_way_clusters_of_many_classes():
    result = fit("g~x+z+age", cluster=["unit", "year"])
    with pytest.warns(UserWarning, match="only 8 clusters"):
        summary = result.summary()
    assert "negative eigenvalues" in " ".join(summary.notes)
    ratios = summary.standard_errors[:, 1:] / result.summary(errors="model").standard_errors[:, 1:]
    assert ((ratios > 0.3) & (ratios < 3)).all()


def test_a_table_does_not_merge_groups_unnoticed(tmp_path):
    file = tmp_path / "d.csv"
    D.assign(long=D.unit + 10**17, code=[f"1.{unit}" for unit in D.unit]).to_csv(file, index=False)
    with read_table(file) as table:
        with pytest.raises(gradfit.InputError, match="ids this long"):
            fit("y~x", data=table, cluster="long")
        assert "1.1 and 1.10" in " ".join(fit("y~x|code", data=table).notes)
    with read_table(file, ReadOptions(text=["long"])) as table:
        assert_allclose(fit("y~x|long", data=table).theta, fit("y~x|unit").theta)


@pytest.mark.parametrize("units", [20, 200])
@pytest.mark.parametrize(
    ("terms", "tame"),
    [
        ("treated:(year+year^2)|unit+year", "C(year)+treated:(t+I(t**2))"),
        ("treated*(year+year^2+year^3)|unit", "t+I(t**2)+I(t**3)+treated:(t+I(t**2)+I(t**3))"),
        ("treated*time+time^2+time^3|unit", "t+I(t**2)+I(t**3)+treated:t"),
    ],
)
def test_trends_in_calendar_time_beside_absorbed_effects(terms, tame, units):
    data = panel(units, 5).assign(t=lambda d: d.year - 2002, time=lambda d: 1.7e9 + 3600 * d.t)
    data["y"] += data.treated * data.t**2 / 5 + data.t**3 / 9
    result = fit(f"y~x+{terms}", data=data)
    right = smf.ols(f"y~x+C(unit)+{tame}", data).fit()
    found = result.theta[0], result.summary().standard_errors[0]
    assert_allclose(found, [right.params["x"], right.bse["x"]], 1e-6)
    assert_allclose(result.predict(data), right.fittedvalues, atol=1e-6)


def test_effects_take_up_what_a_redundant_column_gives_up():
    result = fit("y~treated*x|unit")
    effects = D.unit.astype(str).map(result.effects["unit"])
    by_hand = np.c_[D.treated, D.x, D.treated * D.x] @ result.theta + effects
    assert_allclose(by_hand, result.predict(D))


def test_a_year_that_an_empty_cell_makes_redundant():
    data = panel(160).assign(h=lambda d: np.where(d.z > 5, "u", "v"))
    data = data[(data.g != "p") | (data.h != "u")].assign(t=lambda d: d.year - 2003)
    right = smf.ols("y~x+C(unit)+C(cell)*t", data.assign(cell=data.g + data.h)).fit()
    errors = fit("y~x+g*h*year|unit", data=data).summary().standard_errors
    assert errors[0] == pytest.approx(right.bse["x"])


def test_thousands_of_unit_trends_leave_the_other_errors():
    data = panel(3100, 5)
    trend = np.c_[np.ones(5), np.arange(5)]
    both = data[["x", "y"]].to_numpy().reshape(-1, 5, 2)
    both = both - trend @ np.linalg.pinv(trend) @ both
    x, y = (both - both.mean(axis=0)).reshape(-1, 2).T
    slope = x @ y / (x @ x)
    error = np.sqrt(((y - slope * x) ** 2).sum() / (3 * 3099 - 1) / (x @ x))
    result = fit("y~x+C(unit):year|unit+year", data=data)
    assert_allclose([result.theta[0], result.summary().standard_errors[0]], [slope, error], 1e-4)
    with pytest.raises(gradfit.InputError, match="not unique"):
        result.anova()


@pytest.mark.parametrize("hinge", ["I((age>30)*(age-30))", "I(age>30):I(age-30)"])
def test_a_hinge_has_a_slope(hinge):
    result = fit(f"y~age+{hinge}")
    above = (D.age > 30).mean() + (D.age == 30).mean() / 2
    slopes = smf.ols("y~age+np.maximum(age-30,0)", D).fit().params.to_numpy()[1:]
    assert result.margins()["age"].estimate == pytest.approx(slopes @ [1, above])


def test_hc3_errors_do_not_depend_on_which_end_the_rare_class_is_at():
    data = D.assign(k=np.digitize(D.y, np.quantile(D.y, [0.005, 0.4, 0.7])))
    up, down = (
        fit("k~x+z", Ordinal(), data=data.assign(k=way * data.k)).summary(errors="hc3")
        for way in (1, -1)
    )
    assert_allclose(up.standard_errors, down.standard_errors, 1e-6)


def test_an_offset_on_many_classes_is_noted_to_change_nothing():
    shifted = fit("g~x", Multinomial(), offset="z")
    assert_allclose(shifted.theta, fit("g~x", Multinomial()).theta, atol=1e-9)
    assert any("changes nothing" in note for note in shifted.notes)


def test_bounds_alone_on_many_classes_are_refused():
    with pytest.raises(gradfit.InputError, match="Add a Ridge"):
        fit("g~x", Bounds(lower=0))


def test_a_path_may_tighten_its_bounds():
    path = gradfit.fit_path(D, formula="y~x", penalties=[Bounds(upper=0.3), Bounds(upper=0.1)])
    assert [result.theta[1] for result in path] == [0.3, 0.1]


def test_one_row_in_another_cluster_does_not_unlock_intervals_that_are_too_tight():
    data = panel(80).assign(state=lambda d: np.where(d.index == 0, 1, d.unit // 2))
    with pytest.raises(gradfit.InputError, match="most levels of unit"):
        fit("y~x|unit", data=data, cluster="state").interval(data)


def test_intervals_name_what_rests_on_one_cluster_also_from_a_saved_model(tmp_path):
    data = panel(40).assign(pilot=lambda d: (d.unit == 0) * 1)
    result = fit("y~x+pilot", data=data, cluster="unit")
    result.save(tmp_path / "model.json")
    for model in (result, gradfit.load(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match="too tight.*fewer than 5 clusters.*: pilot"):
            model.interval(data)


def test_an_exposure_does_not_replace_more_than_itself():
    new = D[:3].assign(z=1.0)
    single = fit("n~x+offset(log(z))", Poisson())
    assert_allclose(single.predict(D[:3], exposure=1), single.predict(new))
    for offset in ["offset(log(z))+offset(post)", "offset(log(z/1000))"]:
        with pytest.raises(gradfit.InputError, match="whole of the formula's offset"):
            fit(f"n~x+{offset}", Poisson()).predict(new, exposure=1)


def test_overdispersed_counts_get_the_long_upper_tail_that_they_have():
    counts = np.random.default_rng(0).negative_binomial(0.5, 0.2, 20_000)
    data = pd.DataFrame({"n": counts, "x": np.arange(20_000) % 2})
    _, low, high = fit("n~x", Poisson(), data=data).interval(data[:1], "prediction", level=0.99)
    assert low == 0
    assert abs(high - stats.nbinom.ppf(0.995, 0.5, 0.2)) <= 1


def test_huge_counts_get_a_prediction_interval():
    data = pd.DataFrame(
        {"n": np.random.default_rng(0).poisson(1e12, 4000), "x": np.arange(4000) % 2}
    )
    mean, low, high = fit("n~x", Poisson(), data=data).interval(data[:1], "prediction")
    assert_allclose([mean - low, high - mean], 1.96e6, 1e-3)


def test_a_new_rows_missing_weight_is_named():
    with pytest.raises(gradfit.InputError, match="'z' is missing in row 1"):
        fit("y~x", sample_weight="z").interval(
            D[:3].assign(z=[1, np.nan, 2]), "prediction", sample_weight="z"
        )


@pytest.mark.parametrize("cost", [Ordinal(), Multinomial()])
def test_a_fold_that_lacks_a_class_is_blamed_and_not_the_data(cost):
    data = D.assign(k=np.where(D.index > 156, 3, D.index % 3))
    with pytest.raises(gradfit.FitError, match="one fold have none"):
        gradfit.cross_validate(data, formula="k~x", plugins=[cost], split="forward")


@pytest.mark.parametrize(
    "terms", ["I(z>5)/x", "x:I(z>5)", "0+I(z>5)+x+g", "g*I(z>5)-g", "I(z>5)*x", "I(z>5):I(x>5)"]
)
def test_a_comparison_is_coded_as_a_category_of_two_levels(terms, tmp_path):
    result, expected = fit(f"y~{terms}"), smf.ols(f"y~{terms}", D).fit().fittedvalues
    result.save(tmp_path / "model.json")
    assert_allclose(gradfit.load(tmp_path / "model.json").predict(D), expected)
    assert fit("y~I(z>5)*x").names == ["intercept", "I(z>5)", "x", "I(z>5)*x"]


def test_the_effect_of_a_comparison_that_is_true_is_the_one_reported():
    result = fit("y~treated:I(year>2001)|unit+year")
    expected = smf.ols("y~treated:post+C(unit)+C(year)", D).fit().params["treated:post"]
    assert result.names[0] == "treated*I(year>2001)=1"
    assert_allclose(result.theta, [expected, 0])
    with pytest.raises(gradfit.InputError, match=r"Did you mean 'I\(z>5\)=.\*x'"):
        fit("y~I(z>5):x").test("I(z>5)*x = 0")


@pytest.mark.parametrize("formula", ["y~x+g", "y~x+C(g)", "y~x|g"])
def test_the_word_na_in_a_frame_is_missing_in_any_role(formula):
    result = fit(formula, data=D.replace({"g": {"q": "NA"}}), missing="drop")
    assert result.rows_used == (D.g != "q").sum()


def test_quantile_errors_are_the_same_for_counts_as_for_repeated_rows():
    data = D.assign(times=np.where(abs(D.y - D.y.mean()) > 1, 9, 1))
    counted = fit("y~x", Quantile(0.4), data=data, counts="times")
    repeated = fit("y~x", Quantile(0.4), data=data.loc[data.index.repeat(data.times)])
    assert_allclose(counted.summary().standard_errors, repeated.summary().standard_errors, 1e-6)


def test_an_effect_curve_is_at_the_average_of_all_the_rows_and_has_rare_values():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.lognormal(0, 2, 20_000), "rare": (np.arange(20_000) == 7) * 1})
    data["y"] = data.x + data.rare + rng.normal(size=20_000)
    result = fit("y~x+rare", data=data)
    expected = result.predict({"x": data.x.mean(), "rare": [0, 1]})
    assert_allclose(result.effect_curves()["rare"].columns["prediction"], expected)


def test_an_effect_curve_through_an_interaction_with_calendar_years():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"year": rng.integers(2000, 2021, 20_000), "g": rng.choice(list("abc"), 20_000)}
    )
    data["y"] = (data.year - 2010) * (data.g == "b") + rng.normal(size=20_000)
    result = fit("y~year*g", data=data)
    expected = result.predict(data.assign(year=2000)).mean()
    assert result.effect_curves()["year"][2000.0].prediction == pytest.approx(expected, abs=0.4)


def test_cooks_distance_does_not_depend_on_the_scale_of_the_weights():
    small, large = (
        fit("n~x", Poisson(), sample_weight=D.z * unit).diagnostics() for unit in (1e-3, 1e3)
    )
    assert_allclose(small.cooks_distance, large.cooks_distance, 1e-6)


def test_a_margin_keeps_its_digits_beside_a_huge_intercept():
    result = fit("y~x", data=D.assign(y=D.y + 1.7e9))
    assert result.margins()["x"].estimate == pytest.approx(result.theta[1], 1e-9)


def test_compare_sees_changes_in_a_few_of_many_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100_000, 3)), columns=["x", "u", "y"])
    rows = np.arange(100_000)
    a, b = np.isin(rows, [1001, 1002, 1003]), np.isin(rows, [2001, 2002, 2003])
    data = data.assign(a=1.0 * a, b=1.0 * b, twice=2.0 * a)
    small = gradfit.fit(data, formula="y ~ x + a")
    for changed, terms, why in [
        (data.assign(y=data.y + a), "x + a + u", "same rows and target"),
        (data.assign(x=data.x + b), "x + a + u", "lie within"),
        (data, "x + b + u", "lie within"),
    ]:
        with pytest.raises(gradfit.InputError, match=why):
            gradfit.compare(small, gradfit.fit(changed, formula=f"y ~ {terms}"))
    renamed, same = (gradfit.fit(data, formula=f"y ~ x + {c} + u") for c in ("twice", "a"))
    assert gradfit.compare(small, renamed).p_value == pytest.approx(
        gradfit.compare(small, same).p_value
    )


def test_questions_beside_huge_offsets_and_near_a_pole():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0.01, 0.99, (400, 3)), columns=["p", "u", "y"])
    data = data.assign(t=600 * data.u, g=rng.choice(list("abc"), 400))
    far = data.assign(y=data.y + 1e8)
    with pytest.raises(gradfit.InputError, match="lie within"):
        gradfit.compare(
            gradfit.fit(far, formula="y ~ p"),
            gradfit.fit(far.assign(p=data.u), formula="y ~ p + g"),
        )
    plain, late = (gradfit.fit(data.assign(t=data.t + s), formula="y ~ t*g") for s in (0, 1.7e9))
    np.testing.assert_allclose(late.anova().statistic, plain.anova().statistic, rtol=1e-4)
    data.loc[0, "p"] = 0.99997
    result = gradfit.fit(data, formula="y ~ log(p / (1 - p))")
    exact = result.theta[1] * np.mean(1 / (data.p * (1 - data.p)))
    assert result.margins().estimate[0] == pytest.approx(exact, rel=1e-4)


def test_rounding_beside_a_timestamp_is_not_taken_for_information():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": 1.7e9 + rng.uniform(-600, 600, 400), "u": rng.normal(size=400)})
    data["y"] = (data.t - 1.7e9) / 600 + rng.normal(size=400)
    with pytest.raises(gradfit.InputError, match="follow from the others"):
        gradfit.fit(data, formula="y ~ t + u").test(
            "intercept + 1.7e9*t = 0, u = 0, 3*intercept + 5.1e9*t + u = 0"
        )
    result = gradfit.fit(data, formula="y ~ log(t)")
    exact = result.theta[1] * np.mean(1 / data.t)
    assert result.margins().estimate[0] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("size", [0, 1e9])
@pytest.mark.parametrize("least", [1e-12, 5e-17])
@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("I(1/x)", lambda x: -1 / x**2),
        ("I(1/x^2)", lambda x: -2 / x**3),
        ("log(abs(x))", lambda x: 1 / x),
        ("sqrt(x)", lambda x: 0.5 / np.sqrt(x)),
        ("sin(9000*x)", lambda x: 9000 * np.cos(9000 * x)),
    ],
)
def test_margins_of_steep_terms_beside_large_ones(term, slope, least, size):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(0.1, 3, 300), "u": rng.normal(size=300)})
    data.loc[:2, "x"] = least * np.array([1, 2, 7])
    data["y"] = size * (1 + data.u) + np.sin(data.x) + rng.normal(size=300)
    result = gradfit.fit(data, formula=f"y ~ x + {term} + u")
    exact = result.theta[1] + result.theta[2] * slope(data.x).mean()
    assert result.margins("x").estimate[0] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("least", [1e-9, 1e-13])
def test_the_margin_of_a_logarithm_near_zero(least):
    x, y = np.random.default_rng(0).uniform(0.1, 1, (2, 50))
    x[0] = least
    result = gradfit.fit({"x": x, "y": y}, formula="y ~ log(x)")
    assert result.margins().estimate[0] == pytest.approx(result.theta[1] * np.mean(1 / x), rel=1e-3)
    result = gradfit.fit({"x": x, "y": y}, formula="y ~ I(1 / x)")
    exact = -result.theta[1] * np.mean(x**-2)
    assert result.margins().estimate[0] == pytest.approx(exact, rel=1e-3)


def test_a_tiny_value_does_not_spoil_a_margin_of_zero():
    x = np.linspace(-1, 1, 41)
    x[20] = 1e-30
    result = gradfit.fit({"x": x, "y": 3 + x**2 + np.cos(9 * x)}, formula="y ~ I(x^2)")
    assert abs(result.margins().estimate[0]) < 1e-7


def test_margins_notice_an_edit_to_the_inputs_of_a_feature_map():
    x, y = np.random.default_rng(0).normal(1000, 1, (2, 200))
    result = gradfit.fit(x, y, plugins=[gradfit.registry.create("polynomial")])
    x[:20] += 50
    with pytest.raises(gradfit.InputError, match="have changed"):
        result.margins()


def test_a_margin_under_a_link_is_right_for_a_column_of_zeros_and_a_long_tail():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(3000) < 0.6, 0.0, rng.lognormal(0, 3, 3000))
    result = gradfit.fit(x, 1.0 * (rng.logistic(size=3000) < x - 1), plugins=[Logistic()])
    p = 1 / (1 + np.exp(-result.theta @ [x**0, x]))
    exact = result.theta[1] * np.mean(p * (1 - p))
    assert result.margins().estimate[0] == pytest.approx(exact, rel=1e-6)


def test_a_median_has_errors_though_a_small_level_has_no_row_near_the_fit():
    rng = np.random.default_rng(0)
    g, x = np.arange(200).repeat(8), rng.normal(size=1600)
    data = {"g": g, "x": x, "y": x + rng.normal(size=1600)}
    errors = gradfit.fit(data, formula="y ~ x + C(g)", plugins=[Quantile()]).summary()
    # A normal sample's median has π / 2 times the variance of its mean.
    assert errors.standard_errors[1] == pytest.approx(np.sqrt(np.pi / 2 / 1400), rel=0.25)
    assert np.median(errors.standard_errors[2:]) == pytest.approx(np.sqrt(np.pi / 8), rel=0.25)
    assert errors.standard_errors.max() < 10


def test_a_comparison_too_wide_to_check_says_how_to_write_it():
    rng, county = np.random.default_rng(0), np.repeat(np.arange(3200), 3)
    frame = pd.DataFrame({"county": county, "state": county % 40, "y": rng.normal(size=9600)})
    frame["x"] = rng.normal(size=9600)
    states, counties, both = (
        gradfit.fit(frame, formula=f"y ~ x | {effects}")
        for effects in ("state", "county", "state + county")
    )
    with pytest.raises(gradfit.InputError, match="must name every column"):
        gradfit.compare(states, counties)
    statistic = (states.cost / counties.cost - 1) * (9600 - 3201) / 3160
    assert_allclose(gradfit.compare(states, both).p_value, stats.f.sf(statistic, 3160, 9600 - 3201))


def test_a_noisy_level_of_low_weight_keeps_its_own_quantile_error():
    rng, noisy = np.random.default_rng(0), np.arange(8000) < 2000
    spread = np.where(noisy, 10.0, 1.0)
    y, x = spread * rng.normal(size=8000), {"g": np.where(noisy, "b", "a")}
    result = gradfit.fit(x, y, sample_weight=spread**-2, plugins=[Quantile()])
    expected = np.sqrt(np.pi / 2 * (1 / 6000 + 100 / 2000))
    assert result.summary().standard_errors[1] == pytest.approx(expected, rel=0.25)


def test_a_rare_flag_has_the_same_quantile_error_dense_or_sparse():
    rng = np.random.default_rng(0)
    x, y = np.column_stack([rng.normal(size=1000), np.arange(1000) < 8]), rng.normal(size=1000)
    fits = [gradfit.fit(own, y, plugins=[Quantile(0.9)]) for own in (x, sparse.csr_array(x))]
    assert_allclose(*(own.summary().standard_errors for own in fits), rtol=1e-4)


class InverseGamma:
    @gradfit.hookimpl
    def cost_traits(self):
        return gradfit.CostTraits(smooth=True)

    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return np.where(z > 0, y * z - np.log(z), np.inf), y - 1 / z

    @gradfit.hookimpl
    def inverse_link(self, z):
        return 1 / z


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ I(2 * x)"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_margins_under_a_link_that_bends_on_the_target_s_scale(scale, formula):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=500)
    data = {"x": x, "y": scale * rng.gamma(5, 0.2, 500) / (1 + x)}
    result = gradfit.fit(
        data, formula=formula, plugins=[InverseGamma()], initial_theta=[1 / scale, 0]
    )
    factor = 1 if formula == "y ~ x" else 2
    columns, slope = np.column_stack([np.ones(500), factor * x]), factor * result.theta[1]
    z = columns @ result.theta
    gradient = 2 * slope * z**-3 @ columns / 500 - [0, factor * np.mean(z**-2)]
    found = result.margins()["x"]
    assert_allclose(found.estimate, -slope * np.mean(z**-2), 1e-7)
    assert_allclose(
        found.standard_error**2, gradient @ result.summary().covariance @ gradient, 1e-5
    )


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ I(a + 0) + I(b + 0)"])
def test_one_huge_row_does_not_change_the_margins_of_the_others(formula):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = rng.binomial(1, stats.logistic.cdf(x @ [1, 0.5]))
    x[0, 0], y[0] = 9_999_999_999, 1
    data = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})
    found = gradfit.fit(data, formula=formula, plugins=[Logistic()]).margins()["b"]
    # That row is certain, so it adds nothing to the fit and 0 to the sum of the margins.
    rest = smf.logit("y ~ a + b", data[1:]).fit(disp=0).get_margeff()
    assert_allclose(found.estimate, rest.margeff[1] * 1999 / 2000, 1e-6)
    assert_allclose(found.standard_error, rest.margeff_se[1] * 1999 / 2000, 1e-4)


def test_a_column_named_like_another_term_keeps_its_own_margin():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "b", "a*b"])
    data["y"] = 2 * data.a * data.b + 5 * data["a*b"] + np.tile([-1e-6, 1e-6], 25)
    found = gradfit.fit(data, formula="y ~ a:b + I(`a*b` * 1)").margins()["a*b"]
    assert found.estimate == pytest.approx(5, abs=1e-5)


def test_a_rare_flag_has_the_same_quantile_error_far_from_zero():
    rng = np.random.default_rng(2)
    x = np.column_stack([np.ones(2000), rng.normal(size=2000), np.arange(2000) < 8])
    y, moved = x.sum(axis=1) + rng.normal(size=2000), x + np.array([0, 0, 2019])
    fits = [gradfit.fit(own, y, fit_intercept=False, plugins=[Quantile()]) for own in (x, moved)]
    assert_allclose(*(own.summary().standard_errors[-1] for own in fits), rtol=1e-3)
