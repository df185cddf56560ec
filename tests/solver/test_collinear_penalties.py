"""Penalised fits of nearly collinear columns, against the same model in tame ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import gradfit
import gradfit_plugins as gp

PENALTIES = {
    "bounds": gp.Bounds(upper={"x": 0.25}),
    "lasso": gp.Lasso(0.02, columns=["x"]),
    "group": gp.GroupLasso(0.02, columns=["x"]),
    "ridge": gp.Ridge(0.05, columns=["x"]),
}


def frames(kind, levels, rows=1500):
    """Two tables whose columns span the same space, and the formula for either."""
    rng = np.random.default_rng(5)
    u, x, group = rng.uniform(-1, 1, rows), rng.normal(size=rows), np.arange(rows) % levels
    z = x / 2 + u**3 + u * rng.normal(size=levels)[group] / 3
    shared = {"x": x + u, "g": [f"g{level}" for level in group]}
    shared |= {
        "y": z + rng.normal(size=rows) / 3,
        "n": rng.poisson(np.exp(z + 1) * rng.gamma(2, 0.5, rows)),
    }
    step, start = np.round(5 * u), np.round(rng.uniform(0, 3e7, rows))
    wild, tame, terms = {
        "cubic": ([(2015 + step) ** k for k in (1, 2, 3)], [step**k for k in (1, 2, 3)], "a+b+c+g"),
        "ends": ([1.7e9 + start, 1.7e9 + start + step], [start, step], "a+b+g"),
        "slopes": ([1.7e9 + 100 * step], [step], "a*g"),
    }[kind]
    tables = [pd.DataFrame(shared | dict(zip("abc", own, strict=False))) for own in (wild, tame)]
    return *tables, f"x+{terms}"


def by_partialling(tame, terms, name):
    """Least squares with a penalty on x alone is a problem in one number."""
    dummies = pd.get_dummies(tame["g"]).to_numpy(float)
    numbers = tame.filter(["a", "b", "c"]).to_numpy()
    others = np.c_[dummies, dummies * numbers if "*" in terms else numbers / numbers.std(axis=0)]
    both = tame[["x", "y"]].to_numpy()
    x, y = (both - others @ np.linalg.lstsq(others, both)[0]).T
    square, product, spread = np.mean(x * x), np.mean(x * y), tame["x"].std(ddof=0)
    lasso, ridge = 0.02 * (name in ("lasso", "group")), 0.05 * (name == "ridge")
    slope = (product - lasso * spread) / (square + ridge * spread**2)
    slope = min(slope, 0.25) if name == "bounds" else slope
    penalty = lasso * slope * spread + ridge * (slope * spread) ** 2 / 2
    return slope, np.mean((y - slope * x) ** 2) / 2 + penalty


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(
    ("kind", "levels"), [("cubic", 3), ("ends", 3), ("slopes", 3), ("slopes", 70)]
)
def test_least_squares(kind, levels, name):
    wild, tame, terms = frames(kind, levels)
    result = gradfit.fit(wild, formula=f"y~{terms}", plugins=[PENALTIES[name]])
    assert result.status == "converged"
    assert (result.theta[1], result.cost) == pytest.approx(by_partialling(tame, terms, name), 1e-7)


def test_a_wide_ridge_keeps_powers_that_it_does_not_penalise():
    wild, tame, terms = frames("cubic", 150)
    result = gradfit.fit(wild, formula=f"y~{terms}", plugins=[PENALTIES["ridge"]])
    expected = by_partialling(tame, terms, "ridge")
    assert (result.theta[1], result.cost) == pytest.approx(expected, 1e-7)


@pytest.mark.parametrize("name", ["bounds", "lasso"])
@pytest.mark.parametrize("cost", [gp.Poisson(), gp.NegativeBinomial(), gp.Quantile(0.5)])
def test_other_costs(cost, name):
    *tables, terms = frames("cubic", 3, rows=300)
    formula = f"{'y' if isinstance(cost, gp.Quantile) else 'n'}~{terms}"
    wild, tame = (gradfit.fit(t, formula=formula, plugins=[cost, PENALTIES[name]]) for t in tables)
    assert wild.status == "converged"
    assert wild.cost == pytest.approx(tame.cost, 1e-7)


def test_bounds_on_the_collinear_columns_themselves():
    _, tame, _ = frames("ends", 3)
    x = np.c_[-tame["a"], tame["a"] + tame["b"], -tame["x"]]
    result = gradfit.fit(x, tame["y"], plugins=[gp.Bounds(lower=0)])
    # Least squares without the last column is the optimum if it meets these conditions.
    free = np.c_[np.ones(len(x)), tame["a"] / 1e7, tame["b"]]
    _, start, length = coefficients = np.linalg.lstsq(free, tame["y"])[0]
    miss, theta = free @ coefficients - tame["y"], [length - start / 1e7, length, 0]
    assert min(*theta[:2], miss @ x[:, 2]) > 0
    assert result.theta[1:] == pytest.approx(theta, 1e-6)
    assert result.cost == pytest.approx(np.mean(miss**2) / 2, 1e-7)


def test_a_fit_that_cannot_be_whitened_does_not_claim_its_optimum():
    wild, _, terms = frames("ends", 3, rows=300)
    wild["class"] = pd.qcut(wild["y"], 3, labels=list("pqr")).astype(str)
    with pytest.warns(gradfit.ConvergenceWarning, match="too nearly collinear"):
        result = gradfit.fit(wild, formula=f"`class`~{terms}", plugins=[PENALTIES["lasso"]])
    assert result.status == "stopped"


@pytest.mark.parametrize("penalty", [gp.Lasso, gp.GroupLasso])
def test_a_median_beside_a_redundant_column_matches_a_linear_programme(penalty):
    rng, rows = np.random.default_rng(1), 40
    start, (length, c, e) = np.round(rng.uniform(0, 3e7, rows)), rng.integers(0, 6, (3, rows))
    y = length + c / 2 + rng.normal(size=rows)
    x = pd.DataFrame({"a": 1.7e9 + start, "b": 1.7e9 + start + length, "c": c, "d": c + e, "e": e})
    result = gradfit.fit(x, y, plugins=[gp.Quantile(0.5), penalty(0.02, columns=["c", "d"])])
    tame = np.c_[np.ones(rows), start / 3e7, length, c, c + e, e]
    factors, slack = 0.02 * tame.std(axis=0) * [0, 0, 0, 1, 1, 0], np.eye(rows)
    costs = np.r_[factors, factors, np.full(2 * rows, 0.5 / rows)]
    assert result.status == "converged"
    right = linprog(costs, A_eq=np.c_[tame, -tame, slack, -slack], b_eq=y).fun
    assert result.cost == pytest.approx(right, 1e-6)


def test_correlated_columns_do_not_slow_a_likelihood_to_a_stop():
    rng = np.random.default_rng(3)
    x, base, gap = rng.normal(size=(3, 500))
    y = np.digitize(x / 2 + gap + rng.logistic(size=500), [-1, 1])
    plugins = [gp.Ordinal(), PENALTIES["lasso"]]
    wild, tame = (
        gradfit.fit({"x": x, "a": base, "b": b}, y, plugins=plugins)
        for b in (base + gap / 1e3, gap)
    )
    assert (wild.status, wild.cost) == ("converged", pytest.approx(tame.cost, 1e-10))


def test_terms_that_cancel_an_offset_are_not_taken_for_collinear():
    x = np.random.default_rng(0).normal(size=(30, 60))
    result = gradfit.fit(x, x[:, 1], offset=-1e5 * x[:, 0], plugins=[gp.Lasso(0.1)])
    assert result.status == "converged"


def test_a_median_of_mostly_zeros_is_not_taken_to_have_gone_astray():
    for seed in range(10, 30):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(300, 4)), rng.exponential(100, 300) * (rng.random(300) < 0.3)
        assert gradfit.fit(x, y, plugins=[gp.Quantile(0.5), gp.Lasso(0.01)]).status == "converged"
