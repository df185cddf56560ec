"""Coefficients that rest on so few rows or clusters that a sandwich cannot measure their noise."""

import functools

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array, affine
from gradfit.display import first_few
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import Fitted, row_counts
from gradfit.inference.information import Information, narrower_blocks
from gradfit.numerics import Coded

# In simulations, the 95% interval of a level with 4 rows covers about 82% of the time.
FEWEST_UNITS = 5
SAMPLE_ROWS, MOST_CONFIRMED = 2_000, 8


def notes_on_support(fitted: Fitted, information: Information, clustered: bool) -> list[str]:
    """Name the coefficients whose effective number of rows or clusters is too small.

    That is (Σs)² / Σs², for each one's share s of the coefficient's variance under the model.
    """
    problem, layout = fitted.problem, fitted.problem.layout
    tested = np.arange(layout.width)[layout.slopes][information.covered[layout.slopes]]
    if layout.classes or not problem.smooth or not len(tested):
        return []
    ways = fitted.fit.dataset.clusters if clustered else ()
    columns = information.root[: layout.width] @ information.root[tested].T
    columns /= np.sqrt(columns[tested, np.arange(len(tested))])
    sample = problem.rows.sample(SAMPLE_ROWS)
    total, *sums = _share_sums(information.derivatives, columns, ways, sample)
    units = _units(total, *sums)
    if (part := len(sample.y) / problem.rows.count) < 1:
        # All rows must confirm what a sample suggests. It may also have missed a small level.
        units[total < part / 4] = 0
        suspects = np.argsort(units)[: min((units < FEWEST_UNITS).sum(), MOST_CONFIRMED)]
        if not len(tested := tested[suspects]):
            return []
        kernel = functools.partial(_share_sums, information.derivatives, columns[:, suspects], ways)
        units = _units(*narrower_blocks(problem.rows, len(tested)).sweep(kernel))
    names = [layout.features[at - layout.intercept].name for at in tested[units < FEWEST_UNITS]]
    what, remedy = ("clusters", "") if ways else ("rows", " errors='hc3' is safer.")
    note = f"These rest on fewer than {FEWEST_UNITS} {what}, so their errors may be far too small"
    return [f"{note}: {first_few(names, MOST_CONFIRMED)}.{remedy}"] if names else []


def _share_sums(
    derivatives: Derivatives, columns: Array, ways: tuple[tuple[str, int], ...], block: Block
) -> tuple[Array, ...]:
    """The shares' sum and their sum of squares, and then each way's sums by cluster."""
    shares = affine(block.matrix, columns) ** 2 * derivatives.weighted_curvature(block)[:, None]
    counts = row_counts(block, derivatives.counted)
    squares = shares**2 if counts is None else shares**2 / counts[:, None]
    by_cluster = (
        Coded(block.side[side].astype(np.intp), size - 1).totals(shares)
        for side, (_, size) in zip(("cluster", "cluster2"), ways, strict=False)
    )
    return shares.sum(axis=0), squares.sum(axis=0), *by_cluster


def _units(total: Array, squares: Array, *by_cluster: Array) -> Array:
    largest = np.max([squares, *((own**2).sum(axis=0) for own in by_cluster)], axis=0)
    return np.asarray(total**2 / largest.clip(1e-300))
