"""Textbook descent against the loop that a tutorial would write."""

import warnings

import numpy as np

import gradfit
import gradfit_plugins as gp
from benchmarks.workloads import Data

NO_PENALTY = np.zeros(0)


def steps_by_gradfit(data: Data, tolerance: float) -> np.ndarray:
    plugins = [gp.GradientDescent(0.001), gp.IterationCap(2000)]
    with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
        result = gradfit.fit(data.x, data.y, plugins=plugins)
    assert result.iterations == 2000
    return result.theta


def steps_by_hand(data: Data, tolerance: float) -> np.ndarray:
    a = np.c_[np.ones(len(data.y)), data.x]
    theta = np.zeros(a.shape[1])
    for _ in range(2000):
        theta = theta - 0.001 * a.T.dot(a.dot(theta) - data.y) / len(a)
    return theta


def quadratic_data() -> Data:
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(100))
    return Data(np.c_[x, x * x], 2 + 3 * x + 4 * x * x + rng.random(100), NO_PENALTY)


def quadratic_by_gradfit(data: Data, tolerance: float) -> np.ndarray:
    plugins = [gp.Polynomial(2), gp.GradientDescent(0.1), gp.GradientThreshold(1e-5)]
    return gradfit.fit(data.x[:, 0], data.y, initial_theta=[1, 1, 1], plugins=plugins).theta


def quadratic_by_hand(data: Data, tolerance: float) -> np.ndarray:
    a, theta, costs = np.c_[np.ones(len(data.y)), data.x], np.ones(3), []
    while True:
        residual = a @ theta - data.y
        costs.append(residual @ residual / (2 * len(a)))
        gradient = a.T @ residual / len(a)
        if np.abs(gradient).max() <= 1e-5:
            return theta
        theta = theta - 0.1 * gradient
