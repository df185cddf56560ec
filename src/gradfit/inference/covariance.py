"""The covariance of θ: from the cost's likelihood, or as a sandwich.

Rows are whitened before they are summed, so the condition number of the columns is never squared.
"""

import functools
from typing import Literal, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.values import Array
from gradfit.inference.fitted import Fitted, term_sizes
from gradfit.numerics import EPSILON, Dense, affine, gram, scales_at, whiten

Errors = Literal["model", "sandwich"]

# A fit counts as at its optimum within this share of a standard error, or of the size of z.
NEAR_IN_ERRORS, NEAR_IN_SIZE = 0.05, 1e-10
# Past this condition number, the curvature is summed again in columns that it has whitened.
RESUM_BEYOND = 1e4


class NoErrors(Exception):
    """Why no standard errors are valid, as a clause."""


@attrs.frozen(eq=False, kw_only=True)
class Uncertainty:
    """The covariance of the centred θ, as FFᵀ.

    Attributes:
        factor: F, shaped like θ with one more axis.
        estimated: Which parts of θ are not fixed at 0, as redundant or as the baseline class's.
        freedom: The residual degrees of freedom.
        pearson: Pearson's estimate of the dispersion. It is 0 if the fit is exact.
        known_scale: Whether statistics are normal, and not Student's t.
        overdispersed: Whether the target clearly varies more than a fixed dispersion allows.
    """

    errors: Errors
    factor: Array
    estimated: NDArray[np.bool_]
    freedom: float
    pearson: float
    known_scale: bool
    overdispersed: bool
    notes: list[str]

    def multiplier(self, level: float) -> float:
        """How many standard errors an interval reaches to each side."""
        from scipy.special import ndtri, stdtrit

        tail = (1 - level) / 2
        return -float(ndtri(tail) if self.known_scale else stdtrit(self.freedom, tail))

    def p_value(self, statistic: Array) -> Array:
        from scipy.special import ndtr, stdtr

        below = -np.abs(statistic)
        return np.asarray(2 * (ndtr(below) if self.known_scale else stdtr(self.freedom, below)))


class _Sums(NamedTuple):
    curvature: Array
    gradient: Array
    pearson: float
    slope_squared: float
    total_curvature: float
    rounding: float
    size_squared: float


@attrs.frozen(eq=False)
class _Kernels:
    """Sums over a block in the coordinates of `basis`. With classes, the first is left out."""

    cost: Cost
    theta: Array
    reach: float
    expected: bool
    weight_unit: float | None  # the mean of relative weights, whose squares could leave the range
    basis: Array

    def sums(self, block: Block) -> tuple[Array | float, ...]:
        x, slope, curvature = self._terms(block)
        size = term_sizes(block, self.theta).reshape(len(x), -1).max(axis=1)
        first, bend = slope[:, 0] ** 2, curvature[:, 0, 0]
        return (
            _outer_sum(x, block.weigh(curvature)),
            (x.T @ block.weigh(slope)).ravel(),
            block.total(first / np.maximum(self._information(block, bend), 1e-300)),
            self._variance(block, first).sum(),
            block.total(bend),
            self._variance(block, (bend * 2 * EPSILON * size) ** 2).sum(),
            block.total(size**2),
        )

    def meat(self, inverse_root: Array, pooled: float, block: Block) -> tuple[Array, int]:
        """The scatter of the rows' gradients, and how many rows alone decide a coefficient."""
        x, slope, curvature = self._terms(block)
        variance = self._variance(block, slope[:, :, None] * slope[:, None, :])
        if self.theta.ndim == 2:
            return _outer_sum(x, variance), 0
        bend = block.weigh(curvature[:, 0, 0])
        # Such a row is fitted exactly, so its own residual says nothing about its variance.
        alone = np.abs(bend * ((x @ inverse_root) ** 2).sum(axis=1) - 1) < 1e-8
        variance[alone, 0, 0] = pooled * bend[alone]
        return _outer_sum(x, variance), int(alone.sum())

    def _terms(self, block: Block) -> tuple[Array, Array, Array]:
        cost, theta, basis = self.cost, self.theta, self.basis
        z, intercept = linear(block, theta), len(theta) > block.matrix.shape[1]
        x = affine(block.matrix, basis)
        if self.expected and "pointwise_information" in cost.plugin:
            curvature = np.asarray(cost.plugin.call("pointwise_information", z=z))
        else:
            curvature = cost.curvature(z, block.y, self.reach)
        if z.ndim == 2:
            return x, cost(z, block.y)[1][:, 1:], curvature[:, 1:, 1:]
        if cost.traits.quadratic and intercept and "pointwise_curvature" in cost.plugin:
            # A large intercept cancels against the target before it can round the rest of z.
            slope = cost(np.full(len(z), theta[0]), block.y)[1]
            slope = slope + curvature * linear(block, theta[1:])
        else:
            slope = cost(z, block.y)[1]
        return x, slope[:, None], curvature[:, None, None]

    def _information(self, block: Block, curvature: Array) -> Array:
        plugin = self.cost.plugin
        if self.expected or self.theta.ndim == 2 or "pointwise_information" not in plugin:
            return curvature
        return np.asarray(plugin.call("pointwise_information", z=linear(block, self.theta)))

    def _variance(self, block: Block, squares: Array) -> Array:
        """Repeated rows vary apart, so a count enters once where a weight enters squared."""
        return block.weigh(block.weigh(squares) / self.weight_unit if self.weight_unit else squares)


def _outer_sum(x: Array, each: Array) -> Array:
    """Σᵢ xᵢxᵢᵀ ⊗ eachᵢ."""
    size, classes = x.shape[1], each.shape[1]
    total = np.empty((size, classes, size, classes))
    for j, k in zip(*np.triu_indices(classes), strict=True):
        total[:, j, :, k] = total[:, k, :, j] = gram(Dense(x), each[:, j, k], intercept=False)
    return total.reshape(size * classes, -1)


def uncertainty_of(fitted: Fitted, asked: str) -> Uncertainty:
    """Raises `NoErrors` if none are valid. `asked` is "auto", "model" or "sandwich"."""
    _require_valid(fitted, asked)
    problem, theta = fitted.problem, fitted.theta
    errors, notes = _choose(fitted, asked)
    whitening = whiten(problem, cholesky_up_to=RESUM_BEYOND)
    if fitted.result.theta[~whitening.kept].any():
        raise NoErrors("some columns are constant or collinear with others, so θ is not unique")
    estimated = np.ones(theta.shape, dtype=bool)
    estimated[~whitening.kept] = False
    if theta.ndim == 2:
        estimated[:, 0] = False
    if not estimated.any():
        raise NoErrors("every column is 0")
    freedom = fitted.observations - int(estimated.sum())
    fixed = problem.cost.traits.dispersion == "fixed"
    if freedom <= 0 and not (fixed and errors == "model"):
        raise NoErrors("there are as many coefficients as rows, so none is left to measure noise")

    reach, counted = scales_at(problem, theta).width, fitted.result.dataset.counted
    unit = None if counted else problem.rows.total_weight / fitted.observations
    kernels = _Kernels(problem.cost, theta, reach, errors == "model", unit, whitening.basis)
    kernels, sums, inverse_root = _curvature(fitted, kernels)
    exact = theta.ndim == 1 and sums.slope_squared <= sums.rounding
    pearson = 0.0 if exact or freedom <= 0 else sums.pearson / freedom
    if errors == "model":
        root = inverse_root * (1.0 if fixed else np.sqrt(pearson))
    else:
        root, alone = _sandwich(fitted, kernels, sums, inverse_root)
        root *= 0.0 if exact else np.sqrt(fitted.observations / freedom)
        if alone and not exact:
            notes.append(
                f"Rows that alone decide a coefficient ({alone:,}) have no residual of their own, "
                "and were given the average variance of the rest."
            )
    factor = _in_theta(kernels.basis, root, theta.shape)
    if not np.isfinite(factor).all():
        raise NoErrors("they are too large to compute")
    if not exact:
        step = inverse_root @ (inverse_root.T @ sums.gradient)
        _require_optimum(
            fitted, sums, _in_theta(kernels.basis, step, theta.shape), factor, whitening.root
        )
    elif not factor.any():
        notes.append("The fit is exact to rounding, so standard errors are 0, with no p-values.")
    return Uncertainty(
        errors=errors,
        factor=factor,
        estimated=estimated,
        freedom=freedom,
        pearson=pearson,
        known_scale=fixed,
        overdispersed=fixed and _overdispersed(fitted, pearson, freedom),
        notes=notes,
    )


def _require_valid(fitted: Fitted, asked: str) -> None:
    problem, status = fitted.problem, fitted.result.status
    name = problem.cost.plugin.name
    if problem.penalties:
        raise NoErrors("a penalty shrinks the coefficients, so the usual errors would mislead")
    if not problem.smooth:
        raise NoErrors(f"{name} has a kink, and so no curvature to derive them from")
    if status != "converged":
        raise NoErrors(f"they hold only at the optimum, and the fit ended {status!r}")
    if asked == "model" and problem.cost.traits.dispersion is None:
        raise NoErrors(f"{name} is not a likelihood, so only sandwich errors are valid")


def _choose(fitted: Fitted, asked: str) -> tuple[Errors, list[str]]:
    cost = fitted.problem.cost
    name, fixed = cost.plugin.name, cost.traits.dispersion == "fixed"
    if asked == "sandwich":
        return "sandwich", []
    if asked == "model":
        absolute = fixed and fitted.relative_weights
        return "model", ["These standard errors take the weights at face value."] * absolute
    if cost.traits.dispersion is None:
        why = f"{name} is not a likelihood"
    elif fixed and fitted.relative_weights:
        why = f"weights are only relative, and {name} fixes the variance (counts are absolute)"
    elif fixed and fitted.proportions and not fitted.result.dataset.counted:
        why = "the target holds proportions, with no counts to say of how many"
    else:
        return "model", []
    return "sandwich", [f"Standard errors are sandwich ones, because {why}."]


def _curvature(fitted: Fitted, kernels: _Kernels) -> tuple[_Kernels, _Sums, Array]:
    """The sums, and S with SSᵀ the inverse of their curvature."""
    for again in (fitted.theta.ndim == 1, False):
        sums = _Sums(*fitted.problem.rows.sweep(kernels.sums))  # type: ignore[arg-type]
        if not np.isfinite(sums.curvature).all():
            raise NoErrors("the cost's curvature is not finite")
        values, vectors = np.linalg.eigh(sums.curvature)
        if not values[0] > 1e-14 * abs(values[-1]):
            raise NoErrors("the cost is flat in some direction, so the rows do not pin θ down")
        inverse_root = vectors / np.sqrt(values)
        if not again or values[-1] < RESUM_BEYOND * values[0]:
            break
        kernels = attrs.evolve(kernels, basis=kernels.basis @ inverse_root)
    return kernels, sums, inverse_root


def _sandwich(
    fitted: Fitted, kernels: _Kernels, sums: _Sums, inverse_root: Array
) -> tuple[Array, int]:
    pooled = sums.slope_squared / sums.total_curvature
    meat, alone = fitted.problem.rows.sweep(functools.partial(kernels.meat, inverse_root, pooled))
    values, vectors = np.linalg.eigh(inverse_root.T @ meat @ inverse_root)
    spread = np.sqrt(np.maximum(values, 0) * (kernels.weight_unit or 1.0))
    return inverse_root @ (vectors * spread), alone


def _in_theta(basis: Array, whitened: Array, shape: tuple[int, ...]) -> Array:
    """Columns in the kernels' coordinates, shaped like θ with one more axis."""
    classes = shape[1] - 1 if len(shape) == 2 else 1
    moved = (basis @ whitened.reshape(basis.shape[1], -1)).reshape(shape[0], classes, -1)
    return np.pad(moved, [(0, 0), (1, 0), (0, 0)]) if len(shape) == 2 else moved[:, 0]


def _require_optimum(fitted: Fitted, sums: _Sums, step: Array, factor: Array, root: Array) -> None:
    """A convergence test is relative to the fitted values, and errors can be far smaller."""
    move, error = (np.linalg.norm(np.tensordot(root, part, 1), axis=-1) for part in (step, factor))
    size = np.sqrt(sums.size_squared / fitted.problem.rows.total_weight)
    if (move > NEAR_IN_ERRORS * error + NEAR_IN_SIZE * size).any():
        raise NoErrors(
            "the fit ended too far from the optimum for them to hold; tighten the stop, or leave "
            "it out"
        )


def _overdispersed(fitted: Fitted, pearson: float, freedom: float) -> bool:
    from scipy.special import chdtrc

    if fitted.problem.cost.traits.target != "number" or fitted.relative_weights:
        return False
    return bool(pearson > 1.25 and chdtrc(freedom, pearson * freedom) < 1e-3)
