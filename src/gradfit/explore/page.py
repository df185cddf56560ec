"""Compute the runs, and write them into the page."""

import base64
import html
import os
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array
from gradfit.display import as_json_data, first_few, number, render_page
from gradfit.drawing import as_label, as_labels, coefficient_numbers
from gradfit.explore import runs
from gradfit.explore.scene import cost_panel, data_panel
from gradfit.files import write_whole
from gradfit.fitting.assembly import starting_theta
from gradfit.fitting.descent import Descent
from gradfit.fitting.fit import Fit

DEFAULT_STEPS, MAX_STEPS = 300, 5_000
MAX_COEFFICIENTS, MAX_CHOICES = 40, 6
# The page holds about a hundred runs, so they are made on a sample of a large table.
SAMPLE_ROWS = 1_000
# As text, this many numbers take 2.4 MB.
MAX_NUMBERS = 225_000


@attrs.frozen(repr=False)
class Explorer:
    """The page that `result.explore()` returns. A notebook shows it.

    Attributes:
        html: The whole page, which needs no other file and no network.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. The file is either whole or untouched."""
        write_whole(path, self.html)

    def __repr__(self) -> str:
        return "<Explorer: show it in a notebook, or write it with .save('page.html')>"

    def _repr_html_(self) -> str:
        look = 'title="Gradient descent explorer" style="width: 100%; height: 640px; border: 0"'
        return (
            f'<iframe class="gradfit-explorer" {look} srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(
    fit: Fit,
    *,
    rules: Sequence[object] | None = None,
    starts: Sequence[Any] | None = None,
    steps: int = DEFAULT_STEPS,
    coefficients: Sequence[str] | None = None,
    title: str | None = None,
) -> Explorer:
    """The page for a fit of any status. See `Result.explore`."""
    _check(fit, steps, rules, starts)
    problem, shown = fit.problem, coefficient_numbers(fit.problem, coefficients)
    thetas: list[Any] = [starting_theta(start, problem) for start in starts or ()]
    large = (
        problem.inputs.count > SAMPLE_ROWS
    )  # a sample numbers its rows anew, which moves batches
    with np.errstate(all="ignore"):
        best = runs.optimum_of(fit, problem.on_sample(SAMPLE_ROWS) if large else problem)
        # A solver that needs no learning rate may pick a start that is already near the optimum.
        own_start = problem.rule_traits.learning_rate or fit.history.start_given
        first: Any = fit.history.theta[0] if own_start else 0 * best.theta
        first = starting_theta(first, problem)  # within any bounds
        thetas = thetas or runs.usual_starts(first, best, shown)
        choices = [runs.at_each_rate(rule, best, thetas[0]) for rule in rules or ()]
        content = _content(best, choices or runs.usual_rules(best, thetas[0]), thetas, shown, steps)
    used, count = best.problem.inputs.count, problem.inputs.count
    remarks = [
        f"The runs use {used:,} of the {count:,} rows." * (used < count),
        "The contours hold the other coefficients at their best values, so the path is a shadow "
        "of the real one." * (best.theta.size > 2),
        "A schedule changes the learning rate at each step. The slider sets the rate that it "
        "multiplies." * any("rate_factor" in Plugin(plugin) for plugin in fit.plugins),
        "This cost has no lowest point, so no run can converge." * (best.status == "unbounded"),
    ]
    title = as_label(title or f"Gradient descent on {problem.target_name}", 160)
    said, data = " ".join(filter(None, remarks)), as_json_data(content, digits=10)
    return Explorer(render_page(__package__, title=title, remarks=said, content=data))


def _content(
    best: Fit, rules: list[runs.Rule], starts: list[Array], shown: list[int], steps: int
) -> dict[str, Any]:
    """All that the page's script reads. A rule's runs are listed by rate, and then by start."""
    count = len(starts) * sum(len(rule.plugins) for rule in rules)
    kept = _kept_steps(steps, MAX_NUMBERS // (count * (best.theta.size + 1)))

    def from_each_start(plugin: object) -> list[dict[str, Any]]:
        return [_packed(runs.run(plugin, start, best, steps), best, kept) for start in starts]

    return {
        "names": as_labels(best.names, 30),
        "best": list(map(repr, best.theta.tolist())),  # as text, so that no digit is rounded off
        "lowest": best.cost,
        "hasOptimum": best.status == "converged",
        "steps": kept,
        "data": data_panel(best),
        "cost": cost_panel(best, shown, starts),
        "starts": [f"({first_few((number(value, 4) for value in theta), 3)})" for theta in starts],
        "rules": [
            {
                "name": rule.name,
                "rates": rule.rates,
                "firstRate": rule.first_rate,
                "limit": rule.stable_limit,
                "runs": [from_each_start(plugin) for plugin in rule.plugins],
            }
            for rule in rules
        ],
    }


def _check(fit: Fit, steps: int, rules: object, starts: object) -> None:
    if fit.problem.shape != (len(fit.names),) or fit.parameters:
        raise InputError(
            "explore needs one coefficient for each column. It cannot show a column of θ for each "
            "class, absorbed effects, or a cost's own parameters."
        )
    if len(fit.names) > MAX_COEFFICIENTS:
        raise InputError(
            f"explore can hold {MAX_COEFFICIENTS} coefficients, and this model has "
            f"{len(fit.names):,}. Fit fewer columns."
        )
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be a whole number from 1 to {MAX_STEPS:,}, not {steps!r}.")
    for name, given in (("rules", rules), ("starts", starts)):
        if given is not None and not (
            isinstance(given, list | tuple) and len(given) <= MAX_CHOICES
        ):
            raise InputError(f"{name} must be a list of at most {MAX_CHOICES} {name}.")


def _kept_steps(steps: int, room: int) -> list[int]:
    """Every step if there is room. Otherwise the early ones, and later ones ever further apart."""
    if steps < room:
        return list(range(steps + 1))
    later = np.geomspace(room // 2, steps, room // 2).round().astype(int)
    return sorted({*range(room // 2), *later.tolist()})


def _packed(descent: Descent, best: Fit, kept: list[int]) -> dict[str, Any]:
    """A run, as each kept step's cost above the lowest and its θ."""
    history = descent.history
    rows = np.column_stack([history.cost - best.cost, history.theta])
    chosen = np.isin(history.iteration, kept)
    chosen[-1] = True
    return {
        "numbers": base64.b64encode(rows[chosen].astype("<f8").tobytes()).decode(),
        "last": descent.state.iteration,
        "status": descent.stop.status,
        "message": descent.stop.reason,
    }
