"""Evaluate a slow function once for each distinct count."""

import functools
from collections.abc import Callable

import numpy as np

from gradfit import Array

# Tables of up to this many counts are kept, since every block of a pass needs the same one.
KEPT_COUNTS = 256


def by_count(function: Callable[..., Array], y: Array, *options: float) -> Array:
    """`function(y, *options)`, from a table if y holds small whole numbers.

    The result's last axis runs over the rows.
    """
    if (largest := y.max(initial=0)) < max(y.size / 2, KEPT_COUNTS) and y.min(initial=0) >= 0:
        counts = y.astype(np.intp)
        if (counts == y).all():
            kept = largest < KEPT_COUNTS
            table = (
                _table(function, *options) if kept else function(np.arange(largest + 1), *options)
            )
            return table.take(counts, axis=-1)
    return function(y, *options)


@functools.lru_cache(16)
def _table(function: Callable[..., Array], *options: float) -> Array:
    return function(np.arange(KEPT_COUNTS, dtype=np.float64), *options)
