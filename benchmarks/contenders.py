"""How each library is asked. A contender takes the data and a tolerance, and returns θ."""

import functools
from collections.abc import Callable

import numpy as np

import gradfit
import gradfit_plugins as gp
from benchmarks.workloads import Data

Contender = Callable[[Data, float], np.ndarray]
MANY = 100_000


def ours(family: str) -> Contender:
    """Default settings: only what cannot be told from the target is named."""

    def fit(data: Data, tolerance: float) -> np.ndarray:
        penalties = [gp.Lasso(strength, standardize=False) for strength in data.strengths]
        if len(penalties) > 1:
            path = gradfit.fit_path(data.x, data.y, penalties=penalties)
            return np.array([result.theta for result in path]).T
        named = [gp.Poisson()] if family == "poisson" else []
        return gradfit.fit(data.x, data.y, plugins=named + penalties).theta

    return fit


class FiveLineLogistic:
    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return np.logaddexp(0, z) - y * z, 1 / (1 + np.exp(-z)) - y


def own_logistic(data: Data, tolerance: float) -> np.ndarray:
    return gradfit.fit(data.x, data.y, plugins=[FiveLineLogistic()]).theta


def _theta(estimator, data: Data) -> np.ndarray:
    estimator.fit(data.x, data.y)
    return np.append(estimator.intercept_, estimator.coef_)


def _sklearn(name: str, tolerant: bool = True, **options) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        from sklearn import linear_model

        chosen = options | ({"tol": tolerance, "max_iter": MANY} if tolerant else {})
        chosen |= {"alpha": data.strengths[0]} if len(data.strengths) else {}
        return _theta(getattr(linear_model, name)(**chosen), data)

    return fit


def _glum(family: str, solver: str) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        from glum import GeneralizedLinearRegressor

        options = {"family": family, "solver": solver, "gradient_tol": tolerance, "max_iter": MANY}
        if len(data.strengths) > 1:
            options |= {"alpha": data.strengths, "alpha_search": True, "l1_ratio": 1}
            model = GeneralizedLinearRegressor(**options).fit(data.x, data.y)
            return np.vstack([model.intercept_path_, model.coef_path_.T])
        options |= {"alpha": data.strengths[0], "l1_ratio": 1} if len(data.strengths) else {}
        return _theta(GeneralizedLinearRegressor(**options), data)

    return fit


def _statsmodels(name: str, family: str | None = None, **options) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        import statsmodels.api as sm

        chosen = {"family": getattr(sm.families, family)()} if family else {}
        model = getattr(sm, name)(data.y, np.c_[np.ones(len(data.y)), data.x], **chosen)
        return model.fit(**options, **{} if name == "OLS" else {"tol": tolerance}).params

    return fit


def _sklearn_path(data: Data, tolerance: float) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    mean, level = data.x.mean(axis=0), data.y.mean()
    options = {"alphas": data.strengths, "tol": tolerance, "max_iter": MANY, "precompute": True}
    path = lasso_path(data.x - mean, data.y - level, **options)[1]
    return np.vstack([level - mean @ path, path])


def _skglm(data: Data, tolerance: float) -> np.ndarray:
    from skglm import Lasso

    model = Lasso(alpha=data.strengths[0], tol=tolerance, max_iter=1000)
    if len(data.strengths) == 1:
        return _theta(model, data)
    return np.roll(model.path(np.asfortranarray(data.x), data.y, data.strengths)[1], 1, axis=0)


def _as_dask(data: Data):
    import dask.array

    if id(data.x) not in _DASK_ARRAYS:  # made once, so that only the fit is timed
        parts = (
            dask.array.from_array(v, chunks=(125_000, -1)[: v.ndim], name=False) for v in data[:2]
        )
        _DASK_ARRAYS[id(data.x)] = dask.persist(*parts)
    return _DASK_ARRAYS[id(data.x)]


_DASK_ARRAYS: dict = {}


def ours_on_dask(data: Data, tolerance: float) -> np.ndarray:
    return gradfit.fit(*_as_dask(data)).theta


def _dask_glm(solver: str, data: Data, tolerance: float) -> np.ndarray:
    from dask_glm.estimators import LogisticRegression

    model = LogisticRegression(solver=solver, lamduh=0.0, tol=tolerance, max_iter=1000)
    model.fit(*_as_dask(data))
    return np.append(model.intercept_, model.coef_)


# Likely winners come first, since they set the time allowed to the rest.
LEAST_SQUARES = {
    "scikit-learn Ridge cholesky": _sklearn("Ridge", False, alpha=0, solver="cholesky"),
    "scikit-learn LinearRegression": _sklearn("LinearRegression", False),
    "glum irls-ls": _glum("normal", "irls-ls"),
    **{
        f"scikit-learn Ridge {solver}": _sklearn("Ridge", alpha=0, solver=solver)
        for solver in ["svd", "lsqr", "sparse_cg", "sag", "saga"]
    },
    "statsmodels OLS": _statsmodels("OLS"),
}
LOGISTIC = {
    **{
        f"scikit-learn {solver}": _sklearn("LogisticRegression", C=np.inf, solver=solver)
        for solver in ["newton-cholesky", "lbfgs", "newton-cg", "sag", "saga"]
    },
    "scikit-learn liblinear": _sklearn("LogisticRegression", C=1e12, solver="liblinear"),
    "glum irls-ls": _glum("binomial", "irls-ls"),
    "glum lbfgs": _glum("binomial", "lbfgs"),
    "statsmodels Logit": _statsmodels("Logit", disp=False),
    "statsmodels GLM": _statsmodels("GLM", "Binomial"),
}
POISSON = {
    "glum irls-ls": _glum("poisson", "irls-ls"),
    **{
        f"scikit-learn {solver}": _sklearn("PoissonRegressor", alpha=0, solver=solver)
        for solver in ["newton-cholesky", "lbfgs"]
    },
    "statsmodels Poisson": _statsmodels("Poisson", disp=False),
    "statsmodels GLM": _statsmodels("GLM", "Poisson"),
}
LASSO = {
    "scikit-learn Lasso, Gram": _sklearn("Lasso", precompute=True),
    "scikit-learn lasso_path": _sklearn_path,
    "scikit-learn Lasso": _sklearn("Lasso"),
    "scikit-learn LassoLars": _sklearn("LassoLars", False),
    "skglm": _skglm,
    "glum irls-cd": _glum("normal", "irls-cd"),
}
LASSO_PATH = {name: LASSO[name] for name in ["scikit-learn lasso_path", "skglm", "glum irls-cd"]}
DASK_GLM = {f"dask-glm {s}": functools.partial(_dask_glm, s) for s in ["newton", "lbfgs"]}
