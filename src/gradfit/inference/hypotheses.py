"""Tests of restrictions on a fit's coefficients: `result.test` and `result.anova`."""

import math
import re
from typing import Any

import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.display import ResultTable
from gradfit.fitting.fit import Fit
from gradfit.inference.covariance import Covariance, covariance_of, kind_of
from gradfit.inference.fitted import Fitted, refit
from gradfit.inference.restrictions import read_restrictions
from gradfit.inference.summary import Coefficient, lengths, user_factor


def wald_test(fit: Fit, hypothesis: str, errors: Any, lags: int | None) -> ResultTable:
    """See `Result.test`."""
    labels = fit.classes if fit.theta.ndim == 2 and fit.classes else [None]
    names = [Coefficient(name, label, 0.0).title for name in fit.names for label in labels]
    used, matrix, wanted = read_restrictions(hypothesis, names)
    kind, fitted = kind_of(errors, lags, fit), Fitted.of(fit)
    covariance = covariance_of(fitted, kind)
    factor = user_factor(fitted, covariance)[fit.problem.layout.reported]
    factor = factor.reshape(len(names), -1)[used]
    if np.isnan(factor).any():
        name = names[used[int(np.isnan(factor[:, 0]).argmax())]]
        raise InputError(f"{name!r} has no standard error, so it cannot be tested.")
    chi_squared = wald(matrix @ fit.theta.ravel()[used] - wanted, matrix @ factor)
    if math.isnan(chi_squared):
        raise InputError(
            "These restrictions have no joint test: some follow from the others, or they outnumber "
            "the clusters, or the fit is exact."
        )
    values = outcome(chi_squared, len(matrix), covariance.freedom)
    heading = f"Wald test {describe(covariance, covariance.freedom)}"
    return ResultTable.of_row(heading, hypothesis, values, covariance.notes)


def wald(gap: Array, factor: Array) -> float:
    """gapᵀ (FFᵀ)⁻¹ gap, or NaN if that covariance is singular or unknown."""
    size = lengths(factor)
    if not (0 < len(gap) <= factor.shape[1] and (size > 0).all()):
        return math.nan if len(gap) else 0.0
    vectors, values, _ = np.linalg.svd(factor / size[:, None], full_matrices=False)
    # Rounding in a sandwich leaves a singular direction at about 1e-8 of the others.
    singular = values[-1] < 1e-7 * values[0]
    return math.nan if singular else float((((gap / size) @ vectors / values) ** 2).sum())


def outcome(chi_squared: float, restrictions: int, freedom: float | None) -> dict[str, float]:
    """The statistic and its p-value: χ², or F if there are residual degrees of `freedom`."""
    from scipy.special import chdtrc, fdtrc

    statistic = float(np.maximum(chi_squared, 0.0)) if restrictions else math.nan
    if freedom is None:
        chance = chdtrc(restrictions, statistic)
    else:
        statistic /= max(restrictions, 1)
        chance = fdtrc(restrictions, freedom, statistic)
    return {"df": restrictions, "statistic": statistic, "p_value": float(chance)}


def describe(covariance: Covariance, freedom: float | None) -> str:
    statistic = "χ²" if freedom is None else f"F with {freedom:,.0f} residual degrees of freedom"
    return f"({statistic}, {covariance.errors} errors)"


def by_likelihood(fitted: Fitted, covariance: Covariance) -> bool:
    """Whether a drop in the loss can be tested. If not, a Wald test must do."""
    return covariance.errors == "model" and not fitted.problem.penalties


def likelihood_test(
    fitted: Fitted, covariance: Covariance, drop: float, restrictions: int
) -> dict[str, float]:
    """The test of a `drop` in the mean loss: F for least squares, and else a likelihood ratio."""
    dispersion = 1.0 if fitted.cost.traits.dispersion == "fixed" else covariance.pearson
    chi_squared = 2 * drop * fitted.totals.weight / dispersion if dispersion else math.nan
    return outcome(chi_squared, restrictions, covariance.freedom if fitted.least_squares else None)


def anova(fit: Fit, errors: Any, lags: int | None) -> ResultTable:
    """See `Result.anova`."""
    kind, fitted = kind_of(errors, lags, fit), Fitted.of(fit)
    covariance = covariance_of(fitted, kind)
    layout, information = fit.problem.layout, covariance.information
    factor, kept = user_factor(fitted, covariance), information.kept[: layout.width]
    theta, classes = fit.model.coefficients, max(layout.classes - 1, 1)
    if layout.classes:
        theta, factor = theta[:, 1:], factor[:, 1:]
    terms = {
        name: frozenset(row for row in rows if kept[row])
        for name, rows in layout.terms.items()
        if rows[0] < layout.slopes.stop
    }
    likelihood = by_likelihood(fitted, covariance)
    # For least squares the two tests are the same, and Wald's needs no more fits.
    refits = likelihood and not (
        fitted.least_squares and (information.covered[layout.slopes] == kept[layout.slopes]).all()
    )
    known = {frozenset[int](): fit.cost if refits else 0.0}

    def worse_without(rows: frozenset[int]) -> float:
        """The mean loss without these rows of θ, or Wald's χ² for their being 0."""
        if rows not in known and refits:
            left = kept.copy()
            left[list(rows)] = False
            columns = np.flatnonzero(left[layout.intercept :])
            smaller = refit(fit.problem, fit.dataset, columns, layout.intercept)
            known[rows] = smaller.state.cost if smaller.stop.status == "converged" else math.nan
        elif rows not in known:
            at = sorted(rows)
            known[rows] = wald(theta[at].ravel(), factor[at].reshape(-1, factor.shape[-1]))
        return known[rows]

    parts, lines = {name: _parts(name) for name in terms}, []
    for name, rows in terms.items():
        above = frozenset[int]().union(*(terms[t] for t in terms if parts[name] < parts[t]))
        change, count = worse_without(above | rows) - worse_without(above), len(rows) * classes
        if refits:
            lines.append(likelihood_test(fitted, covariance, change, count))
        else:
            lines.append(outcome(change, count, covariance.freedom))
    ratio = likelihood and not fitted.least_squares
    how = "likelihood ratio tests" if ratio else "tests" if likelihood else "Wald tests"
    table = {key: [line[key] for line in lines] for key in ("df", "statistic", "p_value")}
    notes = list(covariance.notes)
    if np.isnan(table["p_value"]).any():
        notes.append("A term has no test if it is redundant, or has too many columns for one.")
    heading = f"Type II {how} {describe(covariance, None if ratio else covariance.freedom)}"
    return ResultTable(heading, list(terms), table, notes)


def _parts(term: str) -> frozenset[str]:
    """What an interaction multiplies. A sign inside a function's brackets joins nothing."""
    return frozenset(re.split(r"\*(?![^(]*\))", term))
