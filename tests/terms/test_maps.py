"""Feature maps on some of the columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit import InputError
from gradfit.numerics import Coded, parts_of
from gradfit.testing import check_feature_map
from gradfit_plugins import Polynomial, Ridge, Splines, Standardize

RNG = np.random.default_rng(9)
DATA = pd.DataFrame(
    {
        "a": RNG.uniform(2000, 2020, 90),
        "g": RNG.choice(list("uvw"), 90),
        "b": RNG.normal(50, 1, 90),
        "y": RNG.normal(size=90),
    }
)


@pytest.mark.parametrize(
    ("plugin", "names", "terms"),
    [
        (Polynomial(columns="a"), "a g=v g=w b a^2", "I((a - 2010)**2)"),
        (Polynomial(cross_terms=False), "a g=v g=w b a^2 b^2", "I((a - 2010)**2) + I(b**2)"),
        (Splines(0, 2, columns="a"), "a:spline1 a:spline2 g=v g=w b", "I((a - 2010)**2)"),
        (Splines(0, 1), "a:spline1 g=v g=w b:spline1", "1"),
        (Standardize(columns=["b", "a"]), "a g=v g=w b", "1"),
    ],
)
def test_other_columns_keep_their_place_and_stay_coded(tmp_path, plugin, names, terms):
    result = gradfit.fit(DATA, "y", plugins=[plugin])
    assert result.names[1:] == names.split()
    expected = smf.ols(f"y ~ a + g + b + {terms}", DATA).fit().fittedvalues
    assert_allclose(result.predict(DATA), expected, atol=1e-8)
    block = result.problem.rows.sample(99)
    assert_allclose(result.theta[0] + block.x @ result.theta[1:], expected, atol=1e-8)
    assert any(isinstance(part, Coded) for part, _ in parts_of(block.matrix))
    result.save(tmp_path / "model.json")
    assert_array_equal(gradfit.load(tmp_path / "model.json").predict(DATA), result.predict(DATA))


def test_features_know_their_terms_and_columns():
    def terms(plugin):
        return {
            f.name: (f.term, f.columns)
            for f in gradfit.fit(DATA, "y", plugins=[plugin]).model.design.features
        }

    assert terms(Polynomial())["a*g=w"] == ("a*g", ("a", "g"))
    assert terms(Splines())["b:spline2"] == ("b", ("b",))


def test_a_map_of_some_columns_passes_the_conformance_check():
    check_feature_map(Polynomial(3, columns="x2"))


def test_a_map_must_not_depend_on_how_its_columns_are_stored():
    class Halved:
        @gradfit.hookimpl
        def map_features(self, matrix):
            return matrix.toarray() / len(parts_of(matrix))

    with pytest.raises(InputError, match="on how its columns are stored"):
        gradfit.fit(DATA, "y", plugins=[Halved()])


@pytest.mark.parametrize("formula", [None, "y ~ a*g + b + h"])
@pytest.mark.parametrize("plugin", [Polynomial(2), Polynomial(3), Polynomial(3, False)])
def test_polynomial_keeps_categories_as_codes(formula, plugin):
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=400) for name in "aby"}
    data |= {"g": rng.choice(list("klmnopq"), 400), "h": rng.choice(list("rstuvw"), 400)}
    data = {name: data[name] for name in "agbhy"}
    target = {"formula": formula} if formula else {"y": "y"}
    result = gradfit.fit(data, plugins=[plugin, Ridge(0.1)], **target)
    *earlier, stage = result.model.design.stages
    given = result.problem.inputs.sample(400).matrix
    given = earlier[0](given) if earlier else given
    made, x = stage(given), given.toarray()
    x = x if stage.taken is None else x[:, stage.taken]
    expected = np.column_stack([x[:, term].prod(axis=1) for term in stage.learnt])
    own = made.toarray() if stage.taken is None else made.toarray()[:, stage.places[0]]
    np.testing.assert_allclose(own, expected, rtol=1e-14)
    dense = [at for part, at in parts_of(made) if not isinstance(part, Coded)]
    assert not any("=" in result.names[1 + j] for j in np.concatenate(dense))


def test_mistakes():
    with pytest.raises(InputError, match="Splines: 'g' is a category"):
        gradfit.fit(DATA, "y", plugins=[Splines(columns="g")])
    with pytest.raises(InputError, match="no column 'c'"):
        gradfit.fit(DATA, "y", plugins=[Polynomial(columns="c")])
    wide = {"h": ["p", "q"] * 6000, "g": np.arange(12_000) // 2, "y": np.arange(12_000.0)}
    with pytest.raises(InputError, match="Standardize would turn 5,999 columns"):
        gradfit.fit(wide, "y", categorical="g", plugins=[Standardize()], fit_intercept=False)


@pytest.mark.parametrize("strength", [0.0, 0.3])
def test_standardize_keeps_a_category_of_many_levels_as_codes(strength, tmp_path):
    data = pd.DataFrame({"g": np.r_[np.arange(600) % 120, 1:40], "b": RNG.normal(50, 2, 639)})
    y = np.sin(data.g) + data.b + RNG.normal(size=639)
    plugins = [Standardize(), Ridge(strength, standardize=False)]
    result = gradfit.fit(data, y, categorical="g", plugins=plugins)
    assert Coded in [type(part) for part, _ in parts_of(result.problem.rows.sample(5).matrix)]
    x = np.c_[pd.get_dummies(data.g, drop_first=True, dtype=float), data.b]
    x = (x - x.mean(0)) / x.std(0)
    slopes = np.linalg.solve(x.T @ x / 639 + strength * np.eye(120), x.T @ y / 639)
    assert_allclose(result.theta[1:], slopes, atol=1e-9)
    result.save(tmp_path / "model.json")
    assert_allclose(gradfit.load(tmp_path / "model.json").predict(data), y.mean() + x @ slopes)


@pytest.mark.parametrize("values", [(0, 1), (1, 2)])
def test_a_column_with_two_values_gets_no_powers(values):
    data = DATA.assign(g=np.take(values, DATA.g == "u"))[["b", "g", "y"]]
    result = gradfit.fit(data, "y", plugins=[Standardize(), Polynomial(), Ridge(1.0)])
    assert result.names == ["intercept", "b", "g", "b^2", "b*g"]


def test_splines_keep_their_knots_when_most_values_tie():
    x = np.r_[np.zeros(900), np.linspace(0.1, 10, 100)]
    result = gradfit.fit(x, np.sin(x), plugins=[Splines()])
    assert_allclose(result.model.design.stages[0].learnt["knots"], [[0, 2, 4, 6, 8, 10]], atol=0.11)


def test_a_map_that_knows_only_the_datas_values_may_make_redundant_columns():
    class Lookup:
        @gradfit.hookimpl
        def map_features(self, x):
            return np.array([{0.5: [1.0, 0.0], 1.5: [0.0, 1.0]}[value] for value in x[:, 0]])

    result = gradfit.fit([0.5, 1.5] * 3, [1, 4, 2, 5, 3, 6], plugins=[Lookup()])
    np.testing.assert_allclose(result.predict([0.5, 1.5]), [2, 5])
