"""Default fits of real data against certified and independently computed values."""

import json

import numpy as np
import pandas as pd
import pytest

import gradfit
import gradfit_plugins as gp
from gradfit import registry
from oracles import read_numbers, run

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
FAMILIES = {"gaussian": gp.SquaredError, "binomial": gp.Logistic, "poisson": gp.Poisson}
FAMILIES |= {"gamma": gp.Gamma}
# What the message must say for each hard case that has no answer.
REFUSALS = {
    "negative_weight": (gradfit.InputError, "'w'.*row 7"),
    "missing_target": (gradfit.InputError, "'y'.*missing.*row 11"),
    "poisson_negative_count": (gradfit.InputError, "'y' is -1 in row 5"),
    "unseen_category": (gradfit.InputError, "site.*delta|delta.*site"),
    "perfect_separation": (gradfit.FitError, "perfectly separated by 'x'.*Ridge"),
    "quasi_separation": (gradfit.FitError, "separated by 'marker' in"),
}


@pytest.fixture(scope="module")
def expected(reference_data):
    return json.loads((reference_data / "expected.json").read_text())


def fit_model(folder, model, *plugins):
    """Fit an entry of expected.json, with its own baseline levels."""
    frame = pd.read_csv(folder / model["file"]).dropna(subset=[model["target"], *model["features"]])
    names = [name for name in model.get("coefficients", []) if name != "intercept"]
    columns = {}
    for name in model["features"] if model.get("family") == "multinomial" else names:
        column, _, level = name.partition("=")
        columns[name] = (frame[column].astype(str) == level) * 1.0 if level else frame[column]
    options = {"sample_weight": frame["Freq"]} if "frequency_weights" in model else {}
    options |= {"offset": np.log(frame["Holders"])} if "offset" in model else {}
    return run(pd.DataFrame(columns), frame[model["target"]], *plugins, **options)


@pytest.mark.parametrize("name", NIST)
def test_nist_to_twelve_digits(reference_data, name):
    certified = json.loads((reference_data / "nist/certified.json").read_text())[name]
    frame = pd.read_csv(reference_data / f"nist/{name}.csv", dtype=str).map(float)
    plugins = [gp.Polynomial(certified["degree"])]
    result = gradfit.fit(frame, "y", plugins=plugins, fit_intercept=certified["intercept"])
    np.testing.assert_allclose(result.theta, np.array(certified["coefficients"], float), rtol=1e-12)


def test_every_hard_case(reference_data):
    folder = reference_data / "hard"
    cases = json.loads((folder / "cases.json").read_text())
    assert len(cases) >= 23

    def attempt(case):
        frame = pd.read_csv(folder / f"{case['name']}.csv")
        frame = frame.astype("float32") if case.get("load_as") == "float32" else frame
        y = frame.pop("y").to_numpy()[:, None] if case.get("load_as") == "y_column_vector" else "y"
        plugins = [gp.Polynomial(case["degree"]), registry.create(case["cost"])]
        weight = "w" if case["weights"] else None
        result = gradfit.fit(frame, y, plugins=plugins, sample_weight=weight)
        new = pd.read_csv(folder / case["predict_csv"]) if "predict_csv" in case else frame
        return result, result.predict(new)

    for case in cases:
        name, right = case["name"], case["right"]
        if name in REFUSALS:
            with pytest.raises(REFUSALS[name][0], match=REFUSALS[name][1]):
                attempt(case)
            continue
        result, predictions = attempt(case)
        if "predictions" in right:
            np.testing.assert_allclose(predictions, right["predictions"], rtol=1e-9, err_msg=name)
        else:
            theta = right.get("coefficients") or case["accept_coefficients"]
            np.testing.assert_allclose(result.theta, theta, rtol=1e-9, err_msg=name)
        assert ("also_flag" in case) == any("Redundant" in note for note in result.notes), name


def test_every_generalised_linear_model(reference_data, expected):
    models = [m for m in expected["models"].values() if m.get("family") in FAMILIES]
    models = [model for model in models if model["link"] != "probit"]
    assert len(models) == 12
    for model in models:
        result = fit_model(reference_data, model, FAMILIES[model["family"]]())
        np.testing.assert_allclose(result.theta, list(model["coefficients"].values()), rtol=1e-7)


def test_huber_with_estimated_and_with_given_threshold(reference_data, expected):
    model = expected["models"]["stackloss_huber"]
    for cost in (gp.Huber(), gp.Huber(model["delta_in_target_units"])):
        result = fit_model(reference_data, model, cost)
        np.testing.assert_allclose(result.theta, list(model["coefficients"].values()), rtol=1e-8)


@pytest.mark.parametrize("quantile", [0.1, 0.25, 0.5, 0.75, 0.9])
def test_quantiles(reference_data, expected, quantile):
    model = expected["models"][f"engel_quantile_{quantile}"]
    result = fit_model(reference_data, model, gp.Quantile(quantile))
    assert result.cost == pytest.approx(model["mean_pinball_loss"], rel=1e-10)
    np.testing.assert_allclose(result.theta, list(model["coefficients"].values()), rtol=1e-7)


def test_iris(reference_data, expected):
    def table(model):
        return np.array([list(part.values()) for part in model["coefficients"].values()]).T

    model = expected["models"]["iris_multinomial_sepal_length"]
    theta = fit_model(reference_data, model).theta
    assert not theta[:, 0].any()
    np.testing.assert_allclose(theta[:, 1:], table(model), rtol=1e-7)
    model = expected["models"]["iris_multinomial_l2"]
    result = fit_model(reference_data, model, gp.Ridge(1 / 150, standardize=False))
    np.testing.assert_allclose(result.theta, table(model), rtol=1e-6)
    assert 150 * result.cost == pytest.approx(model["objective_value"], rel=1e-10)
    model = expected["models"]["iris_multinomial_all_unpenalised"]
    assert fit_model(reference_data, model).status == "unbounded"


@pytest.mark.parametrize("name", ["ex1data1", "ex1data2", "ex2data1"])
def test_course_optima(reference_data, expected, name):
    result = gradfit.fit(*read_numbers(reference_data / f"ng/{name}.txt"))
    np.testing.assert_allclose(result.theta, expected["ng"][name]["theta_optimum"], rtol=1e-9)
    assert result.cost == pytest.approx(expected["ng"][name]["cost_optimum"], rel=1e-12)


def test_the_courses_1500_textbook_steps(reference_data, expected):
    x, y = read_numbers(reference_data / "ng/ex1data1.txt")
    with pytest.warns(gradfit.ConvergenceWarning, match="short of the optimum"):
        result = gradfit.fit(x, y, plugins=[gp.GradientDescent(0.01), gp.IterationCap(1500)])
    right = expected["ng"]["ex1data1"]["theta_after_1500_steps_alpha_0_01"]
    np.testing.assert_allclose(result.theta, right, rtol=1e-12)


def test_the_courses_regularised_classifier(reference_data, expected):
    x, y = read_numbers(reference_data / "ng/ex2data2.txt")
    plugins = [gp.Polynomial(6), gp.Ridge(1 / len(y), standardize=False)]
    right = expected["ng"]["ex2data2"]["theta_optimum_lambda1"]
    np.testing.assert_allclose(gradfit.fit(x, y, plugins=plugins).theta, right, rtol=1e-7)


def test_the_courses_classifier_oscillates_at_rate_one_hundredth(reference_data):
    result = run(*read_numbers(reference_data / "ng/ex2data1.txt"), gp.GradientDescent(0.01))
    assert result.status == "diverged"
    assert "oscillating" in result.message
    assert "0.01 is too large" in result.message
