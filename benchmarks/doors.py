"""The other ways in: summaries, margins, the scikit-learn estimators, specs and commands."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import joblib
import numpy as np

import gradfit
from benchmarks import reference, workloads
from benchmarks.contenders import SKLEARN_LOGISTIC, SKLEARN_SQUARES, fitted
from benchmarks.definitions import CACHE, Contender, Race
from benchmarks.dense import LBFGS, NEWTON, SQUARES, tall
from benchmarks.workloads import Data
from gradfit_plugins import Logistic

SCRIPT = """
import sys
import numpy as np
import polars as pl

table = pl.read_csv(sys.argv[1]).to_numpy()
a = np.c_[np.ones(len(table)), table[:, :-1]]
print(np.linalg.lstsq(a, table[:, -1])[0].tolist())
"""
# A child's peak starts at its parent's size, so the command is run from a small parent.
PEAK = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def summary(data: Data, tolerance: float):
    table = gradfit.fit(data.x, data.y).summary()
    str(table)
    return [table.theta, table.standard_errors]


def statsmodels_summary(data: Data, tolerance: float):
    import statsmodels.api as sm

    result = sm.OLS(data.y, np.c_[np.ones(len(data.y)), data.x]).fit()
    str(result.summary())
    return [result.params, result.bse]


def margins(data: Data, tolerance: float):
    table = gradfit.fit(data.x, data.y, plugins=[Logistic()]).margins()
    return [table.estimate, table.standard_error]


def statsmodels_margins(data: Data, tolerance: float):
    import statsmodels.api as sm

    model = sm.Logit(data.y, np.c_[np.ones(len(data.y)), data.x])
    effects = model.fit(tol=tolerance, disp=False).get_margeff()
    return [effects.margeff, effects.margeff_se]


def estimator(name: str) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        import gradfit.sklearn

        return fitted(getattr(gradfit.sklearn, name)(), data)

    return Contender(fit)


def as_csv(data: Data) -> Path:
    import polars as pl

    file = CACHE / f"{joblib.hash(data.y)[:12]}.csv"
    if not file.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        frame = pl.DataFrame(data.x, schema=[f"x{j}" for j in range(data.x.shape[1])])
        frame.with_columns(y=data.y).write_csv(file.with_suffix(".part"), float_precision=6)
        file.with_suffix(".part").replace(file)
    return file


def as_spec(data: Data) -> Path:
    file = as_csv(data)
    spec = file.with_suffix(".yaml")
    spec.write_text(f"version: 1\ntitle: A race\ndata: {{file: {file.name}, target: y}}\n")
    return spec


def run_spec(spec: Path, tolerance: float) -> np.ndarray:
    from gradfit import specs

    return specs.run_spec(specs.load_spec(spec)).runs[0].result.theta


def read_and_solve(file: Path, tolerance: float) -> np.ndarray:
    import polars as pl

    table = pl.read_csv(file).to_numpy()
    return np.linalg.lstsq(np.c_[np.ones(len(table)), table[:, :-1]], table[:, -1])[0]


def output(command: list) -> str:
    # An installed package has its bytecode, so a checkout is given some too.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | bytecode)
    if done.returncode:
        raise RuntimeError(done.stderr[-300:])
    return done.stdout


def peak_memory(command: list) -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * int(output([sys.executable, "-c", PEAK, *command]))


def fit_command(data: Data) -> list:
    return [Path(sysconfig.get_path("scripts"), "gradfit"), "fit", as_csv(data)]


def gradfit_fit(command: list, tolerance: float):
    output(command)  # what is timed prints the usual table, which has too few digits to check
    return lambda: json.loads(output([*command, "--json"]))["theta"]


def _file(title: str, floor: float | None, shape: tuple, contender: Contender, rival: Contender):
    data, answer = (workloads.to_write, *shape), (reference.optimum, SQUARES)
    return Race(title, floor, data, answer, contender, {"a polars and numpy script": rival})


COMMAND = Contender(gradfit_fit, fit_command, memory=peak_memory)
BY_SCRIPT = Contender(
    lambda command, tolerance: json.loads(output(command)),
    lambda data: [sys.executable, "-c", SCRIPT, as_csv(data)],
    tolerant=False,
    memory=peak_memory,
)
RACES = {
    "summary": Race(
        "least squares with a printed summary, 300 × 6",
        3,
        (workloads.tall, SQUARES, 300, 6, False),
        (reference.theta_and_errors,),
        Contender(summary),
        {"statsmodels OLS": Contender(statsmodels_summary, tolerant=False)},
        gap=reference.estimates_gap,
    ),
    "margins": Race(
        "logistic with marginal effects, 100,000 × 15",
        None,
        (workloads.tall, "logistic", 100_000, 15, False),
        (reference.logistic_margins,),
        Contender(margins),
        {"statsmodels Logit": Contender(statsmodels_margins)},
        gap=reference.estimates_gap,
    ),
    "regressor": tall(
        "`GradfitRegressor`",
        1,
        SQUARES,
        (200, 5),
        False,
        SKLEARN_SQUARES,
        *SKLEARN_SQUARES,
        contender=estimator("GradfitRegressor"),
    ),
    "classifier": tall(
        "`GradfitClassifier`",
        1,
        "logistic",
        (200, 5),
        False,
        SKLEARN_LOGISTIC,
        NEWTON,
        LBFGS,
        contender=estimator("GradfitClassifier"),
    ),
    "spec": _file(
        "`run_spec` on a CSV, 50,000 × 10",
        None,
        (50_000, 10),
        Contender(run_spec, as_spec),
        Contender(read_and_solve, as_csv, tolerant=False),
    ),
    "command": _file("`gradfit fit`, 50 rows", 0.6, (50, 3), COMMAND, BY_SCRIPT),
    "command-large": _file(
        "`gradfit fit`, a 200 MB CSV", 1, (1_000_000, 20), COMMAND, BY_SCRIPT
    )._replace(lean=True),
}
