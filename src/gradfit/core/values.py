"""The small values that plugins and the loop hand to each other."""

from typing import Any, Literal, NamedTuple, get_args

import attrs
import numpy as np

from gradfit.core.design import Design
from gradfit.core.matrix import Array as Array

Status = Literal["converged", "stopped", "capped", "diverged", "unbounded"]
TargetKind = Literal["number", "binary", "classes", "ordered"]


class Centred(NamedTuple):
    """θ for centred columns, which avoids cancellation when the columns have large means."""

    design: Design
    theta: Array


class Point(NamedTuple):
    """The objective at one θ.

    Attributes:
        gradient: Under a nonsmooth penalty, a generalised gradient that is 0 only at the optimum.
        smooth_gradient: The gradient without any nonsmooth penalty.
        remaining: How far the fitted values still have to move, relative to their spread, if the
            update rule knows.
        centred: The same θ in the coordinates the rule works in. Predictions use it.
    """

    theta: Array
    cost: float
    gradient: Array
    smooth_gradient: Array
    remaining: float | None = None
    centred: Centred | None = None


class State(NamedTuple):
    """A `Point` after `iteration` steps, in the user's own coordinates."""

    iteration: int
    theta: Array
    cost: float
    gradient: Array
    smooth_gradient: Array
    remaining: float | None = None
    centred: Centred | None = None


@attrs.frozen(eq=False)
class Stop:
    """Why a fit ends.

    Attributes:
        theta: The θ to keep, if not the last.
        warn: Whether `gradfit.fit` gives the reason as a `ConvergenceWarning`.
    """

    reason: str
    status: Status = attrs.field(
        default="stopped", validator=attrs.validators.in_(get_args(Status))
    )
    theta: Array | None = attrs.field(default=None, converter=attrs.converters.optional(np.array))
    warn: bool = False


@attrs.frozen(eq=False)
class Snapshot:
    """All that a run needs in order to go on: `runs` holds each plugin's `save_run`, by name."""

    iteration: int
    theta: Array
    runs: dict[str, dict[str, Any]]
    retuned_cost: dict[str, Any]


@attrs.frozen(kw_only=True)
class CostTraits:
    """The properties that a cost declares.

    Attributes:
        target: `binary` targets arrive as 0 and 1. For `classes`, `y` holds class numbers and `z`
            has a column for each class, of which only the differences matter. For `ordered`
            classes, `y` holds their numbers and `z` is one number.
        side_columns: The names of other columns that it reads from `side`.
        requirement: What `invalid_targets` asks of a target, such as "0 or more".
        quadratic: Whether each row's loss is a quadratic in z. Verified before it is relied on.
        smooth: Whether the slope is free of jumps. Left out, it is found numerically.
        z_unit: The distance in z over which slopes change, if the link fixes it, as log odds do.
            Left out, it is measured.
        dispersion: For a likelihood, whether its dispersion is `fixed` at 1 or `estimated`. Left
            out, standard errors are sandwich ones.
        tested: Whether it passes `gradfit.testing.check_plugin`, so that fits need not check it.
    """

    target: TargetKind = "number"
    side_columns: tuple[str, ...] = ()
    requirement: str = "in the cost's range"
    quadratic: bool = False
    smooth: bool | None = None
    z_unit: float | None = None
    dispersion: Literal["fixed", "estimated"] | None = None
    tested: bool = False


@attrs.frozen(kw_only=True)
class RuleTraits:
    """The properties that an update rule declares.

    Attributes:
        default_cap: The iteration cap unless one is named.
        takes_kinks: Whether it works on a cost whose slope jumps.
        takes_absolute_penalty: Whether it takes proximal steps, as a lasso or bounds need.
        reads_rows: Whether a step reads the rows itself, as a line search does, and so would not
            follow the gradient of a batch.
        learning_rate: Its (first) learning rate, if it has one.
        stability: The largest stable learning rate times the Hessian's largest eigenvalue, for a
            rule whose rate is fixed: 2 for plain descent.
    """

    default_cap: int = 1_000_000
    takes_kinks: bool = True
    takes_absolute_penalty: bool = False
    reads_rows: bool = False
    learning_rate: float | None = None
    stability: float | None = None


@attrs.frozen(kw_only=True)
class StopTraits:
    """Which default a stop replaces: the convergence test, or the iteration cap.

    Attributes:
        counts_steps: Whether it asks for a fixed number of steps, whatever their progress.
    """

    tests_convergence: bool = False
    caps_iterations: bool = False
    counts_steps: bool = False
