"""Lasso and ridge: tall, wide and sparse fits, their paths, and cross-validation."""

import functools
import importlib
import os
import subprocess

import numpy as np
import scipy.sparse

import gradfit
from benchmarks import adelie_peer, reference, workloads
from benchmarks.contenders import MANY, by_columns, fitted, glum, ours, sklearn
from benchmarks.definitions import Contender, Race
from benchmarks.dense import SQUARES, tall
from benchmarks.workloads import Data, Draw, Skipped
from gradfit_plugins import Bounds


def sklearn_path(data: Data, tolerance: float) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    mean, level = data.x.mean(axis=0), data.y.mean()
    options = {"alphas": data.strengths, "tol": tolerance, "max_iter": MANY, "precompute": True}
    path = lasso_path(data.x - mean, data.y - level, **options)[1]
    return np.vstack([level - mean @ path, path])


def skglm(data: Data, tolerance: float) -> np.ndarray:
    from skglm import Lasso

    model = Lasso(alpha=data.strengths[0], tol=tolerance, max_iter=1000)
    if len(data.strengths) == 1:
        return fitted(model, data)
    return np.roll(model.path(np.asfortranarray(data.x), data.y, data.strengths)[1], 1, axis=0)


def celer(prune: bool, data: Data, tolerance: float) -> np.ndarray:
    from celer import celer_path

    mean, level = data.x.mean(axis=0), data.y.mean()
    options = {"alphas": data.strengths, "tol": tolerance, "max_iter": 100, "prune": prune}
    path = celer_path(data.x - mean, data.y - level, "lasso", **options)[1]
    return np.vstack([level - mean @ path, path])


def by_sparse_columns(data: Data) -> Data:
    return data._replace(x=scipy.sparse.csc_matrix(data.x))


def sparse_estimator(library: str, name: str) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        model = getattr(importlib.import_module(library), name)
        return fitted(model(alpha=data.strengths[0], tol=tolerance, max_iter=1000), data)

    return Contender(fit, by_sparse_columns)


def liblinear_lasso(data: Data, tolerance: float) -> np.ndarray:
    """It keeps its default cap on iterations, since at a tight tolerance nothing else stops it."""
    from sklearn.linear_model import LogisticRegression

    options = {"solver": "liblinear", "l1_ratio": 1, "intercept_scaling": 1e4, "random_state": 0}
    strength = data.strengths[0] * len(data.y)
    return fitted(LogisticRegression(C=1 / strength, tol=tolerance, **options), data)


def weak_messages(draw: Draw) -> Data:
    """The strength is a thousandth of the least that zeroes θ."""
    x, y, _ = workloads.messages(draw)
    return Data(x, y, np.array([np.abs((y - y.mean()) @ x).max() / len(y) / 1000]))


def sparse_lasso(data: Data, family: str) -> np.ndarray:
    """skglm finds the signs, and Newton steps on them find the remaining digits."""
    x, y, (strength,) = data
    theta = SPARSE_LASSO[family]["skglm"].fit(by_sparse_columns(data), 1e-11)
    a = scipy.sparse.hstack([np.ones((len(y), 1)), x], format="csc")
    theta[np.abs(theta) < 1e-9] = 0  # the traces that are left on twin columns
    for _ in range(8):
        used, pull = theta != 0, np.append(0, strength * np.sign(theta[1:]))
        slope, curvature = reference._derivatives(family, a @ theta, y)
        gradient = slope @ a / len(y) + pull
        hessian = ((a[:, used].T * curvature) @ a[:, used]).toarray() / len(y)
        theta[used] -= np.linalg.pinv(hessian, 1e-12, hermitian=True) @ gradient[used]
        theta[theta * pull < 0] = 0  # larger traces, which a step carries past 0
    assert np.abs(gradient[used]).max() < 1e-9 * strength, "the answer is not optimal"
    assert np.abs(gradient).max() < (1 + 1e-9) * strength, "a column that is left out should enter"
    assert theta[used].all(), "a sign has changed"
    return theta


def start_adelie(threads: int, data: Data) -> subprocess.Popen:
    if not (python := os.environ.get("GRADFIT_ADELIE_PYTHON")):
        raise Skipped("GRADFIT_ADELIE_PYTHON is not set")
    command = [python, "-I", adelie_peer.__file__, str(threads)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for array in by_columns(data):
        adelie_peer.send(process.stdin, array)
    adelie_peer.receive(process.stdout)
    return process


def adelie(process: subprocess.Popen, tolerance: float) -> np.ndarray:
    adelie_peer.send(process.stdin, tolerance)
    return adelie_peer.receive(process.stdout)


def choose(penalty: str, data: Data, tolerance: float) -> np.ndarray:
    """The winner is then fitted to all the rows, as scikit-learn's estimators do."""
    validation = gradfit.cross_validate(data.x, data.y, **{penalty: data.strengths})
    return gradfit.fit(data.x, data.y, plugins=validation.plugins).theta


def ridge_cv(folds: int | None, data: Data, tolerance: float) -> np.ndarray:
    from sklearn.linear_model import RidgeCV

    return fitted(RidgeCV(alphas=data.strengths * len(data.y), cv=folds), data)


def lasso_cv(data: Data, tolerance: float) -> np.ndarray:
    from sklearn.linear_model import LassoCV

    return fitted(LassoCV(alphas=data.strengths, cv=5, tol=tolerance, max_iter=MANY), data)


def non_negative(data: Data, tolerance: float) -> np.ndarray:
    return gradfit.fit(data.x, data.y, plugins=[Bounds(lower=0)]).theta


POSITIVE = {"scikit-learn LinearRegression": sklearn("LinearRegression", False, positive=True)}
LASSO = {
    "scikit-learn Lasso, Gram": sklearn("Lasso", precompute=True),
    "scikit-learn lasso_path": Contender(sklearn_path),
    "scikit-learn Lasso": sklearn("Lasso"),
    "scikit-learn LassoLars": sklearn("LassoLars", False),
    "skglm": Contender(skglm),
    "glum irls-cd": glum("normal", "irls-cd"),
}
LASSO_PATH = {name: LASSO[name] for name in ["scikit-learn lasso_path", "skglm", "glum irls-cd"]}
CELER = {
    name: Contender(functools.partial(celer, prune), by_columns)
    for name, prune in [("celer", True), ("celer, no pruning", False)]
}
ADELIE = {
    name: Contender(adelie, functools.partial(start_adelie, threads), memory=lambda process: 0)
    for name, threads in [("adelie", 1), ("adelie, all cores", os.cpu_count())]
}
RIDGE = {
    f"scikit-learn {solver}": sklearn("Ridge", solver in ("lsqr", "sparse_cg"), solver=solver)
    for solver in ["cholesky", "lsqr", "sparse_cg", "svd"]
}
SPARSE_LOGISTIC = {
    **{
        f"scikit-learn {solver}": sklearn("LogisticRegression", solver=solver)
        for solver in ["newton-cg", "lbfgs", "sag", "saga"]
    },
    # liblinear penalises the intercept, unless its column is so large that this does not matter.
    "scikit-learn liblinear": sklearn(
        "LogisticRegression", solver="liblinear", intercept_scaling=1e4
    ),
}
SPARSE_LASSO = {
    SQUARES: {
        "skglm": sparse_estimator("skglm", "Lasso"),
        "scikit-learn Lasso": sklearn("Lasso")._replace(form=by_sparse_columns),
        "celer": sparse_estimator("celer", "Lasso"),
    },
    # celer's logistic regression has no intercept.
    "logistic": {
        "skglm": sparse_estimator("skglm", "SparseLogisticRegression"),
        "scikit-learn liblinear": Contender(liblinear_lasso),
    },
}
RIDGE_CV = {
    f"scikit-learn RidgeCV, {name}": Contender(functools.partial(ridge_cv, folds), tolerant=False)
    for name, folds in [("leave one out", None), ("5 folds", 5)]
}


def _wide_lasso(title: str, floor: float, strengths: int) -> Race:
    data = (workloads.wide, 220, 4400, "lasso", strengths)
    return Race(f"{title}, 220 × 4,400", floor, data, (reference.wide_lasso,), ours(), CELER, 2)


def _sparse_lasso(title: str, family: str) -> Race:
    # A target of 0s and 1s would be fitted as logistic.
    contender = ours("SquaredError" if family == SQUARES else None)
    title, rivals = f"{title}, TF-IDF of 5,574 messages", SPARSE_LASSO[family]
    return Race(title, None, (weak_messages,), (sparse_lasso, family), contender, rivals, 2)


def _ridge(title: str, floor: float | None, family: str, data: tuple, rivals: dict) -> Race:
    return Race(title, floor, data, (reference.ridge, family), ours(penalty="Ridge"), rivals, 3)


def _validated(penalty: str, strengths: int, rivals: dict) -> Race:
    return Race(
        f"cross-validated {penalty}, {strengths} strengths, 10,000 × 50",
        2,
        (workloads.to_validate, 10_000, 50, penalty, strengths),
        (reference.validated, penalty),
        Contender(functools.partial(choose, penalty)),
        rivals,
        gap=reference.nearest_gap,
    )


TALL = (100_000, 200)
RACES = {
    "lasso": tall("lasso", 1, SQUARES, TALL, False, LASSO, *list(LASSO)[:3], strengths=1),
    "path": tall("50-value lasso path", 1, SQUARES, TALL, False, LASSO_PATH, strengths=50),
    "small-path": tall(
        "50-value lasso path", None, SQUARES, (5000, 20), False, LASSO_PATH, strengths=50
    ),
    "bounds": tall(
        "non-negative least squares",
        None,
        SQUARES,
        (500, 20),
        False,
        POSITIVE,
        contender=Contender(non_negative),
    )._replace(answer=(reference.non_negative,)),
    "wide-lasso": _wide_lasso("lasso", 1, 1),
    "wide-path": _wide_lasso("50-value lasso path", 1.5, 50),
    "logistic-path": tall(
        "50-value logistic lasso path", 1, "logistic", (20_000, 200), False, ADELIE, strengths=50
    ),
    "sparse-lasso": _sparse_lasso("weak lasso", SQUARES),
    "sparse-logistic-lasso": _sparse_lasso("weak logistic lasso", "logistic"),
    "cv-ridge": _validated("ridge", 20, RIDGE_CV),
    "cv-lasso": _validated("lasso", 50, {"scikit-learn LassoCV": Contender(lasso_cv)}),
    "wide-ridge": _ridge(
        "ridge, 200 × 20,000", None, SQUARES, (workloads.wide, 200, 20_000, "ridge"), RIDGE
    ),
    "spectra": _ridge(
        "ridge, 300 × 15,000, correlated", None, SQUARES, (workloads.spectra, 300, 15_000), RIDGE
    ),
    "square-ridge": _ridge(
        "ridge, 3,000 × 2,500", None, SQUARES, (workloads.wide, 3000, 2500, "ridge"), RIDGE
    ),
    "tf-idf": _ridge(
        "ridge logistic, TF-IDF of 5,574 messages",
        1,
        "logistic",
        (workloads.messages,),
        SPARSE_LOGISTIC,
    ),
    "million": _ridge(
        "ridge logistic, sparse, 100,000 × 1,000,000",
        None,
        "logistic",
        (workloads.words, 100_000, 1_000_000, 30),
        SPARSE_LOGISTIC,
    )._replace(likely=1),
}
