"""Many small categories, as a survey has, are multiplied together as dense columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gradfit
from gradfit.numerics import is_wide, matrices
from gradfit_plugins import Logistic, Quantile, SquaredError
from oracles import lowest_pinball_loss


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


@pytest.mark.parametrize(("seed", "quantile"), [(0, 0.5), (1, 0.9), (2, 0.25)])
def test_a_quantile_with_several_categories_reaches_the_linear_programme(seed, quantile):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(1500, 3))).add_prefix("x")
    y = data.x0.to_numpy() + rng.normal(size=1500)
    for levels in (5, 10, 30, 50, 100):
        data[f"g{levels}"] = pd.Categorical(codes := rng.integers(levels, size=1500))
        y += rng.normal(size=levels)[codes]
    lowest = lowest_pinball_loss(pd.get_dummies(data, drop_first=True).astype(float), y, quantile)
    result = gradfit.fit(data, y, plugins=[Quantile(quantile)])
    assert result.cost == pytest.approx(lowest, rel=1e-11)
