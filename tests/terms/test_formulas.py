"""Formulas, against statsmodels and against columns that are worked out by hand."""

import json
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit import InputError, registry
from gradfit.inputs.frames import Frame
from gradfit.numerics import Coded, parts_of
from gradfit.tables import Chunk, Table, read_table
from gradfit_plugins import Bounds, Lasso, Poisson, Splines, Standardize

RNG = np.random.default_rng(7)
DATA = pd.DataFrame(
    {
        "a": RNG.uniform(1, 5, 120).round(3),
        "b": RNG.normal(size=120).round(3),
        "g": RNG.choice(list("uvw"), 120),
        "h": RNG.choice(list("pq"), 120),
        "k": RNG.integers(1, 4, 120),
        "y": RNG.gamma(4, size=120).round(3),
    }
)


def column_named(name):
    """The values that a coefficient's name promises."""
    values = np.ones(len(DATA))
    for part in name.split("*") if name != "intercept" else ():
        column, _, level = part.partition("=")
        own = DATA[column].astype(str) == level if level else None
        values = values * (
            DATA.eval(part.removeprefix("I").replace("^", "**")) if own is None else own
        )
    return values


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a + b", "intercept a b"),
        ("b:a + a", "intercept a b*a"),
        ("a*h", "intercept a h=q a*h=q"),
        ("g*h", "intercept g=v g=w h=q g=v*h=q g=w*h=q"),
        ("h + h:g", "intercept h=q h=p*g=v h=q*g=v h=p*g=w h=q*g=w"),
        ("0 + g/a", "g=u g=v g=w g=u*a g=v*a g=w*a"),
        ("a:h", "intercept a*h=p a*h=q"),
        ("a + h + g - 1", "a h=p h=q g=v g=w"),
        ("-1 + g:h", "g=u*h=p g=v*h=p g=w*h=p g=u*h=q g=v*h=q g=w*h=q"),
        ("(a + b + h)^2 - a:b", "intercept a b h=q a*h=q b*h=q"),
        ("a*b*h", "intercept a b h=q a*b a*h=q b*h=q a*b*h=q"),
        ("(a + b)/h", "intercept a b a*b*h=p a*b*h=q"),
        ("a + a^2 + h^2 + a:a", "intercept a a^2 h=q"),
        ("h*(a + a^2)", "intercept h=q a a^2 h=q*a h=q*a^2"),
        ("log(a) + sqrt(a):b + I(b/2) - log( a )", "intercept I(b/2) sqrt(a)*b"),
        ("I(a > 3) + exp(b) + abs(b)", "intercept I(a_>_3) exp(b) abs(b)"),
        ("C(k) + factor(k):a", "intercept k=2 k=3 k=1*a k=2*a k=3*a"),
        ("C(k) + k:b", "intercept k=2 k=3 k*b"),
        (". - g - k", "intercept a b h=q"),
        ("1", "intercept"),
    ],
)
def test_names_and_coding(convert, tmp_path, right, names):
    result = gradfit.fit(convert(DATA), formula=f"y ~ {right}")
    assert result.names == [name.replace("_", " ") for name in names.split()]
    x = np.column_stack([column_named(name) for name in result.names])
    theta = np.linalg.lstsq(x, DATA.y)[0]
    assert_allclose(result.theta, theta, rtol=1e-8)
    assert_allclose(result.predict(DATA), x @ theta, rtol=1e-8)
    result.save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert (model.encoding, model.design.features) == (
        result.model.encoding,
        result.model.design.features,
    )
    assert_array_equal(model.predict(DATA), result.predict(DATA))


def test_terms_know_their_columns_and_interactions_stay_coded():
    result = gradfit.fit(DATA, formula="y ~ g*log(a) + splines(b, knots=0)")
    terms = {f.term: f.columns for f in result.model.design.features}
    assert terms == {
        "g": ("g",),
        "log(a)": ("a",),
        "splines(b, knots=0)": ("b",),
        "g*log(a)": ("g", "a"),
    }
    parts = parts_of(result.problem.rows.sample(9).matrix)
    assert [part.values is None for part, _ in parts if isinstance(part, Coded)] == [True, False]


def test_a_feature_map_by_name_equals_the_plugin_and_is_saved(tmp_path):
    result = gradfit.fit(DATA, formula="y ~ splines(a, knots=2) + b")
    plugin = gradfit.fit(DATA, "y", features=["a", "b"], plugins=[Splines(2, columns="a")])
    assert result.names == plugin.names
    assert_allclose(result.theta, plugin.theta)
    crossed = gradfit.fit(DATA, formula="y ~ h*splines(log(a), knots=1, degree=2)")
    knot = crossed.model.design.stages[0].maps["splines(log(a), knots=1, degree=2)"][0].learnt
    curves = smf.ols(f"y ~ h*bs(np.log(a), knots=[{knot['knots'][0][1]}], degree=2)", DATA)
    crossed.save(tmp_path / "model.json")
    predicted = gradfit.load(tmp_path / "model.json").predict(DATA[:5])
    assert_allclose(predicted, curves.fit().fittedvalues[:5])


def test_a_transformed_target_and_an_offset():
    result = gradfit.fit(DATA, formula="log(y) ~ b + offset(log(a)) + offset(k)")
    expected = sm.OLS(np.log(DATA.y / DATA.a) - DATA.k, sm.add_constant(DATA.b)).fit()
    assert_allclose(result.theta, expected.params)
    fitted = expected.fittedvalues + np.log(DATA.a) + DATA.k
    assert_allclose(result.predict(DATA.drop(columns="y").rename(columns=str.upper)), fitted)
    assert result.score(DATA)["rmse"] == pytest.approx(np.sqrt(np.mean(expected.resid**2)))
    assert "The target is log(y), so predictions are on that scale." in result.notes
    rates = gradfit.fit(DATA, formula="k ~ b + offset(log(a))", plugins=[Poisson()])
    assert_allclose(rates.predict(DATA, exposure=1) * DATA.a, rates.predict(DATA))


def test_a_target_of_classes():
    assert gradfit.fit(DATA, formula="factor(k) ~ a").classes == (1, 2, 3)
    assert gradfit.fit(DATA, formula="I(k > 1) ~ a").cost_name == "logistic"


def test_odd_names_and_a_target_given_apart():
    data = DATA.rename(columns={"a": "floor area", "b": "Sepal.Length", "g": "class"})
    result = gradfit.fit(data, DATA.y.values, formula="~ `floor area` + Sepal.Length + class")
    assert result.names == ["intercept", "floor area", "Sepal.Length", "class=v", "class=w"]


def test_powers_of_a_year_keep_their_digits():
    year = np.arange(1990, 2021)
    theta = [Fraction(-7), Fraction(3), Fraction(-1, 2), Fraction(1, 64)]
    y = [float(sum(c * int(t) ** k for k, c in enumerate(theta))) for t in year]
    data = {"year": year, "g": ["a", "b"] * 15 + ["a"], "z": RNG.uniform(1, 2, 31), "y": y}
    result = gradfit.fit(data, formula="y ~ year + year^2 + I(year^3) + g + log(z)")
    assert_allclose(result.theta[:4], np.array(theta, float), rtol=1e-9)


def test_a_term_that_is_not_finite_names_its_row(convert):
    data = DATA.assign(a=DATA.a.where(DATA.index != 7, -1))
    for formula in ("y ~ log(a)", "log(a) ~ b", "y ~ b + offset(log(a))", "y ~ splines(log(a))"):
        with pytest.raises(InputError, match=r"'log\(a\)' is not finite in (row 7|line 9)"):
            gradfit.fit(convert(data), formula=formula, missing="drop")
    result = gradfit.fit(DATA, formula="y ~ log(a)")
    for use in (result.predict, result.score):
        with pytest.raises(InputError, match=r"'log\(a\)' is not finite in (row 7|line 9)"):
            use(convert(data))
    assert not next(result.model.predict_rows(convert(data))).ok[7]


def test_missing_values_are_dropped_or_filled_before_the_terms_are_made():
    data = DATA.assign(a=DATA.a.where(DATA.index > 4), k=np.nan)
    for way, whole in (("drop", data[5:]), ("impute", data.fillna({"a": data.a.mean()}))):
        result = gradfit.fit(data, formula="y ~ log(a)", missing=way)
        assert_allclose(result.theta, smf.ols("y ~ np.log(a)", whole).fit().params)


def test_dask_gives_the_same_fit():
    options = {"formula": "log(y) ~ h*a + a^2 + splines(b, knots=1) | k", "cluster": "g"}
    lazy = dd.from_pandas(DATA, npartitions=3)
    result, expected = gradfit.fit(lazy, **options), gradfit.fit(DATA, **options)
    assert_allclose(result.theta, expected.theta, rtol=1e-8)
    assert_allclose(result.predict(lazy), expected.predict(DATA), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + bb", r"'y ~ a \+ >>bb<<', at character 9: There is no column 'bb'"),
        ("y ~ (a - b)^2", "R reads this as one term"),
        ("y ~ a | g:b", "each pair of levels"),
        ("y ~ a +", "character 8: It ends too soon"),
        ("y ~ a b", "character 7: 'b' cannot come here.*backticks"),
        ("a + b", "target ~ terms"),
        ("", "target ~ terms"),
        ("~ a", "no target"),
        ("y ~ a + y", "'y' is the target"),
        ("y ~ 2*a", r"inside I\(\)"),
        ("y ~ log(g)", "'g' is a category"),
        ("y ~ log(a, 2)", "one argument"),
        ("y ~ spline(a)", "Did you mean 'splines'"),
        ("y ~ splines(a, knot=3)", "Did you mean 'knots'"),
        ("y ~ polynomial(a, 3)", "given by name"),
        ("y ~ checkpoint(a, path='x')", "no installed feature map"),
        ("y ~ I(__import__('os'))", "Only columns"),
        ("y ~ a:offset(b)", "only be added"),
        ("y ~ a | log(k)", "can be absorbed"),
        ("y ~ (a + b)^0.5", "whole order"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ " + "(" * 3000 + "a" + ")" * 3000, "nested too deeply"),
        ("y ~ " + "a+" * 20_000, "the limit is 20,000"),
        ("y ~ I(" + "a+" * 3000 + "a)", "the limit is 100"),
        ("y ~ (" + "+".join(f"I(a+{k})" for k in range(40)) + ")^1e9", "too many terms"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_are_pointed_out(formula, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(DATA, formula=formula)


def test_the_published_models(reference_data):
    """Those whose plugins are installed."""
    installed = {entry.name for entry in registry.installed()}
    cases, tried = json.loads((reference_data / "models/cases.json").read_text()), 0
    for case in cases.values():
        plugins = [p if isinstance(p, dict) else {p: {}} for p in case.get("plugins", [])]
        if all(installed.issuperset(plugin) for plugin in plugins):
            result = gradfit.fit(
                read_table(reference_data / "models" / case["file"]),
                plugins=[registry.create(*pair) for plugin in plugins for pair in plugin.items()],
                **case["options"],
            )
            assert result.names == list(case["expect"]["theta"])
            assert_allclose(result.theta, list(case["expect"]["theta"].values()), rtol=1e-5)
            tried += 1
    assert tried >= 10


def test_a_table_that_is_read_in_chunks_gives_the_same_fit():
    class InChunks(Table):
        whole = Frame(DATA).table(list(DATA), (), ())
        columns, count = whole.columns, whole.count

        def map_chunks(self, names, work):
            for at in range(0, self.count, 25):
                values = {name: self.whole.values[name][at : at + 25] for name in names}
                yield work(Chunk(at, min(at + 25, self.count), values))

    options = {"formula": "k ~ h*splines(b, knots=1) + offset(log(a)) | g", "plugins": [Poisson()]}
    result, expected = gradfit.fit(InChunks(), **options), gradfit.fit(DATA, **options)
    assert_allclose(result.theta, expected.theta, rtol=1e-7)
    assert_allclose(result.predict(InChunks()), expected.predict(DATA), rtol=1e-7)


SMALL = {"g": list("abababab"), "x": range(1, 9), "log(x)": [3, 1, 4, 1, 5, 9, 2, 6]}


@pytest.mark.parametrize(
    ("terms", "has_baseline"), [("0 + g/x", False), ("x:g", False), ("g*x", True)]
)
def test_a_baseline_is_named_only_where_there_is_one(terms, has_baseline):
    notes = gradfit.fit(SMALL, np.sin(SMALL["x"]), formula=f"~ {terms}").notes
    assert ("'g' is a category, and its baseline is 'a'." in notes) == has_baseline


def test_two_coefficients_cannot_share_a_name():
    with pytest.raises(InputError, match=r"would be named 'log\(x\)'"):
        gradfit.fit(SMALL, np.sin(SMALL["x"]), formula="~ log(x) + `log(x)`")


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ poly(x, 2)", "Write polynomial"),
        ("y ~ bs(x, df=5)", "Write splines"),
        ("cbind(y) ~ x", "two arguments"),
        ("y ~ interaction(x, x)", r"Write C\(a\)"),
    ],
)
def test_a_function_of_r_is_answered_with_ours(formula, advice):
    with pytest.raises(gradfit.InputError, match=advice):
        gradfit.fit({"x": [1, 2, 4], "y": [2, 1, 3]}, formula=formula)


def devices(count, rows_each, apart=0.0):
    """Each device has its own line in time, over one hour of epoch seconds."""
    random = np.random.default_rng(0)
    device, hours = np.arange(count).repeat(rows_each), random.random(count * rows_each)
    y = random.normal(size=count)[device] * hours + random.normal(0, 0.1, len(hours))
    return {"g": device, "t": 1.7e9 + 3600 * hours + apart * device, "y": y}


@pytest.mark.parametrize("apart", [0.0, 3e5])
@pytest.mark.parametrize("formula", ["y ~ C(g) + t:C(g)", "y ~ t:C(g) | g"])
def test_each_of_many_levels_gets_its_slope_on_a_timestamp(formula, apart):
    data = devices(100, 20, apart)
    lines = zip(data["t"].reshape(100, 20), data["y"].reshape(100, 20), strict=True)
    expected = [np.polyfit(t - t[0], y, 1)[0] for t, y in lines]
    result = gradfit.fit(data, formula=formula)
    np.testing.assert_allclose(result.theta[-100:], expected, rtol=1e-6)


@pytest.mark.parametrize(("narrow", "seconds"), [(slice(3, 5), 600), (slice(1), 1e5)])
@pytest.mark.parametrize("formula", ["y ~ C(g) * t", "y ~ t:C(g) | g"])
def test_a_few_brief_levels_keep_their_slopes_among_long_lived_ones(formula, narrow, seconds):
    data, spans = devices(200, 10), np.full(200, 1e8)
    spans[narrow] = seconds
    t = data["t"] = 1.7e9 + (data["t"] - 1.7e9) / 3600 * spans[data["g"]] + 1e6 * data["g"]
    lines = zip(t.reshape(200, 10), data["y"].reshape(200, 10), strict=True)
    squares = sum(np.polyfit(t - t[0], y, 1, full=True)[1][0] for t, y in lines)
    assert gradfit.fit(data, formula=formula).cost == pytest.approx(squares / 4000, rel=1e-7)


def test_too_many_such_slopes_are_refused_with_a_remedy_that_works():
    data = devices(2600, 5)
    with pytest.raises(gradfit.InputError, match="Subtract a typical value"):
        gradfit.fit(data, formula="y ~ t:C(g) | g")
    result = gradfit.fit(data, formula="y ~ I(t - 1.7e9):C(g) | g")
    expected = np.polyfit(data["t"][:5] - 1.7e9, data["y"][:5], 1)[0]
    assert result.theta[0] == pytest.approx(expected, rel=1e-8)


def test_unrelated_columns_far_from_zero_are_not_taken_for_powers_of_a_timestamp():
    random, data = np.random.default_rng(0), {"g": np.arange(1500).repeat(8)[7:]}
    for name, mean in {"year": 2000, "heat": 100, "pressure": 1000, "y": 0}.items():
        data[name] = random.normal(mean, 4, len(data["g"]))
    result = gradfit.fit(data, formula="y ~ (year + heat + pressure):C(g) | g")
    x = np.transpose([np.ones(8), *(data[name][-8:] for name in ("year", "heat", "pressure"))])
    assert result.theta[-1] == pytest.approx(np.linalg.lstsq(x, data["y"][-8:])[0][-1], rel=1e-6)


@pytest.mark.parametrize("penalty", [Lasso(0.01, columns=["w"]), Bounds(upper={"w": -0.1})])
def test_slopes_on_a_timestamp_are_found_under_a_nonsmooth_penalty(penalty):
    data = devices(150, 8)
    data |= {"w": np.sin(np.arange(1200)), "t": 1.7e9 + (data["t"] - 1.7e9) / 1000}
    near, far = (
        gradfit.fit(data, formula=f"y ~ w + C(g) + {time}:C(g)", plugins=[penalty])
        for time in ("I(t - 1.7e9)", "t")
    )
    assert (far.status, far.cost) == ("converged", pytest.approx(near.cost, rel=1e-5))


def test_successes_and_failures_are_fitted_and_scored(tmp_path):
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4.0], "ill": [1, 0, 4, 5, 9], "well": [8, 3, 5, 2, 1]})
    peer = smf.glm("ill + well ~ x", data, family=sm.families.Binomial()).fit()
    result = gradfit.fit(data, formula="cbind(ill, well) ~ .")
    assert_allclose(result.theta, peer.params, rtol=1e-8)
    summary = result.summary(errors="model")
    assert_allclose(summary.standard_errors, peer.bse, rtol=1e-5)
    assert summary.scores["aic"] == pytest.approx(peer.aic)
    assert result.score(data.rename(columns=str.upper))["deviance"] == pytest.approx(peer.deviance)
    with pytest.raises(InputError, match="leave y out"):
        result.score(data, data.ill)
    result.save(tmp_path / "m.json")
    assert_allclose(gradfit.load(tmp_path / "m.json").predict(data[["x"]]), peer.fittedvalues)
    with pytest.raises(InputError, match="successes must be"):
        gradfit.fit(data.assign(well=data.well - 2), formula="cbind(ill, well) ~ x")


def test_waves_and_bends():
    t = np.arange(24.0)
    y = np.sin(2 * np.pi * t / 12) + 2 * np.cos(np.pi * t / 6) + 3 * np.maximum(t - 9, 0)
    formula = "y ~ 0 + sin(2*pi*t/12) + cos(pi*t/6) + pmax(t - 9, 0) + pmin(t, 4)"
    with pytest.raises(InputError, match="Write PI for the column"):
        gradfit.fit({"t": t, "y": y, "PI": t}, formula=formula)
    result = gradfit.fit({"t": t, "y": y}, formula=formula)
    assert_allclose(result.theta, [1, 2, 3, 0], atol=1e-12)
    assert gradfit.fit({"pi": t, "y": t}, formula="y ~ I(2 * pi)").theta[1] == pytest.approx(0.5)


@pytest.mark.parametrize("terms", ["a + a^2 + b", "a^2 + b + a", "a*g + a^2 + b", "b + b^2 + a"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_power_is_kept_whatever_the_units_and_the_order_of_terms(terms, unit):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": random.normal(4, 1, 200), "b": random.uniform(1, 20, 200)})
    data = data.assign(g=list("pq") * 100, y=data.a**2 + data.b**2 / 9 + random.normal(size=200))
    spelt = terms.replace("a^2", "I(a**2)").replace("b^2", "I(b**2)")
    expected = smf.ols(f"y ~ {spelt}", data).fit().fittedvalues
    data["b"] *= unit
    assert_allclose(gradfit.fit(data, formula=f"y ~ {terms}").predict(data), expected, rtol=1e-10)


@pytest.mark.parametrize("groups", [2, 200])
@pytest.mark.parametrize(
    "terms",
    ["c^3 + m^3 + m^2 + m + c + c^2", "m^2 + c^3 + m^3 + m + c + c^2", "c^2 + c^3 + m + c"],
)
def test_powers_of_a_copy_in_any_order_leave_one_polynomial(terms, groups):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"c": random.normal(20, 2, 1000), "g": np.arange(1000) % groups})
    data = data.assign(m=2.54 * data.c, y=(data.c - 20) ** 3 + random.normal(size=1000))
    expected = smf.ols("y ~ c + I(c**2) + I(c**3) + C(g)", data).fit().params[-3:]
    theta = gradfit.fit(data, formula=f"y ~ {terms} + C(g)").theta[1:]
    found = np.zeros(3)
    for term, value in zip(terms.split(" + "), theta, strict=False):
        power = int(term[2:] or 1)
        found[power - 1] += value * (2.54**power if term[0] == "m" else 1)
    assert_allclose(found, expected, rtol=1e-7)


def times(span):
    random = np.random.default_rng(0)
    share = random.random(200)
    data = pd.DataFrame({"t": 1.7e9 + span * share, "z": random.normal(size=200)})
    data["y"] = 3 * share**2 + data.z / 2 + random.normal(0, 0.1, 200)
    return data.assign(julian=data.t / 86400 + 2440587.5, ms=1000 * data.t, share=share)


@pytest.mark.parametrize("terms", ["z + julian + t + t^2", "t + julian + julian^2 + z"])
def test_a_copy_in_another_unit_leaves_other_coefficients_alone(terms):
    result = gradfit.fit(data := times(60), formula=f"y ~ {terms}")
    expected = smf.ols("y ~ share + I(share**2) + z", data).fit().params.z
    assert result.theta[result.names.index("z")] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("terms", "rank"),
    [
        ("t + t^2 + I(julian - 2460262)", 3),
        ("splines(t) + splines(ms)", 8),
        ("standardize(t) + standardize(ms)", 2),
        ("I(one == 1) + share + I(2*share)", 3),
    ],
)
def test_rounding_is_seen_through_maps_and_arithmetic(terms, rank):
    data = times(86400).assign(one=np.arange(200) % 2)
    assert np.count_nonzero(~gradfit.fit(data, formula=f"y ~ {terms}").redundant) == rank


def test_a_short_difference_of_large_whole_numbers_is_no_rounding():
    random = np.random.default_rng(0)
    start, lasted = 17 * 10**14 + random.integers(10**9, size=200), random.integers(1, 20, 200)
    data = {"s": start, "e": start + lasted, "a": random.normal(size=200), "y": lasted}
    assert gradfit.fit(data, formula="y ~ I(e-s) + a + I(2*a)").theta[1] == pytest.approx(1)


def test_what_one_map_rounds_is_rounding_after_the_next():
    seconds = 1e5 + np.random.default_rng(0).integers(1000, size=200)
    data = {"s": seconds, "ms": 1000 * seconds, "y": np.sin(seconds)}
    result = gradfit.fit(data, formula="y ~ log(s) + log(ms)", plugins=[Standardize()])
    assert result.redundant.tolist() == [False, False, True]


@pytest.mark.parametrize("date", ["2024-06-01", "'2024-06-01'"])
def test_a_date_is_no_subtraction(date):
    days = pd.date_range("2024-01-01", periods=300)
    data = {"day": days, "y": 10 + 2 * np.maximum((days - pd.Timestamp("2024-06-01")).days, 0)}
    assert_allclose(gradfit.fit(data, formula=f"y ~ pmax(day - {date}, 0)").theta, [10, 2])
    with pytest.raises(InputError, match="no such date"):
        gradfit.fit(data, formula="y ~ I(day > 2024-13-01)")


@pytest.mark.parametrize(
    ("terms", "noted"),
    [("a:g + g:h", True), ("a:b + a:g", True), ("g:h + a:g", False), ("a:g + a:h", False)],
)
def test_a_note_says_when_rs_rule_leaves_out_a_term_that_statsmodels_has(terms, noted):
    result = gradfit.fit(DATA, formula=f"y ~ {terms}")
    assert any(note.startswith("As in R") for note in result.notes) == noted
    assert np.allclose(result.predict(DATA), smf.ols(f"y ~ {terms}", DATA).fit().predict()) != noted


@pytest.mark.parametrize(
    ("column", "why"),
    [(np.arange(9), "none of its"), (pd.date_range("2024", periods=9, tz="CET"), "no time zone")],
)
def test_a_date_needs_a_column_of_dates_with_no_zone(column, why):
    with pytest.raises(InputError, match=why):
        gradfit.fit({"t": column, "y": np.arange(9)}, formula="y ~ I(t >= 2024/1/5)")
