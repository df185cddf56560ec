"""The test of a fit against a larger one that contains it."""

import math
from typing import Any

import numpy as np

from gradfit import registry
from gradfit.core.blocks import Block, linear
from gradfit.core.errors import InputError
from gradfit.core.matrix import affine
from gradfit.core.values import Array
from gradfit.display import ResultTable
from gradfit.fitting.fit import Fit
from gradfit.inference.covariance import Covariance, Kind, covariance_of, kind_of
from gradfit.inference.fitted import Fitted
from gradfit.inference.goodness import log_likelihood, parameter_count
from gradfit.inference.hypotheses import by_likelihood, describe, likelihood_test, outcome, wald
from gradfit.inference.information import MAX_REPORTED
from gradfit.inference.summary import user_factor

# Whether one fit lies within another is checked on about this many rows, and ten a coefficient.
CHECKED_ROWS = 5_000
NOT_NESTED = (
    "The first fit must lie within the second: the second must have more coefficients, and be "
    "able to make each of the first one's columns. To rank other fits, use their AIC or "
    "cross_validate."
)


def compare_fits(smaller: Fit, larger: Fit, errors: Any, lags: int | None) -> ResultTable:
    """See `gradfit.compare`."""
    kind = kind_of(errors, lags, larger)
    small, large = Fitted.of(smaller), Fitted.of(larger)
    size = CHECKED_ROWS + 10 * min(len(large.theta), MAX_REPORTED)
    _require_comparable(
        small, large, *(fit.problem.inputs.sample(size) for fit in (smaller, larger))
    )
    covariance = covariance_of(large, kind)
    # Of the smaller fit only the likelihood is needed, for which the cheapest errors do.
    plain: Kind | None = kind_of("sandwich" if small.cost.traits.dispersion is None else "model")
    both = [(small, covariance_of(small, plain)), (large, covariance)]
    if (restrictions := covariance.information.rank - both[0][1].information.rank) <= 0:
        raise InputError(NOT_NESTED)
    gap, factor = _restrictions(small, large, covariance, size)
    if by_likelihood(large, covariance):
        test = likelihood_test(large, covariance, smaller.cost - larger.cost, restrictions)
        freedom = covariance.freedom if large.least_squares else None
        how = "Test" if large.least_squares else "Likelihood ratio test"
    else:
        chi_squared = wald(gap, factor) if len(gap) == restrictions else math.nan
        if math.isnan(chi_squared):
            raise InputError(
                f"The added coefficients have no joint test under {covariance.errors} errors: they "
                "are absorbed or too many, or share a meaning with the smaller fit's."
            )
        how, freedom = "Wald test", covariance.freedom
        test = outcome(chi_squared, restrictions, freedom)
    counts = np.array([parameter_count(*pair) for pair in both])
    likelihood = np.array([log_likelihood(*pair) for pair in both], float)
    columns = {
        "parameters": counts,
        "log_likelihood": likelihood,
        "aic": 2 * counts - 2 * likelihood,
        "bic": math.log(large.observations) * counts - 2 * likelihood,
        **{key: [math.nan, value] for key, value in test.items()},
    }
    heading = f"{how} of nested fits {describe(covariance, freedom)}"
    return ResultTable(heading, ["smaller", "larger"], columns, covariance.notes, test)


def _require_comparable(small: Fitted, large: Fitted, one: Block, other: Block) -> None:
    costs = [fitted.fit.problem.cost.plugin.instance for fitted in (small, large)]
    tuned = [{*fitted.cost.retuned} for fitted in (small, large)]
    same = type(costs[0]) is type(costs[1]) and (
        any(tuned) or registry.options_of(costs[0]) == registry.options_of(costs[1])
    )
    if not same:
        raise InputError(f"The two fits must have the same cost, not {costs[0]} and {costs[1]}.")
    counts = [fitted.problem.rows.count for fitted in (small, large)]
    if counts[0] != counts[1]:
        raise InputError(
            f"The two fits must use the same rows, but they have {counts[0]:,} and {counts[1]:,}. "
            "A column with missing values may have dropped some."
        )
    for part, name in (("y", "target"), ("weight", "weights"), ("offset", "offset")):
        neutral = float(part == "weight")
        left, right = (neutral if (v := getattr(b, part)) is None else v for b in (one, other))
        if len(one.y) != len(other.y) or not np.allclose(left, right, rtol=1e-12, atol=0):
            raise InputError(f"The two fits must have the same rows and {name}.")


def _restrictions(
    small: Fitted, large: Fitted, covariance: Covariance, size: int
) -> tuple[Array, Array]:
    """What the smaller fit sets to 0 in the larger, and the factor of its covariance."""
    kept = covariance.information.kept[: len(large.coefficients)]
    own, names = small.fit.problem.design.names, large.fit.problem.design.names
    positions = {name: at for at, name in enumerate(names)}
    theta, factor = large.coefficients, covariance.factor
    by_name = all(name in positions for name in own)
    if by_name:  # the same names need not be the same columns
        placed, at = np.zeros(theta.shape), [positions[name] for name in own]
        placed[at] = small.fit.model.coefficients
        z = linear(small.fit.problem.rows.sample(size), placed[at])
        gap = linear(large.fit.problem.rows.sample(size), placed) - z
        by_name = bool(np.abs(gap).max() <= 1e-8 * np.abs(z).max())
    if by_name:
        added = kept.copy()
        added[at] = False
        theta, factor = large.fit.model.coefficients[added], user_factor(large, covariance)[added]
    else:
        if len(names) > MAX_REPORTED:
            raise InputError(NOT_NESTED)
        inner = affine(small.problem.rows.sample(size).matrix, np.eye(len(own)))
        outer = affine(large.problem.rows.sample(size).matrix, np.eye(len(names))[:, kept])
        scale = np.linalg.norm(outer, axis=0).clip(1e-300)
        inner /= np.linalg.norm(inner, axis=0).clip(1e-300)
        recipes, _, rank, _ = np.linalg.lstsq(outer / scale, inner, rcond=None)
        if np.linalg.norm(outer / scale @ recipes - inner, axis=0).max(initial=0) > 1e-6:
            raise InputError(NOT_NESTED)
        vectors, values, _ = np.linalg.svd(recipes)
        # The sampled rows must show every column, or they cannot say which mixtures are added.
        first = int((values > 1e-9 * values[0]).sum()) if rank == len(scale) else len(scale)
        added = vectors[:, first:].T * scale
        theta, factor = added @ theta[kept], np.tensordot(added, factor[kept], 1)
    if theta.ndim == 2:
        theta, factor = theta[:, 1:] - theta[:, :1], factor[:, 1:]
    return theta.ravel(), factor.reshape(theta.size, factor.shape[-1])
