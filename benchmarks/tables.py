"""Frames with categories: fits, predictions, and absorbed effects with clustered errors."""

import functools
import importlib

import numpy as np
import pandas as pd

import gradfit
import gradfit_plugins as gp
from benchmarks import reference, workloads
from benchmarks.definitions import Contender, Race
from benchmarks.workloads import Data

POWER = 1.5
COSTS = {
    "squared_error": lambda: [],
    "poisson": lambda: [gp.Poisson()],
    "tweedie": lambda: [gp.Tweedie(power=POWER)],
    "negative_binomial": lambda: [gp.NegativeBinomial()],
}
FORMULA = "y ~ x0 + x1 + x2 | c0 + c1"


def _linear(family: str, model, x):
    """The answer: linear predictions, which do not depend on how levels are coded."""
    return lambda: (np.asarray if family == "squared_error" else np.log)(model.predict(x))


def gradfit_model(family: str, data: Data, tolerance: float):
    return gradfit.fit(data.x, data.y, plugins=COSTS[family]())


def glum_model(family: str, data: Data, tolerance: float):
    import glum

    names = {"squared_error": "normal", "tweedie": glum.TweedieDistribution(POWER)}
    if family == "negative_binomial":
        names[family] = glum.NegativeBinomialDistribution(1 / data.x.attrs["shape"])
    model = glum.GeneralizedLinearRegressor(
        family=names.get(family, family), drop_first=True, gradient_tol=tolerance
    )
    return model.fit(data.x, data.y)


def fitting(model, family: str) -> Contender:
    return Contender(
        lambda data, tolerance: _linear(family, model(family, data, tolerance), data.x)
    )


def with_best_shape(data: Data) -> Data:
    """glum cannot estimate a negative binomial's shape, so it is given the optimum's."""
    mean = np.exp(reference.predictions(data, "negative_binomial"))
    data.x.attrs["shape"] = reference.best_shape(mean, data.y)
    return data


def predicting(model) -> Contender:
    def fit(data: Data):
        rows = slice(reference.TRAINING_ROWS)
        return model("poisson", Data(data.x.iloc[rows], data.y[rows]), 1e-10), data.x

    def predict(fitted, tolerance: float):
        return functools.partial(np.log, fitted[0].predict(fitted[1]))

    return Contender(predict, fit, tolerant=False)


def with_dummies(data: Data) -> Data:
    return data._replace(x=reference.design(data.x).toarray())


def statsmodels_tweedie(data: Data, tolerance: float):
    import statsmodels.api as sm

    model = sm.GLM(data.y, data.x, family=sm.families.Tweedie(var_power=POWER))
    return _linear("tweedie", model.fit(tol=tolerance, tol_criterion="params"), data.x)


def statsmodels_counts(method: str, data: Data, tolerance: float):
    import statsmodels.api as sm

    options = {"tol": tolerance} if method == "newton" else {"gtol": tolerance}
    model = sm.NegativeBinomial(data.y, data.x)
    result = model.fit(method=method, maxiter=1000, disp=False, skip_hessian=True, **options)
    return _linear("negative_binomial", result, data.x)


def as_pandas(data: Data) -> pd.DataFrame:
    return data.x.assign(y=data.y)


def as_polars(data: Data):
    import polars as pl

    return pl.from_pandas(as_pandas(data))


def rustystats(family: str, frame, tolerance: float):
    import rustystats

    kinds = {"x": "linear", "c": "categorical"}
    terms = {name: {"type": kinds[name[0]]} for name in frame.columns[:-1]}
    options = {"family": family, "var_power": POWER}
    if family == "negative_binomial":
        options = {"family": "negbinomial", "theta": "estimate"}
    model = rustystats.glm_dict("y", terms, frame, **options)
    return _linear(family, model.fit(tol=tolerance, max_iter=100, compute_covariance=False), frame)


def with_identifiers(data: Data) -> pd.DataFrame:
    """Panels name their firms and workers by number."""
    return as_pandas(data).assign(**{c: data.x[c].cat.codes.astype(int) for c in ("c0", "c1")})


def gradfit_absorbed(family: str, frame: pd.DataFrame, tolerance: float):
    result = gradfit.fit(frame, formula=FORMULA, cluster="c0", plugins=COSTS[family]())
    return [result.theta, result.summary().standard_errors]


def fixest(library: str, family: str, demeaner: str | None = None) -> Contender:
    def fit(frame: pd.DataFrame, tolerance: float):
        peer = importlib.import_module(library)
        options = {"vcov": {"CRV1": "c0"}, "copy_data": False, "store_data": False, "lean": True}
        # Poisson's tolerance is on the deviance, which changes as the square of a step.
        inner = tolerance**0.5 if family == "poisson" else tolerance
        if demeaner == "MAP":
            options["demeaner"] = peer.MapDemeaner(fixef_tol=inner)
        elif demeaner == "LSMR":
            options["demeaner"] = peer.LsmrDemeaner(fixef_atol=inner, fixef_btol=inner)
        else:
            options["fixef_tol"] = inner
        if family == "poisson":
            model = peer.fepois(FORMULA, frame, iwls_tol=tolerance, **options)
        else:
            model = peer.feols(FORMULA, frame, **options)
        return [model.coef(), model.se()]

    return Contender(fit, with_identifiers)


TITLES = {
    "squared_error": "least squares",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "negative_binomial": "negative binomial",
}
CLAIMS, POLICIES = (9, (400, 60, 25, 10, 5)), (100_000, 9, (20, 8, 4))


def _table(floor, family, rows, numbers, levels, rivals, lean=False) -> Race:
    return Race(
        f"{TITLES[family]}, {rows:,} rows, {numbers} numbers and {sum(levels):,} levels",
        floor,
        (workloads.table, family, rows, numbers, levels),
        (reference.predictions, family),
        fitting(gradfit_model, family),
        rivals,
        gap=reference.prediction_gap,
        lean=lean,
    )


def _glum(family: str) -> dict[str, Contender]:
    return {"glum": fitting(glum_model, family)}


def _rustystats(family: str) -> Race:
    rival = Contender(functools.partial(rustystats, family), as_polars)
    return _table(None, family, *POLICIES, {"rustystats": rival})


def _absorbed(floor: float | None, family: str, library: str) -> Race:
    demeaners = ["MAP", "LSMR"] if library == "pyfixest" else [""]
    return Race(
        f"{TITLES[family]}, clustered errors, 900,000 rows, 40,000 and 800 levels absorbed",
        floor,
        (workloads.table, family, 900_000, 3, (40_000, 800)),
        (reference.absorbed, family),
        Contender(functools.partial(gradfit_absorbed, family), with_identifiers),
        {f"{library} {name}".strip(): fixest(library, family, name) for name in demeaners},
        gap=reference.estimates_gap,
    )


TWEEDIE = _glum("tweedie") | {"statsmodels GLM": Contender(statsmodels_tweedie, with_dummies)}
COUNTS = {
    f"statsmodels {method}": Contender(functools.partial(statsmodels_counts, method), with_dummies)
    for method in ["bfgs", "newton"]
}
TOLD_SHAPE = {
    "glum, told the shape": fitting(glum_model, "negative_binomial")._replace(form=with_best_shape)
}
RACES = {
    "categories": _table(3, "poisson", 450_000, *CLAIMS, _glum("poisson"), lean=True),
    "levels": _table(3, "squared_error", 220_000, 5, (2200,), _glum("squared_error"), lean=True),
    "survey": _table(None, "squared_error", 20_000, 2, (4,) * 60, _glum("squared_error"))._replace(
        title="least squares, 20,000 rows, 60 categories of 4 levels"
    ),
    "tweedie": _table(3, "tweedie", *POLICIES, TWEEDIE),
    "negbin": _table(3, "negative_binomial", *POLICIES, COUNTS),
    "negbin-glum": _table(3, "negative_binomial", *POLICIES, TOLD_SHAPE),
    "poisson-rustystats": _rustystats("poisson"),
    "tweedie-rustystats": _rustystats("tweedie"),
    "negbin-rustystats": _rustystats("negative_binomial"),
    "absorb": _absorbed(4, "squared_error", "pyfixest"),
    "absorb-poisson": _absorbed(4, "poisson", "pyfixest"),
    "absorb-fereg": _absorbed(None, "squared_error", "fereg"),
    "absorb-poisson-fereg": _absorbed(None, "poisson", "fereg"),
    "predict": Race(
        "predicting 1,000,000 rows, 9 numbers and 500 levels",
        2,
        (workloads.table, "poisson", 1_000_000, *CLAIMS),
        (reference.predictions, "poisson", reference.TRAINING_ROWS),
        predicting(gradfit_model),
        {"glum": predicting(glum_model)},
        gap=reference.prediction_gap,
    ),
}
