"""The test of a fit against a larger one that contains it."""

import math
from typing import Any

import numpy as np

from gradfit import registry
from gradfit.core.blocks import Block, linear
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, affine
from gradfit.core.problem import Problem
from gradfit.display import ResultTable, first_few
from gradfit.fitting.fit import Fit
from gradfit.inference import hypotheses
from gradfit.inference.covariance import Covariance, covariance_of, kind_of
from gradfit.inference.fitted import Fitted
from gradfit.inference.goodness import log_likelihood, parameter_count
from gradfit.inference.information import MAX_REPORTED
from gradfit.numerics import column_sizes

# Nesting is checked on a sample of about this many rows, plus ten for each coefficient.
CHECKED_ROWS = 5_000
# If they miss a rare column, all the rows are checked, up to this many cells.
MAX_CHECKED_CELLS = 20_000_000
NOT_NESTED = (
    "The first fit must lie within the second: the second must have more coefficients, and be "
    "able to make each of the first one's columns. To rank other fits, use their AIC or "
    "cross_validate."
)


def compare_fits(smaller: Fit, larger: Fit, errors: Any, lags: int | None) -> ResultTable:
    """See `gradfit.compare`."""
    kind = kind_of(errors, lags, larger.plugins)
    small, large = Fitted.of(smaller), Fitted.of(larger)
    size = CHECKED_ROWS + 10 * min(len(large.theta), MAX_REPORTED)
    _require_comparable(
        small, large, *(fit.problem.inputs.sample(size) for fit in (smaller, larger))
    )
    covariance = covariance_of(large, kind)
    # Of the smaller fit only the likelihood is needed, for which the cheapest errors do.
    plain = kind_of("sandwich" if small.cost.traits.dispersion is None else "model")
    both = [covariance_of(small, plain), covariance]
    if (restrictions := covariance.information.rank - both[0].information.rank) <= 0:
        raise InputError(NOT_NESTED)
    old = {"intercept", *smaller.names}
    rows = enumerate(larger.names, large.problem.layout.reported.start)
    added = {at: name for at, name in rows if name not in old}
    notes = hypotheses.notes_on_test(covariance, restrictions, list(added))
    chi_squared, tested = _wald_of_added(small, covariance, size, notes)
    if added:
        notes.append(f"Only the larger fit has {first_few(added.values())}.")
    if likelihood := hypotheses.by_likelihood(covariance):
        test = hypotheses.likelihood_test(covariance, smaller.cost - larger.cost, restrictions)
    elif tested == restrictions and not math.isnan(chi_squared):
        chi_squared = hypotheses.checked(
            chi_squared,
            lambda own: _wald_of_added(small, own, size, [])[0],
            covariance,
            "this test",
            notes,
        )
        test = hypotheses.outcome(chi_squared, restrictions, covariance.freedom)
    else:
        raise InputError(
            f"The added coefficients have no joint test under {covariance.errors} errors: they are "
            "absorbed, or too many for the clusters or rows."
        )
    heading = hypotheses.describe("{test} of nested fits", covariance, likelihood)
    counts = np.array(list(map(parameter_count, both)))
    likelihoods = np.array(list(map(log_likelihood, both)), float)
    columns = {
        "parameters": counts,
        "log_likelihood": likelihoods,
        "aic": 2 * counts - 2 * likelihoods,
        "bic": math.log(large.observations) * counts - 2 * likelihoods,
        **{key: [math.nan, value] for key, value in test.items()},
    }
    return ResultTable(heading, ["smaller", "larger"], columns, notes, test)


def _require_comparable(small: Fitted, large: Fitted, one: Block, other: Block) -> None:
    costs = [fitted.fit.problem.cost.plugin.instance for fitted in (small, large)]
    tuned = [{*fitted.cost.retuned} for fitted in (small, large)]
    same = type(costs[0]) is type(costs[1]) and (
        any(tuned) or registry.options_of(costs[0]) == registry.options_of(costs[1])
    )
    if not same:
        raise InputError(f"The two fits must have the same cost, not {costs[0]} and {costs[1]}.")
    penalties = [[plugin.name for plugin in fitted.problem.penalties] for fitted in (small, large)]
    if penalties[0] != penalties[1]:
        raise InputError(
            f"The two fits must have the same penalty, not {penalties[0]} and {penalties[1]}."
        )
    if (
        small.observations != large.observations
        and small.fit.dataset.counted != large.fit.dataset.counted
    ):
        raise InputError(
            "The two fits must have the same weights, but only one has them as counts."
        )
    counts = [fitted.problem.rows.count for fitted in (small, large)]
    if counts[0] != counts[1]:
        why = "If missing values dropped some, give the smaller complete=[the larger's columns]."
        if counts[0] < counts[1]:
            why = "The smaller model must use no column that the larger lacks."
        elif large.fit.dataset.encoding.absorbed and not large.cost.traits.quadratic:
            why += " If absorbed levels with no optimum were left out, remove their rows from both."
        raise InputError(
            f"The two fits must use the same rows, not {counts[0]:,} and {counts[1]:,}. {why}"
        )
    totals = [fitted.fit.problem.inputs.sweep(_totals) for fitted in (small, large)]
    # The sample shows the rows' order, and the totals a change in any row.
    each = zip(_row_vectors(one), _row_vectors(other), *totals, strict=True)
    for name, (left, right, own, others) in zip(("target", "weights", "offset"), each, strict=True):
        alike = len(left) == len(right) and np.allclose(left, right, rtol=1e-12, atol=0)
        if not (alike and np.allclose(own, others, rtol=1e-12, atol=0)):
            raise InputError(f"The two fits must have the same rows and {name}.")


def _row_vectors(block: Block) -> Array:
    """The targets, weights and offsets."""
    ones = np.ones(len(block.y))
    return np.array(
        [block.y, block.weigh(ones), 0 * ones if block.offset is None else block.offset]
    )


def _totals(block: Block) -> Array:
    sides = _row_vectors(block)
    parts = sides.clip(min=0), sides.clip(max=0), np.sqrt(np.abs(sides))
    return np.column_stack([part.sum(axis=1) for part in parts])


def _wald_of_added(
    small: Fitted, covariance: Covariance, size: int, notes: list[str]
) -> tuple[float, int]:
    """Wald's χ² for what the larger fit adds to the smaller, and how many restrictions that is."""
    large = covariance.fitted
    own, names = small.fit.problem.design.names, large.fit.problem.design.names
    positions = {name: at for at, name in enumerate(names)}
    if all(name in positions for name in own):  # though the same names can hide other columns
        placed, at = np.zeros(large.coefficients.shape), [positions[name] for name in own]
        placed[at] = small.fit.model.coefficients
        z = linear(small.fit.problem.rows.sample(size), placed[at])
        gap = linear(large.fit.problem.rows.sample(size), placed) - z
        miss = _means(large.fit.problem)[at] - _means(small.fit.problem)
        same = (np.abs(miss) <= 1e-10 * column_sizes(small.fit.problem)).all()
        if same and np.abs(gap).max() <= 1e-8 * np.ptp(z) + 1e-14 * np.abs(z).max():
            return hypotheses.wald_without(covariance, np.delete(np.arange(len(names)), at))
    if len(names) > MAX_REPORTED:
        raise InputError(
            f"With over {MAX_REPORTED:,} coefficients, the second fit must name every column of "
            "the first, as `| state + county` does for `| state`."
        )
    kept = covariance.information.kept[: len(names)]
    inner = affine(small.problem.rows.sample(size).matrix, np.eye(len(own)))
    outer = affine(large.problem.rows.sample(size).matrix, np.eye(len(names))[:, kept])
    scale = np.linalg.norm(outer, axis=0).clip(1e-300)
    lengths = np.linalg.norm(inner, axis=0).clip(1e-300)
    inner /= lengths
    combinations, _, rank, _ = np.linalg.lstsq(outer / scale, inner, rcond=None)
    if np.linalg.norm(outer / scale @ combinations - inner, axis=0).max(initial=0) > 1e-6:
        raise InputError(NOT_NESTED)
    # A column that the sample missed still shows in its mean over all the rows.
    miss = _means(large.problem)[kept] / scale @ combinations * lengths - _means(small.problem)
    if (np.abs(miss) > 1e-6 * column_sizes(small.problem)).any():
        if rank == len(scale) or size >= (count := large.problem.rows.count):
            raise InputError(NOT_NESTED)
        if count * len(names) <= MAX_CHECKED_CELLS:
            return _wald_of_added(small, covariance, count, notes)
        notes.append("That the fits are nested was not checked for their rarest columns.")
    vectors, values, _ = np.linalg.svd(combinations)
    added = vectors[:, (values > 1e-9 * values[0]).sum() :].T
    # The sampled rows must show every column, and all that are added must have standard errors.
    unknown = ~covariance.information.covered[: len(kept)][kept]
    if rank < len(scale) or np.abs(added[:, unknown]).sum() > 1e-6:
        return math.nan, 0
    theta, factor = hypotheses.beside_baseline(large.coefficients[kept], covariance.factor[kept])
    gap, factor = (np.tensordot(added * scale, own, 1) for own in (theta, factor))
    return hypotheses.wald(gap, factor, covariance.errors), gap.size


def _means(problem: Problem) -> Array:
    return np.append([1.0] * problem.design.intercept, problem.rows.moments.mean)
