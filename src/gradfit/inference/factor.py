"""F, with FFᵀ the covariance of θ, from a variance of the gradient that may be indefinite."""

import math
from typing import Any

import numpy as np

from gradfit.core.layout import Layout
from gradfit.core.values import Array
from gradfit.inference.fitted import Fitted
from gradfit.inference.information import Information


def factor_of(
    fitted: Fitted,
    information: Information,
    variance: Any,
    notes: list[str],
    extra: Array | None = None,
    everything: bool = False,
) -> Array:
    """F is shaped like θ with one more axis. See `covariance_of` for `extra` and `everything`."""
    root, layout = information.root, fitted.problem.layout
    if np.ndim(variance) == 0:
        return _shaped(layout, root * math.sqrt(variance))
    variance = root.T @ variance @ root if information.sum_first else variance
    if fitted.problem.penalties:  # a level that is finite only by Firth's has residuals near 0
        values, vectors = np.linalg.eigh(variance)
        pooled = information.sums.slope_variance / information.sums.curvature
        return _shaped(layout, root @ (vectors * np.sqrt(values.clip(pooled))))
    try:
        return _shaped(layout, root @ np.linalg.cholesky(variance))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(variance)
    if values[0] < -1e-9 * values[-1]:
        combinations = _combinations_to_clip(fitted, information, extra, everything)
        values, vectors = np.linalg.eigh(combinations @ variance @ combinations.T)
        lengths = np.hypot.reduce(combinations, axis=1, keepdims=True, initial=0.0)
        vectors = np.linalg.pinv(combinations / lengths) @ (vectors / lengths)
        if values[0] < 0:
            notes.append("The covariance had negative eigenvalues, which were set to 0.")
    return _shaped(layout, root @ (vectors * np.sqrt(values.clip(0))))


def _combinations_to_clip(
    fitted: Fitted, information: Information, extra: Array | None, everything: bool
) -> Array:
    """The combinations of θ whose covariance is clipped to be semidefinite, as whitened rows.

    By convention they are the reported coefficients, in their own units.
    """
    layout, size = fitted.problem.layout, information.root.shape[1]
    root, shown = _shaped(layout, information.root), information.covered.copy()
    # Including all absorbed levels would inflate the slopes' errors, so only `extra` is added.
    if extra is not None and not fitted.fit.dataset.encoding.absorbed:
        extra, everything = None, True
    shown[layout.slopes.stop : layout.width] &= everything
    shown[: layout.reported.start] &= everything or bool(layout.parameters)
    rows = fitted.centring.to_user(root)[shown].reshape(-1, size)
    if extra is not None:
        sums = (extra.T @ root[: layout.width].reshape(len(extra), -1)).reshape(-1, size)
        within = np.linalg.qr(rows.T)[0]
        beyond = np.linalg.norm(sums - sums @ within @ within.T, axis=1)
        rows = np.vstack([rows, sums[beyond > 1e-6 * np.linalg.norm(sums, axis=1)]])
    return np.asarray(rows[rows.any(axis=1)])  # the baseline class has no coefficients to vary


def _shaped(layout: Layout, flat: Array) -> Array:
    if not layout.classes:
        return flat
    return np.pad(flat.reshape(layout.width, layout.classes - 1, -1), [(0, 0), (1, 0), (0, 0)])
