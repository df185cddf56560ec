"""The optimum by numpy or scipy alone, as an independent check of gradfit's solvers."""

import numpy as np

from gradfit.api.result import Result
from gradfit.core.errors import InputError
from gradfit.core.problem import Problem
from gradfit.core.values import Array

MAX_CELLS = 50_000_000


def distance_from_optimum(result: Result) -> float:
    """The largest difference between a fitted coefficient and the independent optimum's."""
    problem = result.problem
    gap = result.model.coefficients - independent_optimum(problem, result.cost_name)
    # Adding a constant to every class's coefficient changes nothing, unless it is penalised.
    if gap.ndim == 2:
        free = slice(int(problem.design.intercept)) if problem.penalties else slice(None)
        gap[free] -= gap[free, :1].copy()
    shown = gap[problem.layout.reported]
    return float(np.abs(shown if shown.size else gap).max())


def independent_optimum(problem: Problem, cost_name: str) -> Array:
    if not problem.smooth or not problem.penalty.smooth_only or problem.parameters:
        raise InputError("it needs a smooth cost without parameters, and no lasso or bounds")
    if problem.rows.count * problem.shape[0] > MAX_CELLS:
        raise InputError(f"rows times columns is over the limit of {MAX_CELLS:,}")
    block = problem.rows.sample(problem.rows.count)
    weight = np.ones(len(block.y)) if block.weight is None else block.weight
    root = np.sqrt(weight / weight.sum())
    x = np.column_stack([np.ones(len(root)), block.x]) if problem.design.intercept else block.x
    x = x * root[:, None]
    scale = np.linalg.norm(x, axis=0)
    scale[scale == 0] = 1
    x /= scale
    if not problem.penalties and np.linalg.matrix_rank(x) < x.shape[1]:
        raise InputError("the columns are too nearly collinear for numpy to find one optimum")
    if cost_name == "squared_error" and not problem.penalties:
        y = block.y if block.offset is None else block.y - block.offset
        return np.asarray(np.linalg.lstsq(x, y * root)[0] / scale)
    # A penalty can determine directions in the null space of x, so keep those in the search.
    floor = (1e-4 if problem.penalties else 0) * np.eye(x.shape[1])
    return _minimise(problem, np.linalg.inv(np.linalg.qr(np.vstack([x, floor]), "r") * scale))


def _minimise(problem: Problem, basis: Array) -> Array:
    """Search from zero along `basis`, in which the columns are orthonormal."""
    from scipy import optimize

    def objective(position: Array) -> tuple[float, Array]:
        point = problem.evaluate(basis @ position.reshape(problem.shape))
        return point.cost, (basis.T @ point.gradient).ravel()

    with np.errstate(all="ignore"):
        start = np.zeros(problem.shape).ravel()
        near = optimize.minimize(objective, start, jac=True, method="BFGS", tol=1e-12).x
        # Minimising gives about half the digits of precision. Solving gradient = 0 gives the rest.
        found = optimize.root(lambda position: objective(position)[1], near, method="lm").x
    return np.asarray(basis @ found.reshape(problem.shape))
