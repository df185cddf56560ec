"""The ways of asking for θ that several families of races share.

Peers are imported when they are used, so that one that is not installed is only skipped.
"""

import numpy as np

import gradfit
import gradfit_plugins as gp
from benchmarks.definitions import Contender
from benchmarks.workloads import Data

MANY = 100_000


def ours(cost: str | None = None, penalty: str = "Lasso") -> Contender:
    """Default settings: a cost is named only where it cannot be told from the target."""

    def fit(data: Data, tolerance: float):
        plugins = [getattr(gp, cost)()] if cost else []
        penalties = [getattr(gp, penalty)(s, standardize=False) for s in data.strengths]
        if len(penalties) > 1:
            path = gradfit.fit_path(data.x, data.y, penalties=penalties, plugins=plugins)
            return np.array([result.theta for result in path]).T
        return gradfit.fit(data.x, data.y, plugins=plugins + penalties).theta

    return Contender(fit)


def by_columns(data: Data) -> Data:
    return data._replace(x=np.asfortranarray(data.x))


def fitted(estimator, data: Data) -> np.ndarray:
    estimator.fit(data.x, data.y)
    return np.append(estimator.intercept_, estimator.coef_)


def sklearn(name: str, tolerant: bool = True, **options) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        from sklearn import linear_model

        chosen = options | ({"tol": tolerance, "max_iter": MANY} if tolerant else {})
        for strength in data.strengths:  # only the lasso's is relative to the mean loss
            total = strength * len(data.y)
            others = {"Ridge": {"alpha": total}, "LogisticRegression": {"C": 1 / total}}
            chosen |= others.get(name, {"alpha": strength})
        return fitted(getattr(linear_model, name)(**chosen), data)

    return Contender(fit, tolerant=tolerant)


def glum(family: str, solver: str) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        from glum import GeneralizedLinearRegressor

        options = {"family": family, "solver": solver, "gradient_tol": tolerance, "max_iter": MANY}
        if len(data.strengths) > 1:
            options |= {"alpha": data.strengths, "alpha_search": True, "l1_ratio": 1}
            model = GeneralizedLinearRegressor(**options).fit(data.x, data.y)
            return np.vstack([model.intercept_path_, model.coef_path_.T])
        options |= {"alpha": data.strengths[0], "l1_ratio": 1} if len(data.strengths) else {}
        return fitted(GeneralizedLinearRegressor(**options), data)

    return Contender(fit)


def statsmodels(name: str, family: str | None = None, **options) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        import statsmodels.api as sm

        chosen = {"family": getattr(sm.families, family)()} if family else {}
        model = getattr(sm, name)(data.y, np.c_[np.ones(len(data.y)), data.x], **chosen)
        return model.fit(**options, **{} if name == "OLS" else {"tol": tolerance}).params

    return Contender(fit, tolerant=name != "OLS")


SKLEARN_SQUARES = {
    "scikit-learn Ridge cholesky": sklearn("Ridge", False, alpha=0, solver="cholesky"),
    "scikit-learn LinearRegression": sklearn("LinearRegression", False),
}
SKLEARN_LOGISTIC = {
    f"scikit-learn {solver}": sklearn("LogisticRegression", C=np.inf, solver=solver)
    for solver in ["newton-cholesky", "lbfgs", "newton-cg", "sag", "saga"]
}
