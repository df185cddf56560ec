"""Costs with kinks, from awkward starts and under weak penalties."""

import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit.numerics import search_line, wide
from gradfit_plugins import Lasso, Quantile, Ridge
from oracles import lowest_pinball_loss


def tied(seed, floor):
    random = np.random.default_rng(seed)
    x = random.normal(size=(300, 3))
    return x, floor + np.maximum(x[:, 0] + random.normal(size=300) - 0.3, 0)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-13, 1e-8])
def test_a_start_within_rounding_of_tied_targets_is_left(gap):
    x, y = tied(0, 5)
    result = gradfit.fit(x, y, plugins=[Quantile()], initial_theta=[5 + gap, 0, 0, 0])
    assert result.cost == pytest.approx(lowest_pinball_loss(x, y, 0.5), rel=1e-10)


@pytest.mark.parametrize("floor", [0, 0.3, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_path_goes_on_from_a_constant_fit(seed, floor):
    x, y = tied(seed, floor)
    penalties = [Lasso(1), Lasso(0.3), Lasso(1e-12)]
    first, _, last = gradfit.fit_path(x, y, plugins=[Quantile()], penalties=penalties)
    assert not first.theta[1:].any()
    assert last.cost == pytest.approx(lowest_pinball_loss(x, y, 0.5), rel=1e-9)


@pytest.mark.parametrize("seed", [0, 4])
def test_a_weak_ridge_beside_many_levels_is_as_low_as_with_a_whole_hessian(seed, monkeypatch):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({f"g{n}": pd.Categorical(random.integers(n, size=400)) for n in (60, 90)})
    data["x"] = random.normal(size=400)
    y, plugins = data.x + random.standard_t(3, 400), [Quantile(), Ridge(1e-5)]
    result = gradfit.fit(data, y, plugins=plugins)
    monkeypatch.setattr(wide, "QUICK_HESSIAN_SIZE", 200)
    assert result.cost <= gradfit.fit(data, y, plugins=plugins).cost * (1 + 1e-9)


@pytest.mark.parametrize("outlier", [1e6, 1e15, 1e100])
def test_the_size_of_an_outlier_changes_nothing(outlier):
    random = np.random.default_rng(0)
    x = random.normal(size=(20_001, 3))
    y = x[:, 0] + random.normal(size=len(x))
    mild, wild = (gradfit.fit(x, [v, *y[1:]], plugins=[Quantile()]) for v in (50.0, outlier))
    np.testing.assert_allclose(wild.theta, mild.theta, atol=1e-9)


def test_a_search_by_slopes_does_not_end_far_up_a_gentle_rise():
    def evaluate(theta):
        slope = np.where(theta < 1, -1.0, 0.01)
        return gradfit.Point(theta, float(slope @ (theta - 1)), slope, slope)

    start = evaluate(np.zeros(1))
    point = search_line(evaluate, start, np.array([1e4]), flatten_to=0.2, cost_error=0.1)
    assert point.theta[0] > 1
    assert point.cost <= start.cost + 0.1


def test_an_offset_that_cancels_a_large_target_is_no_obstacle():
    x, y = tied(0, 0)
    offset = 1e7 * np.random.default_rng(1).normal(size=len(y))
    result = gradfit.fit(x, y + offset, offset=offset, plugins=[Quantile(0.8)])
    assert result.status == "converged"
    assert result.cost == pytest.approx(lowest_pinball_loss(x, y, 0.8), rel=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_an_outlier_that_a_levels_effect_takes_leaves_the_slope(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=100)
    y, data = x + random.normal(size=100), {"x": x, "g": np.arange(100) % 10}
    near, far = (
        gradfit.fit(data, np.append(outlier, y[1:]), plugins=[Quantile(0.95)], categorical="g")
        for outlier in (1e3, 1e10)
    )
    assert far.theta[1] == pytest.approx(near.theta[1], abs=1e-2)
