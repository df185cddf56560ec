"""Bounds, the group lasso and Firth's penalty, against their optimality conditions and scipy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.special import expit, logit

import gradfit
from gradfit_plugins import (
    Backtracking,
    Bounds,
    Firth,
    GradientDescent,
    GroupLasso,
    Lasso,
    Logistic,
    Newton,
    Poisson,
    Ridge,
    Splines,
    SquaredError,
)

NUMBERS = list("abcde")
TERMS = [[0], [1], [2], [3], [4], [5, 6, 7], [8, 9]]


def awkward(seed, logistic):
    """Correlated columns in very different units, two categories, and the same as one array."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(200, 1)) + 10 ** random.uniform(-2, 0) * random.normal(size=(200, 5))
    g, h = random.integers(4, size=200), random.integers(3, size=200)
    z = x @ random.normal(size=5) / 2 + (g == 1)
    y = 1.0 * (random.random(200) < expit(z)) if logistic else z + random.normal(size=200)
    x = (x + random.choice([0, 30], 5)) * 10 ** random.uniform(-6, 6, 5)
    frame = pd.DataFrame(x, columns=NUMBERS).assign(g=g.astype(str), h=h.astype(str), y=y)
    return frame, np.column_stack([x, np.eye(4)[g, 1:], np.eye(3)[h, 1:]]), y


def fit(frame, *plugins, **options):
    result = gradfit.fit(frame, "y", categorical=["g", "h"], plugins=plugins, **options)
    assert result.status == "converged"
    return result


def ending(*data, **options):
    try:
        return gradfit.fit(*data, **options)
    except gradfit.FitError as error:
        return error.result


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(("ridge", "lasso"), [(0, 0), (0.01, 0), (0.001, 0.01)])
@pytest.mark.parametrize("kind", ["bounds", "groups"])
def test_optimality_conditions(kind, ridge, lasso, logistic, seed):
    frame, x, y = awkward(seed, logistic)
    spread, strength = x.std(axis=0), 0.1 / 2**seed
    lower, upper = np.full(10, -np.inf), np.full(10, np.inf)
    penalty = GroupLasso(strength)
    if kind == "bounds":
        lower[:3], upper[2:5], upper[5:8] = [0, 0.1, -0.2] / spread[:3], 0.3 / spread[2:5], 0.4
        named = dict(zip("cdeg", upper[2:6], strict=True))
        penalty = Bounds(dict(zip("abc", lower[:3], strict=True)), named)
    cost = Logistic() if logistic else SquaredError()
    theta = fit(frame, cost, penalty, Ridge(ridge), Lasso(lasso)).theta
    z, slopes = theta[0] + x @ theta[1:], theta[1:]
    miss, scaled = (expit(z) if logistic else z) - y, slopes * spread
    gradient = (x - x.mean(axis=0)).T @ miss / len(y) / spread + ridge * scaled
    # The smallest that the lasso can make each entry of the gradient.
    left = gradient + np.where(slopes, lasso * np.sign(slopes), -gradient.clip(-lasso, lasso))
    assert abs(miss.mean()) < 1e-8
    assert ((lower <= slopes) & (slopes <= upper)).all()
    if kind == "bounds":
        assert (left[slopes > lower] < 1e-8).all()
        assert (left[slopes < upper] > -1e-8).all()
    for term in TERMS if kind == "groups" else []:
        hold, length = strength * np.sqrt(len(term)), np.linalg.norm(scaled[term])
        if length:
            assert_allclose(left[term], -hold * scaled[term] / length, atol=1e-8)
        else:
            assert np.linalg.norm(left[term]) <= hold + 1e-8


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("lower", "upper"), [(0, None), (None, -0.1), (-0.3, 0.3)])
def test_bounds_against_scipy(seed, lower, upper):
    random = np.random.default_rng(seed)
    x = random.normal(size=(80, 1)) + 0.1 * random.normal(size=(80, 25))
    y = x @ random.normal(size=25) + random.normal(size=80)
    limits = -np.inf if lower is None else lower, np.inf if upper is None else upper
    expected = lsq_linear(x - x.mean(axis=0), y - y.mean(), limits, "bvls", tol=1e-14).x
    result = gradfit.fit(x, y, plugins=[Bounds(lower, upper)])
    assert result.status == "converged"
    assert_allclose(result.theta[1:], expected, atol=1e-8)


@pytest.mark.parametrize("rule", [GradientDescent(0.5), Backtracking(), Newton()], ids=str)
@pytest.mark.parametrize("penalty", [Bounds(0.1, 0.5), GroupLasso(0.2)], ids=str)
def test_other_rules_agree(rule, penalty):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 3))
    y = x @ [1, -1, 0] + random.normal(size=100)
    result = gradfit.fit(x, y, plugins=[penalty, rule])
    assert result.status == "converged"
    assert_allclose(result.theta, gradfit.fit(x, y, plugins=[penalty]).theta, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("whole", [True, False], ids=["complete", "partial"])
def test_a_bound_gives_separated_data_an_optimum_only_on_its_own_side(seed, whole):
    random = np.random.default_rng(seed)
    x = random.normal(size=(60, 4))
    y = random.random(60) < expit(x[:, 1] - x[:, 2])
    x[:, 0] = y + random.random(60) * 0.9 if whole else y * (np.arange(60) % 3 == 0)
    open_side = ending(x, y, plugins=[Bounds(lower=0)])
    assert open_side.status == "unbounded"
    assert open_side.names[1] in open_side.message
    closed = gradfit.fit(x, y, plugins=[Bounds(upper={open_side.names[1]: 2})])
    assert closed.status == "converged"
    assert closed.theta[1] == 2


def test_a_spline_leaves_whole():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (300, 2))
    y = np.sin(2 * x[:, 0]) + 0.3 * random.normal(size=300)
    slopes = gradfit.fit(x, y, plugins=[Splines(), GroupLasso(0.05)]).theta[1:]
    useful, idle = np.split(slopes, 2)
    assert useful.all()
    assert not idle.any()


@pytest.mark.parametrize(
    "penalty",
    [Ridge(1e14, columns="g"), *(kind(9, columns=["g"]) for kind in (Lasso, GroupLasso))],
    ids=str,
)
def test_columns_keeps_a_penalty_from_the_rest(penalty):
    frame, x, y = awkward(0, False)
    others = np.delete(np.arange(10), TERMS[5])
    expected = np.linalg.lstsq(((x - x.mean(axis=0)) / x.std(axis=0))[:, others], y)[0]
    assert_allclose((fit(frame, penalty).theta[1:] * x.std(axis=0))[others], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bounds(), "needs lower, upper or both"),
        (lambda: Bounds("0"), "finite number"),
        (lambda: Bounds(1, {"b": 0}), "lower bound of 'b', 1, is above"),
        (lambda: Bounds({"intercept": 0}), "'intercept' is not among"),
        (lambda: Ridge(1, columns=["gg"]), "no column 'gg'"),
        (Firth, "logistic and Poisson fits, not SquaredError"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(gradfit.InputError, match=message):
        fit(awkward(0, False)[0], make())


# With a coefficient for each group, Firth's penalty adds a half to each count.
GROUPS = pd.DataFrame({"g": list("abc"), "y": [0, 3, 7], "n": [5, 9, 7]})


@pytest.mark.parametrize("rule", [[], [Newton()], [GradientDescent(2.0)]], ids=str)
def test_firth_adds_half_a_success_and_half_a_failure(rule):
    result = gradfit.fit(GROUPS, formula="y ~ g", trials="n", plugins=[Firth(), *rule])
    expected = logit((GROUPS.y + 0.5) / (GROUPS.n + 1)).to_numpy()
    assert result.status == "converged"
    assert_allclose(result.theta, [expected[0], *expected[1:] - expected[0]], rtol=1e-4)


def test_firth_adds_half_a_count():
    result = gradfit.fit(GROUPS, formula="y ~ g", exposure="n", plugins=[Poisson(), Firth()])
    assert_allclose(result.predict(GROUPS), GROUPS.y + 0.5, rtol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_firth_solves_the_modified_score_whatever_the_units_and_repeats(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(20 + 40 * seed, 3))
    y = x[:, 0] + x[:, 1] > 0
    given = np.column_stack([(x + 1e3) * [1e-6, 1, 1e6], x[:, 1]])
    result = gradfit.fit(given, y, plugins=[Firth()])
    assert result.status == "converged"
    assert result.theta[-1] == 0
    chance, ones = result.predict_proba(given)[:, 1], np.column_stack([np.ones(len(y)), x])
    leverage = (np.linalg.qr(ones * np.sqrt(chance * (1 - chance))[:, None])[0] ** 2).sum(axis=1)
    assert_allclose(ones.T @ (y - chance + leverage * (0.5 - chance)), 0, atol=1e-7)


def test_firth_refuses_a_wide_model():
    frame = pd.DataFrame({"g": np.arange(6000) % 2000, "y": np.arange(6000) % 7 == 0})
    with pytest.raises(gradfit.InputError, match="2,000 coefficients"):
        gradfit.fit(frame, "y", categorical=["g"], plugins=[Firth()])


@pytest.mark.parametrize("step", [0.0, 1e-310, 1e-200, 1e-120])
def test_a_vanishing_step_leaves_a_group_where_it_is(step):
    theta, features = np.array([0.4, -0.3, 0.0]), [gradfit.Feature(n, term="t") for n in "abc"]
    moved = GroupLasso(0.1).proximal_step(theta, np.full(3, step), np.ones(3), features)
    np.testing.assert_allclose(moved, theta, 1e-13)


def test_firth_takes_a_few_hundred_levels():
    level = np.arange(1200) % 200
    frame = pd.DataFrame({"g": level, "y": np.arange(1200) % 7 < level % 3})
    result = gradfit.fit(frame, "y", categorical=["g"], plugins=[Firth()])
    # With a coefficient for each level, it adds half a success and half a failure to each.
    expected = (np.bincount(level, frame.y) + 0.5) / 7
    assert_allclose(result.predict_proba(frame[:200])[:, 1], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", [1, 8])
def test_firth_beside_a_timestamp_has_its_errors(seed):
    rng = np.random.default_rng(seed)
    time, x = rng.integers(0, 86400, 200), rng.normal(size=200)
    y = x + rng.logistic(size=200) > 0
    near, far = (
        gradfit.fit(np.column_stack([time + shift, x]), y, plugins=[Firth()]).summary()
        for shift in (0, 1.7e9)
    )
    assert_allclose(far.standard_errors[1:], near.standard_errors[1:], rtol=1e-6)
