"""Coordinates in which the columns are uncorrelated and of size 1, less the redundant ones."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.layout import Feature
from gradfit.core.matrix import Positions, affine
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.numerics.centring import expansion_terms
from gradfit.numerics.curvature import gram
from gradfit.numerics.dense import Dense
from gradfit.numerics.noise import column_rounding, relative_noise
from gradfit.numerics.scales import norm
from gradfit.numerics.triangles import invert_triangle

RowWeight = Callable[[Block], Array | None]

SMALL_INTERACTION = 1_000


@attrs.frozen(eq=False)
class Whitening:
    """A factorisation of the weighted mean Gram matrix G of the columns, intercept included.

    Attributes:
        root: R, with RᵀR = G and a row for each kept column. ‖Rθ‖ is the root mean square of z.
        basis: W, with RW = I and zero rows for redundant columns. WWᵀ inverts G on kept columns.
        kept: Which columns are not combinations of earlier ones, categories coming first.
        size: Each column's root mean square.
        condition: An upper estimate of the condition number of the kept, scaled columns.
    """

    root: Array
    basis: Array
    kept: NDArray[np.bool_]
    size: Array
    condition: float


@np.errstate(all="ignore")
def whiten(
    problem: Problem,
    *,
    row_weight: RowWeight | None = None,
    ridge: Array | None = None,
    known_gram: Array | None = None,
    cholesky_up_to: float = 1e5,
) -> Whitening:
    """Factorise the problem's columns: by Cholesky if that is safe, and else by a blocked QR.

    Args:
        row_weight: Each row's weight in a block, in place of the block's own.
        ridge: Added to the diagonal of G.
        known_gram: G, if it is already at hand.
        cholesky_up_to: The largest condition number for Cholesky, whose error is its square times
            the rounding unit.
    """
    rows, intercept = problem.rows, problem.design.intercept
    weigh, matrix = row_weight or own_weight, known_gram
    if not row_weight:
        matrix = problem.memo(_mean_gram, weigh, found=known_gram)
    elif matrix is None:
        matrix = _mean_gram(problem, weigh)
    found = _by_cholesky(matrix if ridge is None else matrix + np.diag(ridge), problem)
    if found and found.condition <= cholesky_up_to:
        return found
    kernel = functools.partial(_block_rows, weigh, intercept)
    stacked = rows.sweep(kernel, _stacked) / np.sqrt(rows.total_weight)
    triangle = _triangle(
        stacked if ridge is None else np.vstack([stacked, np.diag(np.sqrt(ridge))])
    )
    size = _column_sizes(triangle)
    return _by_triangle(triangle, relative_noise(size, problem), _order(problem))


def sample_basis(problem: Problem, columns: Positions, mixed: NDArray[np.bool_]) -> Array:
    """A triangular matrix that scales these dense columns, and roughly whitens the `mixed` ones.

    It is found from a sample, and leaves a column that is redundant there as it is.
    """
    first, stored = int(problem.design.intercept), np.sort(columns)
    block = problem.rows.sample(1000 + 4 * len(columns))
    block = block._replace(matrix=block.matrix.columns(stored[first:] - first), weight=None)
    if not len(columns):
        return np.empty((0, 0))
    rows = _block_rows(own_weight, bool(first), block) / np.sqrt(len(block.y))
    rows = rows[:, np.searchsorted(stored, columns)]
    size = np.ones(len(mixed))
    size[columns] = _column_sizes(rows)
    basis = np.diag(1 / np.where(size[columns] > 0, size[columns], 1.0))
    if mixed[columns].sum() > 1:
        noise = relative_noise(size, problem)[columns]
        found = _by_triangle(_triangle(rows), noise, np.flatnonzero(mixed[columns]))
        basis[:, found.kept] = found.basis
    return basis


def whiten_combinations(
    problem: Problem,
    combinations: Array,
    weigh: RowWeight,
    weight: float,
    ridge: Array,
    order: Iterable[int],
) -> Whitening:
    """By QR, for combinations of the columns. One is redundant if it could be their rounding.

    `weight` is the mean of what `weigh` gives.
    """
    rows = problem.rows

    def kernel(block: Block) -> Array:
        own = block._replace(matrix=Dense(affine(block.matrix, combinations)), weight=weigh(block))
        return _block_rows(own_weight, False, own)

    stacked = rows.sweep(kernel, _stacked) / np.sqrt(rows.total_weight)
    triangle = _triangle(np.vstack([stacked, (combinations.T * np.sqrt(ridge)).T[ridge > 0]]))
    noise = np.sqrt(weight) * _column_sizes((combinations.T * column_rounding(problem)).T)
    return _by_triangle(triangle, noise / _column_sizes(triangle).clip(1e-300), order)


def own_weight(block: Block) -> Array | None:
    return block.weight


def _mean_gram(problem: Problem, weigh: RowWeight) -> Array:
    return gram_of(problem.rows, problem.design.intercept, weigh) / problem.rows.total_weight


def gram_of(rows: Rows, intercept: bool, weigh: RowWeight = own_weight) -> Array:
    """XᵀWX, summed over the rows in one pass."""
    return rows.sweep(functools.partial(_block_gram, weigh, intercept))


def precedence(groups: Sequence[tuple[Feature, int]]) -> list[tuple[bool, int, bool]]:
    """A sort key for each category, given as its first feature and its number of levels.

    A column is redundant if earlier ones explain it. So absorbed and finer categories come first,
    but an interaction follows its parts, as in R, unless it is too large not to be eliminated.
    """
    keys = []
    for feature, levels in groups:
        own = set(feature.columns)
        wholes = [n for f, n in groups if own and own < set(f.columns) and n <= SMALL_INTERACTION]
        keys.append((not feature.absorbed, -max(levels, 0, *wholes), not wholes))
    return keys


def _order(problem: Problem) -> list[int]:
    layout = problem.layout
    levels = Counter(feature.category for feature in layout.features if feature.category)
    firsts = {f.category: (f, levels[f.category]) for f in layout.features if f.category}
    keys = dict(zip(firsts, precedence(list(firsts.values())), strict=True))
    ranks = [keys.get(f.category or "", (not f.absorbed, 0, True)) for f in layout.features]
    rows = lower_terms_first(problem)[layout.intercept :].tolist()
    return [0] * layout.intercept + sorted(rows, key=lambda row: ranks[row - layout.intercept])


def lower_terms_first(problem: Problem) -> Positions:
    """The rows of θ in order, but with x moved ahead of x².

    Centring x mixes it into x². Only in this order are the same columns redundant either way.
    """
    place = np.arange(problem.layout.width)
    if not problem.design.centre_inputs:
        return place
    lower, feature, _ = expansion_terms(problem)
    np.minimum.at(place, lower, feature)
    return np.lexsort((np.bincount(feature, minlength=len(place)), place))


def _column_sizes(triangle: Array) -> Array:
    return np.asarray(np.hypot.reduce(np.abs(triangle), axis=0))


def _block_gram(weigh: RowWeight, intercept: bool, block: Block) -> Array:
    return gram(block.matrix, weigh(block), intercept)


def _block_rows(weigh: RowWeight, intercept: bool, block: Block) -> Array:
    columns = np.ones((len(block.y), block.matrix.shape[1] + intercept), order="F")
    columns[:, intercept:] = block.x
    if (weight := weigh(block)) is not None:
        columns *= np.sqrt(weight)[:, None]
    return _stacked(columns)


def _stacked(*parts: Array) -> Array:
    """Rows with the same Gram matrix as these. A QR is worth its time only if it leaves few."""
    rows = np.vstack(parts) if parts[1:] else parts[0]
    return _triangle(rows) if len(rows) > 4 * rows.shape[1] else rows


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _by_cholesky(matrix: Array, problem: Problem) -> Whitening | None:
    size = np.sqrt(matrix.diagonal())
    if not (min(sizes := size.tolist()) > 1e-140 and sum(sizes) < 1e140):
        return None
    try:
        root = np.asarray(np.linalg.cholesky(matrix / size / size[:, None]).T, dtype=np.float64)
    except np.linalg.LinAlgError:
        return None
    basis, centred = invert_triangle(root), problem.design.centre is not None
    if centred and not (relative_noise(size, problem, probe=False) @ np.abs(basis) < 1).all():
        return None
    return _scaled_back(root, basis, np.ones(len(size), dtype=bool), size)


def _by_triangle(triangle: Array, noise: Array, order: Iterable[int]) -> Whitening:
    """Gram-Schmidt on the columns in this order, skipping those that are redundant."""
    size = _column_sizes(triangle)
    scale = np.where(size > 0, size, 1.0)
    columns = (triangle / scale).T
    directions = np.zeros((len(triangle), len(triangle)))
    basis = np.zeros((len(triangle), len(size)))
    chosen: list[int] = []
    for j in order:
        column, rank = columns[j], len(chosen)
        if rank == len(triangle):
            break
        along = directions[:rank] @ column
        new = column - along @ directions[:rank]
        new -= (directions[:rank] @ new) @ directions[:rank]
        combination = -along @ basis[:rank]
        combination[j] = 1.0
        if (length := np.linalg.norm(new)) > noise @ np.abs(combination):
            directions[rank], basis[rank] = new / length, combination / length
            chosen.append(j)
    rank, kept = len(chosen), np.isin(np.arange(len(size)), chosen)
    # The combinations above are approximate. Back substitution makes RW = I to rounding.
    root, basis = directions[:rank] @ columns.T, np.zeros((len(size), rank))
    basis[chosen] = np.linalg.solve(np.triu(root[:, chosen]), np.eye(rank))
    whitening = _scaled_back(root, basis, kept, scale)
    return attrs.evolve(whitening, size=size)


def _scaled_back(root: Array, basis: Array, kept: NDArray[np.bool_], size: Array) -> Whitening:
    return Whitening(root * size, basis / size[:, None], kept, size, norm(basis))
