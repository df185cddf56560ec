"""Feature maps beside formulas, penalties, each other and `load`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit_plugins import Bounds, GradientDescent, Polynomial, Splines, Standardize

A, B = np.random.default_rng(0).uniform(1, 9, (2, 80))
DATA = pd.DataFrame({"a": A, "b": B, "y": np.log(A) - 2 * np.log(B)})


class Apply:
    def __init__(self, function, column):
        self.function, self.column = function, column

    @gradfit.hookimpl
    def choose_features(self, features):
        return gradfit.select_features(features, [self.column], "Apply")

    @gradfit.hookimpl
    def map_features(self, x):
        return self.function(x)


def test_each_use_of_a_map_is_loaded_with_its_own_instance(tmp_path):
    maps = [Apply(np.log, "a"), Apply(np.sqrt, "b")]
    gradfit.fit(DATA[["a", "b"]], np.log(A) + np.sqrt(B), plugins=maps).save(path := tmp_path / "m")
    assert_allclose(gradfit.load(path, plugins=maps).predict({"a": [1], "b": [81]}), 9)
    with pytest.raises(InputError, match="2 times, and 1 were given"):
        gradfit.load(path, plugins=maps[:1])


def test_a_class_that_converts_its_options_is_not_rebuilt_from_them(tmp_path):
    class Hinge:
        def __init__(self, percent):
            self.percent = percent / 100

        @gradfit.hookimpl
        def map_features(self, x):
            return np.maximum(x - self.percent, 0)

    gradfit.fit(A, np.maximum(A - 5, 0), plugins=[Hinge(500)]).save(path := tmp_path / "m")
    assert_allclose(gradfit.load(path, plugins=[Hinge(500)]).predict([7]), 2)
    with pytest.raises(InputError, match="changes its options"):
        gradfit.load(path, plugins=[Hinge])


def test_a_bound_on_a_column_reaches_only_the_features_that_mention_it():
    class Log:
        @gradfit.hookimpl
        def map_features(self, x):
            return np.log(x)

        @gradfit.hookimpl
        def name_features(self, names):
            return [f"log({name})" for name in names]

    result = gradfit.fit(DATA, "y", plugins=[Log(), Bounds(lower={"a": 0})])
    assert_allclose(result.theta, [0, 1, -2], atol=1e-9)


def test_a_map_of_one_column_leaves_its_products_alone():
    costs = [
        gradfit.fit(DATA.assign(a=a), formula="y ~ a*b", plugins=[Splines(columns="a")]).cost
        for a in (A, A + 100)
    ]
    assert_allclose(*costs)


@pytest.mark.parametrize(("terms", "columns"), [("a*b", "a*b"), ("a:b", "a"), ("a*b", ["a", "b"])])
def test_the_power_of_a_product_has_brackets(terms, columns):
    square = Polynomial(cross_terms=False, columns=columns)
    result = gradfit.fit(DATA.assign(y=(A * B) ** 2), formula=f"y ~ {terms}", plugins=[square])
    assert_allclose(result.theta[result.names.index("(a*b)^2")], 1)


def test_standardizing_keeps_the_mean_that_a_category_holds():
    data = DATA.assign(g=list("pq") * 40, y=100 + A + np.arange(80) % 2)
    result = gradfit.fit(data, formula="y ~ 0 + g + a", plugins=[Standardize()])
    assert_allclose(result.predict(data), data.y)


def test_a_wrong_shift_is_refused_or_if_inherited_left_unused():
    class Capped(Polynomial):
        @gradfit.hookimpl
        def map_features(self, matrix, learnt):
            return np.minimum(Polynomial.map_features(self, matrix, learnt).toarray(), 50)

    class Wrong(Capped):
        shift_features = Polynomial.shift_features

    y = A + np.minimum(A**2, 50)
    with pytest.raises(InputError, match="shift_features does not give"):
        gradfit.fit(A, y, plugins=[Wrong()])
    assert_allclose(gradfit.fit(A, y, plugins=[Capped()]).theta, [0, 1, 1], atol=1e-9)
    rare = np.insert(np.linspace(2, 6, 5000), 7, 9.0)
    result = gradfit.fit(rare, rare + np.minimum(rare**2, 50), plugins=[Capped()])
    assert_allclose(result.theta, [0, 1, 1], atol=1e-9)


def test_an_inherited_shift_that_holds_keeps_its_accuracy():
    class Logged(Polynomial):
        @gradfit.hookimpl
        def map_features(self, matrix, learnt):
            return Polynomial.map_features(self, matrix, learnt)

    year = np.arange(1990.0, 2021)
    own, plain = (gradfit.fit(year, np.sin(year / 4), plugins=[m(5)]) for m in (Logged, Polynomial))
    assert_allclose(own.theta, plain.theta, 1e-12)


def test_a_repeated_name_is_numbered_so_that_each_coefficient_can_be_looked_up():
    data = DATA.assign(y=3 * A * B)
    result = gradfit.fit(data, formula="y ~ a*b", plugins=[Polynomial(2)])
    theta = dict(zip(result.names, result.theta, strict=True))
    assert theta["a*b"] == pytest.approx(3)
    assert theta["a*b (2)"] == 0


def test_standardize_keeps_a_column_of_ones_that_stands_in_for_the_intercept():
    x, y = np.c_[np.ones(80), A], 50 + 3 * A
    result = gradfit.fit(x, y, plugins=[Standardize()], fit_intercept=False)
    assert_allclose(result.predict(x), y)


@pytest.mark.parametrize("ones", [False, True])
def test_standardize_is_advised_only_if_it_keeps_the_model(ones):
    x = np.c_[np.ones(80), 1e3 * A] if ones else 1e3 * A
    with pytest.raises(gradfit.FitError) as failure:
        gradfit.fit(x, B, plugins=[GradientDescent(0.01)], fit_intercept=False)
    assert ("Standardize" in str(failure.value)) == ones
