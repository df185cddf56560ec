"""Right answers from outside gradfit, and shorthands that several test files use."""

import warnings

import mpmath
import numpy as np
import statsmodels.api as sm
from scipy.optimize import linprog

import gradfit


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def exact_least_squares(x, y, degree=1):
    """The least-squares θ of these very doubles, and its fitted values, at 120 digits."""
    with mpmath.workdps(120):
        rows = np.reshape(x, (len(y), -1)).tolist()
        a = mpmath.matrix(
            [[1, *(mpmath.mpf(v) ** k for k in range(1, degree + 1) for v in row)] for row in rows]
        )
        theta = mpmath.lu_solve(a.T * a, a.T * mpmath.matrix(np.asarray(y).tolist()))
        return np.array([float(v) for v in theta]), np.array([float(v) for v in a * theta])


def glm(x, y, family, **options):
    return sm.GLM(y, with_ones(x), family=family, **options).fit(tol=1e-14, maxiter=300).params


def lowest_pinball_loss(x, y, quantile, weight=None):
    """From the dual linear programme."""
    weight = np.ones(len(y)) if weight is None else weight
    a, bounds = with_ones(x), np.outer(weight, [quantile - 1, quantile])
    return -linprog(-y, A_eq=a.T, b_eq=np.zeros(a.shape[1]), bounds=bounds).fun / weight.sum()


def run(x, y, *plugins, **options):
    """The result, whatever its status."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
        try:
            return gradfit.fit(x, y, plugins=plugins, **options)
        except gradfit.FitError as error:
            return error.result


def read_numbers(path):
    """The inputs and the last column of a clean file, parsed by Python itself."""
    table = np.loadtxt(path, delimiter=",", skiprows=int(path.suffix == ".csv"), ndmin=2)
    return table[:, :-1], table[:, -1]


def own_cost(function):
    """A user's cost: `pointwise_cost` and nothing else."""

    class Own:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return function(z, y)

    return Own()


def sample(kind="number", rows=200, columns=3, seed=0):
    """Standard normal inputs and a target of the given kind."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    z = 0.3 + x @ rng.normal(size=columns) / np.sqrt(columns)
    target = {
        "number": lambda: z + rng.standard_t(4, rows),
        "binary": lambda: (z + rng.logistic(size=rows) > 0) * 1.0,
        "count": lambda: rng.poisson(np.exp(z)) * 1.0,
        "amount": lambda: rng.gamma(3, np.exp(z)),
        "classes": lambda: np.digitize(z + rng.logistic(size=rows), [-0.5, 1]),
    }
    return x, target[kind]()


class SumsToOne:
    @gradfit.hookimpl
    def penalty_value(self, theta):
        return 0.0 if abs(theta.sum() - 1) < 1e-9 else np.inf

    @gradfit.hookimpl
    def proximal_step(self, theta, step):
        return theta - step * (theta.sum() - 1) / step.sum()
