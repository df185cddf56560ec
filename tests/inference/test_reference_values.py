"""Standard errors and scores against certified and published values."""

import json

import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit_plugins import Gamma, Logistic, Poisson, Polynomial, SquaredError

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
COSTS = {"binomial": Logistic, "poisson": Poisson, "gaussian": SquaredError, "gamma": Gamma}
MODELS = [
    *["titanic_logit", "titanic_logit_7", "titanic_table_logit", "admissions_logit"],
    *["warpbreaks_poisson", "insurance_poisson", "stackloss_ols", "mtcars_ols", "mtcars_logit"],
    *["mtcars_gamma_log", "penguins_ols", "penguins_ols_factors"],
]


@pytest.mark.parametrize("name", NIST)
def test_nist_to_twelve_digits(name, reference_data):
    certified = json.loads((reference_data / "nist/certified.json").read_text())[name]
    data = np.genfromtxt(reference_data / f"nist/{name}.csv", delimiter=",", names=True)
    x = np.column_stack([data[column] for column in data.dtype.names if column != "y"])
    plugins = [Polynomial(certified["degree"])]
    result = gradfit.fit(x, data["y"], plugins=plugins, fit_intercept=certified["intercept"])
    summary = result.summary()
    expected = np.array(certified["standard_errors"], dtype=float)
    np.testing.assert_allclose(summary.standard_errors, expected, rtol=1e-12)
    for score in ("residual_sd", "r_squared"):
        np.testing.assert_allclose(summary.scores[score], float(certified[score]), rtol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_published_models(name, reference_data):
    expected = json.loads((reference_data / "expected.json").read_text())["models"][name]
    frame = pd.read_csv(reference_data / expected["file"])
    # A leading "!" sorts the reference's baseline level first.
    for column, baseline in expected["baseline_levels"].items():
        if isinstance(baseline, str):
            frame[column] = frame[column].replace(baseline, f"!{baseline}")
    summary = gradfit.fit(
        frame,
        expected["target"],
        plugins=[COSTS[expected["family"]]()],
        features=expected["features"],
        categorical=list(expected["baseline_levels"]),
        counts=expected.get("frequency_weights"),
        exposure="Holders" if "offset" in expected else None,
        missing="drop",
    ).summary(errors="model")
    errors = {line.name: line.standard_error for line in summary.coefficients}
    assert errors == pytest.approx(expected["standard_errors"], rel=1e-6)
    expected["accuracy"] = expected.pop("training_accuracy", None)
    for score in ("deviance", "null_deviance", "log_likelihood", "aic", "r_squared", "accuracy"):
        if expected.get(score) is not None:
            assert summary.scores[score] == pytest.approx(expected[score], rel=1e-9), score
