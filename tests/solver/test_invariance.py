"""Changes that must not change a prediction, for every cost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gradfit
import gradfit_plugins as gp
from oracles import sample

COSTS = [
    ("number", gp.SquaredError()),
    ("number", gp.Huber()),
    ("number", gp.Quantile(0.3137)),
    ("binary", gp.Logistic()),
    ("classes", gp.Multinomial()),
    ("count", gp.Poisson()),
    ("amount", gp.Gamma()),
]
PENALTIES = [[], [gp.Ridge(0.05)], [gp.Lasso(0.02)], [gp.Ridge(0.05), gp.Lasso(0.02)]]

every_cost = pytest.mark.parametrize(("kind", "cost"), COSTS, ids=[repr(c) for _, c in COSTS])
seeds, penalties, few = st.integers(0, 10_000), st.sampled_from(PENALTIES), settings(max_examples=8)


def predictions(x, y, plugins, at=None, **options):
    result = gradfit.fit(x, y, plugins=plugins, **options)
    assert result.status == "converged"
    return (result.predict_proba if result.classes else result.predict)(x if at is None else at)


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


@every_cost
@few
@given(seed=seeds, penalty=penalties, powers=st.lists(st.integers(-60, 60), min_size=3, max_size=3))
def test_units_of_columns(kind, cost, seed, penalty, powers):
    x, y = sample(kind, seed=seed)
    plugins = [cost, *penalty]
    assert_same(predictions(x * 10.0 ** np.array(powers), y, plugins), predictions(x, y, plugins))


@every_cost
@few
@given(seed=seeds, degree=st.integers(1, 3), origin=st.integers(-(10**9), 10**9))
def test_origin_of_columns(kind, cost, seed, degree, origin):
    x, y = sample(kind, columns=2, seed=seed)
    x = np.round(x * 1024) / 1024  # so that adding the origin is exact
    plugins = [gp.Polynomial(degree), cost]
    assert_same(predictions(x + np.array([origin, 7]), y, plugins), predictions(x, y, plugins))


@every_cost
@few
@given(seed=seeds, penalty=penalties)
def test_order_of_rows_and_columns(kind, cost, seed, penalty):
    x, y = sample(kind, seed=seed)
    rows, columns, plugins = np.argsort(y), [2, 0, 1], [cost, *penalty]
    shuffled = predictions(x[rows][:, columns], y[rows], plugins, at=x[:, columns])
    assert_same(shuffled, predictions(x, y, plugins))


@every_cost
@few
@given(
    seed=seeds,
    penalty=penalties,
    maps=st.sampled_from([[], [gp.Standardize()], [gp.Splines(1, 1)]]),
)
def test_whole_weights_are_repeated_rows_and_zero_is_no_row(kind, cost, seed, penalty, maps):
    x, y = sample(kind, seed=seed)
    weight = np.random.default_rng(seed).integers(0, 4, len(y))
    x[weight == 0] *= 1e200
    plugins, live = [*maps, cost, *penalty], x[weight > 0]
    repeated = predictions(np.repeat(x, weight, axis=0), np.repeat(y, weight), plugins, at=live)
    assert_same(predictions(x, y, plugins, at=live, sample_weight=weight), repeated)


@pytest.mark.parametrize("cost", [gp.SquaredError(), gp.Huber(), gp.Quantile(0.3137), gp.Gamma()])
@few
@given(seed=seeds, power=st.integers(-100, 100))
def test_units_of_the_target(cost, seed, power):
    x, y = sample("amount", seed=seed)
    assert_same(predictions(x, y * 10.0**power, [cost]) / 10.0**power, predictions(x, y, [cost]))


@every_cost
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_narrow_types_are_widened_before_any_arithmetic(kind, cost, dtype):
    x, y = sample(kind, columns=1)
    x, plugins = np.round(x * 1000 + 20_000), [gp.Polynomial(3), cost]
    assert_same(predictions(x.astype(dtype), y, plugins), predictions(x, y, plugins))


@every_cost
def test_redundant_columns_get_zero_and_are_named(kind, cost):
    x, y = sample(kind)
    a, b, c = (x + np.array([0, 500, 0])).T
    wide = np.c_[a, np.full(len(y), 0.1), b, 1.8 * a - 0.3 * b + 32, c, 0 * a]
    result = gradfit.fit(wide, y, plugins=[cost])
    assert not result.theta[[2, 4, 6]].any()
    assert any("x2, x4, x6" in note for note in result.notes)
    assert_same(predictions(wide, y, [cost]), predictions(x, y, [cost]))
