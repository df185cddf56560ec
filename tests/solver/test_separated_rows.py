"""Rows that two absorbed categories separate together, against a linear programme."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.linalg import orth
from scipy.optimize import linprog

import gradfit
import gradfit_plugins as gp
from gradfit.terms import fixed_effects
from gradfit_plugins.solver import separation_check


def separated(dummies, way):
    """The rows that some change of the effects moves their `way`, and no other row at all."""
    rows, width = dummies.shape
    signed, free = sparse.csr_array(dummies * np.where(way, way, 1)[:, None]), way != 0
    found = linprog(
        np.append(np.zeros(width), -np.ones(rows)),
        *(sparse.hstack([-signed, sparse.eye_array(rows)]), np.zeros(rows)),
        *(sparse.hstack([signed[~free], sparse.csr_array(((~free).sum(), rows))]), way[~free]),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return found.x[width:] > 0.5


@pytest.mark.parametrize("sample", [100, 10**6])
@pytest.mark.parametrize("binary", [False, True], ids=["poisson", "logistic"])
def test_they_are_left_out_and_the_rest_agree_with_statsmodels(binary, sample, monkeypatch):
    monkeypatch.setattr(fixed_effects, "SAMPLE_ROWS", sample)
    rng, w = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    f = np.where(rng.random(1000) < 0.04, rng.integers(70, size=1000), w // 3)
    x = rng.normal(size=1000)
    y = rng.poisson(np.exp(0.3 * x - 0.7))
    y, way = (1 * (y > 0), 2 * (y > 0) - 1) if binary else (y, -1 * (y == 0))
    frame = pd.DataFrame({"x": x, "w": w, "f": f, "y": y})
    cost = gp.Logistic() if binary else gp.Poisson()
    result = gradfit.fit(frame, formula="y ~ x | w + f", plugins=[cost], few_rows="allow")

    dummies = pd.get_dummies(frame[["w", "f"]].astype(str)).to_numpy(float)
    kept = ~separated(dummies, way)
    family = sm.families.Binomial() if binary else sm.families.Poisson()
    expected = sm.GLM(y[kept], np.column_stack([x[kept], orth(dummies[kept])]), family).fit(
        tol=1e-12
    )
    assert any("together predict perfectly" in note for note in result.notes)
    assert (result.status, result.rows_used) == ("converged", kept.sum())
    np.testing.assert_allclose(result.theta, expected.params[:1], rtol=1e-7)
    errors = result.summary(errors="model").standard_errors
    np.testing.assert_allclose(errors, expected.bse[:1], rtol=1e-5)


@pytest.mark.parametrize("groups", [2, 40, 1000])
def test_the_advice_on_rows_that_three_categories_separate_works(groups):
    """In a 2 × 2 × 2 table with every two-way effect, two opposite corners can fall together."""
    g, i, j, k = np.indices((groups, 2, 2, 2)).reshape(4, -1).repeat(2, axis=1)
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(g))
    y = np.where((g < 2) & (i == j) & (j == k), 0, 1 + rng.poisson(np.exp(0.3 * x)))
    frame = {"x": x, "y": y, "a": 4 * g + 2 * i + j, "b": 4 * g + 2 * i + k, "c": 4 * g + 2 * j + k}
    for penalties in ([], [gp.Ridge(0.01)]):
        with pytest.raises(gradfit.FitError, match=r"all 8 rows.*Absorb only two categories"):
            gradfit.fit(frame, formula="y ~ x | a + b + c", plugins=[gp.Poisson(), *penalties])
    advised = gradfit.fit(frame, formula="y ~ x + C(c) | a + b", plugins=[gp.Poisson(), *penalties])
    assert advised.status == "converged"


def test_the_linear_programme_of_a_wide_model_takes_the_columns_that_ran_off(monkeypatch):
    # As if inexact steps had left some rows behind, so that θ itself is no unbounded direction.
    monkeypatch.setattr(separation_check, "unbounded_along", lambda *_: None)
    random = np.random.default_rng(0)
    x = sparse.csr_array(random.random((5000, 200)) * (random.random((5000, 200)) < 0.02))
    y = random.poisson(1, 5000)
    a, b = (random.random((2, 5000)) < 0.05) * random.normal(size=(2, 5000))
    total = a + b
    total[np.flatnonzero(y == 0)[:6]] += [0.2, 0.5, 1, 1, 1.5, 2]
    with pytest.raises(gradfit.FitError, match=r"all 6 rows.*'x201', 'x202', 'x203'"):
        gradfit.fit(sparse.hstack([x, np.c_[total, a, b]]), y, plugins=[gp.Poisson()])


def test_one_separated_class_is_named_once_the_others_have_settled():
    random = np.random.default_rng(0)
    y = np.arange(150) % 3
    x = random.normal(size=(150, 2)) + np.c_[12.0 * (y == 0), y == 2]
    with pytest.raises(gradfit.FitError, match="separated by 'x1'") as failure:
        gradfit.fit(x, y, plugins=[gp.Multinomial()])
    assert failure.value.result.iterations < 30
