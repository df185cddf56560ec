"""A finished fit, as the layers that summarise and draw it see it."""

import copy
import functools
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import registry
from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, State, Status, Stop
from gradfit.fitting.assembly import shrinks
from gradfit.fitting.history import History
from gradfit.fitting.model import Model
from gradfit.numerics import column_sizes
from gradfit.numerics.redundancy import centre, null_space, redundant_among
from gradfit.terms import Dataset
from gradfit.terms.maps import MapStage


@attrs.frozen(eq=False, kw_only=True)
class Fit:
    """A finished fit.

    Attributes:
        theta: The coefficients, in the order of `names`; for a multinomial fit, a column a class.
        parameters: The estimates of the cost's own parameters, by name.
        status: `converged`, `stopped`, `capped`, `diverged` or `unbounded`.
        message: Why the fit ended and, if it fell short, what to do.
        fell_short: Whether it ended at the cap, or with a warning that it is not at the optimum.
        cost: The objective at `theta`, penalties included.
        cost_name: The cost that was used, as a spec names it.
        notes: What was left out, assumed or aliased.
        redundant: Which of `names` an unpenalised fit set to 0, as collinear with other columns.
        files: What observers wrote.
        plugins: Those that were named, without the defaults.
        model: The part that predicts. It does not hold on to the training rows.
        problem: The objective. It holds on to the training rows.
        state: Where the descent ended, with all of θ as `problem.layout` explains it.
    """

    theta: Array
    parameters: dict[str, Any]
    status: Status
    message: str
    iterations: int
    cost: float
    cost_name: str
    notes: list[str]
    fell_short: bool = attrs.field(repr=False)
    gradient: Array = attrs.field(repr=False)
    redundant: NDArray[np.bool_] = attrs.field(repr=False)
    history: History = attrs.field(repr=False)
    files: list[Path] = attrs.field(repr=False)
    plugins: tuple[object, ...] = attrs.field(repr=False)
    model: Model = attrs.field(repr=False)
    problem: Problem = attrs.field(repr=False)
    dataset: Dataset = attrs.field(repr=False)
    state: State = attrs.field(repr=False)

    @classmethod
    def of(
        cls,
        problem: Problem,
        dataset: Dataset,
        stop: Stop,
        state: State,
        history: History,
        plugins: tuple[object, ...],
        files: list[Path],
    ) -> Self:
        layout, design, reported = problem.layout, problem.design, problem.layout.reported
        cost, theta = problem.split(_identified(state.theta, state.theta, problem))
        centred_design, centred_theta = state.centred or (design, state.theta)
        centred_theta = _identified(centred_theta, state.theta, problem)
        centred = Centred(_with_copied_maps(centred_design), centred_theta[: layout.width])
        classes = dataset.classes if cost.traits.target != "number" else None
        redundant, changes = _redundancy(problem, state, stop, theta)
        model = Model(
            dataset.encoding,
            _with_copied_maps(design),
            theta,
            centred,
            _copied_cost(cost),
            classes,
            dataset.target_name,
            reported,
            layout.reported_parameters(state.theta),
            null_space=changes,
        )
        return cls(
            theta=model.theta,
            parameters=model.parameters,
            status=stop.status,
            message=stop.reason,
            fell_short=stop.warn or stop.status == "capped",
            iterations=state.iteration,
            cost=state.cost,
            cost_name=registry.name_of(cost.plugin.instance),
            notes=problem.notes,
            gradient=state.gradient[reported],
            redundant=redundant[reported],
            history=history,
            files=files,
            plugins=plugins,
            model=model,
            problem=problem,
            dataset=dataset,
            state=state,
        )

    @functools.cached_property
    def names(self) -> list[str]:
        return self.model.names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self.model.classes

    @property
    def effects(self) -> dict[str, dict[str, float]]:
        """What each level of each absorbed column adds to the linear prediction."""
        return self.model.effects

    @property
    def rows_used(self) -> int:
        return self.dataset.rows_used

    @property
    def rows_dropped(self) -> int:
        return self.dataset.rows_dropped


def _redundancy(
    problem: Problem, state: State, stop: Stop, theta: Array
) -> tuple[NDArray[np.bool_], Array | None]:
    """Which coefficients the solver left at 0 as redundant, and `Model.null_space`."""
    none = np.zeros(len(theta), bool)
    failed = stop.status in ("diverged", "unbounded")
    if failed or theta.all() or shrinks(problem):
        return none, None
    if not (zero := np.asarray(~theta.reshape(len(theta), -1).any(axis=1))).any():
        return none, None
    design = state.centred.design if state.centred else problem.design
    with np.errstate(all="ignore"):
        working = centre(problem).problem  # its memo has the solver's results
        working = working if working.design is design else problem.with_design(design)
        if stop.status != "converged" and not state.centred:  # a few steps leave many at 0
            zero &= column_sizes(working) == 0
        changes = null_space(working, redundant := redundant_among(working, zero))
    return redundant, changes if changes.size and np.isfinite(changes).all() else None


def _copied(plugin: Plugin) -> Plugin:
    """A shallow copy, since the user may later change the plugin or fit with it again."""
    if attrs.has(kind := type(own := plugin.instance)):
        return Plugin(copy.copy(own))
    slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    if slots or not kind.__dictoffset__ or kind.__new__ is not object.__new__:
        return plugin  # such as a module
    # `copy` would go through the class's own pickling, which may drop or refuse something.
    vars(clone := object.__new__(kind)).update(vars(own))
    return Plugin(clone)


def _copied_cost(cost: Cost) -> Cost:
    if not cost.trusted:
        cost = copy.copy(cost)
        cost.plugin = _copied(cost.plugin)
    return cost


def _with_copied_maps(design: Design) -> Design:
    stages = tuple(
        attrs.evolve(stage, plugin=_copied(stage.plugin)) if isinstance(stage, MapStage) else stage
        for stage in design.stages
    )
    return attrs.evolve(design, stages=stages) if stages else design


def _identified(theta: Array, reported: Array, problem: Problem) -> Array:
    """Adding one vector to every class changes no prediction, so report a canonical form."""
    theta = theta.copy()
    if theta.ndim == 2 and not problem.penalties:
        theta -= theta[:, :1].copy()
    elif theta.ndim == 2 and problem.design.intercept:
        theta[0] -= reported[0].mean()
    return theta
