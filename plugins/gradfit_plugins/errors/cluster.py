"""Standard errors for rows that are correlated within groups."""

import bisect
import functools
import itertools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array, Block, Rows
from gradfit.numerics import Coded, Dense, to_sparse

if TYPE_CHECKING:
    from gradfit.inference import GradientBlock, Gradients

# With fewer clusters, intervals are known to cover less often than they promise.
FEW_CLUSTERS = 30
SIDE_COLUMNS = ("cluster", "cluster2")

# Up to this many sums, a block keeps a row for every cluster, so that blocks are simply added.
MAX_TABLE = 1 << 19

# Clusters' codes, and an array or a sparse matrix with a row for each. If every cluster has a row,
# a mask of those that occur stands in for the codes.
Totals = tuple[NDArray[Any], Any]


@attrs.frozen
class Cluster:
    """Sandwich errors that allow any correlation within the groups of `cluster=`."""

    @gradfit.hookimpl
    def gradient_variance(self, gradients: "Gradients") -> Array | str:
        if not gradients.clusters:
            raise gradfit.InputError("Clustered errors need a fit given cluster= or --cluster.")
        names, sizes = zip(*gradients.clusters, strict=True)
        parts = gradients.sweep(functools.partial(_block_totals, sizes), _combine)
        found, totals = zip(*map(_merged, parts), strict=True)
        groups = [int(own.sum()) if own.dtype == bool else len(own) for own in found]
        if (fewest := min(groups)) < 2:
            return "there is only one cluster"
        layout, rank = gradients.problem.layout, gradients.rank
        # Intervals need the levels' own errors, so they fail even if a few levels span clusters.
        share = 0.5 if gradients.for_intervals else 1.0
        for name, rows in _nested_categories(gradients, groups, share).items():
            # A level's residuals then add up to 0 in its cluster, which hides its own noise.
            if gradients.for_intervals:
                return (
                    f"all or most levels of {name} lie within one cluster each, so clustered "
                    "intervals would be too tight; ask for them, or save the model, with "
                    "errors='sandwich' (--errors sandwich)"
                )
            if rows.start >= layout.slopes.stop:  # absorbed, and by convention not counted
                rank -= int(gradients.estimated[rows].sum())
            else:
                gradients.notes.append(
                    f"Since each level of {name} lies within one cluster, the errors of its levels "
                    "and of the intercept are too small. Absorb it."
                )
        listed = " and ".join(f"{name} ({g:,})" for name, g in zip(names, groups, strict=False))
        gradients.notes.append(f"Errors are clustered by {listed}.")
        if fewest < FEW_CLUSTERS:
            few = f"There are only {fewest} clusters, so clustered errors may be too small."
            gradients.cautions.append(few)
            if not gradients.for_intervals:
                warnings.warn(few, stacklevel=8)  # the line that asked for a summary or a test
        gradients.freedom = fewest - 1
        scale = (gradients.count - 1) / (gradients.count - rank)
        each = [scale * g / (g - 1) * _squared(own) for g, own in zip(groups, totals, strict=True)]
        if len(each) == 1:
            return np.asarray(each[0])
        # Rows that share both of their clusters are counted twice, and so are taken away once.
        gradients.floors += each[:2]
        return np.asarray(each[0] + each[1] - each[2])


def _block_totals(sizes: tuple[int, ...], rows: "GradientBlock") -> tuple[list[Totals], ...]:
    codes: list[NDArray[Any]]
    codes = [rows.side[name].astype(np.int32, copy=False) for name in SIDE_COLUMNS[: len(sizes)]]
    if len(codes) == 2:
        codes.append(codes[0].astype(np.int64) * sizes[1] + codes[1])
    values = rows.matrix.x if isinstance(rows.matrix, Dense) else to_sparse(rows.matrix)
    most = MAX_TABLE // values.shape[1] if isinstance(values, np.ndarray) else 0
    tables = [size if size <= most else 0 for size in sizes] + [0]
    return tuple([_totals(own, values, rows.counts, tables[way])] for way, own in enumerate(codes))


def _totals(codes: NDArray[Any], values: Any, counts: Array | None, table: int = 0) -> Totals:
    """The sum of the rows of each code that occurs, or of each that is less than `table`."""
    from scipy.sparse import csc_array

    present, size = None, table or codes.max() + 1
    if not table and size > 8 * len(codes):  # sorting is then quicker than counting
        present, codes = np.unique(codes, return_inverse=True)
    seen = np.zeros(size if present is None else len(present), bool)
    seen[codes.astype(np.intp)] = True
    if isinstance(values, np.ndarray) and values.flags.f_contiguous:
        sums = Coded(codes, len(seen) - 1, counts).totals(values)
    else:
        weights = np.ones(len(codes)) if counts is None else counts
        shape = len(seen), len(codes)
        sums = csc_array((weights, codes, np.arange(len(codes) + 1)), shape) @ values
    if table:
        return seen, sums
    rows = np.flatnonzero(seen)
    return rows if present is None else present, sums if seen.all() else sums[rows]


def _merged(parts: list[Totals]) -> Totals:
    from scipy.sparse import vstack

    if len(parts) == 1:
        return parts[0]
    codes, values = zip(*parts, strict=True)
    if codes[0].dtype == bool:
        return np.any(codes, axis=0), sum(values)
    stacked = np.vstack(values) if isinstance(values[0], np.ndarray) else vstack(values)
    return _totals(np.concatenate(codes), stacked, None)


def _combine(*both: tuple[list[Totals], ...]) -> tuple[list[Totals], ...]:
    """Merge only once the new totals far outnumber the old, so each is copied just a few times."""
    joined = [left + right for left, right in zip(*both, strict=True)]
    return tuple(
        [_merged(parts)] if sum(len(codes) for codes, _ in parts) > 8 * len(parts[0][0]) else parts
        for parts in joined
    )


def _squared(totals: Any) -> Any:
    product = totals.T @ totals
    return product if isinstance(product, np.ndarray) else product.toarray()


def _nested_categories(gradients: "Gradients", groups: list[int], share: float) -> dict[str, slice]:
    """The rows of θ of each category that has this share of its levels within one cluster."""
    problem, ways = gradients.problem, len(gradients.clusters)
    features, first = problem.layout.features, problem.layout.intercept
    columns, at = {}, 0
    while at < len(features):  # a category's levels are side by side, so only a few are read
        start, feature, at = at, features[at], at + 1
        if name := feature.category:
            at = bisect.bisect_left(features, True, at, key=lambda other: other.category != name)
            columns[feature.term or name] = np.arange(start, at)

    def nested(sweep: Callable[..., list[Array]], names: list[str]) -> list[str]:
        kernel = functools.partial(_cluster_ranges, [columns[name] for name in names], ways)
        ranges = sweep(kernel, lambda *both: list(map(np.maximum, *both))) if names else []
        within = [
            (high <= -negated_low).mean(axis=1).max() >= share for high, negated_low in ranges
        ]
        return list(itertools.compress(names, within))

    # A category may be the clusters' own column, and a sample rules out most others.
    clusters = {(name, count) for (name, _), count in zip(gradients.clusters, groups, strict=False)}
    same = [name for name, own in columns.items() if (name, len(own) + 1) in clusters]
    likely = nested(Rows.of(problem.rows.sample(2000)).sweep, [n for n in columns if n not in same])
    found = same + nested(problem.rows.sweep, likely)
    return {n: slice(at[0] + first, at[-1] + 1 + first) for n, at in columns.items() if n in found}


def _cluster_ranges(terms: list[NDArray[np.intp]], ways: int, block: Block) -> list[Array]:
    """For each category, way of clustering and level: the highest code, and the lowest negated."""
    found = []
    for columns in terms:
        numbering = np.arange(1.0, len(columns) + 1)
        levels = block.matrix.columns(columns).matvec(numbering).astype(np.intp)
        coded = Coded(levels.clip(0, len(columns)), len(columns))
        sides = (block.side[name].astype(np.float64) for name in SIDE_COLUMNS[:ways])
        found.append(np.stack(list(map(coded.extremes, sides)), axis=1))
    return found
