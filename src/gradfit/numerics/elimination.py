"""A direct solution for a Gram matrix with many levels, in three stages.

The largest category's block is diagonal, so it is eliminated first. The other coded or sparse
columns come next, and the dense ones last. A column is redundant if earlier ones explain it.
"""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Matrix
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.levels import Cholesky, LevelSolver, Pairs, last_of_each_group
from gradfit.numerics.matrices import Coded, Dense, parts_of
from gradfit.numerics.whitening import RowWeight, precedence, sample_basis

Mask = NDArray[np.bool_]


class Elimination:
    """See `Factor`."""

    def __init__(
        self,
        problem: Problem,
        weigh: RowWeight,
        ridge: Array | None,
        kept: Mask | None,
        rough: bool = False,
    ) -> None:
        first, width = int(problem.design.intercept), problem.layout.width
        features, absorbed = problem.layout.features, np.arange(width) >= problem.layout.slopes.stop
        places = [(part, at + first) for part, at in parts_of(problem.rows.sample(3).matrix)]
        order = [n for n, (part, _) in enumerate(places) if not isinstance(part, Dense)]
        groups = [(features[places[n][1][0] - first], len(places[n][1])) for n in order]
        keys = dict(zip(order, precedence(groups), strict=True))
        order.sort(key=lambda n: (not isinstance(places[n][0], Coded), keys[n]))
        leading = [places[n][1] for n in order[:1] if isinstance(places[n][0], Coded)]
        others = [np.arange(first), *(places[n][1] for n in order[len(leading) :])]
        self._levels = np.concatenate([*leading, *others])
        self._dense = dense = np.setdiff1d(np.arange(width), self._levels, assume_unique=True)
        search = kept is None
        self.kept = np.ones(width, bool) if kept is None else kept.copy()

        # Dense columns are whitened first, so that powers of a year, say, keep their digits.
        self._mixed = np.append(np.arange(first), dense)
        self._basis = sample_basis(problem, self._mixed, self.kept, mixes=ridge is None)[:, first:]
        kernel = functools.partial(_block_sums, weigh, order, len(leading), first, self._basis)
        total = problem.rows.total_weight
        pairs, across, square = problem.rows.sweep(kernel)
        # The sums are left as they are, and a solution is scaled instead.
        self._total, given, ridge = total, ridge, None if ridge is None else ridge * total
        if ridge is not None:
            square += (self._basis.T * ridge[self._mixed]) @ self._basis
        grid = itertools.combinations_with_replacement(range(len(order) + first), 2)
        self._of_levels = LevelSolver(
            dict(zip(grid, pairs, strict=True)),
            bool(leading),
            np.zeros(len(self._levels)) if ridge is None else ridge[self._levels],
            self.kept[self._levels],
            search,
            lambda: _repeated_levels(problem, {n: places[n] for n in order})[self._levels],
        )
        # What is left of the dense columns is off by the square of this tolerance.
        self._explained = self._of_levels.solve(across, 1e-5 if rough and not search else 1e-11)
        left = square - across.T @ self._explained
        self._of_dense = Cholesky(left, square.diagonal(), self.kept[dense], search)

        self.kept[self._levels], self.kept[dense] = self._of_levels.kept, self._of_dense.kept
        self.tied = np.zeros(width, bool)
        self.tied[self._levels] = self._of_levels.tied & ~absorbed[self._levels]
        self.tied[:first] &= self.tied[first:].any()
        if search and not self.kept[dense].all():  # the basis must not lean on a redundant column
            vars(self).update(vars(Elimination(problem, weigh, given, self.kept)), tied=self.tied)

    def solve(self, right: Array, tolerance: float = 1e-10) -> Array:
        on_levels = right[self._levels]
        left = self._basis.T @ right[self._mixed] - self._explained.T @ on_levels
        dense, solved = self._of_dense.solve(left), np.zeros(right.shape)
        solved[self._levels] = self._of_levels.solve(on_levels, tolerance) - self._explained @ dense
        solved[self._mixed] += self._basis @ dense
        return solved * self._total


def _repeated_levels(problem: Problem, places: dict[int, tuple[Matrix, NDArray[np.intp]]]) -> Mask:
    """Which columns of a category are explained by its other levels and one earlier category."""
    plain = [
        n for n, (part, _) in places.items() if isinstance(part, Coded) and part.values is None
    ]
    repeated = np.zeros(problem.layout.width, bool)
    for pair in itertools.combinations(plain, 2):
        shared = problem.rows.sweep(functools.partial(_shared_rows, pair))
        repeated[places[pair[1]][1][last_of_each_group(shared, problem.design.intercept)]] = True
    return repeated


def _shared_rows(pair: tuple[int, int], block: Block) -> Pairs:
    parts: list[Any] = [parts_of(block.matrix)[n][0] for n in pair]
    left, right = (Coded(part.codes.astype(np.intp) + 1, part.shape[1] + 1) for part in parts)
    return Pairs(left, right, None)


def _block_sums(
    weigh: RowWeight, order: list[int], leading: int, first: int, basis: Array, block: Block
) -> tuple[tuple[Pairs, ...], Array, Array]:
    """The products of each pair of level parts, of those with the dense columns, and of these."""
    weight, count = weigh(block), len(block.y)
    parts = [part for part, _ in parts_of(block.matrix)]
    numbers = next((part for part in parts if isinstance(part, Dense)), Dense(np.empty((count, 0))))
    # Column by column in memory, which is how they are summed by level.
    dense = basis[first:].T @ numbers.x.T
    if first:
        dense += basis[0][:, None]
    weighed = dense if weight is None else dense * weight
    levels = [parts[n] for n in order]
    levels[leading:leading] = [Coded(np.ones(count, np.intp), 1)] * first
    pairs = itertools.combinations_with_replacement(levels, 2)
    across = [part.rmatvec(weighed.T) for part in levels] or [np.empty((0, len(dense)))]
    return tuple(Pairs(*pair, weight) for pair in pairs), np.vstack(across), weighed @ dense.T
