"""The data of each race, and its optimum, computed without gradfit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Data(NamedTuple):
    """`strengths` are those of a lasso, if there is one."""

    x: np.ndarray
    y: np.ndarray
    strengths: np.ndarray


def generate(family: str, rows: int, columns: int, raw: bool, strengths: int = 0) -> Data:
    """Raw columns correlate 0.9 with their neighbour; scales are 0.1 to 100, offsets to ±50."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((columns, rows))
    for j in range(1, columns if raw else 0):
        x[j] = 0.9 * x[j - 1] + np.sqrt(1 - 0.81) * x[j]
    effects = rng.standard_normal(columns)
    if strengths:
        effects[rng.random(columns) > 0.1] = 0
    z = effects @ x
    z /= z.std()
    if raw:
        x *= rng.permutation(np.geomspace(0.1, 100, columns))[:, None]
        x += rng.uniform(-50, 50, (columns, 1))
    target: dict[str, Callable[[], np.ndarray]] = {
        "squared_error": lambda: 1 + z + rng.standard_normal(rows),
        "logistic": lambda: rng.random(rows) < expit(0.3 + 1.5 * z),
        "poisson": lambda: rng.poisson(np.exp(0.5 + 0.5 * z)),
    }
    y = target[family]().astype(float)
    strongest = np.abs(x @ (y - y.mean())).max() / rows
    shares = np.geomspace(1, 1e-3, strengths) if strengths > 1 else np.full(strengths, 0.01)
    return Data(np.ascontiguousarray(x.T), y, strongest * shares)


def optimum(family: str, data: Data) -> np.ndarray:
    """θ, with a column for each lasso strength if there are any."""
    mean, spread = data.x.mean(axis=0), data.x.std(axis=0)
    scaled = (data.x - mean) / spread
    if len(data.strengths):
        theta = _lasso_path(scaled, data.y, data.strengths[:, None] / spread)
    else:
        theta = _newton(family, np.c_[np.ones(len(scaled)), scaled], data.y)[:, None]
    theta[1:] /= spread[:, None]
    theta[0] -= mean @ theta[1:]
    return theta


def _newton(family: str, a: np.ndarray, y: np.ndarray) -> np.ndarray:
    theta = np.zeros(a.shape[1])
    for _ in range(50):
        z = a @ theta
        mean = {"squared_error": np.positive, "logistic": expit, "poisson": np.exp}[family](z)
        curvature = {"squared_error": 1 + 0 * z, "logistic": mean - mean**2, "poisson": mean}[
            family
        ]
        step = np.linalg.solve((a.T * curvature) @ a, a.T @ (mean - y))
        theta -= step
        if np.abs(step).max() < 1e-11:
            return theta
    raise RuntimeError("the reference solution did not converge")


def _lasso_path(scaled: np.ndarray, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Coordinate descent on the Gram matrix of standardised columns, run until nothing moves."""
    gram, pull = scaled.T @ scaled / len(y), scaled.T @ (y - y.mean()) / len(y)
    theta, path = np.zeros(len(gram)), []
    for factor in factors:
        moved = np.inf
        while moved > 1e-13:
            before = theta.copy()
            for j in range(len(theta)):
                free = theta[j] + pull[j] - gram[j] @ theta
                theta[j] = np.sign(free) * max(abs(free) - factor[j], 0)
            moved = np.abs(theta - before).max()
        path.append([y.mean(), *theta])
    return np.array(path).T
