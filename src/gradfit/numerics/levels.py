"""The Gram matrix of categories, with the largest one's diagonal block eliminated."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array
from gradfit.core.threads import map_in_order
from gradfit.numerics.conjugate_gradients import conjugate_gradients, probe, unrecovered
from gradfit.numerics.pairs import Pairs
from gradfit.numerics.scales import norm
from gradfit.numerics.triangles import invert_triangle

Mask = NDArray[np.bool_]

# Past the first number of columns a block is slow to factorise, and past the second too large.
SLOW_TO_FACTORISE, MAX_DENSE = 1_000, 3_000
# Well connected levels gain a digit in this many iterations, which is quicker than factorising
# unless the right-hand sides are more than the second number.
ITERATIONS_PER_DIGIT, QUICK_COLUMNS = 1.5, 16
# The tolerances of a solution that counts as exact, and of one for an inexact Newton step.
EXACT, ROUGH = 1e-11, 1e-6


class LevelSolver:
    """Solves with the Gram matrix of coded and sparse parts, of which the first is `diagonal`.

    That one is eliminated. Conjugate gradients are first tried on the Schur complement, without
    forming it. If they are slow, it is formed, and factorised unless it is too large.

    Attributes:
        kept: Which columns are not redundant.
        tied: Those that are collinear with each other, if there are too many to say which.
        quick: Whether conjugate gradients have been quick so far.
    """

    def __init__(
        self,
        diagonal: Array,
        cross: Sequence[Any],
        rest: Sequence[Sequence[Any]],
        baselines: Array,
        kept: Mask,
        quick: bool,
    ) -> None:
        """`cross` has the first part's product with each other part, and `rest` those parts' own.

        Each row of `baselines` combines the rest's columns into a baseline level's indicator,
        divided by the root of that level's weight.
        """
        self._size, self._cross, self._rest = len(diagonal), cross, rest
        self._across = [block.T for block in cross]
        edges = itertools.accumulate((block.shape[1] for block in cross), initial=0)
        self._spans = [slice(*ends) for ends in itertools.pairwise(edges)]
        squares = np.concatenate([diagonal, *(row[j].diagonal() for j, row in enumerate(rest))])
        self.kept, self.tied = kept & (squares > 0), np.zeros(len(kept), bool)
        self._squares, self._inverse = squares[self._size :], np.where(self.kept, 1 / squares, 0.0)
        self._baselines = baselines * self.kept[self._size :]
        self.quick = quick and len(self._squares) > 10 * QUICK_COLUMNS
        self._formed, self._product = False, None
        # Where levels are well connected, a multiple of the preconditioner is a rough solution.
        self._guess_scale, self._guess_error = 1.0, np.inf
        self._cholesky: Cholesky | None = None

    def search(self, right: Array, tolerance: float, repeated: Callable[[], Mask] | None) -> Array:
        """Solve, and find the redundant columns.

        `repeated` finds some without factorising. It is None under a ridge, where there are none.
        """
        # The preconditioner's sizes, since elimination leaves little of an intercept's norm.
        inverse = self._inverse[self._size :] + (self._baselines**2).sum(axis=0)
        size = np.where(inverse > 0, inverse**-0.5, 0.0)
        known = probe(size)
        for at, tried in enumerate([tolerance, EXACT] if self.quick else []):
            product = self._times(known)
            jobs = [functools.partial(self._whole, column, tried) for column in right.T]
            # The probe needs only the digits that show whether it is recovered.
            jobs.append(functools.partial(self._iterated, product, ROUGH if at == 0 else EXACT))
            if (found := self._try_cg(jobs)) is None:
                break
            if not unrecovered(found.pop(), known, size).any():
                guess = self._precondition(product)
                self._guess_scale = float(known @ product) / float(guess @ product)
                error = self._guess_scale * guess - known
                self._guess_error = norm(error * size) / norm(known * size)
                return np.reshape(found, right.T.shape).T
        if repeated and len(size) > MAX_DENSE:
            self.kept &= ~repeated()
        self.form(search=True)
        if self._cholesky or not repeated:
            return self.solve(right, EXACT)
        known *= self.kept[self._size :]
        both = np.column_stack([self._reduced(right), self._times(known)])
        rest = conjugate_gradients(self._times, both, self._precondition, EXACT)[0]
        self.tied[self._size :] = unrecovered(rest[:, -1], known, size)
        return self._expanded(right, rest[:, :-1])

    def solve(self, right: Array, tolerance: float) -> Array:
        if not right.any():
            return np.zeros(right.shape)
        columns = right.reshape(len(right), -1).T
        if found := self._try_cg([functools.partial(self._whole, c, tolerance) for c in columns]):
            return np.array(found).T.reshape(right.shape)
        if not self._formed:
            self.form(search=False)
        left = self._reduced(right)
        system = self._times, left, self._precondition, tolerance
        rest = self._cholesky.solve(left) if self._cholesky else conjugate_gradients(*system)[0]
        return self._expanded(right, rest)

    def form(self, search: bool) -> None:
        """Form the Schur complement, and factorise it or else precondition by its diagonal."""
        from scipy import sparse

        def side_by_side(blocks: Sequence[Any], rows: int) -> Any:
            arrays = [(rows, 0), *(b.tocsr() if isinstance(b, Pairs) else b for b in blocks)]
            return sparse.hstack(list(map(sparse.csr_array, arrays)), format="csr")

        size, squares, kept = self._size, self._squares, self.kept[self._size :]
        width, tables = len(squares), all(isinstance(b, np.ndarray) for b in self._cross)
        cross: Any
        if tables and 0 < width <= min(SLOW_TO_FACTORISE, MAX_DENSE):  # quicker than sparse ones
            cross, rest = np.hstack(self._cross), np.block([[*map(_array, r)] for r in self._rest])
            scaled = cross.T * self._inverse[:size]
        else:
            cross = side_by_side(self._cross, size)
            lines = [side_by_side(row, row[0].shape[0]) for row in self._rest]
            rest = sparse.vstack([sparse.csr_array((0, width)), *lines], format="csr")
            scaled = (sparse.diags_array(self._inverse[:size]) @ cross).T.tocsr()
        self._cross, self._across, self._spans = [cross], [cross.T], [slice(None)]
        self._rest, self.quick, self._formed = [[rest]], False, True
        if width <= MAX_DENSE:
            self._cholesky = Cholesky(_array(rest - scaled @ cross), squares, kept, search)
            kept[:] = self._cholesky.kept
            return
        # If few levels share rows, as when workers seldom change firm, the complement is sparser.
        if (np.diff(cross.indptr) ** 2.0).sum() < 8 * cross.nnz:
            self._product = rest - scaled @ cross
        left = squares - scaled.multiply(cross.T).sum(axis=1)
        if search:
            kept &= left > 1e-11 * squares
        self._baselines *= kept
        self._inverse[size:] = np.where(kept, 1 / np.maximum(left, 1e-14 * squares), 0.0)

    def _try_cg(self, jobs: Sequence[Callable[[], Array | None]]) -> list[Array] | None:
        """Each job's solution, unless conjugate gradients are slow on any."""
        if not self.quick or len(jobs) > QUICK_COLUMNS:
            return None
        # A thread takes a whole column, since sharing out each product would keep it waiting.
        found: list[Any] = list(map_in_order(operator.call, jobs, brief=True))
        return None if any(solution is None for solution in found) else found

    @np.errstate(all="ignore")
    def _whole(self, right: Array, tolerance: float) -> Array | None:
        rest = self._iterated(self._reduced(right), tolerance)
        return None if rest is None else self._expanded(right, rest)

    @np.errstate(all="ignore")
    def _iterated(self, left: Array, tolerance: float) -> Array | None:
        if tolerance > self._guess_error:
            return self._guess_scale * self._precondition(left)
        slow_to_form = SLOW_TO_FACTORISE < len(self._squares) <= MAX_DENSE
        patience = ITERATIONS_PER_DIGIT * (2 if slow_to_form else 1)
        system = self._times, left, self._precondition
        rest, solved = conjugate_gradients(*system, tolerance, patience)
        return rest if solved else None

    def _sum(self, blocks: Sequence[Any], rest: Array) -> Any:
        products = [block @ rest[span] for block, span in zip(blocks, self._spans, strict=True)]
        return functools.reduce(operator.iadd, products) if products else 0.0

    def _explained(self, first: Array) -> Array:
        """BᵀD⁻¹ @ first, where D is the diagonal block and B its products with the rest."""
        solved = (first.T * self._inverse[: self._size]).T
        return np.concatenate([first[:0], *(block @ solved for block in self._across)])

    def _reduced(self, right: Array) -> Array:
        return right[self._size :] - self._explained(right[: self._size])

    def _expanded(self, right: Array, rest: Array) -> Array:
        first = right[: self._size] - self._sum(self._cross, rest)
        return np.concatenate([(first.T * self._inverse[: self._size]).T, rest])

    def _times(self, rest: Array) -> Array:
        if self._product is not None:
            return np.asarray(self._product @ rest)
        whole = np.concatenate([self._sum(row, rest) for row in self._rest])
        return np.asarray(whole - self._explained(self._sum(self._cross, rest)))

    def _precondition(self, right: Array) -> Array:
        """Divide each level by its weight. Leaving out the baselines would double the work."""
        solved = (right.T * self._inverse[self._size :]).T
        return np.asarray(solved + self._baselines.T @ (self._baselines @ right))


def _array(block: Any) -> Any:
    block = block.tocsr() if isinstance(block, Pairs) else block
    return block if isinstance(block, np.ndarray) else block.toarray()


class Cholesky:
    """The inverse of a Schur complement. `squares` is its diagonal before the elimination."""

    def __init__(self, matrix: Array, squares: Array, kept: Mask, search: bool = False) -> None:
        self.kept = kept & (squares > 0)
        self._scale = np.sqrt(np.where(self.kept, squares, 1.0))
        scaled = matrix / self._scale / self._scale[:, None]
        root, shift = self._root(scaled, 1e-14)
        # A redundant column's pivot comes from the shift and grows with it. Others hardly change.
        if search and root.diagonal().min(initial=1) < 1e-2:
            root, shift = self._root(scaled, 100 * shift)
            self.kept[self.kept] = self._root(scaled, 9 * shift)[0].diagonal() < 2 * root.diagonal()
            root = self._root(scaled, 1e-14)[0]
        self._inverse = invert_triangle(root)

    @property
    def least_share(self) -> float:
        """About the smallest eigenvalue of the matrix scaled by `squares`, and at most 1."""
        return 1 / max(float(np.vdot(self._inverse, self._inverse)), 1.0)

    @property
    def root(self) -> Array:
        """W, with WWᵀ the inverse, and zero rows for the columns that are not kept."""
        root = np.zeros((len(self.kept), len(self._inverse)))
        root[self.kept] = self._inverse
        return root / self._scale[:, None]

    def _root(self, matrix: Array, shift: float) -> tuple[Array, float]:
        """The Cholesky factor after adding at least `shift` to the diagonal, and what was added."""
        matrix = np.nan_to_num(matrix[np.ix_(self.kept, self.kept)], posinf=0.0, neginf=0.0)
        while True:
            try:
                root = np.linalg.cholesky(matrix + shift * np.eye(len(matrix)))
                return np.asarray(root.T, float), shift
            except np.linalg.LinAlgError:
                shift *= 10

    def solve(self, right: Array) -> Array:
        solved, scaled = np.zeros(right.shape), (right.T / self._scale).T
        solved[self.kept] = self._inverse @ (self._inverse.T @ scaled[self.kept])
        return (solved.T / self._scale).T
