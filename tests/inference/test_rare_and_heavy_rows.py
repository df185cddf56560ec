"""Answers on more rows than are sampled, where a few rows matter far more than the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit.inference import kernel
from gradfit_plugins import Quantile


@pytest.mark.parametrize("seed", range(4))
def test_a_weighted_medians_errors_are_those_of_all_rows(seed, monkeypatch):
    x, noise, size = np.random.default_rng(seed).normal(size=(3, 20_000))
    weight = np.exp(2.5 * size)
    result = gradfit.fit(x, x + noise / weight**0.5, sample_weight=weight, plugins=[Quantile()])
    expected = result.summary().standard_errors
    monkeypatch.setattr(kernel, "BANDWIDTH_ROWS", 4000)
    assert_allclose(result.summary().standard_errors, expected, rtol=0.1)


def test_a_curve_spans_a_few_rows_with_most_of_the_counts():
    x, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    counts = np.ones(50_000)
    x[:5], counts[:5] = [20, 25, 30, 35, 40], 30_000
    (curve,) = gradfit.fit(x, x + noise, counts=counts).effect_curves().values()
    assert curve.names[-1] == 40


@pytest.mark.parametrize("at", [1, 777, 30_001])
def test_an_error_that_rests_on_one_row_is_noted(at):
    x, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    x[at] = 350
    assert "rest on fewer" in " ".join(gradfit.fit(x, x + noise).summary(errors="sandwich").notes)


def test_a_jump_in_a_rare_group_is_found():
    age, noise = np.random.default_rng(0).normal(60, 9, (2, 5000))
    data = pd.DataFrame({"age": age, "vet": 1 * (np.arange(5000) < 12)})
    data["y"] = noise + 99 * data.vet * (age > 60)
    margins = gradfit.fit(data, formula="y ~ age + vet + I(age>60):vet").margins()
    assert margins.names == ["vet"]


def test_a_tiny_fold_counts_by_its_weight_in_the_standard_error():
    x, noise = np.random.default_rng(0).normal(size=(2, 1004))
    cluster = np.arange(1004) // 250
    y, losses = x / 2 + noise + 2 * (cluster == 4), []
    for held in cluster == np.arange(5)[:, None]:
        line = np.polyfit(x[~held], y[~held], 1)
        losses.append(np.mean((y[held] - np.polyval(line, x[held])) ** 2) / 2)
    variance = np.cov(losses, aweights=np.bincount(cluster), ddof=0)
    found = gradfit.cross_validate(x, y, cluster=cluster, folds=5).best
    assert found.loss_error == pytest.approx(np.sqrt(variance / 4))


def test_a_curve_reaches_the_greatest_value_of_a_column_that_is_mostly_zero():
    x, noise = np.zeros(100_000), np.random.default_rng(0).normal(size=100_000)
    x[1:41] = np.arange(1, 41)
    (curve,) = gradfit.fit(x, x + noise).effect_curves().values()
    assert curve.names[-1] == 40


def test_a_medians_intervals_cover_under_very_unequal_weights():
    covered = []
    for seed in range(60):
        x, noise, size = np.random.default_rng(seed).normal(size=(3, 2000))
        result = gradfit.fit(x, x + noise, sample_weight=np.exp(2.8 * size), plugins=[Quantile()])
        if (errors := result.summary().standard_errors) is not None:
            covered.extend(abs(result.theta - [0, 1]) < 1.96 * errors)
    assert len(covered) > 100
    assert np.mean(covered) > 0.88
