"""Coefficients that depend on too few rows or clusters for sandwich errors to be reliable."""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array, Positions, affine
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import Fitted, row_counts
from gradfit.inference.information import Information
from gradfit.numerics import Coded
from gradfit.terms.dataset import CLUSTER_SIDES

# In simulations, the 95% interval of a level with 4 rows covers about 82% of the time.
FEWEST_UNITS = 5
SAMPLE_ROWS, MOST_NAMED = 2_000, 8


@attrs.frozen(eq=False)
class Support:
    """Each coefficient's effective number of rows, clusters, or runs of `span` rows.

    That is (Σs)² / Σs², for each one's share s of the coefficient's variance under the model.
    """

    fitted: Fitted
    information: Information
    errors: str
    span: int

    def notes(self, absorbed_too: bool) -> list[str]:
        layout = self.fitted.problem.layout
        stop = layout.width if absorbed_too else layout.slopes.stop
        flagged, more = self.below(FEWEST_UNITS, np.arange(layout.intercept, stop))
        names = ", ".join(layout.features[at - layout.intercept].name for at in flagged)
        rows = "rows" if self.span == 1 else f"runs of {self.span:,} rows"
        note = (
            f"These rest on fewer than {FEWEST_UNITS} "
            f"{'clusters' if self.errors == 'cluster' else rows}, so their errors may be far too "
            f"small: {names}{', and perhaps more' * more}."
        )
        return [note + " errors='hc3' is safer." * (self.errors == "sandwich")] if names else []

    def below(self, fewest: float, tested: Positions) -> tuple[Positions, bool]:
        """Those `tested` with an effective size under `fewest`, and whether there may be more."""
        problem, information = self.fitted.problem, self.information
        tested = tested[information.covered[tested]]
        if self.errors == "hc3" or problem.layout.classes or not problem.smooth or not len(tested):
            return tested[:0], False
        sizes = [size for _, size in self.fitted.fit.dataset.clusters if self.errors == "cluster"]
        ways = dict(zip(CLUSTER_SIDES, sizes, strict=False))
        columns = information.root[: problem.layout.width] @ information.root[tested].T
        variance = columns[tested, np.arange(len(tested))]
        columns /= np.sqrt(variance)
        sample = problem.rows.sample(SAMPLE_ROWS)
        sums_of = functools.partial(_share_sums, information.derivatives, self.span)
        total, *sums = sums_of(columns, dict.fromkeys(ways), sample)
        # A sample may have missed a small level, or the row that holds most of a variance.
        part = len(sample.y) / problem.rows.count
        suspects = np.flatnonzero((_units(total, *sums) < fewest) | (total < 0.75 * part))
        flagged = suspects[np.argsort(-variance[suspects])[:MOST_NAMED]]
        if part < 1 and len(flagged):
            kernel = functools.partial(sums_of, columns[:, flagged], ways)
            flagged = flagged[_units(*problem.rows.sweep(kernel)) < fewest]
        return np.sort(tested[flagged]), len(flagged) == MOST_NAMED < len(suspects)


def _share_sums(
    derivatives: Derivatives,
    span: int,
    columns: Array,
    ways: Mapping[str, int | None],
    block: Block,
) -> tuple[Array, ...]:
    """The shares' sum and sum of squares, then their sums by cluster for each clustering.

    A clustering of size None is renumbered, as a sum per cluster and column takes too much memory.
    """
    shares = affine(block.matrix, columns) ** 2 * derivatives.weighted_curvature(block)[:, None]
    counts = row_counts(block, derivatives.counted)
    squares = shares**2 if counts is None else shares**2 / counts[:, None]
    if span > 1:
        starts = np.flatnonzero(np.diff(block.numbers // span, prepend=-1))
        squares = np.add.reduceat(shares, starts) ** 2
    by_cluster = []
    for way, size in ways.items():
        codes = block.side[way].astype(np.intp)
        codes = codes if size else np.unique(codes, return_inverse=True)[1]
        by_cluster.append(Coded(codes, (size or len(codes)) - 1).totals(shares))
    return shares.sum(axis=0), squares.sum(axis=0), *by_cluster


def _units(total: Array, squares: Array, *by_cluster: Array) -> Array:
    largest = np.max([squares, *((own**2).sum(axis=0) for own in by_cluster)], axis=0)
    return np.asarray(total**2 / largest.clip(1e-300))
