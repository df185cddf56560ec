"""Tests of restrictions on a fit's coefficients: `result.test` and `result.anova`."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.matrix import Positions
from gradfit.core.values import Array
from gradfit.display import ResultTable
from gradfit.fitting.fit import Fit
from gradfit.inference.covariance import BELOW_FLOOR, Covariance, covariance_for
from gradfit.inference.fitted import NoErrors, refit
from gradfit.inference.information import NOT_UNIQUE
from gradfit.inference.restrictions import read_restrictions
from gradfit.inference.summary import Coefficient, lengths
from gradfit.numerics.redundancy import cancelled


def wald_test(fit: Fit, hypothesis: str, errors: Any, lags: int | None) -> ResultTable:
    """See `Result.test`."""
    labels = fit.classes if fit.theta.ndim == 2 and fit.classes else [None]
    names = [Coefficient(name, label, 0.0).title for name in fit.names for label in labels]
    used, matrix, wanted = read_restrictions(hypothesis, names)
    covariance = covariance_for(fit, errors, lags)

    def statistic(own: Covariance) -> float:
        factor = own.user_factor[fit.problem.layout.reported].reshape(len(names), -1)[used]
        if np.isnan(factor).any():
            name = names[used[int(np.isnan(factor[:, 0]).argmax())]]
            raise InputError(f"{name!r} has no standard error, so it cannot be tested.")
        reduced, values = _row_reduced(matrix, wanted, lengths(factor))
        return wald(reduced @ fit.theta.ravel()[used] - values, reduced @ factor, own.errors)

    rows = [fit.problem.layout.reported.start + at // len(labels) for at in used]
    notes = notes_on_test(covariance, len(matrix), rows)
    chi_squared = checked(statistic(covariance), statistic, covariance, "this test", notes)
    scaled = matrix / np.abs(matrix).max(axis=0).clip(1e-300)
    if math.isnan(chi_squared) or np.linalg.matrix_rank(scaled.T / lengths(scaled)) < len(matrix):
        raise InputError(
            "These restrictions have no joint test: some follow from the others or contradict "
            "them, or they outnumber the clusters, or the fit is exact."
        )
    values = outcome(chi_squared, len(matrix), covariance.freedom)
    heading = describe("{test}", covariance, likelihood=False)
    return ResultTable.of_row(heading, hypothesis, values, notes)


def _row_reduced(matrix: Array, wanted: Array, errors: Array) -> tuple[Array, Array]:
    """The same restrictions, kept apart: a − b and b look alike if b's error is far the larger."""
    from scipy.linalg import qr

    rotation, triangle, order = qr(matrix * errors, pivoting=True)
    reduced = triangle[:, np.argsort(order)] / np.where(errors > 0, errors, 1.0)
    return reduced, rotation.T @ wanted


def checked(
    chi_squared: float,
    statistic: Callable[[Covariance], float],
    covariance: Covariance,
    what: str,
    notes: list[str],
) -> float:
    """Wald's χ², or the largest `statistic` under the covariance's floors if it is far above that.

    A difference of variances, as under two-way clustering, can be near 0 in some direction by
    chance. A joint test is dominated by that direction, and would reject because of noise.
    """
    others = (statistic(own) for own in covariance.under_floors)
    most = max((other for other in others if not math.isnan(other)), default=math.inf)
    if not chi_squared > BELOW_FLOOR * most:
        return chi_squared
    notes.append(
        f"For {what}, the covariance is implausibly small, so the statistic is the largest that "
        "its parts give alone, such as each way of clustering."
    )
    return most


def wald(gap: Array, factor: Array, errors: str) -> float:
    """gapᵀ (FFᵀ)⁻¹ gap, or NaN if that covariance is singular or unknown."""
    gap, factor = gap.ravel(), factor.reshape(gap.size, factor.shape[-1])
    size = lengths(factor)
    if not (0 < len(gap) <= factor.shape[1] and (size > 0).all()):
        return math.nan if len(gap) else 0.0
    vectors, values, _ = np.linalg.svd(factor / size[:, None], full_matrices=False)
    # Rounding in a sandwich leaves a singular direction at about 1e-8 of the others.
    singular = values[-1] < (1e-11 if errors == "model" else 1e-7) * values[0]
    return math.nan if singular else float((((gap / size) @ vectors / values) ** 2).sum())


def outcome(chi_squared: float, restrictions: int, freedom: float | None) -> dict[str, float]:
    """The statistic and its p-value: χ², or F if there are residual degrees of `freedom`."""
    from scipy.special import chdtrc, fdtrc

    statistic = float(np.maximum(chi_squared, 0.0)) if restrictions else math.nan
    if freedom is None:
        p_value = chdtrc(restrictions, statistic)
    else:
        statistic /= max(restrictions, 1)
        p_value = fdtrc(restrictions, freedom, statistic)
    return {"df": restrictions, "statistic": statistic, "p_value": float(p_value)}


def describe(title: str, covariance: Covariance, likelihood: bool) -> str:
    """A heading, with the kind of test in place of `{test}`."""
    ratio = likelihood and not covariance.fitted.least_squares
    title = title.format(
        test="likelihood ratio test" if ratio else "test" if likelihood else "Wald test"
    )
    freedom = None if ratio else covariance.freedom
    statistic = "χ²" if freedom is None else f"F with {freedom:,.0f} residual degrees of freedom"
    return f"{title[0].upper()}{title[1:]} ({statistic}, {covariance.errors} errors)"


def notes_on_test(covariance: Covariance, restrictions: float, rows: list[int]) -> list[str]:
    """The errors' notes, and a caution if a sandwich has too little data for these rows of θ."""
    units = (covariance.freedom or covariance.fitted.observations) + 1  # clusters, or else rows
    # Only a difference of variances has floors, and it is noisier than any one of its terms.
    most = max(math.sqrt(units), 5) / (2 if covariance.floors else 1)
    too_many = covariance.errors != "model" and restrictions > most
    if covariance.support and restrictions > 1 and not too_many:  # as when few units are treated
        too_many = bool(covariance.support.below(3 * restrictions, np.array(rows, np.intp))[0].size)
    caution = (
        f"Under {covariance.errors} errors, tests of so many df give p-values that are too small."
    )
    return covariance.notes + [caution] * too_many


def by_likelihood(covariance: Covariance) -> bool:
    """Whether a drop in the loss can be tested. If not, a Wald test must do."""
    return covariance.errors == "model" and not covariance.fitted.problem.penalties


def likelihood_test(covariance: Covariance, drop: float, restrictions: int) -> dict[str, float]:
    """The test of a `drop` in the mean loss: F for least squares, and else a likelihood ratio."""
    fitted = covariance.fitted
    dispersion = 1.0 if fitted.cost.traits.dispersion == "fixed" else covariance.pearson
    chi_squared = 2 * drop * fitted.totals.weight / dispersion if dispersion else math.nan
    return outcome(chi_squared, restrictions, covariance.freedom if fitted.least_squares else None)


def beside_baseline(theta: Array, factor: Array) -> tuple[Array, Array]:
    """θ and its factor relative to the baseline class, with a class axis (length 1 if none)."""
    if theta.ndim == 1:
        return theta[:, None], factor[:, None]
    return theta[:, 1:] - theta[:, :1], factor[:, 1:]


def wald_without(covariance: Covariance, rows: Positions) -> tuple[float, int]:
    """Wald's χ² for leaving these rows of θ out of the model, and how many restrictions that is.

    With collinear columns, combinations that the remaining columns span are not restrictions.
    """
    if covariance.information.tied:  # the restrictions cannot be counted
        raise NoErrors(NOT_UNIQUE)
    fitted, problem = covariance.fitted, covariance.fitted.fit.problem
    theta, factor = beside_baseline(fitted.fit.model.coefficients, covariance.user_factor)
    redundant, size = ~covariance.information.kept[: len(theta)], np.ones(len(theta))
    aliased = np.empty((len(rows), 0))
    if redundant[problem.layout.slopes].any():
        mean, spread = problem.rows.moments
        size[problem.layout.intercept :] = np.where(spread > 0, spread, np.abs(mean))
        rows = rows[size[rows] > 0]
        probed = np.flatnonzero((redundant & (size > 0))[: problem.layout.slopes.stop])
        changes = (np.arange(len(size))[:, None] == probed) / size[probed]
        # These lie in the null space, which the usual conversion would project out.
        plain = attrs.evolve(fitted, centring=attrs.evolve(fitted.centring, redundant=None))
        changes = plain.to_user(cancelled(plain.problem, changes))
        vectors, values, _ = np.linalg.svd(changes[rows] * size[rows, None], full_matrices=False)
        aliased = vectors[:, values > 1e-6]
    count = (len(rows) - aliased.shape[1]) * theta.shape[1]
    gap, factor = theta[rows], np.where(redundant[rows, None, None], 0.0, factor[rows])
    if aliased.size and not np.isnan(factor).any():
        left = np.linalg.svd(aliased)[0][:, aliased.shape[1] :].T * size[rows]
        gap, factor = left @ gap, np.tensordot(left, factor, 1)
    return wald(gap, factor, covariance.errors), count


def anova(fit: Fit, errors: Any, lags: int | None) -> ResultTable:
    """See `Result.anova`."""
    covariance, layout = covariance_for(fit, errors, lags), fit.problem.layout
    terms, parts = _terms(fit)
    likelihood, information = by_likelihood(covariance), covariance.information
    # For least squares the two tests are the same, and Wald's needs no more fits.
    known = (information.covered == information.kept)[layout.slopes].all()
    refits = likelihood and not (covariance.fitted.least_squares and known)

    @functools.cache
    def without(own: Covariance, *names: str) -> Array:
        """The mean loss without these terms, or else Wald's χ², and the number of restrictions."""
        if not names:
            return np.array([fit.cost if refits else 0.0, 0])
        rows = np.concatenate([terms[name] for name in names])
        worse, count = wald_without(own, rows)
        if refits:
            columns = np.delete(np.arange(len(layout.features)), rows - layout.intercept)
            worse = _lowest_loss(fit, columns)
        return np.array([worse, count])

    lines, remarks, covers, needed = [], list[str](), _covers(fit, parts), []
    for name in terms:
        above = [term for term in terms if parts[name] < parts[term]]
        if any(term not in above and cover <= {name, *above} for term, cover in covers):
            lines.append(outcome(math.nan, 0, None))
            needed.append(name)
            continue

        def added(own: Covariance, name: str = name, above: list[str] = above) -> Array:
            return without(own, name, *above) - without(own, *above)

        change, count = added(covariance)
        if refits:
            lines.append(likelihood_test(covariance, change, int(count)))
        else:
            change = checked(change, lambda own: added(own)[0], covariance, name, remarks)
            lines.append(outcome(change, int(count), covariance.freedom))
    table = {key: [line[key] for line in lines] for key in ("df", "statistic", "p_value")}
    each = map(functools.partial(notes_on_test, covariance), table["df"], terms.values())
    notes = list(dict.fromkeys(itertools.chain(covariance.notes, *each, remarks)))
    notes += [f"{name} holds a part that a later term needs, so use compare." for name in needed]
    if np.isnan(table["p_value"]).sum() > len(needed):
        notes.append("A term has no test if the others explain it, or it has too many columns.")
    heading = describe("Type II {test}s", covariance, likelihood)
    return ResultTable(heading, list(terms), table, notes)


def _covers(fit: Fit, parts: dict[str, frozenset[str]]) -> list[tuple[str, set[str]]]:
    """Each term with a baseline level, and the earlier terms that stand for that level.

    In g/x + h/x, the slope of h's baseline level is part of g:x, so dropping g:x would remove it.
    """
    design, terms, found = fit.problem.design, list(parts), []
    factors = formula.factors if (formula := fit.model.encoding.formula) else []
    categories = {feature.category for feature in design.inputs}
    categories |= {factor.name for factor in factors if factor.is_comparison}
    # The intercept and absorbed effects are never dropped.
    staying = [{column.name} for column in fit.model.encoding.absorbed] + [set()] * design.intercept
    for at, term in enumerate(terms):
        for rest in (parts[term] - {own} for own in parts[term] & categories):
            cover = {t for t in terms[:at] if rest <= parts[t] and (rest or parts[t] <= categories)}
            if cover and rest not in staying:
                found.append((term, cover))
    return found


def _lowest_loss(fit: Fit, columns: Positions) -> float:
    if not (len(columns) or fit.problem.design.intercept):  # there is no coefficient left to fit
        return math.nan if fit.parameters else fit.problem.evaluate(0 * fit.state.theta).cost
    smaller = refit(fit.problem, fit.dataset, columns, fit.problem.design.intercept)
    return smaller.state.cost if smaller.stop.status == "converged" else math.nan


def _terms(fit: Fit) -> tuple[dict[str, list[int]], dict[str, frozenset[str]]]:
    """Each reported term's rows of θ, and the factors that it is a product of."""
    layout, inputs = fit.problem.layout, fit.problem.design.inputs
    # A column's name may contain operators, and a map's term may be named after a level.
    shown = itertools.takewhile(lambda feature: not feature.absorbed, inputs)
    owners = {f.name: f.category or f.name for f in shown}
    owners |= {name: name for name in owners.values()}
    odd = sorted(filter(re.compile(r"[()*=]").search, owners), key=len, reverse=True)
    words = re.compile("|".join(map(re.escape, odd)) or "(?!)")
    terms: dict[str, list[int]] = {}
    parts = {}
    for term, rows in layout.terms.items():
        if rows[0] < layout.slopes.stop:
            name = words.sub(lambda word: owners[word[0]], term)
            masked = words.sub(lambda word: "_" * len(word[0]), name)
            # A * inside a function's brackets is not an interaction.
            signs = [sign.start() for sign in re.finditer(r"\*", masked)]
            cuts = [at for at in signs if masked.count("(", 0, at) == masked.count(")", 0, at)]
            ends = itertools.pairwise([-1, *cuts, len(name)])
            parts[name] = frozenset(name[a + 1 : b] for a, b in ends)
            terms.setdefault(name, []).extend(rows)
    return terms, parts
