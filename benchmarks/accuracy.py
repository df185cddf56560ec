"""Correct digits on NIST's linear regression sets: `python -m benchmarks.accuracy FOLDER`.

FOLDER holds `certified.json` and a CSV for each set. Settings are the defaults, except that
statsmodels is also given its more accurate QR method.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression

import gradfit
from gradfit_plugins import Polynomial, SquaredError

CERTIFIED_DIGITS = 15


def fits(x: np.ndarray, y: np.ndarray, degree: int, intercept: bool) -> dict:
    powers = np.hstack([x**k for k in range(1, degree + 1)])
    columns = np.c_[np.ones(len(y)), powers] if intercept else powers

    def estimated(estimator):
        estimator.fit(powers, y)
        return np.append(estimator.intercept_, estimator.coef_)[not intercept :]

    plugins = [Polynomial(degree), SquaredError()]
    return {
        "gradfit": lambda: gradfit.fit(x, y, plugins=plugins, fit_intercept=intercept).theta,
        "scikit-learn": lambda: estimated(LinearRegression(fit_intercept=intercept)),
        "statsmodels": lambda: sm.OLS(y, columns).fit().params,
        "statsmodels, QR": lambda: sm.OLS(y, columns).fit(method="qr").params,
        "glum": lambda: estimated(GeneralizedLinearRegressor(fit_intercept=intercept)),
        "numpy": lambda: np.linalg.lstsq(columns, y)[0],
    }


def digits(fit, certified: np.ndarray) -> float:
    """Those of the worst coefficient. A library that raises gets none."""
    try:
        error = np.abs(fit() / certified - 1).max()
    except (np.linalg.LinAlgError, ValueError):
        return 0.0
    return float(np.clip(-np.log10(max(error, 1e-300)), 0, CERTIFIED_DIGITS)) + 0.0


def main() -> None:
    warnings.simplefilter("ignore")
    folder, table = Path(sys.argv[1]), {}
    for name, right in json.loads((folder / "certified.json").read_text()).items():
        data = np.genfromtxt(folder / f"{name}.csv", delimiter=",", names=True)
        x = np.column_stack([data[column] for column in data.dtype.names if column != "y"])
        libraries = fits(x, data["y"], right["degree"], right["intercept"])
        certified = np.array(right["coefficients"], dtype=float)
        table[name] = [digits(fit, certified) for fit in libraries.values()]
    table["**worst**"] = np.min(list(table.values()), axis=0)
    print("| set | " + " | ".join(libraries) + " |\n|---|" + "--:|" * len(libraries))
    for name, row in table.items():
        print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in row) + " |")


if __name__ == "__main__":
    main()
