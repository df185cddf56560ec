import itertools

import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from oracles import run, sample, with_ones

X, Y = sample()


def test_the_threshold_stops_at_the_first_gradient_within_it_on_both_sides():
    result = run(X, Y + 5, gp.GradientDescent(0.1), gp.GradientThreshold(1e-4))
    a = with_ones(X)
    largest = np.abs((result.history.theta @ a.T - Y - 5) @ a / len(Y)).max(axis=1)
    assert largest[-1] <= 1e-4 < largest[:-1].min()


def test_a_plateau_is_relative_to_the_cost():
    plugins = gp.GradientDescent(0.1), gp.CostPlateau(1e-8, patience=5)
    result = run(X, Y, *plugins)
    cost = result.history.cost
    assert cost[-6] - cost[-1] <= 1e-8 * cost[-1] < cost[-7] - cost[-2]
    assert run(X, Y * 1e-9, *plugins).iterations == result.iterations


def test_the_time_limit_stops_without_a_warning(monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)
    result = gradfit.fit(X, Y, plugins=[gp.GradientDescent(1e-3), gp.TimeLimit(20)])
    assert (result.status, result.iterations) == ("stopped", 19)


@pytest.mark.parametrize("cap", [60, 10_000])
def test_early_stopping_trains_on_the_other_rows_and_keeps_the_best_theta(cap):
    x, y = sample(rows=60, columns=30)
    stop, rule = gp.EarlyStopping(fraction=0.3, patience=100), gp.GradientDescent(0.1)
    held = stop.hold_out(np.arange(60))
    assert 16 <= held.sum() <= 20
    result = gradfit.fit(x, y, plugins=[gp.Standardize(), rule, stop, gp.IterationCap(cap)])
    alone = run(x[~held], y[~held], gp.Standardize(), rule, gp.IterationCap(result.iterations))
    scaled = with_ones((x[held] - x[~held].mean(axis=0)) / x[~held].std(axis=0))
    best = ((alone.history.theta @ scaled.T - y[held]) ** 2).sum(axis=1).argmin()
    assert result.iterations == min(cap, best + 100) > best
    np.testing.assert_allclose(result.theta, alone.history.theta[best], atol=1e-12)
