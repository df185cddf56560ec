"""Plain fits of arrays of numbers, large and small."""

import functools

import numpy as np
import pandas as pd

import gradfit
from benchmarks import reference, workloads
from benchmarks.contenders import (
    MANY,
    SKLEARN_LOGISTIC,
    SKLEARN_SQUARES,
    by_columns,
    fitted,
    glum,
    ours,
    sklearn,
    statsmodels,
)
from benchmarks.definitions import Contender, Race
from benchmarks.workloads import Data


class FiveLineLogistic:
    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return np.logaddexp(0, z) - y * z, 1 / (1 + np.exp(-z)) - y


def own_logistic(data: Data, tolerance: float) -> np.ndarray:
    return gradfit.fit(data.x, data.y, plugins=[FiveLineLogistic()]).theta


def on_dask(data: Data) -> Data:
    import dask.array

    parts = (dask.array.from_array(v, chunks=(125_000, -1)[: v.ndim], name=False) for v in data[:2])
    return Data(*dask.persist(*parts))


def dask_glm(solver: str, data: Data, tolerance: float) -> np.ndarray:
    from dask_glm.estimators import LogisticRegression

    return fitted(LogisticRegression(solver=solver, lamduh=0.0, tol=tolerance, max_iter=1000), data)


def as_polars(data: Data):
    import polars as pl

    return pl.DataFrame(data.x).with_columns(y=data.y).rechunk()


def polars_ds_frame(solver: str, frame, tolerance: float) -> np.ndarray:
    import polars_ds

    fit = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True, solver=solver)
    return np.roll(frame.select(fit).item().to_numpy(), 1)


def polars_ds_arrays(solver: str, data: Data, tolerance: float) -> np.ndarray:
    from polars_ds.linear_models import LR

    model = LR(has_bias=True, solver=solver).fit(data.x, data.y)
    return np.append(model.bias(), model.coeffs())


def pinball(method: str, data: Data, tolerance: float) -> np.ndarray:
    from pinball import QuantileRegressor

    return fitted(QuantileRegressor(method=method, solver_options={"eps": tolerance}), data)


def statsmodels_huber(data: Data, tolerance: float) -> np.ndarray:
    import statsmodels.api as sm

    model = sm.RLM(data.y, np.c_[np.ones(len(data.y)), data.x])
    return model.fit(tol=tolerance, conv="coefs", maxiter=1000).params


def as_pandas(data: Data) -> Data:
    return data._replace(x=pd.DataFrame(data.x).add_prefix("x"))


LEAST_SQUARES = {
    **SKLEARN_SQUARES,
    "glum irls-ls": glum("normal", "irls-ls"),
    **{
        f"scikit-learn Ridge {solver}": sklearn("Ridge", solver != "svd", alpha=0, solver=solver)
        for solver in ["svd", "lsqr", "sparse_cg", "sag", "saga"]
    },
    "statsmodels OLS": statsmodels("OLS"),
}
LOGISTIC = {
    **SKLEARN_LOGISTIC,
    "scikit-learn liblinear": sklearn("LogisticRegression", C=1e12, solver="liblinear"),
    "glum irls-ls": glum("binomial", "irls-ls"),
    "glum lbfgs": glum("binomial", "lbfgs"),
    "statsmodels Logit": statsmodels("Logit", disp=False),
    "statsmodels GLM": statsmodels("GLM", "Binomial"),
}
POISSON = {
    "glum irls-ls": glum("poisson", "irls-ls"),
    **{
        f"scikit-learn {solver}": sklearn("PoissonRegressor", alpha=0, solver=solver)
        for solver in ["newton-cholesky", "lbfgs"]
    },
    "statsmodels Poisson": statsmodels("Poisson", disp=False),
    "statsmodels GLM": statsmodels("GLM", "Poisson"),
}
GAMMA = {
    f"scikit-learn {solver}": sklearn("GammaRegressor", alpha=0, solver=solver)
    for solver in ["lbfgs", "newton-cholesky"]
} | {"glum irls-ls": glum("gamma", "irls-ls")}
MULTINOMIAL = {
    f"scikit-learn {solver}": Contender(
        functools.partial(reference.multinomial, solver=solver, max_iter=MANY)
    )
    for solver in ["lbfgs", "newton-cg", "newton-cholesky"]
}
POLARS_DS = {
    f"polars-ds {name} {solver}": Contender(functools.partial(fit, solver), form, tolerant=False)
    for solver in ["cholesky", "qr"]
    for name, fit, form in [
        ("LR", polars_ds_arrays, by_columns),
        ("lin_reg", polars_ds_frame, as_polars),
    ]
}
PINBALL = {f"pinball-qr {m}": Contender(functools.partial(pinball, m)) for m in ["pfn", "fn"]}
DASK_GLM = {
    f"dask-glm {solver}": Contender(functools.partial(dask_glm, solver), on_dask)
    for solver in ["newton", "lbfgs"]
}


def tall(title, floor, family, shape, raw, rivals, *likely, strengths=0, contender=None) -> Race:
    """A race on `workloads.tall`. The `likely` winners are named if the first is not enough."""
    return Race(
        f"{title}, {shape[0]:,} × {shape[1]}, {'raw' if raw else 'standard normal'}",
        floor,
        (workloads.tall, family, *shape, raw, strengths),
        (reference.optimum, family),
        contender or ours("Poisson" if family == "poisson" else None),
        {name: rivals[name] for name in likely} | rivals,
        len(likely) or 1,
    )


MILLION, SMALL = (1_000_000, 50), (1000, 10)
SQUARES = "squared_error"
GLUM, LOGIT = "glum irls-ls", "statsmodels Logit"
RIDGE, NEWTON, LBFGS = (f"scikit-learn {s}" for s in ["Ridge cholesky", "newton-cholesky", "lbfgs"])
SKLEARN_QUICK = {name: SKLEARN_LOGISTIC[name] for name in (LBFGS, NEWTON, "scikit-learn newton-cg")}
RACES = {
    "squares": tall("least squares", 2, SQUARES, MILLION, True, LEAST_SQUARES, RIDGE, GLUM),
    "logistic": tall("logistic", 2, "logistic", MILLION, False, LOGISTIC, LBFGS),
    "logistic-raw": tall("logistic", 4, "logistic", MILLION, True, LOGISTIC, GLUM, NEWTON),
    "poisson": tall("Poisson", 4, "poisson", (1_000_000, 20), True, POISSON, GLUM, NEWTON),
    "wide": tall("logistic", 3, "logistic", (100_000, 300), True, LOGISTIC, NEWTON),
    "small": tall("logistic", 2, "logistic", SMALL, True, LOGISTIC, LOGIT),
    "small-normal": tall("logistic", 2, "logistic", SMALL, False, LOGISTIC, LOGIT),
    "tiny": tall("least squares", 1, SQUARES, (120, 2), False, SKLEARN_SQUARES, *SKLEARN_SQUARES),
    "medium": tall("least squares", 1, SQUARES, (20_000, 20), False, POLARS_DS, *POLARS_DS),
    "quantile": tall(
        "median", 1, SQUARES, (100_000, 20), False, PINBALL, contender=ours("Quantile")
    )._replace(answer=(reference.median,)),
    "small-quantile": tall(
        "median", None, SQUARES, (300, 4), False, PINBALL, contender=ours("Quantile")
    )._replace(answer=(reference.median,)),
    "many-columns": tall("logistic", None, "logistic", (15_000, 1000), False, SKLEARN_QUICK, LBFGS),
    "gamma": tall("gamma", None, "gamma", (3000, 200), False, GAMMA, contender=ours("Gamma")),
    "huber": tall(
        "Huber",
        None,
        "heavy_tails",
        (20_000, 50),
        False,
        {"statsmodels RLM": Contender(statsmodels_huber)},
        contender=ours("Huber"),
    )._replace(answer=(reference.huber,)),
    "multinomial": Race(
        "multinomial, 10,000 × 200, 5 classes",
        None,
        (workloads.classes, 10_000, 200, 5),
        (reference.multinomial,),
        ours("Multinomial"),
        MULTINOMIAL,
    ),
    "frame": tall(
        "least squares on a pandas frame",
        None,
        SQUARES,
        (3000, 200),
        False,
        {name: rival._replace(form=as_pandas) for name, rival in SKLEARN_SQUARES.items()},
        contender=ours()._replace(form=as_pandas),
    ),
    "own-cost": tall(
        "a user's logistic cost",
        1 / 1.5,
        "logistic",
        MILLION,
        False,
        {"the built-in cost": ours()._replace(tolerant=False)},
        contender=Contender(own_logistic),
    ),
    "dask": tall(
        "logistic on Dask",
        None,
        "logistic",
        MILLION,
        False,
        DASK_GLM,
        contender=ours()._replace(form=on_dask),
    ),
}
