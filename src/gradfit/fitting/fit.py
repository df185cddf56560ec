"""A finished fit, as the layers that summarise and draw it see it."""

from pathlib import Path
from typing import Any

import attrs

from gradfit.core.history import History
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Status
from gradfit.fitting.model import Model
from gradfit.terms import Dataset


@attrs.frozen(eq=False, kw_only=True)
class Fit:
    """A finished fit.

    Attributes:
        theta: The coefficients, in the order of `names`; for a multinomial fit, a column a class.
        status: `converged`, `stopped`, `capped`, `diverged` or `unbounded`.
        message: Why the fit ended and, if it fell short, what to do.
        cost: The objective at `theta`, penalties included.
        cost_name: The cost that was used, as a spec names it.
        notes: What was left out, assumed or aliased.
        files: What observers wrote.
        plugins: Those that were named, without the defaults.
        model: The part that predicts. It does not hold on to the training rows.
        problem: The objective, which does.
    """

    theta: Array
    names: list[str]
    status: Status
    message: str
    iterations: int
    cost: float
    cost_name: str
    notes: list[str]
    gradient: Array = attrs.field(repr=False)
    history: History = attrs.field(repr=False)
    files: list[Path] = attrs.field(repr=False)
    plugins: tuple[object, ...] = attrs.field(repr=False)
    model: Model = attrs.field(repr=False)
    problem: Problem = attrs.field(repr=False)
    dataset: Dataset = attrs.field(repr=False)

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self.model.classes

    @property
    def rows_used(self) -> int:
        return self.dataset.rows_used

    @property
    def rows_dropped(self) -> int:
        return self.dataset.rows_dropped
