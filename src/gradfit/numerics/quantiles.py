"""Quantiles in which a whole-number weight is the same as repeated rows."""

import numpy as np

from gradfit.core.values import Array


def weighted_quantile(values: Array, weight: Array | None, probability: float | Array) -> Array:
    """The inverse of the weighted distribution function, averaged where that is flat."""
    if weight is None:
        return np.asarray(np.quantile(values, probability, method="averaged_inverted_cdf"))
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    wanted = np.asarray(probability) * below[-1]
    lower, upper = (
        values[order[np.minimum(np.searchsorted(below, wanted * slack), len(values) - 1)]]
        for slack in (1 - 1e-12, 1 + 1e-12)
    )
    return np.asarray((lower + upper) / 2)
