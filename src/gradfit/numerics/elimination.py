"""A direct solver for a Gram matrix with many levels, by block elimination in three stages.

The largest category's block is diagonal, so it is eliminated first. The other coded or sparse
columns come next, and the dense ones last. A column is redundant if earlier ones explain it.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Matrix, Positions, affine
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.dense import Dense
from gradfit.numerics.levels import EXACT, ROUGH, Cholesky, LevelSolver
from gradfit.numerics.matrices import Coded, cross_product, parts_of
from gradfit.numerics.pairs import Pairs, last_of_each_group
from gradfit.numerics.whitening import (
    RowWeight,
    lower_terms_first,
    precedence,
    sample_basis,
    whiten_combinations,
)

Mask = NDArray[np.bool_]
# Some of a matrix's parts by their number, each with its rows of θ.
Places = dict[int, tuple[Matrix, Positions]]

# Up to this many pairs of levels are counted in a table. More are listed.
MAX_TABLE = 300_000
# If a dense column's residual on the levels has less of its sum of squares, it is summed again.
RESUM_BELOW = 1e-4
# Below this share, a Gram matrix cannot tell a column from a redundant one, so QR is used.
QR_BELOW = 1e-6


class Elimination:
    """See `Factor`, and `factorise` for the arguments.

    Attributes:
        dense: Which rows of θ belong to dense columns.
        root: Whitened combinations of the dense columns, with the levels partialled out.
    """

    setup_cost = 5.0

    def __init__(
        self, problem: Problem, weigh: RowWeight, ridge: Array | None, earlier: Any, rough: bool
    ) -> None:
        first, width = int(problem.design.intercept), problem.layout.width
        # The sums are left as they are, and a solution is scaled instead.
        self._total = total = problem.rows.total_weight
        added = np.zeros(width) if ridge is None else ridge * total
        columns = _Columns(problem, weigh, added, *_level_parts(problem))
        self._levels, dense = columns.levels, columns.dense
        self.dense = np.bincount(dense, minlength=width) > 0
        self.kept = np.ones(width, bool) if earlier is None else earlier.kept.copy()

        # Dense columns are whitened first if they need it, as powers of a year do.
        mixed, whole = np.append(np.arange(first), dense), np.zeros((width, len(dense)))
        basis = sample_basis(problem, mixed, self.kept & (added == 0))[:, first:]
        stored = np.sort(mixed)
        as_they_are = self.kept[dense].all() and (mixed == stored).all() and _is_well_scaled(basis)
        whole[mixed] = np.eye(len(basis))[:, first:] if as_they_are else basis
        numbers = functools.partial(_dense_columns, None if as_they_are else whole[stored])
        sums, across, square = columns.summed(whole, numbers)
        self.weight, ridges = float(sums[-1][0, 0]) / total, added[self._levels]

        parts, quick = (
            [part for part, _ in columns.places.values()],
            getattr(earlier, "quick", True),
        )
        levels = _level_solver(parts, first, sums, ridges, self.kept[self._levels], quick)
        tolerance = ROUGH if rough else EXACT
        if earlier is None:
            explained = levels.search(across, tolerance, None if ridges.any() else columns.repeated)
        else:
            explained = levels.solve(across, tolerance)
        factor = Cholesky(square - across.T @ explained, square.diagonal(), self.kept[dense])
        if rough and factor.least_share < 1000 * ROUGH:
            # Some dense column's residual on the levels is too small for an inexact solve.
            vars(self).update(vars(Elimination(problem, weigh, ridge, earlier, rough=False)))
            return
        whole[self._levels] -= explained
        self.root, self.kept[dense] = columns.whitened(whole, factor, levels)
        self._of_levels, self.quick, self.kept[self._levels] = levels, levels.quick, levels.kept
        self.tied = np.zeros(width, bool)
        self.tied[self._levels] = levels.tied & (self._levels < problem.layout.slopes.stop)
        self.tied[:first] &= self.tied[first:].any()

    def solve(self, right: Array, tolerance: float = 1e-10) -> Array:
        solved = self.solve_levels(right, tolerance)
        solved += self.root @ (self.root.T @ right)
        return solved

    def solve_levels(self, right: Array, tolerance: float = 1e-10) -> Array:
        """The solution if there were no dense columns."""
        solved = np.zeros(right.shape)
        solved[self._levels] = self._of_levels.solve(right[self._levels], tolerance) * self._total
        return solved


class _Columns(NamedTuple):
    """A problem's weighted columns, with `added` on the diagonal, and which of them are `levels`.

    Combinations of the dense ones come `whole`, with an entry for every row of θ.
    """

    problem: Problem
    weigh: RowWeight
    added: Array
    places: Places
    levels: Positions

    @property
    def dense(self) -> Positions:
        """The other rows of θ, in the order in which they are tested for redundancy."""
        order = lower_terms_first(self.problem)
        return np.delete(order, np.argsort(order)[self.levels])

    def summed(self, whole: Array, numbers: Callable[[Matrix], Array]) -> tuple[Any, Array, Array]:
        """All the sums, and the combinations' products with the levels and with each other."""
        kernel = functools.partial(_block_sums, self.weigh, list(self.places), numbers)
        _, across, square = sums = self.problem.rows.sweep(kernel)
        leading = any(isinstance(part, Coded) for part, _ in self.places.values())
        first, at = self.problem.design.intercept, np.flatnonzero(self.added)
        with_levels = np.vstack([*across[:leading], square[:first], *across[leading:]])[:, 1:]
        if len(at):
            with_levels += self.added[self.levels, None] * whole[self.levels]
        return sums, with_levels, square[1:, 1:] + (whole[at].T * self.added[at]) @ whole[at]

    def whitened(self, whole: Array, factor: Cholesky, levels: LevelSolver) -> tuple[Array, Mask]:
        """`root` and the kept columns, from the residuals on the levels and a first `factor`."""
        total, needs_qr = self.problem.rows.total_weight, factor.least_share < QR_BELOW
        if not (needs_qr or (self.places and factor.least_share < RESUM_BELOW)):
            return whole @ (factor.root * np.sqrt(total)), factor.kept
        if needs_qr:  # no combination may depend on a column that turns out to be redundant
            own = whole[self.dense]
            whole = np.linalg.solve(own.T, whole.T).T * own.diagonal()
            whole[self.dense] = np.diag(own.diagonal())
        # The Schur complement has cancelled digits, so the residuals are summed directly.
        sums, across, square = self.summed(whole, functools.partial(_combinations, whole))
        whole[self.levels] -= (explained := levels.solve(across, EXACT))
        if not needs_qr:
            root = Cholesky(square - across.T @ explained, square.diagonal(), factor.kept).root
            return whole @ (root * np.sqrt(total)), factor.kept
        weight, order = sums[-1][0, 0] / total, np.flatnonzero(factor.kept)
        found = whiten_combinations(
            self.problem, whole, self.weigh, weight, self.added / total, order
        )
        return whole @ found.basis, found.kept

    def repeated(self) -> Mask:
        """Which levels are explained by their category's others and one earlier category."""
        problem, places = self.problem, self.places
        plain = [n for n, (p, _) in places.items() if isinstance(p, Coded) and p.values is None]
        repeated = np.zeros(problem.layout.width, bool)
        for pair in itertools.combinations(plain, 2):
            shared = problem.rows.sweep(functools.partial(_shared_rows, pair))
            repeated[places[pair[1]][1][last_of_each_group(shared, problem.design.intercept)]] = (
                True
            )
        return repeated[self.levels]


def _level_parts(problem: Problem) -> tuple[Places, Positions]:
    """The coded and sparse parts in the order of elimination, and their rows of θ in that order.

    Any intercept is among those rows, after a leading category.
    """
    first, features = int(problem.design.intercept), problem.layout.features
    every = enumerate(parts_of(problem.rows.sample(3).matrix))
    places = {n: (part, at + first) for n, (part, at) in every if not isinstance(part, Dense)}
    groups = [(features[at[0] - first], len(at)) for _, at in places.values()]
    keys = dict(zip(places, precedence(groups), strict=True))
    order = sorted(places, key=lambda n: (not isinstance(places[n][0], Coded), keys[n]))
    rows = [places[n][1] for n in order]
    rows.insert(any(isinstance(part, Coded) for part, _ in places.values()), np.arange(first))
    return {n: places[n] for n in order}, np.concatenate(rows)


def _is_well_scaled(basis: Array) -> bool:
    """Whether the columns that this whitens can be summed as they are, and lose no digit."""
    size = np.abs(basis[len(basis) - basis.shape[1] :]).max(axis=1, initial=0)
    if not len(size) or not 1e-50 < size.min() <= size.max() < 1e50:
        return False
    own, offsets = basis[-len(size) :], basis[: -len(size)]
    unmixed = np.count_nonzero(own) == len(own) or np.linalg.cond(own / size[:, None]) < 5
    return bool(unmixed and np.abs(offsets).sum() < 3)


def _shared_rows(pair: tuple[int, int], block: Block) -> Pairs:
    left, right = (parts_of(block.matrix)[n][0] for n in pair)
    return Pairs.of(left, right, np.ones(len(block.y)))


def _dense_columns(basis: Array | None, matrix: Matrix) -> Array:
    """The dense columns, transposed, which is how they are summed by level."""
    found = (part.x.T for part, _ in parts_of(matrix) if isinstance(part, Dense))
    dense = next(found, np.empty((0, matrix.shape[0])))
    if basis is None:
        return dense
    first = len(basis) - len(dense)
    return np.asarray(basis[first:].T @ dense + basis[:first].sum(axis=0)[:, None])


def _combinations(basis: Array, matrix: Matrix) -> Array:
    return np.ascontiguousarray(affine(matrix, basis).T)


def _block_sums(
    weigh: RowWeight, order: list[int], numbers: Callable[[Matrix], Array], block: Block
) -> tuple[tuple[Any, ...], tuple[Array, ...], Array]:
    """The Gram matrix's blocks: levels by levels, levels by dense columns, and dense by dense.

    The first dense column is all ones. A category's product with itself is only a diagonal.
    """
    weight, count = weigh(block), len(block.y)
    parts = [part for part, _ in parts_of(block.matrix)]
    dense = numbers(block.matrix)
    weighed, ones = (dense, _ones(count)) if weight is None else (dense * weight, weight)
    across = {n: np.column_stack([parts[n].rmatvec(v) for v in (ones, weighed.T)]) for n in order}
    sums = weighed.sum(axis=1, keepdims=True)
    # BLAS is several times quicker on a few long rows if it takes them one at a time.
    inner = np.array([weighed @ row for row in dense]) if 0 < len(dense) < 6 else weighed @ dense.T
    square = np.block([[ones.sum(), sums.T], [sums, inner]])

    def product(left: int, right: int) -> Any:
        part = parts[left]
        if left == right and isinstance(part, Coded):
            return across[left][:, 0] if part.values is None else part.squared().rmatvec(ones)
        small = part.shape[1] * parts[right].shape[1] <= MAX_TABLE
        other = parts[right]
        return cross_product(part, other, weight) if small else Pairs.of(part, other, ones)

    pairs = itertools.starmap(product, itertools.combinations_with_replacement(order, 2))
    return tuple(pairs), tuple(across.values()), square


@functools.lru_cache(2)
def _ones(count: int) -> Array:
    """Pairs keep their weights, so the blocks share these."""
    return np.ones(count)


def _level_solver(
    parts: list[Matrix], first: int, sums: Any, ridge: Array, kept: Mask, quick: bool
) -> LevelSolver:
    """The solver for the level parts and any intercept.

    The intercept comes after a leading category, and before all else.
    """
    from scipy import sparse

    (pairs, across, square), count = sums, len(parts)
    places = itertools.combinations_with_replacement(range(count), 2)
    blocks = dict(zip(places, pairs, strict=True))
    across = [*across, square[:1]]  # the intercept counts as one more part
    blocks |= {(n, count): own[:, :1].copy() for n, own in enumerate(across)}
    leading = int(bool(parts) and isinstance(parts[0], Coded))
    order = [*range(leading), *[count] * first, *range(leading, count)]
    edges = list(itertools.accumulate((len(across[n]) for n in order), initial=0))
    spans, size = dict(zip(order, map(slice, edges, edges[1:]), strict=True)), edges[leading]
    rest = order[leading:]

    def block(i: int, j: int) -> Any:
        own = blocks[i, j] if i <= j else blocks[j, i].T
        if i != j:
            return own
        own, added = own.tocsr() if isinstance(own, Pairs) else own, ridge[spans[i]]
        return sparse.diags_array(own + added) if own.ndim == 1 else own + sparse.diags_array(added)

    baselines = []
    for n in order:
        if n < count and isinstance(part := parts[n], Coded) and part.values is None:
            weight = square[0, 0] - across[n][:, 0].sum() + ridge[spans[n]].sum()
            combination = np.zeros(len(kept))
            combination[spans[n]], combination[size : size + first] = -1.0, 1.0
            if weight > 1e-9 * square[0, 0]:
                baselines.append(combination[size:] / np.sqrt(weight))
    return LevelSolver(
        blocks[0, 0] + ridge[:size] if leading else np.zeros(0),
        [block(0, j) if leading else np.zeros((0, len(across[j]))) for j in rest],
        [[block(i, j) for j in rest] for i in rest],
        np.reshape(baselines, (len(baselines), len(kept) - size)),
        kept,
        quick,
    )
