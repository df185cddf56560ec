"""Coefficients that rest on so few rows or clusters that a sandwich cannot measure their noise."""

import functools

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array, affine
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import Fitted, row_counts
from gradfit.inference.information import Information
from gradfit.numerics import Coded
from gradfit.terms.dataset import CLUSTER_SIDES

# In simulations, the 95% interval of a level with 4 rows covers about 82% of the time.
FEWEST_UNITS = 5
SAMPLE_ROWS, MOST_NAMED = 2_000, 8


def notes_on_support(
    fitted: Fitted, information: Information, errors: str, absorbed_too: bool
) -> list[str]:
    """Name the coefficients whose effective number of rows or clusters is too small.

    That is (Σs)² / Σs², for each one's share s of the coefficient's variance under the model.
    """
    problem, layout = fitted.problem, fitted.problem.layout
    tested = np.arange(layout.intercept, layout.width if absorbed_too else layout.slopes.stop)
    tested = tested[information.covered[tested]]
    if errors == "hc3" or layout.classes or not problem.smooth or not len(tested):
        return []
    sizes = [size for _, size in fitted.fit.dataset.clusters if errors == "cluster"]
    ways = dict(zip(CLUSTER_SIDES, sizes, strict=False))
    columns = information.root[: layout.width] @ information.root[tested].T
    variance = columns[tested, np.arange(len(tested))]
    columns /= np.sqrt(variance)
    # A sample's clusters are numbered afresh, since all would take memory for each coefficient.
    sample, derivatives = problem.rows.sample(SAMPLE_ROWS), information.derivatives
    codes = {way: np.unique(sample.side[way], return_inverse=True)[1].astype(float) for way in ways}
    sample = sample._replace(side={**sample.side, **codes})
    total, *sums = _share_sums(derivatives, columns, dict.fromkeys(ways, len(sample.y)), sample)
    # A sample may have missed a small level altogether.
    part = len(sample.y) / problem.rows.count
    suspects = np.flatnonzero((_units(total, *sums) < FEWEST_UNITS) | (total < part / 4))
    thin = suspects[np.argsort(-variance[suspects])[:MOST_NAMED]]
    if part < 1 and len(thin):
        kernel = functools.partial(_share_sums, derivatives, columns[:, thin], ways)
        thin = thin[_units(*problem.rows.sweep(kernel)) < FEWEST_UNITS]
    names = ", ".join(layout.features[at - layout.intercept].name for at in np.sort(tested[thin]))
    more = ", and perhaps more" * (len(thin) == MOST_NAMED < len(suspects))
    note = (
        f"These rest on fewer than {FEWEST_UNITS} {'clusters' if ways else 'rows'}, so their "
        f"errors may be far too small: {names}{more}."
    )
    return [note + " errors='hc3' is safer." * (errors == "sandwich")] if names else []


def _share_sums(
    derivatives: Derivatives, columns: Array, ways: dict[str, int], block: Block
) -> tuple[Array, ...]:
    """The shares' sum and their sum of squares, and then each way's sums by cluster."""
    shares = affine(block.matrix, columns) ** 2 * derivatives.weighted_curvature(block)[:, None]
    counts = row_counts(block, derivatives.counted)
    squares = shares**2 if counts is None else shares**2 / counts[:, None]
    by_cluster = (
        Coded(block.side[side].astype(np.intp), size - 1).totals(shares)
        for side, size in ways.items()
    )
    return shares.sum(axis=0), squares.sum(axis=0), *by_cluster


def _units(total: Array, squares: Array, *by_cluster: Array) -> Array:
    largest = np.max([squares, *((own**2).sum(axis=0) for own in by_cluster)], axis=0)
    return np.asarray(total**2 / largest.clip(1e-300))
