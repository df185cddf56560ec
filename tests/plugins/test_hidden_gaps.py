"""Fits that stop far from the optimum, in data that could make the gap look small."""

import re

import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from gradfit import ConvergenceWarning

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = 1 + X @ [2, -1] + RANDOM.normal(size=200)
OFFSET, FIRST = 1000 * RANDOM.normal(size=200), np.arange(200) == 0
MOST = np.arange(200) % 3 > 0


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (X, Y + OFFSET, {"offset": OFFSET}),
        (X + 1e8 * FIRST[:, None], Y, {"sample_weight": np.where(FIRST, 1e-22, 1)}),
        (X + 1e8 * MOST[:, None], Y, {"sample_weight": np.where(MOST, 1e-22, 1)}),
    ],
)
def test_an_offset_or_a_light_row_does_not_widen_the_spread(x, y, options):
    with pytest.warns(ConvergenceWarning, match=r"off by 8\d\.\d%"):
        gradfit.fit(x, y, plugins=[gp.GradientDescent(0.01), gp.CosineDecay(50)], **options)


@pytest.mark.parametrize("outlier", [1e12, 1e100])
def test_an_outliers_loss_does_not_hide_a_higher_cost(outlier):
    plugins = [gp.Quantile(), gp.GradientDescent(0.01), gp.CostPlateau()]
    with pytest.warns(ConvergenceWarning, match="short of the optimum"):
        assert gradfit.fit(X, np.where(FIRST, outlier, Y), plugins=plugins).status == "stopped"


def test_the_rate_advised_with_standardize_allows_for_a_ridge():
    plugins = [gp.GradientDescent(0.1), gp.Ridge(10), gp.IterationCap(200)]
    with pytest.warns(ConvergenceWarning):
        message = gradfit.fit(X / 1000, Y, plugins=plugins).message
    rate = float(re.search(r"Standardize\(\) with a learning rate of ([\d.]*\d)", message)[1])
    plugins = [gp.Standardize(), gp.GradientDescent(rate), gp.Ridge(10)]
    assert gradfit.fit(X / 1000, Y, plugins=plugins).status == "converged"
