"""Sparse matrices with full columns, bounds on many columns, and lassos on many classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

import gradfit
from gradfit.numerics import loss_hessian
from gradfit_plugins import Bounds, GroupLasso, Lasso, Multinomial, Ridge


def words(rows, columns, each=10):
    """As in text, a few columns are common and most are rare."""
    random = np.random.default_rng(0)
    at = np.arange(rows).repeat(each), (columns ** random.random(rows * each)).astype(int) - 1
    return sparse.csr_array((random.random(rows * each), at), (rows, columns)), random


@pytest.mark.parametrize(("columns", "penalty"), [(700, Ridge(0.1)), (5, Lasso(1000))])
def test_a_sparse_column_of_ones_is_redundant(columns, penalty):
    x, random = words(300, columns)
    y = 3 + random.normal(size=300)
    with_ones = gradfit.fit(sparse.hstack([x, np.ones((300, 1))]), y, plugins=[penalty])
    assert with_ones.status == "converged"
    without = gradfit.fit(x.toarray(), y, plugins=[penalty])
    assert_allclose(with_ones.theta, [*without.theta, 0], atol=1e-8)


def test_a_timestamp_that_is_missing_only_from_weightless_rows_is_penalised():
    x, random = words(1000, 20)
    x, live, time = x.toarray(), random.random(1000) < 0.4, random.normal(size=1000)
    x[:, 0], y = live * (1.7e9 + 300 * time), time + random.normal(size=1000)
    result = gradfit.fit(sparse.csr_array(x), y, sample_weight=live * 1.0, plugins=[Ridge(1)])
    assert_allclose(result.theta, gradfit.fit(x[live], y[live], plugins=[Ridge(1)]).theta, 1e-6)


def test_bounds_with_a_ridge_on_many_sparse_columns():
    x, random = words(700, 900)
    y = x @ random.normal(size=900) + random.normal(size=700)
    result = gradfit.fit(x, y, plugins=[Ridge(1 / 700, False), Bounds(0)], fit_intercept=False)
    rows, targets = np.vstack([x.toarray(), np.eye(900)]), np.append(y, np.zeros(900))
    expected = optimize.lsq_linear(rows, targets, (0, np.inf), "bvls", tol=1e-14).x
    assert result.status == "converged"
    assert_allclose(result.theta, expected, atol=1e-7)


def test_a_lasso_on_more_classes_than_a_sample_shows_converges():
    x, random = words(1500, 150)
    y = np.append(random.integers(0, 25, 1490), np.arange(25, 35))
    result = gradfit.fit(x, y, plugins=[Multinomial(), Lasso(0.002, False)])
    assert result.status == "converged"
    intercepts, slopes = result.theta[0], result.theta[1:]
    gradient = x.T @ (special.softmax(x @ slopes + intercepts, 1) - np.eye(35)[y]) / 1500
    assert np.abs(gradient).max() <= 0.002 * (1 + 1e-8)
    assert_allclose(gradient[slopes != 0], -0.002 * np.sign(slopes[slopes != 0]), 1e-7)


@pytest.mark.parametrize("columns", [3, 12])
def test_the_hessian_of_many_classes_is_the_textbooks(columns):
    random = np.random.default_rng(0)
    x, theta = random.normal(size=(60, columns)), random.normal(size=(columns + 1, 4))
    problem = gradfit.fit(x, np.arange(60) % 4, plugins=[Multinomial(), Ridge(1)]).problem
    x = np.column_stack([np.ones(60), x])
    chances = special.softmax(x @ theta, 1)
    each = (
        np.kron(np.outer(a, a), np.diag(p) - np.outer(p, p))
        for a, p in zip(x, chances, strict=True)
    )
    assert_allclose(loss_hessian(problem, theta, 1.0), sum(each) / 60, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_group_lasso_on_more_columns_than_rows_meets_its_optimality_conditions(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 400))
    y = (x[:, :classes] + random.gumbel(size=(80, classes))).argmax(axis=1)
    result = gradfit.fit(x, y, plugins=[Multinomial(), GroupLasso(0.05, False)])
    assert result.status == "converged"
    slopes, limit = result.theta[1:], 0.05 * np.sqrt(classes)
    gradient = x.T @ (special.softmax(x @ slopes + result.theta[0], 1) - np.eye(classes)[y]) / 80
    used = slopes.any(axis=1)
    assert 3 < used.sum() < 80
    assert np.linalg.norm(gradient[~used], axis=1).max() <= limit
    directions = slopes[used] / np.linalg.norm(slopes[used], axis=1, keepdims=True)
    assert_allclose(gradient[used], -limit * directions, atol=1e-9)
