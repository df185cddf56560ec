"""The inverse of the Hessian at the optimum, in whitened coordinates.

Rows are whitened before they are summed wherever summing first would lose digits, so the condition
number of the columns is never squared.
"""

import functools
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.layout import Layout
from gradfit.core.matrix import affine, affine_transposed
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.inference.derivatives import Curvature, Derivatives
from gradfit.inference.fitted import Fitted, NoErrors, row_counts
from gradfit.numerics import (
    Dense,
    factorise,
    gram,
    is_wide,
    loss_hessian,
    parameter_hessian,
    whiten,
)
from gradfit.numerics.curvature import bordered
from gradfit.numerics.elimination import Elimination
from gradfit.numerics.triangles import invert_triangle
from gradfit.numerics.wide import MAX_HESSIAN_SIZE, narrower_blocks

# The most coefficients that get errors, and the most numbers in the factor of their covariance.
MAX_REPORTED, MAX_FACTOR_CELLS = 3_000, 20_000_000
# Past this condition number, the Hessian is recomputed in columns whitened by the first estimate.
RESUM_BEYOND = 1e4
# Up to these condition numbers, for dense and for sparse columns, rows are summed unwhitened.
SUM_FIRST_DENSE, SUM_FIRST_SPARSE = 30.0, 1e5
FLAT = "the cost is flat in some direction, so the rows do not pin θ down"
NOT_UNIQUE = "some columns are constant or collinear with others, so θ is not unique"


class RowSums(NamedTuple):
    """Weighted sums over the rows. With many classes, the scalars are the second class's.

    Attributes:
        pearson: Of the squared slope over the expected curvature.
        slope_variance: Of the squared weighted slope. `curvature_variance` is that for curvature.
        inverse_curvature: Of 1 over one row's weighted curvature, if overdispersion is tested.
        concave: How many blocks have a row of negative curvature.
    """

    hessian: Array
    gradient: Array
    pearson: float
    curvature: float
    slope_variance: float
    curvature_variance: float
    inverse_curvature: float
    concave: int


@attrs.frozen(eq=False, kw_only=True)
class Information:
    """The Hessian H of the total loss, in the entries of θ that belong to no baseline class.

    Attributes:
        root: S, with SᵀHS = I. SSᵀ is the inverse of H, at least for the `covered` rows of θ.
        kept: Which rows of θ are not fixed at 0 as redundant.
        covered: Which rows of θ get standard errors: all that are kept, unless there are too many.
        tied: Whether some kept levels are collinear with each other, so that `rank` is too high.
        sum_first: Whether rows are to be summed before `root` is applied.
    """

    derivatives: Derivatives
    rows: Rows
    sums: RowSums
    root: Array
    kept: NDArray[np.bool_]
    covered: NDArray[np.bool_]
    tied: bool
    sum_first: bool

    @property
    def complete(self) -> bool:
        return bool((self.covered == self.kept).all())

    @property
    def rank(self) -> int:
        """How many numbers were estimated."""
        return int(self.kept.sum()) * (len(self.root) // len(self.kept))


def information_of(
    fitted: Fitted, kind: Curvature, extra: Array | None = None, everything: bool = False
) -> Information:
    """A wide model's root covers its reported coefficients, or as many as is practical.

    Args:
        extra: Linear combinations of the coefficients that must be covered as well, as columns.
        everything: Whether to cover absorbed effects too, unless they are too many.
    """
    problem, derivatives = fitted.problem, Derivatives.of(fitted, kind)
    width, own = problem.layout.width, sum(j.shape[1] for j in derivatives.jacobians.values())
    classes = max(problem.layout.classes - 1, 1)
    # Blocks shrink, since a row's curvature has a number for each pair of classes.
    rows = narrower_blocks(problem.rows, classes**2) if classes > 1 else problem.rows
    cells = max(rows.cells, rows.source.cells)
    cross, corner = np.empty((width, 0)), np.empty((0, 0))
    scale = problem.rows.total_weight / derivatives.unit
    if own:
        cross, corner = (scale * part for part in parameter_hessian(problem, fitted.theta))
    if wide := fitted.theta.size > MAX_HESSIAN_SIZE if problem.layout.classes else is_wide(problem):
        extra = cross if extra is None else np.hstack([cross, extra])
        basis, kept, covered, tied = _partial_basis(problem, derivatives, extra, everything)
        sum_first = width <= MAX_REPORTED and basis.shape[1] > 16 + 2 * cells
    else:
        whitening = whiten(problem, cholesky_up_to=RESUM_BEYOND)
        basis, kept, covered, tied = whitening.basis, whitening.kept, whitening.kept, False
        mostly_zero = width > 16 + 2 * problem.rows.source.cells and cells < width
        sum_first = whitening.condition <= (SUM_FIRST_SPARSE if mostly_zero else SUM_FIRST_DENSE)
    if fitted.fit.state.theta[:width][~kept].any():
        # A wide model's columns are weighed by curvature, which a level may lack altogether.
        raise NoErrors(FLAT if wide else NOT_UNIQUE)
    if not basis.shape[1]:
        raise NoErrors(NOT_UNIQUE if tied else "every column is 0 or redundant")

    for again in (classes == 1 and not (wide or own), False):
        summed_in, square = None if sum_first else basis, not wide and fitted.theta.ndim == 1
        kernel = functools.partial(_row_sums, derivatives, square, summed_in)
        sums = RowSums(*rows.sweep(kernel))  # type: ignore[arg-type]
        if wide and sums.concave:
            raise NoErrors("the cost is not convex, which they need in a model with many levels")
        if wide and not own:
            root = basis
            break
        root = np.asarray(np.kron(basis, np.eye(classes)), float) if classes > 1 else basis
        hessian = np.eye(basis.shape[1]) if wide else sums.hessian
        if fitted.theta.ndim == 2:
            hessian = scale * loss_hessian(problem, fitted.theta, derivatives.width, summed_in)
            free = np.arange(len(hessian)) % (classes + 1) > 0
            hessian = hessian[np.ix_(free, free)]
        hessian = root.T @ hessian @ root if sum_first and not wide else hessian
        if own:
            hessian = bordered(hessian, basis.T @ cross, corner)
            root = np.pad(root, (0, own))
            root[-own:, -own:] = np.eye(own)
        inverse_root, condition = _inverse_root(hessian)
        root = root @ inverse_root
        if not again or condition < RESUM_BEYOND * len(hessian):
            break
        basis, sum_first = root, False
    kept, covered = (np.append(mask, np.ones(own, bool)) for mask in (kept, covered))
    return Information(
        derivatives=derivatives,
        rows=rows if sum_first else narrower_blocks(rows, root.shape[1]),
        sums=sums,
        root=root,
        kept=kept,
        covered=covered,
        tied=tied,
        sum_first=sum_first,
    )


def _inverse_root(hessian: Array) -> tuple[Array, float]:
    """S with SᵀHS = I, and an upper estimate of the condition number of H once it is scaled."""
    if not np.isfinite(hessian).all():
        raise NoErrors("the cost's curvature is not finite")
    if not (hessian.diagonal() > 0).all():
        raise NoErrors(FLAT)
    size = np.sqrt(hessian.diagonal())
    try:
        inverse = invert_triangle(
            np.asarray(np.linalg.cholesky(hessian / size / size[:, None]).T, float)
        )
    except np.linalg.LinAlgError:
        raise NoErrors(FLAT) from None
    if (condition := float(np.vdot(inverse, inverse))) > 1e14:
        raise NoErrors(FLAT)
    return inverse / size[:, None], condition


def _row_sums(
    derivatives: Derivatives, hessian: bool, basis: Array | None, block: Block
) -> tuple[Array | float, ...]:
    z, slope, own = derivatives.slopes(block)
    curvature = derivatives.curvature(block, z)
    weighted, score = derivatives.weigh(block, curvature), derivatives.weigh(block, slope)
    matrix, intercept = block.matrix, len(derivatives.theta) > block.matrix.shape[1]
    gradient = np.append(
        affine_transposed(matrix, score, intercept), derivatives.weigh(block, own).sum(axis=0)
    )
    if hessian and basis is not None:
        matrix, intercept = Dense(affine(matrix, basis)), False
    total = gram(matrix, weighted, intercept) if hessian else 0.0
    if z.ndim == 2:
        slope, score, weighted, pearson = slope[:, 0], score[:, 0], weighted[:, 0, 0], 0.0
    else:
        pearson = derivatives.weigh(block, derivatives.pearson(block, z, slope, curvature)).sum()
    # Repeated rows are independent, so a count enters linearly where a weight enters squared.
    counts = row_counts(block, derivatives.counted)
    variances = [v @ (v if counts is None else v / counts) for v in (score, weighted)]
    inverse = 0.0
    if derivatives.cost.traits.dispersion == "fixed" and not derivatives.cost.parameters:
        inverse = np.sum((1 if counts is None else counts**2) / np.abs(weighted).clip(1e-100))
    concave = int(weighted.min() < -1e-6 * weighted.max())
    return total, gradient, pearson, weighted.sum(), *variances, inverse, concave


def _partial_basis(
    problem: Problem, derivatives: Derivatives, extra: Array, everything: bool
) -> tuple[Array, NDArray[np.bool_], NDArray[np.bool_], bool]:
    """For a wide model: a whitening of the reported columns, with the others partialled out.

    Returns that basis, and then `kept`, `covered` and `tied` as in `Information`.
    """
    covered = _reportable(problem.layout, everything, np.ones(problem.layout.width, bool))
    if not (covered.any() or extra.size or problem.layout.slopes.stop > problem.layout.intercept):
        raise NoErrors("every coefficient is absorbed")
    if problem.layout.classes or not (covered.any() or extra.size):
        raise NoErrors("the model has too many coefficients for their covariance")
    if constant := _constant_curvature(problem, derivatives):  # the solver's factor then serves
        factor, total = problem.memo(factorise), constant / derivatives.unit
    else:
        factor, total = factorise(problem, derivatives.weighted_curvature), 1.0
    if (tied := bool(factor.tied.any())) and (
        extra.size or everything or not isinstance(factor, Elimination)
    ):
        raise NoErrors(NOT_UNIQUE)

    total *= problem.rows.total_weight
    covered = _reportable(problem.layout, everything, factor.kept) & ~factor.tied
    # Dense columns come whitened already. Their inverse would square a large condition number.
    dense, rest, solve = np.empty((len(covered), 0)), covered, factor.solve
    if isinstance(factor, Elimination):
        dense, rest, solve = factor.root, covered & ~factor.dense, factor.solve_levels
    wanted = np.zeros((len(rest), rest.sum()))
    wanted[rest, np.arange(wanted.shape[1])] = 1.0
    solved = solve(wanted)
    basis = solved @ _inverse_root((solved[rest] + solved[rest].T) / 2)[0]
    for column in (extra * factor.kept[:, None]).T:
        solved = solve(column)
        new = solved - basis @ (basis.T @ column)
        if (length := new @ column) > 1e-8 * (solved @ column):
            basis = np.column_stack([basis, new / np.sqrt(length)])
    basis = np.hstack([dense, basis]) / np.sqrt(total)
    return basis, factor.kept, covered, tied


def _constant_curvature(problem: Problem, derivatives: Derivatives) -> float | None:
    """The curvature of a quadratic cost, if all rows have the same."""
    if not problem.cost.traits.quadratic:
        return None
    found = float(derivatives.curvature(rows := problem.rows.sample(3), rows.y)[0])
    if problem.cost.trusted:  # the built-in one needs no pass
        return found
    varies = problem.inputs.sweep(lambda b: (derivatives.curvature(b, b.y) != found).any(), max)
    return None if varies else found


def _reportable(layout: Layout, everything: bool, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The reported rows of θ, less the largest terms if there are too many."""
    chosen = np.full(layout.width, everything and layout.width <= MAX_REPORTED)
    chosen[layout.reported] = True
    chosen[0] |= layout.intercept and bool(layout.parameters)  # cuts are measured from it
    chosen &= kept
    most = min(MAX_REPORTED, MAX_FACTOR_CELLS // layout.width)
    if chosen.sum() > most:
        for rows in sorted(layout.terms.values(), key=len, reverse=True):
            if chosen.sum() > most and len(rows) > 1:
                chosen[rows] = False
    return chosen if chosen.sum() <= most else np.zeros(layout.width, bool)
