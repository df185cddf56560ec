"""Each kind of standard error, against statsmodels and in simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats

import gradfit
from gradfit import testing
from gradfit.core import rows
from gradfit_plugins import HC3, Firth, NeweyWest, Poisson, Quantile

ROWS = 1500
RANDOM = np.random.default_rng(0)
FIRM, YEAR, TOWN = (RANDOM.integers(0, size, ROWS) for size in (60, 35, 40))
X = RANDOM.normal(size=(ROWS, 2)) + RANDOM.normal(size=(60, 2))[FIRM]
Z = X @ [0.3, -0.2] + RANDOM.normal(size=60)[FIRM] / 3 + RANDOM.normal(size=35)[YEAR] / 3
Y, COUNTS = Z + RANDOM.normal(size=ROWS), RANDOM.poisson(np.exp(Z + 1))
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": [f"t{town:02}" for town in TOWN]})
KINDS = {
    "sandwich": ({}, {}, "HC1", {}),
    "newey_west": ({}, {"lags": 700}, "HAC", {"maxlags": 700, "use_correction": True}),
    "cluster": ({"cluster": FIRM}, {}, "cluster", {"groups": FIRM}),
}


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(rows, "MAX_BLOCK_ROWS", 512)


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "b", "town"]])
@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("errors", KINDS)
def test_against_statsmodels(errors, counts, columns):
    data, options, name, theirs = KINDS[errors]
    design = sm.add_constant(pd.get_dummies(FRAME[columns], drop_first=True, dtype=float))
    model = sm.GLM(COUNTS, design, sm.families.Poisson()) if counts else sm.OLS(Y, design)
    expected = model.fit(cov_type=name, cov_kwds=theirs).cov_params()
    if counts and name == "HC1":  # statsmodels leaves that factor out of a GLM's
        expected *= ROWS / (ROWS - design.shape[1])
    result = gradfit.fit(FRAME[columns], model.endog, plugins=[Poisson()] * counts, **data)
    found = result.summary(errors=errors, **options).covariance
    assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "b", "town"]])
def test_hc3_with_weights_and_counts(columns):
    weight, frame = COUNTS + 1, FRAME[columns]
    design = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float)).to_numpy()
    weighted = gradfit.fit(frame, Y, sample_weight=weight).summary(errors="hc3")
    assert_allclose(weighted.standard_errors, sm.WLS(Y, design, weight).fit().HC3_se)
    at = np.repeat(np.arange(ROWS), weight)
    counted = gradfit.fit(frame, Y, counts=weight).summary(errors="hc3")
    assert_allclose(counted.standard_errors, sm.OLS(Y[at], design[at]).fit().HC3_se)


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "b", "town"]])
def test_two_way_clusters_with_negative_eigenvalues_set_to_zero(columns):
    design = sm.add_constant(pd.get_dummies(FRAME[columns], drop_first=True, dtype=float))
    raw = sm.stats.sandwich_covariance.cov_cluster_2groups(sm.OLS(Y, design).fit(), FIRM, YEAR)[0]
    values, vectors = np.linalg.eigh(raw)
    summary = gradfit.fit(FRAME[columns], Y, cluster=[FIRM, YEAR]).summary()
    assert_allclose(summary.covariance, vectors * values.clip(0) @ vectors.T, atol=1e-12)
    assert (
        any("negative" in note for note in summary.notes) == (values[0] < 0) == ("town" in columns)
    )
    statistic = summary.theta / summary.standard_errors
    assert_allclose(summary.p_values, 2 * stats.t.sf(np.abs(statistic), 34))


def test_clusters_of_many_classes_and_of_repeated_rows():
    labels, counts = np.digitize(Y, [-0.5, 0.5]), COUNTS % 3
    at = np.repeat(np.arange(ROWS), counts)
    model = sm.MNLogit(labels[at], sm.add_constant(X[at]))
    expected = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": FIRM[at]})
    summary = gradfit.fit(X, labels.astype(str), counts=counts, cluster=FIRM).summary()
    assert_allclose(summary.standard_errors[:, 1:], expected.bse, rtol=1e-6)


def test_what_clustered_errors_warn_of_and_refuse():
    with pytest.warns(UserWarning, match="only 5 clusters"):
        gradfit.fit(X, Y, cluster=FIRM % 5).summary()
    assert "one cluster" in gradfit.fit(X, Y, cluster=0 * FIRM).summary().notes[0]
    assert "each level of town" in gradfit.fit(FRAME, Y, cluster=TOWN).summary().notes[0]
    with pytest.raises(gradfit.InputError, match="intervals would be too tight"):
        gradfit.fit(FRAME, Y, cluster=TOWN, absorb=["town"]).interval(FRAME)
    with pytest.raises(gradfit.InputError, match="given cluster="):
        gradfit.fit(X, Y).summary(errors="cluster")


def test_newey_wests_default_lags():
    result = gradfit.fit(X, Y)
    assert_allclose(
        result.summary(errors="newey_west").covariance,
        result.summary(errors=NeweyWest(7)).covariance,
    )
    none, sandwich = (result.summary(errors=kind) for kind in (NeweyWest(0), "sandwich"))
    assert_allclose(none.covariance, sandwich.covariance)


@pytest.mark.parametrize("quantile", [0.25, 0.5, 0.9])
def test_quantile_errors_are_near_the_asymptotic_ones_for_normal_noise(quantile):
    x, noise = np.random.default_rng(1).normal(size=(2, 20_000))
    expected = np.sqrt(quantile * (1 - quantile) / len(x)) / stats.norm.pdf(
        stats.norm.ppf(quantile)
    )
    found = gradfit.fit(x, x + noise, plugins=[Quantile(quantile)]).summary().standard_errors
    assert_allclose(found, expected, rtol=0.1)


def test_quantile_intervals_are_not_narrowed_by_far_out_rows_on_the_fit():
    """At the kernel's peak, those rows bring the coverage down to 82%."""
    random, covered = np.random.default_rng(2), []
    for _ in range(150):
        x = random.lognormal(size=(500, 3))
        result = gradfit.fit(x, x.sum(axis=1) + random.normal(size=500), plugins=[Quantile(0.9)])
        low, high = result.summary().intervals[1:].T
        covered += [*((low < 1) & (high > 1))]
    assert np.mean(covered) > 0.87


def thin(summary):
    return [note for note in summary.notes if note.startswith("These rest on fewer")]


@pytest.mark.parametrize("count", [400, 60_000])
def test_coefficients_that_rest_on_few_rows_or_clusters_are_named(count):
    random = np.random.default_rng(3)
    data = pd.DataFrame({"x": random.normal(size=count), "y": random.normal(size=count)})
    data["state"] = np.arange(count) % 40
    data["one"], data["many"] = (data.state == 7) * 1.0, (data.state > 25) * 1.0
    data["g"] = ["rare"] * 3 + ["some"] * 60 + ["most"] * (count - 63)
    clustered = gradfit.fit(data, formula="y ~ x + one + many", cluster="state").summary()
    assert [note.split(": ")[1] for note in thin(clustered)] == ["one."]
    result = gradfit.fit(data, formula="y ~ x + one + g")
    [note] = thin(result.summary(errors="sandwich"))
    assert note.endswith(": g=rare. errors='hc3' is safer.")
    assert not thin(result.summary())
    assert not thin(
        gradfit.fit(data, formula="y ~ x + g", counts=np.full(count, 9)).summary(errors="sandwich")
    )


@pytest.mark.parametrize("how", ["cluster", "sample_weight"])
def test_firth_under_a_sandwich_finds_nothing_in_a_small_level_without_events(how):
    """Fisher's exact test of 25 in 275 against 0 in 25 gives 0.25."""
    random = np.random.default_rng(1)
    data = {"g": ["a"] * 275 + ["b"] * 25, "y": [1] * 25 + [0] * 275}
    given = random.integers(0, 50, 300) if how == "cluster" else random.uniform(0.99, 1.01, 300)
    summary = gradfit.fit(data, "y", plugins=[Firth()], **{how: given}).summary()
    assert 0.15 < summary.p_values[1] < 0.4


def test_a_kind_among_the_plugins_is_the_fits_default():
    assert gradfit.fit(X, Y, plugins=[HC3()]).summary().errors == "hc3"


def test_a_users_own_kind():
    class Uncorrected:
        @gradfit.hookimpl
        def gradient_variance(self, gradients):
            return gradients.sweep(lambda rows: rows.matrix.gram(rows.counts))

    summary = gradfit.fit(X, Y).summary(errors=Uncorrected())
    assert summary.errors == "uncorrected"
    assert_allclose(summary.standard_errors, sm.OLS(Y, sm.add_constant(X)).fit().HC0_se)


def test_the_conformance_kit_catches_a_mean_in_place_of_a_sum():
    class Averaged:
        @gradfit.hookimpl
        def gradient_variance(self, gradients):
            return gradients.sweep(lambda rows: rows.matrix.gram(None)) / gradients.count

    with pytest.raises(testing.ConformanceError, match="far from the usual"):
        testing.check_plugin(Averaged())


def uneven(random, rows=40):
    x = random.normal(size=rows)
    return x, x * random.normal(size=rows), {}


def serial(random):
    x, noise = signal.lfilter([1], [1, -0.6], random.normal(size=(2, 500)))
    return x, noise, {}


def grouped(random, ways=1):
    groups = [np.arange(900) // 30, np.arange(900) % 30][:ways]
    x, noise = sum(random.normal(size=(2, 30))[:, g] for g in groups) + random.normal(size=(2, 900))
    return x, noise, {"cluster": groups}


def skewed(random):
    x = random.uniform(0, 2, 300)
    noise = (random.gamma(4, size=300) - stats.gamma.ppf(0.75, 4)) * (1 + x)
    return x, noise, {"plugins": [Quantile(0.75)]}


@pytest.mark.parametrize(
    ("errors", "draw"),
    [
        ("hc3", uneven),
        ("newey_west", serial),
        ("cluster", grouped),
        ("cluster", lambda random: grouped(random, 2)),
        ("sandwich", skewed),
    ],
    ids=["hc3", "newey_west", "one-way", "two-way", "quantile"],
)
def test_intervals_cover_about_as_often_as_they_promise(errors, draw):
    """Of 200 true 95% intervals, 180 to 198 cover in all but 2 runs in 1,000."""
    random, covered = np.random.default_rng(1), 0
    for _ in range(200):
        x, noise, options = draw(random)
        low, high = gradfit.fit(x, 2 * x + noise, **options).summary(errors=errors).intervals[1]
        covered += low < 2 < high
    assert 180 <= covered <= 198


def test_quantile_errors_do_not_depend_on_rounding_in_the_rows_on_the_fit():
    fits = [gradfit.fit(X[:60], Y[:60] + shift, plugins=[Quantile(0.31)]) for shift in range(5)]
    errors = [result.summary().standard_errors for result in fits]
    assert_allclose(errors[1:], errors[:1] * 4, rtol=1e-6)
    up, down = (gradfit.fit(X, y, plugins=[Quantile(0.5)], cluster=FIRM) for y in (Y, -Y))
    assert_allclose(up.summary().standard_errors, down.summary().standard_errors, rtol=1e-6)


def test_quantile_intervals_cover_in_a_tail_with_skewed_columns():
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        x, y = rng.lognormal(size=(300, 8)), rng.normal(size=300)
        summary = gradfit.fit(x, y, plugins=[Quantile(0.95)]).summary()
        covered.append(abs(summary.theta[1:]) < 1.97 * summary.standard_errors[1:])
    assert 0.89 < np.mean(covered) < 0.98


def cautioned(answer, words="too small"):
    return any(words in note for note in answer.notes)


@pytest.mark.parametrize(("treated", "expected"), [(10, True), (50, False)])
def test_a_joint_test_on_few_treated_units_is_cautioned(treated, expected):
    unit, year = np.divmod(np.arange(1100), 11)
    y = np.random.default_rng(0).normal(size=1100)
    data = {"unit": unit, "year": year, "treated": 1 * (unit < treated), "y": y}
    small, large = (
        gradfit.fit(data, formula=f"y ~ {own} | unit + year", cluster="unit")
        for own in ("treated", "treated*C(year)")
    )
    test = large.test(" = ".join(f"`{name}`" for name in large.names[1:]) + " = 0")
    for answer in test, large.anova(), gradfit.compare(small, large):
        assert cautioned(answer) == expected


@pytest.mark.parametrize("rows", [240, 5000])
def test_newey_west_names_a_flag_that_is_on_for_only_a_few_windows(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    data = {"x": x, "strike": 1 * (np.arange(rows) // 8 == 10), "y": y}
    summary = gradfit.fit(data, "y").summary(errors="newey_west")
    assert cautioned(summary, "far too small: strike.")


def test_firth_names_a_treatment_in_one_cluster():
    rng, group = np.random.default_rng(0), np.arange(900) // 30
    data = {"treated": 1 * (group == 0), "y": rng.random(900) < 0.4}
    result = gradfit.fit(data, "y", cluster=group, plugins=[Firth()])
    assert cautioned(result.summary(), "far too small: treated.")


@pytest.mark.parametrize("gaps", [0, 10])
def test_errors_say_when_inputs_were_filled_in(gaps):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    x[:gaps] = np.nan
    assert cautioned(gradfit.fit(x, y, missing="impute").summary(), "filled in") == bool(gaps)


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("seed", range(12))
def test_margins_beside_absorbed_two_way_clusters_have_the_slopes_errors(seed):
    unit, year = np.divmod(np.arange(300) % 50, 5)
    x, z, y = np.random.default_rng(seed).normal(size=(3, 300))
    data = {"unit": unit, "year": year, "x": x, "z": z, "y": y}
    result = gradfit.fit(data, formula="y ~ x + z | unit + year", cluster=["unit", "year"])
    errors = result.summary().standard_errors
    assert_allclose(result.margins().standard_error, errors)
    assert_allclose(result.margins(["z"]).standard_error, errors[1:])


@pytest.mark.filterwarnings("ignore:.*rest on fewer than")
def test_every_interval_warns_of_few_clusters(tmp_path):
    result = gradfit.fit(X, Y, cluster=FIRM % 5)
    result.save(tmp_path / "model.json")
    for model in (result, result, gradfit.load(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match="only 5 clusters"):
            model.interval(X[:1])


@pytest.mark.parametrize("columns", [["a", "town", "b"], ["b", "town", "a"]])
@pytest.mark.parametrize(("mild", "wild"), [(1e3, 1e12), (1e-3, 1e-12)])
def test_negative_eigenvalues_are_found_in_any_units(columns, mild, wild):
    design = sm.add_constant(pd.get_dummies(FRAME, drop_first=True, dtype=float))
    design["a"] *= mild  # far enough to be at the limit, but not for rounding to matter
    raw = sm.stats.sandwich_covariance.cov_cluster_2groups(sm.OLS(Y, design).fit(), FIRM, YEAR)[0]
    values, vectors = np.linalg.eigh(raw)
    expected = np.sqrt(vectors[1:3] ** 2 @ values.clip(0)) * [mild, 1]
    frame = FRAME.assign(a=FRAME.a * wild)[columns]
    summary = gradfit.fit(frame, Y, cluster=[FIRM, YEAR]).summary()
    found = summary.standard_errors[[summary.names.index(name) for name in "ab"]]
    assert_allclose(found * [wild, 1], expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*rest on fewer than")
@pytest.mark.parametrize("origin", [0, 2000])
def test_two_way_margins_and_intervals_do_not_depend_on_an_origin(origin):
    data = FRAME.assign(y=Y, g=TOWN % 12, t=YEAR)
    reference = sm.OLS.from_formula("y ~ a + t*C(g)", data).fit()
    design = reference.model.exog
    raw = sm.stats.sandwich_covariance.cov_cluster_2groups(reference, FIRM, YEAR)[0]
    root = np.linalg.qr(design, mode="r")
    values, vectors = np.linalg.eigh(root @ raw @ root.T)
    factor = np.linalg.solve(root, vectors * np.sqrt(values.clip(0)))
    assert values[0] < 0
    data["t"] += origin
    result = gradfit.fit(data, formula="y ~ a + t*C(g)", cluster=[FIRM, YEAR])
    middle, _, high = result.interval(data[:5])
    expected = stats.t.ppf(0.975, 34) * np.linalg.norm(design[:5] @ factor, axis=1)
    assert_allclose(high - middle, expected, rtol=1e-6)
    names = np.array(reference.model.exog_names)
    contrast = (names == "C(g)[T.1]") + YEAR.mean() * (names == "t:C(g)[T.1]")
    error = result.margins(["g"])["g=1"].standard_error
    assert error == pytest.approx(np.linalg.norm(contrast @ factor), rel=1e-6)


def test_a_redundant_category_leaves_a_quantiles_errors_alone():
    data = FRAME.assign(y=Y, shop=TOWN, region=TOWN // 2, flag=(TOWN == 3) * 1)[:300]
    errors = [
        gradfit.fit(data, formula=f"y ~ a + C(shop){more}", plugins=[Quantile(0.43)])
        .summary()
        .standard_errors[1]
        for more in ("", "+ C(region)", "+ flag")
    ]
    assert_allclose(errors, errors[0], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*rest on fewer than")
def test_a_margin_that_is_a_coefficient_has_its_error_beside_any_others():
    result = gradfit.fit(FRAME.assign(y=Y), formula="y ~ a + b + b^2 + town", cluster=[FIRM, YEAR])
    summary = result.summary()
    assert "negative eigenvalues" in " ".join(summary.notes)
    assert result.margins()["a"].standard_error == pytest.approx(summary.standard_errors[1], 1e-9)


def test_two_way_clusters_with_no_slope():
    result = gradfit.fit(FRAME.assign(y=Y), formula="y ~ 1 | town", cluster=[FIRM, YEAR])
    assert result.summary().standard_errors.shape == (0,)
