"""Fill the roles that a fit leaves empty, and refuse what cannot work, before the first step."""

import functools
import math
import weakref
from typing import Any

import attrs
import numpy as np

from gradfit import registry
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.design import MAX_COEFFICIENTS, Design, Stage
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array, TargetKind
from gradfit.display import first_few
from gradfit.fitting.checks import check_maps, check_penalties, without_outdated_shift
from gradfit.fitting.composing import checked, compose
from gradfit.fitting.cost_checks import FinalCostCheck, check_cost
from gradfit.fitting.holding import split_rows
from gradfit.terms import Dataset
from gradfit.terms.maps import learn_map, unit_notes
from gradfit.terms.targets import DEFAULT_COSTS
from gradfit.terms.validation import guarded_rows, start_cost

PENALTY_HOOKS = (
    "smooth_penalty",
    "absolute_penalty",
    "proximal_step",
    "penalty_value",
    "row_penalty",
)


def shrinks(problem: Problem) -> bool:
    """Whether a penalty shrinks θ. Row penalties, like Firth's, fade with n and remove bias."""
    return any(own.hooks & (set(PENALTY_HOOKS) - {"row_penalty"}) for own in problem.penalties)


def with_defaults(given: Composition, dataset: Dataset) -> Composition:
    """These plugins and the defaults. Do not add to the result, since fits may share it."""
    kinds: Any = tuple([type(plugin.instance) for plugin in given.plugins])
    if all(map(_has_no_options, kinds)):
        return _shared(kinds, dataset.target_kind)
    return _completed(given, dataset.target_kind)


def _has_no_options(kind: type) -> bool:
    return not kind.__dictoffset__ and vars(kind).get("__attrs_attrs__") == ()


@functools.lru_cache
def _shared(kinds: tuple[type, ...], target: TargetKind) -> Composition:
    return _completed(compose([kind() for kind in kinds]), target)


def _completed(composition: Composition, target: TargetKind) -> Composition:
    """Defaults are asked for by name, so installing another package never changes them."""

    def add(name: str, **options: Any) -> None:
        composition.add(default_plugin(name, **options))

    given = composition.plugins.copy()
    if not composition.sole("pointwise_cost"):
        add(DEFAULT_COSTS[target])
    if not composition.sole("take_step"):
        add("automatic_solver")
    named = [traits for _, traits in composition.stops]
    if not any(traits.tests_convergence for traits in named):
        add("scale_free_stop")
    if not any(traits.caps_iterations for traits in named):
        add("iteration_cap", iterations=composition.rule_traits.default_cap)
    if not Cost(composition.having("pointwise_cost")[0]).trusted:
        composition.add(checked(FinalCostCheck()))
    for check in map(default_plugin, ("quadratic_shortcut", "divergence_check", "optimum_check")):
        if not any(isinstance(plugin.instance, type(check.instance)) for plugin in given):
            composition.add(check)
    return composition


@functools.lru_cache
def default_plugin(name: str, **options: Any) -> Plugin:
    """Plugins hold no state, so all fits share their defaults."""
    return checked(registry.find(name)(**options))


def build_problem(
    composition: Composition, dataset: Dataset, fit_intercept: bool, rows: Rows | None = None
) -> Problem:
    """`rows` are those of the data set to fit, if not all."""
    cost = Cost(composition.having("pointwise_cost")[0])
    rows, held_out = rows or guarded_rows(dataset, cost), None
    notes, intercept = list(dataset.notes), dataset.encoding.has_intercept(fit_intercept)
    if holder := composition.sole("hold_out"):
        rows, held_out = split_rows(holder, rows, dataset, intercept, notes)
    cost, parameters = start_cost(cost, rows, dataset, composition.call)
    has_cuts = any(own.kind == "cuts" for own in parameters.values())
    if has_cuts and not intercept:
        raise InputError(
            f"{cost.plugin.name}'s cuts take the place of the intercept, so it cannot be left out."
        )
    weakref.finalize(dataset, _clear_memo, weakref.ref(rows))
    if (shift := dataset.encoding.shift) and cost.traits.target == "classes":
        notes.append(f"The {shift.kind} is added to every class alike, so it changes nothing.")
    elif shift and shift.kind == "exposure" and cost.traits.target != "number":
        notes.append("Under this cost's link, probabilities are not proportional to the exposure.")
    problem = Problem(
        rows,
        _learn_design(rows, dataset, composition, intercept, notes),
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
    problem.notes += unit_notes(problem.design)
    check_maps(problem, dataset)
    check_penalties(problem)
    problem.smooth = check_cost(problem)
    if held_out is not None:
        problem.held_out = attrs.evolve(problem, inputs=held_out, penalties=())
    check_pairing(composition, problem)
    return problem


def _clear_memo(reference: weakref.ref[Rows]) -> None:
    """A memo may refer to its own rows, and so keep a user's arrays from being freed."""
    if rows := reference():
        rows.memo.clear()


def _learn_design(
    rows: Rows, dataset: Dataset, composition: Composition, intercept: bool, notes: list[str]
) -> Design:
    """First the formula's terms, then the feature maps. Whatever they assume goes in `notes`."""
    encoding, stages = dataset.encoding, list[Stage]()
    features = encoding.features

    def add(stage: Stage) -> Rows:
        stages.append(stage)
        with np.errstate(all="ignore"):
            cells = stage(rows.sample(1).matrix).cells
        return rows.mapped(stage, len(features), cells)

    if encoding.makes_terms:
        from gradfit.terms.model_matrix import TermsStage

        terms = TermsStage.learn(encoding, intercept, rows, notes, composition.call)
        features = terms.features
        rows = add(terms)
    for plugin in composition.having("map_features"):
        stage, features = learn_map(plugin, rows, features, intercept, notes, composition.call)
        rows = add(without_outdated_shift(stage, rows)) if stage else rows
    if not features and not intercept:
        raise InputError("There is nothing to fit: no columns and no intercept.")
    return Design(encoding.features, tuple(stages), features, intercept, rows.cells)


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
        listed = first_few(problem.design.names[problem.layout.reported], 8)
        raise InputError(
            f"initial_theta must be finite and of shape {reported.shape} ({listed}); "
            f"it has shape {theta.shape}."
        )
    return theta
