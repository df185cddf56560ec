"""Penalties on the coefficients. Ridge and lasso together are the elastic net."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array, Block, Cost, Feature, InputError, Problem, linear, options
from gradfit.display import first_few
from gradfit.numerics import affine, affine_transposed, is_wide, loss_hessian, whiten
from gradfit_plugins.costs.classes import Logistic
from gradfit_plugins.costs.log_link import Poisson
from gradfit_plugins.features.columns import Names, as_names


@attrs.frozen
class _OnColumns:
    """A penalty that can be kept to some of the columns.

    Attributes:
        columns: The columns or terms that it acts on. Left out, it acts on all.
    """

    columns: Names = attrs.field(default=None, converter=as_names, kw_only=True)

    @gradfit.hookimpl
    def penalised_columns(self) -> Sequence[str] | None:
        return self.columns


@attrs.frozen
class _Shrinking(_OnColumns):
    """A penalty that pulls coefficients towards 0.

    Attributes:
        strength: Relative to the mean loss.
        standardize: Whether each coefficient is first multiplied by its column's standard
            deviation, so that units do not matter.
    """

    strength: float = attrs.field(validator=options.non_negative)
    standardize: bool = attrs.field(default=True, validator=options.flag)


@attrs.frozen
class Ridge(_Shrinking):
    """strength / 2 × ‖θ‖², without the intercept."""

    @gradfit.hookimpl
    def smooth_penalty(self, theta: Array, spread: Array) -> tuple[float, Array]:
        scale = spread if self.standardize else 1.0
        scaled = theta * scale
        return self.strength / 2 * float(np.vdot(scaled, scaled)), self.strength * scaled * scale


@attrs.frozen
class Lasso(_Shrinking):
    """strength × ‖θ‖₁, without the intercept. It sets weak coefficients to exactly 0."""

    @gradfit.hookimpl
    def absolute_penalty(self, spread: Array) -> Array:
        return self.strength * (spread if self.standardize else np.ones(spread.shape))


@attrs.frozen
class GroupLasso(_Shrinking):
    """strength × Σ √size ‖θ of a term‖₂. A category or a spline enters or leaves whole."""

    @gradfit.hookimpl
    def penalty_value(self, theta: Array, spread: Array, features: Sequence[Feature]) -> float:
        term, factor = self._terms(theta, spread, features)
        return float(np.sqrt(np.bincount(term, (factor * theta.ravel()) ** 2)).sum())

    @gradfit.hookimpl
    def proximal_step(
        self, theta: Array, step: Array, spread: Array, features: Sequence[Feature]
    ) -> Array:
        # Each entry is scaled by length / (length + damping), where length is its term's penalty
        # after the step. It solves Σ (scaled / (length + damping))² = 1, or else is 0.
        term, factor = self._terms(theta, spread, features)
        scaled = factor * theta.ravel()
        # A schedule may take the step to 0. This floor is far below rounding, and avoids overflow.
        damping = np.maximum(step.ravel() * factor**2, 1e-60 * np.abs(scaled))
        damping[damping == 0] = 1.0
        length = np.zeros(term.max(initial=0) + 1)
        for _ in range(50):  # Newton's method on 1 / √Σ, which rises to the root from below
            divisor = length[term] + damping
            squares = (scaled / divisor) ** 2
            total = np.bincount(term, squares)
            short = total > 1 + 1e-14
            if not short.any():
                break
            total, slope = total[short], np.bincount(term, squares / divisor)[short]
            length[short] += (np.sqrt(total) - 1) * (total / slope)
        kept = np.where(factor > 0, length[term] / (length[term] + damping), 1.0)
        return theta * kept.reshape(theta.shape) + 0.0  # adding 0 turns −0 into 0

    def _terms(
        self, theta: Array, spread: Array, features: Sequence[Feature]
    ) -> tuple[NDArray[np.intp], Array]:
        """For each entry of the flattened θ: the number of its term, and the factor on it."""
        classes = math.prod(theta.shape[1:])
        term = np.repeat(_term_numbers(tuple(features)), classes)
        spread = np.repeat(spread, classes)
        # An empty column, as of a level that a fold lacks, must not add to its term's size.
        size = np.bincount(term, spread > 0).clip(1)
        return term, self.strength * np.sqrt(size)[term] * (spread if self.standardize else 1.0)


@functools.lru_cache(2)  # a fit takes thousands of proximal steps
def _term_numbers(features: tuple[Feature, ...]) -> NDArray[np.intp]:
    seen: dict[str, int] = {}
    terms = (feature.term or feature.category or feature.name for feature in features)
    return np.array([seen.setdefault(term, len(seen)) for term in terms], np.intp)


def _is_bound(bound: Any) -> bool:
    values = bound.values() if isinstance(bound, Mapping) else [bound]
    return all(
        isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
        for value in values
    )


_bound = options.optional(
    options.requiring(_is_bound, "a finite number, or a dict of them by name")
)


@attrs.frozen
class Bounds(_OnColumns):
    """Keep coefficients within limits. The intercept is always free.

    Attributes:
        lower: One number for all, or numbers by the name of a coefficient, a term or a column.
        upper: The same, from above.
    """

    lower: float | dict[str, float] | None = attrs.field(default=None, validator=_bound, hash=False)
    upper: float | dict[str, float] | None = attrs.field(default=None, validator=_bound, hash=False)

    def __attrs_post_init__(self) -> None:
        if self.lower is None and self.upper is None:
            raise InputError("Bounds needs lower, upper or both.")

    @gradfit.hookimpl
    def on_start(self, problem: Problem) -> None:
        if problem.layout.classes and len(problem.penalties) == 1:
            raise InputError(
                "Bounds alone mean little with many classes, whose coefficients can all move "
                "together without changing a prediction. Add a Ridge or a Lasso."
            )

    @gradfit.hookimpl
    def penalty_value(self, theta: Array, features: Sequence[Feature]) -> float:
        return 0.0 if (self.proximal_step(theta, features) == theta).all() else math.inf

    @gradfit.hookimpl
    def proximal_step(self, theta: Array, features: Sequence[Feature]) -> Array:
        lower = _lower_bounds(self.lower, 1, features)
        upper = -_lower_bounds(self.upper, -1, features)
        for at in np.flatnonzero(lower > upper)[:1]:
            raise InputError(
                f"Bounds: the lower bound of {features[at].name!r}, {lower[at]:g}, is above its "
                f"upper bound, {upper[at]:g}."
            )
        return np.asarray(theta.T.clip(lower, upper).T + 0.0)  # adding 0 turns −0 into 0


def _lower_bounds(
    bound: float | Mapping[str, float] | None, sign: int, features: Sequence[Feature]
) -> Array:
    """Each feature's tightest bound, times the sign that makes it a lower one."""
    if not isinstance(bound, Mapping):
        return np.full(len(features), -np.inf if bound is None else sign * bound, np.float64)
    return _named_lower_bounds(tuple(bound.items()), sign, tuple(features))


@functools.lru_cache(4)
def _named_lower_bounds(
    bounds: tuple[tuple[str, float], ...], sign: int, features: tuple[Feature, ...]
) -> Array:
    floors = np.full(len(features), -np.inf)
    named: dict[str | None, list[int]] = {}
    for at, feature in enumerate(features):
        for name in (feature.name, feature.category, feature.term, *feature.columns):
            named.setdefault(name, []).append(at)
    for name, value in bounds:
        if name not in named:
            listed = first_few((feature.name for feature in features), 8)
            raise InputError(f"Bounds: {name!r} is not among those that it can bound: {listed}.")
        # A coefficient's own name means it alone, and not also the interactions made from it.
        chosen = [at for at in named[name] if features[at].name == name] or named[name]
        floors[chosen] = np.maximum(floors[chosen], sign * value)
    return floors


def suits_firth(cost: object) -> bool:
    """A subclass with another loss would have another third derivative."""
    loss = getattr(type(cost), "pointwise_cost", None)
    return loss in (Logistic.pointwise_cost, Poisson.pointwise_cost)


@attrs.frozen
class Firth:
    """Jeffreys' prior, for logistic and Poisson fits. It has an optimum even on separated data."""

    @gradfit.hookimpl
    def row_penalty(self, theta: Array, problem: Problem) -> tuple[float, Array]:
        cost, total = problem.cost, problem.rows.total_weight
        if not suits_firth(cost.plugin.instance):
            raise InputError(
                f"Firth is for logistic and Poisson fits, not {cost.plugin.name}. Try Ridge."
            )
        if is_wide(problem):
            raise InputError(
                f"Firth needs every row's leverage at every step, which takes too long with "
                f"{len(theta):,} coefficients. Try Ridge, or pool small levels with rare_levels."
            )
        # Whitening leaves out redundant columns, and only adds a constant to the log determinant.
        basis = problem.memo(whiten).basis
        information = loss_hessian(problem, theta, 1.0, basis)
        values, vectors = np.linalg.eigh(np.nan_to_num(information, posinf=0, neginf=0))
        if not values[0] > 0:
            return math.inf, np.zeros(theta.shape)
        kernel = functools.partial(
            _log_det_gradient, cost, theta, basis @ vectors / np.sqrt(values)
        )
        grad = problem.rows.sweep(kernel) / total
        return -float(np.log(values).sum()) / (2 * total), -grad / (2 * total)


def _log_det_gradient(cost: Cost, theta: Array, inverse_root: Array, block: Block) -> Array:
    """One block's part of the gradient of the information's log determinant."""
    z, whitened = linear(block, theta), affine(block.matrix, inverse_root)
    grad = np.einsum("ij,ij->i", whitened, whitened) * cost.curvature(z, block.y, 1.0)
    if isinstance(cost.plugin.instance, Logistic):  # Poisson's curvature is its own derivative
        grad *= -np.tanh(z / 2)
    return affine_transposed(block.matrix, block.weigh(grad), len(theta) > block.matrix.shape[1])
