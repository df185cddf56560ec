"""The Tweedie distribution: the sum of a Poisson number of gamma amounts, scaled to a mean of 1.

`events` is the Poisson mean, and `shape` is the shape of each gamma amount.
"""

import numpy as np
from scipy.special import gammainc, gammaln, logsumexp

from gradfit import Array
from gradfit_plugins.costs.by_count import by_count

# Rows are taken a few at a time, since each needs a term for many numbers of events.
ROWS_AT_A_TIME = 4096
# With more rows than this, quantiles are interpolated between so many exact ones.
EXACT_QUANTILES = 500


def log_density_at_mean(events: Array, shape: float) -> Array:
    """By the series of Dunn and Smyth (2005)."""

    def some(mean: Array) -> Array:
        counts, stride = _counts_near(mean, shape, np.sqrt(mean / (1 + shape)))
        terms = counts * ((1 + shape) * np.log(mean) + shape * np.log(shape))
        terms -= by_count(lambda count: gammaln(count + 1) + gammaln(shape * count), counts)
        return np.asarray(logsumexp(terms, axis=0) + np.log(stride) - (1 + shape) * mean)

    return np.concatenate(
        list(map(some, np.array_split(events, len(events) // ROWS_AT_A_TIME + 1)))
    )


def quantile(events: Array, shape: float, probability: float) -> Array:
    """Each row's quantile. It is 0 where P(no events) is at least `probability`."""
    found, least = np.zeros(len(events)), -np.log(probability)
    if not (positive := events > least).any():
        return found
    # The quantile grows from 0 as a power of events − least, so interpolate on a log-log scale.
    knots, position = np.unique(np.log(events[positive] - least), return_inverse=True)
    if len(knots) <= EXACT_QUANTILES:
        logs = _log_quantile(least + np.exp(knots), shape, probability)
    else:
        from scipy.interpolate import CubicSpline

        grid = np.linspace(knots[0], knots[-1], EXACT_QUANTILES)
        logs = CubicSpline(grid, _log_quantile(least + np.exp(grid), shape, probability))(knots)
    found[positive] = np.exp(logs)[position]
    return found


def _log_quantile(events: Array, shape: float, probability: float) -> Array:
    counts, stride = _counts_near(events, shape, np.sqrt(events))
    masses = stride * np.exp(counts * np.log(events) - events - gammaln(counts + 1))
    wanted, found = probability - np.exp(-events), np.zeros(len(events))
    for step in 256 / 2.0 ** np.arange(48):  # bisection
        below = (masses * gammainc(shape * counts, shape * events * np.exp(found))).sum(axis=0)
        found += np.where(below < wanted, step, -step)
    return found


def _counts_near(events: Array, shape: float, spread: Array) -> tuple[Array, Array]:
    """The event counts whose terms are not negligible (a column a row), and their stride.

    Where the terms change slowly, summing every `stride`-th term is exact to rounding.
    """
    stride = np.maximum(np.floor(0.7 * np.sqrt(events / (1 + shape))), 1)
    first = np.maximum(np.floor(events - 8 * spread), 1)
    terms = np.max((events + 8 * spread + 8 - first) / stride, initial=1)
    return first + stride * np.arange(np.ceil(terms) + 1)[:, None], stride
