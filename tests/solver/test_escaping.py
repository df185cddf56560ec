"""Which rows' losses fall for ever, for costs whose tails are known."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

from gradfit import Block, Cost, Plugin
from gradfit.numerics import Dense, escape_directions
from oracles import own_cost

# Each slope as a function of the margin m, which is z signed by the class, and whether it escapes.
OF_MARGINS = {
    "logistic": (lambda m: -expit(-m), True),
    "logistic that rounds to 0": (lambda m: expit(m) - 1, True),
    "exponential": (lambda m: -np.exp(-m), True),
    "normal tail": (lambda m: -ndtr(-m), True),
    "hinge": (lambda m: -1.0 * (m < 1), False),
    "squared hinge": (lambda m: -np.maximum(1 - m, 0), False),
    "cubed hinge": (lambda m: -(np.maximum(1 - m, 0) ** 2), False),
    "squared error": (lambda m: m - 1, False),
    "Cauchy": (lambda m: (m - 1) / (1 + (m - 1) ** 2), False),
    "Welsch": (lambda m: (m - 1) * np.exp(-((m - 1) ** 2)), False),
}


@pytest.mark.parametrize("unit", [1e-3, 1, 7, 25, 1e4, 1e12])
@pytest.mark.parametrize("name", OF_MARGINS)
def test_escapes_do_not_depend_on_the_unit_of_z(name, unit):
    slope, escapes = OF_MARGINS[name]
    cost = Cost(Plugin(own_cost(lambda z, y: (0 * z, y * slope(y * z / unit)))))
    y = np.array([1.0, -1.0, 1.0])
    block = Block(Dense(np.empty((3, 0))), y, None, None, range(3))
    assert escape_directions(cost, block).tolist() == (y * escapes).tolist()


# Each slope as a function of z and the target, and the way in which all targets above 0 escape.
OF_TARGETS = {
    "censored log-logistic": (lambda z, y: expit(z - np.log(y)) - 1, 1),
    "censored exponential": (lambda z, y: -y * np.exp(-z), 1),
    "censored normal": (lambda z, y: ndtr(z - y), -1),
    "least squares on a log link": (lambda z, y: (np.exp(z) - y) * np.exp(z), 0),
    "counts that overflow": (lambda z, y: (y + 1) * np.exp(z) / (1 + np.exp(z)) - y, 0),
    "Poisson": (lambda z, y: np.exp(z) - y, 0),
}


@pytest.mark.parametrize("name", list(OF_TARGETS))
def test_escapes_do_not_depend_on_the_size_of_the_target(name):
    slope, way = OF_TARGETS[name]
    cost = Cost(Plugin(own_cost(lambda z, y: (0 * z, slope(z, y)))))
    y = np.concatenate([np.logspace(-12, 12, 49), np.arange(1.0, 800)])
    block = Block(Dense(np.empty((len(y), 0))), y, None, None, range(len(y)))
    assert y[escape_directions(cost, block) != way].tolist() == []
