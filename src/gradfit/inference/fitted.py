"""A fit's own rows and θ in centred columns, checked to be what the fit saw."""

import functools
import operator

import attrs
import numpy as np

from gradfit.core.blocks import Block, join_blocks, linear
from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix, Positions
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.fitting.assembly import with_defaults
from gradfit.fitting.composing import compose
from gradfit.fitting.descent import Descent
from gradfit.fitting.fit import Fit
from gradfit.fitting.trial import run_trial
from gradfit.inference.scores import ScoreSums, predicts_target, row_terms, target_sums
from gradfit.numerics import EPSILON, Centring, Dense, centre, parts_of
from gradfit.terms import Dataset

SAMPLE_ROWS = 256


class NoErrors(InputError):
    """No standard errors are valid. `why` gives the cause, as a clause."""

    def __init__(self, why: str) -> None:
        super().__init__(f"There are no standard errors: {why}.")
        self.why = why


@attrs.frozen(eq=False)
class Fitted:
    """What errors and scores are computed from.

    Attributes:
        theta: All of θ, for the centred columns.
        cost: With its own parameters as they were estimated.
        on_scale: Whether predictions can be compared with the target.
        observations: The number of rows, each as often as it is repeated.
        weighted: Whether rows have weights, other than 0 and 1, that are not counts or trials.
        fractions: Whether the cost expects classes or counts, and gets proportions or rates
            without trials.
    """

    fit: Fit
    centring: Centring
    theta: Array
    cost: Cost
    on_scale: bool
    totals: ScoreSums
    observations: float
    weighted: bool
    fractions: bool

    @classmethod
    def of(cls, fit: Fit, afresh: bool = False) -> "Fitted":
        """Small data is cached once mapped. Callers that use the inputs recheck them `afresh`."""
        if fit.status in ("diverged", "unbounded"):
            raise NoErrors(f"the fit ended {fit.status!r}")
        centring = centre(fit.problem)
        theta = centring.from_user(fit.state.theta, fit.state.centred)
        cost, coefficients = fit.problem.split(theta)
        rows = attrs.evolve(centring.problem.rows) if afresh else centring.problem.rows
        on_scale = predicts_target(rows, cost)
        binary = cost.traits.target == "binary"
        whole = not fit.dataset.trials and (binary or _expects_counts(cost, rows))
        totals, size, observations, weighted, fractions = rows.sweep(
            functools.partial(
                _block_summary, cost, coefficients, on_scale, fit.dataset.counted, whole
            )
        )
        found = totals, observations, weighted > 0, fractions > 0
        fitted = cls(fit, centring, theta, cost, on_scale, *found)
        _require_unchanged(fitted, size)
        return fitted

    @property
    def problem(self) -> Problem:
        return self.centring.problem

    @property
    def coefficients(self) -> Array:
        """θ without the cost's parameters."""
        return self.theta[: self.problem.layout.width]

    def to_user(self, changes: Array) -> Array:
        """Changes to the coefficients, along the first axis, in the user's own columns."""
        width = self.problem.layout.width
        own = np.zeros((len(self.theta) - width, *changes.shape[1:]))
        return self.centring.to_user(np.concatenate([changes[:width], own]))[:width]

    @property
    def rates(self) -> bool:
        """Whether a numeric target is a count out of some total, which a new row would need."""
        return self.cost.traits.target == "number" and (self.fractions or self.fit.dataset.trials)

    @property
    def predicted_name(self) -> str:
        return self.fit.model.target_name + " per trial" * self.fit.dataset.trials

    @property
    def least_squares(self) -> bool:
        return self.cost.traits.quadratic and self.cost.traits.dispersion == "estimated"


def refit(problem: Problem, dataset: Dataset, columns: Positions, intercept: bool) -> Descent:
    """The finished default descent of the problem with only these features, and no penalty."""
    features = tuple(problem.design.features[at] for at in columns)
    rows = problem.rows if features else problem.inputs
    pick = operator.methodcaller("columns", columns) if features else no_columns
    composition = with_defaults(compose([problem.cost.plugin.instance]), dataset)
    smaller = Problem(
        rows.mapped(pick, len(features)),
        Design(features, (), features, intercept),
        problem.cost,
        classes=problem.classes,
        parameters=problem.parameters,
        smooth=problem.smooth,
    )
    with np.errstate(all="ignore"):
        return run_trial(smaller, composition.plugins)


def no_columns(matrix: Matrix) -> Matrix:
    return Dense(np.empty((matrix.shape[0], 0)))


def row_counts(block: Block, counted: bool) -> Array | None:
    """How many times each row is repeated, or None if all occur once."""
    if not counted or block.weight is None:
        return None
    return block.weight / block.side["trials"] if "trials" in block.side else block.weight


def term_size(problem: Problem, theta: Array) -> float:
    """The typical sum of the sizes of the terms in z, which sets its rounding error."""
    block, first = problem.rows.sample(SAMPLE_ROWS), problem.design.intercept
    sizes = np.abs(theta).reshape(len(theta), -1).max(axis=1)
    total = sizes[0] * first + (0.0 if block.offset is None else np.abs(block.offset))
    for part, at in parts_of(block.matrix):
        part = Dense(np.abs(part.x)) if isinstance(part, Dense) else part
        total = total + np.abs(part.matvec(sizes[at + first]))
    return float(np.hypot.reduce(total, initial=0.0) / np.sqrt(len(block.y)))


def _expects_counts(cost: Cost, rows: Rows) -> bool:
    """Whether the cost is Poisson-like: a log link, with variance equal to a small mean."""
    if cost.traits.target != "number" or cost.traits.dispersion != "fixed":
        return False
    block = rows.sample(3)
    z = np.full(len(block.y), -15.0)
    with np.errstate(all="ignore"):
        return np.allclose(cost.curvature(z, np.exp(z), 1.0, block.side), np.exp(z), 0.1, 0)


def _block_summary(
    cost: Cost, theta: Array, on_scale: bool, counted: bool, whole: bool, block: Block
) -> tuple[ScoreSums, float, float, int, int]:
    z, y = linear(block, theta), block.y
    loss, counts = cost(z, y, block.side)[0], row_counts(block, counted)
    plain = counted or block.weight is None or (block.weight == block.side.get("trials", 1)).all()
    terms = row_terms(cost, z, loss, on_scale, block)
    return (
        ScoreSums(*target_sums(block), {key: float(block.total(v)) for key, v in terms.items()}),
        block.total(np.abs(loss)),
        float(len(y) if counts is None else counts.sum()),
        int(not plain),
        int(whole and (np.abs(y - np.rint(y)) > 1e-9 * y).any()),
    )


def _require_unchanged(fitted: Fitted, size: float) -> None:
    """The fit refers to the caller's arrays, which may have been written to since."""
    fit, rows, cost, theta = fitted.fit, fitted.problem.rows, fitted.cost, fitted.coefficients
    # A penalty that reads the rows rounds differently in other columns than the fit's own.
    design, at = fit.state.centred or (fit.problem.design, fit.state.theta)
    penalty = fit.problem.with_design(design).penalise(at, 0.0, np.zeros(at.shape)).cost
    gap = abs(fitted.totals.sums["loss"] - (fit.cost - penalty) * rows.total_weight)
    allowed = 1e-8 * (size + abs(penalty) * rows.total_weight)
    if np.isfinite(gap) and gap > allowed:
        # The fit may have summed its cost in the user's columns, which round more.
        noise = 128 * EPSILON * term_size(fit.problem, fit.problem.split(fit.state.theta)[1])
        allowed += rows.sweep(functools.partial(_loss_rounding, cost, theta, noise))
    if not (np.isfinite(gap) and gap <= allowed):
        raise NoErrors(
            "the data have changed since the fit, which keeps no copy of them. Fit again, or ask "
            "before changing the arrays"
        )


def _loss_rounding(cost: Cost, theta: Array, noise: float, block: Block) -> float:
    z = linear(block, theta)
    nudge = (noise + 32 * EPSILON * np.abs(z)) * (np.arange(z.shape[1]) if z.ndim == 2 else 1)
    below, at, above = (cost(z + side * nudge, block.y, block.side)[0] for side in (-1, 0, 1))
    return float(block.total(np.abs(above - at) + np.abs(below - at)))


def sample_by_weight(rows: Rows, size: int) -> Block:
    """About `size` rows that stand for all. An even sample would miss or overrate heavy rows."""
    if not rows.source.weighted or size >= rows.count:
        return rows.sample(size)
    return join_blocks(rows.sweep(functools.partial(_drawn, rows.total_weight / size)))


def _drawn(unit: float, block: Block) -> list[Block]:
    """Each row has the chance weight / `unit`. Multiples of the golden ratio spread evenly."""
    weight = block.weigh(np.ones(len(block.y)))
    drawn = weight > unit * (block.numbers * 0.6180339887498949 % 1)
    return [block._replace(weight=np.maximum(weight, unit)).pick(drawn)]
