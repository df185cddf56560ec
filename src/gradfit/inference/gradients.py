"""The rows' gradients at the optimum: all that a kind of standard error sees."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Matrix, affine
from gradfit.core.problem import Problem
from gradfit.core.rows import add
from gradfit.core.values import Array
from gradfit.inference.derivatives import Derivatives
from gradfit.inference.fitted import Fitted, NoErrors, row_counts
from gradfit.inference.information import Information, information_of
from gradfit.numerics import Coded, Dense, Sparse, parts_of, stack, to_sparse

T = TypeVar("T")

# numpy is slow on rows this short, so such columns are worked out one at a time.
FEW_COLUMNS = 4


@attrs.frozen(eq=False)
class GradientBlock:
    """The gradients of some consecutive rows.

    Attributes:
        matrix: A row for each, with its weight applied. Its columns are not the coefficients.
        counts: How many times each row is repeated, or None if all occur once.
        side: The rows' other columns by name, such as `cluster`.
        leverage: If it was asked for: each row's diagonal entry of the hat matrix, from 0 to 1.
    """

    matrix: Matrix
    counts: Array | None
    side: Mapping[str, Array]
    leverage: Array


@attrs.define(eq=False, kw_only=True)
class Gradients:
    """What `gradient_variance` is given. It may set `freedom` and `span`, and add to the lists.

    Attributes:
        count: The number of rows, n, each as often as it is repeated.
        rank: How many numbers were estimated, k, absorbed ones included.
        estimated: Which rows of θ are among them, as `problem.layout` explains it.
        dispersion: The variance as a multiple of the Hessian, if the cost is a likelihood.
        counted: Whether rows have `counts`.
        clusters: The name and number of codes of `side["cluster"]`, then of `side["cluster2"]`.
        for_intervals: Whether the errors are for predictions, which rest on absorbed levels too.
        freedom: The degrees of freedom of t and F statistics, or None for normal and χ² ones.
        span: How many consecutive rows the variance treats as one unit.
        notes: Sentences for the user.
        cautions: Notes that every interval, a saved model's too, repeats as warnings.
        floors: Less noisy variances, at least one of which is a lower bound on the true one. They
            are used to catch implausibly large test statistics.
    """

    problem: Problem
    count: float
    rank: int
    estimated: NDArray[np.bool_]
    dispersion: float | None
    counted: bool
    clusters: tuple[tuple[str, int], ...]
    for_intervals: bool
    freedom: float | None
    span: int = 1
    notes: list[str]
    cautions: list[str] = attrs.Factory(list)
    floors: list[Array] = attrs.Factory(list)
    _fitted: Fitted
    _information: Information

    def sweep(
        self,
        kernel: Callable[[GradientBlock], T],
        combine: Callable[[T, T], T] = add,
        *,
        leverage: bool = False,
    ) -> T:
        """Combine `kernel(block)` over all blocks, in the rows' order, wherever they are stored."""
        information = whole = self._information
        # A change in z equals a shift of all cuts, so leverage is found with their gaps fixed.
        cuts = self.problem.layout.has_cuts
        if leverage and (cuts or not information.complete):
            kind = "expected" if cuts else information.derivatives.kind
            whole = information_of(self._fitted, kind, everything=True)
        if leverage and (self.problem.layout.classes or not whole.complete):
            raise NoErrors(
                "they need each row's leverage, which many classes or levels do not give"
            )
        derivatives, root, whole_root = information.derivatives, information.root, whole.root
        pooled = information.sums.slope_variance / information.sums.curvature
        summed_in = None if information.sum_first else root

        def apply(block: Block) -> tuple[T, int]:
            slope, own, alone = _slopes(derivatives, root, pooled, block)
            matrix = _gradients(block.matrix, slope, own, len(derivatives.theta), summed_in)
            hat = derivatives.leverage(block, whole_root) if leverage else np.empty(0)
            counts = row_counts(block, derivatives.counted)
            return kernel(GradientBlock(matrix, counts, block.side, hat)), alone

        total, alone = information.rows.sweep(
            apply, lambda a, b: (combine(a[0], b[0]), a[1] + b[1])
        )
        if alone:
            self.notes.append(
                f"Rows that alone decide a coefficient ({alone:,}) have no residual of their own, "
                "and were given the average variance of the rest."
            )
        return total


def _slopes(
    derivatives: Derivatives, root: Array, pooled: float, block: Block
) -> tuple[Array, Array, int]:
    """The slopes in z and in the parameters, and the number of rows with leverage 1.

    Those are fitted exactly, so they get the `pooled` variance for each unit of their curvature.
    """
    slope, own = (derivatives.weigh_one(block, v) for v in derivatives.slopes(block)[1:])
    size = np.abs(slope)
    if slope.ndim == 2 or not (exact := size <= 1e-5 * size.mean()).any():
        return slope, own, 0
    picked, slope = block.pick(exact), slope.copy()
    lone = np.abs(derivatives.leverage(picked, root) - 1) < 1e-8
    slope[np.flatnonzero(exact)[lone]] = np.sqrt(
        pooled * derivatives.weighted_curvature(picked)[lone]
    )
    return slope, own, int(lone.sum())


def _gradients(matrix: Matrix, slope: Array, own: Array, width: int, root: Array | None) -> Matrix:
    """Each row's gradient in θ, which has `width` coefficients per class, times any `root`."""
    slopes = slope.reshape(len(slope), -1).T
    classes, first = len(slopes), width - matrix.shape[1]
    if root is not None and classes == 1 and root.shape[1] <= FEW_COLUMNS:
        values = np.empty((root.shape[1], len(slope)))
        for column, out in zip(root.T, values, strict=True):
            np.multiply(affine(matrix, column[:width]), slopes[0], out=out)
        return Dense(values.T + own @ root[width:] if own.size else values.T)
    if root is not None:
        values, *others = (
            affine(matrix, root[k : width * classes : classes]) * s[:, None]
            for k, s in enumerate(slopes)
        )
        return Dense(sum([*others, own @ root[width:]] if own.size else others, values))
    parts: list[Matrix] = [Dense(own)]
    places = [np.arange(own.shape[1]) + width]
    for k, s in enumerate(slopes):
        parts += [Dense(s[:, None][:, :first]), *(_scaled(p, s) for p, _ in parts_of(matrix))]
        columns = [np.arange(first), *(at + first for _, at in parts_of(matrix))]
        places += [at * classes + k for at in columns]
    return stack(parts, places)


def _scaled(part: Matrix, factors: Array) -> Matrix:
    """A matrix with each row multiplied by its factor, and its zeros still not stored."""
    if isinstance(part, Dense):
        return Dense(part.x * factors[:, None])
    if isinstance(part, Coded):
        values = factors if part.values is None else part.values * factors
        return Coded(part.codes, part.shape[1], values)
    return Sparse(to_sparse(part).multiply(factors[:, None]))
