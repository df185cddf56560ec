"""Evaluate a slow function once for each distinct count."""

from collections.abc import Callable

import numpy as np

from gradfit import Array


def by_count(function: Callable[[Array], Array], y: Array) -> Array:
    """`function(y)`, from a table if y holds small whole numbers. Rows are on its last axis."""
    if (largest := y.max(initial=0)) < y.size / 2 and y.min() >= 0:
        counts = y.astype(np.intp)
        if (counts == y).all():
            return function(np.arange(largest + 1)).take(counts, axis=-1)
    return function(y)
