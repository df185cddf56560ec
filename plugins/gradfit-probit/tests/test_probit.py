"""These need the package installed, since they find it by its entry point."""

import io
import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from gradfit_probit import Probit
from numpy.testing import assert_allclose

import gradfit
from gradfit.testing import check_cost

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
Y = (0.3 + X @ [1.0, -0.5] + RANDOM.normal(size=300) > 0) * 1
FAMILY = sm.families.Binomial(sm.families.links.Probit())
EXPECTED = sm.GLM(Y, sm.add_constant(X), FAMILY).fit(tol=1e-13, tol_criterion="params")


@pytest.fixture
def command(tmp_path):
    """Runs `gradfit ...` in a folder that holds data.csv, and returns what it printed."""
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).to_csv(tmp_path / "data.csv", index=False)
    program = shutil.which("gradfit", path=sysconfig.get_path("scripts")) or "gradfit"

    def run(line):
        done = subprocess.run(
            [program, *line.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_it_conforms():
    check_cost(Probit())


def test_against_statsmodels():
    result = gradfit.fit(X, Y, plugins=[Probit()])
    assert_allclose(result.theta, EXPECTED.params, rtol=1e-8)
    assert_allclose(result.summary().standard_errors, EXPECTED.bse, rtol=1e-8)
    assert_allclose(result.predict_proba(X)[:, 1], EXPECTED.mu, rtol=1e-7)


def test_admissions():
    default = Path(__file__).resolve().parents[4] / "shared" / "data"
    folder = Path(os.environ.get("GRADFIT_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set GRADFIT_REFERENCE_DATA to its folder")
    expected = json.loads((folder / "expected.json").read_text())["models"]["admissions_probit"]
    frame = pd.read_csv(folder / expected["file"])
    summary = gradfit.fit(frame, "admit", plugins=[Probit()], categorical=["rank"]).summary()
    for field, key in [("estimate", "coefficients"), ("standard_error", "standard_errors")]:
        found = {line.name: getattr(line, field) for line in summary.coefficients}
        assert found == pytest.approx(expected[key], rel=1e-6)
    for score in ("deviance", "null_deviance", "log_likelihood", "aic"):
        assert summary.scores[score] == pytest.approx(expected[score], rel=1e-9)


def test_separated_classes_have_no_optimum():
    with pytest.raises(gradfit.FitError, match="separated"):
        gradfit.fit(X, X[:, 0] > 0, plugins=[Probit()])


def test_installing_it_changes_no_default():
    assert gradfit.fit(X, Y).cost_name == "logistic"


def test_it_is_listed_with_its_package(command):
    assert "gradfit-probit" in command("plugins")


def test_by_name_in_a_spec(command, tmp_path):
    (tmp_path / "spec.yaml").write_text(
        "version: 1\ntitle: Probit\ndata: {file: data.csv, target: y}\nplugins: [probit]\n"
        "expect: {status: converged}\n"
    )
    (run,) = json.loads(command("run spec.yaml --json"))
    assert_allclose(run["theta"], EXPECTED.params, rtol=1e-8)


def test_by_name_as_a_cost_and_in_a_saved_model(command):
    fitted = json.loads(command("fit data.csv --cost probit --save model.json --json"))
    assert_allclose(fitted["standard_errors"], EXPECTED.bse, rtol=1e-8)
    predicted = pd.read_csv(io.StringIO(command("predict model.json data.csv")))
    assert_allclose(predicted["probability"], EXPECTED.mu, rtol=1e-7)
