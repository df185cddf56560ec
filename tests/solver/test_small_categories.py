"""Many small categories, as a survey has, are multiplied together as dense columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gradfit
from gradfit.numerics import is_wide, matrices
from gradfit_plugins import Logistic, SquaredError


@pytest.mark.parametrize(
    ("cost", "family"),
    [(SquaredError(), sm.families.Gaussian()), (Logistic(), sm.families.Binomial())],
)
def test_they_agree_with_statsmodels(cost, family, monkeypatch):
    monkeypatch.setattr(matrices, "FILLED_CELLS", 1)  # so that the rows come in several pieces
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"q{j}": rng.choice(list("abcd"), 2500) for j in range(45)})
    data.insert(3, "year", rng.normal(2000, 5, 2500))
    y, counts = rng.integers(0, 2, 2500), rng.integers(1, 4, 2500)
    result = gradfit.fit(data, y, counts=counts, plugins=[cost])
    x = sm.add_constant(pd.get_dummies(data, prefix_sep="=", drop_first=True, dtype=float))
    x = x[["const", *result.names[1:]]]
    expected = sm.GLM(y, x, family, freq_weights=counts).fit(tol=1e-12)
    assert not is_wide(result.problem)
    np.testing.assert_allclose(result.theta, expected.params, rtol=1e-7)
    np.testing.assert_allclose(result.summary().standard_errors, expected.bse, rtol=1e-6)
