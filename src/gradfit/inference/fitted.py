"""A result's own rows and θ in centred columns, checked to be what the fit saw."""

import functools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics import EPSILON, Centring, Dense, centre

if TYPE_CHECKING:
    from gradfit.api.result import Result


@attrs.frozen(eq=False)
class Fitted:
    """What errors and scores are computed from.

    Attributes:
        theta: For the centred columns.
        relative_weights: Whether rows have weights, other than 0 and 1, that are not counts.
        proportions: Whether a target of two classes has values between them.
    """

    result: "Result"
    centring: Centring
    theta: Array
    relative_weights: bool
    proportions: bool

    @classmethod
    def of(cls, result: "Result") -> "Fitted":
        centring = centre(result.problem)
        problem, (design, theta) = centring.problem, result.model.centred
        if design is not problem.design:
            theta = centring.from_user(result.theta)
        loss, size, weighted, between = problem.rows.sweep(
            functools.partial(_survey, problem.cost, theta)
        )
        _require_unchanged(result, problem, theta, loss, size)
        counted, binary = result.dataset.counted, problem.cost.traits.target == "binary"
        return cls(result, centring, theta, weighted > 0 and not counted, binary and between > 0)

    @property
    def problem(self) -> Problem:
        return self.centring.problem

    @property
    def observations(self) -> float:
        rows = self.problem.rows
        return rows.total_weight if self.result.dataset.counted else float(rows.count)


def term_sizes(block: Block, theta: Array) -> Array:
    """The sum of the sizes of the terms in z, which sets its rounding error."""
    offset = None if block.offset is None else np.abs(block.offset)
    return linear(Block(Dense(np.abs(block.x)), block.y, None, offset, block.index), np.abs(theta))


def _survey(cost: Cost, theta: Array, block: Block) -> tuple[float, float, int, int]:
    loss = cost(linear(block, theta), block.y)[0]
    weighted = 0 if block.weight is None else int(np.count_nonzero(block.weight != 1))
    between = int(np.count_nonzero((block.y > 0) & (block.y < 1)))
    return block.total(loss), block.total(np.abs(loss)), weighted, between


def _require_unchanged(
    result: "Result", problem: Problem, theta: Array, loss: float, size: float
) -> None:
    """The result refers to the caller's arrays, which may have been written to since."""
    rows = problem.rows
    penalty = result.problem.penalise(result.theta, 0.0, np.zeros(problem.shape)).cost
    gap = abs(loss - (result.cost - penalty) * rows.total_weight)
    allowed = 1e-8 * (size + penalty * rows.total_weight)
    if np.isfinite(gap) and gap > allowed:
        # The fit may have summed its cost in the user's columns, which round more.
        noise = 32 * EPSILON * term_sizes(result.problem.rows.sample(256), result.theta).max()
        allowed += rows.sweep(functools.partial(_loss_blur, problem.cost, theta, noise))
    if not (np.isfinite(gap) and gap <= allowed):
        raise InputError(
            "The data have changed since the fit, which keeps no copy of them. Fit again, or ask "
            "for the summary before changing the arrays."
        )


def _loss_blur(cost: Cost, theta: Array, noise: float, block: Block) -> float:
    z = linear(block, theta)
    nudge = (noise + 32 * EPSILON * np.abs(z)) * (np.arange(z.shape[1]) if z.ndim == 2 else 1)
    below, at, above = (cost(z + side * nudge, block.y)[0] for side in (-1, 0, 1))
    return float(block.total(np.abs(above - at) + np.abs(below - at)))
