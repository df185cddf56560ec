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
        values, vectors = _eigen_of(combinations, variance)
        if values.min(initial=0) < 0:
            notes.append("The covariance had negative eigenvalues, which were set to 0.")
    return _shaped(layout, root @ (vectors * np.sqrt(values.clip(0))))


def _combinations_to_clip(
    fitted: Fitted, information: Information, extra: Array | None, everything: bool
) -> Array:
    """The combinations of θ whose covariance is clipped to be semidefinite, as whitened rows.

    By convention they are the reported coefficients, in their own units. That would make the
    error of a prediction depend on the columns' origins, so for those the rows are orthonormal.
    """
    layout, size = fitted.problem.layout, information.root.shape[1]
    if everything:
        return np.eye(size)
    root, shown = _shaped(layout, information.root), information.covered.copy()
    # Including all absorbed levels would inflate the slopes' errors, so only `extra` is added.
    shown[layout.slopes.stop : layout.width] = False
    shown[: layout.reported.start] &= bool(layout.parameters)
    rows = fitted.centring.to_user(root)[shown].reshape(-1, size)
    rows = rows[rows.any(axis=1)]  # the baseline class has no coefficients to vary
    if extra is None:
        return np.asarray(rows)
    sums = _directions((extra.T @ root[: layout.width].reshape(len(extra), -1)).reshape(-1, size))
    within = np.linalg.qr(_directions(rows).T)[0].T
    _, values, beyond = np.linalg.svd(sums - sums @ within.T @ within, full_matrices=False)
    return np.vstack([within, beyond[values > 1e-6]])


def _directions(rows: Array) -> Array:
    rows = rows[rows.any(axis=1)]
    return np.asarray(rows / np.hypot.reduce(rows, axis=1, keepdims=True, initial=0.0))


def _eigen_of(combinations: Array, variance: Array) -> tuple[Array, Array]:
    """The eigenvalues of the combinations' covariance, and its eigenvectors once whitened.

    Units can spread the eigenvalues over more than 16 digits. The small ones survive if a rotation
    puts the largest entries first and the QR algorithm ("ev") is used.
    """
    from scipy.linalg import eigh, qr

    basis, triangle, _ = qr(combinations.T, mode="economic", pivoting=True)
    graded = np.linalg.qr(triangle.T).R
    values, vectors = eigh(graded @ basis.T @ variance @ basis @ graded.T, driver="ev")
    return values, basis @ np.linalg.solve(graded, vectors)


def _shaped(layout: Layout, flat: Array) -> Array:
    if not layout.classes:
        return flat
    return np.pad(flat.reshape(layout.width, layout.classes - 1, -1), [(0, 0), (1, 0), (0, 0)])
