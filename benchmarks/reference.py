"""The right answer to each race, computed without gradfit, and how far another is from it."""

import numpy as np
import scipy.sparse
from scipy.optimize import brentq, linprog
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import digamma, expit, ndtri

from benchmarks.workloads import Data

TRAINING_ROWS = 100_000
STEPS, RATE = 2000, 0.001


def theta_gap(data: Data, theta: np.ndarray, answer: np.ndarray) -> float:
    """The largest gap in any linear prediction, relative to the spread of the answer's."""
    answer = answer.reshape(len(answer), -1)
    gap = np.reshape(theta, answer.shape) - answer
    return np.abs(data.x @ gap[1:] + gap[0]).max() / (data.x @ answer[1:]).std(axis=0).max()


def nearest_gap(data: Data, theta: np.ndarray, answers: np.ndarray) -> float:
    return min(theta_gap(data, theta, answer) for answer in answers.T)


def prediction_gap(data: Data, z: np.ndarray, answer: np.ndarray) -> float:
    return np.abs(z - answer).max() / answer.std()


def estimates_gap(data: Data, estimates: np.ndarray, answer: np.ndarray) -> float:
    """θ is judged against its largest entry, and each standard error against itself."""
    gap = np.abs(np.asarray(estimates) - answer)
    return np.max([gap[0] / np.abs(answer[0]).max(), gap[1] / answer[1]])


def _derivatives(family: str, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and second, of each row's loss."""
    if family == "squared_error":
        return z - y, np.ones(len(z))
    if family == "logistic":
        return expit(z) - y, expit(z) * expit(-z)
    mean = np.exp(z)
    if family == "poisson":
        return mean - y, mean
    if family == "gamma":  # Fisher scoring, which needs no line search
        return 1 - y / mean, np.ones(len(z))
    if family == "tweedie":
        return (mean - y) / np.sqrt(mean), (mean + y) / np.sqrt(mean) / 2
    shape = best_shape(mean, y)
    return shape * (mean - y) / (shape + mean), shape * mean * (shape + y) / (shape + mean) ** 2


def best_shape(mean: np.ndarray, y: np.ndarray) -> float:
    """That of the likeliest negative binomial with these means."""

    def score(k: float) -> float:
        return np.sum(digamma(y + k) - digamma(k) - np.log1p(mean / k) + (mean - y) / (k + mean))

    return brentq(score, 0.01, 1000)


def _iterate(update, start: np.ndarray, tolerance: float = 1e-11) -> np.ndarray:
    for _ in range(1000):
        before, start = start, update(start)
        if np.abs(start - before).max() < tolerance:
            return start
    raise RuntimeError("the reference solution did not converge")


def _newton(family: str, a, y: np.ndarray) -> np.ndarray:
    def update(theta: np.ndarray) -> np.ndarray:
        slope, curvature = _derivatives(family, a @ theta, y)
        hessian = (a.T * curvature) @ a
        hessian = hessian.toarray() if scipy.sparse.issparse(a) else hessian
        return theta - np.linalg.solve(hessian, a.T @ slope)

    return _iterate(update, np.zeros(a.shape[1]))


def _lasso(family: str, a: np.ndarray, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Proximal Newton steps, each by coordinate descent, for each row of penalty factors."""
    gram = a.T @ a / len(y)

    def update(start: np.ndarray) -> np.ndarray:
        slope, curvature = _derivatives(family, a @ start, y)
        hessian = gram if family == "squared_error" else (a.T * curvature) @ a / len(y)
        pull = hessian @ start - slope @ a / len(y)

        def sweep(theta: np.ndarray) -> np.ndarray:
            theta = theta.copy()
            for j, row in enumerate(hessian):
                free = row[j] * theta[j] + pull[j] - row @ theta
                theta[j] = (free - min(max(free, -factor[j]), factor[j])) / row[j]
            return theta

        return _iterate(sweep, start, 1e-13)

    path = [np.zeros(a.shape[1])]
    for slopes in factors:
        factor = np.append(0, slopes)
        path.append(_iterate(update, path[-1]))
    return np.array(path[1:]).T


def optimum(data: Data, family: str) -> np.ndarray:
    """θ, with a column for each lasso strength if there are any."""
    mean, spread = data.x.mean(axis=0), data.x.std(axis=0)
    a = np.c_[np.ones(len(data.y)), (data.x - mean) / spread]
    if len(data.strengths):
        theta = _lasso(family, a, data.y, data.strengths[:, None] / spread)
    else:
        theta = _newton(family, a, data.y)[:, None]
    theta[1:] /= spread[:, None]
    theta[0] -= mean @ theta[1:]
    return theta


def multinomial(data: Data, tolerance: float = 1e-14, **options) -> np.ndarray:
    """θ for each class, less the first's."""
    from sklearn.linear_model import LogisticRegression

    options = {"solver": "newton-cholesky"} | options
    model = LogisticRegression(C=np.inf, tol=tolerance, **options).fit(data.x, data.y)
    theta = np.vstack([model.intercept_, model.coef_.T])
    return theta - theta[:, :1]


def huber(data: Data) -> np.ndarray:
    """Reweighted least squares, with the scale from the median absolute residual."""
    a = np.c_[np.ones(len(data.y)), data.x]

    def update(theta: np.ndarray) -> np.ndarray:
        miss = np.abs(data.y - a @ theta)
        weighed = a.T * np.minimum(1, 1.345 * np.median(miss) / ndtri(0.75) / miss)
        return np.linalg.solve(weighed @ a, weighed @ data.y)

    return _iterate(update, np.zeros(a.shape[1]), 1e-13)


def wide_lasso(data: Data) -> np.ndarray:
    """Least angle regression gives the path's corners, and it is straight between them."""
    from sklearn.linear_model import lars_path

    mean, level = data.x.mean(axis=0), data.y.mean()
    x, y = data.x - mean, data.y - level
    knots, _, corners = lars_path(
        x, y, method="lasso", alpha_min=data.strengths.min() / 2, max_iter=100_000
    )
    path = np.array([np.interp(-data.strengths, -knots, row) for row in corners])
    pull = x.T @ (y[:, None] - x @ path) / len(y) / data.strengths
    assert np.abs(pull).max() < 1 + 1e-9, "a column that is left out should enter"
    assert np.allclose(pull * path, np.abs(path), rtol=1e-9), "the path is not optimal"
    return np.vstack([level - mean @ path, path])


def ridge(data: Data, family: str) -> np.ndarray:
    """Newton steps by conjugate gradients, so X may be wide or sparse."""
    x, y, (strength,) = data
    penalty = np.append(0, np.full(x.shape[1], strength * len(y)))

    def update(theta: np.ndarray) -> np.ndarray:
        slope, curvature = _derivatives(family, theta[0] + x @ theta[1:], y)

        def gradient(slope: np.ndarray, theta: np.ndarray) -> np.ndarray:
            return np.append(slope.sum(), x.T @ slope) + penalty * theta

        hessian = LinearOperator(
            (len(theta),) * 2, lambda v: gradient(curvature * (v[0] + x @ v[1:]), v), dtype=float
        )
        return theta - cg(hessian, gradient(slope, theta), rtol=1e-6)[0]

    return _iterate(update, np.zeros(len(penalty)))


def validated(data: Data, penalty: str) -> np.ndarray:
    """θ for each strength whose held-out error is within 0.5% of the least.

    Libraries split the rows in their own ways, so any of these is a right choice.
    """

    def path(rows: np.ndarray) -> np.ndarray:
        x, y = data.x[rows], data.y[rows]
        if penalty == "lasso":
            return optimum(Data(x, y, data.strengths), "squared_error")
        return np.array([ridge(Data(x, y, [s]), "squared_error") for s in data.strengths]).T

    fold, loss = np.arange(len(data.y)) % 5, 0
    for held in (fold == k for k in range(5)):
        theta = path(~held)
        loss += np.sum((theta[0] + data.x[held] @ theta[1:] - data.y[held, None]) ** 2, axis=0)
    return path(fold >= 0)[:, loss <= 1.005 * loss.min()]


def median(data: Data) -> np.ndarray:
    """θ is the multipliers of the dual linear program."""
    a = np.c_[np.ones(len(data.y)), data.x]
    dual = linprog(-data.y, A_eq=a.T, b_eq=np.zeros(a.shape[1]), bounds=(-1, 1), method="highs-ipm")
    return -dual.eqlin.marginals


def non_negative(data: Data) -> np.ndarray:
    from scipy.optimize import lsq_linear

    lower = np.append(-np.inf, np.zeros(data.x.shape[1]))
    a = np.c_[np.ones(len(data.y)), data.x]
    return lsq_linear(a, data.y, (lower, np.inf), method="bvls", tol=1e-14).x


def theta_and_errors(data: Data) -> np.ndarray:
    a = np.c_[np.ones(len(data.y)), data.x]
    theta, squares = np.linalg.lstsq(a, data.y)[:2]
    variance = squares / (len(a) - len(theta))
    return np.array([theta, np.sqrt(variance * np.diag(np.linalg.inv(a.T @ a)))])


def logistic_margins(data: Data) -> np.ndarray:
    """The average marginal effects, and their errors by the delta method."""
    a, theta = np.c_[np.ones(len(data.y)), data.x], optimum(data, "logistic")[:, 0]
    chance = 1 / (1 + np.exp(-a @ theta))
    slope = chance * (1 - chance)
    jacobian = slope.mean() * np.eye(len(theta))
    jacobian += np.outer(theta, (slope * (1 - 2 * chance)) @ a / len(a))
    covariance = jacobian @ np.linalg.solve((a.T * slope) @ a, jacobian.T)
    return np.array([slope.mean() * theta, np.sqrt(covariance.diagonal())])[:, 1:]


def _indicators(column) -> scipy.sparse.csr_array:
    codes = np.unique(column.cat.codes, return_inverse=True)[1]
    return scipy.sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def design(frame) -> scipy.sparse.csr_array:
    """Ones, the numbers, and an indicator for each level but the first."""
    numbers = np.c_[np.ones(len(frame)), frame.select_dtypes("number")]
    levels = [_indicators(frame[name])[:, 1:] for name in frame.select_dtypes("category")]
    return scipy.sparse.hstack([scipy.sparse.csr_array(numbers), *levels], format="csr")


def predictions(data: Data, family: str, rows: int | None = None) -> np.ndarray:
    """Linear predictions for a whole table, from the optimum on its first `rows`."""
    a = design(data.x)
    return a @ _newton(family, a[:rows], data.y[:rows])


def absorbed(data: Data, family: str) -> np.ndarray:
    """The slopes with c0 and c1 absorbed, and their errors clustered by c0."""
    frame, y = data.x, data.y
    for name in ("c0", "c1") if family == "poisson" else ():  # all zeros have no finite optimum
        groups = _indicators(frame[name])
        kept = groups @ (y @ groups) > 0
        frame, y = frame[kept], y[kept]
    first, second = _indicators(frame["c0"]), _indicators(frame["c1"])
    x = frame.select_dtypes("number").to_numpy()

    def demeaned(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
        sums = [(groups, groups.T * weight, weight @ groups) for groups in (first, second)]

        def sweep(columns: np.ndarray) -> np.ndarray:
            for groups, weighted, total in sums:
                columns = columns - groups @ (weighted @ columns / total[:, None])
            return columns

        return _iterate(sweep, columns)

    def regress(z: np.ndarray) -> tuple[np.ndarray, ...]:
        slope, weight = _derivatives(family, z, y)
        working = z - slope / weight
        both = demeaned(np.c_[working, x], weight)
        within = both[:, 1:]
        bread = np.linalg.inv((within.T * weight) @ within)
        theta = bread @ (within.T @ (weight * both[:, 0]))
        influence = first.T @ (within * slope[:, None]) @ bread
        return working - both[:, 0] + within @ theta, theta, influence

    start = np.log(y + 0.5) if family == "poisson" else y
    _, theta, influence = regress(_iterate(lambda z: regress(z)[0], start, 1e-9))
    (n, clusters), k = first.shape, len(theta) + second.shape[1]
    scale = clusters / (clusters - 1) * (n - 1) / (n - k)
    return np.array([theta, np.sqrt(scale * np.sum(influence**2, axis=0))])


def steps_by_hand(data: Data, tolerance: float = 0) -> np.ndarray:
    """The loop that a tutorial would write. It is both the answer and a rival."""
    a = np.c_[np.ones(len(data.y)), data.x]
    theta = np.zeros(a.shape[1])
    for _ in range(STEPS):
        theta = theta - RATE * a.T.dot(a.dot(theta) - data.y) / len(a)
    return theta


def quadratic_by_hand(data: Data, tolerance: float = 0) -> np.ndarray:
    a, theta, costs = np.c_[np.ones(len(data.y)), data.x], np.ones(3), []
    while True:
        residual = a @ theta - data.y
        costs.append(residual @ residual / (2 * len(a)))
        gradient = a.T @ residual / len(a)
        if np.abs(gradient).max() <= 1e-5:
            return theta
        theta = theta - 0.1 * gradient
