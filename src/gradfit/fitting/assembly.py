"""Fill the roles that a fit leaves empty, and refuse what cannot work, before the first step."""

import math
from typing import Any

import attrs
import numpy as np

from gradfit import registry
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.design import MAX_COEFFICIENTS
from gradfit.core.errors import InputError
from gradfit.core.layout import Parameter
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.fitting.checks import check_maps, check_penalties
from gradfit.fitting.cost_checks import FinalCostCheck, check_cost, is_trusted
from gradfit.terms import Dataset
from gradfit.terms.designing import learn_design
from gradfit.terms.guard import guarded_rows
from gradfit.terms.targets import DEFAULT_COSTS

PENALTY_HOOKS = (
    "smooth_penalty",
    "absolute_penalty",
    "proximal_step",
    "penalty_value",
    "row_penalty",
)
# A cost finds starting values for its own parameters from about this many targets.
PARAMETER_SAMPLE_ROWS = 20_000


def add_defaults(composition: Composition, dataset: Dataset) -> None:
    """Defaults are asked for by name, so installing another package never changes them."""

    def add(name: str, **options: Any) -> None:
        composition.add(registry.find(name)(**options))

    if not composition.sole("pointwise_cost"):
        add(DEFAULT_COSTS[dataset.target_kind])
    if not composition.sole("take_step"):
        add("automatic_solver")
    named = [traits for _, traits in composition.stops]
    if not any(traits.tests_convergence for traits in named):
        add("scale_free_stop")
    if not any(traits.caps_iterations for traits in named):
        add("iteration_cap", iterations=composition.rule_traits.default_cap)
    if not is_trusted(Cost(composition.having("pointwise_cost")[0].instance)):
        composition.add(FinalCostCheck())
    for check in map(registry.find, ("quadratic_shortcut", "divergence_check", "optimum_check")):
        if not any(isinstance(plugin.instance, check) for plugin in composition.plugins):
            composition.add(check())


def build_problem(
    composition: Composition, dataset: Dataset, fit_intercept: bool, rows: Rows | None = None
) -> Problem:
    """`rows` are those of the data set to fit, if not all."""
    cost = Cost(composition.having("pointwise_cost")[0].instance)
    rows, held_out = rows or guarded_rows(dataset, cost), None
    if holder := composition.sole("hold_out"):
        held_out = rows.where(_Side(holder, held=True))
        rows = rows.where(_Side(holder, held=False))
    parameters = _own_parameters(cost, rows, dataset)
    has_cuts = any(own.kind == "cuts" for own in parameters.values())
    if has_cuts and not dataset.encoding.has_intercept(fit_intercept):
        raise InputError(
            f"{cost.plugin.name}'s cuts take the place of the intercept, so it cannot be left out."
        )
    if parameters:
        cost = cost.at(
            {name: own.at(np.zeros(own.size))[0][()] for name, own in parameters.items()}
        )
    maps, notes = composition.having("map_features"), list(dataset.notes)
    problem = Problem(
        rows,
        learn_design(rows, dataset, maps, fit_intercept, notes),
        cost,
        composition.having(*PENALTY_HOOKS),
        dataset.classes,
        dataset.target_name,
        parameters,
        rule=composition.rule,
        rule_traits=composition.rule_traits,
        notes=notes,
    )
    if (size := math.prod(problem.shape)) > MAX_COEFFICIENTS:
        raise InputError(f"The model has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}.")
    check_maps(problem, dataset)
    check_penalties(problem)
    problem.smooth = check_cost(problem)
    if held_out is not None:
        problem.held_out = attrs.evolve(problem, inputs=held_out, penalties=())
    check_pairing(composition, problem)
    return problem


def _own_parameters(cost: Cost, rows: Rows, dataset: Dataset) -> dict[str, Parameter]:
    if "cost_parameters" not in cost.plugin:
        return {}
    if cost.traits.target == "classes":
        raise InputError(f"{cost.plugin.name}: a cost with a z for each class takes no parameters.")
    block, classes = rows.sample(PARAMETER_SAMPLE_ROWS), len(dataset.classes or ())
    return dict(cost.call("cost_parameters", y=block.y, weight=block.weight, classes=classes))


def check_pairing(composition: Composition, problem: Problem) -> None:
    rule, traits = composition.rule.name, problem.rule_traits
    remedy = "Leave the update rule out, or use GradientDescent."
    if not problem.smooth and not traits.takes_kinks:
        cost = problem.cost.plugin.name
        raise InputError(f"{rule} needs a smooth cost, and {cost} has a kink. {remedy}")
    nonsmooth = composition.having("absolute_penalty", "proximal_step")
    if nonsmooth and not traits.takes_absolute_penalty:
        raise InputError(
            f"{rule} cannot reach the exact zeros or bounds of {nonsmooth[0].name}. {remedy}"
        )
    if problem.parameters and not problem.smooth:
        raise InputError(f"{problem.cost.plugin.name} has a kink, so it cannot own parameters.")


def starting_theta(given: Any, problem: Problem) -> Array | None:
    theta = None if given is None else _checked_theta(given, problem)
    if problem.penalties and problem.penalty.general:  # a constraint must hold from the start
        start = np.zeros(problem.shape) if theta is None else theta
        if not math.isfinite(problem.penalty.nonsmooth(start)):
            return problem.penalty.proximal_step(start, 1e-30)
    return theta


def _checked_theta(given: Any, problem: Problem) -> Array:
    try:
        theta = np.array(given, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"initial_theta must hold numbers, not {given!r}.") from None
    if theta.shape == (*problem.shape, 1):
        theta = theta[..., 0]
    reported = np.zeros(problem.shape)[problem.layout.reported]
    if theta.shape == reported.shape:  # absorbed effects and the cost's parameters start at 0
        theta, given = np.zeros(problem.shape), theta
        theta[problem.layout.reported] = given
    if theta.shape != problem.shape or not np.isfinite(theta).all():
        names = problem.design.names[problem.layout.reported]
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        raise InputError(
            f"initial_theta must be finite and of shape {reported.shape} ({listed}); "
            f"it has shape {theta.shape}."
        )
    return theta


@attrs.frozen
class _Side:
    holder: Plugin
    held: bool

    def __call__(self, index: Any) -> Any:
        return np.asarray(self.holder.call("hold_out", index=index), dtype=bool) == self.held
