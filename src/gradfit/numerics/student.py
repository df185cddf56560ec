"""Student's t distribution. Importing scipy's would be a quarter of a small `gradfit fit`."""

import functools
from typing import Any

import numpy as np

from gradfit.core.values import Array

# Double-exponential quadrature over (0, ∞), with weights up to a constant factor.
_STEPS = np.linspace(-4, 4, 257)
_NODES = np.exp(np.pi / 2 * np.sinh(_STEPS))
_WEIGHTS = _NODES * np.cosh(_STEPS)
# With this many degrees of freedom, t is the normal distribution to the last digit.
_NORMAL = 1e30


def two_sided_tail(t: Any, freedom: float | None) -> Array:
    """P(|T| > |t|). With no `freedom`, T is standard normal."""
    v = _NORMAL if freedom is None else freedom

    def beyond(t: Array) -> Array:
        """The density's integral from t on, taken relative to its value at t to keep the digits."""
        scale = (v + t * t) / ((v + 1) * (t + 1))
        step = scale * _NODES
        relative = np.exp(-(v + 1) / 2 * np.log1p(step * (2 * t + step) / (v + t * t)))
        density = np.exp(-(v + 1) / 2 * np.log1p(t * t / v))
        return np.asarray((scale * density * relative) @ _WEIGHTS)

    share = beyond(np.abs(t).clip(max=1e100)[..., None]) / beyond(np.zeros(1))
    return np.asarray(share.clip(max=1))


@functools.lru_cache
def critical_value(level: float, freedom: float | None) -> float:
    """The t for which P(|T| < t) is `level`, by bisection of its logarithm."""
    low, high = -50.0, 50.0
    for _ in range(60):
        middle = (low + high) / 2
        too_small = two_sided_tail(np.exp(middle), freedom) > 1 - level
        low, high = (middle, high) if too_small else (low, middle)
    return float(np.exp(high))
