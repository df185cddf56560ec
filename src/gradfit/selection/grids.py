"""The degrees and penalty strengths to try, simplest model first."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradfit import registry
from gradfit.core.errors import InputError
from gradfit.core.rows import Rows
from gradfit.fitting.assembly import build_problem, with_defaults
from gradfit.fitting.composing import compose
from gradfit.inference.fitted import refit
from gradfit.numerics import scales_at
from gradfit.terms import Dataset

Options = dict[str, Any]

MAX_CANDIDATES = 2_000
# Each option's plugin, and the plugin's own name for it.
CHOICES = {
    "degree": ("polynomial", "degree"),
    "ridge": ("ridge", "strength"),
    "lasso": ("lasso", "strength"),
}
# As multiples of the loss's curvature. The smallest are for nearly collinear powers.
RIDGES = [1e3, 1e2, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-8]
# As multiples of the least strength that sets every coefficient to 0.
LASSOS = np.logspace(0, -4, 25).tolist()


def plugins_for(options: Options) -> list[object]:
    chosen = [(*CHOICES[name], value) for name, value in options.items()]
    return [registry.find(plugin)(**{option: value}) for plugin, option, value in chosen]


def checked_grid(given: Options, plugins: Sequence[object]) -> Options:
    """For each option that was given: "auto", or its valid values in order."""
    grid: Options = {}
    for name, values in given.items():
        if values is None:
            continue
        if any(isinstance(plugin, registry.find(CHOICES[name][0])) for plugin in plugins):
            raise InputError(f"{name} is being chosen, so leave {CHOICES[name][0]} out of plugins.")
        if isinstance(values, str) and values == "auto" and name != "degree":
            grid[name] = values
            continue
        values = values.tolist() if isinstance(values, np.ndarray) else values
        several = isinstance(values, Iterable) and not isinstance(values, str)
        values = list(itertools.islice(values, MAX_CANDIDATES + 1)) if several else [values]
        if not values:
            raise InputError(f"{name} lists nothing to try.")
        for value in values:
            plugins_for({name: value})
        kind = int if name == "degree" else float
        grid[name] = sorted(set(map(kind, values)), reverse=name != "degree")
    sizes = [len(LASSOS) if values == "auto" else len(values) for values in grid.values()]
    if math.prod(sizes) > MAX_CANDIDATES:
        raise InputError(f"There are more than the limit of {MAX_CANDIDATES:,} candidates to try.")
    return grid


def strengths(
    grid: Options, dataset: Dataset, rows: Rows, plugins: Sequence[object], intercept: bool
) -> list[Options]:
    """The penalties to try with these plugins."""
    lists = {name: grid[name] for name in ("ridge", "lasso") if name in grid}
    if automatic := [name for name, values in lists.items() if values == "auto"]:
        curvature, lasso_max = _natural_scales(dataset, rows, plugins, intercept)
        made = {
            "ridge": [10.0 ** round(math.log10(curvature)) * factor for factor in RIDGES],
            "lasso": [1.06 * lasso_max * factor for factor in LASSOS],  # still above, once rounded
        }
        for name in automatic:  # two grids multiply, so each is then half as fine
            lists[name] = [float(f"{value:.2g}") for value in made[name][:: len(automatic)]]
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _natural_scales(
    dataset: Dataset, rows: Rows, plugins: Sequence[object], intercept: bool
) -> tuple[float, float]:
    """At the null model: the loss's curvature, and the least lasso that keeps all slopes at 0."""
    composition = with_defaults(compose(plugins), dataset)
    problem = build_problem(composition, dataset, intercept, rows)
    intercept = problem.design.intercept
    theta, slopes = np.zeros(problem.shape), problem.layout.slopes
    absorbed = np.arange(slopes.stop, problem.layout.width) - intercept
    if intercept or len(absorbed):
        null = refit(problem, dataset, absorbed, intercept)
        theta[:intercept], theta[slopes.stop :] = np.split(null.state.theta, [intercept])
        problem.use_cost(null.problem.cost)
    else:
        problem.retune(theta, None)
    scales, spread = scales_at(problem, theta), problem.spread[: slopes.stop - intercept]
    gradient = problem.evaluate(theta).smooth_gradient
    # At a kink the intercept's gradient need not be 0, and a column's mean would multiply it.
    shared = np.multiply.outer(problem.rows.moments.mean[: len(spread)], gradient[0]) * intercept
    null_gradient = np.abs(gradient[slopes] - shared)
    lasso_max = float((null_gradient / np.where(spread > 0, spread, np.inf)).max(initial=0))
    return scales.slope / scales.width / 3 or 1.0, lasso_max or 1.0
