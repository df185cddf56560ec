"""What to say when a fit has no finite optimum."""

import attrs
import numpy as np

from gradfit import Array, Plugin, Problem, Stop
from gradfit.numerics import escape_directions, is_wide

EXAMPLES = 10
# Rows that one or two absorbed categories separate are left out before the fit.
_ABSORB_FEWER = (
    "No penalty reaches absorbed effects. Absorb only two categories, and fit the others as "
    "ordinary ones under Ridge(0.01) (--ridge 0.01)."
)


def explain_columns(problem: Problem, blamed: list[int], escaped: int) -> Stop:
    target, count, names = problem.target_name, problem.rows.count, problem.design.names
    if not blamed:
        return Stop(
            f"No finite optimum exists: {target!r} never takes one of its outcomes (every row is "
            "in one class, or every count is 0), so the intercept runs off for ever. Check the "
            "target and the weights.",
            "unbounded",
        )
    columns = _some([repr(names[j]) for j in blamed])
    if _counts(problem):
        cause = f"{target!r} is 0 in all {escaped:,} rows of a group picked out by {columns}"
    elif not _has_classes(problem):
        cause = f"{escaped:,} rows picked out by {columns} have no best prediction"
    elif escaped == count and not problem.layout.classes:
        cause = f"the classes of {target!r} are perfectly separated by {columns}"
    else:
        cause = (
            f"the classes of {target!r} are separated by {columns} in {escaped:,} of {count:,} rows"
        )
    if min(blamed) >= problem.layout.slopes.stop:
        return _unbounded(cause, _ABSORB_FEWER)
    return _unbounded(cause, f"{_penalise(problem)}, or drop or merge these columns.")


def explain_levels(
    problem: Problem, names: list[str], levels: bool, rows: list[int], pooled: int
) -> Stop:
    """`rows` counts each category's separated rows. `pooled` is a `rare_levels` to try, or 0."""
    target, kind = problem.target_name, "level" if levels else "column"
    which = f"{len(names):,} {kind}{'s' * (len(names) > 1)}: {_some(names)}"
    count = "at least " * (len(rows) > 1 or not levels) + f"{max(rows):,}"
    count += f" of {problem.rows.count:,} rows"
    if _counts(problem):
        cause = f"{target!r} is 0 in all rows of {which} ({count})"
    elif not _has_classes(problem):
        cause = f"no row has a best prediction in {which} ({count})"
    else:
        cause = f"the classes of {target!r} are separated in {count} by {which}"
    if not pooled or problem.inputs.source.weighted:
        return _unbounded(cause, f"{_penalise(problem)}.")
    pool = f"Pool the small levels with rare_levels={pooled} (--rare-levels {pooled})."
    return _unbounded(cause, f"{pool} Or: {_penalise(problem)}.")


def explain_parameter(problem: Problem, theta: Array, row: int) -> Stop:
    rows = np.cumsum([own.size for own in problem.parameters.values()]) + problem.layout.width
    name = list(problem.parameters)[int(np.searchsorted(rows, row, "right"))]
    change = "grows without bound" if theta[row] > 0 else "shrinks to nothing"
    remedy = "The data call for a simpler cost, which does without it."
    if problem.parameters[name].kind == "cuts":
        name, remedy = f"gap between two {name}", "Merge classes that are empty or separated."
    elif theta[row] > 0 and _counts(problem):
        remedy = "The counts vary no more than Poisson counts do: use Poisson() (--cost poisson)."
        if (problem.inputs.sample(255).y % 1).any():
            remedy = (
                "The target holds shares or rates, which hide how much their counts vary. Fit the "
                "counts themselves, and give their totals as the exposure."
            )
    owner = problem.cost.plugin.name
    reason = f"No finite optimum exists: the cost keeps falling as {owner}'s {name} {change}."
    return Stop(f"{reason} {remedy}", "unbounded")


def _unbounded(cause: str, remedy: str) -> Stop:
    reason = f"No finite optimum exists: {cause}, so the cost falls for ever as the coefficients"
    return Stop(f"{reason} grow. {remedy}", "unbounded")


def _penalise(problem: Problem) -> str:
    from gradfit_plugins.penalties import Firth, suits_firth  # only a failure loads these

    if problem.penalties:
        return "The penalty does not reach them: add Ridge(0.01, standardize=False)"
    penalised = attrs.evolve(problem, penalties=[Plugin(Firth())])
    firth = suits_firth(problem.cost.plugin.instance) and not is_wide(penalised)
    return (
        "Add a penalty such as Ridge(0.01) (--ridge 0.01)" + " or Firth() (--plugin firth)" * firth
    )


def _has_classes(problem: Problem) -> bool:
    """A user's cost for 0 and 1 may not declare its kind of target."""
    y = problem.inputs.sample(255).y
    return problem.cost.traits.target != "number" or bool(np.isin(y, (-1, 0, 1)).all())


def _counts(problem: Problem) -> bool:
    """Whether only a target of 0 can escape."""
    if problem.cost.traits.target != "number" or problem.cost.traits.side_columns:
        return False
    row = problem.inputs.sample(3).pick(slice(1))
    return not escape_directions(problem.cost, row._replace(y=np.ones(1))).any()


def _some(names: list[str]) -> str:
    more = len(names) - EXAMPLES
    return ", ".join(names[:EXAMPLES]) + (f" and {more:,} others" if more > 0 else "")
